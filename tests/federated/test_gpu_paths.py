"""What only a GPU would run: its values on the CPU, and its calls and memory on meta tensors."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from counting import Counter
from federations import SIZES, STEPS, assert_close, learner_for, normalised, order_of, train
from fedmarket.federated import detectors, valuations
from fedmarket.federated.assignment import Assignment
from fedmarket.federated.data import Data
from fedmarket.federated.engines import Loop, Mapped, Reference, make_chunks, privacy
from fedmarket.federated.engines.agreement import agrees
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.engines.mapped import MappedByLength, PrivateMapped
from fedmarket.federated.engines.noise import Hashed
from fedmarket.federated.engines.threads import one_thread_each
from fedmarket.federated.errors import TrainingError
from fedmarket.federated.federation import Federation
from fedmarket.federated.hardware import Budget, exact_arithmetic
from fedmarket.federated.losses import Custom
from fedmarket.federated.models import CNN, MLP, ResNet18
from fedmarket.federated.optimizers import Adam
from fedmarket.federated.recipe import Recipe
from fedmarket.federated.scoring.coalitions import Coalitions, MappedCoalitions
from fedmarket.federated.scoring.validation import Validate, Validation
from fedmarket.federated.standalone import finish_lone
from fedmarket.federated.watchers import Appraisal, Screening
from scipy import stats
from torch import nn

META = torch.device("meta")


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.arange(64) % 5 == 0)
        self.last = nn.Linear(64, 10)

    def forward(self, x):
        return self.last(x.flatten(1) * ~self.mask)


class Centred(nn.Module):
    """Mixes a batch's samples with no BatchNorm, behind a layer that starts at 0."""

    def __init__(self):
        super().__init__()
        self.last = nn.Linear(64, 10)
        nn.init.zeros_(self.last.weight)

    def forward(self, x):
        return self.last((x - x.mean(dim=0)).flatten(1))


class ByLength(Masked):
    def forward(self, x):
        return super().forward(x) / (len(x) if self.training else 1)


class ByGradient(Masked):
    def forward(self, x):
        scores = super().forward(x)
        return scores + scores.mean(dim=0) - scores.mean(dim=0).detach()


WEIGHTED = Custom(nn.CrossEntropyLoss, {"weight": list(range(1, 11))})


@pytest.mark.parametrize(
    ("model", "recipe", "mixes"),
    [
        (CNN(), {"optimizer": Adam(), "keep_optimizer_state": True, "double": True}, False),
        (Masked(), {}, False),
        (Masked(), {"loss": WEIGHTED}, False),
        (Centred(), {}, True),
        (ByLength(), {}, True),
        (ByGradient(), {}, True),
    ],
)
def test_padding_and_boolean_buffers_change_nothing_under_vmap(model, recipe, mixes):
    learner = learner_for(model, **recipe)
    assert agrees(Mapped, learner) != mixes
    assert agrees(MappedByLength, learner)
    engine = MappedByLength if mixes else Mapped
    assert_close(train(learner, engine), train(learner, Reference), learner)


@pytest.mark.parametrize(("inner", "mixes"), [(Masked, False), (ByLength, True)])
def test_dropout_neither_passes_for_mixing_nor_hides_it(inner, mixes):
    learner = learner_for(nn.Sequential(nn.Dropout(), inner(), nn.Dropout(0.1)))
    assert agrees(Mapped, learner) != mixes


def with_privacy(order):
    return replace(order, rho=50.0 + order.device, clip=0.5 + 0.1 * order.device)


@pytest.mark.parametrize("chunk", [2**24, 2**15])
@pytest.mark.parametrize(("model", "engine"), [(CNN(), Mapped), (Masked(), Mapped), (MLP(), None)])
def test_a_gpus_private_training_equals_the_reference(model, engine, chunk, monkeypatch):
    monkeypatch.setattr(privacy, "Generated", Hashed)
    learner = learner_for(model, optimizer=Adam(), double=engine is Mapped)
    learner.budget = replace(learner.budget, chunk=chunk)
    assert agrees(PrivateMapped, learner, private=True)
    order = with_privacy(order_of(SIZES, STEPS))
    assert_close(train(learner, engine, order, 2), train(learner, Reference, order, 2), learner)


