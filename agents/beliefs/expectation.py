"""What is expected of training in one round: a curve of the total, or a fitted belief."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..base import Floats, MarketError, Numbers, Totals
from ..devices.profiles import Profiles
from .base import Belief, Fitted

PREFIX = "belief/"
"""What a belief's summands start with among the totals, so that no mechanism's can clash."""
COUNTED = PREFIX + "contribution"
"""The total that a belief's summands belong to. It equals `contribution`, unless a strategy has
made that up."""
_EVEN_PARTS = np.append(0, 2.0 ** np.arange(-24, 24.5, 0.5))
_STAGES, _NUDGE, _NEXT_TO_NOTHING = 12, 0.01, 1e-12


class Expectation:
    """Call it with a total M for the accuracy when all give the same part of their capacity."""

    goes_by_total: ClassVar[bool] = True
    """Whether M is all that matters, and more of it never hurts."""

    def __init__(self, curve: Callable[[Numbers], Floats]) -> None:
        self.curve = curve

    def __call__(self, total: Numbers) -> Floats:
        return self.curve(total)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        """What else each device adds to the totals."""
        return {}

    def completed(self, others: Totals) -> Totals:
        """Totals that a strategy may have made up, with all that is needed of them."""
        return others

    def as_plain(self, totals: Totals) -> Totals:
        """The totals of honest samples with no privacy that hold as much as these."""
        return totals

    def if_plain(self, totals: Totals, accuracy: Numbers) -> Floats | None:
        """What a training would have reached on plain samples, if that can be told."""
        return accuracy

    def climb(self, totals: Totals) -> Numbers:
        """How fast a model that continues nears its plateau, beside one on plain samples."""
        return 1.0

    def accuracy(self, totals: Totals) -> Floats:
        """The common accuracy at these totals."""
        return self(totals["contribution"])

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        """The common accuracy, and that of each device's model as it tests it.

        The totals include what each device in `own` has `given`.
        """
        accuracy = self.accuracy(totals)
        return accuracy, accuracy

    def joining(self, own: Profiles, contribution: Floats, others: Totals) -> tuple[Floats, Floats]:
        """`accuracies` if a device adds this contribution to the others' totals."""
        others, added = self.completed(others), self.added(own, contribution)
        return self.accuracies(
            {name: others[name] + added[name] for name in added}, own, contribution
        )

    def under_names(self, everyone: Profiles) -> "Expectation":
        """The belief for devices with false names, of which holds what holds for their members."""
        return self

    def added(self, own: Profiles, contribution: Floats) -> Totals:
        """All that a joined device adds to the totals that are needed here."""
        return {"contribution": contribution, **self.summands(own, contribution)}

    def totals_of(self, everyone: Profiles, choice: Floats, foreseen: bool = False) -> Totals:
        """The belief's totals for choices [..., devices]. If `foreseen`, less expected flags."""
        added = self.added(everyone, np.maximum(choice, 0))
        added = unless_flagged(everyone, choice, added) if foreseen else added
        return {name: everyone.sums(np.where(choice >= 0, it, 0.0)) for name, it in added.items()}

    def credit(self, totals: Totals, part: Totals) -> Floats:
        """The Aumann–Shapley value of a part of the totals, such as one device's.

        That is its marginal effect on the accuracy, integrated as all contributions grow from 0 to
        what they are. Where all samples are alike, it is a(M)·m / M.
        """
        return share_of(totals, part) * self.accuracy(totals)


