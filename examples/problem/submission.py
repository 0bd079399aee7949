"""RMSNorm in Triton, with one program for each row."""

import torch
import triton
import triton.language as tl

EPSILON = 1e-6


@triton.jit
def rms_norm(x_ptr, weight_ptr, out_ptr, width, epsilon, BLOCK: tl.constexpr):
    row_start = tl.program_id(0) * width
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row_start + columns, mask=inside, other=0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=inside, other=0).to(tl.float32)
    mean_square = tl.sum(x * x) / width
    out = x * tl.rsqrt(mean_square + epsilon) * weight
    tl.store(out_ptr + row_start + columns, out.to(tl.bfloat16), mask=inside)


def custom_kernel(data: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    x, weight = data
    rows, width = x.shape
    out = torch.empty_like(x)
    rms_norm[(rows,)](x, weight, out, width, EPSILON, BLOCK=triton.next_power_of_2(width))
    return out
