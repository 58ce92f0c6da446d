"""What is said and drawn of a run: sentences against the log, and labels by what differs."""

import re
from typing import ClassVar

import features
import numpy as np
import pandas as pd
import pytest
from fedmarket import analysis
from fedmarket.agents import Mechanism
from fedmarket.analysis.findings.of_runs import drawings_of, figures_of
from fedmarket.analysis.metrics.answers import design_findings
from fedmarket.analysis.metrics.labels import readable, told_apart
from fedmarket.analysis.metrics.terms import terms_of
from fedmarket.analysis.metrics.words import amount, percent
from fedmarket.analysis.plots.style import new_axes
from fedmarket.sim import audit, design, exploit_scenario, load_scenario, run, sweep
from hypothesis import given
from hypothesis import strategies as st
from markets import four
from matplotlib.figure import Figure


def said(results):
    return "\n".join(analysis.summary(results))


def drawn(plot, *arguments):
    axes = plot(*arguments, ax=new_axes(Figure()))
    axes.figure.draw_without_rendering()
    return axes


def ticks(axis):
    low, high = sorted(axis.get_view_interval())
    return [each for each in axis.get_majorticklocs() if low <= each <= high]


def overlap(texts):
    boxes = [each.get_window_extent() for each in texts]
    return any(box.overlaps(other) for at, box in enumerate(boxes) for other in boxes[:at])


@given(st.floats(1e-9, 1 - 1e-9), st.integers(0, 1))
def test_no_share_reads_as_none_or_as_all(share, decimals):
    shown = float(percent(share, decimals).rstrip("%")) / 100
    assert 0 < shown < 1
    assert abs(shown - share) <= 0.0051


SHOWS = {
    "speed": ("simulated seconds", "How long each round takes"),
    "privacy cost": ("spent ε", "privacy that devices have spent"),
    "forging mode": ("modes were", "modes that devices choose"),
    "pot": ("terms were: pot 0.3", "The server's pot"),
    "stackelberg": ("chosen budget", "chosen budget"),
    "reputation": ("mean reputation", "group's reputation"),
    "leave one out": ("value of an upload", "uploads are worth"),
    "spot check": ("the detector flagged", "detector flags"),
    "faker": ("was forged, by 1 device in b", "is forged"),
    "imitation": ("the strategies were", "strategies"),
    "principal": ("The principal ring earned", "each principal earns"),
    "regression": ("RMSE", "RMSE"),
    "next token": ("a perplexity of", "loss for each token"),
    "finetune": ("better model than they would train alone", "against its own alone"),
    "servers": ("south (posted_price, price 0.006)", "Each server's price"),
    "contract": ("The server's cost was", "The server's cost"),
}


@pytest.mark.parametrize("feature", SHOWS)
def test_a_feature_has_its_sentence_and_its_plot_and_no_other(feature):
    scenario = features.scenario_with([feature])
    result, (sentence, caption) = run(scenario), SHOWS[feature]
    assert sentence in said(result)
    own = [each for each in drawings_of(result) if caption in each.caption]
    assert [len(drawn(each.draw, result).lines) > 0 for each in own] == [True]
    assert all(isinstance(each, float | int) for each in figures_of(result).values())
    logged = {*next(iter(scenario.by_server.values())).mechanism.columns}
    logged |= {"chosen_value"} if scenario.stackelberg else set()
    assert set(terms_of(result)) == logged - {"model_error", "server_cost"}
    plain = run(features.ON_A_CURVE | {"mechanism": "equal_share"})
    assert sentence not in said(plain)
    assert not [each for each in drawings_of(plain) if caption in each.caption]


def test_what_own_models_gain_is_the_logs():
    result = run(features.scenario_with(["finetune", "own tests"]))
    rows = result.agents.query("round == 3 and joined")
    gains = rows["received_accuracy"] - rows["accuracy_alone"]
    assert f"{percent((gains > 0).mean())} of the devices that joined got a better" in said(result)
    assert f"the mean gain was {100 * gains.mean():.3g} points" in said(result)


def test_small_shares_keep_their_digits_and_a_sample_says_so_in_its_sentence():
    group = {"cost": 1e-3, "capacity": 100}
    devices = {"a": group | {"count": 2988}, "b": group | {"count": 12, "strategy": "faker"}}
    keys = {"log": {"devices": 600, "every": 5}, "dynamics": {"order": "simultaneous"}}
    result = run(
        four(devices=devices, rounds=22, detector={"name": "spot_check", "chance": 0.1}, **keys)
    )
    forgers = result.agents.query("round == 22 and group == 'b'")["device"].nunique()
    text = said(result)
    assert "0.4% of the devices shirked" in text
    assert f"Of a sample of 600 of the 3,000 devices, that was by {forgers} device" in text
    assert "Over 5 of the rounds 5 to 22, in a sample of 600" in text
    assert any("over rounds 20 and 22" in each.caption for each in drawings_of(result))
    answers = {
        question: figures
        for question, _, figures in audit(result, group=0, names=0, horizon=0).answers()
    }
    assert answers["Is it the only one?"].startswith("in a market of only a sample of 100 of")
    assert "a sample of 100 of the 3,000" in answers["Is it truthful?"]
    assert "in a sample of 600 of the 3,000 devices, most for" in answers["Is it an equilibrium?"]


