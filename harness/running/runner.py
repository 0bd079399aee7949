"""The devices that this harness holds for itself, usually one, with the workers that run jobs on them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path

from harness.errors import HarnessError
from harness.model.messages import DeviceFound, Finished, Job
from harness.model.records import Environment, Result
from harness.model.sharing import SharedRound
from harness.model.variant import Variant
from harness.running.devices import count_gpus, parse_devices
from harness.running.dispatcher import Dealing, Dispatcher
from harness.running.fork_server import NVIDIA_NODE, ForkServer
from harness.running.locks import locked
from harness.running.pool import Narrow, Outcome, Pool
from harness.running.progress import Progress
from harness.running.provenance import portable_sha256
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
        """`cpu_server` gives the fork server of `on_cpu`, and is called only beside a GPU."""
        self._cpu_server = cpu_server
        self._cpu: JobRunner | None = None
        self.environment = devices[0][1].environment
        self.warnings = {text: code for _, found in devices for text, code in found.warnings.items()}
        self.progress = progress
        self.closed = False
        self.on_tick: Callable[[], None] = lambda: None  # called several times a second while jobs run; it may raise
        self.spread = spread  # over a list of devices, each with one worker at a time
        self.together = 1 if spread else _side_by_side(self.environment, jobs)
        self._pools = [Pool(server, found, progress, self.together) for server, found in devices]
        self._dispatcher = Dispatcher(self._pools)
        self.device_ids = [pool.device_id for pool in self._pools]
        # In one order everywhere, so that two harnesses never each hold a GPU that the other waits for.
        self._gpus = sorted((found.identity, found.label) for _, found in devices if found.environment.platform.is_gpu)

    @property
    def on_gpu(self) -> bool:
        return self.environment.platform.is_gpu

    def on_cpu(self) -> "JobRunner":
        """The runner that compiles for gfx950 and emulates it. Beside a GPU it stays open as long as this one."""
        if not self.on_gpu or not self._cpu_server:
            return self
        if not self._cpu:
            server = self._cpu_server()
            self._cpu = JobRunner([(server, server.device())], self.progress, spread=False, jobs=None)
        self._cpu.on_tick = self.on_tick
        return self._cpu

    def run(
        self,
        jobs: Sequence[Job],
        alone: bool = False,
        on: Dealing = "any",
        narrow: Narrow | None = None,
        later: int = 0,
    ) -> Iterator[tuple[Job, Outcome | None]]:
        """Each job but a candidate gets a new worker. Yields what the jobs give, and None several times a second.

        On one device, checks come first, side by side; on a GPU the rest then run one at a time in the order given.
        With `alone` all jobs do. On several devices, `on` deals the jobs out and each device takes its own in order;
        but jobs that are `alone` and may go to any device all go to the first, so that their times can be compared.
        `later` is how many jobs the caller will bring next, whose workers start with those of the checks.
        """
        self.progress.expect(sum(len(job.cases) for job in jobs) * (len(self._pools) if on == "every" else 1))
        dealt = self.spread and not (alone and on == "any")
        events = self._dispatcher.run(jobs, on, narrow) if dealt else self._on_first(jobs, alone, narrow, later)
        for pool, job, outcome in events:
            self.on_tick()
            if outcome is not None:
                self.progress.advance(len(job.cases) if isinstance(outcome, SharedRound) else 1)
            if isinstance(outcome, Finished) and job.variant:
                self._stamp(outcome.result, job, job.variant, pool)
            for result in chain.from_iterable(outcome.results) if isinstance(outcome, SharedRound) else ():
                result.set_warnings({scrub(text): code for text, code in result.coded_warnings.items()})
            yield job, outcome

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep other harnesses off the GPUs, after waiting for any that has one. Its end ends the workers."""
        with ExitStack() as stack:
            for identity, label in self._gpus:
                waiting = f"Another harness is using {label}. Waiting for it to finish."
                stack.enter_context(locked(f"gpu {identity}", partial(self.progress.say, waiting)))
            stack.callback(self.stop)
            yield

    def stop(self) -> None:
        """End every worker. Further jobs get new ones."""
        self._dispatcher.close()
        if self._cpu:
            self._cpu.stop()

    def close(self) -> None:
        self.closed = True
        self.stop()

    def _on_first(
        self, jobs: Sequence[Job], alone: bool, narrow: Narrow | None, later: int
    ) -> Iterator[tuple[Pool, Job, Outcome | None]]:
        pool = self._pools[0]
        exclusive = [job for job in jobs if alone or (self.on_gpu and job.task != "check")]
        shared = [job for job in jobs if not alone and (not self.on_gpu or job.task == "check")]
        for phase in (
            pool.run(shared, max(1, min(self.together, len(shared))), len(exclusive) + later, narrow),
            pool.run(exclusive, narrow=narrow),
        ):
            yield from ((pool, job, outcome) for job, outcome in phase)

    def _stamp(self, result: Result, job: Job, variant: Variant, pool: Pool) -> None:
        result.device, result.device_id = pool.label, pool.device_id
        result.source_sha256 = job.file_sha256 or variant.sha256  # with `params`, this says what ran
        for tuned in (tuned for tuned in job.tuned if tuned.case == result.case):
            result.params = tuned.params
            result.add_warnings(dict.fromkeys(tuned.warnings, "stale-tuning"))
        result.portable_sha256 = portable_sha256() if self.environment.platform.uses_stand_ins else None
        result.message = scrub(result.message)
        result.set_warnings({scrub(text): code for text, code in result.coded_warnings.items()})
        if job.task != "official":  # that verdict is the evaluator's
            result.apply_severities()


