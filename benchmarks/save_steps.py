"""Run the `harness` command, and write down when each step between a save and its verdict ends.

.venv/bin/python -m benchmarks.save_steps FILE watch VARIANT

FILE gets a line of JSON for each step: its name, and the system's monotonic clock. benchmarks/waiting.py reads it.
Checks run side by side, so each moment counts for whichever step ends next.
"""

import json
import runpy
import sys
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, TextIO

from harness.model.messages import Began
from harness.model.tasks import Check
from harness.running.assignment import Assignment
from harness.running.pool import Pool
from harness.running.runner import JobRunner
from harness.workflows.gate.measuring import SideRunner
from harness.workflows.watch.saves import Saves
from harness.workflows.watch.watching import Watch

Step = str | Callable[..., str | None]  # a name, or a function that returns it from a method's arguments


def mark_after(log: TextIO, owner: type, method: str, step: Step) -> None:
    """Write a line whenever this method returns."""
    original = getattr(owner, method)

    @wraps(original)
    def marking(*arguments: Any, **options: Any) -> Any:
        name = step if isinstance(step, str) else step(*arguments)
        returned = original(*arguments, **options)
        if name:
            print(json.dumps([name, time.monotonic()]), file=log, flush=True)
        return returned

    setattr(owner, method, marking)


def kind_of(assignment: Assignment) -> str:
    return "checks" if isinstance(assignment.job.task, Check) else "rounds"


def worker_started(assignment: Assignment, start: Any, *_: object) -> str:
    return "checks: waiting for workers" if isinstance(start.job.task, Check) else "rounds: waiting for workers"


def variant_imported(assignment: Assignment, event: object) -> str | None:
    if isinstance(event, Began) and not assignment._imported:
        return f"{kind_of(assignment)}: importing the variant"
    return None


def job_done(pool: Pool, assignment: Assignment) -> str:
    return f"{kind_of(assignment)}: running the cases"


def main() -> None:
    with open(sys.argv.pop(1), "w") as log:  # noqa: PTH123
        mark_after(log, Saves, "wait", "noticing the save")
        mark_after(log, SideRunner, "__init__", "reading the files and locking the GPU")
        mark_after(log, Assignment, "__init__", worker_started)
        mark_after(log, Assignment, "note", variant_imported)
        mark_after(log, Pool, "_retire", job_done)
        mark_after(log, SideRunner, "check", "verifying")
        mark_after(log, Watch, "_measure", "deciding")
        mark_after(log, JobRunner, "stop", "ending the workers")
        mark_after(log, Watch, "_run", "judging and storing")
        runpy.run_module("harness", run_name="__main__")


if __name__ == "__main__":
    main()
