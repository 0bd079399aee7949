"""One job in one worker: how far it is, how much time it has left, and what its end means for its cases."""

import re
import signal
import time
from pathlib import Path

from msgspec.structs import replace

from harness.model.diagnostics import Code
from harness.model.messages import Began, Compiling, Event, Finished, Idle, Job, Measured, Ready, Refused
from harness.model.records import Case, Status, shape_label
from harness.model.sharing import SharedFailure, SharedRound
from harness.running.worker_handle import WorkerHandle

LOOK_EVERY = 0.25
TAIL_LINES = 4
_STACK = re.compile(r"^(Fatal Python error|Stack \(most|Current thread|Extension modules|  File \"|  \.\.\.)")


class Assignment:
    def __init__(self, job: Job, worker: WorkerHandle, used: bool = False) -> None:
        """A worker that was `used` may fail in an import because of earlier jobs, so that is no verdict."""
        self.job = job
        self.worker = worker
        self.idle = self.ready = False
        self.answered = False  # for a shared round, which has one answer
        self._done = 0
        self._imported = self._between_cases = used
        self._builds: list[str] = []
        self._compiler: str | None = None
        self._refusal: str | None = None
        self._timed_out: str | None = None
        self._running = self._compiling = 0.0
        self._ticked = self._looked = time.monotonic()
        worker.start(job)

    @property
    def remaining(self) -> list[Case]:
        return self.job.cases[self._done :]

    @property
    def failed(self) -> bool:
        return bool(self._refusal or (not self.idle and self.worker.exit_code != 0))

    @property
    def building(self) -> str | None:
        return self._builds[0] if self._builds else self._compiler

    @property
    def activity(self) -> str:
        name = self.job.variant.name if self.job.variant else self.job.task
        if self.building:
            return f"{name}: compiling ({self.building})"
        if self._imported and self.job.task == "alternate":
            return f"{name}: round {self.job.round + 1}"
        if self._imported and self.remaining:
            return f"{name}: {self.job.set} {shape_label(self.remaining[0])}"
        return f"{name}: {'finishing' if self._imported else 'importing'}"

    def note(self, event: Event) -> None:
        self.tick()
        self.answered |= isinstance(event, SharedRound | SharedFailure | Refused)
        if isinstance(event, Compiling):
            self._builds = [*self._builds, event.what] if event.what else self._builds[:-1]
        elif isinstance(event, Idle):
            self.idle = True
        elif isinstance(event, Ready):
            self.ready = True
        elif isinstance(event, Refused):
            self._refusal = event.message
        elif isinstance(event, Began | Finished | Measured):
            self._imported = True
            self._between_cases = not isinstance(event, Began)
            self._done += self._between_cases
            self._running = self._compiling = 0.0
            self._looked, self._compiler = self._ticked, None

    def tick(self) -> None:
        """Charge the time since the last tick to compiling or to running, and end a worker that is over either."""
        now = time.monotonic()
        if now - self._looked > LOOK_EVERY:
            self._looked, self._compiler = now, self.worker.compiler()
        if self.building:
            self._compiling += now - self._ticked
        else:
            self._running += now - self._ticked
        self._ticked = now
        if self._timed_out or self.job.pdb:
            return
        if self._running > self.job.timeout:
            self._timed_out = f"timed out after {self.job.timeout:g} s (--timeout sets the limit)"
        elif self._compiling > self.job.compile_timeout:
            self._timed_out = f"timed out after compiling for {self.job.compile_timeout:g} s (timeouts.compile)"
        if self._timed_out:
            self.worker.ask_where()
            time.sleep(0.05)
            self.worker.stop()

    def aftermath(self) -> tuple[list[Case], Status, Code, str, Job | None]:
        """For a worker that has ended: the cases that it lost, why, and a job for those that deserve a new worker."""
        lost = [] if self._between_cases else self.remaining[:1] if self._imported else self.remaining
        rest = self.remaining[len(lost) :]
        status: Status = "timeout" if self._timed_out else "error"
        again = replace(self.job, cases=rest, fresh=True) if rest else None
        return lost, status, self._code(), self._explain(), again

    def _code(self) -> Code:
        if self._refusal:
            return "harness-fault"
        if not self._imported:
            return "import-failed"
        if self._timed_out:
            return "timeout" if self._running > self.job.timeout else "compile-timeout"
        return "crash"

    def _explain(self) -> str:
        code = self.worker.exit_code
        if reason := self._timed_out or self.worker.misconduct:
            cause = reason
        elif self._refusal:
            cause = f"the harness failed in the worker: {self._refusal}"
        elif code is not None and code < 0:
            hint = ", which is often for lack of memory" if code == -signal.SIGKILL else ""
            cause = f"the worker crashed: {signal.strsignal(-code)} (signal {-code}){hint}"
        else:
            cause = f"the worker exited with code {code} before the case was done"
        printed = self.worker.tail.decode(errors="replace").splitlines()
        said = [line[:200] for line in printed if line.strip() and not _STACK.match(line)][-TAIL_LINES:]
        lines = [cause if self._imported else f"on import, {cause}", *self._where(printed)]
        return "\n".join(lines + (["last output:", *said] if said else []))

    def _where(self, printed: list[str]) -> list[str]:
        """The variant's innermost frame, from the stack that Python prints on a crash or when asked."""
        for line in printed:
            match = re.match(r'  File "(.*)", line (\d+) in (.*)', line)
            if match and self.job.variant and match[1] == self.job.variant.path:
                return [f"{Path(match[1]).name}:{match[2]} in {match[3]}"]
        return []
