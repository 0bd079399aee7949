"""Group a variant's failures by cause, so that each cause is reported once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from harness.model.records import REPEAT, Case, Result


@dataclass(frozen=True)
class FailureGroup:
    """Cases of one variant that failed with the same diagnosis or, without one, with the same message."""

    results: list[Result]

    @property
    def example(self) -> Result:
        """The result of the smallest case."""
        return min(self.results, key=lambda result: size(result.case))

    @property
    def differ(self) -> bool:
        """Whether the cases have different messages."""
        return len({result.message for result in self.results}) > 1


def alike(results: Iterable[Result]) -> list[FailureGroup]:
    """Return the results that did not pass, in groups that failed in the same way."""
    groups: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        if result.status != "pass":
            key = (result.variant, result.status, result.official_status == "pass", _failure_key(result))
            groups.setdefault(key, []).append(result)
    return [FailureGroup(group) for group in groups.values()]


def size(case: Case) -> int:
    """Return a rough size of a case: the product of its whole-number arguments."""
    dimensions = [value for key, value in case.items() if key not in ("seed", REPEAT) and type(value) is int]
    return math.prod(max(dimension, 1) for dimension in dimensions)


def _failure_key(result: Result) -> object:
    """Return what identifies a failure: its cause, or else its patterns, or else its message."""
    diagnosis = result.diagnosis
    if diagnosis is None:
        return result.message
    if diagnosis.cause:
        return diagnosis.cause.code
    return tuple(pattern.code for pattern in diagnosis.patterns)
