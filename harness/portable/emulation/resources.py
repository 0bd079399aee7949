"""Read a kernel's resources from its code object."""

from collections import Counter

from harness.gfx950 import Kernel
from harness.gfx950.dispatch import occupancy
from harness.model.launches import Resources


def resources_of(kernel: Kernel, *, threads: int, dynamic_lds: int = 0) -> Resources:
    """A kernel's figures. AGPRs start at a multiple of four, so beside them the VGPRs are rounded up to that."""
    stated = Counter(kernel.metadata)
    return Resources(
        vgprs=stated[".vgpr_count"] - stated[".agpr_count"],
        agprs=stated[".agpr_count"],
        sgprs=stated[".sgpr_count"],
        lds=kernel.lds + dynamic_lds,
        vgpr_spills=stated[".vgpr_spill_count"],
        sgpr_spills=stated[".sgpr_spill_count"],
        scratch=kernel.scratch,
        occupancy=occupancy(kernel, threads, dynamic_lds),
        mfma=kernel.mfma(),
    )
