"""The options and outputs that `gate`, `compare`, `bisect` and `audit` share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from harness.analysis.audit import AuditJudgement
from harness.analysis.gate.judgement import Judgement
from harness.cli import options, placement
from harness.config.thresholds import parse_threshold
from harness.errors import HarnessError
from harness.report.audit.junit import summary_junit
from harness.report.audit.markdown import summary_markdown
from harness.report.audit.summary import Summary, of_judgement
from harness.report.audit.terminal import print_summary
from harness.report.gate.junit import error_junit, judgement_junit
from harness.report.gate.markdown import error_markdown, judgement_markdown
from harness.report.terminal.judgement import print_judgement
from harness.store.files import write_output
from harness.terminal import console

_INPUT_SUFFIXES = (".py", ".json", ".yaml", ".yml")


def _parse_threshold(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return parse_threshold(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


def _check_output(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Make sure, before anything is measured, that an output file can be written and would replace no input."""
    if path is None or options.is_dash(path):
        return path
    if path.suffix.lower() in _INPUT_SUFFIXES:
        raise click.BadParameter(
            f"{path} could be mistaken for a variant, a run or a settings file. Choose another name."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise click.BadParameter(f"{path} cannot be written.")
    return path


threshold = click.option(
    "--threshold",
    metavar="T",
    callback=_parse_threshold,
    help=(
        "Ignore changes in measured time that are smaller than T, such as 3% or 0.03. This replaces the "
        "thresholds in harness.yaml."
    ),
)
cpu_times = click.option(
    "--cpu-times", is_flag=True, help="Without a GPU, compare the CPU times of variants that use only torch operators."
)
_FILE_OR_DASH = click.Path(path_type=Path, dir_okay=False, allow_dash=True)
markdown = click.option(
    "--markdown",
    type=_FILE_OR_DASH,
    metavar="FILE",
    callback=_check_output,
    help="Write the result to FILE as Markdown. Use `-` for standard output.",
)
junit = click.option(
    "--junit",
    type=_FILE_OR_DASH,
    metavar="FILE",
    callback=_check_output,
    help="Write the result to FILE as JUnit XML. Use `-` for standard output.",
)


def gate_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that become the fields of `GateOptions` to a command."""
    shared: list[Callable[..., Any]] = [
        click.option(
            "--variant",
            "variants",
            multiple=True,
            metavar="VARIANT",
            help="Judge only this variant, given by its name or its file. May be repeated.",
        ),
        options.shapes,
        threshold,
        options.mode,
        options.flush,
        placement.devices,
        options.timeout,
        options.seconds(
            "--budget", help="Start no further rounds of timing after S seconds. Default: gate.budget in harness.yaml."
        ),
        cpu_times,
        options.verbose,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


@dataclass(frozen=True)
class Outputs:
    """Where a judgement goes. The table is printed unless another form takes standard output."""

    markdown: Path | None
    junit: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        same_file = self.markdown is not None and self.markdown == self.junit
        if same_file or self._forms_on_standard_output() > 1:
            raise HarnessError("--markdown, --junit and --json each need a place of their own.")

    @contextmanager
    def recording_errors(self, command: str = "gate") -> Iterator[None]:
        """Write an error of the block to the files too, so that CI shows it and not the verdict of an earlier job."""
        try:
            yield
        except HarnessError as error:
            _write(self.markdown, error_markdown(str(error), command))
            _write(self.junit, error_junit(str(error), error.exit_code, command))
            raise

    def show(self, judgement: Judgement | AuditJudgement) -> None:
        """Write the judgement in every form that was asked for."""
        if isinstance(judgement, AuditJudgement):
            self.show_audit(of_judgement(judgement), judgement)
            return
        _write(self.markdown, judgement_markdown(judgement))
        _write(self.junit, judgement_junit(judgement))
        if self.as_json:
            options.print_json(judgement)
        elif self._forms_on_standard_output() == 0:
            print_judgement(console(), judgement)

    def show_audit(self, summary: Summary, record: object, details: bool = False) -> None:
        """Write an audit's summary in every form that was asked for. The JSON is that of `record`."""
        _write(self.markdown, summary_markdown(summary))
        _write(self.junit, summary_junit(summary))
        if self.as_json:
            options.print_json(record)
        elif self._forms_on_standard_output() == 0:
            print_summary(console(), summary, details)

    def _forms_on_standard_output(self) -> int:
        return sum([options.is_dash(self.markdown), options.is_dash(self.junit), self.as_json])


def _write(path: Path | None, text: str) -> None:
    if options.is_dash(path):
        click.echo(text.encode(), nl=False)
    elif path:
        write_output(path, text.encode())
