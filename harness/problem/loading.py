"""Load a problem in the worker: the built-in one, or one from a folder."""

import sys
from pathlib import Path

import torch

from harness.model.records import Protocol
from harness.problem import tensors
from harness.problem.folder.problem import FolderProblem
from harness.problem.folder.task import Task
from harness.problem.interface import Problem
from harness.problem.mxfp4 import supplied
from harness.problem.mxfp4.problem import Mxfp4Problem
from harness.problem.mxfp4.reference import reference
from harness.problem.mxfp4.selftest import comparisons as selftest
from harness.problem.shared_inputs import SharedInputs

__all__ = ["built_in_problem", "folder_problem", "selftest", "warm_up"]


def built_in_problem(device: torch.device, protocol: Protocol, shared: SharedInputs | None = None) -> Problem:
    """Return the MXFP4 GEMM, and make the modules importable that lie beside a submission on the leaderboard."""
    rtol = protocol.rtol or 0.0
    atol = protocol.atol or 0.0
    for module in supplied.modules(device, rtol, atol):
        sys.modules[module.__name__] = module
    return Mxfp4Problem(device, rtol, atol, shared)


def folder_problem(folder: Path, stage: Path, submission: bytes) -> Problem:
    """Return the problem in `folder`. Its files and the submission are written to `stage`, and imported from there."""
    return FolderProblem(Task(folder), stage, submission)


def warm_up(device: torch.device) -> None:
    """Load the kernels that the built-in problem's inputs and check need, while the job is still unknown."""
    problem = Mxfp4Problem(device, 0.0, 0.0)
    data = problem.generate({"m": 16, "n": 2048, "k": 512, "seed": 0})
    output = reference(data)
    for right_or_wrong in (output, torch.zeros_like(output)):
        check = problem.checker(data)
        check(right_or_wrong)
    tensors.changed(data, tensors.clone(data))
    tensors.spoil(output, data)
