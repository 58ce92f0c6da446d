"""The test set follows the seed and the rows' content, and nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fedmarket.federated.data.datasets import read_samples
from fedmarket.sim import Market, MarketWarning, load_scenario, run
from fedmarket.sim.scenario.datasets import samples_of
from hypothesis import given
from hypothesis import strategies as st
from markets import EVERYTHING, SQRT, hospitals, trained
from sklearn.datasets import load_diabetes

PATIENTS = pd.read_csv(Path(__file__).parents[2] / "docs/study/patients.csv")


def rows_for_testing(frame, seed=0, **keys):
    """Their ids, which are an input here so that they can be read back."""
    dataset = {"file": frame, "label": "diagnosis"} | keys
    document = {"devices": {"all": {"count": 2, "cost": 1}}, "mechanism": "local"}
    if keys:
        document["devices"]["all"] = {"owners": "all", "cost": 1}
    scenario = load_scenario(document | {"training": {"dataset": dataset}})
    samples = samples_of(scenario.training.dataset, seed)
    return set(samples.x_test[:, samples.columns.names.index("id")].tolist())


def with_cell(column, change):
    frame = PATIENTS.copy()
    frame.loc[0, column] = change(frame.loc[0, column])
    return frame


@pytest.mark.parametrize("keys", [{}, {"owner": "hospital"}])
@pytest.mark.parametrize(
    "frame",
    [
        PATIENTS[::-1],
        PATIENTS.sample(frac=1, random_state=0),
        PATIENTS[PATIENTS.columns[::-1]],
        with_cell("diagnosis", str.swapcase),
        with_cell("hospital", str.swapcase),
    ],
)
def test_order_and_spelling_move_no_row(frame, keys):
    assert rows_for_testing(frame, **keys) == rows_for_testing(PATIENTS, **keys)


def test_each_seed_draws_a_test_set_and_an_edit_moves_few_rows():
    first = rows_for_testing(PATIENTS)
    assert len(first & rows_for_testing(PATIENTS, seed=1)) / len(first) == pytest.approx(
        0.2, abs=0.06
    )
    assert len(first - rows_for_testing(with_cell("id", lambda _: 10**6))) <= 1
    assert len(first - rows_for_testing(PATIENTS[1:])) <= 6


def test_one_odd_spelling_changes_no_result():
    frames = PATIENTS, with_cell("diagnosis", str.swapcase)
    clean, odd = (run(hospitals(it.rename(columns={"diagnosis": "outcome"}))) for it in frames)
    pd.testing.assert_frame_equal(clean.rounds, odd.rounds)


def test_arrays_split_alike_in_any_order_and_type():
    random = np.random.default_rng(0)
    x, y, order = random.integers(9, size=(500, 3)), np.arange(500) < 10, random.permutation(500)
    for seed in range(5):
        first, second = read_samples((x, y), seed), read_samples((x[order] * 1.0, y[order]), seed)
        np.testing.assert_array_equal(first.x_test, second.x_test)
        np.testing.assert_array_equal(first.x_train, second.x_train)
        assert first.y_test.sum() == 2


def test_rows_with_few_distinct_values_are_tested_in_proportion():
    x, y = np.arange(1000) % 2, np.arange(1000) // 500
    assert read_samples((x, y)).x_test.mean() == pytest.approx(0.5, abs=0.1)


def test_a_split_that_the_user_gives_holds_for_every_seed():
    x, y = np.arange(40.0), np.arange(40) % 2
    parts = (x[:30], y[:30]), (x[30:], y[30:])
    assert all((read_samples(parts, seed).x_test == x[30:]).all() for seed in (0, 1))


def rows_of(x):
    return set(map(tuple, x.tolist()))


@pytest.mark.parametrize("as_table", [False, True])
def test_repeated_coin_flips_cannot_be_learnt(as_table):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(150, 30)).repeat(4, 0), random.integers(2, size=150).repeat(4)
    dataset = {"file": pd.DataFrame(x).assign(y=y), "label": "y"} if as_table else (x, y)
    changes = {"training.dataset": dataset, "training.model": "mlp", "training.learning_rate": 0.5}
    group = {"count": 2, "cost": 1e-5, "capacity": 200, "strategy": EVERYTHING}
    markets = [
        Market(trained(changes, devices={"all": group}, rounds=1, curve=SQRT, seed=seed))
        for seed in range(5)
    ]
    results = [run(each) for each in markets]
    assert np.mean([it.rounds["accuracy"][0] for it in results]) == pytest.approx(0.5, abs=0.1)
    assert "repeat the inputs of another: 450" in str(results[0].manifest["data"])
    trainer = markets[0].core.state.source.trainer
    known = trainer.samples.x_train
    assert rows_of(known[trainer.validation]).isdisjoint(rows_of(known[trainer.pool]))
    assert (len(trainer.validation), len(trainer.samples.y_test)) == (48, 120)
    assert trainer.test.rows * trainer.test.over_seeds == pytest.approx(2.5 * 30)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(12, 80))
def test_no_test_row_is_a_training_row_and_each_owner_keeps_one(seed, owners, distinct):
    random = np.random.default_rng(seed)
    picks = np.append(np.arange(distinct), random.integers(distinct, size=distinct))
    x, y = random.normal(size=(distinct, 2))[picks], np.arange(len(picks)) % 2
    owner, order = random.integers(owners, size=len(x)), random.permutation(len(x))
    samples, shuffled = (
        read_samples({"x": x[at], "y": y[at], "owner": owner[at]}, seed)
        for at in (slice(None), order)
    )
    assert rows_of(samples.x_test).isdisjoint(rows_of(samples.x_train))
    assert len(samples.y_train) + len(samples.y_test) == len(x)
    assert len(set(samples.owners.train)) == len(set(owner))
    np.testing.assert_array_equal(samples.x_test, shuffled.x_test)


def test_one_row_that_is_a_third_of_the_data_never_swamps_the_test_set():
    x = np.vstack([np.random.default_rng(0).normal(size=(200, 3)), np.zeros((100, 3))])
    assert {len(read_samples((x, np.arange(300) % 2), seed).y_test) for seed in range(20)} == {40}


def test_training_rows_are_left_out_of_a_test_set_that_the_user_gives():
    x, y = np.arange(40.0), np.arange(40) % 2
    samples = read_samples(((x[:30], y[:30]), (x[25:], y[25:])))
    assert samples.x_test.tolist() == x[30:].tolist()
    assert "5 of 15 test samples are training samples too" in samples.warnings[0]
    with pytest.raises(ValueError, match="every test sample is a training sample too"):
        read_samples(((x, y), (x, y)))


def test_a_quantity_is_refused_as_a_label():
    x, y = load_diabetes(return_X_y=True)
    table = {"file": pd.DataFrame(x).assign(y=y), "label": "y"}
    for dataset in (x, y), table, ((x[:300], y[:300] + x[:300, 0]), (x[300:], y[300:] + 0.5)):
        with pytest.raises(ValueError, match="the label is a quantity"):
            Market(trained({"training.dataset": dataset}))
    assert len(read_samples((x, np.arange(442) % 100)).labels) == 100


def test_a_class_that_the_overlap_takes_out_of_the_test_set_is_named():
    x, y = np.random.default_rng(0).normal(size=(100, 4)), np.arange(100) % 3
    y[90:] = np.arange(10) % 2
    tested = np.r_[2:17:3, 90:100]  # five training rows of the class 2, and ten new ones
    data = {"x_train": x[:90], "y_train": y[:90], "x_test": x[tested], "y_test": y[tested]}
    changes = {"training.dataset": data, "devices.all.capacity": 10, "curve": SQRT}
    with pytest.warns(MarketWarning, match="accuracy says nothing of the class 2"):
        Market(trained(changes))
