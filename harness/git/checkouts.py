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
    """Write the files of a commit to `target`, with those of the submodules that are checked out.

    This goes through a temporary index, because `git archive` would drop the files that are marked export-ignore.
    """
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder) / "index"
        _git(repository, "read-tree", commit, index=index)
        _git(repository, "checkout-index", "--all", "--force", f"--prefix={target}/", index=index)
        entries = _git(repository, "ls-files", "-z", "--stage", index=index)
    for entry in entries:
        fields, name = entry.split("\t", 1)
        mode, pinned_commit, _stage = fields.split()
        if mode == _SUBMODULE_MODE and (repository / name / ".git").exists():
            export_commit(repository / name, pinned_commit, target / name)


def copy_working_tree(repository: Path, target: Path, leave_out: Sequence[Path]) -> None:
    """Copy the files that git tracks or would add, as they are now, except for those under `leave_out`."""
    target.mkdir(parents=True, exist_ok=True)
    names = _git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in dict.fromkeys(names):
        source = repository / name
        copy = target / name
        if any(source.is_relative_to(path) for path in leave_out):
            continue
        if source.is_symlink() or source.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            # The copy gets a new modification time, so that no old build looks current.
            shutil.copy(source, copy, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_working_tree(source, copy, leave_out)


def changed_names(repository: Path, commit: str) -> list[str]:
    """Return the paths that differ from the commit's, those that were deleted, and those that git would add."""
    names = _git(repository, "diff", "-z", "--name-only", "--no-renames", commit, "--")
    return names + _git(repository, "ls-files", "-z", "--others", "--exclude-standard")


def changed_since(repository: Path, commit: str) -> list[Path]:
    """Return the working tree's files that differ from the commit's or that git would add, in submodules too."""
    changed = []
    for name in changed_names(repository, commit):
        if (repository / name).is_file():
            changed.append(repository / name)
        elif (repository / name / ".git").exists():
            for entry in _git(repository, "ls-tree", "-z", commit, "--", name):  # A new submodule has no entry.
                _mode, _kind, pinned_commit, *_ = entry.split()
                changed += changed_since(repository / name, pinned_commit)
    return changed


def _git(repository: Path, *arguments: str, index: Path | None = None) -> list[str]:
    """Run git and return its output, split at NUL bytes. `index` is used in place of the repository's own index."""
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
