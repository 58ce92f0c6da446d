"""All that a first run on a GPU should settle, within eight minutes.

    python benchmarks/gpu.py [--rehearse]

It runs the CUDA tests, plays a whole market, times every choice that was guessed, and then races
the textbook loop. The market needs fedmarket's own dependencies. The rest needs only torch,
torchvision, scikit-learn and pytest. A part that fails is reported, and the others go on.
`--rehearse` goes through every part in miniature on the CPU, which tests this script alone.
"""

import argparse
import faulthandler
import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import bundles
import fedavg
from guesses import Guesses

from federated.hardware import choose_hardware

ROOT = Path(__file__).resolve().parents[1]
LAST_START, HARD_STOP = 420, 465
"""No part starts after the first so many seconds, and the script is ended after the second."""


def cuda_tests() -> None:
    alone = [
        "--noconftest",
        "-c",
        os.devnull,
        "-p",
        "no:cacheprovider",
        "-p",
        "no:faulthandler",
        "--import-mode=importlib",
    ]
    tests = ["-m", "skipif", str(ROOT / "tests/federated/test_hardware.py")]  # those for CUDA
    if pytest.main(["-q", "--rootdir", str(ROOT), *alone, *tests]):
        raise RuntimeError("some tests failed")


def whole_market(hardware: str, rehearse: bool) -> None:
    """With calibration, a detector, values, privacy and kept optimiser state."""
    from fedmarket.sim import MarketWarning, load_scenario, run

    warnings.simplefilter("ignore", MarketWarning)
    changes = {
        "rounds": 1 if rehearse else 4,
        "events": [],
        "mechanism": "realfm",
        "devices.phones.count": 3 if rehearse else 12,
        "devices.phones.modes": {"open": {}, "private": {"rho": 2.0, "clip": 1.0}},
        "detector": {"name": "cosine", "foreseen": False},
        "valuation": "shapley",
        "training.optimizer": "momentum",
        "training.keep_optimizer_state": True,
        "training.learning_rate": 0.02,
        "training.communication_rounds": 2 if rehearse else 10,
    }
    for each in dict.fromkeys([hardware, "cpu"]):
        scenario = load_scenario("quickstart", changes | {"training.hardware": each})
        seconds, result = fedavg.timed(partial(run, scenario))
        print(f"{each}: {seconds:.1f} s, accuracy {result.rounds['accuracy'].round(3).tolist()}")


def parts(hardware: torch.device, rehearse: bool) -> dict[str, Callable[[], None]]:
    guesses, races = Guesses(hardware, rehearse), {}
    for name, load in guesses.workloads.items():
        races[f"against the textbook: {name}"] = partial(fedavg.report, {name: load}, hardware, 1)
    return {
        "the CUDA tests": cuda_tests,
        "a whole market": partial(whole_market, hardware.type, rehearse),
        "engines: vmap against the loop, and Gram against dense": guesses.engines,
        "chunk sizes": guesses.chunk_sizes,
        "TF32": guesses.tf32,
        "when the CPU wins": guesses.crossover,
        "Shapley's orders per wait": guesses.orders_ahead,
        "small federations": partial(bundles.report, hardware, 1, 2 if rehearse else 16),
        **races,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse, began, unsettled = parser.parse_args().rehearse, time.monotonic(), []
    if not (rehearse or torch.cuda.is_available()):
        sys.exit("torch finds no GPU.")
    sys.stdout.reconfigure(line_buffering=True)
    # The checkout stands in for the package, which GPU machines often cannot install.
    package = sys.modules["fedmarket"] = ModuleType("fedmarket")
    package.__path__ = [str(ROOT)]
    sys.path.insert(0, str(ROOT / "tests"))
    print("A rehearsal, whose figures mean nothing." if rehearse else torch.cuda.get_device_name())
    for name, part in parts(choose_hardware("cpu" if rehearse else "cuda"), rehearse).items():
        print(f"\n## {name}, at {time.monotonic() - began:.0f} s\n", flush=True)
        try:
            if (spent := time.monotonic() - began) > LAST_START:
                raise TimeoutError("there is no time left")
            faulthandler.dump_traceback_later(HARD_STOP - spent, exit=True)
            part()
        except Exception:
            traceback.print_exc()
            unsettled.append(name)
    print(f"\nNot settled: {'; '.join(unsettled) or 'nothing'}")
    return bool(unsettled)


if __name__ == "__main__":
    sys.exit(main())
