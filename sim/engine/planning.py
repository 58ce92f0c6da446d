"""What devices settle before the server posts: their reports, their plans, and their collusion."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers, MarketError, rows_by_kind
from ...agents.competition.competition import Competition
from ...agents.competition.either import AnyGame
from ...agents.competition.play import CompetingPlay
from ...agents.competition.plots import best_plots
from ...agents.competition.standing import Standing
from ...agents.devices.profiles import REPORTED, Profiles
from ...agents.game.actions import Action, mode_numbers
from ...agents.game.game import take_totals
from ...agents.game.probes import remembers
from ...agents.solvers.collusion import CollusionSearch
from ...agents.solvers.joint_responses import JointResponses
from ...agents.solvers.misreports import held
from ...agents.strategies.base import Outlook
from .state import State
from .steps import Posters, acting, open_round, reporting
from .what_ifs import Plans, what_ifs

_FLAG_DRAWS = 8
"""A plan is played so many times where a flag can change what the server remembers."""


def with_plans(state: State, posters: Posters | None = None) -> tuple[State, AnyGame]:
    """`open_round`. If devices then pick reports or actions, the server posts again.

    Each of them takes the others' reports to stay as they are.
    """
    before, game = state, open_round(state, posters)
    if isinstance(game, Competition):
        lies = CompetingPlay(state.play(), game).report(state.population["lie"])
    else:
        lies = state.play().report(game, state.population["lie"])
    if lies is not None:
        state = reporting(state, lies)
    if plans_ahead(before):
        state = state.copy()
        for rows, action in [*_planned(before, state, game), *_colluding(before, game)]:
            state = acting(state, rows, action)
    return state, game if state is before else open_round(state, posters)


def plans_ahead(state: State) -> bool:
    """Whether any device may settle on an action before the server posts."""
    return bool(state.population.behind) or bool(state.play().defining("plan_ahead").any())


def outlook(state: State, game: AnyGame, rows: Integers, server: int = 0) -> Outlook:
    """What the devices in some rows of a calibrated state see, before any of them plans.

    In a competition they see the terms of the server at one place, and may go to any.
    """
    play, last = state.play(), state.population["choice"]
    if isinstance(game, Competition):
        own, others = _standing(state, game).prospects(rows)[server]
    else:
        as_before = game.in_modes(game.truth.modes.granted(play.last_mode, play.forgers()))
        own, others = game.take(rows), take_totals(as_before.others(held(as_before, last)), rows)
    carries_over = state.scenario.continues or remembers(game)
    imagined = state.copy()
    imagined.seed = state.streams.key("imagined luck")
    rollouts = partial(_rollouts, imagined, rows, flag_draws(game))
    memory = play.memory_of(int(play.strategy[rows[0]]), rows)
    name = list(game.by_server)[server]
    return Outlook(own, others, last[rows], memory, carries_over, rollouts, name)


def flag_draws(game: AnyGame) -> int:
    """How often to play a plan, so that the server remembers about as many flags as it would."""
    flags = any(each.truth.modes.table.flag_chance.any() for each in game.by_server.values())
    return _FLAG_DRAWS if flags and remembers(game) else 1


def teams(state: State) -> Integers:
    """A label for each device. Those that pool their money and costs have the same."""
    if not (population := state.population).behind:
        return population["device"]
    member = state.truth.names.member if state.truth.names else population["device"]
    principal = np.unique(population["principal"], return_inverse=True)[1]
    return np.where(population["principal"] == "", member, -1 - principal)


def _standing(state: State, game: Competition) -> Standing:
    return Standing(game, CompetingPlay(state.play(), game).kept())


def _planned(before: State, state: State, game: AnyGame) -> Iterator[tuple[Integers, Action]]:
    """The strategies' actions. What they note goes into the memory of `state`.

    In a competition, each device is shown the server of its best response.
    """
    play, best = state.play(), np.zeros(len(state.truth), dtype=np.int64)
    planning = play.defining("plan_ahead") & play.revising(game.truth)
    if isinstance(game, Competition) and len(rows := np.flatnonzero(planning)):
        best[rows] = _standing(before, game).best(rows)[0].server.clip(0)
    for server in range(len(game.by_server)):
        for number, rows in play.by_strategy(planning & (best == server)):
            seen = replace(outlook(before, game, rows, server), memory=play.memory_of(number, rows))
            if (action := (strategy := play.strategies[number]).plan_ahead(seen)) is not None:
                who = f"the strategy {type(strategy).__name__}"
                yield rows, _checked(action, seen.game.truth, (len(rows),), f"{who} must plan")


def _colluding(state: State, game: AnyGame) -> Iterator[tuple[Integers, Action]]:
    """The joint best response of each principal's best responders, to the others' last choices."""
    if not state.population.behind:
        return
    play, team = state.play(), teams(state)
    able, revising = np.flatnonzero(play.responding), play.revising(game.truth)
    labels, sizes = np.unique(team[able], return_counts=True)
    able = able[np.isin(team[able], labels[sizes > 1])]
    for _, places in rows_by_kind(team[able]):
        if revising[(rows := able[places])[0]]:
            yield rows, _joint_response(state, game, rows)


def _joint_response(state: State, game: AnyGame, rows: Integers) -> Action:
    play = state.play()
    if isinstance(game, Competition):
        plot = best_plots(game, CompetingPlay(play, game).kept(), [rows.tolist()])[0]
        lies = state.population["lie"][rows] if np.isnan(plot.lie) else plot.lie
        moves = plot.moves
        return Action(moves.amount, moves.mode, {"cost": lies}, server=game.names(moves.server))
    game = game.in_modes(game.truth.modes.granted(play.last_mode, play.forgers()))
    responses = JointResponses(game, state.population["choice"], play.forgeries())
    search = CollusionSearch(responses, usual=0.0)
    search.start([rows.tolist()])
    search.improve(passes=1)
    best = search.finish(leaders=1)
    _, lies, modes = np.transpose(best.plot)
    return Action(best.amounts, modes, {"cost": lies})


def _rollouts(state: State, rows: Integers, draws: int, plans: Action) -> Floats:
    """`Outlook.rollouts`. Each device has a run of its own for each plan and draw of flags."""
    if not isinstance(plans, Action) or np.ndim(plans.amount) != 3:
        raise MarketError("rollouts need an Action whose amount is [plans, rounds, devices]")
    shape = (*np.shape(plans.amount)[:2], len(rows))
    plans = _checked(plans, state.truth.take(rows), shape, "rollouts need")
    draws = draws if shape[1] > 1 else 1
    team = teams(state)
    watched = np.flatnonzero(np.isin(team, team[rows]))
    acts = (rows[:, None] == watched)[:, None, None]

    def by_run(values: Floats, otherwise: Any) -> Floats:
        """From [plans, rounds, devices] to [devices × plans × draws, rounds, watched]."""
        own = np.moveaxis(np.broadcast_to(values, shape), -1, 0)[..., None]
        runs = np.where(acts, own, otherwise).reshape(-1, shape[1], len(watched))
        return runs.repeat(draws, axis=0)

    lies = {key: by_run(each, np.nan) for key, each in plans.reports.items()}
    amounts, modes = by_run(plans.amount, np.nan), by_run(plans.mode, 0)
    action = Action(
        amounts, modes, lies, by_run(plans.newcomer, False), server=by_run(plans.server, "")
    )
    utility = what_ifs(state, Plans(watched, action, draws)).agents["utility"]
    utility = utility.reshape(len(rows), shape[0], draws, shape[1], -1).mean(axis=2)
    return np.einsum("dprw,dw->prd", utility, 1.0 * (team[rows, None] == team[watched]))


def _checked(action: Action, devices: Profiles, shape: tuple[int, ...], needs: str) -> Action:
    """A user's action, as arrays of a shape and with its modes as numbers."""
    try:
        amount = np.broadcast_to(np.asarray(action.amount, dtype=np.float64), shape)
        reports = {key: np.broadcast_to(it, shape) + 0.0 for key, it in action.reports.items()}
        rest = action.mode, action.newcomer, action.server
        modes, newcomer, server = (np.broadcast_to(each, shape) for each in rest)
    except (AttributeError, TypeError, ValueError):
        raise MarketError(f"{needs} an Action whose parts broadcast to the shape {shape}") from None
    if np.isinf(amount).any() or any((np.isinf(it) | (it <= 0)).any() for it in reports.values()):
        raise MarketError(f"{needs} finite amounts, and reports above 0")
    if reports.keys() - set(REPORTED):
        raise MarketError(f"{needs} reports only of {', '.join(REPORTED)}")
    each = devices.take(np.arange(modes.size) % len(devices)) if modes.dtype.kind != "i" else None
    numbers = mode_numbers(each, modes.ravel()).reshape(shape) if each else modes
    for extreme in (numbers.reshape(-1, len(devices)).max(axis=0), numbers.min()):
        mode_numbers(devices, extreme)
    return Action(amount, numbers, reports, newcomer.astype(bool), server=server)
