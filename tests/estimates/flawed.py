"""Kernels for the problem in product/. Each has one known flaw, and a twin in which only that is mended."""

from typing import NamedTuple

HIP = '''
import torch
from torch.utils.cpp_extension import load_inline

KERNEL = """
#include <hip/hip_runtime.h>

__global__ void multiply(const float* a, const float* b, float* c, int n, int k) {{
{body}
}}

torch::Tensor run(torch::Tensor a, torch::Tensor b) {{
  int m = a.size(0), n = b.size(0), k = a.size(1);
  auto c = torch::empty({{m, n}}, a.options());
  multiply<<<{grid}, {block}>>>(a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), n, k);
  return c;
}}
"""
extension = load_inline(
    name="multiply",
    cpp_sources="torch::Tensor run(torch::Tensor, torch::Tensor);",
    cuda_sources=KERNEL,
    functions=["run"],
    extra_cuda_cflags=["-O3", "--offload-arch=gfx950"],
)


def custom_kernel(data):
    return extension.run(*data)
'''

TRITON = """
import torch
import triton
import triton.language as tl


@triton.jit
def multiply(a, b, c, m, n, K: tl.constexpr, SIDE: tl.constexpr, STEP: tl.constexpr, PARTS: tl.constexpr,
             ATOMIC: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, K // PARTS, STEP):
        inner = tl.program_id(2) * (K // PARTS) + start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * K + inner[None, :]).to(tl.bfloat16)
        right = tl.load(b + columns[None, :] * K + inner[:, None]).to(tl.bfloat16)
        total = tl.dot(left, right, total)
    out = c + rows[:, None] * n + columns[None, :]
    if ATOMIC:
        tl.atomic_add(out, total, sem="relaxed")
    else:
        tl.store(out + tl.program_id(2) * m * n, total)


@triton.jit
def add_parts(parts, c, size, PARTS: tl.constexpr):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    total = tl.zeros((1024,), tl.float32)
    for part in tl.static_range(PARTS):
        total += tl.load(parts + part * size + places)
    tl.store(c + places, total)


def custom_kernel(data):
    side, step, parts, atomic, adds_up = {side}, {step}, {parts}, {atomic}, {adds_up}
    a, b = data
    (m, k), n = a.shape, len(b)
    out = a.new_zeros((1, m, n)) if atomic else a.new_empty((parts, m, n))
    multiply[(m // side, n // side, parts)](a, b, out, m, n, k, side, step, parts, atomic, waves_per_eu={waves_per_eu})
    if not adds_up:
        return out[0]
    c = a.new_empty((m, n))
    add_parts[(m * n // 1024,)](out, c, m * n, parts)
    return c
"""


def in_triton(side=32, step=64, parts=1, atomic=False, adds_up=False, waves_per_eu=1):
    return TRITON.format(side=side, step=step, parts=parts, atomic=atomic, adds_up=adds_up, waves_per_eu=waves_per_eu)


def through_lds(row_length):
    """Each lane reads its own row of B's tile. Rows of 32 words all start in the same bank."""
    body = f"""
      __shared__ float left[8][32];
      __shared__ float right[32][{row_length}];
      int x = threadIdx.x, y = threadIdx.y;
      float total = 0;
      for (int start = 0; start < k; start += 32) {{
        left[y][x] = a[(blockIdx.y * 8 + y) * k + start + x];
        for (int row = 0; row < 32; row += 8) right[row + y][x] = b[(blockIdx.x * 32 + row + y) * k + start + x];
        __syncthreads();
        for (int i = 0; i < 32; ++i) total += left[y][i] * right[x][i];
        __syncthreads();
      }}
      c[(blockIdx.y * 8 + y) * n + blockIdx.x * 32 + x] = total;"""
    return HIP.format(body=body, grid="dim3(n / 32, m / 8)", block="dim3(32, 8)")


def wave_for_each_element(place, unrolled):
    """A wave computes one element. `place` says which value along K a lane takes in step i."""
    body = f"""
      float total = 0;
      #pragma unroll {unrolled}
      for (int i = 0; i < k / 64; ++i) total += a[blockIdx.y * k + {place}] * b[blockIdx.x * k + {place}];
      for (int distance = 32; distance; distance /= 2) total += __shfl_xor(total, distance);
      if (threadIdx.x == 0) c[blockIdx.y * n + blockIdx.x] = total;"""
    return HIP.format(body=body, grid="dim3(n, m)", block="64")


class Flawed(NamedTuple):
    shape: str
    flawed: str
    mended: str


SIDE_BY_SIDE = "i * 64 + threadIdx.x"
FLAWED = {
    "spills": Flawed("1024x1024x512", in_triton(side=128, waves_per_eu=8), in_triton(side=128)),
    "idle_units": Flawed("64x256x8192", in_triton(), in_triton(parts=8, adds_up=True)),
    "extra_launch": Flawed("256x256x128", in_triton(adds_up=True), in_triton()),
    "atomics": Flawed("256x1024x2048", in_triton(64, parts=32, atomic=True), in_triton(64, parts=32, adds_up=True)),
    "bank_conflicts": Flawed("256x256x512", through_lds(32), through_lds(33)),
    "scattered_accesses": Flawed(
        "32x64x4096", wave_for_each_element("threadIdx.x * (k / 64) + i", 1), wave_for_each_element(SIDE_BY_SIDE, 1)
    ),
    "late_loads": Flawed("16x16x8192", wave_for_each_element(SIDE_BY_SIDE, 1), wave_for_each_element(SIDE_BY_SIDE, 16)),
}
