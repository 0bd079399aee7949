"""`harness doctor`: say what this machine can run, or run the self-test."""

import click
import msgspec

from harness import __version__
from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.model.messages import Compared
from harness.report.terminal.grid import print_paragraph
from harness.terminal import console, plain
from harness.workflows.doctor import SelfTest, examine, self_test

_STYLES = {"ok": "green", "note": "yellow", "missing": "bold red"}


@click.command("doctor")
@click.option(
    "--selftest",
    is_flag=True,
    help="Compare the harness's reference and stand-ins with the real aiter. This needs an AMD GPU.",
)
@options.device
@options.as_json
@options.workspace
def command(workspace: Workspace, selftest: bool, device: str, as_json: bool) -> int:
    """Show what this machine can run, and how to install what is missing."""
    if selftest:
        return _run_self_test(workspace, device, as_json)
    checks = examine(workspace, device)
    if as_json:
        options.print_json(checks)
    else:
        out = console()
        for check in checks:
            out.print(f"{check.topic}: {check.state}", style=_STYLES[check.state])
            print_paragraph(out, check.text, indent=2)
    if any(check.state == "missing" for check in checks):
        return Exit.BAD_INPUT
    return Exit.OK


def _run_self_test(workspace: Workspace, device: str, as_json: bool) -> int:
    """Run and print the self-test, and return the exit code. Without the real aiter, there is no verdict."""
    outcome = self_test(workspace, device)
    if as_json:
        options.print_json(outcome)
    else:
        click.echo(plain(_as_markdown(outcome)))
    comparisons = (outcome.real or []) + outcome.stand_in
    if any(comparison.problem for comparison in comparisons):
        return Exit.FAILED
    return Exit.OK if outcome.real else Exit.NO_VERDICT


def _as_markdown(outcome: SelfTest) -> str:
    """Return the self-test as Markdown, for pasting into a bug report."""
    facts = {"harness": __version__, **msgspec.structs.asdict(outcome.environment)}
    lines = ["### mxfp4-harness self-test", "", "```"]
    lines += [f"{key}: {value}" for key, value in facts.items() if value]

    lines += ["", "The real aiter against our reference:"]
    if outcome.real is None:
        lines.append("  not compared: the real aiter needs an AMD GPU and ROCm")
    else:
        stand_in_digests = {comparison.name: comparison.digest for comparison in outcome.stand_in}
        for comparison in outcome.real:
            line = _comparison_line(comparison)
            if comparison.digest and comparison.digest == stand_in_digests.get(comparison.name):
                line += ", and equals the stand-in bit for bit"
            lines.append(line)

    lines += ["", "Our stand-in against our reference:"]
    lines += [_comparison_line(comparison) for comparison in outcome.stand_in]
    lines.append("```")
    return "\n".join(lines)


def _comparison_line(comparison: Compared) -> str:
    if not comparison.problem:
        return f"  {comparison.name}: agrees"
    problem = comparison.problem.replace("```", "")  # that would end the code block
    return f"  {comparison.name}: DIFFERS: {problem}"
