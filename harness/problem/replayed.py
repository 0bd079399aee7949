"""Run a function of tensors from a CUDA graph. Its dozens of small launches are most of what a ranked sample costs."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

Tensors = tuple[torch.Tensor, ...]

# A capture costs as much as ten calls save, so shapes that are only checked get none.
EAGER_CALLS = 6
LARGEST_BYTES = 2**26  # beyond this the device's work hides the launches, and a graph would only hold memory


class Replayed:
    """Gives what the function gives, in new tensors. Only NVIDIA's GPUs get a graph."""

    def __init__(self, function: Callable[..., Tensors]) -> None:
        self._function = function
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Tensors, Tensors]] = {}

    def __call__(self, *tensors: torch.Tensor) -> Tensors:
        key = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        if key not in self._graphs:
            self._calls[key] += 1
            on_nvidia = torch.version.cuda and tensors[0].untyped_storage().device.type == "cuda"
            if not on_nvidia or self._calls[key] <= EAGER_CALLS or max(each.nbytes for each in tensors) > LARGEST_BYTES:
                return self._function(*tensors)
            self._graphs[key] = self._capture(tensors)
        graph, inputs, outputs = self._graphs[key]
        for captured, tensor in zip(inputs, tensors, strict=True):
            captured.copy_(tensor)
        graph.replay()
        return tuple(output.clone() for output in outputs)

    def _capture(self, tensors: Tensors) -> tuple[torch.cuda.CUDAGraph, Tensors, Tensors]:
        graph, inputs = torch.cuda.CUDAGraph(), tuple(map(torch.empty_like, tensors))
        stream, pool = _workplace()
        with torch.cuda.stream(stream):  # `torch.cuda.graph` would also empty the allocator's cache, and move inputs
            graph.capture_begin(pool, capture_error_mode="thread_local")
            outputs = self._function(*inputs)
            graph.capture_end()
        return graph, inputs, outputs


@cache
def _workplace() -> tuple[torch.cuda.Stream, Any]:
    """All graphs share their memory, which is sound since an output is copied before the next replay."""
    return torch.cuda.Stream(), torch.cuda.graph_pool_handle()
