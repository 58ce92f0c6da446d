"""The audit's search for other equilibria."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.competition.either import AnyGame, equilibrium
from ...agents.competition.posting import post_all
from ...agents.game.actions import Choice
from ...agents.game.game import Game
from ...agents.progress import tell
from ...agents.solvers.stackelberg import post


def other_equilibria(game: AnyGame, sample: Integers) -> dict[str, Any]:
    """Where sequential best responses end from three starts, and with modes from a fourth.

    Among `[servers]`, those have the devices where they are. More have them all at one server.
    """
    game = _among(game, sample) if len(sample) < len(game.truth) else game
    truth, servers = game.truth, list(filter(None, game.by_server))
    starts = {
        "zero": Choice(0 * truth.capacity),
        "local_optimum": Choice(truth.local_optimum),
        "capacity": Choice(truth.capacity),
    }
    if game.most_modes > 1:
        starts["capacity_in_the_last_mode"] = Choice(truth.capacity, truth.modes.count - 1)
    for name in servers if len(servers) > 1 else ():
        starts[f"all_at_{name}"] = Choice(truth.capacity, server=name)
    ends: dict[str, Choice | None] = {}
    for name, start in starts.items():
        tell(f"seeking an equilibrium from {name.replace('_', ' ')}")
        ends[name] = equilibrium(game, start)
    found = [_by_mode(game, end) for end in ends.values() if end is not None]
    apart = _are_apart(found)
    totals = {name: end and float(_by_mode(game, end).sum()) for name, end in ends.items()}
    rests = {name: end for name, end in ends.items() if end}
    givers = {name: tuple(truth.device[end.amount > 0].tolist()) for name, end in rests.items()}
    members = {
        name: {it: int(np.sum(end.server == it)) for it in servers}
        for name, end in rests.items()
        if servers
    }
    unique = None if not apart and len(found) < len(starts) else not apart
    swapped = bool(servers) and apart and not _are_apart([np.sort(each) for each in found])
    figures = {"equilibria": totals, "unique": unique, "givers": givers}
    return figures | {"members": members, "only_swapped": swapped and len(found) == len(starts)}


def _are_apart(ends: list[Floats]) -> bool:
    """Rounding to whole samples alone can leave two rests a sample or so apart."""
    return any(np.abs(it - ends[0]).sum() > max(it.shape[-1], 0.01 * it.sum()) for it in ends)


def _among(game: AnyGame, sample: Integers) -> AnyGame:
    """The game that is posted in a market of only some devices."""

    def draft(whole: Game) -> Game:
        truth, reports = (
            replace(each.take(sample), row=np.arange(len(sample)))
            for each in (whole.truth, whole.reports)
        )
        return Game(whole.mechanism, whole.context.among(sample), {}, truth, reports)

    drafts = {name: draft(each) for name, each in game.by_server.items()}
    if isinstance(game, Game):
        return post(game.mechanism, drafts[""].context, drafts[""].truth, drafts[""].reports)
    return replace(post_all(drafts, game.by_consent), server=game.server[sample])


def _by_mode(game: AnyGame, choice: Choice) -> Floats:
    """The claims as [servers, modes, devices], so that one made elsewhere is another rest."""
    in_mode = np.arange(game.most_modes)[:, None] == choice.mode
    at_server = np.array(list(game.by_server))[:, None, None] == choice.server
    return np.maximum(choice.amount, 0) * in_mode * at_server
