"""Graphs: a capture runs nothing, and a replay works on the addresses that were captured."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from harness.portable import machine
from harness.portable.callers import package_outside
from harness.portable.observe import Unsupported, warn

Step = Callable[[], object]

NOT_PERMITTED = "HIP error: operation not permitted when stream is capturing"
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "resize_", "set_")
_READ_BY_HOST = ("_local_scalar_dense", "equal", "masked_select", "nonzero")


class Capture(TorchDispatchMode):
    """Collects the steps of one graph. `with_torch` says that torch's and Triton's work goes to the same stream."""

    current: "Capture | None" = None

    def __init__(self, *, with_torch: bool) -> None:
        super().__init__()
        if Capture.current:
            raise RuntimeError(NOT_PERMITTED)
        self.steps: list[Any] = []
        self._pool: list[torch.UntypedStorage] = []  # made during the capture, and so the graph's for good
        self._stack = ExitStack()
        if with_torch:
            self.steps = self._stack.enter_context(machine.recording())
            self._stack.enter_context(self)
        Capture.current = self

    def end(self) -> None:
        """What the graph allocated holds nothing until the first replay."""
        Capture.current = None
        self._stack.close()
        for storage in self._pool:
            torch.empty(0, dtype=torch.uint8).set_(storage).fill_(0xFF)

    def replay(self) -> None:
        for step in self.steps:
            step()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator imports torch's compiler, which takes seconds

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
            self.steps.append(step)
            return tuple(written) if len(func._schema.returns) > 1 else written[0] if func._schema.returns else None

        result = func(*args, **kwargs)  # for its shape
        inputs = {storage.data_ptr() for storage in _storages((args, kwargs))}
        if (outputs := _storages(result)) and outputs[0].data_ptr() not in inputs:
            self._pool += outputs
            if not name.startswith(_NO_KERNEL):
                self.steps.append(partial(_run_into, outputs, step))
        return result


def submit(work: Step, stream: int) -> None:
    """Capture work of the HIP runtime, or do it now. As on a GPU, the default stream is never captured."""
    if Capture.current and stream:
        Capture.current.steps.append(work)
        return
    if Capture.current:
        warn("HIP work on the default stream ran during a capture, and so is not part of the graph", "portability")
    with _outside_capture():
        work()


@contextmanager
def _outside_capture() -> Iterator[None]:
    if not Capture.current:
        yield
        return
    with _disable_current_modes():
        with machine.recording() as steps:
            yield
        for step in steps:
            step()


def _storages(values: Any) -> list[torch.UntypedStorage]:
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _run_into(outputs: list[torch.UntypedStorage], step: Step) -> None:
    for output, fresh in zip(outputs, _storages(step()), strict=True):
        output.copy_(fresh)
