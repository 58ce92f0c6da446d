"""Values that are set on agents. They are checked like the same keys in a scenario."""

from numbers import Real
from typing import Any

import numpy as np
from pydantic import ValidationError

from ....agents.devices.timing import UNTIMED
from ....agents.mechanisms import Mechanism
from ...engine.components import columns_under
from ...engine.population.kinds import KINDS
from ...engine.state import State
from ...scenario.distributions import ANY_NUMBER, OPTIONAL_SPANS, SPANS, Span
from ...scenario.families import FAMILIES, MECHANISM
from ...scenario.merging import merge
from ...scenario.messages import describe
from ...scenario.own_tests import parse_test
from ...scenario.plugins import Name


def checked_setting(state: State, key: str, value: Any) -> Any:
    """One device's value for a key of its group."""
    scenario = state.scenario
    if key in KINDS:
        read_from_a_device = isinstance(value, Name) and FAMILIES[key].holds(value.target)
        return value.target if read_from_a_device else _member(state, key, value)
    if key == "falls_back" and scenario.share_key == "samples":
        raise ValueError("has no effect where the mechanism buys updates")
    if key in ("keeps_model", "falls_back"):
        return _flag(value)
    if key in ("local_steps", "samples", "right_labels", "tests_on") and not scenario.training:
        raise ValueError("has no effect without [training]")
    if key == "tests_on":
        return parse_test(value)
    if key == "samples" and scenario.share_key != key:
        raise ValueError("has no effect where the mechanism buys samples; set capacity")
    if key == "local_steps" and scenario.share_key == "samples":
        raise ValueError("has no effect where the mechanism buys updates, which are the steps")
    if isinstance(value, float) and value == UNTIMED.get(key):  # an infinite speed, as it reads
        return value
    return _number((SPANS | OPTIONAL_SPANS)[key], value)


def checked_attribute(blank: Any, value: Any) -> Any:
    """One device's value for an attribute. It must be of the same sort as the `blank` one."""
    if isinstance(blank, bool):
        return _flag(value)
    if not isinstance(blank, str):
        return _number(ANY_NUMBER, value)
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {value!r}")
    return value


def checked_mechanism(state: State, last: Mechanism, value: Any) -> Mechanism:
    """A new mechanism. A table without another name changes some parameters of the `last`."""
    mechanism = _member(state, "mechanism", merge(last, value, "mechanism"))
    if mechanism.buys != last.buys:
        raise ValueError(
            f"{MECHANISM.name(mechanism)} buys {mechanism.buys}, but the devices' costs are for "
            f"{last.buys}; make it a market of its own"
        )
    if mechanism.delivers() and not state.source.can_deliver:
        raise ValueError("deliver needs [training] with a validation set")
    if state.now.valuation_under(mechanism) and not state.source.can_deliver:
        raise ValueError("its values need a validation set, but training.validation_size is 0")
    columns_under(state.now, mechanism)
    return mechanism


def _member(state: State, key: str, value: Any) -> Any:
    try:
        return FAMILIES[key].parse(value, state.scenario.folder)
    except ValidationError as error:
        raise ValueError(describe(error)) from None


def _number(span: Span, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"must be {span}, not {value!r}")
    return span.parse(float(value))


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"must be True or False, not {value!r}")
    return bool(value)
