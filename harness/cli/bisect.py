"""`harness bisect`: find the commit that made a variant slower or broke it."""

from typing import TYPE_CHECKING, Any

import click

from harness.cli import judging, options
from harness.config.workspace import Workspace
from harness.model.records import Git
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.judgement import print_judgement
from harness.terminal import console
from harness.workflows.keywords import as_shapes

if TYPE_CHECKING:
    from harness.workflows.gate.bisect import Bisection

_SHORT_COMMIT_LENGTH = 10


@click.command("bisect")
@click.argument("good")
@click.argument("bad")
@judging.gate_options
@options.as_json
@options.workspace
def command(workspace: Workspace, good: str, bad: str, as_json: bool, **given: Any) -> int:
    """Find the commit that made a variant slower or broke it.

    GOOD and BAD are git revisions. Commits between them are compared with GOOD, as `harness gate` does. A commit that
    cannot be judged is skipped. The exit code is 0 if one commit was found, and otherwise 3.
    """
    from harness.workflows.gate.bisect import bisect  # here, so that `--help` starts at once
    from harness.workflows.gate.decision_loop import GateOptions

    given["shapes"] = as_shapes(workspace, given["shapes"], given.pop("model"), given.pop("tp"), given.pop("tokens"))
    bisection = bisect(workspace, good, bad, GateOptions(**given))
    if as_json:
        options.print_json(bisection)
    else:
        _print_bisection(bisection)
    return bisection.exit_code


def _print_bisection(bisection: "Bisection") -> None:
    out = console()
    print_judgement(out, bisection.judgement)
    out.print()
    for step in bisection.steps:
        print_paragraph(out, f"{step.mark:8}{_commit_label(step.git)}: {step.reason}")
    if bisection.first_bad:
        print_paragraph(out, f"The first bad commit is {_commit_label(bisection.first_bad)}", style="bold")
    elif bisection.candidates:
        print_paragraph(out, "Some commits were skipped. The first bad commit is one of:", style="bold")
        for candidate in bisection.candidates:
            print_paragraph(out, _commit_label(candidate), indent=2)
    else:
        print_paragraph(out, "BAD was not shown to be worse than GOOD, so there is nothing to look for.", style="bold")


def _commit_label(git: Git) -> str:
    short_commit = (git.commit or "")[:_SHORT_COMMIT_LENGTH]
    return f'{short_commit} "{git.subject}"'
