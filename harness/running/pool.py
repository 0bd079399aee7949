"""Give jobs to workers, and turn whatever becomes of the workers into events."""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from harness.errors import HarnessError
from harness.model.messages import Compared, DeviceFound, Finished, Job, Measured, Ready, Refused
from harness.model.records import Result
from harness.model.sharing import SharedFailure, SharedRound
from harness.running.assignment import Assignment
from harness.running.fork_server import START_SECONDS, ForkServer
from harness.running.progress import Progress
from harness.running.provenance import device_id
from harness.running.worker_handle import WorkerHandle

Outcome = Finished | SharedRound | SharedFailure | Measured | Compared | Refused
Narrow = Callable[[Job], Job | None]  # what is still wanted of a job when its turn comes
TICK_SECONDS = 0.1
# A scheduler ends a job by signalling all its processes. If ours comes within this time, no variant is blamed.
GRACE_SECONDS = 0.5


class Pool:
    """Workers start in batches and then wait, idle, with no variant imported. So start-up is overlapped, yet a job that
    runs alone never shares the device or the host with a worker that is starting or ending. One that has left nothing
    running may stay idle after its job, and is ended while the next batch starts.

    A worker that has run a candidate of tuning stays for the next, until a job of another kind comes."""

    def __init__(self, server: ForkServer, found: DeviceFound, progress: Progress, batch: int) -> None:
        self.label = found.label
        self.device_id = device_id(found.identity)
        self.abandoned = False  # set from another thread, to make `run` give up
        self._server = server
        self._progress = progress
        self._batch = batch
        self._unobserved = found.environment.platform.fidelity  # of a row whose worker died before it could tell
        self._spare: list[WorkerHandle] = []
        self._idle: list[WorkerHandle] = []  # done with their jobs
        self._tuning: list[WorkerHandle] = []  # those that were given candidates and live, the oldest first
        self._kind: object = None  # of their jobs
        self._stocked = 0.0
        self._busy: list[Assignment] = []

    def run(
        self, jobs: Sequence[Job], together: int | None = None, later: int = 0, narrow: Narrow | None = None
    ) -> Iterator[tuple[Job, Outcome | None]]:
        """Yield what the jobs give, and None at every tick. Without `together`, each job runs alone.
        Workers for `later` more jobs are started on the way."""
        waiting, seats = deque(jobs), together or 1
        share_cores = seats > 1 and "OMP_NUM_THREADS" not in os.environ
        threads = max(1, len(os.sched_getaffinity(0)) // seats) if share_cores else None
        while waiting or self._busy:
            if self.abandoned:
                raise HarnessError("The run was stopped.")
            while waiting and len(self._busy) < seats:
                if not (wanted := narrow(waiting[0]) if narrow else waiting[0]):
                    waiting.popleft()
                    continue
                used = self._used_worker(wanted, alone=together is None)
                if not used and not self._spare:
                    most = seats - len(self._busy) if wanted.source else max(self._batch, seats)
                    self._stock(min(len(waiting) + later, most))
                if wanted.protocol.flush == "official":
                    self._end_idle()  # that flush needs their memory
                if not (worker := used or self._take_ready(all_ready=together is None)):
                    break
                waiting.popleft()
                neighbours = len(self._spare) + len(self._idle) + len(self._tuning) - bool(used)
                self._tuning += [worker] if wanted.source and not used else []
                job = replace(wanted, neighbours=neighbours, threads=threads)
                self._busy.append(Assignment(job, worker, bool(used)))
            if not waiting and not self._busy:
                return
            self._wait([*self._starting(), *(assignment.worker for assignment in self._busy)])
            for assignment in list(self._busy):
                yield from ((assignment.job, outcome) for outcome in self._follow(assignment, waiting))
            self._progress.show(self.label, [assignment.activity for assignment in self._busy])
            yield jobs[0], None

    def close(self) -> None:
        for worker in self._idle:  # it has left nothing running, so nobody needs to wait while it closes the GPU
            worker.close()
        workers = {*self._spare, *self._tuning, *(assignment.worker for assignment in self._busy)}
        self._spare, self._idle, self._tuning, self._busy = [], [], [], []
        self._end(list(workers))

    def _used_worker(self, job: Job, alone: bool) -> WorkerHandle | None:
        """The oldest that is free, so that one worker does all the timing, and only one has a flush buffer.

        The official flush leaves no room for others, so its checks and its timing share no workers.
        """
        phase = job.task if job.protocol.flush == "official" else None
        kind = (job.variant, job.problem, job.protocol.mode, phase) if job.source else None
        free = [worker for worker in self._tuning if all(worker is not each.worker for each in self._busy)]
        if free and kind != self._kind:
            self._tuning, self._idle, free = [], [*self._idle, *free], []
            if self._spare:  # or else while the next ones start
                self._end_idle()
        self._kind = kind
        return free[0] if free and not job.fresh and not (alone and self._starting()) else None

    def _end(self, workers: list[WorkerHandle]) -> None:
        for worker in workers:
            worker.stop()
        deadline = time.monotonic() + 10
        while (living := [worker for worker in workers if not worker.ended]) and time.monotonic() < deadline:
            self._wait(living)
        for worker in workers:
            worker.close()

    def _stock(self, count: int) -> None:
        self._stocked = time.monotonic()
        for _ in range(count):
            self._spare.append(WorkerHandle(self._server))
        self._end_idle()

    def _end_idle(self) -> None:
        idle, self._idle = self._idle, []
        self._end(idle)

    def _starting(self) -> list[WorkerHandle]:
        return [worker for worker in self._spare if not worker.events]

    def _take_ready(self, all_ready: bool) -> WorkerHandle | None:
        starting = self._starting()
        overdue = time.monotonic() - self._stocked > START_SECONDS
        if any(worker.ended for worker in starting) or (overdue and starting):
            raise self._server.failure()
        if len(starting) == len(self._spare) or (all_ready and starting):
            return None
        worker = next(worker for worker in self._spare if worker.events)
        if not isinstance(event := worker.events.popleft(), Ready):
            cause = event.message if isinstance(event, Refused) else event
            raise HarnessError(f"A worker could not start on the device: {cause}. See `harness doctor`.")
        self._spare.remove(worker)
        return worker

    def _wait(self, workers: list[WorkerHandle]) -> None:
        poll = select.poll()
        for descriptor in (descriptor for worker in workers for descriptor in worker.descriptors):
            poll.register(descriptor, select.POLLIN)
        poll.poll(TICK_SECONDS * 1000)
        for worker in workers:
            worker.read()

    def _follow(self, assignment: Assignment, waiting: deque[Job]) -> Iterator[Outcome]:
        job, worker = assignment.job, assignment.worker
        self._progress.output(job.variant.name if job.variant else job.task, worker.take_output())
        while worker.events:
            assignment.note(event := worker.events.popleft())
            if isinstance(event, Refused) and event.fatal:
                raise HarnessError(event.message)
            if isinstance(event, Finished | SharedRound | SharedFailure | Measured | Compared) or (
                isinstance(event, Refused) and job.task == "alternate"
            ):
                yield event
        if assignment.ready and not worker.ended:
            self._busy.remove(assignment)
            return
        if not worker.ended and not assignment.idle:
            assignment.tick()
            return
        if worker.ended and not worker.stopped and worker.exit_code in (None, -signal.SIGTERM, -signal.SIGKILL):
            time.sleep(GRACE_SECONDS)
        self._busy.remove(assignment)
        self._tuning = [each for each in self._tuning if each is not worker]
        if worker.ended:
            worker.close()
        else:
            self._idle.append(worker)
        lost, status, code, message, rest = assignment.aftermath()
        if not job.variant or job.task == "alternate":
            if not assignment.answered if job.task == "alternate" else assignment.failed:
                yield Refused(message)
            return
        for case in lost:
            yield Finished(
                Result(
                    variant=job.variant.name,
                    set=job.set,
                    case=case,
                    fidelity=self._unobserved,
                    status=status,
                    official_status=status,
                    code=code,
                    message=message,
                )
            )
        if rest:
            waiting.appendleft(rest)
