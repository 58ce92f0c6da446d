"""Going on with a stored sweep, which may now have more rounds, seeds, values or cells."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...analysis.store.files import DamageError
from ...analysis.store.folder import Folder, RunFolder
from ...analysis.store.frames import read_table
from ..environments.fingerprints import Fingerprints, require_same_fingerprints
from ..market.records.migrations import is_outdated
from ..market.records.stored import StoredRun, refuse_changes
from ..market.resuming import require_same_rounds
from .cells import Cell, fingerprints_of
from .jobs import Job


def run_name(number: int, seed: int) -> str:
    """The folder of one cell and seed."""
    return f"cell-{number:03}-seed-{seed}"


def numbered_cells(folder: Folder, cells: list[Cell]) -> list[str]:
    """The cells' labels by number. A stored cell keeps its number, and new ones come after."""
    stored, labels = _stored_cells(folder), dict.fromkeys(cell.label for cell in cells)
    gone = [label for label in stored if label not in labels]
    refuse_changes(folder.path, [f"the cell {label}: is no longer asked for" for label in gone])
    return list(dict.fromkeys([*stored, *labels]))


def require_seeds(folder: Folder, seeds: range) -> None:
    """Refuse to drop a seed that has been played. For all else, each run speaks for itself."""
    endings = (each.name.rpartition("-seed-")[2] for each in folder.path.glob("cell-*-seed-*"))
    gone = sorted({int(each) for each in endings if each.isdecimal()}.difference(seeds))
    refuse_changes(folder.path, [f"the seed {seed}: is no longer asked for" for seed in gone])


def is_finished(home: Path, job: Job, fingerprints: Fingerprints) -> bool:
    """Whether a run needs no more work. One that was stored with other settings is refused."""
    own = RunFolder(home / job.name)
    if not own.holds_run():
        return False
    stored = StoredRun(own, scenario := job.seeded())
    stored.require_same()
    if stored.fingerprints and stored.fingerprints != fingerprints:  # those of the first seed
        require_same_fingerprints(stored.fingerprints, fingerprints_of(scenario))
    return stored.is_finished()


def require_todays_rules(home: Path, jobs: Iterable[Job]) -> None:
    """Refuse to set new runs beside those of an earlier release, if these would now differ."""
    for job in jobs:
        own = RunFolder(home / job.name)
        if is_outdated(own.outline()):
            stored = StoredRun(own, job.seeded())
            stored.require_same()
            require_same_rounds(stored)


def _stored_cells(folder: Folder) -> list[str]:
    """From the manifest. In format 1, or if that is lost, the summary tells."""
    with suppress(DamageError, KeyError):
        return folder.manifest("sweep")["cells"]
    with suppress(ValueError, OSError):
        summary = read_table(folder.path / "summary.parquet", sealed=False)
        numbers = summary["run"].str.split("-").str[1].astype(int)
        return summary.groupby(numbers)["cell"].first().tolist()
    return []
