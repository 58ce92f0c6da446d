"""Each metric on a log that is small enough to work out by hand."""

import io

import pandas as pd
import pyarrow as pa
import pytest
from fedmarket import analysis
from fedmarket.analysis import Run, summary
from fedmarket.sim import load_scenario, run, sweep
from markets import four, last, trained
from matplotlib.figure import Figure

# Device 0 rides in rounds 1-2 and 4. Device 1 rides in round 2 and leaves. Device 2 never does.
AGENTS = """round device group strategy free_riding contribution accuracy payment utility
1 0 a idle True 0 0.5 0 1
1 1 a keen False 10 0.5 1 2
1 2 b keen False 30 0.5 3 3
2 0 a idle True 0 0.1 0 1
2 1 a idle True 0 0.3 0 1
2 2 b keen False 30 0.2 0 1
3 0 a keen False 20 0.6 0 2
3 2 b keen False 20 0.6 0 2
4 0 a idle True 10 0.4 0 0
4 2 b keen False 30 0.9 0 5
"""


def by_hand(digests="abcc", **scenario):
    agents = pd.read_csv(io.StringIO(AGENTS), sep=" ").assign(
        joined=True, local_optimum=15, claimed=30
    )
    agents["flagged"] = agents.index.isin([0, 3, 9])
    rounds = {
        "round": [1, 2, 3, 4],
        "devices": [3, 3, 2, 2],
        "participants": [3, 3, 2, 1],
        "free_rider_share": [1 / 3, 2 / 3, 0, 0.5],
        "total_contribution": [40, 30, 40, 40],
        "accuracy": [0.5, 0.3, 0.6, 0.9],
        "expected_accuracy": [0.6, 0.3, 0.5, 0.5],
        "server_utility": [10, 20, 30, 40],
        "device_utility": [6, 3, 4, 5],
        "max_regret": [1.0] * 4,
        "choices_digest": list(digests),
    }
    return Run.in_memory(scenario, {}, {"agents": pa.table(agents), "rounds": pa.table(rounds)})


def rows(table):
    return [tuple(row) for row in table.itertuples(index=False)]


def test_shares_and_beliefs():
    assert analysis.free_riding(by_hand())["participation"].tolist() == [1, 1, 1, 0.5]
    assert analysis.accuracy_and_belief(by_hand())["surprise"].tolist() == pytest.approx(
        [-0.1, 0, 0.1, 0.4]
    )
    idle = analysis.strategy_mix(by_hand()).query("strategy == 'idle'")
    assert idle["share"].tolist() == pytest.approx([1 / 3, 2 / 3, 0, 1 / 2])


def test_transitions():
    assert rows(analysis.transitions(by_hand())) == [
        (False, False, 3, 0.6),
        (False, True, 2, 0.4),
        (True, False, 1, 0.5),
        (True, True, 1, 0.5),
    ]
    assert analysis.transitions(by_hand(), "strategy")["count"].tolist() == [1, 1, 2, 3]
    with pytest.raises(ValueError, match="consecutive rounds"):
        analysis.transitions(by_hand(log={"every": 2}))


def test_spells_and_their_censoring():
    assert rows(analysis.spells(by_hand())) == [(0, 1, 2, False), (0, 4, 1, True), (1, 2, 1, True)]
    # The two censored spells were never seen past their first round, so they say nothing.
    assert rows(analysis.spell_survival(by_hand())) == [(0, 3, 0, 1), (1, 1, 0, 1), (2, 1, 1, 0)]


def test_detection():
    assert rows(analysis.detection(by_hand(detector="cosine"))) == [
        (False, 7, 1 / 7),
        (True, 3, 2 / 3),
    ]
    late = by_hand(events=[{"round": 4, "detector": "cosine"}])
    assert rows(analysis.detection(late)) == [(False, 2, 0.5)]
    assert analysis.detection(by_hand()).empty


