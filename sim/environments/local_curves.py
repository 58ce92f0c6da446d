"""The curves by which devices judge training alone, fitted to real training."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.devices.curves import CappedPowerLaw
from ...agents.devices.fitting import fit_power_law
from ..copying import Copyable
from .base import ClientData
from .calibration import Calibration
from .dealing import is_skewed
from .labelling import Labelling
from .likeness import likeness, stand_ins
from .source import NO_ACCURACY
from .testing import OwnTests
from .trainer import Trainer

_DEVICES_PER_CURVE = 3
_ANY = -1


class _Kind(NamedTuple):
    """All that a curve alone depends on. Devices of one kind share theirs."""

    device: int
    """The number of the device whose own samples it is measured on, or `_ANY`."""
    size: int
    """The size of that device's share."""
    kept: float
    right: float
    steps: float
    """The device's own local steps, or 0 for the scenario's."""
    tests_on_own: bool

    @property
    def key(self) -> str:
        """The kind's name in a checkpoint."""
        return " ".join(map(str, self))


class _Fit(NamedTuple):
    """A power law, the best accuracy that was measured for it, and the highest that could be."""

    a_opt: float
    b: float
    beta: float
    best: float
    ceiling: float


class _Anchor(NamedTuple):
    """What makes a device's own curve pass through a training at its local optimum."""

    shift: float
    top: float
    optimum: float
    """The local optimum on the shifted curve. When that moves, the device is measured again."""


