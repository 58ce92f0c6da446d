"""A played round, and its rows in the log."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from ...agents.base import Floats, Integers
from ...agents.devices.curves import CURVES
from ...agents.game.game import Game
from ...agents.game.settlement import Settlement, below
from ...agents.luck import Luck
from ..accuracy.source import Measurement
from ..scenario.components import MECHANISM
from ..scenario.scenario import Scenario
from .population import Population
from .world import World

_TEXT, _WHOLE, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

ROUNDS = {
    "round": _WHOLE,
    "mechanism": _TEXT,
    "devices": _WHOLE,
    "participants": _WHOLE,
    "total_contribution": _NUMBER,
    "total_claimed": _NUMBER,
    "accuracy": _NUMBER,
    "expected_accuracy": _NUMBER,
    "free_rider_share": _NUMBER,
    "payments": _NUMBER,
    "server_utility": _NUMBER,
    "device_utility": _NUMBER,
    "welfare": _NUMBER,
    "max_regret": _NUMBER,
    "total_regret": _NUMBER,
    "below_alone_share": _NUMBER,
    "expected_below_alone_share": _NUMBER,
    "charged": _WHOLE,
    "at_capacity": _WHOLE,
    "diverged": _FLAG,
    "choices_digest": _TEXT,
}
AGENTS = {
    "round": _WHOLE,
    "device": _WHOLE,
    "group": _TEXT,
    "strategy": _TEXT,
    "cost": _NUMBER,
    "reported_cost": _NUMBER,
    "quality": _NUMBER,
    "capacity": _NUMBER,
    "local_optimum": _NUMBER,
    "joined": _FLAG,
    "contribution": _NUMBER,
    "claimed": _NUMBER,
    "accuracy": _NUMBER,
    "payment": _NUMBER,
    "utility": _NUMBER,
    "expected_utility": _NUMBER,
    "utility_alone": _NUMBER,
    "regret": _NUMBER,
    "free_riding": _FLAG,
}
TRAINING = {"round": _WHOLE, "communication_round": _WHOLE, "accuracy": _NUMBER}


def schemas(scenario: Scenario, population: Population) -> dict[str, pa.Schema]:
    """Every table's columns, fixed before round 1 so that all parts agree, whatever the events."""
    stages = [stage.settings for stage in scenario.stages]
    if any(isinstance(stage.mechanism.columns, str) for stage in stages):
        raise ValueError('mechanism: its columns must be a tuple, such as ("price",)')
    terms = {name: _NUMBER for stage in stages for name in stage.mechanism.columns}
    if taken := terms.keys() & ROUNDS.keys():
        raise ValueError(f"mechanism: the log already has a column called {min(taken)}")
    agents = AGENTS | ({"name": _TEXT} if "name" in population.blanks else {})
    if any(stage.detector for stage in stages):
        agents |= {"score": _NUMBER, "flagged": _FLAG}
    if any(stage.mechanism.delivers() for stage in stages):
        agents |= {"entitled_accuracy": _NUMBER, "delivered_accuracy": _NUMBER}
    tables = {"rounds": ROUNDS | terms, "agents": agents}
    if scenario.training and scenario.training.log_accuracy:
        tables["training"] = TRAINING
    return {name: pa.schema(columns.items()) for name, columns in tables.items()}


def logged_rows(
    scenario: Scenario, round_number: int, devices: Integers
) -> Integers | slice | None:
    """Which of the devices go into `agents` in a round. None if the round is left out."""
    log = scenario.log
    if round_number % log.every and round_number != scenario.rounds:
        return None
    if log.devices is None or log.devices >= scenario.size:
        return slice(None)
    luck = Luck(scenario.seed)
    founders = np.partition(luck.uniform("log", np.arange(scenario.size)), log.devices - 1)
    return np.flatnonzero(luck.uniform("log", devices) <= founders[log.devices - 1])


def standing(world: World, labels: list[str]) -> dict[str, Any]:
    """The columns of `agents` that are known before a round is played."""
    population, truth = world.population, world.truth
    return {
        "device": truth.device,
        "group": pa.DictionaryArray.from_arrays(population["group"], population.groups),
        "strategy": pa.DictionaryArray.from_arrays(population["strategy"], labels),
        "name": truth.attributes.get("name", np.empty(0)).astype(str),
        "cost": truth.cost,
        "reported_cost": world.reports.cost,
        "quality": truth.quality,
        "capacity": truth.capacity,
        "local_optimum": truth.local_optimum,
        "utility_alone": truth.utility_alone,
    }


