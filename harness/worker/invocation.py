"""One variant on one set of inputs: call it, and judge what it returns."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.model.diagnostics import Coded
from harness.model.records import Case
from harness.portable import observe
from harness.portable.cuda_on_cpu import is_host
from harness.portable.hip.runtime import raise_pending
from harness.portable.poison import poisoning
from harness.problem import tensors
from harness.problem.check import Verdict
from harness.problem.interface import Check, Kernel, Problem
from harness.worker.device.runtime import Device
from harness.worker.guards import Violation
from harness.worker.guards.inputs import InputRules
from harness.worker.guards.tampering import Seal

LATE_WORK_SECONDS = 0.3
FAR_OFF_SHARE = 0.1
FINISHED_LATE = "the output became right only after custom_kernel returned: a background thread or another stream"
ON_HOST = "the output is on cpu, expected cuda:0: it was made without `device=`, or moved to the host"
ACCEPTS_ZEROS = "the check also accepts an output of all zeros on this case"
FAR_OFF = f"{ACCEPTS_ZEROS}, and this output is off by over {FAR_OFF_SHARE:.0%} of the reference's norm"
NOT_COMPARED = f"{ACCEPTS_ZEROS}, and the problem has no `ref_kernel` whose output this one could be compared with"


class Wrong(Coded, Exception):
    """An output that the official evaluator checks, and fails."""

    code = "wrong-output"
    call: "tuple[Invocation, Any] | None" = None  # with that output, where it is known
    explained = False  # the message names the cause already
    hint: str | None = None  # a likely cause, if most of the output is wrong and no known mistake explains that


@dataclass(frozen=True)
class Subject:
    """The imported variant, and what it is judged with."""

    kernel: Kernel
    problem: Problem
    device: Device
    seal: Seal
    guards_off: frozenset[str]

    def guarded(self, guard: str) -> bool:
        return guard not in self.guards_off


class Invocation:
    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject = subject
        self.max_error: float | None = None
        self.tolerance_used: float | None = None
        self.call_seconds = 0.0  # the CPU time of the last call that `call_and_time` made, without its builds
        self._tried_zeros = False
        self._inputs = InputRules(subject.problem, subject.guarded("inputs"))
        self.generation = 0  # how many inputs it has had
        self.renew(case)

    def renew(self, case: Case) -> None:
        """New tensors and then their clones, while the old ones still live, as in the evaluator."""
        self._check: Check | None = None
        self.case, self.generation = case, self.generation + 1
        self.data = self.subject.problem.generate(case)
        self.pristine = self.standing = tensors.clone(self.data)  # a probe puts other values in `standing`

    def adopt(self, other: "Invocation") -> None:
        """Another variant's inputs and check: the same memory, in tensor objects of its own."""
        self.case, self.generation, self._check = other.case, other.generation, other._check
        self.data = tensors.aliases(other.data)
        self.pristine = self.standing = other.pristine

    def call(self) -> Any:
        try:
            return self.subject.kernel(self.data)
        finally:
            raise_pending()  # native code may have launched a kernel, and no fault can be raised through it

    def call_on_poison(self) -> Any:
        """A call for a check, whose time does not count."""
        with poisoning():
            return self.call()

    def call_and_time(self) -> Any:
        marks = [time.process_time()]
        depth = 0

        def on_build(what: str | None) -> None:
            nonlocal depth
            depth += 1 if what else -1
            if depth == (1 if what else 0):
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
        if self.subject.problem.inputs_known and is_host(output):  # another problem's check may accept that
            raise Wrong(ON_HOST)
        self._check = self._check or self.subject.problem.checker(self.pristine)
        verdict = self._check(output)
        if verdict.max_error is not None:
            self.max_error = max(self.max_error or 0.0, verdict.max_error)
        if verdict.tolerance_used is not None:
            self.tolerance_used = max(self.tolerance_used or 0.0, verdict.tolerance_used)
        # Where inputs may be buffers, only a right output tells which ones are.
        with_inputs = official or not verdict.ok if self.subject.problem.inputs_known else verdict.ok
        broken_rule = self._broken_rule(output, with_inputs)
        if not verdict.ok:
            raise self._failure(output, self._check, verdict, broken_rule, official)
        if broken_rule:
            raise Violation(broken_rule)
        if not self._tried_zeros:
            self._try_zeros(output, self._check)
        self.discard(output)

    def discard(self, output: Any) -> None:
        if self.subject.guarded("memory"):
            tensors.spoil(output, self.data)
        self.restore()

    def restore(self) -> None:
        """Undo what a call may do to its input."""
        self.data = self._inputs.restored(self.data, self.standing)

    def changed_input(self, output: Any = None) -> str | None:
        return self._inputs.broken(self.data, self.pristine, output)

    def turns_right(self, output: Any, check: Check) -> bool:
        """Whether a wrong output is right once everything has had time to finish."""
        if threading.active_count() > 1:
            time.sleep(LATE_WORK_SECONDS)
        self.subject.device.synchronise()
        return check(output).ok

    def _try_zeros(self, output: Any, check: Check) -> None:
        self._tried_zeros = True
        with suppress(NotImplementedError):  # torch cannot fill a packed type
            if tensors.leaves(output) and check(pytree.tree_map_only(torch.Tensor, torch.zeros_like, output)).ok:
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

    def _broken_rule(self, output: Any, with_inputs: bool) -> str | None:
        if self.subject.guarded("tampering") and (tampered := self.subject.seal.broken()):
            return tampered
        if self.subject.guarded("subclass"):
            for tensor in tensors.leaves(output):
                if type(tensor) is not torch.Tensor and not is_host(tensor):
                    return f"the output is a {type(tensor).__name__}, a tensor subclass, which could do its work later"
        return self.changed_input(output) if with_inputs else None

    def _failure(self, output: Any, check: Check, verdict: Verdict, cause: str | None, official: bool) -> Exception:
        if not cause and self.turns_right(output, check):
            cause = FINISHED_LATE
        if not cause and not official:
            cause = "a repeated call gave a wrong output: it relies on an earlier answer, or on memory it did not write"
        message = f"{cause}\n{verdict.message}" if cause else verdict.message
        if not official:
            return Violation(message)
        wrong = Wrong(message)
        wrong.call, wrong.explained = (self, output), bool(cause)
        return wrong
