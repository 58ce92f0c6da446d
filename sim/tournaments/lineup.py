"""Who plays where, under which rules. A stored tournament keeps all that it has, and may grow."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from ...analysis.store.files import DamageError, FolderError, write_whole
from ...analysis.store.folder import FORMAT_VERSION, Folder
from ...analysis.store.seals import digests_of
from ..environments.fingerprints import require_same_fingerprints, without_data_paths
from ..errors import ScenarioError, blame, warn
from ..scenario.comparing import differences
from ..scenario.families import MECHANISM
from ..scenario.loading import load_scenario
from ..scenario.plugins import source_files
from .entrants import Entrant, Named, entrants_of, require_few
from .worlds import STANDARD, World, is_standard, worlds_of

DEFAULTS = {"maximise": "welfare", "trials": 12, "seeds": 3, "fresh_seeds": 8, "seed": 0}


@dataclass
class Lineup:
    """An entrant's or a world's place in its list is the number in its folder's name."""

    folder: Folder
    rules: dict[str, Any]
    entrants: list[Entrant] = field(default_factory=list)
    worlds: list[dict[str, Any]] = field(default_factory=list)
    """Each as the manifest has it: its name, and all that tells whether it has changed."""
    _loaded: dict[str, World] = field(default_factory=dict)

    @classmethod
    def opened(cls, folder: Folder, asked: dict[str, Any]) -> Self:
        """What the folder holds, if anything. A rule left at None is the stored or usual one."""
        asked = {
            name: int(each) if isinstance(each, Integral) else each
            for name, each in asked.items()
            if each is not None
        }
        if not folder.holds_run():
            return cls(folder, DEFAULTS | asked)
        try:
            stored = folder.manifest("tournament")
        except DamageError:
            raise FolderError(
                f"{folder.path / 'manifest.json'} is missing or damaged, and it alone says who "
                "played where; put a copy back, or play into another folder"
            ) from None
        if stored["format_version"] < FORMAT_VERSION:
            raise FolderError(
                f"{folder.path} was scored by an earlier release, on the last rounds alone, so "
                "nothing can be added to it. It still opens as it is. Play into another folder"
            )
        for name, before in stored["rules"].items():
            if asked.get(name, before) != before:
                raise FolderError(
                    f"{folder.path} was played with {name} = {before}, which must hold for every "
                    "entrant; leave that out, or play into another folder"
                )
        entrants = [Entrant(it["name"], it["mechanism"], it["inputs"]) for it in stored["entrants"]]
        return cls(folder, stored["rules"], entrants, stored["worlds"])

    def enter(self, mechanisms: list[Named], only: bool) -> None:
        """Add these, after the built-in ones unless `only`. A stored league keeps its choice."""
        has_built_ins = self.rules.setdefault("built_ins", not only)
        if only and has_built_ins:
            warn("the stored league has the built-in mechanisms, and keeps them")
        numbers = {each.name: number for number, each in enumerate(self.entrants)}
        for entrant in entrants_of(mechanisms, has_built_ins and not only):
            if entrant.name not in numbers:
                self.entrants.append(entrant)
            elif self.entrants[numbers[entrant.name]] == entrant:
                self.entrants[numbers[entrant.name]] = entrant
            else:
                raise FolderError(
                    f"{self.folder.path} has an entrant {entrant.name} with other code or "
                    f"settings; enter this one under a new name, as in v2={entrant.table['name']}"
                )
        require_few(len(self.entrants))
        if not self.entrants:
            raise ScenarioError("name at least one mechanism, since the built-in ones are left out")

    def add_worlds(self, worlds: list[Named], only: bool) -> None:
        """Add these. A new tournament has the standard ones first, unless `only`."""
        if not (only or self.worlds):
            own = [(name, each) for name, each in worlds if name or not is_standard(each)]
            worlds = [*((None, name) for name in STANDARD), *own]
        stored = {each["name"]: each for each in self.worlds}
        for world in worlds_of(worlds, self.rules["seed"]):
            if world.name in stored:
                self._require_same(stored[world.name], world)
            else:
                self.worlds.append(_described(world))
            self._loaded[world.name] = world
        if only and (kept := [it for it in STANDARD if it in stored and it not in self._loaded]):
            warn(f"the stored league keeps its worlds {', '.join(kept)}")
        if not self.worlds:
            raise ScenarioError("name at least one world, since the standard ones are left out")

    def entrant(self, number: int) -> Entrant:
        """An entrant with its class: as it was given, or else from the folder's copy."""
        entrant, path = self.entrants[number], self._entrant_folder(number)
        if entrant.kind is None:
            _require_sound(path, entrant.digests)
            with blame(f"the entrant {entrant.name} has runs to play"):
                self.entrants[number] = replace(
                    entrant, kind=MECHANISM.named(entrant.table["name"], path)
                )
        return self.entrants[number]

    def world(self, number: int) -> World:
        """A world as it was given, or else from the folder's copy."""
        stored, path = self.worlds[number], self._world_folder(number)
        if stored["name"] not in self._loaded:
            _require_sound(path, stored["inputs"])
            Folder(path).scenario()  # which tells of damage
            world = World(stored["name"], stored["about"], load_scenario(path / "scenario.toml"))
            self._require_same(stored, world)
            self._loaded[world.name] = world
        return self._loaded[stored["name"]]

    def search_name(self, entrant: int, world: int) -> str:
        """The folder of one search, within the tournament's."""
        return f"{self._entrant_folder(entrant).name}/{self._world_folder(world).name}"

    def save(self, status: str, warnings: Sequence[str] = ()) -> None:
        """Write the manifest."""
        entrants = [
            {"name": each.name, "mechanism": each.table, "inputs": each.digests}
            for each in self.entrants
        ]
        about = {"kind": "tournament", "status": status, "rules": self.rules, "warnings": warnings}
        self.folder.write_manifest(about | {"entrants": entrants, "worlds": self.worlds})

    def save_copies(self) -> None:
        """Keep all that is needed to go on, wherever the user's own files are by then."""
        for number, entrant in enumerate(self.entrants):
            (inputs := self._entrant_folder(number) / "inputs").mkdir(parents=True, exist_ok=True)
            for name, content in source_files(entrant.kind).items() if entrant.kind else ():
                write_whole(inputs / name, content)
        for number, each in enumerate(self.worlds):
            if world := self._loaded.get(each["name"]):
                (path := self._world_folder(number)).mkdir(exist_ok=True)
                Folder(path).write_scenario(world.scenario.to_toml(), world.scenario.inputs())

    def _entrant_folder(self, number: int) -> Path:
        return self.folder.path / f"entrant-{number:02}"

    def _world_folder(self, number: int) -> Path:
        return self.folder.path / f"world-{number:02}"

    def _require_same(self, stored: dict[str, Any], world: World) -> None:
        changes = differences(stored["scenario"], world.scenario)
        if world.fingerprints:
            changes = without_data_paths(changes)
        if digests_of(world.scenario.inputs()) != stored["inputs"]:
            changes.append("its files differ")
        if changes:
            raise FolderError(
                f"{self.folder.path} has another world called {world.name} ({changes[0]}); give "
                "yours a new name"
            )
        with blame(f"the world {world.name}"):
            require_same_fingerprints(stored["fingerprints"], world.fingerprints)


def _described(world: World) -> dict[str, Any]:
    return {
        "name": world.name,
        "about": world.about,
        "scenario": world.scenario.document(),
        "inputs": digests_of(world.scenario.inputs()),
        "fingerprints": world.fingerprints,
    }


def _require_sound(folder: Path, digests: dict[str, str]) -> None:
    found = Folder(folder).digests_of_copies(digests)
    for name, expected in digests.items():
        if found.get(name) != expected:
            raise DamageError(f"{folder / 'inputs' / name} is missing or damaged")
