"""`design`: what it finds, what it warns of, and how it resumes."""

import json
import math
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fedmarket.agents.mechanisms.pricing import PostedPrice
from fedmarket.analysis import FolderError, load_design, plot_trials
from fedmarket.sim import MarketWarning, ScenarioError, audit, design, load_scenario, report, run
from fedmarket.sim.searches.axes import axis_of
from fedmarket.sim.searches.cautions import cautions
from fedmarket.sim.searches.goals import Goals
from fedmarket.sim.searches.proposing import Proposer
from fedmarket.sim.searches.question import Effort, Question
from fedmarket.sim.searches.space import Space
from fedmarket.sim.searches.trials import Ending, Trial
from hypothesis import given
from hypothesis import strategies as st
from markets import four, trained
from scipy import stats

SERVER = {"payoff": "linear", "payoff_scale": 30}
PRICE = {"mechanism.price": (0, 0.02)}
LITTLE = {"maximise": "server_utility", "trials": 3, "seeds": 1, "fresh_seeds": 2, "workers": 1}


def sellers(overrides=None):
    """Four devices that sell 100 samples at any price above their random costs."""
    cost = {"distribution": "uniform", "low": 0.002, "high": 0.01}
    group = {"count": 4, "cost": cost, "capacity": 100, "payoff": "none"}
    mechanism = {"name": "posted_price", "price": 0.01}
    return four(mechanism, overrides=overrides, rounds=1, devices={"all": group}, server=SERVER)


def search(folder, scenario=None, **options):
    return design(scenario or sellers(), folder, **{"over": PRICE} | LITTLE | options)


def figure(found, measure):
    return found.best.set_index("measure").loc[measure]


def assert_same_searches(first, second):
    for table in ("best", "trials", "runs"):
        pd.testing.assert_frame_equal(
            getattr(first, table), getattr(second, table), check_exact=True
        )
    assert (first.path / "best.toml").read_text() == (second.path / "best.toml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "over"),
    [("shared_pot", {"mechanism.pot": "1:500"}), ("posted_price", {"mechanism.price": "0:0.001"})],
)
def test_it_comes_within_a_twentieth_of_a_percent_of_the_server_that_looks_ahead(
    name, over, tmp_path
):
    scenario = four(name, rounds=4, server={"payoff": "linear", "payoff_scale": 1000})
    found = search(tmp_path, scenario, over=over, trials=40)
    best = run(scenario).result()["server_utility"]
    assert figure(found, "server_utility")["mean"] == pytest.approx(best, rel=5e-4)
    assert found.trials["server_utility"].iloc[:8].max() < best * (1 - 1e-6)
    assert not any("edge" in each for each in found.warnings)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return search(tmp_path_factory.mktemp("whole"), trials=13, fresh_seeds=3)


def test_the_figure_is_that_of_best_toml_on_seeds_that_no_trial_met(whole):
    assert set(whole.runs.query("not fresh")["seed"]) == {0}
    fresh = [
        run(load_scenario(whole.path / "best.toml", {"seed": seed})).result()["server_utility"]
        for seed in (1, 2, 3)
    ]
    reported = figure(whole, "server_utility")
    interval = stats.ttest_1samp(fresh, 0).confidence_interval()
    assert reported[["mean", "low", "high"]].tolist() == pytest.approx([np.mean(fresh), *interval])
    assert reported["trial"] == whole.trials["server_utility"].idxmax()
    assert reported["mean"] != whole.trials["server_utility"].max()


