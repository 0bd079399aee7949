"""aiter's folder as a variant sees it. Each worker has its own, since variants write configs there and rewrite sources.

The leaderboard keeps aiter in a known place, which variants name. Python's file functions lead from there to here.
Both our `aiter` package and HIP's builds, which include aiter's headers, find its files through this module.
"""

import builtins
import functools
import hashlib
import io
import itertools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.config.aiter import BINARIES_IN_CHECKOUT, Checkout, find_binaries, how_to_get_checkout, source_entries
from harness.model.aiter_tables import TUNED_TABLE as TUNED_TABLE
from harness.paths import cache_root
from harness.portable.cache_fault import writing_cache
from harness.portable.observe import Unsupported

LEADERBOARD_ROOT = "/home/runner/aiter"

_COMPILED = ("hsa", "csrc", "3rdparty")  # linked and not copied: a change to these would need a new build of aiter
# The shapes of the task that have a row in the leaderboard's tuning table, as M,N,K. All get the same kernel.
_TUNED_SHAPES = ("8,2112,7168", "16,3072,1536", "64,3072,1536", "256,3072,1536", "64,7168,2048")
_TUNED_KERNEL = "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E"


@dataclass
class Setup:
    """What this worker has of aiter."""

    folder: Path = Path()  # this worker's alone
    checkout: Checkout | None = None

    @functools.cached_property
    def binaries(self) -> Path | None:
        """The folder with AMD's assembly kernels, or None if they are not set up."""
        return find_binaries(self.checkout)


setup = Setup()

_roots: list[str] = [LEADERBOARD_ROOT]
_held_locks: list[object] = []  # a lock is released when nothing refers to it


def install(folder: Path, checkout: Checkout | None) -> None:
    """Make Python's file functions lead from the leaderboard's aiter to this worker's."""
    setup.folder = folder.resolve()
    setup.checkout = checkout
    redirected_open = _Redirected(io.open, takes_mode=True)
    builtins.open = redirected_open
    io.open = redirected_open
    for name in ("stat", "access", "listdir", "scandir", "mkdir"):
        stock = getattr(os, name)
        redirected = _Redirected(stock)
        setattr(os, name, redirected)
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if stock in functions:
                functions.add(redirected)


def needs_checkout(feature: str) -> Unsupported:
    """Return the exception to raise for a part of aiter that we lack. Without a checkout, it says to get one."""
    if setup.checkout:
        return Unsupported(feature)
    return Unsupported(f"{feature} ({how_to_get_checkout()})")


@functools.cache
def root() -> Path:
    """Return this worker's copy of the checkout. Without a checkout, it holds only a tuning table and the binaries."""
    with writing_cache():
        folder = _copy_of(setup.checkout) if setup.checkout else _stand_in_files()
    _roots.append(str(folder))
    return folder


def local_path(path: str | os.PathLike[str]) -> Path:
    """Return where a path in the leaderboard's aiter is on this machine. Any other path comes back as it is."""
    given = Path(path)
    if given.is_relative_to(LEADERBOARD_ROOT):
        return root() / given.relative_to(LEADERBOARD_ROOT)
    return given


def _stand_in_files() -> Path:
    """Put the files that the stand-in reads in this worker's folder, and return that folder."""
    folder = setup.folder
    table = folder / TUNED_TABLE
    table.parent.mkdir(parents=True, exist_ok=True)
    if not table.exists():
        header = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio\n"
        # The times are infinite, so that a variant's own row wins a merge.
        rows = [f"256,{shape},21,0,inf,{_TUNED_KERNEL},0,0,0\n" for shape in _TUNED_SHAPES]
        table.write_text(header + "".join(rows), encoding="utf-8")
    if setup.binaries:
        shutil.copytree(setup.binaries, folder / BINARIES_IN_CHECKOUT, dirs_exist_ok=True)
    return folder


