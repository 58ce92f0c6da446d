"""The part of the page that changes the market."""

# Solara re-exports its public names without listing them.
# pyright: reportPrivateImportUsage=false

from collections.abc import Callable
from typing import Any

import solara

from ...analysis.metrics.words import percent
from ..scenario.text import parse_value
from .download import download, download_name
from .parameters import STEP, Parameter, as_typed
from .player import Player
from .view import Rules, Setup

_COST_FACTORS = [0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0]


@solara.component
def Controls(player: Player, setup: Setup, resets: int) -> None:
    """The settings that can change between rounds. A new key clears whatever was refused."""
    with solara.Card("From the next round", margin=0).key(f"after {resets} resets"):
        if not setup.is_over:
            for rules in setup.rules:
                Mechanism(player, rules, setup.mechanisms).key(f"server {rules.server}")
            TheDials(player, setup)
        solara.InputInt(
            "Last round",
            setup.scenario.rounds,
            lambda rounds: player.change(lambda market: market.set_rounds(rounds)),
        ).key("last round")


@solara.component
def Mechanism(player: Player, rules: Rules, choices: list[str]) -> None:
    """One server's mechanism, and its parameters."""
    server = rules.server
    solara.Select(
        f"{server}: mechanism" if server else "Mechanism",
        choices,
        rules.mechanism,
        lambda name: player.change(lambda market: market.set_mechanism(name, server)),
    )
    for parameter in rules.parameters:
        OneParameter(player, parameter, server).key(f"{rules.mechanism} {parameter.name}")


@solara.component
def TheDials(player: Player, setup: Setup) -> None:
    """Costs, and free-riders where the mechanism allows them."""
    solara.Select(
        "Costs, times the scenario's",
        _COST_FACTORS,
        setup.dials.costs,
        lambda factor: player.change(lambda market: market.set_dials(costs=factor)),
    )
    if setup.can_ride:
        once = "once " if setup.sets_once else ""
        Slider(
            f"Devices {once}set to give nothing: {percent(setup.dials.riders)}",
            setup.dials.riders,
            (0, 1),
            lambda share: player.change(lambda market: market.set_dials(riders=share)),
        )


@solara.component
def OneParameter(player: Player, parameter: Parameter, server: str) -> None:
    """The control that suits a parameter of a server's mechanism."""
    key, text = parameter.name, as_typed(parameter.value)
    name = f"{server}: {key}" if server else key

    def set_to(value: Any) -> None:
        player.change(lambda market: market.set_parameter(key, parse_value(str(value)), server))

    if parameter.is_picked:
        solara.InputText(name, "the server picks it", disabled=True)
    elif parameter.choices:
        solara.Select(name, list(parameter.choices), text, set_to)
    elif parameter.ends:
        Slider(f"{name}: {text}", parameter.value, parameter.ends, set_to)
    else:
        solara.InputText(name, text, set_to)


@solara.component
def Slider(
    label: str, value: float, ends: tuple[float, float], on_release: Callable[[float], None]
) -> None:
    """Solara's own would ask for a change at every point that a drag passes."""
    thumb = solara.use_reactive(value)
    with solara.Div(classes=["slider"]):
        solara.Text(label)
        slider = solara.v.Slider(
            v_model=thumb.value,
            on_v_model=thumb.set,
            min=ends[0],
            max=ends[1],
            step=STEP,
            thumb_label=True,
            hide_details=True,
        )
    solara.v.use_event(slider, "change", lambda _widget, _event, place: on_release(float(place)))


@solara.component
def Events(player: Player, setup: Setup) -> None:
    """What the scenario will still change by itself."""
    with solara.Card("Coming events", margin=0):
        if not setup.coming:
            solara.Text(f"There are none up to round {setup.scenario.rounds}.")
        for event in setup.coming:
            with solara.Div(classes=["event"]):
                solara.Text(f"Round {event.round}: {event.text}")
                solara.Button(
                    "Cancel",
                    lambda at=event.round: player.change(lambda market: market.cancel(at)),
                    text=True,
                    small=True,
                )
            if event.overrides_user:
                solara.Text("This will override your choice of mechanism.", classes=["caution"])


@solara.component
def Download(player: Player, setup: Setup) -> None:
    """The scenario, with each change as an event."""
    name = solara.use_memo(lambda: download_name(setup.scenario), [id(setup.scenario)])
    # Solara drops a download whose function is replaced, so one function serves throughout.
    latest = solara.use_memo(lambda: lambda: download((player.view.setup or setup).scenario), [])
    solara.FileDownload(latest, name, "Download the scenario")
