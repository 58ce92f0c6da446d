"""A data set as its user gave it: checked, with labels and owners numbered, and nothing scaled."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..errors import TrainingError, require
from .owners import Owners, one_owner_each
from .repeats import count_repeats, has_few_values, telling_rows
from .splits import by_name, content_keys, fifth_for_testing, told_apart
from .targets import CLASSES, Classes
from .tokens import of_one_length, unmasked

Kind = Literal["arrays", "images", "digits", "pixels", "table", "tokens"]
"""What is known of the inputs: nothing; that they are images; that they are the built-in digits;
that they are images from 0 to 255; that they are encoded rows, in which NaN is a gap; or that they
are passages, with their padding marked."""

ARRAYS = ("x_train", "y_train", "x_test", "y_test")


@dataclass(frozen=True)
class Columns:
    """What the inputs of a table stand for."""

    names: tuple[str, ...]
    indicators: np.ndarray
    """Which inputs are 0 or 1, for a category or a gap."""
    encode: Callable[[Any], np.ndarray]
    """From more rows of the same sort to their inputs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """A training set and a test set. Make one with `from_arrays`, or `OneSet.split`."""

    x_train: np.ndarray
    y_train: np.ndarray
    """Class numbers, which are places in `labels`."""
    x_test: np.ndarray
    y_test: np.ndarray
    labels: tuple[Any, ...]
    reader: Classes = CLASSES
    """What kind of targets it has."""
    targets: tuple[np.ndarray, np.ndarray] | None = None
    """Those of the training set and of the test set, unless they are the classes."""
    kind: Kind = "arrays"
    owners: Owners | None = None
    columns: Columns | None = None
    prepared: Any = None
    """The `Data` that these came as, which a model then gets unchanged."""
    notes: tuple[str, ...] = ()
    """What was done in reading it."""
    warnings: tuple[str, ...] = ()
    made_from: str = ""
    """The fingerprint of the data as it was given, where these are not that."""
    is_drawn: bool = False
    """Whether a seed drew the test set."""
    twins: np.ndarray | None = None
    """A key for each training sample, where some are repeats of others."""
    repeats: str = ""
    """How many rows repeat others, and what became of them, in words."""
    telling_part: float = 1.0
    """Repeats among the test rows make them tell as much as this part of their number."""
    is_standard: bool = False
    """Whether this is a benchmark's own split, which stays as it is."""
    validation: int = 0
    """So many of the last training samples are the validation set that the user gave."""

    @classmethod
    def from_arrays(
        cls,
        x_train: Any,
        y_train: Any,
        x_test: Any,
        y_test: Any,
        owner_train: Any = None,
        owner_test: Any = None,
        *,
        kind: Kind = "arrays",
        warnings: Sequence[str] = (),
        reader: Classes = CLASSES,
    ) -> "Samples":
        """Samples whose test set the user chose."""
        train, test = _inputs(x_train, "x_train"), _inputs(x_test, "x_test")
        require(
            usual_layout(train).shape[1:] == usual_layout(test).shape[1:],
            f"a sample has shape {train.shape[1:]} in x_train, but {test.shape[1:]} in x_test",
        )
        train, known = reader.read(train, y_train, "y_train", kind == "tokens")
        test, asked = reader.read(test, y_test, "y_test", kind == "tokens")
        if known.ndim == 2:
            kind, ((train, test), (known, asked)) = (
                "tokens",
                of_one_length([train, test], [known, asked]),
            )
        whole = reader.sort(np.concatenate([known, asked]))
        y_train, y_test = np.split(whole.classes, [len(train)])
        targets = None if whole.targets is None else (known, asked)
        warnings = (*warnings, *reader.check(whole.labels, *(targets or (y_train, y_test))))
        has_common = targets or np.isin(asked, known).any()
        require(has_common, "y_train and y_test have no label in common")
        owners = None
        if owner_train is not None:
            owner_test = np.full(len(test), "") if owner_test is None else owner_test
            owners = Owners.of(
                one_owner_each(owner_train, len(train), "owner_train"),
                one_owner_each(owner_test, len(test), "owner_test"),
            )
        return cls(
            x_train=train,
            y_train=y_train,
            x_test=test.reshape(len(test), *train.shape[1:]),
            y_test=y_test,
            labels=whole.labels,
            reader=reader,
            targets=targets,
            kind=kind,
            owners=owners,
            warnings=warnings,
        )

    def validating_on_last(self, count: int) -> "Samples":
        """With so many of the last training samples as the server's own validation set."""
        keys = content_keys(usual_layout(self.x_train))
        shared = 0 if _is_coarse(self.x_train) else np.isin(keys[-count:], keys[:-count]).sum()
        require(
            not shared, f"{shared:,} validation samples are training samples too; take them out"
        )
        return replace(self, validation=count)

    def split(self, seed: int) -> "Samples":
        """The user's own split, which holds for every seed, less any overlap."""
        return self if self.is_standard or self.prepared else self._without_overlap

    @cached_property
    def _without_overlap(self) -> "Samples":
        if _is_coarse(self.x_train):
            return self
        known, asked = (content_keys(usual_layout(x)) for x in (self.x_train, self.x_test))
        is_new, warnings, owners = ~np.isin(asked, known), self.warnings, self.owners
        require(
            is_new.any(), "every test sample is a training sample too; give other ones, or none"
        )
        checked = replace(self, made_from=self.fingerprint, **_repeats(known, asked[is_new]))
        if is_new.all():
            return checked
        overlap = f"{(~is_new).sum():,} of {len(asked):,} test samples are training samples too"
        train, test = self.predicted
        warnings = dict.fromkeys((*warnings, *self.reader.check(self.labels, train, test[is_new])))
        return replace(
            checked,
            x_test=self.x_test[is_new],
            y_test=self.y_test[is_new],
            targets=self.targets and (train, test[is_new]),
            owners=owners and replace(owners, test=owners.test[is_new]),
            warnings=(*warnings, f"{overlap}, and are left out of the test set"),
        )

    @property
    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """What is to be predicted in the training set and in the test set."""
        return self.targets or (self.y_train, self.y_test)

    @cached_property
    def outputs(self) -> tuple[Any, ...]:
        """What each of a network's outputs stands for."""
        return self.reader.outputs(self.labels, [self.x_train, self.x_test, *self.predicted])

    @cached_property
    def fingerprint(self) -> str:
        """A digest that tells this data from any other, on any machine and for any seed."""
        if self.made_from:
            return self.made_from
        parts = [_as_given(x, self.kind) for x in (self.x_train, self.x_test)]
        parts.append(np.concatenate(self.predicted))
        if self.owners:
            parts += [np.array(self.owners.names), self.owners.train, self.owners.test]
        return fingerprint_of(*parts, *[np.array(self.validation)] * bool(self.validation))


