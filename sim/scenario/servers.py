"""A `[servers.NAME]` table: one of several servers, among which the devices choose."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, WrapSerializer, WrapValidator, model_validator

from ...agents.base import Settings
from ...agents.game.mechanism import Stackelberg
from ..limits import MOST_DEVICES, MOST_SERVERS
from .families import DETECTOR, MECHANISM, PAYOFF, VALUATION
from .sections import ServerSettings

OF_THE_TOP = ("mechanism", "stackelberg", "detector", "valuation")
"""A server's keys that it otherwise takes from the top level. The rest it takes from `[server]`."""


def _or_none(value: Any, handle: Callable[[Any], Any]) -> Any:
    """The word "none" is kept, since a key that is left out stands for the top level's."""
    return value if isinstance(value, str) and value == "none" else handle(value)


_OR_NONE = WrapValidator(_or_none), WrapSerializer(_or_none)


class OneServer(Settings):
    """docs/reference/servers.md says what each key does."""

    mechanism: Annotated[Any, *MECHANISM.field()] = None
    entry: Literal["open", "consent"] = "open"
    payoff: Annotated[Any, *PAYOFF.field()] = None
    payoff_scale: float | None = Field(default=None, ge=0, le=1e15)
    deadline: Annotated[Annotated[float, Field(gt=0, le=1e15)] | None, *_OR_NONE] = None
    cohort: Annotated[Annotated[int, Field(ge=1, le=MOST_DEVICES)] | None, *_OR_NONE] = None
    time_cost: float | None = Field(default=None, ge=0, le=1e15)
    unbiased_weights: bool | None = None
    stackelberg: Annotated[Stackelberg | None, *_OR_NONE] = None
    detector: Annotated[Any, *DETECTOR.field(), *_OR_NONE] = None
    valuation: Annotated[Any, *VALUATION.field(), *_OR_NONE] = None

    def over(self, server: ServerSettings) -> dict[str, Any]:
        """The top-level keys that it sets, where the others have this `[server]`."""
        stated = {
            key: None if isinstance(each, str) and each == "none" else each
            for key, each in vars(self).items()
            if each is not None and key != "entry"
        }
        own = {key: stated.pop(key) for key in stated.keys() - set(OF_THE_TOP)}
        return stated | {"server": server.model_copy(update=own)}

    @model_validator(mode="wrap")
    @classmethod
    def _named_none(cls, keys: Any, validate: Callable[[Any], Self]) -> Self:
        """Merging makes a table of a family's "none"."""
        for key in ("detector", "valuation") if isinstance(keys, dict) else ():
            if isinstance(keys.get(key), dict) and keys[key].get("name") == "none":
                keys = keys | {key: "none"}
        return validate(keys)


def open_servers(tables: Any) -> Any:
    """The `servers` table without those that are closed, with its names checked."""
    if not isinstance(tables, dict):
        return None if isinstance(tables, str) and tables == "none" else tables
    tables = {name: each for name, each in tables.items() if not is_closed(each)}
    if not 1 <= len(tables) <= MOST_SERVERS:
        raise ValueError(f"{len(tables)} are open, and a market takes from 1 to {MOST_SERVERS}")
    for name in map(str, tables):
        if not name or name != name.strip() or set(name) & set("./(") or not name.isprintable():
            raise ValueError(
                f"{name!r} is no name for a server, which needs some text with no '.', '/' or '('"
            )
    return tables


def is_closed(table: Any) -> bool:
    """Whether a change closes a server."""
    return isinstance(table, str) and table == "none"
