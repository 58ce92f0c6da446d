"""Whole markets on a GPU: a real one where there is one, and else the pretend card."""

from functools import partial

import numpy as np
import pytest
import torch
import users_models as users
from consortia import COLUMNS, table
from fedmarket.federated.engines import best_engine
from fedmarket.federated.engines.threads import one_thread_each
from fedmarket.federated.hardware import CPU, SHARERS, Budget, name_of
from fedmarket.sim import (
    Market,
    ScenarioError,
    audit,
    consortium,
    delivered_model,
    load_scenario,
    run,
)
from fedmarket.sim.reproduce.realfm_training import Experiment
from markets import EVERYTHING, SQRT, delta_forgers, stop_after, trained
from pretend_card import pretend_card
from sklearn.datasets import load_digits
from torch import nn

GIVING = {"count": 3, "cost": 1e-4, "capacity": [40, 25, 33], "strategy": EVERYTHING}
PRIVATE = {"devices.all.modes": {"private": {"rho": 1e9, "clip": 1.0}}}


@pytest.fixture
def card(monkeypatch):
    """A GPU, which `auto` takes however small the work."""
    monkeypatch.setattr("fedmarket.federated.hardware.LEAST_GPU_WORK", 0)
    if torch.cuda.is_available():
        yield torch.device("cuda", torch.cuda.current_device())
        return
    with pretend_card() as pretended:
        for module in "environments.trainer", "reproduce.realfm_training":
            monkeypatch.setattr(
                f"fedmarket.sim.{module}.choose_hardware",
                lambda wish: CPU if wish == "cpu" else pretended,
            )
        yield pretended


def small(model="mlp", changes=None, **training):
    keys = {"model": model, "scale": True, "communication_rounds": 3, "local_steps": 3} | training
    changes = {f"training.{key}": each for key, each in keys.items()} | (changes or {})
    return trained(changes, devices={"all": GIVING}, curve=SQRT, rounds=1)


def on_both(scenario, card):
    market = Market(scenario)
    there, here = run(market), run(load_scenario(scenario, {"training.hardware": "cpu"}))
    assert there.manifest["hardware"]["training"] == name_of(card)
    assert there.rounds["accuracy"].tolist() == pytest.approx(here.rounds["accuracy"], abs=0.006)
    assert there.rounds["accuracy"].max() > 0.12
    return market, there, here


TEXT = {"task": "next_token", "dataset": users.counting(), "learning_rate": 9, "scale": "auto"}


@pytest.mark.parametrize("worth", ["probability", "accuracy"])
@pytest.mark.parametrize(
    ("model", "training"),
    [
        ("linear", {"task": "regression", "dataset": "diabetes", "local_steps": 9}),
        ("mlp", {"metric": "auc"}),
        (users.Bigrams, TEXT),
    ],
    ids=["r2", "auc", "likelihood"],
)
def test_each_task_gives_the_cpus_market(card, model, training, worth):
    changes = {"valuation": {"name": "shapley", "worth": worth}, "devices.all.right_labels": 0.9}
    training = {f"training.{key}": each for key, each in training.items()}
    group = {"count": 3, "cost": 1e-4, "capacity": 30, "strategy": EVERYTHING}
    keys = {"rounds": 1, "mechanism": "equal_share", "curve": SQRT, "devices": {"all": group}}
    changes |= {"training.model": model, "training.communication_rounds": 3}
    _, there, here = on_both(load_scenario(keys, training | changes), card)
    assert there.agents["value"].tolist() == pytest.approx(here.agents["value"], abs=0.005)


