"""A data set as its user gave it: checked, with labels and owners numbered, and nothing scaled."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..errors import TrainingError, require
from .labels import TWO_CLASSES, check_classes, classes_in, visible
from .repeats import count_repeats, has_few_values, telling_rows
from .splits import by_name, content_keys, fifth_for_testing, told_apart

Kind = Literal["arrays", "images", "digits", "pixels", "table"]
"""What is known of the inputs: nothing; that they are images; that they are the built-in digits;
that they are images from 0 to 255; or that they are encoded rows, in which NaN is a gap."""

ARRAYS = ("x_train", "y_train", "x_test", "y_test")


@dataclass(frozen=True, eq=False)
class Owners:
    """Whose each sample is."""

    names: tuple[str, ...]
    """In the order in which they first appear. Each has a training sample."""
    train: np.ndarray
    """For each training sample, a place in `names`."""
    test: np.ndarray
    """For each test sample, a place in `names`, or −1 if it has no owner."""

    @classmethod
    def of(cls, train: Any, test: Any) -> "Owners":
        """From the owner's name of each sample."""
        places: dict[str, int] = {}
        numbered = [places.setdefault(name, len(places)) for name in _names(train)]
        require("" not in places, "a training sample has an empty name as its owner")
        tested = [places.get(name, -1) for name in _names(test)]
        return cls(tuple(places), np.array(numbered), np.array(tested))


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
    ) -> "Samples":
        """Samples whose test set the user chose."""
        train, test = _inputs(x_train, "x_train"), _inputs(x_test, "x_test")
        require(
            usual_layout(train).shape[1:] == usual_layout(test).shape[1:],
            f"a sample has shape {train.shape[1:]} in x_train, but {test.shape[1:]} in x_test",
        )
        known, asked = (
            classes_in(y_train, len(train), "y_train"),
            classes_in(y_test, len(test), "y_test"),
        )
        labels, classes = np.unique(np.concatenate([known, asked]), return_inverse=True)
        y_train, y_test = np.split(classes.astype(np.int64), [len(train)])
        warnings = (*warnings, *check_classes(labels.tolist(), y_train, y_test))
        require(np.isin(asked, known).any(), "y_train and y_test have no label in common")
        owners = None
        if owner_train is not None:
            owner_test = np.full(len(test), "") if owner_test is None else owner_test
            owners = Owners.of(
                _one_each(owner_train, len(train), "owner_train"),
                _one_each(owner_test, len(test), "owner_test"),
            )
        return cls(
            x_train=train,
            y_train=y_train,
            x_test=test.reshape(len(test), *train.shape[1:]),
            y_test=y_test,
            labels=tuple(labels.tolist()),
            kind=kind,
            owners=owners,
            warnings=warnings,
        )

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
        of_classes = check_classes(self.labels, self.y_train, self.y_test[is_new])
        warnings = dict.fromkeys((*warnings, *of_classes))
        return replace(
            checked,
            x_test=self.x_test[is_new],
            y_test=self.y_test[is_new],
            owners=owners and replace(owners, test=owners.test[is_new]),
            warnings=(*warnings, f"{overlap}, and are left out of the test set"),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest that tells this data from any other, on any machine and for any seed."""
        if self.made_from:
            return self.made_from
        classes = np.concatenate([self.y_train, self.y_test])
        parts = [usual_layout(self.x_train), usual_layout(self.x_test), classes]
        if self.owners:
            parts += [np.array(self.owners.names), self.owners.train, self.owners.test]
        return fingerprint_of(*parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class OneSet:
    """Samples that have no test set yet. The fields are as in `Samples`."""

    x: np.ndarray
    y: np.ndarray
    labels: tuple[Any, ...]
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
    ) -> "OneSet":
        """From the inputs, the labels and perhaps the owners' names."""
        x = _inputs(x, "x")
        labels, classes = np.unique(classes_in(y, len(x), "y"), return_inverse=True)
        owners = None if owner is None else Owners.of(_one_each(owner, len(x), "owner"), ())
        return cls(
            x=x,
            y=classes.astype(np.int64),
            labels=tuple(labels.tolist()),
            content=content_keys(usual_layout(x)),
            is_coarse=_is_coarse(x),
            owner=owners.train if owners else np.zeros(len(x), dtype=np.int64),
            owner_names=owners.names if owners else (),
            kind=kind,
            warnings=tuple(warnings),
        )

    def split(self, seed: int) -> Samples:
        """Draw a fifth of each owner's samples, and of each class, as the test set."""
        require(len(self.labels) >= 2, TWO_CLASSES)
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
        names = self.owner_names
        summary = f"{self.name}: {len(train):,} rows to train on, and {len(test):,} to test"
        return Samples(
            x_train=self.x[train],
            y_train=self.y[train],
            x_test=self.x[test],
            y_test=self.y[test],
            labels=self.labels,
            kind=self.kind,
            owners=Owners(names, self.owner[train], self.owner[test]) if names else None,
            columns=self.columns,
            notes=(summary, *self.notes) if self.kind == "table" else self.notes,
            warnings=(*self.warnings, *check_classes(self.labels, self.y[train], self.y[test])),
        )

    @cached_property
    def _fingerprint(self) -> str:
        names = np.array(self.owner_names, dtype=str)
        return fingerprint_of(usual_layout(self.x), self.y, names, self.owner)


def join_owners(held: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> tuple[np.ndarray, ...]:
    """From each owner's name, inputs and labels to the inputs, labels and owners of all."""
    names, inputs, labels = zip(*held, strict=True)
    for name, x, y in held:
        require(len(x) == len(y), f"{name} has {len(x)} inputs, but {len(y)} labels")
        require(
            x.shape[1:] == inputs[0].shape[1:],
            f"the samples of {name} have shape {x.shape[1:]}, and those of {names[0]} "
            f"{inputs[0].shape[1:]}; pad them to one shape",
        )
    return np.concatenate(inputs), np.concatenate(labels), np.repeat(names, list(map(len, inputs)))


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


def _one_each(values: Any, count: int, name: str) -> np.ndarray:
    owner = np.asarray(values).reshape(-1)
    require(len(owner) == count, f"{name} needs one owner for each of {count} samples")
    require((owner == owner).all(), f"{name} has a NaN where an owner should be")
    return owner


def _names(owners: Any) -> list[str]:
    """Each owner as text. 7, 7.0 and b"7" are all "7"."""
    array = np.asarray(owners)
    is_whole = array.dtype.kind == "f" and not (array % 1).any()
    return visible((array.astype(np.int64) if is_whole else array).astype(str)).tolist()
