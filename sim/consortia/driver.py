"""Asking who should join, and for what pay."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.progress import Progress, tell
from ...analysis.report.consortium import render_consortium
from ...analysis.store.consortia import Consortium, load_consortium
from ...analysis.store.files import write_whole
from ...analysis.store.folder import Folder
from ...federated.errors import some_of
from ...federated.metrics import title_of
from ..errors import ScenarioError, warn
from ..scenario.tables.sample_table import TABLE_SUFFIXES, are_paths
from ..scenario.tables.samples import is_frame
from ..sweeps.players import player
from .arrivals import orders_among
from .coalitions import as_code
from .defaults import Worth
from .game import Game
from .payments import settle
from .question import Effort, Question
from .saving import Record
from .splitting import choose
from .tables import Tables
from .uncertainty import Uncertainty
from .workshop import Workshop

_PARTS_WORTH_WORKERS = 8
"""Starting workers takes about as long as so many whole parts."""


def consortium(
    file: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    owner: str | None = None,
    label: str | None = None,
    ignore: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    sheet: str | None = None,
    task: str | None = None,
    metric: Any = None,
    model: Any = None,
    worth: Worth = 1.0,
    seeds: int = 20,
    coalitions: int = 255,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> Consortium:
    """Retrain coalitions of a data set's owners: who gains, who harms, and what each is owed.

    Args:
        file: A table, a DataFrame, or any other data set with owners.
        out: The folder for the results, which must be new or empty. Without it, nothing is saved.
        owner: A table's column that says whose each row is.
        label: A table's column to predict.
        ignore: Columns to leave out.
        categorical: Columns whose numbers are codes.
        sheet: Which sheet of a workbook.
        task: `classification`, the default, `regression` or `next_token`.
        metric: By default one that suits the task and the classes.
        model: By default a linear one for a table, and else `mlp`.
        worth: What a score of 1 is worth to an owner: a number, `"rows"` for its number of rows,
            or a dictionary by name, in which `"*"` stands for all the others.
        seeds: From 4 to 1,000. Each draws the held-out rows, the initial weights and the batches.
        coalitions: For each seed, from 7 to 4,095. If the owners have more, they are sampled.
        overrides: `seed` and dotted keys of `[training]`, with their values.
        workers: How many local processes train. By default one for each core, if that is quicker.
        scheduler: The address of a Dask scheduler, to train on a cluster.
        resume: Whether stored work goes on, also with other `worth`, `seeds` or `coalitions`.
        progress: Gets how many coalitions are trained, and of how many.

    >>> x = np.random.default_rng(0).normal(size=(420, 10))
    >>> data = {"large": (x[:400], x[:400].sum(1) > 0), "small": (x[400:], x[400:].sum(1) > 0)}
    >>> owners = sim.consortium(data).owners.set_index("name")
    >>> bool(owners.loc["large", "payment"] > 0 > owners.loc["small", "payment"])
    True
    """
    effort = Effort.checked(seeds, coalitions)
    columns = {"owner": owner, "label": label, "sheet": sheet}
    columns |= {"ignore": _listed(ignore), "categorical": _listed(categorical)}
    settings = _settings({"task": task, "metric": metric, "model": model}, overrides or {})
    if resume and out is None:
        raise ScenarioError("resume: needs the folder out")
    with ExitStack() as stack:
        home = out or stack.enter_context(tempfile.TemporaryDirectory(prefix="fedmarket-"))
        folder = Folder(Path(home).absolute())
        folder.require_vacant(unless_resumed=resume)
        tell("reading the data")
        question = Question(_dataset(file, columns), settings, worth, effort, here=not scheduler)
        for caution in (cautions := question.cautions()):
            warn(caution)
        workers = workers if workers is not None or scheduler else _usual_workers(question)
        parts = folder.path / "parts"
        play = player(stack, [question.scenario], effort.seeds, parts, scheduler, workers)
        stack.enter_context(folder.locked())
        folder.require_vacant(unless_resumed=resume)
        record = Record(folder, question, cautions)
        record.begin(is_kept=out is not None)
        try:
            _answer(question, Workshop(question, parts, play, progress), record)
        except BaseException:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                record.save("interrupted")
            raise
        found = load_consortium(folder.path)
        if out is not None:
            tell("drawing the page")
            write_whole(folder.path / "report.html", render_consortium(found).encode())
    for message in found.warnings[len(cautions) :]:
        warn(message)
    return found if out is not None else replace(found, path=None)


def _answer(question: Question, workshop: Workshop, record: Record) -> None:
    uncertainty, effort = Uncertainty.of(question.first.trainer.samples), question.effort
    game = Game(workshop, question.worth, question.has_rows, question.seeds, effort, uncertainty)
    metric = title_of(question.first.trainer.settings.metric)
    if not game.has_score.any():
        raise ScenarioError(f"no owner's own rows have any {metric}; choose another metric")
    if lacking := np.array(question.names)[~game.has_score].tolist():
        record.warnings.append(
            f"the rows of {some_of(lacking)} are too few or too alike to measure {metric} on. So "
            "whether such an owner gains is unknown, and only what it does for the others counts"
        )
    if game.skills.shows_none:
        record.warnings.append(
            "the model is not shown to predict any owner's labels better than chance, so the "
            "figures may be luck alone; check the label, or try another model"
        )
    choice = choose(game)
    tell("working out the payments")
    tables = Tables(question, game, choice, settle(game, choice.split))
    found = {"owners": tables.owners(), "coalitions": tables.coalitions()}
    found |= {"splits": tables.splits(), "scores": tables.scores(workshop)}
    main = as_code(choice.main, game.owners)
    record.finish(found, orders=orders_among(game.owners, effort), main=main)


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _dataset(file: Any, columns: dict[str, Any]) -> Any:
    """The value of `training.dataset`."""
    given = {key: value for key, value in columns.items() if value not in (None, [])}
    suffix = Path(file).suffix.lower() if isinstance(file, str | Path) else None
    is_table = suffix in TABLE_SUFFIXES or is_frame(file)
    if given and (
        suffix in (".npz", ".json") or (suffix is None and not (is_table or are_paths(file)))
    ):
        raise ScenarioError(
            f"{next(iter(given))}: is for a table; other data brings its own labels and owners"
        )
    if "label" not in given and (given or is_table):
        raise ScenarioError("label: is missing; name the table's column that is to be predicted")
    return given | {"file": file} if given else file


def _settings(keys: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    settings = {f"training.{key}": value for key, value in keys.items() if value is not None}
    if twice := sorted(settings.keys() & overrides.keys()):
        raise ScenarioError(f"{twice[0]}: is given twice")
    return settings | dict(overrides)


def _usual_workers(question: Question) -> int | None:
    """This process alone for a small job, and else as in a sweep."""
    effort = question.effort
    trainings = effort.seeds * min(2 ** len(question.names), effort.coalitions)
    return 1 if trainings < _PARTS_WORTH_WORKERS * question.first.part_size else None
