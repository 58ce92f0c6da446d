"""Student's t interval, from which all of fedmarket's confidence intervals are made."""

from typing import Any

import numpy as np
from scipy.special import stdtrit


def t_margin(error: Any, count: Any, level: float = 0.95) -> Any:
    """Half the width of a mean's two-sided interval, from its standard `error` and its `count`.

    Both may be arrays. The error of a single value is NaN, and so is its margin.

    >>> round(float(t_margin(1.0, 5)), 3)
    2.776
    """
    return error * stdtrit(np.maximum(count - 1, 1), (1 + level) / 2)
