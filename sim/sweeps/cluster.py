"""Playing a sweep's runs on a Dask cluster that shares no files with this machine."""

import hashlib
import io
import os
import shutil
import socket
import tempfile
import threading
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import tomli_w

from ...analysis.store.files import naming, write_whole
from .jobs import Job

Seats = dict[str, tuple[int, int]]
"""By a worker's address: its place among those that see the same GPUs, and their number."""

_PACKED = "data"
_one_run_at_a_time = threading.Lock()
"""torch's thread settings belong to the process, so a worker's threads take turns."""


def connect(address: str) -> Any:
    """A client of the scheduler."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            '--scheduler needs Dask; from the checkout, pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None


class Cluster:
    """Plays runs there, and brings their folders `home`."""

    def __init__(self, client: Any, home: Path) -> None:
        self._client, self._home, self._token = client, home, uuid.uuid4().hex
        self._data: dict[str, Any] = {}

    def play(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, str]]:
        """Each job and its error, as they finish. Dask plays a lost worker's run again elsewhere.

        When a run keeps ending its worker, Dask also gives up on those that were queued behind it.
        So each that it gives up on gets a last try, with the cluster to itself.
        """
        from distributed import KilledWorker

        suspects = []
        for job, ending in self._submitted(jobs):
            if isinstance(ending, KilledWorker):
                suspects.append(job)
            else:
                yield job, _in_words(ending)
        for suspect in suspects:
            self._data.clear()  # Dask may have given up on that too
            for job, ending in self._submitted([suspect]):
                yield job, _in_words(ending)

    def _submitted(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, str | Exception]]:
        """Each job with its own error or "", or else with the cluster's."""
        from distributed import as_completed

        client, home, pending = self._client, self._home, {}
        seats = seats_of(client.run(_sees_gpus, on_error="ignore"))
        for job in jobs:
            so_far = _pack(home / job.name) if (home / job.name).exists() else None
            data = {path: self._sent(path) for path in _data_paths(job.document)}
            pending[client.submit(_play, job, data, so_far, self._token, seats, pure=False)] = job
        for future in as_completed(list(pending), loop=client.loop):
            job = pending.pop(future)
            try:
                ending, packed = future.result()
            except Exception as lost:
                ending, packed = lost, None
            future.release()
            if packed and not (ending and (home / job.name).exists()):
                _keep(job, home / job.name, packed)
            yield job, ending

    def _sent(self, dataset: str) -> Any:
        """A file's data as a task's result, which is sent once and outlives its worker."""
        if dataset not in self._data:
            self._data[dataset] = self._client.submit(bytes, _pack(Path(dataset)), pure=False)
        return self._data[dataset]


def _in_words(ending: str | Exception) -> str:
    return ending if isinstance(ending, str) else f"the cluster could not play it: {ending!r}"


def _sees_gpus() -> tuple[str, str | None]:
    """On a worker: what it has in common with the others that see the same GPUs."""
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")


def seats_of(seen: dict[str, Any]) -> Seats:
    """From each worker's address and the GPUs that it sees."""
    alike: dict[Any, list[str]] = {}
    for address in sorted(seen):
        alike.setdefault(seen[address], []).append(address)
    return {each: (at, len(all_)) for all_ in alike.values() for at, each in enumerate(all_)}


def _play(
    job: Job, data: dict[str, bytes], so_far: bytes | None, token: str, seats: Seats
) -> tuple[str, bytes | None]:
    """On a worker: the run's error, and its folder if it got as far as having one."""
    from distributed import get_worker

    home, document = Path(get_worker().local_directory, f"fedmarket-{token}"), job.document
    with _one_run_at_a_time, tempfile.TemporaryDirectory() as scratch:
        if "training" in document:
            from ...federated.hardware import take_a_card

            take_a_card(*seats.get(get_worker().address, (0, 1)))
        if data:
            document = _with_data_at(document, [_copy(home, *each) for each in data.items()])
        path = Path(scratch, _PACKED)
        if so_far:
            _unpack(so_far, Path(scratch))
            _write_scenario(document, path)  # the client has compared them, and paths differ here
        error = replace(job, name=_PACKED, document=document).play(
            path.parent, home / "calibration"
        )
        return error, _pack(path) if path.exists() else None


def _copy(home: Path, path: str, packed: bytes) -> str:
    """Where a worker has a file or a folder of the client's. It keeps its name: an owner's."""
    place = home / hashlib.blake2b(path.encode(), digest_size=8).hexdigest()
    copy = place / PureWindowsPath(path).name  # which knows both kinds of slash
    if not copy.exists():
        _unpack(packed, place)
        (place / _PACKED).rename(copy)
    return str(copy)


def _named_data(document: dict[str, Any]) -> Any:
    dataset = document.get("training", {}).get("dataset")
    return dataset.get("file") if isinstance(dataset, dict) else dataset


def _data_paths(document: dict[str, Any]) -> list[str]:
    """The data set's files or folder, if it has any."""
    named = _named_data(document)
    names = named if isinstance(named, list) else [named]
    return [each for each in names if isinstance(each, str) and Path(each).is_absolute()]


def _with_data_at(document: dict[str, Any], paths: list[str]) -> dict[str, Any]:
    dataset = document["training"]["dataset"]
    named = paths if isinstance(_named_data(document), list) else paths[0]
    moved = dataset | {"file": named} if isinstance(dataset, dict) else named
    return document | {"training": document["training"] | {"dataset": moved}}


def _pack(path: Path) -> bytes:
    """A file or a folder as a zip archive, under a fixed name."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for file in [path, *path.rglob("*")] if path.is_dir() else [path]:
            archive.write(file, Path(_PACKED, file.relative_to(path)))
    return buffer.getvalue()


def _unpack(packed: bytes, folder: Path) -> None:
    with naming(folder):
        zipfile.ZipFile(io.BytesIO(packed)).extractall(folder)


def _write_scenario(document: dict[str, Any], folder: Path) -> None:
    write_whole(folder / "scenario.toml", tomli_w.dumps(document).encode())


def _keep(job: Job, path: Path, packed: bytes) -> None:
    """Put a worker's folder in its place, which may hold an earlier state of the run."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        _unpack(packed, Path(scratch))
        _write_scenario(job.document, arrived := Path(scratch, _PACKED))
        if path.exists():
            shutil.move(path, Path(scratch, "earlier"))
        arrived.rename(path)
