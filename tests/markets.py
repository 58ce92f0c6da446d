"""Small markets that many tests share."""

import json
import tempfile
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from fedmarket.agents.mechanisms.best_price import PriceLeader
from fedmarket.agents.solvers.stackelberg import Leader
from fedmarket.sim import Market, audit, load_scenario, run

SQRT = {"form": "sqrt", "a_opt": 0.95, "k": 1}
EVERYTHING = {"name": "fixed", "contribution": 10**6}
NO_EXPLOITS = {"group": 0, "names": 0, "horizon": 0}
"""The bounds of an audit that leaves out groups, false names and plans."""


def leagues_without_exploits():
    """A context in which tournaments only look for lies, which halves their time."""
    return mock.patch("fedmarket.sim.tournaments.driver.EXPLOITS", ("max_misreport_gain",))


QUICK = {"dataset": "digits", "model": "logistic", "communication_rounds": 5}


def four(mechanism="realfm", payoff="linear", overrides=None, cost=None, **keys):
    """Four devices with costs c × (1, 1.1, 1.2, 1.5), in sequential play on a curve.

    The server has RealFM's payoff.
    """
    cost = cost or {"linear": 1e-4, "power": 1e-2}[payoff]
    group = {"count": 4, "cost": [cost * each for each in (1, 1.1, 1.2, 1.5)], "payoff": payoff}
    document = {
        "rounds": 20,
        "devices": {"all": group | {"capacity": 100_000}},
        "mechanism": mechanism,
        "curve": SQRT,
        "server": {"payoff": "power"},
        "dynamics": {"order": "sequential"},
    }
    return load_scenario(load_scenario(document | keys), overrides)


def trained(overrides=None, **keys):
    """Six devices that train a small model on digits in a few milliseconds."""
    cost = {"distribution": "normal", "mean": 0.006, "sd": 0.001}
    document = {
        "rounds": 4,
        "devices": {"all": {"count": 6, "cost": cost, "capacity": 100}},
        "mechanism": "realfm",
        "training": QUICK,
    }
    return load_scenario(load_scenario(document | keys), overrides)


def delta_forgers(count, capacity=100):
    """A group to add to `trained`."""
    strategy = {"name": "faker", "forgery": "delta"}
    return {"count": count, "cost": 0.006, "capacity": capacity, "strategy": strategy}


def cheats(chance, fine, overrides=None, **keys):
    """Devices that are paid 2 for a claim of 100, which costs 1 to collect, under a spot check."""
    modes = {"honest": {}, "forged": {"forgery": "plain"}}
    group = {"count": 4, "cost": 0.01, "capacity": 100, "payoff": "none", "modes": modes}
    document = {
        "rounds": 3,
        "devices": {"all": group},
        "mechanism": {"name": "posted_price", "price": 0.02},
        "detector": {"name": "spot_check", "chance": chance, "fine": fine},
        "curve": SQRT,
    }
    return load_scenario(load_scenario(document | keys), overrides)


def timed(overrides=None, **keys):
    """Four devices that are paid for 100 samples. On a curve they take 1.75, 3.5, 6.25 and 11 s."""
    group = {"count": 4, "cost": 0.01, "capacity": 100, "payoff": "none"}
    document = {
        "rounds": 2,
        "devices": {"all": group | {"speed": [80, 40, 16, 10], "latency": [0.5, 1, 0, 1]}},
        "mechanism": {"name": "posted_price", "price": 0.02},
        "curve": SQRT,
    }
    return load_scenario(load_scenario(document | keys), overrides)


def stepped(scenario, rounds):
    """A market that has played so many rounds."""
    market = Market(scenario)
    for _ in range(rounds):
        market.step()
    return market


def last(result, column="contribution"):
    """A column of `agents` in the last round."""
    agents = result.agents
    return agents[agents["round"] == agents["round"].max()][column].to_numpy()


def by_round(result, column="contribution"):
    """A column of `agents` as [rounds, devices]."""
    return result.agents.pivot(index="round", columns="device", values=column).to_numpy()


def game_of(scenario):
    """The game that round 1 of a scenario poses."""
    return Market(scenario).open_round().game


