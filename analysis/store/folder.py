"""A folder of results on disk. docs/reference/folders.md describes the format.

A round writes its tables, `rounds` last, and then its checkpoint. So whatever is in `rounds` is
complete, and the checkpoint is never ahead of it.
"""

import json
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from .checkpoint import checkpoints_outline, read_checkpoint, write_checkpoint
from .files import DamageError, FolderError, naming, write_whole
from .seals import digest, digest_of_files, read_json, write_json
from .tables import Seals, TableFolder

FORMAT_VERSION = 3
_FIRST_SEALED = 3
TABLES = ("training", "agents", "servers", "rounds")
_CHECKPOINT = "state/checkpoint.npz"
_NOT_RESULTS = (".html", ".png", ".pyc")
_ENTRIES = {
    "run": ("versions", "warnings"),
    "sweep": ("keys",),
    "reproduction": ("settings",),
    "search": ("question", "points", "warnings", "versions"),
    "tournament": ("rules", "entrants", "worlds", "warnings"),
    "consortium": ("training", "warnings"),
}
_SIGNS_OF_WORK = {
    "run": _CHECKPOINT,
    "sweep": "cell-000-seed-*/manifest.json",
    "search": "trial-000-seed-*/manifest.json",
    "tournament": "entrant-00/world-*/manifest.json",
    "consortium": "parts/*/seed-*/scores.npz",
}


class Folder:
    """A folder of results with a manifest, which one process at a time may write."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def holds_run(self) -> bool:
        """Whether work was ever started here, even if the manifest has been lost since."""
        return any(self.path.glob("manifest.json")) or self._kind_by_its_files() is not None

    def require_vacant(self, unless_resumed: bool = False) -> None:
        """Refuse a folder that holds anything, except work that is to be resumed."""
        if self.holds_run():
            if unless_resumed:
                return
            raise FolderError(
                f"{self.path} already holds results, which are never overwritten; choose another "
                "folder, or resume"
            )
        if self.path.is_file() or any(self.path.glob("[!.]*")):
            raise FolderError(f"{self.path} exists and is not an empty folder; choose another")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other writers out. The lock ends with the process."""
        with naming(self.path):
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
        file = self.path / "manifest.json"
        if not self.holds_run():
            raise FolderError(f"{self.path} is not a folder of results: it has no manifest.json")
        try:
            manifest = json.loads(file.read_bytes())
            newer = manifest["format_version"] > FORMAT_VERSION
            if not newer:
                manifest = read_json(file, is_sealed(manifest))
                _require_entries(manifest)
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            likely = "run" if (self.path / "rounds").is_dir() else self._kind_by_its_files()
            self._require_kind(kind, likely or kind or "")
            if isinstance(error, DamageError):
                raise
            raise DamageError(f"{file} is missing or damaged ({error!r})") from None
        if newer:
            raise FolderError(
                f"{self.path} has format_version {manifest['format_version']}, and this fedmarket "
                f"reads up to {FORMAT_VERSION}; upgrade fedmarket to open this newer folder"
            )
        self._require_kind(kind, manifest["kind"])
        return manifest

    def write_manifest(self, entries: dict[str, Any]) -> None:
        """Replace the manifest."""
        write_json(self.path / "manifest.json", {"format_version": FORMAT_VERSION} | entries)

    def digest_of_contents(self) -> str:
        """A digest of all the results in the folder and beneath it, but for its own manifest."""
        found = (each for each in self.path.rglob("[!.]*") if each.suffix not in _NOT_RESULTS)
        own = self.path / "manifest.json"
        return digest_of_files(self.path, (it for it in found if it.is_file() and it != own))

    def scenario(self) -> dict[str, Any]:
        """The contents of `scenario.toml`."""
        file = self.path / "scenario.toml"
        try:
            document = tomllib.loads(file.read_text(encoding="utf-8"))
            needed = {"rounds", "devices", "servers" if "servers" in document else "mechanism"}
            if missing := needed - document.keys():
                raise ValueError(f"it has no {min(missing)}")
        except (ValueError, FileNotFoundError) as error:
            raise DamageError(f"{file} is missing or damaged ({error})") from None
        return document

    def write_scenario(self, scenario: str, inputs: dict[str, bytes]) -> None:
        """Save the scenario, after the files that it names."""
        with naming(self.path):
            (self.path / "inputs").mkdir(exist_ok=True)
        for name, content in inputs.items():
            write_whole(self.path / "inputs" / name, content)
        write_whole(self.path / "scenario.toml", scenario.encode())

    def digests_of_copies(self, names: Iterable[str]) -> dict[str, str]:
        """The checksums of those of these inputs that the folder has."""
        copies = {name: self.path / "inputs" / name for name in names}
        return {name: digest(file.read_bytes()) for name, file in copies.items() if file.exists()}

    def _kind_by_its_files(self) -> str | None:
        found = (kind for kind, sign in _SIGNS_OF_WORK.items() if any(self.path.glob(sign)))
        return next(found, None)

    def _require_kind(self, wanted: str | None, found: str) -> None:
        if wanted and found != wanted:
            raise FolderError(f"{self.path} holds a {found}, not a {wanted}; choose another folder")


