"""A GEMM's operands as its kernel sees them: an address and strides, whatever shape the tensor claims to have."""

from dataclasses import dataclass

import torch
from torch import Tensor

from harness.portable.aiter.standin.layouts import BLOCK, NAN_SCALE, ceil_div, pad
from harness.portable.observe import Unsupported, suspect, warn


@dataclass(frozen=True)
class Bytes:
    """Packed codes or scales. If they are shuffled, a row of `tensor` holds 16 rows of codes or 32 rows of scales."""

    tensor: Tensor
    shuffled: bool


@dataclass(frozen=True)
class Packed:
    """An MXFP4 matrix [rows, k]."""

    codes: Bytes
    scales: Bytes
    rows: int
    k: int

    @property
    def tensors(self) -> tuple[Tensor, Tensor]:
        return self.codes.tensor, self.scales.tensor

    def in_whole_steps(self, name: str, step: int) -> "Packed":
        """Return the matrix with K padded to whole steps, as aiter's Triton GEMM on plain weights reads it.

        In a last, partial step it masks the codes, and not the scales.
        """
        k = pad(self.k, step)
        if k == self.k:
            return self
        suspect(f"BLOCK_SIZE_K = {step} does not divide k = {self.k}, so aiter's GEMM reads past the end of the scales")
        codes = torch.nn.functional.pad(self.codes.tensor, (0, (k - self.k) // 2))
        return by_strides(name, codes, self.scales.tensor, self.rows, k, shuffled=False, scales_shuffled=False)


def by_strides(
    name: str, codes: Tensor, scales: Tensor, rows: int, k: int, *, shuffled: bool, scales_shuffled: bool
) -> Packed:
    """Return a matrix as the Triton GEMMs read it.

    Both strides count, and a shuffled tensor comes with one row for each group of rows.
    """
    if k % BLOCK:
        raise Unsupported(f"an aiter GEMM whose K, {k}, is not a multiple of {BLOCK}")
    code_shape = (ceil_div(rows, 16), 8 * k) if shuffled else (rows, k // 2)
    scale_shape = (ceil_div(rows, 32), pad(k, 256)) if scales_shuffled else (rows, k // BLOCK)
    return Packed(
        Bytes(_bytes_read(name, codes, code_shape), shuffled),
        Bytes(_bytes_read(f"the scales of {name}", scales, scale_shape), scales_shuffled),
        rows,
        k,
    )


def by_row_strides(name: str, codes: Tensor, scales: Tensor, k: int, *, shuffled: bool) -> Packed:
    """Return a matrix as ASM and CK read it: inner strides are taken to be 1, and the scales to be shuffled."""
    for tensor in (codes, scales):
        if tensor.stride(-1) != 1 and tensor.shape[-1] > 1:
            warn(
                f"aiter's ASM and CK GEMMs take inner strides to be 1, but {name} or its scales have {tensor.stride()}",
                "portability",
            )
    return by_strides(
        name,
        _regrouped(codes, 16 if shuffled else 1),
        _regrouped(scales, 32),
        codes.shape[0],
        k,
        shuffled=shuffled,
        scales_shuffled=True,
    )


def destination(call: str, out: Tensor, shape: tuple[int, int], strides: tuple[int, ...]) -> Tensor:
    """Return a view of the elements that the kernel would write. Raise if they reach past the output's allocation."""
    if len(strides) != 2 or _extent(shape, strides) > _elements_available(out):
        raise RuntimeError(f"{call} would write {list(shape)} elements outside its output of {list(out.shape)}")
    return out.as_strided(shape, strides)


def _regrouped(tensor: Tensor, rows: int) -> Tensor:
    """Return a view at the same address, with strides that step over `rows` rows at a time."""
    return tensor.view(torch.uint8).as_strided((1, 1), (rows * tensor.stride(0), 1))


def _bytes_read(name: str, tensor: Tensor, shape: tuple[int, int]) -> Tensor:
    """Return the bytes that the kernel would read. aiter checks no sizes, so what lies past the allocation is NaN."""
    strides = tensor.stride()[:2]
    tensor = tensor.view(torch.uint8)
    available = _elements_available(tensor)
    excess = _extent(shape, strides) - available
    if excess > 0:
        warn(
            f"aiter's GEMM reads {excess} bytes past the end of {name}: is the layout or the padding wrong?",
            "portability",
        )
        tensor = torch.nn.functional.pad(tensor.as_strided((available,), (1,)), (0, excess), value=NAN_SCALE)
    return tensor.as_strided(shape, strides)


def _extent(shape: tuple[int, int], strides: tuple[int, ...]) -> int:
    """Return the number of elements from the first of a strided matrix to its last."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def _elements_available(tensor: Tensor) -> int:
    """Return the number of elements from a tensor's first to the end of its allocation."""
    return tensor.untyped_storage().nbytes() // tensor.element_size() - int(tensor.storage_offset())
