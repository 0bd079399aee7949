"""What the supervisor and the workers of an audit tell each other. None of it is stored."""

from typing import Any

from msgspec import Struct

from harness.model.audit import AuditFinding, Configuration, Family, Size
from harness.model.launches import Estimate

LARGEST_M = 65536  # where a bucket has no upper end, this is tried in its place

# The module of each family's wrapper.
MODULES: dict[Family, str] = {
    "asm": "aiter.ops.gemm_op_a4w4",
    "ck": "aiter.ops.gemm_op_a4w4",
    "afp4wfp4": "aiter.ops.triton.gemm.basic.gemm_afp4wfp4",
    "afp4wfp4_preshuffle": "aiter.ops.triton.gemm.basic.gemm_afp4wfp4",
    "a16wfp4": "aiter.ops.triton.gemm.basic.gemm_a16wfp4",
    "a16wfp4_preshuffle": "aiter.ops.triton.gemm.basic.gemm_a16wfp4",
}
LAYOUT_MODULES = ("aiter.ops.shuffle", "aiter.utility.fp4_utils")  # which shuffle the operands of any family


class Trial(Struct, frozen=True):
    """A real shape that leads to a configuration, and the call that is to get it."""

    call: str  # a key of `CALLS` in worker/audit/calls.py
    shape: Size
    settings: dict[str, Any] | None = None  # what the loader gives this shape, if that may differ from the entry's


class Entry(Struct, kw_only=True):
    """A configuration as the checkout's own loader gives it, with the findings that need no kernel."""

    configuration: Configuration
    settings: dict[str, Any] = {}
    tile: tuple[int, int] = (32, 32)
    splits: int = 1
    trials: list[Trial] = []
    timed: Trial | None = None  # the one of them that gets an estimate
    is_default: bool = False


class Probe(Struct, kw_only=True):
    """One call of a wrapper. It stands for every trial that is cut down to it."""

    call: str
    settings: dict[str, Any]
    tile: tuple[int, int]
    splits: int
    shape: Size
    corner_only: bool = False  # Only the last workgroups run, on a shape that is large enough to overflow 32 bits.
    estimate_for: list[Size] = []


class Listed(Struct, tag=True):
    """A worker has found the checkout's configurations."""

    entries: list[Entry]
    imported: list[str]  # the checkout's modules that this took


class Probed(Struct, tag=True):
    """A probe has its outcome."""

    number: int
    findings: list[AuditFinding]
    estimates: list[tuple[Size, Estimate]] = []
    notes: list[str] = []
