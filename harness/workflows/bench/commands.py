"""`bench`, `test`, `profile` and `inspect`: run variants on cases, and store the run.

These functions return a run that was cut short too, with its `stopped_by`. `api.py` raises that instead.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from harness.config.cases import select_cases
from harness.config.labels import checked_label, checked_notes
from harness.config.settings import FlushChoice, TimedMode
from harness.config.variants import select_variants
from harness.config.workspace import Workspace
from harness.errors import HarnessError, UsageError
from harness.model.records import ExecutorName, Mode, Run
from harness.store.files import read_run
from harness.workflows.bench.official import ask_for_official, cross_check
from harness.workflows.bench.placement import Placement
from harness.workflows.bench.resume import resume_run, unfinished_run
from harness.workflows.keywords import Common, StrPath, Words, as_path, as_words, opened
from harness.workflows.recording import Recording, StoredRun, variant_folder

if TYPE_CHECKING:
    from typing_extensions import Unpack


def bench(
    variants: Words = (),
    *,
    mode: TimedMode | None = None,
    shapes: Words = (),
    device: str = "auto",
    jobs: int | None = None,
    executor: ExecutorName | None = None,
    detach: bool = False,
    flush: FlushChoice | None = None,
    rounds: int | None = None,
    timeout: float | None = None,
    secret_seed: int | None = None,
    out: StrPath | None = None,
    label: str | None = None,
    notes: Words = (),
    resume: bool = False,
    official: bool = False,
    estimate: bool = False,
    verbose: bool = False,
    **common: Unpack[Common],
) -> StoredRun:
    """Check and time variants, and store the run. A variant that fails is a result, not an exception.

    A variant is a name from harness.yaml, a submission file, or a folder or glob of them. The default is all names.
    """
    flags = {"mode": mode, "device": device, "executor": executor, "flush": flush, "secret_seed": secret_seed}
    flags["rounds"] = rounds
    with opened(common, **flags, jobs=jobs, timeout=timeout) as settled:
        workspace = settled.estimating(estimate).with_rounds(rounds)
        place = Placement(device, jobs, executor, detach, flush, timeout, verbose)
        chosen, shapes = mode or workspace.settings.protocol.mode, as_words(shapes)
        recording = _plan(workspace, "bench", chosen, variants, shapes, out, flags, resume, secret_seed)
        _name(recording.run, label, notes, resume)
        if estimate:
            recording.run.command.append("--estimate")
        recording.options.rounds = rounds
        recording.run.protocol.rounds = rounds or 1  # so that a run that never met a device is resumed with them
        if official:
            ask_for_official(workspace, recording, place, resume)
        if resume:
            run = read_run(path := unfinished_run(workspace, as_path(out)))
            other_cases = (shapes or secret_seed is not None) and run.plan and recording.cases != run.plan.cases
            other_flush = flush not in (None, "auto", run.protocol.flush)
            if (
                mode not in (None, run.protocol.mode)
                or rounds not in (None, run.protocol.rounds)
                or other_flush
                or other_cases
            ):
                raise HarnessError(
                    f"Run {run.id} was begun with another mode, flush, rounds or shapes. Pass --resume without them."
                )
            return resume_run(workspace, path, place, recording.variants)
        stored = _measure(workspace, recording, place)
        return cross_check(workspace, recording, place) if official and stored.complete else stored


def test(
    variants: Words = (),
    *,
    shapes: Words = (),
    edges: bool = False,
    seeds: int = 0,
    dump: StrPath | None = None,
    pdb: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    executor: ExecutorName | None = None,
    detach: bool = False,
    timeout: float | None = None,
    out: StrPath | None = None,
    label: str | None = None,
    notes: Words = (),
    resume: bool = False,
    official: bool = False,
    verbose: bool = False,
    **common: Unpack[Common],
) -> StoredRun:
    """Check variants on the test cases, without timing them, and store the run."""
    flags = {"device": device, "executor": executor}
    with opened(common, **flags, jobs=jobs, timeout=timeout) as workspace:
        place, shapes = Placement(device, jobs, executor, detach, None, timeout, verbose), as_words(shapes)
        recording = _plan(workspace, "test", "test", variants, shapes, out, flags, resume)
        if resume and (edges or seeds or dump or pdb):
            raise UsageError("A resumed run keeps its cases. Pass --resume without --edges, --seeds, --dump and --pdb.")
        if pdb and executor == "slurm":
            raise UsageError("--pdb needs this terminal, which a Slurm job does not have.")
        recording.look_closer(workspace, edges, seeds, dump, pdb)
        _name(recording.run, label, notes, resume)
        if official:
            ask_for_official(workspace, recording, place, resume)
        if not resume:
            stored = _measure(workspace, recording, place)
            return cross_check(workspace, recording, place) if official and stored.complete else stored
        run = read_run(path := unfinished_run(workspace, as_path(out), "test"))
        if run.protocol.mode != "test" or (shapes and run.plan and recording.cases != run.plan.cases):
            raise HarnessError(f"Run {run.id} was begun with another mode or shapes. Use `harness bench --resume`.")
        return resume_run(workspace, path, place, recording.variants)


vars(test)["__test__"] = False  # pytest would collect it from any module that imports it


def profile(
    variant: StrPath,
    *,
    shapes: Words = (),
    device: str = "auto",
    flush: FlushChoice | None = None,
    timeout: float | None = None,
    out: StrPath | None = None,
    traces: StrPath | None = None,
    estimate: bool = False,
    verbose: bool = False,
    **common: Unpack[Common],
) -> StoredRun:
    """Time each kernel of a variant, and write a Chrome trace for each shape. Without a GPU, count what each does."""
    flags = {"device": device, "flush": flush}
    with opened(common, **flags, timeout=timeout) as workspace:
        recording = _plan(workspace, "profile", "profile", variant, as_words(shapes), out, flags)
        recording.extras = Path(traces or workspace.reports / "traces")
        variant_folder(recording.extras, recording.variants[0].name).mkdir(parents=True, exist_ok=True)
        return _measure(
            workspace.estimating(estimate), recording, Placement(device, flush=flush, timeout=timeout, verbose=verbose)
        )


def inspect(
    variants: Words = (),
    *,
    shapes: Words = (),
    isa: StrPath | None = None,
    timeout: float | None = None,
    out: StrPath | None = None,
    verbose: bool = False,
    **common: Unpack[Common],
) -> StoredRun:
    """Compile for gfx950 what variants launch, with no GPU. Each result's `launches` has the registers and LDS."""
    with opened(common, timeout=timeout) as workspace:
        recording = _plan(workspace, "inspect", "inspect", variants, as_words(shapes), out, {})
        recording.extras = as_path(isa)
        return _measure(workspace, recording, Placement("cpu", timeout=timeout, verbose=verbose))


def _plan(
    workspace: Workspace,
    name: str,
    mode: Mode,
    variants: Words,
    shapes: list[str],
    out: StrPath | None,
    flags: Mapping[str, object],
    resume: bool = False,
    secret_seed: int | None = None,
) -> Recording:
    """A resumed run has its variants. Those that are named then only say where to find a source."""
    words = as_words(variants)
    chosen = select_variants(workspace, words) if words or not resume else []
    recording = Recording.plan(
        workspace, mode, chosen, select_cases(workspace, mode, shapes, secret_seed), as_path(out)
    )
    recording.note_command(name, workspace, shapes, **flags)
    return recording


def _name(run: Run, label: str | None, notes: Words, resume: bool) -> None:
    run.label, run.notes = checked_label(label), checked_notes(as_words(notes))
    if resume and (run.label or run.notes):
        raise UsageError("A resumed run keeps its label and notes. `harness note` changes them.")


def _measure(workspace: Workspace, recording: Recording, place: Placement) -> StoredRun:
    recording.options.executor = place.executor or "local"
    if place.flush in ("official", "fast"):  # so that a run that never met a device is resumed with it
        recording.run.protocol.flush = place.flush
    with recording.claimed(workspace):
        return place.finish(workspace, recording)
