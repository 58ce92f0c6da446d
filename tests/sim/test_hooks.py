"""A plug-in's hooks and parameters take effect, or get a message."""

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
from fedmarket.sim import Market, MarketWarning, ScenarioError, run
from fedmarket.sim.scenario.idle import idle_keys
from markets import QUICK, SQRT, four, last, stepped, stop_after, trained


def test_a_mechanism_may_have_an_array_as_a_parameter():
    class Weighted(EqualShare):
        weights: Any = None

    assert idle_keys(four(Weighted(weights=np.ones(4)))) == []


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
