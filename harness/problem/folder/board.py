"""Find the leaderboard that a problem folder belongs to.

A checkout of reference-kernels lists its boards in `problems/*.yaml`, beside the folders of the families.
"""

from pathlib import Path

import msgspec
import yaml
from msgspec import Struct

from harness.problem.folder.task import MAX_BYTES

_MAX_LEVELS_UP = 3


class Board(Struct):
    directory: str
    name: str
    gpus: list[str] = []


class _Competition(Struct):
    problems: list[Board]


def find_board(folder: Path) -> Board | None:
    """Return the board whose entry names this folder, in a YAML file of a folder above it, or None."""
    for parent in folder.parents[:_MAX_LEVELS_UP]:
        for file in sorted(parent.glob("*.yaml")):
            try:
                board = _board_listed_in(file, folder)
            except (OSError, ValueError, yaml.YAMLError, msgspec.ValidationError):
                continue  # This YAML file is not a list of boards.
            if board:
                return board
    return None


def _board_listed_in(file: Path, folder: Path) -> Board | None:
    if file.stat().st_size > MAX_BYTES:
        return None
    content = file.read_bytes()
    if folder.name.encode() not in content:  # This spares most files the parsing.
        return None
    for board in msgspec.convert(yaml.safe_load(content), _Competition).problems:
        if (file.parent / board.directory).resolve() == folder:
            return board
    return None