class _Redirected:
    """Wraps a file function whose first argument is a path.

    It is no function, because that would be bound where a class holds it, as pathlib's did in Python 3.10.
    """

    def __init__(self, stock: Callable[..., Any], takes_mode: bool = False) -> None:
        functools.update_wrapper(self, stock)
        self._stock = stock
        self._takes_mode = takes_mode

    def __call__(self, *args: Any, **options: Any) -> Any:
        given = args[0] if args else None
        if not isinstance(given, str | Path) or not str(given).startswith(tuple(_roots)):
            return self._stock(*args, **options)
        path = local_path(given)
        if path.is_relative_to(root()):
            relative = Path(os.path.normpath(path.relative_to(root())))
            _check_access(relative, writes=self._writes(args, options))
        if isinstance(given, str):
            return self._stock(str(path), *args[1:], **options)
        return self._stock(path, *args[1:], **options)

    def _writes(self, args: tuple[Any, ...], options: dict[str, Any]) -> bool:
        if not self._takes_mode:
            return False
        mode = args[1] if len(args) > 1 else options.get("mode", "r")
        return any(letter in str(mode) for letter in "wax+")


def _check_access(relative: Path, writes: bool) -> None:
    """Raise Unsupported for a write that needs a new build, and for a file that the real aiter may have and we lack."""
    is_compiled = bool(relative.parts) and relative.parts[0] in _COMPILED
    if writes and is_compiled:
        raise Unsupported(f"changing aiter's {relative}, which would need a new build of aiter")
    is_code = relative.suffix in (".py", ".co") or relative.name.startswith("f4gemm")
    # The Triton configs are under aiter/ops. The stand-in would ignore one that a variant wrote there.
    may_be_shipped = is_compiled or is_code or relative.is_relative_to("aiter/ops")
    if may_be_shipped and not setup.checkout and not os.path.lexists(root() / relative):
        raise needs_checkout(f"aiter's file {relative}")


def _copy_of(checkout: Checkout) -> Path:
    """Return a copy of the checkout that no other live worker holds, with whatever the last one did to it undone."""
    key = hashlib.sha256(os.fsencode(checkout.package)).hexdigest()[:16]
    folder = _claim_folder(cache_root() / "aiter-copies" / f"of-{key}")
    for entry in os.scandir(folder):
        if entry.name != "aiter":
            _remove(entry)
    for name in _COMPILED:
        (folder / name).symlink_to(checkout.sources / name)
    _mirror(checkout.package, folder / "aiter")
    return folder


def _claim_folder(parent: Path) -> Path:
    """Return the first numbered folder under `parent` that no live process holds, and hold it until this one ends."""
    import filelock  # workers that use no checkout are spared this import

    for number in itertools.count():
        folder = parent / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.with_suffix(".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            continue
        _held_locks.append(lock)
        break
    return folder


def _mirror(source: Path, copy: Path) -> None:
    """Make a folder equal to another. Files of the same size and time are left alone, so that their bytecode lasts."""
    copy.mkdir(exist_ok=True)
    wanted = {entry.name: entry for entry in source_entries(source)}
    kept = set()
    for entry in os.scandir(copy):
        if entry.name in wanted and _size_and_time(entry) == _size_and_time(wanted[entry.name]):
            kept.add(entry.name)
        elif entry.name != "__pycache__":
            _remove(entry)
    for name, entry in wanted.items():
        if entry.is_dir():
            _mirror(source / name, copy / name)
        elif name not in kept and entry.is_file():
            shutil.copy2(entry, copy / name)
            (copy / name).chmod(0o644)


def _size_and_time(entry: os.DirEntry[str]) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None for a folder."""
    if not entry.is_file():
        return None
    return entry.stat().st_size, entry.stat().st_mtime_ns


def _remove(entry: os.DirEntry[str]) -> None:
    if entry.is_dir(follow_symlinks=False):
        shutil.rmtree(entry)
    else:
        Path(entry).unlink()
