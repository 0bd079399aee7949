"""Triton on NVIDIA: kernels are compiled for the GPU at hand, with what AMD does differently put back.

A kernel with AMD's inline assembly cannot be compiled for that GPU. It runs in the emulator, as a HIP kernel does.
"""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.amd.compiler import HIPOptions
from triton.backends.nvidia.compiler import CUDABackend, CUDAOptions
from triton.errors import TritonError
from triton.language.semantic import TritonSemantic
from triton.runtime.errors import OutOfResources, PTXASError

from harness.portable import callers, observe, triton_private
from harness.portable.emulation import findings
from harness.portable.triton_adapt import autotuning, compiling
from harness.portable.triton_adapt.compiling import stock_run
from harness.portable.triton_adapt.errors import causes, explain, is_ours, source_file

_AMD_ONLY_OPTIONS = frozenset(
    {option.name for option in dataclasses.fields(HIPOptions)}
    - {option.name for option in dataclasses.fields(CUDAOptions)}
)
# In Triton's IR, a string has its quotes, newlines and tabs as two hexadecimal digits after a backslash.
_INLINE_ASSEMBLY = re.compile(r'tt\.elementwise_inline_asm "(?P<text>[^"]*)" \{constraints = "(?P<constraints>[^"]*)"')
_AMD_MNEMONIC = re.compile(r"(^|\\0A)(\s|\\09)*(v|s|ds|buffer|global|flat|scratch)_\w+")
_AMD_REGISTER_CLASS = re.compile(r"\b[vsa]\b")

_stock_cast = TritonSemantic.cast
_stock_hash = CUDABackend.hash
_stock_lower_to_llvm = CUDABackend.make_llir


class _NeedsEmulator(Exception):
    """The kernel that is being compiled for NVIDIA has AMD's inline assembly."""


def install() -> None:
    triton.JITFunction.run = _run
    triton_private.wrap_autotuner_trial(_try_configuration)
    TritonSemantic.cast = _cast_through_32_bits
    CUDABackend.make_llir = _lower_unless_amd_assembly
    CUDABackend.hash = _hash_with_adaptations
    _default_to_ieee_products()


