"""The commands and their options. Each imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .console import guarded, progress_bar, say
from .consortium import consortium
from .options import (
    RESUME,
    Out,
    Resume,
    ScenarioArgument,
    Scheduler,
    Set,
    SubjectTo,
    Workers,
    count,
    option,
)

app = typer.Typer(
    help="Simulate the economics of federated learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    scenario: ScenarioArgument, out: Out = None, set_: Set = None, resume: Resume = False
) -> None:
    """Play a scenario, and save its log and a plot."""
    with guarded(RESUME):
        from .commands import run_command

        run_command(scenario, out, set_ or [], resume)


@app.command()
def presets(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the presets, or print one as a file to start from."""
    from ..presets import listing, presets

    known = presets()
    with guarded():
        if name is None:
            say(listing())
        elif name in known:
            say(known[name].read_text(encoding="utf-8").rstrip())
        else:
            from ...agents.base import unknown

            raise ValueError(unknown("preset", name, known))


app.command()(consortium)


@app.command()
def sweep(
    scenario: ScenarioArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2,...", help="A key and its values. Repeat for a grid."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Seeds per cell, from the scenario's on.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Out = None,
    set_: Set = None,
    resume: Resume = False,
) -> None:
    """Play a grid of settings over several seeds."""
    with guarded(RESUME):
        from .commands import sweep_command

        options = {"seeds": seeds, "workers": workers, "scheduler": scheduler}
        if not sweep_command(scenario, out, set_ or [], vary or [], resume, options):
            raise typer.Exit(1)


@app.command()
def design(
    scenario: ScenarioArgument,
    over: Annotated[
        list[str] | None,
        option("KEY=LOW:HIGH|V1,V2,...", "A key and its range or values. Repeat for more."),
    ] = None,
    maximise: Annotated[
        list[str] | None,
        option("COLUMN", "A goal. Two give a Pareto front.", "--maximise", "--maximize"),
    ] = None,
    minimise: Annotated[
        list[str] | None, option("COLUMN", "A goal.", "--minimise", "--minimize")
    ] = None,
    subject_to: SubjectTo = None,
    trials: Annotated[int, count("Settings to try.")] = 40,
    seeds: Annotated[int, count("Seeds per trial, from the scenario's on.")] = 3,
    fresh_seeds: Annotated[int, count("Further seeds, which give the winner's figures.")] = 10,
    batch: Annotated[int, count("Trials that are proposed, and played, at once.")] = 4,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Out = None,
    set_: Set = None,
    resume: Resume = False,
) -> None:
    """Search a scenario's keys for the best outcome of real play."""
    with guarded(RESUME):
        from .searching import design_command

        options: dict[str, Any] = {
            "maximise": maximise,
            "minimise": minimise,
            "subject_to": subject_to,
        }
        options |= {"trials": trials, "seeds": seeds, "fresh_seeds": fresh_seeds, "batch": batch}
        options |= {"workers": workers, "scheduler": scheduler}
        if not design_command(scenario, out, set_ or [], over or [], resume, options):
            raise typer.Exit(1)


@app.command()
def tournament(
    mechanisms: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MECHANISM]...",
            help="Each as module:Class or a TOML table, with NAME= before it if you like.",
        ),
    ] = None,
    world: Annotated[
        list[str] | None, option("SCENARIO", "One more world: a file or a preset. Repeatable.")
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Leave out the built-in mechanisms that are not named.")
    ] = False,
    only_worlds: Annotated[
        bool,
        typer.Option("--only-worlds", help="Leave out the standard worlds that are not named."),
    ] = False,
    maximise: Annotated[
        str | None,
        typer.Option(
            "--maximise",
            "--maximize",
            metavar="COLUMN",
            help="What entrants are tuned for and ranked by. Default: welfare.",
        ),
    ] = None,
    trials: Annotated[int | None, count("For each entrant in each world. Default: 12.")] = None,
    seeds: Annotated[int | None, count("Seeds per trial. Default: 3.")] = None,
    fresh_seeds: Annotated[
        int | None, count("Further seeds, which are scored. Default: 8.")
    ] = None,
    seed: Annotated[int | None, count("The first seed. Default: 0.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Out = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the league in DIR, and add what is new.")
    ] = False,
) -> None:
    """Tune the built-in mechanisms and yours in standard worlds, and rank them."""
    with guarded(RESUME):
        from .searching import tournament_command

        options: dict[str, Any] = {"only": only, "only_worlds": only_worlds, "maximise": maximise}
        options |= {"trials": trials, "seeds": seeds, "fresh_seeds": fresh_seeds, "seed": seed}
        options |= {"worlds": world or [], "workers": workers, "scheduler": scheduler}
        if not tournament_command(mechanisms or [], out, resume, options):
            raise typer.Exit(1)


