"""Markets that keep time."""

import numpy as np
import pandas as pd
import pytest
from fedmarket.agents import MarketError, Mechanism
from fedmarket.agents.mechanisms import EqualShare, PostedPrice
from fedmarket.sim import Market, MarketWarning, ScenarioError, audit, load_scenario, run
from markets import (
    EVERYTHING,
    QUICK,
    SQRT,
    assert_same_tables,
    by_round,
    delta_forgers,
    evaluated,
    four,
    game_of,
    last,
    stepped,
    stop_after,
    timed,
    trained,
)

STUBBORN = {"devices.all.strategy": EVERYTHING}
COLUMNS = ["duration", "cost_of_time", "dropped_uploads", "upload_time", "uploads"]


def accuracy_of(total):
    return 0.95 - 2 / np.sqrt(total)


class Hurried(PostedPrice):
    deadline: float = 4

    def post(self, reports, context):
        return super().post(reports.with_deadline(self.deadline), context) | {
            "deadline": self.deadline
        }


@pytest.mark.parametrize(
    ("deadline", "seconds", "in_time"),
    [("none", 9, 4), (20, 9, 4), (5, 5, 3), (4, 4, 2), (1, 1, 0)],
)
def test_durations_and_dropped_uploads_are_as_worked_by_hand(deadline, seconds, in_time):
    """Five steps of 16 read 80 samples: 80/80 + 0.5, 80/40 + 1, 80/16 and 80/10 + 1 seconds."""
    server = {"deadline": deadline, "time_cost": 0.1, "payoff": "linear"}
    result = run(timed(STUBBORN, training=QUICK, server=server))
    row, arrives = result.rounds.iloc[-1], np.arange(4) < in_time
    assert last(result, "upload_time").tolist() == [1.5, 3, 5, 9]
    assert (row["duration"], row["dropped_uploads"]) == (5 * seconds, 5 * (4 - in_time))
    assert last(result, "uploads").tolist() == (5 * arrives).tolist()
    assert last(result, "dropped_uploads").tolist() == (5 * ~arrives).tolist()
    assert last(result, "utility") == pytest.approx(np.where(arrives, 1, -1))
    assert row["server_utility"] == pytest.approx(row["accuracy"] - 2 * in_time - 0.5 * seconds)

    strategies = [{"name": "fixed", "contribution": 100 * int(each)} for each in arrives]
    without = run(timed({"devices.all.strategy": strategies}, training=QUICK))
    assert row["accuracy"] == without.rounds["accuracy"].iloc[-1]


def test_the_time_of_an_upload_follows_what_its_steps_read():
    def seconds(**changes):
        return last(run(timed(STUBBORN | changes, training=QUICK)), "upload_time")[2]

    assert seconds(**{"training.local_steps": "epoch"}) == 100 / 16
    assert seconds(**{"devices.all.capacity": 4}) == 5 * 4 / 16
    assert seconds(**{"devices.all.modes.brief.local_steps": 2}) == 2
    updates = {"mechanism": {"name": "uniform", "budget": 0.12}, "devices.all.samples": 8}
    assert last(run(timed(updates, training=QUICK)), "upload_time")[2] == pytest.approx(3 * 8 / 16)
    assert last(run(timed(updates)), "upload_time")[2] == pytest.approx(3 / 16)


@pytest.mark.parametrize("changes", [{"server.deadline": 4}, {"mechanism": Hurried(price=0.02)}])
def test_rational_devices_give_what_meets_the_deadline(changes, tmp_path):
    result = run(timed(changes | {"server.payoff": "power"}), tmp_path)
    row = result.rounds.iloc[-1]
    assert last(result).tolist() == [100, 100, 64, 30]
    assert (row["duration"], row["dropped_uploads"], row["max_regret"]) == (4, 0, 0)
    assert row["accuracy"] == row["expected_accuracy"] == pytest.approx(accuracy_of(294))
    found = audit(result)
    assert (set(found.equilibria.values()), found.max_misreport_gain) == ({294}, 0)
    assert list(found.best_plan.values()) == [100, 100, 64, 30]


