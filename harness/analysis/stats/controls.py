"""Where several devices shared a run, each also timed the baseline. A device that differs there gets a warning."""

from statistics import geometric_mean, median_low

from harness.analysis.stats.score import ranked_time
from harness.model.records import ANSWERED, Result, Run, Shape, shape_of

TOLERANCE = 0.03


def device_warnings(run: Run) -> dict[str, str]:
    """By device id. Each device is held against the median one, which of two is the faster."""
    by_source: dict[str | None, dict[str, list[Result]]] = {}
    for result in run.controls:
        by_source.setdefault(result.source_sha256, {}).setdefault(result.device_id or "", []).append(result)
    return {device: text for devices in by_source.values() for device, text in _compare(devices).items()}


def _compare(devices: dict[str, list[Result]]) -> dict[str, str]:
    broken = {device for device, results in devices.items() if any(row.status not in ANSWERED for row in results)}
    if broken == devices.keys():
        return dict.fromkeys(broken, "baseline did not pass on any device, so their speeds were not compared")
    warnings = {device: f"baseline fails on {_name(devices[device])}, and passes on others" for device in broken}
    times: dict[str, dict[Shape, float]] = {
        device: {shape_of(row.case): time for row in results if (time := ranked_time(row))}
        for device, results in devices.items()
        if device not in broken
    }
    times = {device: by_shape for device, by_shape in times.items() if by_shape}
    if not times or not (common := set.intersection(*map(set, times.values()))):
        return warnings
    scores = {device: geometric_mean([by_shape[shape] for shape in common]) for device, by_shape in times.items()}
    usual = median_low(scores.values())
    for device, score in scores.items():
        if abs(change := score / usual - 1) > TOLERANCE:
            how = f"{abs(change):.0%} {'more' if change > 0 else 'less'} time there than on the median device"
            warnings[device] = f"{_name(devices[device])} is {'slow' if change > 0 else 'fast'}: baseline takes {how}"
    return warnings


def _name(results: list[Result]) -> str:
    return f"{results[0].device} ({results[0].device_id})"
