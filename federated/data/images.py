"""Image files in `train/CLASS/` and `test/CLASS/`."""

from pathlib import Path

import numpy as np

from ..errors import TrainingError, require
from .given import Given, Part


def read_images(train: Path, test: Path) -> Given:
    """Images of one size. They have one channel if all are grey, and else three."""
    (known, warnings), (asked, more) = _files(train), _files(test)
    _require_one_spelling(known, asked)
    arrays, shape = [], None
    for files in (known, asked):
        images = []
        for file in files:
            images.append(image := _image(file))
            shape = shape or image.shape
            require(
                image.shape == shape,
                f"{file} is {image.shape[1]}×{image.shape[0]}, unlike the first image, which is "
                f"{shape[1]}×{shape[0]}; resize them to one size",
            )
        arrays += [np.stack(images).transpose(0, 3, 1, 2), [file.parent.name for file in files]]
    if all((x == x[:, :1]).all() for x in arrays[::2]):
        arrays[::2] = [x[:, :1] for x in arrays[::2]]
    kind = "pixels" if arrays[0].dtype == np.uint8 else "images"
    return Given([Part(*arrays[:2], warnings=(*warnings, *more)), Part(*arrays[2:])], kind)


def _files(part: Path) -> tuple[list[Path], list[str]]:
    """The images that lie in their class's folder, and warnings of those that lie elsewhere."""
    from torchvision.datasets.folder import IMG_EXTENSIONS

    def images(pattern: str) -> list[Path]:
        found = (each for each in part.glob(pattern) if each.suffix.lower() in IMG_EXTENSIONS)
        shown = (each for each in found if "/." not in f"/{each.relative_to(part).as_posix()}")
        return sorted(shown, key=Path.as_posix)

    files = images("*/*")
    classes, warnings = {file.parent.name for file in files}, []
    for folder in dict.fromkeys(each.parent.relative_to(part) for each in images("*/*/**/*")):
        name, where = folder.parts[0], Path(part.name, folder).as_posix()
        require(
            name in classes,
            f"the class {name!r} has its images one folder too deep, in {where}; each class needs "
            f"a folder of images right under {part.name}",
        )
        warnings.append(f"the images in {where} are left out: move them up into the class {name!r}")
    require(files, f"{part.name} has no images in folders named after their classes")
    if loose := images("*"):
        warnings.append(f"{len(loose):,} images in {part.name} are left out: they are in no class")
    return files, warnings


def _require_one_spelling(known: list[Path], asked: list[Path]) -> None:
    """Refuse `test/B` beside `train/b`, unless `train/B` is a class as well."""
    learnt = {file.parent.name for file in known}
    spellings = {name.strip().casefold(): name for name in sorted(learnt)}
    for name in sorted({file.parent.name for file in asked} - learnt):
        other = spellings.get(name.strip().casefold())
        require(
            other is None,
            f"the class {name!r} in test is called {other!r} in train; give both the same name",
        )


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