def evaluated(game, parameter, values, is_batched=False):
    """What a server that looks ahead expects of some values of its parameter."""
    kind = PriceLeader if is_batched and parameter == "price" else Leader
    leader = kind(game.mechanism, parameter, game.reports, game.context, is_batched)
    return leader.evaluate(np.array(values, dtype=float))


def brute_force(game, others):
    """The utility of every whole contribution, with −∞ beyond a device's capacity."""
    tries = np.arange(game.truth.capacity.max() + 1)[:, None] + 0 * game.truth.capacity
    return np.where(tries <= game.truth.capacity, game.joining_utility(tries, others), -np.inf)


def assert_same_tables(first, second):
    pd.testing.assert_frame_equal(first.rounds, second.rounds, check_exact=True)
    pd.testing.assert_frame_equal(first.agents, second.agents, check_exact=True)
    if "servers" in first.scenario:
        pd.testing.assert_frame_equal(first.servers, second.servers, check_exact=True)


def assert_as_recorded(now, before, **tolerance):
    """New columns may have come. Processors round differently, so digests need only match alike."""
    now, before = now[before.columns].copy(), before.copy()
    for table in (now, before) if "choices_digest" in before else ():
        table["choices_digest"] = pd.factorize(table["choices_digest"])[0]
    pd.testing.assert_frame_equal(now, before, **({"rtol": 1e-9, "atol": 1e-11} | tolerance))


def stop_after(scenario, folder, last_round):
    """Run into a folder, with Ctrl-C after a round."""

    def interrupt(row):
        if row["round"] == last_round:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(scenario, folder, progress=interrupt)


