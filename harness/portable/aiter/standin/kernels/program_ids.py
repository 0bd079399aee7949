"""aiter's device functions that turn a program's number into its tile."""

import triton
import triton.language as tl


@triton.jit
def pid_grid(pid, num_pid_m, num_pid_n, GROUP_SIZE_M: tl.constexpr = 1):
    """Return the row and column of a program's tile. Programs go down GROUP_SIZE_M rows before moving right."""
    group_programs = GROUP_SIZE_M * num_pid_n
    first_row = pid // group_programs * GROUP_SIZE_M
    height = 1 if GROUP_SIZE_M == 1 else tl.minimum(num_pid_m - first_row, GROUP_SIZE_M)
    return first_row + pid % height, pid % group_programs // height


@triton.jit
def remap_xcd(pid, GRID_MN, NUM_XCDS: tl.constexpr = 8):
    """Renumber programs, which are dealt to the chiplets in turn, so that each chiplet gets consecutive ones."""
    chiplet = pid % NUM_XCDS
    return chiplet * (GRID_MN // NUM_XCDS) + tl.minimum(chiplet, GRID_MN % NUM_XCDS) + pid // NUM_XCDS
