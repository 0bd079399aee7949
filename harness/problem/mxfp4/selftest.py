"""Compare whichever `aiter` can be imported with our own formats and reference.

Inputs are drawn on the CPU, so the real aiter on a GPU and our stand-in on a CPU get the same ones, and the digests
of their outputs can be compared too.
"""

import hashlib
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from harness.problem.check import compare
from harness.problem.mxfp4.formats import BLOCK, SCALE_BIAS, quantise
from harness.problem.mxfp4.inputs import Inputs, generate
from harness.problem.mxfp4.layouts import shuffle_scales, unshuffle_scales
from harness.problem.mxfp4.reference import reference

# This is one of the leaderboard's test cases.
M = 64
N = 3072
K = 1536
SEED = 45
TOLERANCE = 0.01  # the leaderboard's rtol and atol
ASM_KERNEL = "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E"
_TRITON_GEMMS = "ops.triton.gemm.basic"


def comparisons(device: torch.device) -> list[Callable[[], tuple[str, str, str]]]:
    """Return a function for each of aiter's calls, which makes the call and compares its output."""
    data = generate(M, N, K, SEED, torch.device("cpu"))
    return [partial(_compare_call, *call) for call in _calls(data, device)]


def _compare_call(name: str, call: Callable[[], torch.Tensor], expected: torch.Tensor) -> tuple[str, str, str]:
    """Return the call's name, how its output differs from ours, and the output's digest.

    The difference is empty if there is none, and the digest is empty if the call raised an exception.
    """
    try:
        got = call().cpu().contiguous()
    except (Exception, SystemExit) as error:  # aiter raises SystemExit when a build fails
        return name, f"{type(error).__name__}: {str(error)[:300]}", ""
    tolerance = TOLERANCE if expected.is_floating_point() else 0.0
    verdict = compare(got, expected, tolerance, tolerance)
    digest = hashlib.sha256(got.view(torch.uint8).numpy().tobytes()).hexdigest()[:12]
    return name, verdict.message.partition("\n")[0], digest


def _aiter(module: str) -> Any:
    return importlib.import_module(f"aiter.{module}")


def _calls(data: Inputs, device: torch.device) -> list[tuple[str, Callable[[], torch.Tensor], torch.Tensor]]:
    """Return each call of aiter with its name and the output that it should give."""
    packed, scales = quantise(data[0])
    product = reference(data)
    a = data[0].to(device)
    a_packed = packed.to(device)
    a_scales = scales.to(device)
    b_packed, b_shuffled, b_scales_shuffled = (tensor.view(torch.uint8).to(device) for tensor in data[2:])
    b_scales = unshuffle_scales(b_scales_shuffled, N, K // BLOCK).contiguous()
    fp4 = torch.float4_e2m1fn_x2
    e8m0 = torch.float8_e8m0fnu
    operands = (
        a_packed.view(fp4),
        b_shuffled.view(fp4),
        shuffle_scales(a_scales, padding=SCALE_BIAS).view(e8m0),
        b_scales_shuffled.view(e8m0),
    )

    def out() -> torch.Tensor:
        return torch.empty(M, N, dtype=torch.bfloat16, device=device)

    def shuffled_and_back() -> torch.Tensor:
        # aiter leaves the padding uninitialised, so only the rest is compared.
        return unshuffle_scales(_aiter("utility.fp4_utils").e8m0_shuffle(a_scales), M, K // BLOCK)

    def a16wfp4_preshuffle() -> torch.Tensor:
        weights = b_shuffled.view(N // 16, -1)
        weight_scales = b_scales_shuffled.view(N // 32, -1)
        return _aiter(f"{_TRITON_GEMMS}.gemm_a16wfp4").gemm_a16wfp4_preshuffle(a, weights, weight_scales)

    def afp4wfp4() -> torch.Tensor:
        return _aiter(f"{_TRITON_GEMMS}.gemm_afp4wfp4").gemm_afp4wfp4(a_packed, b_packed, a_scales, b_scales)

    def asm() -> torch.Tensor:
        return _aiter("ops.gemm_op_a4w4").gemm_a4w4_asm(*operands, out(), ASM_KERNEL, log2_k_split=0)

    return [
        ("dynamic_mxfp4_quant codes", lambda: _aiter("ops.triton.quant").dynamic_mxfp4_quant(a)[0], packed),
        ("dynamic_mxfp4_quant scales", lambda: _aiter("ops.triton.quant").dynamic_mxfp4_quant(a)[1], scales),
        ("e8m0_shuffle", shuffled_and_back, scales),
        ("shuffle_weight", lambda: _aiter("ops.shuffle").shuffle_weight(b_packed), data[3].view(torch.uint8)),
        ("gemm_a4w4", lambda: _aiter("ops.gemm_op_a4w4").gemm_a4w4(*operands), product),
        ("gemm_a4w4_asm", asm, product),
        ("gemm_afp4wfp4", afp4wfp4, product),
        ("gemm_a16wfp4_preshuffle", a16wfp4_preshuffle, product),
        ("gemm_a4w4_blockscale", lambda: _aiter("ops.gemm_op_a4w4").gemm_a4w4_blockscale(*operands, out()), product),
    ]