def test_a_device_takes_fewer_steps_to_meet_the_deadline():
    modes = {"full": {}, "brief": {"local_steps": 2, "fixed_cost": 0.01}}
    result = run(timed({"devices.all.modes": modes, "server.deadline": 4.5}, training=QUICK))
    assert last(result, "mode").tolist() == ["full", "full", "brief", "brief"]
    assert last(result).tolist() == [100] * 4


def test_on_a_curve_absences_count_by_their_chance():
    changes = {"devices.all.availability": [1, 1, 0.5, 0.5], "devices.all.modes.only.chance": 0.5}
    row = run(timed(changes)).rounds.iloc[-1]
    assert row["accuracy"] == pytest.approx(accuracy_of(150)) == row["expected_accuracy"]
    slowest = [1 / 4, 3 / 16, 9 / 32, 9 / 64]
    assert row["duration"] == pytest.approx(np.dot(slowest, [11, 6.25, 3.5, 1.75]))
    row = run(timed({"server.cohort": 2})).rounds.iloc[-1]
    assert row["accuracy"] == pytest.approx(accuracy_of(200)) == row["expected_accuracy"]
    assert row["duration"] == pytest.approx((3 * 11 + 2 * 6.25 + 3.5) / 6)


def test_training_asks_a_cohort_of_those_who_are_there():
    changes = {"devices.all.availability": [1, 1, 0.5, 0], "training.communication_rounds": 200}
    uploads = by_round(run(timed(changes, training=QUICK)), "uploads")
    assert uploads[0] == pytest.approx([200, 200, 100, 0], abs=20)
    assert uploads[0, 2] != uploads[1, 2]
    result = run(timed(changes | {"server.cohort": 1}, training=QUICK))
    uploads = last(result, "uploads")
    assert uploads.sum() == 200
    assert uploads == pytest.approx(np.array([5, 5, 2, 0]) / 12 * 200, abs=20)
    assert result.rounds["duration"].iloc[-1] == uploads @ [1.5, 3, 5, 9]


def test_unbiased_weights_let_a_rare_device_count_in_full():
    """Each of two devices holds half the classes, and one is seldom there."""
    group = {"count": 2, "cost": 0.01, "strategy": EVERYTHING, "availability": [1, 0.2]}
    training = QUICK | {"partition": "shards", "communication_rounds": 300, "learning_rate": 0.002}
    scenario = trained(devices={"all": group}, training=training, curve=SQRT, rounds=2)
    plain, unbiased = (
        run(load_scenario(scenario, {"server.unbiased_weights": each})).rounds["accuracy"].mean()
        for each in (False, True)
    )
    assert unbiased > plain + 0.1


def test_a_flagged_device_is_no_longer_waited_for():
    fakers = delta_forgers(1) | {"latency": 7, "strategy": "faker"}
    changes = STUBBORN | {"devices.fakers": fakers, "devices.all.latency": 1}
    detector = {"name": "cosine", "rounds": 2}
    result = run(trained(changes, detector=detector, curve=SQRT, rounds=1))
    assert (last(result, "flagged")[-1], result.rounds["duration"][0]) == (True, 2 * 7 + 3 * 1)


def test_a_late_forger_is_not_checked_and_expects_no_fine():
    changes = {"devices.all.strategy": "faker", "server.deadline": 4}
    result = run(timed(changes, detector={"name": "spot_check", "chance": 1, "fine": 3}))
    assert last(result, "utility").tolist() == [-3, -3, 0, 0]
    assert last(result, "expected_utility").tolist() == [-3, -3, 0, 0]


@pytest.mark.parametrize(
    "changes",
    [
        {"mechanism": {"name": "auction", "budget": 100}},
        {"mechanism": {"name": "reputation_auction", "budget": 100}},
        {"mechanism": {"name": "shared_pot", "pot": 9, "by": "rho"}, "devices.all.modes.a.rho": 1},
    ],
    ids=str,
)
def test_no_mechanism_pays_for_late_uploads(changes):
    slowest_first = {"devices.all.speed": [1, 2, 99, 99], "devices.all.payoff": "linear"}
    keen = {"server.deadline": 4, "devices.all.payoff_scale": 100}
    paid = last(run(timed(changes | slowest_first | keen)), "payment")
    assert paid[:2].tolist() == [0, 0]
    assert paid[2] > 0


