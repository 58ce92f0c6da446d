"""The marks of a run's events, on a plot over its rounds."""

import math
from itertools import pairwise

from matplotlib.axes import Axes

from ..metrics.changes import changes
from ..store.runs import Run
from ..store.sweeps import Sweep
from .lettering import literal
from .style import NAME_OF_A_MARK, letters_across

_LONGEST, _LEAST_GAP = 22, 2.5
"""The most letters of a name, and the width in letters that a slanted one needs."""


def mark_events(axes: Axes, run: Run | Sweep, named: bool = True, start: str = "") -> None:
    """A dotted line before the first round of each change, with what changed.

    `start` names the rules of the first round. Names that would run into each other are slanted,
    and of marks that nearly touch, only the first is named.
    """
    found, numbers = changes(run), run.rounds["round"]
    for change in found:
        axes.axvline(change.round - 0.5, color="0.35", linestyle=":", linewidth=1)
    if not named or numbers.empty:
        return
    names = [(numbers.min(), start)] if start else []
    names += [(it.round - 0.5, it.label) for it in found if it.label]
    names = [(at, it if len(it) <= _LONGEST else f"{it[: _LONGEST - 1]}…") for at, it in names]
    letters_a_round = letters_across(axes) / max(numbers.max() - numbers.min(), 1)
    fits = all((b - a) * letters_a_round > len(it) for (a, it), (b, _) in pairwise(names))
    last = -math.inf
    for at, name in names:
        if fits or (at - last) * letters_a_round >= _LEAST_GAP:
            last = at
            axes.annotate(
                literal(name),
                (at, 1),
                (2, 2),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                fontsize="small" if fits else "x-small",
                rotation=0 if fits else 45,
                rotation_mode="anchor",
                color="0.25",
                gid=NAME_OF_A_MARK,
            )
