"""Run a problem folder in the worker, through its own `generate_input` and `check_implementation`."""

import importlib
import math
import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from harness.diagnosis.diagnose import Explainer
from harness.diagnosis.mismatch import Mismatch
from harness.model.records import Case, reseeded
from harness.problem import tensors
from harness.problem.check import Verdict
from harness.problem.folder.cases import arguments
from harness.problem.folder.task import Task
from harness.problem.interface import Check, Kernel, ProblemFault

EVALUATOR_SEED = 42  # GPU MODE's evaluators seed torch with this before anything else.
# Some problems add the seed to their values, so a large one would round every difference away.
PROBE_SEEDS = 1000
MAX_MESSAGE_LENGTH = 3000
MAX_EXCEPTION_LENGTH = 300
DIAGNOSIS_TOLERANCES = (2e-2, 1e-3, 1e-5, 0.0)  # from the loosest to the tightest
_MAX_ERROR = re.compile(r"Maximum error: ([0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?)")


class FolderProblem:
    """The `Problem` of a problem folder. `Problem` says what each method returns."""

    remembered = "input"
    inputs_known = False
    unread_inputs = ()
    inputs_independent = False
    output_on_gpu = False

    def __init__(self, task: Task, stage: Path, submission: bytes) -> None:
        """Write the problem's files to `stage`, make that the working directory, and import the reference."""
        self._stage = stage
        shutil.rmtree(stage, ignore_errors=True)
        task.stage(stage, submission)
        os.chdir(stage)
        sys.path.insert(0, str(stage))
        importlib.invalidate_caches()
        torch.manual_seed(EVALUATOR_SEED)
        with self._as_problem_fault("reference.py cannot be imported"):
            self._reference = importlib.import_module("reference")
            self._generate = self._reference.generate_input
            self._check = self._reference.check_implementation

    def size(self, case: Case) -> float:
        return math.prod(max(value, 1) for key, value in case.items() if key != "seed" and type(value) is int)

    def generate(self, case: Case) -> Any:
        with self._as_problem_fault("the problem's generate_input fails"):
            return self._generate(**arguments(case))

    def vary(self, data: Any, case: Case, seed: int, whole: bool) -> Any:
        other_data = self.generate(reseeded(case, 1 + seed % PROBE_SEEDS))
        return tensors.mix(data, other_data, whole)

    def checker(self, data: Any) -> Check:
        """Return a check that does not judge an output again if it repeats a right one bit for bit.

        The problem's own check computes the reference on every call. Most checks are used only once, so an output is
        copied for the comparison only from the second call on.
        """
        calls = 0
        right_output = None
        verdict = Verdict(False)

        def check(output: Any) -> Verdict:
            nonlocal calls, right_output, verdict
            if right_output is not None and tensors.same_trees(output, right_output):
                return verdict
            calls += 1
            verdict = self._run_check(data, output)
            right_output = tensors.clone(output) if verdict.ok and calls > 1 else None
            return verdict

        return check

    def expected(self, data: Any) -> Any:
        reference = self._reference_kernel()
        with self._as_problem_fault("the problem's ref_kernel fails"):
            return reference(tensors.clone(data)) if reference else None

    def mismatch(self, data: Any, output: Any) -> Mismatch | None:
        """Return one of the output's tensors beside the reference's, or None if their shapes differ.

        Only the problem's check knows its tolerance. So this takes the loosest tolerance at which a tensor is wrong.
        """
        got = tensors.leaves(output)
        expected = tensors.leaves(self.expected(data))
        if [tensor.shape for tensor in got] != [tensor.shape for tensor in expected]:
            return None
        exact = [
            Mismatch.of(got_tensor, expected_tensor, rtol=0, atol=0)
            for got_tensor, expected_tensor in zip(got, expected, strict=True)
            if expected_tensor.numel() > 0
        ]
        for tolerance in DIAGNOSIS_TOLERANCES:
            for pair in exact:
                mismatch = Mismatch(pair.got, pair.expected, rtol=tolerance, atol=tolerance * pair.typical)
                if mismatch.count > 0:
                    return mismatch
        return exact[0] if exact else None

    def explainer(self) -> Explainer | None:
        return None

    def writes(self, data: Any) -> set[int]:
        copy = tensors.clone(data)
        if reference := self._reference_kernel():
            with self._as_problem_fault("the problem's ref_kernel fails"):
                reference(copy)
        return set(tensors.changed(copy, data))

    def yardsticks(self) -> dict[str, Kernel]:
        return {}

    def _reference_kernel(self) -> Callable[[Any], Any] | None:
        return getattr(self._reference, "ref_kernel", None)

    def _run_check(self, data: Any, output: Any) -> Verdict:
        """Call the problem's `check_implementation`, and return its answer as a verdict."""
        try:
            answer = self._check(tensors.clone(data), output)  # A reference may write to the inputs that it is given.
        except Exception as error:
            if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise ProblemFault(f"the problem's check runs out of memory: {self._describe(error)}") from error
            # This runs the reference alone. If that fails too, it raises ProblemFault, and the output is not to blame.
            self.writes(data)
            return Verdict(False, f"the problem's check raised {self._describe(error)}")

        if isinstance(answer, bool):
            raise ProblemFault("check_implementation must return (ok, message), or a message that is empty on success")
        if isinstance(answer, tuple) and len(answer) == 2:
            ok, message = answer
        else:
            ok = not answer
            message = answer
        text = str(message or "").replace("\\n", "\n")[:MAX_MESSAGE_LENGTH]  # Some checks escape their line breaks.
        reported = _MAX_ERROR.search(text)
        max_error = float(reported[1]) if reported else None
        if ok:
            return Verdict(True, "", max_error)
        return Verdict(False, text or "the problem's check rejects the output, and gives no reason", max_error)

    @contextmanager
    def _as_problem_fault(self, what: str) -> Iterator[None]:
        """Turn any failure of the problem's own code into a ProblemFault whose message begins with `what`."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise ProblemFault(f"{what}: {self._describe(error)}") from error

    def _describe(self, error: BaseException) -> str:
        """Return the error's type and first line, with the last line of the problem's files that it passed through."""
        first_line = str(error).strip().partition("\n")[0]
        text = f"{type(error).__name__}: {first_line[:MAX_EXCEPTION_LENGTH]}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = Path(frame.filename)
            if self._stage in file.parents:
                return f"{text} ({file.name}:{frame.lineno})"
        return text
