"""The times that variants are compared with: the run's yardsticks, and the task's published figures."""

from dataclasses import dataclass

from harness.analysis.stats.yardsticks import yardsticks_of
from harness.model.records import Stats
from harness.report.html.view import View

LAUNCH = "launch floor"
READ = "read floor"
LIBRARY = "bf16 GEMM"
PUBLISHED = "MI355X, published"


@dataclass(frozen=True)
class Reference:
    name: str
    times: list[float | None]  # one for each benchmark case
    comparable: bool = True  # whether these are times of this run's device, which a ratio needs


def references(view: View) -> list[Reference]:
    """Return the references that have a time for at least one shape. A run on a CPU has none."""
    if view.on_cpu:
        return []
    yardsticks = [yardsticks_of(view.run, case) for case in view.cases]
    candidates = [
        Reference(LAUNCH, [_mean(measured.launch) for measured in yardsticks]),
        Reference(READ, [_mean(measured.read) for measured in yardsticks]),
        Reference(LIBRARY, [_mean(measured.library) for measured in yardsticks]),
        Reference(PUBLISHED, [view.published(case) for case in view.cases], comparable=view.on_mi355x),
    ]
    return [reference for reference in candidates if any(reference.times)]


def _mean(stats: Stats | None) -> float | None:
    return stats.mean if stats and stats.mean > 0 else None
