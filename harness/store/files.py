"""Read and write one run."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.errors import HarnessError
from harness.model.records import FORMAT, Run
from harness.store.upgrade import upgrade

MAX_RUN_BYTES = 512 * 2**20
MIN_FREE_BYTES = 8 * 2**20

T = TypeVar("T")


class _Version(msgspec.Struct):
    format: int


def read_run(path: Path) -> Run:
    """Read a run of this release or of any earlier one."""
    return upgrade(read_as(path, Run))


def read_as(path: Path, view: type[T]) -> T:
    """Decode a run's file as it is stored. `view` is Run, or a Struct with fewer fields, which is quicker."""
    try:
        if path.stat().st_size > MAX_RUN_BYTES:
            raise HarnessError(f"{path}: a run may have at most {MAX_RUN_BYTES // 2**20} MiB.")
        content = read_json_text(path)
        version = msgspec.json.decode(content, type=_Version).format
        if version > FORMAT:
            raise HarnessError(
                f"{path}: this run has format {version}, and this harness reads up to {FORMAT}. Upgrade mxfp4-harness."
            )
        return msgspec.json.decode(content, type=view)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read this run: {error.strerror}.") from None
    except msgspec.ValidationError as error:
        raise HarnessError(f"{path}: not a run of this harness: {error}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HarnessError(f"{path}: damaged, or not JSON: {error}.") from None


def read_json_text(path: Path) -> str:
    """Return the text of a JSON file in any of the encodings that JSON allows."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))


def encode_run(run: Run) -> bytes:
    return msgspec.json.encode(run) + b"\n"


def write_run(run: Run, path: Path) -> None:
    write_whole(path, encode_run(run))


def write_whole(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that no reader and no crash ever meets half of it. An error names the file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_output(path: Path, content: bytes) -> None:
    """Write where the user asked: to a pipe or a device as it is, and to a plain file whole or not at all."""
    try:
        is_descriptor = str(path.absolute()).startswith(("/dev/std", "/dev/fd/", "/proc/"))
        if is_descriptor or (path.exists() and not path.is_file()):
            with path.open("ab") as file:
                file.write(content)
        else:
            write_whole(path.resolve(), content)
    except OSError as error:
        raise HarnessError(f"{path}: cannot write this file: {error.strerror}.") from None


def check_destination(path: Path) -> None:
    """Find out before measuring that the run can be stored, and that storing it destroys nothing else."""
    try:
        if path.exists() and not path.is_file():
            raise HarnessError(f"{path} is not a plain file. Give --out a file name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(path.parent).free
        if free < MIN_FREE_BYTES:
            raise HarnessError(f"{path.parent}: the disk is full ({free // 1024} KiB free). Make room, or use --out.")
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as trial:
            trial.write(bytes(64 * 1024))
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise HarnessError(f"{path.parent}: cannot store a run here: {cause}. Fix that, or use --out.") from None
    if path.exists() and path.stat().st_size:
        try:
            read_run(path)
        except HarnessError:
            raise HarnessError(f"{path} exists and is not a run, so it is left alone. Choose another name.") from None
