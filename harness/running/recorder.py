"""Keep a run on disk while it grows."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import HarnessError
from harness.model.records import Run
from harness.running.locks import locked
from harness.store.files import check_destination, write_run

# Saving takes at most about this share of the time, however large the run gets.
SAVING_SHARE = 0.1
# Workers wait for their next job meanwhile, so a stream of quick results is saved in batches.
SHORTEST_GAP_SECONDS = 0.5
# This is long enough to wait for an import or a note, and too short to sit through another measurement.
LOCK_PATIENCE_SECONDS = 5


class Recorder:
    def __init__(self, run: Run, path: Path) -> None:
        self._run = run
        self._path = path
        self._changed = True
        self._not_before = 0.0

    def mark_changed(self) -> None:
        """Say that the run has gained something, such as a result or a further round of one."""
        self._changed = True

    def save_if_due(self) -> None:
        if self._changed and time.monotonic() >= self._not_before:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        try:
            write_run(self._run, self._path)
        except OSError as error:
            raise HarnessError(f"{self._path}: cannot store the run: {error.strerror}. {self._rescue()}") from None
        self._changed = False
        seconds = time.monotonic() - began
        self._not_before = began + max(seconds / SAVING_SHARE, SHORTEST_GAP_SECONDS)

    def _rescue(self) -> str:
        """Try to store the run in the temporary folder, and return the advice for the user."""
        spare = Path(tempfile.gettempdir()) / f"{self._run.id}.json"
        try:
            write_run(self._run, spare)
        except OSError:
            return "Make room, and finish it with `harness bench --resume`."
        return f"What was measured is in {spare}; `harness bench --resume --out {spare}` finishes it."


@contextmanager
def destination(path: Path) -> Iterator[None]:
    """Check that a run can be stored at `path`, and keep other harnesses from writing there meanwhile."""
    check_destination(path)
    with changing(path):
        yield


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Hold a stored run, or a folder of runs, from before it is read until it is written again."""

    def refuse() -> None:
        raise HarnessError(f"Another harness is writing {path}. Try again when it has finished.")

    with locked(f"run {path.resolve()}", refuse, LOCK_PATIENCE_SECONDS):
        yield
