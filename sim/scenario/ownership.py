"""Which of a data set's owners each group's devices are."""

import re
from collections.abc import Callable, Sequence

from ...agents.base import unknown
from ..errors import blame
from .datasets import OwnerList
from .groups import Group
from .tables.sheet import key_for

_COLUMNS = ("owner", "owners")


def with_owners(
    groups: dict[str, Group],
    owners: Callable[[], OwnerList],
    declared: bool,
    earlier: dict[str, Group],
) -> dict[str, Group]:
    """The groups, each knowing its owners' names.

    `owners` may read the data, so it is called only if a group could be naming some. `declared`
    says that the scenario names a table's owner column. `earlier` are the groups before an event.
    """
    asking = {name: group for name, group in groups.items() if _may_name(group, declared)}
    if not any(group.owners is not None for group in asking.values()) and not (
        asking and owners().names
    ):
        return {name: _checked(name, group, None) for name, group in groups.items()}
    known, found = _Known(owners()), {}
    for name, group in asking.items():
        with blame(f"devices.{name}.owners"):
            before = earlier.get(name)
            is_unchanged = before and (before.owners, before.file) == (group.owners, group.file)
            found[name] = before.owner_names if before and is_unchanged else known.named_by(group)
    rest = [name for name, names in found.items() if names is None and groups[name].owners == "all"]
    if len(rest) > 1:
        raise ValueError(f'devices.{rest[1]}.owners: only one group can be "all", and {rest[0]} is')
    taken = _held_once({name: names for name, names in found.items() if names})
    for name in rest:
        found[name] = tuple(each for each in known.names if each not in taken)
    done = {name: _checked(name, group, found.get(name)) for name, group in groups.items()}
    _require_all_or_none(done)
    return done


class _Known:
    """The data's owners, looked up as a person would: in any letter case, and 7.0 as 7."""

    def __init__(self, owners: OwnerList) -> None:
        self.names, self._column = owners.names, owners.column
        self._exact = set(self.names)
        self._loose = {_loosely(name): name for name in self.names}

    def named_by(self, group: Group) -> tuple[str, ...] | None:
        """Those that a group lists, in its key or in its table. None if it lists none."""
        if not self.names:
            raise ValueError(
                "the data set has no owners; name a table's owner column in training.dataset, or "
                "give the group a count"
            )
        column = self._column_of(group)
        in_table = column and self._looked_up(group.file.sheet.text(column), f"the column {column}")
        if not isinstance(group.owners, tuple):
            return in_table or None
        listed = self._looked_up(group.owners, "the list")
        if in_table and in_table != listed:
            raise ValueError(f"differs from the column {column} of the group's file; give only one")
        return listed

    def _column_of(self, group: Group) -> str | None:
        """A `name` may be only what the log should say, so it counts if any is an owner's."""
        columns = group.file.attributes if group.file else {}
        for key in (*_COLUMNS, key_for(self._column or "")):
            if key in columns:
                return key
        names = group.file.sheet.text("name") if "name" in columns else ()
        return "name" if any(_loosely(name) in self._loose for name in names) else None

    def _looked_up(self, names: Sequence[str], where: str) -> tuple[str, ...]:
        found = [name if name in self._exact else self._loose.get(_loosely(name)) for name in names]
        if None in found:
            raise ValueError(
                f"{where} has an {unknown('owner', names[found.index(None)], self.names)}"
            )
        return tuple(map(str, found))


def _loosely(name: str) -> str:
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", name.strip()).casefold()


def _may_name(group: Group, declared: bool) -> bool:
    columns = group.file.attributes if group.file else ()
    return group.owners is not None or any(declared or key in _COLUMNS for key in columns)


def _held_once(found: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """Each owner's group."""
    taken: dict[str, str] = {}
    for name, owners in found.items():
        for owner in owners:
            if owner in taken:
                raise ValueError(f"devices.{name}.owners: {owner!r} is already in {taken[owner]}")
            taken[owner] = name
    return taken


def _checked(name: str, group: Group, owners: tuple[str, ...] | None) -> Group:
    if owners == group.owner_names:
        return group
    with blame(f"devices.{name}"):
        return group.owned_by(owners)


def _require_all_or_none(groups: dict[str, Group]) -> None:
    """No rows are left to deal at random, once they belong to their owners."""
    owning = {group.owner_names is not None: name for name, group in groups.items() if group.size}
    if len(owning) == 2:
        raise ValueError(
            f"devices.{owning[False]}: needs owners, as {owning[True]} has them; either every "
            "group names its owners, or none does"
        )
