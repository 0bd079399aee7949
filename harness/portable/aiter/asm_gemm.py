"""gemm_a4w4_asm: choose and launch one of AMD's binaries, as aiter's csrc/py_itfs_cu/asm_gemm_a4w4.cu does."""

import struct
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from harness import gfx950
from harness.config import aiter_host_code
from harness.config.aiter import ASM_NOT_SET_UP, BINARIES_IN_CHECKOUT, RUN_SETUP
from harness.errors import suggest
from harness.model.launches import Launch
from harness.portable import emulation, observe
from harness.portable.aiter import dtypes, followed, gemm_log
from harness.portable.aiter.asm_kernels import AsmKernel, choose, kernels
from harness.portable.aiter.standin import stepped_gemm
from harness.portable.aiter.standin.layouts import ceil_div, pad
from harness.portable.aiter.standin.stepped_gemm import K_STEP
from harness.portable.aiter.state import note_call, on_gpu
from harness.portable.aiter_files import setup
from harness.portable.observe import KernelFault, Unsupported, suspect, warn

THREADS = 256
_SLOT_BYTES = 16  # each of a binary's arguments is padded to this size


@dataclass(frozen=True)
class _Operands:
    """The arguments of one GEMM: out = alpha * a @ b.T + beta * bias."""

    a: Tensor
    b: Tensor
    a_scales: Tensor
    b_scales: Tensor
    out: Tensor
    bias: Tensor | None
    alpha: float
    beta: float

    @property
    def shape(self) -> tuple[int, int, int]:
        """m, n and k. A byte of `a` holds two values."""
        return self.a.shape[0], self.b.shape[0], 2 * self.a.shape[1]


def gemm_a4w4_asm(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    out: Tensor,
    kernelName: str,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    bpreshuffle: bool | None = True,
    log2_k_split: int | None = None,
) -> Tensor:
    """Multiply into `out` and return it, by the conventions of the leaderboard's commit."""
    _note_call(A, B, A_scale, B_scale, out)
    if not isinstance(kernelName, str) or not isinstance(log2_k_split, int | None) or None in (alpha, beta):
        raise RuntimeError("gemm_a4w4_asm needs a str for kernelName, floats for alpha and beta, and an int to split")
    if A.dtype != dtypes.fp4x2:
        raise RuntimeError(f"gemm_a4w4_asm needs A as fp4x2, not {A.dtype}: use A.view(aiter.dtypes.fp4x2)")
    if kernelName:
        kernel = _named(kernelName, bpreshuffle)
        log2_splits = log2_k_split or 0
    else:
        kernel, log2_splits = choose(len(A), len(B), log2_k_split)
        if bpreshuffle is not None and not bpreshuffle:  # aiter tests whether its std::optional is empty
            suspect("without a kernel's name, gemm_a4w4_asm ignores bpreshuffle=False and reads B as shuffled")
    _multiply(kernel, _Operands(A, B, A_scale, B_scale, out, bias, alpha, beta), log2_splits)
    return out


def gemm_a4w4_asm_for_ctypes(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    out: Tensor,
    kernelName: str | None,
    bias: Tensor | None,
    alpha: float,
    beta: float,
    bpreshuffle: int,
    log2_k_split: int | None,
) -> None:
    """Multiply into `out`, as newer commits do. A may be uint8, and a negative split asks aiter to choose one."""
    _note_call(A, B, A_scale, B_scale, out)
    if A.dtype not in (dtypes.fp4x2, torch.uint8):
        raise RuntimeError(f"gemm_a4w4_asm needs A as fp4x2 or uint8, not {A.dtype}")
    if log2_k_split is not None and log2_k_split < 0:
        log2_k_split = None
    if kernelName:
        kernel = _named(kernelName, bool(bpreshuffle))
        log2_splits = log2_k_split or 0
    else:
        kernel, log2_splits = choose(len(A), len(B), log2_k_split, shuffled=bool(bpreshuffle))
    _multiply(kernel, _Operands(A, B, A_scale, B_scale, out, bias, alpha, beta), log2_splits)


def _binaries() -> Path | None:
    """Return the folder of the binaries if they can be emulated here."""
    return None if on_gpu() else setup.binaries


def _note_call(*tensors: Tensor) -> None:
    kernels()  # a checkout that has none is unsupported, and gets no stand-in
    followed.check_host_code(aiter_host_code.ASM_GEMM, aiter_host_code.PADDING)
    note_call("gemm_a4w4_asm", *tensors, gemm=not _binaries(), launches=not _binaries())


def _multiply(kernel: AsmKernel, operands: _Operands, log2_splits: int) -> None:
    """Run AMD's binary where it can be emulated, and otherwise the stand-in."""
    _, _, k = operands.shape
    if operands.out.dtype != torch.bfloat16:
        raise RuntimeError(f"gemm_a4w4_asm writes bfloat16, and `out` is {operands.out.dtype}")
    if log2_splits and not kernel.can_split:
        warn(f"{kernel.label} ignores log2_k_split: only 256x256 and 128x512 split K", "portability")
        log2_splits = 0
    if log2_splits < 0 or k % (1 << log2_splits):
        raise RuntimeError(f"gemm_a4w4_asm cannot cut k = {k} into {2**log2_splits} splits")
    if kernel.shuffled and operands.bias is not None:
        warn(f"{kernel.label} ignores bias and beta", "portability")
    gemm_log.note_kernel(operands.shape, kernel.name, log2_splits)
    if log2_splits:
        operands.out.zero_()
    binaries = _binaries()
    if kernel.shuffled and not kernel.can_split and operands.alpha != 1:
        warn(f"{kernel.label} ignores alpha", "portability")
        if not binaries:
            operands = replace(operands, alpha=1.0)
    if binaries:
        _run_binary(binaries, kernel, operands, log2_splits)
    else:
        _run_stand_in(kernel, operands, log2_splits)


