"""Hold a wrong output beside the right one, and test whether a predicted output explains it."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

# Fewer wrong elements than this could agree with one of many predictions by chance.
MIN_EVIDENCE = 8
# A prediction explains an output if it leaves at most this share of the error,
MAX_UNEXPLAINED_ERROR = 0.12
# and misses the values by at most this share of them, which is what a few roundings to bfloat16 make.
MAX_RELATIVE_RESIDUAL = 0.012


@dataclass(frozen=True)
class Mismatch:
    """A kernel's output and the reference's, as float32 matrices on the CPU, with the tolerance between them."""

    got: Tensor
    expected: Tensor
    rtol: float
    atol: float

    @classmethod
    def of(cls, got: Tensor, expected: Tensor, rtol: float, atol: float) -> "Mismatch":
        """Copy two tensors of any shape, type and device into matrices whose columns are their last dimension."""
        width = expected.shape[-1] if expected.dim() else 1

        def as_matrix(tensor: Tensor) -> Tensor:
            return tensor.detach().as_subclass(Tensor).to("cpu", torch.float32, copy=True).reshape(-1, width)

        return cls(as_matrix(got), as_matrix(expected), rtol, atol)

    @cached_property
    def wrong(self) -> Tensor:
        """A mask of the elements that are outside the tolerance."""
        return ~self.close(self.got, self.expected)

    @cached_property
    def count(self) -> int:
        """The number of wrong elements."""
        return int(self.wrong.sum())

    @cached_property
    def informative(self) -> bool:
        """Whether enough wrong elements are finite and not zero to tell one mistake from another."""
        return int((self.wrong & self.got.isfinite() & (self.got != 0)).sum()) >= MIN_EVIDENCE

    @cached_property
    def typical(self) -> float:
        """The typical size of an element of the right output."""
        return rms(self.expected[self.expected.isfinite()]) or 1.0

    @cached_property
    def relative_error(self) -> float:
        """The error of the wrong elements, as a share of a typical element. It is NaN if one of them is NaN."""
        return rms((self.got - self.expected)[self.wrong]) / self.typical

    def close(self, got: Tensor, expected: Tensor) -> Tensor:
        """Return a mask of the elements in which two tensors agree within this tolerance."""
        return torch.isclose(got, expected, self.rtol, self.atol, equal_nan=True)

    def transposed(self) -> "Mismatch":
        return Mismatch(self.got.T, self.expected.T, self.rtol, self.atol)

    def only_wrong(self) -> "Mismatch":
        """Return the wrong elements alone, as vectors."""
        return Mismatch(self.got[self.wrong], self.expected[self.wrong], self.rtol, self.atol)

    def part(self, rows: Tensor, columns: Tensor) -> "Mismatch":
        """Return the elements at which these rows and columns cross."""
        return Mismatch(self.got[rows][:, columns], self.expected[rows][:, columns], self.rtol, self.atol)

    def sample_rows_and_columns(self, max_rows: int, elements: int) -> tuple[Tensor, Tensor]:
        """Return some of the rows and columns with wrong elements, so that they cross in about `elements` places."""
        rows = subsample(indices(self.wrong.any(1)), max_rows)
        columns = subsample(indices(self.wrong[rows].any(0)), elements // len(rows))
        return rows, columns

    def unexplained(self, predicted: Tensor) -> float:
        """Return the share of the error that a prediction leaves, or infinity if it cannot be the explanation."""
        finite = self.got.isfinite()
        if not torch.equal(finite, predicted.isfinite()) or int((finite & self.wrong).sum()) < MIN_EVIDENCE:
            return math.inf
        size = predicted.abs() + self.typical
        residual = rms(((self.got - predicted) / size)[finite])
        error = rms(((self.got - self.expected) / size)[finite])
        if residual <= MAX_RELATIVE_RESIDUAL and error != 0:
            return residual / error
        return math.inf

    def explained_by(self, predicted: Tensor) -> bool:
        return self.unexplained(predicted) <= MAX_UNEXPLAINED_ERROR


def rms(values: Tensor) -> float:
    """Return the root mean square, which is 0 for an empty tensor."""
    return float(values.double().square().mean().sqrt()) if values.numel() else 0.0


def indices(mask: Tensor) -> Tensor:
    """Return the positions at which a vector is true."""
    return mask.nonzero().flatten()


def subsample(items: Tensor, count: int) -> Tensor:
    """Return up to `count` items in their order: the first, the last, and a fixed random choice of the rest.

    Evenly spaced items would not do, since they could all fall on the same place in a tile.
    """
    if len(items) <= count:
        return items
    generator = torch.Generator().manual_seed(0)
    inner = torch.randperm(len(items) - 2, generator=generator)[: count - 2] + 1
    return torch.cat([items[:1], items[inner.sort().values], items[-1:]])
