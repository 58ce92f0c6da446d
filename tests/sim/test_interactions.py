"""Features that meet: each figure here was once wrong."""

import numpy as np
import pytest
from fedmarket.agents.solvers.misreports import utility_of_reports
from fedmarket.sim import Market, ScenarioError, load_scenario, run
from markets import assert_same_tables, brute_force, by_round, four, game_of, last, trained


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


def test_best_responses_with_money_are_global_in_a_large_market():
    cost = {"distribution": "lognormal", "median": 3e-4, "sigma": 1}
    devices = {"all": {"count": 4100, "cost": cost, "capacity": 20_000}}
    market = Market(
        four(
            {"name": "realfm", "profit_margin": 0.9},
            devices=devices,
            dynamics={"order": "simultaneous"},
        )
    )
    market.step()
    game, rows = market.core.latest.outcome.game, np.arange(100)
    others = game.others(market.core.latest.outcome.choice)
    best = brute_force(game.take(rows), {name: each[rows] for name, each in others.items()}).max(
        axis=0
    )
    assert game.best_response(others)[1][rows] == pytest.approx(best, rel=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_group_that_shrinks_after_turnover_keeps_one_device_per_entry(seed):
    result = run(
        four(
            rounds=5, seed=seed, turnover={"rate": 0.3}, events=event(5, count=2, cost=[1e-4, 9e-4])
        )
    )
    assert sorted(last(result, "cost")) == [1e-4, 9e-4]


def test_flagged_claims_stay_out_of_the_belief():
    fakers = {"count": 1, "cost": 0.01, "capacity": 9, "strategy": {"name": "faker", "claim": 5000}}
    market = Market(trained({"devices.fakers": fakers, "detector": "cosine"}))
    market.step()
    assert (
        market.core.state.source.belief.evidence.totals["contribution"][-1]
        == market.history[0]["total_contribution"]
    )


def test_nothing_but_forgeries_gives_no_accuracy():
    assert run(trained({"devices.all.strategy": "faker"}, rounds=1)).rounds["accuracy"][0] == 0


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


def test_what_ifs_keep_a_fakers_whole_claim():
    strategies = ["best_response"] * 3 + [{"name": "faker", "claim": 500_000}]
    game = game_of(
        four(
            {"name": "realfm", "profit_margin": 0.9}, "linear", {"devices.all.strategy": strategies}
        )
    )
    choice = np.array([500.0, 500, 500, 500_000])
    assert utility_of_reports(game, choice, 0, [1]) == [
        game.best_response(game.others(choice))[1][0]
    ]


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


def test_an_empty_menu_is_refused_with_its_cause():
    group = {"count": 2, "cost": [0.3, 1], "capacity": [0, 5], "payoff": "none"}
    with pytest.raises(ScenarioError, match=r"device 0 has a capacity of 0.*menu is empty"):
        Market(load_scenario({"devices": {"all": group}, "mechanism": "contract"}))


def test_a_copy_with_an_update_plays_the_update():
    changed = four(rounds=2).model_copy(update={"mechanism": "equal_share"})
    assert set(run(changed).rounds["mechanism"]) == {"equal_share"}
