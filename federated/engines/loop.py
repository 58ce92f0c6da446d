"""One device at a time on a reused network. It runs any model, and is best for CPU convolutions."""

from collections.abc import Sequence

from torch import Tensor, nn

from .base import Engine, Job, Updates
from .by_sample import at_once, gradients_of, one_by_one
from .learner import Learner
from .stepper import Stepper


class Loop(Engine):
    """Each core trains its own device."""

    channels_last = False

    def train(self, job: Job) -> Updates:
        learner, data, layout = self.learner, self.learner.data, self.learner.layout
        indices = learner.send(job.indices()[:, 0])
        replica = learner.replica(job.start, self.channels_last)
        with replica as network, learner.seeded(network, job.seeds[0]):
            learner.in_training(network)
            parameters = layout.parameters_of(network)
            stepper = Stepper(learner, job, [each.detach()[None] for each in parameters])
            for padded, length in zip(indices, job.lengths()[:, 0], strict=True):
                batch = padded[:length]
                x, labels = data.x_train.index_select(0, batch), data.y_train.index_select(0, batch)
                gradients = self._gradients(job, network, parameters, x, labels)
                stepper.step([each[None] for each in gradients])
            trained = layout.read(network)
        update, counters = job.change_to(trained, layout.trainable)
        return Updates([update], counters, stepper.states())

    def _gradients(
        self, job: Job, network: nn.Module, parameters: list[Tensor], x: Tensor, labels: Tensor
    ) -> Sequence[Tensor]:
        return gradients_of(self.learner.readout.loss(network, x, labels), parameters)


class ChannelsLastLoop(Loop):
    """Convolutions are faster in this memory format, but a model that calls `view` breaks."""

    channels_last = True

    @staticmethod
    def suits(learner: Learner) -> bool:
        return learner.has_convolutions and not learner.is_built_in  # those always have it


class PrivateLoop(Loop):
    """`Loop` for DP-SGD, one sample at a time."""

    _by_sample = staticmethod(one_by_one)

    def _gradients(
        self, job: Job, network: nn.Module, parameters: list[Tensor], x: Tensor, labels: Tensor
    ) -> Sequence[Tensor]:
        assert job.privacy
        return job.privacy.gradients(self._by_sample(self.learner, network, parameters, x, labels))


class VmappedPrivateLoop(PrivateLoop):
    """DP-SGD for one device at a time, with all of a batch's gradients found at once."""

    _by_sample = staticmethod(at_once)

    @staticmethod
    def suits(learner: Learner) -> bool:
        return not learner.draws
