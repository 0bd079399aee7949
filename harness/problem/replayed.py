"""Run a function of tensors from a CUDA graph.

Making inputs and computing the reference take dozens of small launches, which are most of what a ranked sample costs.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch

Tensors = tuple[torch.Tensor, ...]

# A capture costs as much as ten replays save, so shapes that are only checked stay below this and get no graph.
EAGER_CALLS = 6
# With a larger tensor the device's work hides the launches, and a graph would only hold memory.
MAX_TENSOR_BYTES = 2**26


class _Capture(NamedTuple):
    """A graph, with the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors


class Replayed:
    """Wraps a function, and returns its results in new tensors. Only NVIDIA GPUs get a graph."""

    def __init__(self, function: Callable[..., Tensors]) -> None:
        self._function = function
        # Both are keyed by the shapes and types of the arguments.
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, _Capture] = {}

    def __call__(self, *tensors: torch.Tensor) -> Tensors:
        key = tuple((tensor.shape, tensor.dtype) for tensor in tensors)
        if key not in self._graphs:
            self._calls[key] += 1
            if self._calls[key] <= EAGER_CALLS or not _suit_a_graph(tensors):
                return self._function(*tensors)
            self._graphs[key] = self._capture(tensors)
        graph, inputs, outputs = self._graphs[key]
        for captured, tensor in zip(inputs, tensors, strict=True):
            captured.copy_(tensor)
        graph.replay()
        return tuple(output.clone() for output in outputs)

    def _capture(self, tensors: Tensors) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        inputs = tuple(torch.empty_like(tensor) for tensor in tensors)
        stream, pool = _capture_stream_and_pool()
        # `torch.cuda.graph` would also empty the allocator's cache, which would move later inputs to other addresses.
        with torch.cuda.stream(stream):
            graph.capture_begin(pool, capture_error_mode="thread_local")
            outputs = self._function(*inputs)
            graph.capture_end()
        return _Capture(graph, inputs, outputs)


def _suit_a_graph(tensors: Tensors) -> bool:
    """Return whether the tensors are on an NVIDIA GPU, and small enough for a graph to save time."""
    if not torch.version.cuda or tensors[0].untyped_storage().device.type != "cuda":
        return False
    return all(tensor.nbytes <= MAX_TENSOR_BYTES for tensor in tensors)


@cache
def _capture_stream_and_pool() -> tuple[torch.cuda.Stream, Any]:
    """Return the stream and the memory pool that all graphs share.

    Sharing the pool is safe, because each output is copied before the next replay.
    """
    return torch.cuda.Stream(), torch.cuda.graph_pool_handle()
