"""Compare a result with the floors and the library GEMM that were measured in its run."""

from dataclasses import dataclass
from statistics import geometric_mean

from harness.analysis.stats.score import ranked_time
from harness.model.records import Case, Result, Run, Yardsticks, shape_of

# The floor is a measurement too. A time counts as under it only by more than the two could differ by chance.
FLOOR_MARGIN = 0.9


@dataclass(frozen=True)
class Rates:
    """A time as a throughput, and as a multiple of each yardstick. A field is None where its basis is unknown."""

    tflops: float | None
    gigabytes_per_second: float | None
    times_launch: float | None
    times_read: float | None
    times_library: float | None


def yardsticks_of(run: Run, case: Case) -> Yardsticks:
    """Return the run's yardsticks for a case, which are empty if it measured none."""
    wanted = shape_of(case)
    return next((item for item in run.yardsticks if shape_of(item.case) == wanted), Yardsticks(case=case))


def rates(time: float, against: Yardsticks) -> Rates:
    """Return the rates for a time in nanoseconds."""
    return Rates(
        tflops=against.flops / time / 1e3 if against.flops else None,
        gigabytes_per_second=against.bytes / time if against.bytes else None,
        times_launch=time / against.launch.mean if against.launch else None,
        times_read=time / against.read.mean if against.read else None,
        times_library=time / against.library.mean if against.library else None,
    )


def yardstick_score(run: Run, name: str) -> float | None:
    """Return the geometric mean of the yardstick `launch`, `read` or `library`, or None unless every case has it."""
    measured = [getattr(item, name) for item in run.yardsticks]
    if not measured or not all(measured):
        return None
    return geometric_mean([stats.mean for stats in measured])


def under_floor(result: Result, against: Yardsticks) -> str | None:
    """Return a warning if the result's time is lower than any real GEMM can reach on this device, or else None."""
    time = ranked_time(result)
    for floor, what in ((against.launch, "an empty launch"), (against.read, "reading B once")):
        if time and floor and time < FLOOR_MARGIN * floor.mean:
            return f"{time / 1e3:.2f} µs is too fast to be true: on this device, {what} takes {floor.mean / 1e3:.2f} µs"
    return None
