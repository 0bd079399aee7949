"""Run a job's cases on its variant, and report a result for each, whatever happens."""

import bdb
import pdb
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import torch
from msgspec.structs import replace

from harness.model.diagnostics import Code, code_of, names_import_error
from harness.model.messages import Began, Event, Finished, Start
from harness.model.records import Case, Result, Status, reseeded
from harness.model.rules import RULES
from harness.model.targets import ANY_TARGET, GFX950, runs_on
from harness.model.tasks import CaseTask, Check, Inspect
from harness.model.variant import Variant
from harness.portable import aiter, emulation, missing_software
from harness.portable.aiter import gemm_log
from harness.portable.observe import KernelFault
from harness.portable.triton_adapt import autotuning
from harness.problem import tensors
from harness.problem.interface import Problem, ProblemFault
from harness.worker.case.autopsy import examine
from harness.worker.case.invocation import Subject, Wrong
from harness.worker.case.results import ResultMaker, Seen
from harness.worker.case.runner import CaseOutcome, CaseRunner
from harness.worker.device.context import DeviceContext
from harness.worker.device.health import HealthCheck
from harness.worker.footprint import Footprint, names_in_sources, still_running
from harness.worker.guards import Violation
from harness.worker.loading import causes_of, describe_exception, files_of, load_kernel, shape_refusal
from harness.worker.preparation import Prepared, prepare
from harness.worker.process.file_access import PythonReads
from harness.worker.process.isolation import Isolation

MAX_CANDIDATES = 256  # for one worker, as what each candidate has loaded may never be freed
FIRST_RANKED_CALLS = 3


