"""The parts of a network that its author froze."""

from collections.abc import Sequence

from torch import nn

NORMS = nn.modules.batchnorm._NormBase  # noqa: SLF001


def frozen_layers(network: nn.Module) -> list[str]:
    """The names of the layers that must stay in evaluation mode while the rest trains.

    They are those that the author put into it, and normalisations whose parameters are frozen,
    since their running statistics would otherwise move. A whole network in evaluation mode says
    nothing, because that is how pretrained ones are handed out. Nor do the modes within PEFT's
    wrapper, which is new, and so in training mode, around such a one.
    """
    says_something = network.training and not hasattr(network, "peft_config")
    return [
        name
        for name, layer in network.named_modules()
        if (says_something and not layer.training) or _is_frozen_norm(layer)
    ]


def set_training(network: nn.Module, frozen: Sequence[str]) -> nn.Module:
    """Put all but the frozen layers into training mode."""
    network.train()
    for name in frozen:
        layer = network.get_submodule(name)
        if isinstance(layer, nn.RNNBase):
            layer.dropout = 0.0  # the same effect, and cuDNN has no backward pass in the other mode
        else:
            layer.training = False
    return network


def _is_frozen_norm(layer: nn.Module) -> bool:
    if not isinstance(layer, NORMS):
        return False
    own = list(layer.parameters())
    return bool(own) and not any(each.requires_grad for each in own)
