"""Whatever a user sets takes effect, or gets a message: keys, columns and plug-ins' hooks."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
import torch
from fedmarket.agents import MarketError, Strategy
from fedmarket.agents.game.last_terms import LastTerms, kept
from fedmarket.agents.mechanisms import EqualShare
from fedmarket.agents.payoffs import Linear, Power
from fedmarket.analysis.store.checkpoint import read_checkpoint, write_checkpoint
from fedmarket.federated import Detector
from fedmarket.federated.optimizers import SGD
from fedmarket.federated.partitions import IID
from fedmarket.sim import Market, MarketWarning, ScenarioError, load_scenario, run, sweep
from fedmarket.sim.presets import presets
from fedmarket.sim.scenario.groups import Group
from fedmarket.sim.scenario.idle import idle_keys
from fedmarket.sim.scenario.sections import Training
from markets import QUICK, SQRT, assert_same_tables, four, last, stepped, stop_after, trained

OTHER_VALUES = {
    "devices.all": {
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
    others = {"file", "attributes", "owners"}
    assert Group.model_fields.keys() - OTHER_VALUES["devices.all"].keys() == others
    others = {"dataset", "individual_curves", "log_accuracy", "hardware", "engine"}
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


def test_a_mechanism_may_have_an_array_as_a_parameter():
    class Weighted(EqualShare):
        weights: Any = None

    assert idle_keys(four(Weighted(weights=np.ones(4)))) == []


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


def test_devices_plan_with_a_mechanisms_outcome():
    class Halved(EqualShare):
        def outcome(self, trained, alone):
            return min(trained / 2, 0.9) + 0 * len(alone)

    group = {"count": 1, "cost": 1e-4, "capacity": 2000}
    alone = run(four(Halved(), devices={"all": group | {"joining_cost": 1e-3}}))
    assert not alone.agents["joined"].any()
    result = run(four(Halved(), "linear", {"devices.all.cost": [1e-4, 1, 1, 1]}))
    assert last(result, "expected_utility") == pytest.approx(last(result, "utility"))
    assert last(result, "accuracy")[1] == pytest.approx(last(result, "accuracy")[0] / 2)


class Posting(EqualShare):
    def post(self, reports, context):
        seen = context.last_terms.get("seen", np.zeros(2))
        seen += 1
        return {"seen": seen, "count": seen[0], "word": "a", "list": [1, 2], "function": len}

    columns = ("count",)


def test_arrays_among_the_terms_are_kept_through_a_resume(tmp_path):
    scenario = four(Posting(), rounds=4)
    stop_after(scenario, tmp_path, 2)
    assert run(scenario, tmp_path, resume=True).rounds["count"].tolist() == [1, 2, 3, 4]
    market = Market(scenario)
    market.step()
    terms = market.open_round().game.context.last_terms
    assert (terms["word"], terms["list"].tolist()) == ("a", [1, 2])
    with pytest.raises(MarketError, match="posted 'function' as a builtin_function"):
        terms.get("function")


def test_terms_under_a_devices_number_are_kept_through_a_resume(tmp_path):
    class Counting(EqualShare):
        columns = ("count",)

        def post(self, reports, context):
            before = {np.int64(1): 0, ("a", 2): 0} | context.last_terms
            assert "function" not in context.last_terms
            after = {key: before[key] + 1 for key in (reports.device[1], ("a", 2))}
            return after | {"count": sum(after.values()), "function": len}

    market = stepped(four(Counting()), 3)
    assert market.history[-1]["count"] == 6
    write_checkpoint(tmp_path / "c.npz", kept(market.open_round().game.terms))
    assert LastTerms(read_checkpoint(tmp_path / "c.npz")) == {1: 4, ("a", 2): 4, "count": 8}


def test_an_outcome_need_only_be_in_range_where_play_ends():
    class Lowered(EqualShare):
        def outcome(self, trained, alone):
            return trained - 0.01

    assert run(four(Lowered())).result()["total_contribution"] == 464


def forging(forgery):
    class Forging(Strategy):
        def choose(self, situation):
            return 100

        def forges(self):
            return forgery

    return trained({"devices.all.strategy": ["fixed"] * 5 + [Forging()]}, curve=SQRT, rounds=1)


def test_a_forgery_is_a_known_name_or_a_function():
    with pytest.raises(ScenarioError, match="unknown forgery 'gauss'"):
        forging("gauss")
    own = run(forging(lambda sight: sight.last_step + 1e-3 * sight.noise())).rounds
    assert own.equals(run(forging("delta")).rounds)
    assert run(forging(lambda sight: -6 * sight.weights)).rounds["accuracy"][0] < own["accuracy"][0]
    with pytest.raises(ValueError, match="must return a tensor like sight.weights"):
        run(forging(lambda sight: 0))


class Scoring(Detector):
    def score(self, uploads, validate, random):
        return np.full(len(uploads.share), 0.5)


def test_parameters_take_effect_with_or_without_the_decorator():
    class Bare(Scoring):
        threshold: float = 0.7
        extra: int = 1

    @dataclass(frozen=True)
    class Decorated(Scoring):
        threshold: float = 0.7
        extra: int = field(default_factory=int)

    for kind in (Bare, Decorated):
        assert (kind().threshold, kind(extra=2).extra) == (0.7, 2)
        for keys, flagged in (({}, True), ({"threshold": 0.1, "extra": 3}, False)):
            result = run(trained(detector={"name": kind} | keys, curve=SQRT, rounds=1))
            assert result.agents["flagged"].any() == flagged


class Untyped(Scoring):
    threshold = 0.7


class Strict:
    threshold = 0.7


class Mixed(Strict, Scoring):
    pass


class OwnInit(Scoring):
    threshold: float = 0.7

    def __init__(self, **keys):
        super().__init__(**keys)


class Remembering(Scoring):
    threshold: float = 0.7
    seen: list
    cache: dict = {}  # noqa: RUF012
    _calls: int = 0


@pytest.mark.parametrize("kind", [Untyped, Mixed, OwnInit, Remembering])
def test_a_default_takes_effect_wherever_it_is_written(kind):
    assert (kind().threshold, kind(threshold=0.0).threshold, Scoring().threshold) == (0.7, 0, 0)
    assert [each.name for each in kind.declared()] == ["threshold", "rounds", "foreseen", "fine"]
    for detector in (kind, kind()):
        assert run(trained(detector=detector, curve=SQRT, rounds=1)).agents["flagged"].any()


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


class OwnStep(SGD):
    def step(self, weight, gradient, state, count, rate):
        weight.add_(gradient, alpha=-rate / 64)


class OwnTextbook(SGD):
    def textbook(self, parameters, rate):
        return torch.optim.SGD(parameters, lr=rate / 64)


@pytest.mark.parametrize("engine", ["fast", "reference"])
@pytest.mark.parametrize("optimizer", [OwnStep, OwnTextbook])
def test_an_optimisers_override_holds_in_every_engine(optimizer, engine):
    def accuracy(**keys):
        return run(trained(training=QUICK | keys, curve=SQRT, rounds=1)).rounds["accuracy"][0]

    slow = accuracy(learning_rate=0.1 / 64)
    assert accuracy(optimizer=optimizer, engine=engine) == pytest.approx(slow, abs=0.003)
    assert slow < accuracy() - 0.1


def test_a_subclass_inherits_no_shortcut_that_its_override_makes_false():
    class Steep(Linear):
        def value(self, accuracy):
            return Power().value(accuracy)

    class Cubed:
        def value(self, accuracy):
            return accuracy**3

    class Mixed(Cubed, Linear):
        pass

    class Reversed(IID):
        def deal(self, labels, devices, sizes, seed):
            return [np.arange(size) for size in sizes]

    assert Mixed().slope(0.5) == pytest.approx(0.75)
    assert Steep().slope(0.5) == pytest.approx(16)
    assert Steep().curvature(0.5) == pytest.approx(96, rel=1e-3)
    assert (Reversed.skewed, IID.skewed) == (True, False)
    with pytest.raises(ScenarioError, match="no sample twice"):
        Market(trained({"training.partition": Reversed}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"check": lambda self, reports: "too few"}, "too few"),
        ({"buys": "sample"}, "buys must be"),
        ({"outcome": lambda self, trained, alone: 1.0}, "one accuracy in"),
        ({"summands": lambda self, terms, own, given: {"devices": given}}, "which are taken"),
        ({"figures": lambda self, *given: {"rent": 1}}, "'rent' is not logged"),
        ({"break_points": lambda self, *given: ()}, "did you mean breakpoints"),
    ],
)
def test_a_hook_that_would_be_ignored_gets_a_message(members, message):
    kind = type("Odd", (EqualShare,), members | {"__module__": __name__})
    with warnings.catch_warnings(), pytest.raises((ValueError, MarketWarning), match=message):
        warnings.simplefilter("error", MarketWarning)
        run(four(kind, rounds=1))


def test_an_impossible_report_is_refused():
    class Negative(Strategy):
        def choose(self, situation):
            return 0

        def report(self, worth):
            return -1

    with pytest.raises(MarketError, match="must report one factor above 0"):
        run(four(overrides={"devices.all.strategy": Negative}))


@pytest.mark.parametrize("name", ["β", "€5", "Zürich", "東京"])
def test_names_keep_their_letters(tmp_path, name):
    encodings = ["utf-8", "utf-8-sig", "utf-16", *(["cp1252"] if name in ("€5", "Zürich") else [])]
    results = []
    for encoding in encodings:
        (tmp_path / "d.csv").write_text(f"name,cost\n{name},0.001\n", encoding=encoding)
        results.append(run(four(devices={"all": {"file": tmp_path / "d.csv"}}, rounds=1)))
        assert_same_tables(results[0], results[-1])
    assert results[0].agents["name"].tolist() == [name]
