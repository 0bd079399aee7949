"""The five tensors that a variant is given."""

from collections.abc import Callable

import torch

from harness.problem.mxfp4.formats import quantise
from harness.problem.mxfp4.hard_values import harden
from harness.problem.mxfp4.layouts import shuffle_scales, shuffle_weights
from harness.problem.replayed import Tensors

Inputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]

# aiter leaves the scales' padding uninitialised. NaN is the worst it can hold, so a kernel that uses it always fails.
NAN_SCALE = 0xFF


def lay_out(b: torch.Tensor, padding: int = NAN_SCALE) -> Tensors:
    """The bytes of B_q, B_shuffle and B_scale_sh."""
    packed, scales = quantise(b)
    return packed, shuffle_weights(packed), shuffle_scales(scales, padding)


def generate(
    m: int,
    n: int,
    k: int,
    seed: int,
    device: torch.device,
    values: str | None = None,
    layouts: Callable[[torch.Tensor], Tensors] = lay_out,
) -> Inputs:
    generator = torch.Generator(device=device)
    generator.manual_seed(seed)
    a = torch.randn((m, k), dtype=torch.bfloat16, device=device, generator=generator)
    b = torch.randn((n, k), dtype=torch.bfloat16, device=device, generator=generator)
    if values:
        harden(values, a, b)
    return _typed(a, b, *layouts(b))


def pack(a: torch.Tensor, b: torch.Tensor, padding: int = NAN_SCALE) -> Inputs:
    """(A, B, B_q, B_shuffle, B_scale_sh) for given bfloat16 matrices."""
    return _typed(a, b, *lay_out(b, padding))


def _typed(a: torch.Tensor, b: torch.Tensor, *layouts: torch.Tensor) -> Inputs:
    packed, shuffled, scales = layouts
    fp4 = torch.float4_e2m1fn_x2
    return a, b, packed.view(fp4), shuffled.view(fp4), scales.view(torch.float8_e8m0fnu)
