"""gemm_a4w4, which hands a shape to ASM or to CK as the tuning table says."""

from typing import Any

import torch
from torch import Tensor

from harness.portable.aiter.asm_gemm import gemm_a4w4_asm
from harness.portable.aiter.ck_gemm import gemm_a4w4_blockscale
from harness.portable.aiter.standin.layouts import pad
from harness.portable.aiter.state import note_call, replaceable
from harness.portable.aiter.tuning_table import VARIABLE, get_GEMM_config, is_asm
from harness.portable.observe import warn

_MODULE = "aiter.ops.gemm_op_a4w4"


def gemm_a4w4(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.bfloat16,
    alpha: float | None = 1.0,
    beta: float | None = 0.0,
    bpreshuffle: bool | None = True,
) -> Tensor:
    """Multiply into a new tensor, and return its first m rows. A shape that the table lacks goes to ASM."""
    note_call("gemm_a4w4", launches=False)
    flat = A.view(-1, A.shape[-1])
    m, n, k = flat.shape[0], B.shape[0], 2 * flat.shape[1]
    out = torch.empty((pad(m, 32), n), dtype=dtype, device=A.device)
    look_up = replaceable(_MODULE, "get_GEMM_config", get_GEMM_config)
    row: Any = look_up(m, n, k)
    name = ""
    log2_k_split = 0
    if row is not None:
        name = row["kernelName"]
        log2_k_split = row.get("splitK")
    if row is not None and not is_asm(row):
        if bias is not None or alpha != 1 or beta or not bpreshuffle:
            warn(
                f"{VARIABLE} sends this shape to CK, for which gemm_a4w4 drops bias, alpha, beta and bpreshuffle",
                "portability",
            )
        return gemm_a4w4_blockscale(flat, B, A_scale, B_scale, out, log2_k_split or 0)[:m]
    asm = replaceable(_MODULE, "gemm_a4w4_asm", gemm_a4w4_asm)
    asm(flat, B, A_scale, B_scale, out, name, bias, alpha, beta, bpreshuffle, log2_k_split=log2_k_split)
    return out[:m].view(*A.shape[:-1], n)