@dataclass(frozen=True)
class Record:
    """Everything that happened in one round."""

    round: int
    standing: dict[str, Any]
    game: Game
    choice: Floats
    collected: Floats
    measurement: Measurement
    accuracy: float
    settlement: Settlement
    server_utility: float
    expected_utility: Floats
    regret: Floats

    @cached_property
    def agents(self) -> dict[str, Any]:
        """The round's columns of `agents`, and a few that only some runs log."""
        settled = self.settlement
        return self.standing | {
            "round": np.full(len(self.choice), self.round),
            "joined": self.choice >= 0,
            "contribution": self.collected,
            "claimed": np.maximum(self.choice, 0),
            "accuracy": settled.accuracy,
            "payment": settled.payment,
            "utility": settled.utility,
            "expected_utility": self.expected_utility,
            "regret": self.regret,
            "free_riding": settled.free_riding,
            "score": self.measurement.score,
            "flagged": self.measurement.flagged,
            "entitled_accuracy": settled.entitled,
            "delivered_accuracy": settled.delivered,
        }

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The round's row of `rounds`, with the terms that its own mechanism logs."""
        game, settled, joined = self.game, self.settlement, self.choice >= 0
        mechanism, truth, alone = game.mechanism, game.truth, game.truth.utility_alone
        claimed, paid = float(self.agents["claimed"].sum()), float(settled.payment.sum())
        believed = float(game.context.expected_accuracy(claimed))
        terms = {**game.terms, **mechanism.figures(game.terms, settled.totals, self.accuracy, paid)}
        for name in mechanism.columns:
            if not isinstance(terms.get(name), Real | np.bool_):
                raise game.broken(
                    f"lists the column {name!r}, which post or figures must give as one number"
                )
        participants, device_utility = int(joined.sum()), float(settled.utility.sum())
        digest = hashlib.blake2b(digest_size=8)
        for part in (truth.device, self.choice + 0.0, self.collected + 0.0, game.reports.cost):
            digest.update(part.tobytes())

        def share_below(utility: Floats) -> float:
            return float((joined & below(utility, alone)).sum() / max(participants, 1))

        return {
            "round": self.round,
            "mechanism": MECHANISM.name(mechanism),
            "devices": len(truth),
            "participants": participants,
            "total_contribution": float(self.collected.sum()),
            "total_claimed": claimed,
            "accuracy": self.accuracy,
            "expected_accuracy": mechanism.outcome(believed, truth.accuracy_alone),
            "free_rider_share": float(settled.free_riding.sum() / max(len(truth), 1)),
            "payments": paid,
            "server_utility": self.server_utility,
            "device_utility": device_utility,
            "welfare": self.server_utility + device_utility,
            "max_regret": float(self.regret.max(initial=0)),
            "total_regret": float(self.regret.sum()),
            "below_alone_share": share_below(settled.utility),
            "expected_below_alone_share": share_below(self.expected_utility),
            "charged": int((settled.payment < 0).sum()),
            "at_capacity": int(((self.collected >= truth.capacity) & (self.collected > 0)).sum()),
            "diverged": self.measurement.diverged,
            "choices_digest": digest.hexdigest(),
            **{name: float(terms[name]) for name in mechanism.columns},
        }

    def beliefs(self) -> dict[str, Any]:
        """What the audit needs, beside the population, to pose this round's game again."""
        game, forms = self.game, {kind: form for form, kind in CURVES.items()}
        curves = {"alone": game.truth.curve, "together": game.context.expected_accuracy}
        return {
            name: {"form": forms[type(curve)], "parameters": dict(vars(curve))}
            for name, curve in curves.items()
        } | {
            "choice": self.choice,
            "reported_cost": game.reports.cost,
            "last_terms": game.context.last_terms,
        }

    def tables(
        self, schemas: dict[str, pa.Schema], row: dict[str, Any], logged: Integers | slice | None
    ) -> dict[str, pa.Table]:
        """The round's part of each table, from its `row` of `rounds` and the `logged` devices."""
        progress = self.measurement.progress
        columns = {
            "training": {
                "round": [self.round] * len(progress),
                "communication_round": range(1, len(progress) + 1),
                "accuracy": progress,
            },
            "rounds": {name: [value] for name, value in row.items()},
        }
        if logged is not None:
            agents = {name: self.agents[name] for name in schemas["agents"].names}
            columns["agents"] = {
                name: values[logged]
                if isinstance(values, np.ndarray) or isinstance(logged, slice)
                else values.take(logged)
                for name, values in agents.items()
            }
        return {
            table: pa.table({f.name: _array(values[f.name], f.type) for f in schemas[table]})
            for table, values in columns.items()
            if table in schemas
        }


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """Text that repeats stays a dictionary, which Parquet stores as text at far less cost."""
    return values if isinstance(values, pa.DictionaryArray) else pa.array(values, kind)
