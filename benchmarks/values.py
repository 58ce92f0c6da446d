"""Time valuation: our fast path against evaluating each coalition's model, and a whole training.

    python benchmarks/values.py

It needs MNIST. The contestants take turns, and must find the same worths.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
from fedmarket.federated import Uploads
from fedmarket.federated.assignment import Assignment
from fedmarket.federated.data.datasets import load_data
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.engines.threads import one_thread_each
from fedmarket.federated.federation import Federation
from fedmarket.federated.models import MLP
from fedmarket.federated.recipe import Recipe
from fedmarket.federated.scoring.coalitions import Coalitions, DenseCoalitions
from fedmarket.federated.scoring.shapley import arrival_gains
from fedmarket.federated.scoring.validation import Validate, Validation
from fedmarket.federated.valuations import Shapley
from fedmarket.federated.watchers import Appraisal

DEVICES, REPEATS = 16, 3


def federation_on(dataset: str, samples: int, validation: int) -> tuple[Federation, Validation]:
    learner = Learner(MLP(), load_data(dataset), Recipe())
    shares = np.split(validation + np.arange(DEVICES * samples), DEVICES)
    federation = Federation(learner, Assignment.of(shares, 5), 20, 0)
    return federation, Validation(learner, np.arange(validation))


def timed(work: Callable[..., object], *arguments: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def per_coalition(orders: int) -> None:
    """Each contestant's time includes what it sets up for a communication round."""
    (federation, validation), seen = federation_on("mnist", 500, 5000), []
    federation.communicate(seen.append)
    places = np.random.default_rng(0).permuted(np.tile(np.arange(DEVICES), (orders, 1)), axis=1)

    def gains(kind: type[Coalitions]) -> np.ndarray:
        game = kind(seen[0], Validate(validation, seen[0].start), "probability", False)
        return arrival_gains(game, places)

    turns = [[timed(gains, kind) for kind in (Coalitions, DenseCoalitions)] for _ in range(REPEATS)]
    np.testing.assert_allclose(turns[0][0][1], turns[0][1][1], atol=1e-6)
    plain, fast = (statistics.median(turn[place][0] for turn in turns) for place in (0, 1))
    count = orders * (DEVICES - 1) + 2
    print(
        f"MNIST, {count:,} coalitions: {1e3 * fast / count:.2f} ms each, against "
        f"{1e3 * plain / count:.2f} ms: {plain / fast:.1f}×"
    )


def quickstart() -> float:
    """Its devices at their capacity: the time spent valuing, in all 20 communication rounds."""
    federation, validation = federation_on("digits", 80, 143)
    appraisal, times = Appraisal(Shapley(), DEVICES, validation, 0), []

    def observe(uploads: Uploads) -> None:
        times.append(timed(appraisal.observe, uploads)[0])

    while federation.round < federation.rounds:
        federation.communicate(observe)
    return sum(times)


if __name__ == "__main__":
    with one_thread_each():
        per_coalition(16)  # the fewest orders that a valuation samples
        per_coalition(64)
        print(f"The quickstart: {statistics.median(quickstart() for _ in range(REPEATS)):.2f} s")
