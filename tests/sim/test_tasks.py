"""Markets for regression, for other metrics and for text, and their trained models."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from fedmarket import analysis
from fedmarket.agents import STAY_OUT, Strategy
from fedmarket.federated import Metric
from fedmarket.federated.data.samples import Samples
from fedmarket.federated.metrics import AUC, R2, Answers, Likelihood, MacroF1
from fedmarket.sim import (
    Market,
    ScenarioError,
    audit,
    load_scenario,
    report,
    run,
    sweep,
    trained_model,
)
from fedmarket.sim.environments.testing import CommonTest
from fedmarket.sim.scenario.datasets import samples_of
from markets import EVERYTHING, NO_EXPLOITS, SQRT, delta_forgers, patients, trained
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from users_models import Bigrams, counting, counting_by_owner

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4000, 8)) @ (np.eye(8) + 0.3 * RANDOM.normal(size=(8, 8))) * 10 + 50
SIGNAL = (X - 50) @ RANDOM.normal(size=8) / 20
AMOUNT = 1e6 + 300 * (SIGNAL + RANDOM.normal(size=4000))
IS_ILL = RANDOM.random(4000) < expit(SIGNAL - 2)
REGRESSION = {"task": "regression", "model": "linear"}
TEXT = {"task": "next_token", "model": Bigrams, "dataset": counting(400), "learning_rate": 3}


class Away(Strategy):
    def choose(self, situation):
        return STAY_OUT


def giving_all(training, group=None, **keys):
    group = {"cost": 1e-5, "strategy": EVERYTHING} | (group or {"count": 4})
    played = {"rounds": 1, "mechanism": "equal_share", "curve": SQRT, "devices": {"all": group}}
    return load_scenario(played | {"training": training} | keys)


def parts(y, x=X):
    return (x[:3000], y[:3000]), (x[3000:], y[3000:])


@pytest.mark.parametrize(("mixing", "rounds"), [(0, 20), (0.3, 60)])
def test_linear_models_come_near_pooled_ones_and_correlated_columns_take_longer(mixing, rounds):
    for seed in range(5):
        random = np.random.default_rng(seed)
        x = random.normal(size=(4000, 8)) @ (np.eye(8) + mixing * random.normal(size=(8, 8)))
        signal = x @ random.normal(size=8) / 2
        amount, is_ill = signal + random.normal(size=4000), random.random(4000) < expit(signal - 2)

        def ours(training, y, x=x):
            keys = {"dataset": parts(y, x), "communication_rounds": rounds}
            return run(giving_all(training | keys)).rounds["accuracy"][0]

        train, test = parts(amount, x)
        theirs = LinearRegression().fit(*train).score(*test)
        assert ours(REGRESSION, amount) == pytest.approx(theirs, abs=0.02)
        train, (asked, true) = parts(is_ill, x)
        pooled = LogisticRegression().fit(*train).decision_function(asked)
        theirs = metrics.roc_auc_score(true, pooled)
        assert ours({"model": "logistic", "metric": "auc"}, is_ill) == pytest.approx(
            theirs, abs=0.01
        )


def test_the_log_of_a_regression_has_its_trained_models_figures(tmp_path):
    (_, y), (asked, true) = data = parts(AMOUNT)
    result = run(giving_all(REGRESSION | {"dataset": data}), tmp_path)
    predicted, row = trained_model(result)(asked).detach(), result.rounds.iloc[0]
    assert row["accuracy"] == pytest.approx(metrics.r2_score(true, predicted), abs=1e-5)
    assert row["rmse"] == pytest.approx(metrics.root_mean_squared_error(true, predicted), 1e-5)
    assert row["loss"] == pytest.approx(row["rmse"] ** 2 / y.var())


def test_the_log_of_a_classification_has_its_trained_models_figures():
    _, (asked, true) = data = parts(IS_ILL)
    result = run(giving_all({"model": "logistic", "metric": "auc", "dataset": data}))
    chances, row = trained_model(result)(asked).softmax(1).detach(), result.rounds.iloc[0]
    assert row["accuracy"] == pytest.approx(metrics.roc_auc_score(true, chances[:, 1]), abs=1e-4)
    assert row["loss"] == pytest.approx(metrics.log_loss(true, chances), 1e-4)


def test_four_hospitals_come_near_pooled_logistic_regression(heart_disease):
    table = {"file": heart_disease, "label": "heart_disease_status", "owner": "dataset_location"}
    training = {"dataset": table | {"ignore": "id"}, "model": "logistic", "metric": "auc"}
    gaps = []
    for seed in range(4):
        market = Market(giving_all(training, {"owners": "all"}, seed=seed))
        ours, trainer = run(market).rounds["accuracy"][0], market.core.state.source.trainer
        data, rows = trainer.match.data, trainer.pool
        pooled = LogisticRegression(max_iter=1000).fit(data.x_train[rows], data.y_train[rows])
        chances = pooled.predict_proba(data.x_test)
        gaps.append(metrics.roc_auc_score(data.y_test, chances, multi_class="ovr") - ours)
    assert abs(np.mean(gaps)) < 0.015


def test_each_owner_is_scored_on_its_own_rows_and_one_class_falls_back():
    owners = {name: (X[at::3], IS_ILL[at::3]) for at, name in enumerate("ab")}
    owners["well"] = X[2::3][~IS_ILL[2::3]], IS_ILL[2::3][~IS_ILL[2::3]]
    training = {"model": "logistic", "metric": "auc", "dataset": owners}
    market = Market(giving_all(training, {"owners": "all", "tests_on": "own"}))
    samples, result = market.core.state.source.trainer.samples, run(market)
    scores, own = trained_model(market)(samples.x_test).diff().detach(), samples.owners.test
    expected = [
        metrics.roc_auc_score(samples.y_test[own == it], scores[own == it]) for it in (0, 1)
    ]
    expected.append(result.rounds["accuracy"][0])
    assert result.agents["model_accuracy"].tolist() == pytest.approx(expected, abs=1e-4)
    assert "own test has no AUC, since it has only one class" in " ".join(market.warnings)


def drawn(name, random, rows):
    """A metric, a model's answers to a fresh test set, and each target's row."""
    if name == "likelihood":  # the tokens of one passage are alike
        row_of = np.arange(rows).repeat(10)
        logs = -random.gamma(4, 0.5, rows)[row_of] * random.exponential(size=len(row_of))
        return Likelihood(), Answers(np.c_[logs, logs], logs, 0 * row_of), row_of
    signal, noise = random.normal(size=(2, rows))
    if name == "r2":
        return R2(), Answers(signal, signal, signal + noise), np.arange(rows)
    y = (signal + noise > 1).astype(int)
    p = np.c_[norm.sf(signal - 1), norm.cdf(signal - 1)]
    return {"auc": AUC(), "f1": MacroF1()}[name], Answers(p, p.argmax(1), y), np.arange(rows)


@pytest.mark.parametrize("name", ["auc", "f1", "r2", "likelihood"])
def test_the_error_of_a_score_covers(name):
    random, zeros, covered = np.random.default_rng(1), np.zeros(200, dtype=int), 0
    samples = Samples(x_train=zeros, y_train=zeros, x_test=zeros, y_test=zeros, labels=(0,))
    metric, answers, _ = drawn(name, random, 200_000)
    truth = metric.of(answers)
    for _ in range(300):
        metric, answers, row_of = drawn(name, random, 200)
        test = CommonTest(samples, metric, answers.targets, row_of)
        score, rows = test.accuracy(marks := test.marks(answers)), test.telling_rows(marks)
        covered += abs(score - truth) < 1.96 * (score * (1 - score) / rows) ** 0.5
    assert 0.9 <= covered / 300 <= 0.985


@pytest.mark.parametrize(
    "training",
    [
        REGRESSION | {"dataset": (X[:700], AMOUNT[:700])},
        TEXT,
        {"model": "logistic", "metric": "auc"},
    ],
    ids=["r2", "likelihood", "auc"],
)
def test_careless_labels_are_believed_and_valued_least_and_the_run_is_audited(training, tmp_path):
    few = {"communication_rounds": 4, "calibration_federations": 10, "individual_curves": 2}
    group = {"count": 3, "cost": 1e-4, "capacity": 80, "right_labels": [1, 1, 0.1]}
    keys = {
        "rounds": 2,
        "mechanism": {"name": "pay_by_value", "pot": 1},
        "training": training | few,
    }
    result = run(keys | {"devices": {"all": group | {"strategy": EVERYTHING}}}, tmp_path)
    assert (result.agents.groupby("round")[["value", "expected_value"]].idxmin() % 3 == 2).all(None)
    assert (result.rounds["belief_error"] < 0.12).all()
    found = audit(result, train=True, replicates=4, **NO_EXPLOITS)
    assert len(found.measured_gains) == 3
    assert audit(tmp_path, **NO_EXPLOITS).max_regret == found.max_regret


@pytest.mark.parametrize(
    ("training", "cause"),
    [
        ({"dataset": (X, AMOUNT)}, "the label is a quantity. Set training.task = 'regression'"),
        (REGRESSION | {"dataset": (X, np.where(IS_ILL, "ill", "well"))}, "gaps or text, such as"),
        (REGRESSION | {"dataset": (X, X[:, :2])}, "one number for each of 4000 samples"),
        (REGRESSION | {"dataset": (X, 0 * AMOUNT + 7)}, "the target is constant, 7 in every"),
        (
            REGRESSION | {"dataset": (parts(AMOUNT)[0], (X[3000:], np.ones(1000)))},
            "in the test set",
        ),
        (
            REGRESSION | {"dataset": {"file": patients(), "label": "outcome"}},
            "no number to regress",
        ),
        (REGRESSION | {"metric": "auc"}, "the metric auc is not for training.task = 'regression'"),
        (REGRESSION | {"dataset": "diabetes", "loss": "torch.nn:PoissonNLLLoss"}, "is not least"),
        ({"loss": "squared_error"}, "the loss squared_error is not for"),
        (REGRESSION | {"model": torch.nn.Linear(8, 2), "dataset": (X, AMOUNT)}, "one number for"),
        (
            {"metric": "auc", "dataset": (parts(IS_ILL)[0], (X[3000:], [True] * 1000))},
            "only one class",
        ),
        ({"dataset": counting()}, "set training.task = 'next_token'"),
        (TEXT | {"dataset": "digits"}, "next_token needs passages of tokens"),
        (TEXT | {"dataset": {"file": patients(), "label": "outcome"}}, "and no table"),
        (TEXT | {"dataset": counting(9) | {"labels": [0, 1, 0] * 3}}, "one for each token"),
        (TEXT | {"dataset": {"Ana": ["some text", "more", "and more"]}}, "holds plain text"),
        (TEXT | {"model": "mlp"}, "no built-in model takes passages"),
        (TEXT | {"model": Bigrams(5)}, "IndexError"),
    ],
)
def test_what_does_not_suit_the_task_is_named(training, cause):
    with pytest.raises(ScenarioError, match=cause):
        Market(giving_all(training))


def test_a_table_is_regressed_and_its_model_takes_a_frame(tmp_path):
    table = patients().assign(months=lambda it: 12 * it["age"])
    table.to_csv(tmp_path / "p.csv", sep=";", decimal=",", index=False)
    dataset = {"file": tmp_path / "p.csv", "label": "age", "owner": "hospital", "ignore": "id"}
    result = run(giving_all(REGRESSION | {"dataset": dataset}, {"owners": "all"}), tmp_path / "run")
    assert "column months is all but the target" in " ".join(result.manifest["warnings"])
    predicted = trained_model(tmp_path / "run")(table).detach()
    assert metrics.r2_score(table["age"], predicted) > 0.9


def test_a_device_that_trains_alone_does_not_know_everyones_mean():
    order = np.argsort(AMOUNT)
    owners = {"low": (X[order[:3]], AMOUNT[order[:3]]), "rest": (X[order[3:]], AMOUNT[order[3:]])}
    training = REGRESSION | {"dataset": owners, "learning_rate": 1e-9}
    model = trained_model(run(giving_all(training, {"owners": ["low"]})))
    assert model.target_mean <= AMOUNT[order[2]] + 1


def test_the_servers_own_validation_set_is_never_dealt():
    train, own = counting_by_owner(), {"input_ids": [[11, 3, 3, 9, n] for n in range(7)]}
    dataset = {"train": train, "validation": own, "test": counting(30, 9)}
    valued = {"valuation": "shapley", "group": {"owners": "all"}}
    market = Market(giving_all(TEXT | {"dataset": dataset}, **valued))
    trainer = market.core.state.source.trainer
    assert trainer.samples.x_train[trainer.validation, :5].tolist() == own["input_ids"]
    assert list(map(len, trainer.shares.values())) == [30] * 4
    assert "nonsense" not in " ".join(market.warnings)
    assert "nonsense" in " ".join(Market(giving_all(TEXT | {"dataset": train}, **valued)).warnings)
    with pytest.raises(ScenarioError, match="30 validation samples are training samples too"):
        Market(giving_all(TEXT | {"dataset": dataset | {"validation": train["Süd 0"]}}, **valued))


def test_the_trained_model_is_that_of_the_last_round_for_those_who_got_it(tmp_path):
    scenario = trained({"mechanism": "equal_share", "curve": SQRT, "device.5.strategy": Away()})
    market = Market(scenario)
    result, samples = run(market, tmp_path), market.core.state.source.trainer.samples
    for model in (trained_model(market), trained_model(tmp_path), trained_model(result, 0)):
        right = model(samples.x_test).argmax(1).numpy() == samples.y_test
        assert right.mean() == result.rounds["accuracy"].iloc[-1]
    for device in (5, 99):
        with pytest.raises(ValueError, match="did not get a whole model"):
            trained_model(result, device)
    with pytest.raises(ValueError, match="left no model"):
        trained_model(run("three_devices"))


class Within(Metric):
    margin: float = 300.0

    def score(self, outputs, targets):
        return np.mean(np.abs(outputs - targets) <= self.margin)


@pytest.mark.parametrize(("metric", "name"), [("r2", "R²"), (Within(), "Within")])
def test_pages_and_plots_use_the_metrics_name(metric, name, tmp_path):
    result = run(giving_all(REGRESSION | {"dataset": (X, AMOUNT), "metric": metric}, rounds=2))
    assert f"and {name} " in analysis.summary(result)[0]
    assert "accuracy" not in " ".join(analysis.summary(result))
    assert analysis.plot_accuracy(result).get_ylabel() == name
    assert analysis.plot_reward(result).get_ylabel() == f"{name} enjoyed"
    report(result, page := tmp_path / "page.html")
    assert f"The {name}, against" in page.read_text()


def test_a_sweep_over_metrics_says_that_its_scores_differ(tmp_path):
    vary = {"training.metric": ["auc", "macro_f1"]}
    swept = sweep(giving_all({"model": "logistic"}), tmp_path, vary=vary, seeds=1, workers=1)
    assert "not on one scale" in " ".join(swept.warnings)
    assert analysis.plot_comparison(swept).get_xlabel() == "score"
    report(swept, page := tmp_path / "page.html")
    assert "Which cell is best" not in page.read_text()
    assert "highest" not in " ".join(analysis.summary(swept))


def test_random_targets_earn_nothing_however_weak_the_signal():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 10))
    training = REGRESSION | {"dataset": (x, 0.25 * x[:, 0] + random.normal(size=4000))}
    group = {"count": 4, "right_labels": [1, 1, 1, 0]}
    for seed in range(3):
        result = run(giving_all(training, group, seed=seed, valuation="shapley"))
        assert result.agents["value"].iloc[3] < 0.05 * result.agents["value"].sum() < 0.01
        assert "starts at" not in " ".join(result.manifest["warnings"])
    torch.manual_seed(0)
    own = giving_all(training | {"model": torch.nn.Linear(10, 1)}, valuation="shapley")
    assert "start its last layer at 0" in " ".join(Market(own).warnings)


def test_an_own_r2_that_is_held_at_0_is_expected_to_be():
    training = REGRESSION | {
        "dataset": "diabetes",
        "partition": {"name": "shards", "per_device": 1},
    }
    devices = {"all": {"count": 5, "cost": 0.001, "tests_on": "own"}}
    log = run({"rounds": 4, "mechanism": "realfm", "devices": devices, "training": training}).agents
    assert (log.query("model_accuracy == 0")["utility"] > -0.005).all()
    assert (log["model_accuracy"] == 0).any()


def test_a_small_likelihood_is_told_and_audited_at_its_own_scale():
    def wide():
        return Bigrams(2000)

    keys = {"rounds": 1, "mechanism": "equal_share", "devices": {"all": {"count": 2, "cost": 1e-7}}}
    few = {"model": wide, "communication_rounds": 2, "learning_rate": 1e-7, "individual_curves": 1}
    result = run(keys | {"training": TEXT | few})
    assert "near chance" in " ".join(result.manifest["warnings"])
    assert re.search(r"missed the likelihood by 0.\d{3} points", " ".join(analysis.summary(result)))
    measured = audit(result, train=True, replicates=4, **NO_EXPLOITS)
    width = measured.measured_regret_high - measured.measured_regret_low
    assert width < result.rounds["accuracy"][0] / 20


def test_a_metric_may_have_no_value_for_a_blind_guess(tmp_path):
    class Precision(Metric):
        def score(self, outputs, targets):
            return targets[named].mean() if (named := outputs[:, 1] > 0.3).any() else np.nan

    training = {"dataset": (X, IS_ILL), "model": "logistic", "metric": Precision()}
    result = run(giving_all(training, valuation={"name": "shapley", "worth": "accuracy"}), tmp_path)
    assert result.rounds["accuracy"][0] > IS_ILL.mean()
    assert audit(tmp_path, **NO_EXPLOITS).max_regret >= 0  # which needs no metric


@pytest.mark.parametrize("training", [{"task": "regression", "dataset": "diabetes"}, TEXT])
@pytest.mark.parametrize("detector", ["novelty", "shapley"])
def test_detectors_tell_forgers_from_the_honest(training, detector):
    honest = {"count": 4, "cost": 1e-4, "capacity": 45, "strategy": EVERYTHING}
    devices = {"honest": honest, "forgers": delta_forgers(1, 45) | {"cost": 1e-4}}
    result = run(giving_all(training, detector=detector, devices=devices))
    assert result.agents["flagged"].tolist() == [False] * 4 + [True]


def test_novelty_on_a_handful_of_weights_is_warned_of():
    market = Market(giving_all(REGRESSION | {"dataset": "diabetes"}, detector="novelty"))
    assert "with only 11 it flags honest devices" in " ".join(market.warnings)


def test_a_tasks_defaults_change_with_it_and_what_was_set_stays():
    first = giving_all(REGRESSION | {"dataset": "digits"})
    second = load_scenario(first, {"training.task": "classification"})
    assert (first.training.learning_rate, second.training.learning_rate) == (0.02, 0.1)
    assert first.document()["training"]["metric"] == "r2" != second.document()["training"]["metric"]
    assert giving_all(REGRESSION | {"learning_rate": 0.1}).training.learning_rate == 0.1


def test_inputs_of_another_shape_are_refused():
    model = trained_model(run(giving_all(REGRESSION | {"dataset": (X, AMOUNT)})))
    assert model(X[0]).item() == pytest.approx(model(X[:2])[0].item())
    with pytest.raises(ValueError, match=r"takes samples of shape .8., but got .2, 4."):
        model(X[:2, :4])


def test_a_round_with_no_model_has_no_loss():
    log = run(giving_all(REGRESSION | {"dataset": "diabetes"}, {"count": 2, "strategy": Away()}))
    assert log.rounds["accuracy"][0] == 0 and pd.isna(log.rounds[["loss", "rmse"]]).all(axis=None)


def test_the_preset_keeps_the_careless_clinic_out():
    last = run("regression").agents.tail(4)
    assert last["payment"].idxmin() == last.index[-1]
    assert last["contribution"].tolist()[:3] == [70] * 3


def test_labelled_tokens_keep_their_type_on_which_a_stored_fingerprint_depends():
    rows = np.random.default_rng(0).integers(50, size=(60, 4), dtype=np.int32)
    items = [{"input_ids": row, "label": row[0] % 2} for row in rows]
    dataset = torch.utils.data.Subset(items, range(len(items)))
    training = trained(training={"dataset": dataset}).training
    assert samples_of(training.dataset, 0, training.task).x_train.dtype == np.int32
