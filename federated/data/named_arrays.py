"""Arrays that their names explain: an `.npz` file, or a dictionary."""

import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TrainingError, require
from .samples import ARRAYS, OneSet, Samples, some_of

_NAMINGS = (
    ARRAYS,
    ("train_images", "train_labels", "test_images", "test_labels"),  # MedMNIST's
    ("x", "y"),
)


def names_arrays(names: Collection[Any]) -> bool:
    """Whether a dictionary with these keys holds arrays, and not an entry for each owner."""
    return any(naming[0] in {str(name).lower() for name in names} for naming in _NAMINGS)


def from_named(names: Collection[str], array: Callable[[str], Any]) -> Samples | OneSet:
    """Samples from the arrays with these names, in any letter case."""
    spelt = {name.lower(): name for name in names}
    naming = max(_NAMINGS, key=lambda each: len(spelt.keys() & set(each)))
    missing = [name for name in naming if name not in spelt]
    require(not missing, f"it lacks {', '.join(missing)}; it has {', '.join(names)}")
    is_split = len(naming) == 4
    wanted = (*naming, "owner_train", "owner_test") if is_split else (*naming, "owner")
    arrays = [array(spelt[name]) if name in spelt else None for name in wanted]
    unused = [name for name in names if name.lower() not in wanted]
    warnings = [
        f"no use is made of the array {some_of(unused)}; those read are {', '.join(wanted)}"
    ]
    make = Samples.from_arrays if is_split else OneSet.from_arrays
    is_pixels = naming[0] == "train_images" and np.asarray(arrays[0]).dtype == np.uint8
    return make(
        *arrays, kind="pixels" if is_pixels else "arrays", warnings=warnings if unused else ()
    )


def read_npz(path: Path) -> Samples | OneSet:
    """A file from `numpy.savez`."""
    require(
        zipfile.is_zipfile(path),
        "it is cut short, or is not an .npz file; write it again with numpy.savez",
    )
    with np.load(path, allow_pickle=False) as file:
        return from_named(file.files, lambda name: _stored(file, name))


def _stored(file: Any, name: str) -> np.ndarray:
    try:
        return file[name]
    except Exception as error:  # zipfile, zlib and numpy raise a dozen kinds between them
        if "allow_pickle" in str(error):
            raise TrainingError(
                "it holds Python objects, which are not safe to load; convert the arrays with "
                ".astype(float) or .astype(str) before saving"
            ) from error
        raise TrainingError(f"it is damaged ({error!r}); copy or write it again") from error
