"""What a reader must know before quoting a search's answer."""

import math
from collections.abc import Iterator, Sequence

from ...analysis.metrics.words import amount
from ..scenario.documents import python_objects
from ..sweeps.summary import mixed_versions
from .axes import Listed
from .question import Question
from .trials import Trial

OPEN_EDGE = "a better value may lie beyond"
_EDGE = 0.02
"""The part of a range, at either end, that counts as its edge."""


def cautions(
    question: Question, trials: Sequence[Trial], winners: Sequence[Trial]
) -> Iterator[str]:
    """Each as a warning's text."""
    yield from _unjudged(question, trials)
    if not winners:
        return
    yield from _untried(question, trials)
    yield from _unmet(question, winners)
    yield from _flat_or_at_an_edge(question, trials, winners)
    yield from _unscored(question, winners)
    of_runs = (each for it in winners for run in it.endings.values() for each in run.warnings)
    yield from (f"in some of the winning runs, {each}" for each in dict.fromkeys(of_runs))
    if mixed := mixed_versions(run.versions for it in trials for run in it.endings.values()):
        yield mixed
    if objects := python_objects(question.space.scenario(winners[0].point).document()):
        yield (
            f"best.toml names {', '.join(objects)}, which only your Python session has; give that "
            "again to run it"
        )


def _unjudged(question: Question, trials: Sequence[Trial]) -> Iterator[str]:
    seeds = question.trial_seeds
    if failed := [trial for trial in trials if trial.error(seeds)]:
        yield (
            f"{len(failed)} of {len(trials)} trials failed, and could not win; the first is trial "
            f"{failed[0].number}: {failed[0].error(seeds)}"
        )
    played = [trial.means(seeds) for trial in trials if not trial.error(seeds)]
    for column in question.goals.columns:
        if lacking := sum(math.isnan(each.get(column, math.nan)) for each in played):
            yield f"in {lacking} of {len(trials)} trials, {column} has no value on some seed"


def _unscored(question: Question, winners: Sequence[Trial]) -> Iterator[str]:
    seeds = question.fresh_seeds
    for trial in winners:
        if error := trial.error(seeds):
            yield f"trial {trial.number} has no figures, as a run on a fresh seed failed: {error}"
            continue
        for column in question.goals.columns:
            figures = (each.figures.get(column, math.nan) for each in trial.ended(seeds))
            if lacking := sum(map(math.isnan, figures)):
                yield (
                    f"trial {trial.number} has no {column} on {lacking} of the {len(seeds)} fresh "
                    "seeds, so none is reported"
                )


def _untried(question: Question, trials: Sequence[Trial]) -> Iterator[str]:
    for key, axis in question.space.axes.items():
        tried = {trial.point[key] for trial in trials if key in trial.point}
        if isinstance(axis, Listed) and (missed := sorted(set(axis.extremes()) - tried)):
            more = f" and {len(missed) - 1} more" if missed[1:] else ""
            yield f"no trial had {key} = {axis.label(missed[0])}{more}; allow more trials"


def _unmet(question: Question, winners: Sequence[Trial]) -> Iterator[str]:
    def broken(trial: Trial, seeds: range) -> str:
        means = trial.means(seeds)
        return ", and ".join(
            f"{amount(means.get(each.column, math.nan))} against {each}"
            for each in question.goals.constraints
            if each.excess(means) > 0
        )

    if nearest := broken(winners[0], question.trial_seeds):
        yield f"no trial meets the constraints; the one reported is the nearest, with {nearest}"
        return
    for trial in (each for each in winners if not each.error(question.fresh_seeds)):
        if figures := broken(trial, question.fresh_seeds):
            yield f"trial {trial.number} breaks a constraint on the fresh seeds, with {figures}"


def _flat_or_at_an_edge(
    question: Question, trials: Sequence[Trial], winners: Sequence[Trial]
) -> Iterator[str]:
    goals, means = question.goals, [trial.means(question.trial_seeds) for trial in trials]
    judged = [means[at] for at in goals.ranked(means)]
    if judged[1:] and len({(*goals.scores(each), goals.violation(each)) for each in judged}) == 1:
        yield f"every trial gave the same {' and '.join(goals.directions)}, so none is the best"
        return
    who = "part of the front" if winners[1:] else "the best"
    space = question.space
    edges = {edge: trial.point for trial in winners for edge in space.edges(trial.point, _EDGE)}
    for (key, side, end), point in edges.items():
        if space.allows_beyond(point, key, end):
            yield f"{who} lies at the {side} edge of {key}, {end:g}; {OPEN_EDGE}"
