"""The textbook: a copy of the model and a torch optimiser for each device."""

import copy

from .base import Engine, Job, Updates


class Reference(Engine):
    """Slow and plain. Every other engine is tested against it."""

    def train(self, job: Job) -> Updates:
        learner, recipe, layout = self.learner, self.learner.recipe, self.learner.layout
        network = copy.deepcopy(learner.network)
        layout.write(network, job.start)
        parameters = [each for each in network.parameters() if each.requires_grad]
        anchors = [each.detach().clone() for each in parameters]
        optimizer = recipe.optimizer.textbook(parameters, recipe.learning_rate)
        if job.states[0] is not None:
            optimizer.load_state_dict(copy.deepcopy(job.states[0]))

        with learner.seeded(network, job.seeds[0]):
            for positions in job.positions[:, 0]:
                batch = learner.send(job.chunk.samples[0, positions[positions >= 0]])
                optimizer.zero_grad()
                x, labels = learner.data.x_train[batch], learner.data.y_train[batch]
                loss = learner.readout.loss(network, x, labels)
                if recipe.algorithm.pull:
                    for weight, anchor in zip(parameters, anchors, strict=True):
                        loss = loss + recipe.algorithm.pull / 2 * (weight - anchor).square().sum()
                loss.backward()
                optimizer.step()

        trained = layout.read(network)
        states = [optimizer.state_dict()] if recipe.keep_optimizer_state else []
        return Updates([(trained.values - job.start.values)[None]], trained.counters, states)
