"""Warn of a device that differs from the others in a run. Each device of such a run also times the baseline."""

from statistics import geometric_mean, median_low

from harness.analysis.stats.score import ranked_time
from harness.model.records import ANSWERED, Result, Run, Shape, shape_of

TOLERANCE = 0.03


def device_warnings(run: Run) -> dict[str, str]:
    """Return a warning, by device id, for each device on which the baseline fails or takes an unusual time.

    Only results of the same source are compared.
    """
    by_source: dict[str | None, dict[str, list[Result]]] = {}
    for result in run.controls:
        by_device = by_source.setdefault(result.source_sha256, {})
        by_device.setdefault(result.device_id or "", []).append(result)
    warnings: dict[str, str] = {}
    for by_device in by_source.values():
        warnings |= _compare_devices(by_device)
    return warnings


def _compare_devices(devices: dict[str, list[Result]]) -> dict[str, str]:
    """Compare each device with the median one, which of two devices is the faster."""
    broken = {device for device, results in devices.items() if any(row.status not in ANSWERED for row in results)}
    if broken == devices.keys():
        return dict.fromkeys(broken, "baseline did not pass on any device, so their speeds were not compared")
    warnings = {device: f"baseline fails on {_device_name(devices[device])}, and passes on others" for device in broken}
    scores = _scores({device: results for device, results in devices.items() if device not in broken})
    if not scores:
        return warnings
    usual = median_low(scores.values())
    for device, score in scores.items():
        change = score / usual - 1
        if abs(change) > TOLERANCE:
            speed = "slow" if change > 0 else "fast"
            direction = "more" if change > 0 else "less"
            warnings[device] = (
                f"{_device_name(devices[device])} is {speed}: "
                f"baseline takes {abs(change):.0%} {direction} time there than on the median device"
            )
    return warnings


def _scores(devices: dict[str, list[Result]]) -> dict[str, float]:
    """Return the geometric mean of each device that has times, over the shapes that all such devices timed."""
    times: dict[str, dict[Shape, float]] = {}
    for device, results in devices.items():
        for result in results:
            if time := ranked_time(result):
                times.setdefault(device, {})[shape_of(result.case)] = time
    if not times:
        return {}
    common = set.intersection(*(set(by_shape) for by_shape in times.values()))
    if not common:
        return {}
    return {device: geometric_mean([by_shape[shape] for shape in common]) for device, by_shape in times.items()}


def _device_name(results: list[Result]) -> str:
    return f"{results[0].device} ({results[0].device_id})"
