"""What is known of each device: before a round is played, and once it is settled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ...agents.base import Floats, Totals
from ...agents.devices.privacy import epsilon_of
from ...agents.game.game import Game
from ...agents.game.observed import Observed
from ...agents.game.options import STAY_OUT
from ...agents.game.settlement import Settlement
from ...agents.game.tolerance import Slopes, Tolerance
from ..environments.source import Measurement
from ..scenario.families import PAYOFF
from ..scenario.own_tests import TESTS
from .population.membership import SETTINGS
from .population.table import ATTRIBUTE
from .state import World

ByDevice = dict[str, Any]
"""Named arrays with one entry per device. Text that repeats is an Arrow dictionary."""


def standing(world: World) -> ByDevice:
    """The devices' settings and attributes as they are now, and what follows from them."""
    population, truth = world.population, world.truth
    attributes = {name: population[ATTRIBUTE + name] for name in population.blanks}
    if "name" in attributes:
        attributes["name"] = attributes["name"].astype(str)
    payoffs = [PAYOFF.name(each) for each in population.kinds["payoff"]]
    settings = {key: population[key] for key in SETTINGS}
    return (settings | attributes) | {
        "device": truth.device,
        "group": pa.DictionaryArray.from_arrays(population["group"], population.groups),
        "strategy": pa.DictionaryArray.from_arrays(population["strategy"], population.kinds.labels),
        "payoff": pa.DictionaryArray.from_arrays(population["payoff"], payoffs),
        "tests_on": pa.DictionaryArray.from_arrays(population["tests_on"].view(np.int8), TESTS),
        "cost": truth.cost,
        "reported_cost": world.reports.cost,
        "quality": truth.quality,
        "capacity": truth.capacity,
        "local_optimum": truth.local_optimum,
        "utility_alone": truth.utility_alone,
    }


def mode_names(game: Game, choice: Floats) -> pa.DictionaryArray:
    """The name of each device's mode. It is "" for one that has none, or stays out."""
    modes = game.truth.modes
    names, number = np.unique(np.append("", modes.table.name if modes else []), return_inverse=True)
    own = number[1 + modes.places] if modes else 0
    return pa.DictionaryArray.from_arrays(np.where(choice >= 0, own, 0), names.tolist())


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Everything that happened in one round."""

    round: int
    standing: ByDevice
    game: Game
    """With the devices in the modes that they chose."""
    last_terms: dict[str, Any]
    """What was kept of the round before."""
    records: dict[str, Floats]
    """The population's, as the round found them."""
    choice: Floats
    collected: Floats
    measurement: Measurement
    accuracy: float
    as_tested: Floats | None
    """The model's accuracy as each device tests it. None where that is A for all."""
    settlement: Settlement
    server_utility: float
    welfare: float
    slopes: Slopes | None
    """None without training."""
    tolerance: Tolerance
    expected_utility: Floats
    regret: Floats
    has_modes: bool
    """Whether the scenario has any, in this round or another."""
    privacy: tuple[Floats, Floats] | None
    """The ρ that each device spent in this round, and so far. None if no mode ever has one."""

    @property
    def believed_totals(self) -> Totals:
        """Of the claims that were not flagged, as the devices' belief counts them."""
        game = self.game
        if not game.truth.modes:
            return self.settlement.totals
        counted = np.where(self.measurement.flagged, STAY_OUT, self.choice)
        return game.context.belief.totals_of(game.truth, counted)

    @cached_property
    def expected(self) -> tuple[float, Floats]:
        """What `accuracy` and `as_tested` were expected to be, at the claims."""
        return self.game.expected(self.choice)

    @property
    def observed(self) -> Observed:
        """What the server saw."""
        measured, settled = self.measurement, self.settlement
        return Observed(
            joined=self.choice >= 0,
            contribution=self.game.truth.received(np.maximum(self.choice, 0)),
            accuracy=settled.delivered,
            payment=settled.payment,
            value=np.zeros(len(self.choice)) if measured.value is None else measured.value,
            score=measured.score,
            flagged=measured.flagged,
        )

    @cached_property
    def occasional(self) -> ByDevice:
        """The columns whose names are free for the user's own while their feature is off."""
        measured, columns = self.measurement, dict(self.game.context.memory)
        if self.has_modes:
            columns["mode"] = mode_names(self.game, self.choice)
        if self.privacy:
            columns |= {"rho": self.privacy[0], "epsilon": epsilon_of(self.privacy[1])}
        if self.game.truth.modes and self.game.context.fine is not None:
            columns["flag_chance"] = self.game.truth.flag_chance * (self.observed.contribution > 0)
        if sheet := measured.timesheet:
            columns["upload_time"] = self.game.truth.upload_time(np.maximum(self.choice, 0))
            columns |= {"uploads": sheet.uploads, "dropped_uploads": sheet.dropped}
        if measured.value is None:
            return columns
        return columns | {
            "value": measured.value,
            "value_error": measured.value_error,
            "expected_value": self.game.expected_values(self.choice),
        }

    @cached_property
    def agents(self) -> ByDevice:
        """The round's columns of `agents`, and a few that only some runs log."""
        settled = self.settlement
        columns = self.standing | {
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
        if self.as_tested is not None:
            columns["model_accuracy"] = self.as_tested
            columns["expected_model_accuracy"] = self.expected[1] + np.zeros(len(self.choice))
        return columns | self.occasional
