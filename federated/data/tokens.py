"""Passages of tokens, with their padding and attention masks, as one array.

A position that the mask hides holds −1 − token. So a passage is one row wherever samples are dealt,
batched or compared, and the token and the mask both follow from it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import TrainingError, require

PADDING = -1
IGNORED = -100
"""The target of a position that is not scored, as in torch and Hugging Face."""
TOKEN_KEYS = ("input_ids", "attention_mask", "labels")


def passages(ids: Any, mask: Any = None, labels: Any = None) -> tuple[np.ndarray, np.ndarray, bool]:
    """The inputs, the labels, and whether the padding is known. Rows may differ in length.

    Without `labels`, each token is its own.
    """
    x, is_real = _padded(ids, "input_ids", 0)
    require((x >= 0).all(), "input_ids has a negative token; mark padding in an attention_mask")
    is_known = mask is not None or not is_real.all()
    if mask is not None:
        given, has_entry = _padded(mask, "attention_mask", 0)
        require(
            np.array_equal(has_entry, is_real) and np.isin(given, (0, 1)).all(),
            "attention_mask needs a 0 or a 1 for each entry of input_ids",
        )
        is_real = given == 1
    if labels is None:
        y = np.where(is_real, x, IGNORED).astype(np.int64)
    elif len(labels) and np.size(labels[0]) == np.size(ids[0]) and np.ndim(labels[0]):
        y = _padded(labels, "labels", IGNORED)[0].astype(np.int64)
    else:
        y = np.asarray(labels)
    return np.where(is_real, x, -1 - x), y, is_known


def unmasked(x: np.ndarray) -> np.ndarray:
    """The tokens as they were given."""
    return np.maximum(x, -1 - x)


def of_one_length(inputs: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> list[list[Any]]:
    """Several sets of passages and their labels, padded to the longest."""
    length = max(x.shape[1] for x in inputs)

    def widened(array: np.ndarray, x: np.ndarray, fill: int) -> np.ndarray:
        if array.shape != x.shape:  # one label for each passage
            return array
        return np.pad(array, ((0, 0), (0, length - x.shape[1])), constant_values=fill)

    return [
        [widened(x, x, PADDING) for x in inputs],
        [widened(y, x, IGNORED) for x, y in zip(inputs, labels, strict=True)],
    ]


def _padded(rows: Any, name: str, fill: int) -> tuple[np.ndarray, np.ndarray]:
    """[passages, the greatest length], and which of its entries were given."""
    try:
        lengths = np.array([len(row) for row in rows])
        flat = np.concatenate([np.asarray(row) for row in rows if len(row)])
    except (TypeError, ValueError):
        raise TrainingError(f"{name} needs a list of whole numbers for each passage") from None
    is_whole = flat.dtype.kind in "biu" or (flat.dtype.kind == "f" and (flat % 1 == 0).all())
    require(
        flat.ndim == 1 and is_whole,
        f"{name} needs a flat list of whole numbers for each passage, as a tokenizer gives",
    )
    has_entry = np.arange(lengths.max()) < lengths[:, None]
    padded = np.full(has_entry.shape, fill, flat.dtype if flat.dtype == np.int32 else np.int64)
    padded[has_entry] = flat
    return padded, has_entry
