"""Equilibria that were computed independently, by brute force over whole numbers."""

import numpy as np
import pytest
from fedmarket.sim import ScenarioError, run
from markets import SQRT, brute_force, by_round, four, game_of, last

MARGIN = {"name": "realfm", "profit_margin": 0.9}
MNIST = {"form": "sqrt", "a_opt": 0.995, "k": 0.25}
CIFAR = {"form": "bound", "a_opt": 0.9, "k": 18}
OPTIMA = {"linear": [464, 436, 411, 354], "power": [5923, 5373, 4909, 3866]}


@pytest.mark.parametrize(
    ("payoff", "mechanism", "contributions"),
    [
        ("linear", "equal_share", [464, 0, 0, 0]),
        ("linear", "realfm", [1072, 1015, 966, 849]),
        ("power", "realfm", [16867, 15665, 14617, 12140]),
        ("power", MARGIN, [17535, 16236, 15112, 12480]),
    ],
)
def test_four_devices(payoff, mechanism, contributions):
    result = run(four(mechanism, payoff, rounds=40))
    assert last(result).tolist() == contributions
    assert last(result, "local_optimum").tolist() == OPTIMA[payoff]
    assert last(result, "regret").tolist() == [0] * 4


@pytest.mark.parametrize(
    ("curve", "count", "payoff", "cost", "optimum", "contribution"),
    [
        (MNIST, 16, "linear", 2.4147e-6, 3500, 9431),
        (MNIST, 16, "power", 0.4596, 3500, 16001),
        (MNIST, 8, "linear", 8.5373e-7, 7000, 17891),
        (MNIST, 8, "power", 0.35048, 7000, 28635),
        (CIFAR, 16, "linear", 5.4031e-5, 3000, 8567),
        (CIFAR, 16, "power", 1.073e-3, 3000, 14762),
        (CIFAR, 8, "linear", 2.2695e-5, 5500, 14740),
        (CIFAR, 8, "power", 8.3536e-4, 5500, 24096),
    ],
)
def test_the_papers_settings(curve, count, payoff, cost, optimum, contribution):
    group = {"count": count, "payoff": payoff, "cost": cost, "capacity": 100_000}
    result = run(four(devices={"all": group}, curve=curve, rounds=12))
    assert set(last(result, "local_optimum")) == {optimum}
    assert set(last(result)) == {contribution}


def test_simultaneous_play_cycles_under_equal_share():
    result = run(four("equal_share", rounds=6, dynamics={"order": "simultaneous"}))
    assert by_round(result).tolist() == [[0] * 4, OPTIMA["linear"]] * 3
    assert result.rounds["accuracy"].iloc[0] == 0
    assert (result.rounds["max_regret"] > 0).all()


def test_simultaneous_play_does_not_settle_with_a_margin():
    result = run(four(MARGIN, rounds=60, dynamics={"order": "simultaneous"}))
    assert (result.rounds["max_regret"] > 0).all()


def test_realfm_has_a_second_equilibrium_at_zero():
    scenario = four(devices={"all": {"count": 50, "cost": 5e-3}}, curve=SQRT | {"k": 10}, rounds=2)
    result = run(scenario)
    assert result.rounds[["total_contribution", "max_regret"]].to_numpy().max() == 0
    game = game_of(scenario)
    assert set(game.best_response(game.others(np.full(50, 150.0)))[0]) == {175}


@pytest.mark.parametrize(
    ("factor", "adjusted", "held"), [(1, 125.4, 125.4), (2, 195.5, 196.2), (5, 247.8, 250.1)]
)
def test_overstating_the_cost_pays(factor, adjusted, held):
    scenario = four("realfm", "power", {"devices.all.reported_cost_factor": [factor, 1, 1, 1]})
    result = run(scenario)
    assert last(result, "utility")[0] == pytest.approx(adjusted, abs=0.05)
    assert last(result, "reported_cost")[0] == pytest.approx(factor * 1e-2)
    assert last(result, "regret").max() == 0
    game = game_of(scenario)
    honest = game.others(np.array([16867.0, 15665, 14617, 12140]))
    assert game.best_response(honest)[1][0] == pytest.approx(held, abs=0.05)


