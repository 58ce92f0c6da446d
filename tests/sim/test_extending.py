"""Finished work that is extended equals work that was asked for at once."""

import pytest
from fedmarket.analysis import FolderError, load_sweep
from fedmarket.sim import load_scenario, run, sweep
from markets import assert_same_sweeps, assert_same_tables, four, trained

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
    with pytest.raises(FolderError, match="rounds: was 7, is now 6"):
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
    assert_same_sweeps(after, sweep(longer, tmp_path / "b", workers=1, **more))


@pytest.mark.parametrize(
    ("changes", "plan", "message"),
    [
        ({}, {"cells": [{"name": "b", "curve.k": 2}]}, "the cell a: is no longer asked for"),
        ({}, {"cells": [{"name": "a", "curve.k": 3}]}, "curve.k: was 2.0, is now 3.0"),
        ({"seed": 1}, {}, "seed: was 0, is now 1"),
        ({"rounds": 1}, {}, "rounds: was 2, is now 1"),
    ],
)
def test_anything_else_is_refused_and_nothing_is_lost(tmp_path, changes, plan, message):
    first = {"cells": [{"name": "a", "curve.k": 2}], "workers": 1}
    before = sweep(four(rounds=2), tmp_path, **first)
    with pytest.raises(FolderError, match=message):
        sweep(four(overrides=changes, rounds=2), tmp_path, resume=True, **first | plan)
    assert_same_sweeps(load_sweep(tmp_path), before)
