"""Running a tournament into its folder: one search for each entrant in each world."""

import os
import warnings
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path
from typing import Any

from ...agents.progress import Progress
from ...analysis.metrics.standings import EXPLOITS
from ...analysis.store.files import FolderError
from ...analysis.store.folder import Folder
from ...analysis.store.leagues import League
from ..errors import MarketWarning, ScenarioError, warn
from ..limits import MOST_SWEEP_RUNS
from ..scenario.loading import load_scenario
from ..searches.goals import Goals
from ..searches.question import Effort, Question
from ..searches.search import Search, play_out
from ..searches.space import Space
from ..sweeps.players import player
from .entrants import Entrant, named
from .lineup import Lineup
from .scoring import Refusals, save_league

_BATCH = 2
"""Many searches share the workers, so each can afford to look at its results often."""


def tournament(
    mechanisms: Any,
    out: str | os.PathLike[str],
    *,
    worlds: Any = (),
    only: bool = False,
    only_worlds: bool = False,
    maximise: str | None = None,
    trials: int | None = None,
    seeds: int | None = None,
    fresh_seeds: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> League:
    """Tune every mechanism in every world, and rank them on fresh seeds.

    Args:
        mechanisms: A list, or a dictionary by name. They join the built-in ones. Each is a name,
            a table, a class or an object. A parameter that you give is not tuned.
        out: The folder for the results, which must be new or empty.
        worlds: Scenarios, as a list or a dictionary by name. They join the standard ones.
        only: Whether the built-in mechanisms stay out.
        only_worlds: Whether the standard worlds stay out.
        maximise: The column to tune for and rank by, of which more is better. By default `welfare`.
        trials: How many settings each entrant tries in each world. By default 12.
        seeds: How many seeds a trial is played with. By default 3.
        fresh_seeds: On how many further seeds an entrant is scored, from 2. By default 8.
        seed: The first seed of every world. By default 0.
        workers: How many local processes play. By default, one for each core or GPU.
        scheduler: The address of a Dask scheduler, to play on a cluster.
        resume: Whether a stored tournament goes on by its own rules, and takes in what is new.
        progress: Gets how much is done, and of how much.

    >>> only = {"worlds": ["three_devices"], "only": True, "only_worlds": True}
    >>> few = {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> league = sim.tournament(["local", "equal_share"], "runs/league", **only, **few)
    >>> sorted(set(league.table["entrant"]))
    ['equal_share', 'local']
    """
    folder = Folder(Path(out).absolute())
    folder.require_vacant(unless_resumed=resume)
    asked = {"maximise": maximise, "trials": trials, "seeds": seeds, "fresh_seeds": fresh_seeds}
    with ExitStack() as stack:
        if is_stored := folder.holds_run():
            stack.enter_context(folder.locked())
        lineup = Lineup.opened(folder, asked | {"seed": seed})
        stored = len(lineup.entrants), len(lineup.worlds)
        lineup.enter(named(mechanisms), only)
        lineup.add_worlds(named(worlds), only_worlds)
        searches, refusals = _searches(lineup, here=not scheduler)
        _require_a_game_each(lineup, refusals, *stored)
        _warn_of_uncopied(lineup.entrants[: stored[0]])
        scenarios = [each for search in searches for each in search.question.scenarios]
        runs = sum(search.planned for search in searches)
        play = player(stack, scenarios, max(runs, 1), folder.path, scheduler, workers)
        if not is_stored:  # bad input leaves no folder behind
            stack.enter_context(folder.locked())
            folder.require_vacant()
        lineup.save("running")
        lineup.save_copies()
        try:
            play_out(searches, play, progress)
        except BaseException:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                lineup.save("interrupted")
            raise
        league = save_league(lineup, refusals)
    for message in league.warnings:
        warn(message)
    return league


def _searches(lineup: Lineup, here: bool) -> tuple[list[Search], Refusals]:
    """The searches that are still to be played, and those that cannot be."""
    rules, home = lineup.rules, lineup.folder.path
    goals = Goals.of(maximise=str(rules["maximise"]))
    effort = Effort(rules["trials"], rules["seeds"], rules["fresh_seeds"], _BATCH)
    runs = effort.trials * effort.seeds + effort.fresh_seeds
    if (runs := runs * len(lineup.entrants) * len(lineup.worlds)) > MOST_SWEEP_RUNS:
        raise ScenarioError(
            f"the tournament has up to {runs:,} runs; the limit is {MOST_SWEEP_RUNS:,}"
        )
    searches, refusals = [], {}
    for at, there in product(range(len(lineup.entrants)), range(len(lineup.worlds))):
        if _is_finished(Folder(home / (name := lineup.search_name(at, there)))):
            continue
        entrant, world = lineup.entrant(at), lineup.world(there)
        try:
            mechanism, ranges = entrant.tuned(*world.scales)
            space = Space(load_scenario(world.scenario, {"mechanism": mechanism}), ranges)
            with warnings.catch_warnings():  # the page lists them, by entrant and world
                warnings.simplefilter("ignore", MarketWarning)
                question = Question(space, goals, effort, here, is_for_league=True)
        except ValueError as error:
            if Folder(home / name).holds_run():  # it has played there, and must not lose that
                raise ScenarioError(
                    f"{entrant.name} cannot go on in {world.name}: {error}"
                ) from error
            refusals[at, there] = str(error)
        else:
            searches.append(Search(question, home, name, also_audited=EXPLOITS))
    return searches, refusals


def _is_finished(search: Folder) -> bool:
    """Whether it ended well, and every file is still as it was then. Any other is resumed."""
    with suppress(FolderError):
        manifest = search.manifest("search")
        return "contents" in manifest and manifest["contents"] == search.digest_of_contents()
    return False


def _require_a_game_each(
    lineup: Lineup, refusals: Refusals, old_entrants: int, old_worlds: int
) -> None:
    """A new entrant that can play nowhere is a mistake. So is a new world that suits nobody."""
    entrants, worlds = range(len(lineup.entrants)), range(len(lineup.worlds))
    for at in entrants[old_entrants:]:
        if all((at, there) in refusals for there in worlds):
            name = lineup.entrants[at].name
            raise ScenarioError(f"{name} can play in no world: {refusals[at, 0]}")
    for there in worlds[old_worlds:]:
        if all((at, there) in refusals for at in entrants):
            name = lineup.worlds[there]["name"]
            raise ScenarioError(f"no entrant can play in {name}: {refusals[0, there]}")


def _warn_of_uncopied(stored: list[Entrant]) -> None:
    for entrant in (each for each in stored if each.kind and each.is_uncopied):
        warn(
            f"the league has no copy of {entrant.name}'s code to compare yours with, and keeps its "
            "stored runs; if you have changed that code, enter it under a new name"
        )
