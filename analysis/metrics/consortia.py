"""A consortium's answers, for the terminal and the page alike."""

import numpy as np

from ..store.consortia import Consortium
from .consortium_words import (
    CLEAR,
    PROBABLE,
    figure,
    members_in_words,
    names_in_words,
    rounding,
    size_in_words,
    split_in_words,
    sureness,
)

Answer = tuple[str, str]
"""A few words, and what lies behind them."""

_GAINS, _EFFECTS = ("gains", "gain", "loses", "lose"), ("helps", "help", "harms", "harm")
"""For one owner above 0, for several, and the same below 0."""
_OPEN = "cannot tell"


def metric_in_words(found: Consortium) -> str:
    """What the scores are, and why."""
    metric, why = found.manifest["metric"], found.manifest["why_metric"]
    rows = "your test set" if found.manifest["common_test"] else "each owner's own held-out rows"
    floor = ", and held at 0 or above, so a loss may be larger than shown" * (metric == "R²")
    return f"The score is {metric}{f', since {why}' * bool(why)}. It is measured on {rows}{floor}."


def method_in_words(found: Consortium) -> str:
    """What was trained."""
    seeds, orders, owners = found.manifest["seeds"], found.manifest["orders"], found.owners
    trained = f"coalitions trained the model {found.manifest['model']}"
    if not orders:
        return f"All {2 ** len(owners) - 1:,} {trained} on each of {seeds} seeds."
    count = len(found.scores.drop_duplicates(["seed", "code"]))
    return (
        f"Over {seeds} seeds, {count:,} {trained}. Values are sampled from {orders * seeds:,} "
        "orders of arrival, with standard errors of up to "
        f"{size_in_words(found, owners['value_error'].max(), 'value')}."
    )


def answers(found: Consortium) -> list[tuple[str, str, str]]:
    """The questions that a consortium asks, in order, each with its `Answer`."""
    main = found.manifest["main"]
    whom = f"a federation of {members_in_words(found, main)}" if "0" in main else "the others"
    return [
        ("Does federating pay?", *_whether_it_pays(found)),
        ("Who gains, if all join?", *_who_gains(found)),
        (f"Who helps or harms {whom}?", *_who(found, "effect", _EFFECTS)),
        ("Whose value is highest?", *_highest(found)),
        ("Who should join?", *_who_joins(found)),
        ("Who should pay whom?", *_who_pays(found)),
        ("Would a group leave?", *_who_leaves(found)),
    ]


def _whether_it_pays(found: Consortium) -> Answer:
    owners, splits = found.owners, found.splits
    together, advised = splits[splits["parts"] == 1], splits[splits["advised"]]
    of_all = sureness(found, together, "worth")[0]
    uncounted = owners["name"][~owners["counts"]]
    but = f", not counting that of {names_in_words(uncounted)}" if len(uncounted) else ""
    words = f"If all join, their gains add up to {figure(found, together.iloc[0], 'worth')}{but}."
    if advised.equals(together):
        return "yes" if of_all > 0 else _OPEN, words
    if not owners["left_out"].all():
        words += f" As advised below, they add up to {figure(found, advised.iloc[0], 'worth')}."
    of_split = sureness(found, advised, "worth", among=len(found.coalitions))[0]
    if of_all > 0 or of_split > 0:
        return "yes" if CLEAR in (of_all, of_split) else "probably", words
    may_pay = (found.coalitions["worth_high"] > rounding(found, "worth")).any()
    return _OPEN if not of_all else "not for all together" if may_pay else "no", words


def _who_gains(found: Consortium) -> Answer:
    short, words = _who(found, "gain", _GAINS)
    if found.owners["federation"].nunique() > 1 and not found.owners["left_out"].all():
        there, _ = _findings(found, sureness(found, found.owners, "benefit"), _GAINS)
        words += f" If they join as advised, {'; '.join(there)}." * bool(there)
    return short, words


def _who(found: Consortium, column: str, verbs: tuple[str, ...]) -> Answer:
    owners = found.owners
    clauses, counts = _findings(found, sure := sureness(found, owners, column), verbs)
    sentences, rest = [f"{each}." for each in clauses], owners[sure == 0]
    if len(rest):
        whom = names_in_words(rest["name"]) if len(rest) < 4 else f"the other {len(rest)}"
        most, bound = rest[[f"{column}_low", f"{column}_high"]].abs().max().max(), ""
        if rest[column].notna().all():
            bound = f", and lies within ±{size_in_words(found, most, column)}"
        sentences.append(
            f"For {whom if clauses else 'each owner'}, the {column} cannot be told from 0{bound}."
        )
    return ", ".join(counts) or _OPEN, " ".join(sentences)


