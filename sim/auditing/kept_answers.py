"""A run keeps its latest audit's answers, so that a report need not work them out again.

They count only for the same rounds, files, measured regret, code and libraries. Any others, and any
that cannot be read or written, just mean that the audit is made anew. So does a plug-in, which may
read anything.
"""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from ...analysis.store.folder import FORMAT_VERSION
from ...analysis.store.runs import Run
from ...analysis.store.seals import digest, digest_of_files, read_json, write_json
from ..market.records.manifest import versions
from ..scenario.documents import names_plug_in
from .answers import Audit

_FILE = ".audit.json"
"""It is hidden, since it is no part of the results that a search's checksum covers."""
_INPUTS = "scenario.toml", "measured_regret.json", "state/checkpoint.npz", "inputs/*"


def keep_answers(run: Run, found: Audit) -> None:
    """In its folder, or else in the object."""
    if names_plug_in(run.scenario) or run.manifest.get("interventions"):
        return
    kept = {"of": _subject(run), "rows": found.answers(), "notes": found.notes}
    if not (file := _file(run)):
        run.held["answers"] = kept
        return
    with suppress(OSError):
        write_json(file, kept)


def kept_answers(run: Run) -> dict[str, Any] | None:
    """The `rows` of `Audit.answers` and the `notes`, if an audit would give the same again."""
    with suppress(ValueError, OSError):
        kept = read_json(file) if (file := _file(run)) else run.held.get("answers")
        if kept and kept.get("of") == _subject(run):
            return kept
    return None


def _file(run: Run) -> Path | None:
    """A folder of an older format is left as it is."""
    is_current = run.manifest.get("format_version") == FORMAT_VERSION
    return run.path / _FILE if run.path and is_current else None


def _subject(run: Run) -> str:
    """A digest of all that an audit depends on."""
    rounds = digest(pd.util.hash_pandas_object(run.rounds).to_numpy().tobytes())
    if run.path:
        files = (file for each in _INPUTS for file in run.path.glob(each) if file.is_file())
        stored = digest_of_files(run.path, files)
    else:
        stored = run.held.get("measured_regret")
    parts = _code(), versions(), rounds, stored
    return digest(json.dumps(parts).encode())


@cache
def _code() -> str:
    """A digest of fedmarket's source, which changes more often than its version number."""
    home = Path(__file__).parents[2]
    packages = "agents", "analysis", "federated", "sim"
    return digest_of_files(home, (it for name in packages for it in (home / name).rglob("*.py")))