def test_turnover_is_told_by_the_log():
    result = run(four(turnover={"rate": 0.2}))
    came, last = result.agents["device"].max() - 3, result.agents.query("round == 20")
    stayed = (last["device"] < 4).sum()
    assert f"{came} devices left the market and {came} entered it" in said(result)
    assert f"Of the first 4, {stayed} stayed throughout" in said(result)


class PerUpdate(Mechanism):
    buys: ClassVar = "updates"

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 2 * contribution


def test_a_users_market_for_updates_has_no_samples_accuracy_or_collapse():
    group = {"count": 2, "cost": 1, "payoff": "none", "capacity": 3}
    result = run({"devices": {"all": group}, "mechanism": PerUpdate, "rounds": 2})
    assert "gave 6 local updates. The server paid 12." in said(result)
    assert not re.search("samples|accuracy|collapsed", said(result))


def test_a_search_over_a_contract_shows_its_own_measures(tmp_path):
    buyer = {"devices": {"all": {"count": 2, "cost": 1, "payoff": "none"}}, "mechanism": "contract"}
    over, few = (
        {"mechanism.returns": (0.5, 0.9, "log")},
        {"seeds": 1, "fresh_seeds": 2, "workers": 1},
    )
    found = design(
        buyer | {"rounds": 1}, tmp_path, over=over, minimise="server_cost", trials=3, **few
    )
    assert re.findall(r"^  (\w+):", "\n".join(design_findings(found)), re.MULTILINE) == [
        *("server_cost", "model_error", "payments", "device_utility", "free_rider_share")
    ]
    assert len(ticks(drawn(analysis.plot_trials, found).xaxis)) > 2


def test_samples_and_updates_are_not_ranked_together(tmp_path):
    cells = [{"name": "s"}, {"name": "u", "mechanism": "contract", "devices.all.payoff": "none"}]
    lines = analysis.summary(sweep(four(rounds=1), tmp_path, cells=cells, workers=1))
    assert [("welfare" in it, "server cost" in it) for it in lines[1:3]] == [
        (True, False),
        (False, True),
    ]
    assert "highest" not in "".join(lines)


def test_labels_are_never_json():
    label = 'mechanism={"name": "realfm", "profit_margin": 0.5}, cost=[1, 2], note={oops'
    long = [f"devices.phones.count={n}, devices.phones.capacity={m}" for n, m in ((4, 4), (8, 9))]
    assert told_apart(long, 40) == ["count=4, capacity=4", "count=8, capacity=9"]
    assert readable(label) == "mechanism=realfm(profit_margin=0.5), cost=[1, 2], note={oops"


@given(st.lists(st.text("ab ,(", max_size=6), min_size=2, max_size=5, unique=True), st.text("ab ,"))
def test_labels_that_differ_in_their_middles_stay_apart(middles, ends):
    labels = [f"{ends * 30}{each}{ends * 30}" for each in middles]
    short = told_apart(labels, 40)
    assert len(set(short)) == len(labels)
    assert max(map(len, short)) <= 80


def test_a_grid_of_long_mechanisms_has_labels_that_differ_and_do_not_touch():
    table = '{{"name": "realfm", "epsilon": 0.001, "profit_margin": {}, "deliver": false}}'.format
    rows = pd.DataFrame(
        {"mechanism": table(margin), "k": k, "seed": seed, "accuracy": margin}
        for margin in (0.5, 0.6, 0.7, 0.8)
        for k in (1, 2)
        for seed in (0, 1)
    )
    names = drawn(analysis.plot_comparison, rows, "accuracy", "mechanism").get_yticklabels()
    assert [it.get_text() for it in names] == [f"… profit_margin=0.{n} …" for n in (5, 6, 7, 8)]
    grid = drawn(analysis.plot_phase_diagram, rows, "mechanism", "k", "accuracy")
    assert [it.get_text() for it in grid.get_xticklabels()] == [it.get_text() for it in names]
    assert grid.get_xticklabels()[0].get_rotation() or not overlap(grid.get_xticklabels())


def test_every_event_is_named_by_what_it_changes():
    events = [{"round": n, "devices": {"all": {"capacity": 100 * n}}} for n in range(2, 9)]
    result = run(
        four(events=[*events, {"round": 9, "mechanism": {"profit_margin": 0.5}}], rounds=9)
    )
    names = [each.get_text() for each in drawn(analysis.plot_free_riding, result).texts]
    assert names == [*(f"capacity {100 * n}" for n in range(2, 9)), "profit_margin 0.5"]
    assert "Round 3, realfm (all: capacity 300):" in said(result)
    assert "Rounds 6 to 10, posted_price (detector: fine 4):" in said(run("spot_checks"))


