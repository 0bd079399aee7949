"""What our jobs wrote to standard error."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from submitit.core.utils import JobPaths

MAX_BYTES = 2**20
TAIL_BYTES = 4096


class Logs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offsets: dict[str, int] = {}

    def new_lines(self, jobs: Iterable[str]) -> Iterator[str]:
        """Yield the whole lines that have come since the last call, each under its job's id."""
        for job in jobs:
            offset = self._offsets.get(job, 0)
            text = self._read(job, offset) or b""
            whole = text if len(text) == MAX_BYTES else text[: text.rfind(b"\n") + 1]
            self._offsets[job] = offset + len(whole)
            yield from (f"job {job}: {line}" for line in whole.decode(errors="replace").splitlines())

    def last_words(self, job: str) -> str:
        """Return the line of a job's log that best says why it ended."""
        text = self._read(job, -TAIL_BYTES)
        if text is None:
            return "it left no log, so it never started, or its node does not share this folder"
        lines = text.decode(errors="replace").strip().splitlines()
        # Slurm's own line tells a time limit from pre-emption, and may be followed by the noise of our ending.
        telling = [line for line in lines if line.startswith("slurmstepd") and "***" in line] or lines
        return telling[-1][:400].rstrip(".") if telling else "its log is empty"

    def _read(self, job: str, offset: int) -> bytes | None:
        """Read a job's log, or return None if it has none. A negative offset counts from the end."""
        path = JobPaths(self.folder, job).stderr
        try:
            with path.open("rb") as file:
                file.seek(offset if offset >= 0 else max(0, path.stat().st_size + offset))
                return file.read(MAX_BYTES)
        except FileNotFoundError:
            return None
