"""The settings of local training, which hold for a whole run."""

from dataclasses import dataclass, field
from typing import Literal

from .algorithms import FedAvg
from .losses import CrossEntropy, Loss
from .metrics import Metric
from .optimizers import SGD, Optimizer


@dataclass(frozen=True)
class Recipe:
    """How every device trains, and how the result is scored."""

    learning_rate: float = 0.1
    batch_size: int = 16
    optimizer: Optimizer = field(default_factory=SGD)
    keep_optimizer_state: bool = False
    """Whether momentum and Adam's moments survive from one communication round to the next."""
    algorithm: FedAvg = field(default_factory=FedAvg)
    engine: Literal["fast", "reference"] = "fast"
    loss: Loss = field(default_factory=CrossEntropy)
    metric: Metric = "accuracy"
