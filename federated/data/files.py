"""A folder or a list with one file for each owner."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ..errors import require


def files_in(folder: Path, suffixes: Collection[str] = ()) -> list[Path]:
    """A folder's data files: no hidden one, no README, and no lock file of an open workbook."""
    found = (each for each in folder.iterdir() if not suffixes or each.suffix.lower() in suffixes)
    return sorted(it for it in found if not it.name.lower().startswith((".", "~$", "readme.")))


def files_by_owner(source: Path | Sequence[Path], suffixes: Collection[str]) -> dict[str, Path]:
    """Each file under its name without the suffix."""
    files = files_in(source, suffixes) if isinstance(source, Path) else source
    require(files, f"{source} holds no file that ends in {', '.join(suffixes)}")
    by_fold: dict[str, Path] = {}
    for file in files:
        other = by_fold.setdefault(file.stem.casefold(), file)
        require(
            other is file,
            f"{other} and {file} would both be the owner {file.stem!r}; rename or leave out one",
        )
    return {file.stem: file for file in files}
