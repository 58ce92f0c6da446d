"""A run's folder on disk. docs/log.md describes the format.

Every file appears whole or not at all. A round writes its parts, the `rounds` part last, and then
its checkpoint. So whatever is in `rounds` is complete, and the checkpoint is never ahead of it.
"""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

FORMAT_VERSION = 1
TABLES = ("training", "agents", "rounds")
_CHECKPOINT = "state/checkpoint.npz"


class FolderError(ValueError):
    """A folder that cannot be read or written as asked. The message names the cause."""


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Write under a hidden name, which Parquet readers skip, and rename when done."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that no reader ever sees a part of it."""
    with whole_file(path) as file:
        file.write(content)


class Folder:
    """A folder of results with a manifest, which one process at a time may write."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def holds_run(self) -> bool:
        """Whether work was ever started here."""
        return (self.path / "manifest.json").is_file()

    def require_vacant(self) -> None:
        """Refuse a folder that holds anything."""
        if self.holds_run():
            raise FolderError(
                f"{self.path} already holds results, which are never overwritten; choose another "
                "folder, or resume"
            )
        if self.path.is_file() or any(self.path.glob("[!.]*")):
            raise FolderError(f"{self.path} exists and is not an empty folder; choose another")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other writers out. The lock ends with the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FolderError(f"another process is writing to {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def manifest(self, kind: str | None = None) -> dict[str, Any]:
        """The manifest, if this version can read the folder and it is of the kind asked for."""
        if not self.holds_run():
            raise FolderError(f"{self.path} is not a folder of results: it has no manifest.json")
        try:
            manifest = json.loads((self.path / "manifest.json").read_bytes())
            newer = manifest["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise FolderError(f"{self.path / 'manifest.json'} is damaged: {error!r}") from None
        if newer:
            raise FolderError(
                f"{self.path} has format_version {manifest['format_version']}, and this fedmarket "
                f"reads up to {FORMAT_VERSION}; upgrade fedmarket to open this newer folder"
            )
        if kind and manifest.get("kind") != kind:
            raise FolderError(f"{self.path} holds a {manifest.get('kind')}, not a {kind}")
        return manifest

    def write_manifest(self, entries: dict[str, Any]) -> None:
        """Replace the manifest."""
        text = json.dumps({"format_version": FORMAT_VERSION} | entries, indent=2)
        write_whole(self.path / "manifest.json", f"{text}\n".encode())

    def write_scenario(self, scenario: str, inputs: dict[str, bytes]) -> None:
        """Save the scenario, after the files that it names."""
        (self.path / "inputs").mkdir(exist_ok=True)
        for name, content in inputs.items():
            write_whole(self.path / "inputs" / name, content)
        write_whole(self.path / "scenario.toml", scenario.encode())


class RunFolder(Folder):
    """The folder of one run."""

    def prepare(
        self, scenario: str, inputs: dict[str, bytes], schemas: dict[str, pa.Schema]
    ) -> None:
        """Write what a run starts with. Each table gets an empty part, so that it always opens."""
        for name in ("state", *schemas):
            (self.path / name).mkdir(exist_ok=True)
        self.widen(schemas)
        self.write_scenario(scenario, inputs)

    def schemas(self) -> dict[str, pa.Schema]:
        """The columns of each table that has been started."""
        empty_parts = {name: self.path / name / "000000.parquet" for name in TABLES}
        started = {name: file for name, file in empty_parts.items() if file.exists()}
        return {name: self.read([file]).schema for name, file in started.items()}

    def widen(self, schemas: dict[str, pa.Schema]) -> None:
        """Give every part these columns. The empty part, whose columns readers go by, is last."""
        before = self.schemas()
        for name, schema in schemas.items():
            if name in before and before[name].names == schema.names:
                continue
            for number, file in self.parts(name).items():
                if number:
                    self.append(number, {name: widened(name, self.read([file]), schema)})
            self.append(0, {name: schema.empty_table()})

    def append(self, round_number: int, tables: dict[str, pa.Table]) -> None:
        """Save a round's parts."""
        for name in (name for name in TABLES if name in tables):
            table = tables[name]
            repeating = [each.name for each in table.schema if not pa.types.is_floating(each.type)]
            with whole_file(self.path / name / f"{round_number:06}.parquet") as file:
                pq.write_table(table, file, store_schema=False, use_dictionary=repeating)  # pyright: ignore[reportArgumentType]

    def write_state(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint, once its round's parts are saved."""
        arrays: dict[str, Any] = {}
        outline = json.dumps(_without_arrays(state, arrays))
        with whole_file(self.path / _CHECKPOINT) as file:
            np.savez(file, json=np.frombuffer(outline.encode(), dtype=np.uint8), **arrays)

    def state(self) -> dict[str, Any] | None:
        """The latest checkpoint, if a round was finished. Nothing is unpickled."""
        file = self.path / _CHECKPOINT
        if not file.exists():
            return None
        try:
            with np.load(file, allow_pickle=False) as arrays:

                def fill(table: dict[str, Any]) -> Any:
                    return arrays[table["$array"]] if "$array" in table else table

                return json.loads(arrays["json"].tobytes(), object_hook=fill)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise FolderError(f"{file} is damaged: {error!r}") from None

    def rewind(self) -> dict[str, Any] | None:
        """The latest checkpoint, after dropping the parts that are newer."""
        state = self.state()
        last = state["round"] if state else 0
        if lost := set(range(1, last + 1)) - set(self.parts("rounds")):
            raise FolderError(f"{self.path / 'rounds'} has lost round {min(lost)}")
        for table in reversed(TABLES):
            for number, file in self.parts(table).items():
                if number > last:
                    file.unlink()
        return state

    def parts(self, table: str) -> dict[int, Path]:
        """A table's files by round."""
        files = (self.path / table).glob("[0-9]" * 6 + ".parquet")
        return {int(file.stem): file for file in sorted(files)}

    def read(self, files: list[Path], columns: list[str] | None = None) -> pa.Table:
        """Some parts as one table."""
        try:
            return pq.read_table([str(file) for file in files], columns=columns, partitioning=None)  # pyright: ignore[reportArgumentType]
        except pa.ArrowInvalid as error:
            raise FolderError(f"{self.path} has a damaged table: {error}") from None

    def rows(self) -> list[dict[str, Any]]:
        """The rows of `rounds`."""
        files = list(self.parts("rounds").values())
        return self.read(files).to_pylist() if files else []


def widened(name: str, part: pa.Table, schema: pa.Schema) -> pa.Table:
    """A part with all its table's columns. Those it lacks are 0 in `rounds`, and else blank."""
    blank, had = 0.0 if name == "rounds" else None, set(part.column_names)

    def column(field: pa.Field) -> Any:
        if field.name in had:
            return part[field.name]
        return pa.repeat(pa.scalar(blank, field.type), len(part))

    return pa.table({field.name: column(field) for field in schema})


def _without_arrays(value: Any, arrays: dict[str, Any], path: str = "") -> Any:
    """The state with each array moved to `arrays`, and a reference left in its place."""
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}{''.join(each if each.isalnum() else '_' for each in path)}"
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, dict):
        return {key: _without_arrays(each, arrays, f"{path}/{key}") for key, each in value.items()}
    return value
