"""What the report says, and how it looks in a real browser where there is one."""

import base64
import html
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from fedmarket import analysis
from fedmarket.agents import Mechanism
from fedmarket.analysis.metrics.words import amount
from fedmarket.sim import load_scenario, report, run, sweep
from markets import fonts_of, four, stop_after

pytestmark = pytest.mark.filterwarnings("ignore::fedmarket.sim.MarketWarning")
HOSTILE = "<script>document.title='run'</script><b>x"
FOREIGN = ["東京大学病院", "서울 병원", "दिल्ली अस्पताल", "A name that goes on and on " * 6]


@pytest.fixture
def read(tmp_path):
    """Reports on some results, and returns the page's text and that of its plots."""

    def texts(*results, **aim):
        report(results, tmp_path / "page.html", **aim)
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        images = [base64.b64decode(it).decode() for it in re.findall(r'base64,([^"]+)', page)]
        in_plots = re.findall(r">([^<]+)</text>", "".join(images))
        page = page.replace("<wbr>", "")
        return html.unescape(re.sub(r"\s*(<[^>]+>\s*)+", " ", page)), in_plots

    return texts


def test_a_sweeps_page_names_the_best_cell_and_what_is_missing(read, tmp_path):
    cells = [{"name": each, "mechanism": each} for each in ("equal_share", "realfm")]
    cells.append({"name": "dead", "mechanism": "equal_share", "devices.all.payoff": "none"})
    scenario = four(rounds=3, overrides={"devices.all.capacity": 500})
    scenario = load_scenario(scenario, {"events": [{"round": 9, "mechanism": "local"}]})
    results = sweep(scenario, tmp_path / "s", cells=cells, seeds=2, workers=1)
    text, _ = read(results)
    assert "The highest welfare: realfm" in text
    assert "On the same 2 seeds it beats the next, equal_share" in text
    assert "Some runs collapsed, and made no model: dead" in text
    assert "Warning: the event at round 9 comes after" in text
    text, _ = read(results, minimise="total_contribution", subject_to="accuracy>0.5")
    assert "The lowest total contribution, subject to accuracy > 0.5: equal_share" in text
    assert "dead breaks accuracy > 0.5" in text


def test_one_seed_does_not_look_certain(read, tmp_path):
    vary = {"mechanism.profit_margin": [0.5, 1]}
    text, _ = read(sweep(four(rounds=2), tmp_path / "s", vary=vary, workers=1))
    assert "One seed cannot tell that from luck" in text
    assert "±" not in text


def test_a_sampled_log_is_not_drawn_as_the_market(read):
    many = {"all": {"count": 300, "cost": 1e-4, "capacity": 50}}
    result = run(four("local", devices=many, rounds=4, log={"devices": 20, "every": 2}))
    text, plots = read(result)
    assert "only a sample of 20 of the 300 devices, and one round in 2" in text
    assert "There is no Lorenz curve" in text
    assert any("a sample of 20 of the 300" in each for each in plots)
    heat = analysis.plot_heat_map(result).collections[0].get_array()
    assert heat.shape == (20, 2)
    assert not np.ma.is_masked(heat)


def test_updates_are_kept_apart_from_samples_and_unfinished_runs_from_finished(read, tmp_path):
    stop_after(four(), tmp_path / "stopped", 3)
    buyer = {"devices": {"all": {"count": 2, "cost": 1, "payoff": "none"}}, "mechanism": "contract"}
    bought = run(buyer | {"rounds": 2})
    text, plots = read(bought, run(four(rounds=2)), tmp_path / "stopped", audit=False)
    cost, paid = (amount(bought.result()[each]) for each in ("server_cost", "payments"))
    assert re.search(
        rf"server cost payments device utility run 1 [^r]*round 2 [^r]* {cost} {paid} ", text
    )
    assert f"-{paid}" not in text
    assert "figures from two tables cannot be compared" in text
    assert "stopped is left out. This run was interrupted" in text
    assert {"local updates given", "samples given", "model error"} <= set(plots)
    assert "accuracy stayed at 0.000" not in text


