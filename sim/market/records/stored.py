"""A run's folder as a resume finds it: what it began with, and how far it can be trusted."""

from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

from ....analysis.store.files import DamageError, FolderError
from ....analysis.store.folder import (
    FORMAT_VERSION,
    RunFolder,
    logged_rounds,
    scenario_in,
    seals_in,
)
from ....analysis.store.seals import digest, digests_of
from ...engine.columns import Row
from ...environments.fingerprints import fingerprints_in, without_data_paths
from ...scenario.comparing import differences
from ...scenario.scenario import Scenario
from .checkpoints import Checkpoint
from .migrations import is_outdated


def origins(toml: str, inputs: dict[str, bytes]) -> dict[str, Any]:
    """What a checkpoint keeps of its scenario, since the folder's own copies can be edited."""
    return {"scenario": toml, "inputs": digests_of(inputs)}


def refuse_changes(folder: object, changes: list[str]) -> None:
    """Refuse to resume if there are any differences, and show them."""
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:20])
        raise FolderError(
            f"{folder} was started with another scenario:{listed}\n"
            "Undo the change to resume, or run the changed scenario into another folder. If the "
            "folder's own copy is damaged, give your own scenario file, with --out and --resume."
        )


class StoredRun:
    """Looks at a folder, and changes nothing. The checkpoint is the witness for all the rest."""

    def __init__(self, folder: RunFolder, scenario: Scenario) -> None:
        """`scenario` is the one with which the run is to go on."""
        self.folder, self.scenario = folder, scenario
        self.manifest: dict[str, Any] = {}
        self.checkpoint: Checkpoint = {}
        self.document: dict[str, Any] = {}
        """Each of these three is empty if its file is lost or damaged."""
        with suppress(DamageError):
            self.manifest = folder.manifest("run")
        with suppress(DamageError):
            self.checkpoint = folder.state()
        with suppress(DamageError):
            self.document = folder.scenario()
        self._damaged_parts = self._check_tables()

    @property
    def interventions(self) -> list[dict[str, Any]]:
        """What Python did to the stored rounds."""
        return self.manifest.get("interventions") or self.checkpoint.get("interventions", [])

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release played it, whose rounds may come out otherwise today."""
        if self.checkpoint:
            return is_outdated(self.checkpoint)
        return self.manifest.get("format_version", FORMAT_VERSION) < FORMAT_VERSION

    @property
    def fingerprints(self) -> dict[str, str]:
        """Digests of the data set and the network that were trained on, if comparable."""
        return {} if self.is_outdated else fingerprints_in(self.checkpoint)

    def require_same(self) -> None:
        """Refuse other settings or input files. `rounds` may be any from those played on."""
        sealed, scenario = self.checkpoint.get("origins"), self.scenario
        inputs = scenario.inputs()
        digests = sealed["inputs"] if sealed else self.folder.digests_of_copies(inputs)
        began = self._began | {"rounds": scenario.rounds}
        changes = differences(began, scenario) if self._began else []
        if scenario.rounds < min(self.last_played, self._began.get("rounds", self.last_played)):
            played = self.last_played
            changes.append(f"rounds: is now {scenario.rounds}, but {played} were played")
        if fingerprints_in(self.checkpoint):
            changes = without_data_paths(changes)
        for name, content in inputs.items():
            if name in digests and digests[name] != digest(content):
                changes.append(f"{name}: differs from the file that the run began with")
        refuse_changes(self.folder.path, changes)

    def is_finished(self) -> bool:
        """Whether all of the scenario is here, with nothing to repair."""
        scenario, inputs = self.scenario, self.scenario.inputs()
        return (
            self.manifest.get("status") == "finished"
            and self.checkpoint.get("round") == scenario.rounds == self._whole_rounds
            and bool(self.document)
            and not differences(self.document, scenario)
            and self.folder.digests_of_copies(inputs) == digests_of(inputs)
            and self._tables_open()
        )

    def can_go_on(self) -> bool:
        """Whether the checkpoint is sound, and so are all the rounds before it."""
        return (
            bool(self.checkpoint and self._began) and self._whole_rounds >= self.checkpoint["round"]
        )

    def rows_to_keep(self) -> list[Row]:
        """The rows of `rounds` up to the checkpoint, or else up to the first damage."""
        if self.checkpoint:
            return self._rows[: min(self._whole_rounds, self.checkpoint["round"])]
        stopped_before_first_checkpoint = self._whole_rounds == 1
        return [] if stopped_before_first_checkpoint else self._rows[: self._whole_rounds]

    @cached_property
    def sound_rows(self) -> dict[int, Row]:
        """The rows of `rounds` that survive, by round, beyond any hole too."""
        return {row["round"]: row for row in self.folder.tables["rounds"].sound_rows()}

    @cached_property
    def last_played(self) -> int:
        """The last finished round of which the checkpoint tells, or else any sound file."""
        if self.checkpoint:
            return self.checkpoint["round"]
        tables = self.folder.tables.values()
        last = max((last for table in tables for last, _ in table.seals.values()), default=0)
        return last if last > 1 else 0  # a run can stop just before its first checkpoint

    @cached_property
    def _began(self) -> dict[str, Any]:
        """The scenario that wrote the stored rounds. In format 1 only its file can tell."""
        return scenario_in(self.checkpoint) or self.document

    def _check_tables(self) -> list[int]:
        """Seal the sound parts, and return the first round of each of the others."""
        until = self.checkpoint.get("round", 0)
        return [
            first
            for name, table in self.folder.tables.items()
            for first in table.check(seals_in(self.checkpoint, name), until)
        ]

    @cached_property
    def _rows(self) -> list[Row]:
        """`rounds`, as far as it has no hole and no damaged part."""
        first_hole = next(number for number in count(1) if number not in self.sound_rows)
        end = min([first_hole, *self._damaged_parts])
        return [self.sound_rows[number] for number in range(1, end)]

    @cached_property
    def _whole_rounds(self) -> int:
        """How many rounds, from the first on, every table has."""
        whole = len(self._rows)
        claims = {row["round"]: row["total_claimed"] for row in self._rows}
        ending = self._began | {"rounds": self.scenario.rounds}
        for name, table in self.folder.tables.items():
            spans = (range(first, last + 1) for first, (last, _) in table.seals.items())
            lost = set(logged_rounds(name, ending, claims)).difference(*spans)
            whole = min([whole, *(number - 1 for number in lost)])
        return whole

    def _tables_open(self) -> bool:
        for table in self.folder.tables.values():
            try:
                if table.seals and table.schema() != table.surviving_schema():
                    return False
            except DamageError:
                return False
        return True
