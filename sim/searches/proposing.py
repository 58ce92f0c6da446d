"""Which settings to try next. That follows from the seed and the finished trials alone.

A search opens with settings that are spread evenly. In each batch after that, Optuna's TPE sampler
explores. With one goal, most trials instead halve the gaps around the best so far, since TPE closes
in on a peak slowly, and a best price often lies right beside a cliff.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.study import StudyDirection
from scipy.stats import qmc

from ...agents.random_streams import RandomStreams
from ...analysis.metrics.constraints import Figures
from .axes import Listed
from .goals import Goals
from .space import Point, Space

_LEAST_OPENING = 8
_SPREAD_POINTS = 2**14
_LONGEST_STEP, _SHORTEST_STEP = 0.25, 1e-5
"""In parts of a range."""


class Proposer:
    """Never proposes a setting twice, so it runs dry where there are only a few."""

    def __init__(self, space: Space, goals: Goals, batch: int) -> None:
        self._space, self._goals, self._batch = space, goals, batch
        self._streams = RandomStreams(space.base.seed)
        lists = [len(it.values) for it in space.axes.values() if isinstance(it, Listed)]
        self._opening = max(_LEAST_OPENING, 2 * len(space.axes), 3 * max(lists, default=0))

    def more(self, points: Sequence[Point], results: Sequence[Figures]) -> list[Point]:
        """The next batch, or the rest of one that a limit on the trials cut short."""
        if len(points) < self._opening:
            return _untried(self._spread(), points, self._opening - len(points))
        start = len(points) - (len(points) - self._opening) % self._batch
        past, known = list(points[:start]), results[:start]
        refining = self._share_of_refining(start)
        batch = _untried(self._around_the_best(past, known), past, refining)
        others = chain(self._by_optuna(past, known, self._batch - len(batch)), self._spread())
        batch += _untried(others, past + batch, self._batch - len(batch))
        return [point for point in batch if point not in points]

    def end_of_batch(self, trial: int) -> int:
        """The first trial whose proposal follows from this one's result."""
        if trial < self._opening:
            return self._opening
        return trial + self._batch - (trial - self._opening) % self._batch

    def _share_of_refining(self, start: int) -> int:
        """Three trials in four, where there is one goal. With two, no trial is the best."""
        if len(self._goals.directions) > 1:
            return 0
        return sum(number % 4 < 3 for number in range(start, start + self._batch))

    def _spread(self) -> Iterator[Point]:
        if not self._space.axes:
            return iter([{}])
        return (self._space.at(dict(zip(self._space.axes, it, strict=True))) for it in self._parts)

    @cached_property
    def _parts(self) -> list[list[float]]:
        """Sobol's sequence, shifted by the seed."""
        count = len(self._space.axes)
        parts = qmc.Sobol(count, scramble=False).random(_SPREAD_POINTS)
        return ((parts + self._streams.uniform("search", np.arange(count))) % 1).tolist()

    def _around_the_best(self, points: list[Point], results: Sequence[Figures]) -> Iterator[Point]:
        """Halve the widest gap beside the best trial, again and again. Then go on to the next."""
        planned = list(points)
        for centre in (points[at] for at in self._goals.ranked(results)):
            while fresh := _untried(self._beside(centre, planned), planned, 1):
                planned += fresh
                yield from fresh

    def _beside(self, centre: Point, points: list[Point]) -> Iterator[Point]:
        """The settings one step away, from the longest step."""
        for step, key in sorted(self._steps(centre, points), key=lambda it: -abs(it[0])):
            span = self._space.spans[key]
            yield centre | {key: span.at(span.part(centre[key]) + step)}

    def _steps(self, centre: Point, points: list[Point]) -> Iterator[tuple[float, str]]:
        """Along each range and to each side: halfway to the nearest trial that lies that way.

        With several ranges, a trial lies the way of the one in which it is farthest from `centre`.
        Trials with other values from a list do not count.
        """
        spans = {key: span for key, span in self._space.spans.items() if key in centre}
        listed = centre.keys() - spans.keys()
        alike = [it for it in points if all(it.get(key) == centre[key] for key in listed)]
        offsets = np.array(
            [
                [span.part(it[key]) - span.part(centre[key]) for it in alike]
                for key, span in spans.items()
            ]
        )
        for key, along in zip(spans, offsets, strict=True):
            is_mainly_along = np.abs(along) >= np.abs(offsets).max(axis=0)
            for side in 1, -1:
                gaps = np.abs(along[is_mainly_along & (side * along > 0)])
                if (step := float(np.min(gaps / 2, initial=_LONGEST_STEP))) >= _SHORTEST_STEP:
                    yield side * step, key

    def _by_optuna(
        self, points: list[Point], results: Sequence[Figures], count: int
    ) -> list[Point]:
        if not count:
            return []
        seed = self._streams.key(f"search after {len(points)}") % 2**32
        with _quiet():
            study = optuna.create_study(
                sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=1),
                directions=[StudyDirection.MAXIMIZE] * len(self._goals.directions),
            )
            scored = sorted(self._goals.ranked(results))
            study.add_trials([self._as_trial(points[at], results[at]) for at in scored])
            asked = [study.ask(self._distributions).params for _ in range(count)]
        spans = self._space.spans
        return [
            self._space.applying(
                {key: spans[key].at(it) if key in spans else it for key, it in each.items()}
            )
            for each in asked
        ]

    def _as_trial(self, point: Point, figures: Figures) -> optuna.trial.FrozenTrial:
        spans = self._space.spans
        return optuna.trial.create_trial(
            params={key: spans[key].part(it) if key in spans else it for key, it in point.items()},
            distributions={key: self._distributions[key] for key in point},
            values=self._goals.scores(figures),
            constraints={str(each): each.excess(figures) for each in self._goals.constraints},
        )

    @cached_property
    def _distributions(self) -> dict[str, BaseDistribution]:
        return {
            key: CategoricalDistribution(range(len(axis.values)))
            if isinstance(axis, Listed)
            else FloatDistribution(0, 1)
            for key, axis in self._space.axes.items()
        }


def _untried(candidates: Iterator[Point], tried: Sequence[Point], count: int) -> list[Point]:
    """The first so many that are new."""
    seen = {frozenset(point.items()) for point in tried}

    def is_new(point: Point) -> bool:
        before = len(seen)
        seen.add(frozenset(point.items()))
        return len(seen) > before

    return list(islice(filter(is_new, candidates), count))


@contextmanager
def _quiet() -> Iterator[None]:
    """Optuna announces every study."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
