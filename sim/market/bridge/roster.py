"""Which Python objects stand for the server, the devices and the user's own agents."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import mesa
import numpy as np

from ....agents import Device, Server
from ....agents.base import MarketError, unknown
from ....agents.mesa_agents import seat_of
from ..core import Core
from .link import DEVICE_NAMES, SERVER_NAMES, MarketLink
from .registry import Registry

DeviceClass = type[Device] | Mapping[str, type[Device]]
"""One class for all devices, or one for each of some groups."""


class Roster:
    """A plain device gets an object only when it is asked for, so a million cost nothing."""

    def __init__(
        self, model: mesa.Model, core: Core, link: MarketLink, device_class: DeviceClass
    ) -> None:
        self._model, self._core, self._link = model, core, link
        self._registry = Registry(model)
        self.device_class = device_class
        self._classes = _by_group(device_class, core.state.population.groups)
        self.seated: dict[str, Server] = {}
        """The servers by name, even those that are closed or not yet open."""
        self.devices: dict[int, Device] = {}
        """The objects made so far, by number."""
        self._subclassed: dict[int, Device] = {}
        self.own: dict[mesa.Agent, None] = {}
        """The user's other agents, in the order in which they came."""
        self._all_made = False
        self._last_own_id = 0

    @property
    def servers(self) -> dict[str, Server]:
        """The open servers by name, which is "" for `[server]`."""
        return {name: self.seated[name] for name in self._core.state.now.by_server}

    def seat_servers(self) -> None:
        """Follow the servers that have opened and closed."""
        is_open = self._core.state.now.by_server
        for name in (name for name in is_open if name not in self.seated):
            Server(self._model, name=name)
        for name, server in self.seated.items() if self._core.scenario.servers else ():
            self._registry.show(server, name in is_open)

    def device(self, number: int) -> Device:
        """The object of a device that is present."""
        self._link.require_present(number)
        if number not in self.devices:
            population = self._core.state.population
            group = population["group"][population["device"].searchsorted(number)]
            kind = self._classes[group]
            kind(self._model, int(number))
            if number not in self.devices:
                raise MarketError(
                    f"{kind.__name__}.__init__ must call super().__init__(model, number)"
                )
        return self.devices[number]

    def make_all(self) -> None:
        """From now on, have an object for every device."""
        if not self._all_made:
            self._all_made = True
            try:
                self.catch_up()
            except BaseException:
                self._all_made = False
                raise
        self._registry.put_in_order()

    def catch_up(self) -> None:
        """Follow the devices that have come and gone."""
        population, leaving = self._core.state.population, self._core.changes.leaving
        if self._registry.was_tampered_with():
            self._core.logbook.warn(
                "market.agents was changed directly, which the market ignores; call an agent's "
                "remove(), and select or sort without inplace=True"
            )
        self.seat_servers()
        made = np.fromiter(self.devices, np.int64)
        for number, present in zip(made.tolist(), population.has(made).tolist(), strict=True):
            self._registry.show(self.devices[number], present and number not in leaving)
        wanted = np.array([self._all_made or kind is not Device for kind in self._classes])
        if wanted.any():
            for number in population["device"][wanted[population["group"]]].tolist():
                if number not in self.devices and number not in leaving:
                    self.device(number)

    def forget_leavers(self) -> None:
        """Drop the objects of devices that have gone, which only an abandoned round would want."""
        made = np.fromiter(self.devices, np.int64)
        for number in made[~self._core.state.population.has(made)].tolist():
            self.dismiss(self.devices[number])

    def enrol(self, agent: mesa.Agent) -> None:
        """Take in a new agent. A server or a device takes the place of the one before it."""
        if isinstance(agent, Device):
            _require_unshadowed(type(agent), DEVICE_NAMES)
            self._link.require_present(agent.number)
        elif isinstance(agent, Server):
            _require_unshadowed(type(agent), SERVER_NAMES)
            self._link.require_seat(agent)
        if seat_of(agent) if isinstance(agent, Server) else self._is_new(agent):
            self._last_own_id -= 1  # every number above 0 may one day be a device's
            agent.unique_id = self._last_own_id
        self.seat(agent)

    def _is_new(self, agent: mesa.Agent) -> bool:
        return not isinstance(agent, Device) and agent not in self.own

    def seat(self, agent: mesa.Agent) -> None:
        """Give an agent its place."""
        if isinstance(agent, Device):
            if agent.number in self.devices:
                self.dismiss(self.devices[agent.number])
            self.devices[agent.number] = agent
            if type(agent) is not Device:
                self._subclassed[agent.number] = agent
        elif isinstance(agent, Server):
            if seat_of(agent) in self.seated:
                self._registry.show(self.seated[seat_of(agent)], False)
            self.seated[seat_of(agent)] = agent
        else:
            self.own[agent] = None
        is_closed = (
            isinstance(agent, Server) and seat_of(agent) not in self._core.state.now.by_server
        )
        self._registry.show(agent, not is_closed)

    def dismiss(self, agent: mesa.Agent) -> None:
        """Let go of an object. The market itself stays as it is."""
        self._registry.show(agent, False)
        self.own.pop(agent, None)
        if isinstance(agent, Device) and self.devices.get(agent.number) is agent:
            del self.devices[agent.number]
            self._subclassed.pop(agent.number, None)

    def remove(self, agent: mesa.Agent) -> None:
        """What `Agent.remove` does. A device still plays a round that is open."""
        population, leaving = self._core.state.population, self._core.changes.leaving
        if agent in self.seated.values():
            closing = ", and to close it, use an event" if self._core.scenario.servers else ""
            raise MarketError(
                f"a market needs its server; to replace it, make another Server{closing}"
            )
        if not isinstance(agent, Device):
            self.dismiss(agent)
        elif agent.number not in leaving and population.has(np.array(agent.number)):
            if len(leaving) + 1 == len(population):
                raise MarketError(f"device {agent.number} is the last, and a market needs one")
            leaving.add(agent.number)
            self._registry.show(self.devices.get(agent.number, agent), False)

    def remove_all(self) -> None:
        """Empty the market, which can then play no more rounds."""
        self._core.changes.leaving.update(self._core.state.population["device"].tolist())
        for agent in (*self.seated.values(), *self.devices.values(), *self.own):
            self.dismiss(agent)

    def choosers(self) -> list[Device]:
        """The round's devices that have a `step` of their own."""
        return [
            each for each in self._playing(self._subclassed) if type(each).step is not Device.step
        ]

    def react(self) -> None:
        """Show a settled round to the devices, and then step the server and the other agents."""
        for device in self._playing(self._subclassed):
            device.advance()
        for method in ("step", "advance"):
            for agent in (*self.servers.values(), *self.own):
                if agent in self.seated.values() or agent in self.own:  # one may remove another
                    getattr(agent, method)()

    def attribute(self, name: str) -> dict[int, Any]:
        """The round's devices' Python attributes of this name, by number."""
        having = (
            device
            for device in self._playing(self.devices)
            if name in vars(device) or hasattr(type(device), name)
        )
        values = {device.number: getattr(device, name) for device in having}
        return {number: value for number, value in values.items() if value is not None}

    def types(self) -> list[type]:
        """The classes of the agents present, without making them."""
        population, leaving = self._core.state.population, self._core.changes.leaving
        subclassed = [
            each for each in self._playing(self._subclassed) if each.number not in leaving
        ]
        in_plain_group = np.array([kind is Device for kind in self._classes])[population["group"]]
        plain = in_plain_group & ~np.isin(population["device"], [*self._subclassed, *leaving])
        kinds = [*map(type, self.servers.values()), *([Device] if plain.any() else [])]
        return list(dict.fromkeys([*kinds, *map(type, (*subclassed, *self.own))]))

    def described(self) -> list[str]:
        """The user's classes that take part, in the manifest's words."""
        agents = [*self._playing(self._subclassed), *self.own]
        agents += filter(_is_users, self.servers.values())
        return [f"agents of the class {name} took part" for name in _class_names(agents)]

    def _playing(self, among: dict[int, Device]) -> list[Device]:
        numbers = np.sort(np.fromiter(among, np.int64))
        return [among[each] for each in numbers[self._core.state.population.has(numbers)].tolist()]


