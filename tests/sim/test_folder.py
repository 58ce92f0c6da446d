"""The run's folder, and resuming."""

import json
import shutil

import pandas as pd
import pytest
from fedmarket.analysis import FolderError, load_run
from fedmarket.sim import run
from markets import assert_same_tables, four, stop_after, trained

EVENTS = [
    {
        "round": 2,
        "mechanism": {"name": "realfm", "profit_margin": 0.9, "rate_forecast": "last_round"},
    },
    {"round": 4, "devices": {"all": {"capacity": 120}}},
]


@pytest.mark.parametrize("stop", [1, 3, 5])
@pytest.mark.parametrize("make", [four, trained])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, make, stop):
    scenario = make(
        mechanism="equal_share", rounds=5, events=EVENTS, dynamics={"revision_rate": 0.6}
    )
    stop_after(scenario, tmp_path / "run", stop)
    assert load_run(tmp_path / "run").manifest["status"] == "interrupted"
    assert pd.read_parquet(tmp_path / "run/agents")["round"].max() == stop

    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    resumed = run(moved / "scenario.toml", moved, resume=True)
    assert resumed.manifest["status"] == "finished"
    assert_same_tables(resumed, run(scenario))


def test_parts_newer_than_the_checkpoint_are_redone(tmp_path):
    scenario = four(rounds=4)
    stop_after(scenario, tmp_path, 2)
    shutil.copy(tmp_path / "agents/000001.parquet", tmp_path / "agents/000003.parquet")
    (tmp_path / "rounds/.000003.parquet.tmp").write_text("half a file")
    assert len(load_run(tmp_path).agents) == 8
    assert len(pd.read_parquet(tmp_path / "rounds")) == 2
    assert_same_tables(run(scenario, tmp_path, resume=True), run(scenario))


def test_pandas_reads_the_same_plain_tables(tmp_path):
    result = run(four("equal_share", rounds=3, events=EVENTS[:1]), tmp_path)
    for name in ("rounds", "agents"):
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / name), getattr(result, name))
    assert "rate" in result.rounds
    assert result.agents["group"].dtype != "category"
    assert result.result()["accuracy"] == result.rounds["accuracy"].iloc[-1]


def test_another_scenario_is_refused_with_the_difference(tmp_path):
    stop_after(four(), tmp_path, 1)
    with pytest.raises(FolderError, match=r"mechanism.epsilon: was 1e-09, is now 0.01"):
        run(four({"name": "realfm", "epsilon": 0.01}), tmp_path, resume=True)


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(FolderError, match="not an empty folder"):
        run(four(), tmp_path, resume=True)


def test_a_newer_format_gets_a_clear_message(tmp_path):
    run(four(rounds=1), tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    for attempt in (lambda: load_run(tmp_path), lambda: run(four(rounds=1), tmp_path, resume=True)):
        with pytest.raises(FolderError, match=r"format_version 99.*upgrade"):
            attempt()


def test_chosen_columns_and_rounds_are_read_alone(tmp_path):
    whole = run(four(rounds=5), tmp_path).agents
    (tmp_path / "agents/000001.parquet").write_text("reading this would fail")
    part = load_run(tmp_path, columns=["utility"], rounds=range(2, 4)).agents
    expected = whole[whole["round"].between(2, 3)][["round", "device", "utility"]]
    pd.testing.assert_frame_equal(part, expected.reset_index(drop=True))
    with pytest.raises(FolderError, match="no column 'utilty'"):
        load_run(tmp_path, columns=["utilty"])
