"""Groups that are given as shares of a fixed population."""

import math
from collections.abc import Iterator

from ..errors import blame
from .groups import REST, Group

_ROUNDING = 1e-6


def with_sizes(groups: dict[str, Group], population: int | None) -> dict[str, Group]:
    """The groups, each with a whole number of devices, so that they add up to the population.

    Each share is rounded down. The devices that are left go to the groups that lost most by that,
    and in a tie to the first, with "rest" last. So 0.25 and "rest" of 10 are 3 and 7.
    """
    exact = _exact_sizes(groups, population)
    sizes = {name: math.floor(size + _ROUNDING) for name, size in exact.items()}
    left_over = round(sum(exact.values())) - sum(sizes.values())
    by_loss = sorted(exact, key=lambda name: round(sizes[name] - exact[name], 6))
    for name in by_loss[:left_over]:
        sizes[name] += 1
    sized = dict(groups)
    for name, size in sizes.items():
        with blame(f"devices.{name}"):
            sized[name] = groups[name].sized(size)
    return sized


def resized_shares(before: dict[str, Group], after: dict[str, Group]) -> tuple[str, ...]:
    """The groups with a share that have another size after an event."""
    sizes = {name: group.size for name, group in before.items()}
    shared = (name for name, group in after.items() if group.share is not None)
    return tuple(name for name in shared if after[name].size != sizes.get(name))


def rounded_shares(groups: dict[str, Group], population: int | None) -> Iterator[str]:
    """A warning for each share that is no whole number of devices."""
    for name, exact in _exact_sizes(groups, population).items():
        group = groups[name]
        if group.share != REST and abs(exact - group.size) > _ROUNDING:
            yield (
                f"devices.{name}.share is {group.share:g}, which is {exact:g} of the "
                f"{population:,} devices; the group has {group.size:,}"
            )


def _exact_sizes(groups: dict[str, Group], population: int | None) -> dict[str, float]:
    """The unrounded sizes of the groups that have a share, with "rest" last."""
    shares = {name: group.share for name, group in groups.items() if group.share is not None}
    if population is None:
        if shares:
            raise ValueError(
                f"devices.{next(iter(shares))}.share: needs the number of all devices at the top "
                "of the scenario, as in population = 20"
            )
        return {}
    rests = [name for name, share in shares.items() if share == REST]
    if rests[1:]:
        raise ValueError(f'devices.{rests[1]}.share: only one group can be "rest": {rests[0]} is')
    exact = {name: share * population for name, share in shares.items() if share != REST}
    taken = sum(exact.values()) + sum(groups[name].size for name in groups.keys() - shares)
    if taken > population + _ROUNDING:
        raise ValueError(f"population: is {population:,}, but the groups need {taken:.10g} devices")
    if taken < population - _ROUNDING and not rests:
        raise ValueError(
            f"population: is {population:,}, but the groups have {taken:.10g} devices; give one "
            'group share = "rest"'
        )
    return exact | dict.fromkeys(rests, max(population - taken, 0.0))
