"""Which reader a source of data needs."""

import codecs
import zipfile
from pathlib import Path
from typing import Any

from ..errors import TrainingError, require, users_code
from ..hardware import CPU
from ..streams import borrowed_global_stream
from .arrays import Data, Form
from .built_in import BUILT_IN, read_built_in
from .files import files_by_owner, files_in
from .given import Given
from .images import read_images
from .leaf import leaf_files, read_leaf
from .named_arrays import read_npz, read_npz_by_owner
from .objects import read_objects
from .samples import ARRAYS, OneSet, Samples
from .targets import CLASSES, Classes

_NPZ = (".npz",)


def read_samples(source: Any, seed: int = 0, reader: Classes = CLASSES) -> Samples:
    """`read_source`, with a test set that `seed` draws where the source has none."""
    return read_source(source, seed, reader).split(seed)


def read_source(source: Any, seed: int = 0, reader: Classes = CLASSES) -> Samples | OneSet:
    """Read a built-in name, a file, a folder, Python objects, or a function that returns one.

    `seed` decides whatever the user's code draws from the global generators. `reader` says what
    kind of targets to expect.
    """
    if isinstance(source, Data):
        require(reader == CLASSES, "prepared data holds classes; give the arrays themselves")
        arrays: dict[str, Any] = {name: getattr(source, name).numpy(force=True) for name in ARRAYS}
        return Samples(**arrays, labels=source.labels, prepared=source)
    if isinstance(source, str) and source in BUILT_IN:
        return read_built_in(source).samples(reader)
    if isinstance(source, str | Path):
        return _read_path(Path(source), reader)
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | Path):
        return read_npz_by_owner(files_by_owner(list(map(Path, source)), _NPZ)).samples(reader)
    with borrowed_global_stream(seed, CPU):
        if not callable(source):
            return read_objects(source).samples(reader)
        with users_code("the function failed"):
            made = source()
        if isinstance(made, str | Path | Data):
            return read_source(made, reader=reader)
        return read_objects(made).samples(reader)


def load_data(source: Any) -> Data:
    """A data set as the built-in models get it."""
    return source if isinstance(source, Data) else Data.of(read_samples(source), Form())


def _read_path(path: Path, reader: Classes) -> Samples | OneSet:
    try:
        require(path.exists(), f"it does not exist, and is none of {', '.join(BUILT_IN)}")
        if path.is_dir():
            return _read_folder(path).samples(reader)
        with path.open("rb") as file:
            is_json = file.read(100).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
        return (read_leaf([path]) if is_json else read_npz(path)).samples(reader)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise TrainingError(f"data set {path}: it is damaged; copy or write it again") from error
    except (ValueError, OSError) as error:
        raise TrainingError(f"data set {path}: {error}") from error


def _read_folder(path: Path) -> Given:
    inside = {each.name.lower(): each for each in path.iterdir() if each.is_dir()}
    if not {"train", "test"} <= inside.keys():
        if not (files := leaf_files(path)) and files_in(path, _NPZ):
            return read_npz_by_owner(files_by_owner(path, _NPZ))
        require(
            files, "it needs folders train/CLASS and test/CLASS, LEAF's JSON files, or .npz files"
        )
        return read_leaf(files)
    train, test = inside["train"], inside["test"]
    if leaf_files(train) and leaf_files(test) and not any(train.glob("[!.]*/")):
        return read_leaf(leaf_files(train), leaf_files(test))
    return read_images(train, test)
