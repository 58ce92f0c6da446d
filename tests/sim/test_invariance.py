"""What must make no difference: groups' order, names and bounds, the future, and a sweep."""

import copy
import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from fedmarket.sim import load_scenario, run, sweep
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import QUICK, SQRT, assert_same_tables, last, trained

pick = st.sampled_from
FEW = settings(max_examples=settings().max_examples // 5)
MECHANISMS = ["equal_share", "realfm", "penalty", "cost_sharing", "posted_price"]
COSTS = {"distribution": "uniform", "low": 0.002, "high": 0.006}


@st.composite
def markets(draw):
    """Two groups, with everything on that draws or learns."""
    trains = draw(st.booleans())

    def group():
        count = draw(st.integers(2, 3))
        keys = {
            "count": count,
            "cost": draw(pick([0.004, COSTS, [0.002, 0.003, 0.005][:count]])),
            "capacity": draw(pick([40, 60])),
            "strategy": draw(pick(["best_response", "logit", "bandit", "fictitious_play"])),
        }
        traits = [{}, {"quality": 0.6}, {"local_steps": 1}, {"right_labels": 0.7}]
        return keys | (draw(pick(traits)) if trains else {})

    training = QUICK | {"individual_curves": draw(pick([1, 64])), "communication_rounds": 2}
    partition = {"partition": draw(pick(["iid", "dirichlet"]))}
    evolution = [
        {},
        {"turnover": {"rate": 0.3}},
        {"turnover": {"rate": 0.3, "entry_rate": 0.4}},
        {"imitation": {"rate": 1, "mutation": 0.2, "network": "small_world"}},
    ]
    return {
        "seed": draw(st.integers(0, 5)),
        "rounds": 3,
        "devices": {"a": group(), "b": group()},
        "mechanism": draw(pick(MECHANISMS)),
        **({"training": training | partition} if trains else {"curve": SQRT}),
        **draw(pick(evolution)),
    }


def assert_same_but_groups(first, second):
    pd.testing.assert_frame_equal(first.rounds, second.rounds, check_exact=True)
    agents = (each.agents.drop(columns="group") for each in (first, second))
    pd.testing.assert_frame_equal(*agents, check_exact=True)


@FEW
@given(markets())
def test_renaming_groups_and_splitting_one_changes_nothing(document):
    first, second = document["devices"].values()

    def part(seats):
        listed = {key: each[seats] for key, each in first.items() if isinstance(each, list)}
        return first | listed | {"count": len(range(first["count"])[seats])}

    devices = {"z": part(slice(1)), "y": part(slice(1, None)), "x": second}
    assert_same_but_groups(run(document), run(document | {"devices": devices}))


EVENTS = [
    {"devices": {"a": {"quality": 5}}},
    {"devices": {"c": {"count": 9, "cost": 0.001, "capacity": 30, "strategy": "fixed"}}},
    {"devices": {"b": {"strategy": "faker"}}},
    {"devices": {"b": {"payoff": "power", "local_steps": 3, "cost_exponent": 1.2}}},
    {"mechanism": {"name": "posted_price", "price": "learn"}, "server": {"payoff": "linear"}},
    {"imitation": {"rate": 0.5}, "dynamics": {"order": "simultaneous"}},
]


@FEW
@given(markets(), pick(EVENTS), pick([3, 99]))
def test_a_later_event_never_changes_the_past(document, event, at):
    plain = run(document | {"rounds": at - 1 if at == 3 else 3})
    later = run(document | {"events": [event | {"round": at}]})
    for table in ("rounds", "agents"):
        before = getattr(plain, table)
        after = getattr(later, table).head(len(before))[before.columns]
        if table == "agents":  # imitation spells out the parameters of namesakes, in every round
            before, after = (
                each.assign(strategy=each["strategy"].str[:5]) for each in (before, after)
            )
        pd.testing.assert_frame_equal(after, before, check_exact=True)


@FEW
@given(markets())
def test_the_order_of_groups_moves_only_the_luck(document):
    """Luck and data go by a device's number, so here all devices of a group share a curve."""
    document = {key: each for key, each in document.items() if key not in ("turnover", "imitation")}
    document["dynamics"] = {"order": "simultaneous"}
    for group in document["devices"].values():
        group |= {"strategy": "best_response"} | ({"cost": 0.003} if group["cost"] == COSTS else {})
    columns = ["group", "cost", "local_optimum", "utility_alone"]
    if "training" in document:
        document["training"] |= {"partition": "iid", "individual_curves": 3}
    elif document["mechanism"] != "posted_price":  # whose server imagines them taking turns
        columns += ["contribution", "payment", "utility", "regret"]
    swapped = document | {"devices": dict(reversed(document["devices"].items()))}
    tables = (
        run(each).agents.sort_values(["round", "group"], kind="stable", ignore_index=True)[columns]
        for each in (document, swapped)
    )
    pd.testing.assert_frame_equal(*tables, rtol=1e-9, atol=1e-12)


def test_devices_with_other_local_steps_have_their_own_curve():
    def optima(*steps):
        group = {"count": 3, "cost": 0.006, "capacity": 100}
        devices = {f"g{each}": group | {"local_steps": each} for each in steps}
        shared = trained({"training.individual_curves": 2}, devices=devices, rounds=1)
        return last(run(shared), "local_optimum")[::3].tolist()

    assert optima(1, 30) == optima(30, 1)[::-1] == optima(1) + optima(30)
    assert optima(1) != optima(30)


VARIED = {
    "mechanism.name": ["equal_share", "realfm"],
    "devices.a.capacity": [30, 50],
    "devices.a.quality": [0.5, 1],
    "devices.a.local_steps": [1, 4],
    "devices.b.right_labels": [0.5, 0.9],
    "training.learning_rate": [0.05, 0.2],
    "training.validation_size": [50, 200],
    "training.optimizer": ["sgd", "momentum"],
}


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 10)
@given(markets().filter(lambda document: "training" in document), pick(list(VARIED)))
def test_a_run_in_a_sweep_equals_the_same_run_alone(document, key):
    document = document | {"rounds": 1}
    with tempfile.TemporaryDirectory() as folder:
        results = sweep(document, folder, vary={key: VARIED[key]}, workers=1)
        for value, (_, inside) in zip(VARIED[key], results.runs(), strict=True):
            assert_same_tables(inside, run(load_scenario(document, {key: value})))


class Scaled(torch.nn.Linear):
    def forward(self, inputs):
        return self.factor * super().forward(inputs.flatten(1))


@pytest.mark.parametrize("key", ["training.model", "training.dataset"])
def test_cells_that_hold_unlike_objects_of_one_class_share_no_calibration(tmp_path, key):
    from federations import digits

    if key == "training.model":
        objects = [network := Scaled(64, 10), copy.deepcopy(network)]
        objects[0].factor, objects[1].factor = 1.0, 0.001
    else:
        x, y = digits().x_train, digits().y_train
        noise = torch.from_numpy(np.random.default_rng(0).normal(size=x.shape))
        objects = [torch.utils.data.TensorDataset(each, y) for each in (x, noise)]
    cells = [{"name": str(place), key: each} for place, each in enumerate(objects)]
    results = sweep(trained(rounds=1), tmp_path, cells=cells, workers=1)
    assert np.ptp(results.summary["expected_accuracy"]) > 0.2
    for each, (_, inside) in zip(objects, results.runs(), strict=True):
        assert_same_tables(inside, run(trained({key: each}, rounds=1)))
