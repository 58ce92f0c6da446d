"""The audit's search for a report that pays better than the truth."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.competition.either import AnyGame, utility_of_reports
from ...agents.game.game import Game
from ...agents.game.probes import looks_ahead
from ...agents.game.stack import stack_size
from ...agents.mechanisms import MECHANISMS
from ...agents.progress import Progress
from ...agents.solvers.grid_refinement import Evaluations, halfway_around, refine
from ...agents.solvers.misreports import FACTORS, first_best

_FIRST_FACTORS = (*FACTORS[1:], 1.01, 0.99, 1.001, 0.999)
_BETWEEN = (*np.geomspace(min(FACTORS), max(FACTORS), 64).tolist(), 1.05, 0.95, 1.025, 0.975)
_NEAREST_RIVALS = 8
"""A report just under another device's is where an auction or a menu has its steps."""
_CLOSER_LOOKS = 6
_OTHER_FACTORS = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 1.25, 2.0, 5.0)
_OTHER_LIARS, _OTHER_LIARS_AHEAD = 12, 2
"""How many lie about anything but cost: usually, and to a server that looks ahead."""
_AT_ONCE = 256
"""Progress is told after so many lies at most."""
_REFINED_LIARS, _REFINEMENTS = 3, 5


@dataclass(frozen=True)
class Lie:
    """One device's report, as a multiple of its true `key`, and its gain over the truth."""

    row: int
    factor: float
    gain: float
    key: str = "cost"


