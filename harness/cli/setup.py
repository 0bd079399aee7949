"""`harness setup`: fetch parts of AMD's aiter."""

from pathlib import Path

import click

from harness.config.aiter import LEADERBOARD_COMMIT
from harness.errors import Exit, UsageError
from harness.terminal import plain
from harness.workflows.setup.all_parts import Failed, Outcome, Ready, has_real_aiter, set_up_all
from harness.workflows.setup.checkout import configured_source, set_up_checkout
from harness.workflows.setup.folders import Placed
from harness.workflows.setup.wheels import aiter_wheel, set_up_binaries, set_up_ck, set_up_ck_compiler


@click.group("setup", invoke_without_command=True)
@click.option("--quiet", "-q", is_flag=True, help="Print only what changed or failed, on standard error.")
@click.pass_context
def command(context: click.Context, quiet: bool) -> int:
    """Download AMD's kernels, so that they can run without ROCm.

    aiter's assembly GEMM, Composable Kernel (CK) and a compiler for CK come from the package index. aiter's source
    comes from GitHub, unless HARNESS_AITER_FROM names a folder, another git URL or `none`. Where a part is missing, the
    harness runs its own stand-in kernels instead.

    Each subcommand installs one part, and can take it from a local copy.
    """
    if context.invoked_subcommand:
        return Exit.OK
    if has_real_aiter():
        if not quiet:
            click.echo("Nothing to set up: torch is built for ROCm, where variants use the aiter that is installed.")
        return Exit.OK
    code = Exit.OK
    for outcome in set_up_all():
        is_news = isinstance(outcome, Failed) or (isinstance(outcome, Ready) and outcome.placed.action != "none")
        if is_news or not quiet:
            click.echo(plain(_describe(outcome)), err=quiet)
        if isinstance(outcome, Failed) and not outcome.is_optional:
            code = Exit.BAD_INPUT
    return code


def _describe(outcome: Outcome) -> str:
    """Return one line about a part."""
    if isinstance(outcome, Ready):
        return f"{outcome.part}: {_location(outcome.placed)}"
    if isinstance(outcome, Failed):
        cause = str(outcome.cause).partition("\n")[0].rstrip(".")
        return f"{cause}. {outcome.consequence}"
    return "aiter: not fetched, since HARNESS_AITER_FROM is none. Our stand-in runs instead."


@command.command("aiter")
@click.option(
    "--from",
    "source",
    metavar="URL|PATH",
    help="Fetch from this git URL or local clone. Default: HARNESS_AITER_FROM, or else GitHub.",
)
@click.option(
    "--commit",
    default=LEADERBOARD_COMMIT,
    metavar="ID",
    help="Fetch another commit. To use it, set aiter_source in harness.yaml to its folder.",
)
def checkout(source: str | None, commit: str) -> int:
    """Download aiter's source.

    The default is the commit that GPU MODE's leaderboard used. Later commands run that commit, unless harness.yaml sets
    aiter_source.
    """
    source = source or configured_source()
    if source is None:
        raise UsageError(
            "HARNESS_AITER_FROM is set to none. Set it to the URL or folder of a clone of aiter, or pass --from."
        )
    placed = set_up_checkout(source, commit)
    short_commit = placed.folder.name[:10]
    _print_location(f"aiter {short_commit} is", placed)
    if placed.folder.name == LEADERBOARD_COMMIT:
        click.echo("It is the default commit. Without ROCm, every command uses it unless aiter_source is set.")
    else:
        click.echo("It is not the default commit. To use it, set aiter_source in harness.yaml to that folder.")
    return Exit.OK


@command.command("binaries")
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="Take the binaries from this amd-aiter wheel, or from this folder.",
)
def binaries(source: Path | None) -> int:
    """Download the binaries of aiter's assembly GEMM.

    Each binary is checked against its hash at the commit that GPU MODE's leaderboard used.
    """
    with aiter_wheel(source) as get_source:
        _print_location("aiter's binaries are", set_up_binaries(get_source, even_if_found=source is not None))
    return Exit.OK


@command.command("ck")
@click.option(
    "--from",
    "wheel",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Take CK from this amd-aiter wheel.",
)
def ck(wheel: Path | None) -> int:
    """Download Composable Kernel and aiter's instances of it.

    With them, aiter's CK GEMM can be compiled and emulated on a CPU. A compiler for CK is downloaded too, unless you
    pass --from.
    """
    with aiter_wheel(wheel) as get_wheel:
        _print_location("CK is", set_up_ck(get_wheel))
    if wheel is None:
        _print_location("CK's compiler is", set_up_ck_compiler())
    return Exit.OK


def _print_location(start_of_sentence: str, placed: Placed) -> None:
    click.echo(plain(f"{start_of_sentence} {_location(placed)}"))


def _location(placed: Placed) -> str:
    """Say where a part is, and what set-up did to it."""
    state = {"none": "already", "fetched": "now", "repaired": "repaired"}[placed.action]
    location = f"{state} in {placed.folder}"
    if placed.changed_files:
        return f"{location}. The files that had been changed are kept in {placed.changed_files}"
    return location
