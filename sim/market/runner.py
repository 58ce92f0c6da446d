"""Playing a scenario to its end, with each round on disk before the next begins."""

import os
import platform
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...analysis.store.folder import Folder, FolderError, RunFolder
from ...analysis.store.runs import Run, load_run
from ..scenario.comparing import differences
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.scenario import Scenario
from .market import Market

Progress = Callable[[dict[str, Any]], None]
_PACKAGES = ("fedmarket", "mesa", "numpy", "scipy", "pandas", "pyarrow")


def run(
    scenario: ScenarioLike,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Play a scenario, and return its tables.

    With `out`, each round is saved in that folder, which must be new or empty. With `resume`, a
    run that is already there goes on where it stopped. `progress` gets each row of `rounds`.
    """
    settings = load_scenario(scenario)
    if out is not None:
        play_into(settings, Path(out), resume, progress)
        return replace(load_run(out), _session={"scenario": settings})
    if resume:
        raise FolderError("resume needs out, the folder of the run")
    market = Market(settings)
    parts = list(_rounds(market, progress))
    tables = {
        name: pa.concat_tables(part[name].cast(schema) for part in parts if name in part)
        for name, schema in market._schemas.items()
    }
    result = Run.in_memory(settings.document(), _manifest(market) | {"status": "finished"}, tables)
    return replace(result, _session={"scenario": settings, "state": market._state()})


def play_into(
    scenario: Scenario,
    path: Path,
    resume: bool,
    progress: Progress | None = None,
    cache: Path | None = None,
) -> None:
    """`run` into a folder. Runs with the same `cache` folder share their calibration."""
    folder = RunFolder(path)
    resuming = resume and folder.holds_run()
    if not resuming:
        folder.require_vacant()
    # A new run's folder is made only after the market, so bad input leaves nothing behind.
    market = None if resuming else Market._open_with(scenario, None, [], cache)
    with folder.locked():
        if market is None:
            status = folder.manifest("run")["status"]
            require_same(scenario, folder, scenario.inputs())
            if status == "finished":
                return
            state = folder.rewind()
            market = Market._open_with(scenario, state, folder.rows(), cache)
            if folder.manifest()["versions"] != _manifest(market)["versions"]:
                market._warn("the run was resumed with other package versions than it began with")
        else:
            folder.require_vacant()
        try:
            folder.write_manifest(_manifest(market) | {"status": "running"})
            folder.prepare(scenario.to_toml(), scenario.inputs(), market._schemas)
            for tables in _rounds(market, None):
                folder.append(market.round, tables, market._state())
                if progress:
                    progress(market.history[-1])
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt | SystemExit)
            status = (
                {"status": "interrupted"} if stopped else {"status": "failed", "error": str(error)}
            )
            with suppress(OSError):  # on a full disk, the first error is the one to report
                folder.write_manifest(_manifest(market) | status)
            raise
        folder.write_manifest(_manifest(market) | {"status": "finished"})


def require_same(scenario: Scenario, folder: Folder, inputs: dict[str, bytes]) -> None:
    """Refuse to resume with other settings or input files, and show what differs."""
    file = folder.path / "scenario.toml"
    if not file.exists():
        return
    changes = differences(tomllib.loads(file.read_text(encoding="utf-8")), scenario)
    for name, content in inputs.items():
        copy = folder.path / "inputs" / name
        if copy.exists() and copy.read_bytes() != content:
            changes.append(f"{name}: differs from its copy, {copy}")
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:20])
        raise FolderError(
            f"{folder.path} was started with another scenario:{listed}\n"
            "Undo the change to resume, or run the changed scenario into another folder."
        )


def _rounds(market: Market, progress: Progress | None) -> Iterator[dict[str, pa.Table]]:
    while market.running:
        market.step()
        yield market._tables()
        if progress:
            progress(market.history[-1])


def _manifest(market: Market) -> dict[str, Any]:
    packages = _PACKAGES + (("torch",) if market.settings.training else ())
    return {
        "kind": "run",
        "versions": {"python": platform.python_version()} | {p: version(p) for p in packages},
        "hardware": {
            "training": market._world.source.hardware,
            "platform": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
        },
        "warnings": market.warnings,
    }
