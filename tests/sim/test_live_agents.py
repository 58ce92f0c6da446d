"""Settings, removals and mechanisms that are set on agents. Each is checked against an event."""

import numpy as np
import pandas as pd
import pytest
from fedmarket.agents import Device, MarketError, Server
from fedmarket.analysis import load_run, plot_free_riding, summary
from fedmarket.sim import Market, ScenarioError, audit, run
from markets import assert_same_tables, assert_sound, by_round, four, stepped, trained


def as_event(make, change, **keys):
    return run(make(rounds=4, events=[{"round": 3} | change], **keys))


@pytest.mark.parametrize(
    ("make", "key", "value"),
    [
        (four, "cost", 3e-4),
        (four, "local_optimum", 150),
        (four, "capacity", 200),
        (four, "quality", 0.8),
        (four, "joining_cost", 0.01),
        (four, "cost_exponent", 1.1),
        (four, "payoff_scale", 2),
        (four, "reported_cost_factor", 1.5),
        (four, "keeps_model", True),
        (four, "payoff", "power"),
        (four, "strategy", {"name": "fixed", "contribution": 40}),
        (trained, "cost", 0.003),
        (trained, "capacity", 20),
        (trained, "local_steps", 2),
        (trained, "strategy", "faker"),
        (trained, "falls_back", False),
        (trained, "tests_on", "own"),
    ],
)
def test_setting_a_key_is_an_event_of_the_next_round(make, key, value):
    market = stepped(make(rounds=4), 2)
    market.agents_by_type[Device].set(key, value)
    result, expected = run(market), as_event(make, {"devices": {"all": {key: value}}})
    assert_same_tables(result, expected)
    assert result.manifest["interventions"] == [{"round": 3, "what": f"{key} was set"}]
    assert not result.manifest["repeatable"]
    if key not in ("keeps_model", "falls_back"):  # which do not matter in these markets
        assert not result.agents.equals(run(make(rounds=4)).agents)


def test_one_device_changes_alone_and_reads_back():
    market = stepped(four(rounds=3), 1)
    device, before = market.device(2), market.device(2).utility
    device.cost = 4e-4
    assert (device.cost, device.utility) == (4e-4, before)
    costs = by_round(run(market), "cost")
    np.testing.assert_allclose(costs[:, 2], [1.2e-4, 4e-4, 4e-4])
    assert (costs[:, [0, 1, 3]] == costs[0, [0, 1, 3]]).all()
    assert device.utility != before


def test_a_change_before_round_one_is_a_change_of_the_scenario():
    market = Market(four(rounds=3))
    market.agents_by_type[Device].set("cost", 3e-4)
    assert_same_tables(run(market), run(four(rounds=3, overrides={"devices.all.cost": 3e-4})))


def test_a_change_during_a_round_waits_for_the_next():
    market = Market(four(rounds=2))
    with market.open_round():
        market.device(0).cost = 3e-4
        market.device(1).remove()
        market.server.mechanism = "equal_share"
    result = run(market)
    assert by_round(result, "cost")[:, 0].tolist() == [1e-4, 3e-4]
    assert result.rounds["devices"].tolist() == [4, 3]
    assert result.rounds["mechanism"].tolist() == ["realfm", "equal_share"]


def test_an_attribute_can_be_set():
    market = stepped(four(rounds=2, overrides={"devices.all.attributes.name": "x"}), 1)
    market.device(1).name = "a longer name"
    assert by_round(run(market), "name")[:, 1].tolist() == ["x", "a longer name"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("cost", -1, "device 0: cost"),
        ("cost", "cheap", "device 0: cost"),
        ("cost", np.nan, "device 0: cost"),
        ("capacity", 2.5, "device 0: capacity"),
        ("keeps_model", "no", "True or False"),
        ("strategy", "best_respons", "best_response"),
        ("local_steps", 3, "without \\[training\\]"),
    ],
)
def test_a_bad_value_is_refused_when_it_is_set(key, value, message):
    market = Market(four(rounds=2))
    with pytest.raises(ScenarioError, match=message):
        setattr(market.device(0), key, value)
    assert run(market).manifest["repeatable"]


