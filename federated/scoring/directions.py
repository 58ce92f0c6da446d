"""Scores that compare uploads with each other, and need no data."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..hardware import send
from ..uploads import Uploads

_ROUNDING = 1e-4
"""What is left of an exact copy, as a part of its length."""
_FAR_APART = 0.25
"""A cosine distance that tells two updates apart, however much others may differ."""


def agreement(uploads: Uploads) -> np.ndarray:
    """The cosine between each update and the weighted sum of the others' normalised updates.

    A zero update scores 0. The only nonzero one has nothing to disagree with, and scores 1.
    """
    values, size = uploads.start.values, uploads.trainable
    share = send(uploads.share, values.device).to(values.dtype)
    lengths, scores, consensus = 0 * share, 0 * share, torch.zeros_like(values[:size])
    for rows, updates in _chunks(uploads):
        lengths[rows] = updates[:, :size].norm(dim=1)
        consensus += (share / lengths).where(lengths > 0, 0)[rows] @ updates[:, :size]
    for rows, updates in _chunks(uploads):
        own = updates[:, :size] / lengths[rows, None].clamp(min=1e-30)
        scores[rows] = (own * normalize(consensus - share[rows, None] * own, dim=1)).sum(dim=1)
    return _as_scores(scores.where(lengths.count_nonzero() > 1, lengths > 0))


def novelty(uploads: Uploads) -> np.ndarray:
    """How far the new part of each update looks like training, and not like noise.

    The new part is what is left once the direction of the last global step is taken out. Training
    moves some weights far more than others, and much the same ones on every device, while noise
    moves all alike. So the score is a correlation over the weights: between the sizes of the new
    part's entries, and those of the others' new parts and the last step.

    An update with no new part scores 0. One with nothing to be compared with scores 1.
    """
    size = uploads.trainable
    last_step = uploads.start.values[:size] * 0 if uploads.last_step is None else uploads.last_step
    direction = normalize(last_step[:size], dim=0)

    def new_pattern(updates: Tensor) -> Tensor:
        whole = updates[:, :size]
        new = whole - (whole @ direction)[:, None] * direction
        is_new = new.norm(dim=1) > _ROUNDING * whole.norm(dim=1)
        return _pattern(new) * is_new[:, None]

    usual = _pattern(direction)
    for _, updates in uploads.chunks():
        usual += new_pattern(updates).sum(dim=0)
    scores = usual.new_zeros(len(uploads.share))
    for rows, updates in _chunks(uploads):
        own = new_pattern(updates)
        others = usual - own
        correlation = (own * normalize(others, dim=1)).sum(dim=1)
        scores[rows] = correlation.where(others.norm(dim=1) > _ROUNDING, own.norm(dim=1))
    return _as_scores(scores)


def distinctness(uploads: Uploads) -> np.ndarray:
    """Each update's cosine distance from the nearest earlier one, as a part of the median distance.

    The first update scores 1, and so does a zero one. None scores more.
    """
    rows, updates = (list(each) for each in zip(*uploads.chunks(), strict=True))
    order = np.argsort(rows := np.concatenate(rows))
    unit = normalize(torch.cat(updates)[:, : uploads.trainable], dim=1)
    distance = _as_scores(1 - unit @ unit.T)[np.ix_(order, order)].clip(min=0)
    scores, is_earlier = np.ones(len(uploads.share)), np.tri(len(rows), k=-1, dtype=bool)
    if len(rows) > 1:
        usual = np.clip(
            np.quantile(distance[is_earlier], 0.5, method="higher"), _ROUNDING, _FAR_APART
        )
        scores[rows[order]] = np.minimum(
            distance.min(axis=1, where=is_earlier, initial=1) / usual, 1
        )
    return scores


def _chunks(uploads: Uploads) -> Iterator[tuple[Tensor, Tensor]]:
    """The uploads' chunks, with their rows on the hardware, where indexing does not wait."""
    return ((send(rows, updates.device), updates) for rows, updates in uploads.chunks())


def _pattern(values: Tensor) -> Tensor:
    """The entries' sizes, centred and of length 1: the dot product of two is their correlation."""
    sizes = values.abs()
    return normalize(sizes - sizes.mean(dim=-1, keepdim=True), dim=-1)


def _as_scores(values: Tensor) -> np.ndarray:
    return values.cpu().numpy().astype(np.float64)
