"""What the report shows of one run."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from ..metrics import coverage
from ..metrics.conduct import regret_if_measured
from ..metrics.devices import by_device
from ..metrics.findings import what_happened, what_the_run_lacks
from ..metrics.measures import buys_updates, contribution_unit, outcome_column
from ..metrics.servers import results_of_stretches, terms_of, who_went_where
from ..metrics.stories import by_stretch
from ..metrics.words import amount, in_words
from ..plots import conduct, devices, servers
from ..plots import runs as plots
from ..store.runs import Run
from ..store.stretches import spoken_rounds
from .html import Block, Grid, picture

Drawing = tuple[str, Callable[..., Axes]]
"""A caption, and the plot that takes the run and `ax`."""
_MOST_TABLE_ROWS = 200
_MOST_TERMS = 4
_BY_COLUMN: dict[str, Drawing] = {
    "server": ("Each server's share of the devices.", servers.plot_membership),
    "flagged": ("What the detector flags.", conduct.plot_flags),
    "value": ("What each group's uploads are worth to the model.", conduct.plot_values),
    "reputation": ("Each group's reputation.", conduct.plot_reputations),
    "mode": ("The modes that devices choose.", conduct.plot_mode_mix),
    "epsilon": ("The privacy that devices have spent, at δ = 1e-5.", conduct.plot_privacy),
    "upload_time": ("Whose uploads miss the deadline.", conduct.plot_late_uploads),
}


def run_blocks(run: Run) -> Iterator[Block]:
    """From the findings to the details."""
    yield Block("What happened", list(what_happened(run)))
    yield Block("What to keep in mind", list(_left_out(run)), run.manifest["warnings"])
    if run.rounds.empty:
        return
    yield _stretches(run)
    if "servers" in run.scenario:
        yield from _servers(run)
    drawings = [*_of_rounds(run), *(_of_devices(run) if _shows_devices(run) else ())]
    yield Block("Plots", figures=[picture(text, partial(draw, run)) for text, draw in drawings])
    if _lists_devices(run):
        yield _devices(run)
    yield Block("Data", run.manifest.get("data", []))


def _shows_devices(run: Run) -> bool:
    return not coverage.is_large(run) and len(run.read_agents([], run.window)) > 0


def _lists_devices(run: Run) -> bool:
    return (
        _shows_devices(run)
        and run.read_agents([], run.window)["device"].nunique() <= _MOST_TABLE_ROWS
    )


def _left_out(run: Run) -> Iterator[str]:
    yield from what_the_run_lacks(run)
    if run.rounds.empty:
        return
    yield f"This is one draw of luck, seed {run.scenario['seed']}. A sweep shows how seeds differ."
    if not _shows_devices(run):
        why = "is too large" if coverage.is_large(run) else "lacks the last rounds"
        yield f"Single devices and groups are not plotted, as their log {why}."
        return
    if coverage.sample_in_words(run):
        yield "There is no Lorenz curve, since a sample can miss the few devices that give most."
    if not _lists_devices(run):
        yield "There are too many devices to list. analysis.by_device gives their table."


def _stretches(run: Run) -> Block:
    table = by_stretch(run)
    if len(table) < 2:
        return Block("")
    measures = [outcome_column(run), "free_rider_share", "participants", "total_contribution"]
    measures += ["server_utility", "device_utility"]
    rows = [
        [
            spoken_rounds(it["first"], it["last"]),
            it["mechanism"],
            *(amount(it[m]) for m in measures),
        ]
        for it in table.to_dict("records")
    ]
    grid = Grid(
        ["stretch", "mechanism", *(in_words(it, run) for it in measures)], rows, texts=(0, 1)
    )
    return Block("Each stretch", tables=[grid], note="Means over the last quarter of each stretch.")


def _servers(run: Run) -> Iterator[Block]:
    table = results_of_stretches(run).rename(columns={"participants": "members"})
    texts = ["server", "stretch", "mechanism", "entry"]
    note = (
        "Means over the last quarter of each stretch. A server's model counts only in the rounds "
        "in which it got data, and device utility is that of its members."
    )
    yield Block("Each server", tables=_grid(run, table, texts).in_parts(2), note=note)
    if _shows_devices(run):
        rows = who_went_where(run).loc[lambda it: it["round"].isin(run.window)]
        counts = rows.pivot_table("devices", "group", "server", aggfunc="sum", fill_value=0)
        means = counts / rows["round"].nunique()
        cells = [[str(group), *map(amount, own)] for group, own in means.iterrows()]
        grid = Grid(["group", *means.columns], cells[:_MOST_TABLE_ROWS], texts=(0,))
        note = f"Logged devices, as means over {spoken_rounds(run.window[0], run.window[-1])}."
        yield Block("Who went where", tables=grid.in_parts(1), note=note)


def _grid(run: Run, table: pd.DataFrame, texts: list[str]) -> Grid:
    """A table with the words of some columns as they are, and blanks for NaN."""
    rows = [
        ["" if pd.isna(it) else it if isinstance(it, str) else amount(it) for it in row]
        for row in table.itertuples(index=False)
    ]
    places = [at for at, name in enumerate(table) if name in texts]
    return Grid([in_words(it, run) for it in table.columns], rows, places)


def _devices(run: Run) -> Block:
    """Columns that would say nothing are left out."""
    table = by_device(run)
    says_nothing = {
        "name": (table["name"] == "").all(),
        "claimed": (table["claimed"] == table["contribution"]).all(),
        "accuracy": outcome_column(run) != "accuracy",
        **{each: table[each].nunique() == 1 for each in ("group", "strategy")},
    }
    table = table.drop(columns=[name for name, is_idle in says_nothing.items() if is_idle])
    note = (
        f"Means over {spoken_rounds(run.window[0], run.window[-1])}. Contributions are in "
        f"{contribution_unit(run)}. Joined and flagged are shares of those rounds."
    )
    grid = _grid(
        run, table.astype({"device": str}), ["name", "group", "strategy", "server", "mode"]
    )
    return Block("Each device", tables=grid.in_parts(2 if "name" in table else 1), note=note)


def _of_rounds(run: Run) -> Iterator[Drawing]:
    """These cover the whole market, whatever the log keeps."""
    yield "Who joins, and who free-rides.", plots.plot_free_riding
    expected = "" if buys_updates(run) else ", against what the devices expected"
    yield f"The {in_words(outcome_column(run), run)}{expected}.", plots.plot_accuracy
    if "servers" in run.scenario:
        if not _shows_devices(run):
            yield _BY_COLUMN["server"]
        for column in outcome_column(run), *terms_of(run)[:_MOST_TERMS], "server_utility":
            words = in_words(column, run).removeprefix("server ")
            yield f"Each server's {words}.", partial(servers.plot_servers, column=column)
    columns = {}
    if coverage.coverage_in_words(run) or not _shows_devices(run):
        columns["total_contribution"] = f"The {contribution_unit(run)} that all devices give."
    if not _shows_devices(run):
        columns["welfare"] = "The welfare."
    if "forged_share" in run.rounds and run.rounds["forged_share"].any():
        columns["forged_share"] = "The share of what is claimed that is forged."
    if "duration" in run.rounds:
        columns["duration"] = "How long each round takes, in simulated seconds."
    for column, caption in columns.items():
        yield caption, partial(plots.plot_rounds, column=column)
    if len(regret_if_measured(run)):
        caption = "Regret, measured by real training. All intervals hold at once, at 95%."
        yield caption, devices.plot_measured_regret


def _of_devices(run: Run) -> Iterator[Drawing]:
    yield "What each group gives.", plots.plot_contributions
    yield "Who gets the welfare.", plots.plot_welfare
    yield from of_features(run)
    if "servers" in run.scenario:
        yield "Who went where. White is absent.", servers.plot_who_went_where
    yield "Each device's contribution in each round. Grey is absent.", devices.plot_heat_map
    window = spoken_rounds(run.window[0], run.window[-1])
    rewards = [] if buys_updates(run) else ["accuracy"]
    rewards += ["payment"] if buys_updates(run) or run.result()["payments"] else []
    for reward in rewards:
        gets = f"The {in_words(reward, run)} that each device gets"
        caption = f"{gets} for what it gives, over {window}."
        yield caption, partial(devices.plot_reward, reward=reward)
    if not coverage.sample_in_words(run):
        yield f"How evenly the work is shared, over {window}.", plots.plot_lorenz
    if "imitation" in run.scenario:
        yield "The strategies that devices follow.", plots.plot_strategy_mix
    if not coverage.thinning_in_words(run) and run.rounds["free_rider_share"].iloc[:-1].any():
        caption = "How long free-riding lasts, allowing for spells that the log cuts short."
        yield caption, plots.plot_spells


def of_features(run: Run) -> Iterator[Drawing]:
    """The plots of the features that a run has."""
    yield from (drawing for column, drawing in _BY_COLUMN.items() if coverage.logs(run, column))
