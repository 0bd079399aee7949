"""Compile one of aiter's CK instances from a checkout, with its host code, and run it through our HIP runtime."""

import ctypes
import runpy
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from harness.config.aiter import CK_GEMM_IN_CHECKOUT
from harness.paths import cache_root
from harness.portable import emulation, machine
from harness.portable.cache_fault import writing_cache
from harness.portable.cuda_on_cpu.runtime import Stream
from harness.portable.hip import build, runtime
from harness.portable.hip.source import Unit
from harness.portable.observe import Unsupported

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
// CK counts on its loads being issued as written, and clang 20 reorders them. So each of its waits is for all loads.
#define __builtin_amdgcn_s_waitcnt(counts) __builtin_amdgcn_s_waitcnt((counts) & ~0xC00F)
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


def multiply(checkout: Path, ck: Path, kernel_id: int, tensors: tuple[Tensor, ...], log2_splits: int) -> bool:
    """Of A, B, their scales and the output. Returns whether CK accepted the shape."""
    library = _library(checkout, ck, kernel_id, "B16" if tensors[-1].dtype == torch.bfloat16 else "F16")
    words = [word for tensor in tensors for word in (tensor.data_ptr(), *tensor.shape[:2], tensor.stride(-2))]
    for tensor in tensors:
        machine.memory.pin(tensor.untyped_storage())
    try:
        accepted = library.multiply(
            (ctypes.c_int64 * len(words))(*words), log2_splits, ctypes.c_void_p(Stream.current.cuda_stream)
        )
        runtime.raise_pending()
    finally:
        machine.memory.unpin()
    return bool(accepted)


@cache
def _library(checkout: Path, ck: Path, kernel_id: int, out: str) -> ctypes.CDLL:
    sources = checkout / CK_GEMM_IN_CHECKOUT
    kernel = runpy.run_path(str(sources / "gemm_a4w4_blockscale_common.py"))["kernels_list"][kernel_id]
    a, b, c = (str(sizes)[1:-1] for sizes in (kernel.ABLOCK_TRANSFER, kernel.BBLOCK_TRANSFER, kernel.CBLOCK_TRANSFER))
    header = sources / "include" / "gemm_a4w4_blockscale_common.cuh"
    text = _BEFORE + header.read_text(encoding="utf-8") + _AFTER.format(k=kernel, a=a, b=b, c=c, out=out)
    folders = (_without_half_header(), checkout / "3rdparty" / "ck_helper", ck / "include", ck / "library" / "include")
    unit = Unit(text, True, ("-std=c++20", *(f"-I{folder}" for folder in folders)), header, with_torch=False)
    try:
        built = build.library(f"aiter's CK kernel {kernel_id} (this takes minutes, once)", [unit])
    except emulation.Rejected as error:
        raise Unsupported(f"aiter's CK kernel {kernel_id}, which does not compile here: {error}") from None
    runtime.load()
    return ctypes.CDLL(str(built))


def _without_half_header() -> Path:
    """A folder that hides hip_fp16.h from CK's headers. Our own half types come before every source."""
    folder = cache_root() / "ck-include"
    if not (header := folder / "hip" / "hip_fp16.h").exists():
        with writing_cache():
            header.parent.mkdir(parents=True, exist_ok=True)
            header.touch()
    return folder
