"""What the model would be worth if only some of a communication round's uploads were used."""

import numpy as np
import torch
from torch import Tensor

from ..engines.dense import Dense
from ..engines.threads import spread
from ..federation import Uploads
from .validation import Validate, Worth

_MOST_KEPT = 2**27
"""The first layer's outputs for every upload are kept up to this many numbers (512 MB)."""


class Coalitions:
    """Call it with masks [coalitions, players] for their worths. It evaluates each one's model.

    The players are the devices that uploaded, which are at `rows` in the assignment. A coalition's
    model is w + Σ share·update over its members, so that all of them together give the next global
    model. If `averaged`, the shares are first scaled to sum to 1 within the coalition.
    """

    def __init__(self, uploads: Uploads, validate: Validate, worth: Worth, averaged: bool) -> None:
        parts = list(uploads.chunks())
        rows = np.concatenate([rows for rows, _ in parts])
        self.rows = np.sort(rows)
        self._updates = torch.cat([each for _, each in parts])[np.argsort(rows)]
        self._share, self._parallel = uploads.share[self.rows], uploads.parallel
        self._validate, self._worth, self._averaged = validate, worth, averaged
        if uploads.factors is not None and not averaged:  # as FedNova rescales the updates
            rescaling = self._tensor(uploads.factors[self.rows] / self._share)
            self._updates[:, : uploads.trainable] *= rescaling[:, None]

    def __call__(self, members: np.ndarray) -> np.ndarray:
        weights = self._share * members
        if self._averaged:
            total = weights.sum(axis=1, keepdims=True)
            weights = weights / np.where(total > 0, total, 1)
        return self._worths(self._tensor(weights))

    def _worths(self, weights: Tensor) -> np.ndarray:
        measure = self._validate if self._worth == "accuracy" else self._validate.probability
        worths = spread(lambda each: measure(each @ self._updates), list(weights), self._parallel)
        return np.array(list(worths))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._updates)


class DenseCoalitions(Coalitions):
    """The same for a stack of linear layers, without running the first layer for each coalition.

    That layer's outputs are linear in the weights. So they are worked out once for the global
    model and once for each update, and a coalition's are a weighted sum of those.
    """

    def __init__(self, uploads: Uploads, validate: Validate, worth: Worth, averaged: bool) -> None:
        super().__init__(uploads, validate, worth, averaged)
        validation, layout = validate.validation, validate.validation.learner.layout
        on_cpu = validation.learner.hardware.type == "cpu"
        rows, values = (160, 2**18) if on_cpu else (2**13, 2**26)  # a CPU's should fit its cache

        terms = torch.cat([uploads.start.values[None], self._updates])
        shapes = [each.shape for each in layout.split(uploads.start)[0]]
        pieces = terms.split([shape.numel() for shape in shapes], dim=1)
        self._later = [each.contiguous() for each in pieces[2:]]
        self._widths = [shape[0] for shape in shapes[::2]]
        weight, bias = pieces[0].reshape(-1, shapes[0][1]), pieces[1].reshape(-1, 1)

        def first_layer(x: Tensor) -> Tensor:
            return torch.addmm(bias, weight, x.T).view(len(terms), -1)

        inputs = validation.x.flatten(1).split(rows)
        self._first = list(spread(first_layer, inputs, self._parallel))
        """For each part of the validation set, [1 + players, outputs × rows]."""
        self._labels = validation.y.split(rows)
        self._at_once = max(values // (len(inputs[0]) * max(self._widths)), 1)

    @staticmethod
    def suits(uploads: Uploads, validate: Validate) -> bool:
        """Whether the network is such a stack, and its first layer's outputs fit in memory."""
        learner, rows = validate.validation.learner, len(validate.validation.y)
        if learner.recipe.engine == "reference" or not Dense.suits(learner):
            return False
        width = len(learner.layout.split(uploads.start)[0][0])
        return int(np.count_nonzero(uploads.share)) * width * rows <= _MOST_KEPT

    def _worths(self, weights: Tensor) -> np.ndarray:
        with_start = torch.cat([torch.ones_like(weights[:, :1]), weights], dim=1)
        blocks = spread(self._block, with_start.split(self._at_once), self._parallel)
        return np.concatenate(list(blocks))

    def _block(self, weights: Tensor) -> np.ndarray:
        count = len(weights)
        later = [
            (weights @ each).view(count, self._widths[1 + place // 2], -1)
            for place, each in enumerate(self._later)
        ]
        scores = []
        for first, labels in zip(self._first, self._labels, strict=True):
            signal = (weights @ first).view(count, self._widths[0], -1)
            for weight, bias in zip(later[::2], later[1::2], strict=True):
                signal = torch.baddbmm(bias, weight, signal.relu_())
            scores.append(self._by_row(signal, labels))
        by_row = torch.cat(scores, dim=1).cpu().numpy()
        return (by_row * self._validate.validation.row_weights).sum(axis=1)

    def _by_row(self, logits: Tensor, labels: Tensor) -> Tensor:
        """From [coalitions, classes, rows] to what each row adds to the worth."""
        if self._worth == "accuracy":
            return logits.max(dim=1).indices == labels
        return logits.softmax(dim=1).gather(1, labels.expand(len(logits), 1, -1))[:, 0]


def coalitions(uploads: Uploads, validate: Validate, worth: Worth, averaged: bool) -> Coalitions:
    """The faster of the two that suits the network."""
    kind = DenseCoalitions if DenseCoalitions.suits(uploads, validate) else Coalitions
    return kind(uploads, validate, worth, averaged)
