"""Time one communication round: our engine, the textbook loop, and Apple's pfl if installed.

    python benchmarks/fedavg.py [WORKLOAD ...] [--hardware cuda] [--repeats N]

Every device makes one pass over its samples with SGD. The script needs only `federated/`, and
makes its own data. Contestants take turns, and must arrive at the same weights.
"""

import argparse
import copy
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from federated.assignment import Assignment
from federated.data import Data
from federated.engines.batches import Batches
from federated.engines.learner import Learner
from federated.federation import Federation
from federated.hardware import choose_hardware, exact_arithmetic
from federated.models import CNN, MLP, Architecture, ResNet18
from federated.recipe import Recipe

RATE = 0.02
Plan = list[list[list[int]]]
"""For each device, its batches as places in its own samples."""


@dataclass(frozen=True)
class Workload:
    devices: int
    samples: int
    model: Architecture
    batch_size: int
    shape: tuple[int, ...] = (1, 28, 28)
    uneven: bool = False
    """A tenfold spread of sizes, and a third of the devices at zero."""

    @property
    def rounds(self) -> int:
        """How long a federation we time. Slow ones are short."""
        return 10 if isinstance(self.model, MLP) else 2

    def sizes(self) -> np.ndarray:
        if not self.uneven:
            return np.full(self.devices, self.samples)
        spread = np.random.default_rng(0).permutation(np.linspace(0.2, 2, self.devices))
        return np.rint(self.samples * spread * (np.arange(self.devices) % 3 > 0)).astype(int)

    def set_up(self, hardware: torch.device) -> tuple[Learner, Assignment]:
        """On made-up data. Every device makes one pass in each communication round."""
        sizes = self.sizes()
        x = torch.randn(sizes.sum(), *self.shape, generator=torch.Generator().manual_seed(0))
        y = x.flatten(1)[:, :10].argmax(dim=1)
        data = Data(x, y, x[:1], y[:1], tuple(range(10)))
        learner = Learner(self.model, data, Recipe(RATE, self.batch_size), 0, hardware)
        samples = np.split(np.random.default_rng(0).permutation(len(x)), np.cumsum(sizes)[:-1])
        return learner, Assignment.of(samples, np.ceil(sizes / self.batch_size))


WORKLOADS = {
    "crowd": Workload(1000, 60, MLP((64,)), 10),
    "classic": Workload(100, 600, MLP((200, 200)), 32),
    "silo": Workload(16, 3500, CNN(), 128),
    "crowd-uneven": Workload(1000, 60, MLP((64,)), 10, uneven=True),
    "classic-uneven": Workload(100, 600, MLP((200, 200)), 32, uneven=True),
    "silo-uneven": Workload(16, 3500, CNN(), 128, uneven=True),
    "resnet18": Workload(16, 512, ResNet18(), 128, shape=(3, 32, 32)),
}


def textbook(network: nn.Module, shares: list[TensorDataset], plan: Plan) -> nn.Module:
    """A model copy, a DataLoader and an optimiser for each device."""
    total = sum(len(share) for share in shares)
    mean = {name: torch.zeros_like(each).float() for name, each in network.state_dict().items()}
    for share, batches in zip(shares, plan, strict=True):
        local = copy.deepcopy(network)
        optimizer = torch.optim.SGD(local.parameters(), lr=RATE)
        for x, y in DataLoader(share, batch_sampler=batches):
            optimizer.zero_grad()
            cross_entropy(local(x), y).backward()
            optimizer.step()
        for name, each in local.state_dict().items():
            mean[name] += each * (len(share) / total)
    result = copy.deepcopy(network)
    result.load_state_dict(mean)
    return result


def with_pfl(network: nn.Module, shares: list[TensorDataset], plan: Plan) -> Callable[[], Any]:
    """The same round in pfl, with its data put in batch order beforehand."""
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.data.sampling import MinimizeReuseUserSampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.model.pytorch import PyTorchModel

    class Wrapped(nn.Sequential):
        def loss(self, x: Tensor, y: Tensor) -> Tensor:
            return cross_entropy(self(x), y.long())

        def metrics(self, x: Tensor, y: Tensor) -> dict:
            return {}

    class NeverEvaluating(FederatedAveraging):
        def simulate_one_user(self, model: Any, user: Any, context: Any) -> Any:
            return super().simulate_one_user(model, user, replace(context, do_evaluation=False))

    ordered = [share[np.concatenate(batches)] for share, batches in zip(shares, plan, strict=True)]
    users = FederatedDataset(
        lambda user: Dataset(ordered[user]), MinimizeReuseUserSampler(list(range(len(shares))))
    )
    local = Wrapped(copy.deepcopy(network))
    model = PyTorchModel(local, torch.optim.SGD, torch.optim.SGD(local.parameters(), lr=1.0))
    backend = SimulatedBackend(users, users, postprocessors=[WeightByDatapoints()])
    batch_size = max(len(batches[0]) for batches in plan)

    def play() -> nn.Module:
        NeverEvaluating().run(
            algorithm_params=NNAlgorithmParams(1, 10**6, len(shares), 0),
            backend=backend,
            model=model,
            model_train_params=NNTrainHyperParams(
                local_num_epochs=1, local_learning_rate=RATE, local_batch_size=batch_size
            ),
            model_eval_params=NNEvalHyperParams(None),
            send_metrics_to_platform=False,
        )
        return local[0]

    return play


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    result = work()
    wait()
    return time.perf_counter() - start, result


