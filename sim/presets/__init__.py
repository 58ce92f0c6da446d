"""The presets: scenario files that ship with the package. Their first line is a headline."""

from pathlib import Path

FOLDER = Path(__file__).parent


def presets() -> dict[str, Path]:
    """Each preset's file by name, with the quickstart first."""
    files = sorted(FOLDER.glob("*.toml"), key=lambda file: (file.stem != "quickstart", file.stem))
    return {file.stem: file for file in files}


def headline(file: Path) -> str:
    """A preset's first comment line."""
    return file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
