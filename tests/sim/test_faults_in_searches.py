"""Searches, leagues and sweeps come out as if undisturbed, or are refused."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from fedmarket import analysis
from fedmarket.analysis import FolderError
from fedmarket.analysis.store import files
from fedmarket.analysis.store.frames import read_table, write_table
from fedmarket.analysis.store.seals import read_json, write_json
from fedmarket.sim import ScenarioError, design, sweep, tournament
from markets import SQRT

COST = {"distribution": "uniform", "low": 0.002, "high": 0.01}
WORLD = {
    "rounds": 1,
    "devices": {"all": {"count": 4, "cost": COST, "capacity": 100, "payoff": "none"}},
    "mechanism": {"name": "posted_price", "price": 0.01},
    "curve": SQRT,
    "server": {"payoff_scale": 30},
}
EFFORT = {"seeds": 1, "fresh_seeds": 2, "workers": 1}


def search(folder, trials=16, **keys):
    over = {"mechanism.price": (0, 0.02)}
    keys = EFFORT | {"maximise": "server_utility", "trials": trials, "resume": True} | keys
    return design(WORLD, folder, over=over, **keys)


def league(folder, **keys):
    keys = EFFORT | {"only": True, "only_worlds": True, "trials": 1, "resume": True} | keys
    return tournament(["posted_price"], folder, worlds={"small": WORLD}, **keys)


def small_sweep(folder):
    return sweep(WORLD, folder, vary={"mechanism.price": [0.004]}, workers=1, resume=True)


def results_in(folder):
    """All but the records of repairs, and the checkpoints, which hold the time of writing."""
    found = (each for each in folder.rglob("[!.]*") if each.suffix in (".parquet", ".toml"))
    tables = {
        file.relative_to(folder): pd.read_parquet(file).drop(columns="notes", errors="ignore")
        if file.suffix == ".parquet"
        else file.read_text()
        for file in found
    }
    return {name: it if isinstance(it, str) else it.to_csv() for name, it in tables.items()}


def fail_writes(monkeypatch, part):
    rename = files._rename

    def failing(temporary, path):
        if part in path.as_posix():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        rename(temporary, path)

    monkeypatch.setattr(files, "_rename", failing)


@pytest.mark.slow
@pytest.mark.parametrize("stops", [None, 0, 1])
@pytest.mark.parametrize("in_opening", [True, False])
def test_a_search_is_the_undisturbed_one_after_a_passing_fault(
    tmp_path, monkeypatch, in_opening, stops
):
    whole = search(tmp_path / "whole")
    batch = whole.trials[:8] if in_opening else whole.trials[8:12]
    with monkeypatch.context() as patch:
        fail_writes(patch, f"trial-{batch['server_utility'].idxmax():03}-seed-0/rounds")
        hit = search(tmp_path / "hit")
    assert not hit.trials["mechanism.price"].equals(whole.trials["mechanism.price"])
    if stops is not None:  # before and after the trial is mended

        def stop(done, total):
            if done == 15 + stops:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            search(tmp_path / "hit", progress=stop)
    assert search(tmp_path / "hit").manifest["status"] == "finished"
    assert results_in(tmp_path / "hit") == results_in(tmp_path / "whole")


def test_a_trial_that_always_fails_costs_no_others_their_runs(tmp_path, monkeypatch):
    fail_writes(monkeypatch, "trial-003-seed-0/rounds")
    first = search(tmp_path, trials=10)
    (kept := tmp_path / "trial-009-seed-0/kept").touch()
    pd.testing.assert_frame_equal(search(tmp_path, trials=10).trials, first.trials)
    assert kept.exists()


def flip(file):
    content = bytearray(file.read_bytes())
    digits = [at for at, each in enumerate(content) if chr(each) in "2468"]
    content[digits[len(digits) // 2] if file.suffix != ".parquet" else len(content) // 20] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "flipped": flip,
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "deleted": Path.unlink,
}
WORK = {
    "league": league,
    "search": lambda folder: search(folder, trials=1, subject_to="max_misreport_gain<=9"),
    "sweep": small_sweep,
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", WORK)
def test_every_damaged_file_is_repaired_or_refused(tmp_path, kind, damage):
    folder, sound = tmp_path / "folder", tmp_path / "sound"
    WORK[kind](folder)
    expected, refused = results_in(shutil.copytree(folder, sound)), []
    own = (each.relative_to(sound) for each in sorted(sound.rglob("[!.]*")) if each.is_file())
    for name in own:
        if "-seed-2" in str(name) or name.suffix in (".html", ".md", ".tex"):
            continue
        shutil.rmtree(folder)
        DAMAGE[damage](shutil.copytree(sound, folder) / name)
        try:
            WORK[kind](folder)
        except FolderError:
            refused.append(name.as_posix())
        else:
            assert results_in(folder) == expected, name
    assert refused == (["manifest.json"] if kind == "league" else [])


@pytest.mark.parametrize(
    ("kind", "load", "name"),
    [
        ("league", analysis.load_league, "league.parquet"),
        ("search", analysis.load_design, "best.parquet"),
        ("sweep", analysis.load_sweep, "summary.parquet"),
    ],
)
def test_a_changed_table_is_not_read(tmp_path, kind, load, name):
    WORK[kind](tmp_path)
    pd.read_parquet(tmp_path / name).to_parquet(tmp_path / name)
    with pytest.raises(FolderError, match=f"{name} is damaged, or was edited.*--resume"):
        load(tmp_path)


def test_no_flipped_bit_passes_a_seal(tmp_path):
    write_table(table := tmp_path / "t.parquet", pd.DataFrame({"a": [1.5]}))
    write_json(entries := tmp_path / "e.json", {"gain": 0.25})
    for file, read in (table, lambda file: read_table(file, True)), (entries, read_json):
        content = file.read_bytes()
        assert len(read(file)) == 1
        for at in range(len(content)):
            file.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
            with pytest.raises(FolderError):
                read(file)
    entries.write_bytes(content.replace(b"\n", b"\r\n"))
    assert read_json(entries) == {"gain": 0.25}


DESIGN = ("design", "posted_price", "--maximise", "welfare", "--trials", 2, "--seeds", 1)
DESIGN += ("--fresh-seeds", 2, "--workers", 1, "--set", "rounds=1")


@pytest.mark.parametrize("more", [(), ("--set", "mechanism.budget=2")])
@pytest.mark.filterwarnings("always::fedmarket.sim.errors.MarketWarning")
def test_a_searched_key_need_not_be_set_and_may_be(cli, more):
    done = cli(*DESIGN, "--set", "mechanism=auction", "--over", "mechanism.budget=1:3", *more)
    assert (done.exit_code, "Best:" in done.output) == (0, True)
    assert ("the search's values replace" in done.output) == bool(more)


def test_a_search_whose_runs_all_fail_is_a_failure_and_no_bad_input(cli, monkeypatch):
    fail_writes(monkeypatch, "/rounds/")
    done = cli(*DESIGN, "--over", "mechanism.price=0:1")
    assert (done.exit_code, "No space left" in done.output) == (1, True)


def test_an_interrupted_audit_advises_no_resume(cli, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr("fedmarket.sim.auditing.audit.audit", interrupt)
    done = cli("audit", "anywhere", "--train")
    assert (done.exit_code, done.output.split()[-1]) == (130, "Interrupted.")


def test_a_league_past_the_limit_is_refused_before_it_starts(tmp_path):
    with pytest.raises(ScenarioError, match="the tournament has up to .* the limit is 100,000"):
        tournament([], tmp_path / "league", trials=2000, seeds=45)
    assert not (tmp_path / "league").exists()