@dataclass(frozen=True, eq=False)
class FittedBelief(Expectation):
    """A belief with its latest parameters. Whatever it says is held within [0, `ceiling`]."""

    goes_by_total: ClassVar[bool] = False

    belief: Belief
    fitted: Fitted
    ceiling: float
    everyone: Profiles

    def __call__(self, total: Numbers) -> Floats:
        return self.accuracy(self._evenly(np.asarray(total, dtype=np.float64)))

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        added = belief_summands(self.belief, own, contribution)
        return {PREFIX + name: each for name, each in added.items()}

    def completed(self, others: Totals) -> Totals:
        """A total that is not the one that was counted is taken to come evenly from all."""
        is_real = np.equal(others.get(COUNTED, np.nan), others["contribution"])
        if is_real.all():
            return others
        even = self._evenly(np.asarray(others["contribution"], dtype=np.float64))
        return {**others} | {
            name: np.where(is_real, others.get(name, 0.0), each) for name, each in even.items()
        }

    def accuracy(self, totals: Totals) -> Floats:
        return self._believed(unprefixed(totals))

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        common, seen = self.accuracy(totals), unprefixed(totals)
        if not np.any(own.tests_on_own):
            return common, common
        assert own.holdings
        believed = self.belief.own_accuracy(self.fitted, seen, own)
        on_own = self._held(believed, seen, own.holdings.test_ceiling)
        return common, np.where(own.tests_on_own, on_own, common)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        """A part's share of the gain over a blind guess, plus its edge over average samples."""
        share, seen = share_of(totals, part), unprefixed(totals)
        least = {name: _NEXT_TO_NOTHING * each for name, each in seen.items()}
        gain = self._believed(seen) - self._believed(least)
        return share * gain + self._edge(seen, unprefixed(part), share)

    def _edge(self, seen: Totals, own: Totals, share: Floats) -> Floats:
        """By the midpoint rule, over totals that grow geometrically. All edges sum to 0."""
        span = np.log(np.maximum(seen["contribution"], 1)) + 0 * share
        stages = np.exp(np.multiply.outer(-(np.arange(_STAGES) + 0.5) / _STAGES, span))

        def nudged(by: float) -> Floats:
            mix = {name: each + by * (own[name] - share * each) for name, each in seen.items()}
            return self._believed({name: stages * each for name, each in mix.items()})

        return span * (nudged(_NUDGE) - nudged(-_NUDGE)).mean(axis=0) / (2 * _NUDGE)

    def _believed(self, seen: Totals) -> Floats:
        return self._held(self.belief.accuracy(self.fitted, seen), seen, self.ceiling)

    def _held(self, accuracy: Numbers, totals: Totals, ceiling: Numbers) -> Floats:
        try:
            held = np.where(totals["contribution"] > 0, np.clip(accuracy, 0, ceiling), 0.0)
        except (TypeError, ValueError):
            held = np.array(np.nan)
        if np.isnan(held).any():
            raise MarketError(
                f"the belief {type(self.belief).__name__} must return an accuracy for each entry "
                "of the totals, and no NaN"
            )
        return held

    def _evenly(self, total: Floats) -> Totals:
        """The totals when all give the same part of their capacity."""
        knots = self._even_totals
        return {name: np.interp(total, knots[COUNTED], each) for name, each in knots.items()}

    @cached_property
    def _even_totals(self) -> dict[str, Floats]:
        """Interpolating between these is exact for linear summands, such as the built-in ones."""
        capacity = self.everyone.capacity
        knots = [self.totals_of(self.everyone, part * capacity) for part in _EVEN_PARTS]
        return {name: np.array([each[name] for each in knots]) for name in knots[0]}


def completed_around(
    inner: Expectation, others: Totals, if_made_up: Totals, counted: str, worth: str
) -> Totals:
    """`completed` for a layer around the belief `inner`.

    The layer's totals are those of `if_made_up` wherever `contribution` is not its total called
    `counted`. Its total called `worth` is what `inner` takes for the contribution.
    """
    total = others["contribution"]
    is_real = np.equal(others.get(counted, np.nan), total)
    if is_real.all():
        return others
    ours = {name: np.where(is_real, others.get(name, 0), each) for name, each in if_made_up.items()}
    believed = inner.completed({**others, "contribution": ours[worth]})
    return {**believed, **ours, "contribution": total}


def unless_flagged(own: Profiles, choice: Floats, parts: Totals) -> Totals:
    """What each device is expected to add to the totals, since a flagged one adds nothing."""
    if not own.modes.foresees_flags:
        return parts
    counts = 1 - own.flag_chance * (own.received(choice) > 0)
    return {name: each * counts for name, each in parts.items()}


def share_of(totals: Totals, part: Totals) -> Floats:
    """m / M, and 0 where nothing is given."""
    return part["contribution"] / np.maximum(totals["contribution"], _NEXT_TO_NOTHING)


def as_expectation(belief: Callable[[Numbers], Floats]) -> Expectation:
    """A belief as an `Expectation`. Any function of the total will do."""
    return belief if isinstance(belief, Expectation) else Expectation(belief)


def belief_summands(belief: Belief, own: Profiles, contribution: Floats) -> Totals:
    """All that a belief sees of a joined device."""
    summands = belief.summands(own, contribution)
    if "contribution" in summands or "devices" in summands:
        raise MarketError(
            f"the belief {type(belief).__name__} has a summand called contribution or devices, "
            "which are taken"
        )
    return {**summands, "contribution": contribution, "devices": 1.0}


def unprefixed(totals: Totals) -> Totals:
    """A belief's own totals, by the names that it gave them."""
    return {name[len(PREFIX) :]: each for name, each in totals.items() if name.startswith(PREFIX)}
