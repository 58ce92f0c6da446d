"""A GPU for machines that have none. It needs only torch.

Its tensors say that they are on another device, hold real values on the CPU, and refuse to mix with
the host's. That device is `meta`, the only one whose backward pass runs without a driver.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

CARD, aten = torch.device("meta"), torch.ops.aten
_MAY_MIX = (aten.copy_.default, aten._to_copy.default)
_TAKE_HOST_INDICES = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)
_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        made = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=CARD
        )
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    def __deepcopy__(self, memo):
        made = self.detach().clone().requires_grad_(self.requires_grad)
        made._is_param = isinstance(self, torch.nn.Parameter)
        return memo.setdefault(id(self), made)

    def __repr__(self):
        return f"OnCard({self.held!r})"

    def tolist(self):
        return self.held.tolist()


def _run(operation, args, kwargs):
    given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    is_there = any(isinstance(each, OnCard) for each in given)
    target = kwargs.get("device")
    if not is_there and target != CARD:
        return operation(*args, **kwargs)
    at_home = [each for each in given if not isinstance(each, OnCard) and each.ndim]
    if operation in _TAKE_HOST_INDICES and isinstance(args[0], OnCard):
        at_home = [each for each in at_home if each.is_floating_point()]
    if is_there and at_home and operation not in _MAY_MIX:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    plain, keys = tree_map_only(OnCard, lambda each: each.held, (args, kwargs))
    result = operation(*plain, **keys | ({"device": torch.device("cpu")} if target else {}))
    if operation is aten.copy_.default:
        return args[0]
    if target not in (None, CARD):
        return result
    result = tree_map_only(torch.Tensor, OnCard, result)
    return return_and_correct_aliasing(operation, args, kwargs, result) if is_there else result


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _Functions(TorchFunctionMode):
    """What happens before torch dispatches: new tensors get their values, and cuDNN its say."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == CARD:
            return function(*args, **kwargs | {"device": None}).to(CARD)
        if function is torch.Tensor.__setitem__ and isinstance(args[2], int | float):
            args = *args[:2], args[0].new_full((), args[2])
        result = function(*args, **kwargs)
        if function in _RECURRENT and result[0].is_meta and result[0].requires_grad and not args[6]:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        return result


@contextmanager
def pretend_card():
    """Within this, whatever is sent to the device that it yields is `OnCard`."""
    with _Functions(), _Operations():
        yield CARD
