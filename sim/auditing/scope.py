"""How far the audit's verdicts reach: what it could not have found, and what it does not ask."""

import numpy as np

from ...agents.base import Booleans
from ...agents.competition.either import AnyGame
from ...agents.game.game import Game
from ...agents.game.probes import remembers
from ...analysis.store.runs import Run


def untested(run: Run, game: AnyGame, has_lie: bool) -> dict[str, str]:
    """Why a question could not have come out otherwise, by the field that would answer it."""
    found = {}
    if len(run.rounds) < 2:
        found["settled_at"] = "one round cannot show it"
    elif run.scenario["dynamics"]["revision_rate"] == 0 and not run.scenario.get("events"):
        found["settled_at"] = "devices never reconsider, at a revision_rate of 0"
    if not run.result()["participants"]:
        found["below_alone_share"] = "nobody joined"
    on_choices = "is_equilibrium", "unique", *(() if has_lie else ("max_misreport_gain",))
    in_modes = (each for own in game.by_server.values() for each, _ in own.each_mode())
    if not any(_can_join(each).any() for each in in_modes):
        found |= dict.fromkeys(on_choices, "no device was allowed to join")
    elif not game.truth.capacity.any():
        found |= dict.fromkeys((*on_choices, "below_alone_share"), "no device has any capacity")
    elif not has_lie and not lies_cover(game).any():
        found["max_misreport_gain"] = (
            "fixed costs, which no lie is about, are most of what all bear"
        )
    return found


def lies_cover(game: AnyGame) -> Booleans:
    """Whose costs lie mostly in what a lie can be about, so that finding no gain tells."""
    truth = game.truth
    in_each, nothing = truth.modes.switched(np.arange(truth.modes.most)[:, None]), 0 * truth.cost
    fixed = in_each.cost_of(nothing[None], nothing)
    privacy = (in_each.cost_of(nothing[None], truth.capacity) - fixed).max(axis=0)
    factor = in_each.now.cost_factor.max(axis=0).clip(min=1)
    told = factor * truth.cost_of(truth.capacity) + privacy
    return (truth.cost + privacy > 0) & (told >= truth.joining_cost + fixed.max(axis=0))


def what_carries_over(run: Run, game: AnyGame) -> str | None:
    """What makes one round's choice matter in later ones, if anything does."""
    if run.scenario.get("training", {}).get("continues"):
        return "the model continues"
    return "the mechanism remembers" if remembers(game) else None


def _can_join(game: Game) -> Booleans:
    return game.options.nearest(game.truth.capacity) >= 0