def test_stops_more_trials_and_a_lost_manifest_change_nothing(whole, tmp_path):
    def stop(done, total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(tmp_path, trials=10, progress=stop)
    stopped = load_design(tmp_path)
    assert (stopped.manifest["status"], len(stopped.runs), len(stopped.best)) == (
        "interrupted",
        5,
        0,
    )
    report(tmp_path, tmp_path / "so_far.html")
    assert "no answer yet" in (tmp_path / "so_far.html").read_text(encoding="utf-8")
    first = (file := tmp_path / "trial-000-seed-0/state/checkpoint.npz").stat().st_mtime_ns
    search(tmp_path, trials=10, resume=True)  # which ends within a batch
    (tmp_path / "manifest.json").write_text("{")
    seen = []
    longer = search(
        tmp_path, trials=13, fresh_seeds=3, resume=True, progress=lambda *it: seen.append(it)
    )
    assert_same_searches(longer, whole)
    assert (file.stat().st_mtime_ns, seen[-1]) == (first, (16, 16))


@pytest.mark.slow
def test_workers_change_nothing_and_another_seed_does(whole, tmp_path):
    assert_same_searches(search(tmp_path / "a", trials=13, fresh_seeds=3, workers=2), whole)
    other = search(tmp_path / "b", sellers({"seed": 7}))
    assert set(other.trials["mechanism.price"]).isdisjoint(whole.trials["mechanism.price"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"over": {"mechanism.price": (0, 0.03)}}, "over: was"),
        ({"maximise": "welfare"}, "goals: was"),
        ({"subject_to": "accuracy>0.1"}, "subject_to: was"),
        ({"seeds": 2}, "seeds: was 1"),
        ({"trials": 12}, "13 were begun"),
        ({"scenario": sellers({"curve.k": 2})}, "curve.k: was"),
        ({"scenario": sellers({"seed": 50})}, "seed: was 0"),
        ({"scenario": sellers({"rounds": 2})}, "rounds: was 1"),
        ({"resume": False}, "never overwritten"),
    ],
)
def test_another_question_is_refused_and_nothing_is_lost(whole, change, message):
    def files():
        return {file: file.read_bytes() for file in whole.path.iterdir() if file.is_file()}

    before = files()
    with pytest.raises(FolderError, match=message):
        search(whole.path, **{"trials": 13, "resume": True} | change)
    assert files() == before


def test_a_constraint_binds_and_one_that_nothing_meets_gets_a_warning(tmp_path):
    found = search(tmp_path / "a", maximise="accuracy", subject_to=["payments<=2"], trials=8)
    trials = found.trials
    assert trials["feasible"].tolist() == (trials["payments"] <= 2).tolist()
    assert (
        trials.loc[found.best["trial"][0], "accuracy"] == trials.query("feasible")["accuracy"].max()
    )
    assert trials.query("feasible")["accuracy"].max() < trials["accuracy"].max()
    with pytest.warns(MarketWarning, match="no trial meets the constraints"):
        found = search(tmp_path / "b", subject_to="payments>=1000")
    assert found.best["trial"][0] == found.trials["payments"].idxmax()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"over": {"mechanism.price": (0.011, 0.02)}, "trials": 16},
            "lower edge of mechanism.price, 0.011; a better",
        ),
        ({"over": {"mechanism.price": (0, 1e-4)}}, "every trial gave the same server_utility"),
        ({"over": {"curve.k": [1, 2, 3, 4]}, "trials": 2}, "no trial had curve.k = "),
        ({"scenario": sellers({"sweep.seeds": 2})}, "a search leaves it out"),
    ],
)
def test_it_warns_of(options, message, tmp_path):
    with pytest.warns(MarketWarning, match=message):
        search(tmp_path, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"over": {"mechanism.price": (0.011, 0.02)}, "trials": 4},
        {
            "scenario": four("realfm", rounds=1),
            "over": {"mechanism.profit_margin": (0.5, 1)},
            "trials": 14,
            "maximise": (),
            "minimise": "payments",
        },
    ],
)
def test_an_interior_value_or_the_end_of_a_key_is_no_edge(options, tmp_path):
    assert search(tmp_path, **options).manifest["warnings"] == []


def test_a_winner_that_was_only_lucky_to_meet_a_constraint_gets_a_warning(tmp_path):
    gains = [run(sellers({"seed": n})).result()["device_utility"] for n in range(6)]
    seed = next(n for n in range(4) if gains[n] > np.mean(gains[n + 1 : n + 3]))
    options = {
        "over": {"mechanism.price": [0.01, 0]},
        "subject_to": f"device_utility>={gains[seed]}",
    }
    with pytest.warns(MarketWarning, match="breaks a constraint on the fresh seeds"):
        search(tmp_path, sellers({"seed": seed}), **options)


