"""`bench`, `test`, `profile` and `inspect`: run variants on cases, and store the run.

If a run is cut short, these functions still return it, with the cause in its `stopped_by`. The Python API in `api.py`
raises that cause instead.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from harness.config.cases import Shapes, select_cases, sweep_of
from harness.config.labels import checked_label, checked_notes
from harness.config.settings import FlushChoice, TimedMode
from harness.config.variants import select_variants
from harness.config.workspace import Workspace
from harness.errors import HarnessError, UsageError
from harness.model.records import ExecutorName, Mode, Run
from harness.model.rules import SERVING
from harness.store.files import read_run
from harness.workflows.bench.official import ask_for_official, run_official_evaluator
from harness.workflows.bench.placement import Placement
from harness.workflows.bench.resume import resume_run, unfinished_run
from harness.workflows.keywords import (
    CommonKeywords,
    RulesOption,
    StrPath,
    Tokens,
    Words,
    as_mode,
    as_path,
    as_shapes,
    as_words,
    opened,
)
from harness.workflows.recording import Recording, StoredRun, variant_folder

if TYPE_CHECKING:
    from typing_extensions import Unpack


def bench(
    variants: Words = (),
    *,
    mode: TimedMode | None = None,
    rules: RulesOption | None = None,
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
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
    **common: Unpack[CommonKeywords],
) -> StoredRun:
    """Check and time variants, and store the run. A variant that fails is a result, not an exception.

    A variant is a name from harness.yaml, a submission file, or a folder or glob of them. The default is all names.
    """
    mode = as_mode(mode, rules)
    flags = {
        "mode": mode,
        "device": device,
        "executor": executor,
        "flush": flush,
        "secret_seed": secret_seed,
        "rounds": rounds,
    }
    with opened(common, **flags, jobs=jobs, timeout=timeout) as workspace:
        workspace = workspace.estimating(estimate).with_rounds(rounds)
        placement = Placement(
            device=device, jobs=jobs, executor=executor, detach=detach, flush=flush, timeout=timeout, verbose=verbose
        )
        asked = as_shapes(workspace, shapes, model, tp, tokens)
        chosen_mode = mode or workspace.settings.protocol.mode
        recording = _plan(workspace, chosen_mode, variants, asked, out=out, resume=resume, secret_seed=secret_seed)
        recording.set_command("bench", workspace, asked, flags)
        _set_label_and_notes(recording.run, label, notes, resume)
        if estimate:
            recording.run.command.append("--estimate")
        recording.options.rounds = rounds
        recording.run.protocol.rounds = rounds or 1  # so that a run that never met a device is resumed with them
        if official:
            ask_for_official(workspace, recording, placement, resume)
        if not resume:
            return _measure(workspace, recording, placement)

        path = unfinished_run(workspace, as_path(out))
        run = read_run(path)
        chose_cases = bool(asked) or secret_seed is not None
        if _has_other_protocol(run, mode, flush, rounds) or (chose_cases and _has_other_cases(run, recording)):
            raise HarnessError(
                f"Run {run.id} was begun with another mode, flush, rounds or shapes. Pass --resume without them."
            )
        return resume_run(workspace, path, placement, offered=recording.variants)


def test(
    variants: Words = (),
    *,
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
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
    **common: Unpack[CommonKeywords],
) -> StoredRun:
    """Check variants on the test cases, without timing them, and store the run."""
    flags = {"device": device, "executor": executor}
    with opened(common, **flags, jobs=jobs, timeout=timeout) as workspace:
        placement = Placement(
            device=device, jobs=jobs, executor=executor, detach=detach, timeout=timeout, verbose=verbose
        )
        asked = as_shapes(workspace, shapes, model, tp, tokens)
        recording = _plan(workspace, "test", variants, asked, out=out, resume=resume)
        recording.set_command("test", workspace, asked, flags)
        if resume and (edges or seeds or dump or pdb):
            raise UsageError("A resumed run keeps its cases. Pass --resume without --edges, --seeds, --dump and --pdb.")
        if pdb and executor == "slurm":
            raise UsageError("--pdb needs this terminal, which a Slurm job does not have.")
        recording.apply_test_options(workspace, edges=edges, seeds=seeds, dump=dump, pdb=pdb)
        _set_label_and_notes(recording.run, label, notes, resume)
        if official:
            ask_for_official(workspace, recording, placement, resume)
        if not resume:
            return _measure(workspace, recording, placement)

        path = unfinished_run(workspace, as_path(out), mode="test")
        run = read_run(path)
        if run.protocol.mode != "test" or (asked and _has_other_cases(run, recording)):
            raise HarnessError(f"Run {run.id} was begun with another mode or shapes. Use `harness bench --resume`.")
        return resume_run(workspace, path, placement, offered=recording.variants)


# Without this, pytest would collect the function as a test from any module that imports it.
test.__test__ = False  # type: ignore[attr-defined]


def profile(
    variant: StrPath,
    *,
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
    rules: RulesOption | None = None,
    device: str = "auto",
    flush: FlushChoice | None = None,
    timeout: float | None = None,
    out: StrPath | None = None,
    traces: StrPath | None = None,
    estimate: bool = False,
    verbose: bool = False,
    **common: Unpack[CommonKeywords],
) -> StoredRun:
    """Time each kernel of a variant, and write a Chrome trace for each shape. Without a GPU, count what each does."""
    flags = {"rules": rules, "device": device, "flush": flush}
    with opened(common, **flags, timeout=timeout) as workspace:
        if rules == SERVING:
            workspace = workspace.under(SERVING)
        elif rules and workspace.settings.protocol.rules == SERVING:
            workspace = workspace.under("auto")
        asked = as_shapes(workspace, shapes, model, tp, tokens)
        recording = _plan(workspace, "profile", variant, asked, out=out)
        recording.set_command("profile", workspace, asked, flags)
        recording.output_folder = Path(traces or workspace.reports / "traces")
        variant_folder(recording.output_folder, recording.variants[0].name).mkdir(parents=True, exist_ok=True)
        placement = Placement(device=device, flush=flush, timeout=timeout, verbose=verbose)
        return _measure(workspace.estimating(estimate), recording, placement)


def inspect(
    variants: Words = (),
    *,
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
    isa: StrPath | None = None,
    timeout: float | None = None,
    out: StrPath | None = None,
    verbose: bool = False,
    **common: Unpack[CommonKeywords],
) -> StoredRun:
    """Compile for gfx950 what variants launch, with no GPU. Each result's `launches` has the registers and LDS."""
    with opened(common, timeout=timeout) as workspace:
        asked = as_shapes(workspace, shapes, model, tp, tokens)
        recording = _plan(workspace, "inspect", variants, asked, out=out)
        recording.set_command("inspect", workspace, asked, flags={})
        recording.output_folder = as_path(isa)
        return _measure(workspace, recording, Placement(device="cpu", timeout=timeout, verbose=verbose))


