"""One HTML file that shows runs or sweeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from ..findings.of_runs import why_unfinished
from ..findings.of_sweeps import count_of_runs
from ..metrics.ranking import Aim
from ..store.runs import Run
from ..store.sweeps import Sweep
from .comparison import side_by_side
from .html import render
from .of_runs import run_blocks
from .of_sweeps import sweep_blocks


@dataclass(frozen=True)
class Answers:
    """An audit, as the report shows it."""

    title: str
    rows: Sequence[tuple[str, str, str]]
    """Each question, its short answer, and the figures behind it."""
    notes: Sequence[str]


def render_report(
    results: Sequence[Run | Sweep], audits: Mapping[int, Sequence[Answers]], aim: Aim | None = None
) -> str:
    """The page. `audits` holds those of each result, by its place. `aim` ranks a sweep's cells."""
    names = [Path(each.path or f"run {place + 1}") for place, each in enumerate(results)]
    short = len({name.name for name in names}) == len(names)
    titled = [
        (name.name if short else str(name), it) for name, it in zip(names, results, strict=True)
    ]
    runs = {title: each for title, each in titled if isinstance(each, Run)}
    return render(
        "page",
        title=", ".join(title for title, _ in titled),
        comparison=side_by_side(runs) if len(runs) > 1 else None,
        sections=[
            _section(title, result, aim) | {"audits": audits.get(place, ())}
            for place, (title, result) in enumerate(titled)
        ],
    )


def _section(title: str, result: Run | Sweep, aim: Aim | None) -> dict[str, Any]:
    if isinstance(result, Run):
        alarm, blocks = why_unfinished(result), run_blocks(result)
    else:
        is_whole = len(result.finished) == len(result.summary)
        alarm, blocks = (
            "" if is_whole else f"Only {count_of_runs(result)}",
            sweep_blocks(result, aim),
        )
    scenario = tomli_w.dumps(result.scenario)
    return {"title": title, "alarm": alarm, "blocks": list(blocks), "scenario": scenario}
