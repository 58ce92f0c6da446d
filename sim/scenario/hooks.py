"""Mistakes in a plug-in's class that would otherwise pass in silence."""

import difflib
import inspect
from functools import lru_cache
from typing import Any, get_args

from ...agents.base import unknown
from ...agents.devices.mode_table import Forgery


@lru_cache(maxsize=256)
def misspelt_hooks(kind: type) -> list[str]:
    """Warnings of names in a user's class that are nearly, but not quite, ones that we call."""
    kinds = list(kind.__mro__)
    ours = [each for each in kinds if each.__module__.startswith("fedmarket.")]
    hooks = {name for each in ours for name in vars(each) if not name.startswith(("_", "model_"))}
    theirs = kinds[: kinds.index(ours[0])] if ours else []
    own = {name for each in theirs for name in vars(each) if not name.startswith("_")}
    return [
        f"the market makes no use of {kind.__name__}.{name}; did you mean {meant}?"
        for name in sorted(own - hooks)
        for meant in difflib.get_close_matches(name.lower(), hooks - own, n=1, cutoff=0.85)
    ]


@lru_cache(maxsize=256)
def check_hooks(kind: type, base: type) -> None:
    """Refuse a class in which the name of one of its base's hooks means something else."""
    if not issubclass(kind, base):  # such as a plain torch network
        return
    for name, ours in vars(base).items():
        own = getattr(kind, name, None)
        if name.startswith("_") or not inspect.isfunction(ours) or own is ours:
            continue
        _, *arguments = inspect.signature(ours).parameters
        is_method = inspect.isfunction(inspect.getattr_static(kind, name, None))
        try:
            inspect.signature(own).bind(*[kind] * is_method, *arguments)  # pyright: ignore[reportArgumentType]
        except TypeError:
            raise ValueError(
                f"{kind.__name__}.{name} is a hook, which the market calls with "
                f"({', '.join(arguments)}); let it take those, or give it another name"
            ) from None


def check_forgery(strategy: Any) -> None:
    """Refuse a forgery that is neither a built-in one's name nor a function."""
    forgery, known = strategy.forges(), get_args(Forgery)
    if forgery and not callable(forgery) and forgery not in known:
        raise ValueError(
            f"{type(strategy).__name__}.forges(): {unknown('forgery', forgery, known)} "
            "(or return a function of your own)"
        )
