"""`harness setup`: fetch parts of AMD's aiter."""

from pathlib import Path

import click

from harness.config.aiter import LEADERBOARD_COMMIT
from harness.errors import Exit
from harness.terminal import plain
from harness.workflows.setup import REPOSITORY, set_up_binaries, set_up_checkout, set_up_ck


@click.group("setup")
def command() -> None:
    """Fetch the parts of AMD's aiter that run without ROCm, in place of our stand-in."""


@command.command("aiter")
@click.option("--from", "source", default=REPOSITORY, metavar="URL|PATH", help="A clone of aiter, if not GitHub's.")
@click.option("--commit", default=LEADERBOARD_COMMIT, metavar="ID", help="Another commit, to name in aiter_source.")
def checkout(source: str, commit: str) -> int:
    """Put the leaderboard's commit of aiter in the cache.

    Every later command runs its Triton kernels, shipped configs and binaries, unless aiter_source is set.
    """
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

    Each must have the hash that it has at the leaderboard's commit. `make setup` runs this.
    """
    folder, fetched = set_up_binaries(source)
    _print_location("aiter's binaries are", folder, fetched)
    return Exit.OK


@command.command("ck")
@click.option("--from", "wheel", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="The wheel.")
def ck(wheel: Path | None) -> int:
    """Take the headers of Composable Kernel from the package index.

    With these and `harness setup aiter`, a CPU compiles and runs aiter's own CK GEMM. Its first build takes minutes.
    """
    folder, fetched = set_up_ck(wheel)
    _print_location("CK's headers are", folder, fetched)
    return Exit.OK


def _print_location(start_of_sentence: str, folder: Path, fetched: bool) -> None:
    when = "now" if fetched else "already"
    click.echo(plain(f"{start_of_sentence} {when} in {folder}"))
