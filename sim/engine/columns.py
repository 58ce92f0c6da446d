"""The log's columns that several parts must know. Components declare the rest.

docs/reference/log.md says what each means.
"""

from typing import Any

import pyarrow as pa

from ...analysis.store.tables import filler

Columns = dict[str, pa.DataType]
"""One table's columns, in order."""
Tables = dict[str, Columns]
Row = dict[str, Any]
"""One round's row of `rounds`."""

TEXT, WHOLE, NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

ROUNDS = {
    "round": WHOLE,
    "mechanism": TEXT,
    "devices": WHOLE,
    "participants": WHOLE,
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
    "regretful": WHOLE,
    "gain_above_alone": NUMBER,
    "loss_below_alone": NUMBER,
    "below_alone_share": NUMBER,
    "expected_below_alone_share": NUMBER,
    "charged": WHOLE,
    "at_capacity": WHOLE,
    "diverged": _FLAG,
    "choices_digest": TEXT,
}
AGENTS = {
    "round": WHOLE,
    "device": WHOLE,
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
SERVERS = {"round": WHOLE, "server": TEXT, "entry": TEXT, "detector": TEXT}
TRAINING = {"round": WHOLE, "communication_round": WHOLE, "accuracy": NUMBER}

DETECTION = {"score": NUMBER, "flagged": _FLAG}
DELIVERY = {"entitled_accuracy": NUMBER, "delivered_accuracy": NUMBER}
VALUES = {"value": NUMBER, "value_error": NUMBER, "expected_value": NUMBER}
OWN_TESTS = {
    "rounds": {"own_belief_error": NUMBER},
    "agents": {"model_accuracy": NUMBER, "expected_model_accuracy": NUMBER},
}
"""What comes with the first round in which a device tests on its own data, or has its own model."""
FAIRNESS = {"accuracy_alone": NUMBER, "received_accuracy": NUMBER}
EVERY_AGENTS_COLUMN = AGENTS | DETECTION | DELIVERY | OWN_TESTS["agents"]


def merged(tables: Tables, more: Tables) -> Tables:
    """The columns of both. A table that gains none is the very one that it was."""
    grown = {
        table: tables.get(table, {}) | columns
        for table, columns in more.items()
        if columns.keys() - tables.get(table, {}).keys()
    }
    return tables | grown


def with_servers(tables: Tables) -> Tables:
    """The columns where servers have names. Their table has all that `rounds` has."""
    own = SERVERS | tables.get("rounds", {}) | tables.get("servers", {})
    return tables | {"servers": own}


def in_full(row: Row, tables: Tables, table: str = "rounds") -> Row:
    """A row of a server's history, with a blank in each of a table's columns that it lacks."""
    return {name: filler("rounds", name) for name in tables[table]} | row