@contextmanager
def open_runner(device: str, verbose: bool = False, jobs: int | None = None, hold: bool = True) -> Iterator[JobRunner]:
    """`device` is the text of `--device`, and `jobs` the most workers that may share one device.

    Without `hold` the GPUs stay free, and the caller runs its jobs inside `JobRunner.holding`."""
    names = parse_devices(device)
    spread, notes = names == ["all"] or len(names) > 1, {}
    if names == ["all"] and not (names := [f"cuda:{index}" for index in range(count_gpus())]):
        names, spread, notes = ["auto"], False, {"--device all found no GPU, so the CPU ran": "other-device"}
    with ExitStack() as stack:

        def start(name: str) -> ForkServer:
            return stack.enter_context(closing(ForkServer(name)))

        servers = [start(name) for name in names]
        cpu_server = cache(partial(start, "cpu"))
        if Path(NVIDIA_NODE).exists() and not names[0].startswith("cpu"):
            cpu_server()  # so that both load torch at the same time
        progress = Progress(verbose)
        stack.callback(progress.close)
        found = [server.device() for server in servers]
        check_one_model(found)
        runner = JobRunner(list(zip(servers, found, strict=True)), progress, spread, jobs, cpu_server)
        runner.warnings |= notes
        if hold:
            stack.enter_context(runner.holding())
        stack.callback(runner.close)
        yield runner


def check_one_model(found: Sequence[DeviceFound]) -> None:
    if len({each.environment.model for each in found}) > 1:
        listed = ", ".join(f"{each.label} is {each.environment.model}" for each in found)
        raise HarnessError(f"Different models cannot share a ranking: {listed}. Give --device those of one model.")
    if len({each.identity for each in found}) < len(found):
        raise HarnessError("Some of these devices are parts of one GPU, and would disturb each other. Choose one.")


def _side_by_side(environment: Environment, jobs: int | None) -> int:
    wanted = jobs or len(os.sched_getaffinity(0))
    if not environment.platform.is_gpu:
        return wanted
    if environment.platform.shares_gpu:
        return max(1, min(wanted, (environment.memory or 0) // MEMORY_PER_WORKER, MAX_GPU_WORKERS))
    return 1
