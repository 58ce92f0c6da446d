"""A key that a user sets takes effect, or gets a message."""

import warnings

import pytest
from fedmarket.sim import Market, MarketWarning, ScenarioError, load_scenario, run, sweep
from fedmarket.sim.presets import presets
from fedmarket.sim.scenario.groups import Group
from fedmarket.sim.scenario.idle import idle_keys
from fedmarket.sim.scenario.sections import Training
from markets import SQRT, four, stepped, trained

OTHER_VALUES = {
    "devices.all": {
        "rivalry": 0.5,
        "sector": "retail",
        "count": 3,
        "share": 0.5,
        "cost": 0.004,
        "local_optimum": 25,
        "capacity": 7,
        "payoff": "power",
        "payoff_scale": 3,
        "strategy": "bandit",
        "reported_cost_factor": 2,
        "cost_exponent": 1.2,
        "joining_cost": 0.1,
        "keeps_model": True,
        "falls_back": False,
        "tests_on": "own",
        "quality": 0.3,
        "right_labels": 0.3,
        "local_steps": 1,
        "samples": 20,
        "modes": {"dear": {"cost_factor": 2}},
        "privacy_cost": 0.1,
        "speed": 5,
        "latency": 2,
        "availability": 0.3,
    },
    "server": {"deadline": 1, "cohort": 2, "time_cost": 1, "unbiased_weights": True},
    "training": {
        "model": "mlp",
        "scale": False,
        "loss": "torch.nn:MultiMarginLoss",
        "metric": "balanced_accuracy",
        "partition": "shards",
        "algorithm": {"name": "fedprox", "mu": 5},
        "personalise": "finetune",
        "optimizer": "adam",
        "keep_optimizer_state": True,
        "learning_rate": 0.003,
        "batch_size": 3,
        "local_steps": 1,
        "communication_rounds": 1,
        "epochs": 30,
        "continues": True,
        "plateau_rounds": 7,
        "validation_size": 500,
        "beliefs": "by_class",
        "calibration_federations": 10,
    },
}


FOR_UPDATES = {"mechanism": {"name": "uniform", "budget": 0.3}, "devices.all.payoff": "none"}


ON_A_CURVE = {"training": "none", "curve": SQRT}


MARKETS = {
    "samples, trained": {},
    "samples, on a curve": ON_A_CURVE,
    "updates, trained": FOR_UPDATES,
    "updates, untrained": FOR_UPDATES | {"training": "none"},
}


MARGIN = {"parameter": "profit_margin", "low": 0.5, "high": 1}


NOT_RESULTS = ["quality", "capacity", "cost", "strategy", "reported_cost"]


def test_every_key_is_tried_below():
    others = {"file", "attributes", "owners", "principal", "names", "copies"}
    assert Group.model_fields.keys() - OTHER_VALUES["devices.all"].keys() == others
    others = {"dataset", "task", "individual_curves", "log_accuracy", "hardware", "engine"}
    assert Training.model_fields.keys() - OTHER_VALUES["training"].keys() == others


@pytest.mark.parametrize("market", MARKETS)
def test_every_key_changes_a_result_or_gets_a_message(market):
    base = load_scenario(trained(rounds=1), MARKETS[market])
    plain, silent = run(base), []
    for table, values in OTHER_VALUES.items():
        for key, value in values.items() if table != "training" or base.training else ():
            try:
                changed = run(load_scenario(base, {f"{table}.{key}": value}))
            except ScenarioError:
                continue
            agents = (each.agents.drop(columns=NOT_RESULTS) for each in (plain, changed))
            same = plain.rounds.equals(changed.rounds) and next(agents).equals(next(agents))
            if same and key not in str(changed.manifest["warnings"]):
                silent.append(key)
    # One item leaves a strategy no choice, and realfm never gives a model that is worse than
    # a device's own.
    assert set(silent) <= ({"strategy"} if "updates" in market else {"falls_back"})


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"mechanism": {"name": "posted_price", "price": 1, "hold": 3}}, "mechanism.hold"),
        ({"mechanism.payment": "paper"}, "mechanism.payment"),
        ({"imitation.rate": 0.5}, "imitation"),
        ({"devices.all.strategy": {"name": "faker", "forgery": "delta"}}, "strategy.forgery"),
        ({"server": {"payoff": "none", "payoff_scale": 2}}, "server.payoff_scale"),
        ({"events": [{"round": 2, "devices": {"all": {"samples": 5}}}]}, "devices.all.samples"),
        (FOR_UPDATES | {"curve": "none", "server.payoff_scale": 2}, "server.payoff_scale"),
        ({"mechanism.profit_margin": 0.7, "stackelberg": MARGIN}, "mechanism.profit_margin"),
        (
            {"mechanism": "posted_price", "stackelberg": MARGIN | {"parameter": "start_price"}},
            "stackelberg",
        ),
    ],
)
def test_an_idle_parameter_is_named(changes, key):
    with pytest.warns(MarketWarning, match=f"{key} has no effect"):
        Market(four(overrides=changes))


