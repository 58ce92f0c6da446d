"""Turning a user's bytes into text, and text into values."""

import tomllib
from typing import Any

from charset_normalizer import from_bytes

from .errors import ScenarioError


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
