"""Run a job's cases on its variant, and make a result of whatever happens."""

import bdb
import pdb
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from msgspec.structs import replace

from harness.model.diagnostics import Code, code_of
from harness.model.messages import Began, Event, Finished, Job
from harness.model.records import ANY_TARGET, Case, Result, Status, shape_label
from harness.model.rules import RULES
from harness.model.targets import GFX950, runs_on
from harness.model.variant import Variant
from harness.portable import aiter, emulation, install, missing_software
from harness.portable.observe import KernelFault
from harness.portable.triton_adapt import autotuning
from harness.problem.interface import Problem, ProblemFault
from harness.problem.loading import built_in_problem, folder_problem
from harness.worker.autopsy import Autopsy, explain
from harness.worker.board_runner import runner_for
from harness.worker.case_runner import CaseOutcome, CaseRunner
from harness.worker.device.context import DeviceContext
from harness.worker.device.health import HealthCheck
from harness.worker.fenced import Fenced, unobserved
from harness.worker.footprint import Footprint, spelled, still_running
from harness.worker.guards import Violation
from harness.worker.guards.tampering import Seal
from harness.worker.invocation import Subject, Wrong
from harness.worker.loading import describe_exception, files_of, load_kernel, refusal
from harness.worker.process import build_folder
from harness.worker.process.file_access import PythonReads
from harness.worker.process.isolation import Isolation
from harness.worker.process.memory import cap_memory
from harness.worker.results import ResultMaker, Seen
from harness.worker.timing import profiling

MAX_CANDIDATES = 256  # for one worker, as what each has loaded may never be freed


