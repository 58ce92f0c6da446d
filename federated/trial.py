"""Trying a user's model on a few samples, to see what it takes and what it already knows."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .data.arrays import Form
from .data.samples import Samples
from .errors import TrainingError
from .loaded import EMBEDDINGS, WEIGHTED, TwoBuilds, redrawn
from .metrics import score
from .models import build
from .readout import Readout

_SAMPLES_TRIED = 256
_BATCH = 32
_RIVALS = 100
_SIZES_WITH_RIVALS = range(30, 200_000)
"""With fewer parameters, luck does as well as training. With more, the rivals take too long."""


class Trial:
    """A model with inputs in one form. Making one fails if the two do not fit."""

    def __init__(self, model: Any, samples: Samples, form: Form) -> None:
        self.form, self._model, self._samples = form, model, samples
        rows = np.random.default_rng(0).permutation(len(samples.y_train))[:_SAMPLES_TRIED]
        rows = np.resize(rows, max(len(rows), 3))
        self._x = form.tensor(samples.x_train[rows], form.scaling(samples))
        self._classes = samples.y_train[rows]
        self._network = self._built()
        # With one size of batch only, another axis of that size could pass for the batch's.
        for size in (2, 3):
            self._readout = Readout.of(self._network, self._x[:size], samples.labels)

    @classmethod
    def first_to_fit(cls, model: Any, samples: Samples, forms: Iterable[Form]) -> "Trial":
        """If none does, the error says what went wrong in each shape."""
        faults: dict[bool, str] = {}
        for form in forms:
            try:
                return cls(model, samples, form)
            except TrainingError as error:
                # Most models refuse integers. That is no news, unless one was looked up in vain.
                if form.integers is None or isinstance(error.__cause__, IndexError):
                    faults.setdefault(form.usual, str(error))
        raise TrainingError("\n  Also, ".join(dict.fromkeys(faults.values())))

    @property
    def has_an_output_for_each_label(self) -> bool:
        """Whether the labels are whole numbers that can be places among the model's outputs."""
        labels, width = self._samples.labels, self._readout.width
        return all(type(each) in (int, float) and each in range(width) for each in labels)

    @cached_property
    def takes_whole_numbers(self) -> bool:
        """Whether it looks its inputs up, refuses fractions, or rounds them away."""
        one, other = self._x.split(min(len(self._x) // 2, _BATCH))[:2]
        if not _same(self._seen_by(EMBEDDINGS, one), self._seen_by(EMBEDDINGS, other)):
            return True  # unlike an embedding of positions, which gets the same in every batch
        try:
            shifted = self._seen_by(WEIGHTED, one + 0.25)
        except TrainingError:
            return True
        first, another = (self._seen_by(WEIGHTED, each) for each in (one, other))
        is_lost_in_float32 = one.double().abs().max() > 2**20
        return _same(first, shifted) and not _same(first, another) and not is_lost_in_float32

    @property
    def shrinks_bytes(self) -> bool:
        """Whether the inputs are bytes, and the model divides them by about 255 itself."""
        batch = self._x[:_BATCH]
        if self._samples.x_train.dtype != np.uint8 or self._samples.kind != "arrays":
            return False
        first = self._seen_by(WEIGHTED, batch)[:1]
        return any(each.abs().max() * 10 < batch.max() for each in first)

    @property
    def is_built_on_a_trained_one(self) -> bool:
        """Whether it has loaded layers that are frozen, have seen batches, or got a new head."""
        builds = self._builds
        return builds.has_loaded_layers and (builds.has_new_head or builds.has_history)

    @cached_property
    def beats_guessing(self) -> bool:
        """Whether loaded weights do so, in the mean over the classes, and not by luck."""
        if not self._builds.has_loaded_layers or self._builds.has_new_head:
            return False
        with torch.no_grad():
            each = [self._readout.predict(self._network, x) for x in self._x.split(_BATCH)]
        is_right = (torch.cat(each) == self._targets).numpy()
        counts = np.bincount(self._classes)
        reached = score("balanced_accuracy", np.bincount(self._classes, is_right), counts)
        counts = counts[counts > 0]
        chance = 1 / len(counts)
        standard_error = np.sqrt(chance * (1 - chance) * (1 / counts).sum()) * chance
        is_better = reached > chance + max(3 * standard_error, 0.1 * (1 - chance))
        return is_better and not self._may_be_lucky()

    @cached_property
    def loss(self) -> float:
        """The cross-entropy, as the model stands."""
        return self._loss_of(self._network)

    def _may_be_lucky(self) -> bool:
        """Random weights often part two clusters, so see whether some do about as well."""
        size = sum(each.numel() for each in self._network.parameters())
        rivals = redrawn(self._network, _RIVALS if size in _SIZES_WITH_RIVALS else 0)
        return any(self._loss_of(rival) <= 1.2 * self.loss for rival in rivals)

    def _loss_of(self, network: nn.Module) -> float:
        batches = zip(self._x.clone().split(_BATCH), self._targets.split(_BATCH), strict=True)
        with torch.no_grad():
            return float(np.mean([float(self._readout.loss(network, *each)) for each in batches]))

    def _seen_by(self, kinds: tuple[type, ...], batch: Tensor) -> list[Tensor]:
        """What the first layer of these kinds is called with, or of embeddings, each."""
        seen: list[Tensor] = []

        def note(_: nn.Module, given: tuple[Any, ...]) -> None:
            if not seen or kinds is EMBEDDINGS:  # all of a deep network's would be large
                seen.extend(each.double() for each in given if isinstance(each, Tensor))

        layers = (each for each in self._network.modules() if isinstance(each, kinds))
        hooks = [each.register_forward_pre_hook(note) for each in layers]
        try:
            with torch.no_grad():
                self._readout.predict(self._network, batch)
        finally:
            for hook in hooks:
                hook.remove()
        return seen

    @cached_property
    def _builds(self) -> TwoBuilds:
        other = self._built()
        self._readout.predict(other, self._x[:2])  # lazy layers draw their weights now
        return TwoBuilds(self._network, other)

    @cached_property
    def _targets(self) -> Tensor:
        if self.has_an_output_for_each_label:
            return torch.tensor(self._samples.labels, dtype=torch.int64)[self._classes]
        return torch.from_numpy(self._classes)

    def _built(self) -> nn.Module:
        network = build(self._model, tuple(self._x.shape[1:]), len(self._samples.labels))
        return network.to("cpu", torch.float32).eval()


def _same(first: list[Tensor], second: list[Tensor]) -> bool:
    return len(first) == len(second) and all(map(torch.equal, first, second))
