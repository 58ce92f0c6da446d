"""Input that is too large, or files that are damaged: a message with the cause."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from fedmarket.federated.data.datasets import load_data
from fedmarket.federated.errors import TrainingError
from fedmarket.sim import Market, ScenarioError, load_scenario, run
from markets import SQRT, four, last, own_data, trained
from PIL import Image


def crowd(count, **keys):
    return {"devices": {"all": {"count": count, "cost": 0.001} | keys}}


GROUPS = {f"g{each}": {"count": 1, "cost": 0.001} for each in range(1001)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (crowd(100_000, strategy="misreporter"), "limit for misreporters × devices"),
        (crowd(2_000_000, strategy={"name": "bandit", "arms": 1000}), "limit for arms × devices"),
        (crowd(10**6) | {"imitation": {"network": {"name": "ring", "neighbours": 1000}}}, "ties"),
        ({"devices": GROUPS, "events": [{"round": 2}] * 1000}, "events × groups is 1,001,000"),
    ],
)
def test_sizes_are_worked_out_first(keys, message):
    with pytest.raises(ScenarioError, match=message):
        four(**keys)


def test_a_huge_network_and_endless_training_are_refused():
    with pytest.raises(ScenarioError, match="makes 10,007,400,000 weights"):
        Market(trained({"training.model": {"name": "mlp", "hidden": [100_000, 100_000]}}))
    with pytest.raises(ScenarioError, match="local_steps: a device with 1e-09 needs"):
        Market(trained({"devices.all.local_steps": 1e-9}))


@pytest.mark.parametrize("depth", [100, 5000])
def test_deep_nesting_is_refused(cli, depth):
    brackets, dots = "[" * depth + "]" * depth, ".".join("a" * depth)
    Path("brackets.toml").write_text(f"seed = {brackets}")
    Path("dots.toml").write_text(f"{dots} = 1")
    for words in (
        ["brackets.toml"],
        ["dots.toml"],
        ["penalty", "--set", f"seed={brackets}"],
        ["penalty", "--set", f"{dots}=1"],
    ):
        done = cli("run", *words)
        assert (done.exit_code, "nested more than 32 deep" in done.stderr) == (2, True)


def test_thousands_of_distinct_strategies_and_payoffs_are_each_followed():
    from fedmarket.agents import Payoff

    class Scaled(Payoff):
        factor: float

        def value(self, accuracy):
            return self.factor * accuracy

    keys = {
        "strategy": [{"name": "fixed", "contribution": each} for each in range(1000)],
        "payoff": [Scaled(factor=each % 50) for each in range(1000)],
    }
    scenario = four(
        "equal_share", rounds=1, dynamics={"order": "simultaneous"}, **crowd(1000, **keys)
    )
    result = run(scenario)
    assert last(result).tolist() == list(range(1000))
    worth = np.arange(1000) % 50 * last(result, "accuracy")
    assert last(result, "utility") == pytest.approx(worth - 0.001 * last(result))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_named(tmp_path, save):
    file = own_data(tmp_path / "d.npz")
    with np.load(file) as arrays:
        arrays = dict(arrays)
    save(file, **arrays)
    whole = file.read_bytes()
    for place in (60, 200, len(whole) // 2, len(whole) - 100, len(whole) - 20):
        for content in (whole[:place], whole[:place] + b"\xff" * 16 + whole[place + 16 :]):
            file.write_bytes(content)
            with pytest.raises(TrainingError, match=r"d\.npz: it (is damaged|is cut short|lacks)"):
                load_data(file)


def test_a_truncated_image_is_named(tmp_path):
    pixels = np.random.default_rng(0).integers(255, size=(32, 32, 3), dtype=np.uint8)
    for part in ("train/a", "train/b", "test/a", "test/b"):
        (tmp_path / part).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / part / "1.png")
    (file := tmp_path / "train/b/1.png").write_bytes(file.read_bytes()[:500])
    with pytest.raises(TrainingError, match=r"b.1\.png cannot be read.*take it out"):
        load_data(tmp_path)


@pytest.mark.parametrize("name", ["train-labels-idx1-ubyte", "t10k-images-idx3-ubyte"])
@pytest.mark.parametrize("size", [0, 1000])
def test_a_truncated_mnist_file_is_named(mnist, tmp_path, monkeypatch, name, size):
    from conftest import large_data

    file = shutil.copytree(large_data("MNIST"), tmp_path / "MNIST") / "raw" / name
    file.write_bytes(file.read_bytes()[:size])
    monkeypatch.setenv("FEDMARKET_DATA", str(tmp_path))
    with pytest.raises(ScenarioError, match=f"{name} is cut short or damaged. Delete it"):
        Market(load_scenario(trained(curve=SQRT), {"training.dataset": "mnist"}))
