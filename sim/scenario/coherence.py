"""Keys that are each valid, but do not make sense together."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from pydantic import ValidationError

from ...agents.base import unknown
from ...agents.devices.resources import RESOURCES
from ...agents.game.mechanism import Mechanism, Stackelberg
from ...agents.game.parameters import with_value
from ..errors import blame
from ..limits import MOST_DEVICES, MOST_TRAINED_DEVICES
from .distributions import Distribution
from .families import ALGORITHM, DETECTOR, MECHANISM, STRATEGY, VALUATION
from .hooks import check_forgery
from .messages import describe
from .principals import has_several_names
from .top_level import TopLevel


def check_settings(settings: TopLevel) -> None:
    """Refuse settings that cannot hold in the same round."""
    most = MOST_TRAINED_DEVICES if settings.training else MOST_DEVICES
    if not 1 <= settings.size <= most:
        raise ValueError(f"devices: there are {settings.size:,}; a run takes from 1 to {most:,}")
    for name, own in settings.by_server.items():
        with at_server(name):
            if own.mechanism is None:
                raise ValueError("mechanism: is missing")
            _check_server(own)
            if own.buys != settings.buys:
                raise ValueError(
                    f"its mechanism buys {own.buys}, but the devices' costs are for {settings.buys}"
                )
    _check_sabotage(settings)


def at_server(name: str) -> AbstractContextManager[Any]:
    """Errors in this block are those of a server, if it has a name."""
    return blame(f"servers.{name}") if name else nullcontext()


def _check_sabotage(settings: TopLevel) -> None:
    training = settings.training
    for name, group in settings.devices.items():
        if not (training and any(mode.sabotage for mode in group.offered_modes.values())):
            continue
        if training.continues or training.has_own_models:
            raise ValueError(
                f"devices.{name}.modes: sabotage needs one model that is trained anew in each "
                "round, out of which the sender can take its noise; leave out training.continues, "
                "personalise, and any algorithm that hands out models"
            )


def _check_server(settings: TopLevel) -> None:
    training, mechanism, detector = settings.training, settings.mechanism, settings.detector
    if mechanism.buys == "samples" and not (settings.curve or training):
        raise ValueError("needs a [curve] or a [training] table, to decide the accuracy")
    if mechanism.delivers() and not training:
        raise ValueError("mechanism.deliver: needs [training], since it hands out real networks")
    if settings.screening and not training:
        raise ValueError(
            "detector: needs [training], since it reads real uploads; spot_check reads none"
        )
    if detector and settings.most_uploads > detector.most_devices:
        raise ValueError(
            f"detector: {DETECTOR.name(detector)} takes up to {detector.most_devices} devices"
        )
    if training and settings.size > training.algorithm.most_devices:
        raise ValueError(
            f"training.algorithm: {ALGORITHM.name(training.algorithm)} takes up to "
            f"{training.algorithm.most_devices:,} devices"
        )
    if mechanism.buys not in tuple(RESOURCES):
        raise ValueError(f"mechanism: buys must be 'samples' or 'updates', not {mechanism.buys!r}")
    _check_modes(settings)
    check_stackelberg(settings.stackelberg, mechanism)
    check_valuation(settings, mechanism)
    for name, group in settings.devices.items():
        check_pairs(f"devices.{name}.strategy", group.members("strategy"), mechanism)
        check_own_tests(
            f"devices.{name}.tests_on", "own" in np.ravel(group.value("tests_on")), mechanism
        )
        if not settings.turnover:
            continue
        sizes = [group.value(key) for key in ("local_optimum", "capacity")]
        stated = not any(each is None or isinstance(each, Distribution) for each in sizes)
        if stated and np.greater(*sizes).any():
            raise ValueError(f"devices.{name}.local_optimum: is more than a newcomer's capacity")
        if training and group.value(settings.share_key) is None and not settings.has_owners:
            raise ValueError(
                f"devices.{name}.{settings.share_key}: must be stated for training with turnover, "
                "so that there is data left for newcomers"
            )


def _check_modes(settings: TopLevel) -> None:
    if settings.detector and not 0 <= settings.detector.fine <= 1e15:
        raise ValueError("detector.fine: must be a number from 0 to 1e+15")
    if settings.mechanism.buys == "samples":
        return
    for name, group in settings.devices.items():
        if group.offered_modes:
            raise ValueError(f"devices.{name}.modes: need a mechanism that buys samples")
    if any(map(has_several_names, settings.tables_of_devices)):
        raise ValueError("names: need a mechanism that buys samples, to split or copy them")
    if settings.fine is not None:
        raise ValueError("detector: foreseen and fine need a mechanism that buys samples")


def check_stages(stages: Sequence[TopLevel], strategies: list[Any]) -> None:
    """Refuse what can go wrong between the stages of a run that has these strategies."""
    imitations = [stage.imitation for stage in stages if stage.imitation]
    if imitations:
        for own in (each for stage in stages for each in stage.by_server.values()):
            check_pairs("imitation", strategies, own.mechanism)
    if any(stage.servers or stage.has_rivalry for stage in stages) and any(
        has_several_names(each) for stage in stages for each in stage.tables_of_devices
    ):
        raise ValueError("names: false names cannot be played among [servers], or with rivalry")
    growing = any(stage.turnover and stage.turnover.entry_rate is not None for stage in stages)
    if growing and any(imitation.network for imitation in imitations):
        raise ValueError(
            "turnover.entry_rate: a network has a fixed number of places; leave the key out, so "
            "that each newcomer takes a leaver's"
        )


def check_stackelberg(plan: Stackelberg | None, mechanism: Any) -> None:
    """Refuse a parameter that this mechanism lacks, or that cannot take the whole range."""
    if plan is None:
        return
    name, parameters = MECHANISM.name(mechanism), type(mechanism).model_fields
    if mechanism.buys != "samples":
        raise ValueError("stackelberg: needs a market for samples, where a server expects accuracy")
    if plan.parameter not in parameters:
        raise ValueError(
            f"stackelberg: {name} has an {unknown('parameter', plan.parameter, parameters)}"
        )
    inside = plan.low + (plan.high - plan.low) / math.pi  # which no whole-numbered one can take
    for value in (plan.low, plan.high, inside):
        try:
            with_value(mechanism, plan.parameter, value)
        except ValidationError as error:
            raise ValueError(
                f"stackelberg: must fit {name} from low to high; {describe(error)}"
            ) from None


def check_valuation(settings: TopLevel, mechanism: Mechanism) -> None:
    """Refuse values that cannot be worked out."""
    if settings.has_values(mechanism) and mechanism.buys != "samples" and not settings.training:
        raise ValueError("valuation: needs [training] where updates are bought")
    valuation = settings.valuation_under(mechanism)
    if valuation and settings.most_uploads > valuation.most_devices:
        raise ValueError(
            f"valuation: {VALUATION.name(valuation)} takes up to {valuation.most_devices} devices; "
            'valuation = "cosine" takes any number'
        )


def check_own_tests(key: str, any_on_own: bool, mechanism: Any) -> None:
    """Refuse devices that test on their own data, if the mechanism cannot serve them."""
    if any_on_own and type(mechanism).outcome is not Mechanism.outcome:
        raise ValueError(
            f"{key}: cannot be 'own' under a mechanism that sets the accuracy itself, as 'local' "
            "does, since the server would be credited with accuracies on the devices' own data; "
            "under any other mechanism, the column utility_alone has what each would get alone"
        )


def check_pairs(key: str, strategies: list[Any], mechanism: Any) -> None:
    """Refuse a strategy that makes no sense under the mechanism, blaming `key`."""
    for strategy in strategies:
        with blame(key):
            check_forgery(strategy)
        if objection := strategy.objection(mechanism):
            raise ValueError(
                f"{key}: {STRATEGY.name(strategy)} makes no sense under "
                f"{MECHANISM.name(mechanism)}: {objection}"
            )
