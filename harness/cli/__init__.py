"""The `harness` command. Each subcommand is a module here, imported only when it is asked for."""

import errno
import gc
import importlib
import io
import json
import os
import sys
from pathlib import Path

import click

from harness import __version__
from harness.errors import HarnessError, UsageError, suggest
from harness.running.interrupts import Interrupted, raise_on_signals

COMMANDS_BY_TASK = {
    "Get started": {
        "init": "Create a workspace with the built-in variants.",
        "setup": "Download AMD's kernels, to run them without ROCm.",
        "doctor": "Show what this machine can run.",
        "list": "List the variants and the stored runs.",
    },
    "Check and measure": {
        "bench": "Check variants, and measure or estimate their times.",
        "test": "Check variants, without timing them.",
        "watch": "Check and time a variant each time you save it.",
        "collect": "Wait for a run's Slurm jobs, and store their results.",
        "calibrate": "Check whether the fast cache flush is accurate on this GPU.",
    },
    "Look inside a kernel": {
        "profile": "Show where a variant's time goes.",
        "inspect": "Compile for gfx950, and show each kernel's registers and LDS.",
        "run": "Run a script or a test suite, even without a GPU.",
    },
    "Read results": {
        "show": "Print a stored run.",
        "report": "Write an HTML report with charts.",
        "export": "Export runs as aiter's tuning tables, or for another tool.",
        "import": "Import MI355X times from aiter's tables or leaderboard logs.",
    },
    "Track versions": {
        "history": "Show how each variant's time has changed.",
        "versions": "List each version's times, and mark the fastest on each shape.",
        "note": "Add a note to a version.",
        "source": "Print or diff a variant's source from a stored run.",
    },
    "Catch regressions": {
        "compare": "Compare two stored runs, or two variants.",
        "gate": "Fail if a change makes a variant slower or breaks it.",
        "bisect": "Find the commit that made a variant slower or broke it.",
        "audit": "Check the MXFP4 GEMM configurations that aiter ships.",
    },
    "Tune and pack": {
        "tune": "Search for a variant's best parameters on each shape.",
        "pack": "Combine the fastest variant for each shape into one file.",
    },
}
COMMANDS = {name: summary for commands in COMMANDS_BY_TASK.values() for name, summary in commands.items()}


class _LazyCommands(click.Group):
    """Lists the commands by task, and imports only the one that is run.

    Once the `list` command is imported, its module hides the built-in `list` here, so these methods never call that.
    """

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            raise UsageError(f"Unknown command '{cmd_name}'. {suggest(cmd_name, COMMANDS)}")
        command: click.Command = importlib.import_module(f"harness.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, commands in COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="harness")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read the settings from FILE. Default: the nearest harness.yaml.",
)
@click.pass_context
def cli(context: click.Context, config: Path | None) -> None:
    """Check and benchmark MXFP4 GEMM kernels for AMD's MI355X, with or without a GPU.

    A variant is a Python file that holds one implementation of the GEMM. `harness COMMAND --help` describes a command.

    The exit code is 0 for success, 1 if a variant failed or got slower, 2 for bad usage or input, and 3 if there is no
    verdict.
    """
    context.obj = config


def main() -> None:
    """Run the command line, and exit with the code that the command returns or that its error has."""
    raise_on_signals()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a terminal that lacks µ gets ? and no traceback
    try:
        code = cli.main(prog_name="harness", standalone_mode=False)
    except click.ClickException as error:
        code = _print_error(UsageError(error.format_message()))
    except HarnessError as error:
        code = _print_error(error)
    except Interrupted as signal:
        click.echo("Interrupted.", err=True)
        code = signal.exit_code
    except OSError as error:
        code = _print_error(HarnessError(f"{_file_of(error)}: {error.strerror or error}."))
    gc.freeze()  # Python would otherwise spend a tenth of a second on collecting garbage as it exits.
    sys.exit(int(code or 0))


def _file_of(error: OSError) -> str:
    """Return the name of the file that an error is about, or a phrase that stands for it."""
    if error.filename:
        return os.fsdecode(error.filename)
    # Each file that the harness writes is named in its error. So a full disk without a name is under a redirection.
    if error.errno == errno.ENOSPC:
        return "standard output"
    return "the system"


def _print_error(error: HarnessError) -> int:
    """Print an error, under --json on standard output too, and return its exit code."""
    arguments = sys.argv[1:]
    if arguments:
        click.echo(f"error: {error}", err=True)
    else:  # without a command, click's error is the help text
        click.echo(error, err=True)
    if "--" in arguments:  # what follows is no option of ours
        arguments = arguments[: arguments.index("--")]
    if "--json" in arguments:
        click.echo(json.dumps({"error": {"code": error.code, "message": str(error), "exit_code": error.exit_code}}))
    return error.exit_code
