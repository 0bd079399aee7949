"""The devices that this harness holds for itself, usually one, with the workers that run jobs on them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path

from harness.errors import HarnessError
from harness.model.jobs import Job
from harness.model.messages import DeviceFound, Finished
from harness.model.probes import Listed
from harness.model.records import Environment, Result
from harness.model.sharing import SharedRound
from harness.model.tasks import RunEvaluator
from harness.model.variant import Variant
from harness.running.devices import count_gpus, parse_devices
from harness.running.dispatcher import Dispatcher, Routing
from harness.running.fork_server import NVIDIA_NODE, ForkServer
from harness.running.locks import locked
from harness.running.pool import Narrow, Outcome, Pool
from harness.running.progress import Progress
from harness.running.provenance import portable_sha256
from harness.running.standby import Standby, gpu_lock, wait_for_others
from harness.store.privacy import scrub

MAX_GPU_WORKERS = 8
# Idle workers hold GPU memory, which the official flush needs.
MEMORY_PER_WORKER = 8 * 2**30


class JobRunner:
    def __init__(
        self,
        devices: Sequence[tuple[ForkServer, DeviceFound]],
        progress: Progress,
        spread: bool,
        jobs: int | None,
        cpu_server: Callable[[], ForkServer] | None = None,
    ) -> None:
        """`jobs` is the most workers that may share one device.

        `cpu_server` returns the fork server for `on_cpu`, and is called only beside a GPU.
        """
        self._cpu_server = cpu_server
        self._cpu: JobRunner | None = None
        self.environment = devices[0][1].environment
        self.warnings = {text: code for _, found in devices for text, code in found.warnings.items()}
        self.progress = progress
        self.closed = False
        self.on_tick: Callable[[], None] = lambda: None  # called several times a second while jobs run; it may raise
        self.spread = spread  # whether jobs go to a list of devices, each with one worker at a time
        self.together = 1 if spread else _side_by_side(self.environment, jobs)  # how many checks run at once
        self._most_together = self.together
        self._worker_limit: int | None = None
        self._pools = [Pool(server, found, progress, self.together) for server, found in devices]
        self._dispatcher = Dispatcher(self._pools)
        self.device_ids = [pool.device_id for pool in self._pools]
        # GPUs are locked in one order, so that two harnesses never each hold a GPU that the other waits for.
        self._gpus = sorted((found.identity, found.label) for _, found in devices if found.environment.platform.is_gpu)
        self.standby = Standby(self._pools[0], devices[0][1].identity if self.on_gpu else None)

    @property
    def on_gpu(self) -> bool:
        return self.environment.platform.is_gpu

    def limit_workers(self, most: int | None) -> None:
        """Run at most so many checks at once on a device, here and in `on_cpu`. None lifts the limit."""
        self._worker_limit = most
        self.together = min(self._most_together, most or self._most_together)

    def on_cpu(self) -> "JobRunner":
        """Return the runner that compiles for gfx950 and emulates it. Beside a GPU, it is open while this one is."""
        if not self.on_gpu or not self._cpu_server:
            return self
        if not self._cpu:
            server = self._cpu_server()
            self._cpu = JobRunner([(server, server.device())], self.progress, spread=False, jobs=None)
        self._cpu.on_tick = self.on_tick
        self._cpu.limit_workers(self._worker_limit)
        return self._cpu

    def run(
        self,
        jobs: Sequence[Job],
        alone: bool = False,
        on: Routing = "any",
        narrow: Narrow | None = None,
        later: int = 0,
    ) -> Iterator[tuple[Job, Outcome | None]]:
        """Run jobs, and yield each outcome with its job. Several times a second the outcome is None.

        Every job gets a new worker, apart from tuning's candidates.

        On one device, checks come first and run side by side. On a GPU, the other jobs then run one at a time in the
        order given. With `alone`, all jobs do.

        On several devices, `on` chooses each job's device, and each device takes its jobs in order. But jobs that are
        `alone` and may go to any device all go to the first, so that their times can be compared.

        `later` is how many jobs the caller will bring next. Their workers start with those of the checks.
        """
        copies = len(self._pools) if on == "every" else 1
        self.progress.expect(copies * sum(len(job.cases) for job in jobs))
        if self.spread and not (alone and on == "any"):
            events = self._dispatcher.run(jobs, on, narrow)
        else:
            events = self._run_on_first_device(jobs, alone, narrow, later)
        for pool, job, outcome in events:
            self.on_tick()
            if isinstance(outcome, SharedRound):
                self.progress.advance(len(job.cases))
                for result in chain.from_iterable(outcome.results):
                    _scrub(result)
            elif outcome is not None and not isinstance(outcome, Listed):
                self.progress.advance()
            if isinstance(outcome, Finished) and job.variant:
                self._complete(outcome.result, job, job.variant, pool)
            yield job, outcome

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Lock the GPUs against other harnesses, waiting if need be. The workers end with the block."""
        with ExitStack() as stack:
            for identity, label in self._gpus:
                stack.enter_context(locked(gpu_lock(identity), partial(self._give_way, label)))
            stack.callback(self.stop)
            self.standby.hand_over()
            for identity, label in self._gpus:
                waiting = f"A `harness watch` still has {label} open. If it is suspended, resume it or end it."
                wait_for_others(identity, partial(self.progress.say, waiting))
            yield

    def stop(self) -> None:
        """End every worker. Further jobs get new ones."""
        self._dispatcher.close()
        if self._cpu:
            self._cpu.stop()

    def close(self) -> None:
        self.closed = True
        self.standby.end()
        self.stop()

    def _give_way(self, label: str) -> None:
        """Prepare to wait for a GPU. The harness that has locked it may be waiting for our standby to end."""
        self.standby.end()
        self.progress.say(f"Another harness is using {label}. Waiting for it to finish.")

    def _run_on_first_device(
        self, jobs: Sequence[Job], alone: bool, narrow: Narrow | None, later: int
    ) -> Iterator[tuple[Pool, Job, Outcome | None]]:
        pool = self._pools[0]
        side_by_side = []
        one_at_a_time = []
        for job in jobs:
            if alone or (self.on_gpu and not job.task.shares_gpu):
                one_at_a_time.append(job)
            else:
                side_by_side.append(job)
        together = max(1, min(self.together, len(side_by_side)))
        for job, outcome in pool.run(side_by_side, together, len(one_at_a_time) + later, narrow):
            yield pool, job, outcome
        for job, outcome in pool.run(one_at_a_time, narrow=narrow):
            yield pool, job, outcome

    def _complete(self, result: Result, job: Job, variant: Variant, pool: Pool) -> None:
        """Add to a worker's result where it ran and what ran, and apply its warnings' severities."""
        result.device = pool.label
        result.device_id = pool.device_id
        result.source_sha256 = variant.sha256
        if job.tuned:
            result.source_sha256 = job.tuned.file_sha256  # together with `params`, this says what ran
            for tuned in job.tuned.cases:
                if tuned.case == result.case:
                    result.params = tuned.params
                    result.add_warnings(dict.fromkeys(tuned.warnings, "stale-tuning"))
        if self.environment.platform.uses_stand_ins:
            result.portable_sha256 = portable_sha256()
        _scrub(result)
        if not isinstance(job.task, RunEvaluator):  # that verdict is the evaluator's
            result.apply_severities()


