"""`harness run`: run a script or a test suite with all that a variant gets."""

from pathlib import Path

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.workflows.bench.script import run_script


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("script", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "-m", "--module", "is_module", is_flag=True, help="Run SCRIPT as a module, as in `harness run -m pytest`."
)
@click.option(
    "--profile",
    is_flag=True,
    help="On a CPU, print the instruction counts and the estimated MI355X time of each kernel launch.",
)
@click.option(
    "--aiter",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help=("Use this checkout of aiter. Default: aiter_source in harness.yaml, or else the checkout that you are in."),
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
    """Run a Python script or a test suite in the environment that variants get.

    Even without a GPU, the script can import aiter, use the device "cuda", and launch Triton, HIP and FlyDSL kernels.
    It can also import the modules task, reference and utils. Put the options of this command before SCRIPT.

    The exit code is the script's. If the script succeeded, the code is still 1 after a kernel's fault, and 3 if
    something could not be run or checked.

    With `-m pytest`, a kernel's fault fails its test, and a test that cannot run on this machine is skipped.
    """
    run_script(workspace, script, arguments, device, is_module=is_module, profile=profile, aiter=aiter)
