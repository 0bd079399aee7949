"""Make, check and repair the folders of set-up, without losing anything that set-up did not write.

Each folder holds a record of the files that set-up wrote. The record shows whose folder it is, and what is damaged.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from harness.config import aiter
from harness.errors import HarnessError

RECORD = aiter.SETUP_RECORD
_CHUNK_BYTES = 2**20


class FolderError(HarnessError):
    """A folder cannot be written, or must not be. Another source would not help."""


@dataclass(frozen=True)
class Placed:
    """The folder of a part, and what set-up did to it."""

    folder: Path
    action: Literal["none", "fetched", "repaired"] = "none"
    changed_files: Path | None = None  # the folder to which a repair moved the files that had been changed


class _Written(msgspec.Struct, array_like=True):
    """One file, as set-up wrote it."""

    size: int
    modified_ns: int
    is_executable: bool
    sha256: str


_Record = dict[str, _Written]  # by path within the folder


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turn an error of the file system into one that says what to do."""
    try:
        yield
    except OSError as error:
        remedy = "Set HARNESS_AITER to a folder that you can write and that has room."
        raise FolderError(f"Cannot set up in {aiter.home()}: {error}. {remedy}") from error


def is_intact(folder: Path) -> bool:
    """Return whether the folder has a record, and every file in the record is as set-up wrote it."""
    record = _read_record(folder)
    return record is not None and all(_is_as_written(folder / name, written) for name, written in record.items())


def has_record(folder: Path) -> bool:
    """Return whether set-up has recorded what it wrote in the folder. Earlier versions of the harness did not."""
    return _read_record(folder) is not None


def place(target: Path, fill: Callable[[Path], None], landmarks: Iterable[str]) -> Placed:
    """Let `fill` write a part into an empty folder, and put that at `target` or repair `target` from it.

    If `fill` fails, `target` stays as it is. `landmarks` are paths within the part. A folder that has neither one of
    them nor a record is somebody else's, and is refused before anything is fetched.
    """
    if not _is_free(target) and not has_record(target) and not any((target / name).exists() for name in landmarks):
        raise _refusal(target, "it was not made by `harness setup`")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fetching-") as scratch:
        fresh = Path(scratch) / "new"
        fresh.mkdir()
        fill(fresh)
        record = {name: _describe(fresh / name) for name in _files_in(fresh)}
        (fresh / RECORD).write_bytes(msgspec.json.encode(record))
        if not _is_free(target):
            return _repair(target, fresh, record)
        fresh.rename(target.resolve())
    return Placed(target, "fetched")


def _is_free(target: Path) -> bool:
    """Return whether nothing is at this path, or an empty folder."""
    if target.is_dir():
        return not any(target.iterdir())
    return not os.path.lexists(target)


def _repair(target: Path, fresh: Path, record: _Record) -> Placed:
    """Replace the target's damaged files by the fresh ones. Files that are not in the record stay where they are."""
    damaged = [name for name, written in record.items() if not _is_as_written(target / name, written)]
    changed = [name for name in damaged if _has_other_content(target / name, fresh / name)]
    if not has_record(target):
        # Without a record, the folder is known to be ours only if it holds nothing but what set-up writes.
        unknown = [name for name in _files_in(target) if name not in record and name != RECORD]
        if foreign := changed + unknown:
            raise _refusal(target, f"its {foreign[0]} was not written by `harness setup`")
    for name in damaged:
        if not (target / name).parent.resolve().is_relative_to(target.resolve()):
            raise _refusal(target, f"its {name} lies behind a link to another folder")

    changed_files = _move_aside(target, changed) if changed else None
    for name in damaged:
        _move(fresh / name, target / name)
    # The files that stay have times of their own. With these in the record, the next check need not read them.
    for name, written in record.items():
        written.modified_ns = (target / name).lstat().st_mtime_ns
    (fresh / RECORD).write_bytes(msgspec.json.encode(record))
    _move(fresh / RECORD, target / RECORD)
    return Placed(target, "repaired" if damaged else "none", changed_files)


def _refusal(target: Path, reason: str) -> FolderError:
    return FolderError(
        f"{target} is in the way, and was left as it is: {reason}. Move it, or set HARNESS_AITER to another folder."
    )


def _move_aside(target: Path, names: list[str]) -> Path:
    """Move these files of the target into a new folder beside it, and return that folder."""
    folder = Path(tempfile.mkdtemp(dir=target.parent, prefix=f"{target.name}-changed-"))
    for name in names:
        _move(target / name, folder / name)
    return folder


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)


def _read_record(folder: Path) -> _Record | None:
    """Return the folder's record, or None if it has none or a damaged one."""
    file = folder / RECORD
    if not file.is_file():
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Record)
    except msgspec.DecodeError:
        return None


def _files_in(folder: Path) -> list[str]:
    """Return the relative path of every file and link in the folder."""
    paths = [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]
    return sorted(str(path.relative_to(folder)) for path in paths)


def _describe(file: Path) -> _Written:
    status = file.lstat()
    return _Written(status.st_size, status.st_mtime_ns, _is_executable(status), _sha256(file))


def _is_executable(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_IXUSR)


def _is_as_written(file: Path, written: _Written) -> bool:
    """Return whether a file is undamaged. It is read only if its time has changed and its size has not."""
    try:
        status = file.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    if stat.S_ISDIR(status.st_mode) or status.st_size != written.size:
        return False
    if written.is_executable and not _is_executable(status):
        return False
    return status.st_mtime_ns == written.modified_ns or _sha256(file) == written.sha256


def _has_other_content(file: Path, fresh: Path) -> bool:
    """Return whether replacing `file` by `fresh` would lose anything. A missing or shortened file loses nothing."""
    if not os.path.lexists(file):
        return False
    if file.is_symlink() or fresh.is_symlink() or not file.is_file():
        return True
    with file.open("rb") as present, fresh.open("rb") as wanted:
        while chunk := present.read(_CHUNK_BYTES):
            if chunk != wanted.read(len(chunk)):
                return True
    return False


def _sha256(file: Path) -> str:
    """Return the SHA-256 of a file's content, or of the path that a link holds."""
    if file.is_symlink():
        return hashlib.sha256(os.fsencode(file.readlink())).hexdigest()
    digest = hashlib.sha256()
    with file.open("rb") as opened:
        while chunk := opened.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()
