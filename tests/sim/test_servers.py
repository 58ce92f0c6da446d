"""Several servers as users meet them: scenarios, events, the log, Mesa, the audit and pages."""

import copy
import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from competing import firms, pots, staying, trained_at_two
from fedmarket import analysis
from fedmarket.agents import (
    STAY_OUT,
    Action,
    Choice,
    Device,
    MarketError,
    Mechanism,
    Server,
    Strategy,
)
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.analysis import FolderError
from fedmarket.sim import (
    Market,
    ScenarioError,
    audit,
    exploit_scenario,
    load_scenario,
    parallel_env,
    report,
    run,
    sweep,
    trained_model,
)
from fedmarket.sim.dashboard.close_up import close_up_of
from fedmarket.sim.dashboard.live import LiveMarket
from markets import (
    NO_EXPLOITS,
    SQRT,
    assert_same_tables,
    assert_sound,
    by_round,
    cheats,
    four,
    last,
    stepped,
    stop_after,
    trained,
)

PRICE = {"name": "posted_price", "price": 0.02}
OPENINGS = [
    {"round": 3, "servers": {"east": {"mechanism": PRICE}}},
    {"round": 5, "servers": {"east": "none", "north": {"mechanism": {"pot": 20}}}},
    {"round": 7, "servers": {"east": {"mechanism": PRICE | {"price": "learn"}}}},
]


def of(result, server):
    return result.servers[result.servers["server"] == server].reset_index(drop=True)


def alone_under(name):
    """A small market that a built-in mechanism can serve."""
    required = {key for key, each in MECHANISMS[name].model_fields.items() if each.is_required()}
    mechanism = {"name": name, **dict.fromkeys(required, 0.3)}
    payoff = "linear" if MECHANISMS[name].buys == "samples" else "none"
    group = {"count": 4, "cost": [0.004, 0.005, 0.006, 0.007], "capacity": 30, "payoff": payoff}
    keys = {"rounds": 3, "devices": {"all": group}, "dynamics": {"order": "sequential"}}
    return load_scenario(keys | {"mechanism": mechanism, "curve": SQRT | {"k": 0.2}})


@pytest.mark.parametrize("name", MECHANISMS)
def test_every_mechanism_plays_under_a_name_as_it_does_alone_and_beside_another(name):
    plain = run(scenario := alone_under(name))
    named = run(load_scenario(scenario, {"servers.only": {}}))
    pd.testing.assert_frame_equal(
        named.agents[plain.agents.columns][named.agents["joined"]],
        plain.agents[plain.agents["joined"]],
        rtol=1e-4,
    )
    same = plain.rounds.columns.drop(["choices_digest", "welfare"])
    same = [it for it in same if not it.startswith(("device_utility", "gain_"))]
    pd.testing.assert_frame_equal(named.servers[same], plain.rounds[same], rtol=1e-4)
    assert_sound(both := run(load_scenario(scenario, {"servers": {"a": {}, "b": {}}})))
    assert analysis.summary(both) and audit(both, **NO_EXPLOITS).servers == ("a", "b")


class Seniority(Mechanism):
    """Reads all that a server can look back on."""

    columns: ClassVar = ("rounds_open", "last_members", "turns")

    def first_memory(self):
        return {"seniority": 0.0}

    def remember(self, memory, own, outcome):
        return {"seniority": memory["seniority"] + outcome.joined}

    def post(self, reports, context):
        assert context.last_outcome.joined.sum() == sum(
            it["participants"] for it in context.history[-1:]
        )
        members, turns = context.last_outcome.joined.sum(), context.last_terms.get("turns", 0) + 1
        return {"rounds_open": len(context.history), "last_members": members, "turns": turns}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.0


def test_each_server_has_its_own_past_and_starts_afresh_when_it_opens_again(tmp_path):
    moving = {"name": "script", "actions": [{"contribution": 5, "server": it} for it in "abba"]}
    keys = {"devices.all.strategy": [staying("a"), moving], "servers": {"a": {}, "b": {}}}
    events = [{"round": 5, "servers": {"b": "none"}}, {"round": 6, "servers": {"b": {}}}]
    scenario = firms(keys | {"events": events}, mechanism=Seniority(), rounds=7)
    whole = run(scenario)
    assert by_round(whole, "seniority")[:, 1].tolist() == [0, 0, 1, 1, 2, 3, 4]
    assert of(whole, "b")["rounds_open"].tolist() == [0, 1, 2, 3, 0, 1]
    assert (whole.servers["turns"] == whole.servers["rounds_open"] + 1).all()
    for stop in 3, 5, 6:
        stop_after(scenario, folder := tmp_path / str(stop), stop)
        assert_same_tables(run(scenario, folder, resume=True), whole)


