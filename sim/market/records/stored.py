"""A run's folder as a resume finds it: what it began with, and how far it can be trusted."""

import hashlib
import tomllib
from contextlib import suppress
from functools import cached_property
from typing import Any

from ....analysis.store.files import DamageError, FolderError
from ....analysis.store.folder import RunFolder, logged_rounds, seals_in
from ...scenario.comparing import differences
from ...scenario.scenario import Scenario
from .checkpoints import Checkpoint
from .figures import Row


def origins(toml: str, inputs: dict[str, bytes]) -> dict[str, Any]:
    """What a checkpoint keeps of its scenario, since the folder's own copies can be edited."""
    return {"scenario": toml, "inputs": {name: _digest(each) for name, each in inputs.items()}}


def refuse_changes(folder: object, changes: list[str]) -> None:
    """Refuse to resume if there are any differences, and show them."""
    if changes:
        listed = "".join(f"\n  {change}" for change in changes[:20])
        raise FolderError(
            f"{folder} was started with another scenario:{listed}\n"
            "Undo the change to resume, or run the changed scenario into another folder."
        )


def changes_but_more_rounds(stored: dict[str, Any], scenario: Scenario) -> list[str]:
    """The differences that stand in the way of going on."""
    extends = isinstance(stored.get("rounds"), int) and stored["rounds"] < scenario.rounds
    return differences(stored | {"rounds": scenario.rounds} if extends else stored, scenario)


class StoredRun:
    """Looks at a folder, and changes nothing. The checkpoint is the witness for all the rest."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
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

    @property
    def interventions(self) -> list[dict[str, Any]]:
        """What Python did to the stored rounds."""
        return self.manifest.get("interventions") or self.checkpoint.get("interventions", [])

    @property
    def fingerprints(self) -> dict[str, str]:
        """Those of the data set and the network that were trained on, if they are known."""
        return self.checkpoint.get("source", {}).get("fingerprints", {})

    def require_same(self, scenario: Scenario) -> None:
        """Refuse other settings or input files, save for more rounds."""
        sealed = self.checkpoint.get("origins")
        digests = sealed["inputs"] if sealed else self._digests_of_copies(scenario)
        changes = changes_but_more_rounds(self._began, scenario) if self._began else []
        if self.fingerprints:  # the data itself is compared, so its file may have moved
            changes = [each for each in changes if not each.startswith("training.dataset:")]
        for name, content in scenario.inputs().items():
            if name in digests and digests[name] != _digest(content):
                changes.append(f"{name}: differs from the file that the run began with")
        refuse_changes(self.folder.path, changes)

    def is_finished(self, scenario: Scenario) -> bool:
        """Whether all of a scenario is here, with nothing to repair."""
        return (
            self.manifest.get("status") == "finished"
            and self.checkpoint.get("round") == scenario.rounds == self._whole_rounds
            and bool(self.document)
            and not differences(self.document, scenario)
            and self._digests_of_copies(scenario) == origins("", scenario.inputs())["inputs"]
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
    def _began(self) -> dict[str, Any]:
        """The scenario that wrote the stored rounds. In format 1 only its file can tell."""
        sealed = self.checkpoint.get("origins")
        return tomllib.loads(sealed["scenario"]) if sealed else self.document

    @cached_property
    def _damaged_parts(self) -> list[int]:
        """The first round of each. Asking also seals the sound ones."""
        until = self.checkpoint.get("round", 0)
        return [
            first
            for name, table in self.folder.tables.items()
            for first in table.check(seals_in(self.checkpoint, name), until)
        ]

    @cached_property
    def _rows(self) -> list[Row]:
        """`rounds`, as far as it has no hole and no damaged part."""
        limit = min(self._damaged_parts, default=None)
        rows = self.folder.tables["rounds"].leading_rows()
        return rows if limit is None else rows[: limit - 1]

    @cached_property
    def _whole_rounds(self) -> int:
        """How many rounds, from the first on, every table has."""
        whole = len(self._rows)
        claims = {row["round"]: row["total_claimed"] for row in self._rows}
        for name, table in self.folder.tables.items():
            spans = (range(first, last + 1) for first, (last, _) in table.seals.items())
            lost = set(logged_rounds(name, self._began or {"rounds": 0}, claims)).difference(*spans)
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

    def _digests_of_copies(self, scenario: Scenario) -> dict[str, str]:
        copies = {name: self.folder.path / "inputs" / name for name in scenario.inputs()}
        return {name: _digest(file.read_bytes()) for name, file in copies.items() if file.exists()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