def test_the_card_refuses_the_hosts_tensors(card):
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(3, device=card) + torch.ones(3)
    assert (torch.ones(3, device=card) + torch.arange(3).to(card)).cpu().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("mlp", {"valuation": "shapley", "training.optimizer": "momentum"}),
        ("mlp", {"devices.forgers": delta_forgers(1), "detector": "novelty"}),
        ("logistic", PRIVATE | {"training.continues": True, "rounds": 2}),
        ("cnn", {"valuation": "leave_one_out", "training.local_steps": 15}),
        ("cnn", PRIVATE | {"training.optimizer": "momentum", "training.local_steps": 12}),
    ],
)
def test_built_in_models_give_the_cpus_market(card, model, changes):
    _, there, here = on_both(small(model, changes), card)
    for column in {"value", "flagged"} & set(here.agents):
        assert there.agents[column].tolist() == pytest.approx(here.agents[column], abs=2e-3)


def test_realfms_experiment_trains_and_resumes_on_it(card, tmp_path):
    x, y = load_digits(return_X_y=True)
    np.savez(data := tmp_path / "digits.npz", x=x[:400].reshape(-1, 8, 8), y=y[:400])
    for epochs in 7, 14:
        experiment = Experiment("mnist", 8, epochs, 1, 3, uniform_only=True, data=data)
        curves, devices = experiment.run(tmp_path / "state", lambda *progress: None)
    assert curves["epoch"].tolist() == [*range(1, 15)] * 2
    assert devices["accuracy_together"].min() > 0.12
    with np.load(tmp_path / "state/mnist-8-U-0-alone2.npz") as saved:
        assert saved["state_0_0"] == 6 * saved["round"] > 0


def test_calibration_delivery_and_the_audit_run_on_it(card, tmp_path):
    changes = {"rounds": 1, "mechanism.deliver": True, "training.calibration_federations": 8}
    scenario = trained(changes | {"devices.all.count": 3})
    there, here = (
        run(scenario, tmp_path),
        run(load_scenario(scenario, {"training.hardware": "cpu"})),
    )
    assert there.rounds["accuracy"][0] == pytest.approx(here.rounds["accuracy"][0], abs=0.02)
    assert delivered_model(tmp_path, 0)(torch.zeros(2, 8, 8)).shape == (2, 10)
    assert audit(tmp_path, train=True, replicates=4).to_json()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "keys", "engine"),
    [
        (users.Attribute, {}, "Mapped"),
        (users.Attention, {}, "Mapped"),
        (users.Viewing, {}, "Mapped"),
        (users.Recurrent, {"learning_rate": 1}, "Loop"),
        (partial(users.Recurrent, nn.GRU, frozen=True), {"learning_rate": 1}, "Loop"),
        ("mlp", {"loss": users.WEIGHTED}, "Mapped"),
        (users.Adapter, {"learning_rate": 0.5}, "Mapped"),
        (partial(users.Adapter, reentrant=True), {"learning_rate": 0.5}, "Loop"),
        (partial(users.Adapter, reentrant=False), {"learning_rate": 0.5}, "Loop"),
    ],
)
@pytest.mark.filterwarnings("error:RNN module weights")
def test_users_models_give_the_cpus_market(card, model, keys, engine):
    market, _, _ = on_both(small(model, {"valuation": "leave_one_out"}, **keys), card)
    assert best_engine(market.core.state.source.trainer.learner).__name__ == engine


@pytest.mark.parametrize("model", [users.Attention, partial(users.Adapter, reentrant=True)])
def test_users_models_train_privately_on_it(card, model):
    on_both(small(model, PRIVATE, learning_rate=2, local_steps=2), card)


def test_dropout_in_attention_does_not_cost_the_fast_engine(card):
    learner = Market(small(partial(users.Attention, 0.2))).core.state.source.trainer.learner
    assert best_engine(learner).__name__ == "Mapped"


@pytest.mark.parametrize(
    "keys", [{"model": users.MakesTensors}, {"loss": users.closed_over_weights}]
)
def test_what_needs_the_cpu_gets_it_under_auto_and_is_told_why(card, keys):
    result = run(small(**keys))
    assert result.manifest["hardware"]["training"] == "cpu"
    assert result.rounds["accuracy"][0] == run(small(**keys, hardware="cpu")).rounds["accuracy"][0]
    (said,) = (each for each in result.manifest["warnings"] if "stays on the CPU" in each)
    assert "device=x.device" in said
    with pytest.raises(ScenarioError, match="on the GPU, the model or its loss picks the CPU"):
        Market(small(**keys, hardware="cuda"))


