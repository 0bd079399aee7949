"""Choose what to try next on a call: the changes from which the model expects the largest gains."""

from dataclasses import dataclass
from typing import Literal

from harness.analysis.breakdown import Step, steps
from harness.analysis.estimate import LEADERBOARD
from harness.model.launches import Flaw, Launch
from harness.model.records import Result

MOST = 3
SMALLEST_SHARE = 0.05  # of the estimate. A smaller gain is within the model's error.


@dataclass(frozen=True)
class Suggestion:
    flaw: Flaw | Literal["extra_launch"]
    gain_ns: float
    number: int  # of the launch, from 1
    launch: Launch
    line: str | None = None


def suggestions(result: Result) -> list[Suggestion]:
    """Return at most three suggestions, with the largest gain first."""
    in_call = steps(result)
    launches = [step for step in in_call if step.kind == "launch"]
    found = [suggestion for step in launches for suggestion in _within_kernel(step)]
    found += _fusions(in_call)
    smallest = SMALLEST_SHARE * sum(step.ns for step in in_call)
    worthwhile = [suggestion for suggestion in found if suggestion.gain_ns >= smallest]
    return sorted(worthwhile, key=lambda suggestion: -suggestion.gain_ns)[:MOST]


def _within_kernel(step: Step) -> list[Suggestion]:
    """Return the suggestions for one kernel. The code of aiter's binaries cannot be changed, only how it is called."""
    launch = step.launch
    if not launch or not launch.timing:
        return []
    found = []
    for flaw, gain in launch.timing.gains.items():
        if launch.kind == "asm" and flaw != "idle_units":
            continue
        # These two remedies leave partial results, which take another launch to add up.
        extra_ns = LEADERBOARD.gap_ns if flaw in ("idle_units", "atomics") else 0
        found.append(Suggestion(flaw, gain.ns - extra_ns, step.number, launch, gain.line))
    return found


def _fusions(in_call: list[Step]) -> list[Suggestion]:
    """Suggest doing without each launch but the longest.

    That saves a gap. The work of a kernel has to be done elsewhere, and that of a library's copy or cast mostly not.
    """
    launches = [step for step in in_call if step.kind == "launch"]
    gaps = [step for step in in_call if step.kind == "gap"]
    if not gaps:
        return []
    kernels = [step for step in launches if step.launch and step.launch.kind != "library"]
    main = max(kernels or launches, key=lambda step: step.ns)
    found = []
    for step in launches:
        if step is not main and step.launch:
            saved_work = step.ns if step.launch.kind == "library" else 0
            found.append(Suggestion("extra_launch", gaps[0].ns + saved_work, step.number, step.launch))
    return found
