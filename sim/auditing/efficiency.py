"""What selfishness costs: the welfare of play, beside a planner's by the same yardstick."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.game.actions import Actions, mode_names
from ...agents.game.effort import HONEST
from ...agents.game.environment import Beliefs
from ...agents.game.game import Game
from ...agents.game.options import STAY_OUT
from ...agents.game.outcome import Outcome, resolve
from ...agents.solvers.coordinate_ascent import MOST_DEVICES, best_plan
from ...agents.solvers.social_planner import best_welfare
from ...analysis.store.runs import Run
from .last_round import LastRound


def efficiency(run: Run, last: LastRound, late: Counter[bytes]) -> tuple[dict[str, Any], list[str]]:
    """The audit's figures and notes. `late` counts the latest rounds' profiles of choices.

    The planner goes by the belief. So where there is training, play is valued by it too.
    """
    if not isinstance(game := last.game, Game):
        return {"best_welfare": None}, ["The planner knows only one server, and no rivalry."]
    obstacles = list(_why_no_planner(run, game))
    if obstacles or game.mechanism.buys != "samples":
        return {"best_welfare": None}, obstacles
    figures = _planned(game, last.choice) | {"withholds_model": _withholds_model(game, last.choice)}
    if "training" in run.scenario:
        each = (
            times * _believed_welfare(game, last.forges, np.frombuffer(it))
            for it, times in late.items()
        )
        figures["expected_welfare"] = sum(each) / late.total()
    return figures, list(_notes(game))


def _planned(game: Game, choice: Floats) -> dict[str, Any]:
    """The planner's welfare, and where it goes device by device, what each gives."""
    if not _plans_by_device(game):
        return {"best_welfare": best_welfare(game.truth, game.context)}
    truth = game.truth
    starts = choice, truth.capacity, truth.local_optimum, 0 * truth.capacity
    plan, welfare = best_plan(game, starts)
    names = mode_names(truth.in_modes(plan.mode), np.where(plan.amount > 0, 0.0, STAY_OUT))
    modes = zip(truth.device.tolist(), names, strict=True)
    return {
        "best_welfare": welfare,
        "best_plan": dict(zip(truth.device.tolist(), plan.amount.tolist(), strict=True)),
        "best_modes": {device: name for device, name in modes if name} or None,
    }


def _plans_by_device(game: Game) -> bool:
    return not game.context.belief.goes_by_total or bool(np.any(game.truth.tests_on_own))


def _why_no_planner(run: Run, game: Game) -> Iterator[str]:
    if _has_own_utility(run, game):
        yield "The server has a utility of its own, which the planner does not know."
    if _plans_by_device(game) and len(game.truth) > MOST_DEVICES:
        yield f"A planner that weighs each device's data takes up to {MOST_DEVICES:,} devices."


def _notes(game: Game) -> Iterator[str]:
    if not game.truth.timing.is_neutral:
        yield "The planner keeps the deadline and the cohort as they are."
    if _plans_by_device(game):
        yield "The planner improves one contribution at a time, and can miss a better plan."
    elif game.truth.joining_cost.any() or (game.truth.cost_exponent < 1).any():
        yield "With joining costs or concave costs, the planner's best is an upper bound."


def _has_own_utility(run: Run, game: Game) -> bool:
    """Whether a subclass of `Server` logged something else than φ_C(A) less its costs."""
    last = run.rounds.iloc[-1]
    usual = game.context.server_value(last["accuracy"]) - last["payments"]
    usual -= last["cost_of_time"] if game.context.time_cost else 0
    return not np.isclose(last["server_utility"], usual)


def _as_believed(game: Game, choice: Floats, scripted: np.ndarray = HONEST) -> Outcome:
    """What these choices bring in the game's modes, if training goes as believed."""
    return resolve(game, Actions(choice, game.mode), Beliefs(game), scripted)


def _believed_welfare(game: Game, forges: Booleans, choice: Floats) -> float:
    return _as_believed(game, choice, np.where(forges, "plain", "")).welfare


def _withholds_model(game: Game, choice: Floats) -> bool:
    """Whether a device that values the model goes without it, as played or if it gives nothing."""
    cares = game.truth.payoff(0.5) > 0
    for tried in choice, np.where(np.arange(len(choice)) == choice.argmin(), 0.0, choice):
        allowed = game.options.nearest(np.maximum(tried, 0))
        outcome = _as_believed(game, allowed)
        gets_less = outcome.settlement.entitled < outcome.model_accuracy - 1e-9
        if (cares & (gets_less | (allowed < 0) | (allowed > tried.clip(0)))).any():
            return True
    return False
