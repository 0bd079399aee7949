"""The options that say where work runs."""

import click

from harness.cli import options
from harness.workflows.keywords import MAX_JOBS

devices = click.option(
    "--device",
    default="auto",
    metavar="DEVICES",
    help="Run on these devices: auto, cpu, a GPU such as 0, a list such as 0,1,2, or all. Default: auto.",
)
jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, MAX_JOBS),
    metavar="N",
    help=("Run up to N worker processes at once. Timing on a GPU always runs alone. Default: one for each CPU core."),
)
executor = click.option(
    "--executor", type=options.choice("local", "slurm"), help="Run on this machine, or in Slurm jobs. Default: local."
)
detach = click.option(
    "--detach", is_flag=True, help="Submit the Slurm jobs and return at once. `harness collect` fetches their results."
)
resume = click.option("--resume", is_flag=True, help="Finish the newest incomplete run, or the run that --out names.")
