"""Parts of a scenario that are chosen by name, such as `{ name = "realfm", epsilon = 1e-6 }`."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, create_model

from ...agents.base import Settings, unknown
from ...agents.game.spot_check import SpotCheck
from . import plugins
from .hooks import check_hooks


@dataclasses.dataclass(frozen=True)
class Family:
    """The classes that one key chooses among. Those that need torch are imported on first use."""

    noun: str
    module: str
    registry: str
    base: str

    def _get(self, name: str) -> Any:
        return getattr(import_module(self.module, "fedmarket"), name)

    def built_in(self) -> dict[str, type]:
        """The classes that come with fedmarket, by name."""
        return self._get(self.registry)

    def holds(self, value: Any) -> bool:
        """Whether this is a finished member."""
        return isinstance(value, self._get(self.base))

    def parse(self, value: Any, folder: Path) -> Any:
        """A member from a name, a table with a name, a class or an object."""
        if self.holds(value):
            check_hooks(type(value), self._get(self.base))
            return value
        keys = dict(value) if isinstance(value, dict) else {"name": value}
        return self.make(self.named(keys.pop("name", None), folder), keys)

    def named(self, name: Any, folder: Path) -> Any:
        """The class or function that a name stands for."""
        known = self.built_in()
        if name is None:
            raise ValueError(f"needs a name: one of {', '.join(known)}")
        if isinstance(name, plugins.Name):
            return name.target
        if plugins.is_import_path(name):
            return plugins.find(name, folder)
        if isinstance(name, str) and name in known:
            return known[name]
        if callable(name):
            return name
        raise ValueError(f"{unknown(self.noun, name, known)} (name your own as module:Class)")

    def takes(self, name: Any, parameter: str, folder: Path) -> bool:
        """Whether the member of this name has a parameter."""
        kind = self.named(name, folder)
        if isinstance(kind, type) and issubclass(kind, Settings):
            return parameter in kind.model_fields
        if hasattr(kind, "declared"):
            return parameter in _checker(kind).model_fields
        return parameter in inspect.signature(kind).parameters

    def parse_optional(self, value: Any, folder: Path) -> Any:
        """A member as `parse` makes it, or None for "none"."""
        name = value.get("name") if isinstance(value, dict) else value
        return None if value is None or name == "none" else self.parse(value, folder)

    def make(self, kind: Any, keys: dict[str, Any]) -> Any:
        """A member of this class, with its parameters checked."""
        self.require_kind(kind)
        if issubclass(kind, Settings):
            return kind.model_validate(keys)
        return kind(**self._arguments(kind, keys))

    def require_kind(self, kind: Any) -> None:
        """Refuse what is not a complete class of this family."""
        if not (isinstance(kind, type) and issubclass(kind, self._get(self.base))):
            raise ValueError(f"{plugins.import_path(kind)} must subclass {self._base_path()}")
        if inspect.isabstract(kind):
            missing = ", ".join(sorted(kind.__abstractmethods__))
            raise ValueError(f"{plugins.import_path(kind)} must define {missing}")
        check_hooks(kind, self._get(self.base))

    def _arguments(self, kind: Any, keys: dict[str, Any]) -> dict[str, Any]:
        return vars(_checker(kind).model_validate(keys))

    def _base_path(self) -> str:
        """The shortest path from which a plug-in can import the base class."""
        package = f"fedmarket.{self.module.split('.')[1]}"
        exported = self.base in import_module(package).__all__
        return f"{package if exported else 'fedmarket' + self.module}.{self.base}"

    def table(self, member: Any) -> dict[str, Any]:
        """The table that `parse` turns back into this member."""
        kind = type(member)
        names = [name for name, each in self.built_in().items() if each is kind]
        name = plugins.Name.of(kind, names[0]) if names else plugins.import_path(kind)
        return {"name": name, **vars(member)}

    def name(self, member: Any) -> str:
        """What scenarios and logs call a member."""
        return str(self.table(member)["name"])

    def dump(self, member: Any) -> Any:
        """A member for a TOML file: its name, or a table if it has parameters."""
        if member is None:
            return None
        table = {key: value for key, value in self.table(member).items() if value is not None}
        return table if len(table) > 1 or self.noun in ("mechanism", "detector") else table["name"]

    def sources(self, member: Any) -> dict[str, bytes]:
        """The user's files that a member needs."""
        return plugins.source_files(type(member))

    def field(self) -> tuple[PlainValidator, PlainSerializer]:
        """The annotations that make a pydantic field hold a member."""
        return validator(self.parse), PlainSerializer(self.dump)


