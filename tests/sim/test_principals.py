"""Principals, false names, scripts and planners in play."""

import numpy as np
import pytest
from exploitable import Trust, earned, giving, script, sellers
from fedmarket.agents import Action, MarketError, Strategy
from fedmarket.sim import Market, MarketWarning, ScenarioError, load_scenario, run
from fedmarket.sim.rl import parallel_env
from markets import (
    EVERYTHING,
    assert_same_tables,
    assert_sound,
    by_round,
    last,
    stop_after,
    trained,
)

PRICE = {"name": "posted_price", "price": 0.02}
AUCTION = {"name": "auction", "budget": 8}


def trusted(strategy, rounds=8):
    return run(
        sellers(Trust(), {"rounds": rounds}, count=1, capacity=100, strategy=strategy)
    ).agents


def planner(horizon, discount=1):
    return {"name": "planner", "horizon": horizon, "discount": discount}


def test_a_planner_builds_trust_only_if_it_looks_far_enough():
    assert not trusted("best_response")["contribution"].any()
    assert not trusted(planner(3))["contribution"].any()
    agents = trusted(planner(4))
    assert (agents["contribution"] == 100).all()
    assert agents["utility"].sum() == pytest.approx(4.015625)


@pytest.mark.parametrize(("discount", "given"), [(0.66, 0), (0.67, 100)])
def test_an_endless_planner_needs_a_discount_above_two_thirds(discount, given):
    assert trusted(planner(40, discount), rounds=1)["contribution"].tolist() == [given]


def test_a_planner_knows_neither_the_end_nor_the_events():
    scenario = sellers(Trust(), {"rounds": 3}, count=1, capacity=100, strategy=planner(4))
    ending = load_scenario(scenario, {"events": [{"round": 3, "mechanism": "equal_share"}]})
    assert by_round(run(ending)).ravel().tolist() == [100, 100, 0]


class Banning(Trust):
    """Pays a fixed price, but never again to a device that was flagged."""

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.02 * (terms["trust"][own.row] == 0) * contribution - 1.5 * (
            terms["new"][own.row] > 0
        )

    def first_memory(self):
        return {"trust": 0.0, "new": 1.0}

    def post(self, reports, context):
        return dict(context.memory)

    def remember(self, memory, own, outcome):
        return {"trust": memory["trust"] + outcome.flagged, "new": memory["new"] * ~outcome.joined}


def test_a_planner_reckons_with_what_a_flag_does_to_its_future():
    def modes(strategy):
        group = {
            "count": 1,
            "capacity": 100,
            "modes": {"honest": {}, "forged": {"forgery": "plain"}},
        }
        keys = {"detector": {"name": "spot_check", "chance": 0.4}, "rounds": 3, "seed": 1}
        return run(sellers(Banning(), keys, strategy=strategy, **group)).agents["mode"].tolist()

    assert modes(planner(8)) == ["honest"] * 3
    assert "honest" not in modes(planner(1))


def test_a_planner_feeds_a_model_that_continues():
    def given(strategy):
        keys = {"training.continues": True, "training.communication_rounds": 1, "rounds": 1}
        keys |= {"devices.all": {"count": 1, "cost": 0.006, "strategy": strategy}}
        return last(run(trained(keys, mechanism="equal_share")))[0]

    assert given(planner(5)) > given("best_response")


def test_a_principals_best_responders_rig_an_auction():
    keys = {"cost": [0.01, 0.02, 0.03, 0.1], "capacity": 100}
    honest, ring = (run(sellers(AUCTION, **keys, principal=it)) for it in ("", ["a", "a", "a", ""]))
    assert last(honest, "utility")[:3].sum() == pytest.approx(3)
    assert earned(ring, "a") == pytest.approx(2 * 7)
    assert_sound(ring)


def test_a_copy_is_collected_once_and_teaches_nothing():
    keys = {
        "count": 2,
        "capacity": 100,
        "payoff": "linear",
        "joining_cost": 0.1,
        "strategy": giving(100),
    }
    plain, copied = (run(sellers(PRICE, names=[it, 1], copies=True, **keys)) for it in (1, 3))
    assert copied.rounds["accuracy"].tolist() == plain.rounds["accuracy"].tolist()
    agents = copied.agents.tail(4)
    assert agents["alias_of"].fillna(-1).tolist() == [-1, -1, 0, 0]
    assert agents["contribution"].tolist() == [100, 100, 0, 0]
    gain = 2 * (2 - 0.1)
    assert agents["utility"].sum() == pytest.approx(last(plain, "utility").sum() + gain)
    assert agents["utility_alone"].sum() == pytest.approx(last(plain, "utility_alone").sum())
    assert_sound(copied)


def test_splitting_saves_no_convex_cost():
    keys = {"count": 1, "capacity": 101, "cost_exponent": 1.1, "strategy": giving(101)}
    plain, split = (run(sellers(PRICE, names=it, **keys)) for it in (1, 3))
    assert last(split).tolist() == [34, 34, 33]
    assert last(split, "utility").sum() == pytest.approx(last(plain, "utility")[0])


@pytest.mark.parametrize("copies", [False, True])
def test_names_train_on_their_members_samples_and_spend_their_privacy(copies):
    group = {"count": 2, "cost": 1e-3, "capacity": 31, "strategy": EVERYTHING}
    group |= {"names": [3, 1], "copies": copies, "modes": {"private": {"rho": 1}}}
    market = Market(trained(devices={"all": group}, rounds=1, mechanism="equal_share"))
    market.step()
    state = market.core.state
    held, named = state.source.trainer.shares, state.environment().trainer.shares
    assert sorted(np.concatenate([named[it] for it in (0, 2, 3)])) == sorted(
        [*held[0]] * (1 + 2 * copies)
    )
    epsilon = market.core.latest.agents["epsilon"]
    assert (epsilon[0] > epsilon[1]) == copies


