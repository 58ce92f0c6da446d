"""A model for each device: how devices come to foresee theirs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ....agents.base import Floats
from ....agents.beliefs.expectation import as_expectation
from ....agents.beliefs.own_model_fit import OwnModelEvidence, fitted, unfitted
from ....agents.beliefs.own_models import OwnModelFormula, WithOwnModels
from ....agents.devices.mode_table import TrainingVariant
from ....agents.devices.profiles import Profiles
from ....agents.game.options import STAY_OUT
from ....agents.game.outcome import Outcome
from ....agents.progress import tell
from ....agents.random_streams import RandomStreams
from ..state import Component, State
from .calibration_trials import placed, some_in_variant, trial_effort, trial_environment

_FEWEST_TRIALS = 4
_OF_A_VARIANT = (1.0, 0.5, 1.0, 0.25, 1.0, 0.1)
"""The part of its capacity that every device claims, in each trial of a variant of training."""


class OwnModels(Component):
    """On where an algorithm hands out models or devices personalise, and beliefs are calibrated."""

    def __init__(self, state: State) -> None:
        self._evidence: OwnModelEvidence | None = None
        self._tried: dict[str, Any] = {"calibrations": 0, "variants": np.array([], dtype=str)}
        self._fixed: dict[str, Any] = {}
        """The formula's fields that are not fitted."""

    def is_on(self, state: State) -> bool:
        return state.scenario.has_own_models and state.source.is_calibrated

    def stacks(self, state: State) -> bool:
        return True

    def before_round(self, state: State) -> None:
        if not (self._fixed or state.truth.capacity.any()):
            return
        self._fixed = self._fixed or _fixed_fields(state)
        belief = WithOwnModels(as_expectation(state.belief), unfitted(**self._fixed))
        if found := [_evidence_of(state, belief, *each) for each in self._new_trials(state)]:
            self._add(reduce(OwnModelEvidence.joined, found))
        state.belief = replace(belief, formula=self._formula(belief.formula))

    def after_round(self, state: State, outcome: Outcome) -> None:
        """A round of a model that continues is no evidence of a plateau."""
        belief, measured = outcome.game.context.belief, outcome.measurement
        if isinstance(belief, WithOwnModels) and measured.training and not measured.diverged:
            found = float(measured.accuracy), np.asarray(measured.model_accuracy)
            played = outcome.game.truth, outcome.counted
            self._add(OwnModelEvidence.of(belief, *played, found, state.round + 1))

    def saved(self) -> dict[str, Any]:
        if not self._evidence:
            return {}
        return {"evidence": dict(vars(self._evidence)), "tried": self._tried, "fixed": self._fixed}

    def restore(self, saved: dict[str, Any]) -> None:
        self._evidence = OwnModelEvidence(**saved["evidence"])
        self._tried, self._fixed = saved["tried"], saved["fixed"]

    def _add(self, more: OwnModelEvidence) -> None:
        self._evidence = self._evidence.joined(more) if self._evidence else more

    def _formula(self, blank: OwnModelFormula) -> OwnModelFormula:
        return fitted(blank, self._evidence) if self._evidence else blank

    def _new_trials(self, state: State) -> Iterator[tuple[Profiles, Floats, RandomStreams]]:
        """Whenever the shared belief has been calibrated, and for each variant that is new."""
        truth, modes, tried = state.truth.with_deadline(np.inf), state.truth.modes, self._tried
        if not truth.capacity.any():
            return
        variants = dict.fromkeys(modes.table.variants())
        self._tried = {
            "calibrations": state.source.calibrations,
            "variants": np.union1d(tried["variants"], modes.table.keys),
        }
        if tried["calibrations"] != state.source.calibrations:
            honest = truth if modes.is_neutral else placed(truth, modes, modes.twin[modes.entry[0]])
            for number, sizes in enumerate(_sizes(state)):
                yield honest, sizes, _streams_of(state, f"{number}")
        for variant in variants:
            if variant != TrainingVariant() and variant.key not in tried["variants"]:
                for number, part in enumerate(_OF_A_VARIANT):
                    streams = _streams_of(state, f"{variant.key} {number}")
                    devices = placed(truth, modes, some_in_variant(truth, modes, variant, streams))
                    yield devices, np.ceil(part * truth.capacity), streams


def _fixed_fields(state: State) -> dict[str, Any]:
    assert state.source.calibration
    trainer, capacity = state.source.calibration.trainer, state.truth.capacity
    return {
        "hands_out": trainer.settings.hands_out,
        "personalises": trainer.settings.personalise is not None,
        "untrained": trainer.accuracy(trainer.marks_by({})),
        "ceiling": trainer.ceiling,
        "usual_size": float(capacity[capacity > 0].mean()),
        "least": 0.01 * max(float(state.belief(capacity.sum())), 1e-4),
    }


def _sizes(state: State) -> Floats:
    from ...environments.calibration import with_token_sizes  # which loads torch

    assert state.now.training
    count = max(state.now.training.calibration_federations, _FEWEST_TRIALS)
    truth = state.truth
    return with_token_sizes(truth.device, truth.capacity, count, _streams_of(state, "sizes"))


def _evidence_of(
    state: State, belief: WithOwnModels, devices: Profiles, sizes: Floats, streams: RandomStreams
) -> OwnModelEvidence:
    tell(f"a trial of the devices' own models, on {sizes.sum():,.0f} samples")
    start = {"start": {}, "to_plateau": True} if state.scenario.continues else {}
    effort = replace(trial_effort(state, devices, 1.0), choice=sizes)
    trained = trial_environment(state, streams, **start).measure(effort)
    measured = float(trained.accuracy), np.asarray(trained.model_accuracy)
    return OwnModelEvidence.of(belief, devices, np.where(sizes > 0, sizes, STAY_OUT), measured, 0)


def _streams_of(state: State, purpose: str) -> RandomStreams:
    return RandomStreams(state.streams.key(f"trial {purpose} of own models"))