class RunFolder(Folder):
    """The folder of one run."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.tables = {name: TableFolder(path / name) for name in TABLES}
        self.checkpoint_file = path / _CHECKPOINT

    def set_columns(self, schemas: dict[str, pa.Schema]) -> None:
        """Begin the tables, so that they always open, or give them more columns."""
        for name, schema in schemas.items():
            self.tables[name].set_columns(schema)

    def append(self, rounds: dict[int, dict[str, pa.Table]]) -> None:
        """Save the rows of some rounds, which go by round and then by table."""
        for name in TABLES:
            self.tables[name].append({at: it[name] for at, it in rounds.items() if name in it})

    def cut(self, last: int) -> None:
        """Drop the rounds after `last`, in an order that leaves a sound folder at every step."""
        if self.outline().get("round", 0) > last:
            self.checkpoint_file.unlink()
        for name in reversed(TABLES):
            self.tables[name].cut(last)

    def write_state(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint, once its round is saved. It vouches for the tables' files."""
        seals = {
            name: np.array([(first, *seal) for first, seal in table.seals.items()], np.int64)
            for name, table in self.tables.items()
        }
        with naming(self.path):
            self.checkpoint_file.parent.mkdir(exist_ok=True)
        write_checkpoint(self.checkpoint_file, state | {"seals": seals})

    def state(self) -> dict[str, Any]:
        """The latest checkpoint."""
        if not self.checkpoint_file.exists():
            raise DamageError(f"{self.checkpoint_file} is missing")
        return read_checkpoint(self.checkpoint_file)

    def outline(self) -> dict[str, Any]:
        """The checkpoint without its arrays. It is empty if there is none that can be read."""
        with suppress(DamageError, FileNotFoundError):
            return checkpoints_outline(self.checkpoint_file)
        return {}

    def scenario_as_played(self, outline: dict[str, Any]) -> dict[str, Any]:
        """The checkpoint's copy of the scenario, which has a checksum. Failing that, the file."""
        if not (sealed := scenario_in(outline)):
            return self.scenario()
        with suppress(DamageError):
            # Where the data lies is for the file to say, since a cluster played with a copy.
            if _rules(written := self.scenario()) == _rules(sealed):
                return written | {"rounds": sealed["rounds"]}
        return sealed

    def require_sound_copies(self) -> None:
        """Refuse to load a scenario or inputs that are not those with which the run was played."""
        outline, written = self.outline(), self.scenario()
        sealed = outline.get("origins", {}).get("inputs", {})
        found = self.digests_of_copies(sealed)
        changed = [Path("inputs", name) for name in sealed if found.get(name) != sealed[name]]
        if _rules(written) != _rules(scenario_in(outline) or written):
            changed.append(Path("scenario.toml"))
        if changed:
            raise DamageError(
                f"{self.path / changed[0]} is not the file that the run was played with"
            )


def scenario_in(state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's copy of the scenario. In format 1 it is empty."""
    return tomllib.loads(state["origins"]["scenario"]) if "origins" in state else {}


def is_sealed(manifest: dict[str, Any]) -> bool:
    """Whether the folder is of a format whose small files carry their checksums."""
    return manifest["format_version"] >= _FIRST_SEALED


def has_ended(manifest: dict[str, Any]) -> bool:
    """Whether the work came to its end, with or without failed runs."""
    return manifest["status"] in ("finished", "failed")


def _rules(scenario: dict[str, Any]) -> dict[str, Any]:
    """A scenario without what may be edited: its length, and where its data lies."""
    return scenario | {"rounds": 0, "training": scenario.get("training", {}) | {"dataset": ""}}


def seals_in(state: dict[str, Any], table: str) -> Seals:
    """What a checkpoint knows of a table's parts. In format 1, that is nothing."""
    rows = state["seals"][table].tolist() if table in state.get("seals", ()) else []
    return {first: (last, checksum) for first, last, checksum in rows}


def logged_rounds(table: str, scenario: dict[str, Any], claims: dict[int, float]) -> list[int]:
    """Which rounds a table must hold, given each played round's `total_claimed`."""
    if table == "agents":
        every = scenario.get("log", {}).get("every", 1)
        return [number for number in claims if number % every == 0 or number == scenario["rounds"]]
    if table == "training":
        logs = scenario.get("training", {}).get("log_accuracy")
        return [number for number, claimed in claims.items() if logs and claimed > 0]
    return [] if table == "servers" and "servers" not in scenario else list(claims)


def _require_entries(manifest: dict[str, Any]) -> None:
    if missing := {"status", *_ENTRIES[manifest["kind"]]} - manifest.keys():
        raise KeyError(min(missing))
