"""A table with a row for each sample, as `training.dataset = { file = ..., label = ... }`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, model_validator

from ....agents.base import Integers, Settings, unknown
from ....federated.data.files import files_by_owner, files_in
from ....federated.data.repeats import count_repeats, has_few_values
from ....federated.data.samples import Columns, OneSet
from ...limits import MOST_TABLE_INPUTS
from .. import plugins
from ..components import validator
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
from .joining import joined
from .leaks import leak_in
from .names import lookalikes, tidy
from .reader import Expected, read_sheet, whole_frame
from .sheet import Sheet, key_for

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BY_FILE = "(file)"
"""Stands for the column of owners, where each file is one."""


def data_path(value: str | Path, folder: Path) -> Path:
    """Where a scenario in `folder` has its data."""
    path = (folder / Path(value).expanduser()).absolute()
    if not path.exists() and (folder / "manifest.json").exists() and Path(value).exists():
        return Path(value).absolute()  # a folder of results holds no data set
    return path


def are_paths(value: Any) -> bool:
    """Whether this is a list of files."""
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(each, str | Path) for each in value)


def is_frame(value: Any) -> bool:
    """Whether this is a pandas DataFrame."""
    import pandas as pd

    return isinstance(value, pd.DataFrame)


def _file(value: Any, folder: Path) -> Any:
    if plugins.is_placeholder(value):
        return plugins.find(value, folder)  # which says that it must be passed again
    if isinstance(value, str | Path):
        return data_path(value, folder)
    if are_paths(value):
        return tuple(data_path(each, folder) for each in value)
    if not is_frame(value):
        raise ValueError(f"must be a path, a list of paths or a DataFrame, not {value!r:.60}")
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class SampleTable(Settings):
    """Which column is what. All the others are inputs."""

    model_config = Settings.model_config | {"coerce_numbers_to_str": True}

    file: Annotated[Any, validator(_file)]
    label: str
    owner: str | None = None
    ignore: Names = ()
    categorical: Names = ()
    """Columns whose numbers are codes, and not amounts."""
    sheet: str | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The key that names each column."""
        return {key_for(name): key for name, key in self._named()}

    @property
    def has_many_files(self) -> bool:
        """Whether it is a list of files, or a folder."""
        return isinstance(self.file, tuple) or (isinstance(self.file, Path) and self.file.is_dir())

    @property
    def owner_column(self) -> str | None:
        """Of several files, each is an owner, unless a column says otherwise."""
        return BY_FILE if self.owner is None and self.has_many_files else self.owner

    def read(self) -> OneSet:
        """Encode the rows."""
        ignored = set(map(key_for, self.ignore))
        if not self.has_many_files:
            return _Reading(self._sheet(self.file, set()), self).samples()
        is_folder = isinstance(self.file, Path)
        files = files_in(self.file, TABLE_SUFFIXES) if is_folder else list(self.file)
        if self.owner is None or not files:
            files_by_owner(self.file, TABLE_SUFFIXES)  # which refuses two of one name, or none
        name = self.file.name if is_folder else f"the {len(files)} files"
        sheet = joined((self._sheet(each, ignored) for each in files), name, self.roles)
        self._require_columns(sheet, set())
        if self.owner is None:
            owners = {file.name: file.stem for file in files}
            sheet.cells[BY_FILE] = pa.chunked_array([list(map(owners.get, sheet.files))])
        if is_folder and (others := sorted(set(files_in(self.file)) - set(files))):
            skipped = (
                f"{name}: {listed([each.name for each in others])} is no table, and is not read"
            )
            sheet = replace(sheet, warnings=(*sheet.warnings, skipped))
        return _Reading(sheet, self).samples()

    def _sheet(self, source: Any, optional: set[str]) -> Sheet:
        ignored = set(map(key_for, self.ignore))
        sheet = read_sheet(source, Expected(self.roles, sheet=self.sheet, ignored=ignored))
        self._require_columns(sheet, optional)
        return sheet

    def _require_columns(self, sheet: Sheet, optional: set[str]) -> None:
        for column, key in self.roles.items():
            if column not in sheet.cells and column not in optional:
                has_any = self.roles.keys() & sheet.cells.keys()
                raise ValueError(
                    f"{key}: {sheet.name} has an {unknown('column', column, sheet.cells)}"
                    + ("" if has_any else "; the first row must be a header that names the columns")
                )

    def _named(self) -> list[tuple[str, str]]:
        return [
            (self.label, "label"),
            *([] if self.owner is None else [(self.owner, "owner")]),
            *((name, "ignore") for name in self.ignore),
            *((name, "categorical") for name in self.categorical),
        ]

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        for name, key in self._named():
            if (other := self.roles[key_for(name)]) != key:
                raise ValueError(f"the column {name} is given both as {key} and as {other}")
        return self


class _Reading:
    """Turns a sheet into samples, and keeps what the user should be told."""

    def __init__(self, sheet: Sheet, table: SampleTable) -> None:
        self._sheet, self._table = sheet, table
        self._notes: dict[str, str] = dict.fromkeys(sheet.cells, "left out, as ignore says")
        self._warnings = list(sheet.warnings)

    def samples(self) -> OneSet:
        label = key_for(self._table.label)
        self._leave_out_unlabelled(label)
        labels, classes = self._labels(label)
        names, owner = self._owners()
        columns = self._columns()
        content, is_coarse = self._content(columns, classes, labels)
        return OneSet(
            x=_encoded(self._sheet, columns),
            y=classes,
            labels=tuple(labels),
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

    def _labels(self, key: str) -> tuple[list[Any], Integers]:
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
        return labels, classes.astype(np.int64)

    def _owners(self) -> tuple[tuple[str, ...], Integers | None]:
        """The owners as they first appear, and each row's place among them."""
        if self._table.owner_column is None:
            return (), None
        key, sheet = key_for(self._table.owner_column), self._sheet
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
        roles, columns = self._table.roles, []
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
    """The inputs for each row of a DataFrame with the same columns."""
    if not is_frame(frame):
        raise ValueError(f"encode takes a DataFrame, not {type(frame).__name__}")
    sheet = whole_frame(frame)
    if missing := [column.key for column in columns if column.key not in sheet.cells]:
        raise ValueError(f"the DataFrame lacks the column {missing[0]}")
    return _encoded(sheet, columns)
