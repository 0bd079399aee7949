"""Fetch a commit of aiter with git."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import git
from harness.config import aiter
from harness.errors import HarnessError
from harness.workflows.setup.folders import building

REPOSITORY = "https://github.com/ROCm/aiter.git"
ANSWER_SECONDS = 8  # for a git server's first answer
STALL_SECONDS = 30  # without data, after which a download is given up


def configured_source() -> str | None:
    """Return the git URL or the folder that aiter is fetched from, or None if it is not to be fetched."""
    source = os.environ.get("HARNESS_AITER_FROM", "").strip() or REPOSITORY
    return None if source.lower() == "none" else source


def set_up_checkout(source: str, commit: str = aiter.LEADERBOARD_COMMIT) -> tuple[Path, bool]:
    """Put a commit of aiter in the cache. Return its folder, and whether it had to be fetched.

    `source` is a git URL, or the folder of a repository.
    """
    commit = commit.lower()
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise HarnessError(f"--commit needs all 40 digits of a commit's id, not '{commit}'.")
    target = aiter.home() / commit
    if aiter.package_in(target):
        return target, False
    local = Path(source).expanduser()
    if local.exists():
        source = str(local.resolve())
    with building(target) as folder:
        _git(folder, source, "init", "--quiet")
        _git(folder, source, "ls-remote", "--end-of-options", source, "HEAD", seconds=ANSWER_SECONDS)
        _git(folder, source, "fetch", "--quiet", "--depth=1", "--no-tags", "--end-of-options", source, commit)
        _git(folder, source, "-c", "core.autocrlf=false", "read-tree", "--reset", "-u", commit)
        if not aiter.package_in(folder):
            raise HarnessError(f"Commit {commit[:10]} of {source} has no aiter/ops/triton, so it is not aiter.")
        for unused in (".git", "hsa/gfx942"):
            shutil.rmtree(folder / unused, ignore_errors=True)
    return target, True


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
