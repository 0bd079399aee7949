"""The two shuffled layouts in which aiter's GEMMs read B. All tensors here are uint8."""

import torch


def shuffle_weights(packed: torch.Tensor) -> torch.Tensor:
    """Within each group of 16 rows, store block 0 of every row, then block 1, and so on. A block is 16 bytes."""
    rows, width = packed.shape
    units = packed.view(rows // 16, 16, width // 16, 16).transpose(1, 2)
    return units.clone(memory_format=torch.contiguous_format).view(rows, width)


def shuffle_scales(scales: torch.Tensor, padding: int) -> torch.Tensor:
    """Pad to 256 rows and 8 columns with the byte `padding`, then interleave each tile of 32 rows by 8 columns."""
    rows, columns = scales.shape
    padded = torch.nn.functional.pad(scales, (0, -columns % 8, 0, -rows % 256), value=padding)
    rows, columns = padded.shape
    tiles = padded.reshape(rows // 32, 2, 16, columns // 8, 2, 4)
    return tiles.permute(0, 3, 5, 2, 4, 1).reshape(rows, columns)


def unshuffle_scales(shuffled: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """Undo `shuffle_scales`, and return the plain [rows, columns] scales without their padding."""
    padded_rows, padded_columns = shuffled.shape
    tiles = shuffled.view(padded_rows // 32, padded_columns // 8, 4, 16, 2, 2)
    return tiles.permute(0, 5, 3, 1, 4, 2).reshape(padded_rows, padded_columns)[:rows, :columns]
