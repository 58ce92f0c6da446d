"""From a table's cells to samples: their labels, their owners and their encoded inputs."""

from functools import partial
from typing import Any

import numpy as np

from ....agents.base import Floats, Integers
from ....federated.data.repeats import count_repeats, has_few_values
from ....federated.data.samples import Columns, OneSet
from ....federated.data.targets import Classes, Sorted
from ...limits import MOST_TABLE_INPUTS
from .columns import (
    NO_VALUE,
    Column,
    LeftOut,
    Numbers,
    are_flags,
    as_flags,
    categories,
    column_for,
    hashed,
    listed,
)
from .leaks import is_copy, leak_in
from .names import lookalikes, tidy
from .reader import whole_frame
from .sheet import Sheet, key_for

BY_FILE = "(file)"
"""Stands for the column of owners, where each file is one."""


def is_frame(value: Any) -> bool:
    """Whether this is a pandas DataFrame."""
    import pandas as pd

    return isinstance(value, pd.DataFrame)


class Reading:
    """Turns a sheet into samples, and keeps what the user should be told."""

    def __init__(self, sheet: Sheet, label: str, owner: str | None, roles: dict[str, str]) -> None:
        self._sheet, self._label, self._owner, self._roles = sheet, label, owner, roles
        self._notes: dict[str, str] = dict.fromkeys(sheet.cells, "left out, as ignore says")
        self._warnings = list(sheet.warnings)

    def samples(self, reader: Classes) -> OneSet:
        """With the label as this kind of target."""
        label = key_for(self._label)
        self._leave_out_unlabelled(label)
        whole = (
            reader.sort(self._amounts(label)) if reader.column == "numbers" else self._labels(label)
        )
        labels, classes = list(whole.labels), whole.classes
        names, owner = self._owners()
        columns = self._columns()
        content, is_coarse = self._content(columns, classes, labels)
        if whole.targets is not None:
            self._look_for_copies(columns, whole.targets)
        return OneSet(
            x=_encoded(self._sheet, columns),
            y=classes,
            labels=whole.labels,
            reader=reader,
            targets=whole.targets,
            content=content,
            is_coarse=is_coarse,
            owner=np.zeros(len(classes), dtype=np.int64) if owner is None else owner,
            owner_names=names,
            kind="table",
            name=self._sheet.name,
            columns=Columns(
                names=tuple(name for column in columns for name in column.inputs),
                indicators=np.concatenate([column.indicators for column in columns]),
                encode=partial(_encode_more, columns),
            ),
            notes=tuple(f"column {key}: {note}" for key, note in self._notes.items()),
            warnings=tuple(self._warnings),
        )

    def _leave_out_unlabelled(self, key: str) -> None:
        sheet = self._sheet
        is_gap = sheet.is_among(key, NO_VALUE)
        if is_gap.all():
            raise ValueError(f"label: the column {key} of {sheet.name} is empty")
        if is_gap.any():
            place, count = sheet.point_at(int(is_gap.argmax()), key), is_gap.sum()
            self._warnings.append(f"{place} is no label, so the row is left out; {count:,} in all")
            self._sheet = sheet.only(~is_gap)

    def _amounts(self, key: str) -> Floats:
        sheet = self._sheet
        values = sheet.numbers(key, None)
        if not (is_number := np.isfinite(values)).all():
            advice = "; write plain numbers with no unit"
            advice += "" if is_number.any() else ", or for classes leave training.task out"
            sheet.refuse_number(int(is_number.argmin()), key, f"is no number to regress on{advice}")
        self._notes[key] = f"the target, from {values.min():.8g} to {values.max():.8g}"
        return values

    def _look_for_copies(self, columns: list[Column], targets: Floats) -> None:
        for column in columns:
            if isinstance(column, Numbers) and is_copy(column.encode(self._sheet)[:, 0], targets):
                self._warn(
                    column.key,
                    "is all but the target in other units, so it gives that away; add it to "
                    "ignore, unless it is known before the target is",
                )

    def _labels(self, key: str) -> Sorted:
        """The classes as numpy and scikit-learn sort them, and each row's place among them."""
        values = self._sheet.values(key)
        if np.isfinite(values).all():
            numbers, classes = np.unique(values, return_inverse=True)
            labels = [int(each) if each % 1 == 0 else each for each in numbers.tolist()]
            if len(labels) < len(categories(self._sheet, key)[0]):
                self._warn(key, "has one number in two spellings, which are taken as one class")
        else:
            names, codes = self._names(key)
            if len(names) > 2 and are_flags(names):
                names, codes = as_flags(names, codes)
            in_order, places = np.unique(names, return_inverse=True)
            labels, classes = in_order.tolist(), places[codes]
        shown = listed(list(map(str, labels)))
        self._notes[key] = f"the label, with {len(labels):,} classes ({shown})"
        return Sorted(tuple(labels), classes.astype(np.int64))

    def _owners(self) -> tuple[tuple[str, ...], Integers | None]:
        """The owners as they first appear, and each row's place among them."""
        if self._owner is None:
            return (), None
        key, sheet = key_for(self._owner), self._sheet
        if (is_empty := sheet.is_among(key, [""])).any():
            sheet.refuse(int(is_empty.argmax()), key, "names no owner; fill it in")
        if (is_doubtful := sheet.is_among(key, NO_VALUE)).any():
            place = sheet.point_at(int(is_doubtful.argmax()), key)
            self._warnings.append(f"{place} is taken for an owner's name")
        names, owner = self._names(key)
        sizes = np.bincount(owner)
        self._notes[key] = f"{len(names):,} owners, with {sizes.min():,} to {sizes.max():,} rows"
        return tuple(names), owner

    def _names(self, key: str) -> tuple[list[str], Integers]:
        """`categories`, with a warning if two spellings are taken for one, or perhaps should be."""
        names, codes = categories(self._sheet, key, gaps=())
        first = {name.casefold(): name for name in names}
        for cell in map(tidy, self._sheet.distinct(key)[0]):
            if (other := first.get(cell.casefold(), cell)) != cell:
                self._warn(key, f"has {other!r} and {cell!r}, which are taken as one")
                break
        if pair := lookalikes(names):
            self._warn(key, f"has {pair[0]!r} and {pair[1]!r}, which are taken as two")
        return names, codes

    def _columns(self) -> list[Column]:
        roles, columns = self._roles, []
        for key in self._sheet.cells:
            if roles.get(key, "categorical") == "categorical" and key != BY_FILE:
                columns.append(column := column_for(self._sheet, key, key in roles))
                self._notes[key] = column.note
                for warning in column.warnings:
                    self._warn(key, warning)
        if not (kept := [each for each in columns if not isinstance(each, LeftOut)]):
            why = "".join(f"; {each.key} is {each.note}" for each in columns[:3])
            raise ValueError(f"{self._sheet.name} has no column left to learn from{why}")
        return kept

    def _content(
        self, columns: list[Column], classes: Integers, labels: list[Any]
    ) -> tuple[np.ndarray, bool]:
        """`OneSet.content` and `is_coarse`. The order of the rows and columns plays no part."""
        sheet, keys = self._sheet, np.zeros(len(classes), dtype=np.uint64)
        numbering = keys.copy()
        for column in columns:
            content = column.content(sheet)
            part = numbering if column.counts_rows else keys
            part += hashed(content ^ hashed(np.array([column.key], dtype=object)))
            if leak := leak_in(content, column.is_gap(sheet), classes, labels):
                self._warn(
                    column.key,
                    f"{leak}, so it gives the label away; add it to ignore, unless it is known "
                    "before the label is",
                )
        telling = [each for each in columns if not each.counts_rows]
        is_coarse = has_few_values((each.content(sheet) for each in telling), len(keys))
        hides_repeats = not is_coarse and count_repeats(keys)  # a row number would
        return keys if hides_repeats else keys + numbering, is_coarse

    def _warn(self, key: str, warning: str) -> None:
        self._warnings.append(f"{self._sheet.name}: the column {key} {warning}")


