"""Small federations that the tests of the engine share."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from fedmarket.federated.assignment import Assignment
from fedmarket.federated.data.datasets import load_data
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.federation import Federation
from fedmarket.federated.hardware import CPU
from fedmarket.federated.recipe import Recipe
from torch import nn

# With batches of 4: a device at zero, one short of a batch, and lone samples at an epoch's end.
SIZES = [23, 0, 3, 9, 1, 40, 8]
STEPS = np.array([3, 3, 3, 3, 2, 4.5, 0.4])


@cache
def digits():
    return load_data("digits")


def learner_for(model, hardware=CPU, double=False, learning_rate=0.02, **recipe):
    data = digits()
    if double:  # deep networks on tiny batches magnify float32 rounding beyond any fair bound
        data = replace(data, x_train=data.x_train.double(), x_test=data.x_test.double())
    return Learner(model, data, Recipe(learning_rate, 4, **recipe), 0, hardware)


def order_of(sizes, steps):
    ends = np.cumsum(sizes, dtype=int)
    return Assignment.of(
        [np.arange(end - size, end) for size, end in zip(sizes, ends, strict=True)], steps
    )


def train(learner, engine, order=None, rounds=3):
    return Federation(learner, order or order_of(SIZES, STEPS), rounds, 1, engine).finish()


def normalised(*extra):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = (
            nn.Conv2d(1, 4, 3),
            nn.Tanh(),
            nn.BatchNorm2d(4),
            *extra,
            nn.Flatten(),
            nn.Linear(144, 10),
        )
    return nn.Sequential(*layers)


def assert_close(first, second, learner, within=1e-3):
    """The two agree to a small part of how far training moved them."""
    moved = (second.values.cpu() - learner.initial.values.cpu()).norm()
    assert moved > 1e-4
    assert (first.values.cpu() - second.values.cpu()).norm() < within * moved
    assert torch.equal(first.counters.cpu(), second.counters.cpu())
