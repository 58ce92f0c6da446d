"""Write the pages in docs/api from the docstrings."""

import ast
import inspect
import re
import textwrap
from collections import Counter
from importlib import import_module
from itertools import pairwise
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "api"
PACKAGES = "sim", "analysis", "agents", "federated"
MEMBERS = {
    "Scenario": "at to_toml",
    "Audit": "answers conditions to_json exploits exploit",
    "Exploit": "script rounds spread",
    "Market": "step open_round device server servers settings history snapshot restore",
    "Round": "game devices choose train settle close abandon choices modes servers accuracy "
    "settlement",
    "Run": "rounds agents servers training read_agents result window scenario manifest path",
    "Sweep": "summary finished rounds runs collect keys warnings",
    "Design": "best trials runs warnings",
    "League": "table pairs entries runs warnings",
    "Consortium": "owners coalitions splits scores warnings",
}
"""The members that are public. The hooks of plug-ins have a page of their own."""
USUAL = 4
"""An argument that so many functions explain alike is explained once, at the top."""


def page(name: str) -> str:
    package = import_module(f"fedmarket.{name}")
    things = {each: getattr(package, each) for each in package.__all__}
    things = {each: it for each, it in things.items() if callable(it)}
    counts = Counter(line for it in things.values() for line in parts(it)[1])
    commonest = {line.partition(":")[0]: line for line, _ in reversed(counts.most_common())}
    usual = [line for line in counts if line in commonest.values() and counts[line] >= USUAL]
    text = [f"# `fedmarket.{name}`", "<!-- docs/scripts/api.py writes this page. -->"]
    text += ["Unless a function says otherwise:", "\n".join(usual)] if usual else []
    for title, thing in sorted(things.items(), key=lambda it: (inspect.isclass(it[1]), it[0])):
        about, arguments = parts(thing)
        text += [f"## {title}", *([f"`{call(title, thing)}`"] if arguments else []), about]
        text.append("\n".join(line for line in arguments if line not in usual))
        text.append("\n".join(member(thing, each) for each in MEMBERS.get(title, "").split()))
    return "\n\n".join(filter(None, text)) + "\n"


def parts(thing: object) -> tuple[str, list[str]]:
    """A docstring's text, and a line for each argument. Its example is left to `help`."""
    about, _, arguments = inspect.getdoc(thing).split(">>>")[0].partition("Args:\n")
    pairs = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", arguments, re.MULTILINE)
    lines = [f"- `{name}`: {' '.join(text.split())}" for name, text in pairs]
    return re.sub(r"docs/([\w/-]+/([\w-]+)\.md)", r"[\2.md](../\1)", about.strip()), lines


def call(name: str, function: object) -> str:
    signature = inspect.signature(function)
    plain = [it.replace(annotation=it.empty) for it in signature.parameters.values()]
    shown = [each for each in plain if each.name != "self"]
    return name + str(signature.replace(parameters=shown, return_annotation=signature.empty))


def member(owner: type, name: str) -> str:
    found = inspect.getattr_static(owner, name, None)
    text = fields(owner).get(name) or (hasattr(found, "__get__") and inspect.getdoc(found))
    if not text:
        raise ValueError(f"{owner.__name__}.{name} has no docstring")
    title = call(name, found) if inspect.isfunction(found) else name
    return f"- `{title}`: {' '.join(text.split('>>>')[0].split('Args:')[0].split())}"


def fields(owner: type) -> dict[str, str]:
    """The docstrings of a class's attributes, which only its source has."""
    body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body
    return {
        field.target.id: after.value.value
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


if __name__ == "__main__":
    for each in PACKAGES:
        (FOLDER / f"{each}.md").write_text(page(each), encoding="utf-8")
