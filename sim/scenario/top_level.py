"""The keys at the top of a scenario, each checked by itself."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ...agents.base import Settings, unknown
from ...agents.devices.resources import RESOURCES, Resource
from ...agents.dynamics.play import Dynamics
from ...agents.game.mechanism import Mechanism, Stackelberg
from ...agents.game.spot_check import SpotCheck
from ..limits import MOST_DEVICES, MOST_ROUNDS
from .families import DETECTOR, MECHANISM, VALUATION, validator
from .groups import Group
from .merging import merge
from .principals import OneDevice, numbered
from .sections import (
    CurveSettings,
    ImitationSettings,
    LogSettings,
    ServerSettings,
    SweepSettings,
    Training,
    Turnover,
)
from .servers import OF_THE_TOP, OneServer, open_servers

_CHANGEABLE = (
    "mechanism",
    "devices",
    "device",
    "server",
    "servers",
    "dynamics",
    "imitation",
    "turnover",
    "detector",
    "valuation",
    "stackelberg",
)
_OPTIONAL = ("population", "curve", "training", "imitation", "turnover", "stackelberg", "sweep")


class TopLevel(Settings):
    """The settings as they stand in one round. `Scenario` adds how events change them."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    rounds: int = Field(default=30, ge=1, le=MOST_ROUNDS)
    population: int | None = Field(default=None, ge=1, le=MOST_DEVICES)
    devices: dict[str, Group]
    device: Annotated[dict[str, OneDevice] | None, BeforeValidator(numbered)] = None
    mechanism: Annotated[Any, *MECHANISM.field()] = None
    server: ServerSettings = ServerSettings()
    servers: Annotated[dict[str, OneServer] | None, BeforeValidator(open_servers)] = None
    stackelberg: Stackelberg | None = None
    dynamics: Dynamics = Dynamics()
    curve: CurveSettings | None = None
    training: Training | None = None
    imitation: ImitationSettings | None = None
    turnover: Turnover | None = None
    detector: Annotated[Any, validator(DETECTOR.parse_optional), DETECTOR.field()[1]] = None
    valuation: Annotated[Any, validator(VALUATION.parse_optional), VALUATION.field()[1]] = None
    log: LogSettings = LogSettings()
    sweep: SweepSettings | None = None
    events: list[dict[str, Any]] = Field(default=[])

    @property
    def by_server(self) -> Mapping[str, Self]:
        """The settings as each open server has them, by its name, which is "" for `[server]`.

        All that is said below of a mechanism, a detector or a server is to be asked of these.
        """
        return self.named_servers or {"": self}

    @cached_property
    def named_servers(self) -> dict[str, Self]:
        """`by_server` for `[servers]`: each one's keys in the place of the top level's."""
        shared = {key: getattr(self, key) for key in type(self).model_fields}
        shared |= {"servers": None, "events": []}
        return {
            name: self.model_construct(**shared | own.over(self.server))
            for name, own in (self.servers or {}).items()
        }

    @property
    def by_consent(self) -> frozenset[str]:
        """The servers whose members must consent to a newcomer."""
        return frozenset(name for name, it in (self.servers or {}).items() if it.entry == "consent")

    @property
    def has_rivalry(self) -> bool:
        """Whether any group states one."""
        return any(group.value("rivalry") is not None for group in self.devices.values())

    @property
    def size(self) -> int:
        """How many devices the groups have in all."""
        return sum(group.size for group in self.devices.values())

    @property
    def has_owners(self) -> bool:
        """Whether the devices are the data's owners, so that no rows are dealt."""
        return any(group.owner_names and group.size for group in self.devices.values())

    @property
    def resource(self) -> Resource:
        """What every mechanism buys. No event changes that."""
        return RESOURCES[self.buys]

    @property
    def buys(self) -> str:
        """The name of the `resource`."""
        return next(iter(self.by_server.values())).mechanism.buys

    @property
    def share_key(self) -> str:
        """The key of a group that says how much of the data set each device holds."""
        return self.resource.share_key

    @property
    def continues(self) -> bool:
        """Whether one model is trained on from round to round."""
        return bool(self.training and self.training.continues)

    @property
    def has_modes(self) -> bool:
        """Whether any group has modes."""
        return any(group.modes and group.offered_modes for group in self.devices.values())

    @cached_property
    def keeps_time(self) -> bool:
        """Whether devices take time, can be absent, or are sampled."""
        by_server = self.server.deadline or self.server.cohort or self.server.time_cost
        return bool(by_server) or any(group.has_time for group in self.devices.values())

    @property
    def tables_of_devices(self) -> list[Any]:
        """The groups, and then what is set for single devices."""
        return [*self.devices.values(), *(self.device or {}).values()]

    @property
    def most_uploads(self) -> int:
        """How many a communication round can have."""
        return min(self.size, self.server.cohort or self.size)

    @property
    def fine(self) -> float | None:
        """What a flagged device pays. None where there is no flag, or devices foresee none."""
        if not self.detector:
            return None
        foreseen, fine = self.detector.foreseen, self.detector.fine
        if foreseen is None:
            foreseen = fine > 0 or self.has_modes
        return fine if foreseen else None

    @property
    def screening(self) -> Any:
        """The detector, if it is one that reads uploads."""
        return None if isinstance(self.detector, SpotCheck) else self.detector

    def has_values(self, mechanism: Mechanism) -> bool:
        """Whether uploads are valued under this mechanism, be it only by the curve."""
        return self.valuation is not None or mechanism.needs_values

    def valuation_under(self, mechanism: Mechanism) -> Any:
        """What measures real uploads under this mechanism, or None."""
        if not (self.training and self.has_values(mechanism)):
            return None
        return self.valuation or VALUATION.built_in()["shapley"]()

    @model_validator(mode="before")
    @classmethod
    def _servers_amend_the_top(cls, keys: Any) -> Any:
        """A server's table with no `name` changes some parameters of the top level's."""
        if not (isinstance(keys, dict) and isinstance(keys.get("servers"), dict)):
            return keys

        def amended(own: dict[str, Any]) -> dict[str, Any]:
            tables = (
                it for it in OF_THE_TOP if type(own.get(it)) is dict and "name" not in own[it]
            )
            return own | {it: merge(keys[it], own[it], it) for it in tables if keys.get(it)}

        each = keys["servers"].items()
        return keys | {"servers": {at: amended(it) if type(it) is dict else it for at, it in each}}

    @field_validator(*_OPTIONAL, mode="before")
    @classmethod
    def _none_removes(cls, value: Any) -> Any:
        return None if value == "none" else value

    @field_validator("events")
    @classmethod
    def _events_are_changes(cls, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for place, event in enumerate(events):
            for key in event.keys() - {"round", *_CHANGEABLE}:
                if key in cls.model_fields and key != "rounds":
                    raise ValueError(
                        f"entry {place} cannot change {key}, only {', '.join(_CHANGEABLE)}"
                    )
                raise ValueError(f"entry {place}: {unknown('key', key, ('round', *_CHANGEABLE))}")
            if type(event.get("round")) is not int or event["round"] < 1:
                raise ValueError(f"entry {place} needs a round: a whole number from 1")
        return events
