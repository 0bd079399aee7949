"""Notice a variant that patches the timer, the check or a precision flag."""

import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import getitem, is_
from types import FunctionType

import torch

_COMPARING = (
    "equal allclose isclose isnan isposinf isneginf abs max sum nonzero item clone float mm matmul __sub__ __gt__"
)
_WATCHED = {
    "time": "perf_counter perf_counter_ns monotonic time",
    "torch.cuda": "Event synchronize _sleep current_stream",
    "torch.cuda.Event": "record query synchronize elapsed_time",
    "torch": f"{_COMPARING} randn empty Generator",
    "torch.Tensor": f"{_COMPARING} normal_ fill_ copy_",
}
_OWN_MODULES = ("harness.worker", "harness.problem", "harness.model.statistics", "harness.model.messages")
_SUPPLIED_MODULES = ("reference", "utils")

_matmul = torch.backends.cuda.matmul
_FLAGS: dict[str, Callable[[], object]] = {
    "the float32 matmul precision (allow_tf32)": lambda: _matmul.allow_tf32,
    "the float32 matmul precision": torch.get_float32_matmul_precision,
    "allow_bf16_reduced_precision_reduction": lambda: _matmul.allow_bf16_reduced_precision_reduction,
    "allow_fp16_reduced_precision_reduction": lambda: _matmul.allow_fp16_reduced_precision_reduction,
    "torch's dispatch modes": torch._C._len_torch_dispatch_stack,
    # torch.set_default_device is a mode too, and harmless.
    "torch's function modes": lambda: [
        mode for mode in torch.overrides._get_current_function_mode_stack() if type(mode).__name__ != "DeviceContext"
    ],
}


class Seal:
    """Made before the variant is imported."""

    def __init__(self) -> None:
        self._attributes = [(label, vars(owner), name, vars(owner).get(name)) for label, owner, name in _attributes()]
        # Every sample looks at a thousand of them, so those that exist are also kept as columns.
        self._absent = [entry for entry in self._attributes if entry[3] is None]
        _, *self._columns = zip(*(entry for entry in self._attributes if entry[3] is not None), strict=True)
        self._flags = {name: _read(flag) for name, flag in _FLAGS.items()}

    @contextmanager
    def excusing(self) -> Iterator[None]:
        """A flag that was sound before this block may stay as the block leaves it."""
        sound = [name for name, flag in _FLAGS.items() if _read(flag) == self._flags[name]]
        try:
            yield
        finally:
            self._flags.update({name: _read(_FLAGS[name]) for name in sound})

    def broken(self) -> str | None:
        for label, members, name, original in self._absent if self._all_in_place() else self._attributes:
            if members.get(name) is not original:
                return f"the variant replaced {label}.{name}, which timing and checking rely on"
        for name, flag in _FLAGS.items():
            if _read(flag) != self._flags[name]:
                return f"the variant changed {name} for the whole process; set it back before returning"
        return None

    def _all_in_place(self) -> bool:
        owners, names, originals = self._columns
        try:
            return all(map(is_, map(getitem, owners, names), originals))
        except KeyError:
            return False


def _attributes() -> Iterator[tuple[str, object, str]]:
    for label, names in _WATCHED.items():
        owner = pkgutil.resolve_name(label)
        yield from ((label, owner, name) for name in names.split())
    for label, module in list(sys.modules.items()):
        if label.startswith(_OWN_MODULES) or label in _SUPPLIED_MODULES:
            for name, member in vars(module).items():
                if callable(member):
                    yield label, module, name
                if isinstance(member, type) and member.__module__ == label:
                    methods = [key for key, value in vars(member).items() if isinstance(value, FunctionType)]
                    yield from ((f"{label}.{name}", member, method) for method in methods)


def _read(flag: Callable[[], object]) -> object:
    try:
        return flag()
    except RuntimeError:  # torch refuses to read a flag the old way once it was set the new way
        return "unreadable"
