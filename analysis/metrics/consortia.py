"""A consortium's answers in words, for the terminal and the page alike.

A finding is "clear" if it holds when all such comparisons are allowed for, and "probable" if only
its own 95% interval leaves out 0.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..store.consortia import Consortium
from .comparisons import level_for
from .student import t_margin
from .words import listing

Answer = tuple[str, str, str]
"""A question, its short answer, and what lies behind that."""

CLEAR, PROBABLE = 2, 1
_SCORES = ("alone", "together", "gain", "in_federation")
_MOST_NAMED = 8
_ROUNDING = 1e-6


def sureness(found: Consortium, table: pd.DataFrame, column: str, among: int = 0) -> np.ndarray:
    """For each row `CLEAR`, `PROBABLE` or 0, with the figure's sign. It is one `among` so many."""
    mean, high = table[column].to_numpy(), table[f"{column}_high"].to_numpy()
    seeds, size = found.manifest["seeds"], np.abs(mean) - _noise(found, column)
    wider = t_margin(1, seeds, level_for(among or len(table))) / t_margin(1, seeds)
    steps = (size > high - mean).astype(int) + (size > wider * (high - mean))
    return steps * np.where(mean < 0, -1, 1)


def figure(
    found: Consortium, row: Mapping[Any, Any] | pd.Series, column: str, interval: bool = True
) -> str:
    """Such as "0.120 ± 0.045". All scores have the same decimals, and so have all amounts."""
    owners, mean = found.owners, row[column]
    amounts = owners[["value_low", "value_high", "payment"]].abs().to_numpy().max()
    size = owners[["alone", "together"]].to_numpy().max() if column in _SCORES else amounts
    digits = max(2 - math.floor(math.log10(size * 0.999)), 0) if size > 0 else 3
    digits = min(digits, 3) if column not in _SCORES and size > 0.01 else digits

    def shown(number: float) -> str:
        return f"{round(number, digits) + 0.0:,.{digits}f}".replace("-", "−")

    if not interval:
        return shown(mean)
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    if not math.isclose(high - mean, mean - low, abs_tol=_noise(found, column)):  # it was cut
        return f"{shown(mean)} ({shown(low)} to {shown(high)})"
    return f"{shown(mean)} ± {shown(high - mean)}"


def metric_in_words(found: Consortium) -> str:
    """What the scores are, and why."""
    metric, why = found.manifest["metric"], found.manifest["why_metric"]
    reason = f", since {why}" if why else ""
    own = found.owners["on_own_rows"]
    rows = "each owner's own held-out rows" if own.any() else "everyone's held-out rows"
    rows += ", where it has enough" * bool(own.any() and not own.all())
    return f"The score is {metric}{reason}. It is measured on {rows}."


def method_in_words(found: Consortium) -> str:
    """What was trained."""
    seeds, orders, owners = found.manifest["seeds"], found.manifest["orders"], found.owners
    trained = f"coalitions trained the model {found.manifest['model']}"
    if not orders:
        return f"All {2 ** len(owners) - 1:,} {trained} on each of {seeds} seeds."
    count = len(found.scores.drop_duplicates(["seed", "code"]))
    error = figure(found, {"value": owners["value_error"].max()}, "value", interval=False)
    return (
        f"Over {seeds} seeds, {count:,} {trained}. Values are sampled from "
        f"{orders * seeds:,} orders of arrival, with standard errors of up to {error}."
    )


def answers(found: Consortium) -> list[Answer]:
    """The questions that a consortium asks, in order."""
    gains = "gains", "gain", "loses", "lose"
    effects = "helps", "help", "harms", "harm"
    return [
        ("Does federating pay?", *_whether_it_pays(found)),
        ("Who gains, if all join?", *_who(found, "gain", *gains)),
        ("Who helps or harms the others?", *_who(found, "effect", *effects)),
        ("Whose value is highest?", *_highest(found)),
        ("Who should join?", *_who_joins(found)),
        ("Who should pay whom?", *_who_pays(found)),
        ("Would a group leave?", *_who_leaves(found)),
    ]


