"""Regret as real training measures it, with an interval.

Each device's best deviation is picked on half of the replicates, and its gain is estimated on the
other half. Picking and estimating on the same ones would report the luckiest as the best.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.competition.competition import Competition
from ...agents.competition.either import prospect_of
from ...agents.competition.moves import Moves
from ...agents.competition.standing import Standing
from ...agents.game.actions import Actions, Choice, mode_names
from ...agents.game.options import STAY_OUT
from ...agents.progress import Progress
from ...analysis.metrics.student import t_margin
from ...analysis.store.runs import Run
from .last_round import LastRound
from .retraining import Retraining

MOST_RETRAINED = 16
"""The most devices that an audit tries by training."""
REPLICATES = 16
_MOST_REPLICATES = 10_000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Gain:
    """What one device gets from its best deviation."""

    device: int
    choice: float
    forged: bool
    """Whether its choice was only a claim."""
    deviation: float
    gain: float
    low: float
    high: float
    mode: str = ""
    deviation_mode: str = ""
    server: str = ""
    deviation_server: str = ""

    def figures(self) -> dict[str, Any]:
        """The gain as `Audit` has it. A mode or a server with no name is left out."""
        return {name: each for name, each in vars(self).items() if each != ""}


@dataclass(frozen=True)
class MeasuredRegret:
    """The gains of the devices that were tried. All their intervals hold at once, with 95%."""

    gains: tuple[Gain, ...]
    replicates: int

    def fields(self) -> dict[str, Any]:
        """The fields of `Audit` by training. A device can keep its choice, so none is negative."""
        return {
            "measured_regret": max([0.0, *(each.gain for each in self.gains)]),
            "measured_regret_low": max([0.0, *(each.low for each in self.gains)]),
            "measured_regret_high": max([0.0, *(each.high for each in self.gains)]),
            "measured_gains": tuple(each.figures() for each in self.gains),
        }

    def notes(self, devices: int) -> Iterator[str]:
        """How it was measured, in a market of so many."""
        picking = self.replicates // 2
        yield (
            f"By training, {len(self.gains)} of the {devices:,} devices tried a few other choices "
            f"in the last round. Each one's best was picked on {picking} replicates and measured "
            f"on {self.replicates - picking} others. A choice that was not tried may gain more."
        )


def require_trainable(run: Run, replicates: int) -> None:
    """Refuse an audit by training that cannot be made."""
    if "training" not in run.scenario:
        raise ValueError("an audit by training needs a run with [training]; this one has a curve")
    if not isinstance(replicates, int | np.integer) or not 4 <= replicates <= _MOST_REPLICATES:
        raise ValueError(f"replicates must be a whole number from 4 to {_MOST_REPLICATES:,}")


def measure_regret(
    retraining: Retraining, rows: Integers, replicates: int, progress: Progress | None
) -> MeasuredRegret:
    """Try the deviations of the devices in `rows`."""
    last, picking = retraining.last, int(replicates) // 2
    tries = {
        row: deviations(last, row, bool(retraining.scripted[row])) for row in sorted(rows.tolist())
    }
    tries = {row: each for row, each in tries.items() if each}
    steps = picking * sum(map(len, tries.values())) + (replicates - picking) * len(tries)
    count = _counter(progress, steps)

    first = _gains(retraining, tries, range(picking), count)
    best = {row: [tries[row][first[row].mean(axis=0).argmax()]] for row in tries}
    second = _gains(retraining, best, range(picking, replicates), count)
    resolution, game = retraining.resolution(), Competition.of(last.game)
    servers = game.names(game.moves(last.choice).server)

    def played(row: int) -> Choice:
        return Choice(last.choice[row], last.game.mode[row], server=str(servers[row]))

    def least_spread(row: int) -> float:
        of_flags = (_spread_of_flags(last, row, each) for each in (played(row), best[row][0]))
        return max(float(resolution[row]), *of_flags)

    gains = (
        Gain(
            int(last.game.truth.device[row]),
            float(last.choice[row]),
            bool(retraining.forges[row]),
            best[row][0].amount,
            *estimate(second[row][:, 0], len(tries), least_spread(row)),
            _mode_name(last, row, played(row)),
            _mode_name(last, row, best[row][0]),
            played(row).server,
            best[row][0].server,
        )
        for row in tries
    )
    return MeasuredRegret(tuple(gains), int(replicates))


def deviations(last: LastRound, row: int, is_faker: bool) -> list[Choice]:
    """Staying out, 0, half, double, the capacity and the believed best response, as allowed.

    For a device that gives nothing, half and double are of its local optimum. Each other mode is
    tried with the same amount, and with its own believed best. So is each other server, as far as
    its members are believed to consent.
    """
    rows, choice, whole = np.array([row]), float(last.choice[row]), Competition.of(last.game)
    home, played = max(int(whole.server[row]), 0), max(int(last.game.mode[row]), 0)
    amount, tried = choice if choice > 0 else max(whole.truth.local_optimum[row], 1), set()
    standing = Standing(whole, whole.moves(last.choice)) if whole.by_consent else None
    for server, name in enumerate(whole.by_server):
        own, others = prospect_of(last.game, last.choice, rows, server)
        for mode, (game, has_it) in enumerate(own.each_mode()):
            wishes = [amount]
            if (server, mode) == (home, played):
                wishes = [STAY_OUT, 0.0, amount / 2, 2 * amount, own.truth.capacity[0]]
            for wish in [*wishes, game.best_response(others)[0][0]] if has_it[0] else ():
                allowed = own.allowed(Actions.of(np.array([wish]), mode))
                move = Moves.to(server, allowed.amount, allowed.mode)
                if not standing or standing.admits(rows, move)[0]:
                    where = name if move.amount[0] >= 0 else ""
                    tried.add((where, int(move.mode[0]), float(move.amount[0])))
    if not (is_faker and choice > 0):
        tried -= {(list(whole.by_server)[home] if choice >= 0 else "", played, choice)}
    return [Choice(amount, mode, server=name) for name, mode, amount in sorted(tried)]


def _spread_of_flags(last: LastRound, row: int, choice: Choice) -> float:
    """How far foreseen flags scatter a choice's utility. A few replicates can miss them all."""
    rows, servers = np.array([row]), list(last.game.by_server)
    if choice.server not in servers:
        return 0.0
    own, others = prospect_of(last.game, last.choice, rows, servers.index(choice.server))
    own, amount = own.in_modes(choice.mode), np.array([choice.amount])
    if not (chance := own.truth.flag_chance[0]):
        return 0.0
    modes = own.truth.modes
    spared = replace(modes, table=replace(modes.table, flag_chance=0 * modes.table.flag_chance))
    never_flagged = replace(own, truth=replace(own.truth, modes=spared))
    loss = (never_flagged.value(amount, others) - own.value(amount, others))[0] / chance
    return float(loss * np.sqrt(chance * (1 - chance)))