def test_groups_and_welfare():
    assert rows(analysis.contributions_by_group(by_hand()))[:2] == [
        (1, "a", 2, 5, 15),
        (1, "b", 1, 30, 15),
    ]
    split = analysis.welfare_split(by_hand())
    assert rows(split.query("round == 1")) == [
        (1, "server", 10),
        (1, "devices: a", 3),
        (1, "devices: b", 3),
    ]
    assert split.groupby("round")["utility"].sum().tolist() == [16, 23, 34, 45]
    assert set(analysis.welfare_split(by_hand(log={"devices": 2}))["party"]) == {
        "server",
        "devices",
    }


def test_inequality():
    assert analysis.gini(by_hand())["gini"].tolist() == pytest.approx([1 / 2, 2 / 3, 0, 1 / 4])
    assert analysis.gini(by_hand(), "payment")["gini"].fillna(-1).tolist() == [0.5, -1, -1, -1]
    assert rows(analysis.lorenz(by_hand())) == [(0, 0), (0.5, 0.25), (1, 1)]
    with pytest.raises(ValueError, match="negative"):
        analysis.gini(run(four("cost_sharing", rounds=1)), "payment")


def test_reward_correlation():
    table = analysis.reward_correlation(by_hand())
    assert rows(table[["round", "reward"]]) == [(1, "payment"), (2, "accuracy"), (4, "accuracy")]
    assert table["correlation"].tolist() == pytest.approx([1, 0, 1])


@pytest.mark.parametrize(
    ("digests", "expected"), [("abcc", (3, pd.NA)), ("abab", (pd.NA, 2)), ("abca", (pd.NA, pd.NA))]
)
def test_time_to_settle(digests, expected):
    assert str(rows(analysis.time_to_settle(by_hand(digests)).astype(object))) == str([expected])


SUMMARY = pd.DataFrame(
    {"cell": list("aaabbbb"), "seed": [0, 1, 2, 0, 1, 2, 3], "accuracy": [1, 5, 9, 2, 7, 12, 99]}
)


def test_intervals_count_seeds_and_not_rows():
    for table in (SUMMARY, pd.concat([SUMMARY] * 50)):
        row = analysis.intervals(table, "accuracy").iloc[0]
        assert (row["mean"], row["seeds"], row["high"]) == pytest.approx(
            (5, 3, 5 + 4.302653 * 4 / 3**0.5)
        )
    assert analysis.intervals(SUMMARY.head(1), "accuracy")[["low", "high"]].isna().all(axis=None)


def test_differences_are_paired_by_seed():
    row = analysis.paired_differences(SUMMARY, "a", "accuracy").iloc[0]
    assert (row["cell"], row["mean"], row["seeds"]) == ("b", 2, 3)
    assert row["low"] == pytest.approx(2 - 4.302653 / 3**0.5)
    with pytest.raises(ValueError, match="never 'c'"):
        analysis.paired_differences(SUMMARY, "c", "accuracy")


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    base = four(
        rounds=6,
        dynamics={"revision_rate": 0.5},
        events=[{"round": 4, "server": {"payoff": "linear"}}],
    )
    base = load_scenario(base, {"devices.$\\odd{$": {"count": 1, "cost": 1e-4}})
    vary = {"mechanism.name": ["equal_share", "realfm"], "curve.k": [1, 2]}
    return sweep(base, tmp_path_factory.mktemp("grid"), vary=vary, seeds=3, workers=1)


PER_RUN = {name for name in analysis.__all__ if hasattr(getattr(analysis, name), "__wrapped__")}
NEED_A_FEATURE = "fairness flags mode_mix privacy_spent reputations upload_times values_by_group"
NEED_A_FEATURE += " by_principal by_server membership who_went_where"