def test_a_rule_sees_the_chance_and_the_devices_answer_its_price():
    class ForPresence(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, 0.04 * contribution * own.chance * own.availability

    modes = {"seldom": {"chance": 0.2, "cost_factor": 0.1}, "always": {}}
    changes = {"devices.all.modes": modes, "devices.all.availability": [1, 0.5, 0.25, 0.15]}
    result = run(timed(changes, mechanism=ForPresence()))
    assert last(result, "mode").tolist() == ["always", "always", "seldom", "seldom"]
    assert last(result, "payment") == pytest.approx([4, 2, 0.2, 0.12])


def test_a_server_that_looks_ahead_counts_its_time():
    def row(changes, **keys):
        server = {"payoff": "linear", "payoff_scale": 100, "time_cost": 0.5}
        return run(timed(changes, server=server, rounds=1, **keys)).rounds.iloc[-1]

    plan = {"parameter": "deadline", "low": 0.1, "high": 12}
    picked = row({}, mechanism=Hurried(price=0.02), stackelberg=plan)
    tried = [row({"server.deadline": each})["server_utility"] for each in np.arange(0.5, 12, 0.25)]
    assert picked["server_utility"] >= max(tried) - 1e-3 > tried[-1] + 1

    costs = {"devices.all.cost": [0.01, 0.01, 0.01, 0.0101]}
    assert row(costs | {"mechanism.price": "stackelberg"})["duration"] == 6.25
    free = costs | {"mechanism.price": "stackelberg", "server.time_cost": 0}
    assert row(free)["duration"] == 11


def test_the_expected_cost_of_time_allows_for_stretched_training():
    changes = STUBBORN | {"server.time_cost": 2, "training.epochs": 10}
    opened = Market(timed(changes, training=QUICK)).open_round()
    with opened:
        expected = opened.game.context.cost_of_time(opened.game.reports, np.full(4, 100.0))
    assert expected == run(timed(changes, training=QUICK)).rounds["cost_of_time"][0] == 2 * 14 * 9


def test_the_audit_counts_the_cost_of_time():
    server = {"payoff": "linear", "payoff_scale": 20, "time_cost": 1}
    found = audit(run(timed(server=server)))
    assert (found.cost_of_time, found.server_value) == (11, pytest.approx(17))
    assert {question: short for question, short, _ in found.answers()}[
        "Can the server pay?"
    ] == "no"
    assert found.best_plan[3] < 50


@pytest.mark.parametrize("changes", [{"devices.all.availability": 0.08}, {"server.cohort": 1}])
def test_calibration_finds_what_absences_do(changes):
    crowd = STUBBORN | {"devices.all.count": 12, "training.partition": "shards"}
    rounds = run(trained(crowd | changes, rounds=1, mechanism="equal_share")).rounds
    punctual = run(trained(crowd, rounds=1, mechanism="equal_share")).rounds
    market, accuracies = Market(trained(crowd | changes, mechanism="equal_share", rounds=12)), []
    while market.running:
        market.step()
        accuracies.append(market.history[-1]["accuracy"])
    assert punctual["accuracy"][0] > np.mean(accuracies) + 0.2
    assert rounds["expected_accuracy"][0] == pytest.approx(np.mean(accuracies), abs=0.1)


def test_speeds_alone_add_columns_and_change_no_number():
    plain, with_speeds = run(trained()), run(trained({"devices.all.speed": 5}))
    assert not {*COLUMNS} & {*plain.rounds, *plain.agents}
    for table in "rounds", "agents":
        before = getattr(plain, table)
        pd.testing.assert_frame_equal(getattr(with_speeds, table)[before.columns], before)


def test_events_set_and_lift_a_deadline_through_a_resume(tmp_path):
    events = [
        {"round": 2, "server": {"deadline": 4}},
        {"round": 3, "devices": {"all": {"speed": 10}}},
        {"round": 4, "server": {"deadline": "none"}},
    ]
    scenario = timed(rounds=4, events=events)
    stop_after(scenario, tmp_path, 2)
    resumed = run(tmp_path, tmp_path, resume=True)
    assert resumed.rounds["total_contribution"].tolist() == [400, 294, 135, 400]
    assert_same_tables(resumed, run(scenario))


def test_a_device_may_be_slowed_from_python():
    market = stepped(timed({"server.deadline": 4}), 1)
    device = next(each for each in market.agents if getattr(each, "number", None) == 0)
    assert (device.speed, device.availability, device.upload_time) == (80, 1, 1.75)
    device.speed = 2
    with pytest.raises(ScenarioError, match="availability: must be a number from 0 to 1"):
        device.availability = 80
    market.step()
    assert device.contribution == 7


def from_table(file, text, **keys):
    file.write_text(text)
    group = {"file": file, "capacity": 100, "payoff": "none"}
    return timed(devices={"all": group}, **keys)


def test_a_table_gives_what_the_keys_do(tmp_path):
    text = "Fleet\n\nCost;Speed;Latency\n0,01;80;0,5\n0,01;40;1\n0,01;16;0\n0,01;10;1\n"
    assert_same_tables(run(from_table(tmp_path / "d.csv", text)), run(timed()))


@pytest.mark.parametrize("cell", ["80", "often", ""])
def test_a_bad_cell_is_named(tmp_path, cell):
    text, message = f"cost,availability\n0.01,1\n0.01,{cell}\n", "row 3, column availability"
    with pytest.raises(ScenarioError, match=message):
        from_table(tmp_path / "d.csv", text)


def test_the_names_of_times_columns_stay_free_in_a_market_without_time():
    class Own(EqualShare):
        columns = ("duration",)

        def post(self, reports, context):
            return {"deadline": "soon", "duration": 3}

    assert run(four(Own(), rounds=2)).rounds["duration"].tolist() == [3, 3]
    with pytest.raises(ScenarioError, match="cannot log duration"):
        run(timed(mechanism=Own()))


def test_plug_ins_read_the_keys_of_time_among_the_attributes_too():
    assert game_of(timed()).reports.attributes["speed"].tolist() == [80, 40, 16, 10]
    with pytest.raises(ScenarioError, match="attributes.speed: is a key of the group"):
        timed({"devices.all.attributes.speed": 3})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"server.cohort": 4}, "server.cohort has no effect"),
        ({"server.cohort": 2, "server.unbiased_weights": True}, "unbiased_weights has no effect"),
        ({"server.deadline": 3, "mechanism": Hurried()}, "server.deadline has no effect"),
        ({"devices.all.count": 0, "devices.b": {"count": 1, "cost": 1}}, "deadline has no effect"),
    ],
)
def test_an_idle_key_of_time_is_named(changes, message):
    untimed = {"devices": {"all": {"count": 1, "cost": 1}}, "mechanism": Hurried(price=1)}
    with pytest.warns(MarketWarning, match=message):
        run(timed(changes, **(untimed if "devices.b" in changes else {})))


