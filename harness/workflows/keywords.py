"""The keywords of the public functions: those that all share, and the values that each may take."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec

from harness.config.settings import FlushChoice, Rounds, Seconds, TimedMode
from harness.config.thresholds import parse_threshold
from harness.config.workspace import Workspace, open_workspace
from harness.errors import UsageError, suggest
from harness.model.records import ExecutorName
from harness.problem.spec import SEED_LIMIT
from harness.running.progress import shown, tell

StrPath = str | os.PathLike[str]
Words = StrPath | Iterable[StrPath]

MAX_JOBS = 256
MAX_SEEDS = 1000
_TYPES: dict[str, Any] = {
    "mode": TimedMode,
    "flush": FlushChoice,
    "executor": ExecutorName,
    "device": str,
    "timeout": Seconds,
    "budget": Seconds,
    "rounds": Rounds,
    "jobs": Annotated[int, msgspec.Meta(ge=1, le=MAX_JOBS)],
    "seeds": Annotated[int, msgspec.Meta(ge=0, le=MAX_SEEDS)],
    "secret_seed": Annotated[int, msgspec.Meta(ge=0, lt=SEED_LIMIT)],
}


class Common(TypedDict, total=False):
    config: StrPath | Workspace | None  # the settings, if not the nearest harness.yaml
    problem: StrPath | None  # a problem's folder
    progress: bool  # print progress and remarks on standard error


@contextmanager
def opened(common: Common, **keywords: object) -> Iterator[Workspace]:
    """Check the keywords, and open the workspace. Nothing is printed inside unless `progress` is set."""
    for name in common.keys() - Common.__annotations__.keys():
        raise UsageError(f"Unknown keyword '{name}'. {suggest(name, [*keywords, *Common.__annotations__])}")
    check_keywords(**keywords)
    with shown(common.get("progress", False)):
        if not isinstance(workspace := common.get("config"), Workspace):
            workspace = open_workspace(as_path(workspace), as_path(common.get("problem")))
            for note in workspace.notes:
                tell(note)
        yield workspace


def check_keywords(**keywords: object) -> None:
    for name, value in keywords.items():
        try:
            msgspec.convert(value, _TYPES[name] | None)
        except msgspec.ValidationError as error:
            raise UsageError(f"{name}={value!r}: {error}.") from None


def as_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def as_words(words: Words) -> list[str]:
    """One name or path stands for a list of one."""
    return [os.fspath(word) for word in ([words] if isinstance(words, str | os.PathLike) else words)]


def as_share(threshold: float | str | None) -> float | None:
    try:
        return (
            None
            if threshold is None
            else parse_threshold(threshold if isinstance(threshold, str) else f"{100 * threshold:.10f}%")
        )
    except ValueError as error:
        raise UsageError(f"threshold={threshold!r}: {error}.") from None
