"""Subclasses of Device, other agents, their variables, and running such a market into a folder."""

import copy
import pickle
from dataclasses import replace

import mesa
import numpy as np
import pytest
from fedmarket.agents import Device, MarketError, Server, Strategy
from fedmarket.analysis import load_run
from fedmarket.analysis.store.files import FolderError
from fedmarket.sim import Market, audit, run
from markets import assert_same_tables, assert_sound, by_round, four, stepped, stop_after


class Rational(Device):
    def step(self):
        self.choose(self.best_response())


class Saver(Device):
    """Gives more as its savings grow."""

    def __init__(self, model, number):
        super().__init__(model, number)
        self.savings, self.mood = 0.0, "new"

    def step(self):
        self.choose(100 + round(100 * self.savings) + self.random.randrange(10))

    def advance(self):
        self.savings += self.utility
        self.mood = "content"


class Regulator(mesa.Agent):
    def __init__(self, model):
        super().__init__(model)
        self.seen = []

    def step(self):
        self.seen.append(self.model.history[-1]["round"])
        if self.model.round == 2:
            self.model.server.mechanism = "equal_share"


def regulated(rounds=5, **keys):
    market = Market(four(rounds=rounds, log={"variables": ["savings"]}, **keys), device_class=Saver)
    market.regulator = Regulator(market)
    return market


@pytest.mark.parametrize("order", ["sequential", "random", "simultaneous"])
def test_a_step_that_best_responds_is_the_built_in_strategy(order):
    scenario = four("equal_share", rounds=5, dynamics={"order": order})
    result = run(Market(scenario, device_class=Rational))
    assert_same_tables(result, run(scenario))
    took_part = {"round": 1, "what": "agents of the class Rational took part"}
    assert result.manifest["interventions"] == [took_part]


def test_a_class_can_be_for_one_group_or_one_device_and_reaches_newcomers():
    group = {"count": 2, "cost": 1e-4}
    scenario = four(
        rounds=3,
        devices={"plain": group, "own": group},
        events=[{"round": 2, "devices": {"own": {"count": 3}}}],
    )
    market = Market(scenario, device_class={"own": Saver})
    Rational(market, 0)
    run(market)
    assert [type(each) for each in market.agents] == [Server, Rational, Device, *[Saver] * 3]
    assert market.agent_types == [Server, Device, Rational, Saver]


def test_settings_made_in_init_hold_from_a_devices_first_round():
    class Dear(Device):
        def __init__(self, model, number):
            super().__init__(model, number)
            self.cost = 3e-4

    keys = {"rounds": 3, "events": [{"round": 2, "devices": {"all": {"count": 5}}}]}
    cheap, dear = (four(devices={"all": {"count": 4, "cost": c}}, **keys) for c in (1e-4, 3e-4))
    assert_same_tables(run(Market(cheap, device_class=Dear)), run(dear))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"step": lambda self: 5}, "must call self.choose"),
        ({"step": lambda self: self.choose(-2)}, "from 0 up"),
        ({"advance": lambda self: self.choose(5)}, "not device 0's turn"),
        ({"cost": 5}, "defines cost"),
    ],
)
def test_a_subclass_that_would_be_ignored_is_refused(body, message):
    with pytest.raises(MarketError, match=message):
        run(Market(four(), device_class=type("Mine", (Device,), body)))


def test_a_step_that_fails_loses_no_round():
    class Flaky(Rational):
        fails = False

        def step(self):
            if self.fails:
                raise KeyError("mine")
            super().step()

    market = Market(four(rounds=3), device_class=Flaky)
    market.step()
    market.device(2).fails = True
    with pytest.raises(KeyError, match="mine"):
        market.step()
    assert market.round == market.steps == 1
    market.device(2).fails = False
    assert_same_tables(run(market), run(four(rounds=3)))


def test_other_agents_are_stepped_once_a_round_and_have_ids_of_their_own():
    market, second = regulated(), None
    for _ in range(4):
        market.step()
        second = second or Regulator(market)
    assert len(set(market.agents.get("unique_id"))) == len(market.agents) == 7
    second.remove()
    result = run(market)
    assert (market.regulator.seen, second.seen) == ([1, 2, 3, 4, 5], [2, 3, 4])
    assert result.rounds["mechanism"].tolist() == ["realfm"] * 2 + ["equal_share"] * 3