def members_in_words(found: Consortium, code: str, in_full: bool = False) -> str:
    """A coalition's members, or where that is shorter, who is not among them."""
    names, is_member = found.owners["name"], np.array(list(code)) == "1"
    if is_member.all():
        return "everyone"
    if is_member.sum() > max(2 * (~is_member).sum(), 2):
        return f"all but {_names(names[~is_member], in_full)}"
    return _names(names[is_member], in_full)


def split_in_words(found: Consortium, code: str, in_full: bool = False) -> str:
    """Its federations. All other owners are alone."""
    numbers = np.array(code.split(), dtype=int)
    formed = [numbers == at for at in np.unique(numbers) if (numbers == at).sum() > 1]
    each = [members_in_words(found, "".join(np.where(it, "1", "0")), in_full) for it in formed]
    if len(formed) < 2:
        return f"one federation of {each[0]}" if formed else "training alone"
    if in_full or np.sum(formed) <= _MOST_NAMED:
        return f"{len(formed)} federations ({'; '.join(each)})"
    return f"{len(formed)} federations (of {listing(np.sum(formed, axis=1))} owners)"


def _noise(found: Consortium, column: str) -> float:
    """Below this, a figure is rounding."""
    return _ROUNDING * (1 if column in _SCORES else found.owners["worth"].max())


