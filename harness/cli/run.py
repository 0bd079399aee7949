"""`harness run`: run a script with all that a variant gets."""

from pathlib import Path

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.workflows.bench.script import run_script


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@options.device
@options.workspace
def command(workspace: Workspace, script: Path, arguments: tuple[str, ...], device: str) -> int:
    """Run a Python script in the foreground, with all that a variant gets.

    It can import aiter, task, reference and utils, use "cuda", launch Triton and HIP kernels, and call breakpoint().
    Options go before SCRIPT. The exit code is the script's.
    """
    run_script(workspace, script, arguments, device)
