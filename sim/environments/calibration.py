"""Training before round 1, so that devices have something to plan with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers, Numbers
from ...agents.devices.mode_table import ModeTable
from ...agents.devices.participation import Participation
from ...agents.game.effort import Effort
from ...agents.progress import tell
from ...agents.random_streams import RandomStreams
from ...analysis.store.seals import digests_of
from ...federated.assignment import Assignment
from ...federated.engines.threads import one_thread_each
from ...federated.federation import Federation
from ...federated.global_model import GlobalModel
from ..copying import Copyable
from ..scenario.documents import as_written, files_of_members, python_objects
from .base import ClientData, MarketEnvironment
from .shared_results import SharedResults
from .timekeeping import Timekeeper
from .trainer import Trainer

SIZES = 6
Marks = np.ndarray
"""A model's on the test set, as `testing` has them."""
_NOT_OF_TRAINING = {"log_accuracy", "dataset", "beliefs", "calibration_federations"}
_WIDEST_SPREAD, _WATCHED_ROUNDS = 30, 5


class _Results(dict[str, Any]):
    """Trainings by their digest. They hold in any state, so copies of a calibration share them."""


class Calibration(Copyable):
    """Runs the calibration's trainings. Runs that share a `cache` folder do each only once."""

    def __init__(self, trainer: Trainer, seed: int, cache: Path | None = None) -> None:
        self.trainer, self._streams = trainer, RandomStreams(seed)
        described = as_written(trainer.settings.model_dump(exclude=_NOT_OF_TRAINING))
        match, hardware = trainer.match, trainer.learner.hardware.type
        setting = (
            seed,
            described,
            digests_of(dict(files_of_members(trainer.settings))),
            trainer.fingerprints,
            match.data.form,
            match.scales_alone,
            hardware,
        )
        # The data goes by its fingerprint. A name does not say what a user's object does.
        self.shared = SharedResults(None if python_objects(described) else cache, repr(setting))
        self._known = _Results()

    @property
    def watched_stops(self) -> list[int]:
        """The communication rounds at which a warm start's first few rounds begin and end."""
        settings = self.trainer.settings
        stops = range(0, settings.long_training + 1, settings.communication_rounds)
        return list(stops[: _WATCHED_ROUNDS + 1])

    def alone(
        self, shares: Sequence[tuple[int, np.ndarray, float]]
    ) -> list[list[tuple[float, Marks]]]:
        """Devices by themselves, each as its number, its share and its own steps.

        For each: sizes up to its share, with its marks at each size.
        """
        sizes = [self._sizes(len(share)) for _, share, _ in shares]
        each = [share for share, own in zip(shares, sizes, strict=True) for _ in own]
        tests = iter(self.alone_at(each, np.concatenate([np.zeros(0), *sizes], dtype=np.float64)))
        return [[(float(size), next(tests)) for size in own] for own in sizes]

    def alone_at(
        self, shares: Sequence[tuple[int, np.ndarray, float]], sizes: Floats
    ) -> list[Marks]:
        """As `alone`, at one size for each."""
        return self._measure(
            [
                replace(
                    self._assignment({device: share}, np.array([size]), np.array([steps])),
                    at_home=True,
                )
                for (device, share, steps), size in zip(shares, sizes.astype(int), strict=True)
            ]
        )

    def even_sizes(self, capacity: Floats) -> Floats:
        """[federations, devices]: all give the same part of their capacity."""
        filled = np.append(0, np.cumsum(capacity)) / max(capacity.sum(), 1)
        return np.diff(np.rint(filled * self._sizes(int(capacity.sum()))[:, None]), axis=1)

    def together(self, devices: Integers, sizes: Floats, own_steps: Floats) -> list[Marks]:
        """Each federation's marks when the devices give these sizes."""
        held = self._held(devices)
        return self._measure([self._assignment(held, each, own_steps) for each in sizes])

    def in_modes(
        self,
        clients: ClientData,
        sizes: Floats,
        modes: ModeTable,
        forgery: Sequence[Any],
        draw: int,
        stops: Sequence[int | None] = (None,),
    ) -> list[Marks]:
        """The marks at each stop, when the devices claim these sizes in these modes.

        Each `draw` has other batches and other noise. `stops` are the communication rounds after
        which the model is tested, and None is the last.
        """
        trainer, clients = self.trainer, clients.in_modes(modes)
        held = self._held(clients.device)
        plain = self._assignment(held, sizes, clients.local_steps)
        rho = modes.rho * self._budgets(plain)
        assignment = replace(plain, forgery=forgery, rho=rho, clip=modes.clip)

        def train() -> list[Marks]:
            federation = self._federation(assignment, f"calibration of modes {draw}")
            return [self._tested(federation, stop) for stop in stops]

        with trainer.with_care(clients.device, modes.care):
            if any(map(callable, forgery)):  # a name does not say what it does, so it is not kept
                return train()
            return self._once([assignment], repr([draw, modes.variants(), stops]), train)

    def values(self, environment: MarketEnvironment, effort: Effort) -> Floats:
        """The values that an environment measures for a trial, unless they are known already."""

        def measure() -> Floats:
            values = environment.measure(effort).value
            assert values is not None
            return values

        valuation, devices = as_written(environment.valuation, "valuation"), effort.devices
        if any(map(callable, effort.scripted)) or python_objects({"valuation": valuation}):
            return measure()
        plain = self._assignment(self._held(devices.device), effort.claimed, devices.local_steps)
        purpose = repr([valuation, environment.streams, devices.modes.now.variants()])
        return self._kept([plain], purpose, measure)

    def with_absences(
        self, clients: ClientData, sizes: Floats, participation: Participation, draw: int
    ) -> Marks:
        """The marks when the devices give these sizes, and attend so."""
        held = self._held(clients.device)
        plain = self._assignment(held, sizes * (participation.chance > 0), clients.local_steps)
        streams = RandomStreams(self._streams.key(f"calibration of absences {draw}"))
        assignment = Timekeeper(participation, np.arange(len(sizes)), streams).scheduled(plain)
        clock = participation.clock
        purpose = repr([draw, clock.cohort, clock.unbiased_weights, participation.chance.tolist()])
        return self._once([assignment], purpose, lambda: [self._train(assignment)])[0]

    def _budgets(self, assignment: Assignment) -> Numbers:
        """How many rounds' privacy a training spends, if it has the noise of one round."""
        settings = self.trainer.settings
        if not settings.continues:
            return 1.0
        long, one = (
            np.maximum(assignment.passes(rounds, settings.batch_size), 1)
            for rounds in (settings.long_training, settings.communication_rounds)
        )
        return long / one

    def course(
        self, devices: Integers, sizes: Floats, own_steps: Floats, stops: Sequence[Sequence[int]]
    ) -> list[Marks]:
        """The marks of one model, trained on with one row of `sizes` after the other.

        Each row has its `stops`: the communication rounds after which the model is tested.
        """
        held = self._held(devices)
        assignments = [self._assignment(held, each, own_steps) for each in sizes]

        def train() -> list[Marks]:
            tests, model = [], GlobalModel.untrained(self.trainer.learner.initial)
            for assignment, own in zip(assignments, stops, strict=True):
                seed = self._streams.key("calibration")
                federation = self.trainer.federation(assignment, own[-1], seed, model)
                tests += [self._tested(federation, stop) for stop in own]
                model = federation.model
            return tests

        return self._once(assignments, f"course {stops}", train)

    def _held(self, devices: Integers) -> dict[int, np.ndarray]:
        """Each of these devices' share."""
        return {device: self.trainer.shares[device] for device in devices.tolist()}

    def _sizes(self, most: int) -> Integers:
        """From one sample per class, or a sixteenth of `most` if that is less, up to `most`.

        The smallest is never below 1, or below a 200th of `most`.
        """
        if not most:
            return np.arange(0)
        least = max(min(len(self.trainer.samples.labels), most / 16), most / 200, 1)
        return np.unique(np.rint(np.geomspace(least, most, SIZES)).astype(int))

    def _assignment(
        self, shares: dict[int, np.ndarray], sizes: Floats, own_steps: Floats
    ) -> Assignment:
        samples = [share[: int(size)] for share, size in zip(shares.values(), sizes, strict=True)]
        return Assignment(
            np.array(list(shares)), samples, self.trainer.steps(sizes, own_steps), sizes
        )

    def _measure(self, assignments: list[Assignment]) -> list[Marks]:
        federations = self.trainer.batched(map(self._federation, assignments), lambda it: it)
        return self._once(assignments, "", lambda: [*map(self._tested, federations)])

    def _once(
        self, assignments: list[Assignment], purpose: str, train: Callable[[], list[Marks]]
    ) -> list[Marks]:
        """What `train` gives, unless these assignments were already trained for this purpose."""
        return list(self._kept(assignments, purpose, train)) if assignments else []

    def _kept(self, assignments: list[Assignment], purpose: str, work: Callable[[], Any]) -> Any:
        def described(assignment: Assignment) -> list[Any]:
            samples = np.concatenate(list(assignment.samples))
            labels = self.trainer.labels[samples]
            plan = assignment.device, assignment.steps, assignment.weight, assignment.at_home
            return [*plan, samples, labels]

        key = self.shared.key([purpose, *(self.shared.key(described(it)) for it in assignments)])
        if key not in self._known:
            self._known[key] = self.shared.answer(key, work)
        return self._known[key].copy()

    def _train(self, assignment: Assignment, purpose: str = "calibration") -> Marks:
        return self._tested(self._federation(assignment, purpose))

    def _federation(self, assignment: Assignment, purpose: str = "calibration") -> Federation:
        """A federation that trains for one round, or to its plateau where training continues."""
        trainer = self.trainer
        if trainer.settings.continues:
            rounds = trainer.settings.long_training
        else:
            rounds = trainer.rounds_for(assignment.weight, assignment.steps)
        return trainer.federation(assignment, rounds, self._streams.key(purpose))

    def _tested(self, federation: Federation, after_round: int | None = None) -> Marks:
        doing = f"a trial on {federation.assignment.weight.sum():,.0f} samples"
        with one_thread_each():
            while federation.round < (federation.rounds if after_round is None else after_round):
                tell(f"{doing}, communication round {federation.round + 1:,}")
                federation.communicate()
            if not len(marks := self.trainer.marks(federation.learner, federation.weights)):
                raise ValueError(
                    f"training.learning_rate: training diverged to NaN or infinity on "
                    f"{federation.assignment.weight.sum():.0f} samples during calibration; try a "
                    f"lower rate than {self.trainer.settings.learning_rate:g}"
                )
            return marks


