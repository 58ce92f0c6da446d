"""The checkpoint's file: arrays, and an entry `json` that says what they are."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .files import DamageError, whole_file


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Save nested dictionaries of arrays, numbers and text."""
    arrays: dict[str, Any] = {}
    outline = json.dumps(_without_arrays(state, arrays))
    with whole_file(path) as file:
        np.savez(file, json=np.frombuffer(outline.encode(), dtype=np.uint8), **arrays)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Undo `write_checkpoint`. Nothing is unpickled."""
    with _opened(path) as arrays:
        if name := arrays.zip.testzip():
            raise ValueError(f"{name} fails its checksum")

        def fill(table: dict[str, Any]) -> Any:
            return arrays[table["$array"]] if "$array" in table else table

        return json.loads(arrays["json"].tobytes(), object_hook=fill)


def checkpoints_outline(path: Path) -> dict[str, Any]:
    """A checkpoint's numbers and text, without reading its arrays."""
    with _opened(path) as arrays:
        return json.loads(arrays["json"].tobytes())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield np.load(file, allow_pickle=False)
        except MemoryError:
            raise
        except Exception as error:  # zipfile and numpy raise a dozen kinds between them
            raise DamageError(f"{path} is damaged ({error!r})") from None


def _without_arrays(value: Any, arrays: dict[str, Any], path: str = "") -> Any:
    """The state with each array moved to `arrays`, and a reference left in its place."""
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}{''.join(each if each.isalnum() else '_' for each in path)}"
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, dict):
        return {key: _without_arrays(each, arrays, f"{path}/{key}") for key, each in value.items()}
    return value