def test_events_open_change_and_close_a_server_and_the_folder_repeats_it(tmp_path):
    result = run(pots(events=OPENINGS, rounds=9), tmp_path / "run")
    assert_sound(result)
    assert of(result, "east")["round"].tolist() == [3, 4, 7, 8, 9]
    assert of(result, "east")["participants"].iloc[:2].min() >= 4
    assert of(result, "north")["pot"].tolist() == [16] * 4 + [20] * 5
    assert of(result, "north")["price"].isna().all() and "pot" not in result.rounds
    assert_same_tables(run(tmp_path / "run" / "scenario.toml"), result)
    assert_same_tables(run(tmp_path / "run", tmp_path / "run", resume=True), result)


def test_the_members_of_a_closed_server_stay_out_until_they_reconsider():
    events = [{"round": 2, "servers": {"north": "none"}, "dynamics": {"revision_rate": 0}}]
    where = by_round(run(pots(events=events, rounds=2)), "server")
    assert (
        "north" in where[0]
        and (where[1] == np.char.replace(where[0].astype(str), "north", "")).all()
    )


def test_a_lost_part_of_the_servers_table_is_noticed_and_repaired(tmp_path):
    whole = run(pots(), tmp_path)
    expected = whole.servers
    (tmp_path / "servers" / "000001.parquet").unlink()
    with pytest.raises(FolderError):
        analysis.load_run(tmp_path).servers  # noqa: B018
    pd.testing.assert_frame_equal(run(pots(), tmp_path, resume=True).servers, expected)


def test_each_server_has_its_own_detector_and_deadline():
    check = {"name": "spot_check", "chance": 1, "fine": 5}
    servers = {"strict": {"detector": check}, "lax": {"detector": "none"}}
    result = run(cheats(0.5, 0, {"servers": servers}))
    assert set(zip(last(result, "server"), last(result, "mode"), strict=True)) == {
        ("lax", "forged")
    }
    assert analysis.detection(result).empty
    assert "detector has no effect: each of the [servers]" in str(result.manifest["warnings"])
    hasty = {"mechanism": PRICE | {"price": 0.03}, "deadline": 2}
    keys = {"servers.north.mechanism": PRICE, "servers.south": hasty}
    result = run(pots(keys | {"devices.all.speed": [1000] * 3 + [10] * 3}))
    assert last(result, "server").tolist() == ["south"] * 3 + ["north"] * 3
    assert result.result()[["north.duration", "south.duration", "duration"]].tolist() == [
        100,
        1,
        100,
    ]


def test_a_server_trains_what_its_members_would_train_alone():
    places = ["north", "south"] * 3
    result = run(
        trained_at_two(
            {"devices.all.strategy": list(map(staying, places)), "training.log_accuracy": True}
        )
    )
    for name in "north", "south":
        scripts = [staying("", "capacity" if it == name else "stay_out") for it in places]
        keys = {"servers": "none", "mechanism": "equal_share", "devices.all.strategy": scripts}
        alone = run(trained_at_two(keys | {"training.log_accuracy": True}))
        assert of(result, name)["accuracy"].tolist() == alone.rounds["accuracy"].tolist()
        steps = result.training[result.training["server"] == name]
        assert steps["accuracy"].tolist() == alone.training["accuracy"].tolist()
        inputs = np.random.default_rng(0).random((3, 8, 8))
        assert trained_model(result, server=name)(inputs).equal(trained_model(alone)(inputs))
        assert trained_model(result, places.index(name))(inputs).equal(trained_model(alone)(inputs))
    with pytest.raises(ValueError, match="say which"):
        trained_model(result)


