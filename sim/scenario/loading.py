"""Reading a scenario from a file, a preset or a dictionary, with overrides."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...agents.base import unknown
from ..errors import ScenarioError, blame
from ..limits import MOST_SCENARIO_BYTES
from ..presets import presets
from .merging import merge, nest
from .scenario import Scenario
from .text import decode

ScenarioLike = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def load_scenario(source: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A checked scenario from a TOML file, a preset's name, a dictionary or another scenario.

    `overrides` maps dotted keys to values, as in `{"devices.phones.cost": 0.01}`. A value may be
    an object of your own, such as a mechanism. Raises `ScenarioError` on bad input.
    """
    if isinstance(source, Scenario):
        if not overrides:
            return source
        base, origin, folder = source, source.origin, source.folder
    elif isinstance(source, Mapping):
        base, origin, folder = dict(source), "scenario", Path.cwd()
    else:
        base, origin, folder = _read(os.fspath(source))
    with blame(origin):
        document = merge(base, nest(overrides or {}))
    return Scenario.build(document, origin, folder)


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
            return tomllib.loads(decode(path.read_bytes())), name, folder
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"is not valid TOML: {error}") from None
