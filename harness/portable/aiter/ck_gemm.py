"""gemm_a4w4_blockscale: aiter's Composable Kernel GEMM, compiled where CK is set up, and elsewhere the stand-in."""

from typing import Any

import torch
from torch import Tensor

from harness.config import aiter_host_code
from harness.config.aiter import BORROWED_CK_LIBRARY, CK_NOT_SET_UP, RUN_SETUP, borrows_ck_library, find_ck
from harness.errors import suggest
from harness.portable import observe
from harness.portable.aiter import ck_build, followed, gemm_log
from harness.portable.aiter.standin import stepped_gemm
from harness.portable.aiter.standin.product import Tile
from harness.portable.aiter.standin.stepped_gemm import K_STEP
from harness.portable.aiter.state import note_call, on_gpu
from harness.portable.aiter.tuning_table import get_GEMM_config, is_asm, kernel_names
from harness.portable.aiter_files import needs_checkout, setup

_PREFETCHED_STEPS = 2
_WIDTHS = (128, 256, 384, 512)
TILES = [  # the leaderboard's, by kernel id
    *(Tile(m, n) for m in (64, 96, 128) for n in _WIDTHS),
    Tile(64, 128),
    Tile(96, 128),
    *(Tile(32, n) for n in _WIDTHS),
    Tile(256, 256),
    Tile(256, 256),
]


def gemm_a4w4_blockscale(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    Out: Tensor,
    splitK: int = 0,
    kernelName: str | None = None,
) -> Tensor:
    """Multiply into `Out` and return it.

    Newer commits pass a kernel's name. The leaderboard's passes none, and looks the shape up in the tuning table.
    """
    followed.check_host_code(aiter_host_code.CK_GEMM, aiter_host_code.PADDING)
    kernel_id = _id_for_shape(XQ, WQ) if kernelName is None else _id_for_name(kernelName)
    return _run("gemm_a4w4_blockscale", (XQ, WQ, x_scale, w_scale, Out), kernel_id, splitK)


def _id_for_name(name: str) -> int:
    """Return the id of a kernel that aiter would have built, which are those that its tuning table names."""
    if not name:
        return 0
    ids = {instance.name: kernel_id for kernel_id, instance in _checkouts_instances().items()}
    if name not in ids:
        raise RuntimeError(f"gemm_a4w4_blockscale has no kernel '{name}'. {suggest(name, ids)}")
    if name not in kernel_names():
        raise RuntimeError(f"aiter builds only the CK kernels that its tuning table names, and '{name}' has no row")
    return ids[name]


def _checkouts_instances() -> dict[int, Any]:
    if setup.checkout is None:
        raise needs_checkout("gemm_a4w4_blockscale with a kernel's name")
    return ck_build.instances(setup.checkout.sources)


def _tiles() -> dict[int, Tile]:
    """Return the tile of each kernel, by its id."""
    if setup.checkout is None:
        return dict(enumerate(TILES))
    return {kernel_id: Tile(each.MPerBLOCK, each.NPerBLOCK) for kernel_id, each in _checkouts_instances().items()}


def _id_for_shape(XQ: Tensor, WQ: Tensor) -> int:
    """Return the id that the tuning table has for a shape, or else 0."""
    row = get_GEMM_config(XQ.shape[0], WQ.shape[0], 2 * XQ.shape[1])
    kernel_id = 0
    if row is not None and not is_asm(row) and row.get("kernelId") in _tiles():
        kernel_id = row["kernelId"]
        observe.warn(
            "CK's choice of kernel is fixed when aiter builds it: a prebuilt module ignores the CSV's kernelId",
            "portability",
        )
    return kernel_id


def gemm_a4w4_blockscale_tune(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, kernelId: int, splitK: int = 0
) -> Tensor:
    """Multiply into `Out` and return it, with the kernel that the caller names."""
    followed.check_host_code(aiter_host_code.CK_GEMM_BY_ID)
    if kernelId not in _tiles():
        raise RuntimeError(f"CK's kernel ids run from 0 to {max(_tiles())}, and there is no {kernelId}")
    return _run("gemm_a4w4_blockscale_tune", (XQ, WQ, x_scale, w_scale, Out), kernelId, splitK)


def _run(call: str, tensors: tuple[Tensor, Tensor, Tensor, Tensor, Tensor], kernel_id: int, log2_splits: int) -> Tensor:
    x, w, x_scale, w_scale, out = tensors
    tile = _tiles()[kernel_id]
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
    if setup.checkout:
        gemm_log.note_kernel((len(x), len(w), k), _checkouts_instances()[kernel_id].name, log2_splits)
    if ck:
        if borrows_ck_library(setup.checkout, ck):
            observe.warn(BORROWED_CK_LIBRARY, "stand-in")
        accepted = ck_build.multiply(ck, kernel_id, tensors, log2_splits)
    else:
        accepted = k % (splits * K_STEP) == 0 and k // splits > _PREFETCHED_STEPS * K_STEP
        if accepted:
            _run_stand_in(tensors, tile, splits)
    if not accepted:
        raise RuntimeError(
            f"This GEMM is not supported! CK needs more than {_PREFETCHED_STEPS} whole steps of {K_STEP} along K in "
            f"each split, and got k = {k} in {splits}"
        )
    return out


def _run_stand_in(tensors: tuple[Tensor, Tensor, Tensor, Tensor, Tensor], tile: Tile, splits: int) -> None:
    x, w, x_scale, w_scale, out = tensors
    if not on_gpu():
        observe.warn(CK_NOT_SET_UP, "kernel-not-set-up")
    if splits > 1 or len(w) % 32:
        raise observe.Unsupported(f"CK with split-K, or with an n that is not a multiple of 32 (on a CPU, {RUN_SETUP})")
    stepped_gemm.multiply(x, w, x_scale, w_scale, out, tile, splits=1)
