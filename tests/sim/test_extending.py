"""Finished work that is extended equals work that was asked for at once."""

import pytest
from fedmarket.analysis import FolderError, load_sweep
from fedmarket.analysis.store.seals import read_json, write_json
from fedmarket.sim import MarketWarning, load_scenario, run, sweep
from markets import assert_same_sweeps, assert_same_tables, four, own_data, stop_after, trained

BUSY = {
    "devices.all.strategy": "bandit",
    "turnover.rate": 0.2,
    "events": [{"round": 5, "mechanism": "cost_sharing"}],
}


@pytest.mark.parametrize("every", [1, 2, 5])
@pytest.mark.parametrize("make", [four, trained])
def test_more_rounds(tmp_path, make, every):
    def lasting(rounds):
        return make(overrides=BUSY | {"log.every": every}, rounds=rounds)

    for rounds in (3, 4, 7):
        extended, at_once = run(lasting(rounds), tmp_path, resume=True), run(lasting(rounds))
        assert_same_tables(extended, at_once)
        assert (extended.scenario, extended.window) == (at_once.scenario, at_once.window)
        assert set(extended.manifest["warnings"]) == set(at_once.manifest["warnings"])
    with pytest.raises(FolderError, match="is now 6, but 7 were played"):
        run(lasting(6), tmp_path, resume=True)


def test_more_rounds_from_the_command_line(cli):
    cli("run", "penalty", "--set", "rounds=2")
    done = cli("run", "runs/penalty", "--resume", "--set", "rounds=5")
    assert (done.exit_code, "Rounds 1 to 5" in done.stdout) == (0, True)


def test_more_seeds_values_and_rounds(tmp_path):
    scenario = four(overrides=BUSY, rounds=3)
    first = {"curve.k": [2], "devices.all.capacity": [500, 900]}
    before = sweep(scenario, tmp_path / "a", vary=first, workers=1).summary
    more = {"vary": {"curve.k": [1, 2], "devices.all.capacity": [500, 700, 900]}, "seeds": 2}
    done = []
    after = sweep(
        scenario, tmp_path / "a", resume=True, workers=1, progress=lambda *n: done.append(n), **more
    )
    assert done[0] == (2, 12)
    assert len(before[["cell", "run"]].merge(after.summary)) == 2
    longer = load_scenario(scenario, {"rounds": 6})
    after = sweep(longer, tmp_path / "a", resume=True, workers=1, **more)
    # Cells that were added later have other numbers, so the folders' names differ.
    assert_same_sweeps(after, sweep(longer, tmp_path / "b", workers=1, **more), but=["run"])


@pytest.mark.parametrize(
    ("changes", "plan", "message"),
    [
        ({}, {"cells": [{"name": "b", "curve.k": 2}]}, "the cell a: is no longer asked for"),
        ({}, {"cells": [{"name": "a", "curve.k": 3}]}, "curve.k: was 2.0, is now 3.0"),
        ({"seed": 1}, {}, "the seed 0: is no longer asked for"),
        ({"rounds": 1}, {}, "is now 1, but 2 were played"),
    ],
)
def test_anything_else_is_refused_and_nothing_is_lost(tmp_path, changes, plan, message):
    first = {"cells": [{"name": "a", "curve.k": 2}], "workers": 1}
    before = sweep(four(rounds=2), tmp_path, **first)
    with pytest.raises(FolderError, match=message):
        sweep(four(overrides=changes, rounds=2), tmp_path, resume=True, **first | plan)
    assert_same_sweeps(load_sweep(tmp_path), before)


@pytest.mark.parametrize("rounds", [3, 4, 6])
def test_a_run_may_end_sooner_than_was_asked(tmp_path, rounds):
    stop_after(four(overrides=BUSY | {"log.every": 2}, rounds=6000), tmp_path, 3)
    shorter = four(overrides=BUSY | {"log.every": 2}, rounds=rounds)
    assert_same_tables(run(shorter, tmp_path, resume=True), run(shorter))


def test_a_mistyped_extension_can_be_taken_back(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    before = sweep(four(rounds=3), tmp_path, workers=1).summary
    with pytest.raises(KeyboardInterrupt):
        sweep(four(rounds=6000), tmp_path, seeds=50, workers=1, resume=True, progress=interrupt)
    assert sweep(four(rounds=3), tmp_path, workers=1, resume=True).summary.equals(before)


def test_a_run_that_was_extended_by_itself_leaves_its_sweep_as_it_was(tmp_path):
    before = sweep(four(rounds=3), tmp_path, seeds=2, workers=1).rounds
    run(four(rounds=9), tmp_path / "cell-000-seed-0", resume=True)
    assert load_sweep(tmp_path).rounds.equals(before)


def test_a_sweep_that_mixes_versions_says_so(tmp_path):
    sweep(four(rounds=2), tmp_path, workers=1)
    file = tmp_path / "cell-000-seed-0/manifest.json"
    manifest = read_json(file)
    manifest["versions"]["fedmarket"] = "0.1.0"
    write_json(file, manifest)
    with pytest.warns(MarketWarning, match=r"different versions \(fedmarket 0.1.0 and"):
        sweep(tmp_path, tmp_path, seeds=2, workers=1, resume=True)


def test_a_sweeps_data_may_move_and_is_found_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own_data("a.npz")
    scenario = trained({"training.dataset": "a.npz"}, rounds=1, curve=four().curve)
    sweep(scenario, "varied", vary={"training.dataset": ["a.npz"]}, workers=1)
    assert len(sweep("varied", "varied", seeds=2, workers=1, resume=True).finished) == 2
    sweep(scenario, "moved", workers=1)
    (tmp_path / "a.npz").rename("b.npz")
    moved = load_scenario("moved", {"training.dataset": "b.npz"})
    assert len(sweep(moved, "moved", seeds=2, workers=1, resume=True).finished) == 2
