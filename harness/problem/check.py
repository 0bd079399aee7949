"""The leaderboard's comparison of an output with the reference."""

import math
from dataclasses import dataclass

import torch

SHOWN = 5


@dataclass(frozen=True)
class Verdict:
    ok: bool
    message: str = ""
    max_error: float | None = None  # infinite where a wrong element is NaN or infinite
    tolerance_used: float | None = None  # the largest error, as a share of what its element may have


def compare(got: object, expected: torch.Tensor, rtol: float, atol: float) -> Verdict:
    """One element outside the tolerance fails. The error is taken in float32, the tolerance in `expected`'s dtype."""
    if not isinstance(got, torch.Tensor):
        return Verdict(False, f"custom_kernel returned {type(got).__name__}, not a tensor")
    if got.shape != expected.shape:
        return Verdict(False, f"the output's shape is {list(got.shape)}, expected {list(expected.shape)}")
    if (device := got.untyped_storage().device) != expected.device:
        return Verdict(False, f"the output is on {device}, expected {expected.device}")
    if got.dtype == expected.dtype and torch.equal(got, expected):
        return Verdict(True, max_error=0.0, tolerance_used=0.0)

    received, wanted = got.detach().float(), expected.float()
    error = (received - wanted).abs()
    allowed = atol + rtol * expected.abs()
    wrong = error > allowed
    largest, used = torch.stack([error.max(), (error / allowed).nan_to_num(0.0, 0.0).max()]).tolist()
    if not math.isfinite(largest):
        for special in (torch.isnan, torch.isposinf, torch.isneginf):
            wrong |= special(received) != special(wanted)
        largest = error.where(wrong | error.isfinite(), 0.0).nan_to_num(math.inf, math.inf).max().item()
    count = int(wrong.sum())
    if count == 0:
        return Verdict(True, max_error=largest, tolerance_used=used)
    lines = [f"{count} of {wrong.numel()} elements mismatch"]
    for index in wrong.nonzero()[:SHOWN].tolist():
        lines.append(f"{index}: got {received[tuple(index)].item():g}, expected {wanted[tuple(index)].item():g}")
    return Verdict(False, "\n".join(lines), largest, used if used > 1 else None)