def test_axes_show_no_impossible_values_and_legends_cover_nothing():
    dead = run(four("equal_share", overrides={"devices.all.payoff": "none"}, rounds=2))
    for plot in analysis.plot_accuracy, analysis.plot_contributions, analysis.plot_reward:
        axes = drawn(plot, dead)
        assert min(ticks(axes.yaxis) + ticks(axes.xaxis)) >= 0
        assert not overlap([axes.get_legend(), axes.patch])
    dead.rounds[["accuracy", "expected_accuracy"]] = 0.999
    assert max(ticks(drawn(analysis.plot_accuracy, dead).yaxis)) < 1.001
    rich = run(load_scenario("three_devices", {"server.payoff_scale": 70}))
    axes = drawn(analysis.plot_welfare, rich)
    assert (axes.get_yscale(), len(ticks(axes.yaxis)) > 2) == ("symlog", True)


@pytest.mark.parametrize("names", [["sparse rewards", "one model", "realfm"], ["a$" * 19, "b"]])
def test_legends_and_marks_fit_a_users_narrow_panels(names, tmp_path):
    events = [{"round": at, "devices": {"all": {"joining_cost": at / 100}}} for at in (3, 5)]
    cells = [{"name": name, "curve.k": k} for k, name in enumerate(names, 1)]
    results = sweep(four(events=events, rounds=6), tmp_path, cells=cells, workers=1)
    figure = Figure((10, 3), layout="constrained")
    panels = [analysis.plot_rounds(results, "welfare", ax=it) for it in figure.subplots(1, 3)]
    figure.draw_without_rendering()
    assert min(each.bbox.width for each in panels) > 2 * figure.dpi
    assert not overlap([each.get_legend() for each in panels])
    first, second = panels[0].texts
    assert first.get_rotation() == second.get_rotation() == 45
    shown = panels[0].get_legend().get_texts()[0].get_text()
    assert shown.replace("\n", "") == names[0].replace("$", r"\$")


def test_a_principals_earnings_are_the_sum_over_its_names():
    result = run(features.scenario_with(["principal", "copies"], base=features.ON_A_CURVE))
    own = result.agents.query("principal == 'ring'").groupby("round")["utility"].sum()
    np.testing.assert_allclose(analysis.by_principal(result)["utility"], own)
    assert f"ring earned {amount(own.mean())} a round" in said(result)
    assert "for 2 devices under 3 names" in said(result)


def marks(results):
    return [each.get_text() for each in drawn(analysis.plot_rounds, results, "welfare").texts]


def test_a_key_that_comes_back_is_a_change_and_its_owner_is_named():
    check = {"name": "spot_check", "chance": 0.5}
    group = {"count": 2, "cost": 0.001}
    events = [
        {"round": 2, "devices": {"a": {"local_optimum": 50}}},
        {"round": 3, "devices": {"a": {"cost": 0.001}}},
        {"round": 4, "detector": "none"},
        {"round": 5, "detector": check},
        {"round": 6, "devices": {"b": {"count": 2}}},
    ]
    result = run(four(devices={"a": group, "b": group}, detector=check, events=events, rounds=6))
    assert marks(result) == ["a: local_optimum 50", "a: cost 0.001", "detector: none", "spot_check"]
    assert "(detector: spot_check, chance 0.5" in said(result)
    assert np.isnan(drawn(analysis.plot_flags, result).lines[0].get_ydata()[3])
    pot = {"events": [{"round": 2, "servers": {"south": {"mechanism": {"pot": 30}}}}], "rounds": 2}
    assert marks(run(load_scenario("two_pots", pot))) == ["south: pot 30"]


@pytest.mark.parametrize(
    ("key", "values", "named", "lines"),
    [
        ("events.0.detector.fine", [0, 9], [], 3),
        ("events.0.round", [3, 4], [], 2),
        ("curve.k", [1, 2], ["fine 4"], 3),
    ],
)
def test_a_sweep_marks_only_what_all_its_cells_do(key, values, named, lines, tmp_path):
    results = sweep("spot_checks", tmp_path, vary={key: values}, workers=1)
    assert marks(results) == named
    assert len(drawn(analysis.plot_rounds, results, "welfare").lines) == lines


def test_equal_cells_have_no_winner_and_a_cost_with_other_weights_ranks_nothing(tmp_path):
    buyer = {"devices": {"all": {"count": 2, "cost": 1, "payoff": "none"}}, "mechanism": "contract"}
    vary = {"mechanism.payment_weight": [0.005, 0.05]}
    text = said(sweep(buyer | {"rounds": 1}, tmp_path / "a", vary=vary, workers=1))
    assert "The lowest model error" in text
    vary = {"dynamics.order": ["random", "sequential"]}
    assert "every cell has" in said(
        sweep(buyer | {"rounds": 1}, tmp_path / "b", vary=vary, workers=1)
    )


def test_the_replay_of_a_lie_tells_of_the_lie():
    result = run(load_scenario("three_devices", {"mechanism": "realfm"}))
    lie = audit(result, group=0, names=0, horizon=0).exploit("lie")
    replay, control = (run(exploit_scenario(result, lie, control=it)) for it in (False, True))
    assert marks(replay) == ["principal exploiter"]
    assert ["times its costs" in said(each) for each in (replay, control)] == [True, False]
