"""Where accuracy comes from: the interface, and the source that is only a formula."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats, Integers, Numbers, Totals
from ...agents.beliefs.expectation import Expectation, as_expectation
from ...agents.beliefs.with_modes import WithModes
from ...agents.beliefs.with_time import WithTime
from ...agents.devices.curves import Curve, PowerLaw
from ...agents.devices.modes import ModeTable
from ...agents.devices.participation import Participation, Timesheet
from ...agents.devices.profiles import Profiles
from ...agents.game.game import Game
from ...agents.game.settlement import Settlement, settle
from ...agents.random_streams import RandomStreams
from ..engine.components.privacy import PrivacyLedger
from ..scenario.scenario import Scenario

DEFAULT_CAPACITY = 1_000_000.0
NO_ACCURACY = PowerLaw(a_opt=0.0, b=0.0, beta=1.0)


@dataclass(frozen=True, kw_only=True)
class ClientData:
    """The devices present, as holders of data. NaN stands for a key that was left out."""

    device: Integers
    owner: np.ndarray
    """The name that each has in the data set, or "" for one that is dealt its samples."""
    capacity: Floats
    samples: Floats
    quality: Floats
    right_labels: Floats
    local_steps: Floats
    tests_on: Booleans
    """Whether each tests on its own data."""

    def __len__(self) -> int:
        return len(self.device)

    def in_manner(self, manner: ModeTable) -> "ClientData":
        """With the local steps that their modes set."""
        stated = manner.local_steps
        return replace(self, local_steps=np.where(np.isnan(stated), self.local_steps, stated))

    def weights(self, claimed: Floats, buys_samples: bool) -> Floats:
        """The usual ones in the average: the claimed samples, or else the size of one's data."""
        return claimed if buys_samples else np.where(claimed > 0, self.samples, 0.0)


@dataclass(frozen=True, kw_only=True)
class Work:
    """What the devices hand in. Every array has one entry per device present."""

    clients: ClientData
    collected: Floats
    claimed: Floats
    forgery: Sequence[Any] | np.ndarray = ()
    """Each device's forgery, or "". Empty when all are honest."""
    manner: ModeTable | None = None
    """How each takes part, where there are modes."""
    spotted: Booleans | bool = False
    """Whom a spot check flags before any training."""
    detector: Any = None
    """The detector that reads the uploads, or None."""
    until_verdict: bool = False
    """Whether training may stop once that has given its verdict."""
    delivers: bool = False
    """Whether the rewards will be real networks."""
    streams: RandomStreams
    has_values: bool = False
    valuation: Any = None
    """What measures those values, where there is training."""
    weight: Floats | None = None
    """Each device's weight in the average, if not the usual one."""
    participation: Participation | None = None
    """Who is there how often, and who is late, where the market keeps time."""

    @property
    def is_called(self) -> Booleans:
        """Whose uploads the server wants."""
        has_weight = True if self.weight is None else self.weight > 0
        return (self.claimed > 0) & has_weight & np.logical_not(self.spotted)

    def timed(self, devices: Profiles) -> "Work":
        """With the attendance of these devices in their modes, if they keep time."""
        if not devices.timing:
            return self
        return replace(
            self, participation=Participation.of(devices, self.claimed).only(self.is_called)
        )


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What came of the work."""

    accuracy: float
    score: Floats
    flagged: Booleans
    screened: Booleans | bool = True
    """Whose uploads a detector saw, if one was at work."""
    value: Floats | None = None
    """What each device's uploads were worth, if that was asked."""
    value_error: Floats | None = None
    """Its standard error from sampling."""
    model: dict[str, Any] | None = None
    """What the next round goes on from, where training continues."""
    recall: Floats | None = None
    """The accuracy on each class, if anything was trained."""
    as_tested: Floats | None = None
    """The accuracy for each device, if any tests on its own data."""
    beliefs: str = ""
    """The name of those that this is measured against, where samples are bought and trained on."""
    diverged: bool = False
    communication_rounds: int | None = None
    """How many were run. None without training."""
    accuracy_rows: float | None = None
    """How many test rows a mean of the accuracy over many seeds is as good as. Likewise."""
    progress: Sequence[float] = field(default_factory=list)
    """The accuracy after each communication round, if the scenario logs it."""
    timesheet: Timesheet | None = None
    """Where the market keeps time."""
    deliver: Callable[[Floats], Floats] | None = None
    """From the accuracy that is owed to that of a real model, if models are delivered."""

    @classmethod
    def plain(cls, accuracy: float, work: Work) -> "Measurement":
        """An accuracy, with nobody scored, and nothing of any value."""
        zeros = np.zeros(len(work.clients))
        value = zeros if work.has_values else None
        flagged = (zeros > 0) | work.spotted
        return cls(accuracy=accuracy, score=zeros, flagged=flagged, value=value, value_error=value)

    def cost_of_time(self, game: Game) -> float:
        """What the server bears for the round's duration."""
        return game.context.time_cost * self.timesheet.duration if self.timesheet else 0.0

    def for_each(self, game: Game) -> Floats | None:
        """`as_tested`, as the mechanism makes it."""
        return None if self.as_tested is None else game.outcomes(self.as_tested)

    def settled(self, game: Game, choice: Floats, collected: Floats, accuracy: float) -> Settlement:
        """The game's rule applied to what was measured. `accuracy` is A, the game's outcome."""
        as_tested = self.for_each(game)
        return settle(
            game, choice, collected, accuracy, self.flagged, self.deliver, as_tested, self.value
        )

    def payment_if_lower(
        self, game: Game, choice: Floats, collected: Floats, accuracy: float, step: float
    ) -> Floats:
        """The payments, had every accuracy been measured lower by a step."""
        as_tested = None if self.as_tested is None else np.maximum(self.as_tested - step, 0)
        lower = replace(self, as_tested=as_tested, deliver=None)
        return lower.settled(game, choice, collected, accuracy - step).payment