def _is_users(server: Server) -> bool:
    """Whether it is of a subclass, or was given a method."""
    given = (each for name, each in vars(server).items() if hasattr(Server, name))
    return type(server) is not Server or any(map(callable, given))


def _class_names(agents: list[Any]) -> list[str]:
    return list(dict.fromkeys(type(agent).__name__ for agent in agents))


def _by_group(device_class: DeviceClass, groups: list[str]) -> list[type[Device]]:
    given = (
        device_class if isinstance(device_class, Mapping) else dict.fromkeys(groups, device_class)
    )
    for group, kind in given.items():
        if group not in groups:
            raise MarketError(f"device_class: {unknown('group', group, groups)}")
        if not (isinstance(kind, type) and issubclass(kind, Device)):
            raise MarketError(f"device_class: must be a subclass of Device, not {kind!r}")
        _require_unshadowed(kind, DEVICE_NAMES)
    return [given.get(group, Device) for group in groups]


@lru_cache(maxsize=64)
def _require_unshadowed(kind: type, names: tuple[str, ...]) -> None:
    """The market would never see a class's own `cost`, although it would read as set."""
    for name in names:
        if hasattr(kind, name):
            raise MarketError(
                f"the class {kind.__name__} defines {name}, which is the market's. Set a setting "
                "in __init__, and give anything else another name"
            )
