"""The folder in which the jobs of a run on Slurm store its parts. It lasts until the run has been collected."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.config.workspace import Workspace
from harness.model.records import Run
from harness.store.files import read_run


class SlurmFolder:
    """The folder `results/slurm/RUN_ID`, with the names of its files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_id = path.name
        self.begun = path / "begun.json"  # the run as it was submitted
        self.header = path / "header.json"  # the environment and protocol that the first job found
        self.destination = path / "destination"  # holds the run's path; it is written last and removed first
        self._seen: dict[Path, tuple[int, int]] = {}  # each part's modification time and size when it was last read

    @classmethod
    def of(cls, workspace: Workspace, run_id: str) -> "SlurmFolder":
        """Return the folder of the run with this id. It need not exist."""
        return cls(workspace.results / "slurm" / Path(run_id).name)

    @classmethod
    def all_open(cls, workspace: Workspace) -> list["SlurmFolder"]:
        """Return the folders of the runs that have not been collected yet, the oldest first."""
        files = sorted(workspace.results.glob("slurm/*/destination"), key=lambda file: file.stat().st_mtime_ns)
        return [cls(file.parent) for file in files]

    @property
    def is_open(self) -> bool:
        """Whether the run was submitted, and has not been collected yet."""
        return self.destination.is_file()

    @property
    def run_path(self) -> Path:
        """The file in which the merged run is to be stored."""
        return Path(os.fsdecode(self.destination.read_bytes()))

    def part(self, index: int) -> Path:
        """Return the file in which the job with this index stores its part."""
        return self.path / f"part-{index}.json"

    def changed_parts(self) -> Iterator[Run]:
        """Yield the parts that are new or have changed since the last call."""
        for path in sorted(self.path.glob("part-*.json")):
            with path.open("rb") as file:  # opening, unlike a plain stat, makes NFS ask the server
                status = os.fstat(file.fileno())
            stamp = (status.st_mtime_ns, status.st_size)
            if self._seen.get(path) != stamp:
                self._seen[path] = stamp
                yield read_run(path)

    def close(self, keep_logs: bool) -> None:
        """Mark the run as collected, and delete the folder unless its logs are to be kept."""
        self.destination.unlink()
        if not keep_logs:
            shutil.rmtree(self.path, ignore_errors=True)
