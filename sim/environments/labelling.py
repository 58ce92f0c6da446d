"""Which labels the training samples have at the moment: the true ones, or spoilt ones."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from ...agents.base import Floats, Integers, Numbers
from ...agents.random_streams import RandomStreams
from ...federated.data.samples import Samples
from ...federated.engines.learner import Learner
from ...federated.matching import Match


@dataclass(frozen=True)
class Labelling:
    """How good some devices' labels are."""

    kept: Numbers
    """From `quality`: the chance that a label is not drawn afresh."""
    right: Numbers
    """From `right_labels`: the chance that it is not replaced by a wrong one."""


class Labeller:
    """The part of a trainer that gives its learner the labels of now. The task spoils them."""

    samples: Samples
    learner: Learner
    match: Match
    shares: dict[int, np.ndarray]
    labels: np.ndarray
    _streams: RandomStreams

    def hold(self, shares: dict[int, np.ndarray], labelling: Labelling) -> None:
        """Give each device its share, with labels as good as its entry says."""
        self.shares = shares
        kept, right = np.ones((2, len(self.samples.y_train)))
        for place, share in enumerate(shares.values()):
            kept[share], right[share] = labelling.kept[place], labelling.right[place]
        self._use_labels(self._spoilt(Labelling(kept, right)))

    def true_part(self, labelling: Labelling) -> Floats:
        """q: the same noise as a chance that a label is true, and else drawn at random."""
        return self.learner.recipe.task.true_part(labelling.kept, labelling.right, self.samples)

    def all_labelled(self, labelling: Labelling) -> AbstractContextManager[None]:
        """Within this, every sample is labelled as by one and the same device."""
        return self._relabelled(self._spoilt(labelling))

    def with_care(self, devices: Integers, care: Floats) -> AbstractContextManager[None]:
        """Within this, each of these devices keeps a label with that chance, and else draws one."""
        if (care == 1).all():
            return nullcontext()
        kept, task = np.ones(len(self.labels)), self.learner.recipe.task
        for device, own in zip(devices.tolist(), np.broadcast_to(care, len(devices)), strict=True):
            kept[self.shares[device]] = own
        seed = self._streams.key("care")
        return self._relabelled(task.careless(self.labels, kept, self.samples, seed))

    @contextmanager
    def _relabelled(self, labels: np.ndarray) -> Iterator[None]:
        before = self.labels, self.learner.data
        self._use_labels(labels)
        try:
            yield
        finally:
            self.labels, self.learner.data = before

    def _spoilt(self, labelling: Labelling) -> np.ndarray:
        task, samples, key = self.learner.recipe.task, self.samples, self._streams.key
        labels = task.careless(task.true_labels(samples), labelling.kept, samples, key("labels"))
        return task.wrong(labels, labelling.right, samples, key("wrong labels"))

    def _use_labels(self, labels: np.ndarray) -> None:
        self.labels, learner = labels, self.learner
        arrays = learner.recipe.task.labelled(labels, self.match.data, self.match.outputs)
        learner.data = replace(learner.data, **{it: learner.send(arrays[it]) for it in arrays})
