"""CUDA graphs. A small step spends its time launching kernels, so it is recorded once and then replayed."""

from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

REHEARSALS = 2  # ordinary runs before the recording, in which kernels are chosen and optimisers make state
Work = Callable[[Tensor], dict[str, Tensor]]


class Replays:
    """Runs `work` on a tensor from the host. Calls with one `form` must queue the very same kernels."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        self.runs: Counter[Hashable] = Counter()
        self.recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor, dict[str, Tensor]]] = {}

    def __call__(self, form: Hashable, work: Work, inputs: Tensor) -> dict[str, Tensor]:
        self.runs[form] += 1
        if self.runs[form] <= REHEARSALS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                results = work(inputs.to(self.device))
            torch.cuda.current_stream().wait_stream(self.stream)
            return results
        if form not in self.recorded:
            graph, slot = torch.cuda.CUDAGraph(), inputs.to(self.device)
            with torch.cuda.graph(graph, stream=self.stream):
                self.recorded[form] = graph, slot, work(slot)
        graph, slot, results = self.recorded[form]
        slot.copy_(inputs.pin_memory(), non_blocking=True)
        graph.replay()
        return {name: value.clone() for name, value in results.items()}