def test_an_agent_can_end_the_run(tmp_path):
    class Stopper(mesa.Agent):
        def step(self):
            self.model.running = self.model.round < 3

    market = Market(four(rounds=9, log={"every": 2}))
    Stopper(market)
    result = run(market, tmp_path / "run")
    assert result.agents["round"].unique().tolist() == [2, 3]
    assert "ended after round 3, not 9" in result.manifest["interventions"][-1]["what"]


@pytest.mark.parametrize("saved", [False, True])
def test_own_variables_are_logged_as_they_stand_after_the_round(saved, tmp_path):
    scenario = four(rounds=4, log={"variables": ["savings", "mood", "joining_cost", "nothing"]})
    result = run(Market(scenario, device_class=Saver), tmp_path / "run" if saved else None)
    assert_sound(result)
    np.testing.assert_allclose(by_round(result, "savings"), by_round(result, "utility").cumsum(0))
    assert set(result.agents["mood"]) == {"content"}
    assert set(result.agents["joining_cost"]) == {0}
    assert "no device had a 'nothing'" in result.manifest["warnings"][-1]


def test_a_variable_is_blank_where_a_device_lacks_it(tmp_path):
    class Tagging(Market):
        def step(self):
            if self.round == 1:
                self.device(2).tag = 7
            super().step()

    result = run(Tagging(four(rounds=2, log={"variables": ["tag"]})), tmp_path / "run")
    np.testing.assert_array_equal(result.agents["tag"], [*[np.nan] * 6, 7, np.nan])


class Counting(Strategy):
    def choose(self, situation):
        return 10 + situation.memory.get("earned")

    def learn(self, situation, choice, utility):
        situation.memory.set("earned", situation.memory.get("earned") + utility)


def test_a_strategys_memory_can_be_read_and_logged():
    strategies = {"devices.all.strategy": [Counting(), "best_response"] * 2}
    market = Market(four(rounds=3, overrides=strategies, log={"variables": ["earned"]}))
    result = run(market)
    expected = by_round(result, "utility").cumsum(0) * [1, np.nan, 1, np.nan]
    np.testing.assert_allclose(by_round(result, "earned"), expected)
    assert market.device(2).strategy_memory == {"earned": expected[-1, 2]}
    assert market.device(1).strategy_memory == {}


def test_snapshots_and_copies_take_own_agents_and_their_luck_along():
    market = regulated()
    market.step()
    saved, twins = market.snapshot(), [copy.deepcopy(market), pickle.loads(pickle.dumps(market))]
    expected = run(market)
    Regulator(market)
    market.restore(saved)
    assert (market.regulator.seen, len(market.agents)) == ([1], 6)
    for each in (market, *twins):
        assert_same_tables(run(each), expected)
    with pytest.raises(MarketError, match="only the market that took it"):
        Market(market.settings).restore(saved)


def test_a_market_gets_a_folder_an_audit_and_an_honest_manifest(tmp_path):
    in_memory = run(regulated())
    run(regulated(), tmp_path / "run")
    stored = load_run(tmp_path / "run")
    assert_same_tables(stored, in_memory)
    assert audit(stored) == audit(in_memory)
    assert stored.manifest["repeatable"] is False
    assert [(each["round"], each["what"]) for each in stored.manifest["interventions"]] == [
        (1, "agents of the class Saver took part"),
        (1, "agents of the class Regulator took part"),
        (1, "the Python attribute savings was logged"),
        (3, "the mechanism was set to equal_share"),
    ]


def test_only_the_same_market_can_resume_such_a_folder(tmp_path):
    folder = tmp_path / "run"
    stop_after(regulated(), folder, 3)
    with pytest.raises(FolderError, match="make the Market as before"):
        run(regulated().settings, folder, resume=True)
    with pytest.raises(MarketError, match="does not repeat the stored run: in round 1"):
        run(Market(regulated().settings), folder, resume=True)
    assert len(load_run(folder).rounds) == 3
    assert_same_tables(run(regulated(), folder, resume=True), run(regulated()))


def test_rounds_that_were_played_by_hand_reach_the_folder(tmp_path):
    assert_same_tables(run(stepped(four(rounds=4), 2), tmp_path / "run"), run(four(rounds=4)))
    assert load_run(tmp_path / "run").manifest["repeatable"] is True


