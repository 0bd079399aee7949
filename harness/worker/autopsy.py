"""After a wrong output: find out why, and save the case for the user."""

import re
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.diagnosis.diagnose import diagnose, in_words
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.probing import CannotProbe
from harness.model.findings import Diagnosis
from harness.model.records import Result, shape_label
from harness.portable import emulation, observe
from harness.portable.dynamo import DispatchHook
from harness.portable.emulation import findings
from harness.problem import tensors
from harness.worker.invocation import Invocation
from harness.worker.results import likely_causes

BUDGET_SECONDS = 4.0  # of CPU time, so that a busy machine gives the same diagnosis
MAX_ELEMENTS = 2**24
NO_TIME = "further calls would take too long here: try a smaller --shape"


class Autopsy:
    """Nothing here changes the verdict, or what is recorded of the call that failed."""

    def __init__(self, invocation: Invocation, output: Any, wall_seconds: float) -> None:
        self._invocation = invocation
        self._problem = invocation.subject.problem
        self._output = output
        self._began = time.process_time()
        self._deadline = time.monotonic() + wall_seconds
        self._probe_seconds = invocation.call_seconds

    def diagnosis(self, probing: bool) -> Diagnosis | None:
        """None for an output that cannot be set against the reference element by element."""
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
            emulation.take()

    def dump(self, folder: Path, result: Result) -> None:
        data = self._invocation.pristine
        names = [re.sub(r"[^\w=,#-]", "_", name)[:200] for name in (result.variant, shape_label(result.case))]
        path = folder / names[0] / f"{names[1]}.pt"
        try:
            with observe.aside(), findings.trial():
                saved = {"inputs": data, "output": self._output, "expected": self._problem.expected(data)}
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.save({"case": result.case, **pytree.tree_map_only(torch.Tensor, _plain_copy, saved)}, path)
        except Exception as error:
            result.warn(f"--dump could not save the case: {error}", "other")

    def _probe(self, data: Any, fill: float | None = None) -> Mismatch:
        began = time.process_time()
        if began - self._began + self._probe_seconds > BUDGET_SECONDS or time.monotonic() > self._deadline:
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


def explain(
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
    hints = [hint] if hint and mostly_wrong and not loads and not result.not_finite else []
    if not diagnosis:
        lines = [*loads, *hints, result.message, *likely]
    elif diagnosis.cause:
        lines = [*(loads if result.not_finite else []), in_words(diagnosis, result.message), *likely]
    else:
        lines = [in_words(diagnosis, result.message, [*loads, *hints, *likely], check_leads)]
    result.diagnosis, result.message = diagnosis, "\n".join(lines)


class _Filling(DispatchHook):
    """`torch.empty` and its kin, from Python or from C++, give tensors full of one value."""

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