@pytest.mark.parametrize("name", sorted(PER_RUN - set(NEED_A_FEATURE.split())))
def test_a_sweep_stacks_its_runs_answers(grid, name):
    question, (labels, first) = getattr(analysis, name), next(grid.runs())
    stacked = question(grid)
    own = stacked[(stacked["cell"] == labels["cell"]) & (stacked["seed"] == 0)]
    alone = question(first)
    pd.testing.assert_frame_equal(own[list(alone)], alone, check_dtype=False)


FOR_BOTH = [
    "accuracy",
    "contributions",
    "free_riding",
    "lorenz",
    "spells",
    "strategy_mix",
    "transitions",
    "welfare",
]


def test_every_plot_draws_on_given_axes_with_labels(grid):
    first = next(grid.runs())[1]
    calls = [(name, each) for name in FOR_BOTH for each in (first, grid)] + [
        ("heat_map", first),
        ("reward", first),
        ("rounds", grid, "welfare"),
        ("comparison", grid),
        ("differences", grid, "equal_share", "accuracy", "mechanism.name", "curve.k"),
        ("phase_diagram", grid, "mechanism.name", "curve.k"),
    ]
    for number, (name, *arguments) in enumerate(calls):
        axes = Figure().subplots()
        assert getattr(analysis, f"plot_{name}")(*arguments, ax=axes) is axes
        assert axes.get_xlabel()
        assert axes.has_data()
        axes.figure.savefig(io.BytesIO(), format=("pdf", "svg")[number % 2])
    assert axes.images[0].get_array()[:, 1].tolist() == [0, 0]
    assert [3.5, 3.5] in [
        list(line.get_xdata()) for line in analysis.plot_accuracy(first, Figure().subplots()).lines
    ]


def test_plots_of_100_000_devices_stay_small():
    crowd = {
        "all": {"count": 100_000, "cost": {"distribution": "uniform", "low": 1e-4, "high": 2e-4}}
    }
    result = run(four(devices=crowd, rounds=2, dynamics={"order": "simultaneous"}))
    figure, file = Figure(), io.BytesIO()
    for plot, axes in zip(
        (analysis.plot_heat_map, analysis.plot_reward, analysis.plot_lorenz),
        figure.subplots(3),
        strict=True,
    ):
        plot(result, ax=axes)
    figure.savefig(file, format="svg")
    assert len(file.getvalue()) < 300_000


def test_a_device_that_values_nothing_and_gets_nothing_only_shirks():
    result = run(four("equal_share", overrides={"devices.all.payoff": ["linear", *["none"] * 3]}))
    assert not last(result, "free_riding").any()
    assert result.result()[["free_rider_share", "shirker_share"]].tolist() == [0, 0.75]


def test_shirking_and_forging_show_where_the_model_is_ruined(tmp_path):
    changes = {"count": 10, "strategy": ["fixed", *["faker"] * 9], "cost": 0.006}
    results = sweep(trained({"devices.all": changes}, rounds=1), tmp_path, workers=1)
    result = next(results.runs())[1]
    claims = last(result, "claimed")
    assert result.result()["shirker_share"] == 0.9
    assert result.result()["forged_share"] == pytest.approx(claims[1:].sum() / claims.sum())
    assert "of what was claimed was forged" in str(summary(result))
    assert "forged share 0.9" in str(summary(results))


def test_a_sweep_says_how_many_seeds_collapsed(tmp_path):
    cost = {"distribution": "uniform", "low": 0.001, "high": 0.07}
    scenario = four("equal_share", devices={"all": {"count": 1, "cost": cost}}, rounds=2)
    results = sweep(scenario, tmp_path, seeds=6, workers=1)
    dead = results.summary["accuracy"] == 0
    assert 0 < dead.sum() < 6
    assert results.summary["collapsed"].tolist() == dead.tolist()
    living = results.summary["accuracy"][~dead].mean()
    assert f"{dead.sum()} of 6 seeds collapsed" in summary(results)[1]
    assert f"Without them: accuracy {living:.4g}" in summary(results)[1]
