"""Where accuracy comes from: effort goes in, and each device's accuracy comes out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base import Booleans, Floats, Numbers, Totals, as_figure
from ..devices.participation import Timesheet, expected_timesheet
from .effort import Effort
from .game import Game

Models = Mapping[str, Any]
"""Arrays from which some networks can be made again."""
_TRACE = 1e-30


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What came of some effort. Arrays have one entry per device."""

    accuracy: Numbers
    """The trained model's, on the common test."""
    model_accuracy: Numbers
    """The accuracy of each device's model on its own test. One number holds for all."""
    score: Floats
    """What a detector made of each upload, or 0."""
    flagged: Booleans
    screened: Booleans | bool = True
    """Whose uploads a detector saw, if one was at work."""
    value: Floats | None = None
    """What each device's uploads were worth, if values are measured."""
    value_error: Floats | None = None
    """The standard error of each value, from sampling."""
    timesheet: Timesheet = field(default_factory=Timesheet)
    training: "TrainingReport | None" = None
    """What only real training tells, or None if no network was trained."""
    deliver: Callable[[Floats], tuple[Floats, Models]] | None = None
    """From the accuracies that are owed to real models and theirs, if models are delivered."""
    of_the_rest: Totals = field(default_factory=dict)
    """Where only some of a market's devices play: what the others add to the rule's totals."""

    @classmethod
    def plain(cls, accuracy: Numbers, devices: int, **more: Any) -> "Measurement":
        """One accuracy for so many devices, with nobody scored or flagged, and any other fields."""
        blank = {"score": np.zeros(devices), "flagged": np.zeros(devices, dtype=bool)}
        return cls(accuracy=accuracy, **{"model_accuracy": accuracy, **blank, **more})

    @property
    def diverged(self) -> bool:
        """Whether real training ended in NaN or infinity."""
        return bool(self.training and self.training.diverged)


@dataclass(frozen=True, kw_only=True)
class TrainingReport:
    """What only real training tells."""

    communication_rounds: int
    """How many were run."""
    recall: Floats
    """The model's accuracy on each class."""
    diverged: bool
    model: Models
    """What the next round goes on from. Empty unless training continues."""
    trained: Models = field(default_factory=dict)
    """The weights, if there is a model. This and the next two are only for a round of the log."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """The test loss and the task's other figures, if there is a model."""
    test_rows: float | None = None
    """On how many rows a share of right answers would be as certain as this accuracy."""
    progress: Sequence[float] = ()
    """The accuracy after each communication round, if the scenario logs it."""
    warnings: Sequence[str] = ()


class Environment(ABC):
    """Turns effort into accuracy: by a curve, by the devices' beliefs, or by real training."""

    @abstractmethod
    def measure(self, effort: Effort) -> Measurement:
        """What the effort achieves. Asking again gives the same, and changes nothing."""

    def measure_all(self, efforts: Sequence[Effort]) -> Iterator[Measurement]:
        """`measure` for each effort. An environment may work on several at once."""
        return map(self.measure, efforts)

    @staticmethod
    def measure_each(pairs: Sequence[tuple[Any, Effort]]) -> Iterator[Measurement]:
        """`measure` for efforts that each have an environment of this kind, as servers' do."""
        return (environment.measure(effort) for environment, effort in pairs)


@dataclass(frozen=True)
class Rest:
    """The devices that a game leaves out, whose choices are held. Arrays go with its devices."""

    counted: Totals
    """Their sums of `Game.parts`."""
    taught: Totals
    """The belief's totals of what they really collect."""


@dataclass(frozen=True)
class Beliefs(Environment):
    """Training goes just as the devices of a game expect.

    Foreseen flags lower the accuracy by their chance, and nobody is flagged.
    """

    game: Game
    rest: Rest | None = None

    def measure(self, effort: Effort) -> Measurement:
        devices, choice, context = effort.devices, effort.choice, self.game.context
        belief, forecast, rest = context.belief, context.values, self.rest
        taught = _with(self.taught(effort), rest and rest.taught)
        given = devices.modes.for_belief(effort.claimed, effort.trained_on)
        (common, each), value = belief.accuracies(taught, devices, given), None
        others = dict(rest.counted) if rest else {}
        if forecast:
            claimed = _with(belief.totals_of(devices, choice), others)
            value = forecast.own(belief, devices, effort.claimed, claimed)
            if rest:
                others["value"] = forecast.of_others(belief, others, claimed)
        return Measurement.plain(
            as_figure(common),
            len(choice),
            model_accuracy=each,
            value=value,
            value_error=None if value is None else 0 * value,
            timesheet=expected_timesheet(devices, choice),
            of_the_rest=others,
        )

    def taught(self, effort: Effort) -> Totals:
        """The belief's totals of what the devices really give."""
        devices = effort.devices
        amount = devices.members.fresh(devices.modes.for_belief(effort.claimed, effort.trained_on))
        if not devices.timing.is_neutral:  # an upload that teaches nothing still fills a cohort
            amount = np.maximum(amount, _TRACE * effort.claimed)
        given = np.minimum(effort.choice, amount)
        return self.game.context.belief.totals_of(devices, given, foreseen=True)


def _with(totals: Totals, more: Totals | None) -> Totals:
    return {name: each + more[name] for name, each in totals.items()} if more else totals
