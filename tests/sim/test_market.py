"""The Mesa model, the order of play, groups and events."""

import gc
import weakref

import mesa
import numpy as np
import pytest
from fedmarket.agents import Device, Server
from fedmarket.sim import Market, ScenarioError, run
from markets import assert_same_tables, by_round, four, last

CROWD = {"all": {"count": 400, "cost": {"distribution": "lognormal", "median": 1e-4, "sigma": 0.3}}}


def test_the_market_is_a_mesa_model():
    market = Market(four(), rounds=2)
    assert isinstance(market, mesa.Model)
    assert not market._host.roster.devices
    devices = market.agents_by_type[Device]
    assert devices.get("local_optimum") == [464, 436, 411, 354]
    market.run_model()
    assert (market.steps, len(market.agents), len(market.agents_by_type[Server])) == (2, 5, 1)
    assert len(set(market.agents.get("unique_id"))) == 5
    result = run(four(rounds=2))
    assert devices.get("contribution") == last(result).tolist()
    assert devices.get("group") == ["all"] * 4
    collected = market.datacollector.get_model_vars_dataframe()
    assert collected.to_dict("list") == result.rounds.to_dict("list")
    assert not hasattr(devices[0], "colour")


@pytest.mark.parametrize("processes", [1, 2])
def test_batch_run_varies_seeds_and_keys(processes):
    scenario = four(rounds=2, devices={"all": CROWD["all"] | {"count": 4}})
    varied = {"scenario": scenario, "seed": [1, 2], "mechanism.name": ["realfm", "equal_share"]}
    rows = mesa.batch_run(Market, varied, number_processes=processes, display_progress=False)
    assert len({row["total_contribution"] for row in rows}) == len(rows) == 4
    assert {row["round"] for row in rows} == {2}


def test_a_finished_market_is_freed():
    market = Market(four(rounds=2))
    market.run_model()
    assert len(market.agents) == 5
    reference = weakref.ref(market)
    del market
    gc.collect()
    assert reference() is None


def test_later_rounds_do_not_rewrite_earlier_ones():
    event = {"round": 3, "devices": {"all": {"cost": 2e-4, "strategy": "fixed"}}}
    short, long = (
        run(four("equal_share", rounds=rounds, events=[event][: rounds - 2])) for rounds in (2, 5)
    )
    assert long.agents.head(8).equals(short.agents)


def test_the_seed_decides_everything():
    def play(seed):
        return run(
            four(seed=seed, rounds=3, devices={"all": CROWD["all"] | {"count": 9}}, dynamics={})
        )

    assert_same_tables(play(1), play(1))
    assert not play(1).agents["contribution"].equals(play(2).agents["contribution"])


def test_the_three_orders_of_play():
    def first_round(order, seed=0):
        return tuple(
            last(
                run(
                    four(
                        "equal_share",
                        rounds=1,
                        seed=seed,
                        dynamics={"order": order, "start": "zero"},
                    )
                )
            )
        )

    assert first_round("simultaneous") == (464, 436, 411, 354)
    assert first_round("sequential") == (464, 0, 0, 0)
    assert len({first_round("random", seed) for seed in range(8)}) > 3


def test_only_the_revising_devices_move():
    dynamics = {"order": "simultaneous", "revision_rate": 0.3}
    moved = by_round(run(four("equal_share", rounds=2, devices=CROWD, dynamics=dynamics))) == 0
    assert moved.mean(axis=1) == pytest.approx([0.3, 0.51], abs=0.06)


def test_fixed_devices_give_their_number_from_round_1():
    rider = {
        "devices.all.strategy": {"name": "fixed", "contribution": 7},
        "dynamics.revision_rate": 0,
    }
    assert set(run(four(overrides=rider)).agents["contribution"]) == {7}


def test_draws_are_truncated_not_clipped():
    group = {"count": 4000, "cost": {"distribution": "normal", "mean": 0, "sd": 1}}
    group["capacity"] = {"distribution": "uniform", "low": -50, "high": 100}
    result = run(
        four("local", rounds=1, devices={"all": group}, dynamics={"order": "simultaneous"})
    )
    assert last(result, "cost").min() > 0
    assert last(result, "cost").mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.03)
    assert last(result, "capacity").mean() == pytest.approx(50, abs=2)
    assert abs(np.corrcoef(last(result, "cost"), last(result, "capacity"))[0, 1]) < 0.05


def test_events_change_the_mechanism_and_a_groups_numbers():
    events = [
        {"round": 5, "devices": {"all": {"capacity": 500}}},
        {"round": 2, "mechanism": {"name": "realfm", "profit_margin": 0.9}},
        {"round": 3, "mechanism": {"profit_margin": 1}},
        {"round": 6, "devices": {"all": {"local_optimum": 100}}},
    ]
    result = run(four("equal_share", rounds=6, events=events))
    assert result.rounds["mechanism"].tolist() == ["equal_share"] + ["realfm"] * 5
    assert (result.rounds["rate"] > 0).tolist() == [False, True, False, False, False, False]
    assert by_round(result)[4].tolist() == [500] * 4
    assert result.rounds["at_capacity"][4] == 4
    assert last(result, "local_optimum").tolist() == [100] * 4


def test_an_event_keeps_a_derived_cost():
    devices = {"all": {"count": 2, "local_optimum": 100}}
    result = run(
        four(
            rounds=2,
            devices=devices,
            events=[{"round": 2, "devices": {"all": {"payoff_scale": 8}}}],
        )
    )
    assert result.agents["cost"].nunique() == 1
    assert by_round(result, "local_optimum")[:, 0].tolist() == [100, 400]


def test_a_bad_event_fails_before_round_1():
    with pytest.raises(ScenarioError, match=r"event at round 9.*worth nothing"):
        Market(four(events=[{"round": 9, "devices": {"all": {"payoff_scale": 0}}}]))


def test_a_copy_with_an_update_plays_the_update():
    changed = four(rounds=2).model_copy(update={"mechanism": "equal_share"})
    assert set(run(changed).rounds["mechanism"]) == {"equal_share"}
