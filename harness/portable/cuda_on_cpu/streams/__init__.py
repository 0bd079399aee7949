"""Races between streams. Work is done at once, in the order of the calls, and is then checked for what orders it."""

from harness.portable.cuda_on_cpu.streams.conflicts import Extent, note_work
from harness.portable.cuda_on_cpu.streams.order import Mark, Queue, device
from harness.portable.cuda_on_cpu.streams.watching import (
    around_a_call,
    blocks_the_host,
    install,
    is_checking,
    labelled,
    paused,
    read_by_host,
    watched,
    watching,
)

__all__ = [
    "Extent",
    "Mark",
    "Queue",
    "around_a_call",
    "blocks_the_host",
    "device",
    "install",
    "is_checking",
    "labelled",
    "note_work",
    "paused",
    "read_by_host",
    "watched",
    "watching",
]
