"""Options that several commands share, and their common ways of printing."""

import math
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from harness.config.settings import MAX_ROUNDS, MAX_SECONDS, TimedMode
from harness.config.shapes.architectures import BUILT_IN_MODELS
from harness.config.shapes.sets import DEFAULT_TOKENS
from harness.config.workspace import open_workspace
from harness.model.records import TIMED_MODES
from harness.paths import short_path
from harness.problem.spec import SEED_LIMIT
from harness.running.progress import tell as tell
from harness.workflows.keywords import RulesOption, as_mode

shown = short_path  # returns a path as it is shown to the user


def _check_seconds(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and 0 < value <= MAX_SECONDS):
        raise click.BadParameter(f"give a number of seconds above 0 and up to {MAX_SECONDS:.0f}.")
    return value


def is_dash(path: Path | None) -> bool:
    """Return whether a path is `-`, which stands for standard output."""
    return str(path) == "-"


def refuse_dash(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Refuse `-` for an option that needs a real file."""
    if is_dash(path):
        raise click.BadParameter("this cannot go to standard output. Give a name, or use --json.")
    return path


def dash_as_none(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Turn `-` into None, for an option whose absence means standard output."""
    return None if is_dash(path) else path


def choice(*words: str) -> click.Choice:
    """Return the type of an option that takes one of these words, in any letter case."""
    return click.Choice(words, case_sensitive=False)


variants = click.argument("variants", metavar="[VARIANT]...", nargs=-1)
device = click.option("--device", default="auto", metavar="D", help="auto (the default), cpu, or a GPU: 0, cuda:1.")
rules = click.option(
    "--rules",
    type=choice("leaderboard", "serving"),
    help="leaderboard (the default) times one call on cold caches; serving times kernels as aiter's tuner does.",
)
official = click.option("--official", is_flag=True, help="Also run the problem folder's own eval.py, and compare.")
flush = click.option(
    "--flush", type=choice("auto", "official", "fast"), help="How GPU caches are flushed before each sample."
)
rounds = click.option(
    "--rounds",
    type=click.IntRange(1, MAX_ROUNDS),
    metavar="N",
    help="Time each shape in N processes. Default: 3 on a GPU, 1 on a CPU.",
)
secret_seed = click.option(
    "--secret-seed",
    type=click.IntRange(0, SEED_LIMIT - 1),
    metavar="N",
    help="Mix N into every seed, as a ranked run does.",
)
timeout = click.option(
    "--timeout", type=float, metavar="S", callback=_check_seconds, help="Time limit for an import or one case."
)
budget = partial(
    click.option, "--budget", type=float, metavar="S", callback=_check_seconds
)  # each command adds its help
out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    callback=refuse_dash,
    help="Store the run here, not in results/.",
)
label = click.option("--label", metavar="NAME", help="A name for the run, by which other commands find it.")
notes = click.option("--note", "notes", multiple=True, metavar="TEXT", help="Store a note with it. May be repeated.")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show what variants print.")
details = click.option("--details", is_flag=True, help="Add whole warnings, errors, rates, breakdowns and launches.")
estimate = click.option("--estimate", is_flag=True, help="Estimate MI355X times, also where that is not the default.")
problem = click.option(
    "--problem", type=click.Path(path_type=Path), metavar="DIR", help="A problem's folder, with its task.yml."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table, for errors too.")


def mode(command: Callable[..., int]) -> Callable[..., int]:
    """Pass the command the mode that `--mode` and `--rules` choose together."""

    @rules
    @click.option(
        "--mode",
        type=choice(*TIMED_MODES),
        help="leaderboard draws new inputs for each sample; benchmark reuses one; serving is --rules serving.",
    )
    @wraps(command)
    def with_mode(mode: TimedMode | None, rules: RulesOption | None, **options: Any) -> int:
        return command(mode=as_mode(mode, rules), **options)

    return with_mode


def model(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--model`, `--tp` and `--tokens` to a command."""
    shared = [
        click.option(
            "--model", metavar="NAME", help=f"The layers of a config.json, or of {', '.join(BUILT_IN_MODELS)}."
        ),
        click.option("--tp", type=int, metavar="N", help="The GPUs that share the model's layers. Default: 1."),
        click.option("--tokens", metavar="LIST", help=f"The model's batch sizes m. Default: {DEFAULT_TOKENS}."),
    ]
    for option in reversed(shared):
        command = option(command)
    return command


def shapes(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--shape` and the options of a model to a command."""
    shape = click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="SHAPES",
        help="Only these: MxNxK, a list as in 1,16x2112x7168, a CSV file or a log, or key=value,... May be repeated.",
    )
    return shape(model(command))


def workspace(command: Callable[..., int]) -> Callable[..., int]:
    """Pass the command its workspace. `--config` may stand before or after the command's name."""

    @click.option(
        "--config", type=click.Path(path_type=Path), metavar="FILE", help="Default: the nearest harness.yaml."
    )
    @problem
    @wraps(command)
    def with_workspace(config: Path | None, problem: Path | None, **options: Any) -> int:
        config_before_command = click.get_current_context().find_root().obj
        opened = open_workspace(config or config_before_command, problem)
        for note in opened.notes:
            tell(note)
        return command(opened, **options)

    return with_workspace


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
