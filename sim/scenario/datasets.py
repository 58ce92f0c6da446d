"""What `training.dataset` may be, and reading it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...agents.base import unknown
from ...agents.random_streams import RandomStreams
from ..errors import blame
from . import plugins

if TYPE_CHECKING:
    from ...federated.data.samples import OneSet, Samples

DEFAULT_TASK = "classification"
_NEEDS_LABEL = 'a table needs its label named, as in {{ file = {file}, label = "outcome" }}'


@dataclass(frozen=True)
class OwnerList:
    """A data set's owners. It can stand in for data that is out of reach, and is not trained on."""

    names: tuple[str, ...] = ()
    column: str | None = None
    """The column that names the owners, in a table."""


def parse_dataset(value: Any, folder: Path) -> Any:
    """A built-in name, an absolute path, a table, a function that makes the data, or the data."""
    from ...federated.data.built_in import BUILT_IN
    from .tables.sample_table import TABLE_SUFFIXES, SampleTable, are_paths, data_path
    from .tables.samples import is_frame

    if plugins.is_import_path(value):
        return plugins.find(value, folder)
    if isinstance(value, int | float):
        raise ValueError(f"must be a name, a path or a table, not {value!r}")
    if isinstance(value, dict) and is_scenario_table(value):
        return SampleTable.model_validate(value, context={"folder": folder})
    if is_frame(value):
        raise ValueError(_NEEDS_LABEL.format(file="frame"))
    if are_paths(value):
        paths = tuple(data_path(each, folder) for each in value)
        if any(each.suffix.lower() in TABLE_SUFFIXES for each in paths):
            raise ValueError(_NEEDS_LABEL.format(file="[...]"))
        return paths
    if not isinstance(value, str | Path) or value in BUILT_IN:
        return value
    path = data_path(value, folder)
    if not path.exists() and str(value).isidentifier():
        raise ValueError(unknown("data set", value, BUILT_IN))
    if path.suffix.lower() in TABLE_SUFFIXES or _holds_only_tables(path):
        raise ValueError(_NEEDS_LABEL.format(file=f'"{value}"'))
    return path


def _holds_only_tables(path: Path) -> bool:
    from .tables.sample_table import TABLE_SUFFIXES

    kinds = {"folder" if each.is_dir() else each.suffix.lower() for each in path.glob("[!.]*")}
    return bool(kinds & set(TABLE_SUFFIXES)) and not kinds & {"folder", ".json", ".npz"}


def is_scenario_table(value: dict[Any, Any]) -> bool:
    """Whether a dictionary holds settings, and not arrays or a data set for each owner."""
    is_text = (isinstance(each, str) for each in value.values())
    return not value or any(is_text) or bool(value.keys() & {"file", "ignore", "categorical"})


def dump_dataset(value: Any) -> Any:
    """How a scenario writes it."""
    from .tables.sample_table import SampleTable, are_paths

    if are_paths(value):
        return list(map(str, value))
    if isinstance(value, SampleTable):
        table = {key: each for key, each in vars(value).items() if each is not None}
        return table | {"file": dump_dataset(value.file)}
    return str(value) if isinstance(value, str | Path) else plugins.import_path(value)


def samples_of(dataset: Any, seed: int, task: str = DEFAULT_TASK) -> "Samples":
    """The data. The run's `seed` draws the test set, unless the data set has its own."""
    source = source_of(dataset, seed, task)
    with blame("training.dataset"):
        return _split(source, RandomStreams(seed).key("test set"))


def source_of(dataset: Any, seed: int, task: str = DEFAULT_TASK) -> "Samples | OneSet":
    """The data as it is given. `seed` decides what a user's function draws at random."""
    from ...federated.data.built_in import data_folder
    from .tables.sample_table import SampleTable, are_paths

    file: Any = dataset.file if isinstance(dataset, SampleTable) else dataset
    with blame("training.dataset"):
        if not (isinstance(file, str | Path) or are_paths(file)):
            return _read(dataset, RandomStreams(seed).key("dataset"), task)
        version = data_folder() if isinstance(file, str) else _version(file)
        return _read_once(dataset, version, task)  # pyright: ignore[reportArgumentType]


def owners_of(dataset: Any, seed: int, task: str) -> OwnerList:
    """Whose its samples are. Unless that is known to be nobody, the data is read."""
    from .tables.sample_table import SampleTable

    if isinstance(dataset, OwnerList):
        return dataset
    column = owner_column(dataset)
    if isinstance(dataset, str) or (isinstance(dataset, SampleTable) and column is None):
        return OwnerList()
    owners = samples_of(dataset, seed, task).owners
    return OwnerList(owners.names if owners else (), column)


def owner_column(dataset: Any) -> str | None:
    """The column that the scenario says holds the owners."""
    from .tables.sample_table import SampleTable

    if isinstance(dataset, OwnerList):
        return dataset.column
    return dataset.owner_column if isinstance(dataset, SampleTable) else None


def _version(source: Path | tuple[Path, ...]) -> tuple[Any, ...]:
    """A copy can keep the time of its contents, but not that of its entry."""
    paths = source if isinstance(source, tuple) else (source,)
    files = (file for path in paths for file in (path, *sorted(path.rglob("*"))))
    statuses = ((file, file.stat()) for file in files if file.exists())
    return tuple(
        (file, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for file, each in statuses
    )


@lru_cache(maxsize=1)
def _read_once(dataset: Any, version: object, task: str) -> "Samples | OneSet":
    """The runs of a sweep mostly share their data, which nothing ever changes."""
    return _read(dataset, 0, task)


@lru_cache(maxsize=1)
def _split(source: "Samples | OneSet", seed: int) -> "Samples":
    return source.split(seed)


def _read(dataset: Any, seed: int, task: str) -> "Samples | OneSet":
    from ...federated.data.datasets import read_source
    from ...federated.tasks import TASKS
    from .tables.sample_table import SampleTable

    if isinstance(dataset, SampleTable):
        return dataset.read(TASKS[task].reader)
    return read_source(dataset, seed, TASKS[task].reader)