@pytest.mark.parametrize("deadline", [-1, np.nan, "soon", np.ones(4)], ids=str)
def test_a_posted_deadline_is_one_number(deadline):
    class Odd(EqualShare):
        def post(self, reports, context):
            return {"deadline": deadline}

    with pytest.raises(MarketError, match="must post one number of 0 or more as deadline"):
        run(timed(mechanism=Odd()))


def test_on_a_curve_a_cohort_cuts_the_data_as_it_cuts_the_uploads():
    group = {"count": 10, "cost": 0.01, "capacity": 100, "payoff": "none", "availability": 0.1}
    result = run(timed({"server.cohort": 1}, devices={"all": group})).result()
    expected = SQRT["a_opt"] - 2 * (SQRT["k"] / (100 * (1 - 0.9**10))) ** 0.5
    assert result["accuracy"] == pytest.approx(expected)


def test_a_mechanism_can_ask_for_the_accuracy_with_absences():
    market = Market(timed({"devices.all.availability": 0.1}))
    with market.open_round() as opened:
        foreseen = opened.game.context.accuracy_with(opened.game.reports, np.full(4, 100.0))
    assert foreseen == pytest.approx(opened.accuracy)


def test_a_device_that_is_seldom_there_foresees_that_it_is_seldom_flagged():
    changes = {
        "devices.all.availability": [0.02, 1, 1, 1],
        "devices.all.modes": {"forge": {"forgery": "noise"}},
        "detector": {"name": "novelty", "fine": 0.01},
        "training": {"dataset": "digits", "communication_rounds": 6},
        "devices.all.strategy": {"name": "fixed", "contribution": 100},
        "rounds": 4,
    }
    chance = by_round(run(timed(changes)), "flag_chance")
    assert chance[:, 1:] == pytest.approx(np.ones((4, 3)))
    assert chance[:, 0] == pytest.approx(np.full(4, 1 - 0.98**5))


