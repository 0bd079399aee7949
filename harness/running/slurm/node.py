"""A job's side: load one function from the shared folder, run it on this node's devices, and leave the answer there."""

import pickle
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError
from harness.running.interrupts import Interrupted, raise_on_signals
from harness.running.runner import open_runner
from harness.store.files import write_whole


class TryAgain(HarnessError):
    """The function cannot finish in this job, but may in another."""


@dataclass(frozen=True)
class Slot:
    """The files of one function: its pickle, and its answer."""

    folder: Path
    index: int

    @property
    def function(self) -> Path:
        return self.folder / f"work-{self.index}.pickle"

    @property
    def answer(self) -> Path:
        return self.folder / f"answer-{self.index}.pickle"


def serve(slot: Slot, device: str, verbose: bool, jobs: int) -> None:
    """Call the slot's function, and store what it returns, or its HarnessError.

    A job that ends without an answer is tried again. The last line of its log says why it ended.
    """
    if slot.answer.exists():  # a network file system showed it to the login node too late
        return
    raise_on_signals()  # in place of submitit's handlers, which pass over SIGTERM and log each SIGCONT
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    try:
        function = pickle.loads(slot.function.read_bytes())
        with open_runner(device, verbose, jobs) as runner:
            devices = ", ".join(runner.device_ids)
            runner.progress.say(f"on {socket.gethostname()}: {runner.environment.device}, {devices}")
            try:
                answer = function(runner)
            except TryAgain:
                raise
            except HarnessError as error:
                answer = HarnessError(str(error))  # a subclass may not survive pickling
                answer.exit_code = error.exit_code
                answer.code = error.code
        write_whole(slot.answer, pickle.dumps(answer))
    except HarnessError as error:
        sys.exit(f"error: {error}")
    except Interrupted as interruption:
        sys.exit(interruption.exit_code)