def _mode_name(last: LastRound, row: int, choice: Choice) -> str:
    own = last.game.truth.take(np.array([row])).in_modes(choice.mode)
    return mode_names(own, np.array([choice.amount]))[0]


def estimate(gains: Floats, devices: int, resolution: float) -> tuple[float, float, float]:
    """The mean, and Student's interval with Bonferroni's allowance for so many devices.

    Accuracy moves in whole test rows, so a few gains can tie by chance. Their spread is therefore
    taken to be at least the `resolution`.
    """
    spread = max(gains.std(ddof=1), resolution)
    level = 1 - (1 - _CONFIDENCE) / devices
    mean, margin = (
        float(gains.mean()),
        float(t_margin(spread / np.sqrt(len(gains)), len(gains), level)),
    )
    return mean, mean - margin, mean + margin


def _gains(
    retraining: Retraining,
    tries: dict[int, list[Choice]],
    numbers: range,
    count: Callable[[], None],
) -> dict[int, Floats]:
    """For each row, its gains as [replicates, deviations]."""
    gains = {row: np.empty((len(numbers), len(each))) for row, each in tries.items()}
    asked = [(row, each) for row, choices in tries.items() for each in (None, *choices)]
    for place, number in enumerate(numbers):
        utilities = retraining.replicate(number).utilities(asked)
        for row, choices in tries.items():
            played = next(utilities)
            for column in range(len(choices)):
                gains[row][place, column] = next(utilities) - played
                count()
    rounding = 1e-12 * np.abs(retraining.last.game.truth.utility_alone).max(initial=1)
    return {row: np.where(np.abs(each) > rounding, each, 0.0) for row, each in gains.items()}


def _counter(progress: Progress | None, steps: int) -> Callable[[], None]:
    done = iter(range(1, steps + 1))
    return lambda: progress(next(done), steps) if progress else None
