"""The settings of local training, which hold for a whole run."""

from dataclasses import dataclass, field
from typing import Literal

from .algorithms import Algorithm, FedAvg
from .losses import CrossEntropy, Loss
from .metrics import Accuracy, Marking, Metric, marking_of
from .optimizers import SGD, Optimizer
from .tasks import Classification, Task


@dataclass(frozen=True)
class Recipe:
    """How every device trains, and how the result is scored."""

    learning_rate: float = 0.1
    batch_size: int = 16
    optimizer: Optimizer = field(default_factory=SGD)
    keep_optimizer_state: bool = False
    """Whether momentum and Adam's moments survive from one communication round to the next."""
    algorithm: Algorithm = field(default_factory=FedAvg)
    engine: Literal["fast", "reference"] = "fast"
    loss: Loss = field(default_factory=CrossEntropy)
    metric: Metric = field(default_factory=Accuracy)
    task: Task = field(default_factory=Classification)

    @property
    def marking(self) -> Marking:
        """The metric, be it the user's own, as one that keeps marks."""
        return marking_of(self.metric)

    @property
    def goes_by_recall(self) -> bool:
        """Whether the score is a weighted mean of the classes' accuracies."""
        return self.task.predicts_classes and isinstance(self.marking, Accuracy)
