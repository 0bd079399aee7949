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
    # This is what one more launch would add to the call, apart from its work.
    launch_ns = next((step.ns for step in in_call if step.kind == "dispatch"), LEADERBOARD.gap_ns)
    found = [suggestion for step in launches for suggestion in _within_kernel(step, launch_ns)]
    found += _fusions(launches, launch_ns)
    smallest = SMALLEST_SHARE * sum(step.ns for step in in_call)
    worthwhile = [suggestion for suggestion in found if suggestion.gain_ns >= smallest]
    return sorted(worthwhile, key=lambda suggestion: -suggestion.gain_ns)[:MOST]


def _within_kernel(step: Step, launch_ns: float) -> list[Suggestion]:
    """Return the suggestions for one kernel. The code of aiter's binaries cannot be changed, only how it is called."""
    launch = step.launch
    if not launch or not launch.timing:
        return []
    found = []
    for flaw, gain in launch.timing.gains.items():
        if launch.kind == "asm" and flaw != "idle_units":
            continue
        # These two remedies leave partial results, which take another launch to add up.
        extra_ns = launch_ns if flaw in ("idle_units", "atomics") else 0
        found.append(Suggestion(flaw, gain.ns - extra_ns, step.number, launch, gain.line))
    return found


def _fusions(launches: list[Step], launch_ns: float) -> list[Suggestion]:
    """Suggest doing without each launch but the longest.

    That saves a gap or a dispatch. A kernel's work has to be done elsewhere, and a library's copy or cast mostly not.
    """
    if len(launches) < 2:
        return []
    kernels = [step for step in launches if step.launch and step.launch.kind != "library"]
    main = max(kernels or launches, key=lambda step: step.ns)
    found = []
    for step in launches:
        if step is not main and step.launch:
            saved_work = step.ns if step.launch.kind == "library" else 0
            found.append(Suggestion("extra_launch", launch_ns + saved_work, step.number, step.launch))
    return found
