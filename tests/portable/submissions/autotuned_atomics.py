#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""An autotuned Triton GEMM on aiter's device function, which splits K and adds the parts by atomics."""

import torch
import triton
import triton.language as tl
from aiter.ops.triton._triton_kernels.quant.quant import _mxfp4_quant_op

CONFIGS = [triton.Config({"tile_n": size, "waves_per_eu": 2, "matrix_instr_nonkdim": 16}) for size in (64, 32)]


@triton.autotune(CONFIGS, key=["n", "k"], reset_to_zero=["c"])
@triton.heuristics({"whole_rows": lambda arguments: arguments["m"] % 16 == 0})
@triton.jit
def gemm(a, b, scales, c, m, n, k, tile_n: tl.constexpr, whole_rows: tl.constexpr):
    tl.assume(k > 0)
    tile_row, tile_column = tl.program_id(0) // (n // tile_n), tl.program_id(0) % (n // tile_n)
    rows, columns = tile_row * 16 + tl.arange(0, 16), tile_column * tile_n + tl.arange(0, tile_n)
    total = tl.zeros((16, tile_n), tl.float32)
    for start in range(tl.program_id(1) * 256, k, tl.num_programs(1) * 256):
        x = tl.load(a + (rows % m)[:, None] * k + start + tl.arange(0, 256)[None, :])
        packed, a_scales = _mxfp4_quant_op(x.to(tl.float32), 256, 16, 32)
        w = tl.load(b + columns[None, :] * (k // 2) + start // 2 + tl.arange(0, 128)[:, None], cache_modifier=".cg")
        r, g = columns[:, None], tl.arange(0, 8)[None, :]
        b_scales = tl.load(scales + r // 32 * k + start + g % 4 * 64 + r % 16 * 4 + g // 4 * 2 + r % 32 // 16)
        total = tl.dot_scaled(packed, a_scales, "e2m1", w, b_scales, "e2m1", total)
    tl.atomic_add(c + rows[:, None] * n + columns[None, :], total, mask=None if whole_rows else rows[:, None] < m)


def custom_kernel(data):
    (m, k), n = data[0].shape, len(data[1])
    c = torch.zeros(m, n, device=data[0].device)
    weights, scales = data[2].view(torch.uint8), data[4].view(torch.uint8)
    gemm[lambda meta: (triton.cdiv(m, 16) * (n // meta["tile_n"]), 2)](data[0], weights, scales, c, m, n, k)
    return c.bfloat16()