def test_hashed_noise_is_normal_independent_and_each_devices_own():
    seeds, spreads, like = np.array([7, 8, 2**62]), np.array([1.0, 2.0, 0.5]), torch.zeros(1)
    noise = Hashed(seeds, spreads, like)
    drawn = torch.cat([noise.draw(3, 50_000), noise.draw(3, 50_000)], dim=1)
    unit = drawn.numpy() / spreads[:, None]
    assert min(stats.kstest(each, "norm").pvalue for each in unit) > 0.01
    others = np.vstack([unit, np.roll(unit, 1, axis=1), np.roll(unit, 50_000, axis=1)])
    assert np.abs(np.corrcoef(others) - np.eye(9)).max() < 0.015
    assert torch.equal(Hashed(seeds[1:], spreads[1:], like).draw(1, 100_000)[0], drawn[1])


@pytest.mark.parametrize("worth", ["accuracy", "probability"])
@pytest.mark.parametrize("model", [normalised(nn.Dropout()), Masked()], ids=["norm", "mask"])
def test_mapped_coalitions_equal_those_evaluated_one_by_one(model, worth):
    learner, seen = learner_for(model, learning_rate=0.3), []
    learner.budget = replace(learner.budget, piece=2**15)
    Federation(learner, order_of(SIZES, 2), 1, 0, Loop).communicate(seen.append)
    validate = Validate(Validation(learner, np.arange(500, 700)), learner.initial)
    mapped, plain = (
        kind(seen[0], validate, worth, False) for kind in (MappedCoalitions, Coalitions)
    )
    members = np.random.default_rng(0).random((9, 6)) < 0.5
    assert mapped.agrees()
    assert mapped(members) == pytest.approx(plain(members), abs=1e-6)
    assert np.ptp(plain(members)) > 1e-3


def on_meta(model, sizes, shape=(1, 8, 8), batch=10, card=16e9, **recipe):
    """A learner, and devices that each make one pass."""
    x, y = torch.randn(20, *shape), torch.arange(20) % 10
    data = Data(x, y, x, y, tuple(range(10)))
    learner = Learner(model, data, Recipe(0.1, batch, **recipe), 0, META)
    learner.budget = Budget.of_card(int(card))
    learner.is_built_in = True  # meta tensors have no values for the engines to agree on
    sizes = np.asarray(sizes)
    return learner, Assignment.of([np.arange(n) % 20 for n in sizes], np.ceil(sizes / batch))


def counted(learner, order, watcher=None, warm=True):
    federation, observe = Federation(learner, order, 10, 0), None
    with Counter():
        if watcher:
            is_detector = isinstance(watcher, detectors.Detector)
            kind = Screening if is_detector else Appraisal
            observe = kind(
                watcher, len(order.device), Validation(learner, np.arange(20)), 0
            ).observe
        if warm:
            federation.communicate(observe)
    with Counter() as counter:
        federation.communicate(observe)
    return counter


@pytest.mark.parametrize("model", [MLP((200, 200)), CNN()], ids=repr)
def test_uneven_devices_cost_few_more_operations_per_step(model):
    even, uneven = (on_meta(model, sizes) for sizes in ([60] * 24, np.arange(24) * 5 + 2))
    assert counted(*uneven).operations / 12 <= 1.5 * counted(*even).operations / 6


@pytest.mark.parametrize("model", [MLP(), CNN()], ids=repr)
@pytest.mark.parametrize(
    "feature",
    [
        "privacy",
        "state",
        detectors.Cosine(),
        detectors.Novelty(),
        valuations.Shapley(permutations=16),
        valuations.LeaveOneOut(),
    ],
    ids=repr,
)
def test_no_feature_loops_over_devices_or_waits_twice(model, feature):
    def counter(devices):
        recipe = {"optimizer": Adam(), "keep_optimizer_state": True} if feature == "state" else {}
        learner, order = on_meta(model, [10] * devices, **recipe)
        order = with_privacy(order) if feature == "privacy" else order
        return counted(learner, order, None if isinstance(feature, str) else feature)

    few, many = counter(10), counter(60)
    assert few.operations == many.operations
    assert many.waits == (not isinstance(feature, str))


