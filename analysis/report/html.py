"""What all pages are made of. A page is one file, and needs nothing else to open."""

import base64
import io
import math
import re
import warnings
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..plots.style import new_axes

TABLE_STYLE = Path(__file__).with_name("tables.css")
_MOST_COLUMNS, _LONG_NAME = 9, 24
_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _pieces(text: str) -> list[str]:
    """A table's cell, cut where a long name may break: after `_`, `.` or `=`."""
    return re.split(r"(?<=[a-z][_.=])", text) if len(text) > _LONG_NAME else [text]


_PAGES.filters["pieces"] = _pieces


@dataclass(frozen=True)
class Grid:
    """A table as it is shown, in any format."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: Container[int]
    """The places of the columns that hold words, and not figures."""
    marked: Container[int] = ()
    """The places of the rows that a page shows in bold."""

    def in_parts(self, repeated: int) -> list["Grid"]:
        """Tables that each fit a page. The first few columns are `repeated` in all."""
        others = range(repeated, len(self.titles))
        count = math.ceil(len(others) / (_MOST_COLUMNS - repeated))
        return [self._only([*range(repeated), *part]) for part in np.array_split(others, count)]

    def _only(self, places: list[int]) -> "Grid":
        return Grid(
            [self.titles[place] for place in places],
            [[row[place] for place in places] for row in self.rows],
            [new for new, place in enumerate(places) if place in self.texts],
            self.marked,
        )


@dataclass(frozen=True)
class Picture:
    """A plot as it is shown."""

    caption: str
    image: str


@dataclass(frozen=True)
class Block:
    """A part of a page, under its own heading. One with nothing in it is left out."""

    heading: str
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    tables: Sequence[Grid] = ()
    note: str = ""
    """How to read the tables."""
    figures: Sequence[Picture] = ()


def render(template: str, **values: Any) -> str:
    """Fill in one of this folder's templates. Every value is escaped."""
    return _PAGES.get_template(f"{template}.html.jinja").render(**values)


def render_part(macro: str, subject: object) -> str:
    """One part of a page as HTML, such as a `grid` or an audit's `answers`."""
    return str(getattr(_PAGES.get_template("parts.html.jinja").module, macro)(subject))


def picture(caption: str, draw: Callable[..., Axes]) -> Picture:
    """A plot for the gallery. `draw` takes `ax`."""
    figure = Figure()
    draw(ax=new_axes(figure))
    return Picture(caption, as_image(figure))


def as_image(figure: Figure) -> str:
    """A figure as an image's address. Its text stays text, for the browser's fonts to show."""
    image = io.BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "fedmarket"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from|Matplotlib currently does not support"
        )
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
