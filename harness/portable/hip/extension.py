"""torch's `load_inline` and `load`, for sources that only an AMD GPU could run."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.portable.hip import build, diagnostics, kernels, runtime, source
from harness.portable.hip.bridge import Bridge
from harness.portable.hip.source import Extension
from harness.portable.observe import Backend, warn

_ARCH = "PYTORCH_ROCM_ARCH"
_INHERITED_ARCH = os.environ.get(_ARCH)  # from the user's shell, which the server does not have


def replace(real: Callable[..., Any], backend: Backend) -> Callable[..., Any]:
    """Return a replacement for `load_inline` or `load`. It leaves to `real` the sources that this machine can run."""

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
    """Return whether an extension is for an AMD GPU.

    ROCm's torch translates CUDA to HIP, so CUDA is emulated too, unless it is meant for an NVIDIA GPU that is here.
    """
    meant_for_rocm = backend == "cpu" or _ARCH in os.environ
    if meant_for_rocm and extension.has_kernels:
        return True
    return any(source.written_for_amd(unit.text, unit.flags) for unit in extension.units)


def _emulate(extension: Extension, backend: Backend, *, as_module: bool) -> Any:
    """Build and load an extension. Return its module, or without `as_module` the path of its library."""
    if extension.has_kernels:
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
    """Warn if the leaderboard would build the kernels for every AMD GPU, or not for gfx950.

    torch 2.10 chooses the architectures from the variable and `extra_cflags`, before it looks at `extra_cuda_cflags`.
    """
    if not _variant_sets_architecture(extension.caller) and not extension.names_architecture:
        warn(
            f"{extension.caller.name} does not set {_ARCH}, so torch 2.10 would build it for every AMD GPU, "
            f'and gfx950\'s builtins fail on the others. Put os.environ["{_ARCH}"] = "gfx950" before the build',
            "portability",
        )
    flags = " ".join(flag for unit in extension.units for flag in unit.flags)
    named = re.findall(r"gfx\w+|(?<=arch=)native", f"{flags} {os.environ.get(_ARCH, '')}")
    if named and "gfx950" not in named and "native" not in named:
        warn(f"the HIP source is built for {named[0]} only, and an MI355X needs gfx950", "wrong-architecture")


def _variant_sets_architecture(caller: Path) -> bool:
    """Return whether the variable has a value that comes from the variant, and not only from the user's shell."""
    chosen = os.environ.get(_ARCH)
    if not chosen:
        return False
    if chosen != _INHERITED_ARCH:
        return True
    return caller.is_file() and _ARCH.encode() in caller.read_bytes()