class VariantJob:
    def __init__(self, start: Start, variant: Variant, context: DeviceContext, send: Callable[[Event], None]) -> None:
        self._start = start
        self._job = start.job
        self._variant = variant
        self._context = context
        self._send = send
        self._reads = PythonReads() if variant.tree or start.job.task.records_reads else None
        self._isolation = Isolation(variant.tree, self._reads) if variant.tree and self._reads else None
        self._footprint: Footprint | None = None
        self._failed_files: list[str] = []  # an exception passed through them, so they may have left no module

    def run(self, next_job: Callable[[], Start]) -> None:
        """Do the job. If it is a candidate of tuning, go on with further candidates from `next_job`."""
        target = self._variant.target
        # Asking for the architecture starts the runtime, which on ROCm has to wait for the variant's import.
        if target not in (GFX950, ANY_TARGET) and not runs_on(target, self._context.arch):
            message = f"it is written for {target}, and this device is {self._context.arch}"
            self._report_all("unsupported", message, "wrong-target")
            return
        try:
            prepared = prepare(self._job, self._variant, self._context, self._isolation, self._start.threads)
        except ProblemFault as fault:
            self._report_all("unsupported", str(fault), "problem-fault")
            return
        Seen.take()  # what the preparation did is not the variant's doing
        if self._job.candidate:
            self._run_candidates(prepared, next_job)
        else:
            self._run_cases(prepared)

    @property
    def _check_options(self) -> Check:
        """The options that only a check has. Other tasks get the defaults."""
        return self._job.task if isinstance(self._job.task, Check) else Check()

    def _run_cases(self, prepared: Prepared) -> None:
        self._footprint = Footprint(self._variant, prepared.builds, self._reads)
        try:
            kernel = load_kernel(self._variant)
        except BaseException as error:
            self._report_failed_import(error)
            return
        maker = self._result_maker()
        subject = prepared.subject(kernel, self._job)
        health = self._context.health_check(self._start.neighbours)
        worth_precompiling = True
        for case in self._job.cases:
            self._send(Began())
            result, can_go_on = self._run_case(subject, health, maker, case)
            self._report(result)
            if not can_go_on:
                return
            if result.status != "pass" or result.fidelity == "emulated":
                worth_precompiling = False
        if worth_precompiling:
            for case in self._check_options.precompile:
                with suppress(Exception):  # the worker that times this case will report it
                    kernel(prepared.problem.generate(case))

    def _run_candidates(self, prepared: Prepared, next_job: Callable[[], Start]) -> None:
        self._send(Began())
        for number in range(MAX_CANDIDATES):
            if number > 0:
                self._start = next_job()
                self._job = self._start.job
            if not self._run_candidate(prepared, is_first=number == 0):
                return

    def _run_candidate(self, prepared: Prepared, is_first: bool) -> bool:
        """Run the present job's candidate, and return whether this worker can take another."""
        job = self._job
        assert job.candidate
        try:
            kernel = load_kernel(replace(self._variant, source=job.candidate.source))
        except BaseException as error:
            # A later candidate may have failed because of the earlier ones. Without a result, it gets a new worker.
            if is_first:
                self._report_failed_import(error)
            return False
        self._send(Began())
        health = self._context.health_check(self._start.neighbours)
        (case,) = job.cases
        result, can_go_on = self._run_case(prepared.subject(kernel, job), health, self._result_maker(), case)
        self._report(result)
        if not can_go_on or still_running():
            return False
        if self._context.platform.is_gpu and job.task.shares_gpu:
            torch.cuda.empty_cache()  # leaves the memory to the worker that times
        return True

    def _run_case(self, subject: Subject, health: HealthCheck, maker: ResultMaker, case: Case) -> tuple[Result, bool]:
        """Take the task's steps. Return the result, and whether this worker is fit for another case."""
        job = self._job
        assert isinstance(job.task, CaseTask)
        outcome = CaseOutcome()
        began = time.monotonic()
        try:
            with nullcontext() if self._context.platform.is_gpu else emulation.repeats_remembered():
                job.task.run(CaseRunner(subject, job, health, case, outcome))
        except Wrong as failure:
            suspects = maker.suspects()
            result = maker.result(case, "fail", str(failure), outcome, failure.code)
            dump_folder = self._check_options.dump_folder
            examine(result, failure, job, suspects, began, Path(dump_folder) if dump_folder else None)
            return result, self._context.survived(failure)
        except KernelFault as failure:
            return maker.result(case, "fail", str(failure), outcome, failure.code), True
        except ProblemFault as fault:
            result = maker.result(case, "unsupported", str(fault), outcome, "problem-fault")
            return result, self._context.survived(fault.__cause__ or fault)
        except Violation as failure:
            evaluator_passes = not job.is_ranked or self._evaluator_passes_ranked_calls(subject, case)
            result = maker.result(case, "fail", str(failure), outcome, failure.code)
            if evaluator_passes and result.status == "fail":
                result.official_status = "pass"
            return result, self._context.survived(failure)
        except BaseException as error:
            return self._result_of_exception(error, subject, maker, case, outcome)
        return maker.result(case, "pass", "", outcome), True

    def _result_of_exception(
        self, error: BaseException, subject: Subject, maker: ResultMaker, case: Case, outcome: CaseOutcome
    ) -> tuple[Result, bool]:
        is_optional = case in self._check_options.may_refuse
        if (is_optional or self._job.is_sweep) and (reason := shape_refusal(error, self._variant)):
            code: Code = "shape-refused" if is_optional else "shape-unsupported"
            return maker.result(case, "unsupported", reason, outcome, code), True
        message = self._describe(error)
        survived = self._context.survived(error)
        if survived and (fault := _fault_of_reference(subject.problem, outcome)):
            return maker.result(case, "unsupported", str(fault), outcome, "problem-fault"), self._context.survived(
                fault
            )
        result = maker.result(case, "error", message, outcome, code_of(error, "exception"))
        result.import_error = _is_import_error(error)
        return result, survived

    def _evaluator_passes_ranked_calls(self, subject: Subject, case: Case) -> bool:
        """Give the evaluator's verdict on a variant that a guard stopped: a few ranked calls, with only its check."""
        seed_step = RULES[self._job.protocol.rules].seed_step or 0
        try:
            for step in range(1, FIRST_RANKED_CALLS + 1):
                data = subject.problem.generate(reseeded(case, step * seed_step))
                pristine = tensors.clone(data)
                subject.device.synchronise()
                output = subject.kernel(data)
                subject.device.synchronise()
                if not subject.problem.checker(pristine)(output).ok:
                    return False
        except Exception:
            return False
        return True

    def _describe(self, error: BaseException) -> str:
        """Return the message for a variant's exception, and open the debugger on it if that was asked for.

        Where this machine lacks the software that failed, that is noted, and the result then says so instead.
        """
        self._failed_files += files_of(error)
        missing_software.excuse(error, self._context.backend)
        if self._variant.target == ANY_TARGET:
            missing_software.excuse_on_other_boards(error)
        if isinstance(error, bdb.BdbQuit):
            if self._job.has_debugger:
                return "the debugger was quit"
            return "breakpoint() needs the terminal: use `harness test --pdb`"
        message = describe_exception(error, self._variant)
        if self._job.has_debugger:
            print(message)
            pdb.post_mortem(error.__traceback__)
        return message

    def _result_maker(self) -> ResultMaker:
        is_inspection = isinstance(self._job.task, Inspect)
        return ResultMaker(self._variant.name, self._job.set, Seen.take(), rejection_fails=is_inspection)

    def _report_failed_import(self, error: BaseException) -> None:
        message = f"import failed: {self._describe(error)}"
        self._report_all("error", message, code_of(error, "import-failed"), import_error=_is_import_error(error))

    def _report_all(self, status: Status, message: str, code: Code, import_error: bool = False) -> None:
        """Give every case the same result, without running any."""
        maker = self._result_maker()
        for case in self._job.cases:
            result = maker.result(case, status, message, CaseOutcome(), code)
            result.import_error = import_error
            self._report(result)

    def _report(self, result: Result) -> None:
        result.autotuned = {kernel: list(found) for kernel, found in autotuning.fitting.items() if len(found) > 1}
        if self._isolation:
            result.strays = self._isolation.strays()
        finished = Finished(result, replaced=aiter.replaced_files(result.calls), gemms=gemm_log.take())
        if self._footprint:
            finished.imported = self._footprint.imported(self._failed_files)
            rivals = self._check_options.rivals
            if rivals and result.status == "pass" and result.case is self._job.cases[-1]:
                finished.state = self._footprint.state(names_in_sources([self._variant, *rivals]))
        self._send(finished)


def _is_import_error(error: BaseException) -> bool:
    return any(isinstance(link, ImportError) or names_import_error(str(link)) for link in causes_of(error))


def _fault_of_reference(problem: Problem, outcome: CaseOutcome) -> ProblemFault | None:
    """Return the fault if the problem's own reference cannot run this case either, as on too old a GPU."""
    if not outcome.invocation:
        return None
    try:
        problem.writes(outcome.invocation.pristine)  # runs a folder's reference
    except ProblemFault as fault:
        return fault
    return None