def _plan(
    workspace: Workspace,
    mode: Mode,
    variants: Words,
    shapes: Shapes,
    *,
    out: StrPath | None,
    resume: bool = False,
    secret_seed: int | None = None,
) -> Recording:
    """Return an empty run of the variants and shapes that the user named."""
    words = as_words(variants)
    # A resumed run already has its variants. Any that are named then only say where to find a source.
    chosen = []
    if words or not resume:
        chosen = select_variants(workspace, words)
    cases = select_cases(workspace, mode, shapes, secret_seed)
    return Recording.plan(workspace, mode, chosen, cases, out=as_path(out), sweep=sweep_of(workspace, shapes))


def _set_label_and_notes(run: Run, label: str | None, notes: Words, resume: bool) -> None:
    run.label = checked_label(label)
    run.notes = checked_notes(as_words(notes))
    if resume and (run.label or run.notes):
        raise UsageError("A resumed run keeps its label and notes. `harness note` changes them.")


def _has_other_protocol(run: Run, mode: TimedMode | None, flush: FlushChoice | None, rounds: int | None) -> bool:
    """Return whether an option that was given with `--resume` differs from what the run began with."""
    return (
        mode not in (None, run.protocol.mode)
        or flush not in (None, "auto", run.protocol.flush)
        or rounds not in (None, run.protocol.rounds)
    )


def _has_other_cases(run: Run, asked: Recording) -> bool:
    return run.plan is not None and run.plan.cases != asked.cases


def _measure(workspace: Workspace, recording: Recording, placement: Placement) -> StoredRun:
    """Measure and store a new run. With `--official`, a run that is complete then goes to the evaluator."""
    recording.options.executor = placement.executor or "local"
    if placement.flush in ("official", "fast"):  # so that a run that never met a device is resumed with it
        recording.run.protocol.flush = placement.flush
    with recording.claimed(workspace):
        stored = placement.finish(workspace, recording)
    if recording.options.official and stored.complete:
        return run_official_evaluator(workspace, recording, placement)
    return stored
