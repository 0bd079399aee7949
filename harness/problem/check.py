"""Compare an output with the reference's, as the leaderboard does."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from harness.problem.slices import joined, one_thread, rows_per_slice

MAX_LISTED_ELEMENTS = 5
_SEARCHED_AT_ONCE = 2**20


@dataclass(frozen=True)
class Verdict:
    """The result of checking one output."""

    ok: bool
    message: str = ""
    max_error: float | None = None  # infinite where a wrong element is NaN or infinite
    tolerance_used: float | None = None  # the largest error, as a share of what its element may have


class _Differences(NamedTuple):
    """How some rows of an output differ from the reference's."""

    wrong: torch.Tensor  # a mask
    wrong_count: int
    max_error: float
    tolerance_used: float


def compare(got: object, expected: torch.Tensor, rtol: float, atol: float) -> Verdict:
    """Return the verdict on an output. A single element outside the tolerance fails it.

    The error is computed in float32, and the tolerance in the dtype of `expected`.
    """
    if not isinstance(got, torch.Tensor):
        return Verdict(False, f"custom_kernel returned {type(got).__name__}, not a tensor")
    if got.shape != expected.shape:
        return Verdict(False, f"the output's shape is {list(got.shape)}, expected {list(expected.shape)}")
    device = got.untyped_storage().device
    if device != expected.device:
        return Verdict(False, f"the output is on {device}, expected {expected.device}")
    if got.dtype == expected.dtype and torch.equal(got, expected):
        return Verdict(True, max_error=0.0, tolerance_used=0.0)

    parts = _differences_by_rows(got.detach(), expected, rtol, atol)
    max_error = max(part.max_error for part in parts)
    tolerance_used = max(part.tolerance_used for part in parts)
    count = sum(part.wrong_count for part in parts)
    if count == 0:
        return Verdict(True, max_error=max_error, tolerance_used=tolerance_used)
    wrong = joined([part.wrong for part in parts])
    lines = [f"{count} of {wrong.numel()} elements mismatch"]
    for index in _first_indices(wrong):
        received, wanted = (tensor[tuple(index)].float().item() for tensor in (got, expected))
        lines.append(f"{index}: got {received:g}, expected {wanted:g}")
    return Verdict(False, "\n".join(lines), max_error, tolerance_used if tolerance_used > 1 else None)


def _differences_by_rows(got: torch.Tensor, expected: torch.Tensor, rtol: float, atol: float) -> list[_Differences]:
    """Compare a few rows at a time, since the temporaries take many times the memory of what is compared."""
    rows = rows_per_slice(expected, math.prod(expected.shape[1:]) or 1)
    if expected.dim() == 0 or len(expected) <= rows:
        return [_differences(got, expected, rtol, atol)]
    with one_thread():
        return [_differences(*pair, rtol, atol) for pair in zip(got.split(rows), expected.split(rows), strict=True)]


def _differences(got: torch.Tensor, expected: torch.Tensor, rtol: float, atol: float) -> _Differences:
    received = got.float()
    wanted = expected.float()
    error = (received - wanted).abs()
    allowed = atol + rtol * expected.abs()
    wrong = error > allowed
    share_of_allowed = (error / allowed).nan_to_num(nan=0.0, posinf=0.0)
    # The two maxima are fetched together, so that there is only one wait for the device.
    max_error, tolerance_used = torch.stack([error.max(), share_of_allowed.max()]).tolist()
    if not math.isfinite(max_error):
        # No comparison with NaN is true, so NaN and the infinities must be in the same places on both sides.
        for is_special in (torch.isnan, torch.isposinf, torch.isneginf):
            wrong |= is_special(received) != is_special(wanted)
        error = error.where(wrong | error.isfinite(), 0.0)
        max_error = error.nan_to_num(nan=math.inf, posinf=math.inf).max().item()
    return _Differences(wrong, int(wrong.count_nonzero()), max_error, tolerance_used)


def _first_indices(wrong: torch.Tensor) -> list[list[int]]:
    """Return the indices of the first few wrong elements. Those of all would take many times the output's memory."""
    flat = wrong.reshape(-1)
    places: list[int] = []
    for start in range(0, len(flat), _SEARCHED_AT_ONCE):
        found = flat[start : start + _SEARCHED_AT_ONCE].nonzero()[: MAX_LISTED_ELEMENTS - len(places), 0]
        places += [start + place for place in found.tolist()]
        if len(places) == MAX_LISTED_ELEMENTS:
            break
    return [list(map(int, np.unravel_index(place, wrong.shape))) for place in places]
