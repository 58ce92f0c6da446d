"""Imitation, turnover and shocks."""

import numpy as np
import pytest
from fedmarket.agents import Device
from fedmarket.agents.dynamics.imitation import Imitation
from fedmarket.agents.dynamics.networks import NETWORKS, Ring, anyone_else, neighbour
from fedmarket.agents.random_streams import RandomStreams
from fedmarket.sim import Market, ScenarioError, run
from markets import assert_same_tables, assert_sound, four, stop_after, trained

RIDING = {"name": "fixed", "contribution": 0}


def crowd(imitation, mechanism="equal_share", **keys):
    devices = {
        "honest": {"count": 700, "cost": 1e-4, "strategy": "fixed"},
        "riders": {"count": 300, "cost": 1e-4, "strategy": RIDING},
    }
    plan = {"rounds": 10, "dynamics": {"order": "simultaneous"}} | keys
    return four(mechanism, devices=devices, imitation=imitation, **plan)


def riders(result):
    return (
        (result.agents["strategy"] == "fixed(contribution=0)")
        .groupby(result.agents["round"])
        .mean()
    )


def test_zero_intensity_is_neutral_drift():
    ends = [
        riders(run(crowd({"rate": 1, "intensity": 0}, seed=seed))).iloc[-1] for seed in range(30)
    ]
    # Each round, half of the devices copy at random: a variance of 0.75·p(1 − p)/n.
    spread = np.sqrt(9 * 0.75 * 0.21 / 1000)
    assert np.mean(ends) == pytest.approx(0.3, abs=3 * spread / np.sqrt(30))
    assert np.std(ends) == pytest.approx(spread, rel=0.4)


@pytest.mark.parametrize("network", [{}, *({"network": name} for name in NETWORKS)])
def test_the_strategy_with_more_surplus_spreads(network):
    imitation = {"rate": 0.5, "intensity": 1000} | network
    assert riders(run(crowd(imitation))).iloc[-1] > 0.6
    assert riders(run(crowd(imitation, "realfm"))).iloc[-1] < 0.15


def test_the_fermi_rule_and_mutation_by_their_rates():
    count = 100_000
    strategy, devices = np.arange(count) % 2, np.arange(count)
    new = Imitation(rate=0.5, intensity=2).spread(
        strategy, 0.5 * strategy, devices ^ 1, [0, 1], devices, RandomStreams(0)
    )
    assert (new != strategy).reshape(-1, 2).mean(axis=0) == pytest.approx(
        [0.5 / (1 + np.e**-1), 0.5 / (1 + np.e)], abs=0.01
    )
    new = Imitation(rate=0, mutation=0.3).spread(
        strategy, 0 * strategy, devices, [0, 1, 2], devices, RandomStreams(0)
    )
    assert (new == 2).mean() == pytest.approx(0.1, abs=0.005)


def test_peers_are_others_and_on_a_network_neighbours():
    draw = RandomStreams(0).uniform("test", np.arange(50))
    assert (anyone_else(draw) != np.arange(50)).all()
    node = np.random.default_rng(0).permutation(50)
    assert set((node[neighbour(Ring(), 50, 0, node, draw)] - node) % 50) == {1, 49}
    assert neighbour(Ring(), 50, 0, np.array([3, 20]), draw[:2]).tolist() == [0, 1]


def test_turnover_never_reuses_a_number():
    result = run(crowd({"network": "ring"}, turnover={"rate": 0.2}))
    assert_sound(result)
    assert set(result.agents.groupby(["round", "group"]).size()) == {700, 300}
    stays = result.agents.groupby("device")["round"].agg(["min", "max", "size"])
    assert (stays["max"] - stays["min"] + 1 == stays["size"]).all()
    assert len(stays) == pytest.approx(1000 + 9 * 200, rel=0.05)


def test_a_population_tends_to_its_entry_over_its_exit_rate():
    result = run(crowd(None, turnover={"rate": 0.5, "entry_rate": 0.1}))
    assert result.rounds["devices"].iloc[-1] == pytest.approx(200, rel=0.2)
    assert run(crowd(None, turnover={"rate": 1, "entry_rate": 0})).rounds["devices"].iloc[-1] == 1


def test_events_let_devices_enter_and_leave():
    events = [
        {"round": 2, "devices": {"late": {"count": 3, "cost": 2e-4}}},
        {"round": 3, "devices": {"late": {"count": 1}}},
        {"round": 4, "devices": {"late": {"count": 2}}},
    ]
    market = Market(four(rounds=4, events=events))
    present = []
    while market.running:
        market.step()
        present.append(market.agents_by_type[Device].get("number")[4:])
    assert present == [[], [4, 5, 6], [4], [4, 7]]


def test_newcomers_get_data_that_nobody_holds_and_runs_resume(tmp_path):
    changes = {
        "turnover": {"rate": 0.3, "entry_rate": 0.6},
        "training.partition": "dirichlet",
        "devices.all.capacity": 150,
        "devices.all.strategy": "bandit",
        "devices.fakers": {
            "count": 2,
            "cost": 0.01,
            "capacity": 150,
            "strategy": {"name": "faker", "forgery": "delta"},
        },
        "imitation": {"rate": 0.5, "mutation": 0.1},
        "detector": "cosine",
    }
    market = Market(trained(changes))
    while market.running:
        market.step()
        shares = market.core.state.source.trainer.shares
        assert list(shares) == market.core.latest.agents["device"].tolist()
        assert len(set(np.concatenate(list(shares.values())))) == 150 * len(shares)
    assert any("turned away" in each for each in market.warnings)
    stop_after(trained(changes), tmp_path, 2)
    assert_same_tables(run(trained(changes), tmp_path, resume=True), run(trained(changes)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"turnover.rate": 0.1, "devices.more": {"count": 1, "cost": 1}},
            "devices.more.capacity: must be stated",
        ),
        (
            {"events": [{"round": 2, "devices": {"more": {"count": 1, "cost": 1}}}]},
            "need their capacity stated",
        ),
        (
            {"turnover": {"rate": 0.1, "entry_rate": 0.1}, "imitation.network": "ring"},
            "fixed number of places",
        ),
        (
            {
                "detector": "cosine",
                "training": "none",
                "curve": {"form": "sqrt", "a_opt": 0.9, "k": 1},
            },
            "needs .training",
        ),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(ScenarioError, match=message):
        Market(trained(changes))
