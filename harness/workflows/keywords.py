"""The keywords of the public functions: those that all share, and the values that each may take."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from harness.config.cases import Shapes, read_model, read_shape
from harness.config.settings import FlushChoice, Rounds, Seconds, TimedMode
from harness.config.shapes.sets import DEFAULT_TOKENS, ShapeSet
from harness.config.thresholds import parse_threshold
from harness.config.workspace import Workspace, open_workspace
from harness.errors import UsageError, suggest
from harness.model.records import ExecutorName
from harness.model.rules import SERVING
from harness.problem.spec import SEED_LIMIT
from harness.running.progress import shown, tell

StrPath = str | os.PathLike[str]
Words = StrPath | Iterable[StrPath]  # one name or path, or several
Tokens = int | str | Iterable[int]  # batch sizes: 16, [1, 16] or "1,16"
RulesOption = Literal["leaderboard", "serving"]

MAX_JOBS = 256
MAX_SEEDS = 1000
_TYPES: dict[str, Any] = {
    "mode": TimedMode,
    "rules": RulesOption,
    "flush": FlushChoice,
    "executor": ExecutorName,
    "device": str,
    "timeout": Seconds,
    "budget": Seconds,
    "rounds": Rounds,
    "jobs": Annotated[int, msgspec.Meta(ge=1, le=MAX_JOBS)],
    "tp": Annotated[int, msgspec.Meta(ge=1)],
    "best": Annotated[int, msgspec.Meta(ge=1)],
    "seeds": Annotated[int, msgspec.Meta(ge=0, le=MAX_SEEDS)],
    "secret_seed": Annotated[int, msgspec.Meta(ge=0, lt=SEED_LIMIT)],
}


class CommonKeywords(TypedDict, total=False):
    """The keywords that every public function takes."""

    config: StrPath | Workspace | None  # the settings, if not the nearest harness.yaml
    problem: StrPath | None  # a problem's folder
    progress: bool  # print progress and remarks on standard error


@contextmanager
def opened(common: CommonKeywords, **keywords: object) -> Iterator[Workspace]:
    """Check the keywords, and yield the workspace. Nothing is printed inside the block unless `progress` is set."""
    common_names = list(CommonKeywords.__annotations__)
    unknown = [name for name in common if name not in common_names]
    if unknown:
        raise UsageError(f"Unknown keyword '{unknown[0]}'. {suggest(unknown[0], [*keywords, *common_names])}")
    check_keywords(**keywords)
    with shown(common.get("progress", False)):
        yield _workspace_of(common)


def _workspace_of(common: CommonKeywords) -> Workspace:
    """Return the workspace that the caller gave, or open the one that `config` and `problem` name."""
    config = common.get("config")
    if isinstance(config, Workspace):
        return config
    workspace = open_workspace(as_path(config), as_path(common.get("problem")))
    for note in workspace.notes:
        tell(note)
    return workspace


def check_keywords(**keywords: object) -> None:
    """Raise a UsageError if a value has the wrong type or is out of range. None is always allowed."""
    for name, value in keywords.items():
        try:
            msgspec.convert(value, _TYPES[name] | None)
        except msgspec.ValidationError as error:
            raise UsageError(f"{name}={value!r}: {error}.") from None


def as_mode(mode: TimedMode | None, rules: RulesOption | None) -> TimedMode | None:
    """Return the mode that `mode` and `rules` choose together. The serving rules have a mode of their own."""
    check_keywords(mode=mode, rules=rules)
    if rules and mode and (rules == SERVING) != (mode == SERVING):
        raise UsageError(f"The {rules} rules have no {mode} mode. Give only the rules, or only the mode.")
    return mode or rules


def as_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def as_words(words: Words) -> list[str]:
    """Return names or paths as a list of strings. A single one gives a list of one."""
    if isinstance(words, str | os.PathLike):
        return [os.fspath(words)]
    return [os.fspath(word) for word in words]


def as_shapes(
    workspace: Workspace, shapes: Words, model: StrPath | None, tp: int | None, tokens: Tokens | None
) -> Shapes:
    """Return what the four keywords that choose shapes stand for. Files are read here, so that a pipe will do."""
    check_keywords(tp=tp)
    chosen: list[str | ShapeSet] = []
    if model is not None:
        chosen.append(read_model(workspace, os.fspath(model), tp or 1, _tokens_text(tokens)))
    elif tp is not None or tokens is not None:
        raise UsageError("--tp and --tokens describe a model. Add --model, or write a list: --shape 1,16,64x2112x7168.")
    for text in as_words(shapes):
        shape_set = read_shape(workspace, text)
        for note in shape_set.notes:
            tell(note)
        # A single shape stays text, as each side of a gate completes it from its own problem's cases.
        chosen.append(shape_set if shape_set.sweep else text)
    return chosen


def _tokens_text(tokens: Tokens | None) -> str:
    if tokens is None:
        return DEFAULT_TOKENS
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        return str(tokens)
    return ",".join(map(str, tokens))


def as_fraction(threshold: float | str | None) -> float | None:
    """Return a threshold such as 0.03 or "3%" as a fraction, or raise a UsageError if it is not valid."""
    if threshold is None:
        return None
    try:
        # A number is written as a percentage, so that it gets the same checks as the command line's text.
        text = threshold if isinstance(threshold, str) else f"{100 * threshold:.10f}%"
        return parse_threshold(text)
    except ValueError as error:
        raise UsageError(f"threshold={threshold!r}: {error}.") from None
