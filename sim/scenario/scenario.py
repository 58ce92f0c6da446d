"""A whole scenario, and the stages into which its events divide a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import tomli_w
from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from ...agents.base import Settings, unknown
from ...agents.dynamics.play import Dynamics
from ..errors import ScenarioError, blame
from ..limits import MOST_ROUNDS
from . import plugins
from .coherence import check_settings, check_stages
from .components import DETECTOR, FAMILIES, MECHANISM, validator
from .groups import Group
from .merging import as_table, merge
from .messages import describe
from .sections import (
    CurveSettings,
    ImitationSettings,
    LogSettings,
    ServerSettings,
    SweepSettings,
    Training,
    Turnover,
)

_CHANGEABLE = ("mechanism", "devices", "server", "dynamics", "imitation", "turnover", "detector")
_OPTIONAL = ("curve", "training", "imitation", "turnover", "sweep")


def _detector(value: Any, folder: Path) -> Any:
    name = value.get("name") if isinstance(value, dict) else value
    return None if value is None or name == "none" else DETECTOR.parse(value, folder)


@dataclass(frozen=True)
class Stage:
    """The settings that hold from a round on."""

    round: int
    settings: "Scenario"
    changes: dict[str, Any]
    """The event that began it."""


class Scenario(Settings):
    """A checked scenario. Make one with `load_scenario`; docs/scenario.md lists the keys."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    rounds: int = Field(default=30, ge=1, le=MOST_ROUNDS)
    devices: dict[str, Group]
    mechanism: Annotated[Any, *MECHANISM.field()]
    server: ServerSettings = ServerSettings()
    dynamics: Dynamics = Dynamics()
    curve: CurveSettings | None = None
    training: Training | None = None
    imitation: ImitationSettings | None = None
    turnover: Turnover | None = None
    detector: Annotated[Any, validator(_detector), DETECTOR.field()[1]] = None
    log: LogSettings = LogSettings()
    sweep: SweepSettings | None = None
    events: list[dict[str, Any]] = Field(default=[])

    _origin: str = PrivateAttr("scenario")
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @classmethod
    def build(cls, document: dict[str, Any], origin: str, folder: Path) -> "Scenario":
        """Check a document. `origin` is what messages call it, and paths start at `folder`."""
        with blame(origin):
            scenario = cls._parse(document, folder)
            scenario._origin = origin
            check_stages(scenario)
        return scenario

    @classmethod
    def _parse(cls, document: dict[str, Any], folder: Path) -> "Scenario":
        try:
            scenario = cls.model_validate(document, context={"folder": folder})
        except ValidationError as error:
            raise ScenarioError(describe(error)) from None
        scenario._folder = folder
        return scenario

    @property
    def origin(self) -> str:
        """The file or preset that the scenario came from."""
        return self._origin

    @property
    def size(self) -> int:
        """How many devices the groups have in all."""
        return sum(group.size for group in self.devices.values())

    @property
    def share_key(self) -> str:
        """The key of a group that says how much of the data set each device holds."""
        return "capacity" if self.mechanism.buys == "samples" else "samples"

    @property
    def needs_validation(self) -> bool:
        """Whether any round scores models on the validation set."""
        return any(s.settings.detector or s.settings.mechanism.delivers() for s in self.stages)

    @cached_property
    def stages(self) -> list[Stage]:
        """The start, then one stage for each event, by round."""
        stages = [Stage(0, self, {})]
        for place, event in sorted(enumerate(self.events), key=lambda each: each[1]["round"]):
            changes = {key: value for key, value in event.items() if key != "round"}
            with blame(f"events.{place} (round {event['round']})"):
                document = merge(stages[-1].settings, changes) | {"events": []}
                settings = self._parse(document, self._folder)
                if settings.mechanism.buys != self.mechanism.buys:
                    raise ValueError(
                        f"the mechanism buys {settings.mechanism.buys}, but the devices' costs are "
                        f"for {self.mechanism.buys}; make it a run of its own"
                    )
            stages.append(Stage(event["round"], settings, changes))
        return stages

    def at(self, round_number: int) -> "Scenario":
        """The settings that hold in a round."""
        return [stage for stage in self.stages if stage.round <= round_number][-1].settings

    def members(self, key: str) -> list[Any]:
        """The distinct payoffs or strategies that any device ever has, in a fixed order."""
        found = []
        for stage in self.stages:
            for group in stage.settings.devices.values():
                found += [each for each in group.members(key) if each not in found]
        return [each for place, each in enumerate(found) if each not in found[:place]]

    def to_toml(self) -> str:
        """The scenario with every default filled in. Files are named as in a run's `inputs`."""
        return tomli_w.dumps(self.document())

    def document(self) -> dict[str, Any]:
        """What `to_toml` writes."""
        document = self.model_dump(exclude_none=True, exclude={"events", "sweep"})
        events = [
            {"round": stage.round}
            | _filled(
                stage.changes,
                stage.settings.model_dump(exclude_none=True, include=set(stage.changes)),
            )
            for stage in self.stages[1:]
        ]
        if self.sweep:
            document["sweep"] = vars(self.sweep)
        return plain(document | ({"events": events} if events else {}))

    def inputs(self) -> dict[str, bytes]:
        """The tables and plug-in files that the scenario needs, by file name."""
        files: dict[str, bytes] = {}
        for stage in self.stages:
            for name, content in _inputs(stage.settings):
                if files.setdefault(name, content) != content:
                    raise ScenarioError(f"{self.origin}: two different files are called {name}")
        return files

    def model_copy(self, *, update: Any = None, deep: bool = False) -> Any:
        """A checked copy. pydantic's own would keep the old stages, and ignore the update."""
        return self.build(merge(self, dict(update or {})), self.origin, self._folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """Other processes rebuild the scenario, as they may not have imported its plug-ins."""
        from .loading import unpack

        return unpack, (self.document(), self.inputs(), self.origin)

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

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        check_settings(self)
        return self


def _filled(changes: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """An event's keys with their checked values: whole ones, but only the groups' changed keys."""
    filled = {key: settings.get(key, "none") for key in changes}
    if "devices" in changes:
        filled["devices"] = {
            name: {
                key: group[key]
                for key in as_table(changes["devices"][name], "") or ()
                if key in group
            }
            for name, group in settings["devices"].items()
            if name in changes["devices"]
        }
    return filled


def plain(value: Any, key: str = "") -> Any:
    """A value in the types that TOML has. `key` says which kind of component it may be."""
    if isinstance(value, dict):
        given = {name: each for name, each in value.items() if each is not None}
        return {name: plain(each, str(name).rpartition(".")[2]) for name, each in given.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(each, key) for each in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int | float):
        return value
    if value is None or isinstance(value, str | Path):
        return "none" if value is None else str(value)
    if key in FAMILIES and FAMILIES[key].holds(value):
        return plain(FAMILIES[key].dump(value))
    return plugins.import_path(value)


def _inputs(settings: Scenario) -> Iterator[tuple[str, bytes]]:
    training = settings.training
    for group in settings.devices.values():
        if group.file:
            yield Path(group.file.path).name, group.file.content
        for key in ("payoff", "strategy"):
            for member in group.members(key):
                yield from FAMILIES[key].sources(member).items()
    for table in filter(None, (settings, settings.server, settings.imitation, training)):
        for key, member in vars(table).items():
            if key in FAMILIES and member is not None:
                yield from FAMILIES[key].sources(member).items()
    if training and hasattr(training.dataset, "__qualname__"):
        yield from plugins.source_files(training.dataset).items()
