"""Reading a scenario from a file, a preset or a dictionary, with overrides."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...agents.base import unknown
from ..errors import ScenarioError, blame, warn
from ..limits import MOST_SCENARIO_BYTES
from ..presets import presets
from .merging import merge, nest
from .migrations import ignored_time_columns, migrated
from .scenario import Scenario
from .text import decode, parse_toml, require_shallow

ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def load_scenario(source: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A checked scenario. Raises `ScenarioError` on bad input.

    Args:
        source: A preset's name, a TOML file, a run's folder, a dictionary or a `Scenario`.
        overrides: Dotted keys with their values. A value may be an object, such as a mechanism.

    >>> sim.load_scenario("three_devices", {"curve.k": 2}).curve.k
    2.0
    """
    if isinstance(source, Scenario):
        if not overrides:
            return source
        base, origin, folder = source, source.origin, source.folder
    elif isinstance(source, Mapping):
        base, origin, folder = dict(source), "scenario", Path.cwd()
    else:
        with _remedy_for_copies(Path(source)):
            base, origin, folder = _read(os.fspath(source))
            return _changed(base, overrides or {}, origin, folder)
    return _changed(base, overrides or {}, origin, folder)


def holds_results(folder: Path) -> bool:
    """Whether this is a folder of results, of any kind."""
    from ...analysis.store.folder import Folder

    return Folder(folder).holds_run()


def _changed(base: Any, overrides: Mapping[str, Any], origin: str, folder: Path) -> Scenario:
    with blame(origin):
        require_shallow([base, dict(overrides)])
        document = merge(base, nest(overrides))
    return Scenario.build(document, origin, folder)


@contextmanager
def _remedy_for_copies(path: Path) -> Iterator[None]:
    """A fault in the scenario that a folder of results keeps may be damage, and not a mistake."""
    try:
        yield
    except ScenarioError as error:
        folder = path.parent if path.name == "scenario.toml" else path
        if not holds_results(folder):
            raise
        raise ScenarioError(
            f"{error}\nIf that folder is damaged, repair it by giving your own scenario file with "
            f"--out {folder} --resume."
        ) from error.__cause__


def _read(name: str) -> tuple[dict[str, Any], str, Path]:
    path, known = Path(name).expanduser(), presets()
    if name in known and not path.is_file():
        path, folder = known[name], Path.cwd()
    else:
        path = path / "scenario.toml" if (path / "scenario.toml").is_file() else path
        folder = path.absolute().parent
    if not path.is_file():
        preset = f", and it is an {unknown('preset', name, known)}" if name.isidentifier() else ""
        raise ScenarioError(f"{name}: there is no such file{preset}")
    with blame(name):
        if path.stat().st_size > MOST_SCENARIO_BYTES:
            raise ValueError(f"is over {MOST_SCENARIO_BYTES >> 20} MB; put long lists in a table")
        try:
            document = parse_toml(decode(path.read_bytes()))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"is not valid TOML: {error}") from None
    if not (path.name == "scenario.toml" and holds_results(folder)):
        return document, name, folder
    if ignored_time_columns(document):
        warn(
            f"{name}: a table's speed, latency and availability now always make the market keep "
            "time, so its clock_from_tables = false has no effect; rename such columns"
        )
    return migrated(document), name, folder
