"""Plots of the columns that only some markets log. Each takes a run or a sweep."""

from matplotlib.axes import Axes

from ..metrics import devices
from .lines import Results, from_log, lines, shares, with_gaps
from .style import add_note, in_percent, say_instead


def plot_values(results: Results, ax: Axes | None = None) -> Axes:
    """The mean value of each group's uploads.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> changes = {"valuation": "shapley"}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> analysis.plot_values(result).get_ylabel()
    'value of an upload'
    """
    table = devices.values_by_group(results)
    axes = lines(results, table, "round", "value", "group", "value of an upload", ax)
    axes.axhline(0, color="0.35", linewidth=0.8)
    return from_log(axes, results)


def plot_reputations(results: Results, ax: Axes | None = None) -> Axes:
    """Each group's mean reputation.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> changes = {"mechanism": {"name": "reputation_auction", "budget": 100}}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> analysis.plot_reputations(result).get_ylabel()
    'reputation'
    """
    table = devices.reputations(results)
    return from_log(
        lines(results, table, "round", "reputation", "group", "reputation", ax), results
    )


def plot_mode_mix(results: Results, ax: Axes | None = None) -> Axes:
    """Each mode's share of the devices.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_mode_mix(sim.run("spot_checks")).get_ylabel()
    'share of devices'
    """
    return shares(results, devices.mode_mix(results), "mode", ax)


def plot_privacy(results: Results, ax: Axes | None = None) -> Axes:
    """The largest ε that a device of each group has spent so far.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> changes = {"devices.all.modes.private.rho": 1}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> analysis.plot_privacy(result).get_ylabel()
    'largest ε so far'
    """
    table = devices.privacy_spent(results)
    axes = lines(results, table, "round", "epsilon", "group", "largest ε so far", ax)
    axes.set_ylim(bottom=0)
    if not (table["epsilon"] > 0).any():
        say_instead(axes, "no device trained only with noise")
    if table["unprotected"].any():
        add_note(axes, "without the devices that added no noise, whose ε has no bound")
    return from_log(axes, results)


def plot_late_uploads(results: Results, ax: Axes | None = None) -> Axes:
    """The share of each group's uploads that missed the deadline.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> changes = {"devices.all.speed": 100, "server.deadline": 5}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> analysis.plot_late_uploads(result).get_ylabel()
    'uploads that were late'
    """
    table = devices.upload_times(results)
    axes = lines(results, table, "round", "late_share", "group", "uploads that were late", ax)
    return from_log(in_percent(axes), results)


def plot_flags(results: Results, ax: Axes | None = None) -> Axes:
    """The shares of forged and of real uploads that the detector flagged.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_flags(sim.run("spot_checks")).get_ylabel()
    'uploads that were flagged'
    """
    table = with_gaps(results, devices.flags(results), "kind")
    axes = lines(results, table, "round", "flagged", "kind", "uploads that were flagged", ax)
    return from_log(in_percent(axes), results)


def plot_principals(results: Results, ax: Axes | None = None) -> Axes:
    """Each principal's utility, summed over its devices and names.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> changes = {"devices.all.principal": ["firm", "firm", ""]}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> analysis.plot_principals(result).get_ylabel()
    'utility'
    """
    table = devices.by_principal(results)
    return from_log(lines(results, table, "round", "utility", "principal", "utility", ax), results)
