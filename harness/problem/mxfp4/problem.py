"""Run amd-mxfp4-mm in the worker."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch

from harness.diagnosis.diagnose import Explainer
from harness.diagnosis.mismatch import Mismatch
from harness.model.records import Case
from harness.problem.check import compare
from harness.problem.interface import Check, Kernel
from harness.problem.mxfp4.inputs import Inputs, generate, lay_out
from harness.problem.mxfp4.random_values import random_normal
from harness.problem.mxfp4.reference import multiply, reference
from harness.problem.mxfp4.spec import Mxfp4Spec, dimensions
from harness.problem.mxfp4.why.explainer import Mxfp4Explainer
from harness.problem.replayed import Replayed
from harness.problem.shared_inputs import SharedInputs

_LAY_OUT = Replayed(lay_out)
_multiply_quickly = partial(multiply, try_integers=True)
_MULTIPLY = Replayed(_multiply_quickly)


@dataclass(frozen=True)
class Mxfp4Problem:
    """The built-in `Problem`. `Problem` says what each method returns."""

    device: torch.device
    rtol: float
    atol: float
    shared: SharedInputs | None = None

    remembered = "A"
    inputs_known = True
    unread_inputs = (1, 3)  # B and B_shuffle
    inputs_independent = True
    output_on_gpu = True

    def size(self, case: Case) -> float:
        return Mxfp4Spec().flops(case)

    def generate(self, case: Case) -> Inputs:
        m, n, k = dimensions(case)
        seed = cast(int, case["seed"])
        values = cast(str | None, case.get("values"))
        make = partial(generate, m, n, k, seed, self.device, values, _LAY_OUT)
        if self.shared is None:
            return make()
        return cast(Inputs, self.shared.get(f"{m} {n} {k} {seed} {values}", make))

    def vary(self, data: Inputs, case: Case, seed: int, whole: bool) -> Inputs:
        a = data[0]
        if "values" in case:  # The hard values in B need an A of the same kind.
            new_a = self.generate({**case, "seed": seed})[0]
        else:
            generator = torch.Generator(device=self.device).manual_seed(seed)
            new_a = random_normal(len(a), a.shape[1], self.device, generator)
        return new_a, *data[1:]

    def checker(self, data: Inputs) -> Check:
        return partial(compare, expected=reference(data, _MULTIPLY), rtol=self.rtol, atol=self.atol)

    def expected(self, data: Inputs) -> torch.Tensor:
        return reference(data, _multiply_quickly)

    def mismatch(self, data: Inputs, output: Any) -> Mismatch | None:
        a, b, *_ = data
        if not isinstance(output, torch.Tensor) or output.shape != (len(a), len(b)):
            return None
        return Mismatch.of(output, self.expected(data), self.rtol, self.atol)

    def explainer(self) -> Explainer | None:
        return Mxfp4Explainer()

    def writes(self, data: Inputs) -> set[int]:
        return set()

    def yardsticks(self) -> dict[str, Kernel]:
        from harness.problem.mxfp4 import kernels  # Only a GPU has yardsticks, and only they need Triton.

        return {
            "launch": lambda data: kernels.launch_nothing(),
            "read": lambda data: kernels.read_once(data[2]),
            "library": lambda data: data[0] @ data[1].T,
        }
