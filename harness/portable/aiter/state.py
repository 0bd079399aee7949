"""The state that our aiter's calls share: the machine that they really run on, and what a variant has replaced."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

from harness.model.diagnostics import signature
from harness.model.targets import BACKENDS, MI355X
from harness.portable import emulation, observe
from harness.portable.aiter_files import needs_checkout
from harness.portable.cuda_on_cpu import graphs, is_host

# A variant may replace these, as the stand-in looks them up at each call.
_REPLACEABLE = {"get_GEMM_config", "gemm_a4w4", "gemm_a4w4_asm"}


@dataclass
class Host:
    backend: observe.Backend = "cpu"
    # For each of aiter's modules that we have made, the names that it has handed out and their values.
    exported: dict[str, dict[str, object]] = field(default_factory=dict)


host = Host()


def on_gpu() -> bool:
    """Return whether this machine has a real GPU. Tensors cannot be asked, as on a CPU they may claim to be on one."""
    return BACKENDS[host.backend].is_gpu


def note_call(call: str, *tensors: object, gemm: bool = False, launches: bool = True) -> None:
    """Record a call of one of aiter's public functions, and raise KernelFault if one of its tensors is on the host.

    `gemm` says that a stand-in does the product. `launches` lists the call as one launch of a library's. Under
    a graph's capture, the call is recorded at each replay.
    """
    if any(is_host(tensor) for tensor in tensors):
        message = f'aiter.{call} was given a tensor in host memory: make it with device="cuda"'
        raise observe.KernelFault(message, signature=signature("host_memory", call))
    if f"aiter.{call}" not in observe.current().calls:
        _refuse_patches()

    def record() -> None:
        observe.note(f"aiter.{call}", BACKENDS[host.backend].fidelity, stand_in_gemm=gemm)
        if launches and emulation.watching():
            emulation.report_library(f"aiter.{call}")

    graphs.run_or_capture(record)


def note_operands(loaded: Sequence[object], stored: Sequence[object]) -> None:
    """Give the launch that `note_call` has listed the tensors that it reads and writes."""
    graphs.run_or_capture(partial(emulation.report_operands, loaded, stored))


def replaceable(module: str, name: str, ours: object) -> Any:
    """Return what the variant has put under a name in one of aiter's modules, or `ours` if it has put nothing there."""
    if module not in sys.modules:
        return ours
    return vars(sys.modules[module]).get(name, ours)


def _refuse_patches() -> None:
    """Raise Unsupported if the variant has replaced a kernel or a device function.

    The real aiter would run the replacement, and the stand-in would not.
    """
    for module, ours in host.exported.items():
        if not module.startswith(("aiter.ops.", "aiter.utility.")) or module not in sys.modules:
            continue
        for name, value in vars(sys.modules[module]).items():
            if name in _REPLACEABLE or name.startswith("__") or isinstance(value, ModuleType):
                continue
            if name not in ours or ours[name] is not value:
                raise needs_checkout(f"replacing {module}.{name}")


# aiter's questions about the chip, which get an MI355X's answers.


def get_arch() -> str:
    return MI355X.arch


def get_cu_num() -> int:
    return MI355X.units
