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
        """Whether padding a batch would change its other samples' outputs, or any buffer."""
        network, x = copy.deepcopy(self.network), self.x
        with torch.no_grad(), borrowed_global_stream(0, CPU):
            for each in network.parameters():  # a layer that starts at 0 would hide the others
                each.add_(torch.randn_like(each), alpha=0.01)

            def differ(first: Tensor, second: Tensor) -> bool:
                outputs = (self._scores(network, batch)[0] for batch in (first, second))
                return not torch.allclose(*outputs, rtol=1e-4, atol=1e-6)

            by_company = differ(x, x[[0, 0, 0, 0]])
            buffers = zip(network.buffers(), self.network.buffers(), strict=True)
            if by_company or not all(torch.equal(*pair) for pair in buffers):
                return True
            network.eval()  # dropout draws otherwise for another length
            return differ(x, x[:2])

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
        return 3 * counter.get_total_flops() / len(self.x)

    def _scores(self, network: nn.Module, batch: Tensor) -> Tensor:
        with borrowed_global_stream(0, CPU):
            return self.readout.scores(network, batch.clone())
