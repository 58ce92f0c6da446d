"""For `gpu.py`: each choice that was made without a GPU, timed against its alternatives."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from fedavg import WORKLOADS, Workload, timed

from federated import hardware as settings
from federated.engines import Dense, Engine, Gram, Loop, Mapped
from federated.federation import Federation
from federated.hardware import CPU, Budget
from federated.models import CNN, MLP, RealFMCNN
from federated.scoring import coalitions
from federated.scoring.validation import Validation
from federated.valuations import Shapley
from federated.watchers import Appraisal


@dataclass(frozen=True)
class Timing:
    """Of one communication round, after one that warms up."""

    seconds: float
    on_host: float
    """The part of them in which the host was still launching. Near 1, CUDA graphs could pay."""
    gigabytes: float
    step: torch.Tensor

    def __str__(self) -> str:
        return (
            f"{1000 * self.seconds:.1f} ms, {self.on_host:.0%} launching, {self.gigabytes:.1f} GB"
        )


def one_round(
    load: Workload,
    hardware: torch.device,
    engine: type[Engine] | None = None,
    private: bool = False,
    chunks_per_card: int = settings.CHUNKS_PER_CARD,
    valued: bool = False,
) -> Timing:
    learner, order = load.set_up(hardware)
    with patch.object(settings, "CHUNKS_PER_CARD", chunks_per_card):
        learner.budget = Budget.of(hardware)
    if private:
        order = replace(order, rho=np.ones(load.devices), clip=np.ones(load.devices))
    federation, is_cuda = Federation(learner, order, load.rounds, 0, engine), hardware != CPU
    validation = Validation(learner, np.arange(min(order.sizes.sum(), 500)))
    observe = Appraisal(Shapley(), load.devices, validation, 0).observe if valued else None
    federation.communicate(observe)
    if is_cuda:
        torch.cuda.reset_peak_memory_stats()

    def launch() -> float:
        start = time.perf_counter()
        federation.communicate(observe)
        return time.perf_counter() - start

    seconds, launching = timed(launch)
    peak = torch.cuda.max_memory_allocated() / 1e9 if is_cuda else 0.0
    return Timing(seconds, launching / seconds, peak, federation.model.last_step.cpu())


def compare(title: str, variants: dict[str, Callable[[], Timing]]) -> dict[str, Timing]:
    """Print each that fits in memory, and which is the fastest."""
    timings = {}
    for name, variant in variants.items():
        try:
            timings[name] = variant()
        except torch.OutOfMemoryError:
            print(f"{title}: {name} ran out of memory")
    each = "; ".join(f"{name}: {timing}" for name, timing in timings.items())
    print(f"- {title}: **{min(timings, key=lambda it: timings[it].seconds)}** ({each})", flush=True)
    return timings


class Guesses:
    def __init__(self, hardware: torch.device, rehearse: bool) -> None:
        self.hardware, self._rehearse = hardware, rehearse
        loads = WORKLOADS | {"realfm_cnn": Workload(16, 768, RealFMCNN(), 128, uneven=True)}
        self._loads = {name: self._sized(load) for name, load in loads.items()}
        self.workloads = {
            name: self._loads[name] for name in list(WORKLOADS)[: 1 if rehearse else 7]
        }

    def _sized(self, load: Workload) -> Workload:
        if not self._rehearse:
            return load
        model = load.model if isinstance(load.model, MLP) else CNN()
        return replace(load, devices=3, samples=6, model=model, batch_size=4, shape=(1, 8, 8))

    def _round(self, name: str, **keys: object) -> Callable[[], Timing]:
        return partial(one_round, self._loads[name], self.hardware, **keys)

    def engines(self) -> None:
        print("These settle `best_engine`, and `Gram.pays`.")
        for name, load in self._loads.items():
            kinds = (Dense, Gram) if isinstance(load.model, MLP) else (Mapped, Loop)
            compare(name, {kind.__name__: self._round(name, engine=kind) for kind in kinds})
        private = partial(self._round, "silo-uneven", private=True)
        compare("private silos", {kind.__name__: private(engine=kind) for kind in (Mapped, Loop)})

    def chunk_sizes(self) -> None:
        print(f"These settle CHUNKS_PER_CARD, which is {settings.CHUNKS_PER_CARD}.")
        for name in "crowd", "classic", "silo", "resnet18":
            sized = partial(self._round, name)
            compare(name, {str(each): sized(chunks_per_card=each) for each in (4, 16, 64, 512)})

    def tf32(self) -> None:
        print(f"These settle TF32, which is {settings.TF32}.")
        for name in "silo", "resnet18":
            plain = self._round(name)
            variants = {"float32": plain, "again": plain, "TF32": partial(_in_tf32, plain)}
            exact, again, rough = (each.step for each in compare(name, variants).values())
            moved = (rough - exact).norm() / exact.norm()
            print(f"  TF32 changes the step by {moved:.1e}; float32 repeats: {exact.equal(again)}")

    def crossover(self) -> None:
        print(f"These settle LEAST_GPU_WORK, which is {settings.LEAST_GPU_WORK:.0e}.")
        for model, side in (MLP(), 8), (MLP(), 28), (CNN(), 8):
            for devices in 1, 4, 16, 64, 256:
                load = self._sized(Workload(devices, 80, model, 16, (1, side, side)))
                work = load.set_up(CPU)[0].specimen.operations() * load.batch_size * load.devices
                on = partial(partial, one_round, load)
                title = f"{type(model).__name__}, {side}×{side}, {devices} devices, {work:.0e}"
                compare(title, {"GPU": on(self.hardware), "CPU": on(CPU)})

    def orders_ahead(self) -> None:
        print(f"These settle ORDERS_AHEAD, which is {coalitions.ORDERS_AHEAD}.")
        for model in MLP(), CNN():
            load = self._sized(Workload(16, 80, model, 16, (1, 8, 8)))

            def ahead(orders: int, load: Workload = load) -> Timing:
                with patch.object(coalitions, "ORDERS_AHEAD", orders):
                    return one_round(load, self.hardware, valued=True)

            compare(type(model).__name__, {str(each): partial(ahead, each) for each in (0, 256)})


def _in_tf32(work: Callable[[], Timing]) -> Timing:
    with patch.object(settings, "TF32", True):
        return work()
