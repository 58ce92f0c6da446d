"""Trying a user's model on a few samples, to see what it takes and what it already knows."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .data.arrays import Form
from .data.samples import Samples
from .errors import TrainingError
from .frozen import has_been_trained_or_frozen
from .metrics import score
from .models import build
from .readout import Readout

_SAMPLES_TRIED = 256
_BATCH = 32
_EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
_LINEAR = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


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
            self._readout = Readout.of(self._network, self._x[:size], len(samples.labels))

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

    @cached_property
    def looks_inputs_up(self) -> bool:
        """Whether what an embedding gets depends on the sample, as a position does not."""
        seen: list[Any] = []
        embeddings = (each for each in self._network.modules() if isinstance(each, _EMBEDDINGS))
        hooks = [
            each.register_forward_pre_hook(lambda _, given: seen.extend(x.tolist() for x in given))
            for each in embeddings
        ]
        size, passes = min(len(self._x) // 2, _BATCH), []
        for batch in (self._x[:size], self._x[size : 2 * size]) if hooks else ():
            self._readout.predict(self._network, batch)
            passes.append(seen.copy())
            seen.clear()
        for hook in hooks:
            hook.remove()
        return bool(passes) and passes[0] != passes[1]

    @property
    def has_an_output_for_each_label(self) -> bool:
        """Whether the labels are whole numbers that can be places among the model's outputs."""
        labels, width = self._samples.labels, self._readout.width
        return all(type(each) in (int, float) and each in range(width) for each in labels)

    @property
    def is_built_on_a_trained_one(self) -> bool:
        """Whether it has loaded layers that are frozen, have seen batches, or got a new head."""
        has_history = self._has_new_head or has_been_trained_or_frozen(self._network)
        return self._has_loaded_layers and has_history

    @cached_property
    def beats_guessing(self) -> bool:
        """Whether loaded weights do so by more than luck, in the mean over the classes."""
        if not self._has_loaded_layers or self._has_new_head:
            return False
        with torch.no_grad():
            each = [self._readout.predict(self._network, x) for x in self._x.split(_BATCH)]
        is_right = (torch.cat(each) == self._targets).numpy()
        counts = np.bincount(self._classes)
        reached = score("balanced_accuracy", np.bincount(self._classes, is_right), counts)
        counts = counts[counts > 0]
        chance = 1 / len(counts)
        standard_error = np.sqrt(chance * (1 - chance) * (1 / counts).sum()) * chance
        return reached > chance + max(3 * standard_error, 0.1 * (1 - chance))

    @cached_property
    def loss(self) -> float:
        """The cross-entropy, as the model stands."""
        batches = zip(self._x.split(_BATCH), self._targets.split(_BATCH), strict=True)
        with torch.no_grad():
            return float(np.mean([self._readout.loss(self._network, *each) for each in batches]))

    @property
    def _has_new_head(self) -> bool:
        """Whether its last layer is drawn afresh each time that it is built."""
        return bool(self._twins) and not torch.equal(*(each.weight for each in self._twins[-1]))

    @cached_property
    def _has_loaded_layers(self) -> bool:
        """Whether some layer was given its weights, and did not draw them at random."""
        same = (one for one, two in self._twins if torch.equal(one.weight, two.weight))
        return not all(map(_looks_fresh, same))

    @cached_property
    def _twins(self) -> list[tuple[Any, Any]]:
        """Each layer with weights that vary, and the same layer in a second build."""
        other = self._built()
        self._readout.predict(other, self._x[:2])  # lazy layers draw their weights now
        pairs = zip(_weighted(self._network), _weighted(other), strict=False)
        return [(one, two) for one, two in pairs if one.weight.min() < one.weight.max()]

    @cached_property
    def _targets(self) -> Tensor:
        if self.has_an_output_for_each_label:
            return torch.tensor(self._samples.labels, dtype=torch.int64)[self._classes]
        return torch.from_numpy(self._classes)

    def _built(self) -> nn.Module:
        network = build(self._model, tuple(self._x.shape[1:]), len(self._samples.labels))
        return copy.deepcopy(network).to("cpu", torch.float32).eval()


def _weighted(network: nn.Module) -> list[Any]:
    layers = (each for each in network.modules() if isinstance(each, _LINEAR + _EMBEDDINGS))
    return [each for each in layers if not nn.parameter.is_lazy(each.weight)]


def _looks_fresh(layer: Any) -> bool:
    """torch draws a linear layer's weights uniformly, up to one over the root of its inputs.

    Training soon takes some beyond that, or makes them uneven. This is the Kolmogorov–Smirnov test
    of that, at the 1% level.
    """
    if not isinstance(layer, _LINEAR):
        return False
    weight = layer.weight.detach()
    sizes = (weight.abs().flatten() * weight[0].numel() ** 0.5).sort().values
    even = (torch.arange(len(sizes)) + 0.5) / len(sizes)
    return bool(sizes[-1] <= 1 + 1e-6 and (sizes - even).abs().max() < 1.63 / len(sizes) ** 0.5)
