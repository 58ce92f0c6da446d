"""A resume checks what it builds on: it gives the unbroken tables, or a refusal with the remedy."""

import re
import shutil
import threading
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from fedmarket.agents.mechanisms import EqualShare
from fedmarket.analysis import FolderError, load_run, load_sweep
from fedmarket.sim import ScenarioError, audit, load_scenario, run, sweep
from markets import assert_same_sweeps, assert_same_tables, four, own_data, stop_after, trained

REMEDY = re.compile("--resume|another folder|upgrade fedmarket")


def flip(file, random):
    content = bytearray(file.read_bytes())
    content[random.integers(len(content))] ^= 1 << random.integers(8)
    file.write_bytes(content)


DAMAGE = {
    "delete": lambda file, random: file.unlink(),
    "empty": lambda file, random: file.write_bytes(b""),
    "cut": lambda file, random: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "flip": flip,
}


def files_in(folder):
    return sorted(each.relative_to(folder) for each in folder.rglob("[!.]*") if each.is_file())


def damaged_copies(folder, damage):
    """Each file's name, with a copy of the folder in which that file is damaged."""
    random = np.random.default_rng(0)
    for place, name in enumerate(files_in(folder)):
        copy = shutil.copytree(folder, folder.with_name(f"copy{place}"))
        DAMAGE[damage](copy / name, random)
        yield name, copy


def on_a_curve(tmp_path):
    (tmp_path / "d.csv").write_text("cost,capacity\n1e-4,900\n2e-4,700\n3e-4,800\n")
    devices = {"all": {"file": tmp_path / "d.csv", "strategy": "bandit"}}
    return four("cost_sharing", devices=devices, rounds=7, turnover={"rate": 0.2})


def with_training(tmp_path):
    changes = {"training.log_accuracy": True, "log.every": 2, "curve": four().curve}
    return trained(changes, rounds=7)


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("make", [on_a_curve, with_training])
def test_any_one_damaged_file_is_repaired(tmp_path, short_parts, make, damage):
    scenario = make(tmp_path)
    unbroken = run(scenario)
    stop_after(scenario, tmp_path / "run", 5)
    assert len(files_in(tmp_path / "run")) >= 10
    for _, copy in damaged_copies(tmp_path / "run", damage):
        resumed = run(scenario, copy, resume=True)
        assert_same_tables(resumed, unbroken)
        pd.testing.assert_frame_equal(pd.read_parquet(copy / "agents"), unbroken.agents)
        if scenario.training:
            pd.testing.assert_frame_equal(resumed.training, unbroken.training)


@pytest.mark.parametrize("damage", DAMAGE)
def test_resuming_from_the_folders_own_copies_repairs_or_refuses(tmp_path, damage):
    scenario = on_a_curve(tmp_path)
    stop_after(scenario, tmp_path / "run", 5)
    refused = set()
    for name, copy in damaged_copies(tmp_path / "run", damage):
        try:
            assert_same_tables(run(copy, copy, resume=True), run(scenario))
        except (FolderError, ScenarioError) as refusal:
            assert REMEDY.search(str(refusal))
            refused.add(name.name)
    assert set() < refused <= {"scenario.toml", "d.csv"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_log_is_read_whole_or_says_so(tmp_path, short_parts, damage):
    scenario = four(rounds=5)
    whole, refused = run(scenario, tmp_path / "run"), 0
    for _, copy in damaged_copies(tmp_path / "run", damage):
        try:
            assert_same_tables(load_run(copy), whole)
        except FolderError as refusal:
            assert REMEDY.search(str(refusal))
            refused += 1
        assert_same_tables(run(scenario, copy, resume=True), whole)
    assert refused >= 3


def test_a_part_from_another_run_is_replaced(tmp_path, short_parts):
    scenario = four(rounds=6)
    stop_after(scenario, tmp_path / "run", 5)
    run(four(rounds=6, cost=2e-4), tmp_path / "other")
    shutil.copy(tmp_path / "other/agents/000003.parquet", tmp_path / "run/agents")
    resumed = run(scenario, tmp_path / "run", resume=True)
    assert_same_tables(resumed, run(scenario))
    assert "written anew from round 3" in str(resumed.manifest["warnings"])


def test_a_repair_that_would_not_repeat_the_log_changes_nothing(tmp_path):
    stop_after(four(), tmp_path, 3)
    (tmp_path / "state/checkpoint.npz").unlink()
    (tmp_path / "scenario.toml").unlink()
    before = {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)}
    with pytest.raises(FolderError, match="cannot be repaired here.*another folder"):
        run(four(cost=2e-4), tmp_path, resume=True)
    assert {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)} == before


class Drifting(EqualShare):
    """Stands for other hardware, on which the same scenario gives other numbers."""

    pay: ClassVar[float] = 1.0

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, self.pay


