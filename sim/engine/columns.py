"""The columns of the log's tables. docs/reference/log.md says what each means."""

import math
from collections.abc import Mapping
from numbers import Real

import pyarrow as pa

from ...agents.mechanisms import Mechanism
from ...agents.solvers.stackelberg import CHOSEN
from ...analysis.metrics.measures import DATA_ERRORS
from ..scenario.scenario import Scenario
from ..scenario.time_keys import TIME_IN_AGENTS, TIME_IN_ROUNDS
from .population.membership import SETTINGS
from .population.table import Population

Columns = dict[str, pa.DataType]
"""One table's columns, in order."""

TEXT, _WHOLE, NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

ROUNDS = {
    "round": _WHOLE,
    "mechanism": TEXT,
    "devices": _WHOLE,
    "participants": _WHOLE,
    "total_contribution": NUMBER,
    "total_claimed": NUMBER,
    "accuracy": NUMBER,
    "expected_accuracy": NUMBER,
    "free_rider_share": NUMBER,
    "shirker_share": NUMBER,
    "forged_share": NUMBER,
    "payments": NUMBER,
    "server_utility": NUMBER,
    "device_utility": NUMBER,
    "device_utility_alone": NUMBER,
    "welfare": NUMBER,
    "max_regret": NUMBER,
    "total_regret": NUMBER,
    "regretful": _WHOLE,
    "gain_above_alone": NUMBER,
    "loss_below_alone": NUMBER,
    "below_alone_share": NUMBER,
    "expected_below_alone_share": NUMBER,
    "charged": _WHOLE,
    "at_capacity": _WHOLE,
    "diverged": _FLAG,
    "choices_digest": TEXT,
}
AGENTS = {
    "round": _WHOLE,
    "device": _WHOLE,
    "group": TEXT,
    "strategy": TEXT,
    "cost": NUMBER,
    "reported_cost": NUMBER,
    "quality": NUMBER,
    "capacity": NUMBER,
    "local_optimum": NUMBER,
    "joined": _FLAG,
    "contribution": NUMBER,
    "claimed": NUMBER,
    "accuracy": NUMBER,
    "payment": NUMBER,
    "utility": NUMBER,
    "expected_utility": NUMBER,
    "utility_alone": NUMBER,
    "regret": NUMBER,
    "free_riding": _FLAG,
}
TRAINING = {"round": _WHOLE, "communication_round": _WHOLE, "accuracy": NUMBER}

DETECTION = {"score": NUMBER, "flagged": _FLAG}
DELIVERY = {"entitled_accuracy": NUMBER, "delivered_accuracy": NUMBER}
VALUES = {"value": NUMBER, "value_error": NUMBER, "expected_value": NUMBER}
BELIEFS = {"beliefs": TEXT, "belief_error": NUMBER}
OWN_TESTS = {
    "rounds": {"own_belief_error": NUMBER},
    "agents": {"model_accuracy": NUMBER, "expected_model_accuracy": NUMBER},
}
"""What comes with the first round in which a device tests on its own data."""
EVERY_AGENTS_COLUMN = AGENTS | DETECTION | DELIVERY | OWN_TESTS["agents"]


def scenario_columns(scenario: Scenario, population: Population) -> dict[str, Columns]:
    """The columns that a scenario needs in any of its rounds, by table."""
    stages = [stage.settings for stage in scenario.stages]
    tables = {"rounds": dict(ROUNDS), "agents": dict(AGENTS)}
    if "name" in population.blanks:
        tables["agents"]["name"] = TEXT
    if any(stage.detector for stage in stages):
        tables["agents"] |= DETECTION
    if scenario.all_modes:
        tables["agents"]["mode"] = TEXT
    if scenario.has_privacy:
        tables["agents"] |= {"rho": NUMBER, "epsilon": NUMBER}
    if any(stage.fine is not None for stage in stages):
        tables["agents"]["flag_chance"] = NUMBER
    if any(stage.valuation for stage in stages):
        tables["agents"] |= VALUES
    if scenario.ever_keeps_time:
        tables["rounds"] |= dict.fromkeys(TIME_IN_ROUNDS, NUMBER)
        tables["agents"] |= dict.fromkeys(TIME_IN_AGENTS, NUMBER)
    if scenario.training:
        tables["rounds"] |= {"communication_rounds": _WHOLE}
        tables["rounds"] |= dict.fromkeys(DATA_ERRORS.values(), NUMBER)
    if scenario.training and scenario.mechanism.buys == "samples":
        tables["rounds"] |= BELIEFS
    if any(stage.stackelberg for stage in stages):
        tables["rounds"][CHOSEN] = NUMBER
    for stage in stages:
        for table, columns in mechanism_columns(stage.mechanism).items():
            tables[table] |= columns
    if scenario.training and scenario.training.log_accuracy:
        tables["training"] = dict(TRAINING)
    return tables


def result_columns(scenario: Scenario, population: Population) -> list[str]:
    """Those that a run's result has the means of."""
    columns = scenario_columns(scenario, population)["rounds"]
    columns |= OWN_TESTS["rounds"] if population["tests_on"].any() else {}
    return [name for name, kind in columns.items() if kind != TEXT and name != "round"]


def mechanism_columns(mechanism: Mechanism) -> dict[str, Columns]:
    """The columns that a mechanism adds, by table."""
    if isinstance(mechanism.columns, str):
        raise ValueError('mechanism: its columns must be a tuple, such as ("price",)')
    if taken := ROUNDS.keys() & mechanism.columns:
        raise ValueError(f"mechanism: the log already has a column called {min(taken)}")
    agents = dict(DELIVERY) if mechanism.delivers() else {}
    if mechanism.needs_values:
        agents |= VALUES
    return {
        "rounds": dict.fromkeys(mechanism.columns, NUMBER),
        "agents": agents | _remembered(mechanism),
    }


def _remembered(mechanism: Mechanism) -> Columns:
    memory = mechanism.first_memory()
    if not isinstance(memory, Mapping) or not all(
        isinstance(name, str) and isinstance(first, Real) and math.isfinite(first)
        for name, first in memory.items()
    ):
        raise ValueError("mechanism: first_memory must return a dictionary of numbers by name")
    if taken := memory.keys() & {*EVERY_AGENTS_COLUMN, *VALUES, *SETTINGS, "name"}:
        raise ValueError(f"mechanism: cannot remember {min(taken)}, which every device has already")
    return dict.fromkeys(memory, NUMBER)
