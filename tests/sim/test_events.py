"""Events and turnover, and what they do to devices, their data and their beliefs."""

import pytest
from fedmarket.sim import Market, ScenarioError, run
from markets import assert_same_tables, by_round, four, last, trained


def event(number, **keys):
    return [{"round": number, "devices": {"all": keys}}]


def test_a_saved_scenario_repeats_an_event_that_swaps_the_table(tmp_path):
    (tmp_path / "a.csv").write_text("cost\n1e-4\n2e-4")
    (tmp_path / "b.csv").write_text("cost,payoff_scale,strategy\n1e-4,8,fixed\n2e-4,8,fixed")
    devices = {"all": {"file": tmp_path / "a.csv"}}
    result = run(
        four(devices=devices, rounds=2, events=event(2, file=tmp_path / "b.csv")), tmp_path / "run"
    )
    assert last(result)[0] == 1857
    assert_same_tables(run(tmp_path / "run"), result)


def test_a_faker_that_turns_honest_does_not_collect_its_old_claim():
    changes = {"devices.all.strategy": "faker", "dynamics.revision_rate": 0}
    result = run(
        four("equal_share", "linear", changes, rounds=2, events=event(2, strategy="best_response"))
    )
    assert by_round(result, "claimed").tolist() == [[100_000] * 4, [0] * 4]


@pytest.mark.parametrize("seed", range(4))
def test_a_group_that_shrinks_after_turnover_keeps_one_device_per_entry(seed):
    result = run(
        four(
            rounds=5, seed=seed, turnover={"rate": 0.3}, events=event(5, count=2, cost=[1e-4, 9e-4])
        )
    )
    assert sorted(last(result, "cost")) == [1e-4, 9e-4]


def test_curves_alone_follow_events_that_change_the_data():
    skewed = {"training.partition": "dirichlet", "rounds": 2}
    grown = trained(
        skewed | {"devices.all.capacity": [0] + [100] * 5}, events=event(2, capacity=100)
    )
    assert last(run(grown), "utility_alone")[0] > 0.1
    spoilt = trained(skewed | {"training.individual_curves": 2}, events=event(2, quality=0.05))
    before, after = by_round(run(spoilt), "utility_alone").mean(axis=1)
    assert after < before / 2


def test_a_better_group_that_comes_later_spoils_nobodys_labels():
    late = {"late": {"count": 1, "cost": 1, "capacity": 9, "quality": 5}}
    market = Market(trained(events=[{"round": 2, "devices": late}]))
    world = market.core.state
    for _ in range(2):
        market.step()
        assert set(world.source.dealer.labelling(world.population.client_data()).kept) == {1}
    assert "a higher one trains no better" in str(market.warnings)


def test_the_start_follows_an_event_at_round_1():
    still = {"revision_rate": 0}
    assert set(last(run(four(rounds=1, dynamics=still, events=event(1, cost=1e-3))))) == {100}
    assert set(
        last(
            run(
                four(rounds=1, dynamics=still, events=[{"round": 1, "dynamics": {"start": "zero"}}])
            )
        )
    ) == {0}


def test_drawn_local_optima_are_truncated_to_the_possible_ones():
    group = {
        "count": 200,
        "payoff": "power",
        "capacity": 90,
        "local_optimum": {"distribution": "uniform", "low": 1, "high": 200},
    }
    optima = run(four("local", devices={"all": group}, rounds=2, turnover={"rate": 0.2})).agents[
        "local_optimum"
    ]
    assert optima.between(39, 90).all()
    assert optima.mean() == pytest.approx(64.5, abs=3)
    with pytest.raises(ScenarioError, match="more than a newcomer's capacity"):
        four(
            overrides={"devices.all.local_optimum": 400},
            turnover={"rate": 0.2},
            events=event(3, capacity=300),
        )
