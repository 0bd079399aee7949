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
    """Fetch what runs AMD's own kernels without ROCm: aiter's binaries, CK, and the leaderboard's aiter.

    The first two come from the package index, with a compiler for CK. aiter comes from GitHub, unless
    HARNESS_AITER_FROM names a folder, another git URL, or `none`. Without aiter, our stand-in runs for its Triton
    kernels.

    The commands below set up one part each, also from a file.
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
@click.option("--from", "source", metavar="URL|PATH", help="A clone of aiter. Default: HARNESS_AITER_FROM, or GitHub.")
@click.option("--commit", default=LEADERBOARD_COMMIT, metavar="ID", help="Another commit, to name in aiter_source.")
def checkout(source: str | None, commit: str) -> int:
    """Put the leaderboard's commit of aiter in the cache.

    Every later command runs its Triton kernels, shipped configs and binaries, unless aiter_source is set.
    """
    source = source or configured_source()
    if source is None:
        raise UsageError("HARNESS_AITER_FROM is none. Name a clone of aiter there, or with --from.")
    placed = set_up_checkout(source, commit)
    short_commit = placed.folder.name[:10]
    _print_location(f"aiter {short_commit} is", placed)
    if placed.folder.name == LEADERBOARD_COMMIT:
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
    with aiter_wheel(source) as get_source:
        _print_location("aiter's binaries are", set_up_binaries(get_source, even_if_found=source is not None))
    return Exit.OK


@command.command("ck")
@click.option("--from", "wheel", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="The wheel.")
def ck(wheel: Path | None) -> int:
    """Take Composable Kernel and aiter's instances of it from the package index.

    With these, a CPU compiles and runs aiter's own CK GEMM. Unless --from is given, CK's compiler is fetched too.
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
