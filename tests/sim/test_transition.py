"""The round as pure functions, with every feature: what-ifs, resuming and the environments."""

import dataclasses
from numbers import Real

import features
import numpy as np
import pandas as pd
import pytest
from features import ON_A_CURVE, scenario_with
from fedmarket.agents import STAY_OUT
from fedmarket.agents.competition.either import expectations, play_out
from fedmarket.agents.game.actions import Actions
from fedmarket.agents.game.environment import Beliefs
from fedmarket.agents.game.outcome import resolve
from fedmarket.agents.solvers.planned_welfare import welfare_of
from fedmarket.sim import Market, audit, load_scenario, run
from fedmarket.sim.auditing.last_round import last_round
from fedmarket.sim.copying import Copyable
from fedmarket.sim.engine.components import COMPONENTS
from fedmarket.sim.engine.lifecycle import saved, started
from fedmarket.sim.engine.steps import advance, choose, open_round
from fedmarket.sim.engine.transition import begin, calibrate, play_round
from markets import EVERYTHING, NO_EXPLOITS, assert_same_tables, assert_sound, last, stop_after

MARKETS = [
    ["owners", "own tests", "by class", "pay by value", "turnover"],
    ["privacy cost", "pot by privacy", "imitation", "turnover"],
    ["careless mode", "forging mode", "second mode", "novelty", "availability", "cohort"],
    ["continues", "reputation", "faker", "speed", "deadline", "time cost"],
    ["continues", "chance by mode", "second mode", "spot check", "own tests", "imitation"],
    ["deliver", "variables", "right labels", "shapley"],
    ["contract", "latency", "continues"],
    ["stackelberg", "worth by mode", "share"],
    ["owners", "own tests", "principal", "split", "copies", "privacy cost", "reputation"],
    ["continues", "copies", "script", "planner", "duplicates", "banzhaf", "turnover"],
    ["sparse rewards", "ditto", "continues", "faker", "script", "turnover"],
    ["median", "finetune", "own tests", "deliver", "careless mode", "split", "agreement"],
    ["continues", "copies"],
    ["servers", "continues", "reputation", "own tests", "spot check", "cohort", "turnover"],
    ["consent", "rivalry", "sabotage", "second mode", "pay by value", "principal"],
]


@pytest.fixture(params=MARKETS, ids=" + ".join)
def scenario(request, tmp_path):
    return scenario_with(request.param, features.table_of_owners(tmp_path))


def contents(thing):
    """All the numbers and text that can be reached from a state, as they are now."""
    if isinstance(thing, Copyable):
        return contents({key: it for key, it in vars(thing).items() if key not in CACHES})
    if isinstance(thing, np.ndarray):
        return (
            thing.dtype.str,
            thing.shape,
            repr(thing.tolist()) if thing.dtype == object else hash(thing.tobytes()),
        )
    if type(thing) is dict:
        return {key: contents(each) for key, each in thing.items()}
    if isinstance(thing, list | tuple):
        return [contents(each) for each in thing]
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return [contents(getattr(thing, each.name)) for each in dataclasses.fields(thing)]
    if hasattr(thing, "initial"):  # a learner
        return thing.data.y_train.tolist()
    return repr(thing) if isinstance(thing, str | Real | None) else id(thing)


CACHES = {"owned"}


def rows(history):
    return pd.DataFrame(history).sort_index(axis=1)


def test_no_function_changes_the_state_that_it_is_given(scenario):
    state = started(scenario)
    for _ in range(2):
        states, seen = [state], [contents(state)]

        def kept(new, states=states, seen=seen):
            states.append(new), seen.append(contents(new))
            return new

        ready = kept(calibrate(kept(begin(state))))
        chosen, actions = choose(ready, game := open_round(ready))
        environments, forgeries = kept(chosen).environments(), chosen.play().forgeries()
        state = advance(chosen, play_out(game, actions, environments, forgeries))
        assert [contents(each) for each in states] == seen
        assert contents(state) != seen[0]


