"""Check, time and inspect variants. Everything that measures does it through a Session."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.analysis.estimate import estimate
from harness.analysis.stats.score import BASELINE
from harness.config.aiter import record_versions
from harness.config.cases import optional_edge_cases, select_cases
from harness.config.settings import FlushChoice, TimedMode
from harness.config.variants import built_in_variant, select_variants
from harness.config.workspace import Workspace
from harness.errors import NoVerdict, UsageError
from harness.model.jobs import Job
from harness.model.launches import counted
from harness.model.messages import Finished, Measured, Refused
from harness.model.records import ANSWERED, Case, CaseSet, Limits, Mode, Protocol, Result, Run, shape_of
from harness.model.targets import ANY_TARGET, GFX950
from harness.model.tasks import Check, Inspect, MeasureYardsticks, Profile, Task, Time
from harness.model.variant import Variant
from harness.running.dispatcher import Routing
from harness.running.interrupts import Interrupted
from harness.running.pool import Narrow
from harness.running.protocols import settle_protocol
from harness.running.recorder import Recorder
from harness.running.runner import JobRunner, open_runner
from harness.store.privacy import scrub
from harness.workflows import inspection
from harness.workflows.keywords import Common, StrPath, Words, as_path, as_words, check_keywords, opened
from harness.workflows.recording import (
    CaseSets,
    Recording,
    StoredRun,
    add_controls,
    add_result,
    add_yardsticks,
    control_key,
    tidy,
    variant_folder,
)
from harness.workflows.tune.winners import InUse
from harness.workflows.verification import verify

if TYPE_CHECKING:
    from typing_extensions import Unpack

WARM_UP_SAMPLES = 10


class Session:
    """A device that stays open, with torch loaded, so that each further call costs only its own work.

    `test`, `bench` and `inspect` are as the functions of those names, and read the variants' files anew each time.
    A GPU is locked against other harnesses until `close`, or the end of the `with` block.
    """

    def __init__(
        self,
        *,
        device: str = "auto",
        mode: TimedMode | None = None,
        flush: FlushChoice | None = None,
        timeout: float | None = None,
        jobs: int | None = None,
        verbose: bool = False,
        runner: JobRunner | None = None,
        **common: Unpack[Common],
    ) -> None:
        self._stack = ExitStack()
        with opened(common, device=device, mode=mode, flush=flush, timeout=timeout, jobs=jobs) as workspace:
            self.runner = runner or self._stack.enter_context(open_runner(device, verbose, jobs))
        self.workspace, self.timeout = workspace, timeout
        self.environment = self.runner.environment
        record_versions(self.environment, workspace.settings.aiter_source)
        self._flush = flush
        self._tuning = InUse(workspace, self.runner.environment.model)
        self._settle(mode or workspace.settings.protocol.mode)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def test(
        self,
        variants: Words = (),
        *,
        shapes: Words = (),
        edges: bool = False,
        seeds: int = 0,
        dump: StrPath | None = None,
        pdb: bool = False,
        out: StrPath | None = None,
    ) -> StoredRun:
        recording = self._plan("test", "test", variants, shapes, out)
        recording.look_closer(self.workspace, edges, seeds, dump, pdb)
        return self._record(recording)

    def bench(
        self, variants: Words = (), *, shapes: Words = (), rounds: int | None = None, out: StrPath | None = None
    ) -> StoredRun:
        check_keywords(rounds=rounds)
        mode, session = self.protocol.mode, self.using(replace(self.protocol, rounds=rounds or self.protocol.rounds))
        recording = self._plan("bench", mode, variants, shapes, out, mode=mode, flush=self._flush, rounds=rounds)
        recording.options.rounds = rounds
        return session._record(recording)

    def inspect(self, variants: Words = (), *, shapes: Words = (), out: StrPath | None = None) -> StoredRun:
        cpu = Session(config=self.workspace, runner=self.runner.on_cpu(), timeout=self.timeout)
        return cpu._record(cpu._plan("inspect", "inspect", variants, shapes, out))

    # The rest is for the workflows.

    def using(self, protocol: Mode | Protocol) -> Session:
        """The same device under another protocol, or under that of another mode."""
        other = copy.copy(self)
        if isinstance(protocol, Protocol):
            other.protocol = protocol
        else:
            other._settle(protocol)
        return other

    def on_cpu(self) -> Session:
        """The same protocol and tuned parameters on the CPU, where a variant is told that it has an MI355X."""
        other = copy.copy(self)
        other.runner = self.runner.on_cpu()
        return other

    def with_samples(self, count: int) -> Session:
        """Every round has exactly this many: the leaderboard's rule may stop at three that happen to agree."""
        warm_up = self.protocol.warm_up and Limits.exactly(min(count, WARM_UP_SAMPLES))
        return self.using(replace(self.protocol, limits=Limits.exactly(count), warm_up=warm_up, rounds=1))

    def tuned_by(self, workspace: Workspace | None) -> Session:
        """With that workspace's tuned parameters as they are now. With None, files run as they are written."""
        other = copy.copy(self)
        other._tuning = InUse(workspace, self.runner.environment.model)
        return other

    def with_aiter(self, source: str | None) -> Session:
        """With this checkout of aiter in place of the one that the settings name."""
        other = copy.copy(self)
        settings = replace(self.workspace.settings, aiter_source=source)
        other.workspace = dataclasses.replace(self.workspace, settings=settings)
        other.environment = replace(self.runner.environment)
        record_versions(other.environment, source)
        return other

    def job(self, task: Task, variant: Variant | None, case_set: CaseSet, cases: list[Case]) -> Job:
        settings = self.workspace.settings
        limit = settings.timeouts.leaderboard if self.protocol.mode == "leaderboard" else settings.timeouts.benchmark
        job = Job(
            task=task,
            problem=settings.problem,
            variant=variant,
            set=case_set,
            cases=cases,
            protocol=self.protocol,
            timeout=(variant and self.timeout) or (settings.timeouts.test if case_set == "test" else limit),
            compile_timeout=settings.timeouts.compile,
            aiter_source=settings.aiter_source,
        )
        return self._tuning.apply(job)

    def results(
        self, jobs: Sequence[Job], alone: bool = False, on: Routing = "any", narrow: Narrow | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Each result as it comes, with the index of its job. The other arguments are those of `JobRunner.run`."""
        return ((index, finished.result) for index, finished in self.finished(jobs, alone, on, narrow=narrow))

    def finished(
        self,
        jobs: Sequence[Job],
        alone: bool = False,
        on: Routing = "any",
        later: int = 0,
        narrow: Narrow | None = None,
    ) -> Iterator[tuple[int, Finished]]:
        """The same, with all that the worker said beside the result."""
        numbered = [replace(job, ticket=index) for index, job in enumerate(jobs)]
        for job, outcome in self.runner.run(numbered, alone, on, narrow, later):
            if isinstance(outcome, Finished):
                self._estimated(job, outcome.result)
                yield job.ticket, outcome

    def compile_for_gfx950(self, variants: Sequence[Variant], cases: CaseSets, keep_isa: bool = False) -> list[Result]:
        """On the CPU, where a variant is told that it has an MI355X. Kernels are compiled, and do not run."""
        jobs = [
            self.job(Inspect(keep_isa=keep_isa), variant, case_set, chosen)
            for variant in variants
            for case_set, chosen in cases.items()
        ]
        return [inspection.judged(result) for _, result in self.on_cpu().results(jobs)]

    def check(self, variant: Variant, case_set: CaseSet, cases: list[Case]) -> list[Result]:
        """All the checks of these cases, in one worker, with no timing and no stored run."""
        results = [result for _, result in self.results([self.job(Check(), variant, case_set, cases)])]
        verify(self, [variant], results)
        return results

    def adopt(self, run: Run) -> Session:
        """The session that goes on with this run. The first device that a run meets fixes its protocol."""
        if run.environment.backend is None:
            first = self if self.protocol.mode == run.protocol.mode else self.using(run.protocol.mode)
            run.protocol, run.environment = replace(first.protocol), self.environment
            run.add_warnings({scrub(text): code for text, code in first.warnings.items()})
        return self.using(run.protocol)

    def complete(self, recording: Recording) -> StoredRun:
        """Measure what the run lacks. It is on disk from the start, and marked complete at the end."""
        run, here = recording.run, self.runner.environment
        session = self.adopt(run)
        if here.model != run.environment.model:
            raise NoVerdict(f"{recording.path} was begun on {run.environment.model}, and this is {here.model}.")
        if here != run.environment:
            run.warn("the run was finished under other library or driver versions than it began with", "other-versions")
        shared = recording.is_timed and (self.runner.spread or bool(run.controls))
        recorder, interrupted = Recorder(run, recording.path), None
        try:
            recorder.save()
            session.fill(recording, recorder, control_variant(self.workspace, recording.variants) if shared else None)
            run.complete = True
        except Interrupted as signal:
            interrupted = signal
        finally:
            tidy(run)
            recorder.save()
            if not run.complete:
                self.runner.stop()
        return StoredRun.of(run, recording.path, interrupted)

    def fill(self, recording: Recording, recorder: Recorder, control: Variant | None) -> None:
        """Add the results that the run lacks. `control` is timed on each device first."""
        run = recording.run
        if run.protocol.mode == "inspect":  # of the file that would be submitted
            as_written = self.tuned_by(None)
            run.results = as_written.compile_for_gfx950(recording.variants, recording.cases, bool(recording.extras))
            verify(as_written, recording.variants, run.results)
            if recording.extras:
                inspection.save_assembly(recording, recording.extras)
            return
        jobs = self._missing_jobs(recording)
        self.warn_of_tuning(run)
        if control and any(isinstance(job.task, Time) for job in jobs):
            self.time_control(run, control, recording.cases["benchmark"])
        if recording.pdb:
            self.runner.progress.close()

        def still_lacking(job: Job) -> Job | None:
            if not isinstance(job.task, Time) or job.task.round == 0 or not job.variant:
                return job
            cases = recording.lacking(job.variant.name, job.set, job.cases, job.task.round)
            return replace(job, cases=cases) if cases else None

        on: Routing = "home" if run.protocol.rounds > 1 else "any"
        for job, outcome in self.runner.run(jobs, recording.pdb, on, still_lacking):
            if isinstance(outcome, Finished):
                add_result(run, self._estimated(job, outcome.result))
            elif isinstance(outcome, Measured):
                add_yardsticks(run, outcome.yardsticks)
            elif isinstance(outcome, Refused):
                run.warn(scrub(f"the floors could not be measured: {outcome.message}"), "no-floors")
            if outcome is None:
                recorder.save_if_due()
            else:
                recorder.mark_changed()
        recorder.save()
        verify(self, recording.variants, run.results)

    def warn_of_tuning(self, run: Run) -> None:
        """Of the winners that the jobs so far could not use."""
        run.add_warnings(self._tuning.warnings)

    def time_control(self, run: Run, control: Variant, cases: list[Case]) -> None:
        """Time one variant on every device, so that a device that differs shows."""
        wanted = {(device, control.sha256, shape_of(case)) for device in self.runner.device_ids for case in cases}
        if wanted - set(map(control_key, run.controls)):
            for _, result in self.results([self.tuned_by(None).job(Time(), control, "benchmark", cases)], on="every"):
                add_controls(run, [result])

    def is_for_mi355x(self, variant: Variant) -> bool:
        """In a problem folder, `any` says nothing of the board's GPU."""
        return variant.target == GFX950 or (variant.target == ANY_TARGET and not self.workspace.settings.problem)

    def _estimated(self, job: Job, result: Result) -> Result:
        wanted = self.workspace.settings.estimates != "on_request" and job.variant and self.is_for_mi355x(job.variant)
        if wanted and result.status in ANSWERED and counted(result.launches):
            result.estimate = estimate(result.launches)
        return result

    def _settle(self, mode: Mode) -> None:
        self.protocol, warnings = settle_protocol(self.workspace.settings, self.runner.environment, mode, self._flush)
        self.warnings = self.runner.warnings | warnings

    def _plan(
        self, name: str, kind: Mode, variants: Words, shapes: Words, out: StrPath | None, **flags: object
    ) -> Recording:
        if self.runner.closed:
            raise UsageError("This Session is closed. Open another.")
        workspace, shapes = self.workspace, as_words(shapes)
        chosen = select_variants(workspace, as_words(variants))
        recording = Recording.plan(workspace, kind, chosen, select_cases(workspace, kind, shapes), as_path(out))
        recording.note_command(name, workspace, shapes, **flags)
        return recording

    def _record(self, recording: Recording) -> StoredRun:
        with recording.claimed(self.workspace):
            return self.tuned_by(self.workspace).complete(recording).unless_cut_short()

    def _missing_jobs(self, recording: Recording) -> list[Job]:
        """Return the jobs for all that the run lacks. Rounds come in order, so that a drift falls on every variant."""
        jobs = []
        for variant, case_set, cases in recording.missing(0):
            task = self._check_task(recording, cases) if case_set == "test" else self._timing_task(recording, variant)
            jobs.append(self.job(task, variant, case_set, cases))
        for number in range(1, self.protocol.rounds):
            for variant, case_set, cases in recording.missing(number):
                if case_set == "benchmark":
                    jobs.append(self.job(Time(round=number), variant, case_set, cases))
        unmeasured = [item.case for item in recording.run.yardsticks if item.launch is None]
        samples = self.workspace.settings.protocol.yardstick_samples
        if unmeasured and samples and self.runner.on_gpu and recording.is_timed:
            jobs.append(self.with_samples(samples).job(MeasureYardsticks(), None, "benchmark", unmeasured))
        return jobs

    def _check_task(self, recording: Recording, cases: list[Case]) -> Check:
        task = Check(pdb=recording.pdb)
        if recording.dump:
            task.dump_folder = str(recording.dump)
        if recording.options.edges:
            task.may_refuse = optional_edge_cases(self.workspace, cases)
        # Checks run side by side, so that is the moment to compile the benchmark's shapes too.
        if self.runner.on_gpu and self.runner.together > 1 and len(recording.variants) > 1:
            task.precompile = recording.cases.get("benchmark", [])
        return task

    def _timing_task(self, recording: Recording, variant: Variant) -> Time | Profile:
        if self.protocol.mode != "profile":
            return Time()
        assert recording.extras
        return Profile(trace_folder=str(variant_folder(recording.extras, variant.name).absolute()))


def control_variant(workspace: Workspace, variants: list[Variant]) -> Variant | None:
    """The baseline that every device times: the run's, else the workspace's, else the built-in one."""
    if own := [variant for variant in variants if variant.name == BASELINE]:
        return own[0]
    if BASELINE in workspace.variants:
        return select_variants(workspace, [BASELINE])[0]
    return None if workspace.spec.folder else built_in_variant(BASELINE)
