"""amd-mxfp4-mm as the worker sees it."""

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
from harness.problem.mxfp4.reference import multiply, reference
from harness.problem.mxfp4.spec import Mxfp4Spec, dimensions
from harness.problem.mxfp4.why.explainer import Mxfp4Explainer
from harness.problem.replayed import Replayed

_LAY_OUT, _MULTIPLY = Replayed(lay_out), Replayed(multiply)


@dataclass(frozen=True)
class Mxfp4Problem:
    device: torch.device
    rtol: float
    atol: float

    remembered = "A"
    inputs_known = True

    def size(self, case: Case) -> float:
        return Mxfp4Spec().flops(case)

    def generate(self, case: Case) -> Inputs:
        seed, values = cast(int, case["seed"]), cast(str | None, case.get("values"))
        return generate(*dimensions(case), seed, self.device, values, _LAY_OUT)

    def vary(self, data: Inputs, case: Case, seed: int, whole: bool) -> Inputs:
        a = data[0]
        generator = torch.Generator(device=self.device).manual_seed(seed)
        new = torch.randn(a.shape, dtype=a.dtype, device=self.device, generator=generator)
        if "values" in case:  # B's hard values need an A of their kind
            new = self.generate({**case, "seed": seed})[0]
        return new, *data[1:]

    def checker(self, data: Inputs) -> Check:
        return partial(compare, expected=reference(data, _MULTIPLY), rtol=self.rtol, atol=self.atol)

    def expected(self, data: Inputs) -> torch.Tensor:
        return reference(data)

    def mismatch(self, data: Inputs, output: Any) -> Mismatch | None:
        if not isinstance(output, torch.Tensor) or output.shape != (len(data[0]), len(data[1])):
            return None
        return Mismatch.of(output, reference(data), self.rtol, self.atol)

    def explainer(self) -> Explainer | None:
        return Mxfp4Explainer()

    def writes(self, data: Inputs) -> set[int]:
        return set()

    def yardsticks(self) -> dict[str, Kernel]:
        from harness.problem.mxfp4 import kernels  # only a GPU has yardsticks, and only they need Triton

        return {
            "launch": lambda data: kernels.launch_nothing(),
            "read": lambda data: kernels.read_once(data[2]),
            "library": lambda data: data[0] @ data[1].T,
        }
