"""A table with a row for each sample, as `training.dataset = { file = ..., label = ... }`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import BeforeValidator, model_validator

from ....agents.base import Settings, unknown
from ....federated.data.files import files_by_owner, files_in
from ....federated.data.samples import OneSet
from ....federated.data.targets import CLASSES, Classes
from .. import plugins
from ..families import validator
from .columns import listed
from .joining import joined
from .reader import Expected, read_sheet
from .samples import BY_FILE, Reading, is_frame
from .sheet import Sheet, key_for

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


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
        """The column that names owners. Of several files, each is an owner if there is none."""
        return BY_FILE if self.owner is None and self.has_many_files else self.owner

    def read(self, reader: Classes = CLASSES) -> OneSet:
        """Encode the rows, with the label as this kind of target."""
        if not reader.column:
            raise ValueError(
                "next_token needs passages of tokens, and no table; name a function that reads the "
                "text, and returns what your model's tokenizer makes of it"
            )
        ignored = set(map(key_for, self.ignore))
        if not self.has_many_files:
            return self._samples(self._sheet(self.file, set()), reader)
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
        return self._samples(sheet, reader)

    def _samples(self, sheet: Sheet, reader: Classes) -> OneSet:
        return Reading(sheet, self.label, self.owner_column, self.roles).samples(reader)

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
