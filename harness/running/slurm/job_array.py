"""A job array that calls functions. All of its state lies in its folder, so any later harness can take it over."""

import pickle
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec

from harness.config.settings import SlurmSettings
from harness.errors import HarnessError, NoVerdict
from harness.running.progress import Activity, Progress
from harness.running.runner import JobRunner
from harness.running.slurm import commands
from harness.running.slurm.logs import Logs
from harness.running.slurm.node import Slot, serve
from harness.store.files import write_whole

# The controller serves everybody, so it is asked less often as the wait grows.
SHORTEST_PAUSE = 0.5
LONGEST_PAUSE = 10.0
PAUSE_SHARE = 1 / 30  # of the time waited so far
PATIENCE_SECONDS = 300  # with a controller that does not answer
CANCEL_SECONDS = 60


class ArraySpec(msgspec.Struct, kw_only=True):
    """What to submit, and what has been submitted."""

    name: str
    settings: SlurmSettings
    device: str
    verbose: bool
    jobs: int  # workers side by side on a device
    attempts: list[list[str]] = []  # for each function, the ids of its jobs so far


class JobArray:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self._file = folder / "order.json"
        try:
            self._spec = msgspec.json.decode(self._file.read_bytes(), type=ArraySpec)
        except msgspec.DecodeError as error:
            raise HarnessError(f"{self._file}: damaged: {error}. Delete its folder, and use --resume.") from None
        self._slots = [Slot(folder, index) for index in range(len(self._spec.attempts))]
        self._logs = Logs(folder / "logs")
        self._progress = progress

    @staticmethod
    def prepare(folder: Path, spec: ArraySpec, functions: Sequence[Callable[[JobRunner], object]]) -> None:
        """Pickle the functions, with the sources and settings in them. The first `advance` submits them."""
        if "%" in str(folder):
            raise HarnessError(f"{folder}: Slurm reads a % in a path as a pattern. Move the workspace.")
        for index, function in enumerate(functions):
            write_whole(Slot(folder, index).function, cloudpickle.dumps(function))
        spec = msgspec.structs.replace(spec, attempts=[[] for _ in functions])
        write_whole(folder / "order.json", msgspec.json.encode(spec))

    def advance(self) -> bool:
        """Submit each function that has no answer, no job and a try left. Return False once all is over."""
        # The queue is read first, because a job writes its answer before it leaves the queue.
        live = commands.queued(self._spec.name)
        attempts = self._spec.attempts
        known = [job for jobs in attempts for job in jobs]
        self._show(live, known)
        if live.keys() - set(known):  # a harness was killed before it could note their ids
            return True
        without_job = [slot for slot in self._unanswered() if live.keys().isdisjoint(attempts[slot.index])]
        due = [slot for slot in without_job if len(attempts[slot.index]) <= self._spec.settings.retries]
        if due:
            self._submit(due)
        return bool(live or due)

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Advance until all is over, and call `meanwhile` after each look."""
        began = time.monotonic()
        last_answer = began
        while True:
            try:
                if not self.advance():
                    return
                last_answer = time.monotonic()
            except commands.Unreachable as error:
                if time.monotonic() - last_answer > PATIENCE_SECONDS:
                    raise
                self._progress.show("slurm", [Activity(str(error))])
            meanwhile()
            pause = (time.monotonic() - began) * PAUSE_SHARE
            time.sleep(min(max(SHORTEST_PAUSE, pause), LONGEST_PAUSE))

    def cancel(self) -> None:
        """Cancel the jobs, and wait until they have saved what they had and are gone."""
        self._progress.show("slurm", [Activity("cancelling")])
        deadline = time.monotonic() + CANCEL_SECONDS
        with suppress(commands.Unreachable):
            while time.monotonic() < deadline:
                commands.cancel(self._spec.name)
                if not commands.queued(self._spec.name):
                    return
                time.sleep(SHORTEST_PAUSE)
        self._progress.say(f"Some jobs may still be running. `scancel --name={self._spec.name}` ends them.")

    def answers(self) -> list[Any]:
        """Return what each function returned. Raises NoVerdict if one never finished."""
        if lost := self._unanswered():
            jobs = self._spec.attempts[lost[0].index]
            raise NoVerdict(
                f"{len(lost)} of {len(self._slots)} Slurm job(s) did not finish in {len(jobs)} tries (slurm.retries). "
                f"Job {jobs[-1]}: {self._logs.last_words(jobs[-1])}\nThe logs are in {self._logs.folder}."
            )
        return [pickle.loads(slot.answer.read_bytes()) for slot in self._slots]

    def _show(self, live: dict[str, str], known: list[str]) -> None:
        """Print the jobs' new log lines, unless several would flood a progress bar, and count the jobs by state."""
        if self._spec.verbose or len(self._slots) == 1 or not self._progress.is_live:
            for line in self._logs.new_lines(known):
                self._progress.say(line)
        counts = ", ".join(f"{count} {state}" for state, count in Counter(live.values()).items())
        self._progress.show("slurm", [Activity(counts)] if live else [])

    def _unanswered(self) -> list[Slot]:
        names = {path.name for path in self._file.parent.iterdir()}  # listing also refreshes NFS's view of the folder
        return [slot for slot in self._slots if slot.answer.name not in names]

    def _submit(self, slots: list[Slot]) -> None:
        spec = self._spec
        for slot in slots:
            if jobs := spec.attempts[slot.index]:
                again = f"Trying again ({len(jobs)} of {spec.settings.retries})"
                self._progress.say(f"Job {jobs[-1]} ended unfinished: {self._logs.last_words(jobs[-1])}. {again}.")
        calls = [partial(serve, slot, spec.device, spec.verbose, spec.jobs) for slot in slots]
        ids = commands.submit(spec.name, spec.settings, self._logs.folder, calls)
        for slot, job in zip(slots, ids, strict=True):
            spec.attempts[slot.index].append(job)
        write_whole(self._file, msgspec.json.encode(spec))
        self._progress.say(f"Submitted {len(ids)} Slurm job(s) as {ids[0].split('_')[0]}, named {spec.name}.")
