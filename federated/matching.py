"""The form in which a model gets its inputs and labels, by docs/reference/networks.md's rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch

from .data.arrays import Data, Form
from .data.samples import Samples
from .engines.threads import one_thread_each
from .errors import require
from .hardware import CPU
from .models import is_built_in
from .probe import Probe
from .streams import borrowed_global_stream
from .tasks import Task

Scale = bool | Literal["auto", "features"]


@dataclass(frozen=True)
class Match:
    """The data as a model will get it."""

    data: Data
    outputs: np.ndarray
    """Each class's place among the model's outputs."""
    are_codes: bool = False
    """Whether the model takes whole numbers, such as tokens."""

    @property
    def note(self) -> str:
        """What the model gets, in words."""
        scaling, shape = self.data.scaling, list(self.data.x_train.shape[1:])
        if self.data.is_masked:
            return f"the model gets passages of up to {shape[0]:,} tokens"
        if not self.data.form.scaled:
            done = "as they are" if scaling.spread == 1 else "as pixels from 0 to 1"
        elif scaling.by_feature:
            done = "standardised feature by feature"
        else:
            done = "standardised " + ("channel by channel" if len(shape) > 2 else "as a whole")
        return f"the model gets inputs of shape {shape}, {done}"

    @property
    def raw_size(self) -> float:
        """The root mean square of some inputs. 0 if they are standardised, or are codes."""
        if self.data.form.scaled or self.are_codes:
            return 0.0
        return float(self.data.x_train[:1000].float().square().mean().sqrt())

    @property
    def scales_alone(self) -> bool:
        """Whether a device that trains alone must fit a scale of its own.

        The mean of each of everyone's columns says much about where the classes lie, unlike the
        mean brightness of their images.
        """
        data = self.data
        has_means = data.scaling.by_feature or data.scaling.fill is not None
        return has_means and data.form.integers is None


def match(model: Any, samples: Samples, scale: Scale, task: Task) -> Match:
    """By default, a user's model gets raw arrays and images. All other inputs are standardised.

    A user's model also keeps their labels, if those are places among its outputs.
    """
    numbered = np.arange(len(samples.labels))
    if data := samples.prepared:
        return Match(replace(data, scaling=replace(data.scaling, by_feature=False)), numbered)
    if is_built_in(model):
        require(
            samples.kind != "tokens",
            "no built-in model takes passages of tokens; name your own, such as a function that "
            "returns one of Hugging Face's",
        )
        form = Form(scaled=False) if scale is False else _scaled_form(scale, model.needs_images)
        return Match(Data.of(samples, form), numbered)
    with one_thread_each(), borrowed_global_stream(0, CPU):
        probe = _fitting(model, samples, scale, task)
        are_codes = not probe.form.scaled and probe.takes_whole_numbers
    data = Data.of(samples, probe.form)
    if probe.has_an_output_for_each_label:
        return Match(data.with_own_labels(), np.array(samples.labels, int), are_codes)
    return Match(data, numbered, are_codes)


def _fitting(model: Any, samples: Samples, scale: Scale, task: Task) -> Probe:
    raw = Probe.first_to_fit(model, samples, _raw_forms(samples), task)
    if scale is False or (scale == "auto" and samples.kind not in ("table", "digits")):
        return raw
    if raw.takes_whole_numbers:
        require(
            scale == "auto",
            "it takes whole numbers, so they cannot be standardised; leave training.scale out",
        )
        return raw
    form = _scaled_form(scale, are_images=False)
    return Probe.first_to_fit(model, samples, [form, replace(form, usual=False)], task)


def _scaled_form(scale: Scale, are_images: bool) -> Form:
    if scale == "features":
        return Form(units="features")
    return Form(units="channels" if are_images else "guess")


def _raw_forms(samples: Samples) -> Iterator[Form]:
    """The forms that change no value, the closest to the user's own first."""
    x = samples.x_train
    if samples.kind == "tokens":
        yield Form(usual=False, scaled=False, integers=torch.int64)
        return
    if samples.kind in ("images", "digits", "pixels"):
        yield from (Form(usual=usual, scaled=False) for usual in (True, False))
        return
    if x.dtype == np.uint8:
        yield Form(usual=False, scaled=False, integers=torch.uint8)
    if x.dtype.kind in "iu":
        yield Form(usual=False, scaled=False, integers=torch.int64)
    yield from (Form(usual=usual, scaled=False) for usual in (False, True))
    if x.dtype.kind == "f" and (x % 1 == 0).all():  # tokens, as a text file gives them
        yield Form(usual=False, scaled=False, integers=torch.int64)
