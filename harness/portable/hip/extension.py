"""torch's `load_inline` and `load`, for sources that only an AMD GPU could run."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from typing import Any

from harness.portable.hip import build, diagnostics, kernels, runtime, source
from harness.portable.hip.bridge import Bridge
from harness.portable.hip.source import Extension
from harness.portable.observe import Backend, warn

_ARCH = "PYTORCH_ROCM_ARCH"
_INHERITED_ARCH = os.environ.get(_ARCH)  # from the user's shell, which the server does not have


def replace(real: Callable[..., Any], backend: Backend) -> Callable[..., Any]:
    @functools.wraps(real)
    def load(*args: Any, **keywords: Any) -> Any:
        call = inspect.signature(real).bind(*args, **keywords)
        call.apply_defaults()
        extension = source.read(call.arguments)
        if not _needs_emulator(extension, backend):
            return real(*args, **keywords)
        return _emulate(extension, backend, as_module=call.arguments["is_python_module"])

    return load


def _needs_emulator(extension: Extension, backend: Backend) -> bool:
    """ROCm's torch translates CUDA to HIP, so CUDA is emulated too unless it is meant for an NVIDIA GPU here."""
    meant_for_rocm = backend == "cpu" or _ARCH in os.environ
    return any(
        (unit.has_kernels and meant_for_rocm) or source.written_for_amd(unit.text, unit.flags)
        for unit in extension.units
    )


def _emulate(extension: Extension, backend: Backend, *, as_module: bool) -> Any:
    _check_architectures(extension)
    library = build.library(extension.name, extension.units)
    runtime.load()
    try:
        module = Bridge(extension.name, library, backend).module
    except OSError as error:
        symbol = str(error).partition("undefined symbol: ")[2]
        if not symbol:
            raise
        raise diagnostics.from_loader(extension, kernels.demangle(symbol)) from None
    return module if as_module else str(library)


def _check_architectures(extension: Extension) -> None:
    """torch 2.10 chooses them from the variable and `extra_cflags`, before it looks at `extra_cuda_cflags`."""
    if not any(unit.has_kernels for unit in extension.units):
        return
    chosen, flags = os.environ.get(_ARCH, ""), " ".join(flag for unit in extension.units for flag in unit.flags)
    in_file = extension.caller.is_file() and _ARCH.encode() in extension.caller.read_bytes()
    if not (chosen and (in_file or chosen != _INHERITED_ARCH)) and not extension.names_architecture:
        warn(
            f"{extension.caller.name} does not assign {_ARCH}, so the leaderboard's torch 2.10 builds for every AMD "
            f'GPU, and gfx950\'s builtins fail on the others. Put os.environ["{_ARCH}"] = "gfx950" before the build',
            "portability",
        )
    named = re.findall(r"gfx\w+|(?<=arch=)native", f"{flags} {chosen}")
    if named and not {"gfx950", "native"} & set(named):
        warn(f"the HIP source is built for {named[0]} only, and an MI355X needs gfx950", "wrong-architecture")
