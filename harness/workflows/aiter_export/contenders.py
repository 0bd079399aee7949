"""Find the results that aiter's tables could hold, and see which kernel or configuration each of them gave aiter."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from harness.analysis.winners import best_first, doubtful_variants, ranking_cost
from harness.config.tunable import require_tunable
from harness.model.aiter_tables import A4W4, TRITON_OPERATORS, Gemm, GemmShape
from harness.model.jobs import Job
from harness.model.messages import Finished
from harness.model.records import Result, Run, shape_of
from harness.model.tasks import LogGemms
from harness.workflows.measurer import Measurer
from harness.workflows.sources import find_variant

OWN_KERNELS = "calls none of aiter's GEMMs, and aiter cannot load a variant's own kernels"


@dataclass(frozen=True, eq=False)
class Contender:
    """A result that passed, with its one call of an aiter GEMM."""

    result: Result
    gemm: Gemm


@dataclass(frozen=True)
class LeftOut:
    """A result that is not exported. The reason completes a sentence that begins with the variant's name."""

    result: Result
    reason: str


def find_contenders(
    measurer: Measurer, runs: Sequence[Run], by_estimate: bool
) -> tuple[list[list[Contender]], list[LeftOut]]:
    """Return the contenders for each operator and shape, the best first, and the results that cannot be exported.

    Each result's source is called again, with the parameters that it had. Its kernels are compiled, and not run.
    """
    left_out = []
    jobs = []
    results_by_job = []
    for run in runs:
        doubtful = doubtful_variants(run)
        by_variant: dict[str, list[Result]] = {}
        for result in run.results:
            if result.set != "benchmark" or result.skipped or "values" in result.case:
                continue
            if reason := _why_not_eligible(result, result.variant in doubtful, by_estimate):
                left_out.append(LeftOut(result, reason))
            else:
                by_variant.setdefault(result.variant, []).append(result)
        for results in by_variant.values():
            if job := _replay_job(measurer, run, results):
                jobs.append(job)
                results_by_job.append({shape_of(result.case): result for result in results})
            else:
                left_out += [LeftOut(result, "has changed, and its old source is not kept") for result in results]

    replays = {(index, shape_of(finished.result.case)): finished for index, finished in measurer.finished(jobs)}
    groups: dict[tuple[str, GemmShape], list[Contender]] = {}
    for index, by_shape in enumerate(results_by_job):
        for shape, result in by_shape.items():
            replay = replays[index, shape]
            if reason := _why_not_loadable(result, replay):
                left_out.append(LeftOut(result, reason))
            else:
                gemm = replace(replay.gemms[0], shape=GemmShape.of(result.case))  # It may have had spare rows.
                groups.setdefault((gemm.operator, gemm.shape), []).append(Contender(result, gemm))
    return [best_first(group, lambda each: each.result, by_estimate) for group in groups.values()], left_out


def _why_not_eligible(result: Result, is_doubtful: bool, by_estimate: bool) -> str | None:
    """Return why a result cannot be exported, as far as the run itself shows that."""
    if is_doubtful:
        return "failed or was unverified on at least one case, so its times cannot be trusted"
    if result.status != "pass":
        return f"was {result.status}"
    if result.stand_in:
        return "ran our stand-in, and not aiter's kernel"
    if result.launches and not _names_a_gemm_of_aiter(result):
        return OWN_KERNELS
    if not ranking_cost(result, by_estimate):
        return "has no estimate" if by_estimate else "has no time"
    return None


def _names_a_gemm_of_aiter(result: Result) -> bool:
    """Return whether a call or a launch has the name of one of aiter's GEMMs. If none has, no replay is needed."""
    names = [*result.calls, *(launch.name for launch in result.launches)]
    return any(operator in name for operator in (A4W4, *TRITON_OPERATORS) for name in names)


def _replay_job(measurer: Measurer, run: Run, results: list[Result]) -> Job | None:
    """Return the job that calls one variant as it ran in these results, or None if its source cannot be found."""
    variant = find_variant(measurer.workspace, run, results[0].variant)
    if not variant:
        return None
    if any(result.params for result in results):
        source = require_tunable(variant).source((result.case, result.params) for result in results)
        variant = replace(variant, source=source)
    return measurer.job(LogGemms(), variant, "benchmark", [result.case for result in results])


def _why_not_loadable(result: Result, replay: Finished) -> str | None:
    """Return why no entry of a table can make aiter do what the variant did."""
    if replay.result.status != "pass":
        return f"could not be called again: {first_line(replay.result)}"
    if not replay.gemms:
        return OWN_KERNELS
    if len(replay.gemms) > 1:
        return "calls several of aiter's GEMMs for one shape"
    (gemm,) = replay.gemms
    if gemm.operator not in (A4W4, *TRITON_OPERATORS):
        return f"calls {gemm.operator}, which no tuning table can select"
    m, n, k = GemmShape.of(result.case)
    if (gemm.shape.n, gemm.shape.k) != (n, k) or gemm.shape.m < m:
        return "pads or cuts its operands, so aiter sees a different shape than it would in a server"
    counted = {(launch.name, launch.grid) for launch in result.launches}
    replayed = {(launch.name, launch.grid) for launch in replay.result.launches if launch.kind != "library"}
    if counted and not replayed <= counted:
        return "now launches different kernels than in the run, so benchmark it again"
    return None


def first_line(result: Result) -> str:
    return result.message.partition("\n")[0]
