"""The modules `task`, `reference` and `utils`, which a submission may import on the leaderboard.

The functions here have the names and signatures of the leaderboard's. The harness's own verdicts never use them.
"""

import random
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypedDict

import numpy as np
import torch

from harness.problem.check import compare
from harness.problem.mxfp4.formats import dequantise
from harness.problem.mxfp4.inputs import Inputs, generate
from harness.problem.mxfp4.reference import reference

Reference = Callable[[Any], torch.Tensor]


class TestSpec(TypedDict):
    m: int
    n: int
    k: int
    seed: int


def set_seed(seed: int = 42) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def verbose_allclose(
    received: torch.Tensor, expected: torch.Tensor, rtol: float = 1e-5, atol: float = 1e-8, max_print: int = 5
) -> tuple[bool, list[str]]:
    """Return whether the tensors agree, with lines that list the wrong elements or else give the largest error."""
    verdict = compare(received, expected, rtol, atol)
    lines = verdict.message.splitlines()[: max_print + 1]  # a summary, and a line for each listed element
    if not lines:
        lines = [f"Maximum error: {verdict.max_error}"]
    return verdict.ok, lines


def verbose_allequal(received: torch.Tensor, expected: torch.Tensor, max_print: int = 5) -> tuple[bool, list[str]]:
    """Return whether the tensors are equal, with lines that list the elements that are not."""
    ok, lines = verbose_allclose(received, expected, 0, 0, max_print)
    if ok:
        return True, []
    return False, lines


def run_torch_fp4_mm(
    x: torch.Tensor,
    w: torch.Tensor,
    x_scales: torch.Tensor,
    w_scales: torch.Tensor,
    dtype: torch.dtype = torch.bfloat16,
) -> torch.Tensor:
    """Return x times w transposed. The scales are not shuffled, and may have more rows than their matrix."""
    a = dequantise(x, x_scales[: len(x)]).float()
    b = dequantise(w, w_scales[: len(w)]).float()
    return (a @ b.T).to(dtype)


def match_reference(
    data: Any, output: torch.Tensor, reference: Reference, rtol: float = 1e-5, atol: float = 1e-8
) -> tuple[bool, str]:
    """Return whether the output agrees with `reference(data)`, with a message."""
    ok, lines = verbose_allclose(output, reference(data), rtol, atol)
    return ok, " ".join(lines)


def make_match_reference(reference: Reference, **tolerances: float) -> Callable[[Any, Any], tuple[bool, str]]:
    """Return a `check_implementation` function for this reference and these tolerances."""
    return lambda data, output: match_reference(data, output, reference, **tolerances)


def modules(device: torch.device, rtol: float, atol: float) -> list[ModuleType]:
    """Return the three modules, with inputs made on `device` and a check with this tolerance."""
    return [
        _module("task", input_t=Inputs, output_t=torch.Tensor, TestSpec=TestSpec),
        _module(
            "reference",
            SCALE_GROUP_SIZE=32,
            generate_input=lambda m, n, k, seed: generate(m, n, k, seed, device),
            ref_kernel=reference,
            run_torch_fp4_mm=run_torch_fp4_mm,
            check_implementation=make_match_reference(reference, rtol=rtol, atol=atol),
        ),
        _module(
            "utils",
            set_seed=set_seed,
            get_device=lambda use_cuda=True: device if use_cuda else torch.device("cpu"),
            verbose_allclose=verbose_allclose,
            verbose_allequal=verbose_allequal,
            match_reference=match_reference,
            make_match_reference=make_match_reference,
        ),
    ]


def _module(name: str, **members: object) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module
