"""Time a communication round with LoRA against a plain PEFT loop, and measure its memory.

    python benchmarks/adapters.py

It needs transformers and peft, and no download: the body is GPT-2's shape, with random weights.
The contestants take turns. Each peak is that of a process of its own, which plays a whole round of
a market.
"""

import resource
import statistics
import subprocess
import sys
import time
import warnings

import numpy as np
import torch
from fedmarket.federated.assignment import Assignment
from fedmarket.federated.data.arrays import Data, Form
from fedmarket.federated.data.datasets import read_samples
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.federation import Federation
from fedmarket.federated.optimizers import Adam
from fedmarket.federated.recipe import Recipe
from fedmarket.federated.tasks import TASKS
from fedmarket.sim import run
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

DEVICES, STEPS, BATCH, LENGTH, RATE, REPEATS = 4, 2, 4, 32, 1e-3, 5


def model() -> nn.Module:
    """124 million frozen weights, and 295,000 that train."""
    adapters = LoraConfig(r=8, lora_dropout=0.1, task_type="CAUSAL_LM", fan_in_fan_out=True)
    return get_peft_model(GPT2LMHeadModel(GPT2Config()), adapters)


def passages(count: int, seed: int) -> dict[str, np.ndarray]:
    """Random tokens, with no padding that either side could save."""
    ids = np.random.default_rng(seed).integers(50_257, size=(count, LENGTH))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def plain_round(network: nn.Module, shares: list[torch.Tensor]) -> None:
    """FedAvg as PEFT's users write it: one model, whose adapters are swapped."""
    start = {key: each.clone() for key, each in get_peft_model_state_dict(network).items()}
    total = {key: torch.zeros_like(each) for key, each in start.items()}
    for share in shares:
        set_peft_model_state_dict(network.train(), start)
        optimizer = torch.optim.Adam([it for it in network.parameters() if it.requires_grad], RATE)
        for ids in share.split(BATCH):
            optimizer.zero_grad()
            network(input_ids=ids, attention_mask=torch.ones_like(ids), labels=ids).loss.backward()
            optimizer.step()
        for key, each in get_peft_model_state_dict(network).items():
            total[key] += each / len(shares)
    set_peft_model_state_dict(network, total)


def race() -> None:
    """Print the median times of a communication round, after one that warms up."""
    task, rows = TASKS["next_token"], np.arange(DEVICES * STEPS * BATCH).reshape(DEVICES, -1)
    samples = read_samples((passages(rows.size, 0), passages(4, 1)), reader=task.reader)
    data = Data.of(samples, Form(usual=False, scaled=False, integers=torch.int64))
    network = model()
    learner = Learner(network, data, Recipe(RATE, BATCH, Adam(), task=task))
    federation = Federation(learner, Assignment.of(list(rows), STEPS), REPEATS + 1, 0)
    rounds = {
        "plain loop": lambda: plain_round(network, [data.x_train[each] for each in rows]),
        "fedmarket": federation.communicate,
    }
    times: dict[str, list[float]] = {name: [] for name in rounds}
    for _ in range(REPEATS + 1):
        for name, play in rounds.items():
            start = time.perf_counter()
            play()
            times[name].append(time.perf_counter() - start)
    plain, ours = (statistics.median(each[1:]) for each in times.values())
    print(f"a round: plain loop {plain:.1f} s, fedmarket {ours:.1f} s, {plain / ours:.2f}× as fast")


def peak(devices: int) -> None:
    """Print this process's peak memory in GB, after a round with a detector."""
    training = {"task": "next_token", "model": model, "optimizer": "adam", "learning_rate": RATE}
    training |= {"batch_size": BATCH, "local_steps": 1, "communication_rounds": 1}
    parts = {"train": passages(50 * BATCH, 0), "validation": passages(4, 1), "test": passages(8, 2)}
    group = {"count": devices, "cost": 1e-4, "capacity": BATCH}
    keys = {"rounds": 1, "mechanism": "equal_share", "detector": "cosine"}
    keys["devices"] = {"all": group | {"strategy": {"name": "fixed", "contribution": BATCH}}}
    curve = {"form": "sqrt", "a_opt": 0.1, "k": 0.01}
    run(keys | {"curve": curve, "training": training | {"dataset": parts}})
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:]:
        peak(int(sys.argv[1]))
    else:
        one, fifty = (
            float(subprocess.check_output([sys.executable, __file__, it])) for it in ("1", "50")
        )
        print(f"peak: 1 device {one:.2f} GB, 50 devices {fifty:.2f} GB, {fifty - one:+.2f} GB")
        race()
