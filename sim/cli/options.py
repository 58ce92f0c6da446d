"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

RESUME = "add --resume"
"""How most commands go on after a stop."""
ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or the name of a preset.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where results go. Default: under runs/.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in mechanism.name=realfm."),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with, extend or repair the work in DIR.")
]
SubjectTo = Annotated[
    list[str] | None,
    typer.Option(metavar="'COLUMN<=N'", help="A constraint, in quotes. Repeat for more."),
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Local processes. Default: one per GPU, or else per core."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
]


def option(metavar: str, text: str, *names: str) -> Any:
    """One that takes a value. Without `names`, it is called after its parameter."""
    return typer.Option(*names, metavar=metavar, help=text)


def count(text: str) -> Any:
    """An option that takes a whole number."""
    return option("N", text)
