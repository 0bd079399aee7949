"""Account for all of an estimate: each launch, and the timer's floor, the gap or the dispatch before it."""

from dataclasses import dataclass, field
from typing import Literal

from harness.model.launches import Estimate, Launch
from harness.model.records import Result


@dataclass(frozen=True)
class Step:
    """One part of a call's estimated time."""

    kind: Literal["timer", "gaps", "dispatch", "launch"]  # All but a launch are named for their cause.
    ns: float
    number: int = 0  # of the launch, from 1. Any other step has that of the launch after it.
    launch: Launch | None = None
    by_cause: dict[str, float] = field(default_factory=dict)  # A launch's causes add up to its time.


def steps(result: Result) -> list[Step]:
    """Return the parts of a result's estimate in the order in which they happen. They add up to the estimate.

    The list is empty if there is no estimate, or one from the first model, which stored only its total.
    """
    estimate = result.estimate
    if not estimate or not estimate.by_launch:
        return []
    found = []
    for number, (launch, ns) in enumerate(zip(result.launches, estimate.by_launch, strict=True), 1):
        found.append(_step_before(estimate, number))
        by_cause = launch.timing.by_cause if launch.timing else {"library": ns}
        found.append(Step("launch", ns, number, launch, by_cause))
    return found


def _step_before(estimate: Estimate, number: int) -> Step:
    """Return what comes before the launch with this number."""
    launches = len(estimate.by_launch)
    if "dispatch" in estimate.by_cause:
        return Step("dispatch", estimate.by_cause["dispatch"] / launches, number)
    if number == 1:
        return Step("timer", estimate.by_cause["timer"], number)
    return Step("gaps", estimate.by_cause["gaps"] / (launches - 1), number)
