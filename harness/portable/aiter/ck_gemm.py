"""gemm_a4w4_blockscale: aiter's Composable Kernel GEMM, compiled where CK is set up, and elsewhere the stand-in."""

import torch
from torch import Tensor

from harness.config.aiter import GET_CK, find_ck
from harness.portable import observe
from harness.portable.aiter import ck_build
from harness.portable.aiter.standin import stepped_gemm
from harness.portable.aiter.standin.product import Tile
from harness.portable.aiter.standin.stepped_gemm import K_STEP
from harness.portable.aiter.state import note_call, on_gpu
from harness.portable.aiter.tuning_table import get_GEMM_config, is_asm
from harness.portable.aiter_files import setup

ALTERED = "CK's kernel ran with each of its waits widened to all loads, as our compiler reorders the loads"
_PREFETCHED_STEPS = 2
_WIDTHS = (128, 256, 384, 512)
TILES = [  # by kernel id
    *(Tile(m, n) for m in (64, 96, 128) for n in _WIDTHS),
    Tile(64, 128),
    Tile(96, 128),
    *(Tile(32, n) for n in _WIDTHS),
    Tile(256, 256),
    Tile(256, 256),
]


def gemm_a4w4_blockscale(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, splitK: int = 0
) -> Tensor:
    """Multiply into `Out` and return it, with the kernel that the tuning table names, or else with kernel 0."""
    row = get_GEMM_config(XQ.shape[0], WQ.shape[0], 2 * XQ.shape[1])
    kernel_id = 0
    if row is not None and not is_asm(row) and row.get("kernelId") in range(len(TILES)):
        kernel_id = row["kernelId"]
        observe.warn(
            "CK's choice of kernel is fixed when aiter builds it: a prebuilt module ignores the CSV's kernelId",
            "portability",
        )
    return _run("gemm_a4w4_blockscale", (XQ, WQ, x_scale, w_scale, Out), kernel_id, splitK)


def gemm_a4w4_blockscale_tune(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, kernelId: int, splitK: int = 0
) -> Tensor:
    """Multiply into `Out` and return it, with the kernel that the caller names."""
    if kernelId not in range(len(TILES)):
        raise RuntimeError(f"CK's kernel ids run from 0 to {len(TILES) - 1}, and there is no {kernelId}")
    return _run("gemm_a4w4_blockscale_tune", (XQ, WQ, x_scale, w_scale, Out), kernelId, splitK)


def _run(call: str, tensors: tuple[Tensor, Tensor, Tensor, Tensor, Tensor], kernel_id: int, log2_splits: int) -> Tensor:
    x, w, x_scale, w_scale, out = tensors
    ck = None if on_gpu() else find_ck(setup.checkout)
    note_call(call, *tensors, gemm=not ck, launches=not ck)
    if x.dtype != w.dtype:
        raise RuntimeError(f"CK needs both operands in one dtype, and got {x.dtype} and {w.dtype}")
    if x_scale.dtype != w_scale.dtype:
        raise RuntimeError(f"CK needs both scales in one dtype, and got {x_scale.dtype} and {w_scale.dtype}")
    if out.dtype not in (torch.bfloat16, torch.float16):
        raise RuntimeError(f"CK writes bfloat16 or float16, and `Out` is {out.dtype}")
    k = 2 * x.shape[1]
    splits = 1 << log2_splits
    if ck:
        observe.warn(ALTERED, "stand-in")
        accepted = ck_build.multiply(ck, kernel_id, tensors, log2_splits)
    else:
        accepted = k % (splits * K_STEP) == 0 and k // splits > _PREFETCHED_STEPS * K_STEP
        if accepted:
            _run_stand_in(tensors, kernel_id, splits)
    if not accepted:
        raise RuntimeError(
            f"This GEMM is not supported! CK needs more than {_PREFETCHED_STEPS} whole steps of {K_STEP} along K in "
            f"each split, and got k = {k} in {splits}"
        )
    return out


def _run_stand_in(tensors: tuple[Tensor, Tensor, Tensor, Tensor, Tensor], kernel_id: int, splits: int) -> None:
    x, w, x_scale, w_scale, out = tensors
    if not on_gpu():
        observe.warn(f"our stand-in ran in place of AMD's CK: {GET_CK}", "stand-in")
    if splits > 1 or len(w) % 32:
        raise observe.Unsupported(f"CK with split-K, or with an n that is no multiple of 32 (on a CPU, {GET_CK})")
    stepped_gemm.multiply(x, w, x_scale, w_scale, out, TILES[kernel_id], splits=1)
