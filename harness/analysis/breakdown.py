"""Account for all of an estimate: the timer's floor, each launch, and each gap between two."""

from dataclasses import dataclass, field
from typing import Literal

from harness.model.launches import Launch
from harness.model.records import Result


@dataclass(frozen=True)
class Step:
    """One part of a call's estimated time."""

    kind: Literal["timer", "gap", "launch"]
    ns: float
    number: int = 0  # of the launch, from 1. A gap has that of the launch after it.
    launch: Launch | None = None
    by_cause: dict[str, float] = field(default_factory=dict)  # A launch's causes add up to its time.


def steps(result: Result) -> list[Step]:
    """Return the parts of a result's estimate in the order in which they happen. They add up to the estimate.

    The list is empty if there is no estimate, or one from the first model, which stored only its total.
    """
    estimate = result.estimate
    if not estimate or not estimate.by_launch:
        return []
    found = [Step("timer", estimate.by_cause["timer"])]
    for number, (launch, ns) in enumerate(zip(result.launches, estimate.by_launch, strict=True), 1):
        if number > 1:
            found.append(Step("gap", estimate.by_cause["gaps"] / (len(result.launches) - 1), number))
        by_cause = launch.timing.by_cause if launch.timing else {"library": ns}
        found.append(Step("launch", ns, number, launch, by_cause))
    return found
