"""Writing a market's rounds to a folder."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...analysis.store.files import FolderError
from ...analysis.store.folder import RunFolder
from ..environments.fingerprints import require_same_data
from ..scenario.scenario import Scenario
from .core import Core
from .market import Market
from .records.checkpoints import Checkpoint, files_of, for_disk
from .records.manifest import hardware_history, manifest, setting
from .records.parts import Part
from .records.stored import StoredRun, origins
from .replay import Progress, new_rounds
from .resuming import taken_up


def play_into(
    source: Scenario | Market,
    path: Path,
    resume: bool,
    progress: Progress | None = None,
    cache: Path | None = None,
    pause: float = 0.0,
) -> None:
    """`run` into a folder.

    Runs with the same `cache` folder share their calibration, and any training that is the same.
    Rounds are saved together until `pause` seconds have passed, so a killed process loses those.
    """
    folder = RunFolder(path)
    if resume and folder.holds_run():
        with folder.locked():
            scenario = source.settings if isinstance(source, Market) else source
            _resume(source, StoredRun(folder, scenario), progress, cache, pause)
        return
    folder.require_vacant()
    # The folder is made only after the market, so bad input leaves nothing behind.
    market = source if isinstance(source, Market) else Market(Core.started(source, cache))
    market.core.require_closed("run the market")
    market.core.logbook.require_parts_after(0)
    with folder.locked():
        folder.require_vacant()
        Writer(market, folder).play(0, None, progress, pause)


def _resume(
    source: Scenario | Market,
    stored: StoredRun,
    progress: Progress | None,
    cache: Path | None,
    pause: float,
) -> None:
    stored.require_same()
    if isinstance(source, Scenario) and stored.interventions:
        first = stored.interventions[0]
        raise FolderError(
            f"{stored.folder.path} does not follow from its scenario alone: in round "
            f"{first['round']}, {first['what']}. To resume it, make the Market as before, and give "
            "that to run"
        )
    if isinstance(source, Scenario) and stored.is_finished():
        require_same_data(stored.fingerprints, source)
        return
    market, logged = taken_up(source, stored, progress, cache)
    trained_on = _hardware_so_far(market, stored, logged)
    if stored.checkpoint.get("round") == logged and not stored.is_outdated:
        checkpoint = stored.checkpoint | {"warnings": list(market.warnings)}
    elif market.round == logged > 0:
        checkpoint = for_disk(market.core.checkpoint())
    else:
        checkpoint = None
    Writer(market, stored.folder, trained_on).play(logged, checkpoint, progress, pause)


def _hardware_so_far(market: Market, stored: StoredRun, logged: int) -> str:
    """Where the folder's rounds were trained, with those to come. A move gets a warning."""
    now = market.core.state.source.hardware
    earlier = stored.manifest["hardware"]["training"] if stored.manifest and logged else now
    history = hardware_history(earlier, now) if logged < market.settings.rounds else earlier
    if history != earlier:
        market.core.logbook.warn(
            f"the run trained on {earlier}, and goes on from round {logged + 1} on {now}, so "
            "playing it again on either gives other numbers"
        )
    return history


class Writer:
    """Keeps a folder up with a market. What describes a round is saved before the round is."""

    def __init__(self, market: Market, folder: RunFolder, trained_on: str = "") -> None:
        self._market, self._core, self._folder = market, market.core, folder
        self._scenario, self._trained_on = self._core.scenario, trained_on
        self._setting = setting(self._scenario, self._core.state.source, self._trained_on)
        self._columns = dict(self._core.logbook.columns)
        self._interventions = 0
        self._files: dict[str, bytes] = {}
        """The plug-ins of the objects that were set from Python."""

    def play(
        self, logged: int, checkpoint: Checkpoint | None, progress: Progress | None, pause: float
    ) -> None:
        """Save the rounds after `logged`, and say in the manifest how the run ended.

        `checkpoint` is that of round `logged`. It is saved again, to vouch for the folder as it is.
        """
        try:
            self._write_manifest("running")
            self._folder.set_columns(self._core.logbook.schemas)
            self._save_scenario()
            if checkpoint:
                self._folder.write_state(checkpoint | {"origins": self._origins})
            self._keep_up(new_rounds(self._market, logged, progress), pause)
        except BaseException as error:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                if isinstance(error, KeyboardInterrupt | SystemExit):
                    self._write_manifest("interrupted")
                else:
                    self._write_manifest("failed", error=str(error))
            raise
        self._write_manifest("finished")

    def _keep_up(self, played: Iterator[list[Part]], pause: float) -> None:
        """Save rounds as they come, or after `pause` seconds. An error loses none that is whole."""
        core, waiting, due = self._core, [], time.monotonic() + pause
        try:
            for parts in played:
                waiting += parts
                if time.monotonic() >= due:
                    parts, waiting = waiting, []
                    self._save(parts)
                    due = time.monotonic() + pause
        finally:
            if waiting and waiting[-1].round == core.round and not core.is_open:
                self._save(waiting)

    def _save(self, parts: list[Part]) -> None:
        logbook, checkpoint = self._core.logbook, self._core.checkpoint()
        self._save_inputs(dict(files_of(checkpoint["objects"])))
        if len(logbook.interventions) != self._interventions:
            self._write_manifest("running")
        if logbook.columns != self._columns:
            self._folder.set_columns(logbook.schemas)
            self._columns = dict(logbook.columns)
        self._folder.append({part.round: part.tables(logbook.columns) for part in parts})
        self._folder.write_state(for_disk(checkpoint) | {"origins": self._origins})

    def _save_inputs(self, files: dict[str, bytes]) -> None:
        scenario = self._core.scenario
        if scenario is not self._scenario or files != self._files:
            self._setting = setting(scenario, self._core.state.source, self._trained_on)
            self._scenario, self._files = scenario, files
            self._save_scenario()

    def _save_scenario(self) -> None:
        toml, inputs = self._scenario.to_toml(), self._scenario.inputs()
        self._folder.write_scenario(toml, self._files | inputs)
        self._origins = origins(toml, inputs)

    def _write_manifest(self, status: str, **more: Any) -> None:
        self._folder.write_manifest(manifest(self._setting, self._core.logbook, status) | more)
        self._interventions = len(self._core.logbook.interventions)
