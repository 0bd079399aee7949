"""The one race that is accepted, and the kernels in which it is.

Three of AMD's assembly GEMMs cross a barrier with reads of LDS outstanding, and two MFMAs later start the loads that
refill those bytes. They count on a trip to memory taking longer than the reads. No rule tells this from the same fault
in other code, so they are named here. Users cannot change them, and every other check applies to them.
"""

from harness.gfx950.code_object import Kernel

_REFILL_EARLY = frozenset(f"_ZN5aiter42f4gemm_bf16_per1x32Fp4_BpreShuffle_{rows}x256E" for rows in (160, 192, 224))


def may_refill_early(kernel: Kernel) -> bool:
    """Whether a load into LDS may follow a `ds_read` of the same bytes that lacks only its wait."""
    return kernel.name in _REFILL_EARLY
