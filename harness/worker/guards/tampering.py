"""Notice a variant that patches the timer, the check or a precision flag."""

import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import compress
from operator import is_not
from types import FunctionType, MappingProxyType
from typing import NamedTuple

import torch

from harness import torch_private

_WATCHED = {
    "time": ["perf_counter", "perf_counter_ns", "monotonic", "time"],
    "torch.cuda": ["Event", "synchronize", "current_stream", torch_private.SPIN_FUNCTION],
    "torch.cuda.Event": ["record", "query", "synchronize", "elapsed_time"],
    # The inputs, the reference and the comparison may use any operator, so all of them are watched.
    "torch": [*torch_private.operator_names(), "Generator", "Tensor", "split"],
    "torch.Tensor": dir(torch.Tensor),
    "torch.nn.functional": ["pad"],
}
_OWN_MODULES = (
    "harness.worker",
    "harness.problem",
    "harness.torch_private",
    "harness.model.jobs",
    "harness.model.messages",
    "harness.model.statistics",
    "harness.model.tasks",
)
_SUPPLIED_MODULES = ("reference", "utils")

_matmul = torch.backends.cuda.matmul
_FLAGS: dict[str, Callable[[], object]] = {
    "the float32 matmul precision (allow_tf32)": lambda: _matmul.allow_tf32,
    "the float32 matmul precision": torch.get_float32_matmul_precision,
    "allow_bf16_reduced_precision_reduction": lambda: _matmul.allow_bf16_reduced_precision_reduction,
    "allow_fp16_reduced_precision_reduction": lambda: _matmul.allow_fp16_reduced_precision_reduction,
    "torch's dispatch modes": torch_private.dispatch_mode_count,
    # torch.set_default_device is a mode too, and harmless.
    "torch's function modes": lambda: [
        mode for mode in torch_private.function_modes() if type(mode) is not torch_private.DeviceMode
    ],
}


class _Attribute(NamedTuple):
    """An attribute of a module or a class, as it was before the variant came."""

    owner_name: str
    members: MappingProxyType[str, object]  # the owner's live `__dict__`
    name: str
    original: object  # None if the owner did not have it


class Seal:
    """Remembers the functions and flags that a verdict relies on. It is made before the variant is imported."""

    def __init__(self) -> None:
        self._attributes = list(_watched_attributes())
        # Every sample looks at thousands of attributes. As columns, they are compared without a Python loop.
        self._members = [each.members for each in self._attributes]
        self._names = [each.name for each in self._attributes]
        self._originals = [each.original for each in self._attributes]
        self._flags = {name: _read(flag) for name, flag in _FLAGS.items()}

    @contextmanager
    def excusing(self) -> Iterator[None]:
        """Accept the flags as this block leaves them, apart from those that were changed before it."""
        unchanged = [name for name, flag in _FLAGS.items() if _read(flag) == self._flags[name]]
        try:
            yield
        finally:
            self._flags.update({name: _read(_FLAGS[name]) for name in unchanged})

    def broken(self) -> str | None:
        """Return a message if a function was replaced, or a flag changed."""
        present = map(MappingProxyType.get, self._members, self._names)
        changes = map(is_not, present, self._originals)
        if changed := next(compress(self._attributes, changes), None):
            return f"the variant replaced {changed.owner_name}.{changed.name}, which timing and checking rely on"
        for name, flag in _FLAGS.items():
            if _read(flag) != self._flags[name]:
                return f"the variant changed {name} for the whole process; set it back before returning"
        return None


def _watched_attributes() -> Iterator[_Attribute]:
    """Yield the listed functions of Python and torch, and every function, class and method of our own modules."""
    for owner_name, names in _WATCHED.items():
        members = _members_of(pkgutil.resolve_name(owner_name))
        for name in names:
            yield _Attribute(owner_name, members, name, members.get(name))
    for module_name, module in list(sys.modules.items()):
        if not module_name.startswith(_OWN_MODULES) and module_name not in _SUPPLIED_MODULES:
            continue
        members = _members_of(module)
        for name, member in members.items():
            if callable(member):
                yield _Attribute(module_name, members, name, member)
            if isinstance(member, type) and member.__module__ == module_name:
                yield from _methods(f"{module_name}.{name}", member)


def _methods(class_name: str, owner: type) -> Iterator[_Attribute]:
    members = _members_of(owner)
    for name, member in members.items():
        if isinstance(member, FunctionType):
            yield _Attribute(class_name, members, name, member)


def _members_of(owner: object) -> MappingProxyType[str, object]:
    """Return a live view of what a module or a class itself defines."""
    members = vars(owner)
    return members if isinstance(members, MappingProxyType) else MappingProxyType(members)


def _read(flag: Callable[[], object]) -> object:
    try:
        return flag()
    except RuntimeError:  # torch refuses to read a flag the old way once it was set the new way
        return "unreadable"
