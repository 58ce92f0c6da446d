"""Metrics against scikit-learn, and each task's fast paths against the plain ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from federations import assert_close, order_of, train
from fedmarket.federated import Metric
from fedmarket.federated.algorithms import FedProx
from fedmarket.federated.bundles import finish_small
from fedmarket.federated.data.arrays import Data, Form
from fedmarket.federated.data.datasets import read_samples
from fedmarket.federated.engines import Dense, Gram, Loop, Mapped, Reference, best_engine
from fedmarket.federated.engines.learner import Learner
from fedmarket.federated.errors import TrainingError
from fedmarket.federated.federation import Federation
from fedmarket.federated.metrics import AUC, METRICS, R2, Answers, Likelihood, MacroF1, marking_of
from fedmarket.federated.models import MLP
from fedmarket.federated.optimizers import SGD, Adam
from fedmarket.federated.recipe import Recipe
from fedmarket.federated.scoring.coalitions import Coalitions, DenseCoalitions, MappedCoalitions
from fedmarket.federated.scoring.validation import Validate, Validation
from fedmarket.federated.tasks import TASKS
from sklearn import metrics
from users_models import Bigrams, counting

REGRESSION, TEXT = TASKS["regression"], TASKS["next_token"]
TOKENS = Form(usual=False, scaled=False, integers=torch.int64)


def auc(y, p, **more):
    return metrics.roc_auc_score(y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr", **more)


THEIRS = {
    "accuracy": lambda y, p, **more: metrics.accuracy_score(y, p.argmax(1), **more),
    "balanced_accuracy": lambda y, p, **k: metrics.balanced_accuracy_score(y, p.argmax(1), **k),
    "macro_f1": lambda y, p, **more: metrics.f1_score(y, p.argmax(1), average="macro", **more),
    "auc": auc,
}


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("name", THEIRS)
def test_a_metric_of_classes_is_scikit_learns_with_ties_and_weights(name, classes):
    for seed in range(8):
        random, metric = np.random.default_rng(seed), METRICS[name]()
        y = np.append(range(classes), random.choice(classes, 40, p=random.dirichlet([1] * classes)))
        p = random.integers(1, 4, (len(y), classes)) + np.eye(classes)[y]
        p, weights = p / p.sum(axis=1, keepdims=True), random.random(len(y))
        assert metric.score(p, y) == pytest.approx(THEIRS[name](y, p))
        ours = metric.weighted(metric.marks(Answers(p, p.argmax(1), y)), y, weights)
        assert ours == pytest.approx(THEIRS[name](y, p, sample_weight=weights))


def test_r2_is_scikit_learns_and_is_held_at_0():
    y, noise, weights = np.random.default_rng(0).random((3, 50))
    assert R2().score(y + noise / 5, y) == pytest.approx(metrics.r2_score(y, y + noise / 5))
    theirs = metrics.r2_score(y, y + noise / 5, sample_weight=weights)
    assert R2().weighted(y + noise / 5, y, weights) == pytest.approx(theirs)
    assert R2().score(y + 5, y) == 0 == R2().score(y * np.nan, y)


def test_a_class_that_is_only_predicted_counts_in_f1_and_one_class_has_no_auc():
    p, y = np.eye(3)[[0, 2, 1, 1]], np.array([0, 0, 1, 1])
    assert MacroF1().score(p, y) == pytest.approx(THEIRS["macro_f1"](y, p))
    assert np.isnan(AUC().score(p, 0 * y))


def test_a_plug_in_is_weighted_by_repeating_rows():
    class Mean(Metric):
        def score(self, outputs, targets):
            return outputs.mean()

    marks, weights = np.random.default_rng(0).random((2, 2000))
    weights *= marks
    expected = np.average(marks, weights=weights)
    assert marking_of(Mean()).weighted(marks, marks, weights) == pytest.approx(expected, abs=0.01)
    with pytest.raises(TrainingError, match="Mean gave 2, but must give a number from 0 to 1"):
        marking_of(Mean()).of_marks(np.array([2.0]), np.array([0]))


def regressing(**recipe):
    data = Data.of(read_samples("diabetes", reader=REGRESSION.reader), Form())
    return Learner(MLP((12, 7)), data, Recipe(0.02, 4, metric=R2(), task=REGRESSION, **recipe))


def classifying(metric):
    return Learner(MLP((9,)), Data.of(read_samples("digits"), Form()), Recipe(metric=metric))


def writing(source=None):
    data = Data.of(read_samples(source or counting(), reader=TEXT.reader), TOKENS)
    return Learner(Bigrams(), data, Recipe(0.5, 4, metric=Likelihood(), task=TEXT))


@pytest.mark.parametrize(
    ("engine", "optimizer"),
    [(Gram, SGD())] + [(each, it) for each in (Dense, Loop, Mapped) for it in (SGD(), Adam())],
)
def test_regression_equals_the_reference_on_each_path(engine, optimizer):
    learner = regressing(optimizer=optimizer, algorithm=FedProx(0.3))
    assert best_engine(learner) is Dense
    assert_close(train(learner, engine), train(learner, Reference), learner)


@pytest.mark.parametrize("engine", [Loop, Mapped])
def test_passages_of_unequal_length_equal_the_reference(engine):
    learner = writing()
    assert_close(train(learner, engine), train(learner, Reference), learner)


@pytest.mark.parametrize(("make", "engine"), [(regressing, Dense), (writing, None)])
def test_private_training_equals_the_reference(make, engine):
    learner, order = make(), order_of([9, 17, 3], 2)
    order = replace(order, rho=np.full(3, 1e12), clip=np.full(3, 0.3))
    assert_close(train(learner, engine, order), train(learner, Reference, order), learner)


def test_regressions_train_side_by_side_as_they_do_alone():
    learner, orders = regressing(), [order_of(sizes, 3) for sizes in ([5, 20], [11], [3, 3, 30])]
    bundled = [Federation(learner, each, 3, 1) for each in orders]
    finish_small(bundled)
    for each, order in zip(bundled, orders, strict=True):
        assert each.round == 3
        assert_close(each.weights, train(learner, Reference, order), learner)


@pytest.mark.parametrize("worth", ["probability", "accuracy"])
@pytest.mark.parametrize("name", ["r2", "auc", "macro_f1", "likelihood"])
def test_each_way_to_score_coalitions_gives_their_models_worths(name, worth):
    learner = {"r2": regressing, "likelihood": writing}.get(
        name, lambda: classifying(METRICS[name]())
    )()
    federation, seen = Federation(learner, order_of([20, 30, 10], 8), 6, 0), []
    for _ in range(6):
        federation.communicate(seen.append)
    uploads, members = seen[-1], np.array([[0, 0, 0], [1, 0, 1], [1, 1, 1]], dtype=bool)
    validate = Validate(Validation(learner, np.arange(60, 110)), uploads.start)
    updates = {
        row: it for rows, some in uploads.chunks() for row, it in zip(rows, some, strict=True)
    }
    plain = validate if worth == "accuracy" else validate.probability
    expected = [
        plain(sum(uploads.share[at] * updates[at] for at in it.nonzero()[0])) for it in members
    ]
    assert np.ptp(expected) > 0
    for kind in (Coalitions, MappedCoalitions, *[DenseCoalitions] * (name != "likelihood")):
        assert kind(uploads, validate, worth, False)(members) == pytest.approx(expected, abs=1e-5)


def test_the_likelihood_is_that_of_each_real_token_given_the_one_before():
    passages = counting(40)["input_ids"]
    learner = writing(({"input_ids": counting(20, 1)["input_ids"]}, {"input_ids": passages}))
    logs = learner.network.logits.weight.log_softmax(dim=1).detach()
    known = counting(20, 1)["input_ids"]
    own = [logs[it[:-1], it[1:]] for it in passages if it not in known]
    assert learner.accuracy(learner.initial) == pytest.approx(torch.cat(own).mean().exp().item())


def padded(passages, side, token):
    def pad(row, fill):
        return row + [fill] * (11 - len(row)) if side == "right" else [fill] * (11 - len(row)) + row

    masks = [pad([1] * len(each), 0) for each in passages]
    return {"input_ids": np.array([pad(it, token) for it in passages]), "attention_mask": masks}


def test_every_form_of_the_same_passages_is_the_same_data(tmp_path):
    passages = counting(40)["input_ids"]
    left, right = padded(passages, "left", 3), padded(passages, "right", 0)
    np.savez(tmp_path / "text.npz", **left)
    shifted = np.array([it[1:] + [-100] * (12 - len(it)) for it in passages])
    forms = [
        {"input_ids": passages},
        passages,
        list(map(torch.tensor, passages)),
        [{"input_ids": each, "labels": each} for each in passages],
        left,
        {key: torch.tensor(each) for key, each in right.items()},
        right | {"labels": right["input_ids"]},
        right | {"labels": shifted},
        tmp_path / "text.npz",
    ]
    assert len({read_samples(each, reader=TEXT.reader).fingerprint for each in forms}) == 1
    with pytest.raises(TrainingError, match="looks like padding"):
        read_samples(right["input_ids"], reader=TEXT.reader)


def test_a_careless_label_is_another_rows_or_a_shuffled_passage():
    samples = read_samples("diabetes", reader=REGRESSION.reader)
    true = REGRESSION.true_labels(samples)
    assert (REGRESSION.careless(true, 0.0, samples, 0) != true).all()
    assert (REGRESSION.careless(true, 0.7, samples, 0) == true).mean() == pytest.approx(
        0.7, abs=0.07
    )

    samples = read_samples(counting(), reader=TEXT.reader)
    labels, data = (
        TEXT.careless(TEXT.true_labels(samples), 0.5, samples, 0),
        Data.of(samples, TOKENS),
    )
    (x, y), was = TEXT.labelled(labels, data, None).values(), data.x_train.numpy()
    assert (x[labels == 0] == was[labels == 0]).all()
    assert (x != was).any(axis=1)[labels > 0].mean() > 0.9
    assert (np.sort(x) == np.sort(was)).all() and ((x < 0) == (was < 0)).all()
    assert (y[:, :-1] == np.where(x[:, 1:] < 0, -100, x[:, 1:])).all()
