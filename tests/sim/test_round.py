"""A round that is played phase by phase, and markets that are saved, restored and copied."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from fedmarket.agents import STAY_OUT, MarketError, equilibrium
from fedmarket.sim import Market, audit, load_scenario, run
from markets import assert_same_tables, assert_sound, by_round, four, last, stepped, trained

RECORDED = Path(__file__).parents[1] / "fixtures" / "release_1" / "scenarios"
RICH = ["crowd", "economics", "mechanisms", "strategies", "updates", "learning"]
"""Between them: turnover, imitation, events, learners, liars, plug-ins, tables and training."""
PHASES = ("choose", "train", "settle", "close")
ORDERS = ["sequential", "random", "simultaneous"]


def rich(name):
    return load_scenario(RECORDED / f"{name}.toml")


def test_the_phases_add_up_to_a_step():
    market = Market(four(rounds=3))
    while market.running:
        this = market.open_round()
        this.choose()
        this.train()
        this.settle()
        this.close()
    result = run(market)
    assert_same_tables(result, run(four(rounds=3)))
    assert result.manifest["repeatable"]
    assert (this.number, market.steps, this.accuracy) == (3, 3, result.rounds["accuracy"].iloc[-1])
    assert this.devices.tolist() == last(result, "device").tolist()
    assert this.choices.tolist() == last(result, "claimed").tolist()
    assert this.settlement.utility.tolist() == last(result, "utility").tolist()


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("mechanism", ["equal_share", "realfm", "posted_price"])
def test_a_given_choice_is_a_fixed_strategy(order, mechanism):
    keys = {"rounds": 4, "dynamics": {"order": order}}
    market = Market(four(mechanism, **keys))
    while market.running:
        with market.open_round() as this:
            this.choose({1: 70, market.device(2): 0})
    fixed = [{"name": "fixed", "contribution": each} for each in (70, 0)]
    strategies = {"devices.all.strategy": ["best_response", *fixed, "best_response"]}
    given, expected = run(market), run(four(mechanism, overrides=strategies, **keys))
    for column in ("joined", "contribution", "utility", "regret"):
        np.testing.assert_array_equal(by_round(given, column), by_round(expected, column))
    assert given.manifest["interventions"] == [{"round": 1, "what": "choices were given"}]


def test_a_choice_that_is_not_on_offer_gets_the_nearest_and_a_warning():
    market = Market(four())
    with market.open_round() as this:
        this.choose({0: 1e9, 1: STAY_OUT})
    assert this.choices[:2].tolist() == [100_000, STAY_OUT]
    assert any("nearest allowed" in each for each in market.warnings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({9: 1}, "no device 9"),
        ({"0": 1}, "no device '0'"),
        ({0: -3}, "from 0 up"),
        ({0: np.nan}, "from 0 up"),
        ({0: "5"}, "from 0 up"),
        ([1, 2, 3, 4], "must map"),
    ],
)
def test_bad_choices_are_refused_and_the_round_stays_open(given, message):
    this = Market(four()).open_round()
    with pytest.raises(MarketError, match=message):
        this.choose(given)
    this.choose({0: 5})
    assert this.choices[0] == 5


def test_phases_keep_their_order():
    market = Market(four())
    this = market.open_round()
    with pytest.raises(MarketError, match="must choose next"):
        this.settle()
    with pytest.raises(MarketError, match="only known after"):
        _ = this.accuracy
    for action in (market.open_round, market.snapshot, lambda: run(market)):
        with pytest.raises(MarketError, match="while a round is open"):
            action()
    with pytest.raises(MarketError, match="while a round is open"):
        market.step()
    with this:
        pass
    with pytest.raises(MarketError, match="is over"):
        this.choose()
    with pytest.raises(ValueError, match="read-only"):
        this.settlement.utility[0] = 1
    market.step()
    assert market.round == market.steps == 2


@pytest.mark.parametrize("name", RICH)
def test_abandoned_rounds_leave_no_trace(name):
    market = Market(rich(name))
    while market.running:
        this = market.open_round()
        phases = PHASES[: 3 - market.round % 4]
        for phase in phases:
            getattr(this, phase)(*([{this.devices[0]: STAY_OUT}] if phase == "choose" else []))
        this.abandon()
        market.step()
    result = run(market)
    assert_same_tables(result, run(rich(name)))
    assert result.manifest["interventions"] == []


def test_an_error_in_the_block_abandons_the_round():
    market = Market(four(rounds=2))
    with pytest.raises(ZeroDivisionError), market.open_round() as this:
        this.choose({0: 1})
        _ = 1 / 0
    assert_same_tables(run(market), run(four(rounds=2)))


@pytest.mark.parametrize("name", RICH)
def test_a_saved_market_goes_on_as_it_would_have(name):
    expected = run(rich(name))
    market = stepped(rich(name), rich(name).rounds // 2)
    saved, twins = market.snapshot(), [copy.deepcopy(market), pickle.loads(pickle.dumps(market))]
    market.device(market.agents[1].number).remove()
    run(market)
    market.restore(saved)
    assert market.round == market.steps == saved.round
    other = Market(rich(name))
    other.restore(saved)
    for each in (market, other, *twins):
        result = run(each)
        assert_same_tables(result, expected)
        assert result.manifest["interventions"] == []
        assert len(each.datacollector.get_model_vars_dataframe()) == each.round


def test_a_snapshot_keeps_changes_that_are_waiting():
    market = stepped(four(rounds=3), 1)
    market.device(0).cost = 5e-4
    saved = market.snapshot()
    market.device(0).cost = 9e-4
    market.restore(saved)
    assert by_round(run(market), "cost")[:, 0].tolist() == [1e-4, 5e-4, 5e-4]


def test_a_snapshot_can_go_on_under_later_events_but_not_under_other_settings():
    saved = stepped(four(rounds=4), 2).snapshot()
    longer = four(rounds=6, events=[{"round": 4, "mechanism": "equal_share"}])
    market = Market(longer)
    market.restore(saved)
    assert_same_tables(run(market), run(longer))
    with pytest.raises(MarketError, match="seed"):
        Market(four(rounds=4, seed=7)).restore(saved)


@pytest.mark.slow
def test_a_pickle_with_plug_ins_opens_in_another_process(tmp_path):
    (tmp_path / "market").write_bytes(pickle.dumps(stepped(rich("economics"), 2)))
    script = (
        "import pickle, pathlib; from fedmarket.sim import run;"
        "result = run(pickle.loads(pathlib.Path('market').read_bytes()));"
        "pathlib.Path('result').write_bytes(pickle.dumps(result))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_same_tables(pickle.loads((tmp_path / "result").read_bytes()), run(rich("economics")))


@pytest.mark.parametrize("saved", [False, True])
def test_a_pickled_result_can_be_read_and_audited(saved, tmp_path):
    result = run(trained(rounds=2), tmp_path / "run" if saved else None)
    twin = pickle.loads(pickle.dumps(result))
    assert_same_tables(twin, result)
    assert_sound(twin)
    assert audit(twin) == audit(result)


def test_a_market_that_is_dropped_is_freed():
    market = stepped(four(), 1)
    assert len(market.agents) == 5
    gone = weakref.ref(market)
    del market
    gc.collect()
    assert gone() is None


def test_the_solver_finds_where_sequential_play_comes_to_rest():
    game = Market(four("equal_share")).open_round().game
    rest = last(run(four("equal_share")))
    np.testing.assert_array_equal(equilibrium(game, game.truth.local_optimum), rest)
    with pytest.raises(MarketError, match="each of the 4"):
        equilibrium(game, [1, 2])
