"""The folder of an export: aiter's files under their own paths, and a record of what was chosen and checked."""

from pathlib import Path

import msgspec
from msgspec import Struct

from harness.errors import HarnessError
from harness.model.aiter_tables import Setting
from harness.store.files import write_whole

RECORD = "harness-export.json"


class RecordedEntry(Struct, kw_only=True):
    operator: str
    shape: str
    setting: Setting
    variant: str
    checked_m: list[int]


class Record(Struct, kw_only=True):
    aiter: str | None  # the version that the files are for, and were checked with
    runs: list[str]
    rules: str
    estimated: bool  # whether estimates chose the entries
    files: list[str]
    entries: list[RecordedEntry]


def earlier_files(folder: Path) -> list[Path]:
    """Return the files of an earlier export in the folder. Raise if it holds anything else."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise HarnessError(f"{folder} is a file, and is left alone. Give --out a folder.")
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
        ours = {folder / name for name in (*record.files, RECORD)}
    except (FileNotFoundError, msgspec.DecodeError):
        ours = set()
    found = []
    for path in folder.rglob("*"):
        if path.is_dir() and not path.is_symlink():
            continue
        if path not in ours:
            raise HarnessError(f"{folder} holds {path.name}, which an export did not write. Give --out a new folder.")
        found.append(path)
    return found


def write_folder(folder: Path, record: Record, files: dict[str, bytes]) -> None:
    """Write the export in place of an earlier one, so that no file of that is copied into aiter by mistake."""
    for path in earlier_files(folder):
        if path != folder / RECORD:
            path.unlink()
    write_whole(folder / RECORD, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    for name, content in files.items():
        write_whole(folder / name, content)