def peak(hardware: torch.device) -> float:
    """Floating-point operations per second in a large float32 matrix product."""
    side = 2048 if hardware.type == "cpu" else 8192
    matrix = torch.rand(side, side, device=hardware)
    return 2 * side**3 / min(timed(lambda: matrix @ matrix)[0] for _ in range(8))


def operations(learner: Learner) -> float:
    """What backpropagation needs per sample."""
    network = copy.deepcopy(learner.network)
    with FlopCounterMode(display=False) as counter:
        network(learner.data.x_train[:2]).sum().backward()
    return counter.get_total_flops() / 2


def contest(load: Workload, hardware: torch.device, repeats: int) -> dict[str, float]:
    """Median seconds by contestant, the largest disagreement, and the operations needed."""
    learner, order = load.set_up(hardware)
    sizes, samples = order.sizes, order.samples
    giving, resident = np.flatnonzero(sizes), learner.data
    shares = [
        TensorDataset(resident.x_train[samples[row]], resident.y_train[samples[row]])
        for row in giving
    ]

    def plan(number: int) -> Plan:
        batches, done = Batches(order, load.batch_size, seed=0), order.steps_before(number)
        batches.plan(number, number + 1)
        padded = (
            batches.positions(row, done[row], int(order.steps[row[0]]))[:, 0]
            for row in giving[:, None]
        )
        return [[batch[batch >= 0].tolist() for batch in own] for own in padded]

    seconds: dict[str, list[float]] = {"first": [], "ours": [], "textbook": [], "pfl": []}
    gap = 0.0
    for _ in range(repeats):
        # The first round also builds Gram matrices and plans the shuffles ahead, so it is timed
        # apart. "Ours" is the mean of the rounds after it.
        federation = Federation(learner, order, load.rounds, seed=0)
        seconds["first"].append(timed(federation.communicate)[0])
        start = federation.weights
        elapsed, _ = timed(federation.communicate)
        ours = federation.weights.values
        seconds["ours"].append((elapsed + timed(federation.finish)[0]) / (load.rounds - 1))

        network, batches = learner.export(start).train().to(hardware), plan(1)
        rivals = {"textbook": lambda: textbook(network, shares, batches)}  # noqa: B023
        if importlib.util.find_spec("pfl") and not learner.has_batch_norm:
            rivals["pfl"] = with_pfl(network, shares, batches)
        for name, rival in rivals.items():
            elapsed, result = timed(rival)
            seconds[name].append(elapsed)
            theirs = learner.layout.read(result).values.to(hardware)
            gap = max(gap, float((ours - theirs).norm() / (theirs - start.values).norm()))
    medians = {name: statistics.median(times) for name, times in seconds.items() if times}
    return medians | {"gap": gap, "operations": operations(learner) * sizes.sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--hardware", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    hardware = choose_hardware(arguments.hardware)
    usual = [name for name in WORKLOADS if name != "resnet18" or hardware.type == "cuda"]
    report(
        {name: WORKLOADS[name] for name in arguments.workloads or usual},
        hardware,
        arguments.repeats,
    )


def report(loads: dict[str, Workload], hardware: torch.device, repeats: int) -> None:
    best = peak(hardware)
    print(
        f"torch {torch.__version__}, {hardware}, {torch.get_num_threads()} threads, "
        f"peak {best / 1e9:.0f} GFLOP/s"
    )
    print(
        "| workload | textbook | pfl | ours | speed-up | first round | of peak "
        "| weights differ by |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name, load in loads.items():
        with exact_arithmetic():  # so every contestant computes in float32
            result = contest(load, hardware, repeats)
        base, ours = result["textbook"], result["ours"]
        pfl = f"{base / result['pfl']:.1f}×" if "pfl" in result else "not run"
        print(
            f"| {name} | {base:.2f} s | {pfl} | {ours:.3f} s | {base / ours:.1f}× "
            f"| {base / result['first']:.1f}× | {result['operations'] / ours / best:.0%} "
            f"| {result['gap']:.0e} |",
            flush=True,
        )
        if not result["gap"] < 0.02:
            raise RuntimeError(f"{name}: the contestants reached different weights")


if __name__ == "__main__":
    main()
