"""Turning a user's bytes into text, and text into values."""

import tomllib
from collections.abc import Iterable
from itertools import chain
from typing import Any

from bs4.dammit import UnicodeDammit

from ..errors import ScenarioError
from ..limits import MOST_NESTING

_ENCODINGS = ("utf-8", "windows-1252")
_PIECE = 64
_TOO_DEEP = f"has tables or lists nested more than {MOST_NESTING} deep"


def decode(content: bytes) -> str:
    """Text from UTF-8, Windows-1252, or any encoding that a byte-order mark names."""
    return UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup or ""


def encoding_of(blocks: Iterable[bytes]) -> str:
    """The encoding of a large file. Pieces of plain ASCII tell nothing, and are not kept."""
    mixed = (block for block in blocks if not block.isascii())
    pieces = (block[at : at + _PIECE] for block in mixed for at in range(0, len(block), _PIECE))
    telling = b"".join(piece for piece in pieces if not piece.isascii()) or b" "
    return UnicodeDammit(telling, user_encodings=_ENCODINGS).original_encoding or "utf-8"


def parse_toml(text: str) -> dict[str, Any]:
    """A TOML document."""
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ScenarioError(_TOO_DEEP) from None
    require_shallow(document)
    return document


def require_shallow(value: Any) -> None:
    """Refuse nesting, by brackets or by dots, that would overflow the stack in later steps."""
    level = [value]
    for _ in range(MOST_NESTING):
        tables = [each for each in level if isinstance(each, dict)]
        if any(str(key).count(".") > MOST_NESTING for table in tables for key in table):
            break
        lists = [each for each in level if isinstance(each, list | tuple)]
        if not (level := list(chain(*lists, *map(dict.values, tables)))):
            return
    raise ScenarioError(_TOO_DEEP)


def parse_value(text: str) -> Any:
    """A value typed on the command line or in a cell: TOML if it is, else the text itself."""
    try:
        return parse_toml(f"value = {text}")["value"]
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
