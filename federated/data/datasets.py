"""Where data comes from: the built-in sets, the user's files, or torch data sets."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from ..errors import TrainingError, require
from .arrays import Data

_IDX_SIZES = {
    "train-images-idx3-ubyte": 16 + 60_000 * 784,
    "train-labels-idx1-ubyte": 8 + 60_000,
    "t10k-images-idx3-ubyte": 16 + 10_000 * 784,
    "t10k-labels-idx1-ubyte": 8 + 10_000,
}
"""In bytes, with their headers. MNIST and Fashion-MNIST have the same."""
_IDX_FILES = f"{', '.join(_IDX_SIZES)} (unzipped)"
_DOWNLOADS = {
    "mnist": ("MNIST", "MNIST/raw", _IDX_FILES),
    "fashion_mnist": ("FashionMNIST", "FashionMNIST/raw", _IDX_FILES),
    "cifar10": ("CIFAR10", "", "cifar-10-python.tar.gz"),
}
BUILT_IN = ("digits", *_DOWNLOADS)
_ARRAYS = ("x_train", "y_train", "x_test", "y_test")


def data_folder() -> Path:
    """`FEDMARKET_DATA`, else `fedmarket` in the user's cache folder."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    default = Path(cache or Path.home() / ".cache") / "fedmarket"
    return Path(os.environ.get("FEDMARKET_DATA") or default).expanduser()


def load_data(source: Any) -> Data:
    """Load a built-in name, an `.npz` file, a folder of images, or torch data sets.

    Torch data sets come as a (train, test) pair, or as one, of which a fifth becomes the test set.
    """
    if isinstance(source, Data):
        return source
    if isinstance(source, str) and source in BUILT_IN:
        return _digits() if source == "digits" else _download(source)
    if not isinstance(source, str | Path):
        return _torch_datasets(source)
    path = Path(source)
    try:
        require(path.exists(), f"it does not exist, and is none of {', '.join(BUILT_IN)}")
        return _image_folders(path) if path.is_dir() else _npz(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise TrainingError(f"data set {path}: it is damaged; copy or write it again") from error
    except (ValueError, OSError) as error:
        raise TrainingError(f"data set {path}: {error}") from error


def _digits() -> Data:
    from sklearn.datasets import load_digits

    digits: Any = load_digits()
    return _with_test_fifth(digits.images, digits.target)


def _with_test_fifth(x: np.ndarray, y: np.ndarray) -> Data:
    """The split is the same for every seed, so that all runs share one test set."""
    test = np.random.RandomState(0).permutation(len(x)) < -(-len(x) // 5)
    return Data.from_arrays(x[~test], y[~test], x[test], y[test])


def _download(name: str) -> Data:
    import torchvision

    kind, place, files = _DOWNLOADS[name]
    folder, dataset = data_folder(), getattr(torchvision.datasets, kind)
    try:
        train, test = (dataset(folder, train=part, download=True) for part in (True, False))
    except (OSError, RuntimeError, EOFError, ValueError, AssertionError) as error:
        if damaged := _damaged_file(name, folder / place):
            raise TrainingError(
                f"{damaged} is cut short or damaged. Delete it, so that it is downloaded again, "
                "or put a whole copy in its place"
            ) from error
        raise TrainingError(
            f"{name} is not on this machine, and downloading it failed ({error}). Put {files} into "
            f"{folder / place}, or point FEDMARKET_DATA at a folder that has them"
        ) from error
    arrays = (train.data, train.targets, test.data, test.targets)
    return Data.from_arrays(*(np.asarray(array) for array in arrays))


def _damaged_file(name: str, folder: Path) -> Path | None:
    """The first of a built-in data set's files that is there, but is not whole."""
    from torchvision.datasets import CIFAR10
    from torchvision.datasets.utils import check_md5

    if name != "cifar10":
        files = {folder / each: size for each, size in _IDX_SIZES.items()}
        wrong = (
            file for file, size in files.items() if file.exists() and file.stat().st_size != size
        )
        return next(wrong, None)
    batches = (*CIFAR10.train_list, *CIFAR10.test_list)
    sums = {folder / CIFAR10.base_folder / each: md5 for each, md5 in batches}
    sums[folder / CIFAR10.filename] = CIFAR10.tgz_md5
    return next((file for file in sums if file.exists() and not check_md5(file, sums[file])), None)


def _npz(path: Path) -> Data:
    require(
        zipfile.is_zipfile(path),
        "it is cut short, or is not an .npz file; write it again with numpy.savez",
    )
    with np.load(path, allow_pickle=False) as file:
        names = {name.lower(): name for name in file.files}
        missing = [name for name in _ARRAYS if name not in names]
        require(not missing, f"it lacks {', '.join(missing)}; it has {', '.join(file.files)}")
        try:
            arrays = [file[names[name]] for name in _ARRAYS]
        except Exception as error:  # zipfile, zlib and numpy raise a dozen kinds between them
            if "allow_pickle" in str(error):
                raise TrainingError(
                    "it holds Python objects, which are not safe to load; convert the arrays with "
                    ".astype(float) or .astype(str) before saving"
                ) from error
            raise TrainingError(f"it is damaged ({error!r}); copy or write it again") from error
    return Data.from_arrays(*arrays)


def _image_folders(path: Path) -> Data:
    from torchvision.datasets.folder import IMG_EXTENSIONS

    folders = {folder.name.lower(): folder for folder in path.iterdir()}
    require({"train", "test"} <= set(folders), "it needs folders train/CLASS and test/CLASS")
    arrays, shape = [], None
    for part in ("train", "test"):
        files = [
            file
            for file in sorted(folders[part].glob("[!.]*/[!.]*"), key=Path.as_posix)
            if file.suffix.lower() in IMG_EXTENSIONS
        ]
        require(files, f"{part} has no images in folders named after their classes")
        images = []
        for file in files:
            images.append(image := _image(file))
            shape = shape or images[0].shape
            require(
                images[-1].shape == shape,
                f"{file} is {image.shape[1]}×{image.shape[0]}, unlike the first image, which is "
                f"{shape[1]}×{shape[0]}; resize them to one size",
            )
        arrays += [np.stack(images).transpose(0, 3, 1, 2), [file.parent.name for file in files]]
    if all((x == x[:, :1]).all() for x in arrays[::2]):
        arrays[::2] = [x[:, :1] for x in arrays[::2]]
    return Data.from_arrays(*arrays)


def _image(file: Path) -> np.ndarray:
    """[height, width, 3]."""
    from PIL import Image

    try:
        with Image.open(file) as image:
            if image.mode.startswith(("I", "F")):  # converting would clip these at 255
                return np.asarray(image)[..., None].repeat(3, 2)
            return np.asarray(image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise TrainingError(
            f"{file} cannot be read ({error}); replace it, or take it out"
        ) from error


def _torch_datasets(source: Any) -> Data:
    if isinstance(source, Dataset):
        return _with_test_fifth(*_stack(source))
    require(
        isinstance(source, tuple | list) and len(source) == 2,
        "a data set must be a name, a path, a torch Dataset, or a (train, test) pair of them",
    )
    return Data.from_arrays(*_stack(source[0]), *_stack(source[1]))


def _stack(dataset: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        items = (dataset[index] for index in range(len(dataset)))
        x, y = zip(*((np.asarray(x), np.asarray(y)) for x, y in items), strict=True)
        return np.stack(x), np.stack(y)
    except (TypeError, ValueError) as error:
        raise TrainingError(
            f"a torch Dataset needs a length, and (input, label) items of one shape: {error}"
        ) from error
