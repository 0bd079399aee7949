"""What the worker needs of a problem. Inputs and outputs are tensors, or tuples, lists and dicts that hold some."""

from collections.abc import Callable, Collection
from typing import Any, Protocol

from harness.diagnosis.diagnose import Explainer
from harness.diagnosis.mismatch import Mismatch
from harness.model.records import Case
from harness.problem.check import Verdict

Check = Callable[[Any], Verdict]
Kernel = Callable[[Any], Any]


class ProblemFault(Exception):
    """The problem's own code cannot run here, whatever the variant does."""


class Problem(Protocol):
    """A problem's inputs, reference and check."""

    @property
    def remembered(self) -> str:
        """What messages call the part of the input that a variant may not remember."""

    @property
    def inputs_known(self) -> bool:
        """Whether every input is known to be read-only. If not, the guards find out which inputs may be changed."""

    @property
    def unread_inputs(self) -> Collection[int]:
        """The indexes, in the order of `tensors.leaves`, of the input tensors that the check is known not to read."""

    @property
    def inputs_independent(self) -> bool:
        """Whether an input is still valid when `vary` has replaced only a part of it."""

    @property
    def output_on_gpu(self) -> bool:
        """Whether an output on the host is known to be wrong. If not, the problem's own check decides."""

    def size(self, case: Case) -> float:
        """Return a rough size of the case, which serves only to find the quickest of several cases."""

    def generate(self, case: Case) -> Any:
        """Return the case's input, in new tensors."""

    def vary(self, data: Any, case: Case, seed: int, whole: bool) -> Any:
        """Return `data` with new tensors for the part that a variant may not remember, and the same objects elsewhere.

        With `whole`, all of it is new. Return None if other values do not fit into the same tensors.
        """

    def checker(self, data: Any) -> Check:
        """Return a function that checks outputs for this input.

        The worker asks for it after the kernel's call, so that the answer does not lie in memory during the call.
        """

    def expected(self, data: Any) -> Any:
        """Return the reference's output, or None if the problem has only a check."""

    def mismatch(self, data: Any, output: Any) -> Mismatch | None:
        """Return an output beside the reference's, or None if their shapes differ.

        This serves a diagnosis, and never a verdict.
        """

    def explainer(self) -> Explainer | None:
        """Return an explainer for the mistakes that kernels make in this problem, or None if there is none."""

    def writes(self, data: Any) -> set[int]:
        """Return the indexes, in the order of `tensors.leaves`, of the input tensors that the reference changes."""

    def yardsticks(self) -> dict[str, Kernel]:
        """Return the kernels that times are compared with, by the names of the fields of `records.Yardsticks`."""
