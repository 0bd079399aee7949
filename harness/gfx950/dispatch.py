"""What ROCm's runtime and the chip give a kernel before its first instruction, by LLVM's AMDGPU usage guide."""

import math
import struct

from harness.gfx950.code_object import Kernel
from harness.gfx950.memory import Memory
from harness.model.targets import COMPUTE_UNITS, SIMDS

Triple = tuple[int, int, int]

LDS_BYTES = 160 * 1024
MAX_THREADS = 1024
WAVE = 64

_LDS_GRANULE = 1280
_MOST_WAVES, _VECTOR_REGISTERS, _SCALAR_REGISTERS = 8, 512, 800  # for each SIMD
_DYNAMIC_STACK = 1024  # bytes for each lane, HIP's default
_OVERREAD = 256  # compilers round a load of the last arguments up


def occupancy(kernel: Kernel, threads: int, dynamic_lds: int) -> int:
    """Waves for each SIMD, as registers and LDS allow."""
    waves = _waves_by_registers(kernel)
    if lds := kernel.lds + dynamic_lds:
        return min(waves, math.ceil(_workgroups_by_lds(lds) * math.ceil(threads / WAVE) / SIMDS))
    return waves


def resident_workgroups(kernel: Kernel, threads: int, dynamic_lds: int) -> int:
    """How many run at once on the whole chip. LDS limits their number, however few waves each has."""
    workgroups = _waves_by_registers(kernel) * SIMDS // math.ceil(threads / WAVE)
    if lds := kernel.lds + dynamic_lds:
        workgroups = min(workgroups, _workgroups_by_lds(lds))
    return COMPUTE_UNITS * max(1, workgroups)


def _waves_by_registers(kernel: Kernel) -> int:
    vgprs, sgprs = 8 * ((kernel.descriptor.rsrc1 & 63) + 1), kernel.metadata.get(".sgpr_count") or 1
    return min(_MOST_WAVES, _VECTOR_REGISTERS // vgprs, _SCALAR_REGISTERS // sgprs)


def _workgroups_by_lds(lds: int) -> int:
    return LDS_BYTES // (math.ceil(lds / _LDS_GRANULE) * _LDS_GRANULE)


def first_mode(kernel: Kernel) -> int:
    """The MODE register that every wave starts with, from the kernel's descriptor."""
    rsrc1 = kernel.descriptor.rsrc1
    rounding_and_denormals = rsrc1 >> 12 & 0xFF
    dx10_clamp, ieee, fp16_overflow = (rsrc1 >> bit & 1 for bit in (21, 23, 26))
    return rounding_and_denormals | dx10_clamp << 8 | ieee << 9 | fp16_overflow << 23


def scratch_bytes(kernel: Kernel) -> int:
    return kernel.scratch + _DYNAMIC_STACK * (kernel.descriptor.properties >> 11 & 1)


def user_registers(
    kernel: Kernel, grid: Triple, block: Triple, given: bytes, dynamic_lds: int, host_calls: int, memory: Memory
) -> bytes:
    """The scalar registers that every wave starts with. Puts the arguments and the dispatch packet in `memory`."""
    descriptor = kernel.descriptor
    hidden = {
        **{f"hidden_block_count_{axis}": count for axis, count in zip("xyz", grid, strict=True)},
        **{f"hidden_group_size_{axis}": size for axis, size in zip("xyz", block, strict=True)},
        "hidden_grid_dims": 3,
        "hidden_dynamic_lds_size": dynamic_lds,
        "hidden_hostcall_buffer": host_calls,
    }
    arguments = memory.relocate(kernel, given)
    size = max([descriptor.argument_bytes, *(each.offset + each.size for each in kernel.all_arguments)])
    arguments += bytes(max(0, size - len(arguments)) + _OVERREAD)
    for argument in kernel.all_arguments:
        if argument.kind in hidden and argument.size <= 8:
            arguments[argument.offset : argument.offset + argument.size] = struct.pack("<Q", hidden[argument.kind])[
                : argument.size
            ]
    at = memory.own(bytes(arguments), "its arguments")
    threads = (count * size % 2**32 for count, size in zip(grid, block, strict=True))
    packet = struct.pack("<5H2x5I2Q16x", 0, 3, *block, *threads, kernel.scratch, kernel.lds + dynamic_lds, 0, at)
    # By their bits: scratch's descriptor, packet, queue, arguments, dispatch id, flat scratch and scratch size.
    offered = [
        bytes(16),
        struct.pack("<Q", memory.own(packet, "the dispatch packet")),
        struct.pack("<Q", memory.own(bytes(256), "the queue")),
        struct.pack("<Q", at),
        bytes(8),
        bytes(8),
        struct.pack("<I", kernel.scratch),
    ]
    first, count = descriptor.preload >> 7, descriptor.preload & 127
    chosen = [value for bit, value in enumerate(offered) if descriptor.properties >> bit & 1]
    return b"".join([*chosen, arguments[4 * first : 4 * (first + count)]])