def test_a_contract_is_designed_for_what_can_be_delivered_in_time():
    def bought(changes):
        return last(run(timed({"mechanism": "contract", "curve": "none"} | changes))).tolist()

    in_time = bought({"server.deadline": 1.2})
    assert in_time == bought({"devices.all.capacity": [56, 8, 19, 2]})
    assert min(in_time) > 0
    assert bought({"server.deadline": 0.9})[1::2] == [0, 0]
    assert min(bought({"server.deadline": 0.9})[::2]) > 0


def test_a_posted_deadline_with_no_clock_gets_a_warning():
    class Hasty(EqualShare):
        def post(self, reports, context):
            return {"deadline": 1.0}

    group = {"count": 2, "cost": 0.01, "capacity": 100}
    with pytest.warns(MarketWarning, match="mechanism's deadline has no effect"):
        run(timed(mechanism=Hasty(), devices={"all": group}))


FASTER = {"devices.all.modes": {"usual": {}, "fast": {"speed": 200, "fixed_cost": 0.5}}}


def test_a_device_buys_a_faster_processor_where_the_deadline_costs_it_more():
    """At their own speeds the last two deliver 64 and 30 samples, and so forgo 0.36 and 0.7."""
    result = run(timed(FASTER | {"server.deadline": 4}))
    assert last(result, "mode").tolist() == ["usual", "usual", "usual", "fast"]
    assert last(result).tolist() == [100, 100, 64, 100]
    assert last(result, "upload_time").tolist() == [1.75, 3.5, 4, 1.5]
    assert last(result, "utility") == pytest.approx([1, 1, 0.64, 0.5])
    assert set(last(run(timed(FASTER)), "mode")) == {"usual"}


def test_a_modes_timing_is_that_of_a_group_and_starts_the_clock():
    keys = {"speed": 50, "latency": 0.25}
    changes = {"server.deadline": 1.5, "training.local_steps": "epoch", "rounds": 2}
    by_group, by_mode = (
        run(trained(changes | {where: keys})) for where in ("devices.all", "devices.all.modes.only")
    )
    columns = ["contribution", "upload_time", "uploads", "utility"]
    assert by_mode.agents[columns].equals(by_group.agents[columns])
    assert by_mode.agents["contribution"].max() == 62
    only_latency = run(four(overrides={"devices.all.modes.far.latency": 3}, rounds=1))
    assert only_latency.rounds["duration"].tolist() == [3]


def test_a_rule_sees_the_speed_of_the_mode_that_is_weighed():
    class PaysForSpeed(EqualShare):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, 0.02 * contribution + 0.6 * (own.speed > 100)

    assert set(last(run(timed(FASTER, mechanism=PaysForSpeed())), "mode")) == {"fast"}


@pytest.mark.parametrize("rent", [0.15, 0.2, 0.3, 0.4])
@pytest.mark.parametrize("key", ["modes.fast.fixed_cost", "joining_cost"])
def test_no_price_beats_the_stackelberg_one_where_a_fixed_cost_meets_the_deadline(key, rent):
    group = {"count": 3, "cost": [0.003, 0.004, 0.005], "capacity": 40, "payoff": "none"}
    if key == "joining_cost":
        group |= {"speed": 10, "capacity": 100}
    else:
        group |= {"speed": 1, "modes": {"usual": {}, "fast": {"speed": 100}}}
    keys = {"devices": {"all": group}, "curve": SQRT | {"a_opt": 0.9, "k": 0.2}}
    changes = {f"devices.all.{key}": rent, "mechanism.price": "stackelberg"}
    game = game_of(timed(changes, server={"deadline": 2, "payoff_scale": 5}, **keys))
    utility = evaluated(
        game, "price", [game.terms["price"], *np.linspace(0, 0.04, 401)], True
    ).utility
    assert utility[0] >= utility.max() - 1e-3
