"""The thread that plays one tab's market.

Only this thread touches the market, and it never touches the page. The page asks for things, which
wait in a queue, and looks at `view` when it is ready to redraw. So neither can hold up the other.
"""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Any

from ...agents.progress import Stopped, listening, stop_if_asked, stopping_at
from ...analysis.report.page import Answers
from ..auditing.reporting import answers_of
from ..engine.lifecycle import too_late
from ..errors import MarketWarning, told_plainly
from .close_up import CloseUp, close_up_of
from .live import LiveMarket
from .view import History, Setup, history_of, setup_of

WAITING = "Waiting for another tab to finish its work"
_SECONDS_BETWEEN_ROUNDS, _SECONDS_UNTIL_WAITING = 0.05, 0.5
_AT_WORK = threading.Lock()
"""Tabs take turns, since they share torch's and matplotlib's global state, and the warnings."""


@dataclass(frozen=True, eq=False)
class View:
    """All that the page shows at one moment."""

    scenario: str = ""
    """The name of the one that was started."""
    setup: Setup | None = None
    history: History | None = None
    close_up: CloseUp | None = None
    audit: Answers | None = None
    warnings: tuple[str, ...] = ()
    is_playing: bool = False
    busy_with: str = ""
    error: str = ""
    resets: int = 0
    """Counts the times that the controls had to go back, as after a refusal."""


class Player:
    """Every method returns at once."""

    def __init__(self, scenario: str) -> None:
        self.view = View()
        self._market: LiveMarket | None = None
        self._device, self._is_open, self._doing, self._next_drawing = 0, True, "", 0.0
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._stops = 0
        self._stop, self._showing = threading.Event(), threading.Lock()
        self.start(scenario)
        threading.Thread(target=self._work, daemon=True).start()

    def start(self, scenario: str) -> None:
        """Begin anew. If the scenario fails, the old market stays."""
        self.stop()
        self._ask(lambda: self._start(scenario))

    def change(self, action: Callable[[LiveMarket], None]) -> None:
        """Do something to the market between two rounds."""
        self._ask(lambda: self._change(action))

    def step(self) -> None:
        """Play one round."""
        self._ask_unless_stopped(self._step)

    def play(self, is_playing: bool) -> None:
        """Play on until the last round, or pause after this one."""
        self._show(is_playing=is_playing)
        self._ask(lambda: None)

    def stop(self) -> None:
        """Pause, and give up whatever is under way or waiting. A round then leaves no trace."""
        self._show(is_playing=False)
        self._stops += 1
        self._stop.set()

    def audit(self) -> None:
        """Audit the rounds so far."""
        self._ask_unless_stopped(self._audit)

    def look_at(self, device: int) -> None:
        """Choose the device of the close-up."""
        self._ask(lambda: self._look_at(device))

    def close(self) -> None:
        """End the thread."""
        self._is_open = False
        self.stop()
        self._ask(lambda: None)

    def _ask(self, task: Callable[[], None]) -> None:
        def afresh() -> None:
            self._show(error="")
            task()

        self._tasks.put(afresh)

    def _ask_unless_stopped(self, task: Callable[[], None]) -> None:
        stops = self._stops
        self._ask(lambda: task() if stops == self._stops else None)

    def _work(self) -> None:
        while self._is_open:
            is_idle = not (self.view.is_playing or self._is_undrawn)
            try:
                task = self._tasks.get(timeout=None if is_idle else _SECONDS_BETWEEN_ROUNDS)
            except Empty:
                task = self._go_on
            self._stop.clear()
            try:
                with stopping_at(self._stop), self._in_turn(), self._reporting():
                    task()
            except Stopped:
                self._show(resets=self.view.resets + 1)
            self._show(busy_with="")

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        while not _AT_WORK.acquire(timeout=_SECONDS_UNTIL_WAITING):
            stop_if_asked()
            self._show(busy_with=WAITING)
        try:
            yield
        finally:
            _AT_WORK.release()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Errors and warnings go to the page. An error pauses play, so that it can be read."""
        with warnings.catch_warnings(record=True) as caught, listening(self._hear):
            warnings.simplefilter("always", MarketWarning)
            try:
                yield
            except Exception as error:
                self._show(error=told_plainly(error), is_playing=False, resets=self.view.resets + 1)
        told = [str(each.message) for each in caught if each.category is MarketWarning]
        market = self._market
        told += market.warnings if market else ()
        # Only the scenario's own events can be too late, and only until the last round is raised.
        late = {too_late(it.round) for it in market.wishes.own.stages} if market else set()
        kept = [each for each in (*self.view.warnings, *told) if each not in late]
        self._show(warnings=tuple(dict.fromkeys(kept)))

    def _show(self, **parts: Any) -> None:
        with self._showing:
            self.view = replace(self.view, **parts)

    def _begin(self, doing: str) -> None:
        self._doing = doing
        self._show(busy_with=doing)

    def _hear(self, step: str) -> None:
        self._show(busy_with=f"{self._doing}: {step}")

    def _start(self, scenario: str) -> None:
        self._begin(f"Starting {scenario}")
        self._market, self._device = LiveMarket(scenario), 0
        self._show(scenario=scenario)
        fresh = {"setup": setup_of(self._market), "history": history_of(self._market)}
        self._show(**fresh, close_up=None, audit=None, warnings=(), resets=self.view.resets + 1)

    def _change(self, action: Callable[[LiveMarket], None]) -> None:
        if self._market:
            self._begin("Making the change")
            action(self._market)
            self._show(setup=setup_of(self._market))

    @property
    def _is_undrawn(self) -> bool:
        history = self.view.history
        return bool(self._market and history and history.played != self._market.round)

    def _go_on(self) -> None:
        """In play, drawing takes at most half of the time."""
        is_due = not self.view.is_playing or time.monotonic() >= self._next_drawing
        if self._is_undrawn and is_due:
            self._draw()
        elif self.view.is_playing:
            self._step()

    def _step(self) -> None:
        market = self._market
        if market and market.round < market.settings.rounds:
            self._begin(f"Playing round {market.round + 1}")
            market.step()
            self._show(setup=setup_of(market), audit=None)
        if not market or market.round >= market.settings.rounds:
            self._show(is_playing=False)

    def _audit(self) -> None:
        def progress(done: int, total: int) -> None:
            self._begin(f"Auditing, with {done:,} of {total:,} lies tried")

        if self._market and self._market.round and not self.view.audit:
            self._begin("Auditing")
            title = f"Audit after round {self._market.round}"
            self._show(audit=answers_of(title, self._market.so_far(), progress))

    def _look_at(self, device: int) -> None:
        self._device = device
        if self._market and (record := self._market.core.latest):
            self._show(close_up=close_up_of(record, device))

    def _draw(self) -> None:
        assert self._market
        began, history = time.monotonic(), History(self._market.round, "", [])
        self._begin("Drawing")
        try:
            history = history_of(self._market)
            self._look_at(self._device)
        finally:  # a plot that fails is not tried again and again
            self._show(history=history)
        self._next_drawing = 2 * time.monotonic() - began
