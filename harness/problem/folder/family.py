"""Find which family's evaluator a problem folder has, and so by which rules it is timed."""

import hashlib
from pathlib import PurePath
from typing import NamedTuple

from harness.model.rules import RulesName
from harness.problem.folder.task import Task

_DIGEST_LENGTH = 12


class _Evaluator(NamedTuple):
    place: str  # where it lies in a checkout, as a glob
    digests: list[str]  # of the versions that the rules describe


_EVALUATORS: dict[RulesName, _Evaluator] = {
    "amd": _Evaluator("amd/eval.py", ["5061c94a8ec9"]),
    "amd_202602": _Evaluator("amd_202602/eval.py", ["cc8103596e5b", "7ab1a4d377df"]),
    "bioml": _Evaluator("bioml/*/eval.py", ["a387f0104bed"]),
    "helion": _Evaluator("helion/eval.py", ["cb5aafe69dd3"]),
    "linalg_cholesky": _Evaluator("linalg/cholesky_py/eval.py", ["6c2020713b40"]),
    "linalg": _Evaluator("linalg/*/eval.py", ["c7f2140dc6e0", "9b1fa16acafc"]),
    "nvidia": _Evaluator("nvidia/eval.py", ["6d6823200d0c"]),
    "nvidia_batch": _Evaluator("nvidia/eval_better_bench.py", ["2f384f6c8d1a"]),
    "nvidia_group": _Evaluator("nvidia/eval_better_bench_grouped_gemm.py", ["876fcaeb89ad"]),
    "pmpp": _Evaluator("pmpp/eval.py", ["f4d574f35d2b"]),
    "pmpp_v2": _Evaluator("pmpp_v2/eval.py", ["1343ffc38fa8"]),
}


class Family(NamedTuple):
    rules: RulesName
    changed: bool  # The evaluator lies in that family's place, but is not a version that the rules describe.


def find_family(task: Task) -> Family | None:
    """Return the family of the task's evaluator, or None if it is unknown.

    An evaluator is recognised by its text, wherever it lies. Failing that, it is recognised by its place.
    """
    if not task.has_evaluator:
        return None
    main = task.document.config.main
    without_whitespace = b"".join(task.files[main].split())
    digest = hashlib.sha256(without_whitespace).hexdigest()[:_DIGEST_LENGTH]
    for name, evaluator in _EVALUATORS.items():
        if digest in evaluator.digests:
            return Family(name, changed=False)
    place = PurePath(task.source_of(main).resolve())
    for name, evaluator in _EVALUATORS.items():
        if place.match(evaluator.place):
            return Family(name, changed=True)
    return None