class LocalCurves(Copyable):
    """Each device's learning curve alone. None is refitted, so that local optima stand still.

    Up to `individual_curves` devices are measured on their own samples. The others borrow.
    """

    def __init__(self, trainer: Trainer, calibration: Calibration) -> None:
        self._trainer, self._calibration = trainer, calibration
        self._fits: dict[str, _Fit] = {}
        self._anchors: dict[str, _Anchor] = {}
        self._kinds: list[_Kind] = []
        """The kind of each device that is present."""
        self._is_own = np.zeros(0, dtype=bool)
        """Whether each of those is the very device that its curve is measured on."""

    def of(self, clients: ClientData, labelling: Labelling) -> CappedPowerLaw:
        """Each device's curve. Those that are not known yet are calibrated now."""
        self._kinds = self._kinds_of(clients, labelling)
        self._is_own = np.array([kind.device for kind in self._kinds]) == clients.device
        rows_of: dict[_Kind, list[int]] = {}
        for row, kind in enumerate(self._kinds):
            if kind.device == _ANY or self._is_own[row]:
                rows_of.setdefault(kind, []).append(row)
        needed = {kind.key for kind in rows_of}
        self._fits = {key: it for key, it in self._fits.items() if key in needed}
        self._anchors = {key: it for key, it in self._anchors.items() if key in needed}
        new = {kind: rows for kind, rows in rows_of.items() if not self._is_fitted(kind)}
        for labels, alike in _by_labels(new):
            with self._trainer.all_labelled(labels):
                self._calibrate({kind: new[kind] for kind in alike}, clients)
        return self._curves(rows_of)

    def unanchored(self, optimum: Floats) -> Integers:
        """The rows of devices with curves of their own, which were not measured at these optima."""
        rows = np.flatnonzero(self._is_own & (optimum > 0)).tolist()
        anchors = (self._anchors.get(self._kinds[row].key) for row in rows)
        moved = [
            not it or it.optimum != optimum[row] for row, it in zip(rows, anchors, strict=True)
        ]
        return np.array(rows, dtype=np.int64)[np.array(moved, dtype=bool)]

    def anchor(self, clients: ClientData, rows: Integers, optimum: Floats) -> None:
        """Train these devices alone at their local optima, and shift their curves to agree.

        The first few samples of a share decide what a device learns, and no smooth curve tells how.
        A shift leaves the optimum of a linear payoff where it is.
        """
        row_of = {self._kinds[row]: row for row in rows.tolist()}
        for labels, kinds in _by_labels(row_of):
            own = np.array([row_of[kind] for kind in kinds])
            shares = [self._shares(kind, clients, own[[at]])[0] for at, kind in enumerate(kinds)]
            with self._trainer.all_labelled(labels):
                tests = self._calibration.alone_at(shares, optimum[own])
            for kind, row, marks in zip(kinds, own.tolist(), tests, strict=True):
                fit, tested = self._fits[kind.key], self._own_tests(clients, np.array([row]))
                accuracy = min(self._accuracy(kind, tested, 0, marks), fit.ceiling)
                size = float(optimum[row])
                shift = accuracy - (fit.a_opt - fit.b * size**-fit.beta)
                self._anchors[kind.key] = _Anchor(shift, max(accuracy, fit.best), size)

    def note_optima(self, rows: Integers, optimum: Floats) -> None:
        """Keep where these devices' optima lie once their curves are shifted."""
        for row in rows.tolist():
            key = self._kinds[row].key
            self._anchors[key] = self._anchors[key]._replace(optimum=float(optimum[row]))

    def saved(self) -> dict[str, dict[str, list[float]]]:
        """What a checkpoint needs."""
        tables = {"fits": self._fits, "anchors": self._anchors}
        return {
            name: {key: list(map(float, each)) for key, each in table.items()}
            for name, table in tables.items()
        }

    def restore(self, saved: dict[str, dict[str, list[float]]]) -> None:
        """Go back to a checkpoint."""
        self._fits = {key: _Fit(*each) for key, each in saved["fits"].items()}
        self._anchors = {key: _Anchor(*each) for key, each in saved["anchors"].items()}

    def _is_fitted(self, kind: _Kind) -> bool:
        """A curve that had no data to go by is tried again."""
        return kind.key in self._fits and self._fits[kind.key].ceiling > 0

    def _curves(self, kinds: Iterable[_Kind]) -> CappedPowerLaw:
        """A device that borrows another's curve takes none of that one's luck."""
        places = {kind: place for place, kind in enumerate(kinds)}
        fits = np.array([self._fits[kind.key] for kind in places])
        if len(places) == 1 and not self._is_own.any():
            return CappedPowerLaw(*fits[0, [0, 1, 2, 4]])
        a_opt, b, beta, _, top = fits[[places[kind] for kind in self._kinds]].T.copy()
        for row in np.flatnonzero(self._is_own).tolist():
            if anchor := self._anchors.get(self._kinds[row].key):
                a_opt[row], top[row] = a_opt[row] + anchor.shift, anchor.top
        return CappedPowerLaw(a_opt, b, beta, top)

    def _kinds_of(self, clients: ClientData, labelling: Labelling) -> list[_Kind]:
        """Each device's kind. Groups play no part, so splitting or reordering them changes none."""
        trainer, settings = self._trainer, self._trainer.settings
        steps = np.nan_to_num(clients.local_steps)
        steps[steps == (0 if settings.local_steps == "epoch" else settings.local_steps)] = 0
        traits = np.stack([labelling.kept, labelling.right, steps], axis=1)
        shares = [trainer.shares[device] for device in clients.device.tolist()]
        each = clients.device.tolist(), shares, traits.tolist(), clients.tests_on.tolist()
        own = [
            _Kind(device, len(share), kept, right, steps, on_own)
            for device, share, (kept, right, steps), on_own in zip(*each, strict=True)
        ]
        if len(own) <= settings.individual_curves:
            return own
        is_known = np.array([kind.key in self._fits for kind in own])
        is_iid = not (is_skewed(trainer, clients) or clients.tests_on.any())
        if is_iid and len(np.unique(traits, axis=0)) <= settings.individual_curves:
            shared = (kind._replace(device=_ANY, size=0) for kind in own)
            return [
                kind if known else it for kind, it, known in zip(own, shared, is_known, strict=True)
            ]
        apart = [
            2 * traits[:, :2],
            0.25 * np.log1p(steps)[:, None],
            10.0 * clients.tests_on[:, None],
        ]
        features = likeness(trainer.test.label_counts(shares), np.hstack(apart))
        room = settings.individual_curves - int(is_known.sum())
        return [own[row] for row in stand_ins(features, is_known, room).tolist()]

    def _calibrate(self, rows_of: dict[_Kind, list[int]], clients: ClientData) -> None:
        """Measure some kinds, each on its largest devices. They all train side by side."""
        largest = {
            kind: np.take(rows, np.argsort(-clients.capacity[rows], kind="stable"))[
                :_DEVICES_PER_CURVE
            ]
            for kind, rows in rows_of.items()
        }
        shares = [
            each for kind, rows in largest.items() for each in self._shares(kind, clients, rows)
        ]
        tests = iter(self._calibration.alone(shares))
        for kind, rows in largest.items():
            own = self._own_tests(clients, rows)
            self._fits[kind.key] = self._fitted(kind, own, [next(tests) for _ in rows])

    def _own_tests(self, clients: ClientData, rows: Integers) -> OwnTests:
        return self._trainer.own_tests(clients.device[rows], clients.owner[rows])

    def _shares(
        self, kind: _Kind, clients: ClientData, rows: Integers
    ) -> list[tuple[int, np.ndarray, float]]:
        """What these devices train on alone. For a shared curve, any samples stand for theirs."""
        trainer = self._trainer
        shares = {device: trainer.shares[device] for device in clients.device[rows].tolist()}
        if kind.device == _ANY:
            ends = np.cumsum([len(share) for share in shares.values()])
            shares = dict(enumerate(np.split(trainer.pool[: ends[-1]], ends[:-1])))
        return [(device, share, kind.steps or np.nan) for device, share in shares.items()]

    def _fitted(
        self, kind: _Kind, own: OwnTests, tests: list[list[tuple[float, np.ndarray]]]
    ) -> _Fit:
        """`tests` has each device's sizes, with its marks at each."""
        points = [
            (size, self._accuracy(kind, own, place, marks))
            for place, of_device in enumerate(tests)
            for size, marks in of_device
        ]
        if not points:
            return _Fit(**vars(NO_ACCURACY), best=0.0, ceiling=0.0)
        sizes, accuracies = np.transpose(points)
        ceiling = float(own.ceiling.min()) if kind.tests_on_own else self._trainer.ceiling
        given = sizes, accuracies, ceiling
        curve = self._calibration.shared.answer(given, lambda: fit_power_law(*given).curve)
        return _Fit(**vars(curve), best=min(accuracies.max(), ceiling), ceiling=ceiling)

    def _accuracy(self, kind: _Kind, own: OwnTests, place: int, marks: np.ndarray) -> float:
        if kind.tests_on_own:
            return float(own.accuracy(marks)[place])
        return self._trainer.test.accuracy(marks)


def _by_labels(kinds: Iterable[_Kind]) -> list[tuple[Labelling, list[_Kind]]]:
    """Kinds whose labels are equally good, and which can therefore train side by side."""
    alike: dict[Labelling, list[_Kind]] = {}
    for kind in kinds:
        alike.setdefault(Labelling(kind.kept, kind.right), []).append(kind)
    return list(alike.items())
