"""The shuffled layouts of weights and of scales. These are plain copies, which aiter leaves to torch too."""

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter.state import note_call, on_gpu
from harness.portable.observe import Unsupported

BLOCK = 32  # the values that share a scale
NAN_SCALE = 0xFF


def ceil_div(size: int, step: int) -> int:
    """Return size / step, rounded up."""
    return -(-size // step)


def pad(size: int, step: int) -> int:
    """Return `size` rounded up to a multiple of `step`."""
    return ceil_div(size, step) * step


def uninitialised_scales(rows: int, blocks: int, device: torch.device) -> Tensor:
    """Return new scale bytes. On a CPU they are NaN, the worst that uninitialised memory can hold."""
    scales = torch.empty((rows, blocks), dtype=torch.uint8, device=device)
    if not on_gpu():  # on a GPU this would cost a launch that aiter does not make
        scales.fill_(NAN_SCALE)
    return scales


def shuffle_weight(x: Tensor, layout: tuple[int, int] = (16, 16), use_int4: bool = False) -> Tensor:
    """Return a copy of weights in which each group of `layout[0]` rows is interleaved in units of 16 bytes."""
    note_call("ops.shuffle.shuffle_weight", launches=False)
    if use_int4:
        raise Unsupported("aiter.ops.shuffle.shuffle_weight(use_int4=True)")
    height = layout[0]
    width = 2 * layout[1]
    if x.shape[-2] % height or x.shape[-1] % width:
        raise AssertionError(f"shuffle_weight needs whole tiles of {height} by {width}, and got {list(x.shape)}")
    row_bytes = x.shape[-1] * x.element_size()
    units = x.view(torch.uint8).view(-1, height, row_bytes // 16, 16).transpose(1, 2)
    shuffled = units.clone(memory_format=torch.contiguous_format).view(*x.shape[:-1], row_bytes).view(x.dtype)
    emulation.report_library("aiter.ops.shuffle.shuffle_weight", [x], [shuffled])
    vars(shuffled)["is_shuffled"] = True
    return shuffled


def e8m0_shuffle(scale: Tensor | None) -> Tensor | None:
    """Return scales padded to multiples of 256 rows and 8 blocks, and shuffled. The padding is uninitialised."""
    note_call("utility.fp4_utils.e8m0_shuffle", launches=False)
    if scale is None or scale.dtype == torch.float32:
        return scale
    if scale.ndim != 2:
        raise AssertionError(f"e8m0_shuffle needs a 2-D tensor, and got {list(scale.shape)}")
    rows, blocks = scale.shape
    if scale.element_size() == 1:
        padded = uninitialised_scales(pad(rows, 256), pad(blocks, 8), scale.device).view(scale.dtype)
    else:
        padded = scale.new_empty((pad(rows, 256), pad(blocks, 8)))
    padded[:rows, :blocks] = scale
    emulation.report_library("aiter.utility.fp4_utils.e8m0_shuffle", [scale], [scale])
    if emulation.counting():
        emulation.report_library("aiter.utility.fp4_utils.e8m0_shuffle, second copy", [padded], [padded])
    tiles = padded.view(len(padded) // 32, 2, 16, padded.shape[1] // 8, 2, 4)
    return tiles.permute(0, 3, 5, 2, 4, 1).reshape(padded.shape)
