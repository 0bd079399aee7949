"""The two jobs of an audit's workers."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from harness.model.audit import FAMILIES, AuditFinding, Configuration
from harness.model.jobs import Job
from harness.model.messages import Began, Event
from harness.model.probes import MODULES, Entry, Listed
from harness.model.tasks import RunProbes
from harness.model.variant import Variant
from harness.portable import aiter_files, emulation, install
from harness.portable.aiter.tuning_table import VARIABLE
from harness.worker.audit.buckets import list_buckets
from harness.worker.audit.calls import CALLS, Call
from harness.worker.audit.probing import run_probe
from harness.worker.audit.rows import list_binaries, list_rows, load_table
from harness.worker.process import build_folder

Send = Callable[[Event], None]


def run(job: Job, send: Send) -> None:
    _prepare(job)
    if isinstance(job.task, RunProbes):
        _run_probes(job, job.task, send)
    else:
        _list_configurations(send)


def _list_configurations(send: Send) -> None:
    send(Began())
    entries = list_rows() or _without_configurations("a4w4/tables", CALLS["asm"])
    entries += list_binaries()
    for family in FAMILIES:
        if CALLS[family].is_triton:
            entries += list_buckets(family) or _without_configurations(f"{family}/files", CALLS[family])
    send(Listed(entries, imported=[name for name in sys.modules if name.startswith("aiter.")]))


def _without_configurations(name: str, call: Call) -> list[Entry]:
    """Return an unchecked entry if the checkout has this wrapper. Files that have moved must not pass unseen."""
    file = MODULES[call.family].replace(".", "/") + ".py"
    path = aiter_files.root() / file
    if not path.is_file() or f"def {call.function}(".encode() not in path.read_bytes():
        return []
    finding = AuditFinding(kind="unchecked", cause=f"the audit found no config file of {call.function}")
    return [Entry(configuration=Configuration(name=name, family=call.family, file=file, line=1, findings=[finding]))]


def _run_probes(job: Job, task: RunProbes, send: Send) -> None:
    """Run the probe that each case numbers."""
    if any(probe.call == "ck" for probe in task.probes.values()):
        load_table()  # It says which kernels aiter builds.
    for case in job.cases:
        send(Began())
        number = case["probe"]
        assert isinstance(number, int)
        send(run_probe(number, task.probes[number]))


def _prepare(job: Job) -> None:
    assert job.aiter_source
    os.environ.pop(VARIABLE, None)  # The tables to audit are those that ship.
    builds = build_folder.claim(Variant(name="audit", path=job.aiter_source, source=b""), "cpu")
    install.install("cpu", builds, aiter_source=Path(job.aiter_source))
    emulation.watch()
