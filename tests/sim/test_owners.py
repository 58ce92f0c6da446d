"""Devices that are the owners of a data set's rows."""

import numpy as np
import pytest
import torch
from fedmarket.federated import Partition
from fedmarket.sim import Market, MarketWarning, ScenarioError, audit, load_scenario, run, sweep
from markets import (
    EVERYTHING,
    SQRT,
    assert_same_tables,
    assert_sound,
    hospitals,
    last,
    patients,
    stop_after,
    trained,
)
from torch.utils.data import TensorDataset, random_split

FRAME = patients()
NAMES = [f"Süd {n}" for n in range(4)]


def present(result):
    return result.agents.groupby("round")["name"].agg(list).tolist()


def test_each_owner_is_a_device_with_its_own_rows():
    market = Market(hospitals(FRAME.sample(frac=1, random_state=1), {"training.learning_rate": 1}))
    result, trainer = run(market), market.core.state.source.trainer
    owners = trainer.samples.owners
    sizes = dict(zip(last(result, "name"), last(result, "capacity"), strict=True))
    assert [sizes[name] for name in NAMES] == pytest.approx([86, 65, 43, 22], abs=1)
    for device, name in enumerate(last(result, "name")):
        share, place = trainer.shares[device], owners.names.index(name)
        assert set(owners.train[share]) == {place}
        held_out = (owners.train[trainer.validation] == place).sum(), (owners.test == place).sum()
        assert len(share) + sum(held_out) == (FRAME["hospital"] == name).sum()
        assert held_out[1] / (FRAME["hospital"] == name).sum() == pytest.approx(0.2, abs=0.02)
    assert result.rounds["accuracy"][0] > trainer.guessing + 0.15


@pytest.mark.parametrize("mechanism", ["realfm", "posted_price", {"name": "uniform", "budget": 1}])
def test_tiny_owners_and_owners_of_one_class_play(mechanism):
    frame = patients((600, 40, 1, 2, 3))
    frame.loc[frame["hospital"] == "Süd 1", "outcome"] = "ill"
    changes = {"curve": "none", "devices.all.strategy": "best_response", "mechanism": mechanism}
    changes |= {"devices.all.payoff": "linear" if mechanism == "realfm" else "none"}
    market = Market(hospitals(frame, changes | {"training.learning_rate": 1}, rounds=2))
    assert_sound(run(market))
    assert [len(own) for own in market.core.state.source.trainer.shares.values()][2] == 1
    if mechanism == "realfm":
        alone = market.core.state.truth.curve(np.array([100, 25, 1, 1, 1]))
        share_ill = np.mean(market.core.state.source.trainer.samples.y_test == 0)
        assert alone[1] == pytest.approx(share_ill, abs=0.05)
        assert alone[0] > alone[1] + 0.1


def test_all_means_those_that_no_other_group_names():
    result = run(
        hospitals(
            FRAME,
            {"devices.first": {"owners": ["süd 2"], "cost": 1}, "devices.all.cost": [1, 2, 3]},
        )
    )
    assert list(zip(last(result, "name"), last(result, "cost"), strict=True)) == [
        ("Süd 0", 1), ("Süd 1", 2), ("Süd 3", 3), ("Süd 2", 1),
    ]  # fmt: skip


@pytest.mark.parametrize("column", ["owner", "Hospital", "name", "Site"])
@pytest.mark.parametrize("key", [{}, {"owners": "all"}])
def test_a_device_table_names_owners_in_its_own_order(tmp_path, column, key):
    (tmp_path / "d.csv").write_text(f"{column},cost\nSüd 3,3\nSüd 1,1\nSüd 0,0\nSüd 2,2\n", "utf-8")
    scenario = hospitals(FRAME, devices={"all": {"file": tmp_path / "d.csv"} | key})
    result = run(scenario, tmp_path / "run")
    assert last(result, "name").tolist() == [f"Süd {cost:.0f}" for cost in last(result, "cost")]
    assert last(result, "capacity").tolist() == pytest.approx([22, 65, 86, 43], abs=1)
    assert audit(tmp_path / "run") == audit(result)


def test_a_device_table_is_never_matched_to_all_owners_by_place(tmp_path):
    (tmp_path / "d.csv").write_text("name,cost\nD,3\nB,1\nA,0\nC,2\n")
    with pytest.raises(ScenarioError, match="says which owner each row is"):
        hospitals(FRAME, devices={"all": {"file": tmp_path / "d.csv", "owners": "all"}})


def test_new_owners_need_their_lists_anew():
    def changed(**keys):
        events = [{"round": 2, "devices": {"all": {"owners": NAMES[1:3]} | keys}}]
        group = {"devices.all.owners": NAMES[:2], "devices.all.cost": [0, 1]}
        return hospitals(FRAME, group | {"events": events}, rounds=2)

    with pytest.raises(ScenarioError, match="cost: has a value for each device"):
        changed()
    agents = run(changed(cost=[1, 2])).agents
    assert agents["name"].tolist() == [f"Süd {cost:.0f}" for cost in agents["cost"]]


