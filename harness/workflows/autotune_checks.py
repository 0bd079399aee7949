"""Check a variant once for each way in which its `@triton.autotune` kernels could be tuned on an MI355X."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.model.records import ANSWERED, FAILURES, CaseSet, Result
from harness.model.tasks import CheckAutotuned
from harness.model.variant import Variant

if TYPE_CHECKING:
    from harness.workflows.session import Session

MAX_COMBINATIONS = 32
Choice = dict[str, str]  # a configuration for each kernel


def check_autotuning(session: Session, subjects: Sequence[tuple[Variant, Result]]) -> None:
    """Turn the verdict of each result on which some choice of configurations goes wrong.

    Each choice gets a new worker, as a variant may keep what it derives from a winner, such as a grid.
    """
    groups: dict[tuple[str, CaseSet], tuple[Variant, list[Result]]] = {}
    for variant, result in subjects:
        if result.autotuned and result.status in ANSWERED:
            groups.setdefault((variant.name, result.set), (variant, []))[1].append(result)
    jobs, targets = [], []
    for (_, case_set), (variant, results) in groups.items():
        cases = [result.case for result in results]
        choices, combinations = _choices(results)
        if len(choices) < combinations:
            warning = f"only {len(choices)} of the {combinations} combinations of autotune configurations were checked"
            for result in results:
                result.warn(warning, "autotune-unchecked")
        for choice in choices:
            jobs.append(session.job(CheckAutotuned(choice=choice), variant, case_set, cases))
            targets.append((results, choice))
    if not jobs:
        return
    for index, checked in sorted(session.results(jobs), key=lambda item: item[0]):
        results, choice = targets[index]
        result = next(result for result in results if result.case == checked.case)
        _take_verdict(result, checked, choice)


def _choices(results: list[Result]) -> tuple[list[Choice], int]:
    """Return the choices to check, and the number of combinations that there are.

    If there are too many, each configuration is checked beside the other kernels' first ones.
    """
    options: dict[str, dict[str, None]] = {}
    for result in results:
        for kernel, configurations in result.autotuned.items():
            options.setdefault(kernel, {}).update(dict.fromkeys(configurations))
    combinations = math.prod(map(len, options.values()))
    if combinations <= MAX_COMBINATIONS:
        return [dict(zip(options, each, strict=True)) for each in itertools.product(*options.values())], combinations
    first = {kernel: next(iter(configurations)) for kernel, configurations in options.items()}
    others = [{**first, kernel: each} for kernel, configurations in options.items() for each in configurations]
    return [first, *(choice for choice in others if choice != first)], combinations


def _take_verdict(result: Result, checked: Result, choice: Choice) -> None:
    if result.status not in ANSWERED:
        return
    chosen = " and ".join(f"{kernel} ({configuration})" for kernel, configuration in choice.items())
    if checked.status in FAILURES:
        result.refuse(checked.status, checked.code, f"if autotuning chooses {chosen}: {checked.message}")
        result.diagnosis, result.max_error, result.not_finite = checked.diagnosis, checked.max_error, checked.not_finite
    elif checked.status == "unsupported":
        cause = checked.message.partition("\n")[0]
        result.warn(f"autotuning may choose {chosen}, which {cause}", "autotune-unchecked")
    else:
        result.add_warnings(checked.findings)
