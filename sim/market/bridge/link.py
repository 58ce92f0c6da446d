"""What reading or setting an agent's attribute does to the market."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from ....agents import Choice, Device, Server, Situation
from ....agents.base import MarketError, unknown
from ....agents.devices.timing import UNTIMED
from ....agents.mesa_agents import seat_of
from ...engine.columns import EVERY_AGENTS_COLUMN
from ...engine.population.membership import SETTINGS
from ...engine.population.table import ATTRIBUTE, under
from ...engine.record import ByDevice
from ...engine.state import State
from ...errors import blame
from ...scenario.plugins import Name
from ...scenario.principals import BEHIND
from ...scenario.sections import ServerSettings
from ...scenario.servers import OneServer
from ..core import Core
from .checks import checked_attribute, checked_mechanism, checked_setting
from .turns import OpenTurn

_NAMES = ("number", "device", "group")
_WORKED_OUT = {"reported_cost": "reported_cost_factor", "utility_alone": "cost"}
"""What follows from the settings, each with a setting that moves it."""
_OUTCOMES = EVERY_AGENTS_COLUMN.keys() - {*SETTINGS, *_NAMES, *_WORKED_OUT}
DEVICE_NAMES = (*SETTINGS, *_NAMES, *_WORKED_OUT, *sorted(_OUTCOMES))
SERVER_NAMES = ("mechanism", "value")


class MarketLink:
    """The market's side of `agents.mesa_agents.Link`. Changes wait in `core.changes`."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._turn: OpenTurn | None = None
        self._posting = False

    def read(self, agent: Device | Server, name: str) -> Any:
        """A value that is waiting to take effect, or else the latest round's."""
        if isinstance(agent, Server):
            return self._read_server(agent, name)
        core, number = self._core, agent.number
        column = name if self._is_key(name) else ATTRIBUTE + name
        if core.latest and (name in _OUTCOMES or self._is_occasional(name)):
            return self._look_up(core.latest.agents, number, name)
        if number in core.changes.settings.get(column, ()):
            value = core.changes.settings[column][number]
        else:
            value = self._look_up(core.standing, number, name)
        if name == "strategy":  # it reads as in the log, and can still be given to another device
            return Name.of(value, core.state.population.kinds.label_of(value))
        return value

    def write(self, agent: Device | Server, name: str, value: Any) -> bool:
        """Check a change, and keep it for the next round. False if the name is not the market's."""
        if isinstance(agent, Server):
            return self._write_server(agent, name, value)
        state = self._core.state
        is_outcome = self._is_occasional(name) and type(agent) is Device
        if is_outcome or (name in DEVICE_NAMES and name not in SETTINGS):
            raise AttributeError(f"{agent!r}: {_why_fixed(name)}")
        if name in BEHIND and type(agent) is Device and name not in state.population.blanks:
            raise AttributeError(f"{agent!r}: {name} is set by the scenario, or by an event in it")
        if not self._is_key(name) and name not in state.population.blanks:
            self._check_own_name(agent, name)
            return False
        self.require_present(agent.number)
        with blame(f"device {agent.number}: {name}"):
            if self._is_key(name):
                column, value = name, checked_setting(state, name, value)
            else:
                blank = state.population.blanks[name]
                column, value = ATTRIBUTE + name, checked_attribute(blank, value)
        self._core.changes.put(agent.number, column, value)
        return True

    def require_present(self, number: int) -> None:
        """Refuse a device that will not be in the next round."""
        is_whole = isinstance(number, int | np.integer) and not isinstance(number, bool)
        if not (is_whole and self._core.state.population.has(np.array(number))):
            raise MarketError(f"there is no device {number!r} in the market")
        if number in self._core.changes.leaving:
            raise MarketError(f"device {number} has been removed")

    def remembered(self, number: int) -> dict[str, Any]:
        """A number or an array for each name that a device's strategy has stored."""
        population = self._core.state.population
        if not population.has(np.array(number)):
            return {}
        row = population["device"].searchsorted(number)
        memory = self._turn.situation.memory.arrays if self._turn else population.memory
        arrays = under(f"{population['strategy'][row]}/", memory)
        return {name: values.take(row, axis=-1) for name, values in arrays.items()}

    def situation(self, number: int) -> Situation:
        """What a device sees in its turn."""
        return self._turn_of(number).situation

    def choose(self, number: int, contribution: float | Choice) -> None:
        """Take a device's choice in its turn."""
        self._turn_of(number).choose(contribution)

    def give_turn(self, device: Device, situation: Situation) -> Choice | None:
        """Step a device. Returns what it chose, if it did."""
        self._turn = turn = OpenTurn(device.number, situation)
        try:
            if (returned := device.step()) is not None:
                raise MarketError(
                    f"{device!r}.step() returned {returned!r}; it must call self.choose() instead"
                )
        finally:
            self._turn = None
        return turn.wish

    @contextmanager
    def posting(self) -> Iterator[None]:
        """Here the server's mechanism is the one in force, even if another is waiting."""
        self._posting = True
        try:
            yield
        finally:
            self._posting = False

    def _is_key(self, name: str) -> bool:
        return name in SETTINGS or name in self._core.state.population.optional

    def _is_occasional(self, name: str) -> bool:
        """Whether the latest round has a column such as `value`, and no attribute has that name."""
        latest, attributes = self._core.latest, self._core.state.population.blanks
        return bool(latest and name in latest.occasional and name not in attributes)

    def _turn_of(self, number: int) -> OpenTurn:
        if self._turn is None or self._turn.number != number:
            raise MarketError(
                f"it is not device {number}'s turn. A device chooses in its step(), which the "
                "market calls by itself; from outside, use open_round() and choose(given)"
            )
        return self._turn

    def _look_up(self, known: ByDevice, number: int, name: str) -> Any:
        row = known["device"].searchsorted(number)
        if not len(known.get(name, ())) or number not in known["device"][row : row + 1]:
            raise AttributeError(f"device {number} has no {name} in round {self._core.round}")
        value = known[name][row]
        if name in ("strategy", "payoff"):
            return self._core.state.population.kinds[name][value.index.as_py()]
        return value.item() if isinstance(value, np.generic) else value.as_py()

    def require_seat(self, server: Server) -> None:
        """Refuse a server that the scenario never has."""
        names, seat = self._core.scenario.server_names, seat_of(server)
        if names and not seat:
            raise MarketError(f"this market has [servers]; say which, as in name={names[0]!r}")
        if seat and seat not in names:
            raise MarketError(unknown("server", seat, names))

    def _state_at(self, server: Server) -> State:
        self.require_seat(server)
        if (seat := seat_of(server)) not in self._core.state.now.by_server:
            raise MarketError(f"the server {seat} is not open; an event opens it")
        return self._core.state.at(seat)

    def _read_server(self, server: Server, name: str) -> Any:
        if name == "name" and seat_of(server):
            return seat_of(server)
        if name not in SERVER_NAMES:
            raise AttributeError(f"the server has no {name}")
        state = self._state_at(server)
        if name == "value":
            return state.now.server.value
        waiting = None if self._posting else self._core.changes.mechanisms.get(state.server)
        return state.mechanism if waiting is None else waiting

    def _write_server(self, server: Server, name: str, value: Any) -> bool:
        core = self._core
        if name == "mechanism":
            state = self._state_at(server)
            with blame("the server's mechanism"):
                mechanism = checked_mechanism(state, server.mechanism, value)
            core.changes.mechanisms[state.server] = mechanism
        elif name == "value" and value != server.value:
            raise AttributeError("the server's value comes from [server]; change it by an event")
        elif (
            type(server) is Server
            and name in (OneServer if seat_of(server) else ServerSettings).model_fields
        ):
            core.logbook.warn(f"the server's {name} stays the scenario's; change it by an event")
        elif type(server) is Server and name in self._parameters(server):
            core.logbook.warn(
                f"the server's {name} was set, which the market ignores; write "
                f"server.mechanism = {{{name!r}: ...}}"
            )
        elif type(server) is Server:
            self._warn_of_typo(name, SERVER_NAMES)
        return name in SERVER_NAMES

    def _parameters(self, server: Server) -> Collection[str]:
        """Those of its mechanism. Mesa sets attributes of its own on every new agent."""
        state = self._core.state
        own = state.now.by_server.get(seat := seat_of(server))
        replacement = state.desks.get(seat, state).replacement
        return type(replacement or own.mechanism).model_fields if own else ()

    def _check_own_name(self, device: Device, name: str) -> None:
        """A subclass may have what it likes. On a plain device, some names are mistakes."""
        if name in ("step", "advance"):
            raise AttributeError(f"{device!r}: define {name}() in a subclass of Device")
        if type(device) is Device and name in UNTIMED:
            self._core.logbook.warn(
                f"a device's {name} was set, which has no effect: the scenario has no key of time"
            )
        elif type(device) is Device and name in ("rivalry", "sector"):
            self._core.logbook.warn(
                f"a device's {name} was set, which has no effect: no group of the scenario has one"
            )
        elif type(device) is Device:
            self._warn_of_typo(name, SETTINGS)

    def _warn_of_typo(self, name: str, known: tuple[str, ...]) -> None:
        if meant := _close_to(name, known):
            self._core.logbook.warn(
                f"an agent's {name} was set, which the market ignores; did you mean {meant}?"
            )


@lru_cache(maxsize=1024)
def _close_to(name: str, known: tuple[str, ...]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.85)), None)


def _why_fixed(name: str) -> str:
    if name in _NAMES:
        return f"{name} says which device it is, and cannot be set"
    if name in _WORKED_OUT:
        return f"{name} is worked out, and cannot be set; set {_WORKED_OUT[name]} to move it"
    return (
        f"{name} is an outcome of the round, and cannot be set. To decide what a device gives, "
        "set its strategy, give it a step(), or use open_round() and choose(given)"
    )