@pytest.mark.parametrize("kind", [users.Attribute, users.Viewing])
def test_a_model_that_moves_its_inputs_is_told_so(card, kind):
    class Moving(kind):
        def forward(self, x):
            return super().forward(x.to(card))

    with pytest.raises(ScenarioError, match=r"Leave out \.to\(DEVICE\)") as caught:
        Market(small(Moving))
    assert "cannot take samples" not in str(caught.value)


def test_a_full_card_is_no_reason_for_another_engine(card):
    class Hungry(users.Attribute):
        def forward(self, x):
            if torch._C._functorch.is_batchedtensor(x):
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
            return super().forward(x)

    with pytest.raises(MemoryError, match="lower training.batch_size, or --workers"):
        run(small(Hungry))


def test_workers_on_one_card_share_its_memory(card, monkeypatch):
    whole = Budget.of(card)
    monkeypatch.setenv(SHARERS, "4")
    for name, part in vars(Budget.of(card)).items():
        assert part == pytest.approx(getattr(whole, name) / 4, abs=1)


def test_a_run_that_moves_to_the_cpu_keeps_both_and_says_so(card, tmp_path, monkeypatch):
    stop_after(scenario := small(changes={"rounds": 4}), tmp_path, 2)
    monkeypatch.setattr("fedmarket.sim.environments.trainer.choose_hardware", lambda wish: CPU)
    run(scenario, tmp_path, resume=True)
    manifest = run(load_scenario(scenario, {"rounds": 5}), tmp_path, resume=True).manifest
    assert manifest["hardware"]["training"] == f"{name_of(card)}, then cpu"
    assert not manifest["repeatable"]
    assert sum("goes on from round 3 on cpu" in each for each in manifest["warnings"]) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_plug_ins_tf32_does_not_reach_training():
    x = torch.randn(32, 64, 16, 16, device="cuda")
    layers = nn.Sequential(nn.Conv2d(64, 64, 3), nn.Flatten(), nn.Linear(64 * 14 * 14, 256)).cuda()
    torch.set_float32_matmul_precision("high")
    try:
        with one_thread_each():
            ours = layers(x)
        rough, exact = layers(x), layers.double()(x.double())
    finally:
        torch.set_float32_matmul_precision("highest")
    assert (ours - exact).norm() < 1e-5 * exact.norm() < (rough - exact).norm()


@pytest.mark.parametrize(
    "training",
    [
        {"algorithm": "median"},
        {"algorithm": "krum"},
        {"algorithm": "sparse_rewards", "personalise": "ditto", "continues": True},
        {"model": "cnn", "algorithm": "trimmed_mean", "personalise": "finetune", "local_steps": 20},
    ],
    ids=str,
)
@pytest.mark.parametrize("valuation", ["shapley", "agreement"])
def test_each_algorithm_and_personal_model_gives_the_cpus_market(card, training, valuation):
    _, there, here = on_both(small(changes={"valuation": valuation}, **training), card)
    for column in "received_accuracy", "value":
        assert there.agents[column].tolist() == pytest.approx(here.agents[column], abs=0.01)


def test_a_consortium_scores_its_coalitions_as_on_the_cpu(card):
    rows, keys = table({"a": 60, "b": 30}), {"metric": "auc", "seeds": 4} | COLUMNS
    there, here = (
        consortium(
            rows, overrides={"training.hardware": it, "training.communication_rounds": 3}, **keys
        )
        for it in ("cuda", "cpu")
    )
    assert there.manifest["hardware"] == name_of(card)
    assert there.scores["score"].to_numpy() == pytest.approx(here.scores["score"], abs=0.03)
