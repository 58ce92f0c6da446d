"""One device at a time on a reused network. It runs any model, and is best for CPU convolutions."""

import torch

from .base import Engine, Job, Stepper, Updates


class Loop(Engine):
    """Each core trains its own device."""

    def train(self, job: Job) -> Updates:
        learner, data, layout = self.learner, self.learner.data, self.learner.layout
        indices = learner.send(job.indices()[:, 0])
        with learner.replica(job.start) as network, learner.seeded(network, job.seeds[0]):
            learner.in_training(network)
            parameters = layout.tensors(network)[0][: len(layout.parameters)]
            stepper = Stepper(learner, job, [each.detach()[None] for each in parameters])
            for padded, length in zip(indices, job.lengths()[:, 0], strict=True):
                batch = padded[:length]
                x, labels = data.x_train.index_select(0, batch), data.y_train.index_select(0, batch)
                loss = learner.readout.loss(network, x, labels)
                gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
                stepper.step([each.to_dense()[None] for each in gradients])
            trained = layout.read(network)
        update = trained.values.sub_(job.start.values)[None]
        return Updates([update], trained.counters, stepper.states())
