"""The page that Solara serves. FEDMARKET_SCENARIO names the scenario to start with."""

# Solara re-exports its public names without listing them.
# pyright: reportPrivateImportUsage=false

import os
from collections.abc import Callable
from pathlib import Path

import solara
from solara.lab import ThemeToggle

from ...analysis.report.html import TABLE_STYLE, Block, Picture, render_part
from ..presets import presets
from .close_up import CloseUp
from .controls import Controls, Download, Events
from .player import Player, View
from .tabs import Tabs

FIRST = os.environ.get("FEDMARKET_SCENARIO", "quickstart")
_TABS = Tabs(FIRST)
_STYLE = "".join(
    each.read_text(encoding="utf-8") for each in (TABLE_STYLE, Path(__file__).with_name("page.css"))
)


@solara.component_vue("ticker.vue")
def Ticker(event_tick: Callable[[str], None]) -> None:
    """The browser calls this several times a second, with its tab's token."""


@solara.component
def Page() -> None:
    """Each browser tab plays a market of its own."""
    token, set_token = solara.use_state("")
    player = solara.use_memo(lambda: _TABS.open(token) if token else None, [token])
    solara.use_effect(lambda: (lambda: _TABS.leave(token)) if token else None, [token])
    view, show = solara.use_state(View())

    def tick(sent: str) -> None:
        set_token(sent)
        if player:
            show(player.view)

    with solara.Div(classes=["dashboard"]):
        solara.Title("fedmarket")
        solara.Style(_STYLE)
        Ticker(event_tick=tick)
        if player:
            TopBar(player, view)
            with solara.Div(classes=["board"]):
                Board(player, view)
        if player and view.setup:
            with solara.Div(classes=["controls"]):
                Controls(player, view.setup, view.resets)
                Events(player, view.setup)
                Download(player, view.setup)


@solara.component
def TopBar(player: Player, view: View) -> None:
    """Playing, starting anew, and what went wrong. It stays in sight."""
    chosen = solara.use_reactive(view.scenario or FIRST)
    is_over = not view.setup or view.setup.is_over
    with solara.Div(classes=["top"]):
        solara.Button(
            "Pause" if view.is_playing else "Play",
            lambda: player.play(not view.is_playing),
            color="primary",
            disabled=is_over,
        )
        solara.Button("Step", player.step, disabled=is_over or view.is_playing)
        solara.Button("Stop", player.stop, disabled=not (view.busy_with or view.is_playing))
        solara.Text(_status(view), classes=["status"])
        with solara.Div(classes=["restart"]):
            solara.Select("Scenario", list(dict.fromkeys([FIRST, *presets()])), chosen, dense=True)
            solara.Button("Start anew", lambda: player.start(chosen.value))
            with solara.v.Html(tag="label", class_="theme"):
                ThemeToggle(enable_auto=False)
                solara.Text("Theme")
        if view.error:
            solara.Text(f"Error: {view.error}", classes=["failure"])


@solara.component
def Board(player: Player, view: View) -> None:
    """What has happened: a report's parts, a close-up, and an audit if the user asks for one."""
    if view.history:
        solara.Text(view.history.headline, classes=["headline"])
    for warning in view.warnings:
        solara.Text(f"Warning: {warning}.", classes=["caution"])
    blocks = view.history.blocks if view.history else []
    for block in (each for each in blocks if each.lines or each.figures):
        Part(block).key(block.heading)
    if view.close_up:
        OneDevice(player, view.close_up)
        with solara.Div(classes=["part", "audited"]):
            solara.Text(view.audit.title if view.audit else "Audit", classes=["heading"])
            if view.audit:
                solara.HTML(unsafe_innerHTML=render_part("answers", view.audit))
            else:
                solara.Button("Look for exploits", player.audit, disabled=view.is_playing)
    for block in (each for each in blocks if each.tables):
        Part(block).key(block.heading)


@solara.component
def Part(block: Block) -> None:
    """One part of a report. Its tables come from the report's template, which escapes them."""
    with solara.Div(classes=["part"]):
        if not block.figures:
            solara.Text(block.heading, classes=["heading"])
        for line in block.lines:
            solara.Text(line, classes=["line"])
        for table in block.tables:
            solara.HTML(unsafe_innerHTML=render_part("grid", table))
        if block.note:
            solara.Text(block.note, classes=["note"])
        with solara.Div(classes=["tiles"]):
            for picture in block.figures:
                Tile(picture).key(picture.caption)


@solara.component
def Tile(picture: Picture) -> None:
    """A plot, under its caption."""
    with solara.Div(classes=["tile"]):
        solara.Text(picture.caption)
        solara.HTML("img", attributes={"src": picture.image, "alt": picture.caption})


@solara.component
def OneDevice(player: Player, close_up: CloseUp) -> None:
    """The choice of a device, and what it did."""
    listed = close_up.listed
    with solara.Div(classes=["part", "close-up"]):
        solara.Text("Why a device chose as it did", classes=["heading"])
        with solara.Div(classes=["tiles"]):
            with solara.Div():
                if listed:
                    shown = next((it for it in listed if listed[it] == close_up.number), "")
                    solara.Select("Device", [*listed], shown, lambda it: player.look_at(listed[it]))
                else:
                    solara.InputInt("Device", close_up.number, player.look_at)
                solara.Text(close_up.text)
            if close_up.picture:
                Tile(close_up.picture)


def _status(view: View) -> str:
    busy = view.busy_with and f"{view.busy_with}…"
    if not view.setup:
        return busy
    more = busy or ("Raise the last round to go on." if view.setup.is_over else "")
    return f"{view.setup.played} of {view.setup.scenario.rounds} rounds. {more}"
