"""The page that Solara serves. FEDMARKET_SCENARIO names the scenario to start with."""

# Solara re-exports its public names without listing them.
# pyright: reportPrivateImportUsage=false

import os
from collections.abc import Callable
from typing import Any

import solara
from mesa.visualization import SolaraViz
from mesa.visualization.utils import force_update, update_counter

from ...agents.mechanisms import MECHANISMS
from ...analysis.plots.overview import plot_overview
from ..presets import presets
from .figures import plot_prospects
from .live import LiveMarket

FIRST = os.environ.get("FEDMARKET_SCENARIO", "quickstart")
_COST_FACTORS = [0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0]


@solara.component
def Controls(market: LiveMarket) -> None:
    """The settings that can change between rounds."""
    update_counter.get()
    error = solara.use_reactive("")

    def doing(action: Callable[[Any], None]) -> Callable[[Any], None]:
        def act(value: Any) -> None:
            try:
                action(value)
                error.value = ""
            except ValueError as problem:
                error.value = str(problem)
            force_update()

        return act

    now = market.next_mechanism
    fitting = [
        name for name, kind in MECHANISMS.items() if kind.buys == market.settings.mechanism.buys
    ]
    with solara.Card("From the next round", margin=0):
        names = list(dict.fromkeys([*fitting, str(now["name"])]))
        solara.Select("Mechanism", names, str(now["name"]), doing(market.set_mechanism))
        margin = now.get("profit_margin", 1.0)
        set_margin = doing(lambda value: market.change({"mechanism.profit_margin": value}))
        solara.SliderFloat(
            f"Margin {margin:.2f}",
            margin,
            0.05,
            1,
            0.05,
            set_margin,
            disabled="profit_margin" not in now,
        )
        solara.Select(
            "Costs, times those at the start",
            _COST_FACTORS,
            market.knobs["costs"],
            doing(market.set_costs),
        )
        riders = round(100 * market.knobs["riders"])
        solara.SliderInt(
            f"Free-riders {riders}%",
            riders,
            0,
            100,
            5,
            doing(lambda value: market.set_riders(value / 100)),
        )
        if error.value:
            solara.Text(error.value, style="color: #b00020")
        solara.FileDownload(
            lambda: market.planned().to_toml(), "scenario.toml", "Download the scenario"
        )


@solara.component
def OneDevice(market: LiveMarket) -> None:
    """A device's utility against its contribution."""
    update_counter.get()
    number = solara.use_reactive(0)
    with solara.Card("Why a device chose as it did", margin=0):
        solara.InputInt("Device", number, continuous_update=True)
        if not (record := market.core.latest):
            solara.Text("Play a round first.")
        elif (number.value or 0) not in (devices := record.game.truth.device):
            solara.Text(
                f"There is no such device. The numbers run from {devices[0]} to {devices[-1]}."
            )
        else:
            row = int(devices.searchsorted(number.value or 0))
            group, strategy = (record.agents[key][row].as_py() for key in ("group", "strategy"))
            solara.Text(
                f"{group}, {strategy}: gave {record.collected[row]:.4g}, "
                f"with regret {record.regret[row]:.3g}."
            )
            solara.FigureMatplotlib(plot_prospects(market, row), format="png", dpi=110)


@solara.component
def Board(market: LiveMarket) -> None:
    """Everything beside Mesa's own controls."""
    update_counter.get()
    with solara.Column(style="min-width: min(1020px, calc(100vw - 460px))"):
        if market.history:
            row = market.history[-1]
            solara.Text(
                f"Round {row['round']}, {row['mechanism']}: accuracy {row['accuracy']:.3f}, "
                f"contributions {row['total_contribution']:,.0f}, "
                f"free-riders {row['free_rider_share']:.0%}",
                style="font-size: 1.2rem",
            )
            figure = plot_overview(market.so_far())
            figure.set_size_inches(10, 4.4)
            solara.FigureMatplotlib(figure, format="png", dpi=100)
        else:
            solara.Text(
                "Press Step or ▶ to play. To start another preset, pick it and press Reset."
            )
        with solara.Columns([2, 3]):
            Controls(market)
            OneDevice(market)


@solara.component
def Page() -> None:
    """Each browser tab plays a market of its own."""
    market = solara.use_memo(lambda: LiveMarket(FIRST), [])
    choices = list(dict.fromkeys([FIRST, *presets()]))
    preset = {"type": "Select", "label": "Preset (then Reset)", "value": FIRST, "values": choices}
    # The board is one tall page, not a grid of tiles of a fixed height under tabs.
    solara.Style(
        ".vue-grid-item, .vue-grid-layout "
        "{ height: auto !important; position: static !important; "
        "overflow: visible !important } .vue-resizable-handle, .v-tabs { display: none }"
    )
    SolaraViz(market, components=[(Board, 0)], model_params={"preset": preset}, name="fedmarket")  # pyright: ignore[reportArgumentType]
