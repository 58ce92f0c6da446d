"""The sentences, plots and figures that suit a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..metrics import coverage
from ..metrics.changes import changes
from ..metrics.measures import Measures, has_collapsed
from ..metrics.words import amount, counted, percent
from ..store.runs import Run, stretches_of
from ..store.stretches import spoken_rounds
from ..store.sweeps import Sweep
from .of_sweeps import sweep_findings
from .stories import story_of
from .topics import topics_of
from .topics.base import Drawing

MOST_TOLD_STRETCHES = 12


def summary(results: Run | Sweep) -> list[str]:
    """The main findings in a few sentences, as the command line prints them.

    Args:
        results: A run, or a sweep.

    >>> analysis.summary(sim.run("three_devices"))[0][:53]
    'Rounds 1 to 4, equal_share: free-riding stayed at 67%'
    """
    return sweep_findings(results) if isinstance(results, Sweep) else run_findings(results)


def run_findings(run: Run) -> list[str]:
    """What happened between the events, and what to keep in mind when reading it."""
    ending = [line] if (line := why_unfinished(run)) else []
    return [*ending, *what_happened(run), *what_to_keep_in_mind(run)]


def why_unfinished(run: Run) -> str:
    """A sentence, or nothing if all the rounds are there."""
    status, played, planned = run.manifest.get("status"), len(run.rounds), run.scenario["rounds"]
    rounds = f"{played} of the scenario's {planned} rounds"
    if status == "failed":
        return f"This run failed after {rounds}: {run.manifest.get('error') or 'no cause is known'}"
    if played >= planned:
        return ""
    how = {"interrupted": "was interrupted", "running": "is still going, or was killed"}
    cause = f"This run {how[status]}. " if status in how else ""
    return f"{cause}This covers {rounds}." if played else f"{cause}No round has finished yet."


def headline(row: Mapping[Any, Any], measures: Measures, score: str) -> str:
    """A row of `rounds` in a few words. `score` is what its accuracy is called."""
    outcome, riders = measures.outcome, row["free_rider_share"]
    name = score if outcome == "accuracy" else outcome.replace("_", " ")
    said = [f"{name} {row[outcome]:.3f}"] * (outcome != "total_contribution")
    said += [f"{amount(row['total_contribution'])} {measures.unit} given"]
    said += [f"{percent(riders)} free-riding"]
    said += [f"{percent(row['shirker_share'])} shirking"] * (row["shirker_share"] > riders)
    return f"{row['mechanism']}: {', '.join(said)}"


def what_happened(run: Run) -> Iterator[str]:
    """Each stretch, and then each topic at the end."""
    if run.rounds.empty:
        return
    parts, half = stretches_of(run), MOST_TOLD_STRETCHES // 2
    changed = {each.round: each.settings for each in changes(run)}
    stories = [
        story_of(run, rows, changed.get(rows["round"].iloc[0], ""))
        for rows in (*parts[:half], *parts[half:][-half:])
    ]
    yield from stories[:half]
    if between := parts[half:-half]:
        rounds = spoken_rounds(between[0]["round"].iloc[0], between[-1]["round"].iloc[-1])
        yield f"There are {len(between)} more stretches in {rounds}; see analysis.by_stretch."
    yield from stories[half:]
    yield (
        f"Each closing figure is a mean over the last quarter of "
        f"{'its stretch' if len(parts) > 1 else 'the run'}. The run's result is over "
        f"{spoken_rounds(run.window[0], run.window[-1])}."
    )
    for topic in topics_of(run):
        yield from topic.sentences()


def what_to_keep_in_mind(run: Run) -> Iterator[str]:
    """What went wrong with its model, and what its log or its scenario leaves out."""
    if run.rounds.empty:
        return
    if has_collapsed(run):
        result = run.result()
        is_hidden = result["free_rider_share"] < result.get("shirker_share", 1) / 2
        few = " With nothing to take, few count as free-riders." * bool(is_hidden)
        yield f"The market collapsed: most of its last rounds made no model.{few}"
    if diverged := run.rounds["diverged"].sum():
        yield f"Training diverged in {counted(diverged, 'round')}, which score 0."
    if kept := coverage.coverage_in_words(run):
        yield (
            f"The log of single devices keeps only {kept}. What is said of devices and groups "
            "rests on that. Totals, accuracy and the share of free-riders cover the whole market."
        )
    if interventions := run.manifest.get("interventions"):
        first = interventions[0]
        yield (
            f"The scenario alone does not repeat this run: in round {first['round']}, "
            f"{first['what']}. The manifest lists all that Python did."
        )


def drawings_of(run: Run) -> list[Drawing]:
    """The plots of a run's topics, as far as its log allows."""
    each = [drawing for topic in topics_of(run) for drawing in topic.drawings()]
    return (
        each if each and coverage.shows_devices(run) else [it for it in each if not it.of_devices]
    )


def figures_of(run: Run) -> dict[str, float]:
    """What a run's topics add to its result."""
    return {name: it for topic in topics_of(run) for name, it in topic.figures().items()}
