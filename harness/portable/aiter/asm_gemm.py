"""gemm_a4w4_asm: choose and launch one of AMD's binaries, as aiter's csrc/py_itfs_cu/asm_gemm_a4w4.cu does."""

import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from harness import gfx950
from harness.config.aiter import GET_BINARIES
from harness.errors import suggest
from harness.model.launches import Launch
from harness.model.targets import MI355X
from harness.portable import machine, observe
from harness.portable.aiter import dtypes
from harness.portable.aiter.standin import stepped_gemm
from harness.portable.aiter.standin.layouts import ceil_div, pad
from harness.portable.aiter.standin.stepped_gemm import K_STEP
from harness.portable.aiter.state import host, note, on_gpu
from harness.portable.emulation import counting, report_library, resources_of
from harness.portable.observe import KernelFault, Unsupported, suspect, warn

THREADS = 256
_OPERANDS = ("out", "bias", "A", "B", "A_scale", "B_scale")


@dataclass(frozen=True)
class AsmKernel:
    m: int
    n: int
    shuffled: bool = True

    @property
    def stem(self) -> str:
        return f"f4gemm_bf16_per1x32Fp4_{'' if self.shuffled else 'no'}BpreShuffle_{self.m}x{self.n}"

    @property
    def name(self) -> str:
        return f"_ZN5aiter{len(self.stem)}{self.stem}E"

    @property
    def label(self) -> str:
        return f"aiter's ASM kernel {self.m}x{self.n}{'' if self.shuffled else ' for unshuffled B'}"

    @property
    def can_split(self) -> bool:
        return self.shuffled and (self.m, self.n) in ((256, 256), (128, 512))

    def overruns(self, n: int) -> bool:
        """Whether it writes past the end of each row."""
        return (self.m, self.n) in ((192, 256), (224, 256), (256, 256), (128, 512)) and n % self.n != 0


# In the order in which libstdc++'s unordered_map holds their names, which breaks the ties of aiter's choice.
_TILES = """
    96x640 96x384 96x256 96x128 64x896 224x128 128x384 160x256 96x512 160x384 32x128 128x256 256x256 160x128 128x512
    224x256 128x128 256x128 32x1024 64x384 32x512 32x640 32x768 32x896 32x384 64x1024 32x256 64x128 192x256 64x256
    192x128 64x512 64x640 64x768
"""
_SHUFFLED = [AsmKernel(int(m), int(n)) for m, n in (tile.split("x") for tile in _TILES.split())]
KERNELS = {kernel.name: kernel for kernel in (*_SHUFFLED, AsmKernel(256, 256, shuffled=False))}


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
    binaries = None if on_gpu() else host.binaries
    note("gemm_a4w4_asm", A, B, A_scale, B_scale, out, gemm=not binaries, launches=not binaries)
    if not isinstance(kernelName, str) or not isinstance(log2_k_split, int | None) or None in (alpha, beta):
        raise RuntimeError("gemm_a4w4_asm needs a str for kernelName, floats for alpha and beta, and an int to split")
    if A.dtype != dtypes.fp4x2:
        raise RuntimeError(f"gemm_a4w4_asm needs A as fp4x2, not {A.dtype}: use A.view(aiter.dtypes.fp4x2)")
    if out.dtype != torch.bfloat16:
        raise RuntimeError(f"gemm_a4w4_asm writes bfloat16, and `out` is {out.dtype}")
    m, n, k = A.shape[0], B.shape[0], 2 * A.shape[1]
    if kernelName:
        kernel, log2_splits = _named(kernelName, bpreshuffle), log2_k_split or 0
    else:
        kernel, log2_splits = choose(m, n, log2_k_split)
        if bpreshuffle is not None and not bpreshuffle:  # aiter tests whether its std::optional is empty
            suspect("without a kernel's name, gemm_a4w4_asm ignores bpreshuffle=False and reads B as shuffled")
    if log2_splits and not kernel.can_split:
        warn(f"{kernel.label} ignores log2_k_split: only 256x256 and 128x512 split K", "portability")
        log2_splits = 0
    if log2_splits < 0 or k % (1 << log2_splits):
        raise RuntimeError(f"gemm_a4w4_asm cannot cut k = {k} into {2**log2_splits} splits")
    if kernel.shuffled and bias is not None:
        warn(f"{kernel.label} ignores bias and beta", "portability")
    if kernel.shuffled and not kernel.can_split and alpha != 1:
        warn(f"{kernel.label} ignores alpha", "portability")
        alpha = 1.0
    if log2_splits:
        out.zero_()

    if binaries:
        if log2_splits and counting():
            report_library("hipMemsetAsync", stored=[out])
        _launch(binaries, kernel, (out, bias, A, B, A_scale, B_scale), alpha, beta, log2_splits)
        return out
    if not on_gpu():
        warn(f"our stand-in ran in place of AMD's binary for gemm_a4w4_asm: {GET_BINARIES}", "stand-in")
    if kernel.overruns(n) and m > 1 and out.stride(0) < pad(n, kernel.n):
        raise KernelFault(_overrun(kernel, n))
    if not kernel.shuffled and len(out) < pad(m, kernel.m):
        raise KernelFault(f"{kernel.label} stores whole tiles, so `out` needs {pad(m, kernel.m)} rows")
    if k % K_STEP or n % 32:
        raise Unsupported(f"{kernel.label} at n = {n}, k = {k}, where only its binary can tell ({GET_BINARIES})")
    added = None if kernel.shuffled or bias is None or not beta else beta * (bias[:m] if bias.ndim == 2 else bias)
    tile = stepped_gemm.Tile(kernel.m, kernel.n)
    stepped_gemm.multiply(A, B, A_scale, B_scale, out, tile, 1 << log2_splits, kernel.shuffled, alpha, added)
    return out


