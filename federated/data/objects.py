"""Data from Python: torch data sets, pairs of arrays, or one of these for each owner."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ..errors import TrainingError, require, some_of, users_code
from .named_arrays import from_named, names_arrays
from .samples import OneSet, Samples, join_owners

_INPUT_KEYS = ("x", "input", "inputs", "image", "img", "pixel_values", "input_ids", "features")
_LABEL_KEYS = ("y", "label", "labels", "target", "targets", "class")
_ITEMS_READ_AGAIN = 256
_THREE = (
    "the three data sets are taken for three owners; if they are for training, validation and "
    "testing, give only (train, test), and else a dictionary with the owners' names"
)
_AUGMENTED = (
    "the data set gives other samples each time that it is read. It is read only once, so its "
    "augmentation would never be redrawn, and would reach the test set. Take the random transforms "
    "out, and apply them in the model's forward, as in: if self.training: x = self.augment(x)"
)


@dataclass(frozen=True)
class _Part:
    """A training set or a test set."""

    x: np.ndarray
    y: np.ndarray
    owner: np.ndarray | None = None
    warnings: tuple[str, ...] = ()


def read_objects(source: Any) -> Samples | OneSet:
    """One part, of which a fifth becomes the test set, or a (train, test) pair of parts."""
    has_arrays = isinstance(source, Mapping) and any(map(_is_array, source.values()))
    if has_arrays and names_arrays(source):
        return from_named(source, lambda name: _array(source[name]))
    if isinstance(source, Mapping) and source.keys() & {"train", "test"}:
        require(
            source.keys() == {"train", "test"},
            f"a dictionary of parts needs exactly train and test, but has {some_of(list(source))}",
        )
        source = source["train"], source["test"]
    if _is_pair(source) and not _is_array(source[0]):
        train, test = _part(source[0]), _part(source[1])
        warnings = tuple(dict.fromkeys(train.warnings + test.warnings))
        arrays = train.x, train.y, test.x, test.y, train.owner, test.owner
        return Samples.from_arrays(*arrays, warnings=warnings)
    part = _part(source)
    return OneSet.from_arrays(part.x, part.y, part.owner, warnings=part.warnings)


def _part(source: Any) -> _Part:
    if isinstance(source, Mapping):
        return _owned(source)
    if isinstance(source, list) and source and isinstance(source[0], Dataset):
        part = _owned(dict(enumerate(source)))
        return replace(part, warnings=(*part.warnings, _THREE)) if len(source) == 3 else part
    if _is_pair(source) and _is_array(source[0]):
        return _Part(_array(source[0]), _array(source[1]))
    require(not isinstance(source, DataLoader), "give the DataLoader's .dataset, and not itself")
    require(
        not isinstance(source, tuple | str)
        and not _is_array(source)
        and hasattr(source, "__len__"),
        "a data set must be a name, a path, a torch Dataset with a length, an (x, y) pair of "
        "arrays, a dictionary with one of these for each owner, or a (train, test) pair; this is a "
        f"{type(source).__name__}",
    )
    return _stacked(source)


def _owned(by_owner: Mapping[Any, Any]) -> _Part:
    held = {str(name): own for name, own in by_owner.items() if not _is_empty(own)}
    require(held, "no owner has a sample")
    parts = {name: _part(own) for name, own in held.items()}
    x, y, owner = join_owners([(name, part.x, part.y) for name, part in parts.items()])
    warnings = [warning for part in parts.values() for warning in part.warnings]
    if empty := [str(name) for name in by_owner if str(name) not in held]:
        warnings.append(f"the owner {some_of(empty)} has no samples, and is left out")
    return _Part(x, y, owner, tuple(dict.fromkeys(warnings)))


def _stacked(dataset: Any) -> _Part:
    with users_code("reading the data set failed"):
        items = [_as_arrays(dataset[index]) for index in range(len(dataset))]
        some = np.linspace(0, len(items) - 1, _ITEMS_READ_AGAIN * bool(items), dtype=int).tolist()
        again = [(index, _as_arrays(dataset[index])) for index in some]
    require(items, "the data set is empty")
    input_key, label_key, warnings = _keys(items[0])
    try:
        x, y = (np.stack([item[key] for item in items]) for key in (input_key, label_key))
    except (ValueError, LookupError, TypeError):
        raise TrainingError(
            "the data set's items must all have inputs of one shape, and labels of one shape; pad "
            "or resize them"
        ) from None
    pairs = ((item[input_key], items[at][input_key]) for at, item in again)
    require(all(one.tobytes() == other.tobytes() for one, other in pairs), _AUGMENTED)
    return _Part(x, y, warnings=tuple(warnings))


def _keys(item: Any) -> tuple[Any, Any, list[str]]:
    """Where an item has its input and its label, and a warning of anything else in it."""
    if not isinstance(item, dict):
        require(
            isinstance(item, list) and len(item) == 2,
            "a data set's items must be (input, label) pairs, or dictionaries",
        )
        return 0, 1, []
    label = next((key for key in item if str(key).lower() in _LABEL_KEYS), None)
    require(label, f"the items have the keys {some_of(list(item))}; call one of them 'label'")
    rest = [key for key in item if key != label]
    named = rest if len(rest) == 1 else [key for key in rest if str(key).lower() in _INPUT_KEYS]
    require(
        len(named) == 1,
        f"the items have the keys {some_of(list(item))}; call exactly one of them 'input'",
    )
    unused = [key for key in rest if key != named[0]]
    warning = f"a model gets only the items' {named[0]!r}, and not their {some_of(unused)}"
    return named[0], label, [warning] if unused else []


def _as_arrays(item: Any) -> Any:
    """An item whose entries are arrays."""
    if isinstance(item, Mapping):
        return {key: _array(value) for key, value in item.items()}
    return [_array(value) for value in item] if isinstance(item, tuple | list) else item


def _array(value: Any) -> np.ndarray:
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Dataset)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _is_empty(part: Any) -> bool:
    sized = part[0] if _is_pair(part) and _is_array(part[0]) else part
    return hasattr(sized, "__len__") and not len(sized)
