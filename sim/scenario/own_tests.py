"""The values of a group's `tests_on`."""

from typing import Any

from ...agents.base import unknown

TESTS = ("common", "own")


def parse_test(value: Any) -> str:
    """One device's value."""
    if not isinstance(value, str) or value not in TESTS:
        raise ValueError(unknown("test", value, TESTS))
    return str(value)
