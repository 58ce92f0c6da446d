"""`grim_trigger`, and the discount that its agreements need."""

import json
import math

import numpy as np
import pytest
from fedmarket.agents import STAY_OUT
from fedmarket.sim import Market, audit, load_scenario, run
from markets import assert_same_tables, by_round, last, stop_after

EQUILIBRIUM = [0] * 6 + [200] * 2
GRIM = {"name": "grim_trigger", "contribution": 100}


def silos(overrides=None):
    return load_scenario("agreement", overrides)


def played(scenario, round_number, given):
    """With some choices made from outside in one round."""
    market = Market(scenario)
    while market.running:
        with market.open_round() as opened:
            opened.choose(given if opened.number == round_number else {})
    return run(market)


def test_the_published_values_hold(tmp_path):
    selfish = run(silos({"devices.silos.strategy": "best_response"}))
    assert last(selfish).tolist() == EQUILIBRIUM
    assert audit(selfish).discount_needed is None

    run(silos(), tmp_path)
    found = audit(tmp_path)
    assert (round(found.discount_needed, 4), found.device_needing_most_patience) == (0.6194, 0)
    assert "0.6194" in str(found)

    found = audit(run(silos({"devices.silos.strategy.contribution": 50})))
    assert found.discount_needed == math.inf
    assert float(json.loads(found.to_json())["discount_needed"]) == math.inf


@pytest.mark.parametrize("agreed", [70, 100, 150, 200])
def test_the_discount_matches_brute_force(agreed):
    scale, tries = np.arange(10, 18), np.arange(201)[:, None]

    def utility(own, total):
        return scale * (0.95 - 1 / np.sqrt(total)) - 0.001 * own

    deviation, rest = utility(tries, 7 * agreed + tries).max(axis=0), utility(agreed, 8 * agreed)
    needed = (deviation - rest) / (deviation - utility(np.array(EQUILIBRIUM), 400))
    found = audit(run(silos({"devices.silos.strategy.contribution": agreed}))).discount_needed
    assert found == pytest.approx(needed.max() if needed.max() < 1 else math.inf)


def test_one_deviation_ends_the_agreement_from_the_next_round_on():
    given = by_round(played(silos(), 3, {0: 99}))
    assert given[:3, 1:].tolist() == [[100] * 7] * 3
    assert (given[3, 0], given[3, 1]) == (100, 0)  # nobody else had given less yet
    assert given[-1].tolist() == EQUILIBRIUM


@pytest.mark.parametrize(
    ("changes", "given"),
    [
        ({}, {0: STAY_OUT}),
        ({}, {0: 150}),
        ({"devices.silos.capacity": [30] + [200] * 7}, {}),
        ({"dynamics": {"start": "zero", "revision_rate": 0.2}}, {}),
    ],
)
def test_staying_out_giving_all_one_has_and_the_start_trigger_nobody(changes, given):
    assert (by_round(played(silos(changes), 3, given))[:, 1:] == 100).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"devices.silos.latency": [9] + [0] * 7, "server.deadline": 1},
        {
            "devices.silos.strategy": ["faker"] + [GRIM] * 7,
            "detector": {"name": "spot_check", "chance": 1, "foreseen": True},
        },
    ],
)
def test_a_late_or_flagged_upload_counts_as_nothing(changes):
    assert last(run(silos(changes))).tolist() == EQUILIBRIUM


def test_a_newcomer_knows_nothing_of_the_past():
    newcomer = {"count": 1, "cost": 0.001, "capacity": 200, "strategy": GRIM}
    result = played(silos({"events": [{"round": 8, "devices": {"new": newcomer}}]}), 2, {0: 0})
    assert by_round(result)[7:10, 8].tolist() == [100, 0, 0]


def test_the_trigger_outlasts_a_resume_and_a_change_of_heart(tmp_path):
    rider = {"count": 1, "cost": 1, "strategy": {"name": "fixed", "contribution": 0}}
    events = [{"round": 2, "devices": {"rider": {"count": 0}}}]
    scenario = silos({"devices.rider": rider, "events": events})
    stop_after(scenario, tmp_path, 2)
    resumed = run(tmp_path, tmp_path, resume=True)
    assert last(resumed).tolist() == EQUILIBRIUM
    assert_same_tables(resumed, run(scenario))


def test_a_triggered_device_picks_its_mode():
    scenario = silos({"devices.silos.modes": {"dear": {}, "cheap": {"cost_factor": 0.5}}})
    result = played(scenario, 3, {0: 0})
    assert set(by_round(result, "mode")[0]) == {"dear"}
    assert last(result, "mode")[-1] == "cheap"
    assert audit(run(scenario)).discount_needed > 0


def test_no_discount_is_given_for_play_that_moves_or_is_forged():
    assert audit(run(silos({"devices.silos.strategy": "logit"}))).discount_needed is None
    found = audit(run(silos({"devices.silos.strategy": ["faker"] + [GRIM] * 7})))
    assert found.discount_needed is None
    assert "a strategy forges" in str(found)
