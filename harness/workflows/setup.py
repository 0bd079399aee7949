"""Fetch the parts of AMD's aiter that run without ROCm. A folder appears whole or not at all."""

import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import git
from harness.config import aiter
from harness.errors import HarnessError

REPOSITORY = "https://github.com/ROCm/aiter.git"
WHEEL = "amd-aiter==0.1.7.post2.dev18"  # its Python is too old, but its FP4 binaries are the leaderboard's
WHEEL_SHA256 = "fe139d74438217c35e87e3b961166bac8db2d381eadccb371da2e63615f05a31"
ANSWER_SECONDS = 8  # for the first answer of a git server, or of the package index
STALL_SECONDS = 30  # without data, after which a download is given up
_MAX_BINARY_BYTES = 2**20


@dataclass(frozen=True)
class Step:
    """What became of one part of aiter."""

    part: str
    folder: Path | None = None  # None if the part is not set up
    fetched: bool = False
    problem: str | None = None  # why it could not be set up
    is_optional: bool = False  # whether set-up has succeeded even without this part


def set_up_all() -> Iterator[Step]:
    """Set up the binaries, CK and the leaderboard's commit, and yield each outcome. No failure stops the rest."""
    with tempfile.TemporaryDirectory() as downloads:
        yield from _set_up_from_wheel(Path(downloads))
    source = configured_source()
    checkout = aiter.find_checkout(None)
    if source is None:
        yield Step("aiter", checkout.root if checkout else None, is_optional=True)
        return
    try:
        yield Step("aiter", *set_up_checkout(source))
    except HarnessError as error:
        yield Step("aiter", problem=str(error).partition("\n")[0], is_optional=True)


def configured_source() -> str | None:
    """Return the git URL or the folder that aiter is fetched from, or None if it is not to be fetched."""
    source = os.environ.get("HARNESS_AITER_FROM", "").strip() or REPOSITORY
    return None if source.lower() == "none" else source


def has_real_aiter() -> bool:
    """Return whether torch is built for ROCm, where variants run on the aiter that is installed."""
    try:
        return "rocm" in importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return False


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
    with _building(target) as folder:
        _git(folder, source, "init", "--quiet")
        _git(folder, source, "ls-remote", "--end-of-options", source, "HEAD", seconds=ANSWER_SECONDS)
        _git(folder, source, "fetch", "--quiet", "--depth=1", "--no-tags", "--end-of-options", source, commit)
        _git(folder, source, "-c", "core.autocrlf=false", "read-tree", "--reset", "-u", commit)
        if not aiter.package_in(folder):
            raise HarnessError(f"Commit {commit[:10]} of {source} has no aiter/ops/triton, so it is not aiter.")
        for unused in (".git", "hsa/gfx942"):
            shutil.rmtree(folder / unused, ignore_errors=True)
    return target, True


def set_up_binaries(source: Path | None = None) -> tuple[Path, bool]:
    """Put the binaries of aiter's assembly GEMM in the cache. Return their folder, and whether they had to be fetched.

    `source` is a wheel or a folder. Without it, the wheel is downloaded unless the binaries are there already.
    """
    if source is None:
        found = aiter.find_binaries(None)
        if found:
            return found, False
    target = aiter.home() / "f4gemm"
    with tempfile.TemporaryDirectory() as downloads, _building(target) as folder:
        source = source or _download_wheel(Path(downloads))
        for name, content in _binaries_in(source):
            if not aiter.is_leaderboard_binary(name, content):
                raise HarnessError(f"{source}: {name} is not the leaderboard's: its SHA-256 differs. Nothing was kept.")
            (folder / name).write_bytes(content)
    return target, True


