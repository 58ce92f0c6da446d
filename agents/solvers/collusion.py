"""The search for the reports, modes and partners with which a group gains most in one round.

It starts from patterns, in which all the members lie alike, or all but one. It then changes one
member's report or mode at a time, or the group by one device, and ends by refining the reports.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..base import Floats, Integers, Numbers
from ..game.game import Game
from ..game.mechanism import defines_hook, has_elementwise_terms
from ..game.probes import looks_ahead
from ..progress import tell
from .joint_responses import FINE, ROUGH, Depth, Deviations, JointResponses
from .misreports import FACTORS

_PATTERNS = (5.0, 1.5, 0.5)
_ROUND_FACTORS = (*FACTORS, 1.2, 1.3, 1.4, 1.6, 1.8, 2.5, 4.0, 0.7, 0.6, 0.4)
_MOST_MODES = 8


class Role(NamedTuple):
    """What one member of a group reports, as a multiple of its cost, and its mode."""

    row: int
    lie: float
    mode: int


Plot = tuple[Role, ...]
"""A group's roles, in the order of its rows."""


@dataclass(frozen=True)
class Collusion:
    """A plot, with the best amounts that were found for it."""

    plot: Plot
    amounts: Floats
    gain: float


def affordable_posts(game: Game) -> int:
    """For how many sets of lies one step of a search has the server post."""
    kind = type(game.mechanism)
    stacks = has_elementwise_terms(kind) and not defines_hook(kind, "outcome")
    most = 12 if looks_ahead(game) else 400 if stacks else 60
    return int(np.clip(400_000 // len(game.truth), 4, most))


class CollusionSearch:
    """Keeps the gain of every plot that it tries."""

    def __init__(self, responses: JointResponses, usual: float | None = None) -> None:
        """A gain is over the `usual` utility, or else over that of the group as it played."""
        self._responses, self._usual = responses, usual
        self._as_they_played: dict[tuple[int, ...], float] = {}
        self._most_posts = affordable_posts(responses.game)
        truth = responses.game.truth
        self._modes = np.minimum(truth.modes.count + 0 * truth.row, _MOST_MODES)
        self._rounding = 1e-9 * max(np.abs(truth.utility_alone).max(), 1)
        self._lies_matter = False
        self.found: dict[Plot, Collusion] = {}

    def start(self, groups: Iterable[Sequence[int]]) -> None:
        """Try these groups of rows as they are, in each mode, and with patterns of lies."""
        plots = [tuple(map(self._as_played, sorted(group))) for group in groups]
        in_modes = (
            tuple(it._replace(mode=mode if mode < self._modes[it.row] else it.mode) for it in plot)
            for mode, plot in product(range(self._modes.max()), plots)
        )
        lying = {
            tuple(it if it is spared else it._replace(lie=factor) for it in plot): plot
            for factor, plot in product(_PATTERNS, plots)
            for spared in (None, *plot[: len(plot) * (len(plot) > 1)])
        }
        self._try([*plots, *in_modes, *lying])
        self._lies_matter |= any(
            abs(self.found[lied].gain - self.found[plot].gain) > self._rounding
            for lied, plot in lying.items()
            if lied in self.found
        )

    def start_from_lie(self, row: int, lie: float) -> None:
        """Try a report that is known to pay one device."""
        self._try([(self._as_played(row)._replace(lie=lie),)])
        self._lies_matter = True

    def improve(self, passes: int, partners: Sequence[int] = (), most: int = 0) -> None:
        """Try what is near the best plots. `partners` may join them, up to `most` members."""
        for _ in range(passes):
            before = self.best().gain
            self._try(it for each in self._leaders(3) for it in self._near(each, partners, most))
            if self.best().gain <= before + self._rounding:
                return

    def finish(self, leaders: int, refinements: int = 0) -> Collusion:
        """The best of the leading plots, once its reports and then their amounts are refined."""
        for width in 1.3 ** (0.25 ** np.arange(refinements * self._lies_matter)):
            plot, factors = self.best().plot, width ** np.linspace(-1, 1, 8)
            self._try(
                _with(plot, at, lie=float(np.clip(role.lie * by, min(FACTORS), max(FACTORS))))
                for by, (at, role) in product(factors, enumerate(plot))
            )
        self._try(self._leaders(leaders), FINE)
        return self.best()

    def best(self) -> Collusion:
        """Among those that gain most, up to rounding: the smallest group with the mildest lies."""
        top = max(each.gain for each in self.found.values())
        tied = (each for each in self.found.values() if each.gain >= top - self._rounding)
        return min(tied, key=lambda each: self._boldness(each.plot))

    def _leaders(self, count: int) -> list[Plot]:
        """The best plot of each of the best groups."""
        ranked = sorted(self.found.values(), key=lambda each: -each.gain)
        by_group: dict[tuple[int, ...], Plot] = {}
        for each in (self.best(), *ranked):
            by_group.setdefault(tuple(role.row for role in each.plot), each.plot)
        return list(by_group.values())[:count]

    def _near(self, plot: Plot, partners: Sequence[int], most: int) -> Iterator[Plot]:
        without = [plot[:at] + plot[at + 1 :] for at in range(len(plot))] if most else []
        yield from filter(None, without)
        for at, role in enumerate(plot):
            yield from (_with(plot, at, mode=mode) for mode in range(self._modes[role.row]))
        for factor, at in product(_ROUND_FACTORS * self._lies_matter, range(len(plot))):
            yield _with(plot, at, lie=factor)
        rests = [plot] if len(plot) < most else without
        new = [self._as_played(it) for it in partners if it not in {role.row for role in plot}]
        new += [it._replace(lie=lie) for lie in _PATTERNS * self._lies_matter for it in new]
        yield from (tuple(sorted((*rest, role))) for role, rest in product(new, rests))

    def _try(self, plots: Iterable[Plot], depth: Depth = ROUGH) -> None:
        """Plots that need more posts than are affordable are passed over, the last first."""
        by_size: dict[int, list[Plot]] = {}
        posts: set[tuple[Role, ...]] = {()}
        for plot in dict.fromkeys(plots):
            told = tuple(it[:2] for it in plot if it.lie != self._responses.lies[it.row])
            is_affordable = told in posts or len(posts) <= self._most_posts
            if is_affordable and (depth is FINE or plot not in self.found):
                posts.add(told)  # pyright: ignore[reportArgumentType]
                by_size.setdefault(len(plot), []).append(plot)
        for size, some in by_size.items():
            tell(f"trying {len(some):,} plots of {size}")
            rows, lies, modes = np.moveaxis(np.array(some), -1, 0)
            asked = Deviations(rows.astype(np.int64), lies, modes.astype(np.int64))
            amounts, utility = self._responses.best(asked, depth)
            gains = utility - self._usual_of(asked.rows)
            for plot, own, gain in zip(some, amounts, gains.tolist(), strict=True):
                if plot not in self.found or gain >= self.found[plot].gain:
                    self.found[plot] = Collusion(plot, own, gain)

    def _usual_of(self, rows: Integers) -> Numbers:
        if self._usual is not None:
            return self._usual
        groups, known = list(map(tuple, rows.tolist())), self._as_they_played
        if new := [each for each in dict.fromkeys(groups) if each not in known]:
            known |= zip(new, self._responses.as_played(np.array(new)), strict=True)
        return np.array([known[each] for each in groups])

    def _as_played(self, row: int) -> Role:
        mode = self._responses.game.truth.modes.take(np.array([row])).mode[0]
        return Role(int(row), float(self._responses.lies[row]), max(int(mode), 0))

    def _boldness(self, plot: Plot) -> tuple[int, int, int, float]:
        lies = [role.lie for role in plot if role.lie != self._responses.lies[role.row]]
        odd = sum(each not in _ROUND_FACTORS for each in lies)
        return len(plot), len(lies), odd, float(np.abs(np.log(lies)).sum())


def _with(plot: Plot, at: int, **changes: float) -> Plot:
    return (*plot[:at], plot[at]._replace(**changes), *plot[at + 1 :])
