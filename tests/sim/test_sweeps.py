"""Sweeps, in this process, in others, and on a Dask cluster."""

import json
import os
import pickle
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from federations import digits
from fedmarket.analysis import FolderError, load_run, load_sweep
from fedmarket.analysis.store.folder import RunFolder
from fedmarket.sim import MarketWarning, ScenarioError, load_scenario, run, sweep
from fedmarket.sim.environments.calibration import Calibration
from fedmarket.sim.scenario.text import parse_values
from fedmarket.sim.sweeps import driver, players, processes
from fedmarket.sim.sweeps.cells import make_cells
from markets import assert_same_sweeps, assert_same_tables, four, own_data, trained, wait_for

NAMES = {"mechanism.name": ["equal_share", "realfm"]}
FRAGILE = """
import os
from fedmarket.agents import Mechanism

class Fragile(Mechanism):
    fault: str = "none"

    def post(self, reports, context):
        if self.fault == "crash" and context.history:
            os._exit(3)
        return {"share": 1 / (self.fault != "raise" or not context.history)}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.0
"""


@pytest.mark.slow
def test_results_ignore_the_workers_and_seeds_are_shared_luck(tmp_path):
    scenario = trained({"training.model": "mlp", "seed": 5})
    one, two = (sweep(scenario, tmp_path / str(n), vary=NAMES, seeds=2, workers=n) for n in (1, 2))
    assert_same_sweeps(one, two)
    assert one.summary[["mechanism.name", "seed", "status"]].to_numpy().tolist() == [
        [name, seed, "finished"] for name in NAMES["mechanism.name"] for seed in (5, 6)
    ]
    runs = [each for _, each in two.runs()]
    costs = [each.agents["cost"].tolist() for each in runs]
    assert costs[0] == costs[2] != costs[1]
    assert_same_tables(run(runs[3].path / "scenario.toml"), runs[3])
    assert two.summary["accuracy"][3] == runs[3].rounds["accuracy"].iloc[-1]


def test_runs_that_would_calibrate_alike_do_it_once(tmp_path, monkeypatch):
    calls, train = [], Calibration._train
    monkeypatch.setattr(Calibration, "_train", lambda *given: calls.append(1) or train(*given))
    run(trained())
    alone = len(calls)
    sweep(trained(), tmp_path, vary=NAMES | {"training.learning_rate": [0.1, 0.2]}, workers=1)
    assert len(calls) == 3 * alone


def test_cells_by_hand_move_keys_together(cli):
    Path("s.toml").write_text(
        four(rounds=4).to_toml()
        + "[sweep]\nseeds = 2\nvary.devices.all.capacity = [500, 900]\n"
        + '[[sweep.cells]]\nname = "paid"\nmechanism = { name = "posted_price", price = 1e-3 }\n'
        + '[[sweep.cells]]\nmechanism = { name = "posted_price", price = "learn" }\n'
    )
    result = cli("sweep", "s.toml", "--workers", 1, "--vary", "dynamics.order=random,sequential")
    assert (result.exit_code, "16 of 16 runs finished" in result.stdout) == (0, True)
    summary = load_sweep("runs/s-sweep").summary
    assert summary["cell"][0] == "paid, devices.all.capacity=500, dynamics.order=random"
    assert summary["total_contribution"][:8].tolist() == [2000] * 4 + [3600] * 4
    assert set(summary["mechanism.price"]) == {"0.001", "learn"}
    assert cli("sweep", "runs/s-sweep", "--resume").exit_code == 0


def test_values_on_the_command_line():
    assert parse_values('1, 2.5,realfm,[1, 2],{name = "a,b", c = 1}') == [
        1,
        2.5,
        "realfm",
        [1, 2],
        {"name": "a,b", "c": 1},
    ]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (
            NAMES | {"mechanism.epsilon": [0.1]},
            "cell mechanism.name=equal_share.*unknown key 'epsilon'",
        ),
        ({"devices.all.capacity": [10, 1000]}, "capacity=1000.*the data set has 1,294"),
        ({"devices.all.payoff": ["linear", "none"]}, "payoff=none.*worth nothing"),
        ({"seed": [1, 2]}, "number of seeds"),
        ({"rounds": [3, 3]}, "twice"),
        ({"rounds": range(1, 1001), "training.batch_size": range(1, 1001)}, "1,000,000 runs"),
    ],
)
def test_every_cell_is_checked_before_any_starts(tmp_path, vary, message):
    with pytest.raises(ScenarioError, match=message):
        sweep(trained(), tmp_path / "out", vary=vary)
    assert not (tmp_path / "out").exists()