def assert_sound(result):
    """What holds in every run whose log is complete."""
    agents, rounds = result.agents, result.rounds.set_index("round")
    may_be_blank = ["belief_error", "own_belief_error", "model_accuracy", "expected_model_accuracy"]
    may_be_blank += ["value", "value_error", "expected_value", "reputation", "flag_chance"]
    may_be_blank += ["alias_of", "upload_time", "uploads", "dropped_uploads"]
    may_be_blank += result.scenario["log"].get("variables", [])
    for name in {"loss", "rmse"} & set(rounds):  # a round with no model has none
        may_be_blank.append(name)
        has_model = (rounds["accuracy"] > 0) & (rounds["participants"] > 0)
        assert rounds.loc[has_model, name].notna().all()
    for table in agents, rounds:
        assert not table.drop(columns=may_be_blank, errors="ignore").isna().any().any()
    sums = agents.groupby("round")[["payment", "utility", "contribution", "joined"]].sum()
    totals = rounds[["payments", "device_utility", "total_contribution", "participants"]]
    np.testing.assert_allclose(sums.to_numpy(float), totals.to_numpy(float), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(
        rounds["welfare"], rounds["server_utility"] + rounds["device_utility"]
    )
    assert agents["contribution"].between(0, agents["capacity"]).all()
    assert (agents["regret"] >= 0).all()
    assert agents["accuracy"].between(0, 1, inclusive="left").all()
    if "servers" in result.scenario:
        summed = [*totals, "server_utility"]
        each = result.servers.groupby("round")[summed].sum()
        each["device_utility"] += (
            (agents["utility"] * ~agents["joined"]).groupby(agents["round"]).sum()
        )
        np.testing.assert_allclose(each.to_numpy(float), rounds[summed].to_numpy(float), atol=1e-9)
        assert ((agents["server"] != "") == agents["joined"]).all()
    out = agents[~agents["joined"]]
    assert (out[["claimed", "payment"]] == 0).all().all()
    if "alias_of" in agents:  # a member stays out only if all its names do
        member = agents["alias_of"].fillna(agents["device"])
        out = agents[~agents.groupby(["round", member])["joined"].transform("any")]
    assert (out["utility"] == out["utility_alone"]).all()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def assert_same_sweeps(first, second, but=()):
    summaries = (each.summary.drop(columns=list(but)) for each in (first, second))
    pd.testing.assert_frame_equal(*summaries, check_exact=True)
    for (_, one), (_, other) in zip(first.runs(), second.runs(), strict=True):
        assert_same_tables(one, other)


def own_data(file, first=0):
    """Write the digits as an .npz file, from one of them on."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    np.savez(file, x_train=x[first:900], y_train=y[first:900], x_test=x[-115:], y_test=y[-115:])
    return file


def patients(sizes=(120, 90, 60, 30), seed=0):
    """A table with an owner, text, a gap and a label that its other columns predict."""
    random, count = np.random.default_rng(seed), sum(sizes)
    age, ward = random.normal(60, 12, count), random.choice(["heart", "lung", "skin"], count)
    risk = (age - 60) / 4 + 2 * (ward == "heart") - 1 + random.logistic(size=count)
    return pd.DataFrame(
        {
            "id": np.arange(count) + 1,
            "hospital": np.repeat([f"Süd {n}" for n in range(len(sizes))], sizes),
            "age": age.round(1),
            "ward": ward,
            "dose": np.where(np.arange(count) % 9, random.normal(5, 1, count).round(2), np.nan),
            "outcome": np.where(risk > 0, "ill", "well"),
        }
    )


def hospitals(file, overrides=None, **keys):
    """A market in which each hospital of `patients` gives all its rows."""
    dataset = {"file": file, "label": "outcome", "owner": "hospital", "ignore": ["id"]}
    document = {
        "rounds": 1,
        "devices": {"all": {"owners": "all", "cost": 1e-4, "strategy": EVERYTHING}},
        "mechanism": "equal_share",
        "curve": SQRT,
        "training": QUICK | {"dataset": dataset},
    }
    return load_scenario(load_scenario(document | keys), overrides)


def assert_plays_soundly(scenario, is_thorough):
    """It keeps the invariants, and resumes from its folder. If thorough, it is audited too."""
    market = Market(scenario)
    while market.running:
        market.step()
        record = market.core.latest.outcome
        own = np.where(
            record.choice >= 0,
            record.game.truth.own_model(record.effort.collected),
            record.game.truth.accuracy_alone,
        )
        if names := record.game.truth.names:  # which pool their data and their models
            own = np.where(names.count > 1, 1, own)
        each = np.broadcast_arrays(own, *(it.model_accuracy for it in record.by_server.values()))
        assert (record.settlement.accuracy <= np.max(each, axis=0)).all()
    with tempfile.TemporaryDirectory() as folder:
        stop_after(scenario, folder, 2)
        resumed = run(folder, folder, resume=True)
        assert_sound(resumed)
        rows = [row.dropna().to_dict() for _, row in resumed.rounds.iterrows()]
        assert rows == [pd.Series(row).dropna().to_dict() for row in market.history]
        if is_thorough:
            assert_same_tables(resumed, run(scenario))
            assert_audit_is_sound(resumed)


def assert_audit_is_sound(result):
    """Its figures agree with the log, and with each other."""
    by_training = {"train": True, "replicates": 4} if "training" in result.scenario else {}
    found, window = (
        audit(result.path, horizon=2, **by_training),
        result.rounds.tail(len(result.window)),
    )
    figures = json.loads(found.to_json())
    for name in "max_regret", "payments", "welfare":
        assert figures[name] == pytest.approx(window[name].mean())
    assert (found.max_misreport_gain or 0) >= 0
    assert (found.misreport_factor is None) == (not found.max_misreport_gain)
    for exploit in found.found_exploits:
        assert 0 <= exploit.counted <= found.exploitability
    if by_training:
        assert 0 <= found.measured_regret_low <= found.measured_regret <= found.measured_regret_high


def fonts_of(page, element):
    """The families in which a browser really drew an element's text."""
    element.evaluate("it => it.setAttribute('id', 'asked')")
    browser = page.context.new_cdp_session(page)
    browser.send("DOM.enable")
    browser.send("CSS.enable")
    root = browser.send("DOM.getDocument")["root"]["nodeId"]
    node = browser.send("DOM.querySelector", {"nodeId": root, "selector": "#asked"})
    element.evaluate("it => it.removeAttribute('id')")
    fonts = browser.send("CSS.getPlatformFontsForNode", node)["fonts"]
    assert fonts
    return {each["familyName"] for each in fonts}
