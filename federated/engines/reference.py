"""The textbook: a copy of the model and a torch optimiser for each device."""

import copy

from ..copies import copied
from .base import Engine, Job, Updates
from .by_sample import gradients_of, one_by_one


class Reference(Engine):
    """Slow and plain. Every other engine is tested against it."""

    def train(self, job: Job) -> Updates:
        learner, recipe, layout = self.learner, self.learner.recipe, self.learner.layout
        network = copied(learner.network, learner.hardware)
        layout.write(network, job.start)
        parameters = [each for each in network.parameters() if each.requires_grad]
        anchors = layout.split(job.anchor or job.start)[0][: len(parameters)]
        optimizer = recipe.optimizer.textbook(parameters, recipe.learning_rate)
        if job.states:
            optimizer.load_state_dict(copy.deepcopy(job.states[0]))

        with learner.seeded(network, job.seeds[0]):
            for positions in job.positions[:, 0]:
                batch = learner.send(job.chunk.samples[0, positions[positions >= 0]])
                optimizer.zero_grad()
                x, labels = learner.data.x_train[batch], learner.data.y_train[batch]
                if job.privacy:
                    by_sample = one_by_one(learner, network, parameters, x, labels)
                    gradients = job.privacy.gradients(by_sample)
                else:
                    gradients = gradients_of(learner.readout.loss(network, x, labels), parameters)
                for weight, gradient, anchor in zip(parameters, gradients, anchors, strict=True):
                    weight.grad = gradient + recipe.algorithm.pull * (weight.detach() - anchor)
                optimizer.step()

        update, counters = job.change_to(layout.read(network), layout.trainable)
        states = [optimizer.state_dict()] if recipe.keep_optimizer_state else []
        return Updates([update], counters, states)
