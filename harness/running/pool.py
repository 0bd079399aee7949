"""Give jobs to the workers of one device, and turn whatever becomes of the workers into outcomes."""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from harness.errors import HarnessError
from harness.model.jobs import Job
from harness.model.messages import Compared, DeviceFound, Finished, Measured, Ready, Refused, Start, Surveyed
from harness.model.probes import Listed, Probed
from harness.model.sharing import SharedFailure, SharedRound
from harness.model.tasks import Alternate
from harness.running.assignment import Assignment
from harness.running.fork_server import START_SECONDS, ForkServer
from harness.running.progress import Progress
from harness.running.provenance import device_id
from harness.running.worker_handle import WorkerHandle

Answer = Finished | SharedRound | SharedFailure | Measured | Compared | Surveyed | Listed | Probed
Outcome = Answer | Refused
Narrow = Callable[[Job], Job | None]  # returns what is still wanted of a job when its turn comes
TICK_SECONDS = 0.1
END_SECONDS = 10  # how long workers may take to end
# A scheduler ends a job by signalling all its processes. If our signal comes within this time, no variant is blamed.
GRACE_SECONDS = 0.5


class Pool:
    """The workers of one device.

    Workers start in batches, and then wait with no variant imported. So their start-up overlaps, and yet a job that
    runs alone never shares the device or the host with a worker that is starting or ending.

    A worker that has left nothing running may stay idle after its job, and is ended while the next batch starts. A
    worker that has run a candidate of tuning stays for the next candidate, until a job of another kind comes.
    """

    def __init__(self, server: ForkServer, found: DeviceFound, progress: Progress, batch: int) -> None:
        self.label = found.label
        self.device_id = device_id(found.identity)
        self.abandoned = False  # another thread sets this to make `run` give up
        self._server = server
        self._progress = progress
        self._batch = batch
        self._platform = found.environment.platform
        self._spare: list[WorkerHandle] = []  # starting, or waiting for their first job
        self._busy: list[Assignment] = []
        self._idle: list[WorkerHandle] = []  # done with their jobs
        self._tuning: list[WorkerHandle] = []  # the living workers that were given candidates, the oldest first
        self._tuning_kind: object = None  # what their candidates have in common
        self._batch_began = 0.0

    def run(
        self, jobs: Sequence[Job], together: int | None = None, later: int = 0, narrow: Narrow | None = None
    ) -> Iterator[tuple[Job, Outcome | None]]:
        """Yield each outcome with its job, and None at every tick.

        `together` is how many jobs may run at once. Without it, each job runs alone. The workers for `later` more jobs
        are started on the way.
        """
        waiting = deque(jobs)
        while waiting or self._busy:
            if self.abandoned:
                raise HarnessError("The run was stopped.")
            self._start_jobs(waiting, together, later, narrow)
            if not waiting and not self._busy:
                return
            self._read_from([*self._starting(), *(assignment.worker for assignment in self._busy)])
            for assignment in list(self._busy):
                for outcome in self._follow(assignment, waiting):
                    yield assignment.job, outcome
            self._progress.show(self.label, [assignment.activity for assignment in self._busy])
            yield jobs[0], None

    def start_batch(self, count: int) -> None:
        """Start spare workers, without waiting for them, and end the idle ones meanwhile."""
        self._batch_began = time.monotonic()
        for _ in range(count):
            self._spare.append(WorkerHandle(self._server))
        self._end_idle()

    def drop_failed_spares(self) -> None:
        """End the spare workers that could not start, or have been killed, so that no job is blamed for that."""
        failed = []
        for worker in self._spare:
            worker.read()
            if worker.ended or not all(isinstance(event, Ready) for event in worker.events):
                failed.append(worker)
        self._spare = [worker for worker in self._spare if worker not in failed]
        self._end(failed)

    def end_spares(self) -> None:
        """End the spare workers, and wait until they have closed the device."""
        spare = self._spare
        self._spare = []
        self._end(spare)

    def close(self) -> None:
        """End every worker."""
        # These workers have nothing running, so nobody needs to wait while they close the GPU.
        quiet = list(self._idle)
        if self._platform.shares_gpu:
            quiet += [worker for worker in self._spare if worker.events]
        for worker in quiet:
            worker.close()
        workers = {*self._spare, *self._tuning, *(assignment.worker for assignment in self._busy)} - set(quiet)
        self._spare = []
        self._busy = []
        self._idle = []
        self._tuning = []
        self._end(list(workers))

    def _start_jobs(self, waiting: deque[Job], together: int | None, later: int, narrow: Narrow | None) -> None:
        """Take jobs off `waiting` and start them, for as long as there is room and a worker is ready."""
        alone = together is None
        seats = together or 1
        while waiting and len(self._busy) < seats:
            job = narrow(waiting[0]) if narrow else waiting[0]
            if job is None:
                waiting.popleft()
                continue
            used = self._free_tuning_worker(job, alone)
            if not used and not self._spare:
                most = seats - len(self._busy) if job.candidate else max(self._batch, seats)
                self.start_batch(min(len(waiting) + later, most))
            if job.protocol.flush == "official":
                self._end_idle()  # that flush needs their memory
            worker = used or self._take_ready(wait_for_all=alone)
            if worker is None:
                return
            waiting.popleft()
            neighbours = [other for other in (*self._spare, *self._idle, *self._tuning) if other is not worker]
            if job.candidate and not used:
                self._tuning.append(worker)
            start = Start(job, len(neighbours), _threads_for_each(seats))
            self._busy.append(Assignment(start, worker, worker_was_used=used is not None))

    def _free_tuning_worker(self, job: Job, alone: bool) -> WorkerHandle | None:
        """Return a worker that has run candidates like this job's, and retire those that ran another kind.

        The oldest is taken, so that one worker does all the timing, and only that one has a flush buffer.
        """
        kind = _kind_of_candidate(job)
        busy = {assignment.worker for assignment in self._busy}
        free = [worker for worker in self._tuning if worker not in busy]
        if free and kind != self._tuning_kind:
            self._idle += free
            self._tuning = []
            free = []
            if self._spare:  # otherwise they are ended while the next batch starts
                self._end_idle()
        self._tuning_kind = kind
        if not free or not job.candidate or job.candidate.needs_new_worker:
            return None
        if alone and self._starting():
            return None
        return free[0]

    def _starting(self) -> list[WorkerHandle]:
        return [worker for worker in self._spare if not worker.events]

    def _take_ready(self, wait_for_all: bool) -> WorkerHandle | None:
        """Take a spare worker that has finished starting. Return None if the caller has to wait."""
        starting = self._starting()
        overdue = time.monotonic() - self._batch_began > START_SECONDS
        if any(worker.ended for worker in starting) or (overdue and starting):
            raise self._server.failure()
        if len(starting) == len(self._spare) or (wait_for_all and starting):
            return None
        worker = next(worker for worker in self._spare if worker.events)
        event = worker.events.popleft()
        if not isinstance(event, Ready):
            cause = event.message if isinstance(event, Refused) else event
            raise HarnessError(f"A worker could not start on the device: {cause}. See `harness doctor`.")
        self._spare.remove(worker)
        return worker

    def _read_from(self, workers: list[WorkerHandle]) -> None:
        """Wait for at most one tick until a worker has sent something, and read from all of them."""
        poll = select.poll()
        for worker in workers:
            for descriptor in worker.descriptors:
                poll.register(descriptor, select.POLLIN)
        poll.poll(TICK_SECONDS * 1000)
        for worker in workers:
            worker.read()

    def _follow(self, assignment: Assignment, waiting: deque[Job]) -> Iterator[Outcome]:
        """Yield the job's new outcomes. If its worker has ended, the cases that it never reached wait again."""
        worker = assignment.worker
        yield from self._new_outcomes(assignment)
        if assignment.ready and not worker.ended:
            self._busy.remove(assignment)
            return
        if not worker.ended and not assignment.idle:
            assignment.tick()
            return
        self._retire(assignment)
        yield from assignment.missing_outcomes(self._platform.fidelity)
        if rest := assignment.rest_of_job():
            waiting.appendleft(rest)

    def _new_outcomes(self, assignment: Assignment) -> Iterator[Outcome]:
        worker = assignment.worker
        self._progress.output(assignment.job.name, worker.take_output())
        while worker.events:
            event = worker.events.popleft()
            assignment.note(event)
            if isinstance(event, Answer):
                yield event
            elif isinstance(event, Refused):
                if event.fatal:
                    raise HarnessError(event.message)
                if isinstance(assignment.job.task, Alternate):  # other jobs report it when their worker has ended
                    yield event

    def _retire(self, assignment: Assignment) -> None:
        """Take a worker that has ended, or is idle, off its job."""
        worker = assignment.worker
        if worker.ended and not worker.stopped and worker.exit_code in (None, -signal.SIGTERM, -signal.SIGKILL):
            time.sleep(GRACE_SECONDS)
        self._busy.remove(assignment)
        if worker in self._tuning:
            self._tuning.remove(worker)
        if worker.ended:
            worker.close()
        else:
            self._idle.append(worker)

    def _end_idle(self) -> None:
        idle = self._idle
        self._idle = []
        self._end(idle)

    def _end(self, workers: list[WorkerHandle]) -> None:
        for worker in workers:
            worker.stop()
        deadline = time.monotonic() + END_SECONDS
        while time.monotonic() < deadline:
            living = [worker for worker in workers if not worker.ended]
            if not living:
                break
            self._read_from(living)
        for worker in workers:
            worker.close()


def _kind_of_candidate(job: Job) -> object:
    """Return a value that is equal for candidates which may use the same worker. Other jobs give None."""
    if not job.candidate:
        return None
    # The official flush leaves no memory for other workers, so its checks and its timing share none.
    task = type(job.task) if job.protocol.flush == "official" else None
    return job.variant, job.problem, job.protocol.mode, task


def _threads_for_each(workers: int) -> int | None:
    """Return each worker's share of the cores. None leaves torch's own number, or the user's."""
    if workers == 1 or "OMP_NUM_THREADS" in os.environ:
        return None
    return max(1, len(os.sched_getaffinity(0)) // workers)