def test_a_crash_is_called_a_failure(read, tmp_path):
    def crash(row):
        if row["round"] == 2:
            raise RuntimeError("out of luck")

    with pytest.raises(RuntimeError):
        run(four(), tmp_path / "r", progress=crash)
    assert re.search("This run failed after 2 of .* out of luck", read(tmp_path / "r")[0])


def test_a_collapsed_market_is_not_called_equal(read):
    result = run(four("equal_share", overrides={"devices.all.payoff": "none"}, rounds=2))
    text, plots = read(result)
    assert "What to keep in mind The market collapsed" in text
    assert "there is no contribution to share" in plots
    assert analysis.gini(result)["gini"].isna().all()


def test_swings_and_every_stretch_are_told(read):
    twins = {"devices.all.cost": 1e-4, "dynamics.order": "simultaneous"}
    story = analysis.summary(run(four("equal_share", overrides=twins)))[0]
    assert "accuracy swung between 0.000 and 0.904" in story
    events = [{"round": n, "mechanism": {"profit_margin": 1 - n / 100}} for n in range(2, 16)]
    result = run(four(events=events, rounds=15))
    assert analysis.by_stretch(result)["first"].tolist() == list(range(1, 16))
    text = read(result, audit=False)[0]
    assert len(re.findall(r"round \d+ realfm", text)) == 15
    assert "The report" not in text


def test_names_are_used_and_stay_readable(read):
    names = {"devices.all.attributes.name": FOREIGN, "devices.all.strategy": "fixed"}
    text, plots = read(run(four("equal_share", overrides=names, rounds=2)))
    assert re.search(r"most for [^;(]+ \(device \d\)", text)
    assert set(FOREIGN[:3]) <= set(plots)
    assert max(map(len, plots)) < 70


def test_axes_have_no_offsets_and_intervals_stay_possible(tmp_path):
    result = run(four(rounds=3))
    result.rounds["accuracy"] = 0.95 + 1e-7 * np.arange(3)
    axes = analysis.plot_rounds(result, "accuracy")
    axes.figure.canvas.draw()
    assert axes.yaxis.get_offset_text().get_text() == ""
    assert len({each.get_text() for each in axes.get_yticklabels()}) > 2

    results = sweep(four(rounds=1), tmp_path / "s", seeds=2, workers=1)
    table = results.finished.assign(free_rider_share=[0.0, 0.25])
    low, high = analysis.plot_comparison(table, "free_rider_share").get_xlim()
    assert -0.1 < low < high < 1.1


def test_the_page_stands_alone_prints_whole_and_fits_a_phone(cli, page):
    groups = {name: {"count": 1, "cost": 1e-3} for name in (HOSTILE, "x" * 150)}
    scenario = load_scenario(four("equal_share", rounds=4), {"devices": groups})
    run(scenario, "one")
    run(four(rounds=4), "two")
    sweep(scenario, "many", cells=[{"name": HOSTILE}, {"mechanism": "realfm"}], seeds=2, workers=1)
    assert cli("report", "one", "two", "many", "--out", "elsewhere/r.html").exit_code == 0
    page.goto(Path("elsewhere/r.html").absolute().as_uri())
    assert page.locator("script, b").count() == 0
    widths = page.eval_on_selector_all("img", "images => images.map(each => each.naturalWidth)")
    assert len(widths) > 20
    assert min(widths) > 0
    for width in 1366, 800, 390:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.emulate_media(media="print")
    printed = page.locator("body").inner_text()
    wanted = ["side by side", "4 of 4 runs finished", "Is it truthful?", "a_opt = 0.95", HOSTILE]
    assert [each for each in wanted if each not in printed] == []


