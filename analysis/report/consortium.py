"""A consortium's page, and its short form for the terminal."""

from collections.abc import Iterator, Mapping
from functools import partial
from textwrap import fill

import pandas as pd

from ..metrics import consortium_words as words
from ..metrics.consortia import answers, method_in_words, metric_in_words
from ..plots.consortia import plot_owners
from ..store.consortia import Consortium
from .html import Block, Grid, Picture, picture, render
from .markup import plain_table

_MOST_PRINTED = 12
_MOST_GROUPS = 5
_WIDTH = 100
_UNBROKEN = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"
_GREY = "Bars are 95% intervals. Grey ones cannot be told from 0."
_UNCOUNTED = "* Its own gain counts as 0: it has no score, or its labels look random."
_MEANINGS = {
    "accuracy": "the share of right answers",
    "balanced accuracy": "the share of right answers, with every class counting alike",
    "macro F1": "how well each class is found without false alarms, from 0 to 1",
    "AUC": "how well a model ranks the cases: 0.5 is chance, and 1 is perfect",
    "R²": "the part of the target's variation that a model explains",
    "likelihood": "the typical chance that a model gives to the right token",
}


def consortium_findings(found: Consortium) -> Iterator[str]:
    """The lines that the command prints."""
    owners = found.owners
    yield fill(f"{metric_in_words(found)} {method_in_words(found)}", _WIDTH) + "\n"
    if is_long := len(owners) > _MOST_PRINTED:
        ranked = owners.sort_values("value", ascending=False, kind="stable")
        owners = pd.concat([ranked.head(_MOST_PRINTED // 2), ranked.tail(_MOST_PRINTED // 2)])
    columns = {"alone": False, "together": False, "gain": True, "value": True, "payment": True}
    yield plain_table(_grid(found, owners, columns, {}, with_federation=True))
    if not owners["counts"].all():
        yield _UNCOUNTED
    if is_long:
        yield f"These have the highest and the lowest values. The page has all {len(found.owners)}."
    yield "A value is a fair share of everyone's gains. A payment below 0 is paid in. ± is at 95%."
    for question, answer, why in answers(found):
        yield f"\n{question} {answer}"
        whole = why.replace(" ± ", _UNBROKEN)
        yield fill(whole, _WIDTH, initial_indent="  ", subsequent_indent="  ").replace(
            _UNBROKEN, " ± "
        )


def render_consortium(found: Consortium) -> str:
    """The answers, then what lies behind each."""
    manifest, metric = found.manifest, found.manifest["metric"]
    return render(
        "consortium",
        title=found.path.name if found.path else "consortium",
        owners=len(found.owners),
        rows=f"{found.owners['rows'].sum():,}",
        metric=metric,
        meaning=_MEANINGS.get(metric, "your own metric"),
        unit=_unit(found),
        warnings=found.warnings,
        answers=answers(found),
        blocks=[_gains(found), _values(found), _federations(found), _payments(found)],
        method=[metric_in_words(found), method_in_words(found)],
        manifest=manifest,
    )


def _unit(found: Consortium) -> str:
    worth, metric = found.owners["worth"], found.manifest["metric"]
    if (worth == 1).all():
        return f"Amounts are in units of {metric}, and every owner's gain counts alike."
    stated = f"{worth.min() / 100:,.10g}" + f" to {worth.max() / 100:,.10g}" * (worth.nunique() > 1)
    return (
        f"Amounts are in your own unit, in which 0.01 more {metric} is worth {stated} to an owner."
    )


def _grid(
    found: Consortium,
    owners: pd.DataFrame,
    columns: Mapping[str, bool],
    titles: Mapping[str, str],
    with_federation: bool = False,
) -> Grid:
    """`columns` says of each whether to show its interval."""
    rows = [
        [row["name"] + ("" if row["counts"] else " *"), f"{row['rows']:,}"]
        + [words.figure(found, row, column, interval) for column, interval in columns.items()]
        + ["none" if row["left_out"] else str(row["federation"])] * with_federation
        for row in owners.to_dict("records")
    ]
    heads = ["owner", "rows", *(titles.get(each, each) for each in columns)]
    return Grid(heads + ["federation"] * with_federation, rows, [0])


def _picture(found: Consortium, measure: str, caption: str) -> Picture:
    return picture(caption, partial(plot_owners, found, measure))


def _gains(found: Consortium) -> Block:
    columns = {"alone": True, "together": True, "gain": True}
    return Block(
        "Who gains",
        tables=[_grid(found, found.owners, columns, {"together": "with everyone"})],
        note="Both models are tested on the same rows, so a gain is often surer than either score."
        + ("" if found.owners["counts"].all() else f" {_UNCOUNTED}"),
        figures=[
            _picture(found, "scores", "Each owner's score, alone and with everyone."),
            _picture(found, "gain", f"The difference. {_GREY}"),
        ],
    )


def _values(found: Consortium) -> Block:
    columns = {"effect": True, "value": True}
    columns |= {"value_error": False} if found.manifest["orders"] else {}
    titles = {"effect": "effect on the others", "value_error": "standard error of sampling"}
    main = words.members_in_words(found, found.manifest["main"])
    return Block(
        "Who helps, and who harms",
        tables=[_grid(found, found.owners, columns, titles)],
        note=(
            f"An owner's effect is what the other members of a federation of {main} gain by having "
            "it among them. It is near 0 where others hold similar data. Its value (Shapley's) is "
            "what it adds to the gains of a group, its own included, as a mean over all orders in "
            "which the owners could join. The values add up to everyone's gains."
        ),
        figures=[
            _picture(found, "effect", f"Below 0, an owner harms that federation. {_GREY}"),
            _picture(found, "value", f"Below 0, an owner costs more than it brings. {_GREY}"),
        ],
    )


def _federations(found: Consortium) -> Block:
    splits, figure = found.splits, partial(words.figure, found)
    is_plain = splits["advised"] | splits["parts"].isin([1, len(found.owners)])
    shown = splits[is_plain | (splits.index < _MOST_GROUPS)].to_dict("records")
    rows = [
        [
            words.split_in_words(found, row["code"], in_full=True),
            figure(row, "worth"),
            "advised" if row["advised"] else figure(row, "lead"),
        ]
        for row in shown
    ]
    marked = [place for place, row in enumerate(shown) if row["advised"]]
    return Block(
        "Who should join",
        tables=[Grid(["federations", "gains in all", "less the advised"], rows, [0], marked)],
        note=(
            "Owners that a row does not name stay alone. Among many ways to split, one is always "
            "ahead by luck. So the advice keeps owners together unless the data shows that parting "
            "pays, their gains would add up to less than 0, or an owner's labels look random."
        ),
    )


def _payments(found: Consortium) -> Block:
    members = found.owners[~found.owners["left_out"]]
    if members.empty:
        return Block("")
    columns = {"in_federation": False, "benefit": False, "payment": True, "surplus": True}
    titles = {"in_federation": "score in its federation", "benefit": "what that gain is worth"}
    titles |= {"surplus": "ends with", "fair_share": "its value there"}
    tables = [_grid(found, members, columns | {"fair_share": False}, titles, with_federation=True)]
    groups = found.coalitions.dropna(subset="temptation").nlargest(_MOST_GROUPS, "temptation")
    rows = [
        [words.members_in_words(found, row["code"], True), words.figure(found, row, "temptation")]
        for row in groups.to_dict("records")
    ]
    tables.append(Grid(["the groups that are most tempted", "gain by leaving"], rows, [0]))
    return Block(
        "Who pays, and who might leave",
        tables=tables,
        note=(
            "Payments add up to 0 in each federation, and those below 0 are paid in. They bring "
            "each member as near to its value there as they can, while no member is worse off than "
            "alone, and no group gains by leaving, or gains as little as can be. Where an interval "
            "of what a member ends with reaches below 0, it may turn out worse off after all."
        ),
        figures=[_picture(found, "payment", f"The advised payments. {_GREY}")],
    )
