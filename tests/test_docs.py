"""The docs' examples run, and their reference tables match the code."""

import dataclasses
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from ast import literal_eval
from functools import partial
from pathlib import Path

import features
import pandas as pd
import pytest
from fedmarket import analysis, sim
from fedmarket.agents.devices.mode_table import Mode
from fedmarket.agents.dynamics.play import Dynamics
from fedmarket.agents.game.mechanism import Stackelberg
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.sim import Market, Scenario, load_scenario
from fedmarket.sim.cli.commands import overrides
from fedmarket.sim.engine.columns import OWN_TESTS, merged
from fedmarket.sim.engine.components import scenario_columns
from fedmarket.sim.engine.lifecycle import check_start
from fedmarket.sim.engine.population.table import Population
from fedmarket.sim.presets import presets
from fedmarket.sim.scenario import sections
from fedmarket.sim.scenario.families import FAMILIES
from fedmarket.sim.scenario.groups import Group
from fedmarket.sim.scenario.servers import OneServer
from markets import SQRT, leagues_without_exploits, trained

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def section(page, heading):
    text = (DOCS / page).read_text(encoding="utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def table(page, heading):
    """The cells of each row that begins with a name, under a heading."""
    lines = [line for line in section(page, heading).splitlines() if line.startswith("| `")]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


def assert_range_holds(text, make):
    """`make` takes the ends that a range such as "(0, 1]" includes, and nothing beyond them."""
    if not (found := re.match(r"([\[(])([\d.e-]+), ([\d∞]+)([\])])", text)):
        return
    low, high = float(found[2]), 1e6 if found[3] == "∞" else float(found[3])
    expected = {low - 1: False, low: found[1] == "[", high: found[3] == "∞" or found[4] == "]"}
    expected |= {} if found[3] == "∞" else {high + 1: False}

    def is_taken(value):
        try:
            make(int(value) if value.is_integer() else value)
        except ValueError:
            return False
        return True

    assert {value: is_taken(value) for value in expected} == expected, text


ONE_DEVICE = {"count": 1, "cost": 1, "modes": {"private": {"rho": 1}}}
RIVALS = {"local_optimum": "cost", "share": "count", "b": "k", "beta": "k"}


@pytest.mark.parametrize(
    ("page", "heading", "settings", "required"),
    [
        ("scenario", "Top level", Scenario, None),
        ("scenario", "`[devices.NAME]`", Group, ONE_DEVICE),
        ("scenario", "`[curve]`", sections.CurveSettings, SQRT),
        ("scenario", "`[training]`", sections.Training, {}),
        ("scenario", "`[server]`", sections.ServerSettings, {}),
        ("scenario", "`[stackelberg]`", Stackelberg, None),
        ("scenario", "`[dynamics]`", Dynamics, {}),
        ("scenario", "`[imitation]`", sections.ImitationSettings, {}),
        ("scenario", "`[turnover]`", sections.Turnover, {"rate": 0}),
        ("scenario", "`[log]`", sections.LogSettings, {}),
        ("scenario", "`[sweep]`", sections.SweepSettings, {}),
        ("servers", "`[servers.NAME]`", OneServer, None),
        ("modes", "The keys of a mode", Mode, {"rho": 1}),
    ],
)
def test_every_key_is_in_the_reference_with_its_range(page, heading, settings, required):
    documented = table(f"reference/{page}.md", heading)
    assert {row[0] for row in documented} == set(settings.model_fields)
    for key, _, span, *_ in documented if required is not None else ():
        keys = {name: value for name, value in required.items() if name != RIVALS.get(key)}
        if key in ("b", "beta"):
            keys |= {"form": "power_law", "b": 1, "beta": 1}
        assert_range_holds(span, partial(with_key, settings.model_validate, keys, key))


def with_key(make, keys, key, value):
    return make(keys | {key: value}, context={"folder": ROOT, "before": None})


@pytest.mark.parametrize("key", FAMILIES)
def test_every_name_and_parameter_is_in_the_reference_with_its_range(key):
    page, family = "reference/parameters.md", FAMILIES[key]
    plain = re.search(rf"\[`{key}`].* \| (.*) \|", section(page, "Names with no parameters"))
    names = [[name, ""] for name in re.findall(r"\w+", plain[1])] if plain else []
    documented = names or table(page, f"`{key}`")
    assert {row[0] for row in documented} == set(family.built_in())

    of_every = (
        set() if plain else set(re.findall(r"takes (?:a )?`(\w+)`", section(page, f"`{key}`")))
    )

    def parse(member, context):
        is_whole = key == "detector"  # its fine is checked with the scenario
        return trained(detector=member) if is_whole else family.parse(member, context["folder"])

    for name, kind in family.built_in().items():
        own = [row for row in documented if row[0] == name and row[1]]
        is_plain = dataclasses.is_dataclass(kind)
        fields = [each.name for each in dataclasses.fields(kind)] if is_plain else kind.model_fields
        assert {row[1] for row in own} == set(fields) - of_every
        keys = {"name": name} | {row[1]: 1 for row in own if row[2] == "required"}
        for _, parameter, _, span, _ in own:
            assert_range_holds(span, partial(with_key, parse, keys, parameter))


def test_the_api_pages_are_those_of_the_docstrings():
    api = runpy.run_path(str(DOCS / "scripts/api.py"))
    for name in api["PACKAGES"]:
        assert (DOCS / f"api/{name}.md").read_text(encoding="utf-8") == api["page"](name)


def test_every_preset_is_listed_under_a_topic(cli):
    listed = re.findall(r"^  (\w+)  ", cli("presets").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(file.stem for file in (ROOT / "sim/presets").glob("*.toml"))


def test_each_paper_is_played_by_what_its_row_says():
    rows = section("reference/papers.md", "Methods from elsewhere").split("---|\n")[1]
    for row in rows.split("\n\n")[0].splitlines():
        subject, _, _, played_by = row.strip("| ").split(" | ")
        if played_by.startswith("The "):
            continue
        preset, *settings = re.findall(r"`([^`]+)`", played_by)
        check_start(scenario := load_scenario(preset, overrides(settings)))
        names = re.findall(r"`(\w+)`", subject.partition("](")[0])
        by_default = {"shapley": "pay_by_value", "epsilon": "rho"}
        text = scenario.to_toml()
        assert not names or any(by_default.get(it, it) in text or it in text for it in names), row


def test_each_experiment_has_its_question_command_and_evidence():
    for page in {*DOCS.glob("gallery/*.md")} - {DOCS / "gallery/reproduction.md"}:
        for entry in page.read_text(encoding="utf-8").split("\n## ")[1:]:
            assert re.match(r".*\?\n\n```text\n", entry), entry[:80]
            assert page.stem == "checks" or re.search(r"!\[.+]\(|\n\| ?---", entry), entry[:80]
            assert set(re.findall(r"fedmarket (?:run|sweep) (\w+)", entry)) <= presets().keys()
            assert all((ROOT / it).exists() for it in re.findall(r"python (\S+)", entry))


def test_the_first_tutorial_agrees_with_the_code(script):
    page = "tutorials/first-round.md"
    texts = {language: text for language, _, text in blocks(page)}
    assert tomllib.loads(texts["toml"]) == tomllib.loads(presets()["three_devices"].read_text())
    runs = script(texts["python"])
    for heading, name in (
        ("Each device alone", "shared"),
        ("Together", "shared"),
        ("With a price", "paid"),
    ):
        text, result = section(page, heading), runs[name]
        titles, _, *cells = [line.strip("| ").split(" | ") for line in re.findall(r"\|.*", text)]
        logged = result.agents.query("round == 1").copy()
        logged["accuracy alone"] = logged["utility_alone"] + logged.eval("cost * local_optimum")
        for row, device in zip(cells, logged[titles].to_numpy(), strict=True):
            stated = [row[0], *(literal_eval(cell.rpartition("= ")[2]) for cell in row[1:])]
            assert stated == pytest.approx(list(device))
    assert "utility is 8.5" in section(page, "Together")
    assert runs["shared"].result()[["server_utility", "welfare"]].tolist() == pytest.approx(
        [8.5, 11]
    )
    assert f"= {runs['paid'].result()['server_utility']:.6f}." in section(page, "With a price")
    assert sim.audit(
        sim.run(load_scenario("three_devices", {"mechanism": "realfm"}))
    ).misreport_factor


def test_the_readme_shows_the_real_audit(cli):
    (_, title, code), (_, _, commands), (_, _, shown) = blocks("../README.md")[3:]
    Path(title).write_text(code)
    printed = [cli(*line.split()[1:]).stdout for line in commands.splitlines()][-1]
    assert [line for line in shown.splitlines() if line not in printed] == []


@pytest.mark.slow
def test_the_readme_shows_the_real_consortium(cli):
    (_, _, command), (_, _, shown) = blocks("../README.md")[1:3]
    printed = cli(*command.replace("docs/", f"{DOCS}/").split()[1:]).stdout
    number = r"−?\d\.\d+"

    def figures(text):
        return [float(each.replace("−", "-")) for each in re.findall(number, text)]

    lines = {re.sub(number, "", it).replace(" ", ""): it for it in printed.splitlines()}
    for line in shown.splitlines():
        same = lines[re.sub(number, "", line).replace(" ", "")]
        assert figures(line) == pytest.approx(figures(same), abs=0.002)


@pytest.mark.slow
def test_the_leagues_baselines_play_as_published_and_the_readme_quotes_it(tmp_path):
    league = section(
        "gallery/mechanisms.md", "Which mechanism gives the most welfare?"
    ).splitlines()
    league = [line.strip("| ").split(" | ") for line in league if line.count("|") == 12]
    full = {" | ".join(row[at] for at in (0, 1, 3, 5, 6, 8, 9)) for row in league if row[10:]}
    quoted = re.findall(r"^\| (\d.*) \|$", section("../README.md", "The league"), re.MULTILINE)
    assert {each.replace("`", "") for each in quoted} <= full
    assert quoted

    # These two have nothing to tune, so they take a small part of the whole league's time.
    with leagues_without_exploits():
        played = sim.tournament(["equal_share", "local"], tmp_path, only=True, workers=1).table
    published = {row[1]: row for row in league}
    for row in played.head(2).to_dict("records"):
        stated = [float(published[row["entrant"]][at]) for at in (3, 5, 6, 7)]
        found = [row[name] for name in ("welfare", "server_utility", "device_utility", "accuracy")]
        assert found == pytest.approx(stated, rel=0.02)


def test_every_column_is_in_the_reference(tmp_path):
    owners = features.table_of_owners(tmp_path)
    scenarios = [features.scenario_with([name], owners) for name in features.FEATURES]
    found = merged(
        OWN_TESTS, {"rounds": {it: 0 for kind in MECHANISMS.values() for it in kind.columns}}
    )
    for scenario in *scenarios, trained({"training.log_accuracy": True, "servers.a": {}}):
        found = merged(found, scenario_columns(scenario, Population(scenario)))
    assert set(found) == {"rounds", "agents", "servers", "training"}
    found["servers"] = found["servers"].keys() - found["rounds"].keys() | {"round"}
    for name, columns in found.items():
        assert {row[0] for row in table("reference/log.md", f"`{name}`")} == set(columns)


def test_every_analysis_function_is_in_its_page():
    page = (DOCS / "how-to/analysis.md").read_text(encoding="utf-8")
    as_code = set(re.findall(r"(\w+)\(", page) + re.findall(r"`(\w+)`", page))
    assert [name for name in analysis.__all__ if name.islower() and name not in as_code] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for link, anchor in re.findall(
            r"]\(([^)# ]*)#?([^) ]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_paths_in_the_architecture_exist():
    page = (DOCS / "reference/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/[\w/.]*)`", page)
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []


def blocks(page):
    """The language, the title and the text of each example."""
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(r'```(\w+)(?: title="(.+)")?\n([\s\S]*?)```', text)


@pytest.fixture
def script(cli, tmp_path, monkeypatch):
    """Runs Python text in this process, as a script in the folder of `cli`."""
    monkeypatch.syspath_prepend(tmp_path)

    def run(text, names=None):
        (tmp_path / "example.py").write_text(text, encoding="utf-8")
        return runpy.run_path(str(tmp_path / "example.py"), names, "__main__")

    yield run
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def outputs_of(page, cli, script, capsys):
    """Play a page's examples in order. Yields each `output` block, with what was really printed."""
    for table in "patients.csv", "clinics.csv":
        shutil.copy(DOCS / "study" / table, ".")
    names, printed = {}, ""
    for language, title, text in blocks(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif language == "python":
            capsys.readouterr()
            names, printed = script(text, names), capsys.readouterr().out
        elif language == "sh":
            done = [cli(*shlex.split(line)[1:]) for line in text.splitlines()]
            assert not any(each.exit_code for each in done), [each.output for each in done]
            printed = done[-1].stdout
        elif language == "output":
            yield text, printed


def says_the_same(shown, printed):
    """Training on another processor rounds otherwise, so numbers need only be close."""
    number = r"-?\d[\d,]*\.?\d*(?:e-?\d+)?"
    words = ["".join(re.sub(number, "#", each).split()) for each in (shown, printed)]
    figures = [
        [float(it.replace(",", "")) for it in re.findall(number, each)] for each in (shown, printed)
    ]
    return words[0] == words[1] and figures[0] == pytest.approx(figures[1], rel=0.05, abs=0.011)


def test_a_wrong_word_or_figure_in_an_output_is_noticed():
    assert says_the_same("it rose to 1,000.5", "it  rose to 1,001")
    assert not says_the_same("it rose to 0.5", "it fell to 0.5")
    assert not says_the_same("it rose to 0.5", "it rose to 0.6")


NEED_TOO_MUCH = "language-model.md", "study.md"
"""One downloads a model, and the other takes many minutes."""
WITH_EXAMPLES = [
    page.relative_to(DOCS).as_posix()
    for page in sorted(DOCS.rglob("*.md"))
    if re.search(r"```(python|sh)\n", page.read_text(encoding="utf-8"))
    and page.name not in NEED_TOO_MUCH
]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run_and_print_what_is_shown(page, cli, script, capsys, monkeypatch):
    monkeypatch.setattr("fedmarket.sim.sweeps.processes.cores", lambda: 1)  # workers start slowly
    for shown, printed in outputs_of(page, cli, script, capsys):
        for line in shown.splitlines():
            assert any(says_the_same(line, each) for each in printed.splitlines()), printed


def test_the_worked_study_gives_each_hospital_its_own_patients():
    market = Market(load_scenario(DOCS / "study/hospitals.toml", {"curve": SQRT}))
    patients = pd.read_csv(DOCS / "study/patients.csv")["hospital"].value_counts()
    devices = [each for each in market.agents if each is not market.server]
    assert len(devices) == len(patients) == 40
    for device in devices:
        assert device.capacity == pytest.approx(0.72 * patients[device.name], abs=2)
