"""Compile one of aiter's CK instances with its host code, and run it through our HIP runtime."""

import ctypes
import runpy
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.config.aiter import CK_CONFIG_IN_CHECKOUT, CK_GEMM_IN_CHECKOUT, RUN_SETUP, CkSources, find_ck_compiler
from harness.paths import cache_root
from harness.portable import emulation, observe, toolchain
from harness.portable.cache_fault import writing_cache
from harness.portable.cuda_on_cpu.runtime import Stream
from harness.portable.hip import build, runtime
from harness.portable.hip.source import Unit

# aiter's code asks a tensor only for these. CK's headers name functions that this GEMM never calls.
_BEFORE = """
namespace torch {
struct Tensor {
  void* data;
  long shape[2], row_stride;
  void* data_ptr() { return data; }
  long size(int axis) { return shape[axis]; }
  long stride(int) { return row_stride; }
};
}
static hipStream_t current_stream;
namespace at::hip { inline hipStream_t getCurrentHIPStream() { return current_stream; } }
#define TORCH_CHECK(holds, ...) if (!(holds)) return {}
namespace std { using ::acosf, ::asinf, ::atanf, ::ceilf, ::cosf, ::coshf, ::expf, ::floorf, ::logf, ::powf; }
namespace std { using ::sinf, ::sinhf, ::tanf, ::tanhf; }
__device__ __half hsin(__half), hceil(__half), hfloor(__half), hexp(__half), hlog(__half);
"""
# A compiler other than the one for CK may reorder CK's loads. Each wait then has to be for all of them.
_WIDENED_WAITS = """
#define __builtin_amdgcn_s_waitcnt(counts) __builtin_amdgcn_s_waitcnt((counts) & ~0xC00F)
"""
_WIDENED_WAITS_WARNING = (
    "CK was built without its own compiler, so each of its waits is for all loads, which makes it slower. "
    f"To build it unchanged, {RUN_SETUP}"
)
# CK's host code instantiates eight kernels: with or without a main loop, with or without split-K, and for an even or
# an odd number of steps. It refuses every K that has no main loop, and the split is known here. Leaving the other six
# out makes the build seven times as quick, and changes no kernel.
_ONLY_NEEDED_KERNELS = """
namespace ck {{
using EvenTail = constant<TailNumber::Even>;
using OddTail = constant<TailNumber::Odd>;
template <>
struct static_for_product<Tuple<true_type, false_type>, Tuple<true_type, false_type>, Tuple<EvenTail, OddTail>> {{
  template <typename Launch>
  void operator()(Launch launch_if_chosen) const {{
    launch_if_chosen(true_type(), {is_split}_type(), EvenTail());
    launch_if_chosen(true_type(), {is_split}_type(), OddTail());
  }}
}};
}}
"""
_AFTER = """
using Instance = DeviceGemmHelperF4BlockScale<
    MFMA, {out}, {k.BLOCK_SIZE}, {k.MPerBLOCK}, {k.NPerBLOCK}, {k.KPerBLOCK}, {k.AK1}, {k.BK1}, {k.MPerXDL},
    {k.NPerXDL}, {k.WAVE_MAP_M}, {k.WAVE_MAP_N}, S<{a}>, S<{b}>, {k.CSHUFFLE_MX_PER_WAVE_PERSHUFFLE},
    {k.CSHUFFLE_NX_PER_WAVE_PERSHUFFLE}, S<{c}>, {k.CBLOCK_SPV}, ck::BlockGemmPipelineScheduler::{k.PIPELINE_Sched},
    ck::BlockGemmPipelineVersion::v{k.PIPELINE_VERSION}>;
extern "C" int multiply(torch::Tensor* t, int log2_splits, hipStream_t stream) {{
  current_stream = stream;
  return gemm_a4w4_blockscale_impl<{out}, Instance>(t[0], t[1], t[2], t[3], t[4], log2_splits).data != nullptr;
}}
"""


