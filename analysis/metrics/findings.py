"""A run in a few sentences, computed from its log."""

from collections.abc import Iterator

from ..store.runs import Run, stretches_of
from ..store.stretches import spoken_rounds
from ..store.sweeps import Sweep
from .conduct import conduct_findings
from .coverage import coverage_in_words
from .measures import buys_updates, has_collapsed, score_name
from .servers import server_findings
from .stories import story_of
from .sweep_findings import sweep_findings
from .words import amount, counted, decimals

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
    return [*ending, *what_happened(run), *what_the_run_lacks(run)]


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


def what_happened(run: Run) -> Iterator[str]:
    """Each stretch, and then the end."""
    if run.rounds.empty:
        return
    parts, result = stretches_of(run), run.result()
    half = MOST_TOLD_STRETCHES // 2
    yield from (story_of(run, rows) for rows in parts[:half])
    if between := parts[half:-half]:
        rounds = spoken_rounds(between[0]["round"].iloc[0], between[-1]["round"].iloc[-1])
        yield f"The report and analysis.by_stretch have the {len(between)} more in {rounds}."
    yield from (story_of(run, rows) for rows in parts[half:][-half:])
    yield (
        f"Each closing figure is a mean over the last quarter of "
        f"{'its stretch' if len(parts) > 1 else 'the run'}. The run's result is over "
        f"{spoken_rounds(run.window[0], run.window[-1])}."
    )
    if has_collapsed(run):
        yield (
            "The market collapsed: most of those rounds made no model. With nothing to take, few "
            "count as free-riders."
        )
    if (shirkers := result.get("shirker_share", 0)) > result["free_rider_share"]:
        gainers = f"only {result['free_rider_share']:.0%}" if result["free_rider_share"] else "none"
        yield (
            f"At the end, {shirkers:.0%} of the devices shirked, but {gainers} gained by it, which "
            "is what counts as free-riding."
        )
    if "servers" in run.scenario:
        yield from server_findings(run)
    yield from conduct_findings(run)
    if result["below_alone_share"] > 0:
        loss = result.get("loss_below_alone", 0)
        lost = f" Between them they lost {amount(loss)} a round." if loss > 0 else ""
        yield (
            f"At the end, {result['below_alone_share']:.0%} of the devices that joined were worse "
            f"off than alone; {result['expected_below_alone_share']:.0%} expected to be.{lost}"
        )
    if result["at_capacity"] > 0:
        yield f"At the end, capacity held back {amount(result['at_capacity'])} of the devices."
    yield from _on_beliefs(run)
    if diverged := run.rounds["diverged"].sum():
        yield f"Training diverged in {counted(diverged, 'round')}, which score 0."


def what_the_run_lacks(run: Run) -> Iterator[str]:
    """What its log or its scenario leaves out."""
    if len(run.rounds) and (coverage := coverage_in_words(run)):
        yield (
            f"The log of single devices keeps only {coverage}. What is said of devices and groups "
            "rests on that. Totals, accuracy and the share of free-riders cover the whole market."
        )
    if interventions := run.manifest.get("interventions"):
        first = interventions[0]
        yield (
            f"The scenario alone does not repeat this run: in round {first['round']}, "
            f"{first['what']}. The manifest lists all that Python did."
        )


def _on_beliefs(run: Run) -> Iterator[str]:
    """How well the devices predicted training, in the rounds in which anything was trained."""
    if "training" not in run.scenario or buys_updates(run):
        return
    trained = run.rounds[run.rounds["total_claimed"] > 0]
    if trained.empty:
        return
    too_high = 100 * (trained["expected_accuracy"] - trained["accuracy"])
    points = decimals(trained["accuracy"], 1)
    names = trained["beliefs"].dropna().unique() if "beliefs" in trained else ()
    named = f" ({', then '.join(names)})" if len(names) else ""
    yield (
        f"The devices' beliefs{named} missed the {score_name(run)} by "
        f"{too_high.abs().mean():{points}} points a round, and on balance were "
        f"{abs(too_high.mean()):{points}} too {'high' if too_high.mean() > 0 else 'low'}."
    )
    if "own_belief_error" in trained and trained["own_belief_error"].notna().any():
        yield (
            f"They missed the {score_name(run)} of a device's model, on its test, by "
            f"{100 * trained['own_belief_error'].mean():{points}} points."
        )
