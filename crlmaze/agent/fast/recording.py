"""Running a function on a GPU as one launch.

Runs take turns on a card, and one that launches its kernels singly keeps the others waiting.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

WARM_UP_CALLS = 2


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for each card, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


class Recording:
    """A CUDA graph of `function`. Whatever else that reads must stay at its address."""

    def __init__(self, function: Callable[[Tensor], Tensor], example: Tensor) -> None:
        self.input, self._graph = example.clone(), torch.cuda.CUDAGraph()
        with torch.cuda.device(example.device):
            stream = _side_stream(example.device)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_CALLS):
                    function(self.input)
            with torch.cuda.graph(self._graph, stream=stream):
                self._output = function(self.input)

    def __call__(self, given: Tensor) -> Tensor:
        self.input.copy_(given)
        self._graph.replay()
        return self._output.clone()
