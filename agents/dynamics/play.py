"""The order of play: who revises its choice in a round, and what it sees when it does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Numbers, Settings, Totals, rows_by_kind
from ..devices.profiles import Profiles
from ..game.actions import Actions, Choice, as_choice, mode_numbers, server_names
from ..game.game import Game, take_totals
from ..game.options import STAY_OUT, UNLIMITED
from ..random_streams import RandomStreams
from ..solvers.best_responses import BestResponses
from ..solvers.gauss_seidel import gauss_seidel
from ..solvers.misreports import utility_of_reports
from ..strategies import STRATEGIES
from ..strategies.base import Memory, Situation, Strategy, decides, scripted_forgeries
from ..strategies.rational import BestResponse, Misreporter
from .turns import Turn, with_planned


class Dynamics(Settings):
    """The `[dynamics]` table."""

    order: Literal["random", "sequential", "simultaneous"] = "random"
    revision_rate: float = Field(default=1.0, ge=0, le=1)
    start: Literal["local_optimum", "zero"] = "local_optimum"


@dataclass(frozen=True)
class Play:
    """The devices' side of one round. Device i follows `strategies[strategy[i]]`."""

    dynamics: Dynamics
    strategies: Sequence[Strategy]
    strategy: Integers
    last_choice: Floats
    last_mode: Integers
    memory: dict[str, np.ndarray]
    streams: RandomStreams
    planned: Actions | None = None
    """What was settled before the server posted. NaN leaves a device to its strategy."""
    is_held: Booleans | bool = False
    """Which devices keep their choices, whatever their strategies."""
    servers: Sequence[str] = ()
    """The names of all that the run ever has."""

    def choose(
        self,
        game: Game,
        turns: Mapping[int, Turn] | None = None,
        known: BestResponses | None = None,
    ) -> Actions:
        """Every device's choice for this round.

        The rows in `turns` are asked in every round. Their strategy chooses if they do not.
        `known` are the best responses that were last worked out, which may still hold.
        """
        kept = self.kept(game, self.last_choice)
        if self.planned:
            turns = with_planned(turns or {}, self.planned, game.truth.first_rows)
        if self.dynamics.order == "simultaneous":
            return self._at_once(game, kept, turns or {}, known)
        return self._one_by_one(game, kept, turns or {})

    def kept(self, game: Game, choice: Floats) -> Actions:
        """What the terms leave of some earlier choices, in the devices' last modes."""
        return self.allowed(game, self.forgers(), choice, self.last_mode)

    def report(self, game: Game, lies: Floats) -> Floats | None:
        """The factors on their costs that devices now report, if any of them picks its own."""
        if not self.defining("report").any():
            return None
        game = game.in_modes(game.truth.modes.granted(self.last_mode, self.forgers()))
        return self.picked_reports(game, lies, partial(utility_of_reports, game, self.last_choice))

    def picked_reports(
        self, game: Game, lies: Floats, utility: Callable[[Integers, Floats], Floats]
    ) -> Floats:
        """`report`, where `utility` gives what some rows would get by some factors."""
        lies = lies.copy()
        for number, rows in self.by_strategy(self.defining("report") & self.revising(game.truth)):

            def worth(factors: Sequence[float], rows: Integers = rows) -> Floats:
                return utility(rows, np.c_[list(factors)])

            factors = np.asarray(self.strategies[number].report(worth), dtype=np.float64)
            if factors.shape not in ((), rows.shape) or (np.isinf(factors) | (factors <= 0)).any():
                raise MarketError(
                    f"the strategy {type(self.strategies[number]).__name__} must report one factor "
                    "above 0, or one for each device that it is asked about"
                )
            lies[rows] = factors
        return lies

    @property
    def stacks(self) -> bool:
        """Whether the devices can play in a stack: all have built-in strategies."""
        return bool(self.built_in.all())

    @property
    def built_in(self) -> Booleans:
        """Which devices have a built-in strategy. A user's may do more than choose."""
        return self._follows(tuple(STRATEGIES.values()))

    def defining(self, hook: str) -> Booleans:
        """Which devices have a strategy with its own version of an optional hook."""
        own = [getattr(type(each), hook) is not getattr(Strategy, hook) for each in self.strategies]
        return np.array(own)[self.strategy] if any(own) else np.zeros(len(self.strategy), bool)

    @property
    def responding(self) -> Booleans:
        """Which devices simply best-respond, perhaps after a lie."""
        return self._follows((BestResponse, Misreporter))

    def memory_of(self, number: int, rows: Integers, server: str = "") -> Memory:
        """What some devices with the strategy of this number remember, of all or of a server."""
        prefix = f"{number}/{server}/" if server else f"{number}/"
        return Memory(self.memory, prefix, rows, len(self.strategy))

    def forgers(self) -> Booleans:
        """Which devices collect nothing of what they claim."""
        return scripted_forgeries(self.strategies).astype(bool)[self.strategy]

    def forgeries(self) -> np.ndarray:
        """The forgery of each device's strategy, or "". Where none forges, one entry for all."""
        scripted = scripted_forgeries(self.strategies)
        return scripted[self.strategy] if scripted.astype(bool).any() else scripted[:1]

    def learn(self, game: Game, choice: Floats, utility: Floats, flagged: Booleans) -> None:
        """Show the settled round, in its modes, to the strategies that learn."""
        if (learns := self.defining("learn")).any():
            others, peers = game.others(choice), self.peers_last_mean(game)
            least = least_of_others(game, choice, flagged)
            for number, rows in self.by_strategy(learns):
                seen = self._situation(
                    game.take(rows), number, rows, take_totals(others, rows), peers
                )
                seen = replace(seen, peers_least=least[rows])
                self.strategies[number].learn(seen, choice[rows], utility[rows])

    def revising(self, devices: Profiles) -> Booleans:
        """Which devices reconsider in this round."""
        always = np.array([each.always_revises for each in self.strategies])[self.strategy]
        draw = self.streams.uniform("revision", devices.device)
        return (always | (draw < self.dynamics.revision_rate)) > self.is_held

    def in_order(self, game: Game, rows: Integers) -> Integers:
        """Some rising rows, in the order in which they take their turns."""
        if self.dynamics.order == "sequential":
            return rows
        return rows[np.argsort(self.streams.uniform("order", game.truth.device[rows]))]

    def _at_once(
        self, game: Game, kept: Actions, turns: Mapping[int, Turn], known: BestResponses | None
    ) -> Actions:
        """Each device sees only what the others chose in the last round."""
        choice, others = kept.copy(), game.in_modes(kept.mode).others(kept.amount)
        revising, peers = self.revising(game.truth), self.peers_last_mean(game)

        def seen_by(number: int, rows: Integers) -> Situation:
            return self._situation(game.take(rows), number, rows, take_totals(others, rows), peers)

        for row in sorted(turns):
            number, rows = int(self.strategy[row]), row + game.truth.first_rows
            seen = seen_by(number, rows)
            wishes, granted = self._wished(number, seen, turns[row](seen))
            choice[rows[wishes]], revising[rows[wishes]] = granted[wishes], False
        responds = self.responding
        for number, rows in self.by_strategy(revising):
            is_as_fine = search.grid_size(len(rows)) == search.grid_size(len(revising))
            if responds[rows[0]] and is_as_fine and known and known.answer(game, others):
                choice[rows] = known.choices[rows]
            else:
                choice[rows] = self.ask(number, seen_by(number, rows))
        return choice

    def _one_by_one(self, game: Game, kept: Actions, turns: Mapping[int, Turn]) -> Actions:
        """Each device sees what those before it have just chosen."""
        revising, peers = self.revising(game.truth), self.peers_last_mean(game)
        moving = revising.copy()
        moving[list(turns)] = True
        queue = self.in_order(game, np.flatnonzero(moving[: game.truth.market_size]))

        def decide(rows: Integers, own: Game, others: Totals) -> Actions:
            if len(rows) > game.truth.markets:
                return self._ask_all(rows, own, others, peers)
            row = int(rows[0])
            number = int(self.strategy[row])
            seen = self._situation(own, number, rows, others, peers)
            if row not in turns:
                return self.ask(number, seen)
            wishes, choice = self._wished(number, seen, turns[row](seen))
            if not wishes.all():
                usual = self.ask(number, seen) if revising[row] else kept[rows]
                choice[~wishes] = usual[~wishes]
            return choice

        pure = self.built_in
        pure[list(turns)] = False
        return gauss_seidel(game, kept, queue, decide, pure)

    def _ask_all(self, rows: Integers, own: Game, others: Totals, peers: Floats) -> Actions:
        """Devices of any strategies. `own` and `others` hold only these."""
        choice = Actions.of(np.zeros(len(rows)))
        for number, at in rows_by_kind(self.strategy[rows]):
            seen = self._situation(own.take(at), number, rows[at], take_totals(others, at), peers)
            choice[at] = self.ask(number, seen)
        return choice

    def _follows(self, kinds: tuple[type[Strategy], ...]) -> Booleans:
        """Which devices have a strategy of just these classes, and not of a subclass."""
        return np.array([type(each) in kinds for each in self.strategies])[self.strategy]

    def by_strategy(self, among: Booleans) -> Iterator[tuple[int, Integers]]:
        """The number of each strategy among some devices, and the rows that have it."""
        chosen = np.flatnonzero(among)
        for number, places in rows_by_kind(self.strategy[chosen]):
            yield number, chosen[places]

    def peers_last_mean(self, game: Game) -> Floats:
        """`Situation.peers_last_mean` for every device."""
        given = np.maximum(self.last_choice, 0)
        return (game.truth.sums(given) - given) / max(game.truth.market_size - 1, 1)

    def _situation(
        self, game: Game, number: int, rows: Integers, others: Totals, peers: Floats
    ) -> Situation:
        return Situation(game, others, peers[rows], self.memory_of(number, rows), self.streams)

    def ask(self, number: int, situation: Situation) -> Actions:
        """What the strategy of this number chooses, as far as it is allowed."""
        strategy, devices = self.strategies[number], situation.game.truth
        is_deciding = not devices.modes.is_neutral and decides(type(strategy))
        ask = strategy.decide if is_deciding else strategy.choose
        wish = as_choice(ask(situation))
        try:
            amount = np.asarray(wish.amount, dtype=np.float64)
        except (TypeError, ValueError):
            amount = np.array(np.nan)
        if amount.shape not in ((), (len(devices),)) or not np.isfinite(amount).all():
            raise MarketError(
                f"the strategy {type(strategy).__name__} must choose one finite number, or one "
                f"for each of the {len(devices)} devices that it is asked about, or a Choice"
            )
        return self.granted(number, situation, Choice(amount, wish.mode, server=wish.server))

    def _wished(
        self, number: int, situation: Situation, wish: Choice | None
    ) -> tuple[Booleans, Actions]:
        """Which devices have a wish in the answer to a `Turn`, and what they are granted."""
        amount = np.zeros(len(situation.game.truth)) + (np.nan if wish is None else wish.amount)
        if wish is None:
            return ~np.isnan(amount), Actions.of(amount)
        named = Choice(np.nan_to_num(amount), wish.mode, server=wish.server)
        return ~np.isnan(amount), self.granted(number, situation, named)

    def granted(self, number: int, situation: Situation, wish: Choice) -> Actions:
        """The choices nearest to a wish that devices with this strategy may make.

        One that names another server than the situation's stays out of this one.
        """
        game, forges = situation.game, np.array(bool(self.strategies[number].forges()))
        is_first = type(wish.mode) is int and wish.mode == 0
        mode = 0 if is_first else mode_numbers(game.truth, wish.mode)
        amount = wish.amount + np.zeros(len(game.truth))
        if type(wish.server) is not str or wish.server:
            named = server_names(wish.server, self.servers, amount.shape)
            amount = np.where((named == "") | (named == situation.server), amount, STAY_OUT)
        return self.allowed(game, forges, amount, mode)

    def allowed(self, game: Game, forges: Booleans, amount: Floats, mode: Numbers) -> Actions:
        """Capacity does not bind a faker's claim, which has no data behind it."""
        mode = game.truth.modes.granted(mode, forges)
        game = game.in_modes(mode)
        if not forges.any():
            return Actions.of(game.options.nearest(amount), mode)
        options = game.options_within(np.where(forges, UNLIMITED, game.capacity))
        return Actions.of(options.nearest(amount), mode)


def least_of_others(game: Game, choice: Floats, flagged: Booleans) -> Floats:
    """`Situation.peers_least`. A claim that is late or flagged counts as 0."""
    counted = game.truth.received(choice) * ~flagged
    short = np.where((choice >= 0) & (counted < game.truth.capacity), counted, np.inf)
    short = short.reshape(game.truth.markets, -1)
    lowest = np.partition(np.pad(short, ((0, 0), (0, 1)), constant_values=np.inf), 1)
    return np.where(short == lowest[:, :1], lowest[:, 1:2], lowest[:, :1]).ravel()