@cache
def instances(aiter_root: Path) -> dict[int, Any]:
    """Return aiter's own descriptions of its CK kernels, by id."""
    listing = CK_GEMM_IN_CHECKOUT / "gemm_a4w4_blockscale_common.py"
    if not (aiter_root / listing).is_file():
        raise observe.Unsupported(f"the CK GEMM of a checkout that has no {listing}")
    return runpy.run_path(str(aiter_root / listing))["kernels_list"]


def multiply(ck: CkSources, kernel_id: int, tensors: tuple[Tensor, ...], log2_splits: int) -> bool:
    """Run a CK kernel on A, B, their two scales and the output, in that order. Return whether CK accepted the shape."""
    out_type = "B16" if tensors[-1].dtype == torch.bfloat16 else "F16"
    zig = find_ck_compiler()
    if zig is None:
        observe.warn(_WIDENED_WAITS_WARNING, "stand-in")
    library = _library(ck, zig, kernel_id, out_type, is_split=log2_splits > 0)
    fields: list[int] = []  # of the `torch::Tensor` above, for each tensor
    for tensor in tensors:
        fields += [tensor.data_ptr(), *tensor.shape[:2], tensor.stride(-2)]
        emulation.memory.pin(tensor.untyped_storage())
    array = (ctypes.c_int64 * len(fields))(*fields)
    try:
        accepted = library.multiply(array, log2_splits, ctypes.c_void_p(Stream.current.cuda_stream))
        observe.raise_pending()
    finally:
        emulation.memory.unpin()
    return bool(accepted)


@cache
def _library(ck: CkSources, zig: Path | None, kernel_id: int, out_type: str, is_split: bool) -> ctypes.CDLL:
    """Build and load the instance of CK's GEMM that has this number in aiter's list."""
    sources = ck.aiter_root / CK_GEMM_IN_CHECKOUT
    kernel = instances(ck.aiter_root)[kernel_id]
    instance = _AFTER.format(
        k=kernel,
        a=_comma_separated(kernel.ABLOCK_TRANSFER),
        b=_comma_separated(kernel.BBLOCK_TRANSFER),
        c=_comma_separated(kernel.CBLOCK_TRANSFER),
        out=out_type,
    )
    header = sources / "include" / "gemm_a4w4_blockscale_common.cuh"
    if ck.is_from_wheel:  # another version of CK may choose its kernels in another way
        instance = _ONLY_NEEDED_KERNELS.format(is_split=str(is_split).lower()) + instance
    before = _BEFORE if zig else _BEFORE + _WIDENED_WAITS
    text = before + header.read_text(encoding="utf-8") + instance
    folders = (
        _without_half_header(),
        ck.aiter_root / CK_CONFIG_IN_CHECKOUT,
        ck.library / "include",
        ck.library / "library" / "include",
    )
    flags = ("-std=c++20", *(f"-I{folder}" for folder in folders))
    compiler = toolchain.in_zig(zig) if zig else None
    unit = Unit(text, has_kernels=True, flags=flags, written_in=header, with_torch=False, own_compiler=compiler)
    try:
        built = build.library(f"aiter's CK kernel {kernel_id}, which is then cached,", [unit])
    except emulation.Rejected as error:
        raise observe.Unsupported(f"aiter's CK kernel {kernel_id}, which does not compile here: {error}") from None
    runtime.load()
    return ctypes.CDLL(str(built))


def _comma_separated(sizes: list[int]) -> str:
    return ", ".join(str(size) for size in sizes)


def _without_half_header() -> Path:
    """Return a folder that hides hip_fp16.h from CK's headers. Our own half types come before every source."""
    folder = cache_root() / "ck-include"
    header = folder / "hip" / "hip_fp16.h"
    if not header.exists():
        with writing_cache():
            header.parent.mkdir(parents=True, exist_ok=True)
            header.touch()
    return folder
