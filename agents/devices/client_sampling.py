"""The odds of a cohort that is drawn from devices which may be absent.

The number who are present is taken to be binomial, with its true mean and variance. That is exact
where all have the same chance, or are always there.
"""

import numpy as np
from scipy.special import betainc, gammaincinv

from ..base import Floats, Numbers, numbered

_TINY = 1e-12
_QUANTILES, _LATER_TICKETS = np.linspace(0, 1, 18)[1:-1], 12


def asked_part(cohort: int | None, chances: Numbers, squares: Numbers) -> Numbers:
    """The part of those present that is asked, from the sums of the chances and their squares."""
    if cohort is None:
        return 1.0
    count, chance = _binomial(chances, squares)
    spare = np.maximum(count - cohort, _TINY)
    if_all_fit = 1 - betainc(cohort, spare, chance)
    if_full = cohort / np.maximum(chances, _TINY) * betainc(cohort + 1, spare, chance)
    return np.where(count > cohort + 1e-9, if_all_fit + if_full, 1.0)


def none_asked(cohort: int | None, chance: Floats) -> Floats:
    """For each device of [..., devices]: the odds that neither it nor any before it is asked."""
    odds = np.cumprod(1 - chance, axis=-1, dtype=np.float64)
    if cohort is None:
        return odds
    is_drawn, is_unsure = np.count_nonzero(chance, axis=-1) > cohort, (chance % 1).any(axis=-1)
    for markets, formula in (is_drawn & is_unsure, _by_tickets), (is_drawn & ~is_unsure, _in_turn):
        if markets.any():
            table = chance[markets]  # whose rows are often the same
            kinds = numbered(map(np.ndarray.tobytes, table))
            odds[markets] = formula(cohort, table[np.unique(kinds, return_index=True)[1]])[kinds]
    return odds


def _in_turn(cohort: int, chance: Floats) -> Floats:
    """`none_asked` for devices that are always there, or never."""
    left = 1 + chance.sum(axis=-1, keepdims=True) - chance.cumsum(axis=-1)
    return np.cumprod(1 - chance * cohort / np.maximum(left, cohort), axis=-1)


def _by_tickets(cohort: int, chance: Floats) -> Floats:
    """`none_asked` for devices that may be absent.

    Let every present device draw a ticket from 0 to 1, and let the lowest be asked. Then none of
    the earlier devices may hold a ticket below the one with which the later ones fill the cohort.
    """
    later, squares = (each.sum(-1, keepdims=True) - each.cumsum(-1) for each in (chance, chance**2))
    count, usual = _binomial(later, squares)
    enough = np.maximum(count - cohort + 1, _TINY)
    odds, filled, ticket = np.zeros(chance.shape), 0.0, 0.0
    for higher in _tickets(cohort, chance.sum(-1, keepdims=True)):
        by_then = np.where(count > cohort - 1, betainc(cohort, enough, usual * higher), 0.0)
        odds += (by_then - filled) * np.cumprod(1 - chance * (ticket + higher) / 2, axis=-1)
        filled, ticket = by_then, higher
    return odds + (1 - filled) * np.cumprod(1 - chance, axis=-1)


def _binomial(chances: Numbers, squares: Numbers) -> tuple[Floats, Floats]:
    """The count, which need not be whole, and the chance."""
    chance = np.clip(squares / np.maximum(chances, _TINY), _TINY, 1)
    return np.where(chances > 1e-9, chances / chance, 0.0), chance


def _tickets(cohort: int, present: Floats) -> list[Floats]:
    """The steps of the integral. Most lie where all the devices together would fill the cohort."""
    likely = [
        np.minimum(at / np.maximum(present, _TINY), 1) for at in gammaincinv(cohort, _QUANTILES)
    ]
    return likely + [likely[-1] ** power for power in np.linspace(1, 0, _LATER_TICKETS + 1)[1:]]
