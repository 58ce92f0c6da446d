"""A report, with the audits that go into it."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...analysis.report.design import render_design
from ...analysis.report.league import render_league
from ...analysis.report.page import Answers, render_report
from ...analysis.store.designs import Design, load_design
from ...analysis.store.files import write_whole
from ...analysis.store.folder import Folder
from ...analysis.store.leagues import League, load_league
from ...analysis.store.runs import Run, load_run
from ...analysis.store.sweeps import Sweep, load_sweep
from .audit import audit
from .truthfulness import Progress

_MOST_AUDITED_CELLS = 12
Results = Run | Sweep | Design | League
Subject = Results | str | os.PathLike[str]


def report(
    results: Subject | Sequence[Subject],
    out: str | os.PathLike[str],
    *,
    progress: Progress | None = None,
) -> None:
    """Write one HTML file about runs and sweeps, or their folders. This runs their plug-ins.

    A search or a tournament has a page to itself. `progress` is given to each `audit`.
    """
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path}: the report's name must end in .html")
    subjects = [results] if isinstance(results, Results | str | os.PathLike) else results
    opened = [each if isinstance(each, Results) else _open(Path(each)) for each in subjects]
    page = _page(opened, progress)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())


def _open(path: Path) -> Results:
    loaders = {"sweep": load_sweep, "search": load_design, "tournament": load_league}
    return loaders.get(Folder(path).manifest()["kind"], load_run)(path)


def _page(opened: list[Results], progress: Progress | None) -> str:
    played = [each for each in opened if isinstance(each, Run | Sweep)]
    if len(played) == len(opened):
        audits = {place: _audits(each, progress) for place, each in enumerate(played)}
        return render_report(played, audits)
    match opened:
        case [Design() as design]:
            return render_design(design)
        case [League() as league]:
            return render_league(league)
        case _:
            raise ValueError("a search or a tournament has a page to itself; report it alone")


def _audits(result: Run | Sweep, progress: Progress | None) -> list[Answers]:
    if isinstance(result, Run):
        return [_answers("What the run says about its last mechanism", result, progress)]
    firsts = result.finished.drop_duplicates("cell").to_dict("records")
    audits = [
        _answers(
            f"{row['cell']} (seed {row['seed']})", load_run(result.path / row["run"]), progress
        )
        for row in firsts[:_MOST_AUDITED_CELLS]
    ]
    if len(firsts) > _MOST_AUDITED_CELLS:
        audits.append(Answers("The other cells", (), ["Audit them with fedmarket audit RUN."]))
    return audits


def _answers(title: str, run: Run, progress: Progress | None) -> Answers:
    try:
        found = audit(run, progress=progress)
    except ValueError as error:
        return Answers(title, (), [f"It could not be audited: {error}"])
    return Answers(title, found.answers(), found.notes)