def test_it_warns_when_more_moves_than_was_varied(tmp_path):
    derived = four(rounds=1, overrides={"devices.all.local_optimum": 100})
    with pytest.warns(MarketWarning, match="derived from local_optimum"):
        sweep(derived, tmp_path / "a", vary={"curve.k": [1, 2]}, workers=1)
    shared = trained(rounds=1, devices={"all": {"count": 2, "cost": 0.01}})
    with pytest.warns(MarketWarning, match="default capacity"):
        sweep(shared, tmp_path / "b", vary={"devices.all.count": [8, 9]}, workers=1)


@pytest.mark.slow
def test_a_failing_cell_is_recorded_and_the_others_finish(cli):
    Path("ideas.py").write_text(FRAGILE)
    Path("s.toml").write_text(four("ideas:Fragile", rounds=2).to_toml())
    result = cli(
        "sweep",
        "s.toml",
        "--vary",
        "mechanism.fault=crash,raise,none",
        "--workers",
        2,
        "--out",
        "out",
    )
    assert result.exit_code == 1
    summary = pd.read_parquet("out/summary.parquet")
    assert summary["status"].tolist() == ["failed", "failed", "finished"]
    assert "died with status 3" in summary["error"][0]
    assert "ZeroDivisionError" in result.stderr
    assert len(load_run(Path("out", summary["run"][0])).rounds) == 1


def test_workers_share_the_cores_and_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(processes, "cores", lambda: 8)
    places = processes.environments(3, ["4", "7"])
    assert [(each["OMP_NUM_THREADS"], each["CUDA_VISIBLE_DEVICES"]) for each in places] == [
        ("2", "4"),
        ("2", "7"),
        ("2", "4"),
    ]


def test_spare_cores_play_the_runs_that_need_no_gpu():
    with_gpu, without = processes.environments(2, ["4"], shared=False)
    assert (with_gpu["CUDA_VISIBLE_DEVICES"], without["CUDA_VISIBLE_DEVICES"]) == ("4", "")
    waiting = {True: ["second large", "large"], False: ["small"]}
    asked = [processes.next_job(waiting, place) for place in (with_gpu, without, without, with_gpu)]
    assert asked == ["large", "small", None, "second large"]


@pytest.mark.slow
def test_workers_have_their_limits_before_they_import_the_script(tmp_path):
    # Each process writes a file of its own, as lines printed at the same moment get mixed.
    (tmp_path / "study.py").write_text(
        "import os, pathlib\n"
        "def note(who):\n"
        "    threads = os.environ['OPENBLAS_NUM_THREADS']\n"
        "    pathlib.Path(f'{who}.{os.getpid()}.seen').write_text(f'{who} {threads}')\n"
        "note(__name__)\n"
        "if __name__ == '__main__':\n"
        "    from fedmarket.sim import sweep\n"
        "    sweep('penalty', 'out', seeds=2, workers=2)\n"
        "    note('after')\n"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "63"}
    subprocess.run([sys.executable, "study.py"], cwd=tmp_path, env=environment, check=True)
    share = max(processes.cores() // 2, 1)
    seen = {file.read_text() for file in tmp_path.glob("*.seen")}
    assert seen == {"__main__ 63", f"__mp_main__ {share}", "after 63"}


def test_a_worker_loads_no_numerical_library_before_it_can_set_its_signals():
    script = (
        f"import sys, {processes.serve.__module__}\n"
        "assert not {'mesa', 'numpy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_jobs_hold_nothing_of_the_clients_platform(tmp_path):
    (tmp_path / "d.csv").write_text("cost,capacity\n0.004,90\n")
    changes = {"training.dataset": own_data(tmp_path / "d.npz")}
    base = driver._with_plan(
        trained(changes, devices={"a": {"file": tmp_path / "d.csv"}}), {}, None, 1
    )
    jobs = [job for _, job in driver._jobs(base, make_cells(base), ["base"])]
    assert b"pathlib" not in pickle.dumps(players.packed(jobs))


@pytest.mark.slow
def test_on_a_cluster_a_run_that_ends_its_worker_fails_alone_and_the_rest_extend(tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "ideas.py").write_text(FRAGILE)
    scenario = four("equal_share", rounds=2)
    (tmp_path / "s.toml").write_text(scenario.to_toml().replace("equal_share", "ideas:Fragile"))
    scenario = load_scenario(tmp_path / "s.toml")
    cells = [{"name": each, "mechanism.fault": each} for each in ("crash", "a", "b", "c")]
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=50,
            local_directory=tmp_path,
        ) as cluster,
    ):
        there = {"scheduler": cluster.scheduler_address}
        results = sweep(scenario, tmp_path / "crashing", cells=cells, **there)
        assert results.summary["status"].tolist() == ["failed", "finished", "finished", "finished"]
        sweep(scenario, tmp_path / "short", **there)
        longer = load_scenario(scenario, {"rounds": 4})
        extended = sweep(longer, tmp_path / "short", resume=True, **there)
    assert_same_sweeps(extended, sweep(longer, tmp_path / "long", workers=1))


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_tables(tmp_path):
    scenario, out = (
        four("cost_sharing", rounds=40, dynamics={"revision_rate": 0.3}),
        tmp_path / "out",
    )
    (tmp_path / "s.toml").write_text(scenario.to_toml())
    words = ["sweep", tmp_path / "s.toml", "--seeds", "6", "--workers", "2", "--out", out]
    with subprocess.Popen(
        [sys.executable, "-m", "fedmarket.sim", *words], stderr=subprocess.PIPE
    ) as process:
        wait_for(lambda: RunFolder(out / "cell-000-seed-2").outline().get("round", 0) >= 3)
        process.kill()
        process.communicate()  # the workers hold the pipe, so this waits for them too
    assert set(load_sweep(out).summary["status"]) != {"finished"}
    with pytest.raises(FolderError, match="the seed 2: is no longer asked for"):
        sweep(scenario, out, seeds=2, resume=True)
    resumed = sweep(scenario, out, seeds=6, workers=1, resume=True)
    assert_same_sweeps(resumed, sweep(scenario, tmp_path / "whole", seeds=6, workers=1))