@pytest.mark.parametrize("rounds", [0, 1])
@pytest.mark.parametrize(
    "name", ["contribution", "utility", "payment", "joined", "group", "reported_cost", "number"]
)
def test_an_outcome_cannot_be_set(name, rounds):
    with pytest.raises(AttributeError, match="cannot be set"):
        setattr(stepped(four(), rounds).device(0), name, 1)


def test_a_misspelt_key_gets_a_warning():
    market = Market(four())
    market.device(0).capacty = 5
    assert "did you mean capacity?" in market.warnings[0]


@pytest.mark.parametrize("make", [four, trained])
def test_removing_a_device_is_a_smaller_count(make):
    keys = {"devices": {"all": {"count": 4, "cost": 0.004, "capacity": 100}}}
    market = stepped(make(rounds=4, **keys), 2)
    market.device(3).remove()
    assert market.agents_by_type[Device].get("number") == [0, 1, 2]
    with pytest.raises(MarketError, match="removed"):
        market.device(3)
    assert_same_tables(run(market), as_event(make, {"devices": {"all": {"count": 3}}}, **keys))


def test_a_market_keeps_its_server_and_one_device():
    market = Market(four())
    for number in range(3):
        market.device(number).remove()
    for agent in (market.device(3), market.server):
        with pytest.raises(MarketError, match="needs"):
            agent.remove()
    market.step()
    assert market.history[-1]["devices"] == 1


def test_agents_follow_turnover():
    devices = {"all": {"count": 6, "cost": 1e-4}}
    market = Market(four(rounds=8, devices=devices, turnover={"rate": 0.3}))
    seen = []
    while market.running:
        market.step()
        seen += market.agents_by_type[Device].get(["number", "utility"])
    assert seen == run(market).agents[["device", "utility"]].to_numpy().tolist()


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("mechanism", ["equal_share", {"name": "posted_price", "price": 2e-4}])
def test_a_new_mechanism_is_an_event_of_the_next_round(mechanism, saved, tmp_path):
    class Switching(Market):
        def step(self):
            if self.round == 2:
                self.server.mechanism = mechanism
            super().step()

    result = run(Switching(four(rounds=4)), tmp_path / "run" if saved else None)
    expected = as_event(four, {"mechanism": mechanism})
    pd.testing.assert_frame_equal(result.rounds, expected.rounds, check_like=True)
    pd.testing.assert_frame_equal(result.agents, expected.agents)
    found = vars(audit(load_run(tmp_path / "run") if saved else result))
    assert found | {"notes": ()} == vars(audit(expected)) | {"notes": ()}
    assert "Python code changed this run" in found["notes"][-1]
    assert summary(result)[:2] == summary(expected)[:2]
    assert "does not repeat this run: in round 3" in summary(result)[-1]
    assert [each.get_text() for each in plot_free_riding(result).texts] == [
        result.rounds["mechanism"].iloc[-1]
    ]
    if saved:
        assert len(pd.read_parquet(tmp_path / "run" / "rounds").columns) == result.rounds.shape[1]


def test_a_new_server_takes_the_old_ones_place():
    market = stepped(four(rounds=4), 2)
    server = Server(market, "equal_share")
    assert list(market.agents_by_type[Server]) == [server] == [market.server]
    assert_same_tables(run(market), as_event(four, {"mechanism": "equal_share"}))


def test_a_later_event_replaces_a_mechanism_that_was_set():
    market = stepped(four(rounds=4, events=[{"round": 4, "mechanism": "penalty"}]), 1)
    market.server.mechanism = "equal_share"
    result = run(market)
    assert result.rounds["mechanism"].tolist() == ["realfm", *["equal_share"] * 2, "penalty"]
    assert_sound(result)


@pytest.mark.parametrize(
    ("mechanism", "message"), [("contract", "buys updates"), ("realfn", "realfm"), (3, "mechanism")]
)
def test_an_unfit_mechanism_is_refused(mechanism, message):
    with pytest.raises(ScenarioError, match=message):
        Market(four()).server.mechanism = mechanism


def test_untouched_devices_get_no_objects(monkeypatch):
    made, make = [], Device.__init__
    monkeypatch.setattr(Device, "__init__", lambda *given: (made.append(given[2]), make(*given))[1])
    market = stepped(four(rounds=3), 1)
    market.device(2).cost = 3e-4
    market.restore(market.snapshot())
    run(market)
    assert made == [2]
