"""Markets whose accuracy comes from real training."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tomli_w
import torch
from federations import digits
from fedmarket.sim import Market, MarketWarning, ScenarioError, load_scenario, run
from fedmarket.sim.environments import trainer
from fedmarket.sim.scenario.datasets import samples_of
from markets import (
    SQRT,
    assert_plays_soundly,
    assert_same_tables,
    last,
    own_data,
    trained,
)


def tells_the_story(rounds):
    before, after = (
        rounds[rounds["mechanism"] == name].tail(3).mean(numeric_only=True)
        for name in ("equal_share", "realfm")
    )
    assert rounds["free_rider_share"][0] + 0.2 < before["free_rider_share"]
    assert before["free_rider_share"] > 0.8
    assert after["free_rider_share"] == 0
    assert before["accuracy"] + 0.02 < rounds["accuracy"][0] < after["accuracy"]


def test_the_quickstart_tells_its_story():
    tells_the_story(run("quickstart").rounds)


def test_mnist_tells_the_same_story(mnist):
    tells_the_story(run("mnist").rounds)


def test_shuffled_labels_give_chance_and_the_devices_respond():
    data = digits()
    shuffled = replace(
        data, y_train=data.y_train[np.random.default_rng(0).permutation(len(data.y_train))]
    )
    real = run(trained()).result()
    with pytest.warns(MarketWarning, match="near chance"):
        noise = run(trained({"training.dataset": shuffled})).result()
    assert real["accuracy"] > 0.8
    assert noise["accuracy"] < 0.2
    assert noise["total_contribution"] < real["total_contribution"] / 5


def test_training_sees_exactly_the_contributed_samples(monkeypatch):
    giving = [{"name": "fixed", "contribution": each} for each in (100, 37, 0, 1, 5, 5)]
    market = Market(
        trained(
            {
                "devices.all.strategy": giving,
                "training.communication_rounds": 1,
                "training.local_steps": 2,
            }
        )
    )
    trainer, orders = market.core.state.source.trainer, []
    start = trainer.federation
    monkeypatch.setattr(trainer, "federation", lambda *given: orders.append(given) or start(*given))
    market.step()
    order, rounds, *_ = orders[0]
    assert order.weight.tolist() == [100, 37, 1, 5, 5]
    for device, samples in zip(order.device, order.samples, strict=True):
        assert (samples == trainer.shares[device][: len(samples)]).all()
    everything = np.concatenate([trainer.validation, *trainer.shares.values()])
    assert len(set(everything)) == len(everything) == 143 + 600
    assert rounds == 4  # the largest needs 7 batches of 16, at 2 steps a round


def test_both_engines_give_the_same_market():
    fast, reference = (
        run(trained({"training.engine": each}, rounds=2)) for each in ("fast", "reference")
    )
    assert fast.rounds["accuracy"].tolist() == pytest.approx(
        reference.rounds["accuracy"].tolist(), abs=0.003
    )


def test_the_seed_decides_training_and_no_global_generator_is_touched():
    before = torch.get_rng_state()
    assert_same_tables(run(trained()), run(trained()))
    assert not run(trained(seed=1)).rounds["accuracy"].equals(run(trained()).rounds["accuracy"])
    assert torch.equal(before, torch.get_rng_state())


def test_beliefs_are_refitted_but_the_local_optimum_stands_still():
    result = run(trained({"devices.all.strategy": "fixed"}))
    assert result.rounds["expected_accuracy"].nunique() == 4
    assert (result.agents.groupby("device")["local_optimum"].nunique() == 1).all()


def test_a_curve_beside_training_is_the_belief_and_settlement_is_measured():
    result = run(trained({"curve": SQRT | {"a_opt": 0.99, "k": 0.3}}))
    rounds = result.rounds
    assert rounds["expected_accuracy"].to_numpy() == pytest.approx(
        0.99 - 2 * np.sqrt(0.3 / rounds["total_contribution"].to_numpy())
    )
    assert rounds["accuracy"].iloc[-1] < rounds["expected_accuracy"].iloc[-1]
    assert last(result, "accuracy").max() <= rounds["accuracy"].iloc[-1]
    assert rounds["below_alone_share"].iloc[-1] == 1


def test_a_round_with_no_contributions_runs():
    result = run(trained({"devices.all.strategy": {"name": "fixed", "contribution": 0}}))
    assert set(result.rounds["accuracy"]) == {0}
    assert not result.agents.isna().any().any()


def test_perfect_accuracy_is_held_below_1():
    data = digits()
    x = torch.eye(10)
    easy = replace(data, x_train=x[data.y_train], x_test=x[data.y_test])
    result = run(trained({"training.dataset": easy, "training.learning_rate": 5}))
    assert result.rounds["accuracy"].max() == 1 - 1 / 720
    assert np.isfinite(result.rounds["welfare"]).all()


def test_divergence_is_reported():
    wild = {"training.model": "mlp", "training.learning_rate": 1e25}
    with pytest.raises(ScenarioError, match=r"training.learning_rate: training diverged"):
        Market(trained(wild))
    with pytest.warns(MarketWarning, match="diverged"):
        result = run(trained(wild | {"curve": SQRT, "devices.all.strategy": "fixed"}))
    assert result.rounds["diverged"].all()
    assert result.rounds.columns[result.rounds.isna().any()].tolist() == ["loss"]


def test_default_capacity_is_a_share_of_what_is_left():
    scenario = load_scenario(trained(), {"devices.rest": {"count": 4, "cost": 0.01}, "rounds": 1})
    assert last(run(scenario), "capacity").tolist() == [100] * 6 + [(1294 - 600) // 4] * 4


def test_accuracy_can_be_logged_per_communication_round():
    result = run(trained({"training.log_accuracy": True}))
    assert result.training["communication_round"].tolist() == [1, 2, 3, 4, 5] * 4
    assert (
        result.training.groupby("round")["accuracy"].last().tolist()
        == result.rounds["accuracy"].tolist()
    )


@pytest.mark.slow
def test_a_curve_alone_never_imports_torch(tmp_path):
    (tmp_path / "s.toml").write_text(
        'mechanism = "realfm"\nrounds = 1\ncurve = {form = "sqrt", a_opt = 0.9, k = 1}\n'
        "devices.all = {count = 2, cost = 1e-4}\n"
        'valuation = "leave_one_out"\ndetector = {name = "spot_check", chance = 0.5, fine = 1}\n'
        'events = [{round = 1, valuation = "shapley", detector = {chance = 0.1}}]'
    )
    script = (
        "import sys; from fedmarket.sim.cli import app\n"
        "app(['--help'], standalone_mode=False); assert not {'mesa', 'numpy'} & set(sys.modules)\n"
        "app(['run', 's.toml', '--set', 'detector.fine=2'], standalone_mode=False)\n"
        "app(['audit', 'runs/s'], standalone_mode=False)\n"
        "app(['sweep', 's.toml', '--out', 'many', '--workers', '1'], standalone_mode=False)\n"
        "app(['report', 'many', '--out', 'page.html'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "runs/s/overview.png").exists()
    assert (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("overrides", "curves"),
    [
        ({}, 6),
        ({"training.individual_curves": 5}, 1),
        ({"devices.all.quality": [1, 1, 1, 0.5, 0.5, 0.2], "training.individual_curves": 5}, 3),
        ({"training.partition": {"name": "dirichlet", "alpha": 0.1}}, 6),
        ({"training.partition": "shards", "training.individual_curves": 2}, 4),
    ],
)
def test_skew_and_noise_give_devices_their_own_curves(overrides, curves):
    accuracy = Market(trained(overrides)).core.state.truth.curve(np.full(6, 100))
    assert len(set(accuracy)) == curves
    if "devices.all.quality" in overrides:
        assert accuracy[0] > accuracy[3] + 0.1 > accuracy[5] + 0.2


def test_own_models_and_data_work_by_path_and_as_objects(tmp_path):
    (tmp_path / "nets.py").write_text(
        "from torch import nn\n"
        "def wide(shape, classes, width):\n"
        "    return nn.Sequential(nn.Linear(shape[0], width), nn.Tanh(), nn.Linear(width, classes))"
    )
    data = digits()
    x, y = data.x_train.flatten(1), data.y_train
    np.savez(tmp_path / "own.npz", x_train=x[300:], y_train=y[300:], x_test=x[:300], y_test=y[:300])
    document = trained(rounds=1).document()
    document["training"] |= {"dataset": "own.npz", "model": {"name": "nets:wide", "width": 20}}
    (tmp_path / "own.toml").write_text(tomli_w.dumps(document))
    result = run(tmp_path / "own.toml", tmp_path / "run")
    assert result.rounds["accuracy"][0] > 0.6
    (tmp_path / "nets.py").unlink()
    assert_same_tables(run(tmp_path / "run/scenario.toml"), result)

    objects = {
        "training.model": torch.nn.Linear(64, 10),
        "training.dataset": torch.utils.data.TensorDataset(x, y),
    }
    assert run(trained(objects, rounds=1), tmp_path / "objects").rounds["accuracy"][0] > 0.6
    with pytest.raises(ScenarioError, match="pass it again from Python"):
        load_scenario(tmp_path / "objects/scenario.toml")
    with pytest.raises(
        ScenarioError, match=r"training.model: the model cannot take samples of shape"
    ):
        Market(trained({"training.model": torch.nn.Linear(5, 10)}))


@pytest.mark.parametrize(
    ("wish", "devices", "model", "chosen"),
    [
        ("auto", 16, "mlp", "cpu"),
        ("auto", 100, "mlp", "meta"),
        ("auto", 1, "resnet18", "meta"),
        ("cuda", 1, "mlp", "meta"),
    ],
)
def test_auto_takes_a_gpu_only_for_enough_work(wish, devices, model, chosen, monkeypatch):
    monkeypatch.setattr(trainer, "choose_hardware", lambda wish: torch.device("meta"))
    settings = load_scenario("quickstart", {"training.hardware": wish, "training.model": model})
    made = trainer.Trainer(settings.training, samples_of("digits", 0), 0, False, devices)
    assert made.learner.hardware.type == chosen


@pytest.mark.parametrize(("payoff", "warns"), [("power", True), ("linear", False)])
def test_it_warns_when_one_test_row_moves_the_servers_utility(tmp_path, payoff, warns):
    changes = {"training.dataset": own_data(tmp_path / "d.npz"), "server.payoff": payoff}
    assert ("one test row" in str(run(trained(changes)).manifest["warnings"])) == warns


@pytest.mark.parametrize(("steps", "rounds"), [(5, 5), (0.05, 140)])
def test_communication_rounds_are_logged_and_a_stretch_is_warned_of(steps, rounds):
    own = {"local_steps": [steps, *[5] * 5], "strategy": {"name": "fixed", "contribution": 100}}
    result = run(trained({"devices.all": own}, curve=SQRT, rounds=1))
    assert result.rounds["communication_rounds"].tolist() == [rounds]
    assert ("makes everyone train for more" in str(result.manifest["warnings"])) == (rounds > 5)


@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_right_labels_is_the_share_of_right_labels(share):
    market = Market(
        trained({"devices.all.right_labels": share, "devices.all.capacity": 200}, curve=SQRT)
    )
    trainer = market.core.state.source.trainer
    held = np.concatenate(list(trainer.shares.values()))
    right = trainer.labels[held] == trainer.samples.y_train[held]
    assert right.mean() == pytest.approx(share, abs=0.03 * (0 < share < 1))


def test_nothing_but_forgeries_gives_no_accuracy():
    assert run(trained({"devices.all.strategy": "faker"}, rounds=1)).rounds["accuracy"][0] == 0


def test_a_market_whose_devices_hold_nothing_plays_soundly():
    assert_plays_soundly(trained({"devices.all.capacity": 0}), is_thorough=False)
