"""What ROCm's runtime and the chip give a kernel before its first instruction.

The fields of the kernel's descriptor, which comments name in capitals, are described in LLVM's AMDGPU usage guide.
"""

import math
import struct

from harness.gfx950.code_object import Kernel
from harness.gfx950.instruction import bit, bits
from harness.gfx950.interface import (
    LANE_COUNT,
    LDS_LIMIT,
    MODE_CLAMPS_NAN,
    MODE_IEEE,
    MODE_SATURATES,
    VECTOR_REGISTERS,
)
from harness.gfx950.memory import Memory
from harness.model.targets import COMPUTE_UNITS, SIMDS

Triple = tuple[int, int, int]

LDS_BYTES: int = LDS_LIMIT
MAX_THREADS = 1024  # in a workgroup
WAVE: int = LANE_COUNT

_LDS_GRANULE = 1280  # bytes
_WAVES_PER_SIMD = 8
_SGPRS_PER_SIMD = 800
_DYNAMIC_STACK = 1024  # bytes for each lane, which is HIP's default
_ARGUMENT_PADDING = 256  # Compilers round a load of the last arguments up.
_PRELOAD_PROLOGUE = 256  # bytes of code for chips that cannot preload arguments
_QUEUE_BYTES = 256
_DIMENSIONS = 3
# hsa_kernel_dispatch_packet_t: header, dimensions, workgroup size, grid size, scratch, LDS, kernel and arguments.
_DISPATCH_PACKET = struct.Struct("<2H3H2x3I2I2Q16x")


def occupancy(kernel: Kernel, threads: int, dynamic_lds: int) -> int:
    """Return the number of waves for each SIMD that registers and LDS allow."""
    waves = _waves_by_registers(kernel)
    if lds := kernel.lds + dynamic_lds:
        waves_by_lds = _workgroups_by_lds(lds) * math.ceil(threads / WAVE)
        waves = min(waves, math.ceil(waves_by_lds / SIMDS))
    return waves


def resident_workgroups(kernel: Kernel, threads: int, dynamic_lds: int) -> int:
    """Return how many workgroups run at once on the whole chip. LDS limits them, however few waves each has."""
    workgroups = _waves_by_registers(kernel) * SIMDS // math.ceil(threads / WAVE)
    if lds := kernel.lds + dynamic_lds:
        workgroups = min(workgroups, _workgroups_by_lds(lds))
    return COMPUTE_UNITS * max(1, workgroups)


