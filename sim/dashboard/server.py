"""Serving the dashboard to this machine only."""

import importlib.util
import os
import socket
import warnings
from collections.abc import Callable

from ..engine.lifecycle import check_start
from ..scenario.loading import load_scenario

_HOST = "127.0.0.1"


def serve(scenario: str, port: int, announce: Callable[[str], None]) -> None:
    """Run until interrupted. `announce` gets the line that tells the address."""
    if not importlib.util.find_spec("solara"):
        raise ValueError(
            'the dashboard needs an extra; from the checkout, run: pip install ".[dashboard]"'
        )
    check_start(load_scenario(scenario))
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise ValueError(
            f"port {port} cannot be used ({error.strerror}); try another --port"
        ) from None
    os.environ.update(
        FEDMARKET_SCENARIO=scenario,
        SOLARA_APP="fedmarket.sim.dashboard.page",
        SOLARA_MODE="production",
        SOLARA_THEME_SHOW_BANNER="false",
        SOLARA_TELEMETRY_MIXPANEL_ENABLE="false",
        MPLBACKEND="agg",
    )
    warnings.simplefilter("ignore", UserWarning)  # Solara's advice is for web developers
    import uvicorn

    announce(f"The dashboard is starting at http://{_HOST}:{port}. Ctrl-C ends it.")
    try:
        uvicorn.run("solara.server.starlette:app", host=_HOST, port=port, log_level="warning")
    except KeyboardInterrupt:
        return
