"""A mechanism with another value for one of its parameters."""

from copy import copy
from typing import Any

import numpy as np

from .mechanism import Mechanism


def with_value(mechanism: Mechanism, parameter: str, value: float) -> Mechanism:
    """The mechanism with one parameter changed, and checked."""
    kind = type(mechanism)
    fields = {name: getattr(mechanism, name) for name in kind.model_fields}
    changed = kind.model_validate(fields | {parameter: value})
    if private := mechanism.__pydantic_private__:
        # Those that follow from the parameters were just worked out afresh. A user set the others.
        as_made = kind.model_validate(fields)
        for name, each in private.items():
            if _is_blank(as_made, name) and not _is_blank(mechanism, name):
                setattr(changed, name, copy(each))
    return changed


def _is_blank(mechanism: Mechanism, name: str) -> bool:
    """Whether a private attribute is unset, empty or at its default."""
    value: Any = getattr(mechanism, name, None)
    default: Any = mechanism.__private_attributes__[name].default
    if value is None:
        return True
    return (hasattr(value, "__len__") and len(value) == 0) or np.array_equal(value, default)
