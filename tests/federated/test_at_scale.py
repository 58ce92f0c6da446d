"""Real data sets at full size. These skip without FEDMARKET_DATA."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from fedmarket.federated.assignment import Assignment, ClientSampling
from fedmarket.federated.data.datasets import load_data
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import MLP
from fedmarket.federated.recipe import Recipe

CROWD = """
import numpy as np
from fedmarket.sim import run
run({
    "rounds": 1, "mechanism": "equal_share", "dynamics": {"order": "simultaneous"},
    "devices": {"all": {"count": 10_000, "cost": 1e-3,
                        "strategy": {"name": "fixed", "contribution": 5}}},
    "curve": {"form": "sqrt", "a_opt": 0.9, "k": 1},
    "training": {"dataset": "mnist", "model": {"name": "mlp", "hidden": [200, 200]},
                 "local_steps": 1, "communication_rounds": 1, "optimizer": "%s", "hardware": "cpu"},
})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def a_tenth(number):
    return np.sort(np.random.default_rng(number).choice(100, 10, replace=False)), np.full(10, 0.1)


def test_mcmahans_two_layer_network_passes_97_percent(mnist):
    learner = Learner(MLP((200, 200)), load_data("mnist"), Recipe(0.1, 20))
    order = Assignment.of(np.split(np.random.default_rng(0).permutation(60_000), 100), 30)
    federation = Federation(learner, replace(order, sampling=ClientSampling(a_tenth)), 100, seed=0)
    while learner.accuracy(federation.weights) <= 0.97 and federation.round < 100:
        federation.communicate()
    print("communication rounds:", federation.round)
    assert learner.accuracy(federation.weights) > 0.97


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("optimizer", ["sgd", "momentum"])
def test_ten_thousand_devices_stay_under_2_gb(mnist, optimizer):
    done = subprocess.run(
        [sys.executable, "-c", CROWD % optimizer], capture_output=True, check=True
    )
    print("peak kB:", int(done.stdout))
    assert int(done.stdout) * 1024 < 2e9


def test_the_cifar_sample_opens_as_image_folders(cifar_sample):
    data = load_data(cifar_sample)
    assert (data.x_train.shape, len(data.y_test), data.labels[0]) == (
        (10_000, 3, 32, 32),
        2000,
        "airplane",
    )