def test_a_column_called_owner_stays_an_attribute_where_the_data_has_none(tmp_path):
    (tmp_path / "d.csv").write_text("owner,cost\nAna,0.01\nAna,0.01\n")
    scenario = trained(devices={"all": {"file": tmp_path / "d.csv"}}, curve=SQRT)
    assert Market(scenario).agents.get("owner", handle_missing="default") == [None, "Ana", "Ana"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"devices.all.owners": ["Sud 1"]}, "unknown owner 'Sud 1'; did you mean 'Süd 1'"),
        ({"devices.all.owners": ["Süd 1", "Süd 1"]}, "'Süd 1' is already in all"),
        ({"devices.all.owners": "Süd 1"}, "or a list of names"),
        ({"devices.all.count": 5}, "5 devices, but 4 owners"),
        ({"devices.all.cost": [1, 2]}, "cost has 2 values, but the group has 4"),
        ({"devices.more": {"owners": "all", "cost": 1}}, 'only one group can be "all"'),
        ({"devices.more": {"count": 1, "cost": 1}}, "devices.more: needs owners"),
        ({"training.dataset": "digits"}, "the data set has no owners"),
        ({"training": "none"}, "the data set has no owners"),
        ({"training.validation_size": 237}, "at most 236, so that each owner keeps a sample"),
        (
            {"events": [{"round": 2, "devices": {"b": {"owners": NAMES[:1], "cost": 1}}}]},
            "already in all",
        ),
    ],
)
def test_a_mistake_with_owners_is_named(changes, message):
    with pytest.raises(ScenarioError, match=message):
        Market(hospitals(FRAME, changes))


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"devices.all.count": 3}, "no device is the owner 'Süd 3'"),
        ({"devices.all.capacity": 50}, "fewer training rows than their stated capacity"),
        ({"training.partition": "shards"}, "training.partition has no effect"),
        ({"devices.all.owners": None, "devices.all.count": 2}, "no group names them"),
    ],
)
def test_what_may_not_be_meant_is_warned_of(changes, warning):
    with pytest.warns(MarketWarning, match=warning):
        Market(hospitals(FRAME, changes))


def test_owners_come_and_go_through_events_and_a_resume(tmp_path):
    FRAME.to_csv(tmp_path / "p.csv", index=False)
    events = [
        {"round": 2, "devices": {"all": {"owners": ["Süd 2", "Süd 1"]}}},
        {"round": 3, "devices": {"late": {"owners": "all", "cost": 1e-4}}},
        {"round": 4, "devices": {"late": {"count": 1}}},
    ]
    scenario = hospitals(
        tmp_path / "p.csv", {"devices.all.owners": NAMES[:2]}, rounds=4, events=events
    )
    whole = run(scenario)
    assert [[name[-1] for name in names] for names in present(whole)] == [
        list(each) for each in ("01", "12", "1203", "120")
    ]
    assert (whole.agents.groupby("name")["capacity"].nunique() == 1).all()
    assert whole.agents.query("name == 'Süd 1'")["device"].nunique() == 1
    stop_after(scenario, tmp_path / "run", 2)
    assert_same_tables(run(tmp_path / "run", tmp_path / "run", resume=True), whole)
    (tmp_path / "p.csv").unlink()
    assert audit(tmp_path / "run") == audit(whole)


@pytest.mark.parametrize("turnover", [{"rate": 0.5}, {"rate": 0.4, "entry_rate": 0.6}])
def test_under_turnover_an_owner_comes_back_and_is_never_there_twice(turnover):
    result = run(hospitals(FRAME, rounds=8, turnover=turnover))
    assert all(len(set(names)) == len(names) for names in present(result))
    assert result.agents["device"].max() > 6
    assert (result.agents.groupby("name")["capacity"].nunique() == 1).all()


def test_a_table_travels_to_a_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    FRAME.to_excel(tmp_path / "p.xlsx")
    scenario = hospitals(tmp_path / "p.xlsx")
    keys = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **keys) as cluster:
        result = sweep(scenario, tmp_path / "out", scheduler=cluster.scheduler_address)
    ((_, played),) = result.runs()
    assert_same_tables(played, run(scenario))
    assert played.scenario["training"]["dataset"]["file"] == str(tmp_path / "p.xlsx")


def split_at_random():
    x, y = torch.tensor(FRAME[["age"]].to_numpy()), torch.tensor(FRAME["age"].to_numpy() > 60)
    return dict(zip("ABC", random_split(TensorDataset(x, y), [150, 100, 50]), strict=True))


def test_a_sweep_over_data_that_the_seed_decides_can_be_extended(tmp_path):
    scenario = hospitals(FRAME, {"training.dataset": split_at_random})
    sweep(scenario, tmp_path, seeds=2, workers=1)
    *_, (_, third) = sweep(scenario, tmp_path, seeds=3, workers=1, resume=True).runs()
    assert_same_tables(third, run(load_scenario(scenario, {"seed": 2})))
    assert present(third) == [["A", "B", "C"]]


@pytest.mark.parametrize(
    ("deal", "message"),
    [
        (lambda sizes: [np.arange(size - 1) for size in sizes], "each device its size"),
        (lambda sizes: np.split(np.arange(sum(sizes)) - 1, 6), "whole numbers from 0"),
        (lambda sizes: sizes[9], r"IndexError.*test_owners.py, line \d+"),
    ],
)
def test_a_partition_that_breaks_its_rules_is_named(deal, message):
    class Mine(Partition):
        def deal(self, labels, devices, sizes, seed):
            return deal(sizes)

    with pytest.raises(ScenarioError, match=f"the partition Mine.*{message}"):
        Market(trained({"training.partition": Mine, "devices.all.strategy": EVERYTHING}))
