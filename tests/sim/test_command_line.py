"""`run` and `presets`, and what bad input gets."""

import json
import tomllib
from pathlib import Path

import pytest
import torch
from fedmarket.analysis import load_run
from fedmarket.sim import load_scenario
from fedmarket.sim.presets import presets
from markets import assert_same_tables, four


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("devices.phones.cots=1", "devices.phones: unknown key 'cots'; did you mean 'cost'?"),
        ("devices.phone.cost=1", "unknown group 'phone'; did you mean 'phones'?"),
        ("training.learningrate=1", "did you mean 'learning_rate'?"),
        ("training.model.hiden=[3]", "training.model: unknown key 'hiden'; did you mean 'hidden'?"),
        ("training.dataset=mnst", "did you mean 'mnist'?"),
        ("mechanism.name=RealFM", "did you mean 'realfm'?"),
        ("devices.phones.cost=-1", "devices.phones.cost: must be a number from 0"),
        ("devices.phones.cost=nan", "not nan"),
        ("rounds=true", "rounds cannot be true or false"),
        ("devices.phones.cost.mean=-5", "almost never"),
        ("devices.phones.cost=[1, 2]", "cost has 2 values, but the group has 16 devices"),
        ("devices.phones.capacity=2.5", "must be a whole number"),
        ("devices.phones.capacity=500", "8,000 samples, but the data set has 1,294"),
        ("devices.phones.count=9999999999", "devices.phones.count: must be less than"),
        ('curve={form="sqrt", a_opt=1, k=1}', "curve.a_opt: must be less than 1, not 1"),
        ('curve={form="sqrt", a_opt=0.9, b=1}', "the form sqrt takes a_opt and k"),
        ("training.learning_rate=nan", "training.learning_rate: must be a finite number"),
        ("training=none", "needs a [curve] or a [training]"),
        ("events.0.mechanism.profit_margin=0", "events.0 (round 16): mechanism.profit_margin"),
        ("events.0.seed=3", "cannot change seed"),
        ("rounds=0", "rounds: must be greater than or equal to 1"),
        ("dynamics.order=rnd", "'random', 'sequential' or 'simultaneous'"),
        ("dynamics=3", "dynamics: must be a table"),
        pytest.param(
            "training.hardware=cuda",
            "training.hardware: it is 'cuda', but torch finds no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_is_named_before_any_work(cli, setting, expected):
    result = cli("run", "quickstart", "--set", setting)
    assert result.exit_code == 2
    assert "Error: quickstart: " in result.stderr
    assert expected in result.stderr
    assert not Path("runs").exists()


def test_bad_files_and_names(cli):
    Path("bad.toml").write_text("seed = 1\nrounds = \n")
    assert "bad.toml: is not valid TOML: Invalid value (at line 2" in cli("run", "bad.toml").stderr
    assert "did you mean 'quickstart'?" in cli("run", "quikstart").stderr
    assert "no such file" in cli("run", "gone.toml").stderr
    assert "KEY=VALUE" in cli("run", "quickstart", "--set", "rounds").stderr
    assert cli("presets", "nothing").exit_code == 2


@pytest.mark.parametrize("name", presets())
def test_every_preset_prints_as_a_file_that_loads(cli, name):
    assert name in cli("presets").stdout
    Path("mine.toml").write_text(cli("presets", name).stdout, encoding="utf-8")
    document = load_scenario("mine.toml").document()
    assert document == load_scenario(name).document()
    assert load_scenario(tomllib.loads(load_scenario(name).to_toml())).document() == document


def test_a_run_saves_what_repeats_it_and_overwrites_nothing(cli):
    Path("four.toml").write_text(
        four(events=[{"round": 3, "devices": {"all": {"cost": 2e-4}}}]).to_toml()
    )
    first = cli("run", "four.toml", "--set", "mechanism.profit_margin=0.9", "--set", "rounds=4")
    assert first.exit_code == 0
    assert "Rounds 1 to 2, realfm: free-riding stayed at 0%" in first.stdout
    assert "4/4" in first.stderr
    assert json.loads(Path("runs/four/manifest.json").read_text())["status"] == "finished"

    refused = cli("run", "four.toml", "--out", "runs/four")
    assert (refused.exit_code, "already holds results" in refused.stderr) == (2, True)
    assert cli("run", "runs/four/scenario.toml").exit_code == 0
    assert_same_tables(load_run("runs/four"), load_run("runs/four-2"))


def test_overrides_follow_the_name_whatever_their_order():
    base = four({"name": "realfm", "epsilon": 0.1})
    assert load_scenario(base, {"mechanism.name": "equal_share"}).document()["mechanism"] == {
        "name": "equal_share"
    }
    assert load_scenario(base, {"mechanism.name": "realfm"}).mechanism.epsilon == 0.1
    changed = load_scenario(four("local"), {"mechanism.profit_margin": 0.5, "mechanism": "realfm"})
    assert changed.mechanism.profit_margin == 0.5
    assert load_scenario(base, {"devices.all.local_optimum": 50}).devices["all"].cost is None
    assert load_scenario(base, {"devices.all.cost.1": 7}).devices["all"].cost[1] == 7


@pytest.mark.parametrize("name", ["name", "cost", "model", "devices", "file", "sweep"])
def test_a_group_may_be_called_like_a_key(name):
    base = four(overrides={f"devices.{name}": {"count": 1, "cost": 1.0}})
    changed = load_scenario(base, {f"devices.{name}.local_optimum": 50})
    assert (list(changed.devices), changed.devices[name].cost, changed.inputs()) == (
        ["all", name],
        None,
        {},
    )