@dataclass(frozen=True, eq=False, kw_only=True)
class OneSet:
    """Samples that have no test set yet. The fields are as in `Samples`."""

    x: np.ndarray
    y: np.ndarray
    labels: tuple[Any, ...]
    reader: Classes = CLASSES
    targets: np.ndarray | None = None
    content: np.ndarray
    """A 64-bit key for each sample, which follows from its inputs and not from its place."""
    owner: np.ndarray
    """For each sample a place in `owner_names`, or 0 where there are none."""
    owner_names: tuple[str, ...] = ()
    is_coarse: bool = False
    """Whether the inputs take so few values that rows which look alike are separate samples."""
    kind: Kind = "arrays"
    columns: Columns | None = None
    name: str = "the data set"
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        x: Any,
        y: Any,
        owner: Any = None,
        *,
        kind: Kind = "arrays",
        warnings: Sequence[str] = (),
        reader: Classes = CLASSES,
    ) -> "OneSet":
        """From the inputs, the labels and perhaps the owners' names."""
        x, y = reader.read(_inputs(x, "x"), y, "y", kind == "tokens")
        whole, kind = reader.sort(y), "tokens" if y.ndim == 2 else kind
        owners = None if owner is None else Owners.of(one_owner_each(owner, len(x), "owner"), ())
        return cls(
            x=x,
            y=whole.classes,
            labels=whole.labels,
            reader=reader,
            targets=whole.targets,
            content=content_keys(usual_layout(x)),
            is_coarse=_is_coarse(x),
            owner=owners.train if owners else np.zeros(len(x), dtype=np.int64),
            owner_names=owners.names if owners else (),
            kind=kind,
            warnings=tuple(warnings),
        )

    def split(self, seed: int) -> Samples:
        """Draw a fifth of each owner's samples, and of each class, as the test set."""
        self.reader.check_whole(self.labels)
        labels, owner = by_name(self.y, self.labels), by_name(self.owner, self.owner_names or [""])
        content = told_apart(self.content, labels, owner) if self.is_coarse else self.content
        train, test = fifth_for_testing(content, labels, owner, seed)
        drawn = replace(self.divided(train, test), made_from=self._fingerprint, is_drawn=True)
        if not (repeats := count_repeats(self.content)):
            return drawn
        note = f"rows that repeat the inputs of another: {repeats:,}, " + (
            "as they must with so few values, so they count as separate samples"
            if self.is_coarse
            else "and each stays on that one's side of the split"
        )
        return replace(drawn, repeats=note, **_repeats(content[train], content[test]))

    def divided(self, train: np.ndarray, test: np.ndarray) -> Samples:
        """The samples with these rows to train on, and those to test on."""
        names, predicted = self.owner_names, self._predicted
        parts = predicted[train], predicted[test]
        summary = f"{self.name}: {len(train):,} rows to train on, and {len(test):,} to test"
        return Samples(
            x_train=self.x[train],
            y_train=self.y[train],
            x_test=self.x[test],
            y_test=self.y[test],
            labels=self.labels,
            reader=self.reader,
            targets=None if self.targets is None else parts,
            kind=self.kind,
            owners=Owners(names, self.owner[train], self.owner[test]) if names else None,
            columns=self.columns,
            notes=(summary, *self.notes) if self.kind == "table" else self.notes,
            warnings=(*self.warnings, *self.reader.check(self.labels, *parts)),
        )

    @property
    def _predicted(self) -> np.ndarray:
        return self.y if self.targets is None else self.targets

    @cached_property
    def _fingerprint(self) -> str:
        names = np.array(self.owner_names, dtype=str)
        return fingerprint_of(_as_given(self.x, self.kind), self._predicted, names, self.owner)


