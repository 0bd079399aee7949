"""After a wrong output: find out why, and save the case for the user."""

import re
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from harness import torch_private
from harness.diagnosis.diagnose import diagnose, failure_message
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.probing import CannotProbe
from harness.model.findings import Diagnosis
from harness.model.jobs import Job
from harness.model.records import Result, shape_label
from harness.portable import emulation, observe
from harness.portable.emulation import findings
from harness.problem import tensors
from harness.worker.case.invocation import Invocation, Wrong
from harness.worker.case.results import likely_causes

BUDGET_SECONDS = 4.0  # of CPU time, so that a busy machine gives the same diagnosis
MAX_ELEMENTS = 2**24
NO_TIME = "finding the cause needs more calls, which would take too long here: try a smaller --shape"


def examine(
    result: Result, wrong: Wrong, job: Job, suspects: list[str], case_began: float, dump_folder: Path | None = None
) -> None:
    """Find out why an output is wrong, and begin the result's message with the cause.

    `suspects` are the causes that the stand-ins noticed. Further calls may use half of the case's time limit.
    """
    if result.status != "fail":
        return
    diagnosis = None
    if wrong.invocation and not job.candidate:
        seconds_left = job.timeout / 2 - (time.monotonic() - case_began)
        autopsy = Autopsy(wrong.invocation, wrong.output, seconds_left)
        if dump_folder:
            autopsy.dump(dump_folder, result)
        if not wrong.explained:
            diagnosis = autopsy.diagnosis(probing=not job.has_debugger)
    _explain(result, diagnosis, suspects, wrong.hint, check_leads=bool(job.problem))


class Autopsy:
    """Looks into one wrong output. Nothing here changes the verdict, or what is recorded of the call that failed."""

    def __init__(self, invocation: Invocation, output: Any, wall_seconds: float) -> None:
        self._invocation = invocation
        self._problem = invocation.subject.problem
        self._output = output
        self._began = time.process_time()
        self._deadline = time.monotonic() + wall_seconds
        self._probe_seconds = invocation.call_seconds

    def diagnosis(self, probing: bool) -> Diagnosis | None:
        """Return where and why the output is wrong, or None if it cannot be compared element by element."""
        data = self._invocation.pristine
        if sum(tensor.numel() for tensor in tensors.leaves(self._output)) > MAX_ELEMENTS:
            return None
        try:
            with observe.aside(), findings.trial(), torch.no_grad():
                mismatch = self._problem.mismatch(data, self._output)
                self._probe_seconds += time.process_time() - self._began
                if mismatch is None or not mismatch.count:
                    return None
                return diagnose(data, mismatch, self._problem.explainer(), self._probe if probing else None)
        except Exception:
            traceback.print_exc()
            return None
        finally:
            emulation.take()  # forgets the launches of the further calls

    def dump(self, folder: Path, result: Result) -> None:
        """Save the inputs, the output and the reference's output for `torch.load`."""
        data = self._invocation.pristine
        path = folder / _file_name(result.variant) / f"{_file_name(shape_label(result.case))}.pt"
        try:
            with observe.aside(), findings.trial():
                saved = {"inputs": data, "output": self._output, "expected": self._problem.expected(data)}
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.save({"case": result.case, **torch_private.tree_map_only(torch.Tensor, _plain_copy, saved)}, path)
        except Exception as error:
            result.warn(f"--dump could not save the case: {error}", "other")

    def _probe(self, data: Any, fill: float | None = None) -> Mismatch:
        """Call the variant on other data. With `fill`, memory that the call does not write holds that value."""
        began = time.process_time()
        spent = began - self._began
        if spent + self._probe_seconds > BUDGET_SECONDS or time.monotonic() > self._deadline:
            raise CannotProbe(NO_TIME)
        subject = self._invocation.subject
        given = tensors.clone(data)
        try:
            if fill is None:
                output = subject.kernel(given)
            else:
                for earlier in tensors.leaves(self._output):  # the kernel may keep its output's buffer
                    _fill(earlier, fill)
                with _Filling(fill):
                    output = subject.kernel(given)
            subject.device.synchronise()
        except BaseException as error:
            raise CannotProbe(f"a further call raised {type(error).__name__}") from None
        mismatch = self._problem.mismatch(data, output)
        if mismatch is None:
            raise CannotProbe("a further call gave an output of another shape")
        self._probe_seconds = time.process_time() - began
        return mismatch


def _explain(
    result: Result, diagnosis: Diagnosis | None, suspects: list[str], hint: str | None, check_leads: bool
) -> None:
    """Begin a wrong output's message with the best cause that there is.

    A load of poison leads if the output has NaN. Next comes a known mistake that explains the output, and then such a
    load, the `hint` about caching, and the stand-ins' `suspects`. The hint is given only if there is no such load and
    most of the output is wrong, as the answer to other inputs would be.
    """
    loads = result.warnings_with("load-outside")
    likely = likely_causes(suspects, result.message)
    mostly_wrong = not diagnosis or 2 * diagnosis.wrong > diagnosis.rows * diagnosis.columns
    hints = []
    if hint and mostly_wrong and not loads and not result.not_finite:
        hints.append(hint)
    if not diagnosis:
        lines = [*loads, *hints, result.message, *likely]
    elif diagnosis.cause:
        lines = [failure_message(diagnosis, result.message), *likely]
        if result.not_finite:
            lines = [*loads, *lines]
    else:
        lines = [failure_message(diagnosis, result.message, [*loads, *hints, *likely], check_leads)]
    result.diagnosis = diagnosis
    result.message = "\n".join(lines)


def _file_name(text: str) -> str:
    return re.sub(r"[^\w=,#-]", "_", text)[:200]


class _Filling(torch_private.DispatchHook):
    """Makes `torch.empty` and its relatives, called from Python or from C++, return tensors full of one value."""

    def __init__(self, value: float) -> None:
        super().__init__()
        self._value = value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten" and func.overloadpacket.__name__.startswith(("empty", "new_empty")):
            _fill(result, self._value)
        return result


def _fill(tensor: torch.Tensor, value: float) -> None:
    if tensor.is_floating_point() and tensor.element_size() > 1:
        with suppress(RuntimeError):  # the type cannot hold the value, or the elements share their memory
            tensor.data.fill_(value)


def _plain_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().as_subclass(torch.Tensor).to("cpu", copy=True)
