"""Ask git about the repository that a workspace lies in."""

import subprocess
from pathlib import Path

from harness.model.records import Git

WITHOUT_OUTPUTS = (":/", ":!results", ":!reports", ":(top,exclude)*.pyc")  # pathspecs for the whole repository


def ask(folder: Path, *arguments: str) -> str | None:
    """Run git in a folder and return its output, or None if git is missing, finds no repository or fails."""
    try:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()


def resolve(revision: str, folder: Path) -> str | None:
    """Return the full hash of the commit that a revision names, or None if it names none."""
    return ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def describe(folder: Path) -> Git:
    """Return the commit that is checked out. Runs and reports do not make a tree dirty."""
    # The full stop keeps the line of an empty subject from being stripped.
    head = ask(folder, "log", "-1", "--no-show-signature", "--format=%H%n%cI%n%s.")
    if not head:
        return Git()
    commit, committed, subject = head.split("\n", 2)
    changes = ask(folder, "status", "--porcelain", "--", *WITHOUT_OUTPUTS)
    return Git(commit=commit, dirty=bool(changes), subject=subject.removesuffix("."), committed=committed)