def test_side_by_side_training_gives_what_one_at_a_time_does(tmp_path):
    scenario = trained_at_two({"devices.all.strategy": list(map(staying, ["north", "south"] * 3))})
    ((_, shared),) = sweep(scenario, tmp_path, seeds=1, workers=1).runs()
    np.testing.assert_allclose(run(scenario).servers["loss"], shared.servers["loss"], rtol=1e-5)


def test_each_server_goes_on_from_its_own_model():
    keys = {"training.continues": True, "training.plateau_rounds": 6}
    result = run(trained_at_two(keys | {"devices.all.strategy": staying("north")}))
    assert (
        of(result, "north")["accuracy"].iloc[-1] > 0.7 > 0.3 > of(result, "south")["accuracy"].max()
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"servers.nort.payoff_scale": 2}, "did you mean 'north'"),
        ({"servers.nort.mechanism.pot": 2, "mechanism": "shared_pot"}, "did you mean 'north'"),
        ({"devices.all.strategy": "planner", "devices.all.count": 15}, "is 2,000"),
        ({"servers.east": "none"}, "unknown server 'east'"),
        ({"servers.east.entry": "open"}, "servers.east: mechanism: is missing"),
        ({"servers.north.entry": "closed"}, "servers.north.entry: must be 'open' or 'consent'"),
        ({"servers.north.payof": 1}, "did you mean 'payoff'"),
        ({"servers.north": "none", "servers.south": "none"}, "0 are open"),
        ({"servers": {f"s{it}": {"mechanism": PRICE} for it in range(15)}}, "from 1 to 16"),
        ({"servers": {"a.b": {"mechanism": PRICE}}}, "no name for a server"),
        ({"servers.south.mechanism": {"name": "uniform", "budget": 1}}, "buys updates"),
        ({"servers.south.detector": "novelty"}, r"servers.south: detector: needs \[training\]"),
        ({"servers.south.entry": "consent", "devices.all.count": 501}, "up to 500"),
        ({"devices.all.rivalry": 1, "devices.all.count": 501}, "up to 500"),
        ({"devices.all.rivalry": -1}, "rivalry"),
        ({"servers.south.mechanism.pot": "stackelberg", "devices.all.count": 201}, "up to 200"),
        ({"devices.all.names": 2}, "false names cannot"),
        ({"devices.all.strategy": staying("nort")}, "did you mean 'north'"),
        ({"devices.all.attributes.server": "north"}, "by a script"),
        ({"events": [{"round": 2, "servers": "none"}]}, "single servers"),
    ],
)
def test_bad_input_is_refused_before_round_1(keys, message):
    with pytest.raises(ScenarioError, match=message):
        Market(pots(keys))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"events": [{"round": 2, "server": {"payoff_scale": 1}}]}, "payoff_scale has no effect"),
        ({"mechanism": "local"}, "mechanism has no effect"),
        ({"devices.all.rivalry": 1}, "rivalry has no effect: it is a multiple"),
        ({"devices.all.sector": "a"}, "sector has no effect"),
        ({"devices.all": {"rivalry": 1, "sector": [*"aaaaa", "typo"]}}, "in the sector 'typo'"),
        ({"devices.all": {"rivalry": 1, "sector": ["Banks", "Banks."] * 3}}, "look alike"),
        (
            {
                "events": [
                    {"round": 2, "servers": {"north": it}} for it in ("none", {"mechanism": PRICE})
                ]
            },
            "opens again in round 2 without its payoff_scale",
        ),
    ],
)
def test_a_key_that_does_nothing_gets_a_warning(keys, message):
    assert message in str(run(pots(keys, rounds=2)).manifest["warnings"])


def test_an_entry_that_is_set_from_python_gets_a_warning():
    (market := Market(pots())).servers["north"].entry = "consent"
    assert "entry stays the scenario's" in market.warnings[-1]


def test_with_training_devices_that_swap_servers_have_not_settled():
    steps = [{"contribution": 40, "server": it} for it in ("north", "south")]
    swapping = {"name": "script", "actions": steps, "repeat": True}
    result = run(trained_at_two({"devices.all.strategy": swapping}, rounds=6))
    assert analysis.time_to_settle(result)["cycle_period"].tolist() == [2]


def test_the_dashboard_shows_a_rivals_prospects():
    (market := LiveMarket(firms({"devices.all.rivalry": 0.2}))).step()
    assert "It stayed out, with regret 0." in close_up_of(market.core.latest, 0).text


