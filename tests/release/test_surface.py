"""A program written against the release at ac0faac keeps working."""

import json
from pathlib import Path

import pytest
from fedmarket.sim import Market
from markets import four
from surface import REQUIRED, command_flags, python_names, scenario_keys

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/release_1/surface.json").read_text())
BY_PLACE = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def broken_calls(before, now):
    """How a call that fitted the arguments `before` would fail, or mean something else."""
    before = [each for each in before if not each[0].startswith("_")]
    kinds = {name: kind for name, kind, _ in now}
    defaults = {name: default for name, _, default in now}
    for place, (name, kind, default) in enumerate(before):
        if kinds.get(name) != kind:
            yield f"{name} is gone, or is passed in another way"
        elif kind in BY_PLACE and now[place][0] != name:
            yield f"{name} has moved"
        elif default not in (REQUIRED, defaults[name]):
            yield f"{name} has another default"
    for name in kinds.keys() - {each[0] for each in before}:
        if defaults[name] == REQUIRED and not (kinds[name].startswith("VAR") or name[0] == "_"):
            yield f"{name} is new, and has no default"


def test_every_name_still_takes_its_arguments():
    now = python_names()
    assert sorted(RELEASED["names"].keys() - now.keys()) == []
    faults = [
        f"{name}: {fault}"
        for name, arguments in RELEASED["names"].items()
        if arguments is not None
        for fault in broken_calls(arguments, now[name])
    ]
    assert faults == []


@pytest.mark.parametrize(
    ("now", "fault"),
    [
        ([("a", REQUIRED)], "b is gone"),
        ([("b", "1"), ("a", REQUIRED)], "a has moved"),
        ([("a", REQUIRED), ("b", "2")], "b has another default"),
        ([("a", REQUIRED), ("b", "1"), ("c", REQUIRED)], "c is new"),
    ],
)
def test_the_comparison_finds_each_kind_of_break(now, fault):
    before = [("a", REQUIRED), ("b", "1")]
    before, now = ([[name, BY_PLACE[1], value] for name, value in each] for each in (before, now))
    assert next(broken_calls(before, now)).startswith(fault)


@pytest.mark.parametrize(("part", "read"), [("flags", command_flags), ("keys", scenario_keys)])
def test_every_flag_and_key_keeps_its_default(part, read):
    now = read()
    assert {name: now.get(name, "gone") for name in RELEASED[part]} == RELEASED[part]


def test_a_market_keeps_its_attributes():
    scenario = four(rounds=2)
    market = Market(scenario)
    market.step()
    assert (market.settings, market.round, market.running) == (scenario, 1, True)
    assert (market.warnings, [row["round"] for row in market.history]) == ([], [1])
    assert market.server.mechanism == scenario.mechanism
    assert market.server.value(0.5) == 3
    assert [each.unique_id for each in market.agents] == [1, 2, 3, 4, 5]
    assert [each.number for each in market.agents if each is not market.server] == [0, 1, 2, 3]
