"""The PettingZoo environment. One step is one round of a `Market`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from ...agents.base import MarketError
from ...agents.competition.either import AnyGame
from ...agents.strategies.rational import Outside
from ..market.market import Market
from ..market.round import Round
from ..scenario.scenario import Scenario
from .seats import DeviceSeat, Move, ServerSeat

ByAgent = dict[str, Any]
_RENDERED = ("round", "participants", "total_claimed", "accuracy", "payments", "welfare")


class MarketEnv(ParallelEnv[str, np.ndarray, Any]):
    """Make one with `parallel_env`.

    Between two steps the next round is open, so that seated devices see its terms. If an action
    then changes what the server would post, the round is opened again, with the same luck.
    """

    metadata: ClassVar = {"name": "fedmarket_v0", "render_modes": ["ansi"]}  # pyright: ignore[reportIncompatibleVariableOverride]
    render_mode = "ansi"
    market: Market
    """This episode's. Once that is over, `run(env.market)` gives its tables."""

    def __init__(
        self, scenario: Scenario, devices: list[DeviceSeat], servers: list[ServerSeat]
    ) -> None:
        self._scenario, self._seeds = scenario, None
        self._devices = {seat.name: seat for seat in devices}
        self._seats = {seat.name: seat for seat in [*servers, *devices]}
        self._servers = servers
        self._round: Round | None = None
        self.possible_agents, self.agents = list(self._seats), []
        self.action_spaces = {name: seat.action_space() for name, seat in self._seats.items()}
        self.observation_spaces = {
            name: spaces.Box(-np.inf, np.inf, (len(seat.observed),))
            for name, seat in self._seats.items()
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        """A vector, in the market's own units."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """docs/reference/seats.md says what actions mean."""
        return self.action_spaces[agent]

    def observation_names(self, agent: str) -> list[str]:
        """What each entry of an agent's observations is."""
        return self._seats[agent].observed

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start the scenario with this seed, or else with the next of a random stream.

        As in Gymnasium, that stream follows from the last seed given, and before any from chance.
        PettingZoo asks that `options` be accepted. There are none.
        """
        if seed is None:
            self._seeds = self._seeds or np.random.default_rng()
            self.market = Market(self._scenario, seed=int(self._seeds.integers(2**53)))
        else:
            self.market = Market(self._scenario, seed=int(seed))
            self._seeds = np.random.default_rng(int(seed))
        self._round, self.agents = None, list(self.possible_agents)
        game = self._look_ahead()
        self.agents = [name for name in self.agents if self._stays(name, game)]
        seen = {name: self._observe(name, game) for name in self.agents}
        return seen, {name: {} for name in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Play a round. A device that leaves is terminated, and the last round truncates all."""
        played = self._play(self._moves(actions))
        outcomes = {name: self._seats[name].outcome(self.market) for name in self.agents}
        as_played = {name: self._observe(name, played) for name in self.agents}
        is_over = not self.market.running
        coming = None if is_over else self._look_ahead()
        has_left = {name: not self._stays(name, coming) for name in self.agents}
        self.agents = [] if is_over else [name for name in self.agents if not has_left[name]]
        if not self.agents:
            self.close()
        return (
            as_played | {name: self._observe(name, coming) for name in self.agents},
            {name: reward for name, (reward, _) in outcomes.items()},
            has_left,
            dict.fromkeys(has_left, is_over),
            {name: info for name, (_, info) in outcomes.items()},
        )

    def render(self) -> str:
        """The last round, in one line."""
        if not (hasattr(self, "market") and self.market.history):
            return "no round has been played"
        row = self.market.history[-1]
        return ", ".join(f"{name} {row[name]:.6g}" for name in _RENDERED)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as a vector environment makes, must not play this one's next markets."""
        return vars(self) | {"_seeds": None}

    def close(self) -> None:
        """End the episode, and leave `market` between two rounds."""
        if self._round:
            self._round.abandon()
        self._round, self.agents = None, []

    def _moves(self, actions: ByAgent) -> ByAgent:
        """All are checked before any takes effect."""
        if not self.agents:
            raise MarketError("no episode is under way; call reset()")
        if not isinstance(actions, Mapping):
            raise MarketError(f"actions must be a dictionary by agent, such as {self.agents[0]!r}")
        if missing := [name for name in self.agents if name not in actions]:
            raise MarketError(f"there is no action for {missing[0]}")
        if strangers := [name for name in actions if name not in self._seats]:
            raise MarketError(f"there is no seat called {strangers[0]!r}; see possible_agents")
        return {name: self._seats[name].move(actions[name]) for name in self.agents}

    def _play(self, moves: ByAgent) -> AnyGame:
        own: dict[DeviceSeat, Move] = {seat: moves[seat.name] for seat in self._seated()}
        reports = {seat.number: move.report for seat, move in own.items() if move.report}
        this_round, self._round = self._round, None
        if this_round and (self._servers or reports):
            this_round.abandon()
            this_round = None
        for seat in self._servers:
            agent = self.market.servers[seat.server] if seat.server else self.market.server
            agent.mechanism = moves[seat.name]
        for number, factor in reports.items():
            self.market.device(number).reported_cost_factor = factor
        with this_round or self._open() as this_round:
            game = this_round.game
            this_round.choose({seat.number: seat.choice(move, game) for seat, move in own.items()})
        return game

    def _look_ahead(self) -> AnyGame | None:
        """The next round's terms, if any device's agent is there to see them."""
        self._round = self._open() if self._seated() else None
        return self._round and self._round.game

    def _open(self) -> Round:
        for seat in self._seated():  # a faker would forge for it, and a misreporter would lie
            self.market.device(seat.number).strategy = Outside()
        return self.market.open_round()

    def _seated(self) -> list[DeviceSeat]:
        return [self._devices[name] for name in self.agents if name in self._devices]

    def _stays(self, agent: str, game: AnyGame | None) -> bool:
        return not game or agent not in self._devices or self._devices[agent].is_in(game)

    def _observe(self, agent: str, game: Any) -> np.ndarray:
        """What is not known yet, or does not apply, is 0."""
        seen = np.array(self._seats[agent].observe(self.market, game), dtype=np.float32)
        return np.nan_to_num(seen)