@app.command()
def audit(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    train: Annotated[
        bool,
        typer.Option(
            "--train", help="Also measure regret and exploits by training, and save that."
        ),
    ] = False,
    replicates: Annotated[
        int | None, typer.Option(metavar="N", help="With --train: draws of luck. Default: 16.")
    ] = None,
    group: Annotated[int, typer.Option(metavar="N", help="The most devices that collude.")] = 3,
    names: Annotated[int, typer.Option(metavar="N", help="The most names of one device.")] = 3,
    horizon: Annotated[int, typer.Option(metavar="N", help="The rounds of a plan.")] = 10,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write scenarios that replay the exploits."),
    ] = None,
) -> None:
    """Check a run for equilibrium, rationality, truthfulness, efficiency and exploits."""
    with guarded():
        from ..auditing.audit import audit

        label = "choices trained, then lies tried" if train else "lies tried"
        with progress_bar(1, "posing the last round") as show:
            result = audit(
                folder,
                train=train,
                replicates=replicates,
                group=group,
                names=names,
                horizon=horizon,
                save=save,
                progress=lambda done, total: show(done, label, total),
            )
        say(result.to_json() if as_json else str(result))
        if save:
            files = ", ".join(f"{each.kind}.toml" for each in result.found_exploits if each.counted)
            say(f"Replays in {save}: {files}" if files else "No exploit to save.", error=as_json)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html", help="Default: report.html, in the folder if there is one."
        ),
    ] = None,
    maximise: Annotated[
        str | None,
        typer.Option(
            "--maximise", "--maximize", metavar="COLUMN", help="What ranks a sweep's cells."
        ),
    ] = None,
    minimise: Annotated[
        str | None,
        typer.Option("--minimise", "--minimize", metavar="COLUMN", help="Ranks them, least first."),
    ] = None,
    subject_to: SubjectTo = None,
    no_audit: Annotated[
        bool, typer.Option("--no-audit", help="Leave out the audits, which take most of the time.")
    ] = False,
) -> None:
    """Write one HTML page with the findings, plots, audit and scenario."""
    with guarded():
        from ..auditing.reporting import report

        out = out or (folders[0] if len(folders) == 1 else Path()) / "report.html"
        with progress_bar(1, "opening") as show:
            report(
                folders,
                out,
                maximise=maximise,
                minimise=minimise,
                subject_to=subject_to or (),
                audit=not no_audit,
                progress=lambda done, total: show(done, "auditing", total),
            )
        say(f"Report: {out}")


@app.command()
def dashboard(
    scenario: ScenarioArgument = "quickstart",
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535)] = 8765,
) -> None:
    """Play a market live in the browser, on 127.0.0.1."""
    with guarded():
        from ..dashboard.server import serve

        serve(scenario, port, lambda line: say(line, error=True))


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="realfm|contract")],
    out: Out = None,
    train: Annotated[
        bool,
        typer.Option(
            "--train", help="Also run real training. Repeat the command to go on after a stop."
        ),
    ] = False,
    measured: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="realfm: infer contributions from these accuracies."),
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(help="realfm: mnist or cifar10; default both. contract: any; default mnist."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(help="realfm: an .npz file or image folders to use in the data set's place."),
    ] = None,
    devices: Annotated[int | None, typer.Option(help="realfm: 8 or 16; default both.")] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, help="realfm: default 50 for mnist, 100 for cifar10."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Default 3 for realfm, 5 for contract.")
    ] = None,
    alone: Annotated[
        int | None,
        typer.Option(min=1, help="realfm: how many devices also train alone; default all."),
    ] = None,
    uniform_only: Annotated[
        bool, typer.Option("--uniform-only", help="realfm: skip the scenarios with uneven costs.")
    ] = False,
) -> None:
    """Redraw a paper's figures, and check its claims."""
    with guarded(resume="repeat the command"):
        from ..reproduce.request import Request
        from .reproduce import reproduce_command

        request = Request(
            paper=paper,
            train=train,
            measured=measured,
            dataset=dataset,
            data=data,
            devices=devices,
            epochs=epochs,
            seeds=seeds,
            alone=alone,
            uniform_only=uniform_only,
        )
        reproduce_command(request, out)


def main() -> None:
    """The entry point."""
    app(prog_name="fedmarket")