def test_a_market_with_one_server_refuses_a_second_by_event_and_a_name():
    with pytest.raises(ScenarioError, match=r"state it at the start, as \[servers.NAME\]"):
        four(events=[{"round": 2, "servers": {"b": {}}}])
    with pytest.raises(MarketError, match="unknown server 'b'"), Market(four()).open_round() as now:
        now.choose({0: Choice(5, server="b")})
    with pytest.raises(FolderError, match="one server"):
        run(four(rounds=1)).servers  # noqa: B018


def test_a_server_amends_the_top_levels_mechanism():
    scenario = four("realfm", overrides={"mechanism.epsilon": 0.01, "servers.a": {}})
    amended = load_scenario(scenario, {"servers.a.mechanism.profit_margin": 0.5}).by_server["a"]
    assert (amended.mechanism.epsilon, amended.mechanism.profit_margin) == (0.01, 0.5)


class Outbidder(Server):
    def step(self):
        self.mechanism = {"pot": 2 * self.mechanism.pot}

    def utility(self, accuracy, paid):
        return -paid


def test_each_server_is_an_agent_whose_seat_can_be_taken():
    market = Market(pots(events=OPENINGS[:2], rounds=6))
    mine = Outbidder(market, name="south")
    assert market.servers["south"] is mine and mine.name == "south"
    assert len({each.unique_id for each in market.agents}) == len(market.agents) == 8
    seen = []
    while market.running:
        market.step()
        seen.append(sum(isinstance(each, Server) for each in market.agents))
    result = run(market)
    assert seen == [2, 2, 3, 3, 2, 2]
    assert of(result, "south")["pot"].tolist() == [4, 8, 16, 32, 64, 128]
    assert of(result, "south")["server_utility"].equals(-of(result, "south")["payments"])
    assert_sound(result)
    assert [market.device(it).server for it in range(6)] == last(result, "server").tolist()
    with pytest.raises(AttributeError, match="market.servers"):
        market.server  # noqa: B018
    for name, message in ("", "say which"), ("west", "unknown server"):
        with pytest.raises(MarketError, match=message):
            Server(market, name=name)
    with pytest.raises(MarketError, match="not open"):
        Server(market, "equal_share", name="east")


def test_snapshots_and_copies_keep_every_server():
    market = stepped(pots(events=OPENINGS, rounds=9), 3)
    Outbidder(market, name="south")
    market.step()
    snapshot, twins = market.snapshot(), [copy.deepcopy(market), pickle.loads(pickle.dumps(market))]
    whole = run(market)
    market.restore(snapshot)
    for each in market, *twins:
        assert_same_tables(run(each), whole)


class Southerner(Device):
    def step(self):
        self.best, self.seen = self.best_choice(), self.situation.by_server
        self.choose(Choice(50, server="south"))


def test_python_chooses_a_server_or_leaves_that_to_the_amount():
    market = Market(pots({"servers.south.mechanism": PRICE}), device_class=Southerner)
    with market.open_round() as now:
        now.choose({0: 1, 1: 1000, 2: STAY_OUT})
    assert now.servers == ["north", "south", "", "south", "south", "south"]
    device = market.device(5)
    assert list(device.seen) == ["north", "south"] and device.best.server in device.seen
    assert device.seen["south"].game.terms == {"price": 0.02}


class Counting(Strategy):
    def choose(self, situation):
        return situation.memory.get("rounds") + 1

    def learn(self, situation, choice, utility):
        situation.memory.set("rounds", situation.memory.get("rounds") + 1)


class Comparing(Counting):
    def plan_ahead(self, outlook):
        servers = np.array(["north", "south"])
        worth = outlook.rollouts(Action(np.full((2, 1, 1), 100), server=servers[:, None, None]))
        return Action(100, server=servers[worth[:, 0].argmax(axis=0)])


def test_a_users_strategy_learns_once_a_round_and_can_plan_for_a_server():
    assert by_round(run(pots({"devices.all.strategy": Counting()}, rounds=3)))[:, 0].tolist() == [
        1,
        2,
        3,
    ]
    result = run(
        pots({"device.0.strategy": Comparing(), "servers.north.mechanism.pot": 0}, rounds=2)
    )
    assert last(result, "server")[0] == "south"


