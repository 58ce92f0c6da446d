"""The mechanisms that take part in a tournament."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from ...agents.game.mechanism import Mechanism
from ...analysis.store.seals import digests_of
from ..errors import ScenarioError, blame, warn
from ..limits import MOST_ENTRANTS
from ..scenario.documents import as_written
from ..scenario.families import MECHANISM
from ..scenario.merging import as_table
from ..scenario.messages import describe
from ..scenario.plugins import import_path, source_files
from ..searches.axes import axis_of

Named = tuple[str | None, Any]
"""What the user calls a mechanism or a world, if anything, and the thing."""


@dataclass(frozen=True)
class Entrant:
    """A mechanism, with the parameters that are not to be tuned."""

    name: str
    table: dict[str, Any]
    """The mechanism as a scenario would state it."""
    digests: dict[str, str]
    """Digests of the user's files that define the mechanism."""
    kind: Any = field(default=None, compare=False)
    """The mechanism's class. One that comes from a folder is loaded only if it has to play."""

    @classmethod
    def of(cls, name: str | None, given: Any) -> Self:
        """From a name, an import path, a table, a class or an object."""
        table = dict(as_table(given, "mechanism") or {"name": given})
        if isinstance(given, Mechanism):
            table = {key: table[key] for key in table if key in {"name", *given.model_fields_set}}
        kind = MECHANISM.named(table.pop("name", None), Path.cwd())
        MECHANISM.require_kind(kind)
        known = {each: key for key, each in MECHANISM.built_in().items()}
        path, pinned = str(known.get(kind) or import_path(kind)), as_written(table)
        if kind.buys != "samples":
            raise ValueError(f"{path} buys {kind.buys}, and a tournament's worlds sell samples")
        settings = ", ".join(f"{key}={value}" for key, value in pinned.items())
        short = known.get(kind) or str(kind.__name__)
        usual = f"{short} ({settings})" if settings else short
        return cls(name or usual, {"name": path, **pinned}, digests_of(source_files(kind)), kind)

    @property
    def is_uncopied(self) -> bool:
        """Whether its code is in a script, a notebook or a package, of which no copy is kept."""
        return not self.digests and self.table["name"] not in MECHANISM.built_in()

    @property
    def pinned(self) -> dict[str, Any]:
        """The parameters that the user gave."""
        return {key: value for key, value in self.table.items() if key != "name"}

    def tuned(self, worth: float, samples: float) -> tuple[Mechanism, dict[str, Any]]:
        """The mechanism with its open parameters halfway, and their ranges by scenario key."""
        declared = self.kind.model_construct(**self.pinned).parameter_ranges(worth, samples)
        if not isinstance(declared, Mapping):
            raise ValueError("parameter_ranges must return a dictionary")
        ranges = {key: each for key, each in declared.items() if key not in self.pinned}
        halfway = {}
        for key, given in ranges.items():
            with blame(f"the range of {key}"):
                axis = axis_of(key, given)
            halfway[key] = axis.value(axis.at(0.5))
            if self.kind.model_fields.get(key) and self.kind.model_fields[key].annotation is int:
                halfway[key] = round(halfway[key])
        try:
            mechanism = MECHANISM.make(self.kind, self.pinned | halfway)
        except ValidationError as error:
            raise ValueError(
                f"{describe(error)} (a parameter needs a value, or a range from parameter_ranges)"
            ) from None
        return mechanism, {f"mechanism.{key}": each for key, each in ranges.items()}


def named(given: Any) -> list[Named]:
    """From one thing, a list of them or of pairs with their names, or a dictionary by name."""
    if isinstance(given, Mapping):
        return [(str(name), each) for name, each in given.items()]
    things = given if isinstance(given, list | tuple) else [given]
    return [each if isinstance(each, tuple) else (None, each) for each in things]


def entrants_of(given: Iterable[Named], with_built_ins: bool) -> list[Entrant]:
    """The built-in mechanisms that buy samples, and then the user's. Namesakes get numbers."""
    usual = [key for key, kind in MECHANISM.built_in().items() if kind.buys == "samples"]
    entrants = {key: Entrant.of(key, key) for key in (usual if with_built_ins else ())}
    for name, mechanism in given:
        with blame(f"the entrant {name or mechanism}"):
            entrant = Entrant.of(name and name.strip(), mechanism)
        require_few(len(entrants) + 1)
        _warn_if_untuned(entrant)
        if entrant.name in entrants:
            numbered = (f"{entrant.name} #{number}" for number in range(2, MOST_ENTRANTS + 1))
            free = next(each for each in numbered if each not in entrants)
            warn(f"{entrant.name} is entered already, so this one plays as {free}")
            entrant = replace(entrant, name=free)
        entrants[entrant.name] = entrant
    return list(entrants.values())


def require_few(count: int) -> None:
    """Refuse too many entrants."""
    if count > MOST_ENTRANTS:
        raise ScenarioError(f"a tournament takes up to {MOST_ENTRANTS} entrants")


def _warn_if_untuned(entrant: Entrant) -> None:
    left = [key for key in entrant.kind.model_fields if key not in entrant.pinned]
    if left and entrant.kind.parameter_ranges is Mechanism.parameter_ranges:
        warn(
            f"{entrant.name} has no parameter_ranges, so its {', '.join(left)} will not be tuned, "
            "as its rivals' parameters are"
        )
