"""Draw the values that `torch.randn` draws in bfloat16. A CPU draws them sooner in float32, if they are the same."""

from functools import cache

import torch

from harness.problem.slices import one_thread

_DRAWN_AT_ONCE = 2**16
_BATCH = 16  # torch turns so many uniform values into normal ones at a time, and draws more for a last part.


def random_normal(rows: int, columns: int, device: torch.device, generator: torch.Generator) -> torch.Tensor:
    """Return a bfloat16 matrix of standard normal values."""
    count = rows * columns
    if generator.device.type != "cpu" or count <= _DRAWN_AT_ONCE or count % _BATCH or not _float32_gives_the_same():
        return torch.randn((rows, columns), dtype=torch.bfloat16, device=device, generator=generator)
    return _fill_by_float32(torch.empty((rows, columns), dtype=torch.bfloat16, device=device), generator)


def _fill_by_float32(matrix: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    drawn = torch.empty(_DRAWN_AT_ONCE, dtype=torch.float32, device="cpu")
    with one_thread():
        for part in matrix.view(-1).split(_DRAWN_AT_ONCE):
            part.copy_(drawn[: len(part)].normal_(generator=generator))
    return matrix


@cache
def _float32_gives_the_same() -> bool:
    """Return whether this torch draws a bfloat16 by rounding a float32. It does not promise that."""
    direct = torch.randn(2 * _DRAWN_AT_ONCE, dtype=torch.bfloat16, device="cpu", generator=_cpu_generator())
    return torch.equal(_fill_by_float32(torch.empty_like(direct), _cpu_generator()), direct)


def _cpu_generator() -> torch.Generator:
    return torch.Generator(device="cpu").manual_seed(0)
