"""Trying a user's model on a few samples, to see what it takes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .data.arrays import Form
from .data.samples import Samples
from .errors import TrainingError
from .models import build
from .readout import OutputError
from .tasks import Task

_BATCH = 32
_EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.RNNBase, *_EMBEDDINGS)


class Probe:
    """A model with inputs in one form. Making one fails if the two do not fit."""

    def __init__(self, model: Any, samples: Samples, form: Form, task: Task) -> None:
        self.form, self._samples = form, samples
        rows = np.random.default_rng(0).permutation(len(samples.y_train))[: 2 * _BATCH]
        rows = np.resize(rows, max(len(rows), 3))
        if is_masked := samples.kind == "tokens":  # the longest passage may be too long for it
            rows[0] = (samples.x_train >= 0).sum(axis=1).argmax()
        self._x = form.tensor(samples.x_train[rows], form.scaling(samples))
        network = build(model, tuple(self._x.shape[1:]), len(samples.outputs))
        self._network = network.to(torch.float32).eval()
        # With one size of batch only, another axis of that size could pass for the batch's.
        for size in (2, 3):
            x = self._x[:size]
            self._readout = task.readout.of(self._network, x, samples.outputs, is_masked)
        self._readout.require_honest(self._network, self._x)

    @classmethod
    def first_to_fit(
        cls, model: Any, samples: Samples, forms: Iterable[Form], task: Task
    ) -> "Probe":
        """If none does, the error says what went wrong in each shape."""
        faults: dict[bool, TrainingError] = {}
        for form in forms:
            try:
                return cls(model, samples, form, task)
            except TrainingError as error:
                # Most models refuse integers. That is no news, unless one was looked up in vain.
                is_news = isinstance(error, OutputError) or isinstance(error.__cause__, IndexError)
                if is_news or form.integers is None or samples.kind == "tokens":
                    faults.setdefault(form.usual, error)
        ran = [each for each in faults.values() if isinstance(each, OutputError)]
        raise TrainingError("\n  Also, ".join(dict.fromkeys(map(str, ran[:1] or faults.values()))))

    @property
    def has_an_output_for_each_label(self) -> bool:
        """Whether the labels are whole numbers that can be places among the model's outputs."""
        labels, width = self._samples.labels, self._readout.width
        return all(type(each) in (int, float) and each in range(width) for each in labels)

    @cached_property
    def takes_whole_numbers(self) -> bool:
        """Whether it looks its inputs up, refuses fractions, or rounds them away."""
        if self._samples.kind == "tokens":
            return True
        one, other = self._x.split(min(len(self._x) // 2, _BATCH))[:2]
        if not _same(self._seen_by(_EMBEDDINGS, one), self._seen_by(_EMBEDDINGS, other)):
            return True  # unlike an embedding of positions, which gets the same in every batch
        try:
            shifted = self._seen_by(_WEIGHTED, one + 0.25)
        except TrainingError:
            return True
        first, another = (self._seen_by(_WEIGHTED, each) for each in (one, other))
        is_lost_in_float32 = one.double().abs().max() > 2**20
        return _same(first, shifted) and not _same(first, another) and not is_lost_in_float32

    def _seen_by(self, kinds: tuple[type, ...], batch: Tensor) -> list[Tensor]:
        """What the first layer of these kinds is called with, or of embeddings, each."""
        seen: list[Tensor] = []

        def note(_: nn.Module, given: tuple[Any, ...]) -> None:
            if not seen or kinds is _EMBEDDINGS:  # all of a deep network's would be large
                seen.extend(each.double() for each in given if isinstance(each, Tensor))

        layers = (each for each in self._network.modules() if isinstance(each, kinds))
        hooks = [each.register_forward_pre_hook(note) for each in layers]
        try:
            with torch.no_grad():
                self._readout.tested(self._network, batch)
        finally:
            for hook in hooks:
                hook.remove()
        return seen


def _same(first: list[Tensor], second: list[Tensor]) -> bool:
    return len(first) == len(second) and all(map(torch.equal, first, second))