def test_a_winner_that_lacks_the_goal_on_a_fresh_seed_gets_a_warning():
    trial = Trial(0, {}, {}, {0: Ending("", {"x": 1}), 1: Ending("", {"x": 1}), 2: Ending()})
    question = Question(Space(sellers(), {}), Goals.of("accuracy"), Effort(1, 1, 2, 1), here=True)
    question.goals = Goals.of("x")
    assert "trial 0 has no x on 1 of the 2 fresh" in " ".join(cautions(question, [trial], [trial]))


def test_a_resume_warns_that_it_cannot_check_an_object(tmp_path):
    class Mine(PostedPrice):
        pass

    scenario = sellers({"mechanism": Mine(price=0.01)})
    search(tmp_path, scenario, trials=1)
    with pytest.warns(MarketWarning, match="no copy of .*Mine"):
        search(tmp_path, scenario, trials=1, resume=True)


def test_two_goals_give_a_front_of_scenarios_that_run(tmp_path):
    found = search(tmp_path, maximise="accuracy", minimise="payments", trials=10)
    trials, front = found.trials, found.best["trial"].unique().tolist()
    points = trials[["accuracy", "payments"]].drop_duplicates()
    unbeaten = [
        at
        for at, (accuracy, paid) in points.iterrows()
        if ((points["accuracy"] >= accuracy) & (points["payments"] <= paid)).sum() == 1
    ]
    assert sorted(front) == unbeaten
    assert len(front) > 1
    for trial in front:
        price = load_scenario(tmp_path / f"front-{trial:03}.toml").mechanism.price
        assert price == trials.loc[trial, "mechanism.price"]
    assert plot_trials(found).get_xlabel() == "accuracy"


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, math.nan])] * 3), max_size=8))
def test_the_front_is_what_brute_force_finds(points):
    goals = Goals.of("a", "b", "c<=1")
    allowed = {(a, b) for a, b, c in points if c <= 1 and not math.isnan(a + b)}
    unbeaten = {it for it in allowed if sum(a >= it[0] and b <= it[1] for a, b in allowed) == 1}
    winners = goals.winners([dict(zip("abc", each, strict=True)) for each in points])
    if allowed:
        assert [points[at][:2] for at in winners] == sorted(unbeaten, reverse=True)
    else:
        assert len(winners) <= 1


def test_a_parameter_goes_only_to_the_listed_mechanisms_that_have_it(cli):
    Path("ideas.py").write_text(
        "from fedmarket.agents import Mechanism\n"
        "class Tip(Mechanism):\n"
        "    price: float = 1\n"
        "    def rule(self, terms, own, contribution, totals, accuracy):\n"
        "        return accuracy, self.price * contribution\n"
    )
    Path("s.toml").write_text(sellers().to_toml())
    over = "--over", "mechanism.name=equal_share,ideas:Tip", "--over", "mechanism.price=0.01:0.02"
    counts = "--trials", 5, "--seeds", 1, "--fresh-seeds", 2, "--workers", 1
    done = cli("design", "s.toml", *over, "--maximize", "server_utility", *counts)
    assert done.exit_code == 0, done.output
    assert "mechanism.name = ideas:Tip, mechanism.price = 0.01" in done.stdout
    trials = load_design("runs/s-design").trials
    assert trials.loc[trials["mechanism.price"].isna(), "mechanism.name"].tolist() == [
        "equal_share"
    ]
    Path("ideas.py").unlink()
    assert cli("run", "runs/s-design/best.toml").exit_code == 0


def test_a_market_for_updates_that_trains_nothing_is_shown_by_its_error(cli):
    effort = "--trials", "2", "--seeds", "1", "--fresh-seeds", "2", "--workers", "1"
    over = "--over", "mechanism.error_weight=10:30", "--maximise", "server_utility"
    said = cli("design", "contract", *over, *effort).stdout
    assert "model_error: " in said and "accuracy: " not in said


def test_a_goal_may_be_a_figure_of_the_audit(tmp_path):
    over = {"mechanism.beta": [0.9, 0.2]}
    options = {"over": over, "maximise": (), "minimise": "max_misreport_gain"}
    found = search(tmp_path, four("cost_sharing", rounds=2), **options)
    for row in found.runs.query("not fresh").to_dict("records"):
        assert row["max_misreport_gain"] == audit(tmp_path / row["run"]).max_misreport_gain > 0
    assert (len(found.trials), found.best["mechanism.beta"][0]) == (2, 0.2)


