"""Tables as Markdown, LaTeX and plain text. Whatever their cells hold stays text."""

import re
from itertools import count
from textwrap import wrap

from .html import Grid

_TITLE_WIDTH = 8
_MARKDOWN = re.compile(
    r"""[\\`*\[\]<>|&~$#@]
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore, unless it is within a word
    | :(?=/|\w+:) | (?<=www)\.  # what would start a link or an emoji
    """,
    re.VERBOSE,
)
_LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    **{each: f"{{{each}}}" for each in "[]*-,!?"},  # in braces, they start no option or ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
}


def in_markdown(text: str) -> str:
    """A backslash goes before whatever could be markup."""
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def in_latex(text: str) -> str:
    """Needs no package."""
    return "".join(_LATEX.get(each, each) for each in _one_line(text))


def markdown_table(grid: Grid) -> str:
    """In GitHub's dialect."""
    rule = ["---" if at in grid.texts else "---:" for at in range(len(grid.titles))]
    lines = [map(in_markdown, grid.titles), rule, *(map(in_markdown, row) for row in grid.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def latex_table(grid: Grid, caption: str) -> str:
    """A float. Each title is broken into lines, so that the table fits a page."""
    sides = ["l" if at in grid.texts else "r" for at in range(len(grid.titles))]
    stacks = (r"\\".join(map(in_latex, _in_lines(title))) for title in grid.titles)
    titles = [rf"\shortstack[{side}]{{{stack}}}" for side, stack in zip(sides, stacks, strict=True)]
    return "\n".join(
        [
            r"\begin{table}[htbp]\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{in_latex(caption)}}}",
            rf"\smallskip\makebox[\linewidth]{{\begin{{tabular}}{{{''.join(sides)}}}\hline",
            " & ".join(titles) + r" \\ \hline",
            *(" & ".join(map(in_latex, row)) + r" \\" for row in grid.rows),
            r"\hline\end{tabular}}",
            r"\end{table}",
        ]
    )


def plain_table(grid: Grid) -> str:
    """In columns, for a terminal. Each title is broken into lines."""
    titles = [_in_lines(title) for title in grid.titles]
    height = max(map(len, titles))
    lines = list(zip(*([""] * (height - len(each)) + each for each in titles), strict=True))
    lines += [tuple(map(_one_line, row)) for row in grid.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def padded(at: int, text: str) -> str:
        return text.ljust(widths[at]) if at in grid.texts else text.rjust(widths[at])

    return "\n".join("  ".join(map(padded, count(), line)).rstrip() for line in lines)


def _in_lines(title: str) -> list[str]:
    return wrap(title, _TITLE_WIDTH, break_long_words=False)


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