@pytest.mark.parametrize("lost", ["agents", "rounds"])
def test_a_repair_is_compared_with_all_that_survives(tmp_path, monkeypatch, lost):
    run(four(Drifting(), rounds=3), tmp_path)
    (tmp_path / lost / "000001.parquet").unlink()
    before = {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)}
    monkeypatch.setattr(Drifting, "pay", 2.0)
    with pytest.raises(FolderError, match="cannot be repaired here.*in round 1"):
        run(four(Drifting(), rounds=3), tmp_path, resume=True)
    assert {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)} == before


def test_a_run_too_long_to_hold_is_repaired(tmp_path, monkeypatch):
    whole = run(four(rounds=6), tmp_path)
    expected = whole.agents
    (tmp_path / "agents/000001.parquet").unlink()
    monkeypatch.setattr("fedmarket.sim.market.records.logbook.MOST_HELD_ROWS", 250)
    assert run(four(rounds=6), tmp_path, resume=True).agents.equals(expected)


def test_a_scenario_that_was_cut_between_two_tables_misleads_nobody(tmp_path):
    scenario = four("equal_share", rounds=13, events=[{"round": 12, "mechanism": "realfm"}])
    run(scenario, tmp_path / "run")
    before = sweep(scenario, tmp_path / "sweep", workers=1).summary
    for file in (tmp_path / "run/scenario.toml", tmp_path / "sweep/scenario.toml"):
        file.write_text(file.read_text().partition("[[events]]")[0])
    assert load_run(tmp_path / "run").window == [13]
    with pytest.raises(FolderError, match="scenario.toml is not the file.*--resume"):
        audit(tmp_path / "run")
    run(scenario, tmp_path / "run", resume=True)
    assert audit(tmp_path / "run").max_misreport_gain > 0
    assert sweep(scenario, tmp_path / "sweep", workers=1, resume=True).summary.equals(before)


def test_an_edit_to_the_folders_scenario_is_seen(tmp_path):
    stop_after(four(), tmp_path, 3)
    (tmp_path / "scenario.toml").write_text(four(cost=2e-4).to_toml())
    with pytest.raises(FolderError, match="devices.all.cost: was"):
        run(tmp_path, tmp_path, resume=True)


def test_another_data_set_or_network_is_refused_and_a_moved_one_is_not(tmp_path):
    scenario = trained({"training.dataset": own_data(tmp_path / "a.npz")})
    stop_after(scenario, tmp_path / "stopped", 2)
    whole = run(scenario, tmp_path / "finished")
    sweep(scenario, tmp_path / "sweep", workers=1)
    moved = load_scenario(scenario, {"training.dataset": own_data(tmp_path / "b.npz")})
    own_data(tmp_path / "a.npz", first=1)
    for name in ("stopped", "finished"):
        with pytest.raises(FolderError, match="training.dataset: is not the one"):
            run(scenario, tmp_path / name, resume=True)
    with pytest.raises(FolderError, match="training.dataset: is not the one"):
        sweep(scenario, tmp_path / "sweep", seeds=2, workers=1, resume=True)
    assert_same_tables(run(moved, tmp_path / "stopped", resume=True), whole)

    def with_network(*layers):
        return trained({"training.model": torch.nn.Sequential(torch.nn.Flatten(), *layers)})

    stop_after(with_network(torch.nn.Linear(64, 10)), tmp_path / "net", 1)
    with pytest.raises(FolderError, match="training.model: is not the one"):
        run(with_network(torch.nn.Linear(64, 10), torch.nn.Tanh()), tmp_path / "net", resume=True)


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["delete", "empty"])
def test_any_one_damaged_file_of_a_sweep_is_repaired_and_the_rest_is_kept(tmp_path, damage):
    plan = {"vary": {"curve.k": [1, 2]}, "workers": 1}
    whole = sweep(four(rounds=2), tmp_path / "sweep", **plan)
    for name, copy in damaged_copies(tmp_path / "sweep", damage):
        other = "cell-001-seed-0" if name.parts[0] == "cell-000-seed-0" else "cell-000-seed-0"
        written = (copy / other / "manifest.json").stat().st_mtime_ns
        assert_same_sweeps(sweep(four(rounds=2), copy, resume=True, **plan), whole)
        assert (copy / other / "manifest.json").stat().st_mtime_ns == written
    (copy / "summary.parquet").write_text("")
    with pytest.raises(FolderError, match="summary.parquet.*--resume"):
        load_sweep(copy)


def test_a_long_run_has_few_files_and_pandas_reads_it_while_it_grows(tmp_path):
    scenario = four("equal_share", "linear", {"devices.all.strategy": "fixed"}, rounds=300)
    seen, done = [], threading.Event()

    def watch():
        while not done.wait(0.02):
            try:
                seen.append(pd.read_parquet(tmp_path / "agents")["round"].tolist())
                seen.append(load_run(tmp_path).agents["round"].tolist())
            except Exception as error:
                seen.append(error)

    watcher = threading.Thread(target=watch)
    try:
        run(scenario, tmp_path, progress=lambda row: row["round"] == 1 and watcher.start())
    finally:
        done.set()
    watcher.join()
    assert len(files_in(tmp_path)) == 9
    assert len(seen) > 4
    for rounds in seen:
        assert rounds == np.repeat(range(1, len(rounds) // 4 + 1), 4).tolist()
