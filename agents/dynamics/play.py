"""The order of play: who revises its choice in a round, and what it sees when it does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Numbers, Settings, Totals, rows_by_kind
from ..game.actions import Actions, Choice, as_choice, mode_numbers
from ..game.game import Game, take_totals
from ..game.options import UNLIMITED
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
        kept = self._allowed(game, self.forgers(), self.last_choice, self.last_mode)
        if self.planned:
            turns = with_planned(turns or {}, self.planned, game.truth.first_rows)
        if self.dynamics.order == "simultaneous":
            return self._at_once(game, kept, turns or {}, known)
        return self._one_by_one(game, kept, turns or {})

    def report(self, game: Game, lies: Floats) -> Floats | None:
        """The factors on their costs that devices now report, if any of them picks its own."""
        if not (picks := self.defining("report")).any():
            return None
        lies, game = (
            lies.copy(),
            game.in_modes(game.truth.modes.granted(self.last_mode, self.forgers())),
        )
        for number, rows in self.by_strategy(picks & self.revising(game)):

            def worth(factors: Sequence[float], rows: Integers = rows) -> Floats:
                return utility_of_reports(game, self.last_choice, rows, np.c_[list(factors)])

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
        return bool(self._follows(tuple(STRATEGIES.values())).all())

    def defining(self, hook: str) -> Booleans:
        """Which devices have a strategy with its own version of an optional hook."""
        own = [getattr(type(each), hook) is not getattr(Strategy, hook) for each in self.strategies]
        return np.array(own)[self.strategy] if any(own) else np.zeros(len(self.strategy), bool)

    @property
    def responding(self) -> Booleans:
        """Which devices simply best-respond, perhaps after a lie."""
        return self._follows((BestResponse, Misreporter))

    def memory_of(self, number: int, rows: Integers) -> Memory:
        """What some devices with the strategy of this number remember."""
        return Memory(self.memory, f"{number}/", rows, len(self.strategy))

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
            others, peers = game.others(choice), self._peers_last_mean(game)
            least = _least_of_others(game, choice, flagged)
            for number, rows in self.by_strategy(learns):
                seen = self._situation(
                    game.take(rows), number, rows, take_totals(others, rows), peers
                )
                seen = replace(seen, peers_least=least[rows])
                self.strategies[number].learn(seen, choice[rows], utility[rows])

    def revising(self, game: Game) -> Booleans:
        """Which devices reconsider in this round."""
        always = np.array([each.always_revises for each in self.strategies])[self.strategy]
        draw = self.streams.uniform("revision", game.truth.device)
        return (always | (draw < self.dynamics.revision_rate)) > self.is_held

    def _at_once(
        self, game: Game, kept: Actions, turns: Mapping[int, Turn], known: BestResponses | None
    ) -> Actions:
        """Each device sees only what the others chose in the last round."""
        choice, others = kept.copy(), game.in_modes(kept.mode).others(kept.amount)
        revising, peers = self.revising(game), self._peers_last_mean(game)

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
                choice[rows] = self._ask(number, seen_by(number, rows))
        return choice

    def _one_by_one(self, game: Game, kept: Actions, turns: Mapping[int, Turn]) -> Actions:
        """Each device sees what those before it have just chosen."""
        revising, peers = self.revising(game), self._peers_last_mean(game)
        moving = revising.copy()
        moving[list(turns)] = True
        queue = np.flatnonzero(moving[: game.truth.market_size])
        if self.dynamics.order == "random":
            queue = queue[np.argsort(self.streams.uniform("order", game.truth.device[queue]))]

        def decide(rows: Integers, own: Game, others: Totals) -> Actions:
            if len(rows) > game.truth.markets:
                return self._ask_all(rows, own, others, peers)
            row = int(rows[0])
            number = int(self.strategy[row])
            seen = self._situation(own, number, rows, others, peers)
            if row not in turns:
                return self._ask(number, seen)
            wishes, choice = self._wished(number, seen, turns[row](seen))
            if not wishes.all():
                usual = self._ask(number, seen) if revising[row] else kept[rows]
                choice[~wishes] = usual[~wishes]
            return choice

        pure = self._follows(tuple(STRATEGIES.values()))  # a user's may do more than choose
        pure[list(turns)] = False
        return gauss_seidel(game, kept, queue, decide, pure)

    def _ask_all(self, rows: Integers, own: Game, others: Totals, peers: Floats) -> Actions:
        """Devices of any strategies. `own` and `others` hold only these."""
        choice = Actions.of(np.zeros(len(rows)))
        for number, at in rows_by_kind(self.strategy[rows]):
            seen = self._situation(own.take(at), number, rows[at], take_totals(others, at), peers)
            choice[at] = self._ask(number, seen)
        return choice

    def _follows(self, kinds: tuple[type[Strategy], ...]) -> Booleans:
        """Which devices have a strategy of just these classes, and not of a subclass."""
        return np.array([type(each) in kinds for each in self.strategies])[self.strategy]

    def by_strategy(self, among: Booleans) -> Iterator[tuple[int, Integers]]:
        """The number of each strategy among some devices, and the rows that have it."""
        chosen = np.flatnonzero(among)
        for number, places in rows_by_kind(self.strategy[chosen]):
            yield number, chosen[places]

    def _peers_last_mean(self, game: Game) -> Floats:
        given = np.maximum(self.last_choice, 0)
        return (game.truth.sums(given) - given) / max(game.truth.market_size - 1, 1)

    def _situation(
        self, game: Game, number: int, rows: Integers, others: Totals, peers: Floats
    ) -> Situation:
        return Situation(game, others, peers[rows], self.memory_of(number, rows), self.streams)

    def _ask(self, number: int, situation: Situation) -> Actions:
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
        return self._granted(number, situation, Choice(amount, wish.mode))

    def _wished(
        self, number: int, situation: Situation, wish: Choice | None
    ) -> tuple[Booleans, Actions]:
        """Which devices have a wish in the answer to a `Turn`, and what they are granted."""
        amount = np.zeros(len(situation.game.truth)) + (np.nan if wish is None else wish.amount)
        if wish is None:
            return ~np.isnan(amount), Actions.of(amount)
        granted = self._granted(number, situation, Choice(np.nan_to_num(amount), wish.mode))
        return ~np.isnan(amount), granted

    def _granted(self, number: int, situation: Situation, wish: Choice) -> Actions:
        """The choices nearest to a wish that devices with this strategy may make."""
        game, forges = situation.game, np.array(bool(self.strategies[number].forges()))
        is_first = type(wish.mode) is int and wish.mode == 0
        mode = 0 if is_first else mode_numbers(game.truth, wish.mode)
        return self._allowed(game, forges, wish.amount + np.zeros(len(game.truth)), mode)

    def _allowed(self, game: Game, forges: Booleans, amount: Floats, mode: Numbers) -> Actions:
        """Capacity does not bind a faker's claim, which has no data behind it."""
        mode = game.truth.modes.granted(mode, forges)
        game = game.in_modes(mode)
        if not forges.any():
            return Actions.of(game.options.nearest(amount), mode)
        options = game.options_within(np.where(forges, UNLIMITED, game.capacity))
        return Actions.of(options.nearest(amount), mode)


def _least_of_others(game: Game, choice: Floats, flagged: Booleans) -> Floats:
    """`Situation.peers_least`. A claim that is late or flagged counts as 0."""
    counted = game.truth.received(choice) * ~flagged
    short = np.where((choice >= 0) & (counted < game.truth.capacity), counted, np.inf)
    short = short.reshape(game.truth.markets, -1)
    lowest = np.partition(np.pad(short, ((0, 0), (0, 1)), constant_values=np.inf), 1)
    return np.where(short == lowest[:, :1], lowest[:, 1:2], lowest[:, :1]).ravel()
