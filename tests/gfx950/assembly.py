"""Assemble small kernels and run them on NumPy arrays. Every kernel finds up to four pointers in s[4:11]."""

import struct
import tempfile
from pathlib import Path

import numpy as np

from harness import gfx950
from harness.portable import toolchain
from harness.portable.emulation.build import emulator

_KERNEL = """
.text
.globl {name}
.p2align 8
.type {name},@function
{name}:
  s_load_dwordx8 s[4:11], s[0:1], 0
  s_waitcnt lgkmcnt(0)
  {body}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel {name}
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 160
  .amdhsa_next_free_sgpr 40
  .amdhsa_accum_offset 128
  {directives}
  .amdhsa_private_segment_fixed_size 32
  .amdhsa_enable_private_segment 1
.end_amdhsa_kernel
"""
_METADATA = (
    "  - {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 32, .kernarg_segment_align: 8, .sgpr_count: 40,"
    " .vgpr_count: 160, .group_segment_fixed_size: 4096, .private_segment_fixed_size: 32, .wavefront_size: 64,"
    " .max_flat_workgroup_size: 1024}}\n"
)


def assemble(bodies, **descriptor):
    """Return a code object with the kernels k0, k1 and so on. Keywords set their `.amdhsa_` directives."""
    descriptor = {"float_denorm_mode_32": 3, "group_segment_fixed_size": 4096, **descriptor}
    directives = "\n".join(f".amdhsa_{name} {value}" for name, value in descriptor.items())
    names = [f"k{index}" for index in range(len(bodies))]
    text = "".join(
        _KERNEL.format(name=name, body=body, directives=directives) for name, body in zip(names, bodies, strict=True)
    )
    text += ".amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n"
    text += "".join(_METADATA.format(name=name) for name in names)
    with tempfile.TemporaryDirectory() as folder:
        target = ("--target=amdgcn-amd-amdhsa", "-mcpu=gfx950", "-c", "-x", "assembler", "-")
        toolchain.clang().run(*target, "-o", f"{folder}/k.o", text=text + "...\n.end_amdgpu_metadata\n")
        toolchain.clang().link(f"{folder}/k.o", "-o", f"{folder}/k.co")
        return Path(folder, "k.co").read_bytes()


def kernels(bodies, **descriptor):
    return list(gfx950.CodeObject(assemble(bodies, **descriptor)).kernels.values())


def run(kernel, *arrays, workgroups=1, threads=64, **options):
    """Launch a kernel, or a kernel's assembly, on these arrays. Return the emulator's report."""
    if isinstance(kernel, str):
        (kernel,) = kernels([kernel])
    buffers = [gfx950.Buffer(array.ctypes.data, array.nbytes, array.ctypes.data) for array in arrays]
    arguments = b"".join(struct.pack("<Q", buffer.address) for buffer in buffers).ljust(32, b"\0")

    def find(address):
        return next((buffer for buffer in buffers if 0 <= address - buffer.address < buffer.size), None)

    return emulator().launch(kernel, (workgroups, 1, 1), (threads, 1, 1), arguments, find=find, **options)


def on_registers(instructions, rows):
    """Return assembly that loads v10 and on from one array, runs the instructions, and stores them to a second."""
    start = f"s_mul_i32 s3, s2, {256 * rows}\n v_lshl_add_u32 v1, v0, 2, s3"
    loads = "".join(
        f"v_add_u32 v2, {256 * row}, v1\n global_load_dword v{10 + row}, v2, s[4:5]\n" for row in range(rows)
    )
    stores = "".join(
        f"v_add_u32 v2, {256 * row}, v1\n global_store_dword v2, v{10 + row}, s[6:7]\n" for row in range(rows)
    )
    return f"{start}\n{loads} s_waitcnt vmcnt(0)\n{instructions}\n s_mov_b64 exec, -1\n s_waitcnt lgkmcnt(0)\n{stores}"


def apply(kernel, registers):
    """Run a kernel of `on_registers`, and return the registers. They are [register, lane], for whole waves."""
    rows, lanes = registers.shape
    given = np.ascontiguousarray(registers.reshape(rows, -1, 64).swapaxes(0, 1), np.uint32)
    out = np.zeros_like(given)
    assert run(kernel, given, out, workgroups=lanes // 64).findings == []
    return out.swapaxes(0, 1).reshape(rows, lanes)
