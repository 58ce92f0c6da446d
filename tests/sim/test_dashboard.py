"""The dashboard, in a real browser where there is one."""

import random
import re
import socket
import subprocess
import sys
import zipfile

import pytest
from fedmarket import analysis
from fedmarket.analysis.findings.of_runs import drawings_of
from fedmarket.sim import audit, load_scenario, run
from markets import fonts_of, wait_for

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = "<b>{{ 1 + 1 }}</b>"
JAPANESE = "東京大学病院"
SLOW = """
import time
from fedmarket.agents import Mechanism

class Endless(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        time.sleep(5)
        return accuracy, 0
"""
SCENARIO = f"""
rounds = 400
mechanism = "realfm"
curve = {{ form = "sqrt", a_opt = 0.95, k = 1 }}

[devices.all]
count = 4
cost = 1e-4
capacity = 900
local_steps = 2  # which does nothing on a curve, so there is a warning to show
attributes.name = ["{HOSTILE}", "{JAPANESE}", "C", "D"]

[[events]]
round = 300
mechanism = "local"

[[events]]
round = 390
mechanism = "slow:Endless"
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    pytest.importorskip("solara")
    scenario = tmp_path_factory.mktemp("dashboard") / "s.toml"
    scenario.write_text(SCENARIO, encoding="utf-8")
    scenario.with_name("slow.py").write_text(SLOW)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "fedmarket.sim", "dashboard", scenario, "--port", str(port)]
    with subprocess.Popen(command) as server:
        try:
            wait_for(listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


class User:
    def __init__(self, page):
        self.page = page

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def pick(self, label, value):
        self.page.locator(".v-select", has_text=re.compile(f"^{label}")).click()
        menu = self.page.locator(".menuable__content__active")
        option = menu.get_by_role("option", name=value, exact=True)
        menu.hover()
        while not option.count():  # a long list is made as it scrolls
            self.page.mouse.wheel(0, 400)
        option.click()

    def type(self, label, text):
        self.page.get_by_label(label).fill(text)
        self.page.keyboard.press("Enter")

    def drag(self, label, part):
        slider = self.page.locator(".slider", has_text=label)
        slider.locator(".v-slider__thumb").hover(force=True)
        track = slider.locator(".v-slider__track-container").bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(track["x"] + part * track["width"], track["y"], steps=8)
        self.page.mouse.up()

    def sees(self, text):
        self.page.get_by_text(text).first.wait_for()

    def downloads(self, file):
        with self.page.expect_download() as download:
            self.press("Download the scenario")
        download.value.save_as(file)
        if zipfile.is_zipfile(file):
            zipfile.ZipFile(file).extractall(file.parent)
            return load_scenario(file.with_name("scenario.toml"))
        return load_scenario(file)

    def sees_the_log(self, rounds, folder):
        """The page must tell and draw what a run of its downloaded scenario does."""
        expect(self.page.locator(".headline")).to_contain_text(f"Round {rounds},", timeout=90_000)
        logged = run(load_scenario(self.downloads(folder / "s.toml"), {"rounds": rounds}))
        lines = self.page.locator(".part", has_text="What happened").locator(".line")
        expect(lines).to_have_text([" ".join(it.split()) for it in analysis.summary(logged)])
        plots = self.page.locator(".part:not(.close-up) .tile")
        expect(plots).to_have_text([each.caption for each in drawings_of(logged)])
        return logged


@pytest.fixture
def user(page, address):
    page.goto(address)
    user = User(page)
    user.sees("0 of 400 rounds")
    return user


def test_sliders_drag_and_the_board_fits_every_width(user, page, tmp_path):
    for number, width in enumerate((1366, 800, 390), 1):
        page.set_viewport_size({"width": width, "height": 900})
        user.drag("give nothing", number / 4)
        user.sees(f"give nothing: {25 * number}%")
        user.drag("profit_margin", (9 + 20 * number) / 99)
        user.sees(f"profit_margin: 0.{1 + 2 * number}")
        user.press("Step")
        user.sees(f"Round {number}, realfm")
        page.locator(".close-up img").wait_for()

        plots = [each.bounding_box() for each in page.locator(".tile img").all()]
        controls = page.locator(".controls").bounding_box()
        assert len(plots) > 5
        for box in plots:
            assert 340 <= box["width"] <= width - box["x"]
            is_beside = box["x"] >= controls["x"] + controls["width"]
            assert is_beside or box["y"] + box["height"] <= controls["y"]
        assert page.locator(".dashboard").evaluate("it => it.scrollWidth") <= width
    assert user.downloads(tmp_path / "s.toml").at(2).mechanism.profit_margin == 0.5
    user.sees(f"{HOSTILE} (device 0)")
    user.sees("local_steps has no effect")


def test_a_refusal_can_be_read_in_the_dark_and_is_not_left_showing(user, page):
    user.press("Theme")
    page.locator(".v-application.theme--dark").first.wait_for()
    user.type("epsilon", "-1")
    user.sees("epsilon: must be greater than 0")
    expect(page.get_by_label("epsilon")).to_have_value("1e-09")
    user.drag("give nothing", 0.5)
    user.pick("Mechanism", "auction")
    user.sees("makes no sense under auction")
    page.locator(".v-select", has_text="Mechanism").get_by_text("realfm").wait_for()
    colours = page.locator(".failure").evaluate(
        "it => [getComputedStyle(it).color, getComputedStyle(it).backgroundColor]"
    )
    text, ground = (sum(map(int, re.findall(r"\d+", each)[:3])) for each in colours)
    assert abs(text - ground) > 500

    user.pick("Mechanism", "equal_share")
    user.sees("This will override your choice")
    user.press("Cancel")
    page.get_by_text("Round 300").wait_for(state="detached")
    page.locator(".v-select", has_text="Mechanism").get_by_text("equal_share").wait_for()


def test_changes_at_random_moments_never_stop_play_and_the_last_round_does(user, page, tmp_path):
    luck = random.Random(0)
    user.pick("Scenario", "penalty")
    user.press("Start anew")
    user.sees("penalty: no round")
    expect(page.get_by_label("Last round")).not_to_have_value("400")  # The controls come last.
    user.type("Last round", "1000")
    user.sees("0 of 1000 rounds")
    user.press("Play")
    for factor in ["0.5", "2", "0.75", "1.5"] * 6:
        page.wait_for_timeout(luck.uniform(0, 300))
        user.pick("Costs", factor)
    user.press("Pause")
    page.get_by_role("button", name="Play").wait_for()
    expect(page.get_by_role("button", name="Stop")).to_be_disabled(timeout=90_000)
    played = int(page.locator(".status").inner_text().split()[0])
    assert len(user.downloads(tmp_path / "s.toml").events) > 3

    user.type("Last round", str(played + 2))
    user.sees(f"of {played + 2} rounds")
    user.press("Play")
    user.sees(f"{played + 2} of {played + 2} rounds. Raise")
    assert page.get_by_role("button", name="Play").is_disabled()
    assert page.locator(".failure").count() == 0


def test_a_slow_round_can_be_stopped_and_another_tab_says_that_it_waits(
    user, page, address, tmp_path
):
    user.press("Step")
    user.sees("Round 1, realfm")
    user.pick("Mechanism", "slow:Endless")
    user.press("Step")
    user.sees("Playing round 2")

    other = User(page.context.new_page())
    other.page.goto(address)
    other.sees("Waiting for another tab")
    page.bring_to_front()
    user.press("Stop")
    other.sees("0 of 400 rounds")
    user.pick("Mechanism", "penalty")
    user.press("Step")
    assert user.sees_the_log(2, tmp_path).rounds["mechanism"].tolist() == ["realfm", "penalty"]
    other.sees("no round has been played yet")


def test_a_market_outlives_a_lost_connection_and_a_reload(page, address, tmp_path):
    lines, is_down = [], False

    def connect(socket):
        if is_down:
            socket.close(code=1011)
        else:
            lines.append((socket, socket.connect_to_server()))

    page.route_web_socket(re.compile(r"^ws://127\.0\.0\.1:"), connect)
    page.goto(address)
    user = User(page)
    user.sees("0 of 400 rounds")
    user.type("Last round", "40")
    user.sees("0 of 40 rounds")
    user.press("Play")
    page.get_by_role("button", name="Pause").wait_for()
    is_down = True
    for end in lines[-1]:
        end.close(code=1011)
    user.sees("disconnected.")
    is_down = False
    user.sees_the_log(40, tmp_path)
    assert len(lines) > 1
    page.reload()
    user.sees_the_log(40, tmp_path)


def test_servers_have_controls_plots_and_an_audit(user, page, tmp_path):
    user.pick("Scenario", "two_pots")
    user.press("Start anew")
    user.sees("0 of 12 rounds")
    user.type("south: pot", "9")
    user.press("Step")
    logged = user.sees_the_log(1, tmp_path)
    assert logged.servers["pot"].tolist() == [16, 9]
    page.reload()
    expect(page.locator(".restart .v-select")).to_contain_text("two_pots", timeout=90_000)
    user.press("Look for exploits")
    answers = [short for _, short, _ in audit(logged).answers()]
    expect(page.locator(".audit .answer")).to_have_text(answers, timeout=90_000)


def test_a_name_in_another_script_is_drawn_in_an_installed_font(user, page, japanese_font):
    user.press("Step")
    cell = page.locator("td", has_text=JAPANESE).first
    cell.scroll_into_view_if_needed()
    assert fonts_of(page, cell) <= japanese_font
    assert page.locator("td", has_text=HOSTILE).count() > page.locator(".board b").count() == 0


def test_without_the_extra_the_command_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "solara", None)
    result = cli("dashboard")
    assert (result.exit_code, '".[dashboard]"' in result.stderr) == (2, True)
