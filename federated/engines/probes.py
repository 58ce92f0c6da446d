"""What trying a network on a few samples shows about the ways in which it can be trained."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..data.arrays import Data
from ..dropout import own_stream
from ..errors import TrainingError, require
from ..hardware import CPU
from ..losses import Criterion
from ..readout import Readout
from ..streams import borrowed_global_stream, global_state


def try_out(network: nn.Module, data: Data, criterion: Criterion | None) -> tuple[Readout, bool]:
    """How to read the network's output, and whether a step draws from a global generator."""
    x, labels = data.x_train[[0, -1]], data.y_train[[0, -1]]
    with own_stream(network, 0, CPU):
        readout = Readout.of(network, x, data.labels)  # lazy layers draw their weights now
        trains = any(each.requires_grad for each in network.parameters())
        require(trains, "the model has no trainable parameters")
        before = global_state()
        readout = readout.with_loss(criterion, network, x, labels)
    return readout, before != global_state()


def takes_channels_last(network: nn.Module, readout: Readout, x: Tensor, labels: Tensor) -> bool:
    """Convolutions are faster in this memory format, but a model that calls `view` breaks."""
    if not any(isinstance(module, nn.Conv2d) for module in network.modules()):
        return False
    try:
        network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        readout.checked(network, x, labels)
    except (RuntimeError, TrainingError):
        return False
    return True


@dataclass(frozen=True)
class Specimen:
    """A network in training mode with four samples, on the CPU. No probe changes it."""

    network: nn.Module
    readout: Readout
    x: Tensor

    def mixes_samples(self) -> bool:
        """Whether padding a batch would change any buffer, or its other samples' gradients."""
        network, x = copy.deepcopy(self.network), self.x
        with torch.no_grad(), borrowed_global_stream(0, CPU):
            for each in network.parameters():  # a layer that starts at 0 would hide the others
                each.add_(torch.randn_like(each), alpha=0.01)
        for each in network.modules():
            each.training &= not isinstance(each, nn.Dropout)

        def differ(first: Tensor, second: Tensor, seed: int = 0) -> bool:
            one, other = self._gradient(network, first, 0), self._gradient(network, second, seed)
            return not (one - other).norm() <= 1e-4 * one.norm()

        by_company = differ(x, x[[0, 0, 0, 0]])
        buffers = zip(network.buffers(), self.network.buffers(), strict=True)
        if by_company or not all(torch.equal(*pair) for pair in buffers):
            return True
        if differ(x, x, seed=1):  # it would draw other numbers for another length
            network.eval()
        return differ(x, x[:2])

    def _gradient(self, network: nn.Module, batch: Tensor, seed: int) -> Tensor:
        """Of a function of the first sample's scores."""
        parameters = [each for each in network.parameters() if each.requires_grad]
        loss = self._scores(network, batch, seed)[0].square().sum()
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        return torch.cat([each.to_dense().flatten() for each in gradients])

    def activations(self) -> int:
        """How many numbers backpropagation keeps for each sample."""

        def kept_for(batch: Tensor) -> int:
            sizes = []
            with torch.autograd.graph.saved_tensors_hooks(
                lambda each: sizes.append(each.numel() * each.element_size() // 4), torch.clone
            ):
                self._scores(copy.deepcopy(self.network), batch)
            return sum(sizes)

        return max((kept_for(self.x) - kept_for(self.x[:2])) // 2, self.x[0].numel())

    def operations(self) -> float:
        """The floating-point operations that a step takes for each sample, forward and back."""
        from torch.utils.flop_counter import FlopCounterMode  # which is slow to load

        with FlopCounterMode(display=False) as counter:
            self._scores(copy.deepcopy(self.network), self.x)
        # The counter misses fused layers, such as an LSTM, so each weight counts at least once.
        weights = sum(each.numel() for each in self.network.parameters())
        return 3 * max(counter.get_total_flops() / len(self.x), 2 * weights)

    def _scores(self, network: nn.Module, batch: Tensor, seed: int = 0) -> Tensor:
        with borrowed_global_stream(seed, CPU):
            return self.readout.scores(network, batch.clone())
