"""What the model would be worth if only some of a communication round's uploads were used."""

import numpy as np
import torch
from torch import Tensor

from ..engines import Dense, Mapped, best_engine
from ..engines.agreement import holds
from ..engines.threads import spread
from ..uploads import Uploads
from ..weights import Weights
from .shapley import Worth
from .validation import Validate

ORDERS_AHEAD = 256
"""A GPU is asked about so many orders of arrival at once, which by default is all of them."""


def without_rounding(values: np.ndarray) -> np.ndarray:
    """Equal worths can differ in their last bit, which must not earn a pot, or a flag."""
    return np.where(np.abs(values) < 1e-12, 0.0, values)


class Coalitions:
    """Call it with masks [coalitions, players] for their worths. It evaluates each one's model.

    The players are the devices that uploaded, which are at `rows` in the assignment. A coalition's
    model is w + Σ share·update over its members, so that all of them together give the next global
    model. If `averaged`, the shares are first scaled to sum to 1 within the coalition. Where the
    algorithm has its own `aggregate`, that stands for the coalition's mean update.
    """

    def __init__(self, uploads: Uploads, validate: Validate, worth: Worth, averaged: bool) -> None:
        self._learner = learner = validate.validation.learner
        self.rows, start = np.flatnonzero(uploads.share), uploads.start.values
        learner.budget.require_room(len(self.rows) * len(start), "the uploads to be compared")
        self._updates = start.new_empty(len(self.rows), len(start))
        for rows, updates in uploads.chunks():
            self._updates.index_copy_(0, learner.send(self.rows.searchsorted(rows)), updates)
        self._measure, self._pooled = validate.validation.worth(worth)
        self.orders_ahead = 0 if learner.hardware.type == "cpu" else ORDERS_AHEAD
        self._share, self._parallel = uploads.share[self.rows], uploads.parallel
        self._validate, self._averaged = validate, averaged
        self._aggregate, self._trainable = uploads.aggregate, uploads.trainable
        if uploads.factors is not None and not averaged:  # as FedNova rescales the updates
            rescaling = self._tensor(uploads.factors[self.rows] / self._share)
            self._updates[:, : uploads.trainable] *= rescaling[:, None]

    def __call__(self, members: np.ndarray) -> np.ndarray:
        weights = self._share * members
        if self._averaged:
            total = weights.sum(axis=1, keepdims=True)
            weights = weights / np.where(total > 0, total, 1)
        return self._worths(self._tensor(weights)).cpu().numpy()

    def _worths(self, weights: Tensor) -> Tensor:
        validation, start = self._validate.validation, self._validate.start

        def worth(own: Tensor) -> Tensor:
            model = Weights(start.values + self._steps(own), start.counters)
            by_row = self._learner.by_row(model, validation.x, validation.y, self._measure)
            return self._pooled(by_row[None])

        parallel = self._parallel and not self._aggregate  # a user's hook need not be thread-safe
        return torch.cat(list(spread(worth, list(weights), parallel)))

    def _steps(self, weights: Tensor) -> Tensor:
        """From the members' weights [..., players] to their coalitions' steps."""
        steps = weights @ self._updates
        if self._aggregate:
            for own, step in zip(
                weights.cpu().view(-1, len(self.rows)).numpy(),
                steps.view(-1, steps.shape[-1]),
                strict=True,
            ):
                if own.any():
                    step[: self._trainable] = float(own.sum()) * self._aggregate(self.rows[own > 0])
        return steps

    def _tensor(self, values: np.ndarray) -> Tensor:
        return self._learner.send(values).to(self._updates.dtype)


class MappedCoalitions(Coalitions):
    """Scores a block of coalitions at a time, through `torch.vmap`: the way for a GPU."""

    def agrees(self) -> bool:
        """Whether two coalitions get the worths that their models have, one at a time."""

        def compare() -> bool:
            weights = self._tensor(np.outer([0, 1], self._share))
            ours, plain = self._worths(weights), super(MappedCoalitions, self)._worths(weights)
            return torch.allclose(ours, plain, atol=1e-3, equal_nan=True)

        return self._learner.is_built_in or self._learner.once(type(self), lambda: holds(compare))

    def _worths(self, weights: Tensor) -> Tensor:
        learner, validation, start = self._learner, self._validate.validation, self._validate.start
        rows = int(np.clip(learner.budget.piece // learner.activations, 1, len(validation.y)))
        at_once = max(learner.budget.piece // (rows * learner.activations + len(start.values)), 1)
        parts = list(zip(validation.x.split(rows), validation.y.split(rows), strict=True))

        def by_row(values: Tensor) -> Tensor:
            tensors = learner.layout.typed(Weights(values, start.counters.clone()))
            forward = learner.layout.calling(network, tensors)
            return torch.cat(
                [self._measure(learner.readout.tested(forward, x), y) for x, y in parts]
            )

        with learner.replica(start) as network, learner.seeded(network, 0), torch.no_grad():
            network.eval()
            each = torch.vmap(by_row, randomness="same")
            models = (start.values + self._steps(block) for block in weights.split(at_once))
            return torch.cat([self._pooled(each(block)) for block in models])


class DenseCoalitions(Coalitions):
    """Scores coalitions of a stack of linear layers, running the first layer once for all.

    That layer's outputs are linear in the weights. So they are worked out once for the global
    model and once for each update, and a coalition's are a weighted sum of those.
    """

    def __init__(self, uploads: Uploads, validate: Validate, worth: Worth, averaged: bool) -> None:
        super().__init__(uploads, validate, worth, averaged)
        validation, layout = validate.validation, validate.validation.learner.layout
        on_cpu = validation.learner.hardware.type == "cpu"
        rows, values = (160, 2**18) if on_cpu else (2**13, self._learner.budget.piece)

        terms = torch.cat([uploads.start.values[None], self._updates])
        shapes = layout.parameter_shapes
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
        later = 0 if on_cpu else terms.shape[1] + 2 * len(validation.y)  # a CPU's cache comes first
        self._at_once = max(values // (len(inputs[0]) * max(self._widths) + later), 1)

    @staticmethod
    def suits(uploads: Uploads, validate: Validate) -> bool:
        """Whether the network is such a stack, and its first layer's outputs fit in memory."""
        learner, rows = validate.validation.learner, len(validate.validation.y)
        if uploads.aggregate or best_engine(learner) is not Dense:
            return False
        width = learner.layout.parameter_shapes[0][0]
        each = width * rows + 2 * len(uploads.start.values) * (learner.hardware.type != "cpu")
        return int(np.count_nonzero(uploads.share)) * each <= 2 * learner.budget.kept

    def _worths(self, weights: Tensor) -> Tensor:
        with_start = torch.cat([torch.ones_like(weights[:, :1]), weights], dim=1)
        blocks = spread(self._block, with_start.split(self._at_once), self._parallel)
        return torch.cat(list(blocks))

    def _block(self, weights: Tensor) -> Tensor:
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
            scores.append(self._measure(signal, labels.expand(count, -1)))
        return self._pooled(torch.cat(scores, dim=1))


def coalitions(uploads: Uploads, validate: Validate, worth: Worth, averaged: bool) -> Coalitions:
    """The fastest kind that suits the network and the hardware."""
    learner = validate.validation.learner
    if DenseCoalitions.suits(uploads, validate):
        return DenseCoalitions(uploads, validate, worth, averaged)
    may_map = issubclass(best_engine(learner), Dense | Mapped) and Mapped.suits(learner)
    if may_map and (mapped := MappedCoalitions(uploads, validate, worth, averaged)).agrees():
        return mapped
    return Coalitions(uploads, validate, worth, averaged)