@contextmanager
def open_runner(device: str, verbose: bool = False, jobs: int | None = None, hold: bool = True) -> Iterator[JobRunner]:
    """Open the devices that the text of `--device` names. `jobs` is the most workers that may share one device.

    Without `hold` the GPUs stay unlocked, and the caller runs its jobs inside `JobRunner.holding`.
    """
    names = parse_devices(device)
    spread = len(names) > 1
    warnings = {}
    if names == ["all"]:
        names = [f"cuda:{index}" for index in range(count_gpus())]
        spread = bool(names)
        if not names:
            names = ["auto"]
            warnings["--device all found no GPU, so this ran on the CPU"] = "other-device"
    with ExitStack() as stack:

        def start(name: str) -> ForkServer:
            return stack.enter_context(closing(ForkServer(name)))

        servers = [start(name) for name in names]
        cpu_server = cache(partial(start, "cpu"))
        if Path(NVIDIA_NODE).exists() and not names[0].startswith("cpu"):
            cpu_server()  # so that both servers load torch at the same time
        progress = Progress(verbose)
        stack.callback(progress.close)
        found = [server.device() for server in servers]
        check_one_model(found)
        runner = JobRunner(list(zip(servers, found, strict=True)), progress, spread, jobs, cpu_server)
        runner.warnings |= warnings
        if hold:
            stack.enter_context(runner.holding())
        stack.callback(runner.close)
        yield runner


def _scrub(result: Result) -> None:
    """Take paths and names of this machine out of a result's texts."""
    result.message = scrub(result.message)
    result.set_warnings({scrub(text): code for text, code in result.coded_warnings.items()})


def check_one_model(found: Sequence[DeviceFound]) -> None:
    """Raise unless the devices are separate GPUs, or cores, of one model."""
    if len({each.environment.model for each in found}) > 1:
        listed = ", ".join(f"{each.label} is {each.environment.model}" for each in found)
        raise HarnessError(
            f"Times from different GPU models cannot be ranked together: {listed}. Give --device GPUs of one model."
        )
    if len({each.identity for each in found}) < len(found):
        raise HarnessError("Some of these devices are parts of one GPU, and would disturb each other. Choose one.")


def _side_by_side(environment: Environment, jobs: int | None) -> int:
    """Return how many workers may use the device at once."""
    wanted = jobs or len(os.sched_getaffinity(0))
    if not environment.platform.is_gpu:
        return wanted
    if environment.platform.shares_gpu:
        return max(1, min(wanted, (environment.memory or 0) // MEMORY_PER_WORKER, MAX_GPU_WORKERS))
    return 1
