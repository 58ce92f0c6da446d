"""From the devices' choices to the work that is trained on, for a round or for the audit."""

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.beliefs.detection import SpotCheck
from ...agents.game.game import Game
from ...agents.random_streams import RandomStreams
from ..engine.state import World
from ..environments.source import Work


def work_for(
    world: World, game: Game, choice: Floats, scripted: np.ndarray, streams: RandomStreams
) -> Work:
    """`game` has the devices in their modes, and `scripted` is their strategies' forgeries."""
    clients, claimed = world.population.client_data(), np.maximum(choice, 0)
    manner = game.truth.modes.now if game.truth.modes else None
    forgery, forges = scripted, scripted != ""
    if manner:
        forgery, forges = np.where(forges, scripted, manner.forgery), forges | manner.forges
    usual = clients.weights(claimed, game.mechanism.buys == "samples")
    return Work(
        clients=clients.in_manner(manner) if manner else clients,
        collected=np.where(forges, 0.0, claimed),
        claimed=claimed,
        forgery=forgery if forges.any() else (),
        manner=manner,
        spotted=_spotted(world, forges & (game.truth.received(claimed) > 0), streams),
        detector=world.now.screening,
        delivers=game.mechanism.delivers(),
        streams=streams,
        has_values=game.context.values is not None,
        valuation=world.valuation,
        weight=game.weights(usual) if world.now.training else None,
    ).timed(game.truth)


def _spotted(world: World, forges: Booleans, streams: RandomStreams) -> Booleans | bool:
    if not isinstance(check := world.now.detector, SpotCheck):
        return False
    return forges & (streams.uniform("spot check", world.population["device"]) < check.chance)