def test_the_papers_payment_punishes_one_sample_more():
    def payments(payment):
        game = game_of(four(MARGIN | {"payment": payment}, "power")).take(np.array([0]))
        tries = np.arange(17_000.0, 18_000)[:, None]
        totals = {"contribution": tries + 43_828, "devices": 4}
        return game.reward(
            game.terms, tries, totals, game.context.expected_accuracy(totals["contribution"])
        )[1][:, 0]

    smooth, literal = payments("continuous"), payments("paper")
    assert (np.diff(smooth) > 0).all()
    drop = np.diff(literal).argmin()
    assert 17_000 + drop in (17534, 17535)
    assert literal[: drop + 1] == pytest.approx(smooth[: drop + 1])
    assert 0 <= literal[drop + 1] < smooth[drop + 1] / 10_000


def test_devices_may_expect_the_last_rate():
    result = run(four(MARGIN | {"rate_forecast": "last_round"}, "power"))
    unpaid = run(four("realfm", "power", rounds=1))
    assert by_round(result)[0].tolist() == last(unpaid).tolist()  # they expect no money at first
    assert result.rounds["payments"].iloc[0] > 0
    assert last(result) == pytest.approx([17535, 16236, 15112, 12480], abs=2)


def test_money_and_welfare_add_up():
    result = run(four(MARGIN, "power", {"server.payoff_scale": 2}))
    row, extra = result.rounds.iloc[-1], last(result) - last(result, "local_optimum")
    value = 2 * ((1 - row["accuracy"]) ** -2 - 1)
    assert row["accuracy"] == pytest.approx(0.95 - 2 / np.sqrt(last(result).sum()))
    assert row["rate"] == pytest.approx(0.1 * value / last(result).sum())
    assert last(result, "payment") == pytest.approx(row["rate"] * extra)
    assert row["server_utility"] == pytest.approx(value - row["payments"])
    assert row["welfare"] == pytest.approx(row["server_utility"] + last(result, "utility").sum())


def test_local_credits_the_server_with_the_mean_accuracy_alone():
    result = run(four("local", rounds=1))
    assert result.rounds["accuracy"][0] == pytest.approx(
        np.mean(0.95 - 2 / np.sqrt(OPTIMA["linear"]))
    )
    assert not last(result, "joined").any()
    assert last(result).tolist() == [0] * 4
    assert last(result, "utility").tolist() == last(result, "utility_alone").tolist()


def test_free_riders_get_more_than_their_data_gives():
    assert last(run(four("equal_share")), "free_riding").tolist() == [False, True, True, True]
    idle = {"devices.all.strategy": {"name": "fixed", "contribution": 0}}
    assert run(four("equal_share", "linear", idle)).rounds["free_rider_share"].max() == 0


def test_devices_that_keep_the_model_undo_realfm():
    assert last(run(four(overrides={"devices.all.keeps_model": True}, rounds=40))).tolist() == [
        464,
        0,
        0,
        0,
    ]


def test_a_joining_cost_keeps_out_those_who_gain_less():
    result = run(four(overrides={"devices.all.joining_cost": [0, 0, 0, 1e-3]}))
    assert last(result, "joined").tolist() == [True, True, True, False]
    assert last(result, "accuracy")[3] == pytest.approx(0.95 - 2 / np.sqrt(354))


def test_shaping_repays_a_convex_cost():
    result = run(four(overrides={"devices.all.cost_exponent": 1.2}))
    extra = last(result) - last(result, "local_optimum")
    assert (extra > 50).all()
    assert last(result, "utility") - last(result, "utility_alone") == pytest.approx(
        1e-9 * extra, rel=1e-4
    )


def test_regret_is_the_gap_to_the_best_response():
    scenario = four("equal_share", "linear", {"devices.all.strategy": "fixed"}, rounds=1)
    game, choice = game_of(scenario), np.array(OPTIMA["linear"], dtype=float)
    values = brute_force(game, game.others(choice))
    gap = values.max(axis=0) - values[OPTIMA["linear"], range(4)]
    assert last(run(scenario), "regret") == pytest.approx(gap)


@pytest.mark.parametrize("group", [{"payoff": "none"}, {"payoff_scale": 0}])
def test_realfm_refuses_devices_that_cannot_be_shaped(group):
    with pytest.raises(ScenarioError, match="worth nothing to device 0"):
        run(four(overrides={"devices.all": group}))
