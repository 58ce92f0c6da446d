"""What the scripts that compare a preset's variants share."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from fedmarket import analysis
from fedmarket.analysis.plots.style import finish, pen
from fedmarket.sim import sweep
from matplotlib.axes import Axes
from matplotlib.figure import Figure

IMAGES = Path(__file__).resolve().parents[1] / "images"


@contextmanager
def compared(
    preset: str, cells: dict[str, dict], seeds: int = 5, panels: int = 3
) -> Iterator[tuple[analysis.Sweep, list[Axes]]]:
    """Play the variants, and save what is drawn of them under the preset's name."""
    with tempfile.TemporaryDirectory() as folder:
        named = [{"name": name} | changes for name, changes in cells.items()]
        figure = Figure((10, 3), layout="constrained")
        print(f"\n{preset}")
        yield sweep(preset, folder, cells=named, seeds=seeds), list(figure.subplots(1, panels))
        save(figure, preset)


def save(figure: Figure, name: str) -> None:
    """Panels whose legends are all alike get one between them."""
    legends = [axes.get_legend() for axes in figure.axes if axes.get_legend()]
    names = {tuple(text.get_text() for text in each.get_texts()) for each in legends}
    if len(legends) > 1 and len(names) == 1:
        look = {"loc": "outside lower center", "ncols": 4, "fontsize": "small", "frameon": False}
        figure.legend(legends[0].legend_handles, names.pop(), **look)
        for each in legends:
            each.remove()
    figure.savefig(IMAGES / f"{name}.png", dpi=80)


def draw(axes: Axes, table: pd.DataFrame, x: str, y: str, hue: str, label: str) -> None:
    """A line for each value of `hue`: the mean over the seeds, in its 95% interval."""
    means = analysis.intervals(table, y, [hue, x])
    for number, (name, own) in enumerate(means.groupby(hue, sort=False)):
        own = own.sort_values(x)
        axes.plot(own[x], own["mean"], label=name, **pen(number))
        colour = pen(number)["color"]
        axes.fill_between(own[x], own["low"].clip(0), own["high"], color=colour, alpha=0.15, lw=0)
    finish(axes, x, label, legend=means[hue].nunique() > 1)


def show(table: pd.DataFrame) -> None:
    print(table.round(4).to_string(index=False), flush=True)
