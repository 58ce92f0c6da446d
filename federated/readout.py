"""From what a network returns to predictions and a loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .errors import TrainingError, require, some_of, users_code
from .losses import Criterion

Forward = Callable[[Tensor], Any]
"""A network, or anything that is called like one."""
Measure = Callable[[Forward, Tensor, Tensor], Tensor]
"""From a network, samples and their labels to a number for each sample."""

_OUTPUT_KEYS = ("logits", "logit", "out", "output", "scores")
_SQUASHING = ("Sigmoid", "Softmax")
_UNBOUNDED = ("Log", "torch::autograd::AccumulateGrad")
"""Autograd's names of the steps that make a probability, and of those that end a search for one."""


class OutputError(TrainingError):
    """A network takes its inputs, but what it returns does not fit the labels."""


@dataclass(frozen=True)
class Readout:
    """A network gives a logit for each class, or one number for the second of two classes."""

    width: int
    """How many numbers it gives for each sample."""
    writes_inputs: bool = False
    """Whether it changes its inputs in place, and so must get a copy of the test set."""
    is_probability: bool = False
    """Whether the numbers have been through a sigmoid or a softmax."""
    cut: float = 0.0
    """Above this, a single number means the second class."""
    is_signed: bool = False
    """Whether the user's labels are −1 and 1, which their loss then gets for a single number."""
    criterion: Criterion | None = None
    """The user's own loss."""
    takes_whole_output: bool = True
    """Whether that gets all of a tuple or a dictionary, and not only the logits in it."""

    @classmethod
    def of(cls, network: Forward, x: Tensor, labels: Sequence[Any]) -> "Readout":
        """Find out by trying the network on a batch of two or more, and check that it fits."""
        with users_code(f"the model cannot take samples of shape {tuple(x.shape[1:])}"):
            output = _main_tensor(network(copied := x.clone()))
        writes = copied._version > 0  # noqa: SLF001  (torch counts the changes in place)
        shape, classes = tuple(output.shape), len(labels)
        is_single = classes == 2 and shape in ((len(x),), (len(x), 1))
        if not (is_single or (len(shape) == 2 and shape[0] == len(x) and shape[1] >= classes)):
            has = f"it has {shape[1]} outputs: " if shape[:-1] == (len(x),) else ""
            raise OutputError(
                f"the model must return a tensor [samples, {classes}], with one logit for each of "
                f"the {classes} labels {some_of(labels)}, but {has}for {len(x)} samples it gave "
                f"{list(shape)}"
            )
        is_probability = _is_probability(output)
        if not is_single:
            return cls(shape[1], writes, is_probability)
        cut, is_signed = 0.5 if is_probability else 0.0, tuple(labels) == (-1, 1)
        return cls(1, writes, is_probability, cut, is_signed)

    def with_loss(
        self, criterion: Criterion | None, network: Forward, x: Tensor, labels: Tensor
    ) -> "Readout":
        """This readout with a loss, once that has given gradients on a batch."""
        whole = replace(self, criterion=criterion)
        if criterion is None:
            return whole.checked(network, x, labels)
        try:
            fitting = whole.checked(network, x, labels)
        except TrainingError:
            fitting = replace(whole, takes_whole_output=False).checked(network, x, labels)
        return fitting.with_cut_of_loss() if self.width == 1 else fitting

    def with_cut_of_loss(self) -> "Readout":
        """A squared error on one output puts the classes at 0 and 1, and so the cut halfway."""

        def is_neutral(value: float) -> bool:
            output = torch.full((2, 1), value)
            first, second = (
                self.loss(lambda _: output, output, torch.full((2,), y)) for y in (0, 1)
            )
            return bool(torch.isclose(first, second))

        try:
            is_halfway, is_blind = is_neutral(0.5), is_neutral(0.25)
        except TrainingError:  # it needs the rest of the model's output
            return self
        require(not is_blind, "with one output, this loss is the same for both labels")
        return replace(self, cut=0.5) if is_halfway else self

    def checked(self, network: Forward, x: Tensor, labels: Tensor) -> "Readout":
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
        """Whether the loss is the cross-entropy of one logit for each class."""
        return self.width > 1 and self.criterion is None

    def predict(self, network: Forward, x: Tensor) -> Tensor:
        """Each sample's class."""
        scores = self._tested(network, x)
        if self.width > 1:
            return scores.argmax(dim=1)
        return (scores[:, 0] > self.cut).long()

    def is_right(self, network: Forward, x: Tensor, labels: Tensor) -> Tensor:
        """Whether each sample gets its own class."""
        return self.predict(network, x) == labels

    def chance_right(self, network: Forward, x: Tensor, labels: Tensor) -> Tensor:
        """The probability that the network gives to each sample's own class."""
        scores = self._tested(network, x)
        if self.width == 1:
            second = scores[:, 0].clamp(0, 1) if self.cut else scores[:, 0].sigmoid()
            return second.where(labels == 1, 1 - second)
        chances = functional.normalize(scores, p=1) if self.is_probability else scores.softmax(1)
        return chances.gather(1, labels[:, None])[:, 0]

    def _tested(self, network: Forward, x: Tensor) -> Tensor:
        return self.scores(network, x.clone() if self.writes_inputs else x)

    def scores(self, network: Forward, x: Tensor) -> Tensor:
        """[samples, width]."""
        return self._scores(self._output(network, x), len(x))

    def loss(self, network: Forward, x: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
        """The loss of one batch. The `reduction` is torch's, and is not for the user's own loss."""
        output = self._output(network, x)
        scores = self._scores(output, len(x))
        if self.width == 1:
            labels = labels.to(scores.dtype)[:, None]
        if self.criterion:
            return self._own_loss(self.criterion, output, scores, labels)
        if self.width > 1:
            return functional.cross_entropy(scores, labels, reduction=reduction)
        if self.is_probability:  # torch raises on NaN here, but divergence is found in the weights
            scores = scores.nan_to_num(0.5)
            return functional.binary_cross_entropy(scores, labels, reduction=reduction)
        return functional.binary_cross_entropy_with_logits(scores, labels, reduction=reduction)

    def _own_loss(
        self, criterion: Criterion, output: Any, scores: Tensor, labels: Tensor
    ) -> Tensor:
        given = _main_tensor(output)
        if self.width == 1:  # the two have one shape, or a loss could broadcast them in silence
            scores, labels = given, labels.reshape(given.shape)
            labels = 2 * labels - 1 if self.is_signed else labels
        is_whole = self.takes_whole_output and output is not given
        with users_code("the loss failed"):
            return criterion(output if is_whole else scores, labels)

    def _output(self, network: Forward, x: Tensor) -> Any:
        with users_code(f"the model failed on a batch of {len(x)}"):
            return network(x)

    def _scores(self, output: Any, count: int) -> Tensor:
        """[samples, width], also where `squeeze()` has dropped the axis of a batch of one."""
        scores = _main_tensor(output)
        if scores.shape == (count, self.width):
            return scores
        require(
            scores.numel() == count * self.width and 1 in (count, self.width),
            f"for a batch of {count} the model gave {list(scores.shape)}, in place of "
            f"{[count, self.width]}; does it call squeeze() without naming an axis?",
        )
        return scores.reshape(count, self.width)


def _main_tensor(output: Any) -> Tensor:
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


def _is_probability(output: Tensor) -> bool:
    """Whether all that is learnt goes through a sigmoid or a softmax on its way out."""
    waiting, seen = [output.grad_fn], set()
    while waiting:
        step = waiting.pop()
        if step is None or step in seen or step.name().startswith(_SQUASHING):
            continue
        if step.name().startswith(_UNBOUNDED):
            return False
        seen.add(step)
        waiting += [earlier for earlier, _ in step.next_functions]
    return bool(((output >= 0) & (output <= 1)).all())
