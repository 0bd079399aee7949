"""Check, time and inspect variants, and record the run. Everything that measures does it through a Session."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.analysis.stats.score import BASELINE
from harness.config.cases import Shapes, optional_edge_cases, select_cases, sweep_of
from harness.config.settings import FlushChoice, TimedMode
from harness.config.variants import built_in_variant, select_variants
from harness.config.workspace import Workspace
from harness.errors import NoVerdict, UsageError
from harness.model.jobs import Job
from harness.model.messages import Finished, Measured, Refused
from harness.model.records import Case, CaseSet, Mode, Result, Run, shape_of
from harness.model.tasks import Check, MeasureYardsticks, Profile, Time
from harness.model.variant import Variant
from harness.running.dispatcher import Routing
from harness.running.interrupts import Interrupted
from harness.running.recorder import Recorder
from harness.running.runner import JobRunner, open_runner
from harness.store.privacy import scrub
from harness.workflows.forecast import forecast, make_room
from harness.workflows.keywords import (
    CommonKeywords,
    RulesOption,
    StrPath,
    Tokens,
    Words,
    as_mode,
    as_path,
    as_shapes,
    as_words,
    check_keywords,
    opened,
)
from harness.workflows.measurer import Measurer
from harness.workflows.merging import add_controls, add_result, add_yardsticks, control_key, sort_and_warn
from harness.workflows.recording import Recording, StoredRun, variant_folder
from harness.workflows.verification import verify

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Session(Measurer):
    """A device that stays open, with torch loaded, so that each further call costs only its own work.

    `test`, `bench` and `inspect` work like the functions of those names, and read the variants' files on each call.
    A GPU is locked against other harnesses until `close`, or the end of the `with` block.
    """

    def __init__(
        self,
        *,
        device: str = "auto",
        mode: TimedMode | None = None,
        rules: RulesOption | None = None,
        flush: FlushChoice | None = None,
        timeout: float | None = None,
        jobs: int | None = None,
        verbose: bool = False,
        runner: JobRunner | None = None,
        **common: Unpack[CommonKeywords],
    ) -> None:
        mode = as_mode(mode, rules)
        self._stack = ExitStack()
        with opened(common, device=device, mode=mode, flush=flush, timeout=timeout, jobs=jobs) as workspace:
            if runner is None:
                runner = self._stack.enter_context(open_runner(device, verbose, jobs))
        super().__init__(workspace, runner, mode=mode or workspace.settings.protocol.mode, flush=flush, timeout=timeout)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers and release the device, unless the caller supplied the runner."""
        self._stack.close()

    def test(
        self,
        variants: Words = (),
        *,
        shapes: Words = (),
        model: StrPath | None = None,
        tp: int | None = None,
        tokens: Tokens | None = None,
        edges: bool = False,
        seeds: int = 0,
        dump: StrPath | None = None,
        pdb: bool = False,
        out: StrPath | None = None,
    ) -> StoredRun:
        """Check variants on the test cases, without timing them, and store the run."""
        asked = as_shapes(self.workspace, shapes, model, tp, tokens)
        recording = self._plan("test", "test", variants=variants, shapes=asked, out=out, flags={})
        recording.apply_test_options(self.workspace, edges=edges, seeds=seeds, dump=dump, pdb=pdb)
        return self._record(recording)

    def bench(
        self,
        variants: Words = (),
        *,
        shapes: Words = (),
        model: StrPath | None = None,
        tp: int | None = None,
        tokens: Tokens | None = None,
        rounds: int | None = None,
        out: StrPath | None = None,
    ) -> StoredRun:
        """Check and time variants, and store the run."""
        check_keywords(rounds=rounds)
        mode = self.protocol.mode
        session = self.using(replace(self.protocol, rounds=rounds or self.protocol.rounds))
        flags: dict[str, object] = {"mode": mode, "flush": self._flush, "rounds": rounds}
        asked = as_shapes(self.workspace, shapes, model, tp, tokens)
        recording = self._plan("bench", mode, variants=variants, shapes=asked, out=out, flags=flags)
        recording.options.rounds = rounds
        return session._record(recording)

    def inspect(
        self,
        variants: Words = (),
        *,
        shapes: Words = (),
        model: StrPath | None = None,
        tp: int | None = None,
        tokens: Tokens | None = None,
        out: StrPath | None = None,
    ) -> StoredRun:
        """Compile for gfx950 what variants launch, on the CPU, and store the run."""
        asked = as_shapes(self.workspace, shapes, model, tp, tokens)
        cpu = Session(config=self.workspace, runner=self.runner.on_cpu(), timeout=self.timeout)
        recording = cpu._plan("inspect", "inspect", variants=variants, shapes=asked, out=out, flags={})
        return cpu._record(recording)

    # The methods below are for the workflows, and are not part of the Python API.

    def check(self, variant: Variant, case_set: CaseSet, cases: list[Case]) -> list[Result]:
        """Run all the checks of these cases, and return the results. Nothing is timed, and no run is stored."""
        job = self.job(Check(), variant, case_set, cases)
        results = [result for _, result in self.results([job])]
        verify(self, [variant], results)
        return results

    def adopt(self, run: Run) -> Session:
        """Return a session with the run's protocol. The first device that a run meets fixes that protocol."""
        if run.environment.backend is None:
            first = self
            if self.protocol.mode != run.protocol.mode:
                first = self.using(run.protocol.mode)
            run.protocol = replace(first.protocol)  # a copy
            run.environment = self.environment
            run.add_warnings({scrub(text): code for text, code in first.warnings.items()})
        return self.using(run.protocol)

    def complete(self, recording: Recording) -> StoredRun:
        """Measure what the run lacks, and return it. It is on disk from the start, and marked complete at the end."""
        run = recording.run
        session = self.adopt(run)
        self._check_same_device(recording)
        session.announce(recording)
        needs_control = recording.is_timed and (self.runner.spread or bool(run.controls))
        recorder = Recorder(run, recording.path)
        interrupted = None
        try:
            recorder.save()
            control = control_variant(self.workspace, recording.variants) if needs_control else None
            session.fill(recording, recorder, control)
            run.complete = True
        except Interrupted as signal:
            interrupted = signal
        finally:
            sort_and_warn(run)
            recorder.save()
            if not run.complete:
                self.runner.stop()
        return StoredRun.of(run, recording.path, stopped_by=interrupted)

    def announce(self, recording: Recording) -> None:
        """Raise if a case that the run lacks cannot fit into memory, and otherwise say what a large run will take."""
        make_room(self.workspace, self.runner, [case for missing in recording.missing() for case in missing.cases])
        case_set: CaseSet = "benchmark" if "benchmark" in recording.cases else "test"
        timeout = self.timeout or self._time_limit(None, case_set)
        if text := forecast(self.workspace, self.runner, recording, timeout):
            self.runner.progress.say(text)

    def fill(self, recording: Recording, recorder: Recorder, control: Variant | None) -> None:
        """Add the results that the run lacks, and verify them. `control` is timed on each device first."""
        run = recording.run
        if run.protocol.mode == "inspect":
            self._fill_inspection(recording)
            return
        jobs = self._missing_jobs(recording)
        self.warn_of_tuning(run)
        if control and any(isinstance(job.task, Time) for job in jobs):
            self.time_control(run, control, recording.cases["benchmark"])
        if recording.pdb:
            self.runner.progress.close()  # the debugger needs the terminal
        self._run_and_record(jobs, recording, recorder)
        recorder.save()
        verify(self, recording.variants, run.results)

    def time_control(self, run: Run, control: Variant, cases: list[Case]) -> None:
        """Time one variant on every device, unless the run has those times. They reveal a device that differs."""
        wanted = {(device, control.sha256, shape_of(case)) for device in self.runner.device_ids for case in cases}
        measured = {control_key(result) for result in run.controls}
        if wanted <= measured:
            return
        job = self.tuned_by(None).job(Time(), control, "benchmark", cases)
        for _, result in self.results([job], on="every"):
            add_controls(run, [result])

    def _plan(
        self,
        command: str,
        mode: Mode,
        *,
        variants: Words,
        shapes: Shapes,
        out: StrPath | None,
        flags: dict[str, object],
    ) -> Recording:
        """Return the empty run for a call of the Python API. `flags` go into its stored command line."""
        if self.runner.closed:
            raise UsageError("This Session is closed. Open another.")
        chosen = select_variants(self.workspace, as_words(variants))
        cases = select_cases(self.workspace, mode, shapes)
        sweep = sweep_of(self.workspace, shapes)
        recording = Recording.plan(self.workspace, mode, chosen, cases, out=as_path(out), sweep=sweep)
        recording.set_command(command, self.workspace, shapes, flags)
        return recording

    def _record(self, recording: Recording) -> StoredRun:
        """Measure and store a planned run, with the tuned parameters as they are now. Raise if it is cut short."""
        with recording.claimed(self.workspace):
            stored = self.tuned_by(self.workspace).complete(recording)
            return stored.unless_cut_short()

    def _check_same_device(self, recording: Recording) -> None:
        """Raise if the run was begun on another model of device, and warn if only the versions differ."""
        run = recording.run
        here = self.environment
        if here.model != run.environment.model:
            raise NoVerdict(f"{recording.path} was begun on {run.environment.model}, and this is {here.model}.")
        if here != run.environment:
            run.warn("the run was finished under other library or driver versions than it began with", "other-versions")

    def _fill_inspection(self, recording: Recording) -> None:
        """Compile the variants without tuned parameters, because the file would be submitted as it is written."""
        run = recording.run
        untuned = self.tuned_by(None)
        folder = recording.output_folder
        run.results = untuned.compile_for_gfx950(recording.variants, recording.cases, keep_isa=folder is not None)
        verify(untuned, recording.variants, run.results)
        if folder:
            recording.save_assembly(folder)

    def _run_and_record(self, jobs: list[Job], recording: Recording, recorder: Recorder) -> None:
        """Run the jobs, add each outcome to the run, and save the run from time to time."""
        run = recording.run
        routing: Routing = "home" if run.protocol.rounds > 1 else "any"
        narrow = partial(_still_needed, recording)
        for job, outcome in self.runner.run(jobs, alone=recording.pdb, on=routing, narrow=narrow):
            if isinstance(outcome, Finished):
                self._add_estimate(job, outcome.result)
                add_result(run, outcome.result)
            elif isinstance(outcome, Measured):
                add_yardsticks(run, outcome.yardsticks)
            elif isinstance(outcome, Refused):
                run.warn(scrub(f"the floors could not be measured: {outcome.message}"), "no-floors")
            if outcome is None:
                recorder.save_if_due()
            else:
                recorder.mark_changed()

    def _missing_jobs(self, recording: Recording) -> list[Job]:
        """Return the jobs for all that the run lacks. Rounds come in order, so that a drift falls on every variant."""
        jobs = []
        # All tests come first. While one worker builds a variant, no other then sits waiting for the same build.
        first_round = sorted(recording.missing(round_number=0), key=lambda missing: missing[1] != "test")
        for variant, case_set, cases in first_round:
            task = self._check_task(recording, cases) if case_set == "test" else self._timing_task(recording, variant)
            jobs.append(self.job(task, variant, case_set, cases))
        for number in range(1, self.protocol.rounds):
            for variant, case_set, cases in recording.missing(round_number=number):
                if case_set == "benchmark":
                    jobs.append(self.job(Time(round=number), variant, case_set, cases))
        unmeasured = [yardsticks.case for yardsticks in recording.run.yardsticks if yardsticks.launch is None]
        samples = self.workspace.settings.protocol.yardstick_samples
        if unmeasured and samples and self.runner.on_gpu and recording.is_timed:
            jobs.append(self.with_samples(samples).job(MeasureYardsticks(), None, "benchmark", unmeasured))
        for job in jobs:
            job.is_sweep = recording.options.sweep is not None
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
        assert recording.output_folder
        traces = variant_folder(recording.output_folder, variant.name)
        return Profile(trace_folder=str(traces.absolute()))


def control_variant(workspace: Workspace, variants: list[Variant]) -> Variant | None:
    """Return the baseline that every device times: the run's, else the workspace's, else the built-in one."""
    for variant in variants:
        if variant.name == BASELINE:
            return variant
    if BASELINE in workspace.variants:
        return select_variants(workspace, [BASELINE])[0]
    if workspace.spec.folder:  # the built-in baseline is for the built-in problem
        return None
    return built_in_variant(BASELINE)


def _still_needed(recording: Recording, job: Job) -> Job | None:
    """Return a later round's job without the cases that no longer need it, or None if no case is left."""
    if not isinstance(job.task, Time) or job.task.round == 0 or not job.variant:
        return job
    cases = recording.missing_cases(job.variant.name, job.set, job.cases, round_number=job.task.round)
    if not cases:
        return None
    return replace(job, cases=cases)
