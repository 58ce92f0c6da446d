"""What a network's step takes in memory and in arithmetic, measured on a few samples."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..copies import copied
from ..hardware import CPU
from ..readout import Readout
from ..streams import borrowed_global_stream


@dataclass(frozen=True)
class Specimen:
    """A network in training mode with four samples, on the CPU. No measurement changes it."""

    network: nn.Module
    readout: Readout
    x: Tensor

    def activations(self) -> int:
        """How many numbers backpropagation keeps for each sample, or a frozen layer passes on."""

        def kept_for(batch: Tensor) -> int:
            sizes = []
            with torch.autograd.graph.saved_tensors_hooks(
                lambda each: sizes.append(each.numel() * each.element_size() // 4), torch.clone
            ):
                self._run(copied(self.network), batch)
            return sum(sizes)

        outputs, network = [self.x.numel()], copied(self.network)

        def note(_layer: nn.Module, _inputs: Any, output: Any) -> None:
            outputs.append(2 * output.numel() if isinstance(output, Tensor) else 0)

        for layer in network.modules():
            if not isinstance(layer, torch.jit.ScriptModule):  # which takes no hooks
                layer.register_forward_hook(note)
        self._run(network, self.x)
        return max((kept_for(self.x) - kept_for(self.x[:2])) // 2, max(outputs) // len(self.x))

    def operations(self) -> float:
        """The floating-point operations that a step takes for each sample, forward and back."""
        from torch.utils.flop_counter import FlopCounterMode  # which is slow to load

        with FlopCounterMode(display=False) as counter:
            self._run(copied(self.network), self.x)
        # The counter misses fused layers, such as an LSTM, so each weight counts at least once.
        weights = sum(each.numel() for each in self.network.parameters())
        return 3 * max(counter.get_total_flops() / len(self.x), 2 * weights)

    def _run(self, network: nn.Module, batch: Tensor) -> None:
        with borrowed_global_stream(0, CPU), sdpa_kernel(SDPBackend.MATH):
            self.readout.scores(network, batch.clone())
