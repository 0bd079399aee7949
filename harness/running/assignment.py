"""One job in one worker: how far it is, how much time it has left, and what the worker's end means for its cases."""

import re
import signal
import time
from pathlib import Path

from msgspec.structs import replace

from harness.model.diagnostics import Code, names_import_error
from harness.model.jobs import Job
from harness.model.messages import Began, Compared, Compiling, Event, Finished, Idle, Measured, Ready, Refused, Start
from harness.model.probes import Probed
from harness.model.records import Case, Fidelity, Result, Status, case_label
from harness.model.sharing import SharedFailure, SharedRound
from harness.model.tasks import Alternate, SelfTest
from harness.running.progress import Activity
from harness.running.worker_handle import WorkerHandle

COMPILER_LOOK_SECONDS = 0.25  # between two looks for a compiler among the worker's children
STACK_PRINT_SECONDS = 0.05
TAIL_LINES = 4
_STACK_LINE = re.compile(r"^(Fatal Python error|Stack \(most|Current thread|Extension modules|  File \"|  \.\.\.)")
_FRAME = re.compile(r'  File "(?P<file>.*)", line (?P<line>\d+) in (?P<function>.*)')


class Assignment:
    def __init__(self, start: Start, worker: WorkerHandle, worker_was_used: bool = False) -> None:
        """Start the job. In a used worker, earlier jobs may make an import fail, so that is no verdict."""
        self.job = start.job
        self.worker = worker
        self.idle = False  # the job is done, and the worker waits to be ended
        self.ready = False  # the job is done, and the worker waits for another candidate
        self._round_answered = False  # a shared round has exactly one answer
        self._cases_done = 0
        self._imported = worker_was_used
        self._between_cases = worker_was_used
        self._builds: list[str] = []  # those that the worker has announced, the outermost first
        self._compiler: str | None = None  # one that was seen among its children
        self._refusal: str | None = None
        self._timeout_message: str | None = None
        self._running_seconds = 0.0  # of the present case
        self._compiling_seconds = 0.0
        self._last_tick = time.monotonic()
        self._last_compiler_look = self._last_tick
        worker.start(start)

    @property
    def activity(self) -> Activity:
        """What the progress line says of this job."""
        job = self.job
        if job.task.has_many_cases:
            return Activity(job.name)
        if self._building:
            return Activity(f"{job.name}: compiling ({self._building})", is_build=True)
        if not self._imported:
            return Activity(f"{job.name}: importing")
        if isinstance(job.task, Alternate):
            return Activity(f"{job.name}: round {job.task.round + 1}")
        if self._remaining:
            return Activity(f"{job.name}: {job.set} {case_label(self._remaining[0])}")
        return Activity(f"{job.name}: finishing")

    def note(self, event: Event) -> None:
        """Follow the job's progress by an event from its worker."""
        self.tick()
        match event:
            case Compiling(what=str(what)):
                self._builds.append(what)
            case Compiling():
                self._builds = self._builds[:-1]
            case Idle():
                self.idle = True
            case Ready():
                self.ready = True
            case SharedRound() | SharedFailure():
                self._round_answered = True
            case Refused():
                self._round_answered = True
                self._refusal = event.message
            case Compared():
                self._between_cases = True
            case Began():
                self._between_cases = False
                self._restart_clocks()
            case Finished() | Measured() | Probed():
                self._between_cases = True
                self._cases_done += 1
                self._restart_clocks()

    def tick(self) -> None:
        """Charge the time since the last tick to compiling or to running, and end a worker that is over a limit."""
        now = time.monotonic()
        if now - self._last_compiler_look > COMPILER_LOOK_SECONDS:
            self._last_compiler_look = now
            self._compiler = self.worker.compiler()
        if self._building:
            self._compiling_seconds += now - self._last_tick
        else:
            self._running_seconds += now - self._last_tick
        self._last_tick = now
        if self._timeout_message or self.job.has_debugger:
            return
        if self._running_seconds > self.job.timeout:
            self._time_out(f"timed out after {self.job.timeout:g} s (--timeout sets the limit)")
        elif self._compiling_seconds > self.job.compile_timeout:
            self._time_out(f"timed out after compiling for {self.job.compile_timeout:g} s (timeouts.compile)")

    def missing_outcomes(self, fidelity: Fidelity) -> list[Finished | Refused]:
        """Once the worker has ended, return the outcomes that it owed and could not send.

        `fidelity` goes into the results, since the worker died before it could tell.
        """
        if isinstance(self.job.task, Alternate):
            return [] if self._round_answered else [Refused(self._explain())]
        if not self.job.variant:
            # aiter's C++ answers an error of HIP with exit(0), so the exit code alone does not tell.
            ended_in_a_call = isinstance(self.job.task, SelfTest) and not self._between_cases
            failed = self._refusal or ended_in_a_call or (not self.idle and self.worker.exit_code != 0)
            return [Refused(self._explain())] if failed else []
        status: Status = "timeout" if self._timeout_message else "error"
        was_stopped = self._timeout_message or self.worker.misconduct
        return [
            Finished(
                Result(
                    variant=self.job.variant.name,
                    set=self.job.set,
                    case=case,
                    fidelity=fidelity,
                    status=status,
                    official_status=status,
                    code=self._code(),
                    message=self._explain(),
                    import_error=names_import_error(self.worker.tail.decode(errors="replace")),
                ),
                exit_code=None if was_stopped else self.worker.exit_code,
            )
            for case in self._lost_cases
        ]

    def rest_of_job(self) -> Job | None:
        """Once the worker has ended, return a job for the cases that it never reached, if there are any."""
        if not self.job.variant or isinstance(self.job.task, Alternate):
            return None
        cases = self._remaining[len(self._lost_cases) :]
        if not cases:
            return None
        candidate = self.job.candidate and replace(self.job.candidate, needs_new_worker=True)
        return replace(self.job, cases=cases, candidate=candidate)

    @property
    def _remaining(self) -> list[Case]:
        return self.job.cases[self._cases_done :]

    @property
    def _lost_cases(self) -> list[Case]:
        """The cases that the worker's end is held against: the one under way, or all if the import failed."""
        if self._between_cases:
            return []
        return self._remaining[:1] if self._imported else self._remaining

    @property
    def _building(self) -> str | None:
        return self._builds[0] if self._builds else self._compiler

    def _restart_clocks(self) -> None:
        """Give the next case its full time limits."""
        self._imported = True
        self._running_seconds = 0.0
        self._compiling_seconds = 0.0
        self._last_compiler_look = self._last_tick
        self._compiler = None

    def _time_out(self, message: str) -> None:
        self._timeout_message = message
        self.worker.ask_where()
        time.sleep(STACK_PRINT_SECONDS)
        self.worker.stop()

    def _code(self) -> Code:
        if self._refusal:
            return "harness-fault"
        if not self._imported:
            return "import-failed"
        if self._timeout_message:
            return "timeout" if self._running_seconds > self.job.timeout else "compile-timeout"
        return "crash"

    def _explain(self) -> str:
        """Return why the worker ended, where the variant was, and what it printed last."""
        cause = self._cause()
        printed = self.worker.tail.decode(errors="replace").splitlines()
        lines = [cause if self._imported else f"on import, {cause}"]
        if place := self._variants_frame(printed):
            lines.append(place)
        own_output = [line[:200] for line in printed if line.strip() and not _STACK_LINE.match(line)]
        if own_output:
            lines += ["last output:", *own_output[-TAIL_LINES:]]
        return "\n".join(lines)

    def _cause(self) -> str:
        if reason := self._timeout_message or self.worker.misconduct:
            return reason
        if self._refusal:
            return f"the harness failed in the worker: {self._refusal}"
        code = self.worker.exit_code
        if code is None or code >= 0:
            return f"the worker exited with code {code} before the case was done"
        hint = ", which is often for lack of memory" if code == -signal.SIGKILL else ""
        return f"the worker crashed: {signal.strsignal(-code)} (signal {-code}){hint}"

    def _variants_frame(self, printed: list[str]) -> str | None:
        """Return the variant's innermost frame, from the stack that Python prints on a crash or when asked."""
        for line in printed:
            frame = _FRAME.match(line)
            if frame and self.job.variant and frame["file"] == self.job.variant.path:
                return f"{Path(frame['file']).name}:{frame['line']} in {frame['function']}"
        return None
