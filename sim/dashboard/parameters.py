"""A mechanism's parameters, as the page offers them."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from ..scenario.documents import as_written
from ..scenario.top_level import TopLevel

STEP = 0.01
"""The step of a slider."""


@dataclass(frozen=True)
class Parameter:
    """One control: a list if it has `choices`, a slider if it has `ends`, or a field of text."""

    name: str
    value: Any
    choices: tuple[str, ...]
    ends: tuple[float, float] | None
    is_picked: bool
    """By a Stackelberg server, and so not by the user."""


def parameters_of(settings: TopLevel) -> list[Parameter]:
    """The controls for the parameters of the settings' mechanism."""
    mechanism, picked = settings.mechanism, settings.stackelberg and settings.stackelberg.parameter
    values = as_written(vars(mechanism))
    return [
        Parameter(name, values.get(name), _choices(field), _ends(field), name == picked)
        for name, field in type(mechanism).model_fields.items()
    ]


def as_typed(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_quoted(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


def _quoted(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else as_typed(value)


def _choices(field: FieldInfo) -> tuple[str, ...]:
    if field.annotation is bool:
        return "false", "true"
    is_listed = get_origin(field.annotation) is Literal
    return tuple(map(as_typed, get_args(field.annotation))) if is_listed else ()


def _ends(field: FieldInfo) -> tuple[float, float] | None:
    """Only a share gets a slider. An end that is ruled out moves inward by a step."""
    bounds = {
        name: getattr(each, name)
        for each in field.metadata
        for name in ("ge", "gt", "le", "lt")
        if hasattr(each, name)
    }
    low = bounds.get("ge", bounds.get("gt", -1) + STEP)
    high = bounds.get("le", bounds.get("lt", 2) - STEP)
    return (low, high) if field.annotation is float and 0 <= low < high <= 1 else None