def suspects(
    game: AnyGame, choice: Floats, groups: Integers, shuffled: Integers, most: int
) -> Integers:
    """Up to `most` rows: those at the margin, which set prices, the unusual, and then any others.

    At the margin are the dearest that give something, and the cheapest that give nothing. Unusual
    are the extremes of cost and capacity, and a device of each group, the smallest group first.
    """
    by_cost, capacity = np.argsort(game.truth.cost, kind="stable"), game.truth.capacity
    giving, idle = by_cost[choice[by_cost] > 0], by_cost[choice[by_cost] <= 0]
    extremes = [by_cost[0], by_cost[-1]]
    if np.ptp(capacity):
        extremes += [capacity.argmax(), capacity.argmin()]
    _, firsts, sizes = np.unique(groups[shuffled], return_index=True, return_counts=True)
    of_groups = shuffled[firsts[np.argsort(sizes, kind="stable")]][: most // 2]
    rows = [*giving[-1:], *idle[:1], *extremes, *of_groups, *giving[-2:-1], *idle[1:2]]
    return np.array(list(dict.fromkeys([*rows, *shuffled[:most]]))[:most])


def best_lies(
    game: AnyGame, profiles: Counter[bytes], liars: Integers, progress: Progress | None
) -> dict[str, Lie | None]:
    """The most gainful lie found about each key, as a mean over these profiles of choices."""
    some = liars[: _OTHER_LIARS_AHEAD if looks_ahead(game) else _OTHER_LIARS]
    others = {key: _other_lie(game, profiles, some, key) for key in _other_keys(game)}
    with_cost = liars[game.truth.cost[liars] > 0]
    return {"cost": _lie_about_cost(game, profiles, with_cost, progress)} | others


def best_of(lies: dict[str, Lie | None]) -> Lie | None:
    """The most gainful. Cost wins a tie."""
    return max(filter(None, lies.values()), key=lambda lie: float(f"{lie.gain:.9g}"), default=None)


def _other_keys(game: AnyGame) -> list[str]:
    """What else a lie can be about. The built-in mechanisms that buy samples read no quality."""
    mechanisms = [each.mechanism for each in game.by_server.values()]
    reads_quality = any(
        type(it) not in MECHANISMS.values() or it.buys != "samples" for it in mechanisms
    )
    is_private = game.truth.modes.privacy_cost.any()
    return ["capacity", *["quality"] * reads_quality, *["privacy_cost"] * bool(is_private)]


def _other_lie(game: AnyGame, profiles: Counter[bytes], liars: Integers, key: str) -> Lie | None:
    """A capacity is also cut to half of what the device uses, which may be far less."""
    search, truth = _Search(game, profiles, None, 0, key), game.truth
    tries = {row: [1.0, *_OTHER_FACTORS] for row in liars.tolist() if truth.reportable(key)[row]}
    used = np.frombuffer(next(iter(profiles))), truth.local_optimum
    for row in tries if key == "capacity" else ():
        tries[row] += [float(each[row] / 2 / truth.capacity[row]) for each in used if each[row] > 1]
    search.attempt(tries)
    for lie in search.gainful()[:1]:
        search.refine(lie.row)
    return next(iter(search.gainful()), None)


def _lie_about_cost(
    game: AnyGame, profiles: Counter[bytes], liars: Integers, progress: Progress | None
) -> Lie | None:
    """All try a few factors. If none gains, the first liars try many more. The best are refined."""
    rows = liars.tolist()
    is_plain = isinstance(game, Game) and game.context.belief.goes_by_total
    looks = 1 if looks_ahead(game) and not is_plain else _CLOSER_LOOKS
    closer = {row: [*_BETWEEN, *_beside_rivals(game, row)] for row in rows[:looks]}
    refining = 2 * _REFINEMENTS * _REFINED_LIARS
    steps = len(rows) * (len(_FIRST_FACTORS) + 1) + sum(map(len, closer.values())) + refining
    search = _Search(game, profiles, progress, steps)
    search.attempt(dict.fromkeys(rows, (1.0, *_FIRST_FACTORS)))
    if not search.gainful():
        search.attempt(closer)
    search.expect(refining)
    for lie in search.gainful()[:_REFINED_LIARS]:
        search.refine(lie.row)
    search.expect(0)
    return next(iter(search.gainful()), None)


def _beside_rivals(game: AnyGame, row: int) -> list[float]:
    """The factors that put a device's report just on either side of its nearest rivals'."""
    if game.truth.cost[row] == 0:
        return []
    ratios = np.unique(np.delete(game.reports.cost, row)) / game.truth.cost[row]
    ratios = ratios[(ratios > min(FACTORS)) & (ratios < max(FACTORS)) & (ratios != 1)]
    nearest = ratios[np.argsort(np.abs(np.log(ratios)))][:_NEAREST_RIVALS]
    return np.outer(nearest, [1 - 1e-6, 1 + 1e-6]).ravel().tolist()


class _Search:
    """What each report that was tried is worth, by row and factor."""

    def __init__(
        self,
        game: AnyGame,
        profiles: Counter[bytes],
        progress: Progress | None,
        steps: int,
        key: str = "cost",
    ) -> None:
        self._game, self._profiles, self._progress, self._key = game, profiles, progress, key
        self._utility: dict[int, dict[float, float]] = {}
        self._done, self._steps = 0, steps
        self._rounding = 1e-9 * max(np.abs(game.truth.utility_alone).max(), 1)

    def attempt(self, factors: Mapping[int, Iterable[float]]) -> None:
        """Try some factors for each of some rows."""
        lies = [(row, factor) for row, own in factors.items() for factor in own]
        choices = np.array([np.frombuffer(each) for each in self._profiles])
        at_once = 1 if looks_ahead(self._game) else min(stack_size(self._game.truth), _AT_ONCE)
        for some in (lies[at : at + at_once] for at in range(0, len(lies), at_once)):
            liars, told = zip(*some, strict=True)
            found = utility_of_reports(self._game, choices, liars, told, self._key)
            total = sum(map(np.multiply, self._profiles.values(), found))
            for (row, factor), utility in zip(some, np.asarray(total).tolist(), strict=True):
                self._utility.setdefault(row, {})[factor] = utility / self._profiles.total()
            self._done += len(some)
            self.expect(self._steps - self._done)

    def expect(self, left: int) -> None:
        """Say how many attempts are still to come."""
        self._steps = self._done + left
        if self._progress:
            self._progress(self._done, self._steps)

    def gainful(self) -> list[Lie]:
        """Each device's best lie that pays, the most gainful first, and ties by number."""
        lies = (self._best(row) for row in sorted(self._utility))
        paying = (lie for lie in lies if lie.gain > self._rounding)
        return sorted(paying, key=lambda lie: -float(f"{lie.gain:.10g}"))

    def refine(self, row: int) -> None:
        """Halve the gaps on both sides of a device's best factor, a few times."""

        def evaluate(factors: Floats) -> Evaluations:
            self.attempt({row: factors.tolist()})
            return self._known(row)

        def around_best(known: Evaluations) -> Floats:
            return halfway_around(known, self._best(row).factor)

        refine(evaluate, self._known(row), around_best, _REFINEMENTS)

    def _known(self, row: int) -> Evaluations:
        factors, utilities = np.transpose(sorted(self._utility[row].items()))
        return Evaluations(factors, utilities, 0 * factors)

    def _best(self, row: int) -> Lie:
        utility = self._utility[row]
        factor = list(utility)[first_best(np.array(list(utility.values())))]
        return Lie(row, factor, utility[factor] - utility[1.0], self._key)
