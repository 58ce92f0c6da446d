"""What is asked of a round's game, be it one server's `Game` or a `Competition`."""

from typing import overload

import numpy as np

from .. import search
from ..base import Floats, Integers, MarketError, Numbers, Totals
from ..game.actions import Actions, Choice, as_choice, mode_numbers, server_names
from ..game.effort import HONEST
from ..game.environment import Beliefs
from ..game.game import Game, take_totals
from ..game.outcome import Outcome, resolve
from ..solvers import best_responses, misreports
from ..solvers import equilibrium as of_one_server
from . import deviations
from .competition import Competition
from .moves import Moves
from .order import rests
from .outcome import CompetitionOutcome, Environments, resolve_moves
from .standing import Standing, searching

AnyGame = Game | Competition
AnyOutcome = Outcome | CompetitionOutcome


def beliefs_in(game: AnyGame) -> Environments:
    """For each server, the environment in which training goes as the devices expect."""
    return {name: Beliefs(each) for name, each in game.by_server.items()}


def actions_in(game: AnyGame, choice: Floats) -> Actions:
    """Some amounts, in the modes and at the servers that the game has the devices in."""
    return game.moves(choice) if isinstance(game, Competition) else Actions(choice, game.mode)


def play_out(
    game: AnyGame, actions: Actions, environments: Environments, scripted: np.ndarray = HONEST
) -> AnyOutcome:
    """`resolve`, with an environment for each server."""
    if isinstance(game, Game):
        return resolve(game, actions, environments[""], scripted)
    assert isinstance(actions, Moves)
    return next(resolve_moves(game, [(actions, scripted)], environments))


def prospect_of(game: AnyGame, choice: Floats, rows: Integers, server: int) -> tuple[Game, Totals]:
    """What some devices face at the server in a place, while the others keep their choices."""
    if isinstance(game, Game):
        return game.take(rows), take_totals(game.others(choice), rows)
    return Standing(game, game.moves(choice)).prospects(rows)[server]


def best_moves(game: AnyGame, choice: Floats, rows: Integers) -> Choice:
    """Some devices' best responses to the others' choices, with the names of their servers."""
    if isinstance(game, Game):
        own, others = prospect_of(game, choice, rows, 0)
        return own.best_choice(others)[0]
    best = Standing(searching(game, search.grid_size(len(rows))), game.moves(choice)).best(rows)[0]
    return Choice(best.amount, best.mode, server=game.names(best.server))


def expectations(game: AnyGame, choice: Floats, collected: Floats) -> tuple[Floats, Floats]:
    """Each device's expected utility and its regret, given the others' final choices."""
    if isinstance(game, Game):
        return best_responses.expectations(game, choice, collected)
    return deviations.expectations(game, choice, collected)


def utility_of_reports(
    game: AnyGame, choices: Floats, row: Numbers, factor: Numbers, key: str
) -> Floats:
    """[profiles, lies]: what each lie and a best response bring, at each profile of choices."""
    if isinstance(game, Game):
        return misreports.utility_of_reports(game, choices, row, factor, key)
    each = (game.moves(choice) for choice in choices)
    return np.array([deviations.utility_of_reports(game, it, row, factor, key) for it in each])


@overload
def equilibrium(game: AnyGame, start: Choice) -> Choice | None: ...
@overload
def equilibrium(game: AnyGame, start: Floats | float) -> Floats | None: ...
def equilibrium(game: AnyGame, start: Choice | Floats | float) -> Choice | Floats | None:
    """Choices from which no device would move, or None if 60 passes do not reach any.

    The devices best-respond in the order of their numbers, pass after pass. A game can have
    several equilibria, and the start decides which is found. Ties break as in `Game.best_choice`.

    Args:
        game: The round's game, with all its devices.
        start: Amounts, or a `Choice`: one for all devices, or an array [devices]. A `Choice` gets a
            `Choice` back, with the modes and servers. A device starts at the server that it names,
            or else where it was last.

    >>> game = sim.Market("three_devices").open_round().game
    >>> agents.equilibrium(game, 0).tolist()
    [0.0, 0.0, 400.0]
    """
    count, wish = len(game.truth), as_choice(start)
    wishes = np.asarray(wish.amount, dtype=np.float64)
    if wishes.shape not in ((), (count,)) or not np.isfinite(wishes).all():
        raise MarketError(f"start must be one number, or one for each of the {count} devices")
    first = Actions(wishes + np.zeros(count), mode_numbers(game.truth, wish.mode))
    named = server_names(wish.server, list(filter(None, game.by_server)), (count,))
    if isinstance(game, Game):
        end = of_one_server.equilibrium(game, first)
    else:
        end = _among_servers(game, first, named)
    return end if end is None or isinstance(start, Choice) else end.amount


def _among_servers(game: Competition, start: Actions, named: np.ndarray) -> Choice | None:
    server = np.where((named != "") | ("" in game.by_server), game.places(named), game.server)
    first = game.allowed(Moves.to(server, start.amount, start.mode))
    points, passes = search.grid_size(len(named)), of_one_server.MOST_PASSES + 1
    end, at_rest = rests(game, first, 1, points, passes)
    return Choice(end.amount, end.mode, server=game.names(end.server)) if at_rest[0] else None