def test_outside_agents_take_a_servers_seat_and_choose_servers():
    from pettingzoo.test import parallel_api_test

    env = parallel_env(pots(rounds=3), [0], server={"south": {"pot": (0, 40)}})
    assert env.possible_agents == ["server_south", "device_0"]
    parallel_api_test(env)
    env.reset(seed=0)
    action = {"server_south": [0.25], "device_0": {"contribution": [0.05], "server": 1}}
    seen, rewards, *_ = env.step(action)
    env.close()
    row = of(run(env.market), "south").iloc[0]
    assert (row["pot"], row["server_utility"]) == (10, rewards["server_south"])
    named = dict(zip(env.observation_names("device_0"), seen["device_0"], strict=True))
    assert (named["south.last_pot"], named["south.last_joined"], named["north.last_joined"]) == (
        10,
        1,
        0,
    )
    with pytest.raises(ScenarioError, match="under its name"):
        parallel_env(pots(), server={"pot": (0, 40)})


@pytest.mark.parametrize("entry", ["open", "consent"])
def test_exploits_switch_servers_and_their_replays_earn_what_they_say(entry):
    keys = {"devices.all.payoff": "linear", "devices.all.rivalry": 0.1, "devices.all.count": 4}
    keys |= {"devices.all.strategy": staying("south", 30)}
    result = run(
        pots(keys | {"servers.north.entry": entry, "servers.north.mechanism": PRICE}, rounds=4)
    )
    found = audit(result, horizon=0)
    assert found.is_equilibrium is False and " at north" in found.exploit("regret").plan
    assert {each.kind for each in found.found_exploits} == {"regret", "group"}
    assert_replays_earn(result, found.found_exploits)


def test_a_plan_that_drives_others_to_another_server_replays():
    result = run(pots({"dynamics.order": "sequential"}))
    assert_replays_earn(result, [audit(result, group=0, horizon=3).exploit("plan")])


def assert_replays_earn(result, exploits):
    for exploit in exploits:
        plays = (run(exploit_scenario(result, exploit, control=it)).agents for it in (False, True))
        gained, usual = (it.loc[it["principal"] == "exploiter", "utility"].sum() for it in plays)
        assert (gained - usual) / exploit.rounds == pytest.approx(exploit.gain)


def test_the_audit_names_a_server_that_cannot_pay_beside_one_that_can():
    found = audit(run(pots({"servers.south.payoff_scale": 1})), **NO_EXPLOITS)
    said = {question: (short, figures) for question, short, figures in found.answers()}
    assert (
        said["Can the server pay?"][0] == "no"
        and "south is short" in said["Can the server pay?"][1]
    )
    assert said["Is it the only one?"][0] == "but for swaps"
    assert found.members["all_at_south"] == {"north": 4, "south": 2}


def test_training_confirms_a_switch_of_server():
    result = run(
        trained_at_two({"devices.all.strategy": staying("south"), "devices.all.rivalry": 0.1})
    )
    found = audit(result, train=True, replicates=6, group=0, names=0, horizon=0)
    surest = max(found.measured_gains, key=lambda each: each["low"])
    assert surest["low"] > 0 and (surest["server"], surest["deviation_server"]) == (
        "south",
        "north",
    )
    assert found.exploit("regret").trained
    assert set(analysis.measured_regret(result)["server"]) == {"south"}


def test_a_sweep_and_the_pages_show_each_server_and_keep_names_as_text(tmp_path):
    odd = "<b>$x$"
    scenario = pots(
        {"servers": {odd: {"mechanism": PRICE | {"price": 0.011}}}}, events=OPENINGS[:2], rounds=6
    )
    result = run(scenario)
    said = "\n".join(analysis.summary(result))
    members = of(result, "east")["participants"].tolist()
    assert f"east (posted_price, price 0.02): {members[-1]} members gave" in said
    assert f"In round 6, {odd} had" in said
    cells = sweep(
        scenario,
        tmp_path / "sweep",
        vary={"servers.south.mechanism.pot": [4, 90]},
        seeds=2,
        workers=1,
    )
    assert cells.summary["south.pot"].tolist() == [4, 4, 90, 90]
    assert "\n  south: participants" in "\n".join(analysis.summary(cells))
    assert analysis.by_server(cells).groupby("cell").size().tolist() == [6, 6]
    report(result, page := tmp_path / "page.html")
    text = page.read_text(encoding="utf-8")
    assert "Who went where" in text and "Each server" in text and odd not in text
    lines = analysis.plot_servers(result, "participants").get_lines()
    east = next(each for each in lines if each.get_label() == "east")
    np.testing.assert_array_equal(east.get_ydata(), [np.nan, np.nan, *members, np.nan, np.nan])
    assert len(analysis.plot_membership(cells).get_lines()) >= 10


