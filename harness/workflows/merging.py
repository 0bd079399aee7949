"""Add what workers have measured to a run, and put the run in order."""

from harness.analysis.stats.controls import device_warnings
from harness.analysis.stats.yardsticks import under_floor, yardsticks_of
from harness.model.early_stops import warn_of_early_stops
from harness.model.records import ANSWERED, CaseSet, Plan, Result, Run, Shape, Yardsticks, shape_of
from harness.model.statistics import summarise_rounds


def result_key(result: Result) -> tuple[str, CaseSet, Shape]:
    """Return what identifies a result among those of a run."""
    return result.variant, result.set, shape_of(result.case)


def control_key(result: Result) -> tuple[str | None, str | None, Shape]:
    """Return what identifies a result among the controls of a run."""
    return result.device_id, result.source_sha256, shape_of(result.case)


def add_result(run: Run, result: Result) -> None:
    """Join a worker's result to what the run has for that case. A failure in any round is final."""
    index = _index_of_same_case(run, result)
    if index is None:
        warn_of_early_stops(result, run.protocol)
        run.results.append(result)
        return
    earlier = run.results[index]
    result.strays = sorted({*earlier.strays, *result.strays})
    if earlier.status not in ANSWERED:
        return
    if result.status in ANSWERED:
        _include_earlier_rounds(result, earlier)
        warn_of_early_stops(result, run.protocol)
    run.results[index] = result


def add_controls(run: Run, results: list[Result]) -> None:
    """Add those results of the control variant that the run does not have yet."""
    known = {control_key(control) for control in run.controls}
    run.controls += [result for result in results if control_key(result) not in known]


def add_yardsticks(run: Run, measured: Yardsticks) -> None:
    """Copy the measured times into the run's yardsticks for that case."""
    planned = yardsticks_of(run, measured.case)
    planned.launch = measured.launch
    planned.read = measured.read
    planned.library = measured.library


def sort_and_warn(run: Run) -> None:
    """Put the results in the order of the plan, and warn of those that beat the floor or ran on an odd device."""
    if run.plan:
        _sort_by_plan(run.results, run.plan)
    odd_devices = device_warnings(run) if run.complete else {}
    run.add_warnings(dict.fromkeys(odd_devices.values(), "odd-device"))
    for result in run.results:
        too_fast = under_floor(result, yardsticks_of(run, result.case))
        if too_fast:
            result.warn(too_fast, "under-floor")
        if result.set == "benchmark" and result.device_id in odd_devices:
            result.warn(
                f"ran on {result.device} ({result.device_id}); see the run's warning about that device", "odd-device"
            )


def _index_of_same_case(run: Run, result: Result) -> int | None:
    """Return where the run has a result of the same variant and case, or None."""
    key = result_key(result)
    for index, row in enumerate(run.results):
        # Comparing the names first saves building a key for most rows.
        if row.variant == result.variant and result_key(row) == key:
            return index
    return None


def _include_earlier_rounds(result: Result, earlier: Result) -> None:
    """Make the result of a new round also cover the earlier rounds of its case."""
    result.launches = earlier.launches
    result.estimate = earlier.estimate
    if earlier.rounds and result.rounds and earlier.device_id != result.device_id:
        result.warn(f"some of its rounds ran on another device, {earlier.device} ({earlier.device_id})", "odd-device")
    result.rounds = [*earlier.rounds, *result.rounds]
    result.stats = summarise_rounds(result.rounds)
    result.set_warnings(earlier.coded_warnings | result.coded_warnings)
    result.max_error = _largest(earlier.max_error, result.max_error)
    result.tolerance_used = _largest(earlier.tolerance_used, result.tolerance_used)
    if earlier.host_time is not None and result.host_time is not None:
        running_mean = earlier.host_time + (result.host_time - earlier.host_time) / len(result.rounds)
        result.host_time = round(running_mean, 1)
    if earlier.fidelity != "native" and result.fidelity != "emulated":  # keep the lowest that any round showed
        result.fidelity = earlier.fidelity
    result.apply_severities()


def _largest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _sort_by_plan(results: list[Result], plan: Plan) -> None:
    variant_order = {variant.name: index for index, variant in enumerate(plan.variants)}
    case_order = []
    for case_set, cases in plan.cases.items():
        case_order += [(case_set, shape_of(case)) for case in cases]

    def position(result: Result) -> tuple[int, int]:
        return variant_order[result.variant], case_order.index((result.set, shape_of(result.case)))

    results.sort(key=position)
