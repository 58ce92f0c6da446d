"""Which seats a user asks for, checked against the scenario."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ...agents.base import unknown
from ..engine.lifecycle import check_start
from ..errors import ScenarioError, blame
from ..limits import MOST_SEATS
from ..scenario.merging import dotted, nest
from ..scenario.scenario import Scenario
from ..searches.axes import Interval, axis_of
from ..searches.space import Space
from .seats import DeviceSeat, ServerSeat


def seats_in(
    scenario: Scenario,
    devices: Any,
    server: Mapping[str, Any] | None,
    maximum: Any,
    reports: Any,
    flat: bool,
) -> tuple[list[DeviceSeat], list[ServerSeat]]:
    """The arguments are those of `parallel_env`."""
    if devices is None:
        devices = [] if server is not None else list(scenario.devices)
    seated = _modes_by_number(scenario, devices)
    if not seated and server is None:
        raise ScenarioError("there is no seat: name some devices, or the server's parameters")
    if not seated and (maximum, reports) != (None, None):
        raise ScenarioError("maximum and reports are for devices' seats, and there is none")
    if maximum is not None and not (isinstance(maximum, Real) and 0 < float(maximum) < math.inf):
        raise ScenarioError(f"maximum must be a number above 0, not {maximum!r}")
    most = None if maximum is None else float(maximum)
    terms = {name: _terms_of(scenario, name) for name in scenario.server_names or [""]}
    factors = None if reports is None else _factors(reports)
    sees_terms = server is None and reports is None
    seats = [
        DeviceSeat(number, modes, terms, most, factors, sees_terms, flat)
        for number, modes in seated.items()
    ]
    return seats, [] if server is None else _server_seats(scenario, server)


def _terms_of(scenario: Scenario, server: str) -> tuple[str, ...]:
    """The columns of all the mechanisms that a server ever has."""
    stages = filter(None, (each.settings.by_server.get(server) for each in scenario.stages))
    return tuple(dict.fromkeys(name for each in stages for name in each.mechanism.columns))


def _modes_by_number(scenario: Scenario, devices: Any) -> dict[int, int]:
    """The devices that are meant, among those at the start, and how many modes each has."""
    population, _ = check_start(scenario)
    members = {name: population["device"][population.rows_of(name)] for name in scenario.devices}
    is_several = isinstance(devices, Iterable) and not isinstance(devices, str)
    groups: dict[int, str] = {}
    for each in devices if is_several else [devices]:
        if isinstance(each, Integral) and not isinstance(each, bool):
            if not (found := [name for name in members if each in members[name]]):
                raise ScenarioError(f"devices: there is no device {each} at the start")
            groups[int(each)] = found[0]
        elif isinstance(each, str) and each in members:
            groups |= dict.fromkeys(members[each][: MOST_SEATS + 1].tolist(), each)
        else:
            raise ScenarioError(f"devices: {unknown('group', each, members)}")
        if len(groups) > MOST_SEATS:
            raise ScenarioError(f"devices: outside agents can play up to {MOST_SEATS:,}")
    for number, group in groups.items():
        seat = population["seat"][population["device"].searchsorted(number)]
        _require_one_name(scenario, number, group, int(seat))
    modes = {name: _mode_count(scenario, name) for name in set(groups.values())}
    return {number: modes[groups[number]] for number in sorted(groups)}


def _require_one_name(scenario: Scenario, number: int, group: str, seat: int) -> None:
    for settings in (stage.settings for stage in scenario.stages):
        single = (settings.device or {}).get(str(number))
        names = np.ravel((single and single.names) or settings.devices[group].names or 1)
        if names[seat % len(names)] > 1:
            raise ScenarioError(
                f"devices: device {number} has false names, of which a seat would play only one; "
                "seat other devices"
            )


def _mode_count(scenario: Scenario, group: str) -> int:
    """An action names a mode by its place, which must mean the same throughout."""
    names = list(scenario.devices[group].offered_modes)
    for stage in scenario.stages:
        if list(stage.settings.devices[group].offered_modes) != names:
            raise ScenarioError(
                f"the event at round {stage.round} changes which modes {group} has, and with them "
                "what a seat's actions mean; take that out, or seat other devices"
            )
    return max(len(names), 1)


def _factors(reports: Any) -> Interval:
    with blame("reports"):
        span = axis_of("reports", reports)
        if not (isinstance(span, Interval) and span.low > 0):
            raise ValueError("must be a range of factors above 0, such as (0.2, 5)")
    return span


def _server_seats(scenario: Scenario, ranges: Any) -> list[ServerSeat]:
    with blame("server"):
        if not (scenario.servers and isinstance(ranges, Mapping) and ranges):
            return [_server_seat(scenario, "", ranges)]
        for name in (by_name := nest(ranges)):
            if name not in scenario.servers:
                raise ValueError(
                    f"{unknown('server', name, scenario.servers)}; give each seated server's "
                    f'ranges under its name, as in {{"{min(scenario.servers)}": {{"pot": (0, 9)}}}}'
                )
        return [_server_seat(scenario, name, each) for name, each in by_name.items()]


def _server_seat(scenario: Scenario, server: str, ranges: Any) -> ServerSeat:
    if not (isinstance(ranges, Mapping) and ranges):
        raise ValueError('must map parameters to ranges, as in {"price": (0, 0.02)}')
    names = {key.removeprefix("mechanism."): each for key, each in dotted(ranges)}
    known = type(scenario.by_server[server].mechanism).model_fields
    if strange := names.keys() - known.keys():
        raise ValueError(unknown("parameter of the mechanism", min(strange), known))
    for stage in scenario.stages:
        if server not in stage.settings.by_server:
            raise ValueError(f"the event at round {stage.round} closes {server}; take it out")
        if stage.settings.by_server[server].stackelberg:
            raise ValueError("[stackelberg] sets a parameter too; take it out")
        if stage.sets_mechanism(server):
            raise ValueError(
                f"the event at round {stage.round} sets the mechanism too; take it out"
            )
    table = f"servers.{server}.mechanism" if server else "mechanism"
    space = Space(scenario, {f"{table}.{key}": each for key, each in names.items()})
    space.corners()  # which refuses a range that the mechanism does not take
    return ServerSeat(space, server)
