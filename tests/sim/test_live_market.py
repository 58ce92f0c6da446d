"""What the dashboard does to a market, with no browser."""

import contextlib
import io
import random
import threading
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from fedmarket import analysis
from fedmarket.agents import Mechanism
from fedmarket.sim import load_scenario, run
from fedmarket.sim.dashboard.close_up import close_up_of, options_of
from fedmarket.sim.dashboard.download import download, download_name
from fedmarket.sim.dashboard.live import LiveMarket
from fedmarket.sim.dashboard.player import WAITING, Player
from fedmarket.sim.dashboard.tabs import Tabs
from fedmarket.sim.dashboard.view import history_of, setup_of
from markets import SQRT, by_round, four, trained, wait_for

pytestmark = pytest.mark.filterwarnings("ignore::fedmarket.sim.MarketWarning")
PLUG_IN = """
from fedmarket.agents import Mechanism

class Mine(Mechanism):
    bonus: float = 0

    def post(self, reports, context):
        number = context.last_terms.get("number", 0) + 1
        return {"bonus": self.bonus if number < 3 else 1 / int(self.bonus), "number": number}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, terms["bonus"]
"""
WITH_FILES = """
rounds = 4
mechanism = { name = "mine:Mine", bonus = 0.5 }
curve = { form = "sqrt", a_opt = 0.9, k = 1 }
devices.all.file = "tables/d.csv"
"""


def changing():
    """Groups of every kind of cost, whose sizes events change."""
    spread = {"distribution": "lognormal", "median": 1e-4, "sigma": 0.2}
    groups = {
        "drawn": {"count": 4, "cost": spread, "capacity": 2000},
        "late": {"count": 0, "cost": 2e-4, "capacity": 2000},
        "derived": {"count": 2, "local_optimum": [300, 400], "capacity": 2000},
    }
    events = [
        {"round": 3, "devices": {"late": {"count": 2}}},
        {"round": 5, "devices": {"drawn": {"count": 2}}, "mechanism": "realfm"},
        {"round": 6, "devices": {"late": {"count": 0}}},
    ]
    return four("equal_share", devices=groups, events=events, rounds=7, curve=SQRT)


