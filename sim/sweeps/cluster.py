"""Playing a sweep's runs on a Dask cluster that shares no files with this machine."""

import hashlib
import io
import shutil
import tempfile
import threading
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from ...analysis.store.folder import RunFolder, write_whole
from .jobs import Job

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


def play_on_cluster(jobs: Sequence[Job], client: Any) -> Iterator[tuple[Job, str]]:
    """Each job and its error, as they finish. Dask plays a lost worker's run again elsewhere."""
    from distributed import as_completed

    token, data, pending = uuid.uuid4().hex, {}, {}
    for job in jobs:
        dataset = job.document.get("training", {}).get("dataset", "")
        if dataset not in data:
            # As a task's result, the data is sent once, and outlives the worker that held it.
            path = Path(dataset)
            data[dataset] = (
                client.submit(bytes, _pack(path), pure=False) if path.is_absolute() else None
            )
        pending[client.submit(_play, job, data[dataset], token, pure=False)] = job
    for future in as_completed(list(pending), loop=client.loop):
        job = pending.pop(future)
        try:
            error, packed = future.result()
        except Exception as lost:
            error, packed = f"the cluster could not play it: {lost!r}", None
        future.release()
        if packed:
            _keep(job, packed)
        yield job, error


def _play(job: Job, dataset: bytes | None, token: str) -> tuple[str, bytes | None]:
    """On a worker: the run's error, and its folder if it got as far as having one."""
    from distributed import get_worker

    home, document = Path(get_worker().local_directory, f"fedmarket-{token}"), job.document
    with _one_run_at_a_time, tempfile.TemporaryDirectory() as scratch:
        if dataset is not None:
            named = document["training"]["dataset"]
            place = home / hashlib.blake2b(named.encode(), digest_size=8).hexdigest()
            if not place.exists():
                zipfile.ZipFile(io.BytesIO(dataset)).extractall(place)
            document = document | {
                "training": document["training"] | {"dataset": str(place / "data")}
            }
        path = Path(scratch, "run")
        error = replace(job, path=path, document=document).play(home / "calibration")
        return error, _pack(path) if path.exists() else None


def _pack(path: Path) -> bytes:
    """A file or a folder as a zip archive, in which it is called `data`."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for file in [path, *path.rglob("*")] if path.is_dir() else [path]:
            archive.write(file, Path("data", file.relative_to(path)))
    return buffer.getvalue()


def _keep(job: Job, packed: bytes) -> None:
    """Put a worker's folder in its place in one step. It replaces an unfinished run."""
    with tempfile.TemporaryDirectory(prefix=".", dir=job.path.parent) as scratch:
        zipfile.ZipFile(io.BytesIO(packed)).extractall(scratch)
        arrived = Path(scratch, "data")
        if job.path.exists() and RunFolder(arrived).manifest()["status"] != "finished":
            return
        write_whole(arrived / "scenario.toml", tomli_w.dumps(job.document).encode())
        if job.path.exists():
            shutil.move(job.path, Path(scratch, "unfinished"))
        arrived.rename(job.path)
