"""Running a search into its folder."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...agents.progress import Progress
from ...analysis.report.design import render_design
from ...analysis.store.designs import Design, load_design
from ...analysis.store.files import write_whole
from ...analysis.store.folder import Folder
from ..errors import RunsFailed, ScenarioError, warn
from ..scenario.documents import python_objects
from ..scenario.loading import ScenarioLike, load_scenario
from ..sweeps.players import player
from .goals import Goals
from .question import Effort, Question
from .search import Search, play_out
from .space import Space, base_of


def design(
    scenario: ScenarioLike,
    out: str | os.PathLike[str],
    *,
    over: Mapping[str, Any],
    maximise: str | Iterable[str] = (),
    minimise: str | Iterable[str] = (),
    subject_to: str | Iterable[str] = (),
    trials: int = 40,
    seeds: int = 3,
    fresh_seeds: int = 10,
    batch: int = 4,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> Design:
    """Search some keys for the best outcome of real play.

    One goal gives a winner, and two a Pareto front. A trial's figure is a mean over `seeds`. The
    figures to report are those on `fresh_seeds`.

    Args:
        scenario: A preset's name, a TOML file, a run's folder, a dictionary or a `Scenario`.
        out: The folder for the results, which must be new or empty.
        over: Dotted keys, each with a range `(low, high)` or a list of values.
        maximise: The column, or columns, of `rounds` of which more is better.
        minimise: Columns of which less is better.
        subject_to: Bounds on other columns' means, such as `"accuracy>=0.9"`.
        trials: The most settings that are tried, up to 2,000.
        seeds: How many seeds each is played with, from the scenario's on. One is enough where
            nothing is random.
        fresh_seeds: On how many further seeds the winners are scored, from 2.
        batch: How many trials are proposed at once. Raise it for over `batch × seeds` workers.
        workers: How many local processes play. By default, one for each core or GPU.
        scheduler: The address of a Dask scheduler, to play on a cluster.
        resume: Whether to go on with, extend or repair the work that is in `out`.
        progress: Gets how much is done, and of how much.

    >>> over, few = {"curve.k": [1, 2]}, {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> found = sim.design("three_devices", "runs/k", over=over, maximise="welfare", **few)
    >>> found.best["curve.k"].unique().tolist()
    [1]
    """
    base = base_of(scenario, {}, over)
    if base.sweep:
        warn("[sweep] is for fedmarket sweep; a search leaves it out")
        base = load_scenario(base, {"sweep": "none"})
    if not over:
        raise ScenarioError(
            "name a key to search over, as in mechanism.pot=1:500; to resume, give the keys and "
            "the goals again"
        )
    goals = Goals.of(maximise, minimise, subject_to)
    effort = Effort(trials, seeds, fresh_seeds, batch)
    folder = Folder(Path(out).absolute())
    folder.require_vacant(unless_resumed=resume)
    question = Question(Space(base, over), goals, effort, here=not scheduler)
    objects = python_objects([each.document() for each in question.scenarios])
    if objects and folder.holds_run():
        warn(
            f"the folder has no copy of {', '.join(objects)} to compare yours with; if you have "
            "changed that code, old and new trials will be mixed, so use another folder"
        )

    with ExitStack() as stack:
        play = player(stack, question.scenarios, trials * seeds, folder.path, scheduler, workers)
        stack.enter_context(folder.locked())
        folder.require_vacant(unless_resumed=resume)
        play_out([Search(question, folder.path)], play, progress)
        found = load_design(folder.path)
        write_whole(folder.path / "report.html", render_design(found).encode())
    if not (folder.path / "best.toml").exists():
        kind = RunsFailed if (found.runs["status"] == "failed").any() else ScenarioError
        raise kind(f"no trial can be judged: {'; '.join(found.warnings)}")
    for message in found.warnings:
        warn(message)
    return found
