"""Saving a market between rounds, and putting it back."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import mesa

from ...agents import Device, Server
from ...agents.base import MarketError
from .bridge.collecting import RoundsCollector
from .bridge.host import Generators, Host
from .core import Core, SavedCore

Attributes = dict[str, Any]
_AGENTS_BASICS = {"model", "unique_id", "number", "_link", "_name"}


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A market between two rounds. Get one from `Market.snapshot`, for `Market.restore`.

    >>> market = sim.Market("three_devices")
    >>> snapshot = market.snapshot()
    >>> market.step()
    >>> market.restore(snapshot)
    >>> market.round
    0
    """

    round: int
    """How many rounds had been played."""
    saved: "_Saved" = field(repr=False)
    """The market's state and the user's objects. It is not public."""


@dataclass(frozen=True, kw_only=True)
class _Saved:
    core: SavedCore
    source: object
    """Stands for the market that it was taken from."""
    running: bool
    generators: Generators
    agents: list[mesa.Agent]
    """The agents that are not as the market would make them."""
    attributes: list[Attributes]
    """The user's own attributes of the market, and then of each of these agents."""


class Keeper:
    """Takes and restores one market's snapshots, with what the user has added to it."""

    def __init__(self, core: Core, host: Host, built_in: Collection[str]) -> None:
        """`built_in` are the market's attributes that are not the user's."""
        self._core, self._host, self._built_in = core, host, set(built_in)
        self._identity = object()

    def take(self) -> Snapshot:
        """The market as it is now."""
        self._core.require_closed("take a snapshot")
        self._host.roster.catch_up()
        model, agents = self._host.model, self._users_agents()
        saved = _Saved(
            core=self._core.save(),
            source=self._identity,
            running=model.running,
            generators=self._host.generators(),
            agents=agents,
            attributes=self._copied([self._own(each) for each in (model, *agents)], agents),
        )
        return Snapshot(round=self._core.round, saved=saved)

    def restore(self, snapshot: Snapshot) -> None:
        """Put the market back, or forward, to a snapshot. Its own scenario goes on from there."""
        core, model = self._core, self._host.model
        core.require_closed("restore a snapshot")
        if not isinstance(snapshot, Snapshot):
            raise MarketError(
                f"restore takes what snapshot() returns, not {type(snapshot).__name__}"
            )
        saved = snapshot.saved
        is_ours, state = saved.source is self._identity, saved.core.under(core.scenario)
        is_as_saved = state is saved.core
        if is_ours:
            self._put_back(saved.agents, self._copied(saved.attributes, saved.agents))
        else:
            _require_nothing_added(saved)
            state = state.reloaded() if is_as_saved else state
        core.go_back_to(state)
        if not is_ours and isinstance(model.datacollector, RoundsCollector):
            model.datacollector = RoundsCollector(core.logbook)
        self._host.set_generators(saved.generators)
        self._host.after_going_back()
        if is_as_saved:
            model.running = saved.running

    def _put_back(self, agents: list[mesa.Agent], attributes: list[Attributes]) -> None:
        model, roster, wanted = self._host.model, self._host.roster, set(agents)
        for agent in self._users_agents():
            if agent not in wanted and type(agent) in (Device, Server):
                self._set_own(agent, {"pos": None})
            else:
                roster.dismiss(agent)
        for name in [name for name, each in roster.seated.items() if type(each) is not Server]:
            Server(model, name=name)
        for agent in (*roster.seated.values(), *agents):
            roster.seat(agent)
        for owner, own in zip((model, *agents), attributes, strict=True):
            self._set_own(owner, own)

    def _users_agents(self) -> list[mesa.Agent]:
        roster = self._host.roster
        return [
            agent
            for agent in (*roster.seated.values(), *roster.devices.values(), *roster.own)
            if type(agent) not in (Device, Server) or not _only_blank_position(self._own(agent))
        ]

    def _own(self, owner: Any) -> Attributes:
        """The attributes of the market or an agent that are the user's business."""
        if owner is self._host.model:
            built_in = self._built_in
        else:
            built_in = _AGENTS_BASICS if isinstance(owner, Device | Server) else {"model"}
        return {name: each for name, each in vars(owner).items() if name not in built_in}

    def _set_own(self, owner: Any, attributes: Attributes) -> None:
        for name in self._own(owner):
            del vars(owner)[name]
        vars(owner).update(attributes)

    def _copied(self, attributes: list[Attributes], agents: list[mesa.Agent]) -> list[Attributes]:
        """Deep copies, in which the market, its agents and its generators are still themselves."""
        model, roster = self._host.model, self._host.roster
        ours = *roster.seated.values(), *roster.devices.values()
        kept = (model, model.random, model.rng, *ours, *agents)
        memo: dict[int, Any] = {id(each): each for each in kept}

        def copied(name: str, value: Any) -> Any:
            try:
                return copy.deepcopy(value, memo)
            except TypeError as error:
                raise MarketError(
                    f"a snapshot cannot copy the attribute {name}: {error}"
                ) from error

        return [{name: copied(name, each) for name, each in own.items()} for own in attributes]


def _only_blank_position(attributes: Attributes) -> bool:
    return attributes.keys() == {"pos"} and attributes["pos"] is None


def _require_nothing_added(saved: _Saved) -> None:
    """Another market has no place for the agents and attributes that the user gave this one."""
    added = [name for name in saved.attributes[0] if name != "datacollector"]
    if added := added + [type(agent).__name__ for agent in saved.agents]:
        raise MarketError(
            f"the snapshot holds agents or attributes of your own, such as {added[0]}, so only the "
            "market that took it can restore it; for a second market, use copy.deepcopy or pickle"
        )