@pytest.mark.slow
def test_on_a_cluster_inputs_travel_and_a_lost_worker_is_survived(tmp_path):
    distributed = pytest.importorskip("distributed")
    home, away = tmp_path / "home", tmp_path / "away"
    home.mkdir()
    away.mkdir()
    (home / "ideas.py").write_text(FRAGILE)
    (home / "devices.csv").write_text("name,cost,capacity\nA,0.004,90\nB,0.006,90\n")
    x, y = digits().x_train, digits().y_train
    np.savez(home / "own.npz", x_train=x[:400], y_train=y[:400], x_test=x[400:], y_test=y[400:])
    (home / "s.toml").write_text(
        'rounds = 10\nmechanism = "ideas:Fragile"\ndevices.all.file = "devices.csv"\n'
        'training = { dataset = "own.npz", model = "logistic" }'
    )
    scenario = load_scenario(home / "s.toml")
    local = sweep(scenario, tmp_path / "local", seeds=8, workers=1)

    with ExitStack() as stack:

        def start(*words):
            command = [
                sys.executable,
                "-m",
                "dask",
                *words,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=away, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", "--scheduler-file", "at.json")
        wait_for(
            lambda: (away / "at.json").exists() and (away / "at.json").read_text().endswith("}")
        )
        address = json.loads((away / "at.json").read_text())["address"]
        workers = [
            start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", away)
            for _ in range(2)
        ]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)

        def disturb(done, total):
            if done == 1:  # all is on its way by now, so the files must not be needed again
                for file in list(home.glob("*.*")):
                    file.unlink()
                workers[0].kill()

        remote = sweep(scenario, tmp_path / "remote", seeds=8, scheduler=address, progress=disturb)
    assert_same_sweeps(remote, local)
    assert next(remote.runs())[1].scenario == next(local.runs())[1].scenario


def test_a_varied_key_keeps_its_column_where_a_figure_has_its_name(tmp_path):
    groups = [{"all": {"payoff_scale": 1}}, {"all": {"payoff_scale": 2}}]
    results = sweep(four(rounds=1), tmp_path, vary={"devices": groups}, workers=1)
    assert results.summary["devices"].nunique() == 2


def test_workers_know_how_many_share_their_gpu():
    places = processes.environments(3, ["4", "7"])
    assert [each["FEDMARKET_WORKERS_PER_GPU"] for each in places] == ["2", "1", "2"]


def test_a_clusters_workers_take_their_hosts_gpus_in_turn(monkeypatch):
    import torch
    from fedmarket.federated.hardware import SHARERS, take_a_card
    from fedmarket.sim.sweeps.cluster import seats_of

    seen = dict.fromkeys("abc", ("one", None)) | {"d": ("two", None), "e": ("two", "1,0")}
    taken = []
    monkeypatch.setenv(SHARERS, "")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    for seat in seats_of(seen).values():
        take_a_card(*seat)
        taken[-1] = taken[-1], int(os.environ[SHARERS])
    assert taken == [(0, 2), (1, 1), (0, 2), (0, 1), (0, 1)]


def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch, tmp_path):
    from fedmarket.sim.sweeps import players

    monkeypatch.setattr(players, "sys", SimpleNamespace(platform="win32", modules=sys.modules))
    monkeypatch.setattr(processes, "cores", lambda: 128)
    monkeypatch.setattr(processes, "Workers", started := Mock())
    with ExitStack() as stack:
        players.player(stack, [four()], 500, tmp_path, None, None)
        with pytest.raises(ValueError, match="at most 61 on Windows"):
            players.player(stack, [four()], 500, tmp_path, None, 64)
    assert len(started.call_args.args[0]) == 61


def test_the_usable_cores_keep_to_a_limit_on_the_process(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib reads this beside a container's quota
    assert processes.cores.__wrapped__() == 1
