"""`best`, on summaries that are small enough to rank by hand."""

import numpy as np
import pytest
from fedmarket import analysis
from fedmarket.analysis.store.frames import write_table
from fedmarket.sim import sweep
from markets import four
from scipy import stats

LUCK = np.array([0.0, 10.0, 20.0])
WELFARE = {
    "top": LUCK + 5,
    "just behind": LUCK + np.array([4.0, 3.9, 4.1]),
    "noisy": LUCK + np.array([9.0, 0.0, 3.0]),
    "lucky": np.array([np.nan, np.nan, 24.0]),
    "never played": np.full(3, np.nan),
}


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("best") / "sweep"
    cells = [{"name": name} for name in WELFARE]
    summary = sweep(four(rounds=1), folder, cells=cells, seeds=3, workers=1).summary
    summary["welfare"] = [WELFARE[row.cell][row.seed] for row in summary.itertuples()]
    summary["max_regret"] = summary["welfare"]
    summary["below_alone_share"] = (summary["cell"] == "top") * 0.25
    summary.loc[summary["welfare"].isna(), "status"] = "pending"
    write_table(folder / "summary.parquet", summary)
    return analysis.load_sweep(folder)


def verdicts(table):
    return list(zip(table["cell"], table["verdict"], strict=True))


def test_cells_are_judged_on_the_same_luck(ranked):
    table = analysis.best(ranked, "welfare")
    assert verdicts(table) == [
        ("top", "best"),
        ("just behind", "worse"),
        ("noisy", "tie"),
        ("lucky", "incomplete"),
        ("never played", "no result"),
    ]
    paired = stats.ttest_rel(WELFARE["just behind"], WELFARE["top"])
    paired = paired.confidence_interval(1 - 0.05 / 6)  # four cells have results, and so six pairs
    assert table.loc[1, ["gap_low", "gap_high"]].tolist() == pytest.approx(list(paired))
    assert table["seeds"].tolist() == [3, 3, 3, 1, 0]
    assert table["mean"][:3].is_monotonic_decreasing


def test_a_constraint_rules_cells_out(ranked):
    table = analysis.best(ranked, "welfare", subject_to="below_alone_share<=0.1")
    assert dict(verdicts(table))["top"] == "ruled out"
    assert table["mean"][0] == pytest.approx(14)
    with pytest.raises(ValueError, match="no cell meets the constraints"):
        analysis.best(ranked, "welfare", subject_to=["accuracy>2"])


def test_less_is_better_of_a_regret_unless_the_user_says_otherwise(ranked):
    assert analysis.best(ranked, "max_regret")["mean"][0] == pytest.approx(14)
    assert analysis.best(ranked, "max_regret", minimise=False)["cell"][0] == "top"


@pytest.mark.parametrize(
    ("column", "bound", "message"),
    [("wellfare", (), "wellfare"), ("welfare", "acuracy>0", "acuracy"), ("welfare", "x", "<=")],
)
def test_mistakes_are_named(ranked, column, bound, message):
    with pytest.raises(ValueError, match=message):
        analysis.best(ranked, column, bound)


def test_the_summary_names_the_best_and_what_is_missing(ranked):
    text = "\n".join(analysis.summary(ranked))
    assert "The highest welfare: top, with 15 ± 51, in an interval that allows for" in text
    assert "3 seeds cannot tell it from noisy." in text
    assert "No result at all: never played." in text
    assert "lucky (1 of 3 seeds)" in text
