"""The audit by training."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fedmarket.agents.random_streams import RandomStreams
from fedmarket.analysis import load_run
from fedmarket.sim import MarketWarning, audit, load_scenario, report, run
from fedmarket.sim.auditing.measured_regret import estimate
from fedmarket.sim.auditing.retraining import Replicate, Retraining
from fedmarket.sim.environments.training import TrainingEnvironment
from markets import SQRT, four, last, trained

PAIR = {"all": {"count": 2, "cost": 0.002, "capacity": 100}}
FALSE_CURVE = {"form": "power_law", "a_opt": 0.95, "b": 0.02, "beta": 0.5}
"""It says that a single sample gives an accuracy of 0.93."""


def deluded(**keys):
    return trained(devices=PAIR, mechanism="equal_share", curve=FALSE_CURVE, rounds=2, **keys)


def test_training_finds_a_false_belief(cli):
    run(deluded(), "run")
    believed = audit("run")
    assert (believed.max_regret, believed.measured_regret) == (0, None)
    assert "under the devices' beliefs" in believed.conditions()["Is it an equilibrium?"]

    found = json.loads(cli("audit", "run", "--train", "--replicates", 8, "--json").stdout)
    assert 0.2 < found["measured_regret_low"] < found["measured_regret"]
    assert found["measured_regret"] < found["measured_regret_high"] < 1
    assert [each["deviation"] for each in found["measured_gains"]] == [100, 100]

    later = audit("run")
    assert later.measured_regret == found["measured_regret"]
    report("run", "page.html")
    question, short, figures = later.answers()[7]
    assert (question, short) == ("Does training find regret?", "yes")
    assert figures.split(";")[0] in Path("page.html").read_text(encoding="utf-8")


def test_under_the_runs_own_luck_a_gain_is_that_of_playing_the_deviation(monkeypatch):
    first_round = RandomStreams(seed=0, round=1)
    monkeypatch.setattr(Retraining, "replicate", lambda self, _: Replicate(self, first_round))
    monkeypatch.setattr(TrainingEnvironment, "redrawn", lambda self: self)

    def played(choices):
        strategy = [{"name": "fixed", "contribution": each} for each in choices]
        changes = {"devices.all.strategy": strategy, "rounds": 1}
        changes["devices.all.falls_back"] = False  # else it would enjoy the false curve
        return run(load_scenario(deluded(), changes))

    before = played([0, 3])
    first, second = audit(before, train=True, replicates=4).measured_gains
    deviating = [
        last(played([first["deviation"], 3]), "utility")[0],
        last(played([0, second["deviation"]]), "utility")[1],
    ]
    assert [first["gain"], second["gain"]] == pytest.approx(deviating - last(before, "utility"))
    assert min(first["gain"], second["gain"]) > 0.2


def test_it_repeats_and_shows_its_progress():
    result, seen = run(deluded()), []
    first = audit(result, train=True, replicates=4, progress=lambda *step: seen.append(step))
    assert first == audit(result, train=True, replicates=4)
    trainings = seen[0][1]
    assert seen[:trainings] == [(done + 1, trainings) for done in range(trainings)]


def test_the_intervals_of_many_devices_hold_at_once():
    noise = np.random.default_rng(0).normal(size=(2000, 16, 8))
    ends = np.array([[estimate(gains, 16, 0)[1:] for gains in trial] for trial in noise])
    hold = ((ends[..., 0] < 0) & (ends[..., 1] > 0)).all(axis=1)
    assert hold.mean() == pytest.approx(0.95, abs=0.015)


def test_gains_that_tie_by_chance_are_not_certain():
    gain, low, high = estimate(np.array([0.02, 0.02]), 3, resolution=0.01)
    assert low < 0 < gain < high
    found = audit(run(deluded()), train=True, replicates=4)
    assert all(each["high"] - each["low"] > 1 / 360 for each in found.measured_gains)


def test_a_faker_is_said_to_forge():
    changes = {"devices.all.strategy": ["faker", "best_response"]}
    found = audit(run(load_scenario(deluded(), changes)), train=True, replicates=8)
    assert [each["forged"] for each in found.measured_gains] == [True, False]
    of_faker = replace(found, measured_gains=found.measured_gains[:1], measured_regret_low=0.1)
    assert "in place of forging 100" in str(of_faker)


def test_figures_of_an_earlier_round_are_not_reported(tmp_path):
    audit(run(deluded(), tmp_path), train=True, replicates=4)
    run(load_scenario(tmp_path, {"rounds": 3}), tmp_path, resume=True)
    with pytest.warns(MarketWarning, match="is not of the run's last round"):
        assert audit(tmp_path).measured_regret is None
    assert len(load_run(tmp_path).rounds) == 3


def test_at_most_16_devices_are_tried():
    devices = {"all": {"count": 20, "cost": 0.002, "capacity": 1}}
    found = audit(run(trained(devices=devices, curve=SQRT, rounds=1)), train=True, replicates=4)
    assert len(found.measured_gains) == 16
    assert "16 of the 20 devices" in str(found)


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (four, {"train": True}, r"needs a run with \[training\]"),
        (deluded, {"train": True, "replicates": 3}, "from 4 to 10,000"),
        (deluded, {"replicates": 8}, "no effect without train"),
    ],
)
def test_what_cannot_be_measured_is_refused(scenario, options, message):
    with pytest.raises(ValueError, match=message):
        audit(run(scenario()), **options)


def test_answers_on_a_curve_need_no_beliefs():
    conditions = audit(run(four(rounds=3))).conditions()
    assert conditions["Is it an equilibrium?"] == ["for one round", "with the others' choices held"]