def test_names_follow_their_member_through_events_turnover_and_a_resume(tmp_path):
    events = [
        {"round": 3, "device": {2: {"names": 3}}},
        {"round": 5, "devices": {"all": {"names": 1}}},
    ]
    keys = {"rounds": 6, "turnover.rate": 0.2, "events": events, "seed": 3}
    scenario = sellers(Trust(start=0.9), keys, capacity=100, names=2, strategy=giving(50))
    stop_after(scenario, tmp_path, 3)
    result = run(tmp_path, tmp_path, resume=True)
    assert_same_tables(result, run(scenario))
    agents = result.agents
    assert agents.groupby("round")["alias_of"].count().tolist() == [4, 4, 5, 5, 0, 0]
    for _, own in agents.groupby("round"):
        assert set(own["alias_of"].dropna()) <= set(own["device"])
    firsts = agents.drop_duplicates("device")
    assert (firsts["trust"] == 0.9).all() and (agents.drop(firsts.index)["trust"] != 0.9).all()


def test_a_script_takes_its_steps_in_order():
    steps = {"contribution": 100, "rounds": 2}, {"contribution": "stay_out"}, {"newcomer": True}
    once, again = (trusted(script(*steps, repeat=it), rounds=6) for it in (False, True))
    assert once["contribution"].tolist() == [100, 100, 0, 0, 0, 0]
    assert again["contribution"].tolist() == [100, 100, 0, 0, 100, 100]
    assert again["trust"].tolist() == [0, 0.5, 0.75, 0, 0, 0.5]


def test_a_scripts_reports_last_as_long_as_their_step():
    steps = {"reports": {"cost": 1.5, "capacity": 0.4}}, {}
    agents = run(sellers(PRICE, count=1, capacity=100, strategy=script(*steps))).agents
    assert agents["reported_cost"].tolist() == [0.015, 0.01]
    assert agents["contribution"].tolist() == [40, 100]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"device": {"all": {"names": 2}}}, "no device's number; a group goes under devices"),
        ({"device.9.names": 2}, "device.9: the market has no real member"),
        ({"device.0.cost": 2}, "unknown key 'cost'"),
        ({"devices.all.names": 17}, "devices.all.names"),
        ({"devices.all.principal": 3}, "must be a name"),
        ({"devices.all": {"count": 33, "principal": "a"}}, "the limit is 32"),
        ({"devices.all": {"count": 200, "strategy": "planner"}}, "planners × horizon × devices"),
        ({"devices.all.names": 2, "mechanism": "contract"}, "need a mechanism that buys samples"),
        (
            {"devices.all": {"principal": "a", "attributes": {"principal": 1}}},
            "give yours another name",
        ),
        ({"devices.all.strategy": script({"amount": 3})}, "actions.0.amount"),
        ({"devices.all.strategy": script({"reports": {"costs": 3}})}, "did you mean 'cost'"),
        ({"devices.all.strategy": script({"mode": "a"})}, "a mode needs a contribution"),
        ({"devices.all.strategy": script({"contribution": 1, "mode": "a"})}, "unknown mode 'a'"),
        (
            {"devices.all.strategy": script({}, {"contribution": [1, 2]})},
            "its script lists 2 values",
        ),
    ],
)
def test_bad_input_is_refused_before_round_1(changes, message):
    with pytest.raises(ScenarioError, match=message):
        Market(sellers(PRICE, changes))


def test_what_has_no_effect_is_told():
    with pytest.warns(MarketWarning, match="copies has no effect"):
        Market(sellers(PRICE, copies=True))
    with pytest.warns(MarketWarning, match="device.1.copies has no effect"):
        Market(sellers(PRICE, {"device.1.copies": True, "device.2.names": 2}))
    with pytest.raises(AttributeError, match="names is set by the scenario"):
        Market(sellers(PRICE)).device(0).names = 2
    market = Market(sellers(PRICE, names=2))
    market.step()
    market.device(5).cost = 1
    with pytest.warns(MarketWarning, match="follows its real member"):
        market.step()


@pytest.mark.parametrize("changes", [{"device.1.names": 2}, {"devices.all.names": [1, 2, 1, 1]}])
def test_no_seat_plays_one_of_several_names(changes):
    assert len(parallel_env(sellers(PRICE, changes), devices=[0]).possible_agents) == 1
    with pytest.raises(ScenarioError, match="device 1 has false names"):
        parallel_env(sellers(PRICE, changes), devices=[0, 1])


class Rolling(Strategy):
    kind: str

    def choose(self, situation):
        return 0

    def plan_ahead(self, outlook):
        given = np.array([0.0, 100]).reshape(2, 1, 1).repeat(4, axis=1)
        bad = {
            "shape": Action(given[0]),
            "infinite": Action(given + np.inf),
            "mode": Action(given, 2),
        }
        utility = outlook.rollouts(bad.get(self.kind, Action(given)))
        return 3 if self.kind == "result" else Action(100.0 * utility.sum(axis=1).argmax(axis=0))


def test_a_users_strategy_gets_the_rollouts():
    assert trusted(Rolling(kind=""))["utility"].sum() == pytest.approx(4.015625)
    for kind in "shape", "infinite", "mode", "result":
        with pytest.raises(MarketError, match=r"rollouts need|unknown mode|Rolling must plan"):
            trusted(Rolling(kind=kind))