def test_a_value_that_holds_before_the_server_picks_one_is_not_idle():
    events = [{"round": 3, "stackelberg": MARGIN}]
    assert idle_keys(four(overrides={"mechanism.profit_margin": 0.7}, events=events)) == []


def test_a_sweep_over_what_the_server_picks_is_warned_of(tmp_path):
    scenario = four(
        "cost_sharing", rounds=1, stackelberg={"parameter": "beta", "low": 0, "high": 0.5}
    )
    with pytest.warns(MarketWarning, match="picks mechanism.beta, so varying it does nothing"):
        sweep(scenario, tmp_path, vary={"mechanism.beta": [0.1]}, workers=1)


def test_idle_columns_of_a_table_are_named(tmp_path):
    (tmp_path / "d.csv").write_text("cost,samples,count\n0.001,50,3\n")
    found = str(Market(four(devices={"all": {"file": tmp_path / "d.csv"}})).warnings)
    assert "capacity is the size" in found
    assert "column count has no effect" in found


def test_no_preset_has_an_idle_key_even_with_its_defaults_spelt_out():
    for name in presets():
        assert idle_keys(load_scenario(load_scenario(name).document())) == [], name


@pytest.mark.slow
@pytest.mark.parametrize("name", presets())
def test_no_preset_opens_with_a_warning(name, request):
    if name == "mnist":
        request.getfixturevalue("mnist")
    scenario = load_scenario(name)
    assert stepped(scenario, min(scenario.rounds, 2)).warnings == []


def test_one_quality_for_all_is_warned_of():
    with pytest.warns(MarketWarning, match="quality is relative.*right_labels"):
        Market(trained({"devices.all.quality": 0.2}, curve=SQRT))


@pytest.mark.parametrize(
    ("vary", "warns"),
    [
        ({"mechanism.name": ["equal_share", "local"]}, True),
        ({"mechanism.beta": [0.1, 0.2]}, True),
        ({"devices.all.local_optimum": [100, 200]}, True),
        ({"devices.all.capacity": [500, 900]}, False),
        ({"events.0.mechanism.name": ["realfm", "local"]}, False),
    ],
)
def test_a_sweep_names_the_event_that_overrides_its_key(tmp_path, vary, warns):
    events = [{"round": 2, "mechanism": {"name": "realfm"}, "devices": {"all": {"cost": 1e-4}}}]
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        sweep(four("cost_sharing", rounds=2, events=events), tmp_path, vary=vary, workers=1)
    assert any("event at round 2 overrides" in str(each.message) for each in given) == warns


@pytest.mark.parametrize(("epochs", "warns"), [(1, True), (30, False)])
def test_a_detector_that_runs_out_of_rounds_says_so(epochs, warns):
    keys = {"detector": {"name": "cosine", "rounds": 8}, "training.epochs": epochs}
    found = run(trained(keys, curve=SQRT, rounds=1)).manifest["warnings"]
    assert ("detector.rounds has no effect" in str(found)) == warns


def test_training_that_most_devices_stretch_is_warned_of():
    keys = {"devices.all.local_steps": [1] * 5 + [50], "training.epochs": 10}
    fixed = {"devices.all.strategy": {"name": "fixed", "contribution": 100}}
    found = run(trained(keys | fixed, curve=SQRT, rounds=1)).manifest["warnings"]
    assert "few local_steps" in str(found)
