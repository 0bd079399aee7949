"""The MI355X that aiter answers for, and the machine that it really runs on."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.config.aiter import GET_CHECKOUT, Checkout, find_binaries
from harness.model.targets import BACKENDS, MI355X
from harness.portable import emulation, observe
from harness.portable.cuda_on_cpu import is_host

# A variant may replace these, as the stand-in looks them up at each call.
_REPLACEABLE = {"_USE_GEMM_SPLITK_BF16", "_get_config", "get_GEMM_config", "gemm_a4w4", "gemm_a4w4_asm"}


@dataclass
class Host:
    backend: observe.Backend = "cpu"
    folder: Path = Path()
    checkout: Checkout | None = None
    exported: dict[str, dict[str, object]] = field(default_factory=dict)  # by each module that the stand-in made

    @cached_property
    def binaries(self) -> Path | None:
        return find_binaries(self.checkout)


host = Host()


def on_gpu() -> bool:
    """Tensors cannot be asked: on a CPU they may claim to be on "cuda"."""
    return BACKENDS[host.backend].is_gpu


def note(call: str, *tensors: object, gemm: bool = False, launches: bool = True) -> None:
    """Record a public call. One that only hands over to another does not count as a launch."""
    if any(map(is_host, tensors)):
        raise observe.KernelFault(f'aiter.{call} was given a tensor in host memory: make it with device="cuda"')
    if f"aiter.{call}" not in observe.current().calls:
        _refuse_patches()
    observe.note(f"aiter.{call}", BACKENDS[host.backend].fidelity, stand_in_gemm=gemm)
    if launches and emulation.watching():
        emulation.report_library(f"aiter.{call}")


def needs_checkout(feature: str) -> observe.Unsupported:
    return observe.Unsupported(feature if host.checkout else f"{feature} ({GET_CHECKOUT})")


def replaceable(module: str, name: str, ours: object) -> Any:
    """What the variant has put under this name in one of aiter's modules, else ours."""
    return vars(sys.modules[module]).get(name, ours) if module in sys.modules else ours


def _refuse_patches() -> None:
    """The real aiter would run the replacement of a kernel or a device function. The stand-in would not."""
    for module, ours in host.exported.items():
        if module.startswith(("aiter.ops.", "aiter.utility.")) and module in sys.modules:
            for name, value in vars(sys.modules[module]).items():
                harmless = name in _REPLACEABLE or name.startswith("__") or isinstance(value, ModuleType)
                if not harmless and (name not in ours or ours[name] is not value):
                    raise needs_checkout(f"replacing {module}.{name}")


def get_arch() -> str:
    return MI355X.arch


def get_cu_num() -> int:
    return MI355X.units


def is_available() -> bool:
    """gfx950 has FP4 and FP8."""
    return True