def usual_layout(x: np.ndarray) -> np.ndarray:
    """[samples, columns] or [samples, channels, height, width], as the built-in models take."""
    if x.ndim in (1, 3):
        return x[:, None]
    channels_last = x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]
    return x.transpose(0, 3, 1, 2) if channels_last else x


def fingerprint_of(*arrays: np.ndarray) -> str:
    """A digest of some arrays' shapes, types and values."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.shape} {array.dtype}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _as_given(x: np.ndarray, kind: Kind) -> np.ndarray:
    return unmasked(x) if kind == "tokens" else usual_layout(x)


def _is_coarse(x: np.ndarray) -> bool:
    return has_few_values((x[(slice(None), *at)] for at in np.ndindex(x.shape[1:])), len(x))


def _repeats(train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    """The fields of `Samples` that follow from both parts' keys."""
    twins = train if count_repeats(train) else None
    return {"twins": twins, "telling_part": telling_rows(test) / len(test)}


def _inputs(values: Any, name: str) -> np.ndarray:
    x = np.asarray(values)
    require(x.dtype.kind in "biuf", f"{name} must hold numbers, not {x.dtype}")
    require(x.size and x.ndim, f"{name} is empty")
    if x.dtype.kind == "f" and not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
        raise TrainingError(f"{name} has NaN or infinity in sample {finite.argmin()}")
    return x
