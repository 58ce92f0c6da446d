"""What a strategy is: a choice for any set of devices, given what they can see."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from ..base import Floats, Integers, Numbers, Settings, Totals, newest_with
from ..game.actions import Action, Choice, as_choice
from ..game.game import Game
from ..game.mechanism import Mechanism
from ..random_streams import RandomStreams


@dataclass(frozen=True)
class Memory:
    """What some devices remember, as named arrays that start at zero and are checkpointed.

    A device forgets everything when it changes its strategy.
    """

    arrays: dict[str, np.ndarray]
    prefix: str
    rows: Integers
    population: int

    def get(self, name: str, *shape: int) -> Floats:
        """An array [*shape, devices]."""
        if self.prefix + name not in self.arrays:
            return np.zeros((*shape, len(self.rows)))
        return self.arrays[self.prefix + name][..., self.rows]

    def set(self, name: str, values: Floats) -> None:
        """Store an array [..., devices]."""
        key = self.prefix + name
        if key not in self.arrays:
            self.arrays[key] = np.zeros((*values.shape[:-1], self.population))
        elif not self.arrays[key].flags.writeable:  # a snapshot holds it too
            self.arrays[key] = self.arrays[key].copy()
        self.arrays[key][..., self.rows] = values


@dataclass(frozen=True)
class Situation:
    """What the devices that choose can see. Every array has one entry per such device.

    >>> class Copier(agents.Strategy):
    ...     def choose(self, situation):
    ...         return situation.peers_last_mean
    >>> scenario = sim.load_scenario("three_devices", {"devices.all.strategy": Copier()})
    >>> sim.run(scenario).agents["contribution"].head(3).tolist()
    [250.0, 212.0, 62.0]
    """

    game: Game
    """The posted terms, with these devices' true types in `game.truth`."""
    others: Totals
    """The totals over the other devices' latest choices."""
    peers_last_mean: Floats
    """The other devices' mean contribution in the last round."""
    memory: Memory
    streams: RandomStreams
    peers_least: Floats | None = None
    """Only in `learn`: the least that the server counted for another joined device, among those
    that gave less than their capacity. Infinity if none did."""
    server: str = ""
    """Among `[servers]`: the one whose terms and totals these are."""
    by_server: Mapping[str, "Situation"] = field(default_factory=dict, repr=False)
    """Among `[servers]`, in a `Device`'s turn: what it sees at each."""

    def random(self, purpose: str) -> Floats:
        """One uniform number in (0, 1) per device, fixed by the seed, round and purpose."""
        return self.streams.uniform("strategy/" + purpose, self.game.truth.device)


@dataclass(frozen=True)
class Outlook:
    """What the devices that plan can see before the server posts. Arrays go by such device.

    >>> class Patient(agents.Strategy):
    ...     def choose(self, situation):
    ...         return 0
    ...     def plan_ahead(self, outlook):
    ...         amounts = np.array([0, 100, 400]).reshape(3, 1, 1).repeat(5, axis=1)
    ...         utilities = outlook.rollouts(agents.Action(amounts))
    ...         return agents.Action(amounts[utilities.sum(axis=1).argmax(axis=0), 0, 0])
    >>> scenario = sim.load_scenario("three_devices", {"devices.all.strategy": Patient()})
    >>> sim.run(scenario).agents["contribution"].tail(3).tolist()
    [0.0, 100.0, 400.0]
    """

    game: Game
    """The terms if no report changes, with these devices' true types in `game.truth`."""
    others: Totals
    """The totals over the other devices' latest choices."""
    last_choice: Floats
    memory: Memory
    carries_over: bool
    """Whether the server or a model that continues carries one round's choices into the next."""
    rollouts: Callable[[Action], Floats]
    """From actions [plans, rounds, devices] to the utilities that they lead to, in that shape.

    Each device tries its plans by itself, from this round on, on beliefs. The server and the
    others react. With a `principal`, a utility is that of all the principal's devices."""
    server: str = ""
    """Among `[servers]`: the one whose terms these are, at which the devices would now do best."""


class Strategy(Settings):
    """How devices choose. Only `choose` is required.

    >>> class Half(agents.Strategy):
    ...     def choose(self, situation):
    ...         return situation.game.truth.local_optimum / 2
    >>> scenario = sim.load_scenario("three_devices", {"devices.all.strategy": Half()})
    >>> sim.run(scenario).agents["contribution"].tail(3).tolist()
    [12.0, 50.0, 200.0]
    """

    always_revises: ClassVar[bool] = False
    """Whether it chooses in every round, whatever the `revision_rate`."""
    names_a_number: ClassVar[bool] = False
    """Whether it wants a particular contribution, which a posted menu may not hold."""

    @abstractmethod
    def choose(self, situation: Situation) -> Numbers:
        """Each device's contribution, `STAY_OUT` or a `Choice`. The nearest allowed is taken."""

    def decide(self, situation: Situation) -> Choice:
        """What is called in the place of `choose` where a market has modes."""
        return as_choice(self.choose(situation))

    def appeal(self, situation: Situation, choice: Choice) -> Numbers:
        """Among `[servers]`: how much each device wants the choice that it made for this one.

        A device chooses for every server, and joins where this is highest. By default it is the
        expected utility.
        """
        collected = 0 * choice.amount if self.forges() else None
        game, claimed = situation.game.in_modes(choice.mode), np.maximum(choice.amount, 0)
        return game.joining_utility(claimed, situation.others, collected)

    def learn(self, situation: Situation, choice: Floats, utility: Floats) -> None:
        """Update `situation.memory` after settlement. `situation.game.mode` has the modes."""

    def report(self, worth: Callable[[Sequence[float]], Floats]) -> Numbers:
        """The factor on its true cost that each device reports, before the server posts.

        `worth` gives the utilities [factors, devices] that some factors would lead to. NaN keeps
        the group's `reported_cost_factor`.
        """
        return np.nan

    def plan_ahead(self, outlook: Outlook) -> Action | None:
        """The round's action, if it is settled before the server posts. It overrides `choose`."""
        return None

    def forges(self) -> str | Callable[[Any], Any]:
        """The forgery that it uploads in place of collecting what it claims, or "".

        That is a built-in one's name, or a function from a `federated.Sight` to an update.
        """
        return ""

    def objection(self, mechanism: Mechanism) -> str | None:
        """Why the strategy makes no sense under this mechanism, if it does not."""
        if self.names_a_number and mechanism.fixed_menu:
            return "it picks its own contribution, and the mechanism only offers set items"
        return None


@lru_cache(maxsize=256)
def decides(kind: type[Strategy]) -> bool:
    """Whether `decide` speaks for a class of strategy: no newer `choose` outdates it."""
    return "decide" in newest_with(kind, "choose", "decide")


def scripted_forgeries(strategies: Sequence[Strategy]) -> np.ndarray:
    """Each one's forgery, or "", as an array of objects."""
    return np.fromiter((each.forges() or "" for each in strategies), dtype=object)
