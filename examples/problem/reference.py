"""The inputs, the right answer and the check of the RMSNorm problem."""

import torch

EPSILON = 1e-6

Input = tuple[torch.Tensor, torch.Tensor]


def generate_input(rows: int, width: int, seed: int) -> Input:
    generator = torch.Generator(device="cuda").manual_seed(seed)
    x = torch.randn(rows, width, generator=generator, device="cuda")
    # Each row has a scale of its own, so that a kernel which does not normalise fails.
    x *= 2 + 8 * torch.rand(rows, 1, generator=generator, device="cuda")
    weight = torch.randn(width, generator=generator, device="cuda")
    return x.bfloat16(), weight.bfloat16()


def ref_kernel(data: Input) -> torch.Tensor:
    x, weight = data
    return torch.nn.functional.rms_norm(x.float(), weight.shape, weight.float(), EPSILON).bfloat16()


def check_implementation(data: Input, output: torch.Tensor) -> tuple[bool, str]:
    try:
        # One step of bfloat16 is at most 0.8% of a value.
        torch.testing.assert_close(output, ref_kernel(data), rtol=1e-2, atol=1e-5)
    except AssertionError as error:
        return False, str(error)
    return True, ""