def _findings(
    found: Consortium, sure: np.ndarray, verbs: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Clauses that name the owners, and the same as counts."""
    clauses, counts = [], []
    for level in CLEAR, PROBABLE, -CLEAR, -PROBABLE:
        if len(names := found.owners["name"][sure == level]):
            verb, is_clear = verbs[2 * (level < 0) + (len(names) > 1)], abs(level) == CLEAR
            clauses.append(
                f"{names_in_words(names)} {'clearly' if is_clear else 'probably'} {verb}"
            )
            counts.append(f"{len(names)} {'' if is_clear else 'probably '}{verb}")
    return clauses, counts


def _highest(found: Consortium) -> Answer:
    owners, sentences = found.owners, []
    if owners["may_be_highest"].all():
        return _OPEN, "No owner's value can be told from another's."
    for end in "highest", "lowest":
        ranked = owners.sort_values("value", ascending=end == "lowest", kind="stable")
        if len(names := ranked["name"][ranked[f"may_be_{end}"]]) == 1:
            sentences.append(f"{names.iloc[0]} has the {end}.")
        else:
            sentences.append(f"The {end} may be that of any of {names_in_words(names)}.")
    best = owners["name"][owners["may_be_highest"]]
    return best.iloc[0] if len(best) == 1 else f"one of {len(best)}", " ".join(sentences)


def _who_joins(found: Consortium) -> Answer:
    owners, splits, count = found.owners, found.splits, len(found.owners)
    members, sure = owners[~owners["left_out"]], sureness(found, splits, "lead")
    weighed = splits[splits["eligible"]]
    ties = splits[splits["eligible"] & ~splits["advised"] & (sure >= 0)]
    is_plain = ties["parts"].isin([weighed["parts"].min(), count]).to_numpy()
    is_open = is_plain.any() or (members.empty and len(ties) > 0)
    advised = split_in_words(found, splits["code"][splits["advised"]].iloc[0])
    sentences = [f"{'For want of evidence, the' if is_open else 'The'} advice is {advised}."]
    if rivals := [
        f"{split_in_words(found, row['code'])}, which would add {figure(found, row, 'lead')}"
        for row in ties[is_plain | (np.arange(len(ties)) == 0)].to_dict("records")
    ]:
        sentences.append(f"The data cannot tell this from {'; nor from '.join(rivals)}.")
    if len(worse := splits[(splits["parts"] == 1) & (sure < 0)]):
        sentences.append(
            f"Everyone together is worse: it adds {figure(found, worse.iloc[0], 'lead')}."
        )
    if len(random := owners["name"][owners["looks_random"]]):
        sentences.append(
            f"The model predicts the others' labels, but is not shown to predict those of "
            f"{names_in_words(random)}, so any gain there counts as 0. Check those labels, or try "
            "another model."
        )
    short = {0: "nobody", count: "all"}.get(len(members), f"{len(members)} of the {count}")
    if (formed := members["federation"].nunique()) > 1:
        short += f", in {formed} federations"
    if is_open:
        short = "not all together" if len(worse) else _OPEN
    return short, " ".join(sentences)


def _who_pays(found: Consortium) -> Answer:
    members = found.owners[~found.owners["left_out"]]
    payment, least = members["payment"], rounding(found, "payment")
    payers, paid = members["name"][payment < -least], members["name"][payment > least]
    if payers.empty or paid.empty:
        return "nobody", "No federation forms." if members.empty else "No payment is needed."
    total = size_in_words(found, payment.clip(lower=0).sum(), "payment")
    pay = "pay" if len(payers) > 1 else "pays"
    words = (
        f"On these figures, {names_in_words(payers)} {pay} {total} in all to "
        f"{names_in_words(paid)}, and no member is worse off than alone."
    )
    if not (sure := sureness(found, members, "payment")).any():
        return _OPEN, f"{words} But no payment can be told from 0."
    if not sure.all():
        words += f" Only for {names_in_words(members['name'][sure != 0])} can that be told from 0."
    short = f"{len(payers)} {pay} {len(paid)} {'others' if len(paid) > 1 else 'other'}"
    return short + ("" if (np.abs(sure) == CLEAR).all() else ", probably"), words


def _who_leaves(found: Consortium) -> Answer:
    if found.owners["left_out"].all():
        return "no", "There is no federation to leave."
    groups = found.coalitions.dropna(subset="temptation")
    tried = f" Only {len(groups):,} groups were tried." if found.manifest["orders"] else ""
    sure = sureness(found, groups, "temptation")
    top = groups.iloc[np.lexsort((groups["temptation"], np.maximum(sure, 0)))[-1]]
    who, gain = members_in_words(found, top["code"]), figure(found, top, "temptation")
    if sure.max() == CLEAR:
        return "yes", f"Even with these payments, {who} would gain {gain} by leaving.{tried}"
    if top["temptation"] > rounding(found, "temptation"):
        return _OPEN, (
            f"On these figures, {who} would gain {gain} by leaving. Among {len(groups):,} groups, "
            "that much may be luck."
        )
    words = f"With these payments, none would gain by leaving. Nearest is {who}, with {gain}."
    if (sure < 0).all():
        return "none found" if tried else "no", words + tried
    return "none found", f"{words} The data cannot rule out a gain.{tried}"
