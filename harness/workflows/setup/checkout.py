"""Fetch a commit of aiter with git."""

import os
import re
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

from harness import git
from harness.config import aiter
from harness.errors import HarnessError
from harness.workflows.setup.folders import Placed, explaining_os_errors, has_record, is_intact, place

REPOSITORY = "https://github.com/ROCm/aiter.git"
ANSWER_SECONDS = 8  # for a git server's first answer
STALL_SECONDS = 30  # without data, after which a download is given up


def configured_source() -> str | None:
    """Return the git URL or the folder that aiter is fetched from, or None if it is not to be fetched."""
    if aiter.is_checkout_declined():
        return None
    return os.environ.get("HARNESS_AITER_FROM", "").strip() or REPOSITORY


@explaining_os_errors()
def is_set_up(folder: Path) -> bool:
    """Return whether the folder holds a checkout that needs no repair.

    A checkout without a record is taken as it is, because only a download could tell whether it is damaged.
    """
    if has_record(folder):
        return is_intact(folder)
    return aiter.package_in(folder) is not None


@explaining_os_errors()
def set_up_checkout(source: str, commit: str = aiter.LEADERBOARD_COMMIT) -> Placed:
    """Put a commit of aiter in the cache. `source` is a git URL, or the folder of a repository."""
    commit = commit.lower()
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise HarnessError(f"--commit needs all 40 digits of a commit's id, not '{commit}'.")
    target = aiter.home() / commit
    if is_set_up(target):
        return Placed(target)
    local = Path(source).expanduser()
    if local.exists():
        source = str(local.resolve())
    return place(target, partial(_write_checkout, source, commit), landmarks=["aiter", "csrc", "hsa"])


def _write_checkout(source: str, commit: str, folder: Path) -> None:
    _git(folder, source, "init", "--quiet")
    _git(folder, source, "ls-remote", "--end-of-options", source, "HEAD", seconds=ANSWER_SECONDS)
    _git(folder, source, "fetch", "--quiet", "--depth=1", "--no-tags", "--end-of-options", source, commit)
    _git(folder, source, "-c", "core.autocrlf=false", "read-tree", "--reset", "-u", commit)
    if not aiter.package_in(folder):
        raise HarnessError(f"Commit {commit[:10]} of {source} has no aiter/ops/triton, so it is not aiter.")
    for unused in (".git", "hsa/gfx942"):
        shutil.rmtree(folder / unused, ignore_errors=True)


def _git(folder: Path, source: str, *arguments: str, seconds: float | None = None) -> None:
    """Run git in a folder. If it fails or takes over `seconds`, raise an error that names the source."""
    if not shutil.which("git"):
        raise HarnessError("Setting up aiter needs git. Install it.")
    # In a git hook, these variables would name the user's own repository. Those that only carry settings stay.
    local_variables = (git.ask(folder, "rev-parse", "--local-env-vars") or "").split()
    dropped = [name for name in local_variables if "CONFIG" not in name]
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    environment |= {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS)}
    # In a session of its own, git cannot wait for a password, and can be ended together with its helpers.
    with subprocess.Popen(
        ["git", *arguments],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            _, printed = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            printed = f"it gave no answer in {seconds} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        first_line = printed.strip().partition("\n")[0]
        raise HarnessError(
            f"Cannot fetch aiter from {source}: {first_line}\n"
            "--from takes the URL or the folder of a clone of github.com/ROCm/aiter that has the commit."
        )
