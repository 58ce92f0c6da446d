"""The names of a sweep's cells as a reader gets them: with no JSON, and with what differs."""

import json
import math
import re
from collections.abc import Iterable
from itertools import groupby, takewhile
from typing import Any

_VALUE = re.compile(r"(?:^|(?<==))[{\[]")
_KEY = re.compile(r"[^\s(),;=]+(?==)")
_WORD = re.compile(r"[^\s(),;\[\]]+[\s(),;\[\]]*|.")


def readable(label: object) -> str:
    """A label whose tables and lists are spelt as in `realfm(profit_margin=0.5)`."""
    text, start = str(label), 0
    while found := _VALUE.search(text, start):
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.start())
        except ValueError:
            start = found.end()
            continue
        head = text[: found.start()] + spelt(value)
        text, start = head + text[end:], len(head)
    return text


def told_apart(labels: Iterable[object], width: int) -> list[str]:
    """Readable labels. If any is longer than `width`, they lose what they all share.

    First dotted keys lose their beginnings, and then "…" stands for shared words, or else letters.
    """
    texts = [readable(each) for each in labels]
    if len(set(texts)) < 2 or max(map(len, texts)) <= width:
        return texts
    keys = {key for each in texts for key in _KEY.findall(each)}
    if len({key.rpartition(".")[2] for key in keys}) == len(keys):
        texts = [_KEY.sub(lambda key: key[0].rpartition(".")[2], each) for each in texts]
    words = [_WORD.findall(each) for each in texts]
    shared = set.intersection(*({_bare(word) for word in each} for each in words))
    short = [_without(shared, each) for each in words]
    tried = (texts, width), (short, 2 * width), (_middles(texts), math.inf)
    fitting = (
        it for it, most in tried if len(set(it)) == len(set(texts)) and max(map(len, it)) <= most
    )
    return next(fitting, texts)


def spelt(value: Any) -> str:
    """A scenario's value, with a table as in `realfm(profit_margin=0.5)`."""
    if isinstance(value, list):
        return f"[{', '.join(map(spelt, value))}]"
    if not isinstance(value, dict):
        return value if isinstance(value, str) else json.dumps(value)
    tag = next((key for key in ("name", "distribution") if key in value), None)
    keys = ", ".join(f"{key}={spelt(each)}" for key, each in value.items() if key != tag)
    return f"{value.get(tag, '')}({keys})" if keys else str(value.get(tag, "()"))


def _bare(word: str) -> str:
    return word.strip(" (),;[]")


def _without(shared: set[str], words: list[str]) -> str:
    runs = groupby(words, lambda word: _bare(word) in shared)
    return " ".join("…" if is_shared else _bare("".join(run)) for is_shared, run in runs)


def _shared_start(texts: list[str]) -> int:
    return len(list(takewhile(lambda each: len(set(each)) == 1, zip(*texts, strict=False))))


def _middles(texts: list[str]) -> list[str]:
    """The texts without the letters that all begin and end with, but for a few."""
    start, end = (max(_shared_start([it[::way] for it in texts]) - 8, 0) for way in (1, -1))
    end = min(end, min(map(len, texts)) - start)
    return ["…" * (start > 0) + it[start : len(it) - end] + "…" * (end > 0) for it in texts]
