"""What is kept of a settled round."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from ...agents.base import Floats
from ...agents.competition.either import AnyOutcome
from ...agents.game.outcome import Outcome
from ...agents.game.tolerance import Slopes, Tolerance

ByDevice = dict[str, Any]
"""Named arrays with one entry per device. Text that repeats is an Arrow dictionary."""

Played = TypeVar("Played", bound=AnyOutcome, covariant=True)


@dataclass(frozen=True, kw_only=True)
class RoundRecord(Generic[Played]):
    """A settled round, with all that the log and the audit want of it."""

    round: int
    outcome: Played
    standing: ByDevice
    """The devices' settings as the round opened."""
    last_terms: dict[str, Any]
    """What was kept of the round before."""
    records: dict[str, Floats]
    """The population's records, as the round found them."""
    server_utility: float
    welfare: float
    slopes: Slopes | None
    """How the outcome moves with the measured accuracy. None without training."""
    tolerance: Tolerance
    expected_utility: Floats
    regret: Floats
    occasional: ByDevice
    """The components' columns. A name is free for the user's own while its feature is off."""
    servers: "dict[str, Record]" = field(default_factory=dict)
    """In a competition, each server's own record."""

    @property
    def by_server(self) -> "dict[str, Record]":
        """Each server's own record, which for the one server of most markets is this."""
        return self.servers or {"": cast(Record, self)}

    @cached_property
    def agents(self) -> ByDevice:
        """The round's columns of `agents`, and a few that only some runs log."""
        outcome, settled = self.outcome, self.outcome.settlement
        always = {
            "round": np.full(len(outcome.choice), self.round),
            "joined": outcome.choice >= 0,
            "contribution": outcome.effort.collected,
            "claimed": outcome.effort.claimed,
            "accuracy": settled.accuracy,
            "payment": settled.payment,
            "utility": settled.utility,
            "expected_utility": self.expected_utility,
            "regret": self.regret,
            "free_riding": settled.free_riding,
            "score": outcome.measurement.score,
            "flagged": outcome.measurement.flagged,
            "entitled_accuracy": settled.entitled,
            "delivered_accuracy": settled.delivered,
        }
        return self.standing | always | self.occasional


Record = RoundRecord[Outcome]
"""That of one server."""
AnyRecord = RoundRecord[AnyOutcome]
