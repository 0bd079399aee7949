"""Copy a commit or the working tree to a folder, leaving the repository, its index and its worktrees as they are."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.errors import HarnessError

_SUBMODULE_MODE = "160000"


def export_commit(repository: Path, commit: str, target: Path) -> None:
    """Through an index of our own. `git archive` would drop what is marked export-ignore."""
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder) / "index"
        _git(repository, "read-tree", commit, index=index)
        _git(repository, "checkout-index", "--all", "--force", f"--prefix={target}/", index=index)
        entries = _git(repository, "ls-files", "-z", "--stage", index=index)
    for facts, name in (entry.split("\t", 1) for entry in entries):
        mode, pinned, _ = facts.split()
        if mode == _SUBMODULE_MODE and (repository / name / ".git").exists():
            export_commit(repository / name, pinned, target / name)


def copy_working_tree(repository: Path, target: Path, leave_out: Sequence[Path]) -> None:
    """The files that git tracks or would add, as they are now."""
    target.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(_git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        source, copy = repository / name, target / name
        if any(map(source.is_relative_to, leave_out)):
            continue
        if source.is_symlink() or source.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy, follow_symlinks=False)  # with a new time, so that no old build looks current
        elif (source / ".git").exists():
            copy_working_tree(source, copy, leave_out)


def changed_since(repository: Path, commit: str) -> list[Path]:
    """The working tree's files that differ from the commit's, with those that git would add, in submodules too."""
    names = _git(repository, "diff", "-z", "--name-only", "--no-renames", commit, "--")
    names += _git(repository, "ls-files", "-z", "--others", "--exclude-standard")
    changed = []
    for name in names:
        if (repository / name).is_file():
            changed.append(repository / name)
        elif (repository / name / ".git").exists():
            for entry in _git(repository, "ls-tree", "-z", commit, "--", name):  # none for a new submodule
                changed += changed_since(repository / name, entry.split()[2])
    return changed


def _git(repository: Path, *arguments: str, index: Path | None = None) -> list[str]:
    settings = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false"]
    done = subprocess.run(
        ["git", "--no-optional-locks", "-C", str(repository), *settings, *arguments],
        env={**os.environ, "GIT_INDEX_FILE": str(index)} if index else None,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise HarnessError(f"{repository}: git {arguments[0]} failed: {cause}. Fetch what is missing there.")
    return [os.fsdecode(entry) for entry in done.stdout.split(b"\0") if entry]