def _encoded(sheet: Sheet, columns: list[Column]) -> np.ndarray:
    """[rows, inputs]. The sheet gives up each column in turn, to spare memory."""
    rows, width = sheet.lines, sum(len(column.inputs) for column in columns)
    if len(rows) * width > MOST_TABLE_INPUTS:
        widest = max(columns, key=lambda column: len(column.inputs))
        raise ValueError(
            f"{sheet.name} makes {len(rows):,} rows of {width:,} inputs, and the limit is "
            f"{MOST_TABLE_INPUTS:,} in all; the column {widest.key} makes {len(widest.inputs)}"
        )
    is_fine = any(isinstance(each, Numbers) and each.needs_float64 for each in columns)
    x = np.empty((len(rows), width), dtype=np.float64 if is_fine else np.float32)
    start = 0
    for column in columns:
        x[:, start : start + len(column.inputs)] = column.encode(sheet)
        start += len(column.inputs)
        del sheet.cells[column.key]
    return x


def _encode_more(columns: list[Column], frame: Any) -> np.ndarray:
    """The inputs for each row of a DataFrame with the same columns.

    A delivered model that `torch.save` wrote finds this by its module and name, so both must stay.
    """
    if not is_frame(frame):
        raise ValueError(f"encode takes a DataFrame, not {type(frame).__name__}")
    sheet = whole_frame(frame)
    if missing := [column.key for column in columns if column.key not in sheet.cells]:
        raise ValueError(f"the DataFrame lacks the column {missing[0]}")
    return _encoded(sheet, columns)
