"""`tournament`: that it is fair, calls a tie a tie, and grows."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fedmarket.agents import Mechanism
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.analysis import FolderError, load_design, load_league, load_run, plot_league
from fedmarket.analysis.metrics.standings import MEASURES, standings
from fedmarket.analysis.report.markup import in_latex, in_markdown
from fedmarket.sim import MarketWarning, ScenarioError, audit, load_scenario, report, tournament
from fedmarket.sim.searches.space import Space
from fedmarket.sim.tournaments.entrants import entrants_of
from fedmarket.sim.tournaments.worlds import STANDARD, worlds_of
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markets import SQRT
from scipy import stats

IDEAS = """
from fedmarket.agents import Mechanism


class Gift(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 4 + 0 * contribution


class Tip(Mechanism):
    tip: float

    def parameter_ranges(self, worth, samples):
        return {"tip": (0, worth / samples)}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, self.tip * contribution
"""
LITTLE = {
    "only": True,
    "only_worlds": True,
    "trials": 2,
    "seeds": 1,
    "fresh_seeds": 3,
    "workers": 1,
}
ODD = r"<b>x_1 & 100% | *y* \input{z} $"


def world(**group):
    cost = {"distribution": "uniform", "low": 0.004, "high": 0.012}
    devices = {"all": {"count": 4, "cost": cost, "capacity": 100} | group}
    server = {"payoff": "linear", "payoff_scale": 30}
    return {"rounds": 1, "devices": devices, "curve": SQRT, "server": server}


def rows(league, name):
    return league.table[league.table["world"] == name].set_index("entrant")


def assert_same_leagues(first, second):
    for table in ("table", "pairs", "entries", "runs"):
        pd.testing.assert_frame_equal(
            getattr(first, table), getattr(second, table), check_exact=True
        )


@pytest.fixture
def ideas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ideas.py").write_text(IDEAS)


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    """One price is entered twice, and the gift pays for nothing."""
    folder = tmp_path_factory.mktemp("league")
    (folder / "ideas.py").write_text(IDEAS)
    entrants = ["posted_price", "ideas:Gift", "posted_price", (ODD, "realfm")]
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.warns(MarketWarning, match="entered already"),
    ):
        patch.chdir(folder)
        worlds = {"plain": world(), ODD: world(capacity=200)}
        options = LITTLE | {"maximise": "server_utility"}
        return tournament(entrants, folder / "out", worlds=worlds, **options)


@pytest.mark.parametrize("name", ["all worlds", "plain", ODD])
def test_a_twin_ties_and_paying_for_nothing_comes_last(league, name):
    table = rows(league, name)
    first, twin = table.loc["posted_price"], table.loc["posted_price #2"]
    pd.testing.assert_series_equal(
        *(it.filter(regex="^(?!gap)") for it in (first, twin)), check_names=False
    )
    assert first["ties"] and first["best_place"] < first["worst_place"]
    assert table.index[-1] == "Gift"
    assert table.loc["Gift", ["best_place", "worst_place", "ties"]].tolist() == [4, 4, ""]


def test_all_get_the_same_trials_and_are_scored_on_other_seeds(league):
    for entry in league.entries.to_dict("records"):
        runs = load_design(league.path / entry["search"]).runs
        assert entry["trials"] == (1 if entry["entrant"] == "Gift" else 2)
        assert runs.groupby("fresh")["seed"].agg(set).tolist() == [{0}, {1, 2, 3}]
    scored = league.runs.query("world == 'plain' and entrant == @ODD").to_dict("records")
    assert [row["seed"] for row in scored] == [1, 2, 3]
    played = load_run(league.path / scored[0]["run"])
    assert scored[0]["max_misreport_gain"] == audit(played).max_misreport_gain
    assert scored[0]["server_utility"] == played.result()["server_utility"]


def test_the_intervals_are_paired_by_seed(league):
    by_seed = league.runs.groupby(["entrant", "seed"])["server_utility"].mean()
    table = rows(league, "all worlds")
    paired = stats.ttest_rel(by_seed["Gift"], by_seed[table.index[0]])
    expected = list(paired.confidence_interval(1 - 0.05 / 6))  # four entrants make six pairs
    assert table.loc["Gift", ["gap_low", "gap_high"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_places_and_letters_say_what_paired_tests_do(seed):
    random = np.random.default_rng(seed)
    scores = random.normal(size=(6, 5)) + np.arange(6)[:, None] * 2 + 10 * random.normal(size=5)
    runs = [
        {"world": "w", "entrant": str(who), "seed": n} | dict.fromkeys(MEASURES, score)
        for (who, n), score in np.ndenumerate(scores)
    ]
    table = standings(pd.DataFrame(runs), ["w"], "server_utility")[0].set_index("entrant")
    for who, own in enumerate(scores):
        tests = {at: stats.ttest_rel(own, each) for at, each in enumerate(scores) if at != who}
        signs = {at: np.sign(it.statistic) * (it.pvalue < 0.05 / 15) for at, it in tests.items()}
        row, counts = table.loc[str(who)], list(signs.values())
        assert (row["best_place"], row["worst_place"]) == (
            1 + counts.count(-1),
            6 - counts.count(1),
        )
        for at, sign in signs.items():
            shared = set(row["ties"].split()) & set(table.loc[str(at), "ties"].split())
            assert bool(shared) == (sign == 0)


def test_a_rounding_error_is_a_tie_and_an_outlier_makes_none():
    runs = [
        {"world": "w", "entrant": who, "seed": seed} | dict.fromkeys(MEASURES, score)
        for who, score in (("a", 0.1 + 0.2), ("b", 0.3), ("c", 1), ("d", -1e12))
        for seed in (0, 1)
    ]
    table = standings(pd.DataFrame(runs), ["w"], "accuracy")[0]
    assert table[["entrant", "ties"]].to_numpy().tolist() == [
        ["c", ""],
        ["a", "a"],
        ["b", "a"],
        ["d", ""],
    ]


def test_names_stay_text_in_every_format(league, tmp_path):
    page, markdown, latex = (
        (league.path / name).read_text(encoding="utf-8")
        for name in ("report.html", "league.md", "league.tex")
    )
    rendered = MarkdownIt().enable("table").render(markdown)
    for html in page.replace("<wbr>", ""), rendered:
        assert "<b>" not in html
        assert (
            html.count(f">{ODD.replace('&', '&amp;').replace('<', '&lt;').replace('>', '&gt;')}<")
            >= 4
        )
    assert r"\input" not in latex
    assert r"x\_1 \& 100\% \textbar{} {*}y{*} \textbackslash{}input\{z\} \$" in latex
    for text in page, markdown, latex:
        assert "2 trials on seed 0" in text
        assert "3 fresh seeds (1 to 3)" in text
    report(league.path, tmp_path / "again.html")
    assert (tmp_path / "again.html").read_text(encoding="utf-8") == page
    assert len(plot_league(load_league(league.path), "plain").get_yticks()) == 4


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1, max_size=12))
@example("_a_b_")
@example("[a](b)")
def test_any_name_survives_a_table_in_markdown(name):
    tokens = (
        MarkdownIt().enable(["table", "strikethrough"]).parse(f"|a|\n|-|\n| {in_markdown(name)} |")
    )
    cell = [each for each in tokens if each.type == "inline"][1]
    assert [(each.type, each.content) for each in cell.children] == [("text", name)]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(league, tmp_path):
    every = in_latex("".join(map(chr, range(32, 127))))
    text = (league.path / "league.tex").read_text(encoding="utf-8")
    document = rf"\documentclass{{article}}\begin{{document}}{every} {text}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout


def test_a_league_that_was_stopped_and_grew_equals_one_played_at_once(ideas):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    worlds = {"plain": world(), "rich": world(capacity=200)}
    at_once = tournament(["ideas:Tip", "equal_share"], "whole", worlds=worlds, **LITTLE)
    with pytest.raises(KeyboardInterrupt):
        tournament("ideas:Tip", "grown", worlds={"plain": world()}, progress=stop, **LITTLE)
    with pytest.raises(FolderError, match="no league yet"):
        load_league("grown")
    Path("ideas.py").unlink()  # the folder has its own copy
    assert len(tournament([], "grown", resume=True, workers=1).table) == 1
    totals = []
    more = {
        "worlds": {"rich": worlds["rich"]},
        "progress": lambda done, total: totals.append(total),
    }
    assert_same_leagues(tournament("equal_share", "grown", resume=True, workers=1, **more), at_once)
    assert set(totals) == {5 + 4 + 4}  # the finished search is not opened again


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trials": 3}, "played with trials = 2"),
        ({"maximise": "welfare"}, "played with maximise = server_utility"),
        ({"mechanisms": {"Gift": "local"}}, "with other code or settings"),
        ({"worlds": {"plain": world(capacity=50)}}, "another world called plain .*capacity"),
        ({"resume": False}, "never overwritten"),
    ],
)
def test_a_stored_league_refuses_what_would_make_it_unfair(league, change, message):
    with pytest.raises(FolderError, match=message):
        tournament(**{"mechanisms": [], "out": league.path, "resume": True} | change)
    assert load_league(league.path).manifest == league.manifest


class Brittle(Mechanism):
    untuned: float = 0

    def post(self, reports, context):
        if context.streams.seed == 2:
            raise ValueError("it broke")
        return {}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0


def test_who_cannot_play_a_world_or_fails_a_scored_run_is_left_out_with_the_reason(tmp_path):
    worlds = {"plain": world(), "money": world(payoff="none") | {"server": {"payoff": "power"}}}
    with pytest.warns(MarketWarning) as caught:
        league = tournament(["realfm", Brittle, "local"], tmp_path, worlds=worlds, **LITTLE)
    for part in (
        "played with server.payoff = 'linear'",
        "its untuned will not be tuned",
        "2 runs of Brittle failed",
    ):
        assert any(part in str(each.message) for each in caught)
    ranked = league.table.groupby("world")["entrant"].agg(set).to_dict()
    assert ranked == {"all worlds": {"local"}, "money": {"local"}, "plain": {"local", "realfm"}}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Left out of money: realfm, because" in page
    assert "Left out of plain: Brittle, because a run failed: it broke" in page
    played = load_run(tmp_path / league.runs.query("world == 'money'")["run"].iloc[0])
    assert played.scenario["server"]["payoff"] == "linear"
    with pytest.warns(MarketWarning, match="no copy of Brittle's code"):
        tournament(Brittle, tmp_path, resume=True, workers=1)


def test_a_stored_entrant_is_never_dropped_and_a_world_that_suits_nobody_is_never_added(tmp_path):
    class Local(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, 0

    league = tournament(Local, tmp_path / "a", worlds=[world()], **LITTLE | {"trials": np.int64(1)})
    with pytest.raises(ScenarioError, match="Local has runs to play.*pass it again"):
        tournament([], tmp_path / "a", worlds={"more": world()}, resume=True)
    assert load_league(tmp_path / "a").manifest == league.manifest
    with pytest.raises(ScenarioError, match="no entrant can play in money"):
        worlds = {"plain": world(), "money": world(payoff="none")}
        tournament("realfm", tmp_path / "b", worlds=worlds, **LITTLE)


def test_changed_data_is_refused_and_lost_copies_are_repaired(ideas):
    def save_data(seed):
        random = np.random.default_rng(seed)
        np.savez("d.npz", x=random.normal(size=(200, 3)), y=random.integers(2, size=200))

    save_data(0)
    training = {"dataset": "d.npz", "model": "logistic", "communication_rounds": 1}
    given = {"worlds": {"own": world(capacity=20) | {"training": training}}, "resume": True}
    first = tournament("ideas:Gift", "out", **given | LITTLE)
    for lost in "world-00", "entrant-00":
        shutil.rmtree(Path("out", lost))
    with pytest.raises(FolderError, match="ideas.py is missing or damaged. To repair it"):
        tournament([], "out", resume=True)
    assert_same_leagues(tournament("ideas:Gift", "out", **given | LITTLE), first)
    save_data(1)
    with pytest.raises(ValueError, match="the world own: training.dataset: is not the one"):
        tournament("local", "out", resume=True)


def test_the_standard_worlds_are_small_and_every_range_is_one_that_its_mechanism_takes():
    worlds = worlds_of([(None, name) for name in STANDARD], seed=0)
    for each in (each.scenario for each in worlds):
        assert (each.size <= 8, each.rounds <= 10, bool(each.training)) == (True, True, True)
    entrants = entrants_of([], with_built_ins=True)
    assert {each.name for each in entrants} == MECHANISMS.keys() - {"contract", "uniform"}
    for entrant in entrants:
        mechanism, ranges = entrant.tuned(*worlds[0].scales)
        corners = Space(
            load_scenario(worlds[0].scenario, {"mechanism": mechanism}), ranges
        ).corners()
        assert len(corners) == (2 if entrant.kind.model_fields else 1)


def test_a_range_of_prices_reaches_the_costs_where_capacities_are_vast():
    def samples(**group):
        return worlds_of([(None, world(cost=[0.01, 0.02, 0.04, 0.1], **group))], 0)[0].scales[1]

    assert [samples(capacity=each) for each in (50, 200, 500, 10**6)] == [200, 600, 1000, 3000]


class Stingy(Mechanism):
    fee: float

    def parameter_ranges(self, worth, samples):
        return {"fee": (1, 2)}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, self.fee


def test_an_entrant_that_its_range_holds_back_is_pointed_out(tmp_path):
    options = LITTLE | {"trials": 10, "fresh_seeds": 2, "maximise": "server_utility"}
    tournament(Stingy, tmp_path, worlds={"w": world()}, **options)
    assert "Stingy was tuned to an edge (fee = 1)" in (tmp_path / "league.md").read_text("utf-8")


@pytest.mark.slow
def test_the_command_plays_a_standard_world_on_a_cluster_with_a_pinned_parameter(cli):
    distributed = pytest.importorskip("distributed")
    counts = "--trials", 2, "--seeds", 1, "--fresh-seeds", 2, "--seed", 5
    entrant = 'cheap={name="posted_price", price=0.01}'
    words = "tournament", entrant, "--only", "--world", "noisy", "--only-worlds", *counts
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, protocol="tcp", **local
    ) as cluster:
        done = cli(*words, "--scheduler", cluster.scheduler_address)
    assert done.exit_code == 0, done.output
    league = load_league("runs/league")
    assert league.entries[["entrant", "trials"]].to_numpy().tolist() == [["cheap", 1]]
    played = load_run(league.path / league.runs["run"][0])
    assert (played.scenario["seed"], played.result()["price"]) == (6, 0.01)
    assert f"{league.table['accuracy'][0]:.3f}" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["posted_prize"], "did you mean 'posted_price'?"),
        (["contract"], "buys updates"),
        (["ideas:Nothing"], "has nothing called Nothing"),
        (['{name="posted_price", price=-1}', "--only"], "can play in no world: price"),
        (["--only"], "name at least one mechanism"),
        (["--only-worlds"], "name at least one world"),
        (["--world", "quickstart"], "an event at round 16 changes mechanism"),
        (["--world", "nowhere.toml"], "there is no such file"),
        (["local", "--only", "--maximise", "welfar"], "did you mean 'welfare'?"),
        (["local"] * 16, "up to 25 entrants"),
        (["--trials", "0"], "trials must be a whole number"),
    ],
)
def test_bad_input_is_named_before_any_work(cli, ideas, words, message):
    done = cli("tournament", *words)
    assert (done.exit_code, Path("runs").exists()) == (2, False)
    assert message in done.stderr
