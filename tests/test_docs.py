"""The docs' examples run, and their reference tables match the code."""

import dataclasses
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from fedmarket import analysis
from fedmarket.agents.dynamics.play import Dynamics
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.sim import Market, Scenario
from fedmarket.sim.scenario import sections
from fedmarket.sim.scenario.components import FAMILIES
from fedmarket.sim.scenario.groups import Group
from markets import trained

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def rows(page, heading):
    """The backquoted words in each row of the tables under a heading."""
    section = (
        (DOCS / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    )
    return [
        re.findall(r"`([^`]+)`", line) for line in section.splitlines() if line.startswith("| `")
    ]


@pytest.mark.parametrize(
    ("heading", "settings"),
    [
        ("Top level", Scenario),
        ("`[devices.NAME]`", Group),
        ("`[curve]`", sections.CurveSettings),
        ("`[training]`", sections.Training),
        ("`[server]`", sections.ServerSettings),
        ("`[dynamics]`", Dynamics),
        ("`[imitation]`", sections.ImitationSettings),
        ("`[turnover]`", sections.Turnover),
        ("`[log]`", sections.LogSettings),
        ("`[sweep]`", sections.SweepSettings),
    ],
)
def test_every_key_is_in_the_reference(heading, settings):
    assert {row[0] for row in rows("scenario.md", heading)} == set(settings.model_fields)


def test_every_name_and_parameter_is_in_the_reference():
    documented = {
        (key, name): set(rest)
        for key, name, *rest in rows("scenario.md", "Names and their parameters")
    }
    assert documented == {
        (key, name): {f.name for f in dataclasses.fields(kind)}
        if dataclasses.is_dataclass(kind)
        else set(kind.model_fields)
        for key, family in FAMILIES.items()
        for name, kind in family.built_in().items()
    }


def test_every_column_is_in_the_reference():
    everything = {
        "mechanism.deliver": True,
        "detector": "cosine",
        "training.log_accuracy": True,
        "devices.all.attributes.name": "x",
    }
    terms = {column for kind in MECHANISMS.values() for column in kind.columns}
    for table, schema in Market(trained(everything)).core.logbook.schemas.items():
        columns = set(schema.names) | (terms if table == "rounds" else set())
        assert {row[0] for row in rows("log.md", f"`{table}`")} == columns


def test_every_analysis_function_is_in_its_page():
    page = (DOCS / "analysis.md").read_text(encoding="utf-8")
    assert [name for name in analysis.__all__ if name.islower() and name not in page] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.glob("*.md")]:
        for link in re.findall(r"]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


@pytest.mark.parametrize("page", ["extending.md", "analysis.md", "sweeps.md"])
def test_the_examples_run(page, tmp_path):
    blocks = re.findall(
        r'```(\w+)(?: title="(.+)")?\n([\s\S]*?)```', (DOCS / page).read_text(encoding="utf-8")
    )
    commands = 0
    for language, title, text in blocks:
        (tmp_path / (title or "example.py")).write_text(text, encoding="utf-8")
        lines = [["example.py"]] if language == "python" and not title else []
        lines += [
            ["-m", "fedmarket.sim", *shlex.split(line)[1:]]
            for line in text.splitlines()
            if language == "sh"
        ]
        for words in lines:
            done = subprocess.run(
                [sys.executable, *words], cwd=tmp_path, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            commands += 1
    assert commands >= 2
