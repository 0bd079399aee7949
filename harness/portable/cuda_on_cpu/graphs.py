"""Graphs: a capture runs nothing, and a replay works on the addresses that were captured."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch

from harness import torch_private
from harness.portable.callers import package_outside
from harness.portable.cuda_on_cpu import streams
from harness.portable.cuda_on_cpu.streams import Mark, Queue, device
from harness.portable.observe import Unsupported, warn

Step = Callable[[], object]

NOT_PERMITTED = "HIP error: operation not permitted when stream is capturing"
_NO_KERNEL = ("empty", "new_empty", "resize_", "set_", torch_private.UNSAFE_VIEW)  # how the operators' names begin
_READ_BY_HOST = ("equal", "masked_select", "nonzero", torch_private.READ_SCALAR)


class Node(NamedTuple):
    """A node of a graph that is built through HIP's API."""

    step: Step
    after: tuple[int, ...] = ()  # the handles of the nodes that it depends on


class Capture(torch_private.DispatchHook):
    """Collects the steps of one graph."""

    current: "Capture | None" = None

    def __init__(self, origin: Queue) -> None:
        super().__init__()
        self.takes_launches = False
        self._origin = origin
        self._steps: list[tuple[Queue, Step]] = []  # each with the stream that it was given to
        self._pool: list[torch.UntypedStorage] = []  # made during the capture, and so the graph's for good
        self._stack = ExitStack()

    @classmethod
    def begin(cls, stream: int, *, with_torch: bool) -> "Capture":
        """Start capturing a stream, and return the capture. `with_torch` says that torch and Triton use that stream."""
        if cls.current:
            raise RuntimeError(NOT_PERMITTED)
        capture = cls(device.stream(stream))
        if with_torch:
            capture.takes_launches = True
            capture._stack.enter_context(capture)
        cls.current = capture
        return capture

    def end(self) -> None:
        """End the capture, and poison what the graph allocated, which holds nothing until the first replay."""
        Capture.current = None
        self._stack.close()
        with streams.paused():
            for storage in self._pool:
                _bytes_of(storage).fill_(0xFF)

    def add(self, step: Step) -> None:
        """Add a step on the current stream."""
        self._steps.append((device.current, step))

    def run_uncaptured(self, work: Step) -> None:
        """Do work now, and capture none of the operators and launches that it consists of."""
        took_launches = self.takes_launches
        self.takes_launches = False
        try:
            with torch_private.dispatch_modes_popped():
                work()
        finally:
            self.takes_launches = took_launches

    def replay(self) -> None:
        """Run the steps. Each further stream of the capture becomes a branch, which only the captured events order."""
        branches = {self._origin: device.current}
        for stream, step in self._steps:
            if stream not in branches:
                branches[stream] = Queue(f"a graph's branch for {stream.name}")
            with device.on(branches[stream]):
                step()
        for branch in branches.values():
            device.current.wait_for(branch)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        kwargs = kwargs or {}
        if func.namespace != "aten":  # capture what a custom operator launches, and not its Python
            with self:
                return torch_private.redispatch(func, "CPU", args, kwargs)
        if name in _READ_BY_HOST:
            if package_outside(f"{__name__}.", "torch.") == "harness":
                raise Unsupported("capturing a stand-in that reads a tensor's values")
            raise RuntimeError(NOT_PERMITTED)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)

        kept_args, kept_kwargs = torch_private.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        step = partial(func, *kept_args, **kept_kwargs)
        written = _written_arguments(func, args, kwargs)
        if written:
            self.add(step)
            return _result_of_writing(func, written)

        with streams.paused():
            result = func(*args, **kwargs)  # for its shape
        inputs = {storage.data_ptr() for storage in _storages((args, kwargs))}
        outputs = _storages(result)
        if outputs and outputs[0].data_ptr() not in inputs:
            self._pool += outputs
            if not name.startswith(_NO_KERNEL):
                self.add(partial(_run_into, outputs, step))
        return result


def run_or_capture(launch: Step) -> None:
    """Run a launch of the emulator now, or add it to the graph that is being captured on torch's stream."""
    if Capture.current and Capture.current.takes_launches:
        Capture.current.add(launch)
    else:
        launch()


def submit(work: Step, stream: int) -> None:
    """Capture work of the HIP runtime, or do it now. As on a GPU, the default stream is never captured."""
    with device.on(device.stream(stream)):
        if not Capture.current:
            work()
        elif stream:
            Capture.current.add(work)
        else:
            warn("HIP work on the default stream ran during a capture, and so is not part of the graph", "portability")
            Capture.current.run_uncaptured(work)


def record_event(stream: int) -> Mark:
    """Return the present point of a stream. In a capture, that is wherever each replay comes to this step."""
    mark = Mark()
    _submit_ordering(lambda: device.current.record(mark), stream)
    return mark


def wait_for_event(stream: int, mark: Mark) -> None:
    """Order a stream's later work after a recorded point."""
    _submit_ordering(lambda: device.current.wait(mark), stream)


def run_nodes(nodes: Mapping[int, Node]) -> None:
    """Run a graph that was built node by node. Each node must come after the nodes that it depends on."""
    branches: dict[int, Queue] = {}
    for number, (handle, node) in enumerate(nodes.items(), 1):
        branch = Queue(f"node {number} of a graph")
        branches[handle] = branch
        branch.wait_for(device.current)
        for dependency in node.after:
            branch.wait_for(branches[dependency])
        with device.on(branch):
            node.step()
    for branch in branches.values():
        device.current.wait_for(branch)


def _submit_ordering(step: Step, stream: int) -> None:
    """Capture a step that only orders streams, or do it now."""
    with device.on(device.stream(stream)):
        if Capture.current and stream:
            Capture.current.add(step)
        else:
            step()


def _written_arguments(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    given = torch_private.arguments_by_name(operator, args, kwargs)
    parameters = torch_private.schema_of(operator).arguments
    return [given[parameter.name] for parameter in parameters if parameter.is_write and parameter.name in given]


def _result_of_writing(operator: Any, written: list[Any]) -> Any:
    """Return what an operator that writes to its arguments would return, without running it."""
    results = torch_private.schema_of(operator).returns
    if not results:
        return None
    if len(results) == 1:
        return written[0]
    return tuple(written)


def _storages(values: Any) -> list[torch.UntypedStorage]:
    leaves = torch_private.tree_leaves(values)
    return [leaf.untyped_storage() for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _run_into(outputs: list[torch.UntypedStorage], step: Step) -> None:
    """Run a step, and copy its new tensors to the addresses that were captured."""
    for output, fresh in zip(outputs, _storages(step()), strict=True):
        _bytes_of(output).copy_(_bytes_of(fresh))


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(storage)
