"""The dashboard, in a real browser where there is one."""

import random
import re
import socket
import subprocess
import sys

import pytest
from fedmarket.sim import load_scenario
from markets import wait_for

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = "<b>{{ 1 + 1 }}</b>"
SCENARIO = f"""
rounds = 400
mechanism = "realfm"
curve = {{ form = "sqrt", a_opt = 0.95, k = 1 }}

[devices.all]
count = 4
cost = 1e-4
capacity = 900
local_steps = 2  # which does nothing on a curve, so there is a warning to show
attributes.name = ["{HOSTILE}", "B", "C", "D"]

[[events]]
round = 300
mechanism = "local"
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    pytest.importorskip("solara")
    scenario = tmp_path_factory.mktemp("dashboard") / "s.toml"
    scenario.write_text(SCENARIO)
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
        self.page.get_by_role("button", name=name).click()

    def pick(self, label, value):
        self.page.locator(".v-select", has_text=re.compile(f"^{label}")).click()
        menu = self.page.locator(".menuable__content__active")
        menu.get_by_role("option", name=value, exact=True).click()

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
        return load_scenario(file)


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

        plots = [each.bounding_box() for each in page.locator(".tile img").all()]
        controls = page.locator(".controls").bounding_box()
        assert len(plots) == 5
        for box in plots:
            assert 340 <= box["width"] <= width - box["x"]
            is_beside = box["x"] >= controls["x"] + controls["width"]
            assert is_beside or box["y"] + box["height"] <= controls["y"]
        assert page.locator(".dashboard").evaluate("it => it.scrollWidth") <= width
    assert user.downloads(tmp_path / "s.toml").at(2).mechanism.profit_margin == 0.5
    user.sees(f"{HOSTILE} (device 0)")
    user.sees("local_steps has no effect")


def test_a_refusal_can_be_read_in_the_dark_and_is_not_left_showing(user, page):
    page.locator(".top .v-btn--icon").click()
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
    user.sees("There are none")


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
    played = int(page.locator(".status").inner_text().split()[0])
    assert len(user.downloads(tmp_path / "s.toml").events) > 3

    user.type("Last round", str(played + 2))
    user.sees(f"of {played + 2} rounds")
    user.press("Play")
    user.sees(f"{played + 2} of {played + 2} rounds. Raise")
    assert page.get_by_role("button", name="Play").is_disabled()
    assert page.locator(".failure").count() == 0


def test_without_the_extra_the_command_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "solara", None)
    result = cli("dashboard")
    assert (result.exit_code, '".[dashboard]"' in result.stderr) == (2, True)