def test_a_market_that_has_forgotten_its_first_rounds_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr("fedmarket.sim.market.records.logbook.MOST_HELD_ROWS", 250)
    with pytest.raises(MarketError, match="no longer holds round 1"):
        run(stepped(four(rounds=4), 3), tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert len(run(Market(four(rounds=4))).agents) == 16


def test_an_abandoned_round_leaves_no_newcomer_and_no_draw_behind():
    class Dear(Saver):
        def __init__(self, model, number):
            super().__init__(model, number)
            self.cost = 9e-4

    def played(abandon):
        market = Market(four(rounds=4, turnover={"rate": 0.5}), device_class=Dear)
        market.step()
        if abandon:
            this_round = market.open_round()
            this_round.choose()
            this_round.abandon()
        return run(market)

    assert_same_tables(played(True), played(False))


@pytest.mark.parametrize("when", ["before", "turn", "after"])
def test_a_market_stops_wherever_it_is_told_to_and_logs_its_last_round(when):
    class Quitter(Device):
        def step(self):
            self.model.running &= not (when == "turn" and self.model.round == 2)

    class Stopping(Market):
        def step(self):
            self.running &= not (when == "before" and self.round == 2)
            super().step()
            self.running &= not (when == "after" and self.round == 3)

    result = run(Stopping(four(log={"every": 2}), device_class=Quitter))
    assert (len(result.rounds), set(result.agents["round"])) == (3, {2, 3})


def test_a_server_with_its_own_utility_is_not_held_to_the_planner():
    class Keen(Server):
        def utility(self, accuracy, paid):
            return 1e5 * accuracy - paid

    market = Market(four(rounds=2))
    Keen(market)
    found = audit(run(market))
    assert (found.best_welfare, found.answers()[5][1]) == (None, "yes")


def test_changes_that_miss_their_aim_get_a_message():
    events = [{"round": at, "mechanism": {"epsilon": 1e-8 * at}} for at in (1, 2)]
    market = Market(four(rounds=2, events=events))
    market.rounds, market.server.profit_margin = 5, 0.5
    market.server.mechanism = {"profit_margin": 0.5}
    with pytest.raises(MarketError, match="cannot be changed in place"):
        market.server.mechanism.profit_margin = 0.2
    with market.open_round() as this_round:
        this_round.game.terms["expected"] = this_round.game.truth.curve.__call__
    manifest = run(market).manifest
    assert "the posted terms were changed" in str(manifest["interventions"])
    for words in ("market.rounds", "server's profit_margin", "overrides the event", "replaces"):
        assert words in str(manifest["warnings"])


def test_mistakes_in_a_subclass_are_named():
    class Forgetful(Device):
        def __init__(self, model, number):
            pass

    class Careless(Device):
        @property
        def rich(self):
            return self.utilty > 1

    with pytest.raises(MarketError, match="must call super"):
        Market(four(), device_class=Forgetful).step()
    with pytest.raises(AttributeError, match="has no utilty"):
        run(Market(four(log={"variables": "rich"}), device_class=Careless))


class Echo(Strategy):
    def choose(self, situation):
        return 10

    def forges(self):
        return lambda sight: sight.last_step


def test_a_market_whose_forgery_is_a_lambda_can_be_pickled():
    market = stepped(four(overrides={"devices.all.strategy": Echo()}, rounds=2), 1)
    assert run(pickle.loads(pickle.dumps(market))).rounds["forged_share"].tolist() == [1, 1]


def test_a_device_reads_in_its_turn_what_it_has_just_remembered():
    seen = []

    class Counter(Device):
        def step(self):
            memory = self.situation.memory
            memory.set("turns", memory.get("turns") + 1)
            seen.append(self.strategy_memory["turns"])

    run(Market(four(rounds=2), device_class=Counter))
    assert seen == [1] * 4 + [2] * 4


def test_a_server_may_skip_looking_ahead_and_write_in_the_history():
    notes = []

    class Forgetful(Server):
        def post(self, context, truth, reports):
            notes.extend(row["note"] for row in context.history[-1:])
            return super().post(replace(context, stackelberg=None), truth, reports)

        def advance(self):
            self.model.history[-1]["note"] = self.model.round

    plan = {"parameter": "budget", "low": 0.1, "high": 0.3}
    Forgetful(
        market := Market(four({"name": "auction", "budget": 0.1}, stackelberg=plan, rounds=3))
    )
    assert len(run(market).rounds) == 3
    assert notes == [1, 2]
