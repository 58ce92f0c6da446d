"""`fedmarket consortium`. It imports what it needs only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import ScenarioError
from .console import guarded, progress_bar, say
from .options import RESUME, Out, Resume, Scheduler, Workers, count, option


def consortium(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...", help="A table, a file for each owner, or other data with owners."
        ),
    ],
    owner: Annotated[str | None, option("COLUMN", "Says whose each row is.")] = None,
    label: Annotated[str | None, option("COLUMN", "What is to be predicted.")] = None,
    ignore: Annotated[
        list[str] | None, option("COLUMN", "One to leave out. Repeat for more.")
    ] = None,
    categorical: Annotated[
        list[str] | None, option("COLUMN", "One whose numbers are codes. Repeat for more.")
    ] = None,
    sheet: Annotated[str | None, option("NAME", "Which sheet of a workbook.")] = None,
    task: Annotated[
        str | None, option("NAME", "classification (the default), regression or next_token.")
    ] = None,
    metric: Annotated[str | None, option("NAME", "Default: one that suits the classes.")] = None,
    model: Annotated[str | None, option("NAME", "Default: a linear one for a table.")] = None,
    worth: Annotated[
        list[str] | None,
        option(
            "[OWNER=]NUMBER|rows",
            "What a perfect score is worth to an owner, or to all the others. Default: 1.",
        ),
    ] = None,
    seeds: Annotated[int, count("How often the rows are split anew.")] = 20,
    coalitions: Annotated[int, count("For each seed. Beyond that, they are sampled.")] = 255,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Out = None,
    set_: Annotated[
        list[str] | None,
        option("KEY=VALUE", "seed, or a key such as training.learning_rate.", "--set"),
    ] = None,
    resume: Resume = False,
) -> None:
    """From one table with owners to who should join, and for what pay."""
    with guarded(RESUME):
        from ..scenario.text import parse_value
        from .commands import default_folder, overrides

        named = {"task": task, "metric": metric, "model": model}
        options: dict[str, Any] = {k: parse_value(it) for k, it in named.items() if it is not None}
        options |= {"owner": owner, "label": label, "sheet": sheet, "worth": _worth(worth or ["1"])}
        options |= {"ignore": ignore or (), "categorical": categorical or ()}
        options |= {"seeds": seeds, "coalitions": coalitions, "overrides": overrides(set_ or [])}
        options |= {"workers": workers, "scheduler": scheduler, "resume": resume}
        name = "owners" if files[1:] else files[0].replace(":", "-")
        out = out or default_folder(name, resume, "-consortium")
        _answer(files if files[1:] else files[0], out, options)


def _answer(data: str | list[str], out: Path, options: dict[str, Any]) -> None:
    with progress_bar(1, "starting") as show:
        from ...analysis.report.consortium import consortium_findings
        from ..consortia import driver

        def progress(done: int, total: int) -> None:
            show(done, "coalitions", total)

        found = driver.consortium(data, out, progress=progress, **options)
    say("\n".join(consortium_findings(found)))
    say(f"\nPage:     {out / 'report.html'}\nTable:    {out / 'owners.parquet'}")
    say(f"Scenario: {out / 'scenario.toml'}")


def _worth(texts: list[str]) -> str | dict[str, str]:
    """From each NUMBER or OWNER=NUMBER."""
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    pairs = [text.rpartition("=") for text in texts]
    if len(worth := {name.strip() or "*": value for name, _, value in pairs}) < len(pairs):
        raise ScenarioError("--worth is given twice for one owner, or for all the others")
    return worth
