"""Which of a data set's owners each group's devices are."""

from collections.abc import Callable, Collection, Sequence

from ...agents.base import unknown
from ..errors import blame
from .datasets import OwnerList
from .groups import Group
from .tables.devices import DeviceTable
from .tables.names import folded
from .tables.sheet import key_for

Names = tuple[str, ...]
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
    is_stated = any(group.owners is not None for group in asking.values())
    found = (
        _find(asking, _Known(owners()), earlier) if is_stated or (asking and owners().names) else {}
    )
    done = {name: _given(name, group, found.get(name)) for name, group in groups.items()}
    _require_all_or_none(done)
    return done


def require_lists_restated(before: Group, after: Group, changed: Collection[str]) -> None:
    """A list goes by place, so after a change of owners its values would be other owners'."""
    if before.owner_names in (None, after.owner_names) or "file" in changed:
        return
    for key in after.lists().keys() - set(changed):
        if key not in after.attributes or "attributes" not in changed:
            raise ValueError(f"{key}: has a value for each device, so give it anew with the owners")


def _find(groups: dict[str, Group], known: "_Known", earlier: dict[str, Group]) -> dict[str, Names]:
    """The owners of each group that names some."""
    found: dict[str, Names] = {}
    takes_the_rest = []
    for name, group in groups.items():
        before = earlier.get(name)
        is_unchanged = before and (before.owners, before.file) == (group.owners, group.file)
        with blame(f"devices.{name}.owners"):
            names = before.owner_names if before and is_unchanged else known.named_by(group)
        if names is not None:
            found[name] = names
        elif group.owners == "all":
            takes_the_rest.append(name)
    if len(takes_the_rest) > 1:
        first, second = takes_the_rest[:2]
        raise ValueError(f'devices.{second}.owners: only one group can be "all", and {first} is')
    taken = _held_once(found)
    rest = tuple(owner for owner in known.names if owner not in taken)
    return found | dict.fromkeys(takes_the_rest, rest)


class _Known:
    """The data's owners, looked up as a person would: in any letter case, and 7.0 as 7."""

    def __init__(self, owners: OwnerList) -> None:
        self.names, self._column = owners.names, owners.column
        self._exact = set(self.names)
        self._by_fold = {folded(name): name for name in self.names}

    def named_by(self, group: Group) -> Names | None:
        """The owners that a group lists, in its key or in its table. None if it lists none."""
        if not self.names:
            raise ValueError(
                "the data set has no owners; name a table's owner column in training.dataset, or "
                "give the group a count"
            )
        listed = (
            self._looked_up(group.owners, "the list") if isinstance(group.owners, tuple) else None
        )
        column = group.file and self._column_of(group.file)
        if not column:
            if group.file and group.owners == "all":
                raise ValueError(
                    "no column of the group's file says which owner each row is; call it owner"
                )
            return listed
        in_table = self._looked_up(group.file.sheet.text(column), f"the column {column}")
        if listed not in (None, in_table):
            raise ValueError(
                f"differs from the column {column} of the group's file; change the file instead"
            )
        return in_table

    def _column_of(self, table: DeviceTable) -> str | None:
        """A table's owner column: by its name, or else text that names owners, never numbers."""
        for key in (*_COLUMNS, key_for(self._column or "")):
            if key in table.attributes:
                return key
        matches = {
            key: sum(folded(name) in self._by_fold for name in values.tolist())
            for key, values in table.attributes.items()
            if values.dtype.kind == "U"
        }
        best = max(matches, key=matches.__getitem__, default=None)
        return best if best and matches[best] > table.rows / 2 else None

    def _looked_up(self, names: Sequence[str], where: str) -> Names:
        found = [name if name in self._exact else self._by_fold.get(folded(name)) for name in names]
        if None in found:
            stranger = names[found.index(None)]
            raise ValueError(f"{where} has an {unknown('owner', stranger, self.names)}")
        return tuple(map(str, found))


def _may_name(group: Group, declared: bool) -> bool:
    columns = group.file.attributes if group.file else ()
    return group.owners is not None or any(declared or key in _COLUMNS for key in columns)


def _held_once(found: dict[str, Names]) -> dict[str, str]:
    """Each owner's group."""
    taken: dict[str, str] = {}
    for name, owners in found.items():
        for owner in owners:
            if owner in taken:
                raise ValueError(
                    f"devices.{name}.owners: {owner!r} is already in {taken[owner]}; name each "
                    "owner once, in a list or in a row of a group's file"
                )
            taken[owner] = name
    return taken


def _given(name: str, group: Group, owners: Names | None) -> Group:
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
