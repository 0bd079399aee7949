"""The process `python eval.py MODE CASEFILE`. It is a worker's child, so it ends with the worker however that ends."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from harness.worker.official.setup import EvaluatorSetup

LOOK_SECONDS = 0.1
TAIL_BYTES = 16 * 1024
# These are exit codes of GPU MODE's evaluators.
A_CHECK_FAILED = 112
BAD_CASES = 113
# Without this, small tensors split the cached block of a 62.5 GiB flush, and an 80 GB card has no room for another.
ALLOCATOR = "max_split_size_mb:512"


class Evaluator:
    def __init__(self, stage: Path, main: str, mode: str, case_lines: list[str], setup: EvaluatorSetup) -> None:
        cases = stage / "harness-cases.txt"
        cases.write_text("".join(f"{line}\n" for line in case_lines), encoding="utf-8")
        self._results = stage / "harness-results.txt"
        self._crash = stage / "harness-crash.txt"
        self._crash.touch()
        self._shrunk_flush_marker = Path(setup.shrunk_flush_marker)
        self._tail = b""
        with self._results.open("wb") as results:
            variables = {
                **os.environ,
                "POPCORN_FD": str(results.fileno()),
                "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "startup"), *_python_path()]),
                "PYTHONUNBUFFERED": "1",
                "HARNESS_EVALUATOR": main,
                "HARNESS_EVALUATOR_CRASH": str(self._crash),
                "HARNESS_EVALUATOR_SETUP": msgspec.json.encode(setup).decode(),
            }
            if setup.backend == "cuda":
                variables.setdefault("PYTORCH_CUDA_ALLOC_CONF", ALLOCATOR)
            variables.pop("POPCORN_SEED", None)  # a secret seed is in the cases already
            self._process = subprocess.Popen(
                [sys.executable, main, mode, cases.name],
                cwd=stage,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[results.fileno()],
            )

    def transcripts(self) -> Iterator[str]:
        """Yield all that the evaluator has reported: whenever it pauses after adding to that, and when it has ended."""
        yielded = ""
        at_last_look = ""
        while self._process.poll() is None and not self._crash.stat().st_size:
            self._pass_output_on(LOOK_SECONDS)
            text = self._transcript()
            if text == at_last_look and text != yielded:
                yielded = text
                yield text
            at_last_look = text
        while self._pass_output_on(0):
            pass
        yield self._transcript()

    @property
    def flush_shrank(self) -> bool:
        return self._shrunk_flush_marker.exists()

    @property
    def trouble(self) -> str | None:
        """Why the evaluator ended early, if it did."""
        if crash := self._crash.read_text(errors="replace").strip():
            return f"the evaluator's process crashed: {crash.splitlines()[0]}"
        code = self._process.returncode
        if code in (0, A_CHECK_FAILED):
            return None
        what = "cannot read these cases" if code == BAD_CASES else "ended"
        message = f"the evaluator {what}, with exit code {code}"
        printed = [line for line in self._tail.decode(errors="replace").splitlines() if line.strip()]
        if printed:
            message += f": {printed[-1][:500]}"
        return message

    def _transcript(self) -> str:
        return self._results.read_text(encoding="utf-8", errors="replace")

    def _pass_output_on(self, wait: float) -> bool:
        """Copy what the evaluator prints within `wait` seconds to our own output. Return whether there was any."""
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], wait)[0]:
            return False
        chunk = os.read(self._process.stdout.fileno(), 1 << 16)
        if not chunk:
            time.sleep(wait)  # it has closed its output, and is about to end
        sys.stdout.buffer.write(chunk)
        self._tail = (self._tail + chunk)[-TAIL_BYTES:]
        return bool(chunk)


def _python_path() -> list[str]:
    """Return PYTHONPATH's entries as absolute paths, since the evaluator runs in another folder."""
    return [str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
