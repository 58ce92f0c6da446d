"""Language modelling: logits for the token after each position, and their cross-entropy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.arrays import Data
from ..data.samples import Samples
from ..data.targets import NextTokens
from ..data.tokens import IGNORED
from ..errors import require
from ..feed import Forward
from ..losses import Criterion
from ..metrics import Answers, Marking
from ..readout import OutputError, Readout, main_tensor
from ..splitmix import scrambled
from .base import Pooling, Task


@dataclass(frozen=True, kw_only=True)
class TokenReadout(Readout):
    """A network gives [passages, length, vocabulary]. Targets are [passages, length]."""

    mixes_samples: ClassVar[bool] = True  # each token counts alike, so a long passage counts more

    @classmethod
    def _fitting(cls, output: Tensor, x: Tensor, labels: Sequence[Any]) -> Self:
        if output.ndim != 3 or len(output) != len(x) or output.shape[1] < x.shape[1]:
            raise OutputError(
                "for next_token the model must return logits [passages, length, vocabulary], but "
                f"for {list(x.shape)} it gave {list(output.shape)}"
            )
        if output.shape[2] < len(labels):
            raise OutputError(
                f"the model has a vocabulary of {output.shape[2]:,}, but the data has the token "
                f"{len(labels) - 1:,}; use the model's own tokenizer"
            )
        return cls(width=output.shape[2])

    @torch.no_grad()
    def require_honest(self, network: Forward, x: Tensor) -> None:
        """Changing a passage's second half must leave the logits of its first half as they were."""
        x = x[(x >= 0).sum(dim=1).argmax()].repeat(2, 1)
        half = int((x[0] >= 0).sum()) // 2
        x[1, half:] = x[1, half:].where(x[1, half:] < 0, (x[1, half:] == 0).long())
        one, other = self.scores(network, x)[:, :half]
        if (one - other).abs().max() > 1e-5 * one.abs().max():
            raise OutputError(
                "the model's logits depend on later tokens, so it could read off what it is to "
                "predict; next_token needs a causal model, such as AutoModelForCausalLM's GPT-2"
            )

    def with_loss(
        self, criterion: Criterion | None, network: Forward, x: Tensor, labels: Tensor
    ) -> Self:
        fitting = replace(self, criterion=criterion, takes_whole_output=False)
        return fitting.checked(network, x, labels)

    def outputs(self, scores: Tensor, labels: Tensor) -> Tensor:
        """[passages, length, 2]: the log of each target's probability, and the likeliest token."""
        both = torch.stack([self._logs(scores, labels), scores.argmax(dim=2).to(scores.dtype)], 2)
        return functional.pad(both, (0, 0, 0, labels.shape[1] - scores.shape[1]))

    def closeness(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The log of each passage's probability."""
        return self._logs(scores, labels).double().sum(dim=1)

    def _logs(self, scores: Tensor, labels: Tensor) -> Tensor:
        """[passages, length], with 0 where nothing is scored."""
        labels = labels[:, : scores.shape[1]]
        each = functional.cross_entropy(scores.flatten(0, 1), labels.flatten(), reduction="none")
        return -each.view_as(labels)

    def _loss(self, scores: Tensor, labels: Tensor, reduction: str) -> Tensor:
        """A batch with nothing to score has a loss of 0."""
        return -self._logs(scores, labels).sum() / (labels != IGNORED).sum().clamp(min=1)

    def _for_own_loss(self, given: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        is_scored = labels[:, : scores.shape[1]] != IGNORED
        return scores[is_scored], labels[:, : scores.shape[1]][is_scored]

    def _scores(self, output: Any, x: Tensor) -> Tensor:
        """Prompt tuning puts tokens of its own in front."""
        scores = main_tensor(output)
        require(scores.ndim == 3, f"for {list(x.shape)} the model gave {list(scores.shape)}")
        return scores if scores.shape[1] == x.shape[1] else scores[:, -x.shape[1] :]


@dataclass(frozen=True)
class NextToken(Task):
    """A label is 0 for a passage as it is, and else the seed by which it is shuffled."""

    reader: ClassVar = NextTokens()
    readout: ClassVar = TokenReadout
    metrics: ClassVar = ("likelihood", "accuracy")
    defaults: ClassVar = {"loss": "cross_entropy"}
    blind_guess: ClassVar = "the model before any training"
    has_classes: ClassVar = False

    def least_learnt(self, guessing: float) -> float:
        return 1.01 * guessing

    def scored_rows(self, targets: np.ndarray) -> np.ndarray:
        return np.nonzero(targets != IGNORED)[0]

    def answers(self, outputs: np.ndarray, targets: np.ndarray, data: Data) -> Answers:
        scored = outputs[targets != IGNORED].astype(np.float64)
        return Answers(scored, scored[:, 1], targets[targets != IGNORED])

    def guess(self, data: Data, untrained: Callable[[], Answers]) -> Answers:
        return untrained()

    def measured(self, answers: Answers, data: Data) -> tuple[float, ...]:
        return (float(-answers.outputs[:, 0].mean()),)

    def pooling(self, targets: Tensor, metric: Marking) -> Pooling:
        """The likelihood."""
        tokens = max(int((targets != IGNORED).sum()), 1)
        return lambda by_row: (by_row.sum(dim=-1) / tokens).exp()

    def true_labels(self, samples: Samples) -> np.ndarray:
        return np.zeros(len(samples.y_train), dtype=np.int64)

    def careless(self, labels: np.ndarray, keep: Any, samples: Samples, seed: int) -> np.ndarray:
        """The passage is shuffled."""
        random = np.random.default_rng(seed)
        kept = random.random(len(labels)) < keep
        return np.where(kept, labels, random.integers(1, 2**62, len(labels)))

    def labelled(
        self, labels: np.ndarray, data: Data, outputs: np.ndarray
    ) -> dict[str, np.ndarray]:
        x, y, rows = data.x_train.numpy(), data.y_train.numpy(), np.flatnonzero(labels)
        if len(rows):
            x, y = x.copy(), y.copy()
            lots = scrambled((labels[rows, None] + np.arange(x.shape[1])).astype(np.uint64))
            x[rows] = np.take_along_axis(x[rows], np.lexsort((lots, x[rows] < 0)), axis=1)
            y[rows, :-1] = np.where(y[rows, :-1] == IGNORED, IGNORED, x[rows, 1:])
        return {"x_train": x, "y_train": y}
