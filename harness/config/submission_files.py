"""Find the submissions in a folder, or those that a glob matches."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from harness.errors import HarnessError

MAX_FILES = 5000
MAX_FILE_NAME_BYTES = 255  # The file system raises an error when it is asked about a longer name.
# These are the leaderboard's own files and Python's, which often lie among submissions.
NOT_SUBMISSIONS = {"task", "reference", "utils", "eval", "__init__", "__main__", "conftest", "setup"}


def find_submissions(word: str) -> list[Path]:
    """Return the submissions that a word from the command line names, in natural order: v2 before v10.

    The list is empty only if the word is neither a folder nor a glob. One that yields no submission is an error.
    """
    path = Path(word).expanduser()
    if not word or any(len(os.fsencode(part)) > MAX_FILE_NAME_BYTES for part in path.parts):
        return []
    if path.is_dir():
        candidates = _files_below(path)
    elif re.search(r"[*?[]", str(path)):
        candidates = _files_matching(str(path))
    else:
        return []

    files: dict[Path, None] = {}  # an ordered set, since a glob can match both a file and its folder
    for file in candidates:
        if _is_submission(file):
            files[file] = None
        if len(files) > MAX_FILES:
            raise HarnessError(f"{word}: this holds more than {MAX_FILES} variants. Name a folder further down.")
    if not files:
        raise HarnessError(f"{word}: no variant (a .py file) was found there.")
    return sorted(files, key=_with_padded_numbers)


def _files_matching(pattern: str) -> Iterator[Path]:
    """Yield the files that a glob matches, and the files below the folders that it matches."""
    for name in glob.iglob(pattern, recursive=True):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        match = Path(name)
        if match.is_dir():
            yield from _files_below(match)
        else:
            yield match


def _files_below(folder: Path) -> Iterator[Path]:
    """Yield the files in a folder and its subfolders, skipping hidden folders and virtual environments."""

    def refuse(error: OSError) -> None:
        raise HarnessError(f"{error.filename}: cannot look for variants here: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not _is_skipped(Path(parent, name))]
        for name in names:
            yield Path(parent, name)


def _is_skipped(folder: Path) -> bool:
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def _is_submission(file: Path) -> bool:
    if file.suffix.lower() != ".py" or file.name.startswith("."):
        return False
    return file.stem.lower() not in NOT_SUBMISSIONS and file.is_file()


def _with_padded_numbers(file: Path) -> str:
    """Return a sort key in which all numbers have the same width, so that they compare by value."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(file).lower())
