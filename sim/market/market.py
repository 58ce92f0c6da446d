"""The Mesa model: one step is one round of the market."""

import warnings
from numbers import Real
from pathlib import Path
from typing import Any

import mesa
import numpy as np
import pyarrow as pa

from ...agents import Context, Device, Server
from ...agents.dynamics.play import Play
from ...agents.game.game import Game
from ...agents.game.settlement import expectations, settle
from ...agents.luck import Luck
from ..accuracy.source import Work
from ..errors import MarketWarning, blame
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.scenario import Scenario
from .records import Record, logged_rows, schemas, standing
from .world import World

Row = dict[str, Any]
State = dict[str, Any]


class Market(mesa.Model):
    """A server and its devices.

    `scenario` is a preset's name, a path or a `Scenario`. Keywords override its keys, as in
    `Market("quickstart", seed=1)` or `Market("quickstart", **{"devices.phones.cost": 0.01})`.
    """

    def __init__(self, scenario: ScenarioLike, **kwargs: Any) -> None:
        # `seed` stays out of the signature, or batch_run in Mesa 3.5 would overwrite it with None.
        seed, rng = kwargs.pop("seed", None), kwargs.pop("rng", None)
        if seed is not None or rng is not None:
            kwargs["seed"] = rng if seed is None else seed
        self._set_up(load_scenario(scenario, kwargs), None, [], None)

    @classmethod
    def _open_with(
        cls, settings: Scenario, state: State | None, rows: list[Row], cache: Path | None
    ) -> "Market":
        """A market at the start, or else at a checkpoint with these rows of `rounds` behind it."""
        market = cls.__new__(cls)
        market._set_up(settings, state, rows, cache)
        return market

    def _set_up(
        self, settings: Scenario, state: State | None, rows: list[Row], cache: Path | None
    ) -> None:
        self.settings = settings
        """The scenario as it was at the start."""
        super().__init__(rng=settings.seed)
        self.round = 0
        """How many rounds have been played."""
        self.history: list[Row] = []
        """The rows of the `rounds` table so far."""
        self.warnings: list[str] = state["warnings"] if state else []
        self._record: Record | None = None
        self._views: dict[int, Device] = {}
        self._last_terms: dict[str, float] = state["last_terms"] if state else {}
        with blame(settings.origin):
            self._world = World(settings, self._warn, cache)
            self._describe()
            if state:
                self._world.restore(state, state["round"])
            else:
                self._world.start()
        self.server = Server(self, self._world.now.mechanism, self._world.now.server.value)
        reporters = {name: _reporter(name) for name in self._schemas["rounds"].names}
        self.datacollector = mesa.DataCollector(model_reporters=reporters)
        for row in rows:
            self._remember(row)

    def step(self) -> None:
        """Play one round: post, choose, train, settle, learn."""
        world, population = self._world, self._world.population
        luck = Luck(self.settings.seed, self.round + 1)
        self._open(luck)
        play = world.play(luck)

        game = self._post(play)
        choice = play.choose(game)
        claimed = np.maximum(choice, 0)
        collected = np.where(play.forgers(), 0.0, claimed)
        work = Work(
            holders=population.holders(),
            collected=collected,
            claimed=claimed,
            forgery=play.forgeries(),
            detector=world.now.detector,
            delivers=game.mechanism.delivers(),
            luck=luck,
        )
        measured = world.source.measure(work)
        accuracy = game.mechanism.outcome(measured.accuracy, game.truth.accuracy_alone)
        settled = settle(game, choice, collected, accuracy, measured.flagged, measured.deliver)
        record = Record(
            luck.round,
            standing(world, self._labels),
            game,
            choice,
            collected,
            measured,
            accuracy,
            settled,
            self.server.utility(accuracy, float(settled.payment.sum())),
            *expectations(game, choice, collected),
        )
        self._learn(play, record)
        self._close(record)

    @property
    def agents(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The server and the devices present. Devices are only made when they are asked for."""
        self._make_views()
        return super().agents

    @property
    def agents_by_type(self) -> Any:
        """As `agents`, by class."""
        self._make_views()
        return super().agents_by_type

    @property
    def agent_types(self) -> list[type]:
        """The classes of the agents."""
        return [Server, Device]

    def _describe(self) -> None:
        """Fix the log's columns and labels."""
        self._schemas = schemas(self.settings, self._world.population)
        self._labels = self._world.population.kinds.labels

    def _tables(self) -> dict[str, pa.Table]:
        """The latest round's part of each table of the log."""
        assert self._record
        logged = logged_rows(self.settings, self.round, self._record.game.truth.device)
        return self._record.tables(self._schemas, self.history[-1], logged)

    def _state(self) -> State:
        """The checkpoint after the latest round."""
        own = {"round": self.round, "last_terms": self._last_terms, "warnings": self.warnings}
        assert self._record
        return own | {"played": self._record.beliefs()} | self._world.state()

    def _open(self, luck: Luck) -> None:
        """Let the round's events happen."""
        with blame(f"{self.settings.origin}: round {luck.round}"):
            self._world.advance(luck)
        now = self._world.now
        if now.mechanism != self.server.mechanism:
            self._last_terms = {}
        self.server.mechanism, self.server.value = now.mechanism, now.server.value

    def _post(self, play: Play) -> Game:
        world = self._world
        context = Context(
            world.source.together, self.server.value, self.history[:], self._last_terms
        )
        game = self.server.post(context, world.truth, world.reports)
        if (lies := play.report(game, world.population["lie"])) is None:
            return game
        world.report(lies)
        return self.server.post(context, world.truth, world.reports)

    def _learn(self, play: Play, record: Record) -> None:
        play.learn(record.game, record.choice, record.settlement.utility)
        self._world.population.take_choices(record.choice)
        if not record.measurement.diverged:
            believed = record.settlement.totals["contribution"]  # the claims that were not flagged
            self._world.source.learn(believed, record.measurement.accuracy)
        self._world.imitate(record.settlement.utility - record.game.truth.utility_alone, play.luck)
        terms = record.game.terms
        self._last_terms = {k: float(v) for k, v in terms.items() if isinstance(v, Real)}

    def _close(self, record: Record) -> None:
        """Log the round. Terms that its mechanism does not post are logged as 0."""
        self._record = record
        self._remember(dict.fromkeys(self._schemas["rounds"].names, 0.0) | record.figures)
        if record.figures["at_capacity"] and not record.game.mechanism.fixed_menu:
            self._warn(
                "some devices give their whole capacity, so it shapes the result; the column "
                "at_capacity counts them"
            )
        if self._views:
            self._make_views()

    def _remember(self, row: Row) -> None:
        self.history.append(row)
        self.round = self.steps = row["round"]
        self.running = self.round < self.settings.rounds
        self.datacollector.collect(self)

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            warnings.warn(message, MarketWarning, stacklevel=2)

    def _make_views(self) -> None:
        present = self._world.population["device"].tolist()
        for number in self._views.keys() - set(present):
            self._views.pop(number).remove()
        for number in present:
            if number not in self._views:
                self._views[number] = Device(self, number, self._look_up)

    def _look_up(self, number: int, column: str) -> Any:
        world = self._world
        known = self._record.agents if self._record else standing(world, self._labels)
        known = dict(world.truth.attributes) | known
        row = np.searchsorted(known["device"], number)
        if (
            column not in known
            or not len(known[column])
            or known["device"][row : row + 1] != number
        ):
            raise AttributeError(f"device {number} has no {column} in round {self.round}")
        value = known[column][row]
        return value.item() if isinstance(value, np.generic) else value.as_py()


def _reporter(column: str) -> Any:
    return lambda market: market.history[-1].get(column, 0.0) if market.history else None