def _waves_by_registers(kernel: Kernel) -> int:
    sgprs = kernel.metadata.get(".sgpr_count") or 1
    return min(_WAVES_PER_SIMD, VECTOR_REGISTERS // vector_registers(kernel), _SGPRS_PER_SIMD // sgprs)


def _workgroups_by_lds(lds: int) -> int:
    return LDS_BYTES // (math.ceil(lds / _LDS_GRANULE) * _LDS_GRANULE)


def vector_registers(kernel: Kernel) -> int:
    """Return the number of VGPRs and AGPRs that each wave gets."""
    return 8 * (bits(kernel.descriptor.rsrc1, 5, 0) + 1)  # GRANULATED_WORKITEM_VGPR_COUNT


def first_agpr(kernel: Kernel) -> int:
    """Return the number of the vector register that holds a0."""
    return 4 * (bits(kernel.descriptor.rsrc3, 5, 0) + 1)  # ACCUM_OFFSET


def first_address(kernel: Kernel) -> int:
    """Return the address in the code object at which a wave starts."""
    if _preloaded_words(kernel):
        return kernel.entry + _PRELOAD_PROLOGUE
    return kernel.entry


def first_mode(kernel: Kernel) -> int:
    """Return the value of the MODE register that every wave starts with."""
    rsrc1 = kernel.descriptor.rsrc1
    mode = bits(rsrc1, 19, 12)  # FLOAT_ROUND_MODE and FLOAT_DENORM_MODE
    if bit(rsrc1, 21):  # ENABLE_DX10_CLAMP
        mode |= MODE_CLAMPS_NAN
    if bit(rsrc1, 23):  # ENABLE_IEEE_MODE
        mode |= MODE_IEEE
    if bit(rsrc1, 26):  # FP16_OVFL
        mode |= MODE_SATURATES
    return mode


def scratch_bytes(kernel: Kernel) -> int:
    """Return the size of each lane's scratch."""
    if bit(kernel.descriptor.properties, 11):  # USES_DYNAMIC_STACK
        return kernel.scratch + _DYNAMIC_STACK
    return kernel.scratch


def user_registers(
    kernel: Kernel, grid: Triple, block: Triple, given: bytes, dynamic_lds: int, host_calls: int, memory: Memory
) -> bytes:
    """Put the arguments and the dispatch packet in `memory`, and return the SGPRs that every wave starts with.

    `given` has the caller's arguments, and `host_calls` is the address of printf's buffer.
    """
    arguments = memory.relocate(kernel, given)
    _add_hidden_arguments(arguments, kernel, grid, block, dynamic_lds, host_calls)
    arguments_address = memory.add_copy(bytes(arguments), "its arguments")
    threads = [count * size % 2**32 for count, size in zip(grid, block, strict=True)]
    lds = kernel.lds + dynamic_lds
    packet = _DISPATCH_PACKET.pack(0, _DIMENSIONS, *block, *threads, kernel.scratch, lds, 0, arguments_address)

    # The descriptor asks for each of these by one bit, in this order.
    offered = [
        bytes(16),  # PRIVATE_SEGMENT_BUFFER
        struct.pack("<Q", memory.add_copy(packet, "the dispatch packet")),  # DISPATCH_PTR
        struct.pack("<Q", memory.add_copy(bytes(_QUEUE_BYTES), "the queue")),  # QUEUE_PTR
        struct.pack("<Q", arguments_address),  # KERNARG_SEGMENT_PTR
        bytes(8),  # DISPATCH_ID
        bytes(8),  # FLAT_SCRATCH_INIT
        struct.pack("<I", kernel.scratch),  # PRIVATE_SEGMENT_SIZE
    ]
    chosen = [value for position, value in enumerate(offered) if bit(kernel.descriptor.properties, position)]
    preloaded = _preloaded_words(kernel)
    return b"".join(chosen) + arguments[4 * preloaded.start : 4 * preloaded.stop]


def _preloaded_words(kernel: Kernel) -> range:
    """Return the numbers of the arguments' 32-bit words that the chip puts in SGPRs."""
    count = bits(kernel.descriptor.preload, 6, 0)  # KERNARG_PRELOAD_SPEC_LENGTH
    first = bits(kernel.descriptor.preload, 15, 7)  # KERNARG_PRELOAD_SPEC_OFFSET
    return range(first, first + count)


def _add_hidden_arguments(
    arguments: bytearray, kernel: Kernel, grid: Triple, block: Triple, dynamic_lds: int, host_calls: int
) -> None:
    """Extend the arguments to their full size, and fill in those that the runtime gives."""
    hidden = {
        "hidden_grid_dims": _DIMENSIONS,
        "hidden_dynamic_lds_size": dynamic_lds,
        "hidden_hostcall_buffer": host_calls,
    }
    for axis, count, size in zip("xyz", grid, block, strict=True):
        hidden[f"hidden_block_count_{axis}"] = count
        hidden[f"hidden_group_size_{axis}"] = size

    ends = [argument.end for argument in kernel.all_arguments]
    full_size = max(len(arguments), kernel.descriptor.argument_bytes, *ends)
    arguments.extend(bytes(full_size + _ARGUMENT_PADDING - len(arguments)))
    for argument in kernel.all_arguments:
        if argument.kind in hidden and argument.size <= 8:
            value = struct.pack("<Q", hidden[argument.kind])
            arguments[argument.offset : argument.end] = value[: argument.size]
