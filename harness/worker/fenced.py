"""A problem folder's code says "cuda", calls aiter and sets precision flags. None of that is the variant's doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.diagnosis.diagnose import Explainer
from harness.diagnosis.mismatch import Mismatch
from harness.model.records import Case
from harness.portable import observe
from harness.portable.emulation import findings
from harness.problem.check import Verdict
from harness.problem.interface import Check, Kernel, Problem
from harness.worker.guards.tampering import Seal


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep what happens in the block out of the variant's result."""
    with observe.aside() as seen, findings.trial():
        yield
    if seen.stand_in_gemm:
        observe.warn("the problem's reference ran on our stand-in for aiter, not on AMD's", "stand-in")


class Fenced:
    """A problem whose own work changes neither the variant's fidelity and launches, nor the seal."""

    def __init__(self, problem: Problem, seal: Seal) -> None:
        self._problem = problem
        self._seal = seal
        self.remembered = problem.remembered
        self.inputs_known = problem.inputs_known
        self.unread_inputs = problem.unread_inputs
        self.inputs_independent = problem.inputs_independent
        self.output_on_gpu = problem.output_on_gpu

    def size(self, case: Case) -> float:
        return self._problem.size(case)

    def generate(self, case: Case) -> Any:
        with self._fence():
            return self._problem.generate(case)

    def vary(self, data: Any, case: Case, seed: int, whole: bool) -> Any:
        with self._fence():
            return self._problem.vary(data, case, seed, whole)

    def checker(self, data: Any) -> Check:
        check = self._problem.checker(data)

        def fenced(output: Any) -> Verdict:
            with self._fence():
                return check(output)

        return fenced

    def expected(self, data: Any) -> Any:
        with self._fence():
            return self._problem.expected(data)

    def mismatch(self, data: Any, output: Any) -> Mismatch | None:
        with self._fence():
            return self._problem.mismatch(data, output)

    def explainer(self) -> Explainer | None:
        return self._problem.explainer()

    def writes(self, data: Any) -> set[int]:
        with self._fence():
            return self._problem.writes(data)

    def yardsticks(self) -> dict[str, Kernel]:
        return self._problem.yardsticks()

    @contextmanager
    def _fence(self) -> Iterator[None]:
        with unobserved(), self._seal.excusing():
            yield
