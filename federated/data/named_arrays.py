"""Arrays that their names explain: an `.npz` file, or a dictionary."""

import zipfile
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TrainingError, require, some_of
from .given import Given, Part
from .samples import ARRAYS
from .tokens import TOKEN_KEYS, passages

Naming = tuple[str, ...]

_NAMINGS = (
    ARRAYS,
    ("train_images", "train_labels", "test_images", "test_labels"),  # MedMNIST's
    ("x", "y"),
)


def names_arrays(names: Collection[Any]) -> bool:
    """Whether a dictionary with these keys holds arrays, and not an entry for each owner."""
    return any(naming[0] in {str(name).lower() for name in names} for naming in _NAMINGS)


def from_named(names: Collection[str], array: Callable[[str], Any]) -> Given:
    """The arrays with these names, in any letter case."""
    return _given(*_picked(names, array, with_owners=True))


def token_part(names: Collection[str], array: Callable[[str], Any], with_owners: bool) -> Part:
    """What a tokenizer returns, perhaps with labels and owners."""
    spelt = {str(name).lower(): name for name in names}
    if "labels" not in spelt and "label" in spelt:
        spelt["labels"] = spelt.pop("label")
    wanted = (*TOKEN_KEYS, "owner") if with_owners else TOKEN_KEYS
    given = [array(spelt[name]) if name in spelt else None for name in wanted]
    x, y, is_masked = passages(*given[:3])
    unused = [name for key, name in spelt.items() if key not in wanted]
    if (segments := spelt.get("token_type_ids")) and not any(map(np.any, array(segments))):
        unused.remove(segments)  # which a model assumes anyway
    return Part(x, y, given[3] if with_owners else None, True, is_masked, _of(unused, wanted))


def read_npz(path: Path) -> Given:
    """A file from `numpy.savez`."""
    return _given(*_in_file(path, with_owners=True))


def read_npz_by_owner(files: dict[str, Path]) -> Given:
    """One such file for each owner."""
    held, namings = [], set()
    for owner, file in files.items():
        try:
            naming, (first, *rest) = _in_file(file, with_owners=False)
        except (ValueError, OSError) as error:
            raise TrainingError(f"data set {file}: {error}") from error
        namings.add(naming)
        require(len(namings) == 1, f"{file.name} names its arrays unlike the files before it")
        warnings = tuple(f"{file.name}: {each}" for each in first.warnings)
        held.append([(owner, part) for part in (replace(first, warnings=warnings), *rest)])
    return _given(namings.pop(), [Part.joined(each) for each in zip(*held, strict=True)])


def _given(naming: Naming, parts: list[Part]) -> Given:
    is_pixels = naming[0] == "train_images" and np.asarray(parts[0].x).dtype == np.uint8
    return Given(parts, "pixels" if is_pixels else "arrays")


def _picked(
    names: Collection[str], array: Callable[[str], Any], with_owners: bool
) -> tuple[Naming, list[Part]]:
    """The naming that fits, and its one or two parts."""
    spelt = {name.lower(): name for name in names}
    if TOKEN_KEYS[0] in spelt:
        return TOKEN_KEYS, [token_part(names, array, with_owners)]
    naming = max(_NAMINGS, key=lambda each: len(spelt.keys() & set(each)))
    missing = [name for name in naming if name not in spelt]
    require(not missing, f"it lacks {', '.join(missing)}; it has {', '.join(names)}")
    owners = ("owner_train", "owner_test") if len(naming) == 4 else ("owner",)
    wanted = naming + owners * with_owners
    found = {name: array(spelt[name]) for name in wanted if name in spelt}
    warnings = _of([name for name in names if name.lower() not in wanted], wanted)
    each = zip(naming[::2], naming[1::2], owners, strict=True)
    return naming, [Part(found[x], found[y], found.get(by), warnings=warnings) for x, y, by in each]


def _of(unused: list[str], wanted: Naming) -> tuple[str, ...]:
    warning = f"no use is made of the array {some_of(unused)}; those read are {', '.join(wanted)}"
    return (warning,) if unused else ()


def _in_file(path: Path, with_owners: bool) -> tuple[Naming, list[Part]]:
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
