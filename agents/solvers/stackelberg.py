"""A server that looks ahead: it tries each value of a parameter on the equilibrium solver.

It knows the reports, its belief about accuracy, and the devices' latest choices. From those it
lets them best-respond until they rest, and picks the value that then leaves it the most utility.
"""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..base import Floats
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.game import Game
from ..game.mechanism import Context, Mechanism
from ..game.settlement import settle
from .equilibrium import side_by_side
from .grid_refinement import Evaluations, beside_peaks, best_value

CHOSEN = "chosen_value"
"""The term, and the column of `rounds`, that holds what `[stackelberg]` picked."""
MOST_DEVICES = 10_000
POINTS = 48
"""How many contributions each device scans in an equilibrium that the server only imagines."""


def post(mechanism: Mechanism, context: Context, truth: Profiles, reports: Profiles) -> Game:
    """The game that follows from these reports, once the server has picked its parameter."""
    plan = context.stackelberg
    if plan is None:
        return Game.posted(mechanism, context, truth, reports)
    near_low = np.geomspace(1e-6, 1 / 24, 9)
    first = plan.low + (plan.high - plan.low) * np.append(np.linspace(0, 1, 25), near_low)
    attempt = partial(try_values, mechanism, plan.parameter, reports, context)
    first = np.clip(first, plan.low, plan.high)
    value = best_value(attempt, first, beside_peaks, 1, context.last_terms.get(CHOSEN))
    game = Game.posted(with_value(mechanism, plan.parameter, value), context, truth, reports)
    return replace(game, terms={**game.terms, CHOSEN: value})


def with_value(mechanism: Mechanism, parameter: str, value: float) -> Mechanism:
    """The mechanism with one parameter changed, and checked."""
    kind = type(mechanism)
    fields = {name: getattr(mechanism, name) for name in kind.model_fields}
    changed = kind.model_validate(fields | {parameter: value})
    if private := mechanism.__pydantic_private__:
        # Those that follow from the parameters were just worked out afresh. A user set the others.
        as_made = kind.model_validate(fields)
        for name, each in private.items():
            if _is_blank(as_made, name) and not _is_blank(mechanism, name):
                setattr(changed, name, copy(each))
    return changed


def _is_blank(mechanism: Mechanism, name: str) -> bool:
    """Whether a private attribute is unset, empty or at its default."""
    value: Any = getattr(mechanism, name, None)
    default: Any = mechanism.__private_attributes__[name].default
    if value is None:
        return True
    return (hasattr(value, "__len__") and len(value) == 0) or np.array_equal(value, default)


def try_values(
    mechanism: Mechanism, parameter: str, reports: Profiles, context: Context, values: Floats
) -> Evaluations:
    """What the server expects of each value, for any mechanism."""
    utilities, totals = [], []
    for value in values.tolist():
        game = Game.posted(with_value(mechanism, parameter, value), context, reports, reports)
        start = game.allowed(starting_choices(reports, context))
        choice = side_by_side(game, start[None], POINTS)[0][0]
        utilities.append(expected_server_utility(game, choice))
        totals.append(np.maximum(choice.amount, 0).sum())
    return Evaluations(values, np.array(utilities), np.array(totals))


def expected_server_utility(game: Game, chosen: Actions) -> float:
    """If these choices are honest, and training goes as believed.

    Foreseen flags lower the expected accuracy, but everyone is paid as if nobody were flagged.
    """
    game, choice = game.in_modes(chosen.mode), chosen.amount
    accuracy, for_each = game.expected(choice)
    as_tested, flagged = for_each if np.ndim(for_each) else None, np.zeros(len(choice), bool)
    collected, values = np.maximum(choice, 0), game.expected_values(choice)
    settled = settle(game, choice, collected, accuracy, flagged, as_tested=as_tested, value=values)
    worth = game.context.server_value(accuracy) - game.context.cost_of_time(game.truth, choice)
    return float(worth - settled.payment.sum())


def starting_choices(reports: Profiles, context: Context) -> Actions:
    """Where play starts from, which decides the equilibrium where there are several."""
    amount = reports.local_optimum if context.last_choices is None else context.last_choices
    return Actions.of(amount, reports.modes.mode if reports.modes else 0)