class _OrAnyCallable(Family):
    """Members may also be a function or class of the user's, which is given the other keys."""

    def make(self, kind: Any, keys: dict[str, Any]) -> Any:
        if isinstance(kind, type) and issubclass(kind, self._get(self.base)):
            return super().make(kind, keys)
        if self.holds(kind) and not keys:
            return kind
        return self._get("Custom")(kind, keys)

    def table(self, member: Any) -> dict[str, Any]:
        if isinstance(member, self._get("Custom")):
            return {"name": plugins.import_path(member.factory), **member.keywords}
        if isinstance(member, self._get(self.base)):
            return super().table(member)
        return {"name": plugins.import_path(member)}

    def sources(self, member: Any) -> dict[str, bytes]:
        return plugins.source_files(getattr(member, "factory", type(member)))


class _Models(_OrAnyCallable):
    """Models may also be a finished `nn.Module`."""

    def holds(self, value: Any) -> bool:
        return super().holds(value) or isinstance(value, self._get("nn").Module)


class _Detectors(Family):
    """The spot check reads no upload, so it is one of the economics'."""

    def built_in(self) -> dict[str, type]:
        return super().built_in() | {_SPOT_CHECK: SpotCheck}

    def holds(self, value: Any) -> bool:
        if isinstance(value, str | dict | SpotCheck):
            return isinstance(value, SpotCheck)
        return super().holds(value)

    def parse(self, value: Any, folder: Path) -> Any:
        keys = dict(value) if isinstance(value, dict) else {"name": value}
        if keys.pop("name", None) == _SPOT_CHECK:
            return SpotCheck.model_validate(keys)
        return super().parse(value, folder)

    def _arguments(self, kind: Any, keys: dict[str, Any]) -> dict[str, Any]:
        """A plug-in's own `__init__` need not take the market's keys, unless they are set."""
        checked = super()._arguments(kind, keys)
        return {
            key: each
            for key, each in checked.items()
            if key not in SANCTIONS or each != getattr(kind, key)
        }

    def table(self, member: Any) -> dict[str, Any]:
        if isinstance(member, SpotCheck):
            return {"name": _SPOT_CHECK, **vars(member)}
        return super().table(member)


SANCTIONS = ("foreseen", "fine")
"""A detector's keys that say what a flag costs, and not who gets one."""
_SPOT_CHECK = "spot_check"
MECHANISM = Family("mechanism", ".agents.mechanisms", "MECHANISMS", "Mechanism")
STRATEGY = Family("strategy", ".agents.strategies", "STRATEGIES", "Strategy")
PAYOFF = Family("payoff", ".agents.payoffs", "PAYOFFS", "Payoff")
BELIEFS = Family("beliefs", ".agents.beliefs", "BELIEFS", "Belief")
MODEL = _Models("model", ".federated.models", "MODELS", "Architecture")
LOSS = _OrAnyCallable("loss", ".federated.losses", "LOSSES", "Loss")
METRIC = Family("metric", ".federated.metrics", "METRICS", "Metric")
PARTITION = Family("partition", ".federated.partitions", "PARTITIONS", "Partition")
OPTIMIZER = Family("optimizer", ".federated.optimizers", "OPTIMIZERS", "Optimizer")
ALGORITHM = Family("algorithm", ".federated.algorithms", "ALGORITHMS", "Algorithm")
PERSONALISE = Family(
    "personalise", ".federated.personalising", "PERSONALISATIONS", "Personalisation"
)
DETECTOR = _Detectors("detector", ".federated.detectors", "DETECTORS", "Detector")
VALUATION = Family("valuation", ".federated.valuations", "VALUATIONS", "Valuation")
NETWORK = Family("network", ".agents.dynamics.networks", "NETWORKS", "Network")

FAMILIES = {
    family.noun: family
    for family in (
        MECHANISM,
        STRATEGY,
        PAYOFF,
        BELIEFS,
        MODEL,
        LOSS,
        METRIC,
        PARTITION,
        OPTIMIZER,
        ALGORITHM,
        PERSONALISE,
        DETECTOR,
        VALUATION,
        NETWORK,
    )
}
"""By the scenario key that holds a member."""


def validator(parse: Callable[[Any, Path], Any]) -> PlainValidator:
    """A field validator that is also told the scenario's folder."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        return parse(value, (info.context or {}).get("folder", Path.cwd()))

    return PlainValidator(validate)


@cache
def _checker(kind: Any) -> type[Settings]:
    """Settings with a dataclass's fields, so that its parameters are checked like the others."""
    hints = get_type_hints(kind)
    fields: dict[str, Any] = {
        each.name: (hints[each.name], _default(each)) for each in kind.declared()
    }
    return create_model(kind.__name__, __base__=Settings, **fields)


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return Field(default_factory=field.default_factory)
    return ... if field.default is dataclasses.MISSING else field.default
