"""Several runs in one table, and on shared axes."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from ..findings.of_runs import why_unfinished
from ..metrics.labels import told_apart
from ..metrics.measures import Measures, has_collapsed, is_share, measures_of, possible_range
from ..metrics.words import amount, in_words
from ..plots.lettering import WIDTH, literal, spoken
from ..plots.style import finish, in_percent, pen
from ..store.runs import Run
from ..store.stretches import spoken_rounds
from .html import Block, Grid, Picture, picture


def side_by_side(runs: dict[str, Run]) -> Block:
    """A table and plots for each kind of market.

    Only finished runs are compared, since the others' figures are of an earlier time.
    """
    lacking = {title: why for title, run in runs.items() if (why := why_unfinished(run))}
    kinds: dict[tuple[Measures, str], dict[str, Run]] = {}
    for title, run in ((title, run) for title, run in runs.items() if title not in lacking):
        own = measures_of(run)
        kinds.setdefault((own, in_words(own.outcome, run)), {})[title] = run
    lines = [f"{title} is left out. {why}" for title, why in lacking.items()]
    if len(kinds) > 1:
        lines.append(
            "These runs differ in what they buy or how they score a model. Each kind has a table "
            "of its own, and figures from two tables cannot be compared."
        )
    return Block(
        "The runs side by side",
        lines,
        tables=[_table(alike, measures) for (measures, _), alike in kinds.items()],
        note="One run is one draw. To tell a difference from luck, use a sweep with several seeds.",
        figures=[it for (measures, _), alike in kinds.items() for it in _plots(alike, measures)],
    )


def _table(runs: dict[str, Run], measures: Measures) -> Grid:
    rows = [
        [
            f"{title} (collapsed)" if has_collapsed(run) else title,
            spoken_rounds(run.window[0], run.window[-1]),
            *map(amount, run.result()[measures.every]),
        ]
        for title, run in runs.items()
    ]
    first = next(iter(runs.values()))
    titles = [_called(column, first, measures) for column in measures.every]
    return Grid(["run", "mean over", *titles], rows, texts=(0, 1))


def _plots(runs: dict[str, Run], measures: Measures) -> Iterator[Picture]:
    def draw(column: str, label: str, ax: Axes) -> Axes:
        named = zip(told_apart(runs, WIDTH), runs.values(), strict=True)
        for number, (title, run) in enumerate(named):
            ax.plot(run.rounds["round"], run.rounds[column], label=literal(title), **pen(number))
        axes = in_percent(ax) if is_share(column) else ax
        return finish(axes, "round", label, True, possible_range(column)[1])

    for column in measures.headline if len(runs) > 1 else ():
        label = spoken(_called(column, next(iter(runs.values())), measures))
        yield picture(f"The {label} in each round.", partial(draw, column, label))


def _called(column: str, run: Run, measures: Measures) -> str:
    return f"{measures.unit} given" if column == "total_contribution" else in_words(column, run)