def _named(name: str, bpreshuffle: bool | None) -> AsmKernel:
    known = kernels()
    if name not in known:
        raise RuntimeError(f"gemm_a4w4_asm has no kernel '{name}'. {suggest(name, known)}")
    if bpreshuffle is not None and known[name].shuffled != bool(bpreshuffle):
        warn(f"gemm_a4w4_asm ignores bpreshuffle={bpreshuffle} when it is given a kernel's name", "portability")
    return known[name]


def _describe_overrun(kernel: AsmKernel, n: int) -> str:
    return (
        f"{kernel.label} writes into the next row, because n = {n} is not a multiple of {kernel.n}. Use a narrower tile"
    )


def _run_stand_in(kernel: AsmKernel, operands: _Operands, log2_splits: int) -> None:
    """Compute what the binary would. Raise KernelFault where it is known to write out of bounds."""
    m, n, k = operands.shape
    out = operands.out
    if not on_gpu():
        warn(ASM_NOT_SET_UP, "kernel-not-set-up")
    if kernel.overruns(n) and m > 1 and out.stride(0) < pad(n, kernel.n):
        raise KernelFault(_describe_overrun(kernel, n))
    if not kernel.shuffled and len(out) < pad(m, kernel.m):
        raise KernelFault(f"{kernel.label} stores whole tiles, so `out` needs {pad(m, kernel.m)} rows")
    if k % K_STEP or n % 32:
        raise Unsupported(f"{kernel.label} at n = {n}, k = {k}, which needs AMD's binary ({RUN_SETUP})")
    scaled_bias = None
    if not kernel.shuffled and operands.bias is not None and operands.beta:
        bias = operands.bias[:m] if operands.bias.ndim == 2 else operands.bias
        scaled_bias = operands.beta * bias
    stepped_gemm.multiply(
        operands.a,
        operands.b,
        operands.a_scales,
        operands.b_scales,
        out,
        stepped_gemm.Tile(kernel.m, kernel.n),
        splits=1 << log2_splits,
        b_shuffled=kernel.shuffled,
        alpha=operands.alpha,
        bias=scaled_bias,
    )


def _run_binary(folder: Path, kernel: AsmKernel, operands: _Operands, log2_splits: int) -> None:
    """Run AMD's binary in the emulator."""
    m, n, k = operands.shape
    if log2_splits and emulation.counting():
        emulation.report_library("hipMemsetAsync", stored=[operands.out])
    splits = ceil_div(k, pad(k >> log2_splits, K_STEP))
    if splits > 1:
        suspect(stepped_gemm.SPLIT_K)
    if kernel.overruns(n):
        suspect(_describe_overrun(kernel, n))
    if k % K_STEP:
        suspect(f"{kernel.label} steps K by {K_STEP}, so at k = {k} it reads past each row. Pad K with zeros")

    arguments = _pack_arguments(operands, log2_splits)
    observe.note(kernel.stem, "emulated")
    code = _load(folder / kernel.file, kernel.name)
    grid = (ceil_div(n, kernel.n), ceil_div(m, kernel.m), splits)
    resources = emulation.resources_of(code, threads=THREADS)
    tensors = {
        "out": operands.out,
        "bias": operands.bias,
        "A": operands.a,
        "B": operands.b,
        "A_scale": operands.a_scales,
        "B_scale": operands.b_scales,
    }
    emulation.launch(
        code,
        grid,
        (THREADS, 1, 1),
        arguments,
        label=kernel.label,
        record=Launch(kind="asm", name=kernel.stem, grid=grid, threads=THREADS, resources=resources),
        tensors={name: tensor for name, tensor in tensors.items() if tensor is not None},
    )


def _pack_arguments(operands: _Operands, log2_splits: int) -> bytes:
    """Return the arguments as the binaries take them."""

    def pointer(tensor: Tensor | None) -> bytes:
        return struct.pack("<Q", 0 if tensor is None else tensor.data_ptr())

    def word(value: int) -> bytes:
        return struct.pack("<I", value)

    def strides(row_stride: int) -> list[bytes]:
        """Each matrix has slots for two strides, of which the second stays zero."""
        return [word(row_stride), word(0)]

    m, n, k = operands.shape
    slots = [
        pointer(operands.out),
        pointer(operands.bias),
        pointer(operands.a),
        pointer(operands.b),
        struct.pack("<f", operands.alpha),
        struct.pack("<f", operands.beta),
        *strides(0),
        *strides(operands.out.stride(0)),
        *strides(2 * operands.a.stride(0)),  # in values, of which a byte holds two
        *strides(2 * operands.b.stride(0)),
        word(m),
        word(n),
        word(k),
        pointer(operands.a_scales),
        pointer(operands.b_scales),
        *strides(operands.a_scales.stride(0)),
        *strides(operands.b_scales.stride(0)),
        word(log2_splits),
    ]
    return b"".join(slot.ljust(_SLOT_BYTES, b"\0") for slot in slots)


@cache
def _load(file: Path, symbol: str) -> gfx950.Kernel:
    if not file.is_file():
        raise RuntimeError(f"aiter's table of ASM kernels names {file.name}, which is not in {BINARIES_IN_CHECKOUT}")
    found = gfx950.CodeObject(file.read_bytes()).kernels
    if symbol not in found:
        raise RuntimeError(f"aiter's {file.name} has no kernel {symbol}")
    return found[symbol]
