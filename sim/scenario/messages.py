"""pydantic's findings in plain words."""

import re

from pydantic import ValidationError

_UNION_BRANCH = re.compile(r"\[|^(constrained-\w+|int|float|bool|str)$")
_MOST_LINES = 8


def describe(error: ValidationError) -> str:
    """One line for each key at fault: its dotted path, and what would be right."""
    faults: dict[str, list[str]] = {}
    given: dict[str, str] = {}
    for fault in error.errors():
        key = ".".join(str(part) for part in fault["loc"] if not _UNION_BRANCH.search(str(part)))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "missing":
            message = "is missing"
        elif fault["type"] != "value_error":
            given[key] = f", not {fault['input']!r:.60}"
            if fault["type"] in ("model_type", "dict_type"):
                message = "Input should be a table"
            message = re.sub(r", unable to .*|, got a .*|valid ", "", message)
            message = message.replace("Input should", "must").replace("a integer", "a whole number")
        faults.setdefault(key, []).append(message)
    lines = []
    for key, messages in faults.items():
        fault = " or ".join(dict.fromkeys(messages)) + given.get(key, "")
        lines.append(f"{key}: {fault}" if key else fault)
    return "\n  ".join(lines[:_MOST_LINES])
