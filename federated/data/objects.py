"""Data from Python: torch data sets, pairs of arrays, or one of these for each owner."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ..errors import TrainingError, require, some_of, users_code
from .given import Given, Part
from .named_arrays import from_named, names_arrays, token_part
from .tokens import TOKEN_KEYS, passages

_INPUT_KEYS = ("x", "input", "inputs", "image", "img", "pixel_values", "input_ids", "features")
_LABEL_KEYS = ("y", "label", "labels", "target", "targets", "class")
_ITEMS_READ_AGAIN = 256
_THREE = (
    "the three data sets are taken for three owners; if they are for training, validation and "
    "testing, give a dictionary with train, validation and test, and else with the owners' names"
)
_AUGMENTED = (
    "the data set gives other samples each time that it is read. It is read only once, so its "
    "augmentation would never be redrawn, and would reach the test set. Take the random transforms "
    "out, and apply them in the model's forward, as in: if self.training: x = self.augment(x)"
)


def read_objects(source: Any) -> Given:
    """One part, of which a fifth becomes the test set, or a (train, test) pair of parts."""
    has_arrays = isinstance(source, Mapping) and any(map(_is_array, source.values()))
    if has_arrays and names_arrays(source) and not _are_tokens(source):
        return from_named(source, lambda name: _array(source[name]))
    if isinstance(source, Mapping) and source.keys() & {"train", "test"}:
        require(
            source.keys() - {"validation"} == {"train", "test"},
            "a dictionary of parts needs exactly train and test, and perhaps validation, but has "
            f"{some_of(list(source))}",
        )
        return Given([_part(source[it]) for it in ("train", "test", "validation") if it in source])
    if _is_pair(source) and not _is_array(source[0]):
        return Given([_part(each) for each in source])
    return Given([_part(source)])


def _part(source: Any) -> Part:
    if _are_tokens(source):
        return token_part(source, lambda name: _rows(source[name]), with_owners=True)
    if isinstance(source, Mapping):
        return _owned(source)
    if _is_array(source) and (array := _array(source)).ndim == 2 and array.dtype.kind in "iu":
        return _bare_tokens(array)
    if isinstance(source, list) and source and isinstance(source[0], Dataset):
        part = _owned(dict(enumerate(source)))
        return replace(part, warnings=(*part.warnings, _THREE)) if len(source) == 3 else part
    if _is_pair(source) and _is_array(source[0]):
        return Part(_array(source[0]), _array(source[1]))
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


def _owned(by_owner: Mapping[Any, Any]) -> Part:
    held = {str(name): own for name, own in by_owner.items() if not _is_empty(own)}
    require(held, "no owner has a sample")
    whole = Part.joined([(name, _part(own)) for name, own in held.items()])
    if not (empty := [str(name) for name in by_owner if str(name) not in held]):
        return whole
    left_out = f"the owner {some_of(empty)} has no samples, and is left out"
    return replace(whole, warnings=(*whole.warnings, left_out))


def _stacked(dataset: Any) -> Part:
    with users_code("reading the data set failed"):
        items = [_as_arrays(dataset[index]) for index in range(len(dataset))]
        some = np.linspace(0, len(items) - 1, _ITEMS_READ_AGAIN * bool(items), dtype=int).tolist()
        again = [(index, _as_arrays(dataset[index])) for index in some]
    require(items, "the data set is empty")
    require(
        not isinstance(items[0], str),
        "the data set holds plain text; give what your model's tokenizer returns for it",
    )
    if _is_passage(items[0]):
        return _bare_tokens(items)
    if _are_tokens(items[0]):
        _require_steady(items, again, TOKEN_KEYS[0])
        return _token_items(items)
    input_key, label_key, warnings = _keys(items[0])
    try:
        x, y = (np.stack([item[key] for item in items]) for key in (input_key, label_key))
    except (ValueError, LookupError, TypeError):
        raise TrainingError(
            "the data set's items must all have inputs of one shape, and labels of one shape; pad "
            "or resize them"
        ) from None
    _require_steady(items, again, input_key)
    return Part(x, y, warnings=tuple(warnings))


def _require_steady(items: list[Any], again: list[tuple[int, Any]], key: Any) -> None:
    pairs = ((item[key], items[at][key]) for at, item in again)
    require(all(one.tobytes() == other.tobytes() for one, other in pairs), _AUGMENTED)


def _token_items(items: list[dict[str, np.ndarray]]) -> Part:
    """Items as a tokenizer returns them, each with or without a label."""
    require(
        all(isinstance(each, dict) and each.keys() == items[0].keys() for each in items),
        f"the data set's items must all have the keys of the first: {some_of(list(items[0]))}",
    )
    label = next((key for key in items[0] if str(key).lower() in _LABEL_KEYS), None)
    keys = {"labels" if key == label else str(key): key for key in items[0]}
    return token_part(keys, lambda name: [each[keys[name]] for each in items], with_owners=False)


def _bare_tokens(rows: Any) -> Part:
    x, y, is_masked = passages(rows)
    return Part(x, y, are_tokens=True, is_masked=is_masked)


def _are_tokens(source: Any) -> bool:
    return isinstance(source, Mapping) and TOKEN_KEYS[0] in source


def _is_passage(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.ndim == 1 and item.dtype.kind in "iu"


def _rows(value: Any) -> Any:
    """An array, or a list of rows that may differ in length."""
    return [_array(each) for each in value] if isinstance(value, list | tuple) else _array(value)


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
    if not isinstance(item, tuple | list):
        return _array(item) if isinstance(item, torch.Tensor) else item
    is_passage = isinstance(item, list) and all(type(each) is int for each in item)
    return np.array(item, np.int64) if is_passage else [_array(value) for value in item]


def _array(value: Any) -> np.ndarray:
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Dataset)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _is_empty(part: Any) -> bool:
    part = part[TOKEN_KEYS[0]] if _are_tokens(part) else part
    sized = part[0] if _is_pair(part) and _is_array(part[0]) else part
    return hasattr(sized, "__len__") and not len(sized)
