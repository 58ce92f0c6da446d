"""The report and the dashboard, in a real browser where there is one."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fedmarket.sim import load_scenario, run, sweep
from fedmarket.sim.dashboard.live import LiveMarket
from markets import four, wait_for

HOSTILE = "<script>document.title='run'</script><b>x"


@pytest.fixture
def page():
    """A browser tab. A request that would leave this machine is stopped, and fails the test."""
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or pytest.skip("needs Chromium")
    )
    outside = []

    def gate(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            route.continue_()
        else:
            outside.append(route.request.url)
            route.abort()

    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=program).new_page(
            viewport={"width": 1500, "height": 1100}
        )
        tab.set_default_timeout(90_000)
        tab.route("**/*", gate)
        yield tab
    assert not outside


def test_the_report_stands_alone_and_names_stay_text(cli, page):
    scenario = load_scenario(
        four("equal_share", rounds=4), {"devices": {HOSTILE: {"count": 1, "cost": 1e-3}}}
    )
    run(scenario, "one")
    run(four(rounds=4), "two")
    sweep(scenario, "many", cells=[{"name": HOSTILE}, {"mechanism": "realfm"}], seeds=2, workers=1)
    assert cli("report", "one", "two", "many", "--out", "elsewhere/r.html").exit_code == 0
    page.goto(Path("elsewhere/r.html").absolute().as_uri())
    text = page.locator("body").text_content()
    for expected in (
        "side by side",
        "free-riding stayed at 80%",
        "4 of 4 runs finished",
        "Is it truthful?",
        "a_opt = 0.95",
        HOSTILE,
    ):
        assert expected in text
    assert page.locator("script, b").count() == 0
    widths = page.eval_on_selector_all("img", "images => images.map(each => each.naturalWidth)")
    assert len(widths) > 20
    assert min(widths) > 0


def test_a_report_needs_results_and_an_html_name(cli):
    run("contract", "one")
    assert "must end in .html" in cli("report", "one", "--out", "one/manifest.json").stderr
    assert "no manifest.json" in cli("report", "nothing").stderr
    assert cli("report", "one").exit_code == 0
    assert "model error stayed at 0.046" in Path("one/report.html").read_text(encoding="utf-8")


def test_live_changes_become_events_that_repeat_what_was_seen():
    market = LiveMarket("quickstart")
    changes = [
        lambda: market.set_mechanism("realfm"),
        lambda: market.change({"mechanism.profit_margin": 0.9}),
        lambda: (market.set_costs(2), market.set_riders(0.25), market.set_mechanism("equal_share")),
        lambda: (market.set_riders(0), market.set_mechanism("auction")),
    ]
    for change in changes:
        change()
        market.step()
    with pytest.raises(ValueError, match="makes no sense under auction"):
        market.set_riders(0.5)
    repeated = run(load_scenario(market.planned().document(), {"rounds": 4})).rounds
    pd.testing.assert_frame_equal(repeated, market.so_far().rounds.fillna(0))
    assert repeated["free_rider_share"][2] >= 0.25


def test_the_dashboard_plays_changes_and_downloads(page, tmp_path):
    pytest.importorskip("solara")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def pick(label, value):
        page.locator(".v-select", has_text=label).click()
        page.get_by_role("option", name=value, exact=True).click()

    def press(name):
        page.locator("button", has_text=name).click()

    with subprocess.Popen(
        [sys.executable, "-m", "fedmarket.sim", "dashboard", "--port", str(port)]
    ) as server:
        try:
            wait_for(listening)
            page.goto(f"http://127.0.0.1:{port}")
            press("Step")
            page.get_by_text("Round 1, equal_share").wait_for()
            page.get_by_text("phones, best_response: gave").wait_for()
            pick("Mechanism", "realfm")
            page.locator(".v-input:not(.v-input--is-disabled)", has_text="Margin").wait_for()
            press("Step")
            page.get_by_text("Round 2, realfm").wait_for()
            with page.expect_download() as download:
                press("Download the scenario")
            download.value.save_as(tmp_path / "s.toml")
            assert load_scenario(tmp_path / "s.toml").at(2).mechanism.profit_margin == 1

            pick("Preset", "penalty")
            press("Reset")
            page.get_by_text("Play a round first").wait_for()
            press("▶")
            page.get_by_text(", penalty: accuracy").wait_for()
            press("❚❚")
            page.get_by_role("button", name="▶").wait_for()
            assert page.get_by_text("Traceback").count() == 0
        finally:
            server.kill()


def test_without_the_extra_the_command_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "solara", None)
    result = cli("dashboard")
    assert (result.exit_code, '".[dashboard]"' in result.stderr) == (2, True)