@pytest.fixture
def with_files(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/d.csv").write_text("name,cost\nNorth,1e-4\nSouth,2e-4\n")
    (tmp_path / "mine.py").write_text(PLUG_IN)
    (tmp_path / "s.toml").write_text(WITH_FILES)
    return str(tmp_path / "s.toml")


def test_the_dials_hold_for_every_group_through_its_events():
    market = LiveMarket(changing())
    market.step()
    market.set_dials(costs=2, riders=0.5)
    played, plain = run(market), run(changing())
    np.testing.assert_allclose(by_round(played, "cost")[1:], 2 * by_round(plain, "cost")[1:])
    riders = (played.agents["strategy"] != "best_response").groupby(played.agents["round"]).mean()
    assert riders.tolist() == [0] + [0.5] * 6


def test_the_slider_can_go_back_just_as_an_event_resizes_a_group():
    market = LiveMarket(changing())
    market.set_dials(riders=1)
    for _ in range(4):
        market.step()
    market.set_dials(riders=0)
    assert set(run(market).agents.query("round > 4")["strategy"]) == {"best_response"}


def test_dials_that_are_turned_back_restore_the_scenario():
    market = LiveMarket(changing())
    market.set_dials(costs=4, riders=1)
    market.step()
    market.step()
    market.set_dials(costs=1, riders=0)
    played, plain = run(market), run(changing())
    np.testing.assert_allclose(by_round(played, "cost")[2:], by_round(plain, "cost")[2:])
    assert set(played.agents.query("round > 2")["strategy"]) == {"best_response"}


@pytest.mark.parametrize("seed", range(6))
def test_the_scenario_repeats_whatever_was_changed(seed, tmp_path):
    luck, market = random.Random(seed), LiveMarket(changing() if seed else trained(rounds=7))
    changes = [
        lambda: market.set_mechanism(luck.choice(market.mechanisms)),
        lambda: market.set_parameter("profit_margin", luck.random()),
        lambda: market.set_dials(costs=luck.choice([0.5, 1, 2])),
        lambda: market.set_dials(riders=luck.choice([0, 0.3])),
        lambda: market.cancel(luck.randint(1, 6)),
    ]
    for _ in range(7):
        for change in luck.sample(changes, 2):
            with contextlib.suppress(ValueError):
                change()
        market.step()
    assert len(market.settings.events) > 3
    (tmp_path / "s.toml").write_bytes(download(market.settings))
    repeated = run(tmp_path / "s.toml").rounds
    pd.testing.assert_frame_equal(repeated, market.so_far().rounds[list(repeated)])


def test_a_mechanism_comes_back_with_its_parameters_and_its_stackelberg_server():
    looking = {"parameter": "budget", "low": 0.1, "high": 2}
    market = LiveMarket(four({"name": "auction", "budget": 1.5}, stackelberg=looking))
    market.set_mechanism("realfm")
    market.set_parameter("profit_margin", 0.8)
    market.step()
    market.set_mechanism("auction")
    assert market.next_settings.mechanism.budget == 1.5
    assert [each.is_picked for each in setup_of(market).rules[0].parameters] == [True]
    market.set_mechanism("realfm")
    assert market.next_settings.mechanism.profit_margin == 0.8


def test_an_event_that_would_override_the_user_is_announced_and_can_be_cancelled():
    market = LiveMarket(changing())
    market.set_mechanism("local")
    warned = [(each.round, each.text) for each in setup_of(market).coming if each.overrides_user]
    assert warned == [(5, "devices.drawn.count = 2, mechanism = realfm")]
    market.cancel(5)
    assert set(run(market).rounds["mechanism"]) == {"local"}


def test_a_download_holds_its_tables_and_plug_ins(with_files, tmp_path):
    market = LiveMarket(with_files)
    market.set_mechanism("local")
    market.step()
    market.set_mechanism("mine:Mine")
    market.set_rounds(2)
    assert download_name(market.settings) == "scenario.zip"
    zipfile.ZipFile(io.BytesIO(download(market.settings))).extractall(tmp_path / "elsewhere")
    (tmp_path / "mine.py").unlink()
    assert run(tmp_path / "elsewhere/scenario.toml").rounds["payments"].tolist() == [0, 1]


def test_a_plug_ins_error_pauses_play_and_loses_nothing(with_files):
    with contextlib.closing(Player(with_files)) as player:
        player.play(True)
        wait_for(lambda: player.view.error)
        assert "ZeroDivisionError" in player.view.error
        assert "mine.py, line 9" in player.view.error
        assert (player.view.is_playing, player.view.setup.played) == (False, 2)
        wait_for(lambda: player.view.history.played == 2)
        assert list(player.view.close_up.listed) == ["North (device 0)", "South (device 1)"]

        player.change(lambda market: market.set_parameter("bonus", 2))
        player.play(True)
        wait_for(lambda: player.view.setup.played == 4 and not player.view.is_playing)
        assert player.view.error == ""


def test_a_market_for_updates_announces_no_accuracy():
    market = LiveMarket(load_scenario("contract", {"rounds": 1}))
    market.step()
    assert "model error 0.046, 92.83 local updates given" in history_of(market).headline


def imitating():
    strategy = {"name": "fixed", "contribution": "local_optimum"}
    group = {"count": 40, "cost": 1e-3, "capacity": 500, "strategy": strategy}
    return four(devices={"all": group}, imitation={"rate": 0.5, "intensity": 1000}, rounds=12)


def test_the_dial_for_costs_leaves_the_strategies_that_devices_copied():
    market = LiveMarket(imitating())
    market.set_mechanism("penalty")
    market.set_dials(riders=0.5)
    for _ in range(5):
        market.step()
    market.set_dials(costs=0.5)
    market.step()
    riders = (by_round(market.so_far(), "strategy") == "fixed(contribution=0)").sum(axis=1)
    assert riders[0] == 20
    assert riders[-1] <= riders[-2] < 15


def test_the_slider_moves_only_the_devices_that_it_passes():
    script = {"name": "script", "actions": [{"contribution": 7}], "repeat": True}
    market = LiveMarket(four(device={"1": {"strategy": script}, "3": {"strategy": script}}))
    for share in 0.25, 0.5, 0:
        market.set_dials(riders=share)
        market.step()
    given = by_round(market.so_far(), "contribution")
    assert given[:, [1, 3]].tolist() == [[7, 7], [0, 7], [7, 7]]
    assert (given[:, 0] > 0).tolist() == [False, False, True]


def test_the_dial_for_costs_scales_every_kind():
    modes = {"private": {"rho": 2, "fixed_cost": 0.25}}
    group = {"count": 1, "cost": 0.01, "capacity": 10, "payoff": "none", "modes": modes}
    group |= {"joining_cost": 0.5, "privacy_cost": 0.3}
    price = {"name": "posted_price", "price": 5}
    market = LiveMarket(four(price, devices={"all": group}))
    for factor in 1, 4, 1:
        market.set_dials(costs=factor)
        market.step()
    agents = market.so_far().agents
    costs = 10 * 0.01 + 0.5 + 0.3 * 2 + 0.25
    assert agents.eval("payment - utility").tolist() == pytest.approx([costs, 4 * costs, costs])


@pytest.mark.parametrize("chosen", ["realfm", "penalty"])
@pytest.mark.parametrize("played", [0, 2])
def test_the_list_of_events_is_what_will_happen(chosen, played):
    market = LiveMarket(four("equal_share", events=[{"round": 3, "mechanism": "realfm"}], rounds=3))
    for _ in range(played):
        market.step()
    market.set_mechanism(chosen)
    coming = setup_of(market).coming
    played_out = run(market).rounds["mechanism"].tolist()
    happens = played_out[1] != played_out[2] == "realfm"
    overrides = played_out[1:] == ["penalty", "realfm"]
    listed = [(each.text, each.overrides_user) for each in coming]
    assert listed == [("mechanism = realfm", overrides)] * happens
    assert happens == ((chosen == "penalty") != bool(played))


def test_a_refusal_names_only_events_that_the_scenario_has():
    event = {"round": 5, "mechanism": {"profit_margin": 0.5}}
    market = LiveMarket(four(events=[event], rounds=6))
    with pytest.raises(ValueError, match=r"^mechanism.*epsilon") as refusal:
        market.set_parameter("epsilon", -1)
    assert "event" not in str(refusal.value)
    with pytest.raises(ValueError, match=r"^cancel the event of round 5 first"):
        market.set_mechanism("local")


def test_a_change_that_moves_nothing_is_no_event():
    market = LiveMarket(four())
    market.step()
    market.set_dials(riders=0.05)
    market.set_mechanism("local")
    market.set_mechanism("realfm")
    assert market.settings.events == []


def test_only_the_last_round_moves_the_last_round():
    market = LiveMarket(four(rounds=2, events=[{"round": 3, "mechanism": "local"}]))
    market.step()
    market.set_dials(costs=2)
    market.set_rounds(1)
    assert (len(market.settings.events), setup_of(market).coming) == (1, [])
    with pytest.raises(ValueError, match="raise it first"):
        market.set_mechanism("penalty")
    assert market.settings.rounds == 1


def test_each_server_has_its_own_controls(tmp_path):
    market = LiveMarket(load_scenario("two_pots", {"rounds": 3}))
    market.set_parameter("pot", 8, "south")
    market.step()
    market.set_mechanism("equal_share", "north")
    market.step()
    market.set_mechanism("shared_pot", "north")
    market.step()
    pots = market.so_far().servers.pivot(index="round", columns="server", values="pot")
    assert pots.fillna(0).to_dict("list") == {"north": [16, 0, 16], "south": [8, 8, 8]}
    (tmp_path / "s.toml").write_bytes(download(market.settings))
    pd.testing.assert_frame_equal(run(tmp_path / "s.toml").rounds, market.so_far().rounds)


def test_a_long_market_keeps_fewer_rounds_of_its_devices(monkeypatch):
    monkeypatch.setattr("fedmarket.sim.dashboard.recording.MOST_HELD_ROWS", 12)
    market = LiveMarket(four())
    for _ in range(11):
        market.step()
    so_far = market.so_far()
    assert (len(so_far.rounds), so_far.agents["round"].unique().tolist()) == (11, [4, 8, 11])
    assert "one round in 4" in analysis.summary(so_far)[-1]


def test_the_close_up_has_every_mode_and_server_and_agrees_with_the_regret():
    modes = {"devices.all.modes": {"honest": {}, "lazy": {"care": 0.5, "cost_factor": 0.3}}}
    market = LiveMarket(load_scenario("two_pots", modes))
    market.step()
    record = market.core.latest
    for row in range(6):
        options = list(options_of(record, row))
        assert [each.where for each in options] == [
            f" in the mode {mode} at {server}"
            for server in ("north", "south")
            for mode in ("honest", "lazy")
        ]
        best = max(each.utility.max() for each in options)
        assert best == pytest.approx(record.expected_utility[row] + record.regret[row])


def test_an_auction_has_no_slider_and_its_loser_is_told_why_it_had_no_option():
    market = LiveMarket(four({"name": "auction", "budget": 25}))
    market.step()
    winner, loser = (close_up_of(market.core.latest, number) for number in (0, 3))
    assert "for a claim of 100,000" in winner.text
    assert (loser.picture, "its bid lost" in loser.text) == (None, True)
    assert not setup_of(market).can_ride


def test_a_false_name_is_given_no_options_of_its_own():
    market = LiveMarket(four(device={"0": {"names": 2}}))
    market.step()
    shown = [close_up_of(market.core.latest, number).picture for number in (0, 1, 4)]
    assert [each is None for each in shown] == [True, False, True]


IS_SLOW = threading.Event()


class Endless(Mechanism):
    """While `IS_SLOW` is set, each of a round's many calls of the rule takes a second."""

    def rule(self, terms, own, contribution, totals, accuracy):
        time.sleep(IS_SLOW.is_set())
        return accuracy, 0


def test_a_long_round_is_stopped_without_a_trace_and_other_tabs_say_that_they_wait():
    scenario = four(Endless, rounds=2, dynamics={"order": "random", "revision_rate": 0.5})
    IS_SLOW.set()
    with contextlib.closing(Player(scenario)) as slow:
        slow.step()
        slow.step()
        wait_for(lambda: slow.view.busy_with.startswith("Playing round 1"))
        with contextlib.closing(Player("three_devices")) as other:
            wait_for(lambda: other.view.busy_with == WAITING)
            slow.stop()
            wait_for(lambda: other.view.setup)
        assert (slow.view.setup.played, slow.view.error) == (0, "")
        IS_SLOW.clear()
        slow.play(True)
        wait_for(lambda: slow.view.history.played == 2)
        told = next(each for each in slow.view.history.blocks if each.heading == "What happened")
        assert told.lines == analysis.summary(run(scenario))


def test_a_tab_keeps_its_player_until_it_has_been_gone_a_while(monkeypatch):
    tabs = Tabs("three_devices")
    first = tabs.open("a")
    tabs.leave("a")
    assert tabs.open("a") is first
    closed, close = threading.Event(), first.close
    monkeypatch.setattr(first, "close", lambda: (close(), closed.set()))
    for name in "_SECONDS_PLAYED_ON", "_SECONDS_KEPT":
        monkeypatch.setattr(f"fedmarket.sim.dashboard.tabs.{name}", 0)
    tabs.leave("a")
    wait_for(closed.is_set)
    with contextlib.closing(tabs.open("a")) as second:
        assert second is not first