def test_a_what_if_from_a_live_market_is_its_future_and_leaves_it_alone(scenario):
    market = Market(scenario)
    market.step()
    real, imagined, warnings = market.core.state, market.core.state, list(market.warnings)
    for _ in range(2):
        real, imagined = play_round(real)[0], play_round(imagined, on_beliefs=True)[0]
    assert (market.round, imagined.round, market.warnings) == (1, 3, warnings)
    assert_same_tables(run(market), run(scenario))
    pd.testing.assert_frame_equal(rows(real.history), rows(market.history), check_exact=True)
    assert contents(saved(real)) == contents(saved(market.core.state))
    for row in imagined.history[1:]:
        assert row["accuracy"] == pytest.approx(row["expected_accuracy"]) or row["forged_share"]


def test_a_resumed_run_equals_an_unbroken_one_and_is_audited_as_played(scenario, tmp_path):
    assert_sound(whole := run(scenario))
    stop_after(scenario, folder := tmp_path / "run", 2)
    assert_same_tables(run(scenario, folder, resume=True), whole)
    bounds = NO_EXPLOITS if scenario.stackelberg else {"group": 2, "names": 2, "horizon": 2}
    assert audit(folder, **bounds) == audit(whole, **bounds)
    again = last_round(whole)
    regret = expectations(again.game, again.choice, last(whole))[1] * again.has_one_name
    np.testing.assert_allclose(regret, last(whole, "regret"), atol=1e-12)


def test_every_component_is_on_in_some_market(tmp_path):
    table = features.table_of_owners(tmp_path)
    states = [started(scenario_with(each, table)) for each in MARKETS]
    assert {type(it) for each in states for it in each.active()} == set(COMPONENTS)


def test_a_model_that_continues_keeps_climbing_in_a_what_if():
    changes = {"devices.a.strategy": EVERYTHING, "devices.b.strategy": EVERYTHING, "rounds": 4}
    state, reached = started(load_scenario(scenario_with(["continues"]), changes)), []
    for _ in range(4):
        state, outcome = play_round(state, on_beliefs=True)
        reached.append(outcome.accuracy)
        assert len(reached) < 2 or outcome.game.context.belief.start == reached[-2]
    assert reached == sorted(reached)


ON_BELIEFS = ["pot", "pay by value", "careless mode", "forging mode", "availability", "faker"]


@pytest.mark.parametrize("name", ON_BELIEFS)
def test_on_a_curve_the_beliefs_give_what_the_curve_does(name):
    curve = beliefs = started(scenario_with([name], base=ON_A_CURVE))
    for _ in range(3):
        curve, beliefs = play_round(curve)[0], play_round(beliefs, on_beliefs=True)[0]
    pd.testing.assert_frame_equal(rows(curve.history), rows(beliefs.history), atol=1e-12)


@pytest.mark.parametrize(
    "names",
    [
        ["pot"],
        ["pay by value"],
        ["pot", "careless mode", "second mode"],
        ["speed", "deadline", "availability", "cohort"],
        ["timing by mode", "second mode", "speed", "deadline"],
        ["privacy cost", "pot by privacy"],
    ],
    ids=" + ".join,
)
def test_a_best_response_is_the_best_that_resolve_gives(names):
    state = calibrate(begin(started(scenario_with(names, base=ON_A_CURVE))))
    game = open_round(state)
    played = choose(state, game)[1]
    best = game.best_choice(game.in_modes(played.mode).others(played.amount))[1]
    for row in range(len(best)):
        utilities = []
        for mode in range(game.truth.modes.take([row]).count[0]):
            for amount in STAY_OUT, *range(13):
                tried = played.copy()
                tried.amount[row], tried.mode[row] = amount, mode
                tried[row] = game.allowed(tried)[row]
                utilities.append(resolve(game, tried, Beliefs(game)).settlement.utility[row])
        assert best[row] == pytest.approx(max(utilities), abs=1e-12)


@pytest.mark.parametrize(
    "names", [["careless mode"], ["speed", "deadline", "time cost", "availability"]], ids=" + ".join
)
def test_the_social_planners_welfare_is_that_of_resolve_where_all_get_the_model(names):
    game = open_round(calibrate(begin(started(scenario_with(names, base=ON_A_CURVE)))))
    plans = np.random.default_rng(0).integers(1, 13, (5, 4)).astype(float)
    resolved = [resolve(game, Actions.of(plan), Beliefs(game)).welfare for plan in plans]
    assert welfare_of(game, plans) == pytest.approx(resolved)
