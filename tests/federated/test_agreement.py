"""No engine trains a user's model unless its step is the reference engine's."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import users_models as users
from federations import assert_close, learner_for, normalised, order_of, train
from fedmarket.federated.engines import Loop, Mapped, Reference, best_engine, loop
from fedmarket.federated.engines.agreement import agrees
from fedmarket.federated.optimizers import Adam
from torch import nn

ORDER = order_of([9, 14], 3)


def seeded(make):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return make()


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("stem_trains", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_changes_nothing(reentrant, stem_trains, private):
    order = replace(ORDER, rho=np.full(2, 1e9), clip=np.ones(2)) if private else ORDER
    plain, ours = (
        learner_for(seeded(partial(users.Adapter, each, stem_trains)), learning_rate=0.5)
        for each in (None, reentrant)
    )
    expected = train(plain, Reference, order)
    for engine in (None, Reference):
        assert_close(train(ours, engine, order), expected, plain)
    assert ours.export(expected).up.weight.abs().max() > 1e-3


def test_an_engine_that_loses_a_gradient_is_passed_over(monkeypatch):
    def lossy(loss, parameters):
        return torch.autograd.grad(loss, parameters, materialize_grads=True)

    assert best_engine(learner_for(users.Adapter(reentrant=True))) is Loop
    monkeypatch.setattr(loop, "gradients_of", lossy)
    assert best_engine(learner_for(users.Adapter(reentrant=True))) is Reference
    assert best_engine(learner_for(users.Adapter())) is Loop


def test_a_small_wrong_gradient_behind_a_layer_at_zero_is_seen():
    class Skewed(users.Adapter):
        def adapted(self, x):
            low, part = self.down(x), 1.1 if torch._C._functorch.is_batchedtensor(x) else 1.0
            return self.body(x) + self.up(low * part + low.detach() * (1 - part))

    assert agrees(Mapped, learner_for(seeded(users.Adapter)))
    assert not agrees(Mapped, learner_for(seeded(Skewed)))


def test_a_network_that_remembers_outside_its_buffers_gets_a_fresh_copy_for_each_device():
    class Counting(users.Attribute):
        calls = 0

        def forward(self, x):
            self.calls += self.training
            return super().forward(x) * (1 + self.calls)

    assert best_engine(learner_for(Counting())) is Reference


def test_the_faster_memory_format_is_taken_only_where_it_works():
    assert best_engine(learner_for(normalised(nn.Dropout()))) is loop.ChannelsLastLoop
    assert best_engine(learner_for(users.Viewing())) is Loop


def test_a_frozen_recurrent_layer_draws_no_dropout():
    learner = learner_for(seeded(partial(users.Recurrent, frozen=True)))
    assert not learner.draws
    assert learner.network.body.training  # or cuDNN would refuse its backward pass


@pytest.mark.parametrize("reentrant", [False, True])
def test_dropout_within_a_checkpoint_keeps_its_mask_for_the_backward_pass(reentrant):
    class Dropping(users.Adapter):
        def __init__(self, reentrant):
            super().__init__(reentrant, stem_trains=True)
            self.drop = nn.Dropout(0.5) if reentrant is not None else nn.functional.dropout

        def adapted(self, x):
            return super().adapted(self.drop(x))

    plain, ours = (learner_for(seeded(partial(Dropping, each))) for each in (None, reentrant))
    assert_close(train(ours, None, ORDER), train(plain, Reference, ORDER), plain)


def test_a_hook_on_a_gradient_takes_effect():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    model[1].weight.register_hook(lambda gradient: gradient * (torch.arange(64) >= 32))
    learner = learner_for(model)
    moved = learner.export(train(learner, None, ORDER))[1].weight != model[1].weight
    assert (moved[:, :32].any(), moved[:, 32:].any()) == (False, True)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_model_trains_as_its_source_does():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    plain, scripted = learner_for(model), learner_for(torch.jit.script(model))
    assert not scripted.unreached
    assert_close(train(scripted, None, ORDER), train(plain, Reference, ORDER), plain)


def test_sparse_and_missing_gradients_are_alike_under_adam_in_every_engine():
    class Patchy(users.Attribute):
        def __init__(self):
            super().__init__()
            self.table, self.extra = nn.Embedding(2, 10, sparse=True), nn.Linear(10, 10)

        def forward(self, x):
            scores = super().forward(x) + self.table((x[:, 0, 3, 3] > 0).long())
            return self.extra(scores) if len(x) == 4 else scores

    learner = learner_for(seeded(Patchy), optimizer=Adam())
    assert_close(train(learner, None, ORDER), train(learner, Reference, ORDER), learner)
