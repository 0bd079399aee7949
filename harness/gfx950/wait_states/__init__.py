"""Find instructions that follow another with too few wait states between them. See docs/internals/emulator.md."""

from harness.gfx950.wait_states.report import check, nops
from harness.gfx950.wait_states.search import Hazard, WaitStates

__all__ = ["Hazard", "WaitStates", "check", "nops"]
