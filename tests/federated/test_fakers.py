"""Forgeries, and the detectors that look for them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from federations import learner_for, order_of, train
from fedmarket.federated import Uploads
from fedmarket.federated.detectors import Cosine
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import MLP
from fedmarket.federated.weights import Weights
from fedmarket.sim import run
from markets import last, trained


def test_plain_fakers_shrink_the_step_by_their_share():
    learner, honest = learner_for(MLP()), order_of([40, 30, 0], 3)
    faked = replace(honest, weight=np.array([40, 30, 30]), forgery=["", "", "plain"])
    steps = [
        train(learner, None, order, 1).values - learner.initial.values for order in (honest, faked)
    ]
    torch.testing.assert_close(steps[1], 0.7 * steps[0], atol=1e-7, rtol=1e-5)


def test_noise_and_delta_follow_their_formulas():
    learner = learner_for(MLP())
    order = replace(
        order_of([40, 0, 0], 3), weight=np.array([40, 9, 9]), forgery=["", "noise", "delta"]
    )
    federation, forged, weights = Federation(learner, order, 4, 0), [], [learner.initial.values]
    for _ in range(4):
        federation.communicate(lambda uploads: forged.append(list(uploads.chunks())[-1][1]))
        weights.append(federation.weights.values)
    steps, sigma = torch.stack(weights).diff(dim=0), (weights[1] - weights[0]).abs().mean().item()
    assert [each[0].std().item() for each in forged] == pytest.approx(
        [1e-3, sigma, sigma / 2, sigma / 3], rel=0.05
    )
    rests = [forged[0][1], *(each[1] - step for each, step in zip(forged[1:], steps, strict=False))]
    assert [each.std().item() for each in rests] == pytest.approx([1e-3] * 4, rel=0.05)


def cosines(updates, share):
    updates = torch.tensor(updates, dtype=torch.float32)
    chunks = [(np.array([row]), each[None]) for row, each in enumerate(updates)]
    uploads = Uploads(
        Weights(updates[0], torch.zeros(0)), np.array(share), 2, lambda: iter(chunks), False
    )
    return Cosine().score(uploads, None, None)


def test_cosine_by_hand():
    scores = cosines([[5, 0, 9], [0, 2, 9], [1, 0, 9], [0, 0, 9]], [0.1, 0.3, 0.4, 0.2])
    assert scores == pytest.approx([0.8, 0, 0.1 / np.hypot(0.1, 0.3), 0], abs=1e-6)
    assert cosines([[1, 1, 0], [0, 0, 0]], [0.5, 0.5]).tolist() == [1, 0]


def with_fakers(detector, forgery="plain", **changes):
    fakers = {
        "count": 2,
        "cost": 0.006,
        "capacity": 100,
        "strategy": {"name": "faker", "forgery": forgery},
    }
    return trained({"devices.fakers": fakers, "detector": detector, "rounds": 1} | changes)


@pytest.mark.parametrize("detector", ["cosine", "shapley"])
def test_the_flagged_are_dropped_and_get_nothing_and_money_still_adds_up(detector):
    changes = {
        "mechanism": "cost_sharing",
        "devices.all.strategy": "fixed",
        "training.communication_rounds": 12,
    }
    caught, missed = run(with_fakers(detector, **changes)), run(with_fakers("none", **changes))
    assert last(caught, "flagged").tolist() == [False] * 6 + [True] * 2
    assert caught.agents.tail(2)[["accuracy", "payment", "free_riding"]].to_numpy(float).max() == 0
    assert caught.rounds["payments"][0] == pytest.approx(0, abs=1e-12)
    assert set(last(caught, "accuracy")[:6]) == {caught.rounds["accuracy"][0]}
    assert caught.rounds["accuracy"][0] > missed.rounds["accuracy"][0]
    assert "flagged" not in missed.agents


def test_a_device_with_no_upload_is_not_flagged():
    idle = {"devices.all.strategy": {"name": "fixed", "contribution": 0}}
    assert last(run(with_fakers("cosine", **idle)), "flagged").tolist() == [False] * 6 + [True] * 2


@pytest.mark.parametrize("detector", ["cosine", "shapley"])
def test_detectors_on_mnist(mnist, detector):
    changes = {
        "devices.all": {
            "count": 16,
            "capacity": 500,
            "strategy": {"name": "fixed", "contribution": 500},
        },
        "devices.fakers.count": 4,
        "devices.fakers.capacity": 500,
        "curve": {"form": "sqrt", "a_opt": 0.95, "k": 1},
        "training": {"dataset": "mnist", "model": "mlp", "batch_size": 32, "validation_size": 500},
    }
    runs = [
        with_fakers(detector, forgery, seed=seed, **changes)
        for forgery in ("plain", "noise")
        for seed in range(5)
    ]
    flagged = pd.concat(run(each).agents for each in runs).groupby("group")["flagged"].mean()
    assert flagged["fakers"] >= 0.95
    assert flagged["all"] <= 0.05
