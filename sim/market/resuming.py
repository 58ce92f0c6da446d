"""Taking up a stored run: from its checkpoint, or by playing its rounds again."""

from pathlib import Path

from ...agents.base import MarketError
from ...analysis.store.files import FolderError
from ...analysis.store.tables import widened
from ..scenario.scenario import Scenario
from .core import Core
from .following import Progress, replay
from .market import Market
from .records.checkpoints import with_objects
from .records.figures import Row
from .records.manifest import setting
from .records.stored import StoredRun


def taken_up(
    source: Scenario | Market, stored: StoredRun, progress: Progress | None, cache: Path | None
) -> tuple[Market, int]:
    """A market that can go on with the folder, and how many rounds the folder then holds.

    The folder is changed only once that market is known to be the one that wrote it.
    """
    rows = stored.rows_to_keep()
    if isinstance(source, Market):  # no folder holds the user's own objects
        market = source
        _play_again(market, stored, rows, progress)
    elif stored.can_go_on():
        checkpoint = with_objects(stored.checkpoint, stored.folder.path)
        market = Market(Core.resumed(source, checkpoint, rows, cache))
    else:
        market = Market(Core.started(source, cache))
        if rows or stored.checkpoint:
            market.core.logbook.warn(
                f"the folder was damaged, and is repaired by playing it again; the first "
                f"{len(rows)} rounds were whole"
            )
        _play_again(market, stored, rows, progress)
    _warn_of_the_unknown(market, stored)
    _trim(market, stored, len(rows))
    return market, len(rows)


def _play_again(
    market: Market, stored: StoredRun, rows: list[Row], progress: Progress | None
) -> None:
    market.core.world.require_same_training(stored.checkpoint)
    try:
        replay(market, rows, progress)
        _require_same_devices(market, stored, len(rows))
    except MarketError as error:
        if stored.can_go_on():
            raise
        raise FolderError(
            f"{stored.folder.path} is damaged, and cannot be repaired here: {error}. Restore it "
            "from a copy, or run into another folder"
        ) from error


def _require_same_devices(market: Market, stored: StoredRun, last: int) -> None:
    """The user's own variables are in no row of `rounds`, so compare the last round's."""
    logbook, table = market.core.logbook, stored.folder.tables["agents"]
    if not (market.round == last and logbook.latest_part and market.settings.log.variables):
        return
    if (logged := table.rows_of(last)) is None:
        return
    played = widened("agents", logbook.latest_part.tables(logbook.columns)["agents"], logged.schema)
    played, logged = played.cast(logged.schema).to_pandas(), logged.to_pandas()
    for name in logged:
        if not played[name].equals(logged[name]):
            raise MarketError(
                f"this market does not repeat the stored run: in round {last}, {name} differs"
            )


def _warn_of_the_unknown(market: Market, stored: StoredRun) -> None:
    scenario, warn = market.settings, market.core.logbook.warn
    versions = setting(scenario, "")["versions"]
    if stored.manifest.get("versions", versions) != versions:
        warn("the run was resumed with other package versions than it began with")
    own_data = scenario.training and not isinstance(scenario.training.dataset, str)
    if own_data and stored.checkpoint and not stored.fingerprints:
        warn("the folder is too old to tell whether the data set is still the same")


def _trim(market: Market, stored: StoredRun, kept: int) -> None:
    """Leave the folder as an unbroken run would have it after `kept` rounds."""
    folder, logbook = stored.folder, market.core.logbook
    folder.cut(kept)
    goes_on = market.running or market.round > kept
    if goes_on and kept % market.settings.log.every:
        folder.tables["agents"].cut(kept - 1)  # that round was logged only for being the last
    for name, table in folder.tables.items():
        if had := table.surviving_schema():
            logbook.add_columns({name: {each.name: each.type for each in had}})
