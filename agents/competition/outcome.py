"""From a competition and the devices' moves to all that the round brings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from typing import Any

import numpy as np

from ..base import Floats, Numbers
from ..game.effort import Effort
from ..game.environment import Environment, Measurement
from ..game.outcome import Outcome, as_effort
from ..game.settlement import Settlement
from .competition import Competition
from .moves import NOWHERE, Moves, at_own_server
from .standing import Standing

Environments = Mapping[str, Environment]
"""By server."""
_OF_A_DEVICE = ("entitled", "delivered", "accuracy", "payment", "free_riding")


def resolve_moves(
    game: Competition, plays: Sequence[tuple[Moves, np.ndarray]], environments: Environments
) -> Iterator["CompetitionOutcome"]:
    """`resolve_all` for a competition. All the servers' federations may train as one batch."""
    played, efforts = tee(
        as_effort(each, moves.seen_by(server), scripted)
        for moves, scripted in plays
        for server, each in enumerate(game.games)
    )
    each = [environments[name] for name in game.by_server] * len(plays)
    measured = each[0].measure_each([(own, it[1]) for own, it in zip(each, efforts, strict=True)])
    for moves, _ in plays:
        by_server = {
            name: Outcome(*next(played), next(measured), ~np.isin(moves.server, (NOWHERE, server)))
            for server, name in enumerate(game.by_server)
        }
        yield CompetitionOutcome(game.at(moves), moves, by_server)


@dataclass(frozen=True)
class CompetitionOutcome:
    """The servers' outcomes as one. A device has its own server's figures, net of rivalry."""

    game: Competition
    """With the devices at the servers, and in the modes, that they chose."""
    moves: Moves
    by_server: Mapping[str, Outcome]
    """In each, all but the server's members stay out."""

    def own(self, read: Callable[[Outcome], Numbers]) -> Any:
        """For each device, what is read of its server's outcome, or of the first if it has none."""
        return at_own_server(map(read, self.by_server.values()), self.moves.server)

    def mean(self, figures: Sequence[Numbers]) -> float:
        """The mean of the servers' figures by their members, among those that got any data.

        If none did, it is the largest. None stands for a server that has no such figure.
        """
        sizes = ((it.choice >= 0).sum() * (it.choice > 0).any() for it in self.by_server.values())
        given = [each for each in zip(figures, sizes, strict=True) if each[0] is not None]
        if len(joined := [each for each in given if each[1]]) < 2:
            return float(max(joined or given)[0])
        values, members = np.transpose(joined)
        return float(np.average(values, weights=members))

    @property
    def choice(self) -> Floats:
        """Each device's claim, or `STAY_OUT`."""
        return self.moves.amount

    @cached_property
    def effort(self) -> Effort:
        """What the devices claim and collect. What arrives in time is in each server's outcome."""
        return replace(next(iter(self.by_server.values())).effort, choice=self.choice)

    @cached_property
    def measurement(self) -> Measurement:
        """The accuracies, scores and flags."""
        return Measurement(
            accuracy=self.accuracy,
            model_accuracy=self.own(lambda it: it.model_accuracy),
            score=self.own(lambda it: it.measurement.score),
            flagged=self.own(lambda it: it.measurement.flagged),
        )

    @cached_property
    def accuracy(self) -> float:
        """A, as the mean member has it."""
        return self.mean([each.accuracy for each in self.by_server.values()])

    @cached_property
    def rivalry_cost(self) -> Floats:
        """What each device loses by its rivals' accuracy."""
        if not self.game.rivalry:
            return np.zeros(len(self.choice))
        return self.game.rivalry.cost_at(self.own(lambda it: it.settlement.accuracy))

    @cached_property
    def settlement(self) -> Settlement:
        """Each device's accuracy, payment and utility. Totals and models are the servers'."""

        def own(name: str) -> Any:
            return self.own(lambda it: getattr(it.settlement, name))

        net = {name: own(name) - self.rivalry_cost for name in ("utility", "unpaid_utility")}
        return Settlement(totals={}, models={}, **{it: own(it) for it in _OF_A_DEVICE}, **net)

    @property
    def utility_on_average(self) -> Floats:
        """As `Outcome.utility_on_average`."""
        return self.own(lambda it: it.utility_on_average) - self.rivalry_cost

    @cached_property
    def utility_alone(self) -> Floats:
        """What each device would have had by staying out, while the others did as they did.

        Its rivals' accuracies are the measured ones, moved by as much as beliefs say.
        """
        alone, rivalry = self.game.truth.utility_alone, self.game.rivalry
        if not rivalry:
            return alone
        standing = Standing(self.game, self.moves)
        believed = standing.prospects(np.arange(len(alone)))[0][0].truth.utility_alone
        surprise = self.rivalry_cost - rivalry.cost_at(standing.expected()[0])
        return np.where(self.choice >= 0, believed - surprise, alone - self.rivalry_cost)

    @property
    def paid(self) -> float:
        """The sum of the payments."""
        return sum(each.paid for each in self.by_server.values())

    @property
    def server_utility(self) -> float:
        """The sum of the servers' utilities."""
        return sum(each.server_utility for each in self.by_server.values())

    @property
    def welfare(self) -> float:
        """The sum of all utilities."""
        servers = sum(each.server_value - each.cost_of_time for each in self.by_server.values())
        return servers + self.total(self.settlement.unpaid_utility)

    def total(self, values: Floats) -> float:
        """The sum of some values over the devices."""
        return float(values.sum())

    def settled(self) -> "CompetitionOutcome":
        """As `Outcome.settled`. In each server's, all have their real accuracies and utilities."""
        by_server = {name: each.settled() for name, each in self.by_server.items()}
        real = {"accuracy": self.settlement.accuracy, "utility": self.settlement.utility}
        for each in by_server.values():
            vars(each)["settlement"] = replace(each.settlement, **real)
        other = replace(self, by_server=by_server)
        vars(other)["settlement"] = self.settlement
        return other
