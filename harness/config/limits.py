"""The built-in limits of the gate on gfx950, for the keys of `gate.counts` and `gate.resources` that are left out."""

from typing import TypeVar

from msgspec import UNSET
from msgspec.structs import asdict, replace

from harness.config.settings import CountLimits, ResourceLimits

Limits = TypeVar("Limits", CountLimits, ResourceLimits)

DEFAULT_RESOURCES = ResourceLimits(more_spills=0, lost_occupancy=0, more_launches=0, keep_mfma=True)
DEFAULT_COUNTS = CountLimits(
    estimate="2%",
    instructions="5%",
    mfma="5%",
    requested_bytes="5%",
    cache_lines="5%",
    memory_bytes="5%",
    bank_conflicts="5%",
    waits="25%",
    barriers="25%",
)


def with_defaults(written: Limits, defaults: Limits) -> Limits:
    """Return the limits that the user wrote, with the default for each that was left out."""
    return replace(defaults, **{name: value for name, value in asdict(written).items() if value is not UNSET})
