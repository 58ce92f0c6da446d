"""Each tab's player. It outlives its page for a while, so that a reload finds it again."""

import threading
from collections import Counter

from .player import Player

_SECONDS_PLAYED_ON, _SECONDS_KEPT = 15.0, 600.0


class Tabs:
    """The players, by the token that a tab keeps through its reloads."""

    def __init__(self, scenario: str) -> None:
        self._scenario, self._lock = scenario, threading.Lock()
        self._players: dict[str, Player] = {}
        self._pages: Counter[str] = Counter()
        self._returns: dict[str, threading.Event] = {}

    def open(self, token: str) -> Player:
        """The tab's player, which starts with the scenario if it is new."""
        with self._lock:
            self._pages[token] += 1
            if is_back := self._returns.pop(token, None):
                is_back.set()
            if token not in self._players:
                self._players[token] = Player(self._scenario)
            return self._players[token]

    def leave(self, token: str) -> None:
        """One of a tab's pages has closed."""
        with self._lock:
            self._pages[token] -= 1
            if not self._pages[token]:
                self._returns[token] = is_back = threading.Event()
                threading.Thread(target=self._wind_up, args=(token, is_back), daemon=True).start()

    def _wind_up(self, token: str, is_back: threading.Event) -> None:
        """Play stops soon, since nobody is left to stop it. The market ends later."""
        if is_back.wait(_SECONDS_PLAYED_ON):
            return
        self._players[token].stop()
        is_back.wait(_SECONDS_KEPT)
        with self._lock:
            if not is_back.is_set():
                del self._returns[token], self._pages[token]
                self._players.pop(token).close()
