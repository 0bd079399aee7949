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

_MODEL_NAMES = ", ".join(BUILT_IN_MODELS)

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
device = click.option(
    "--device",
    default="auto",
    metavar="DEVICE",
    help="Run on this device: auto, cpu, or a GPU such as 0 or cuda:1. Default: auto.",
)
device_filter = click.option(
    "--device",
    default="",
    metavar="TEXT",
    help="Show only devices whose name contains TEXT, such as h100, mi355x or cpu.",
)
rules = click.option(
    "--rules",
    type=choice("leaderboard", "serving"),
    help=(
        "Choose how calls are timed. `leaderboard` times one call on cold caches, and is the default. "
        "`serving` times kernels back to back, as aiter's tuner does."
    ),
)
official = click.option(
    "--official",
    is_flag=True,
    help="Also run the problem's own eval.py, and compare its results. This needs a problem folder.",
)
flush = click.option(
    "--flush",
    type=choice("auto", "official", "fast"),
    help=(
        "Choose how GPU caches are flushed before each sample. `official` writes 62.5 GiB, and `fast` writes "
        "far less. `auto`, the default, is fast on a GPU model that passed `harness calibrate`."
    ),
)
rounds = click.option(
    "--rounds",
    type=click.IntRange(1, MAX_ROUNDS),
    metavar="N",
    help="Time each shape in N separate processes. Default: 3 on a GPU, and 1 on a CPU.",
)
secret_seed = click.option(
    "--secret-seed",
    type=click.IntRange(0, SEED_LIMIT - 1),
    metavar="N",
    help="Mix N into every case's seed, to get other input values.",
)
seconds = partial(click.option, type=float, metavar="S", callback=_check_seconds)
timeout = seconds(
    "--timeout", help="Allow S seconds for a variant's import and for each case. Default: timeouts in harness.yaml."
)
out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    callback=refuse_dash,
    help="Store the run in FILE instead of results/.",
)
label = click.option("--label", metavar="NAME", help="Name this run, so that other commands can refer to it by NAME.")
notes = click.option(
    "--note", "notes", multiple=True, metavar="TEXT", help="Store a note with the run. May be repeated."
)
verbose = click.option("-v", "--verbose", is_flag=True, help="Show what the variants print.")
details = click.option(
    "--details",
    is_flag=True,
    help="Also print every warning in full, numerical errors, throughput, time breakdowns and kernel launches.",
)
estimate = click.option(
    "--estimate",
    is_flag=True,
    help="Estimate MI355X times even on another GPU, or when harness.yaml turns estimates off.",
)
problem = click.option(
    "--problem",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Use the GPU MODE problem in DIR instead of the built-in MXFP4 GEMM.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result, or the error, as JSON.")


def mode(command: Callable[..., int]) -> Callable[..., int]:
    """Pass the command the mode that `--mode` and `--rules` choose together."""

    @rules
    @click.option(
        "--mode",
        type=choice(*TIMED_MODES),
        help=(
            "Choose the inputs of the timed calls. `leaderboard`, the default, makes new inputs for each sample. "
            "`benchmark` reuses one input. `serving` is the same as --rules serving."
        ),
    )
    @wraps(command)
    def with_mode(mode: TimedMode | None, rules: RulesOption | None, **options: Any) -> int:
        return command(mode=as_mode(mode, rules), **options)

    return with_mode


def model(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--model`, `--tp` and `--tokens` to a command."""
    shared = [
        click.option(
            "--model",
            metavar="NAME",
            help=(
                "Use the shapes of a model's dense layers. NAME is the path of a Hugging Face config.json, or one of "
                f"{_MODEL_NAMES}."
            ),
        ),
        click.option(
            "--tp", type=int, metavar="N", help="Split the model's layers over N GPUs (tensor parallelism). Default: 1."
        ),
        click.option(
            "--tokens",
            metavar="LIST",
            help=f"Use these batch sizes as m for the model's layers. Default: {DEFAULT_TOKENS}.",
        ),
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
        help=(
            "Run these shapes instead of the cases in harness.yaml. Give MxNxK, a list such as 1,16x2112x7168, a "
            "CSV file or a server log. For another problem, give key=value pairs. May be repeated."
        ),
    )
    return shape(model(command))


def workspace(command: Callable[..., int]) -> Callable[..., int]:
    """Pass the command its workspace. `--config` may stand before or after the command's name."""

    @click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Read the settings from FILE. Default: the nearest harness.yaml.",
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
