"""One variant on one set of inputs: call it, and judge what it returns."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from harness import torch_private
from harness.model.diagnostics import Coded
from harness.model.records import Case
from harness.portable import observe
from harness.portable.cuda_on_cpu import is_host
from harness.portable.observe import raise_pending
from harness.portable.poison import poisoning
from harness.problem import tensors
from harness.problem.check import Verdict
from harness.problem.interface import Check, Kernel, Problem
from harness.worker.device.runtime import Device, Gpu
from harness.worker.guards import Violation
from harness.worker.guards.inputs import input_guard
from harness.worker.guards.tampering import Seal

LATE_WORK_SECONDS = 0.3
FAR_OFF_SHARE = 0.1
FINISHED_LATE = (
    "the output became right only after custom_kernel returned: "
    "a background thread or another stream was still writing it"
)
STALE = (
    "the output was right at first, but wrong in a timed call with new inputs: "
    "is something cached from the earlier inputs?"
)
REPEAT_WRONG = "a repeated call gave a wrong output: it relies on an earlier answer, or on memory it did not write"
ON_HOST = "the output is on cpu, expected cuda:0: it was made without `device=`, or moved to the host"
ACCEPTS_ZEROS = "the check also accepts an output of all zeros on this case"
FAR_OFF = f"{ACCEPTS_ZEROS}, and this output is off by over {FAR_OFF_SHARE:.0%} of the reference's norm"
NOT_COMPARED = f"{ACCEPTS_ZEROS}, and the problem has no `ref_kernel` whose output this one could be compared with"


class Wrong(Coded, Exception):
    """An output that the official evaluator checks, and fails."""

    code = "wrong-output"

    def __init__(
        self, message: str, invocation: "Invocation | None" = None, output: Any = None, explained: bool = False
    ) -> None:
        super().__init__(message)
        self.invocation = invocation  # whose call gave the output, where a diagnosis can use it
        self.output = output
        self.explained = explained  # the message names the cause already
        self.hint: str | None = None  # a likely cause, if most of the output is wrong and no known mistake explains it


@dataclass(frozen=True)
class Subject:
    """The imported variant, and what it is judged with."""

    kernel: Kernel
    problem: Problem
    device: Device
    seal: Seal
    guards_off: frozenset[str]
    dumps_inputs: bool = False  # whether the inputs of a wrong case are saved

    def guarded(self, guard: str) -> bool:
        return guard not in self.guards_off


class Invocation:
    """A variant with its present input. `data` is what it is called with, and `pristine` a copy for the checks."""

    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject = subject
        self.max_error: float | None = None  # the worst of all outputs so far
        self.tolerance_used: float | None = None
        self.call_seconds = 0.0  # the CPU time of the last call that `call_and_time` made, without its builds
        self.generation = 0  # how many inputs it has had
        self.pristine: Any = None
        self.standing: Any = None
        self._tried_zeros = False
        self._input_guard = input_guard(subject.problem, subject.guarded("inputs"))
        self.renew(case)

    @property
    def can_share_inputs(self) -> bool:
        """Whether no call can change the inputs unnoticed, so that another variant may use the same memory."""
        return self._input_guard.forbids_all_changes

    def renew(self, case: Case) -> None:
        """Make new input tensors and then their clones, while the old ones still live, as the evaluator does."""
        self._check: Check | None = None
        self.case = case
        self.generation += 1
        self.data = self.subject.problem.generate(case)
        not_copied: Collection[int] = ()
        if not isinstance(self.subject.device, Gpu):
            # No time depends on addresses here, so memory is saved. The old clones go first. And an input that no check
            # reads needs no clone, as long as any change to it fails the variant and no dump needs its first values.
            self.pristine = self.standing = None
            if self._input_guard.forbids_all_changes and not self.subject.dumps_inputs:
                not_copied = self.subject.problem.unread_inputs
        self.pristine = tensors.snapshot(self.data, not_copied)
        self.standing = self.pristine  # the values that `data` should hold now; a probe puts others here

    def renew_activations(self, seed: int) -> None:
        """Replace what a variant may not remember by new tensors, and keep the weights, if the problem allows that."""
        problem = self.subject.problem
        if not problem.inputs_independent:
            return
        self._check = None
        self.data = problem.vary(self.data, self.case, seed, whole=False)
        self.pristine = problem.vary(self.pristine, self.case, seed, whole=False)
        self.standing = self.pristine

    def adopt(self, other: "Invocation") -> None:
        """Use another variant's inputs and check: the same memory, in new tensor objects."""
        self._check = other._check
        self.case = other.case
        self.generation = other.generation
        self.data = tensors.aliases(other.data)
        self.pristine = other.pristine
        self.standing = other.pristine

    def call(self) -> Any:
        try:
            return self.subject.kernel(self.data)
        finally:
            raise_pending()  # native code may have launched a kernel, and no fault can be raised through it

    def call_on_poison(self) -> Any:
        """Call the variant with poison in all new memory. That is slow, so it is only for checks."""
        with poisoning():
            return self.call()

    def call_and_time(self) -> Any:
        """Call the variant on poison, and note in `call_seconds` the CPU time that this took outside builds."""
        marks = [time.process_time()]  # the starts and the ends of the stretches outside builds, in turn
        open_builds = 0

        def on_build(what: str | None) -> None:
            nonlocal open_builds
            was_building = open_builds > 0
            open_builds += 1 if what else -1
            if was_building != (open_builds > 0):
                marks.append(time.process_time())

        observe.build_listeners.append(on_build)
        try:
            return self.call_on_poison()
        finally:
            observe.build_listeners.remove(on_build)
            marks.append(time.process_time())
            self.call_seconds = sum(marks[1::2]) - sum(marks[::2])

    def judge(self, output: Any, official: bool = True) -> None:
        """Raise Wrong or Violation unless all is well. `official` says whether the evaluator checks this call."""
        self.subject.device.synchronise()
        if self.subject.problem.output_on_gpu and is_host(output):
            raise Wrong(ON_HOST)
        self._check = self._check or self.subject.problem.checker(self.pristine)
        verdict = self._check(output)
        if verdict.max_error is not None:
            self.max_error = max(self.max_error or 0.0, verdict.max_error)
        if verdict.tolerance_used is not None:
            self.tolerance_used = max(self.tolerance_used or 0.0, verdict.tolerance_used)
        broken_rule = self._broken_rule(output)
        if not broken_rule and self._input_guard.looks_after(official, verdict.ok):
            broken_rule = self.changed_input(output)
        if not verdict.ok:
            raise self._failure(output, self._check, verdict, broken_rule, official)
        if broken_rule:
            raise Violation(broken_rule)
        if not self._tried_zeros:
            self._try_zeros(output, self._check)
        self.discard(output)

    def discard(self, output: Any) -> None:
        """Overwrite an output, so that no later call can return it again, and restore the input."""
        if self.subject.guarded("memory"):
            tensors.spoil(output, self.data)
        self.restore()

    def restore(self) -> None:
        """Undo the changes that a call is allowed to make to its input."""
        self.data = self._input_guard.restored(self.data, self.standing)

    def changed_input(self, output: Any = None) -> str | None:
        """Return a message if the variant has changed an input that it must leave alone."""
        return self._input_guard.violation(self.data, self.pristine, output)

    def turns_right(self, output: Any, check: Check) -> bool:
        """Whether a wrong output is right once everything has had time to finish."""
        if threading.active_count() > 1:
            time.sleep(LATE_WORK_SECONDS)
        self.subject.device.synchronise()
        return check(output).ok

    def _try_zeros(self, output: Any, check: Check) -> None:
        """Warn if the check is so loose that it accepts zeros too."""
        self._tried_zeros = True
        if not tensors.leaves(output):
            return
        with suppress(NotImplementedError):  # torch cannot fill a packed type
            zeros = torch_private.tree_map_only(torch.Tensor, torch.zeros_like, output)
            if not check(zeros).ok:
                return
            if doubt := self._second_opinion(output):
                observe.warn(doubt, "check-too-weak")
            else:
                observe.warn(ACCEPTS_ZEROS, "weak-check")

    def _second_opinion(self, output: Any) -> str | None:
        """Return why an output cannot be trusted, where the tolerance is wider than the values."""
        if "values" in self.case:  # hard values are meant to be that small
            return None
        expected = self.subject.problem.expected(tensors.clone(self.pristine))
        pairs = zip(tensors.leaves(output), tensors.leaves(expected), strict=False)
        comparable = [(got, wanted) for got, wanted in pairs if got.shape == wanted.shape]
        if not comparable:
            return NOT_COMPARED
        for got, wanted in comparable:
            distance = (got.double() - wanted.double()).norm()
            if distance > FAR_OFF_SHARE * wanted.double().norm() > 0:
                return FAR_OFF
        return None

    def _broken_rule(self, output: Any) -> str | None:
        """Return a message if the variant has tampered with the harness, or returned a tensor subclass."""
        if self.subject.guarded("tampering") and (tampered := self.subject.seal.broken()):
            return tampered
        if self.subject.guarded("subclass"):
            for tensor in tensors.leaves(output):
                if type(tensor) is not torch.Tensor and not is_host(tensor):
                    return f"the output is a {type(tensor).__name__}, a tensor subclass, which could do its work later"
        return None

    def _failure(self, output: Any, check: Check, verdict: Verdict, cause: str | None, official: bool) -> Exception:
        """Return the exception for a wrong output. It is a Violation if the evaluator would not have seen it."""
        if not cause and self.turns_right(output, check):
            cause = FINISHED_LATE
        if not official:
            return Violation(f"{cause or REPEAT_WRONG}\n{verdict.message}")
        if cause:
            return Wrong(f"{cause}\n{verdict.message}", self, output, explained=True)
        return Wrong(verdict.message, self, output)