def test_a_servers_mean_accuracy_leaves_out_rounds_with_no_model():
    steps = [{"contribution": 100, "server": it} for it in ("north", "south")]
    result = run(
        pots(
            {"devices.all.strategy": {"name": "script", "actions": steps, "repeat": True}}, rounds=8
        )
    )
    means = result.result()
    assert means["north.accuracy"] == means["accuracy"] and means["north.participants"] == 3
    assert "it got data in 50% of those rounds" in analysis.summary(result)[0]


def sabotaging(overrides=None):
    modes = {"honest": {}, "noisy": {"sabotage": 2}}
    scripts = [staying("", mode="noisy"), *[staying("", mode="honest")] * 5]
    keys = {"devices.all.modes": modes, "devices.all.strategy": scripts}
    keys |= {"devices.all.falls_back": False, "mechanism": "equal_share", "rounds": 2}
    return load_scenario(trained(keys), overrides)


def test_a_saboteur_keeps_the_model_that_all_would_have_had():
    honest = run(sabotaging({"devices.all.strategy": staying("", mode="honest")}))
    result = run(sabotaging())
    inputs = np.random.default_rng(0).random((5, 8, 8))
    np.testing.assert_allclose(
        trained_model(result, 0)(inputs).detach(), trained_model(honest)(inputs).detach(), atol=1e-4
    )
    accuracy, expected = last(result, "accuracy"), last(result, "expected_model_accuracy")
    assert accuracy[0] == last(honest, "accuracy")[0] > accuracy[1] + 0.2
    assert expected[0] > expected[1] + 0.2
    weights = [trained_model(result, it).network.parameters() for it in (0, 1)]
    noise = np.concatenate([(a - b).detach().ravel() for a, b in zip(*weights, strict=True)])
    assert noise.var() == pytest.approx(2 / 6**2, rel=0.2)


def test_a_median_takes_the_sting_out_of_one_saboteur_and_devices_know_it():
    result = run(sabotaging({"training.algorithm": "median"}))
    assert len(set(last(result, "accuracy"))) == 1 and last(result, "accuracy")[0] > 0.8
    assert last(result, "expected_model_accuracy").min() > 0.75


@pytest.mark.parametrize("keys", [{"continues": True}, {"personalise": "ditto"}])
def test_sabotage_is_refused_where_no_sender_could_clean_its_copy(keys):
    with pytest.raises(ScenarioError, match="sabotage needs one model"):
        sabotaging({"training": keys})


def test_rivalry_and_sectors_come_from_a_table_an_event_or_python(tmp_path):
    (file := tmp_path / "firms.csv").write_text(
        "Capacity;Cost;Rivalry;Sector\n400;0;0,2;Santé\n100;0;0;SANTE\u0301\n", "utf-8"
    )
    stated = run(firms({"devices.all.rivalry": [0.2, 0]}))
    assert_same_tables(
        run(load_scenario(firms().document() | {"devices": {"all": {"file": file}}})), stated
    )
    event = {"round": 2, "devices": {"all": {"rivalry": 0.2}}}
    parted = {"round": 3, "devices": {"all": {"sector": ["a", "b"]}}}
    assert by_round(run(firms(events=[event, parted])), "joined")[:, 0].tolist() == [
        True,
        False,
        True,
    ]
    market = stepped(firms({"devices.all.rivalry": 0}), 1)
    market.device(0).rivalry = 0.2
    assert not last(run(market), "joined")[0]
    (plain := Market(firms())).device(0).rivalry = 0.2
    assert "no group of the scenario has one" in plain.warnings[-1]
