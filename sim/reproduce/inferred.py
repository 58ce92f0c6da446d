"""RealFM's incentivised contribution, which its experiments infer from two measured accuracies."""

from pathlib import Path

import numpy as np
import pandas as pd

from ...agents.base import Floats, Numbers
from ...agents.payoffs import Linear, Payoffs, Power
from ..scenario.distributions import SPANS, Span
from ..scenario.tables.reader import Expected, read_sheet
from ..scenario.tables.sheet import key_for

_EPSILON = 1e-9
_ACCURACY = Span(0, 1)
_NUMBERS = {
    "devices": Span(1, whole=True),
    "payoff_scale": Span(0, above=True),
    "cost": SPANS["cost"],
    "local_optimum": Span(0, whole=True),
    "accuracy_alone": _ACCURACY,
    "accuracy_together": _ACCURACY,
}
_COLUMNS = ("dataset", "payoff", *_NUMBERS)


def payoffs_of(devices: pd.DataFrame) -> Payoffs:
    """φ for rows with a `payoff` and a `payoff_scale`."""
    kind = (devices["payoff"] == "power").to_numpy().astype(np.int64)
    return Payoffs((Linear(), Power()), kind, devices["payoff_scale"].to_numpy(dtype=float))


def incentivised_contribution(devices: pd.DataFrame) -> Floats:
    """floor(m° + (φ'(a_l)·d + φ''(a_l)·d²/2) / (c + ε)), where d = a_f − a_l."""
    alone: Numbers = devices["accuracy_alone"].to_numpy()
    gap, payoff = devices["accuracy_together"].to_numpy() - alone, payoffs_of(devices)
    gain = payoff.slope(alone) * gap + payoff.curvature(alone) * gap**2 / 2
    extra = gain / (devices["cost"].to_numpy() + _EPSILON)
    return np.floor(devices["local_optimum"].to_numpy() + extra)


def read_measured(path: Path) -> pd.DataFrame:
    """A user's table of measured accuracies, with the incentivised contribution added."""
    sheet = read_sheet(path, Expected(_COLUMNS, _NUMBERS))
    if missing := [name for name in _COLUMNS if name not in sheet.cells]:
        raise ValueError(
            f"{path.name} lacks the column {missing[0]}; it needs {', '.join(_COLUMNS)}"
        )
    frame = pd.DataFrame({column: sheet.text(column) for column in sheet.cells})
    frame["payoff"] = [key_for(cell) for cell in sheet.text("payoff")]
    for row, payoff in enumerate(frame["payoff"]):
        if payoff not in ("linear", "power"):
            sheet.refuse(row, "payoff", "is neither linear nor power")
    for name, span in _NUMBERS.items():
        values = sheet.numbers(name, span)
        if span is _ACCURACY and (values == 1).any():
            sheet.refuse(
                int(values.argmax()), name, "must be below 1, where the payoff is infinite"
            )
        frame[name] = values.astype(np.int64) if span.whole else values
    frame["incentivised_contribution"] = [int(each) for each in incentivised_contribution(frame)]
    return frame
