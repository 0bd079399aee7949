"""Source that clang miscompiles when left alone gives the right answer, by the builtin and by the intrinsic's name."""

from pathlib import Path

import numpy as np
import pytest

from harness import gfx950
from harness.portable import observe
from harness.portable.hip import build
from harness.portable.hip.source import Unit
from tests.gfx950.assembly import run

HEAD = """
using Codes = int __attribute__((ext_vector_type(8)));
using Sums = float __attribute__((ext_vector_type(4)));
__device__ Sums by_name(Codes, Codes, Sums, int, int, int, int, int, int)
    __asm("llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v8i32.v8i32");
#define by_builtin __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4
"""
KERNEL = """
extern "C" __global__ void {name}_{way}(const Codes* codes, const int* __restrict__ scales, Sums* out) {{
  const int lane = threadIdx.x;
  const Sums sums = {way}(codes[lane], codes[lane + 64], Sums{{}}, 4, 4, {scales});
  if ({stores}) out[lane] = sums;
}}
"""
WAYS = ("by_builtin", "by_name")
SCALE_BYTES = [128, 129, 130, 131]  # of every word of `scales`
# Each has its bytes and scales, the lanes that store, and the power of two by which the product is then scaled.
CASES = {
    "constant": ("0, 130, 0, scales[lane]", "true", 3 + 1),
    "inline_constant": ("0, 64, 0, 190", "true", -63 + 63),
    "byte_of_constant": ("1, 0x8200, 3, int(0x81000000)", "true", 3 + 2),
    "zero_byte_of_constant": ("1, 127, 0, 254", "true", -127 + 127),
    "no_scales": ("0, 0, 0, 0", "true", 0),
    "bytes": ("1, scales[lane], 2, scales[lane + 64]", "true", 2 + 3),
    "few_lanes_store": ("0, scales[lane], 0, scales[lane + 64]", "lane < 5", 1 + 1),
    "uniform": ("0, scales[0], 3, scales[1]", "true", 1 + 4),
}


def compile_kernels(names, flags=()):
    kernels = (
        KERNEL.format(name=name, way=way, scales=CASES[name][0], stores=CASES[name][1])
        for name in names
        for way in WAYS
    )
    unit = Unit(HEAD + "".join(kernels), True, flags, Path(__file__), with_torch=False)
    return gfx950.CodeObject(build.code_object(unit).read_bytes()).kernels


@pytest.fixture(scope="module")
def compiled():
    """A uniform scale has all scales of its source pinned, which would hide a fault in the other cases."""
    return compile_kernels([name for name in CASES if name != "uniform"]) | compile_kernels(["uniform"])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_correct_source_gives_the_right_product(compiled, name, way):
    ones = np.full((128, 32), 0x22, np.uint8)
    scales = np.tile(np.uint8(SCALE_BYTES), 128)
    out = np.zeros((64, 4), np.float32)
    assert run(compiled[f"{name}_{way}"], ones, scales, out).findings == []
    stored = 5 if name == "few_lanes_store" else 64
    assert (out[:stored] == 128 * 2.0 ** CASES[name][2]).all()
    assert not out[stored:].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "code"), [("-amdgpu-coerce-illegal-types=1", "portability"), ("-mispelt", "gfx950-not-checked")]
)
def test_only_a_known_optimisation_may_be_dropped_without_doubt(option, code):
    observe.take()
    compile_kernels(["bytes"], ("-mllvm", option))
    assert list(observe.take().codes.values()) == [code]
