"""The JSON files of the LEAF benchmark (Caldas et al., 2018), in which each user is an owner."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import TrainingError, require
from .given import Given, Part

MOST_BYTES_PER_FILE = 2**30


def leaf_files(folder: Path) -> list[Path]:
    """The JSON files in a folder."""
    return sorted(each for each in folder.glob("[!.]*") if each.suffix.lower() == ".json")


def read_leaf(train: Sequence[Path], test: Sequence[Path] = ()) -> Given:
    """Without test files, a fifth of each user's samples becomes the test set."""
    return Given([_joined(files) for files in (train, test) if files])


def _joined(files: Sequence[Path]) -> Part:
    """The inputs, labels and owners in some files."""
    users = [user for file in files for user in _users(file)]
    require(users, f"{files[0].name} has no user with a sample")
    return Part.joined([(name, Part(x, y)) for name, x, y in users])


def _users(file: Path) -> list[tuple[str, np.ndarray, np.ndarray]]:
    require(
        file.stat().st_size <= MOST_BYTES_PER_FILE,
        f"{file.name} is over the limit of {MOST_BYTES_PER_FILE >> 30} GB; share its users out "
        "among several files in one folder",
    )
    try:
        entries = json.loads(file.read_bytes())["user_data"].items()
        users = [(name, own["x"], own["y"]) for name, own in entries]
    except (ValueError, RecursionError) as error:
        raise TrainingError(f"{file.name} is not valid JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        raise TrainingError(
            f"{file.name} is not in LEAF's format, where user_data has an x and a y for each user"
        ) from None
    return [(name, *_arrays(name, x, y)) for name, x, y in users if x or y]


def _arrays(name: str, inputs: list, labels: list) -> tuple[np.ndarray, np.ndarray]:
    try:
        x, y = np.array(inputs, ndmin=1), np.array(labels, ndmin=1)
    except ValueError:
        raise TrainingError(f"the samples of {name} differ in shape; pad them to one") from None
    require(
        x.dtype.kind in "biuf",
        f"the inputs of {name} are not numbers; turn text into tokens, or file names into images, "
        "in a function that returns a Dataset for each user",
    )
    return x.astype(np.float32) if x.dtype.kind == "f" else x, y
