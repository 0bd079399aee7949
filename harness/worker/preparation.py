"""Put in place all that a variant may use, before it is imported."""

from dataclasses import dataclass
from pathlib import Path

from harness.config.variants import has_built_in_source
from harness.model.jobs import Job
from harness.model.tasks import Alternate, Check, CheckAutotuned, CheckTables, Inspect, LogGemms, Profile
from harness.model.variant import Variant
from harness.portable import emulation, install
from harness.portable.aiter import gemm_log
from harness.portable.triton_adapt import autotuning
from harness.problem.interface import Kernel, Problem
from harness.problem.loading import built_in_problem, folder_problem
from harness.worker import aiter_tables
from harness.worker.case.invocation import Subject
from harness.worker.device.context import DeviceContext
from harness.worker.fenced import Fenced, unobserved
from harness.worker.guards.tampering import Seal
from harness.worker.process import build_folder
from harness.worker.process.import_paths import add_import_paths
from harness.worker.process.isolation import Isolation
from harness.worker.process.memory import cap_memory, keep_freed_memory


@dataclass(frozen=True)
class Prepared:
    """What a worker has ready for its variant."""

    context: DeviceContext
    builds: Path  # the variant's own build folder
    problem: Problem
    seal: Seal

    def subject(self, kernel: Kernel, job: Job) -> Subject:
        """Return an imported variant with all that judges it. This starts the GPU runtime, if nothing has yet."""
        guards_off = frozenset(job.protocol.guards_off)
        dumps_inputs = isinstance(job.task, Check) and job.task.dump_folder is not None
        return Subject(kernel, self.problem, self.context.device, self.seal, guards_off, dumps_inputs)


def prepare(
    job: Job, variant: Variant, context: DeviceContext, isolation: Isolation | None = None, threads: int | None = None
) -> Prepared:
    """Give the variant its folders, whatever stands in for a gfx950 here, and the problem. Raises ProblemFault."""
    builds = build_folder.claim(variant, context.backend)
    _install_stand_ins(job, variant, context, builds)
    add_import_paths(job.import_paths, variant)
    if isolation:
        isolation.enter()
    if not context.platform.is_gpu:
        keep_freed_memory()
    if not job.problem:
        problem = built_in_problem(context.torch_device, job.protocol, context.shared_inputs)
        seal = Seal()
        if context.shared_inputs:
            runs_only_our_code = has_built_in_source(variant) and not isinstance(job.task, Alternate)
            context.shared_inputs.may_add = lambda: runs_only_our_code and not seal.broken()
        return Prepared(context, builds, problem, seal)
    if not context.platform.is_gpu:
        cap_memory(threads)
    with unobserved():
        problem = folder_problem(Path(job.problem), builds / "problem", variant.source)
    seal = Seal()
    return Prepared(context, builds, Fenced(problem, seal), seal)


def _install_stand_ins(job: Job, variant: Variant, context: DeviceContext, builds: Path) -> None:
    task = job.task
    aiter_source = Path(job.aiter_source) if job.aiter_source else None
    install.install(context.backend, builds, variant.target, aiter_source)
    autotuning.choose(task.choice if isinstance(task, CheckAutotuned) else {})
    if isinstance(task, LogGemms | CheckTables):
        gemm_log.start()
    if isinstance(task, CheckTables):
        aiter_tables.install(Path(task.folder))
    if context.platform.is_gpu:
        return
    if isinstance(task, Inspect):
        emulation.watch(execute=False, isa=task.keep_isa, lines=False)
    else:
        emulation.watch(execute=True, isa=False, lines=isinstance(task, Profile))
