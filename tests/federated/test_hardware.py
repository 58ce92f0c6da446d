"""CUDA where there is one. Elsewhere, meta tensors show that nothing is left on the host."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from counting import Counter
from federations import SIZES, STEPS, assert_close, learner_for, normalised, order_of, train
from fedmarket.federated.algorithms import FedNova, FedProx
from fedmarket.federated.bundles import finish_small
from fedmarket.federated.engines import Dense, Gram, Loop, Mapped, Reference, best_engine
from fedmarket.federated.engines.noise import Hashed
from fedmarket.federated.federation import Federation
from fedmarket.federated.hardware import choose_hardware
from fedmarket.federated.models import CNN, MLP, RealFMCNN, ResNet18
from fedmarket.federated.optimizers import SGD, Adam, Momentum

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CASES = [
    (Gram, MLP((8,)), {"optimizer": SGD(), "algorithm": FedProx()}),
    (Dense, MLP((8,)), {"optimizer": SGD(), "algorithm": FedNova()}),
    (Dense, MLP((8,)), {"optimizer": Adam(), "keep_optimizer_state": True}),
    (Loop, normalised(), {"optimizer": Momentum(), "algorithm": FedNova()}),
    (Mapped, normalised(), {"optimizer": Momentum(), "keep_optimizer_state": True}),
    (Mapped, CNN(), {}),
]


@pytest.mark.parametrize(("engine", "model", "recipe"), [*CASES, (Mapped, RealFMCNN(), {})])
def test_nothing_stays_on_the_host_and_no_value_is_read_back(engine, model, recipe):
    learner = learner_for(model, torch.device("meta"), **recipe)
    order = replace(order_of([5, 0, 3, 2], 2), forgery=["", "", "", "plain"])
    federation = Federation(learner, order, 2, 1, engine)
    with Counter() as counter:
        federation.communicate(lambda uploads: list(uploads.chunks()))
        assert federation.finish().values.is_meta
    assert counter.waits == 0


def private(order):
    each = np.ones(len(order.device))
    return replace(order, rho=1e30 * each, clip=each)


@pytest.mark.parametrize("model", [MLP((8,)), CNN()], ids=repr)
def test_private_training_stays_off_the_host_too(model):
    learner = learner_for(model, torch.device("meta"))
    with Counter() as counter:
        assert train(learner, None, private(order_of([5, 3], 2))).values.is_meta
    assert counter.waits == 0


@needs_cuda
@pytest.mark.parametrize("model", [MLP((8,)), CNN()], ids=repr)
def test_clipping_on_cuda_equals_the_reference_on_the_cpu(model):
    learner, plain = learner_for(model, choose_hardware("auto")), learner_for(model)
    order = private(order_of(SIZES, STEPS))
    assert_close(train(learner, None, order), train(plain, Reference, order), plain, within=1e-2)


def test_the_check_notices_a_host_tensor():
    with Counter(), pytest.raises(AssertionError):
        torch.zeros(3, device="meta")[torch.tensor([0, 1])]


@pytest.mark.parametrize("model", [CNN(), RealFMCNN(), ResNet18()], ids=repr)
def test_convolutions_are_batched_off_the_cpu(model):
    assert best_engine(learner_for(model, torch.device("meta"))) is Mapped


@needs_cuda
@pytest.mark.parametrize(("engine", "model", "recipe"), CASES)
def test_cuda_equals_the_reference_on_the_cpu(engine, model, recipe):
    learner, plain = (
        learner_for(model, choose_hardware("auto"), **recipe),
        learner_for(model, **recipe),
    )
    weights = train(learner, engine)
    assert weights.values.is_cuda
    assert_close(weights, train(plain, Reference), plain, within=1e-2)


@needs_cuda
@pytest.mark.parametrize("model", [MLP(), RealFMCNN()], ids=repr)
def test_cuda_never_waits_for_the_host(model):
    order = replace(order_of(SIZES, STEPS), forgery=["", "", "noise", "", "", "delta", ""])
    federation = Federation(learner_for(model, choose_hardware("cuda")), order, 3, 1)
    federation.communicate()
    torch.cuda.set_sync_debug_mode("error")
    try:
        weights = federation.finish()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert weights.values.isfinite().all()


@needs_cuda
@pytest.mark.parametrize("model", [MLP(), CNN(), RealFMCNN()], ids=repr)
def test_cuda_gives_the_same_bits_twice(model):
    learner = learner_for(model, choose_hardware("cuda"))
    assert torch.equal(train(learner, None).values, train(learner, None).values)


@needs_cuda
def test_cuda_draws_the_noise_that_the_cpu_works_out():
    seeds, spreads = np.array([7, 2**62]), np.array([1.0, 2.0])
    ours, plain = (Hashed(seeds, spreads, torch.zeros(1, device=on)) for on in ("cuda", "cpu"))
    torch.testing.assert_close(ours.draw(2, 9999).cpu(), plain.draw(2, 9999), rtol=1e-3, atol=1e-5)


@needs_cuda
def test_a_bundle_on_cuda_equals_the_reference_on_the_cpu():
    learner, plain = learner_for(MLP(), choose_hardware("cuda")), learner_for(MLP())
    orders = order_of(SIZES, STEPS), order_of([12], 2)
    finish_small(bundled := [Federation(learner, order, 3, 1) for order in orders])
    for ours, order in zip(bundled, orders, strict=True):
        assert_close(ours.weights, train(plain, Reference, order), plain, within=1e-2)
