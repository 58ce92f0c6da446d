"""`fedmarket reproduce`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federations import learner_for, normalised, order_of
from fedmarket.federated.optimizers import Adam
from fedmarket.sim.reproduce import contract, long_training, realfm
from fedmarket.sim.reproduce.inferred import read_measured
from torch import nn

# One device from each of six runs in the public logs of RealFM's authors (Bornstein et al.).
PUBLISHED = """\
dataset,devices,payoff,payoff_scale,cost,local_optimum,accuracy_alone,accuracy_together
mnist,16,power,1,0.4596,3500,0.984,0.9944
mnist,16,linear,1,2.414e-06,3500,0.9829,0.9955
cifar10,16,power,1,0.001073,3000,0.5285,0.7277
cifar10,16,linear,1,5.403e-05,3000,0.5317,0.7314
mnist,8,power,1,0.350475,7000,0.9873,0.9951
cifar10,8,power,1,0.0008353,5500,0.6021,0.7222
"""
LOGGED = [25321, 8717, 8786, 6696, 48748, 12131]


@pytest.mark.slow
def test_realfm_in_theory_and_from_published_accuracies(cli):
    Path("runs.csv").write_text(PUBLISHED.replace("mnist,8", "=1+1,8"))
    assert cli("reproduce", "realfm", "--measured", "runs.csv", "--out", "out").exit_code == 0
    contributions = pd.read_csv("out/contributions.csv")
    assert contributions["incentivised_contribution"].tolist() == LOGGED
    assert contributions["dataset"][4] == "'=1+1"
    equilibria = pd.read_csv("out/equilibria.csv").query(
        "mechanism == 'realfm' and scenario == 'U-NLP'"
    )
    assert equilibria["contribution"].tolist() == pytest.approx([16001, 28635, 14762, 24096], abs=2)
    verdicts = pd.read_csv("out/claims.csv", index_col="claim")["verdict"]
    assert verdicts["The equilibrium is unique"] == "does not hold"
    assert verdicts["The experiments on mnist"] == "not run"
    assert "only if devices cannot" in verdicts["Sharing the server's profit brings no less data"]
    assert "7,700 / 3,086 / 3,799 if they may" in Path("out/claims.md").read_text(encoding="utf-8")
    assert {"figure2_local_optimum.png", "figure6_utility.csv"} <= {
        f.name for f in Path("out").iterdir()
    }
    assert cli("reproduce", "realfm", "--out", "out").exit_code == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.9944", "99.44", "row 2, column accuracy_together"),
        ("0.984", "1", "below 1"),
        (",cost", ",price", "lacks the column cost"),
        ("linear", "cubic", "row 3, column payoff"),
    ],
)
def test_bad_measurements_are_named(tmp_path, old, new, message):
    (tmp_path / "runs.csv").write_text(PUBLISHED.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_measured(tmp_path / "runs.csv")


def test_contract_in_theory_and_trained(cli, monkeypatch):
    monkeypatch.setattr(contract, "_TRAINED_BUDGETS", (10,))
    monkeypatch.setitem(contract._TRAINING, "communication_rounds", 2)
    assert (
        cli(
            "reproduce", "contract", "--train", "--dataset", "digits", "--seeds", 2, "--out", "out"
        ).exit_code
        == 0
    )
    errors = pd.read_csv("out/figure2_error_and_payment.csv")
    assert errors["payments"].tolist() == pytest.approx(errors["budget"].tolist())
    own = errors.query("mechanism == 'contract'")
    assert own["model_error"].tolist() == pytest.approx(((5 * own["budget"]) ** -0.5).tolist())
    trained = pd.read_csv("out/trained.csv")
    assert trained["payments"].to_numpy() == pytest.approx(928.318, rel=1e-5)
    assert len(trained) == 12
    assert "only if indifferent devices decline" in Path("out/claims.md").read_text(
        encoding="utf-8"
    )


def train_until(learner, order, seed, epochs, file):
    training = long_training.LongTraining(learner, order, seed, file)
    list(long_training.train_until(epochs, [training]))
    return training.accuracy


def test_a_large_training_is_seldom_saved_and_leaves_only_its_accuracies(tmp_path, monkeypatch):
    learner = learner_for(normalised(), optimizer=Adam(), keep_optimizer_state=True)
    order, file = order_of([30, 21], 3), tmp_path / "large.npz"
    whole = train_until(learner, order, 0, 4, tmp_path / "small.npz")
    monkeypatch.setattr(long_training, "MOST_BYTES_LEFT", 1000)
    monkeypatch.setattr(long_training, "BYTES_PER_SECOND", 1)
    training = long_training.LongTraining(learner, order, 0, file)
    assert [file.exists() for _ in long_training.train_until(3, [training])] == [False, False, True]
    assert file.stat().st_size < 1000
    assert train_until(learner, order, 0, 4, file) == whole


def test_long_training_goes_on_exactly_where_it_stopped(tmp_path):
    learner = learner_for(normalised(nn.Dropout(0.2)), optimizer=Adam(), keep_optimizer_state=True)
    order = order_of([30, 21], 3)
    train_until(learner, order, 0, 1, tmp_path / "a.npz")
    assert train_until(learner, order, 0, 3, tmp_path / "a.npz") == train_until(
        learner, order, 0, 3, tmp_path / "b.npz"
    )
    assert (np.load(tmp_path / "a.npz")["values"] == np.load(tmp_path / "b.npz")["values"]).all()


def test_the_experiment_runs_on_other_data_and_takes_more_epochs(cli, monkeypatch):
    monkeypatch.setattr(realfm, "theory", lambda out: [])
    x, y = np.random.default_rng(0).normal(size=(80, 8, 8)), np.arange(80) % 2
    np.savez("tiny.npz", x_train=x, y_train=y, x_test=x + 0.01, y_test=y)
    words = [
        "reproduce",
        "realfm",
        "--train",
        "--dataset",
        "mnist",
        "--data",
        "tiny.npz",
        "--devices",
        8,
        "--seeds",
        1,
        "--alone",
        1,
        "--out",
        "out",
    ]
    assert cli(*words, "--epochs", 1).exit_code == 0
    first = pd.read_csv("out/accuracy_mnist_8.csv")
    monkeypatch.setitem(realfm.EPOCHS, "mnist", 2)
    assert "not comparable" in cli(*words).stdout
    assert json.loads(Path("out/manifest.json").read_text())["effort"]["epochs"] == 2
    assert (
        pd.read_csv("out/accuracy_mnist_8.csv")
        .query("epoch == 1")
        .reset_index(drop=True)
        .equals(first)
    )
    assert pd.read_csv("out/bars_mnist_8.csv")["scenario"].tolist() == list(realfm.SCENARIOS)
    assert "needs --train" in cli("reproduce", "realfm", "--epochs", 3).stderr
