"""Mesa's tools make models without telling them why, so we look at who is calling."""

import inspect
from typing import Any


def batch_run_arguments() -> dict[str, Any] | None:
    """The `iteration` and the `kwargs`, if `mesa.batch_run` is making a model."""
    return _variables_of("mesa.batchrunner", "_model_run_func")


def reset_arguments() -> tuple[Any, dict[str, Any]] | None:
    """The old model and the page's parameters, if SolaraViz's Reset is making a model."""
    found = _variables_of("mesa.visualization.solara_viz", "do_reset")
    return None if found is None else (found["model"].value, found["model_parameters"].value)


def _variables_of(module: str, function: str) -> dict[str, Any] | None:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == function and frame.f_globals["__name__"] == module:
            return dict(frame.f_locals)
    return None