def _names(names: pd.Series, in_full: bool = False) -> str:
    shown = names.tolist()
    if len(shown) > _MOST_NAMED and not in_full:
        shown[_MOST_NAMED - 2 :] = [f"{len(shown) - _MOST_NAMED + 2} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _whether_it_pays(found: Consortium) -> tuple[str, str]:
    splits = found.splits
    together, advised = splits[splits["parts"] == 1], splits[splits["advised"]]
    of_all = sureness(found, together, "worth")[0]
    words = f"If all join, their gains add up to {figure(found, together.iloc[0], 'worth')}."
    if advised.equals(together) or advised["parts"].iloc[0] == len(found.owners):
        return {1: "yes", 0: "cannot tell", -1: "no"}[np.sign(of_all)], words
    words += f" Split as below, they add up to {figure(found, advised.iloc[0], 'worth')}."
    of_split = sureness(found, advised, "worth", among=len(found.coalitions))[0]
    if of_all > 0 or of_split > 0:
        return "yes" if CLEAR in (of_all, of_split) else "probably", words
    return "not for all together" if of_all else "cannot tell", words


def _who(found: Consortium, column: str, *verbs: str) -> tuple[str, str]:
    """`verbs` are for one owner above 0, for several, and the same below 0."""
    owners, sentences, counts = found.owners, [], []
    sure = sureness(found, owners, column)
    for sign, own in (1, verbs[:2]), (-1, verbs[2:]):
        for level, adverb in (CLEAR, "clearly"), (PROBABLE, "probably"):
            if len(names := owners["name"][sure == sign * level]):
                sentences.append(f"{_names(names)} {adverb} {own[len(names) > 1]}.")
        if count := int((sign * sure > 0).sum()):
            is_clear = (sign * sure[sign * sure > 0] == CLEAR).all()
            counts.append(f"{count} {'' if is_clear else 'probably '}{own[count > 1]}")
    if not sentences:
        return "cannot tell", "No owner's figure can be told from 0."
    if len(rest := owners["name"][sure == 0]):
        whom = _names(rest) if len(rest) < 4 else f"the other {len(rest)}"
        sentences.append(f"The data cannot tell for {whom}.")
    return ", ".join(counts), " ".join(sentences)


def _highest(found: Consortium) -> tuple[str, str]:
    owners, sentences = found.owners, []
    if owners["may_be_highest"].all():
        return "cannot tell", "No owner's value can be told from another's."
    for end in "highest", "lowest":
        ranked = owners.sort_values("value", ascending=end == "lowest", kind="stable")
        if len(names := ranked["name"][ranked[f"may_be_{end}"]]) == 1:
            sentences.append(f"{names.iloc[0]} has the {end}.")
        else:
            sentences.append(f"The {end} may be that of any of {_names(names)}.")
    best = owners["name"][owners["may_be_highest"]]
    return best.iloc[0] if len(best) == 1 else f"one of {len(best)}", " ".join(sentences)


def _who_joins(found: Consortium) -> tuple[str, str]:
    owners, splits, count = found.owners, found.splits, len(found.owners)
    advised = splits[splits["advised"]].iloc[0]
    is_ruled_out = (splits["parts"] == 1) & bool(owners["looks_random"].any())
    weighed = splits[~splits["advised"] & ~is_ruled_out]
    ties = weighed[sureness(found, weighed, "lead") >= 0]
    is_plain = ties["parts"].isin([1, count]).to_numpy()
    is_open = is_plain.any() or (advised["parts"] == count and len(ties) > 0)
    opening = "The figures favour" if is_open else "The advice is"
    sentences = [f"{opening} {split_in_words(found, advised['code'])}."]
    if len(random := owners["name"][owners["looks_random"]]):
        sentences.append(
            f"The labels of {_names(random)} look random, since no model predicts them. Any gain "
            "there is luck, and counts as 0."
        )
    if rivals := [
        f"{split_in_words(found, row['code'])}, which would add {figure(found, row, 'lead')}"
        for row in ties[is_plain | (np.arange(len(ties)) == 0)].to_dict("records")
    ]:
        sentences.append(f"The data cannot tell this from {'; nor from '.join(rivals)}.")
    members = owners[~owners["left_out"]]
    short = {0: "nobody", count: "all"}.get(len(members), f"{len(members)} of the {count}")
    if (formed := members["federation"].nunique()) > 1:
        short += f", in {formed} federations"
    return "cannot tell" if is_open else short, " ".join(sentences)


def _who_pays(found: Consortium) -> tuple[str, str]:
    members = found.owners[~found.owners["left_out"]]
    payment, least = members["payment"], _noise(found, "payment")
    payers, paid = members["name"][payment < -least], members["name"][payment > least]
    if payers.empty or paid.empty:
        return "nobody", "No federation forms." if members.empty else "No payment is needed."
    total = figure(found, {"payment": payment.clip(lower=0).sum()}, "payment", interval=False)
    pay = "pay" if len(payers) > 1 else "pays"
    sentences = [
        f"On these figures, {_names(payers)} {pay} {total} in all to {_names(paid)}, and no member "
        "is worse off than alone."
    ]
    if not (sure := sureness(found, members, "payment")).any():
        return "cannot tell", f"{sentences[0]} But no payment can be told from 0."
    if not sure.all():
        sentences.append(f"Only for {_names(members['name'][sure != 0])} can that be told from 0.")
    short = f"{len(payers)} {pay} {len(paid)} {'others' if len(paid) > 1 else 'other'}"
    return short + ("" if (np.abs(sure) == CLEAR).all() else ", probably"), " ".join(sentences)


def _who_leaves(found: Consortium) -> tuple[str, str]:
    groups = found.coalitions.dropna(subset="temptation")
    tried = f" Only {len(groups):,} groups were tried." if found.manifest["orders"] else ""
    if groups.empty:
        return "no", "There is no other group to form."
    sure = sureness(found, groups, "temptation")
    top = groups.iloc[np.lexsort((groups["temptation"], np.maximum(sure, 0)))[-1]]
    who, gain = members_in_words(found, top["code"]), figure(found, top, "temptation")
    if sure.max() == CLEAR:
        return "yes", f"Even with these payments, {who} would gain {gain} by leaving.{tried}"
    if top["temptation"] > _noise(found, "temptation"):
        return "cannot tell", (
            f"On these figures, {who} would gain {gain} by leaving. Among {len(groups):,} groups, "
            "that much may be luck."
        )
    words = f"With these payments, none would gain by leaving. Nearest is {who}, with {gain}."
    if (sure < 0).all():
        return "none found" if tried else "no", words + tried
    return "none found", f"{words} The data cannot rule out a gain.{tried}"
