"""`bench`, `test`, `profile` and `inspect` as the Python API offers them: a run that was cut short raises."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from harness.workflows.bench import commands
from harness.workflows.recording import StoredRun

Arguments = ParamSpec("Arguments")


def _raising_if_cut_short(command: Callable[Arguments, StoredRun]) -> Callable[Arguments, StoredRun]:
    """Return a version of the command that raises the cause if its run is cut short."""

    @wraps(command)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> StoredRun:
        return command(*arguments, **keywords).unless_cut_short()

    # pickle and help() look for the function under this module's name.
    call.__module__ = __name__
    return call


bench = _raising_if_cut_short(commands.bench)
test = _raising_if_cut_short(commands.test)
profile = _raising_if_cut_short(commands.profile)
inspect = _raising_if_cut_short(commands.inspect)
