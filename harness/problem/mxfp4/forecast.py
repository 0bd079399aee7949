"""Roughly how much memory and time one variant needs for one case. docs/validation.md compares it with real runs."""

from harness.model.records import Case
from harness.problem.mxfp4.spec import dimensions

# A worker with torch and Triton, and the temporaries of a slice.
_CPU_WORKER_BYTES = 0.5e9
_GPU_WORKER_BYTES = 2e9
_BYTES_PER_A = 2
_BYTES_PER_B = 2 + 0.5 + 0.5 + 1 / 32  # in bfloat16, packed, shuffled, and the scales
_CHECKED_BYTES_PER_B = 0.5 + 1 / 32  # packed, and the scales
# A ranked call makes a new input while the last one lives. A GPU also keeps a clone of both for the checks, and a CPU
# only one of what the checks read.
_CPU_INPUT_COPIES = 2
_GPU_INPUT_COPIES = 4
_GPU_CHECK_BYTES_PER_C = 26  # the output, the reference's, and the comparison's tensors in float32
_CPU_CHECK_BYTES_PER_C = 10  # A CPU compares a few rows at a time.
_EMULATOR_BYTES_PER_A = 6  # its records of each byte that a kernel reads, and of the quantised A that it writes
_EMULATOR_BYTES_PER_B = 2.4  # with its records of the partial sums, where a variant splits K
_EMULATOR_BYTES_PER_C = 12

# CPU seconds on an AMD EPYC in leaderboard mode, as a mean over the built-in variants.
_SECONDS_PER_CASE = 0.1
_SECONDS_PER_OPERAND_ELEMENT = 35e-9
_SECONDS_PER_PRODUCT = 0.19e-9
_FEWEST_ROWS = 16  # A matrix instruction computes this many rows, however few A has.

# On a GPU, a sample is mostly the making of its input and of the reference's answer in float64.
_GPU_SECONDS_PER_CASE = 2  # for compiling
_GPU_SECONDS_PER_SAMPLE = 2e-3
_GPU_SECONDS_PER_ELEMENT = 50e-12
_GPU_SECONDS_PER_PRODUCT = 0.06e-12


def memory_bytes(case: Case, on_gpu: bool) -> float:
    """Return the most memory that a worker holds on its device."""
    m, n, k = dimensions(case)
    one_input = _BYTES_PER_A * m * k + _BYTES_PER_B * n * k
    if on_gpu:
        return _GPU_WORKER_BYTES + _GPU_INPUT_COPIES * one_input + _GPU_CHECK_BYTES_PER_C * m * n
    emulator = _EMULATOR_BYTES_PER_A * m * k + _EMULATOR_BYTES_PER_B * n * k + _EMULATOR_BYTES_PER_C * m * n
    clone = _BYTES_PER_A * m * k + _CHECKED_BYTES_PER_B * n * k
    check = _CPU_CHECK_BYTES_PER_C * m * n
    return _CPU_WORKER_BYTES + _CPU_INPUT_COPIES * one_input + clone + check + emulator


def cpu_seconds(case: Case) -> float:
    """Return the CPU time of benchmarking the case in the emulator."""
    m, n, k = dimensions(case)
    products = max(m, _FEWEST_ROWS) * n * k
    return _SECONDS_PER_CASE + _SECONDS_PER_OPERAND_ELEMENT * (m + n) * k + _SECONDS_PER_PRODUCT * products


def gpu_seconds(case: Case, samples: int) -> float:
    """Return the time of taking so many samples of the case on a GPU."""
    m, n, k = dimensions(case)
    elements = m * k + n * k + m * n
    sample = _GPU_SECONDS_PER_SAMPLE + _GPU_SECONDS_PER_ELEMENT * elements + _GPU_SECONDS_PER_PRODUCT * m * n * k
    return _GPU_SECONDS_PER_CASE + samples * sample
