"""Make the five tensors that a variant is given: A, B, B_q, B_shuffle and B_scale_sh."""

from collections.abc import Callable

import torch

from harness.problem.mxfp4.formats import NAN_SCALE, quantise
from harness.problem.mxfp4.hard_values import harden
from harness.problem.mxfp4.layouts import shuffle_scales, shuffle_weights
from harness.problem.mxfp4.random_values import random_normal
from harness.problem.replayed import Tensors

Inputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]


def lay_out(b: torch.Tensor, padding: int = NAN_SCALE) -> Tensors:
    """Quantise B, and return B_q, B_shuffle and B_scale_sh as uint8.

    aiter leaves the padding of the scales uninitialised. Here it is NaN by default, which is the worst that it can
    hold, so a kernel that uses the padding always fails.
    """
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
    """Return the leaderboard's random inputs for a shape and a seed.

    `values` names a kind of hard values to put in. `layouts` is `lay_out`, or a faster function with the same results.
    """
    generator = torch.Generator(device=device)
    generator.manual_seed(seed)
    a = random_normal(m, k, device, generator)
    b = random_normal(n, k, device, generator)
    if values:
        harden(values, a, b)
    return _as_inputs(a, b, layouts(b))


def pack(a: torch.Tensor, b: torch.Tensor, padding: int = NAN_SCALE) -> Inputs:
    """Return the five inputs for the given bfloat16 matrices."""
    return _as_inputs(a, b, lay_out(b, padding))


def _as_inputs(a: torch.Tensor, b: torch.Tensor, layouts: Tensors) -> Inputs:
    """Return the five inputs, with the bytes from `lay_out` viewed as the FP4 and E8M0 types."""
    packed, shuffled, scales = layouts
    fp4 = torch.float4_e2m1fn_x2
    return a, b, packed.view(fp4), shuffled.view(fp4), scales.view(torch.float8_e8m0fnu)
