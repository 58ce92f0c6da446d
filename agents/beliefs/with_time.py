"""What is expected of devices that can be late or absent, from what is expected of punctual ones.

Late samples count for nothing. Those of a device that is asked with the chance π count
1 − (1 − π)^k: the chance that it is asked in at least one of k communication rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base import Floats, Numbers, Totals
from ..devices.client_sampling import asked_part
from ..devices.participation import presence
from ..devices.profiles import Profiles
from .expectation import Expectation, completed_around

COUNTED_IN_TIME = "time/contribution"
"""The total that the other four belong to. A strategy may have made `contribution` up."""
_WORTH, _UPLOADERS, _PRESENT = "time/worth", "time/uploaders", "time/present"
_SQUARES = "time/squares"
_OF_PRESENCE = _UPLOADERS, _PRESENT, _SQUARES
_OURS = {COUNTED_IN_TIME, _WORTH, *_OF_PRESENCE}
_WORTH_A_LOOK = 100
_NOTHING = 1e-9
"""Taking a device's part from a total can leave a rounding error in place of 0."""


@dataclass(frozen=True, eq=False)
class WithTime(Expectation):
    """Called with a total, it goes by devices that are always there, and never late."""

    goes_by_total: ClassVar[bool] = False

    punctual: Expectation
    cohort: int | None
    tries: float
    """k, the number of communication rounds in which a device may get its turn."""

    def __call__(self, total: Numbers) -> Floats:
        return self.punctual(total)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        received, chance = own.received(contribution), presence(own)
        uploads = 1.0 * (contribution > 0)  # a late device takes a place in the cohort too
        return {
            **self.punctual.summands(own, worth := received * self._ever_asked(chance)),
            COUNTED_IN_TIME: received,
            _WORTH: worth,
            _UPLOADERS: uploads,
            _PRESENT: chance * uploads,
            _SQUARES: chance**2 * uploads,
        }

    def added(self, own: Profiles, contribution: Floats) -> Totals:
        summands = self.summands(own, contribution)
        return {"contribution": summands[COUNTED_IN_TIME], **summands}

    def completed(self, others: Totals) -> Totals:
        """A total that is not the one that was counted is taken to arrive in full."""
        total = others["contribution"]
        in_full = {
            COUNTED_IN_TIME: total,
            _WORTH: total,
            _UPLOADERS: 0.0,
            _PRESENT: 0.0,
            _SQUARES: 0.0,
        }
        return completed_around(self.punctual, others, in_full, COUNTED_IN_TIME, _WORTH)

    def accuracy(self, totals: Totals) -> Floats:
        return self.punctual.accuracy(self._as_punctual(totals))

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        return self.punctual.accuracies(self._as_punctual(totals), own, given)

    def joining(self, own: Profiles, contribution: Floats, others: Totals) -> tuple[Floats, Floats]:
        """As for any belief. But the cohort is worked out only with the device, and without it."""
        others, chance = self.completed(others), presence(own)
        worth = own.received(contribution) * self._ever_asked(chance)
        added = {_WORTH: worth, **self.punctual.summands(own, worth)}
        counted = self._counted({name: others[name] + each for name, each in added.items()})
        if self.cohort is not None:
            rest, own_parts = [others[name] for name in _OF_PRESENCE], (1, chance, chance**2)
            both = np.broadcast_arrays(*rest, *map(np.add, rest, own_parts))
            without, with_it = _for_distinct(
                self._cohort_factor, *(np.array(both[at::3]) for at in range(3))
            )
            factor = np.where(contribution > 0, with_it, without)
            counted = {name: each * factor for name, each in counted.items()}
        return self.punctual.accuracies(counted, own, contribution)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        return self.punctual.credit(self._as_punctual(totals), self._as_punctual(totals, part))

    def as_plain(self, totals: Totals) -> Totals:
        return self.punctual.as_plain(self._as_punctual(totals))

    def if_plain(self, totals: Totals, accuracy: Numbers) -> Floats | None:
        return self.punctual.if_plain(self._as_punctual(totals), accuracy)

    def climb(self, totals: Totals) -> Numbers:
        return self.punctual.climb(self._as_punctual(totals))

    def _ever_asked(self, chance: Numbers) -> Floats:
        return chance if self.tries == 1 else 1 - (1 - chance) ** self.tries

    def _as_punctual(self, totals: Totals, part: Totals | None = None) -> Totals:
        """The totals, or a part of them, for which punctual devices would do as much.

        A cohort lowers all alike, as it does the worth of a device with the mean chance.
        """
        counted = self._counted(totals if part is None else part)
        if self.cohort is None:
            return counted
        factor = _for_distinct(self._cohort_factor, *(totals[name] for name in _OF_PRESENCE))
        return {name: each * factor for name, each in counted.items()}

    def _counted(self, totals: Totals) -> Totals:
        """The punctual belief's totals, before any cohort."""
        theirs = {name: each for name, each in totals.items() if name not in _OURS}
        return theirs | {"contribution": totals[_WORTH] * (totals[_WORTH] > _NOTHING)}

    def _cohort_factor(self, uploaders: Floats, present: Floats, squares: Floats) -> Floats:
        mean = np.clip(present / np.maximum(uploaders, _NOTHING), _NOTHING, 1)
        asked = mean * asked_part(self.cohort, present, squares)
        return self._ever_asked(asked) / self._ever_asked(mean)


def _for_distinct(function: Callable[..., Floats], *totals: Numbers) -> Floats:
    """A dear elementwise function of totals that take few distinct values.

    In a scan [tries, devices], most tries share the totals of the last, and most devices those of
    their neighbour.
    """
    totals = np.broadcast_arrays(*totals)
    if totals[0].size < _WORTH_A_LOOK:
        return function(*totals)
    result, is_new = np.empty(totals[0].shape), np.ones(totals[0].shape, dtype=bool)
    if result.ndim > 1:
        result[:] = _for_distinct(function, *(each[-1] for each in totals))
        is_new = np.any([each != each[-1] for each in totals], axis=0)
    table = np.array([each[is_new] for each in totals])
    order = np.argsort(table[1], kind="stable")
    starts = np.diff(table[:, order], prepend=np.nan).any(axis=0)
    values = np.empty(len(order))
    values[order] = function(*table[:, order[starts]])[starts.cumsum() - 1]
    result[is_new] = values
    return result
