"""The data sets that scenarios know by name."""

import os
from pathlib import Path
from typing import Any

from ..errors import TrainingError
from .given import Given, Part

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
BUILT_IN = ("digits", "diabetes", *_DOWNLOADS)


def data_folder() -> Path:
    """`FEDMARKET_DATA`, else `fedmarket` in the user's cache folder."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    default = Path(cache or Path.home() / ".cache") / "fedmarket"
    return Path(os.environ.get("FEDMARKET_DATA") or default).expanduser()


def read_built_in(name: str) -> Given:
    """One of `BUILT_IN`."""
    if name in _DOWNLOADS:
        return _download(name)
    from sklearn.datasets import load_diabetes, load_digits

    if name == "diabetes":
        patients: Any = load_diabetes(scaled=False)
        return Given([Part(patients.data, patients.target)], "table")
    digits: Any = load_digits()
    return Given([Part(digits.images, digits.target)], "digits")


def _download(name: str) -> Given:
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
    return Given([Part(it.data, it.targets) for it in (train, test)], "pixels", is_standard=True)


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