@cache
def choose(m: int, n: int, log2_k_split: int | None) -> tuple[AsmKernel, int]:
    """The kernel and log2 of its splits that take the fewest rounds. None, unlike 0, lets it choose to split."""
    chosen, best_rounds, best_idle, best_reuse = (_SHUFFLED[0], 0), 2**32, MI355X.units, 1
    for kernel in _SHUFFLED:
        if (log2_k_split and not kernel.can_split) or (kernel == AsmKernel(128, 512) and n % 512):
            continue
        for log2_splits in (0,) if not kernel.can_split else (1, 2, 3, 4) if log2_k_split is None else (log2_k_split,):
            groups = ceil_div(m, kernel.m) * ceil_div(n, kernel.n) << max(log2_splits, 0)
            rounds, idle = ceil_div(groups, MI355X.units), -groups % MI355X.units
            reuse = kernel.m * kernel.n // (kernel.m + kernel.n)
            if rounds < best_rounds or (rounds == best_rounds and (idle < best_idle or reuse > best_reuse)):
                chosen, best_rounds, best_idle, best_reuse = (kernel, log2_splits), rounds, idle, reuse
    return chosen


def _named(name: str, bpreshuffle: bool | None) -> AsmKernel:
    if name not in KERNELS:
        raise RuntimeError(f"gemm_a4w4_asm has no kernel '{name}'. {suggest(name, KERNELS)}")
    if bpreshuffle is not None and KERNELS[name].shuffled != bool(bpreshuffle):
        warn(f"gemm_a4w4_asm ignores bpreshuffle={bpreshuffle} when it is given a kernel's name", "portability")
    return KERNELS[name]


def _overrun(kernel: AsmKernel, n: int) -> str:
    return f"{kernel.label} writes into the next row, as n = {n} is no multiple of {kernel.n}. Use a narrower tile"


def _launch(
    folder: Path,
    kernel: AsmKernel,
    tensors: tuple[Tensor, Tensor | None, Tensor, Tensor, Tensor, Tensor],
    alpha: float,
    beta: float,
    log2_splits: int,
) -> None:
    out, bias, a, b, a_scales, b_scales = tensors
    m, n, k = a.shape[0], b.shape[0], 2 * a.shape[1]
    splits = ceil_div(k, pad(k >> log2_splits, K_STEP))
    if splits > 1:
        suspect(stepped_gemm.SPLIT_K)
    if kernel.overruns(n):
        suspect(_overrun(kernel, n))
    if k % K_STEP:
        suspect(f"{kernel.label} steps K by {K_STEP}, so at k = {k} it reads past each row. Pad K with zeros")

    def pointers(*tensors: Tensor | None) -> list[bytes]:
        return [struct.pack("<Q", 0 if tensor is None else tensor.data_ptr()) for tensor in tensors]

    def words(*values: int) -> list[bytes]:
        return [struct.pack("<I", value) for value in values]

    slots = [
        *pointers(out, bias, a, b),
        *(struct.pack("<f", factor) for factor in (alpha, beta)),
        *words(0, 0, out.stride(0), 0, 2 * a.stride(0), 0, 2 * b.stride(0), 0, m, n, k),
        *pointers(a_scales, b_scales),
        *words(a_scales.stride(0), 0, b_scales.stride(0), 0, log2_splits),
    ]
    observe.note(kernel.stem, "emulated")
    code = _load(folder / f"{kernel.stem}.co").kernels[kernel.name]
    grid = (ceil_div(n, kernel.n), ceil_div(m, kernel.m), splits)
    resources = resources_of(code, threads=THREADS)
    machine.launch(
        code,
        grid,
        (THREADS, 1, 1),
        b"".join(slot.ljust(16, b"\0") for slot in slots),
        label=kernel.label,
        record=Launch(kind="asm", name=kernel.stem, grid=grid, threads=THREADS, resources=resources),
        tensors={name: tensor for name, tensor in zip(_OPERANDS, tensors, strict=True) if tensor is not None},
    )


@cache
def _load(file: Path) -> gfx950.CodeObject:
    return gfx950.CodeObject(file.read_bytes())
