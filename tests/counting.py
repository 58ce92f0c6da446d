"""What a GPU would be asked to do, seen on meta tensors. It needs only torch."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


class Counter(TorchDispatchMode):
    """Counts operations, waits for the host, and the most bytes that new tensors held at once.

    `launches` are the operations that are not views. The host reads zeros.
    An operation that mixes host and meta tensors fails.
    """

    def __init__(self):
        super().__init__()
        self.operations = self.launches = self.waits = self.peak = 0
        self._held, self._bytes = weakref.WeakSet(), 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = tensors_in((args, kwargs))
        assert len({each.device for each in given if each.ndim}) <= 1, operation
        self.operations += 1
        self.launches += not operation.is_view
        if given and given[0].is_meta:
            if operation is torch.ops.aten._local_scalar_dense.default:
                self.waits += 1
                return torch.zeros((), dtype=given[0].dtype).item()
            if operation is torch.ops.aten._to_copy.default and str(kwargs.get("device")) == "cpu":
                self.waits += 1
                return torch.zeros(given[0].shape, dtype=kwargs.get("dtype") or given[0].dtype)
        result = operation(*args, **kwargs)
        old = [each.untyped_storage() for each in given]
        for storage in (each.untyped_storage() for each in tensors_in(result) if each.is_meta):
            if storage not in self._held and not any(storage is each for each in old):
                self._hold(storage)
        return result

    def _hold(self, storage):
        self._held.add(storage)
        self._bytes += storage.nbytes()
        self.peak = max(self.peak, self._bytes)
        weakref.finalize(storage, self._release, storage.nbytes())

    def _release(self, size):
        self._bytes -= size
