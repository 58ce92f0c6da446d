"""A consortium's folder. docs/reference/consortium.md describes it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from ...analysis.store.consortia import FILES
from ...analysis.store.files import DamageError, FolderError
from ...analysis.store.folder import Folder
from ...analysis.store.frames import write_table
from ...analysis.store.seals import digest
from ...federated.hardware import name_of
from ...federated.metrics import title_of
from ..environments.remarks import notes_on
from ..market.records.manifest import versions
from ..scenario.comparing import changed_keys
from ..scenario.documents import python_objects
from ..scenario.families import MODEL
from .question import Question

_HEAD = """\
# A market of the consortium's owners, to copy and to change. Play it with fedmarket run.
# The cost of a row, the server's payoff_scale and the mechanism are placeholders: state your own.

"""


class Record:
    """Writes the folder, which must be locked."""

    def __init__(self, folder: Folder, question: Question, warnings: Sequence[str]) -> None:
        """Refuses a folder whose coalitions were trained in another way."""
        self._folder, self._question, self.warnings, stored = folder, question, list(warnings), {}
        with suppress(DamageError):  # parts are filed by their digest, so none can be mistaken
            stored = folder.manifest("consortium") if folder.holds_run() else {}
        if changes := changed_keys(stored.get("training", question.training), question.training):
            listed = "".join(f"\n  {change}" for change in changes)
            raise FolderError(
                f"{folder.path} was trained in another way:{listed}\n"
                "Undo the change to resume, or choose another folder."
            )
        self._written: str = stored.get("scenario", "")

    def begin(self, is_kept: bool) -> None:
        """Save the scenario, unless the user has edited it, and take away any earlier answer."""
        path, scenario = self._folder.path, self._question.scenario
        text, file = _HEAD + scenario.to_toml(), path / "scenario.toml"
        found = digest(file.read_bytes()) if file.exists() else self._written
        if is_ours := found in (self._written, digest(text.encode())):
            self._written = digest(text.encode())
        else:
            self.warnings.append("scenario.toml was edited, so it is left as it is")
        if is_kept and (objects := python_objects(scenario.document())):
            self.warnings.append(
                f"scenario.toml names {', '.join(objects)}, which only your Python session has; "
                "give that again to play it"
            )
        self.save("running")
        if is_ours:
            self._folder.write_scenario(text, scenario.inputs())
        for name in *FILES.values(), "report.html":
            (path / name).unlink(missing_ok=True)

    def finish(self, tables: dict[str, pd.DataFrame], **entries: Any) -> None:
        """Save the answer, with more entries for the manifest."""
        for name, table in tables.items():
            write_table(self._folder.path / FILES[name], table)
        self.save("finished", **entries)

    def save(self, status: str, **more: Any) -> None:
        """Write the manifest."""
        question, trainer = self._question, self._question.first.trainer
        self._folder.write_manifest(
            {
                "kind": "consortium",
                "status": status,
                "training": question.training,
                "scenario": self._written,
                "seeds": question.effort.seeds,
                "coalitions": question.effort.coalitions,
                "communication_rounds": question.first.rounds,
                "metric": title_of(trainer.settings.metric),
                "model": MODEL.name(trainer.settings.model),
                "why_metric": question.why_metric,
                "own_test_set": not trainer.samples.is_drawn,
                "common_test": question.first.has_common_test,
                "data": notes_on(trainer),
                "hardware": name_of(trainer.learner.hardware),
                "versions": versions("torch"),
                "warnings": self.warnings,
            }
            | more
        )