class VariantJob:
    def __init__(self, job: Job, variant: Variant, context: DeviceContext, send: Callable[[Event], None]) -> None:
        self._job = job
        self._variant = variant
        self._context = context
        self._send = send
        # Recording costs a little host time, so a worker that only times one variant of `bench` does without.
        self._reads = PythonReads() if variant.tree or job.task in ("check", "alternate") else None
        self._isolation = Isolation(variant.tree, self._reads) if variant.tree and self._reads else None
        self._footprint: Footprint | None = None
        self._broken: list[str] = []  # files that an exception passed through, which may have left no module
        ranked_set = (job.set, job.protocol.mode) == ("benchmark", "leaderboard")
        self._ranked = ranked_set and job.task in ("check", "time", "alternate")

    def run(self, next_job: Callable[[], Job]) -> None:
        job, context, target = self._job, self._context, self._variant.target
        # Asking for the architecture starts the runtime, which on ROCm has to wait for the variant's import.
        if target not in (GFX950, ANY_TARGET) and not runs_on(target, context.arch):
            self._refuse_all(
                "unsupported", f"it is written for {target}, and this device is {context.arch}", "wrong-target"
            )
            return
        try:
            problem, seal = self.prepare()
        except ProblemFault as fault:
            self._refuse_all("unsupported", str(fault), "problem-fault")
            return
        Seen.take()
        if job.source:
            self._run_candidates(problem, seal, next_job)
            return
        self._footprint = Footprint(self._variant, self.builds, self._reads)
        try:
            kernel = load_kernel(self._variant)
        except BaseException as error:
            self._refuse_all("error", f"import failed: {self._describe(error)}", code_of(error, "import-failed"))
            return
        maker = self._maker()
        subject = Subject(kernel, problem, context.device, seal, frozenset(job.protocol.guards_off))
        watch = HealthCheck(context.torch_device, context.own_processes(job.neighbours))
        passed = True
        for case in job.cases:
            self._send(Began())
            result, fit_to_go_on = self._attempt(subject, watch, maker, case)
            self._report(result)
            passed &= result.status == "pass" and result.fidelity != "emulated"
            if not fit_to_go_on:
                return
        for case in job.precompile if passed else []:
            with suppress(Exception):  # the worker that times this case will report it
                kernel(problem.generate(case))

    def prepare(self) -> tuple[Problem, Seal]:
        """Put in place all that the variant may use."""
        self.builds = self._set_up()
        return self._load_problem(self.builds)

    def _run_candidates(self, problem: Problem, seal: Seal, next_job: Callable[[], Job]) -> None:
        """An import may fail because of those before it. So only the first is blamed: a later one gets a new worker."""
        context = self._context
        self._send(Began())
        for index in range(MAX_CANDIDATES):
            job = self._job = next_job() if index else self._job
            (case,) = job.cases
            try:
                kernel = load_kernel(replace(self._variant, source=job.source))
            except BaseException as error:
                if index == 0:
                    message = f"import failed: {self._describe(error)}"
                    self._report(
                        self._maker().result(case, "error", message, CaseOutcome(), code_of(error, "import-failed"))
                    )
                return
            self._send(Began())
            watch = HealthCheck(context.torch_device, context.own_processes(job.neighbours))
            subject = Subject(kernel, problem, context.device, seal, frozenset(job.protocol.guards_off))
            result, fit_to_go_on = self._attempt(subject, watch, self._maker(), case)
            self._report(result)
            if not fit_to_go_on or still_running():
                return
            if context.platform.is_gpu and job.task != "time":
                torch.cuda.empty_cache()  # for the worker that times

    def _set_up(self) -> Path:
        """Give the variant its own folders and, if it is written for gfx950, whatever stands in for one here."""
        job, backend = self._job, self._context.backend
        builds = build_folder.claim(self._variant, backend)
        source = Path(job.aiter_source) if job.aiter_source else None
        install.install(backend, builds, self._variant.target, source)
        autotuning.choose(job.autotune_choice)
        if not self._context.platform.is_gpu:
            emulation.watch(execute=job.task != "inspect", isa=job.keep_isa, lines=job.task == "profile")
        if self._isolation:
            self._isolation.enter()
        return builds

    def _load_problem(self, builds: Path) -> tuple[Problem, Seal]:
        job, context = self._job, self._context
        if not job.problem:
            return built_in_problem(context.torch_device, job.protocol), Seal()
        if not context.platform.is_gpu:
            cap_memory(job.threads)
        with unobserved():
            problem = folder_problem(Path(job.problem), builds / "problem", self._variant.source)
        seal = Seal()
        return Fenced(problem, seal), seal

    def _maker(self) -> ResultMaker:
        return ResultMaker(self._variant.name, self._job.set, Seen.take(), strict=self._job.task == "inspect")

    def _describe(self, error: BaseException) -> str:
        """It also notes where the machine is at fault, which the result then says instead."""
        self._broken += files_of(error)
        missing_software.excuse(error, self._context.backend)
        if self._variant.target == ANY_TARGET:
            missing_software.excuse_on_other_boards(error)
        if isinstance(error, bdb.BdbQuit):
            return (
                "the debugger was quit"
                if self._job.pdb
                else "breakpoint() needs the terminal: use `harness test --pdb`"
            )
        if self._job.pdb:
            print(describe_exception(error, self._variant))
            pdb.post_mortem(error.__traceback__)
        return describe_exception(error, self._variant)

    def _examine(self, result: Result, wrong: Wrong, suspects: list[str], began: float) -> None:
        """Lead the message with the cause. Further calls get half of the case's time limit."""
        job, diagnosis = self._job, None
        if result.status != "fail":
            return
        if wrong.call and not job.source:
            autopsy = Autopsy(*wrong.call, job.timeout / 2 - (time.monotonic() - began))
            if job.dump_folder:
                autopsy.dump(Path(job.dump_folder), result)
            if not wrong.explained:
                diagnosis = autopsy.diagnosis(probing=not job.pdb)
        explain(result, diagnosis, suspects, wrong.hint, check_leads=bool(job.problem))

    def _refuse_all(self, status: Status, message: str, code: Code) -> None:
        maker = self._maker()
        for case in self._job.cases:
            self._report(maker.result(case, status, message, CaseOutcome(), code))

    def _report(self, result: Result) -> None:
        result.autotuned = {kernel: list(found) for kernel, found in autotuning.fitting.items() if len(found) > 1}
        result.strays = self._isolation.strays() if self._isolation else []
        finished, job = Finished(result, self._footprint.imported(self._broken) if self._footprint else []), self._job
        finished.replaced = aiter.replaced_files(result.calls)
        if self._footprint and job.rivals and result.status == "pass" and result.case is job.cases[-1]:
            finished.state = self._footprint.state(spelled([self._variant, *job.rivals]))
        self._send(finished)

    def _attempt(self, subject: Subject, watch: HealthCheck, maker: ResultMaker, case: Case) -> tuple[Result, bool]:
        outcome, began = CaseOutcome(), time.monotonic()
        try:
            self._run_case(subject, watch, case, outcome)
        except Wrong as failure:
            suspects = maker.suspects()
            result = maker.result(case, "fail", str(failure), outcome, failure.code)
            self._examine(result, failure, suspects, began)
            return result, self._survived(failure)
        except KernelFault as failure:
            return maker.result(case, "fail", str(failure), outcome, failure.code), True
        except ProblemFault as fault:
            result = maker.result(case, "unsupported", str(fault), outcome, "problem-fault")
            return result, self._survived(fault.__cause__ or fault)
        except Violation as failure:
            seed_step = RULES[self._job.protocol.rules].seed_step or 0
            officially = not self._ranked or CaseRunner.passes_ranked_calls(subject, case, seed_step)
            result = maker.result(case, "fail", str(failure), outcome, failure.code)
            if officially and result.status == "fail":
                result.official_status = "pass"
            return result, self._survived(failure)
        except BaseException as error:
            if case in self._job.may_refuse and (reason := refusal(error, self._variant)):
                return maker.result(case, "unsupported", reason, outcome, "shape-refused"), True
            message, survived = self._describe(error), self._survived(error)
            if survived and (lack := _reference_fails(subject.problem, outcome)):
                return maker.result(case, "unsupported", str(lack), outcome, "problem-fault"), self._survived(lack)
            return maker.result(case, "error", message, outcome, code_of(error, "exception")), survived
        return maker.result(case, "pass", "", outcome), True

    def _run_case(self, subject: Subject, watch: HealthCheck, case: Case, outcome: CaseOutcome) -> None:
        job, protocol = self._job, self._job.protocol
        smallest = case == min(job.cases, key=subject.problem.size)
        warms_up = case is job.cases[0] or (self._ranked and RULES[protocol.rules].warms_every_case)
        if job.task == "time" and protocol.warm_up and warms_up:
            runner = runner_for(protocol)(subject, protocol, watch, case, outcome, warm_up=True)
            runner.measure(protocol.warm_up)
            runner.probe(smallest)  # before the warm-up's input comes round again
            if runner.emulated:
                self._finish(runner)
                return
        runner = runner_for(protocol)(subject, protocol, watch, case, outcome)
        if job.task == "inspect":
            runner.inspect()
            return
        if job.autotune_choice:
            runner.check()
            runner.check()  # no trial and no `reset_to_zero` precedes the second call
            return
        if job.task == "count":
            runner.check()
            runner.count()
            return
        if job.task == "calibrate" and protocol.limits:
            runner.compare_flushes(protocol.limits.max_samples)
            return
        if job.task == "time" and protocol.limits:
            runner.measure(protocol.limits)
        else:
            runner.check()
        if job.task == "profile" and job.trace_folder:
            trace = Path(job.trace_folder) / (re.sub(r"[^\w=,.-]", "_", shape_label(case))[:200] + ".json")
            outcome.kernels = profiling.profile(runner, self._context.backend, trace)
        runner.probe(smallest)
        self._finish(runner)

    def _finish(self, runner: CaseRunner) -> None:
        """Tuning's candidates are spared the ranked calls: they differ from the variant in their parameters alone."""
        if self._ranked and not self._job.source:
            runner.check_ranked_calls()
        if self._job.set == "benchmark" and emulation.watching() and runner.emulated and not runner.has_counted:
            runner.count()

    def _survived(self, error: BaseException) -> bool:
        """After a device fault every later call fails too, and after running out of memory it may."""
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            return False
        try:
            self._context.device.synchronise()
        except RuntimeError:
            return False
        return True


def _reference_fails(problem: Problem, outcome: CaseOutcome) -> ProblemFault | None:
    """Where a folder's own reference cannot run a case, as on too old a GPU, the variant is not to blame."""
    try:
        if outcome.invocation and not problem.inputs_known:
            problem.writes(outcome.invocation.pristine)
    except ProblemFault as fault:
        return fault
    return None
