"""Call a wrong kernel again, to see whether its output depends on what its memory held before."""

from typing import Any, Protocol

import torch

from harness.diagnosis.mismatch import Mismatch, rms
from harness.model.findings import Finding, cause

# An error counts as a whole number of markers if it is this close to one, measured in markers.
_MARKER_TOLERANCE = 0.05


class CannotProbe(Exception):
    """The kernel will not be called again. The message says why."""


class Probe(Protocol):
    def __call__(self, data: Any, fill: float | None = None) -> Mismatch:
        """Call the kernel on these inputs, and return its output beside the reference's, or raise CannotProbe.

        With `fill`, the floating-point tensors that the kernel allocates start out with that value.
        """


def marker_for(mismatch: Mismatch) -> float:
    """Return a value to fill new tensors with.

    It is larger than every right element, but small enough that a sum with one keeps that element's leading bits.
    """
    largest = float(mismatch.expected.nan_to_num(0, 0, 0).abs().max()) or 1.0
    return 3.0 * 2.0 ** float(torch.tensor(largest).log2().ceil())


def find_stale_memory(first: Mismatch, again: Mismatch, marker: float) -> Finding | None:
    """Return a cause if the wrong elements are never written, or are added to what their memory held.

    `again` comes from a call on the same inputs as `first`, in which new tensors were filled with `marker`.
    """
    if again.count == 0:
        return None
    if torch.equal(again.got == marker, again.wrong):
        return cause("never-written", "the wrong elements are never written: they keep what their memory held")
    error_in_markers = (again.got - again.expected)[again.wrong] / marker
    whole_markers = error_in_markers.round()
    adds_markers = (whole_markers >= 1).all() and rms(error_in_markers - whole_markers) < _MARKER_TOLERANCE
    if adds_markers and not is_repeatable(first, again):
        return cause(
            "uninitialised",
            "the sums include uninitialised memory: a new tensor needs zeroing, or part of it is never written",
        )
    return None


def is_repeatable(first: Mismatch, again: Mismatch) -> bool:
    """Return whether two calls gave the same output, within the tolerance."""
    return bool(first.close(again.got, first.got).all())
