"""Random scenarios across all features, valid and broken."""

import copy
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from fedmarket.agents.strategies import STRATEGIES
from fedmarket.sim import Market, ScenarioError, load_scenario, run
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import QUICK, SQRT, assert_plays_soundly

FEW = settings(max_examples=settings().max_examples // 2)
pick = st.sampled_from


def table(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def number(low, high):
    spread = {"distribution": "uniform", "low": low, "high": high}
    return st.floats(low, high) | st.just(spread)


SETTINGS = {
    "planner": {"name": "planner", "horizon": 2},
    "script": {"name": "script", "actions": [{"contribution": 5}, {"newcomer": True}]},
}
MODES = table(
    rho=pick([0.1, 5]),
    local_steps=pick([0.5, 3]),
    chance=pick([0, 0.4]),
    care=pick([0, 0.6]),
    forgery=pick(["plain", "delta"]),
    cost_factor=pick([0, 0.5]),
    fixed_cost=pick([0.01]),
    worth=pick([0, 0.5, 2]),
)


@st.composite
def scenarios(draw):
    kind, trains = (
        draw(pick(["free"] * 4 + ["auction", "updates"])),
        draw(pick([False, False, True])),
    )
    delivers = trains and draw(st.booleans())
    may_test_own = draw(st.booleans())
    mechanisms = {
        "free": pick(
            ["equal_share" if may_test_own else "local", "equal_share", "penalty", "cost_sharing"]
        )
        | table(
            {"name": st.just("posted_price"), "price": pick([0, 0.004, "learn", "stackelberg"])}
        )
        | table({"name": pick(["shared_pot", "pay_by_value"]), "pot": pick([0, 0.5, 3])})
        | table(
            {"name": st.just("realfm")},
            profit_margin=st.floats(0.1, 1),
            payment=st.just("paper"),
            rate_forecast=st.just("last_round"),
            deliver=st.just(delivers),
        ),
        "auction": table(
            {"name": pick(["auction", "reputation_auction"]), "budget": st.floats(0.001, 5)}
        ),
        "updates": table(
            {"name": st.just("contract"), "error_weight": st.just(0.01)},
            returns=st.just(0.6),
            tie_break=st.just("accept"),
            information=st.just("complete"),
        )
        | st.just({"name": "uniform", "budget": 1e-3}),
    }[kind]
    barred = {
        "free": (),
        "auction": ("fixed", "reciprocator", "grim_trigger"),
        "updates": ("fixed", "reciprocator", "grim_trigger", "faker", "misreporter"),
    }[kind]
    required = {
        "count": st.integers(1, 3),
        "cost": number(1e-3, 0.05),
        "capacity": st.integers(0, 60),
    }
    optional = {
        "strategy": pick([SETTINGS.get(it, it) for it in STRATEGIES if it not in barred]),
        "quality": pick([0.5, 1]),
        "reported_cost_factor": number(0.3, 3),
    }
    server = st.just({})
    if draw(st.booleans()):
        optional |= {"speed": number(5, 50), "latency": number(0, 2), "availability": number(0, 1)}
        server = table(
            deadline=pick([0.5, 3, "none"]),
            cohort=pick([1, 2, "none"]),
            time_cost=pick([0, 0.01]),
            unbiased_weights=st.booleans(),
        )
    if kind == "updates":
        required |= {
            "payoff": st.just("none"),
            "capacity": st.integers(4, 9),
            "samples": st.integers(1, 30),
        }
    else:
        optional |= {
            "payoff": pick(["linear", "power"]),
            "payoff_scale": number(0.1, 3),
            "cost_exponent": number(0.7, 1.6),
            "joining_cost": number(0, 0.1),
            "keeps_model": st.booleans(),
            "falls_back": st.booleans(),
            "names": st.integers(1, 2),
            "copies": st.booleans(),
            "principal": pick(["", "ring"]),
            "tests_on": pick(["common", "own" if may_test_own else "common"]),
            "modes": st.dictionaries(pick("xyz"), MODES) | st.just("none"),
        }
    groups = st.dictionaries(pick("ab"), table(required, **optional), min_size=1)
    devices = draw(groups)
    changes = table(
        count=st.integers(1, 4), cost=required["cost"], capacity=required["capacity"], **optional
    )
    event = table(
        {"round": st.integers(1, 4)},
        mechanism=mechanisms,
        server=server,
        devices=st.dictionaries(pick(list(devices)), changes),
    )
    document = draw(
        table(
            {
                "seed": st.integers(0, 99),
                "rounds": st.just(4),
                "devices": st.just(devices),
                "mechanism": mechanisms,
                "server": server,
            },
            dynamics=table(
                order=pick(["sequential", "simultaneous"]),
                revision_rate=st.floats(0, 1),
                start=st.just("zero"),
            ),
            imitation=table(
                {"rate": st.floats(0, 1)},
                mutation=st.floats(0, 1),
                network=pick(["ring", "small_world", "scale_free"]),
            ),
            turnover=table({"rate": st.floats(0, 1)}),
            events=st.lists(event, max_size=2),
        )
    )
    if trains:
        options = table(
            partition=pick(["dirichlet", "shards"]),
            algorithm=pick(["fedprox", "fednova", "median", "krum", "sparse_rewards"]),
            personalise=pick(["finetune", "ditto"]),
            optimizer=pick(["momentum", "adam"]),
            beliefs=pick(["pooled", "by_class"]),
            continues=st.just(not may_test_own),
        )
        document |= {
            "training": QUICK
            | {"communication_rounds": 2, "calibration_federations": 6, "plateau_rounds": 4}
            | draw(options),
            "detector": draw(pick(["none", "cosine", "novelty", "shapley"])),
            "valuation": draw(pick(["none", "none", "cosine", "leave_one_out", "agreement"])),
        }
    if kind != "updates" and draw(st.booleans()):
        name = document.get("detector", "none")
        check = {"name": "spot_check", "chance": 0.3} if name == "none" else {"name": name}
        document["detector"] = check | draw(table(fine=st.just(0.1), foreseen=st.booleans()))
    if not trains or draw(st.booleans()):
        document["curve"] = SQRT | {"k": draw(st.floats(0.05, 3))}
    return load_scenario(document)


@pytest.mark.slow
@FEW
@given(scenarios())
def test_any_valid_scenario_keeps_the_invariants_and_resumes(scenario):
    assert_plays_soundly(scenario, is_thorough=scenario.seed < 10)


GOOD = tomllib.loads(
    load_scenario(
        "cost_sharing",
        {
            "rounds": 2,
            "imitation.network": "ring",
            "turnover.rate": 0.1,
            "devices.all.attributes.beds": 1,
        }
        | {
            "devices.b": {
                "count": 1,
                "cost": {"distribution": "lognormal", "median": 1, "sigma": 1},
                "strategy": "logit",
            }
        }
        | {"events": [{"round": 2, "mechanism": "realfm", "devices": {"b": {"count": 2}}}]},
    ).to_toml()
)
JUNK = st.recursive(
    pick(
        [
            -1,
            0,
            2,
            0.5,
            1e308,
            10**30,
            np.nan,
            np.inf,
            True,
            "",
            "none",
            "x:y",
            "linear",
            "fixed",
            "\0",
        ]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            pick(["name", "0", "count", "file", "distribution", "round", "cost", "b"]),
            inner,
            max_size=2,
        )
    ),
    max_leaves=3,
)


def places(value, path=()):
    for key, each in (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    ):
        yield (*path, key)
        yield from places(each, (*path, key))


EXTRA = [
    ("training",),
    ("detector",),
    ("sweep",),
    *[(key,) for key in ("population", "valuation", "stackelberg")],
    *[("devices", "b", key) for key in ("share", "owners", "right_labels", "latency")],
    *[("events", 0, key) for key in ("valuation", "stackelberg")],
    ("log", "variables"),
    ("devices", "b", "file"),
    ("devices", "b", "modes"),
    ("devices", "b", "privacy_cost"),
    ("devices", "b", "speed"),
    ("devices", "b", "availability"),
    ("server", "deadline"),
    ("server", "cohort"),
    ("events", 0, "server"),
    ("events", 0, "turnover"),
    ("events", 0, "detector"),
]


@settings(max_examples=settings().max_examples * 4)
@given(pick([*places(GOOD), *EXTRA]), JUNK, pick(["replace", "override", "delete"]))
def test_a_broken_scenario_gets_a_message_or_runs_soundly(path, junk, how):
    document, overrides = copy.deepcopy(GOOD), {}
    parent = document
    for key in path[:-1]:
        parent = parent[key]
    if how == "override":
        overrides = {".".join(map(str, path)): junk}
    else:
        parent[path[-1]] = junk
    if how == "delete":
        del parent[path[-1]]
    try:
        result = run(load_scenario(document, overrides))
    except ScenarioError as error:
        assert str(error).startswith("scenario: ")
    else:
        assert np.isfinite(result.rounds["welfare"]).all()


CELLS = pick(
    [
        "cost",
        "Capacity",
        "name",
        "strategy",
        "",
        "1",
        "0,5",
        "1.000",
        "-2",
        "1e999",
        "nan",
        '"',
        "{",
        "é",
        "\0",
        "fixed",
        "=1+1",
    ]
)
LINES = st.lists(st.lists(CELLS, max_size=3), max_size=4)


@given(
    st.builds(
        lambda mark, rows: "\n".join(map(mark.join, [["cost"], *rows])).encode(),
        pick(",;\t"),
        LINES,
    )
    | st.binary(max_size=30)
    | st.just(b"PAR1 cut short")
)
def test_a_broken_table_gets_a_message_or_gives_finite_costs(content):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "d.csv")).write_bytes(content)
        try:
            scenario = load_scenario(
                {"devices": {"all": {"file": file}}, "mechanism": "local", "curve": SQRT}
            )
        except ScenarioError as error:
            assert "devices.all" in str(error)
        else:
            assert np.isfinite(Market(scenario).core.state.truth.cost).all()