def wide_and_frozen():
    body = nn.Sequential(nn.Conv2d(1, 64, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(body.requires_grad_(False), nn.Linear(64, 10))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "devices", "shape", "batch", "feature"),
    [
        (MLP(), 10_000, (1, 28, 28), 10, detectors.Cosine()),
        (MLP((1024,)), 300, (3, 32, 32), 10, detectors.Novelty()),
        (MLP((1024,)), 40, (3, 32, 32), 10, valuations.LeaveOneOut()),
        (MLP((1024,)), 100, (3, 32, 32), 10, "privacy"),
        (CNN(), 100, (3, 32, 32), 128, "privacy"),
        (wide_and_frozen(), 300, (1, 32, 32), 128, None),
        (ResNet18(), 4, (3, 32, 32), 128, None),
    ],
    ids=repr,
)
def test_training_stays_within_the_card(model, devices, shape, batch, feature):
    learner, order = on_meta(model, [batch] * devices, shape, batch, card=2e9)
    order, feature = (with_privacy(order), None) if feature == "privacy" else (order, feature)
    assert 3e7 < counted(learner, order, feature, warm=False).peak < 1.5e9


def test_a_larger_card_takes_larger_chunks():
    def chunks(card):
        learner, order = on_meta(MLP((1024,)), [100] * 500, (3, 32, 32), card=card)
        return len(make_chunks(learner, order.samples, np.full(500, 10), 1))

    assert chunks(80e9) < chunks(8e9)


def test_what_cannot_fit_is_refused_by_name():
    recipe = {"optimizer": Adam(), "keep_optimizer_state": True}
    learner, order = on_meta(MLP((1024,)), [10] * 100, (3, 32, 32), card=2e9, **recipe)
    with pytest.raises(TrainingError, match=r"kept optimiser state would take 2\.5 GB"):
        counted(learner, order)


@pytest.mark.parametrize(
    "users",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cudnn, "allow_tf32", False),
        lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
    ],
)
def test_arithmetic_is_exact_and_repeatable_only_while_we_train(users):
    cudnn, backends = torch.backends.cudnn, torch.backends

    def settings():
        owners = cudnn.conv, cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
        return [cudnn.deterministic, *(each.fp32_precision for each in owners)]

    usual = settings()
    with exact_arithmetic():  # which also undoes what this test sets
        cudnn.deterministic, cudnn.allow_tf32 = False, True
        users()
        before = settings()
        with one_thread_each():
            with cudnn.flags(enabled=False):  # as some models call it
                pass
            assert settings() == [True, *["ieee"] * 4]
            assert not (cudnn.allow_tf32 or backends.cuda.matmul.allow_tf32)
        assert settings() == before
    assert settings() == usual
    assert (cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, "highest")


@pytest.mark.slow
def test_the_environment_cannot_turn_tf32_on():
    code = (
        "import torch; from fedmarket.federated.hardware import exact_arithmetic\n"
        "print(torch.backends.cuda.matmul.allow_tf32)\n"
        "with exact_arithmetic(): print(torch.backends.cuda.matmul.allow_tf32)"
    )
    variables = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    said = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
    assert said.split() == ["True", "False"]


@pytest.mark.slow
def test_the_gpu_benchmark_gets_through_a_rehearsal():
    script = Path(__file__).parents[2] / "benchmarks/gpu.py"
    done = subprocess.run([sys.executable, script, "--rehearse"], capture_output=True, text=True)
    assert done.stdout.endswith("Not settled: nothing\n"), done.stderr


def test_lone_devices_in_one_chunk_train_as_each_does_by_itself(monkeypatch):
    monkeypatch.setattr(Mapped, "suits", lambda learner: True)
    learner = learner_for(normalised(), double=True, optimizer=Adam(), keep_optimizer_state=True)
    shares = order_of([9, 23, 14], 2).samples
    ours, plain = (
        [Federation(learner, Assignment.of([own], 2), 0, 1, engine) for own in shares]
        for engine in (None, Reference)
    )
    for rounds in [1, 3, 2], [4, 4, 2]:
        for one, other, own in zip(ours, plain, rounds, strict=True):
            one.rounds = other.rounds = own
        finish_lone(ours)
        assert [each.round for each in ours] == rounds
        for one, other in zip(ours, plain, strict=True):
            torch.testing.assert_close(one.weights.values, other.finish().values)
