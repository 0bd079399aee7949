"""Wait states in HIP: inline assembly is its author's to pad, and the compiler's own code is padded for it."""

from pathlib import Path

import pytest
import torch

from harness.gfx950.wait_states import WaitStates
from harness.portable import observe, toolchain
from harness.portable.hip import build, padding
from harness.portable.hip.source import Unit
from tests.portable.hip_loading import line_of, load_inline

TYPES = """
using Codes = int __attribute__((ext_vector_type(8)));
using Sums = float __attribute__((ext_vector_type(16)));
"""
MASKED_STORES = """
extern "C" __global__ void tile(const Codes* codes, float* out, float* other, int rows) {
  const int lane = threadIdx.x;
  const Codes a = codes[lane], b = codes[lane + 64];
  const float kept = other[lane];  // This takes a register, so that a row's number goes into the accumulator's.
  Sums sums = {};
  for (int k = 0; k < rows; ++k)
    sums = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a, b, sums, 4, 4, 0, a[5], 0, a[6]);
  for (int row = 0; row < 4; ++row)
    if (lane + row < rows) out[lane + row * rows] = sums[row];
  other[lane] = kept;
}
"""
BY_HAND = """
extern "C" __global__ void by_hand(const Codes* codes, float* out, int rows) {
  const int lane = threadIdx.x;
  float* place = out + lane;
  Sums sums;
  asm volatile("s_nop 1\\n\\tv_mfma_f32_32x32x64_f8f6f4 %0, %1, %1, 0" : "=&v"(sums) : "v"(codes[lane]), "v"(place));
  if (lane < rows) place[64] = 1;
  place[0] = sums[0];
}
"""


def hazards(text):
    unit = Unit(TYPES + text, True, (), Path(__file__), with_torch=False)
    return WaitStates(padding.instructions(build.code_object(unit))).hazards()


def test_only_the_compilers_own_code_is_padded():
    assert {hazard.first.name for hazard in hazards(MASKED_STORES + BY_HAND)} == {"v_mfma_f32_32x32x64_f8f6f4"}


def test_that_source_needs_the_padding(monkeypatch):
    if toolchain.clang().version != "clang 20.1.2":
        pytest.skip("another clang may choose other registers")
    monkeypatch.setattr(build, "_remedies_digest", lambda: "without padding")
    monkeypatch.setattr(padding, "pad", lambda assembly, assemble: None)
    assert hazards(MASKED_STORES)


@pytest.mark.slow
def test_a_failure_names_both_lines():
    source = """
    __global__ void shift(int* x) {
      int value = x[threadIdx.x];
      asm volatile("v_add_u32 %0, 1, %0" : "+v"(value));
      asm volatile("v_mov_b32_dpp %0, %0 row_shr:1" : "+v"(value));
      x[threadIdx.x] = value;
    }
    void f(at::Tensor x) { shift<<<1, 64>>>(x.data_ptr<int>()); }"""
    module = load_inline("too_close", "void f(at::Tensor);", source, functions="f")
    first, second = (line_of(__file__, f'volatile("{name}') for name in ("v_add_u32", "v_mov_b32_dpp"))
    expected = f"{second}: HIP kernel shift lacks .* which follows `v_add_u32_e32 .*` at {first} "
    with pytest.raises(observe.KernelFault, match=expected):
        module.f(torch.zeros(64, dtype=torch.int32))
