"""`harness run`: run a script or a test suite with all that a variant gets."""

from pathlib import Path

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.workflows.bench.script import run_script


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("script", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "--module", "is_module", is_flag=True, help="SCRIPT is a module, as in `harness run -m pytest`.")
@click.option("--profile", is_flag=True, help="Print the counts and the estimated time of each launch, on a CPU.")
@click.option(
    "--aiter",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="A checkout of aiter. Default: aiter_source, or else the checkout that you are in.",
)
@options.device
@options.workspace
def command(
    workspace: Workspace,
    script: str,
    arguments: tuple[str, ...],
    is_module: bool,
    profile: bool,
    aiter: Path | None,
    device: str,
) -> int:
    """Run a Python script or a test suite in the foreground, with all that a variant gets.

    It can import aiter, task, reference and utils, use "cuda", launch Triton, HIP and FlyDSL kernels, and call
    breakpoint(). Options go before SCRIPT. The exit code is the script's.

    Under `-m pytest`, a kernel's fault fails its test, and what cannot run here skips its test with the reason.
    """
    run_script(workspace, script, arguments, device, is_module=is_module, profile=profile, aiter=aiter)
