"""What a detector or a valuation is shown of a communication round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .weights import Weights


@dataclass(frozen=True)
class Uploads:
    """A communication round's updates, before they are averaged.

    >>> def lengths(uploads):
    ...     found = np.zeros(len(uploads.share))
    ...     for rows, updates in uploads.chunks():
    ...         found[rows] = updates.norm(dim=1).cpu()
    ...     return found
    >>> class Moves(federated.Detector):
    ...     def score(self, uploads, validate, random):
    ...         return lengths(uploads)
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> result = sim.run(keys | {"training": training, "detector": Moves()})
    >>> bool(result.agents["score"].max() > 0)
    True
    """

    start: Weights
    """The global weights before this round. The devices started from them, or from their own."""
    share: np.ndarray
    """Each device's averaging weight. They sum to 1, and are 0 for devices with no upload."""
    trainable: int
    """How many leading entries of an update are parameters. The rest are running statistics."""
    chunks: Callable[[], Iterator[tuple[np.ndarray, Tensor]]]
    """A fresh pass over (rows of the assignment, their updates [devices, values])."""
    parallel: bool
    """Whether the network may be evaluated on several threads at once."""
    last_step: Tensor | None = None
    """How the global weights moved in the last communication round. It is 0 before the first."""
    factors: np.ndarray | None = None
    """What each update's parameters are multiplied by in the global step, if not by its share."""
    aggregate: Callable[[np.ndarray], Tensor] | None = None
    """Where the global step is no weighted sum: the step, had only some rows uploaded."""
    own_starts: Callable[[np.ndarray], Weights] | None = None
    """Where each device is handed its own model: those of some rows."""

    def models(self) -> Iterator[tuple[int, Weights]]:
        """Each uploader's row, and the model that it made: its start plus its update."""
        for rows, updates in self.chunks():
            start = self.own_starts(rows) if self.own_starts else self.start
            for row, values in zip(rows.tolist(), start.values + updates, strict=True):
                yield row, Weights(values, start.counters)
