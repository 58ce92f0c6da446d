"""What absences and cohorts do to accuracy, found by training federations with and without them."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...agents.base import Floats
from ...agents.beliefs.expectation import Expectation
from ...agents.beliefs.with_time import WithTime
from ...agents.devices.modes import NEUTRAL_MODES
from ...agents.devices.participation import Participation
from ...agents.devices.profiles import Profiles
from ...agents.game.options import STAY_OUT
from ..copying import Copyable
from .base import ClientData

if TYPE_CHECKING:
    from .calibration import Calibration

_FEDERATIONS, _SIZES = 9, 3
_LEAST_TRIES, _POINTS = 0.02, 64
_PULL = 2e-6
"""Where the trainings cannot tell, every communication round is a try."""


class Absences(Copyable):
    """Fits the k of `WithTime`, in the first round in which devices attend in a new pattern."""

    def __init__(self, calibration: "Calibration", most_tries: int) -> None:
        self._calibration, self._most_tries = calibration, most_tries
        self.known: dict[str, float] = {}
        """Each k, by its pattern."""

    def tries(self, clients: ClientData, truth: Profiles, punctual: Expectation) -> float:
        """The k for these devices. `punctual` is the belief about plain samples."""
        plain = replace(truth, modes=NEUTRAL_MODES).with_deadline(np.inf)
        trials = [_attending(plain, chance) for chance in _chances(truth)]
        able = truth.capacity > 0
        asked = np.array([Participation.of(each, truth.capacity).asked_chance() for each in trials])
        if not len(sometimes := asked[(asked > 0) & (asked < 1) & able]):
            return self._most_tries
        clock, rarity = truth.timing.clock, -np.log2([sometimes.min(), sometimes.mean()])
        pattern = f"{clock.cohort} {clock.unbiased_weights} {np.rint(rarity).tolist()}"
        if pattern not in self.known:
            self.known[pattern] = self._calibrate(clients, trials, punctual, clock.cohort)
        return self.known[pattern]

    def _calibrate(
        self, clients: ClientData, trials: list[Profiles], punctual: Expectation, cohort: int | None
    ) -> float:
        """Each training is set against one of the same sizes that all attend."""
        calibration, accuracy = self._calibration, self._calibration.trainer.test.accuracy
        even = calibration.even_sizes(clients.capacity)
        attended = calibration.together(clients.device, even, clients.local_steps)
        tries = np.geomspace(_LEAST_TRIES, self._most_tries, _POINTS)
        beliefs = [WithTime(punctual, cohort, each) for each in tries.tolist()]
        misfit = _PULL * np.log(tries / self._most_tries) ** 2
        for number, devices in enumerate(trials):
            step = max(len(even) - 1 - number * _SIZES // _FEDERATIONS, 0)
            sizes, choice = even[step], np.where(even[step] > 0, even[step], STAY_OUT)
            participation = Participation.of(devices, sizes)
            change = accuracy(calibration.with_absences(clients, sizes, participation, number))
            change -= accuracy(attended[step])
            target = punctual.accuracy(punctual.totals_of(devices, choice)) + change
            believed = [belief.accuracy(belief.totals_of(devices, choice)) for belief in beliefs]
            misfit += (np.array(believed) - target) ** 2
        return float(tries[misfit.argmin()])


def _chances(truth: Profiles) -> list[Floats]:
    """Each device's chance of taking part in each trial. They go through their modes in turn."""
    modes = truth.modes
    chances = np.sort(modes.table.chance[modes.entry[:-1]], axis=0)
    levels = np.rint(np.linspace(0, modes.most - 1, _FEDERATIONS // _SIZES)).astype(int)
    return [chances[level] for level in np.tile(levels, _SIZES)]


def _attending(plain: Profiles, chance: Floats) -> Profiles:
    return replace(plain, timing=replace(plain.timing, availability=plain.availability * chance))
