"""Playing a scenario or a market to its end."""

import os
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ...analysis.store.files import FolderError
from ...analysis.store.runs import Run, load_run
from ..engine.lifecycle import saved
from ..scenario.loading import ScenarioLike, load_scenario
from .core import Core
from .market import Market
from .records.manifest import manifest, setting
from .records.parts import Part
from .replay import Progress, new_rounds
from .saving import play_into


def run(
    scenario: ScenarioLike | Market,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Play a scenario or a market to its end, and return its tables.

    Args:
        scenario: Whatever `load_scenario` takes, or a `Market` that you made.
        out: A new or empty folder, in which each round is saved. By default, none.
        resume: Whether a run in `out` goes on where it stopped, also to more `rounds`.
        progress: Gets each row of `rounds`.

    >>> sim.run("three_devices").agents["contribution"].tail(3).tolist()
    [0.0, 0.0, 400.0]
    """
    source = scenario if isinstance(scenario, Market) else load_scenario(scenario)
    if out is None:
        if resume:
            raise FolderError("resume needs out, the folder of the run")
        return _in_memory(source if isinstance(source, Market) else Market(source), progress)
    play_into(source, Path(out), resume, progress)
    if not isinstance(source, Market):
        return replace(load_run(out), held={"scenario": source})
    held = {"scenario": source.settings, "objects": saved(source.core.state)["objects"]}
    return replace(load_run(out), held=held)


def _in_memory(market: Market, progress: Progress | None) -> Run:
    played = [part for parts in new_rounds(market, 0, progress) for part in parts]
    return run_of(market.core, played)


def run_of(core: Core, played: list[Part]) -> Run:
    """A run that is never saved, from a market's core and the log's part for each round."""
    by_round = [part.tables(core.logbook.columns) for part in played]
    tables = {
        name: pa.concat_tables(
            [schema.empty_table(), *(each[name].cast(schema) for each in by_round if name in each)]
        )
        for name, schema in core.logbook.schemas.items()
    }
    described = manifest(setting(core.scenario, core.state.source), core.logbook, "finished")
    held = {"scenario": core.scenario, "checkpoint": core.checkpoint() if played else None}
    return replace(Run.in_memory(core.scenario.document(), described, tables), held=held)
