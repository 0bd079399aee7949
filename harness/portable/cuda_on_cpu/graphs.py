"""Graphs: a capture runs nothing, and a replay works on the addresses that were captured."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from harness.portable import machine
from harness.portable.callers import package_outside
from harness.portable.cuda_on_cpu import streams
from harness.portable.cuda_on_cpu.streams import Mark, Queue, device
from harness.portable.dynamo import DispatchHook
from harness.portable.observe import Unsupported, warn

Step = Callable[[], object]

NOT_PERMITTED = "HIP error: operation not permitted when stream is capturing"
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "resize_", "set_")
_READ_BY_HOST = ("_local_scalar_dense", "equal", "masked_select", "nonzero")


class Node(NamedTuple):
    step: Step
    after: tuple[int, ...] = ()  # the handles of the nodes that it depends on


class Capture(DispatchHook):
    """Collects the steps of one graph. `with_torch` says that torch's and Triton's work goes to the same stream."""

    current: "Capture | None" = None

    def __init__(self, stream: int, *, with_torch: bool) -> None:
        super().__init__()
        if Capture.current:
            raise RuntimeError(NOT_PERMITTED)
        self._origin = device.stream(stream)
        self._steps: list[tuple[Queue, Step]] = []  # each with the stream that it was given to
        self._pool: list[torch.UntypedStorage] = []  # made during the capture, and so the graph's for good
        self._stack = ExitStack()
        if with_torch:
            self._stack.enter_context(machine.recording(self.add))
            self._stack.enter_context(self)
        Capture.current = self

    def end(self) -> None:
        """What the graph allocated holds nothing until the first replay."""
        Capture.current = None
        self._stack.close()
        with streams.paused():
            for storage in self._pool:
                _bytes_of(storage).fill_(0xFF)

    def add(self, step: Step) -> None:
        self._steps.append((device.current, step))

    def replay(self) -> None:
        """Each other stream of the capture becomes a branch, which only the captured events order."""
        branches = {self._origin: device.current}
        for stream, step in self._steps:
            if stream not in branches:
                branches[stream] = Queue(f"a graph's branch for {stream.name}")
            with device.on(branches[stream]):
                step()
        for branch in branches.values():
            device.current.wait_for(branch)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if func.namespace != "aten":  # capture what a custom operator launches, and not its Python
            with self:
                return func.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)
        if name in _READ_BY_HOST:
            if package_outside(f"{__name__}.", "torch.") == "harness":
                raise Unsupported("capturing a stand-in that reads a tensor's values")
            raise RuntimeError(NOT_PERMITTED)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)

        kept_args, kept_kwargs = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        step = partial(func, *kept_args, **kept_kwargs)
        parameters = func._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        if written := [given[one.name] for one in parameters if one.is_write and one.name in given]:
            self.add(step)
            return tuple(written) if len(func._schema.returns) > 1 else written[0] if func._schema.returns else None

        with streams.paused():
            result = func(*args, **kwargs)  # for its shape
        inputs = {storage.data_ptr() for storage in _storages((args, kwargs))}
        if (outputs := _storages(result)) and outputs[0].data_ptr() not in inputs:
            self._pool += outputs
            if not name.startswith(_NO_KERNEL):
                self.add(partial(_run_into, outputs, step))
        return result


def submit(work: Step, stream: int) -> None:
    """Capture work of the HIP runtime, or do it now. As on a GPU, the default stream is never captured."""
    with device.on(device.stream(stream)):
        if Capture.current and stream:
            Capture.current.add(work)
            return
        if Capture.current:
            warn("HIP work on the default stream ran during a capture, and so is not part of the graph", "portability")
        with _outside_capture():
            work()


def record_event(stream: int) -> Mark:
    """Return the present point of a stream. In a capture, that is wherever each replay comes to this step."""
    mark = Mark()
    _order(lambda: device.current.record(mark), stream)
    return mark


def wait_for_event(stream: int, mark: Mark) -> None:
    _order(lambda: device.current.wait(mark), stream)


def run_nodes(nodes: Mapping[int, Node]) -> None:
    """Run a graph that was built node by node. Nodes come after those that they depend on."""
    branches: dict[int, Queue] = {}
    for number, (handle, node) in enumerate(nodes.items(), 1):
        branch = branches[handle] = Queue(f"node {number} of a graph")
        for earlier in (device.current, *(branches[each] for each in node.after)):
            branch.wait_for(earlier)
        with device.on(branch):
            node.step()
    for branch in branches.values():
        device.current.wait_for(branch)


def _order(step: Step, stream: int) -> None:
    with device.on(device.stream(stream)):
        if Capture.current and stream:
            Capture.current.add(step)
        else:
            step()


@contextmanager
def _outside_capture() -> Iterator[None]:
    if not Capture.current:
        yield
        return
    steps: list[Step] = []
    with _disable_current_modes():
        with machine.recording(steps.append):
            yield
        for step in steps:
            step()


def _storages(values: Any) -> list[torch.UntypedStorage]:
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _run_into(outputs: list[torch.UntypedStorage], step: Step) -> None:
    for output, fresh in zip(outputs, _storages(step()), strict=True):
        _bytes_of(output).copy_(_bytes_of(fresh))


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(storage)
