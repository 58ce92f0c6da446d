"""Who plays where, under which rules. A stored tournament keeps all that it has, and may grow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ...analysis.store.files import DamageError, FolderError, write_whole
from ...analysis.store.folder import Folder, digest
from ..errors import ScenarioError
from ..scenario.comparing import differences
from ..scenario.loading import load_scenario
from .entrants import Entrant, Named, entrants_of, require_few
from .worlds import STANDARD, World, is_standard, worlds_of

DEFAULTS = {"maximise": "server_utility", "trials": 12, "seeds": 3, "fresh_seeds": 8, "seed": 0}


@dataclass
class Lineup:
    """An entrant's or a world's place in its list is the number in its folder's name."""

    folder: Folder
    rules: dict[str, Any]
    entrants: list[Entrant] = field(default_factory=list)
    worlds: list[dict[str, Any]] = field(default_factory=list)
    """Each one's `name` and `about`, and the digests of its `inputs`."""
    _given: dict[str, World] = field(default_factory=dict)

    @classmethod
    def opened(cls, folder: Folder, asked: dict[str, Any]) -> Self:
        """What the folder holds, if anything. A rule left at None is the stored or usual one."""
        asked = {name: each for name, each in asked.items() if each is not None}
        if not folder.holds_run():
            return cls(folder, DEFAULTS | asked)
        try:
            stored = folder.manifest("tournament")
        except DamageError as damage:
            raise DamageError(
                f"{damage}; put a copy back, or play the tournament into another folder"
            ) from None
        for name, before in stored["rules"].items():
            if asked.get(name, before) != before:
                raise FolderError(
                    f"{folder.path} was played with {name} = {before}, which must hold for every "
                    "entrant; leave that out, or play into another folder"
                )
        lineup = cls(folder, stored["rules"], worlds=stored["worlds"])
        for number, each in enumerate(stored["entrants"]):
            copies = _sound_copies(lineup.entrant_folder(number), each["inputs"])
            lineup.entrants.append(Entrant(each["name"], each["mechanism"], copies))
        return lineup

    def enter(self, mechanisms: list[Named], only: bool) -> None:
        """Add these, after the built-in ones unless `only`. A stored league keeps its choice."""
        self.rules.setdefault("built_ins", not only)
        numbers = {each.name: number for number, each in enumerate(self.entrants)}
        for entrant in entrants_of(mechanisms, self.rules["built_ins"]):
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
        numbers = {each["name"]: number for number, each in enumerate(self.worlds)}
        for world in worlds_of(worlds, self.rules["seed"]):
            inputs = _digests(world.scenario.inputs())
            if world.name not in numbers:
                self.worlds.append({"name": world.name, "about": world.about, "inputs": inputs})
            else:
                self._require_same_world(numbers[world.name], world, inputs)
            self._given[world.name] = world
        if not self.worlds:
            raise ScenarioError("name at least one world, since the standard ones are left out")

    def world(self, number: int) -> World:
        """As it was given, or else from its copy."""
        name, about, inputs = (self.worlds[number][key] for key in ("name", "about", "inputs"))
        if name not in self._given:
            _sound_copies(path := self._world_folder(number), inputs)
            self._given[name] = World(name, about, load_scenario(path / "scenario.toml"))
        return self._given[name]

    def entrant_folder(self, number: int) -> Path:
        """It holds the entrant's files, and its search in each world."""
        return self.folder.path / f"entrant-{number:02}"

    def search_name(self, entrant: int, world: int) -> str:
        """The folder of one search, within the tournament's."""
        return f"{self.entrant_folder(entrant).name}/{self._world_folder(world).name}"

    def save(self, status: str, warnings: Sequence[str] = ()) -> None:
        """Write the manifest."""
        entrants = [
            {"name": each.name, "mechanism": each.table, "inputs": _digests(each.inputs)}
            for each in self.entrants
        ]
        about = {"kind": "tournament", "status": status, "rules": self.rules, "warnings": warnings}
        self.folder.write_manifest(about | {"entrants": entrants, "worlds": self.worlds})

    def save_copies(self) -> None:
        """Keep all that is needed to go on, wherever the user's own files are by then."""
        for number, entrant in enumerate(self.entrants):
            (inputs := self.entrant_folder(number) / "inputs").mkdir(parents=True, exist_ok=True)
            for name, content in entrant.inputs.items():
                write_whole(inputs / name, content)
        for number, each in enumerate(self.worlds):
            if world := self._given.get(each["name"]):
                (path := self._world_folder(number)).mkdir(exist_ok=True)
                Folder(path).write_scenario(world.scenario.to_toml(), world.scenario.inputs())

    def _world_folder(self, number: int) -> Path:
        return self.folder.path / f"world-{number:02}"

    def _require_same_world(self, number: int, world: World, inputs: dict[str, str]) -> None:
        changes = differences(Folder(self._world_folder(number)).scenario(), world.scenario)
        changes += ["its files differ"] if inputs != self.worlds[number]["inputs"] else []
        if changes:
            raise FolderError(
                f"{self.folder.path} has another world called {world.name} ({changes[0]}); give "
                "yours a new name"
            )


def _digests(files: dict[str, bytes]) -> dict[str, str]:
    return {name: digest(content) for name, content in files.items()}


def _sound_copies(folder: Path, digests: dict[str, str]) -> dict[str, bytes]:
    files = {name: folder / "inputs" / Path(name).name for name in digests}
    for name, file in files.items():
        if not file.is_file() or digest(file.read_bytes()) != digests[name]:
            raise DamageError(f"{file} is not the file that the tournament was played with")
    return {name: file.read_bytes() for name, file in files.items()}
