"""Turning a user's bytes into text, and text into values."""

import tomllib
from typing import Any

from charset_normalizer import from_bytes

from ..errors import ScenarioError


def decode(content: bytes) -> str:
    """Text from UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    return str(
        from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or ""
    )


def parse_value(text: str) -> Any:
    """A value typed on the command line or in a cell: TOML if it is, else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.lstrip().startswith(("{", "[")):
            raise ScenarioError(
                f'{text} is not TOML; write a table as {{ name = "realfm" }} and a list as [1, 2]'
            ) from error
        return text.strip()


def parse_values(text: str) -> list[Any]:
    """Values with commas between them. Those within brackets or quotes stay whole."""
    values, part = [], ""
    for piece in text.split(","):
        part += piece
        if sum(map(part.count, "[{")) > sum(map(part.count, "]}")) or part.count('"') % 2:
            part += ","
        elif part.strip():
            values.append(parse_value(part))
            part = ""
    return [*values, parse_value(part[:-1])] if part.strip() else values
