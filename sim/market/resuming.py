"""Taking up a stored run: from its checkpoint, or by playing its rounds again."""

import warnings
from pathlib import Path

from ...agents.base import MarketError
from ...analysis.store.files import FolderError
from ...analysis.store.tables import widened
from ..environments.fingerprints import require_same_fingerprints
from ..errors import MarketWarning
from ..scenario.scenario import Scenario
from .core import Core
from .market import Market
from .records.checkpoints import with_objects
from .records.manifest import setting
from .records.stored import StoredRun
from .replay import Progress, agree, replay

_ROUNDING = 1e-9
"""Another release may add up in another order."""


def taken_up(
    source: Scenario | Market, stored: StoredRun, progress: Progress | None, cache: Path | None
) -> tuple[Market, int]:
    """A market that can go on with the folder, and how many rounds the folder then holds.

    The folder is changed only once that market is known to be the one that wrote it.
    """
    rows = stored.rows_to_keep()
    if isinstance(source, Market):  # no folder holds the user's own objects
        market = source
        _play_again(market, stored, stored.last_played, progress)
        market.core.logbook.require_parts_after(len(rows))
    elif stored.can_go_on() and not stored.is_outdated:
        checkpoint = with_objects(stored.checkpoint, stored.folder.path)
        of_servers = stored.folder.tables["servers"].sound_rows() if source.servers else []
        market = Market(Core.resumed(source, checkpoint, rows, cache, list(of_servers)))
    else:
        market = _repairing(source, stored, len(rows), progress, cache)
    _warn_of_the_unknown(market, stored)
    _trim(market, stored, len(rows))
    return market, len(rows)


def require_same_rounds(stored: StoredRun) -> None:
    """Refuse to add to an earlier release's run, unless today's code plays its rounds alike."""
    if stored.is_outdated and stored.last_played:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MarketWarning)
            _play_again(Market(Core.started(stored.scenario)), stored, stored.last_played, None)


def _repairing(
    scenario: Scenario, stored: StoredRun, whole: int, progress: Progress | None, cache: Path | None
) -> Market:
    """A market that repeats all that survives, and can still give the rounds after `whole`."""
    market = Market(Core.started(scenario, cache))
    _play_again(market, stored, stored.last_played, progress)
    if market.round - whole > len(market.core.logbook.parts):  # too many to hold
        market = Market(Core.started(scenario, cache))
        _play_again(market, stored, whole, progress)
    if stored.last_played and not stored.can_go_on():
        market.core.logbook.warn(
            "the folder lacked a part of its log or its state, and is repaired by playing it "
            f"again; its tables are written anew from round {whole + 1}"
        )
    return market


def _play_again(market: Market, stored: StoredRun, until: int, progress: Progress | None) -> None:
    """Play so many rounds, and compare each with whatever the folder still has of it."""
    require_same_fingerprints(stored.fingerprints, market.core.state.source.fingerprints)
    market.core.require_closed("run the market")
    # The user's own variables, and some that were corrected, are in no row of `rounds`.
    compares_last = stored.is_outdated or market.settings.log.variables
    rounding = _ROUNDING if stored.is_outdated else 0.0
    try:
        for number in range(1, until + 1):
            row = stored.sound_rows.get(number)
            replay(market, row or {"round": number}, rounding)
            if row is None or (number == until and compares_last):
                _require_same_devices(market, stored, number, rounding)
            if progress:
                progress(market.history[number - 1])
    except MarketError as error:
        if stored.is_outdated:
            raise FolderError(
                f"{stored.folder.path} was played by an earlier release, and cannot go on, since "
                f"{error}. It still opens as it is. Play its scenario.toml into another folder"
            ) from error
        if stored.can_go_on():
            raise
        raise FolderError(
            f"{stored.folder.path} is damaged, and cannot be repaired here: {error}. Restore it "
            "from a copy, or run into another folder"
        ) from error


def _require_same_devices(market: Market, stored: StoredRun, number: int, rounding: float) -> None:
    logbook, logged = market.core.logbook, stored.folder.tables["agents"].rows_of(number)
    if market.round != number or not logbook.latest_part or logged is None:
        return
    played = widened("agents", logbook.latest_part.tables(logbook.columns)["agents"], logged.schema)
    played, logged = played.cast(logged.schema).to_pandas(), logged.to_pandas()
    for name in logged:
        if not (played[name].equals(logged[name]) or agree(played[name], logged[name], rounding)):
            raise MarketError(
                f"this market does not repeat the stored run: in round {number}, {name} differs"
            )


def _warn_of_the_unknown(market: Market, stored: StoredRun) -> None:
    scenario, warn = market.settings, market.core.logbook.warn
    versions = setting(scenario, market.core.state.source)["versions"]
    if not stored.manifest:
        warn("the manifest was lost, so the package versions of the earlier rounds are unknown")
    elif stored.manifest["versions"] != versions:
        warn("the run was resumed with other package versions than it began with")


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