def in_modes(
    belief: Callable[[Numbers], Floats],
    everyone: Profiles,
    guessing: float = 0.0,
    continues: bool = False,
) -> Callable[[Numbers], Floats]:
    """A belief about plain samples, made fit for these devices."""
    return WithModes(as_expectation(belief), guessing, continues) if everyone.modes else belief


def in_time(
    belief: Callable[[Numbers], Floats], everyone: Profiles, tries: float = 1.0
) -> Callable[[Numbers], Floats]:
    """A belief about punctual devices, made fit for these."""
    if not everyone.timing:
        return belief
    return WithTime(as_expectation(belief), everyone.timing.clock.cohort, tries)


def no_delivery(device: int) -> ValueError:
    """The error for asking after a model that a device did not get."""
    return ValueError(
        f"device {device} was given no model in the latest round; that needs training, a "
        "mechanism with deliver = true, and an entitlement above 0"
    )


class AccuracySource:
    """A = a(M). Markets for updates have no curve, and so an accuracy of 0."""

    hardware = "cpu"
    test_rows: float | None = None
    """How many rows of equal weight the test set is as good as."""
    test_row_step = 0.0
    """The most that one of them moves the accuracy."""
    privacy: PrivacyLedger | None = None
    """What each sample has spent, where there are real ones."""
    notes: Sequence[str] = ()
    """What was done to the data before training."""
    cautions: Sequence[str] = ()
    """The warnings about the data that were given on reading it."""

    def __init__(self, scenario: Scenario) -> None:
        given = scenario.curve if scenario.mechanism.buys == "samples" else None
        self.curve = given.curve() if given else None
        """The scenario's own curve, if it has one that applies."""

    @property
    def fingerprints(self) -> dict[str, str]:
        """Digests of what is trained, and on what."""
        return {}

    @property
    def can_deliver(self) -> bool:
        """Whether there is a validation set, which real rewards and measured values both need."""
        return False

    def deal(self, clients: ClientData) -> ClientData:
        """Give the devices their data. Returns them with the sizes that they left out filled in."""
        return replace(clients, capacity=np.nan_to_num(clients.capacity, nan=DEFAULT_CAPACITY))

    def standing_alone(self, clients: ClientData, solved: Callable[[Curve], Profiles]) -> Profiles:
        """The devices, once dealt their data, as they are `solved` on their curves alone."""
        return solved(self.curve or NO_ACCURACY)

    def calibrated(self, clients: ClientData, truth: Profiles, has_fakers: bool) -> Profiles:
        """Get the belief ready for these devices. Returns them with what it knows of their data."""
        return truth

    def together(self, everyone: Profiles) -> Callable[[Numbers], Floats]:
        """The belief about the federation's accuracy."""
        return in_time(in_modes(self.curve or NO_ACCURACY, everyone), everyone)

    def mode_table(
        self, clients: ClientData, truth: Profiles, forgeries: Mapping[str, Any]
    ) -> ModeTable:
        """The table of their modes, with what each is believed to do to accuracy.

        `forgeries` has the function behind each name that is not a built-in one's.
        """
        assert truth.modes
        return truth.modes.table

    def admits(self, clients: ClientData) -> Booleans:
        """Which devices there is data for, the earliest first."""
        return np.ones(len(clients), dtype=bool)

    def delivered_model(self, device: int) -> Any:
        """The network that a device got in the latest round."""
        raise no_delivery(device)

    def measure(self, work: Work) -> Measurement:
        """Train, or work out what training would give."""
        worth = work.collected * work.manner.worth if work.manner else work.collected
        if participation := work.participation:
            worth = worth * participation.asked_chance() * ~participation.is_late
        total = worth.sum()
        measured = Measurement.plain(float((self.curve or NO_ACCURACY)(total)), work)
        measured = replace(measured, timesheet=participation and participation.mean(work.streams))
        if not (work.has_values and total):
            return measured
        return replace(measured, value=measured.accuracy * worth / total)

    def trial(self, work: Work) -> Measurement:
        """The same, for work that no device has chosen. It leaves no trace."""
        return self.measure(work)

    def trial_values(self, work: Work) -> Floats:
        """The values in a trial that starts from the initial weights."""
        values = self.trial(work).value
        assert values is not None
        return values

    def measure_all(self, works: Sequence[Work]) -> Iterator[Measurement]:
        """`measure` for each, where none builds on another."""
        return map(self.measure, works)

    def redrawn(self, streams: RandomStreams) -> "AccuracySource":
        """A source for playing the last round again with other luck. This one stays as it is."""
        return self

    def learn(
        self, totals: Totals, measured: Measurement, round_number: int, expected: Expectation
    ) -> None:
        """Take in a round with these claimed totals, which was played under that expectation."""

    def learn_modes(self, game: Game, choice: Floats, measured: Measurement) -> None:
        """Take in what a round showed of the modes that `game` has the devices in."""

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
