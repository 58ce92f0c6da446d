"""The run's folder, and resuming."""

import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fedmarket.analysis import FolderError, load_run
from fedmarket.analysis.store.folder import RunFolder
from fedmarket.sim import audit, load_scenario, run
from markets import assert_same_tables, four, stop_after, trained, wait_for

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


def test_chosen_columns_and_rounds_are_read_alone(tmp_path, short_parts):
    whole = run(four(rounds=5), tmp_path).agents
    (tmp_path / "agents/000005.parquet").write_text("reading this would fail")
    part = load_run(tmp_path, columns=["utility"], rounds=range(2, 4)).agents
    expected = whole[whole["round"].between(2, 3)][["round", "device", "utility"]]
    pd.testing.assert_frame_equal(part, expected.reset_index(drop=True))
    with pytest.raises(FolderError, match="no column 'utilty'"):
        load_run(tmp_path, columns=["utilty"])


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_killed_run_with_everything_on_resumes_exactly(tmp_path, how):
    changes = {
        "rounds": 14,
        "training.continues": how == "kill",
        "training.plateau_rounds": 10,
        "valuation": "shapley",
        "events": EVENTS,
        "devices.all.strategy": [
            "bandit",
            "logit",
            "fictitious_play",
            "misreporter",
            "faker",
            "reciprocator",
        ],
        "detector": "cosine",
        "imitation": {"network": "ring", "rate": 0.3},
        "turnover.rate": 0.1,
    }
    scenario, out = trained(changes), tmp_path / "out"
    (tmp_path / "s.toml").write_text(scenario.to_toml())
    command = [sys.executable, "-m", "fedmarket.sim", "run", tmp_path / "s.toml", "--out", out]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: RunFolder(out).outline().get("round", 0) >= 4)
        getattr(process, how)()
    assert 4 <= len(pd.read_parquet(out / "rounds")) < 14
    assert_same_tables(run(scenario, out, resume=True), run(scenario))


@pytest.mark.parametrize("writes", range(12))
def test_a_disk_that_fills_at_any_write_loses_nothing(tmp_path, monkeypatch, writes):
    scenario, left, replace = (
        four(rounds=3, dynamics={"revision_rate": 0.5}),
        iter(range(writes)),
        os.replace,
    )

    def failing(source, target):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match=r"cannot write .+\.\w+: No space.*Make room"),
    ):
        patch.setattr(os, "replace", failing)
        run(scenario, tmp_path)
    if writes >= 4:
        assert len(load_run(tmp_path).rounds) == (writes - 3) // 3
    assert_same_tables(run(scenario, tmp_path, resume=True), run(scenario))


def test_two_writers_cannot_share_a_folder(tmp_path):
    def intrude(row):
        with pytest.raises(FolderError, match="another process is writing"):
            run(four(rounds=2), tmp_path, resume=True)

    assert len(run(four(rounds=2), tmp_path, progress=intrude).rounds) == 2


def test_a_checkpoint_is_never_unpickled(tmp_path):
    stop_after(four(), tmp_path, 1)
    np.savez(tmp_path / "state/checkpoint.npz", json=np.array([{"round": 1}], dtype=object))
    with pytest.raises(FolderError, match="damaged.*allow_pickle"):
        audit(tmp_path)


def test_thinning_the_log_leaves_rounds_exact(tmp_path):
    crowd = {"all": {"count": 3000, "cost": {"distribution": "uniform", "low": 1e-4, "high": 2e-4}}}
    scenario = four(
        devices=crowd, rounds=7, dynamics={"order": "simultaneous", "revision_rate": 0.5}
    )
    whole, thin = (
        run(scenario),
        run(load_scenario(scenario, {"log": {"every": 3, "devices": 40}}), tmp_path),
    )
    pd.testing.assert_frame_equal(thin.rounds, whole.rounds)
    assert thin.agents.groupby("round").size().to_dict() == {3: 40, 6: 40, 7: 40}
    assert thin.agents["device"].nunique() == 40
    pd.testing.assert_frame_equal(thin.agents, thin.agents[["round", "device"]].merge(whole.agents))