def varied_sizes(devices: Integers, capacity: Floats, count: int, streams: RandomStreams) -> Floats:
    """[federations, devices]: who takes part varies, from one device to all, and so do the sizes.

    A market can come to rest at any of these, so the small ones are as well covered as the large.
    """
    able = np.flatnonzero(capacity > 0)
    sizes = np.zeros((count if len(able) else 0, len(devices)))
    for number, row in enumerate(sizes):
        breadth = (number + 0.5) / count
        members = len(able) * breadth + 0.5 if number % 2 else (len(able) + 1) ** breadth - 0.5
        order = np.argsort(streams.uniform(f"calibration/{number}/order", devices[able]))
        chosen = able[order[: max(round(members), 1)]]
        height, spread = streams.uniform(f"calibration/{number}", np.arange(2))
        lower = streams.uniform(f"calibration/{number}/size", devices[chosen])
        part = 0.15 * 20**height / _WIDEST_SPREAD ** (spread * lower)  # above 1 means all
        row[chosen] = np.clip(np.rint(part * capacity[chosen]), 1, capacity[chosen])
    return sizes


def with_token_sizes(
    devices: Integers, capacity: Floats, count: int, streams: RandomStreams
) -> Floats:
    """`varied_sizes`, but in every third federation some give much, and the rest a token amount."""
    sizes = varied_sizes(devices, capacity, count, streams)
    for turn, row in enumerate(sizes[::3]):
        height, draw = (streams.uniform(f"tokens/{turn}/{it}", devices) for it in ("size", "who"))
        is_token = draw <= np.quantile(draw[capacity > 0], (0.25, 0.7, 0.1, 0.5)[turn % 4])
        token, much = np.floor((capacity / 4 + 1) ** height**2), capacity * (1, 0.5, 0.2)[turn % 3]
        row[:] = np.minimum(np.where(is_token, token, np.ceil(much)), capacity)
    return sizes
