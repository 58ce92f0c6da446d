"""A whole scenario, and the stages into which its events divide a run."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import PrivateAttr, ValidationError, ValidationInfo, model_validator

from ...agents.devices.mode_table import Mode
from ..errors import ScenarioError, blame
from ..limits import MOST_GROUP_EVENTS
from .coherence import check_settings, check_stages
from .datasets import OwnerList, owner_column, owners_of
from .documents import as_written, event_table, files_needed
from .groups import Group
from .merging import as_table, merge
from .messages import describe
from .ownership import require_lists_restated, with_owners
from .places import Places
from .principals import OneDevice, states_any
from .shares import resized_shares, with_sizes
from .sizes import check_sizes
from .top_level import TopLevel


@dataclass(frozen=True)
class Stage:
    """The settings that hold from a round on."""

    round: int
    settings: "Scenario"
    changes: dict[str, Any]
    """The event that began it."""
    resized: tuple[str, ...] = ()
    """The groups whose share now comes to another number of devices, named by the event or not."""

    def sets_mechanism(self, server: str) -> bool:
        """Whether its event changes the mechanism of an open server."""
        own = (self.settings.servers or {}).get(server)
        if own is None or own.mechanism is None:
            return "mechanism" in self.changes
        return "mechanism" in (as_table(self.changes.get("servers", {}).get(server), "") or ())

    @cached_property
    def changed_groups(self) -> dict[str, Group]:
        """The groups that its event changes. At the start, all of them."""
        if not self.round:
            return self.settings.devices
        named = {*self.changes.get("devices", ()), *self.resized}
        return {name: group for name, group in self.settings.devices.items() if name in named}

    @cached_property
    def changed_devices(self) -> dict[int, dict[str, Any]]:
        """The keys that it sets for single devices, by their numbers."""
        tables: dict[str, OneDevice] = self.settings.device or {}
        named = self.changes.get("device", {}) if self.round else tables
        keys = {str(number): as_table(each, "") or () for number, each in named.items()}
        return {int(at): {key: getattr(tables[at], key) for key in keys[at]} for at in keys}


class Scenario(TopLevel):
    """A checked scenario, from `load_scenario`. docs/reference/scenario.md lists the keys.

    >>> sim.load_scenario("three_devices").at(1).size
    3
    """

    _origin: str = PrivateAttr("scenario")
    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _owners: OwnerList | None = PrivateAttr(None)

    @classmethod
    def build(cls, document: dict[str, Any], origin: str, folder: Path) -> "Scenario":
        """Check a document. `origin` is what messages call it, and paths start at `folder`."""
        with blame(origin):
            scenario = cls._parse(document, folder, origin)
            stages, strategies = (
                [each.settings for each in scenario.stages],
                scenario.members("strategy"),
            )
            check_stages(stages, strategies)
            check_sizes(stages, strategies)
        return scenario

    @classmethod
    def _parse(
        cls, document: dict[str, Any], folder: Path, origin: str = "scenario", before: Any = None
    ) -> Self:
        """For the settings after an event, `before` are those that it changes."""
        try:
            context = {"folder": folder, "before": before}
            scenario: Self = cls.model_validate(document, context=context)
        except ValidationError as error:
            raise ScenarioError(describe(error)) from None
        scenario._folder, scenario._origin = folder, origin
        return scenario

    @property
    def origin(self) -> str:
        """The file or preset that the scenario came from."""
        return self._origin

    @property
    def folder(self) -> Path:
        """Where its paths start."""
        return self._folder

    @property
    def needs_validation(self) -> bool:
        """Whether any round scores models on the validation set."""
        return any(
            each.screening or each.mechanism.delivers() or each.has_values(each.mechanism)
            for each in self.every_server
        )

    @property
    def every_server(self) -> list["Scenario"]:
        """The settings of each server at each stage."""
        return [each for stage in self.stages for each in stage.settings.by_server.values()]

    @cached_property
    def server_names(self) -> list[str]:
        """Those of all that `[servers]` ever has, in the order in which they first open."""
        return list(dict.fromkeys(it for each in self.stages for it in each.settings.servers or ()))

    @cached_property
    def ever_has_rivalry(self) -> bool:
        """Whether any round does."""
        return any(stage.settings.has_rivalry for stage in self.stages)

    @property
    def is_competition(self) -> bool:
        """Whether its rounds are played as a `Competition`."""
        return bool(self.servers) or self.ever_has_rivalry

    @property
    def has_own_models(self) -> bool:
        """Whether training gives each device a model of its own."""
        return bool(self.training and self.training.has_own_models)

    @cached_property
    def all_modes(self) -> list[Mode]:
        """The modes that any group ever has."""
        groups = (group for stage in self.stages for group in stage.changed_groups.values())
        return [mode for group in groups for mode in group.offered_modes.values()]

    @property
    def has_sabotage(self) -> bool:
        """Whether any of them adds noise to its uploads."""
        return any(mode.sabotage for mode in self.all_modes)

    @property
    def has_privacy(self) -> bool:
        """Whether any of them has a `rho`."""
        return any(mode.rho for mode in self.all_modes)

    @cached_property
    def has_principals(self) -> bool:
        """Whether any device ever has a `principal`, or more than one name."""
        return any(states_any(stage.settings.tables_of_devices) for stage in self.stages)

    @cached_property
    def ever_keeps_time(self) -> bool:
        """Whether any round does."""
        return any(each.keeps_time for each in self.every_server)

    def _data_owners(self) -> OwnerList:
        """The owners in the data set, which is read the first time that they are asked for."""
        if self._owners is None:
            training = self.training
            self._owners = (
                owners_of(training.dataset, self.seed, training.task) if training else OwnerList()
            )
        return self._owners

    @cached_property
    def stages(self) -> list[Stage]:
        """The start, then one stage for each event, by round."""
        stages = [Stage(0, self, {})]
        named = {name for event in self.events for name in as_table(event.get("devices"), "") or ()}
        if (pairs := len(self.events) * len(named | set(self.devices))) > MOST_GROUP_EVENTS:
            raise ValueError(
                f"events × groups is {pairs:,}, and the limit is {MOST_GROUP_EVENTS:,}; let one "
                "event change many groups, or give a group a list with a value for each device"
            )
        for place, event in sorted(enumerate(self.events), key=lambda each: each[1]["round"]):
            changes = {key: value for key, value in event.items() if key != "round"}
            with blame(f"events.{place} (round {event['round']})"):
                if "servers" in changes and not (self.servers and type(changes["servers"]) is dict):
                    raise ValueError(
                        "servers: an event opens, changes or closes single servers, so the first "
                        "must have a name too; state it at the start, as [servers.NAME]"
                    )
                document = merge(stages[-1].settings, changes) | {"events": []}
                settings = self._parse(document, self._folder, before=stages[-1].settings)
                if settings.buys != self.buys:
                    raise ValueError(
                        f"the mechanism buys {settings.buys}, but the devices' costs are "
                        f"for {self.buys}; make it a run of its own"
                    )
                for name in stages[-1].settings.devices.keys() & changes.get("devices", {}):
                    with blame(f"devices.{name}"):
                        groups = stages[-1].settings.devices[name], settings.devices[name]
                        require_lists_restated(
                            *groups, as_table(changes["devices"][name], "") or ()
                        )
            resized = resized_shares(stages[-1].settings.devices, settings.devices)
            stages.append(Stage(event["round"], settings, changes, resized))
        return stages

    def at(self, round_number: int) -> "Scenario":
        """The settings that hold in a round."""
        return [stage for stage in self.stages if stage.round <= round_number][-1].settings

    def members(self, key: str) -> list[Any]:
        """The distinct payoffs or strategies that any device ever has, in a fixed order."""
        groups = (group for stage in self.stages for group in stage.changed_groups.values())
        single = (it for stage in self.stages for it in stage.changed_devices.values())
        stated = [each for group in groups for each in group.members(key)]
        return Places([*stated, *(each[key] for each in single if key in each)]).members

    def to_toml(self) -> str:
        """The scenario with every default filled in. Files are named as in a run's `inputs`."""
        return tomli_w.dumps(self.document())

    def document(self) -> dict[str, Any]:
        """What `to_toml` writes."""
        return as_written(self._tables())

    def inputs(self) -> dict[str, bytes]:
        """The tables and plug-in files that the scenario needs, by file name."""
        files: dict[str, bytes] = {}
        for stage in self.stages:
            for name, content in files_needed(stage.settings, stage.changed_groups.values()):
                if files.setdefault(name, content) != content:
                    raise ScenarioError(f"{self.origin}: two different files are called {name}")
        return files

    def model_copy(self, *, update: Any = None, deep: bool = False) -> Any:
        """A checked copy. pydantic's own would keep the old stages, and ignore the update."""
        return self.build(merge(self, dict(update or {})), self.origin, self._folder)

    def _tables(self) -> dict[str, Any]:
        """The document, with values that may still be Python objects."""
        tables = self.model_dump(exclude_none=True, exclude={"events", "sweep"})
        if self.sweep:
            tables["sweep"] = vars(self.sweep)
        if self.events:
            tables["events"] = [
                event_table(stage.round, stage.changes, stage.settings) for stage in self.stages[1:]
            ]
        return tables

    def __reduce__(self) -> tuple[Any, ...]:
        """Other processes rebuild the scenario, as they may not have imported its plug-ins."""
        document = as_written(self._tables(), keep_objects=True)
        return unpack, (document, self.inputs(), self.origin)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self  # it never changes

    @model_validator(mode="after")
    def _fits_together(self, info: ValidationInfo) -> Self:
        before: Scenario | None = (info.context or {}).get("before")
        if before:
            self._owners = before._owners  # noqa: SLF001
        declared = bool(self.training and owner_column(self.training.dataset))
        earlier = before.devices if before else {}
        self.devices.update(with_owners(self.devices, self._data_owners, declared, earlier))
        self.devices.update(with_sizes(self.devices, self.population))
        check_settings(self)
        return self


def unpack(document: dict[str, Any], inputs: dict[str, bytes], origin: str) -> Scenario:
    """A scenario from its `document` and `inputs`, in another process or on another machine."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "inputs")).mkdir()
        for file, content in inputs.items():
            (folder / file).write_bytes(content)
        return Scenario.build(document, origin, folder.parent)
