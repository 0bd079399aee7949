"""Give files to a checkout of aiter, and check what its own wrappers then launch and compute, in the emulator."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.errors import NoVerdict
from harness.model.aiter_tables import A4W4, Gemm, GemmShape
from harness.model.messages import Finished, Refused, Surveyed
from harness.model.records import Case
from harness.model.tasks import CheckTables, SurveyAiter
from harness.model.variant import Variant
from harness.paths import cache_root
from harness.store.files import write_whole
from harness.workflows.aiter_export.contenders import first_line
from harness.workflows.forecast import make_room
from harness.workflows.measurer import Measurer

_SOURCE = "from harness.worker.aiter_tables import through_aiter\n\ncustom_kernel = through_aiter({!r})\n"


def survey(measurer: Measurer, gemms: Sequence[Gemm]) -> Surveyed:
    """Ask the checkout where it would look these GEMMs up."""
    files = sorted({(gemm.operator, gemm.shape.n, gemm.shape.k) for gemm in gemms if gemm.operator != A4W4})
    task = SurveyAiter(files=files, kernels=any(gemm.operator == A4W4 for gemm in gemms))
    outcomes = [outcome for _, outcome in measurer.runner.run([measurer.job(task, None, "test", [])]) if outcome]
    for outcome in outcomes:
        if isinstance(outcome, Surveyed):
            return outcome
    causes = [outcome.message for outcome in outcomes if isinstance(outcome, Refused)]
    raise NoVerdict(f"Nothing can be exported for aiter {measurer.environment.aiter}: {' '.join(causes)}")


def check(measurer: Measurer, files: dict[str, bytes], expected: Sequence[Gemm]) -> list[str | None]:
    """Run each GEMM's shape through its operator, with these files in aiter. Return each one's fault, or None."""
    cases: dict[tuple[str, int, int], list[Case]] = {}  # One worker takes the shapes of one operator, n and k.
    for gemm in expected:
        m, n, k = gemm.shape
        cases.setdefault((gemm.operator, n, k), []).append(measurer.workspace.spec.seeded({"m": m, "n": n, "k": k}))
    make_room(measurer.workspace, measurer.runner, [case for group in cases.values() for case in group])
    operators = [operator for operator, _, _ in cases]

    with tempfile.TemporaryDirectory() as folder:
        for path, content in files.items():
            write_whole(Path(folder, path), content)
        task = CheckTables(folder=folder)
        jobs = [measurer.job(task, _caller(key[0]), "test", group) for key, group in cases.items()]
        outcomes = {(operators[index], GemmShape.of(each.result.case)): each for index, each in measurer.finished(jobs)}
    return [_fault(outcomes[gemm.operator, gemm.shape], gemm) for gemm in expected]


def _caller(operator: str) -> Variant:
    """Return a variant that only calls the operator. It has no file, but needs a path."""
    path = cache_root() / "through-aiter" / f"{operator}.py"
    return Variant(name=operator, path=str(path), source=_SOURCE.format(operator).encode())


def _fault(finished: Finished, expected: Gemm) -> str | None:
    """Return what is wrong. A load outside a tensor counts too, since it can end a server."""
    result = finished.result
    if result.status != "pass":
        return first_line(result)
    if result.findings:
        return next(iter(result.findings)).partition("\n")[0]
    if result.stand_in:
        return "our stand-in ran, and not aiter's kernel"
    if finished.gemms != [expected]:
        return f"aiter did not take the entry, and launched {[gemm.setting for gemm in finished.gemms]}"
    return None
