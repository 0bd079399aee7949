"""Put values into A and B that random normal ones seldom or never have. Their sums stay exact in float32.

The functions for each kind change A and B in place, and take them as [rows, blocks, 32].
"""

from collections.abc import Callable

import torch
from torch import Tensor

from harness.problem.mxfp4.formats import BLOCK

TIES = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)  # the midpoints between FP4 values
# As a block's largest magnitude, these lie on and beside each mantissa at which some rule for the scale steps up.
BLOCK_MAXIMA = (4.0, 5.625, 5.6875, 6.0, 6.03125, 6.96875, 7.0, 7.96875)
MAX_EXPONENT = 100
_EXPONENT_STEP = 67  # The scales of neighbouring blocks are at least this many powers of two apart.


def harden(kind: str, a: Tensor, b: Tensor) -> None:
    """Change random normal matrices in place, so that they hold hard values of one kind."""
    _KINDS[kind](a.view(len(a), -1, BLOCK), b.view(len(b), -1, BLOCK))


def _put_zeros(a: Tensor, b: Tensor) -> None:
    """Set some blocks to 0 or -0, which gives them the smallest scale, and set the whole second row to 0."""
    for matrix in (a, b):
        blocks = matrix.flatten(0, 1)
        blocks[::3] = 0
        blocks[1::7] = -0.0
        matrix[1:2] = 0


def _put_ties(a: Tensor, b: Tensor) -> None:
    """Fill A with values halfway between two FP4 values, in blocks whose largest value is at the edge of a scale."""
    ties = torch.tensor(TIES, dtype=a.dtype, device=a.device)
    maxima = torch.tensor(BLOCK_MAXIMA, dtype=a.dtype, device=a.device)
    # The bits of each random value choose its tie. Only the few values from 1.5 up get the largest tie.
    random_ties = ties[a.view(torch.int16).int() % len(TIES)].copysign(a)
    small_ties = random_ties.clamp(-TIES[-2], TIES[-2])
    a.copy_(torch.where(a.abs() < 1.5, small_ties, TIES[-1] * a.sign()))
    # The blocks take the maxima in turn. The place of the maximum within a block and its sign vary too.
    for index, maximum in enumerate(maxima):
        blocks = a.flatten(0, 1)[index :: len(BLOCK_MAXIMA)]
        blocks.clamp_(-maximum, maximum)
        place = 5 * index % BLOCK
        blocks[:, place] = maximum if index % 3 == 0 else -maximum


def _put_extreme_scales(a: Tensor, b: Tensor) -> None:
    """Scale the blocks of A by powers of two from 2^-100 to 2^100, and those of B by the inverse powers."""
    blocks = torch.arange(a.shape[1], device=a.device)
    exponents = (blocks * _EXPONENT_STEP % (2 * MAX_EXPONENT + 1) - MAX_EXPONENT).float()
    a *= torch.exp2(exponents)[:, None]
    b *= torch.exp2(-exponents)[:, None]


_KINDS: dict[str, Callable[[Tensor, Tensor], None]] = {
    "zeros": _put_zeros,
    "ties": _put_ties,
    "scales": _put_extreme_scales,
}
