"""The test set follows the seed and the rows' content, and nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fedmarket.federated.data.datasets import read_samples
from fedmarket.sim import load_scenario, run
from fedmarket.sim.scenario.datasets import samples_of
from markets import hospitals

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
    given = (x[:30], y[:30]), (x[30:], y[30:])
    assert all((read_samples(given, seed).x_test == x[30:]).all() for seed in (0, 1))
