"""From what a network returns to a loss and to answers. Each task has its own kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from .errors import TrainingError, require, users_code
from .feed import Feed, Forward
from .losses import Criterion

Measure = Callable[[Tensor, Tensor], Tensor]
"""From `Readout.scores` and the targets to something of each sample."""

_OUTPUT_KEYS = ("logits", "logit", "out", "output", "scores")


class OutputError(TrainingError):
    """A network takes its inputs, but what it returns does not fit the labels."""


@dataclass(frozen=True, kw_only=True)
class Readout(ABC):
    """How one network is called, and what its output means.

    Where the scores are [samples, width], measures also take [models, width, samples], with
    targets [models, samples].
    """

    mixes_samples: ClassVar[bool] = False
    """Whether a batch's loss is something other than the mean of its samples' losses."""

    width: int
    """How many numbers it gives for each target."""
    feed: Feed = field(default_factory=Feed)
    writes_inputs: bool = False
    """Whether it changes its inputs in place, and so must get a copy of the test set."""
    criterion: Criterion | None = None
    """The user's own loss."""
    takes_whole_output: bool = True
    """Whether that gets all of a tuple or a dictionary, and not only the logits in it."""

    @classmethod
    def of(cls, network: nn.Module, x: Tensor, labels: Sequence[Any], is_masked: bool) -> Self:
        """Find out by trying the network on a batch of two or more, and check that it fits."""
        feed = Feed.of(network, is_masked)
        with users_code(f"the model cannot take samples of shape {tuple(x.shape[1:])}"):
            output = main_tensor(feed(network, copied := feed.trimmed(x).clone()))
        writes = copied._version > 0  # noqa: SLF001  (torch counts the changes in place)
        return replace(cls._fitting(output, copied, labels), feed=feed, writes_inputs=writes)

    @classmethod
    @abstractmethod
    def _fitting(cls, output: Tensor, x: Tensor, labels: Sequence[Any]) -> Self:
        """The readout of a network that gave this output, or an `OutputError`."""

    def require_honest(self, network: Forward, x: Tensor) -> None:
        """Refuse a network in evaluation mode that can read its targets off its inputs."""
        return

    def with_loss(
        self, criterion: Criterion | None, network: Forward, x: Tensor, labels: Tensor
    ) -> Self:
        """This readout with a loss, once that has given gradients on a batch."""
        whole = replace(self, criterion=criterion)
        if criterion is None:
            return whole.checked(network, x, labels)
        try:
            return whole.checked(network, x, labels)
        except TrainingError:
            return replace(whole, takes_whole_output=False).checked(network, x, labels)

    def checked(self, network: Forward, x: Tensor, labels: Tensor) -> Self:
        """Itself, if its loss can be trained on."""
        loss = self.loss(network, x.clone(), labels)
        require(
            isinstance(loss, Tensor) and loss.numel() == 1,
            "the loss must return one number as a tensor, such as the mean over the batch",
        )
        require(loss.requires_grad, "the loss depends on none of the model's trainable parameters")
        with users_code("the gradient of the loss cannot be taken"):
            loss.backward()
        return self

    @property
    def is_plain(self) -> bool:
        """Whether `error` is the gradient of its loss."""
        return False

    def error(self, scores: Tensor, labels: Tensor, part: Tensor, minus_part: Tensor) -> Tensor:
        """Each sample's gradient by its scores [devices, batch, width], times its `part`."""
        raise NotImplementedError

    @abstractmethod
    def outputs(self, scores: Tensor, labels: Tensor) -> Tensor:
        """What `Task.answers` is made from."""

    @abstractmethod
    def closeness(self, scores: Tensor, labels: Tensor) -> Tensor:
        """A smooth measure of each sample, which `Task.pooling` makes a worth of."""

    def tested(self, network: Forward, x: Tensor) -> Tensor:
        """`scores` of inputs that must stay as they are."""
        return self.scores(network, x.clone() if self.writes_inputs else x)

    def scores(self, network: Forward, x: Tensor) -> Tensor:
        """[samples, width], or for passages [samples, length, width]."""
        x = self.feed.trimmed(x)
        return self._scores(self._output(network, x), x)

    def loss(self, network: Forward, x: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
        """The loss of one batch. The `reduction` is torch's, and is not for the user's own loss."""
        x = self.feed.trimmed(x)
        output = self._output(network, x)
        scores = self._scores(output, x)
        if not self.criterion:
            return self._loss(scores, labels, reduction)
        given = main_tensor(output)
        scores, labels = self._for_own_loss(given, scores, labels)
        is_whole = self.takes_whole_output and output is not given
        with users_code("the loss failed"):
            return self.criterion(output if is_whole else scores, labels)

    @abstractmethod
    def _loss(self, scores: Tensor, labels: Tensor, reduction: str) -> Tensor:
        """The task's own."""

    def _for_own_loss(self, given: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """With one output the two have one shape, or a loss could broadcast them in silence."""
        if self.width > 1:
            return scores, labels
        return given, labels.to(given.dtype).reshape(given.shape)

    def _output(self, network: Forward, x: Tensor) -> Any:
        with users_code(f"the model failed on a batch of {len(x)}"):
            return self.feed(network, x)

    def _scores(self, output: Any, x: Tensor) -> Tensor:
        """[samples, width], also where `squeeze()` has dropped the axis of a batch of one."""
        scores, count = main_tensor(output), len(x)
        if scores.shape == (count, self.width):
            return scores
        require(
            scores.numel() == count * self.width and 1 in (count, self.width),
            f"for a batch of {count} the model gave {list(scores.shape)}, in place of "
            f"{[count, self.width]}; does it call squeeze() without naming an axis?",
        )
        return scores.reshape(count, self.width)


def main_tensor(output: Any) -> Tensor:
    """The output itself, the first of a tuple, or the logits of a dictionary or an object."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        keys = list(output) if len(output) == 1 else [key for key in _OUTPUT_KEYS if key in output]
        require(keys, f"the model returns the keys {list(output)}; call one of them 'logits'")
        main = output[keys[0]]
    elif isinstance(output, tuple | list) and output and not hasattr(output, "logits"):
        main = output[0]
    else:
        main = getattr(output, "logits", None)
    if not isinstance(main, Tensor):
        raise TrainingError(
            "the model must return a tensor, a tuple that starts with one, or a dictionary with "
            f"'logits', and not {type(output).__name__}"
        )
    return main
