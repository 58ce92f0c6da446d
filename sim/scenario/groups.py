"""A `[devices.NAME]` table."""

from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    StrictBool,
    WrapSerializer,
    WrapValidator,
    model_serializer,
    model_validator,
)

from ...agents.base import Settings
from ...agents.devices.mode_table import Mode
from ...agents.devices.timing import UNTIMED
from ...agents.payoffs import Linear
from ...agents.strategies import BestResponse
from ..limits import MOST_DEVICES, MOST_MODES
from .distributions import ANY_NUMBER, OPTIONAL_SPANS, SPANS
from .families import FAMILIES, PAYOFF, STRATEGY, Family, validator
from .own_tests import parse_test
from .principals import NameCount, NameOrNames
from .tables.devices import DeviceTable, read_table

PRICING = ("cost", "local_optimum")
"""A group gives exactly one of these."""
SIZING = ("count", "share")
"""A group gives at most one of these."""
REST = "rest"
NEEDS_RHO = "needs modes that each have a rho; training without one spends infinite privacy"


def _one_or_each(convert: Callable[..., Any]) -> Callable[..., Any]:
    def apply(value: Any, *rest: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(convert(item, *rest) for item in value)
        return convert(value, *rest)

    return apply


def _members(family: Family) -> tuple[PlainValidator, PlainSerializer]:
    dump = _one_or_each(family.dump)
    return validator(_one_or_each(family.parse)), PlainSerializer(lambda value: dump(value))


def _attribute(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    if all(isinstance(item, str) for item in items) or all(isinstance(i, bool) for i in items):
        return tuple(value) if items is value else value
    return ANY_NUMBER.parse(value)


def _table(value: Any, folder: Path) -> Any:
    if isinstance(value, DeviceTable):
        return value
    if not isinstance(value, str | Path):
        raise ValueError(f"must be the path of a CSV, Parquet or workbook file, not {value!r}")
    return read_table(table_path(value, folder), folder)


def table_path(name: str | Path, folder: Path) -> Path:
    """Where a group's table is. A folder of results has a copy of its own."""
    path, copy = folder / Path(name).expanduser(), folder / "inputs" / Path(name).name
    if (folder / "manifest.json").exists() and copy.exists():
        return copy
    if path == copy and not path.exists():  # a saved scenario that was put beside its table
        return folder / path.name
    return path


def _owners(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value == "all"):
        return value
    names = np.asarray(value).tolist() if hasattr(value, "__array__") else value
    if not isinstance(names, list | tuple) or not all(type(each) in (str, int) for each in names):
        raise ValueError(f'must be "all", or a list of names, not {value!r:.60}')
    return tuple(map(str, names))


def _share(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value == REST):
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f'must be a number from 0 to 1, or "{REST}", not {value!r:.60}')
    return float(value)


def _or_none(value: Any, parse: Callable[[Any], Any]) -> Any:
    """The word "none" is kept, so that a stored event still removes what it did."""
    return value if isinstance(value, str) and value == "none" else parse(value)


_OR_NONE = WrapValidator(_or_none), WrapSerializer(_or_none)


class Group(Settings):
    """Devices that are described together. A key that is set here overrides the file's column."""

    count: int | None = Field(default=None, ge=0, le=MOST_DEVICES)
    share: Annotated[Any, PlainValidator(_share)] = None
    file: Annotated[Any, validator(_table), PlainSerializer(lambda table: table.path)] = None
    owners: Annotated[Any, PlainValidator(_owners)] = None
    cost: Annotated[Any, *SPANS["cost"].field()] = None
    local_optimum: Annotated[Any, *SPANS["local_optimum"].field()] = None
    capacity: Annotated[Any, *SPANS["capacity"].field()] = None
    payoff: Annotated[Any, *_members(PAYOFF)] = Linear()
    payoff_scale: Annotated[Any, *SPANS["payoff_scale"].field()] = 1.0
    strategy: Annotated[Any, *_members(STRATEGY)] = BestResponse()
    reported_cost_factor: Annotated[Any, *SPANS["reported_cost_factor"].field()] = 1.0
    cost_exponent: Annotated[Any, *SPANS["cost_exponent"].field()] = 1.0
    joining_cost: Annotated[Any, *SPANS["joining_cost"].field()] = 0.0
    keeps_model: bool | tuple[bool, ...] = False
    falls_back: bool | tuple[bool, ...] = True
    tests_on: Annotated[Any, PlainValidator(_one_or_each(parse_test))] = "common"
    quality: Annotated[Any, *SPANS["quality"].field()] = 1.0
    right_labels: Annotated[Any, *SPANS["right_labels"].field()] = None
    local_steps: Annotated[Any, *SPANS["local_steps"].field()] = None
    samples: Annotated[Any, *SPANS["samples"].field()] = None
    speed: Annotated[Any, *OPTIONAL_SPANS["speed"].field()] = None
    latency: Annotated[Any, *OPTIONAL_SPANS["latency"].field()] = None
    availability: Annotated[Any, *OPTIONAL_SPANS["availability"].field()] = None
    modes: Annotated[dict[str, Annotated[Mode, *_OR_NONE]], *_OR_NONE] = Field(default={})
    privacy_cost: Annotated[Any, *OPTIONAL_SPANS["privacy_cost"].field()] = None
    rivalry: Annotated[Any, *OPTIONAL_SPANS["rivalry"].field()] = None
    sector: NameOrNames = None
    principal: NameOrNames = None
    names: NameCount | tuple[NameCount, ...] | None = None
    copies: StrictBool | tuple[StrictBool, ...] | None = None
    attributes: dict[str, Annotated[Any, PlainValidator(_attribute), ANY_NUMBER.field()[1]]] = (
        Field(default={})
    )

    _is_checked: bool = PrivateAttr(False)
    _owner_names: tuple[str, ...] | None = PrivateAttr(None)
    _size_of_share: int | None = PrivateAttr(None)

    @property
    def size(self) -> int:
        """How many devices the group has."""
        if self.count is not None:
            return self.count
        if self.share is not None:
            return self._size_of_share or 0
        return self.file.rows if self.file else len(self._owner_names or ())

    @property
    def owner_names(self) -> tuple[str, ...] | None:
        """The devices' owners, by seat, as the data spells them. None if rows are dealt."""
        return self._owner_names

    @property
    def offered_modes(self) -> dict[str, Mode]:
        """The group's modes, without those that were removed."""
        stated = self.modes if isinstance(self.modes, dict) else {}
        return {name: mode for name, mode in stated.items() if isinstance(mode, Mode)}

    @property
    def has_time(self) -> bool:
        """Whether the group or one of its modes has a key of time."""
        in_modes = any(mode.has_time for mode in self.offered_modes.values())
        return in_modes or any(self.value(key) is not None for key in UNTIMED)

    def owned_by(self, names: tuple[str, ...] | None) -> Self:
        """This group, once its owners are known. A `count` takes the first so many."""
        group = self.model_copy()
        group._owner_names = names  # noqa: SLF001
        if names is None:
            return group
        if group.size > len(names) or (self.file and self.file.rows != len(names)):
            size = self.file.rows if self.file else group.size
            raise ValueError(f"has {size:,} devices, but {len(names):,} owners")
        group.require_one_value_each()
        return group

    def sized(self, size: int) -> Self:
        """This group, once it is known how many devices its share comes to."""
        if size == self._size_of_share:
            return self
        group = self.model_copy()
        group._size_of_share = size  # noqa: SLF001
        group.require_one_value_each()
        return group

    def lists(self) -> dict[str, Any]:
        """The keys and attributes that have a value for each device."""
        keys = sorted(type(self).model_fields.keys() - {"owners"})
        values = {key: self.value(key) for key in keys} | self.all_attributes()
        return {key: each for key, each in values.items() if isinstance(each, tuple | np.ndarray)}

    def require_one_value_each(self) -> None:
        """Refuse a list that is not as long as the group."""
        for key, value in self.lists().items():
            if len(value) != self.size:
                raise ValueError(
                    f"{key} has {len(value)} values, but the group has {self.size} devices; "
                    "give one value, or one for each device"
                )

    @classmethod
    def is_default(cls, key: str, value: Any) -> bool:
        """Whether a value, as typed or as checked, is the one that a key has when left out."""
        default = cls.model_fields[key].default if key in cls.model_fields else None
        typed = FAMILIES[key].dump(default) if key in FAMILIES else default
        return not isinstance(value, np.ndarray) and value in (default, typed)

    def value(self, key: str) -> Any:
        """A key's setting: the group's own, else the file's column, else the default."""
        return self.file.columns[key] if self._from_file(key) else getattr(self, key)

    def all_attributes(self) -> dict[str, Any]:
        """The user's own columns, from the file and from `attributes`, and the `sector`."""
        sector = {} if self.sector is None else {"sector": self.sector}
        return {**(self.file.attributes if self.file else {}), **self.attributes, **sector}

    def members(self, key: str) -> list[Any]:
        """The distinct payoffs or strategies in the group."""
        value = self.value(key)
        each = value if isinstance(value, tuple) else (value,)
        return list({id(member): member for member in each}.values())

    def _from_file(self, key: str) -> bool:
        if not (self.file and key in self.file.columns):
            return False
        return not set(PRICING if key in PRICING else [key]) & self.model_fields_set

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self._is_checked:  # pydantic asks again for every event that leaves the group alone
            return self
        is_counted = any(each is not None for each in (self.count, self.file, self.owners))
        if self.share is None and not is_counted:
            raise ValueError("needs a count, a file with one row per device, owners, or a share")
        if self.share is not None and is_counted:
            raise ValueError("has a share, so it can have no count, file or owners")
        if sum(self.value(key) is not None for key in PRICING) != 1:
            raise ValueError("needs either a cost or a local_optimum, and not both")
        if keys := self.attributes.keys() & OPTIONAL_SPANS:
            raise ValueError(
                f"attributes.{min(keys)}: is a key of the group; state it there, or give your "
                "attribute another name"
            )
        if self.sector is not None and "sector" in self.attributes:
            raise ValueError("states a sector twice, as a key and as an attribute")
        self._check_modes()
        if self.owners is None and self.share is None:  # else its size is not known yet
            self.require_one_value_each()
        self._is_checked = True
        return self

    def _check_modes(self) -> None:
        if len(self.offered_modes) > MOST_MODES:
            raise ValueError(f"modes: a group takes up to {MOST_MODES}")
        if "" in self.offered_modes:
            raise ValueError("modes: each needs a name")
        cost = self.value("privacy_cost") if self.offered_modes else self.privacy_cost
        rhos = [mode.rho for mode in self.offered_modes.values()]
        if cost is not None and np.any(np.asarray(cost) != 0) and not (rhos and all(rhos)):
            raise ValueError(f"privacy_cost: {NEEDS_RHO}")

    @model_serializer(mode="wrap")
    def _without_file_columns(self, dump: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        return {k: v for k, v in dump(self).items() if not self._from_file(k) and v != {}}
