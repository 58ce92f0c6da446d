"""Writing a market's rounds to a folder, and taking up a run that is already there."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...analysis.store.folder import Folder, FolderError, RunFolder
from ..scenario.comparing import differences
from ..scenario.scenario import Scenario
from .core import Core
from .following import Progress, new_rounds, replay
from .market import Market
from .records.checkpoints import files_of, for_disk, with_objects
from .records.manifest import manifest, setting
from .records.parts import Part


def play_into(
    source: Scenario | Market,
    path: Path,
    resume: bool,
    progress: Progress | None = None,
    cache: Path | None = None,
) -> None:
    """`run` into a folder. Runs with the same `cache` folder share their calibration."""
    folder = RunFolder(path)
    if resume and folder.holds_run():
        with folder.locked():
            if market := _taken_up(source, folder, cache):
                Writer(market, folder).play(len(folder.parts("rounds").keys() - {0}), progress)
        return
    folder.require_vacant()
    # The folder is made only after the market, so bad input leaves nothing behind.
    market = source if isinstance(source, Market) else Market(Core.started(source, cache))
    market.core.require_closed("run the market")
    market.core.logbook.parts_after(0)
    with folder.locked():
        folder.require_vacant()
        Writer(market, folder).play(0, progress)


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


def _taken_up(source: Scenario | Market, folder: RunFolder, cache: Path | None) -> Market | None:
    """The market after the folder's last round, or None if the run is finished."""
    stored = folder.manifest("run")
    scenario = source.settings if isinstance(source, Market) else source
    require_same(scenario, folder, scenario.inputs())
    if isinstance(source, Scenario) and stored.get("interventions"):
        first = stored["interventions"][0]
        raise FolderError(
            f"{folder.path} does not follow from its scenario alone: in round {first['round']}, "
            f"{first['what']}. To resume it, make the Market as before, and give that to run"
        )
    if isinstance(source, Scenario) and stored["status"] == "finished":
        return None
    checkpoint = folder.rewind()
    if isinstance(source, Market):
        replay(market := source, folder.rows())  # no folder holds the user's own objects
        if (
            stored["status"] == "finished"
            and market.round == len(folder.rows())
            and not market.running
        ):
            return None
    elif checkpoint:
        checkpoint = with_objects(checkpoint, folder.path)
        market = Market(Core.resumed(scenario, checkpoint, folder.rows(), cache))
    else:
        market = Market(Core.started(scenario, cache))
    logbook, schemas = market.core.logbook, folder.schemas().items()
    logbook.add_columns({table: {each.name: each.type for each in had} for table, had in schemas})
    if stored["versions"] != setting(scenario, "")["versions"]:
        logbook.warn("the run was resumed with other package versions than it began with")
    return market


class Writer:
    """Keeps a folder up with a market. What describes a round is saved before the round is."""

    def __init__(self, market: Market, folder: RunFolder) -> None:
        self._market, self._core, self._folder = market, market.core, folder
        self._scenario = self._core.scenario
        self._setting = setting(self._scenario, self._core.world.source.hardware)
        self._columns = dict(self._core.logbook.columns)
        self._interventions = 0
        self._files: dict[str, bytes] = {}
        """The plug-ins of the objects that were set from Python."""

    def play(self, logged: int, progress: Progress | None) -> None:
        """Save the rounds after `logged`, and say in the manifest how the run ended."""
        scenario = self._scenario
        try:
            self._write_manifest("running")
            self._folder.prepare(scenario.to_toml(), scenario.inputs(), self._core.logbook.schemas)
            for parts in new_rounds(self._market, logged, progress):
                self._save(parts)
        except BaseException as error:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                if isinstance(error, KeyboardInterrupt | SystemExit):
                    self._write_manifest("interrupted")
                else:
                    self._write_manifest("failed", error=str(error))
            raise
        self._write_manifest("finished")

    def _save(self, parts: list[Part]) -> None:
        logbook, checkpoint = self._core.logbook, self._core.checkpoint()
        self._save_inputs(dict(files_of(checkpoint["objects"])))
        if len(logbook.interventions) != self._interventions:
            self._write_manifest("running")
        if logbook.columns != self._columns:
            self._folder.widen(logbook.schemas)
            self._columns = dict(logbook.columns)
        for part in parts:
            self._folder.append(part.round, part.tables(logbook.columns))
        self._folder.write_state(for_disk(checkpoint))

    def _save_inputs(self, files: dict[str, bytes]) -> None:
        scenario = self._core.scenario
        if scenario is not self._scenario or files != self._files:
            self._folder.write_scenario(scenario.to_toml(), files | scenario.inputs())
            self._setting = setting(scenario, self._core.world.source.hardware)
            self._scenario, self._files = scenario, files

    def _write_manifest(self, status: str, **more: Any) -> None:
        self._folder.write_manifest(manifest(self._setting, self._core.logbook, status) | more)
        self._interventions = len(self._core.logbook.interventions)
