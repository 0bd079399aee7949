"""Check a variant once for each way in which its `@triton.autotune` kernels could be tuned on an MI355X."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.model.records import ANSWERED, FAILURES, CaseSet, Result
from harness.model.tasks import CheckAutotuned
from harness.model.variant import Variant
from harness.workflows.measurer import Measurer

MAX_COMBINATIONS = 32
Choice = dict[str, str]  # a configuration for each kernel


class Subject(NamedTuple):
    """A result that gets further checks, with the variant that produced it."""

    variant: Variant
    result: Result


@dataclass
class _Group:
    """The results of one variant on one set of cases. One job checks them all under one choice."""

    variant: Variant
    case_set: CaseSet
    results: list[Result]


def check_autotuning(measurer: Measurer, subjects: Sequence[Subject]) -> None:
    """Check each passing result under every choice of configurations, and fail it if some choice goes wrong.

    Each choice gets a new worker, because a variant may keep what it derives from a winner, such as a grid.
    """
    jobs = []
    checks: list[tuple[_Group, Choice]] = []  # what each job checks
    for group in _autotuned_groups(subjects):
        cases = [result.case for result in group.results]
        choices, combinations = _choices(group.results)
        if len(choices) < combinations:
            warning = f"only {len(choices)} of the {combinations} combinations of autotune configurations were checked"
            for result in group.results:
                result.warn(warning, "autotune-unchecked")
        for choice in choices:
            jobs.append(measurer.job(CheckAutotuned(choice=choice), group.variant, group.case_set, cases))
            checks.append((group, choice))
    if not jobs:
        return
    # The results are taken in the order of the jobs, so that the same failing choice is named every time.
    for index, checked in sorted(measurer.results(jobs), key=lambda item: item[0]):
        group, choice = checks[index]
        result = next(result for result in group.results if result.case == checked.case)
        _apply_verdict(result, checked, choice)


def _autotuned_groups(subjects: Sequence[Subject]) -> list[_Group]:
    """Return the passing results that launched an autotuned kernel, grouped by variant and set of cases."""
    groups: dict[tuple[str, CaseSet], _Group] = {}
    for variant, result in subjects:
        if result.autotuned and result.status in ANSWERED:
            key = (variant.name, result.set)
            if key not in groups:
                groups[key] = _Group(variant, result.set, results=[])
            groups[key].results.append(result)
    return list(groups.values())


def _choices(results: list[Result]) -> tuple[list[Choice], int]:
    """Return the choices to check, and the number of combinations that there are.

    If there are too many, each configuration is checked beside the other kernels' first ones.
    """
    by_kernel = _configurations_by_kernel(results)
    combinations = math.prod(len(configurations) for configurations in by_kernel.values())
    if combinations <= MAX_COMBINATIONS:
        product = itertools.product(*by_kernel.values())
        return [dict(zip(by_kernel, combination, strict=True)) for combination in product], combinations
    first = {kernel: configurations[0] for kernel, configurations in by_kernel.items()}
    choices = [first]
    for kernel, configurations in by_kernel.items():
        for configuration in configurations[1:]:
            choices.append({**first, kernel: configuration})
    return choices, combinations


def _configurations_by_kernel(results: list[Result]) -> dict[str, list[str]]:
    """Return each kernel's configurations over all the results, each once, in the order in which they appear."""
    by_kernel: dict[str, list[str]] = {}
    for result in results:
        for kernel, configurations in result.autotuned.items():
            known = by_kernel.setdefault(kernel, [])
            for configuration in configurations:
                if configuration not in known:
                    known.append(configuration)
    return by_kernel


def _apply_verdict(result: Result, checked: Result, choice: Choice) -> None:
    """Give a result what its case showed under one choice, unless an earlier choice has already failed it."""
    if result.status not in ANSWERED:
        return
    chosen = " and ".join(f"{kernel} ({configuration})" for kernel, configuration in choice.items())
    if checked.status in FAILURES:
        result.refuse(checked.status, checked.code, f"if autotuning chooses {chosen}: {checked.message}")
        result.diagnosis = checked.diagnosis
        result.max_error = checked.max_error
        result.not_finite = checked.not_finite
    elif checked.status == "unsupported":
        cause = checked.message.partition("\n")[0]
        result.warn(f"autotuning may choose {chosen}, which {cause}", "autotune-unchecked")
    else:
        result.add_warnings(checked.findings)
