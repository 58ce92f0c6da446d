"""The welfare of a planner's orders, by the belief. Whoever joins gets the model."""

import numpy as np

from ..base import Floats, Numbers, Totals
from ..game.game import Game
from ..game.options import STAY_OUT


def welfare_of(game: Game, plans: Floats) -> Floats:
    """The expected welfare of contributions [plans, devices]."""
    return before_time(game, plans) - game.context.cost_of_time(game.truth, plans)


def before_time(game: Game, plans: Floats) -> Floats:
    """`welfare_of`, without the server's cost of time."""
    return at_totals(game, plans, totals_of(game, plans))


def at_totals(game: Game, plans: Floats, totals: Totals, among: Numbers = 1.0) -> Floats:
    """The server's payoff and the utilities of the devices in a mask, at totals of any shape."""
    wide = {name: np.expand_dims(each, -1) for name, each in totals.items()}
    common, accuracy = game.context.belief.accuracies(wide, game.truth, plans)
    of_devices = (utilities(game, plans, accuracy) * among).sum(axis=-1)
    return of_devices + game.context.server_value(common[..., 0])


def utilities(game: Game, plans: Floats, accuracy: Numbers) -> Floats:
    """Each device's, with no pay. One that gives nothing stays out if it likes that better."""
    collected = game.truth.collected(plans)
    joined = game.utility(game.enjoyed(accuracy, collected, accuracy), 0.0, collected)
    return np.where(plans > 0, joined, np.maximum(joined, game.truth.utility_alone))


def totals_of(game: Game, plans: Floats) -> Totals:
    """The belief's totals. A device that gives nothing takes no part in training."""
    return game.context.belief.totals_of(game.truth, np.where(plans > 0, plans, STAY_OUT))


def parts_of(game: Game, plans: Floats) -> Totals:
    """What each device adds to `totals_of`."""
    added = game.context.belief.added(game.truth, plans)
    return {name: np.where(plans > 0, each, 0.0) for name, each in added.items()}
