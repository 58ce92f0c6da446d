"""Posted terms as devices meet them: what each may choose, and what the mechanism sees of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Numbers
from ..devices.profiles import Profiles
from ..devices.resources import RESOURCES
from .actions import Actions, mode_numbers
from .mechanism import DEADLINE, Context, Mechanism, Terms, defines_hook
from .options import STAY_OUT, Options
from .stacked_terms import StackedTerms


@dataclass(frozen=True)
class Offer:
    """Some devices, usually all, facing the posted terms. `Game` adds what choices are worth."""

    mechanism: Mechanism
    context: Context
    terms: Terms
    truth: Profiles
    reports: Profiles
    everyone: Profiles | None = None
    """The reports of all the devices, where `reports` holds only some."""
    selected: Booleans | None = None
    """Which of these devices may join, if the mechanism says."""
    scan: int | None = None
    """How many points a search scans. By default, the more the fewer devices it is asked about."""
    foreseen: Terms | None = None
    """In a stack, where each server has made its own: the terms that devices plan with."""

    @classmethod
    def posted(
        cls, mechanism: Mechanism, context: Context, truth: Profiles, reports: Profiles
    ) -> Self:
        """The game that follows from these reports."""
        truth, reports = _with_deadline(truth, reports, None)
        game = cls(mechanism, context, mechanism.post(reports, context), truth, reports)
        if not isinstance(game.terms, Mapping):
            raise game.broken("must return a dictionary of terms from post")
        if not truth.timing.is_neutral and (deadline := game.terms.get(DEADLINE)) is not None:
            if not (isinstance(deadline, Real) and float(deadline) >= 0):
                raise game.broken(
                    f"must post one number of 0 or more as deadline: {deadline!r:.60}"
                )
            truth, reports = _with_deadline(truth, reports, float(deadline))
            game = replace(game, truth=truth, reports=reports)
        if not defines_hook(type(mechanism), "select"):
            return game
        selected = np.asarray(mechanism.select(game.terms, reports, context))
        if selected.dtype != bool or selected.shape not in ((), (len(reports),)):
            raise game.broken("must return true or false for each device from select")
        return replace(game, selected=selected | np.zeros(len(reports), dtype=bool))

    @property
    def by_server(self) -> Mapping[str, Self]:
        """Each server's game by its name, which is "" for the one server of most markets."""
        return {"": self}

    def take(self, rows: search.Rows) -> Self:
        """This game, as seen by some of the devices."""
        truth = self.truth.take(rows)
        reports = truth if self.reports is self.truth else self.reports.take(rows)
        terms, foreseen = self.terms, self.foreseen
        if type(terms) is StackedTerms and type(foreseen) is StackedTerms:
            terms, foreseen = terms.for_devices(reports), foreseen.for_devices(reports)
        selected = None if self.selected is None else self.selected[rows]
        posted = self.mechanism, self.context, terms
        return type(self)(*posted, truth, reports, self._everyone, selected, self.scan, foreseen)

    def in_modes(self, mode: Numbers) -> Self:
        """This game with the devices in these modes: a name or number for all, or one each."""
        if isinstance(mode, int) and not 0 <= mode < self.most_modes:
            raise MarketError(f"there is no mode {mode}; they go from 0 to {self.most_modes - 1}")
        if np.asarray(mode).dtype.kind != "i":
            mode = mode_numbers(self.truth, mode)
        truth = self.truth.in_modes(mode)
        return self if truth is self.truth else replace(self, truth=truth)

    @property
    def mode(self) -> Integers:
        """The number of the mode that each device is in."""
        return self.truth.modes.mode + np.zeros(len(self.truth), np.int64)

    @property
    def most_modes(self) -> int:
        """The largest number of modes that any device has."""
        return self.truth.modes.most

    def each_mode(self) -> list[tuple[Self, Booleans]]:
        """For each number from 0: the game in that mode, and which devices have it."""
        count = self.truth.modes.count + np.zeros(len(self.truth), np.int64)
        return [(self.in_modes(mode), mode < count) for mode in range(self.most_modes)]

    def allowed(self, wish: Actions) -> Actions:
        """The choices on offer that are nearest to these, in the same modes."""
        return Actions.of(self.in_modes(wish.mode).options.nearest(wish.amount), wish.mode)

    @cached_property
    def shown(self) -> Profiles:
        """The reports as a mechanism's hooks get them, with no more of a mode than it may see."""
        return self.reports.with_parts(modes=self.truth.modes.shown())

    @property
    def _everyone(self) -> Profiles:
        return self.reports if self.everyone is None else self.everyone

    @cached_property
    def options(self) -> Options:
        """What each device may choose."""
        return self.options_within(self.capacity)

    @property
    def capacity(self) -> Floats:
        """The most that each device can give: its capacity, or less if it has reported less."""
        true = self.truth.capacity
        return true if self.reports.capacity is true else np.minimum(true, self.reports.capacity)

    def options_within(self, limit: Floats) -> Options:
        """What each device could choose with another capacity."""
        options = self.mechanism.options(self.terms, self.shown)
        if self.selected is not None:
            limit = np.where(self.selected, limit, STAY_OUT)
        try:
            return options.within(limit, self._is_in_whole_numbers)
        except (AttributeError, TypeError, ValueError):
            raise self.broken(
                "must return Range(low, high) or Menu(contributions) from options, with numbers or "
                "one entry per device in own"
            ) from None

    @property
    def _is_in_whole_numbers(self) -> bool:
        """Samples are whole. Updates may be fractions, unless every whole number is to be tried."""
        return RESOURCES[self.mechanism.buys].is_data or self.mechanism.exhaustive

    def weights(self, samples: Floats) -> Floats:
        """The weights in the average of the uploads, for devices that would usually have these."""
        if not defines_hook(type(self.mechanism), "weigh"):
            return samples
        given = self.mechanism.weigh(self.terms, self.shown, samples.copy())
        weights = np.asarray(given, dtype=np.float64)
        if weights.shape in ((), samples.shape):
            weights = np.where(samples > 0, weights, 0.0)
            if (np.isfinite(weights) & (weights >= 0)).all():
                return weights
        raise self.broken("must return a finite weight of 0 or more for each device from weigh")

    def broken(self, fault: str) -> MarketError:
        """The error for a mechanism that does not keep to the interface."""
        return MarketError(f"the mechanism {type(self.mechanism).__name__} {fault}")


def _with_deadline(
    truth: Profiles, reports: Profiles, deadline: float | None
) -> tuple[Profiles, Profiles]:
    timed = truth.with_deadline(deadline)
    return timed, timed if reports is truth else reports.with_deadline(deadline)
