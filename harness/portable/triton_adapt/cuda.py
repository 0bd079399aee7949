"""Triton on NVIDIA: kernels are compiled for the GPU at hand, with what AMD does differently put back."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.amd.compiler import HIPOptions
from triton.backends.nvidia.compiler import CUDABackend, CUDAOptions
from triton.errors import TritonError
from triton.language.semantic import TritonSemantic
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from harness.portable import observe
from harness.portable.emulation import findings, triton_compile
from harness.portable.emulation.triton_compile import stock_run
from harness.portable.emulation.triton_errors import causes, explain, is_ours, source_file
from harness.portable.triton_adapt import amd_assembly, kernels

_AMD_ONLY = frozenset(
    {option.name for option in dataclasses.fields(HIPOptions)}
    - {option.name for option in dataclasses.fields(CUDAOptions)}
)

_stock_bench = Autotuner._bench
_stock_cast = TritonSemantic.cast
_stock_hash = CUDABackend.hash
_stock_inline_assembly = tl.inline_asm_elementwise


def install() -> None:
    triton.JITFunction.run = _run
    Autotuner._bench = _bench_as_trial
    TritonSemantic.cast = _cast_through_32_bits
    tl.inline_asm_elementwise = tl.core.inline_asm_elementwise = _inline_assembly
    CUDABackend.hash = _hash_with_adaptations
    _default_to_ieee_products()


def _run(kernel: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
    observe.note("Triton", "ported")
    ported = options if _AMD_ONLY.isdisjoint(options) else _without_amd_options(kernel, options)
    try:
        return stock_run(kernel, *args, grid=grid, warmup=warmup, **ported)
    except (TritonError, RuntimeError) as error:
        passed_over = findings.on_trial() and isinstance(error, (*triton_compile.DOES_NOT_FIT, PTXASError))
        if passed_over or is_ours(source_file(kernel)) or not _is_compilers(error):
            raise
        failure = error
    _blame_gfx950_first(kernel, args, options)
    if isinstance(cause := causes(failure)[-1], observe.Unsupported):
        raise cause
    if isinstance(failure, OutOfResources) and failure.name == "shared memory" and options.get("num_stages") != 1:
        observe.warn(
            f"Triton kernel {kernel.__name__} ran with num_stages=1, to fit this GPU's shared memory", "portability"
        )
        return _run(kernel, *args, grid=grid, warmup=warmup, **{**options, "num_stages": 1})
    raise observe.Unsupported(f"Triton kernel {kernel.__name__} on NVIDIA ({': '.join(explain(failure))})")


def _without_amd_options(kernel: Any, options: dict[str, Any]) -> dict[str, Any]:
    """NVIDIA's back end refuses `waves_per_eu` and its like. aiter's kernels also have them as parameters."""
    return {name: value for name, value in options.items() if name not in _AMD_ONLY or name in kernel.arg_names}


def _is_compilers(error: Exception) -> bool:
    """A failed pass, and in Triton 3.9 IR that does not verify, come as plain RuntimeErrors."""
    return isinstance(error, TritonError) or any(words in str(error) for words in ("PassManager", "during parsing"))


def _blame_gfx950_first(kernel: Any, args: Sequence[Any], options: dict[str, Any]) -> None:
    """That NVIDIA cannot compile a kernel is a verdict on it only if gfx950 cannot either."""
    with triton_compile.as_gfx950():
        triton_compile.check(kernel, args, options)


def _bench_as_trial(tuner: Any, *args: Any, **options: Any) -> Any:
    with findings.trial():
        times = _stock_bench(tuner, *args, **options)
    if times == [math.inf] * 3:
        unfit = f"an autotune configuration of {tuner.base_fn.__name__} does not fit this GPU, and may fit an MI355X"
        observe.warn(unfit, "chip-dependent")
    return times


def _cast_through_32_bits(semantic: Any, input: Any, dst_ty: Any, *rest: Any, **named: Any) -> Any:
    """gfx950 converts a float to 32 bits and keeps the low ones, so -3.0 as uint8 is 253. NVIDIA saturates to 0."""
    target = tl.core._unwrap_if_constexpr(dst_ty).scalar
    if _for_nvidia(semantic) and input.type.scalar.is_floating() and target.is_int() and 1 < target.int_bitwidth < 32:
        input = _stock_cast(semantic, input, tl.uint32 if target == tl.uint16 else tl.int32)
    return _stock_cast(semantic, input, dst_ty, *rest, **named)


@tl.core.builtin
def _inline_assembly(
    asm: Any, constraints: Any, args: Any, dtype: Any, is_pure: Any, pack: Any, _semantic: Any, _generator: Any
) -> Any:
    """AMD's FP4 conversions become plain Triton. PTX passes through."""
    text, constraints, dtype, pack = map(tl.core._unwrap_if_constexpr, (asm, constraints, dtype, pack))
    if not (_for_nvidia(_semantic) and amd_assembly.is_amd(text, constraints)):
        return _stock_inline_assembly(asm, constraints, args, dtype, is_pure, pack, _semantic=_semantic)

    def word(type_: Any) -> Any:
        return tl.dtype(f"uint{type_.primitive_bitwidth}")

    def constant(bits: int) -> Any:
        return _semantic.full(shape, bits, tl.uint32)

    def convert(*operands: Any) -> Any:
        return _generator.call_JitFunction(
            kernels.convert_to_fp4, [*operands[:4], *map(tl.constexpr, operands[4:])], {}
        )

    values = [_semantic.to_tensor(argument) for argument in args]
    shape = [max(sizes) for sizes in zip(*(x.type.shape for x in values if x.type.is_block()), strict=True)]
    inputs = [
        _semantic.or_(constant(0), _semantic.cast(_semantic.bitcast(x, word(x.dtype)), tl.uint32)) for x in values
    ]
    registers = amd_assembly.run(text, constraints, pack, inputs, constant, convert)
    types = [dtype] if isinstance(dtype, tl.dtype) else dtype
    outputs = [_semantic.bitcast(_semantic.cast(x, word(t)), t) for x, t in zip(registers, types, strict=True)]
    return outputs[0] if isinstance(dtype, tl.dtype) else tl.tuple(outputs)


def _for_nvidia(semantic: Any) -> bool:
    """The same process also compiles for gfx950, which must see the kernel as it was written."""
    return semantic.builder.options.backend_name == "cuda"


def _default_to_ieee_products() -> None:
    """`tl.dot` of float32 keeps all 24 bits on gfx950. NVIDIA's default, tf32, keeps 11."""
    triton.knobs.language.fp32_default = triton.knobs.language.fp32_default or "ieee"


def _hash_with_adaptations(backend: Any) -> str:
    """An adapted binary and an ordinary one never stand in for each other, even in a cache that a variant chose."""
    return f"{_stock_hash(backend)}-{_adaptations_digest()}"


@cache
def _adaptations_digest() -> str:
    sources = (__file__, amd_assembly.__file__, kernels.__file__)
    return hashlib.sha256(b"".join(Path(source).read_bytes() for source in sources)).hexdigest()