def test_figures_of_the_audit_that_are_absent_or_infinite_do_not_stop_a_search(tmp_path):
    scenario = four("cost_sharing", rounds=3)
    with pytest.raises(ScenarioError, match="no trial can be judged.*cycle_period has no value"):
        search(tmp_path, scenario, over={"mechanism.beta": [0.1, 0.2]}, maximise="cycle_period")
    proposer = Proposer(Space(sellers(), PRICE), Goals.of("a", (), "b<1"), 4)
    points = proposer.more([], [])
    odd = [{"a": a, "b": b} for a, b in product([math.inf, 1, math.nan], repeat=2)]
    assert len(proposer.more(points, odd[: len(points)])) == 4


def test_settings_that_do_not_go_together_fail_alone(tmp_path):
    over = {"devices.all.cost.low": [0.006, 0.001], "devices.all.cost.high": [0.005, 0.01]}
    with pytest.warns(MarketWarning, match="trials failed, and could not win"):
        found = search(tmp_path, over=over, trials=8)
    is_upside_down = found.trials["devices.all.cost.low"] > found.trials["devices.all.cost.high"]
    assert (found.trials["status"] == "failed").tolist() == is_upside_down.tolist()
    assert found.manifest["status"] == "failed"


def test_a_range_has_whole_numbers_only_where_the_key_needs_them():
    space = Space(trained(), {"devices.all.count": "2:6", "server.payoff_scale": "2:6"})
    points = Proposer(space, Goals.of("a"), 4).more([], [])
    assert {point["devices.all.count"] for point in points} == {2, 3, 4, 5, 6}
    assert not any(float(point["server.payoff_scale"]).is_integer() for point in points)
    later = four(events=[{"round": 3, "mechanism": "local"}])
    assert Space(later, {"events.0.round": (2, 8)}).spans["events.0.round"].is_whole
    assert [axis_of("k", each).at(0.5) for each in ("1:100", "1:100:linear", "1:9:log")] == [
        10,
        50.5,
        3,
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--maximise accuracy", "name a key to search over"),
        ("--over curve.k=1:2", "name one column to maximise"),
        ("--over curve.k=1:2 --maximise acuracy", "did you mean 'accuracy'?"),
        ("--over curve.kk=1:2 --maximise accuracy", "unknown key 'kk'"),
        ("--over curve.k=2:1 --maximise accuracy", "must rise"),
        ("--over curve.k=1:2:3 --maximise accuracy", "a range is LOW:HIGH"),
        ("--over curve.k=1 --maximise accuracy", "needs a range"),
        ("--over curve.a_opt=0.5:2 --maximise accuracy", "curve.a_opt: must be less than 1"),
        ("--over seed=1:9 --maximise accuracy", "seed: cannot be searched"),
        ("--over curve.k=1:2 --over curve.k=3,4 --maximise accuracy", "names a key twice"),
        ("--over curve.k=1:2 --maximise accuracy --subject-to payments=3", "one of <=, >="),
        ("--over curve.k=1:2 --maximise measured_regret", "needs a scenario with [training]"),
        ("--over curve.k=1:2 --maximise accuracy --trials 2001", "from 1 to 2,000"),
        ("--over curve.k=1:2 --maximise accuracy --fresh-seeds 1", "from 2 to"),
    ],
)
def test_bad_input_is_named_before_any_work(cli, words, message):
    done = cli("design", "penalty", *words.split())
    assert (done.exit_code, Path("runs").exists()) == (2, False)
    assert message in done.stderr


def test_names_on_the_page_stay_text(tmp_path):
    name = "<script>$x^$"
    scenario = load_scenario(
        json.loads(json.dumps(sellers().document()).replace('"all"', f'"{name}"'))
    )
    search(tmp_path, scenario, over={f"devices.{name}.capacity": [50, 100]})
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "devices.&lt;script&gt;$x^$.capacity" in page
