"""Arrays as a reader found them, before their targets are looked at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import require
from .samples import Kind, OneSet, Samples
from .targets import Classes
from .tokens import of_one_length


@dataclass(frozen=True)
class Part:
    """A training set, a test set, or all the samples."""

    x: Any
    y: Any
    owner: Any = None
    are_tokens: bool = False
    """Whether the inputs are passages, which may be padded to any length."""
    is_masked: bool = False
    """Whether their padding is known, and marked as `tokens` says."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def joined(cls, by_owner: Sequence[tuple[str, "Part"]]) -> "Part":
        """All the owners' samples."""
        names, parts = [name for name, _ in by_owner], _alike([part for _, part in by_owner])
        for name, part in zip(names, parts, strict=True):
            x, y, first = part.x, part.y, parts[0].x
            require(len(x) == len(y), f"{name} has {len(x)} inputs, but {len(y)} labels")
            require(
                x.shape[1:] == first.shape[1:],
                f"the samples of {name} have shape {x.shape[1:]}, and those of {names[0]} "
                f"{first.shape[1:]}; pad them to one shape",
            )
            require(
                y.shape[1:] == parts[0].y.shape[1:],
                f"the labels of {name} have shape {y.shape}, unlike those of {names[0]}",
            )
        return replace(
            parts[0],
            x=np.concatenate([part.x for part in parts]),
            y=np.concatenate([part.y for part in parts]),
            owner=np.repeat(names, [len(part.x) for part in parts]),
            warnings=tuple(dict.fromkeys(each for part in parts for each in part.warnings)),
        )


@dataclass(frozen=True)
class Given:
    """One part, of which a fifth will be the test set, or those to train, test and validate on."""

    parts: Sequence[Part]
    kind: Kind = "arrays"
    is_standard: bool = False

    def samples(self, reader: Classes) -> Samples | OneSet:
        """Checked, with the targets of this kind."""
        train, *rest = parts = _alike(self.parts)
        warnings = tuple(dict.fromkeys(each for part in parts for each in part.warnings))
        kind = "tokens" if train.is_masked else self.kind
        more: dict[str, Any] = {"kind": kind, "warnings": warnings, "reader": reader}
        if not rest:
            return OneSet.from_arrays(train.x, train.y, train.owner, **more)
        test, *own = rest
        if own:
            train = _with_validation(train, *own)
        arrays = train.x, train.y, test.x, test.y, train.owner, test.owner
        samples = replace(Samples.from_arrays(*arrays, **more), is_standard=self.is_standard)
        return samples.validating_on_last(len(own[0].x)) if own else samples


def _with_validation(train: Part, validation: Part) -> Part:
    """Both as one part. Its last rows are never dealt, so any owner's name will do for them."""
    pair = ("train", train), ("validation", validation)
    whole = Part.joined(
        [(name, replace(it, x=np.asarray(it.x), y=np.asarray(it.y))) for name, it in pair]
    )
    if train.owner is None:
        return replace(whole, owner=None)
    owner = np.asarray(train.owner)
    return replace(whole, owner=np.append(owner, owner[:1].repeat(len(validation.x))))


def _alike(parts: Sequence[Part]) -> Sequence[Part]:
    """Passages are padded to the longest of any part."""
    if not all(part.are_tokens for part in parts):
        return parts
    is_masked = any(part.is_masked or part.x.shape[1] != parts[0].x.shape[1] for part in parts)
    padded = of_one_length([part.x for part in parts], [part.y for part in parts])
    return [
        replace(part, x=x, y=y, is_masked=is_masked)
        for part, x, y in zip(parts, *padded, strict=True)
    ]
