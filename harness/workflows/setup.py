"""Fetch the parts of AMD's aiter that run without ROCm. A folder appears whole or not at all."""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import git
from harness.config import aiter
from harness.errors import HarnessError

REPOSITORY = "https://github.com/ROCm/aiter.git"
WHEEL = "amd-aiter==0.1.7.post2.dev18"  # its Python is too old, but its FP4 binaries are the leaderboard's
WHEEL_SHA256 = "fe139d74438217c35e87e3b961166bac8db2d381eadccb371da2e63615f05a31"
_MAX_BINARY_BYTES = 2**20


def set_up_checkout(source: str = REPOSITORY, commit: str = aiter.LEADERBOARD_COMMIT) -> tuple[Path, bool]:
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
    """Put CK's headers from aiter's wheel in the cache. Return their folder, and whether they had to be fetched."""
    target = aiter.home() / "ck"
    ck_in_wheel = Path("aiter_meta") / aiter.CK_IN_CHECKOUT
    if target.is_dir():
        return target, False
    with tempfile.TemporaryDirectory() as downloads, _building(target) as folder:
        wheel = wheel or _download_wheel(Path(downloads))
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != WHEEL_SHA256:
            raise HarnessError(f"{wheel} is not the wheel {WHEEL}: its SHA-256 differs.")
        header_folders = (f"{ck_in_wheel}/include/ck/", f"{ck_in_wheel}/library/include/")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(downloads, [name for name in archive.namelist() if name.startswith(header_folders)])
        shutil.copytree(Path(downloads) / ck_in_wheel, folder, dirs_exist_ok=True)
    return target, True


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


def _git(folder: Path, source: str, *arguments: str) -> None:
    """Run git in a folder. If git fails, raise an error that says that aiter cannot be fetched from `source`."""
    if not shutil.which("git"):
        raise HarnessError("Setting up aiter needs git. Install it.")
    # In a git hook, these variables would name the user's own repository. Those that only carry settings stay.
    local_variables = (git.ask(folder, "rev-parse", "--local-env-vars") or "").split()
    dropped = [name for name in local_variables if "CONFIG" not in name]
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=environment, capture_output=True, errors="replace", check=False
    )
    if done.returncode:
        first_line = done.stderr.strip().partition("\n")[0]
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
    done = subprocess.run(command, capture_output=True, errors="replace", check=False)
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
