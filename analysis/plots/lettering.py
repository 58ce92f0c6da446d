"""Users' names in a plot: as typed, short enough to fit, and in a font that has their letters."""

from contextlib import suppress
from functools import cache
from textwrap import wrap
from unicodedata import category, east_asian_width

from matplotlib import font_manager
from matplotlib.text import Text

from ..metrics.words import in_words

WIDTH = 40
"""The width of one line of a name, in Latin letters."""
_MOST_LINES = 3


def spoken(column: str, results: object = None) -> str:
    """A column's name as an axis label."""
    return literal(in_words(column, results).replace("free rid", "free-rid"))


def literal(text: object, width: int = WIDTH) -> str:
    """A user's name as matplotlib must get it to show it as typed, and to list it in a legend.

    A long one is broken into lines. A very long one loses its middle.
    """
    plain = "".join(" " if category(each) in ("Cc", "Cs", "Cn") else each for each in str(text))
    is_wide = any(east_asian_width(each) in "WF" for each in plain)
    lines = wrap(plain, width // 2 if is_wide else width, break_on_hyphens=False)
    if lines[_MOST_LINES:]:
        lines = [f"{lines[0]} …", *lines[1 - _MOST_LINES :]]
    escaped = "\n".join(lines).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def narrowed(name: str, width: int) -> list[str]:
    """The lines of a `literal` name, broken again where they are wider than so many letters."""
    lines = name.replace(r"\$", "\0").splitlines()  # an escape must stay in one piece
    parts = (part for line in lines for part in wrap(line, width, break_on_hyphens=False))
    return [part.replace("\0", r"\$") for part in parts]


def find_fonts(text: Text) -> None:
    """Add installed fonts for the letters that the text's own lacks, such as Japanese ones."""
    if text.get_text().isascii():
        return
    own = _letters_of(str(font_manager.findfont(text.get_fontproperties())))
    lacking, families = set(map(ord, text.get_text())) - own - {ord("\n")}, []
    for font in _installed_fonts() if lacking else ():
        if (
            lacking
            and "Last Resort" not in font.name
            and (found := lacking & _letters_of(font.fname))
        ):
            lacking -= found
            families.append(font.name)
    text.set_fontfamily([*text.get_fontfamily(), *families])


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """Matplotlib lists the fonts once for all time, and so misses those that came later."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for file in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError):  # such as a font of coloured emoji
            font_manager.fontManager.addfont(file)
    return font_manager.fontManager.ttflist


@cache
def _letters_of(file: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(file).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts can outlive a font
        return frozenset()
