"""What all pages are made of. A page is one file, and needs nothing else to open."""

import base64
import io
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Grid:
    """A table as it is shown, in any format."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: Container[int]
    """The places of the columns that hold words, and not figures."""
    marked: Container[int] = ()
    """The places of the rows that a page shows in bold."""


def render(template: str, **values: Any) -> str:
    """Fill in one of this folder's templates. Every value is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template(f"{template}.html.jinja").render(**values)


def picture(caption: str, draw: Callable[..., Axes]) -> dict[str, str]:
    """A plot for the gallery. `draw` takes `ax`."""
    figure, image = Figure((5.6, 3.4), layout="constrained"), io.BytesIO()
    axes = draw(ax=figure.subplots())
    labels = [label.get_text() for label in axes.get_yticklabels()]
    figure.set_size_inches(
        max(5.6, 3 + 0.08 * max(map(len, labels), default=0)), max(3.4, 0.22 * len(labels))
    )
    figure.savefig(image, format="png", dpi=150)
    return {"caption": caption, "png": base64.b64encode(image.getvalue()).decode()}
