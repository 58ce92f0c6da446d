"""A report, with the audits that go into it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...agents.progress import Progress, tell
from ...analysis.findings.of_sweeps import usual_aims
from ...analysis.metrics.labels import readable
from ...analysis.metrics.ranking import Aim, ranking
from ...analysis.report.consortium import render_consortium
from ...analysis.report.design import render_design
from ...analysis.report.league import render_league
from ...analysis.report.page import Answers, render_report
from ...analysis.store.consortia import Consortium, load_consortium
from ...analysis.store.designs import Design, load_design
from ...analysis.store.files import write_whole
from ...analysis.store.folder import Folder
from ...analysis.store.leagues import League, load_league
from ...analysis.store.runs import Run, load_run
from ...analysis.store.sweeps import Sweep, load_sweep
from ..errors import told_plainly
from .audit import audit as audit_of
from .kept_answers import kept_answers

_MOST_AUDITED_CELLS = 12
Results = Run | Sweep | Design | League | Consortium
Subject = Results | str | os.PathLike[str]


def report(
    results: Subject | Sequence[Subject],
    out: str | os.PathLike[str],
    *,
    maximise: str | None = None,
    minimise: str | None = None,
    subject_to: str | Iterable[str] = (),
    audit: bool = True,
    progress: Progress | None = None,
) -> None:
    """Write one HTML file about some results.

    Args:
        results: Runs and sweeps, or one search, tournament or consortium, or their folders.
        out: The file to write, whose name ends in `.html`.
        maximise: The column by which a sweep's cells are ranked, where more is better.
        minimise: The column by which they are ranked, where less is better.
        subject_to: Bounds on other columns' means, such as `"accuracy>=0.9"`.
        audit: Whether runs are audited, which takes most of the time and runs their plug-ins.
        progress: Gets how much is done, and of how much.

    >>> sim.report(sim.run("three_devices"), "report.html")
    >>> from pathlib import Path
    >>> "equal_share" in Path("report.html").read_text(encoding="utf-8")
    True
    """
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path}: the report's name must end in .html")
    subjects = [results] if isinstance(results, Results | str | os.PathLike) else results
    opened = [each if isinstance(each, Results) else _open(Path(each)) for each in subjects]
    page = _page(opened, _aim(opened, maximise, minimise, subject_to), audit, progress)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())


def _open(path: Path) -> Results:
    loaders = {"sweep": load_sweep, "search": load_design, "tournament": load_league}
    loaders |= {"consortium": load_consortium}
    return loaders.get(Folder(path).manifest()["kind"], load_run)(path)


def _aim(
    opened: list[Results], maximise: str | None, minimise: str | None, bounds: str | Iterable[str]
) -> Aim | None:
    """What the user asked of the sweeps. It is tried at once, since the audits can take long."""
    if not (maximise or minimise or bounds):
        return None
    sweeps = [each for each in opened if isinstance(each, Sweep) and len(each.finished)]
    if not sweeps:
        raise ValueError("a goal or a constraint ranks cells, so it needs a sweep with results")
    if bool(maximise) == bool(minimise):
        raise ValueError("name one column to maximise or to minimise, such as welfare")
    aim = Aim.of(str(maximise or minimise), bounds, minimise=bool(minimise))
    for sweep in sweeps:
        ranking(sweep, aim)
    return aim


def _page(opened: list[Results], aim: Aim | None, audit: bool, progress: Progress | None) -> str:
    played = [each for each in opened if isinstance(each, Run | Sweep)]
    if len(played) == len(opened):
        audits = _audits(played, aim, progress) if audit else {}
        tell("drawing the page")
        return render_report(played, audits, aim)
    match opened:
        case [Design() as design]:
            return render_design(design)
        case [League() as league]:
            return render_league(league)
        case [Consortium() as consortium]:
            return render_consortium(consortium)
        case _:
            raise ValueError(
                "a search, a tournament or a consortium has a page to itself; report it alone"
            )


def _audits(
    played: list[Run | Sweep], aim: Aim | None, progress: Progress | None
) -> dict[int, list[Answers]]:
    """By each result's place on the page."""
    audits: dict[int, list[Answers]] = {place: [] for place in range(len(played))}
    runs = {place: _worth_auditing(each, aim) for place, each in enumerate(played)}
    chosen = [(place, *each) for place in runs for each in runs[place][:_MOST_AUDITED_CELLS]]
    for number, (place, title, run) in enumerate(chosen):
        opened = run if isinstance(run, Run) else load_run(run)
        audits[place].append(answers_of(title, opened, _part_of(progress, number, len(chosen))))
    if progress:
        progress(100, 100)
    for place in (place for place in runs if len(runs[place]) > _MOST_AUDITED_CELLS):
        why = "They rank lower, and were not audited. fedmarket audit RUN does that."
        audits[place].append(Answers("The other cells", (), [why]))
    return audits


def _worth_auditing(result: Run | Sweep, aim: Aim | None) -> list[tuple[str, Run | Path]]:
    """Runs, with their titles. Of a sweep, each cell's first seed, from the best cell down."""
    if isinstance(result, Run):
        return (
            [("What the run says about its last mechanism", result)] if len(result.rounds) else []
        )
    if result.finished.empty:
        return []
    ranked = ranking(result, aim or usual_aims(result)[0])[["cell"]]
    firsts = ranked.merge(result.finished.drop_duplicates("cell"), on="cell").to_dict("records")
    return [
        (f"{readable(it['cell'])} (seed {it['seed']})", result.path / it["run"]) for it in firsts
    ]


def _part_of(progress: Progress | None, number: int, audits: int) -> Progress | None:
    """One audit's progress, told as that of them all."""
    if progress is None:
        return None
    return lambda done, total: progress(int(100 * (number + done / total) / audits), 100)


def answers_of(title: str, run: Run, progress: Progress | None = None) -> Answers:
    """A run's audit for a page. One that fails, as a plug-in may on a lie, says why."""
    if kept := kept_answers(run):
        return Answers(title, [tuple(row) for row in kept["rows"]], tuple(kept["notes"]))
    try:
        found = audit_of(run, progress=progress)
    except Exception as error:
        return Answers(title, (), [f"It could not be audited: {told_plainly(error)}"])
    return Answers(title, found.answers(), found.notes)
