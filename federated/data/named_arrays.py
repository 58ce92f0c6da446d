"""Arrays that their names explain: an `.npz` file, or a dictionary."""

import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TrainingError, require, some_of
from .samples import ARRAYS, OneSet, Samples, join_owners

Naming = tuple[str, ...]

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
    return _made(*_picked(names, array, with_owners=True))


def read_npz(path: Path) -> Samples | OneSet:
    """A file from `numpy.savez`."""
    return _made(*_in_file(path, with_owners=True))


def read_npz_by_owner(files: dict[str, Path]) -> Samples | OneSet:
    """One such file for each owner."""
    held, namings, warnings = {}, set(), []
    for owner, file in files.items():
        try:
            naming, held[owner], more = _in_file(file, with_owners=False)
        except (ValueError, OSError) as error:
            raise TrainingError(f"data set {file}: {error}") from error
        namings.add(naming)
        warnings += [f"{file.name}: {each}" for each in more]
        require(len(namings) == 1, f"{file.name} names its arrays unlike the files before it")
    (naming,) = namings
    parts = [
        join_owners([(owner, *arrays[at : at + 2]) for owner, arrays in held.items()])
        for at in range(0, len(naming), 2)
    ]
    arrays = [each for x, y, _ in parts for each in (x, y)] + [owner for *_, owner in parts]
    return _made(naming, arrays, warnings)


def _made(naming: Naming, arrays: list[Any], warnings: list[str]) -> Samples | OneSet:
    make = Samples.from_arrays if len(naming) == 4 else OneSet.from_arrays
    is_pixels = naming[0] == "train_images" and np.asarray(arrays[0]).dtype == np.uint8
    return make(*arrays, kind="pixels" if is_pixels else "arrays", warnings=warnings)


def _picked(
    names: Collection[str], array: Callable[[str], Any], with_owners: bool
) -> tuple[Naming, list[Any], list[str]]:
    """The naming that fits, its arrays and then any owners', and a warning of the others."""
    spelt = {name.lower(): name for name in names}
    naming = max(_NAMINGS, key=lambda each: len(spelt.keys() & set(each)))
    missing = [name for name in naming if name not in spelt]
    require(not missing, f"it lacks {', '.join(missing)}; it has {', '.join(names)}")
    owners = ("owner_train", "owner_test") if len(naming) == 4 else ("owner",)
    wanted = naming + owners * with_owners
    unused = [name for name in names if name.lower() not in wanted]
    warning = f"no use is made of the array {some_of(unused)}; those read are {', '.join(wanted)}"
    arrays = [array(spelt[name]) if name in spelt else None for name in wanted]
    return naming, arrays, [warning] if unused else []


def _in_file(path: Path, with_owners: bool) -> tuple[Naming, list[Any], list[str]]:
    require(path.exists(), "it does not exist")
    require(
        zipfile.is_zipfile(path),
        "it is cut short, or is not an .npz file; write it again with numpy.savez",
    )
    with np.load(path, allow_pickle=False) as file:
        return _picked(file.files, lambda name: _stored(file, name), with_owners)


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
