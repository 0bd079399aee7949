"""Make jobs under one protocol, and run them on an open device. `Session` adds the verdicts and the stored run."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.analysis.estimate import costs_under, estimate, why_no_estimate
from harness.config.aiter import record_versions
from harness.config.settings import FlushChoice
from harness.config.workspace import Workspace
from harness.model.jobs import Job
from harness.model.launches import counted
from harness.model.messages import Finished
from harness.model.records import ANSWERED, Case, CaseSet, Limits, Mode, Protocol, Result, Run
from harness.model.targets import ANY_TARGET, GFX950
from harness.model.tasks import Inspect, Task
from harness.model.variant import Variant
from harness.running.dispatcher import Routing
from harness.running.pool import Narrow
from harness.running.protocols import settle_protocol
from harness.running.runner import JobRunner
from harness.workflows.recording import CaseSets
from harness.workflows.winners import TunedParameters

WARM_UP_SAMPLES = 10  # the longest warm-up of a round that has a fixed number of samples

Self = TypeVar("Self", bound="Measurer")


class Measurer:
    """A runner, with the protocol, settings and tuned parameters that go into each of its jobs.

    The methods that change one of these return a copy. The copy shares the runner's devices and workers.
    """

    def __init__(
        self, workspace: Workspace, runner: JobRunner, *, mode: Mode, flush: FlushChoice | None, timeout: float | None
    ) -> None:
        self.workspace = workspace
        self.runner = runner
        self.timeout = timeout
        self.environment = replace(runner.environment)  # a copy, since the runner's has the installed aiter
        record_versions(self.environment, workspace.settings.aiter_source)
        self._flush = flush
        self._tuning = TunedParameters(workspace, runner.environment)
        self._settle_protocol(mode)

    def using(self: Self, protocol: Mode | Protocol) -> Self:
        """Return a copy that uses this protocol, or the protocol that the settings give for this mode."""
        other = copy.copy(self)
        if isinstance(protocol, Protocol):
            other.protocol = protocol
        else:
            other._settle_protocol(protocol)
        return other

    def on_cpu(self: Self) -> Self:
        """Return a copy that runs its jobs on the CPU, where a variant is told that it has an MI355X."""
        other = copy.copy(self)
        other.runner = self.runner.on_cpu()
        return other

    def with_samples(self: Self, count: int) -> Self:
        """Return a copy that takes one round of exactly `count` samples.

        The leaderboard's own rule may stop at three samples that happen to agree.
        """
        warm_up = None
        if self.protocol.warm_up:
            warm_up = Limits.exactly(min(count, WARM_UP_SAMPLES))
        return self.using(replace(self.protocol, limits=Limits.exactly(count), warm_up=warm_up, rounds=1))

    def tuned_by(self: Self, workspace: Workspace | None) -> Self:
        """Return a copy that uses that workspace's current tuned parameters. With None, files run as written."""
        other = copy.copy(self)
        other._tuning = TunedParameters(workspace, self.runner.environment)
        return other

    def with_aiter(self: Self, source: str | None) -> Self:
        """Return a copy that uses this checkout of aiter in place of the one that the settings name."""
        other = copy.copy(self)
        settings = replace(self.workspace.settings, aiter_source=source)
        other.workspace = dataclasses.replace(self.workspace, settings=settings)
        other.environment = replace(self.runner.environment)  # a copy, which gets other versions
        record_versions(other.environment, source)
        return other

    def job(self, task: Task, variant: Variant | None, case_set: CaseSet, cases: list[Case]) -> Job:
        """Return a job with this protocol, the settings' time limits and the variant's tuned parameters."""
        settings = self.workspace.settings
        job = Job(
            task=task,
            problem=settings.problem,
            variant=variant,
            set=case_set,
            cases=cases,
            protocol=self.protocol,
            timeout=self._time_limit(variant, case_set),
            compile_timeout=settings.timeouts.compile,
            aiter_source=settings.aiter_source,
            import_paths=self._import_paths(variant),
        )
        return self._tuning.apply(job)

    def results(
        self, jobs: Sequence[Job], alone: bool = False, on: Routing = "any", narrow: Narrow | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Run jobs, and yield each result with the index of its job. The options are those of `JobRunner.run`."""
        for index, finished in self.finished(jobs, alone=alone, on=on, narrow=narrow):
            yield index, finished.result

    def finished(
        self,
        jobs: Sequence[Job],
        alone: bool = False,
        on: Routing = "any",
        later: int = 0,
        narrow: Narrow | None = None,
    ) -> Iterator[tuple[int, Finished]]:
        """Run jobs, and yield each `Finished` message with the index of its job.

        Beside the result, that message has the files that the worker used and the state of its process.
        """
        numbered = [replace(job, ticket=index) for index, job in enumerate(jobs)]
        for job, outcome in self.runner.run(numbered, alone=alone, on=on, narrow=narrow, later=later):
            if isinstance(outcome, Finished):
                self._add_estimate(job, outcome.result)
                yield job.ticket, outcome

    def compile_for_gfx950(self, variants: Sequence[Variant], cases: CaseSets, keep_isa: bool = False) -> list[Result]:
        """Compile the kernels that the variants launch, without running them, and return a result for each case.

        This happens on the CPU, where a variant is told that it has an MI355X.
        """
        jobs = []
        for variant in variants:
            for case_set, chosen in cases.items():
                jobs.append(self.job(Inspect(keep_isa=keep_isa), variant, case_set, chosen))
        results = []
        for _, result in self.on_cpu().results(jobs):
            # A build that gfx950 rejects fails the case, also where it ended the call with an exception.
            if result.code == "gfx950-rejects":
                result.status = "fail"
                result.official_status = "fail"
            results.append(result)
        return results

    def warn_of_tuning(self, run: Run) -> None:
        """Add a warning to the run for the tuned parameters that the jobs so far could not use."""
        run.add_warnings(self._tuning.warnings)

    def is_for_mi355x(self, variant: Variant) -> bool:
        """Return whether the variant is meant to run on an MI355X."""
        if variant.target == ANY_TARGET:
            return self.workspace.spec.target == GFX950
        return variant.target == GFX950

    def _settle_protocol(self, mode: Mode) -> None:
        self.protocol, warnings = settle_protocol(self.workspace.settings, self.runner.environment, mode, self._flush)
        self.warnings = self.runner.warnings | warnings

    def _import_paths(self, variant: Variant | None) -> list[str]:
        """Return the folders of `gate.import_paths`. Each checkout of a gate has its own."""
        if variant is None:
            return []
        if variant.tree and variant.tree.import_paths is not None:
            return variant.tree.import_paths
        return self.workspace.import_paths_for(Path(variant.path))

    def _time_limit(self, variant: Variant | None, case_set: CaseSet) -> float:
        """Return the seconds that each case may take. The user's `timeout` applies only to a variant's jobs."""
        if variant and self.timeout:
            return self.timeout
        timeouts = self.workspace.settings.timeouts
        if case_set == "test":
            return timeouts.test
        if self.protocol.mode in ("leaderboard", "serving"):
            return timeouts.leaderboard
        return timeouts.benchmark

    def _add_estimate(self, job: Job, result: Result) -> None:
        """Estimate the result's time on an MI355X, if the settings want that and its launches were counted."""
        setting = self.workspace.settings.estimates
        if setting == "on_request" or not job.variant or result.status not in ANSWERED:
            return
        if not self.is_for_mi355x(job.variant):
            if setting == "always" and result.set == "benchmark":
                result.warn(_why_not_for_mi355x(job.variant), "portability")
            return
        if not counted(result.launches):
            return
        if reason := why_no_estimate(result.launches):
            result.warn(f"no estimate, as {reason}", "stand-in-unestimated" if result.stand_in else "portability")
        else:
            result.estimate = estimate(result.launches, costs_under(job.protocol.rules), stand_in=result.stand_in)


def _why_not_for_mi355x(variant: Variant) -> str:
    """Return the note for a variant that was asked for an estimate, and is not written for the chip of the model."""
    if variant.target == ANY_TARGET:
        return "no estimate, as this problem is not for gfx950: give the variant `target: gfx950` in harness.yaml"
    return f"no estimate, as the variant is written for {variant.target}, and only gfx950 is modelled"