def _run(kernel: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
    """Launch a kernel on the NVIDIA GPU, or in the emulator if it has AMD's inline assembly."""
    observe.note("Triton", "ported")
    try:
        return stock_run(kernel, *args, grid=grid, warmup=warmup, **_without_amd_options(kernel, options))
    except _NeedsEmulator as error:
        if callers.is_running(_time_on_gpu):
            raise  # the autotuner would launch it many times, and `_try_configuration` launches it once
        failure: Exception = error
    except (TritonError, RuntimeError) as error:
        autotuner_skips_it = findings.on_trial() and isinstance(error, (*compiling.DOES_NOT_FIT, PTXASError))
        if autotuner_skips_it or is_ours(source_file(kernel)) or not _is_compile_error(error):
            raise
        failure = error

    if isinstance(failure, _NeedsEmulator):
        return _emulate(kernel, args, grid, warmup, options)
    # That NVIDIA cannot compile a kernel is a verdict on the kernel only if gfx950 cannot either.
    with compiling.as_gfx950():
        compiling.compile_and_load(kernel, args, options)
    root_cause = causes(failure)[-1]
    if isinstance(root_cause, observe.Unsupported):
        raise root_cause
    if isinstance(failure, OutOfResources) and failure.name == "shared memory" and options.get("num_stages") != 1:
        observe.warn(
            f"Triton kernel {kernel.__name__} ran with num_stages=1, to fit this GPU's shared memory", "portability"
        )
        return _run(kernel, *args, grid=grid, warmup=warmup, **{**options, "num_stages": 1})
    place, reason = explain(failure)
    raise observe.Unsupported(f"Triton kernel {kernel.__name__} on NVIDIA ({place}: {reason})")


def _without_amd_options(kernel: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Drop `waves_per_eu` and its like, which NVIDIA's back end refuses, unless the kernel has such a parameter."""
    if _AMD_ONLY_OPTIONS.isdisjoint(options):
        return options
    return {name: value for name, value in options.items() if name not in _AMD_ONLY_OPTIONS or name in kernel.arg_names}


def _is_compile_error(error: Exception) -> bool:
    """Return whether the compiler raised an error, and not the launch."""
    if isinstance(error, TritonError):
        return True
    # A failed pass, and in Triton 3.9 IR that does not verify, come as plain RuntimeErrors.
    return "PassManager" in str(error) or "during parsing" in str(error)


def _lower_unless_amd_assembly(backend: Any, module: Any, *args: Any, **options: Any) -> Any:
    """Stop the compiler at AMD's inline assembly, before LLVM sees it and ends the process."""
    for assembly in _INLINE_ASSEMBLY.finditer(str(module)):
        if _AMD_MNEMONIC.search(assembly["text"]) or _AMD_REGISTER_CLASS.search(assembly["constraints"]):
            if callers.is_running(_run):
                raise _NeedsEmulator
            raise observe.Unsupported("AMD inline assembly on NVIDIA, in a Triton kernel that is compiled by hand")
    return _stock_lower_to_llvm(backend, module, *args, **options)


def _emulate(kernel: Any, args: Sequence[Any], grid: Any, warmup: bool, options: dict[str, Any]) -> Any:
    """Compile a kernel for gfx950 and, unless this is a warm-up, run it in the emulator. Return the compiled kernel."""
    with compiling.as_gfx950():
        compiled = compiling.compile_and_load(kernel, args, options)
        triton_private.keep_loaded(compiled)  # the variant may keep it, and launch it directly
        return stock_run(kernel, *args, grid=grid, warmup=warmup, **options)


def _try_configuration(stock_trial: Callable[..., Any], tuner: Any, /, *args: Any, **options: Any) -> Any:
    """Try one of an autotuner's configurations, and return its times."""
    try:
        return _time_on_gpu(stock_trial, tuner, args, options)
    except _NeedsEmulator:
        gpu_timer = tuner.do_bench
    try:
        return autotuning.try_emulated(stock_trial, tuner, *args, **options)
    finally:
        tuner.do_bench = gpu_timer  # other configurations and shapes may be free of assembly


def _time_on_gpu(stock_trial: Callable[..., Any], tuner: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    with findings.trial():
        times = stock_trial(tuner, *args, **options)
    if times == autotuning.DID_NOT_RUN:
        observe.warn(
            f"an autotune configuration of {tuner.base_fn.__name__} does not fit this GPU, and may fit an MI355X",
            "chip-dependent",
        )
    return times


def _cast_through_32_bits(semantic: Any, input: Any, dst_ty: Any, *rest: Any, **named: Any) -> Any:
    """Convert a float to a narrow integer as gfx950 does: to 32 bits, of which the low ones are kept.

    So -3.0 as uint8 is 253, where NVIDIA saturates to 0.
    """
    target = dst_ty.value.scalar if isinstance(dst_ty, tl.constexpr) else dst_ty.scalar
    is_narrow_integer = target.is_int() and 1 < target.int_bitwidth < 32
    # The same process also compiles for gfx950, which must see the kernel as it was written.
    for_nvidia = semantic.builder.options.backend_name == "cuda"
    if for_nvidia and is_narrow_integer and input.type.scalar.is_floating():
        input = _stock_cast(semantic, input, tl.uint32 if target == tl.uint16 else tl.int32)
    return _stock_cast(semantic, input, dst_ty, *rest, **named)


def _default_to_ieee_products() -> None:
    """Make `tl.dot` of float32 keep all 24 bits, as on gfx950. NVIDIA's default, tf32, keeps 11."""
    triton.knobs.language.fp32_default = triton.knobs.language.fp32_default or "ieee"


def _hash_with_adaptations(backend: Any) -> str:
    """Return a cache key that keeps adapted binaries apart from ordinary ones, even in a cache that a variant chose."""
    return f"{_stock_hash(backend)}-{_digest_of_this_file()}"


@cache
def _digest_of_this_file() -> str:
    return hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
