"""`harness setup`: fetch parts of AMD's aiter."""

from pathlib import Path

import click

from harness.config.aiter import LEADERBOARD_COMMIT
from harness.errors import Exit, UsageError
from harness.terminal import plain
from harness.workflows.setup import (
    Step,
    configured_source,
    has_real_aiter,
    set_up_all,
    set_up_binaries,
    set_up_checkout,
    set_up_ck,
)


@click.group("setup", invoke_without_command=True)
@click.option("--quiet", "-q", is_flag=True, help="Print only what was fetched or failed, on standard error.")
@click.pass_context
def command(context: click.Context, quiet: bool) -> int:
    """Fetch what runs AMD's own kernels without ROCm: aiter's binaries, CK, and the leaderboard's aiter.

    The first two come from the package index. aiter comes from GitHub, unless HARNESS_AITER_FROM names a folder,
    another git URL, or `none`. Without aiter, our stand-in runs for its Triton kernels.

    The commands below set up one part each, also from a file.
    """
    if context.invoked_subcommand:
        return Exit.OK
    if has_real_aiter():
        if not quiet:
            click.echo("Nothing to set up: torch is built for ROCm, where variants use the aiter that is installed.")
        return Exit.OK
    code = Exit.OK
    for step in set_up_all():
        if step.fetched or step.problem or not quiet:
            click.echo(plain(_describe(step)), err=quiet)
        if step.problem and not step.is_optional:
            code = Exit.BAD_INPUT
    return code


def _describe(step: Step) -> str:
    if step.folder:
        return f"{step.part}: {'now' if step.fetched else 'already'} in {step.folder}"
    if not step.problem:
        return f"{step.part}: not fetched, since HARNESS_AITER_FROM is none. Our stand-in runs instead."
    problem = step.problem.rstrip(".")
    if step.is_optional:
        return f"{problem}. Our stand-in runs instead. Set HARNESS_AITER_FROM to another source, or to none."
    return f"{problem}. Our stand-in runs instead of {step.part}. See `harness setup --help` for other sources."


@command.command("aiter")
@click.option("--from", "source", metavar="URL|PATH", help="A clone of aiter. Default: HARNESS_AITER_FROM, or GitHub.")
@click.option("--commit", default=LEADERBOARD_COMMIT, metavar="ID", help="Another commit, to name in aiter_source.")
def checkout(source: str | None, commit: str) -> int:
    """Put the leaderboard's commit of aiter in the cache.

    Every later command runs its Triton kernels, shipped configs and binaries, unless aiter_source is set.
    """
    source = source or configured_source()
    if source is None:
        raise UsageError("HARNESS_AITER_FROM is none. Name a clone of aiter there, or with --from.")
    folder, fetched = set_up_checkout(source, commit)
    short_commit = folder.name[:10]
    _print_location(f"aiter {short_commit} is", folder, fetched)
    if folder.name == LEADERBOARD_COMMIT:
        click.echo("It is the leaderboard's commit. Without ROCm, every command uses it unless aiter_source is set.")
    else:
        click.echo("It is not the leaderboard's commit. To use it, set aiter_source in harness.yaml to that folder.")
    return Exit.OK


@command.command("binaries")
@click.option(
    "--from", "source", type=click.Path(exists=True, path_type=Path), help="The wheel, or a folder that has them."
)
def binaries(source: Path | None) -> int:
    """Take the binaries of aiter's assembly GEMM from the package index.

    Each must have the hash that it has at the leaderboard's commit.
    """
    folder, fetched = set_up_binaries(source)
    _print_location("aiter's binaries are", folder, fetched)
    return Exit.OK


@command.command("ck")
@click.option("--from", "wheel", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="The wheel.")
def ck(wheel: Path | None) -> int:
    """Take Composable Kernel and aiter's instances of it from the package index.

    With these, a CPU compiles and runs aiter's own CK GEMM.
    """
    folder, fetched = set_up_ck(wheel)
    _print_location("CK is", folder, fetched)
    return Exit.OK


def _print_location(start_of_sentence: str, folder: Path, fetched: bool) -> None:
    when = "now" if fetched else "already"
    click.echo(plain(f"{start_of_sentence} {when} in {folder}"))
