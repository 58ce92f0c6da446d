"""Every two features meet in some scenario, and play soundly, or are refused as recorded.

PAIRS_SEED draws other scenarios, and audits them too.
"""

import io
import json
import os
import random
from pathlib import Path

import features
import pandas as pd
import pytest
from features import FEATURES, ON_A_CURVE, scenario_with
from fedmarket.agents.devices.mode_table import Mode
from fedmarket.sim import Scenario, audit, run
from fedmarket.sim.auditing.exploits.search import FIGURES
from fedmarket.sim.scenario import sections
from fedmarket.sim.scenario.groups import Group
from fedmarket.sim.scenario.merging import dotted, nest
from markets import NO_EXPLOITS, assert_as_recorded, assert_plays_soundly

RECORDS = Path(__file__).parents[1] / "fixtures/features"
REFUSED, PLAYED = (
    json.loads((RECORDS / f"{name}.json").read_text()) for name in ("refused_pairs", "on_a_curve")
)
FIRST_RELEASE = {
    "": (
        Scenario,
        "seed rounds devices mechanism curve training server dynamics imitation "
        "turnover detector log sweep events",
    ),
    "devices.a.": (
        Group,
        "count file cost local_optimum capacity payoff payoff_scale strategy "
        "reported_cost_factor cost_exponent joining_cost keeps_model quality "
        "local_steps samples attributes",
    ),
    "devices.a.modes.x.": (Mode, ""),
    "server.": (sections.ServerSettings, "payoff payoff_scale"),
    "log.": (sections.LogSettings, "every devices"),
    "training.": (
        sections.Training,
        "dataset model partition algorithm optimizer "
        "keep_optimizer_state learning_rate batch_size local_steps communication_rounds "
        "epochs validation_size individual_curves log_accuracy hardware engine",
    ),
}


def test_every_later_key_is_among_the_features():
    used = {key for feature in FEATURES.values() for key, _ in dotted(nest(feature))}
    for prefix, (settings, first) in FIRST_RELEASE.items():
        for key in settings.model_fields.keys() - first.split():
            assert any(f"{each}.".startswith(f"{prefix}{key}.") for each in used), key


@pytest.mark.parametrize("name", PLAYED)
def test_tables_and_audits_on_a_curve_are_as_recorded(name):
    result, before = run(scenario_with(name.split(" + "), base=ON_A_CURVE)), PLAYED[name]
    for table in "rounds", "agents":
        now = getattr(result, table).to_csv(index=False)
        now, then = (pd.read_csv(io.StringIO(each)) for each in (now, before[table]))
        assert_as_recorded(now, then, check_dtype=False)
    found = json.loads(audit(result, **NO_EXPLOITS).to_json()) | {"conditions": None}
    left_out = (*FIGURES, "breakaway_gain")
    found["untested"] = {it: why for it, why in found["untested"].items() if it not in left_out}
    if found["misreported"] not in (None, "cost"):  # the records are of lies about cost
        found |= {it: before["audit"][it] for it in ("most_tempted_device", "misreport_factor")}
        found["max_misreport_gain"] = found["misreport_gains"]["cost"]
    found["notes"] = [each for each in found["notes"] if "try no group" not in each]
    for figure, then in before["audit"].items():
        is_inexact = isinstance(then, float | dict) and figure != "givers"
        assert found[figure] == (pytest.approx(then) if is_inexact else then), figure


@pytest.mark.slow
def test_just_the_recorded_pairs_are_refused(tmp_path):
    table = features.table_of_owners(tmp_path)
    found = {" + ".join(pair): features.refusal(pair, table) for pair in features.pairs()}
    assert {pair: message for pair, message in found.items() if message} == REFUSED


@pytest.mark.slow
def test_every_other_pair_plays_soundly(tmp_path):
    table, seed = features.table_of_owners(tmp_path), os.environ.get("PAIRS_SEED")

    def fits(names):
        return features.changes_for(names) and not features.refusal(names, table)

    allowed = [pair for pair in features.pairs() if " + ".join(pair) not in REFUSED]
    for pack in features.packs(allowed, fits, random.Random(seed or 0)):
        print(pack)
        assert_plays_soundly(scenario_with(pack, table), is_thorough=bool(seed))
