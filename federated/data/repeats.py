"""Rows with the same inputs. A model must not be tested on one that it has trained on."""

from collections.abc import Callable, Iterable

import numpy as np

_ROWS_PER_COMBINATION = 10
_LARGEST_PART = 1 / 50


def has_few_values(columns: Iterable[np.ndarray], rows: int) -> bool:
    """Whether the columns allow so few combinations that separate samples must look alike."""
    combinations = 1
    for column in columns:
        if (combinations := combinations * len(np.unique(column))) > rows / _ROWS_PER_COMBINATION:
            return False
    return True


def count_repeats(content: np.ndarray) -> int:
    """How many rows have the key of an earlier one."""
    return int(np.count_nonzero(np.diff(np.sort(content)) == 0))


def aside_with_twins(
    content: np.ndarray, owner: np.ndarray, pick: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Which rows to set aside, so that all with one `content` key go, or none.

    `pick` gets the first row of each key, and says which of those go. Each owner keeps a row. A row
    that is repeated far more often than others stays, since it would swamp what is set aside.
    """
    _, first, group, sizes = np.unique(
        content, return_index=True, return_inverse=True, return_counts=True
    )
    rows = np.sort(first[sizes <= max(_LARGEST_PART * len(content), 2 * np.median(sizes))])
    goes = np.zeros(len(first), dtype=bool)
    goes[group[rows]] = pick(rows)
    owners, own_row = np.unique(owner, return_index=True)
    goes[group[own_row[~np.isin(owners, owner[~goes[group]])]]] = False
    return goes[group]


def telling_rows(content: np.ndarray) -> float:
    """How many separate rows would tell as much of a mean as these do (Kish, 1965)."""
    sizes = np.unique(content, return_counts=True)[1]
    return float(len(content) ** 2 / (sizes**2).sum())
