"""Copies of a network that train as it would."""

import copy

import torch
from torch import Tensor, nn

from .hardware import CPU


def copied(
    network: nn.Module, hardware: torch.device = CPU, shares_frozen: bool = True
) -> nn.Module:
    """A copy on the hardware, with all that `deepcopy` and `.to` leave behind.

    That is tensors which are plain attributes, and hooks on the parameters' gradients. Frozen
    parameters share their memory with the original's, unless either is a user's to change.
    """
    # torch copies no tensor that was computed from others, such as `weight_norm` leaves in a layer.
    attributes = (each for layer in network.modules() for each in vars(layer).values())
    computed = (each for each in attributes if isinstance(each, Tensor) and not each.is_leaf)
    ready: dict[int, Tensor] = {id(each): each.detach().clone() for each in computed}
    for each in network.parameters() if shares_frozen else ():
        if type(each) is nn.Parameter and not each.requires_grad:
            ready[id(each)] = nn.Parameter(each.data, requires_grad=False)
    other = copy.deepcopy(network, ready)
    for each in other.parameters():
        if not each.is_leaf:  # as in the copy of a scripted network
            each.detach_().requires_grad_()
    for layer in other.to(hardware).modules():
        plain = {name: each for name, each in vars(layer).items() if isinstance(each, Tensor)}
        vars(layer).update({name: each.to(hardware) for name, each in plain.items()})
    own = dict(other.named_parameters(remove_duplicate=False))
    for name, each in network.named_parameters():
        for hook in (each._backward_hooks or {}).values() if each.requires_grad else ():  # noqa: SLF001
            own[name].register_hook(hook)
    return other