def test_a_report_needs_results_an_html_name_and_a_sweep_to_rank(cli):
    run(four(rounds=1), "one")
    assert "must end in .html" in cli("report", "one", "--out", "one/manifest.json").stderr
    assert "no manifest.json" in cli("report", "nothing").stderr
    assert "sweep" in cli("report", "one", "--maximise", "welfare").stderr
    assert cli("report", "one").exit_code == 0
    assert "What happened" in Path("one/report.html").read_text(encoding="utf-8")


def test_progress_runs_once_over_all_the_audits(tmp_path):
    told = []
    results = [run(four(name, rounds=2)) for name in ("realfm", "equal_share")]
    report(results, tmp_path / "r.html", progress=lambda done, total: told.append(done / total))
    assert told == sorted(told)
    assert (told[0] < 0.5, told[-1]) == (True, 1)


class Brittle(Mechanism):
    """It fails only when a cost is misreported."""

    fails: bool = False

    def rule(self, terms, own, contribution, totals, accuracy):
        if self.fails and own.cost.max() > 2e-4:
            raise RuntimeError("too dear")
        return accuracy, 0


def test_an_audit_that_fails_costs_only_its_own_answers(read):
    results = [run(four(Brittle(fails=each), rounds=1)) for each in (True, False)]
    text, _ = read(*results)
    assert text.count("It could not be audited: RuntimeError('too dear')") == 1
    assert text.count("Is it truthful?") == 1
    assert "Audit" not in read(*results, audit=False)[0]


def test_the_table_of_devices_says_when_each_was_there_and_what_it_played(read):
    mixed = {"devices.all.strategy": ["fixed", "best_response"] * 2}
    keys = {"turnover": {"rate": 0.2}, "imitation": {"rate": 1, "mutation": 0.3}}
    result = run(four("equal_share", overrides=mixed, **keys))
    text, _ = read(result, audit=False)
    late = result.agents.query("round > 15").groupby("device")
    for number, own in late:
        first, last = result.agents.query(f"device == {number}")["round"].agg(["min", "max"])
        stay = f"round {first}" if first == last else f"rounds {first} to {last}"
        assert f" {number} {stay}{', then left' * int(last < 20)} {own['strategy'].iloc[0]}" in text
    assert re.search("fixed, then best_response|best_response, then fixed", text)


def test_on_a_phone_a_long_name_wraps_and_its_figures_show(page, tmp_path):
    cells = [{"name": "a_name_with_no_space_" * 5}, {"name": "b", "mechanism": "equal_share"}]
    results = sweep(four(rounds=1), tmp_path / "s", cells=cells, seeds=2, workers=1)
    report(results, tmp_path / "r.html", audit=False)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "r.html").as_uri())
    welfare = page.locator("tr", has_text="best").locator("td.number").first
    assert welfare.inner_text().split()[0] == amount(results.summary["welfare"].max())
    box = welfare.bounding_box()
    assert box["x"] + box["width"] <= 390


def test_a_name_in_another_script_is_drawn_in_an_installed_font(page, japanese_font, tmp_path):
    """The browser is asked which font drew the letters. Boxes for missing ones would not do."""
    name = FOREIGN[0]
    result = run(four(devices={name: {"count": 2, "cost": 1e-3}, "b": {"count": 1, "cost": 1e-4}}))
    report(result, tmp_path / "r.html", audit=False)
    page.goto((tmp_path / "r.html").as_uri())
    row = page.locator("tr", has_text=name).first
    assert amount(result.agents["contribution"].iloc[-3]) in row.inner_text().split()
    assert fonts_of(page, row.get_by_text(name)) <= japanese_font

    image = page.get_by_alt_text("What each group gives.").get_attribute("src")
    (tmp_path / "plot.svg").write_bytes(base64.b64decode(image.partition(",")[2]))
    page.goto((tmp_path / "plot.svg").as_uri())
    label, whole = page.get_by_text(name), page.locator("svg").bounding_box()
    assert fonts_of(page, label) <= japanese_font
    assert 0 < label.bounding_box()["x"] < whole["width"] - label.bounding_box()["width"]

    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each letter that it cannot draw
        analysis.plot_contributions(result).figure.savefig(tmp_path / "plot.png")