def set_up_ck(wheel: Path | None = None) -> tuple[Path, bool]:
    """Put CK's headers and aiter's instances in the cache. Return their folder, and whether they had to be fetched."""
    target = aiter.wheel_ck()
    if aiter.find_ck(None):
        return target.library, False
    with tempfile.TemporaryDirectory() as downloads, _building(target.library) as folder:
        wheel = wheel or _download_wheel(Path(downloads))
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != WHEEL_SHA256:
            raise HarnessError(f"{wheel} is not the wheel {WHEEL}: its SHA-256 differs.")
        aiter_root = folder / target.aiter_root.relative_to(target.library)
        destinations = {
            aiter.CK_IN_CHECKOUT / "include/ck": folder / "include/ck",
            aiter.CK_IN_CHECKOUT / "library/include": folder / "library/include",
            aiter.CK_GEMM_IN_CHECKOUT: aiter_root / aiter.CK_GEMM_IN_CHECKOUT,
            aiter.CK_CONFIG_IN_CHECKOUT: aiter_root / aiter.CK_CONFIG_IN_CHECKOUT,
        }
        with zipfile.ZipFile(wheel) as archive:
            for part, destination in destinations.items():
                inside = f"aiter_meta/{part}/"
                archive.extractall(downloads, [name for name in archive.namelist() if name.startswith(inside)])
                shutil.copytree(Path(downloads, inside), destination)
    return target.library, True


def _set_up_from_wheel(downloads: Path) -> Iterator[Step]:
    """Set up the two parts that come from aiter's wheel. It is downloaded once, and only if one of them is missing."""
    binaries = aiter.find_binaries(None)
    if binaries and aiter.find_ck(None):
        yield Step("aiter's binaries", binaries)
        yield Step("CK", aiter.wheel_ck().library)
        return
    try:
        wheel = _download_wheel(downloads)
        yield Step("aiter's binaries", *set_up_binaries(None if binaries else wheel))
        yield Step("CK", *set_up_ck(wheel))
    except HarnessError as error:
        part = "CK" if aiter.find_binaries(None) else "aiter's binaries and CK"
        yield Step(part, problem=str(error).partition("\n")[0])


@contextmanager
def _building(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `target` if the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fetching-") as scratch:
        folder = Path(scratch) / "new"
        folder.mkdir()
        yield folder
        if target.exists():
            target.rename(Path(scratch) / "old")
        folder.rename(target)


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


def _download_wheel(folder: Path) -> Path:
    """Download aiter's wheel into the folder with pip, and return its path."""
    remedy = f"Download {WHEEL} elsewhere, and pass the wheel with --from."
    if importlib.util.find_spec("pip") is None:
        raise HarnessError(f"This Python has no pip. {remedy}")
    command = [sys.executable, "-m", "pip", "download"]
    command += ["--quiet", "--no-input", "--disable-pip-version-check", "--retries=1", "--ignore-requires-python"]
    command += ["--no-deps", "--only-binary=:all:", f"--dest={folder}", WHEEL]
    environment = {"PIP_TIMEOUT": str(ANSWER_SECONDS), **os.environ}
    done = subprocess.run(command, env=environment, capture_output=True, errors="replace", check=False)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise HarnessError(f"pip could not download aiter's wheel: {last_line}\n{remedy}")
    return next(folder.glob("*.whl"))


def _binaries_in(source: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each binary, from a wheel, a checkout of aiter, or a folder of binaries."""
    try:
        folder = _binaries_folder(source)
        for name in aiter.binary_hashes():
            if not (folder / name).exists():
                raise HarnessError(f"{source} has no {name}. Name the wheel {WHEEL}, or a checkout of aiter.")
            with (folder / name).open("rb") as file:
                yield name, file.read(_MAX_BINARY_BYTES)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise HarnessError(f"{source} is no wheel, or a damaged one: {error}.") from error


def _binaries_folder(source: Path) -> Path | zipfile.Path:
    if not source.is_dir():
        return zipfile.Path(source, f"aiter_meta/{aiter.BINARIES_IN_CHECKOUT}/")
    in_checkout = source / aiter.BINARIES_IN_CHECKOUT
    return in_checkout if in_checkout.is_dir() else source
