"""How far the audit's verdicts reach: what it could not have found, and what it does not ask."""

from dataclasses import fields
from typing import Any

import numpy as np

from ...agents.base import Booleans
from ...agents.game.game import Game
from ...agents.game.mechanism import Context
from ...analysis.store.runs import Run
from .truthfulness import looks_ahead


def untested(run: Run, game: Game, has_lie: bool) -> dict[str, str]:
    """Why a question could not have come out otherwise, by the field that would answer it."""
    found = {}
    if len(run.rounds) < 2:
        found["settled_at"] = "one round cannot show it"
    elif run.scenario["dynamics"]["revision_rate"] == 0 and not run.scenario.get("events"):
        found["settled_at"] = "devices never reconsider, at a revision_rate of 0"
    if not run.result()["participants"]:
        found["below_alone_share"] = "nobody joined"
    on_choices = "is_equilibrium", "unique", *(() if has_lie else ("max_misreport_gain",))
    if not any(_can_join(each).any() for each, _ in game.each_mode()):
        found |= dict.fromkeys(on_choices, "no device was allowed to join")
    elif not game.truth.capacity.any():
        found |= dict.fromkeys((*on_choices, "below_alone_share"), "no device has any capacity")
    elif not has_lie and not lies_cover(game).any():
        found["max_misreport_gain"] = "lies multiply cost, which is under half of what devices bear"
    return found


def lies_cover(game: Game) -> Booleans:
    """Whose costs lie mostly in `cost`, so that finding no gain from a multiple of it tells."""
    truth = game.truth
    in_each, nothing = truth.modes.switched(np.arange(truth.modes.most)[:, None]), 0 * truth.cost
    others = truth.joining_cost + in_each.cost_of(nothing[None], truth.capacity).max(axis=0)
    factor = in_each.now.cost_factor.max(axis=0).clip(min=1)
    return (truth.cost > 0) & (factor * truth.cost_of(truth.capacity) >= others)


def what_carries_over(run: Run, game: Game) -> str | None:
    """What makes one round's choice matter in later ones, if anything does."""
    if run.scenario.get("training", {}).get("continues"):
        return "the model continues"
    return "the mechanism remembers" if game.context.memory or _reads_the_past(game) else None


def _can_join(game: Game) -> Booleans:
    return game.options.nearest(game.truth.capacity) >= 0


def _reads_the_past(game: Game) -> bool:
    """Whether posting looks at earlier rounds. A look ahead only starts from the last one."""
    read: set[str] = set()

    class Watched(Context):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    context = Watched(**{each.name: getattr(game.context, each.name) for each in fields(Context)})
    posted = Game.posted(game.mechanism, context, game.truth, game.reports)
    game.mechanism.forecast(posted.terms, context)
    starts = (
        set()
        if looks_ahead(game) and not game.context.stackelberg
        else {"last_terms", "last_choices"}
    )
    return bool(read & {"history", "last_outcome", *starts})
