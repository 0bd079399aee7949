"""Write docs/reference/commands.md from the commands' own help: `make docs`."""

import inspect
import sys
from collections import Counter
from collections.abc import Iterator

import click

from harness.cli import COMMANDS, COMMANDS_BY_TASK, cli

HEADER = """\
<!-- `make docs` writes this page from the help texts in harness/cli. Edit those, and not this page. -->

# Commands

This page has the same text as `harness --help` and `harness COMMAND --help`.
[Results and codes](results.md) explains runs, verdicts and exit codes, and [Settings](settings.md) explains
`harness.yaml`. An option overrides the matching setting.
"""
SHARED_FROM = 5  # An option that this many commands have is described only once.

Row = tuple[str, ...]


def page() -> str:
    """Return the whole page as Markdown."""
    root = click.Context(cli, info_name="harness")
    commands = [_subcommand(root, name) for name in COMMANDS]
    uses = Counter(row for context in commands for row in _options(context))
    shared = sorted((row for row, count in uses.items() if count >= SHARED_FROM), key=_long_name)

    blocks = [HEADER.rstrip(), *_description(root, shared=[]), _overview()]
    blocks += ["## Shared options", "Each command below says which of these it takes.", _option_table(shared)]
    for context in commands:
        blocks += _section(context, shared, level=2)
    return "\n\n".join(blocks) + "\n"


def _overview() -> str:
    rows: list[Row] = []
    for task, commands in COMMANDS_BY_TASK.items():
        for position, (name, summary) in enumerate(commands.items()):
            rows.append((task if position == 0 else "", f"[`{name}`](#harness-{name})", summary))
    return _table(("task", "command", "what it does"), rows)


def _subcommand(parent: click.Context, name: str) -> click.Context:
    assert isinstance(parent.command, click.Group)
    command = parent.command.get_command(parent, name)
    assert command is not None
    return click.Context(command, info_name=name, parent=parent)


def _section(context: click.Context, shared: list[Row], level: int) -> Iterator[str]:
    """Yield the blocks for a command and for its subcommands."""
    yield f"{'#' * level} {context.command_path}"
    yield from _description(context, shared)
    if isinstance(context.command, click.Group):
        for name in context.command.list_commands(context):
            yield from _section(_subcommand(context, name), shared, level + 1)


def _description(context: click.Context, shared: list[Row]) -> Iterator[str]:
    """Yield a command's usage line, its help text and its options."""
    command = context.command
    # The base class leaves out a group's COMMAND, which each version of click writes differently.
    usage = " ".join([context.command_path, *click.Command.collect_usage_pieces(command, context)])
    if isinstance(command, click.Group):
        usage += " [COMMAND]" if command.invoke_without_command else " COMMAND"
    yield f"```text\n{usage}\n```"
    yield inspect.cleandoc(command.help or "")

    rows = _options(context)
    if own := [row for row in rows if row not in shared]:
        yield _option_table(own)
    if others := [f"`{_long_name(row)}`" for row in shared if row in rows]:
        yield f"[Shared options](#shared-options): {', '.join(others)}."


def _options(context: click.Context) -> list[Row]:
    """Return the spelling and the effect of each option that the command's help shows."""
    options = [option for option in context.command.params if isinstance(option, click.Option)]
    return [(_spelling(option), _effect(option)) for option in options if not option.hidden]


def _long_name(row: Row) -> str:
    """Return an option's last spelling, such as `--jobs N`, without its backticks."""
    return row[0].rpartition(", ")[2].strip("`")


def _spelling(option: click.Option) -> str:
    """Return how the option is typed, such as `-j`, `--jobs N`."""
    *short_names, long_name = sorted(option.opts, key=len)
    if not option.is_flag:
        long_name += f" {_value(option)}"
    return ", ".join(f"`{name}`" for name in (*short_names, long_name))


def _value(option: click.Option) -> str:
    if isinstance(option.type, click.Choice):
        return "|".join(option.type.choices)
    assert option.metavar, f"{option.opts} needs a metavar"
    return option.metavar


def _effect(option: click.Option) -> str:
    assert option.help, f"{option.opts} needs a help text"
    return f"{option.help} Required." if option.required else option.help


def _option_table(rows: list[Row]) -> str:
    return _table(("option", "effect"), rows)


def _table(headings: Row, rows: list[Row]) -> str:
    lines = []
    for cells in (headings, ("---",) * len(headings), *rows):
        escaped = [cell.replace("|", "\\|") for cell in cells]
        lines.append(f"| {' | '.join(escaped)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
