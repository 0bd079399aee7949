"""`harness gate`: find out what BASE and NEW are, measure those that are not stored yet, and judge."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness import git
from harness.analysis.audit import AuditJudgement
from harness.analysis.comparable import obstacles
from harness.analysis.gate import sequence
from harness.analysis.gate.judgement import Judgement, judge
from harness.config.cases import select_cases
from harness.config.settings import FlushChoice, TimedMode
from harness.config.workspace import Workspace
from harness.errors import AmbiguousRun, HarnessError, NoVerdict, UsageError, suggest
from harness.git import revisions
from harness.model.records import ExecutorName, Run
from harness.paths import short_path
from harness.running.executors import choose_executor
from harness.running.progress import tell
from harness.running.runner import JobRunner
from harness.store.files import check_destination, read_run
from harness.store.references import find_run, find_runs
from harness.workflows.audit.gating import judge_stored_audits
from harness.workflows.gate.build import BuildContext, build
from harness.workflows.gate.decision_loop import GateOptions, GateResult, measure_and_judge, store_side
from harness.workflows.gate.measuring import SideRunner
from harness.workflows.gate.sides import Side, file_side, open_checkouts
from harness.workflows.history.stored import known_name, narrowed, recent_noise, settings_at, variant_names
from harness.workflows.keywords import (
    CommonKeywords,
    RulesOption,
    StrPath,
    Tokens,
    Words,
    as_fraction,
    as_mode,
    as_shapes,
    as_words,
    opened,
)
from harness.workflows.session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Revision:
    """A commit of the repository, or its working tree."""

    commit: str | None  # None for the working tree


Given = Revision | Path | Run  # what BASE or NEW can be: a revision, a submission file or a stored run

_SETTINGS_FROM_BASE = ("gate", "tolerance", "protocol")  # the sections in which NEW is held to BASE's settings
_MAX_PATH_ARGUMENT = 240  # a longer argument is not looked up as a file, because the file system may refuse the name
_MAX_QUOTED_ARGUMENT = 80  # how much of an unknown argument its error message repeats
_ROUNDS_AGAINST_STORED = 2 * sequence.STEP  # the rounds of a side that is compared with a stored run


def gate(
    base: StrPath | None = None,
    new: StrPath | None = None,
    *,
    variants: Words = (),
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
    threshold: float | str | None = None,
    mode: TimedMode | None = None,
    rules: RulesOption | None = None,
    flush: FlushChoice | None = None,
    device: str = "auto",
    timeout: float | None = None,
    budget: float | None = None,
    cpu_times: bool = False,
    require_timing: bool = False,
    estimate: bool = False,
    accept: Mapping[str, str] | None = None,
    verbose: bool = False,
    executor: ExecutorName | None = None,
    out: StrPath | None = None,
    **common: Unpack[CommonKeywords],
) -> Judgement | AuditJudgement:
    """Judge whether NEW is slower than BASE, or newly fails. The verdict is the judgement's `exit_code`.

    Each is a git revision or a submission file, which is measured now, or a stored run. BASE defaults to the merge-base
    with the main branch, and NEW to the working tree. `accept` maps variants to the reason for letting them through.
    Two stored audits give an `AuditJudgement`.
    """
    mode = as_mode(mode, rules)
    with opened(
        common, mode=mode, flush=flush, device=device, timeout=timeout, budget=budget, executor=executor
    ) as workspace:
        accepted = dict(accept or {})
        if not all(reason.strip() for reason in accepted.values()):
            raise UsageError("Each variant that is accepted needs a reason.")
        options = GateOptions(
            variants=as_words(variants),
            shapes=as_shapes(workspace, shapes, model, tp, tokens),
            threshold=as_fraction(threshold),
            mode=mode,
            flush=flush,
            device=device,
            timeout=timeout,
            budget=budget,
            cpu_times=cpu_times,
            require_timing=require_timing,
            accepted=accepted,
            verbose=verbose,
            executor=executor,
            estimate=estimate,
        )
        given = _identify_both(workspace, base, new)
        if any(isinstance(item, Run) and item.audit for item in given):
            return _gate_audits(workspace, given, options)
        result = _gate(workspace, given, options, folder=Path(out or workspace.results))
        if result.stored:
            tell("Stored in " + " and ".join(short_path(path) for path in result.stored))
        return result.judgement


def _gate_audits(workspace: Workspace, given: Sequence[Given], options: GateOptions) -> AuditJudgement:
    base, new = given
    if not isinstance(base, Run) or not isinstance(new, Run):
        raise UsageError("An audit can be gated only against another audit. Store one with `harness audit --out FILE`.")
    if options.variants or options.shapes or options.require_timing:
        raise UsageError("--variant, --shape and --require-timing do not apply to audits. Use `harness audit --only`.")
    return judge_stored_audits(
        workspace, base, new, gating=True, threshold=options.threshold, accepted=options.accepted
    )


def check_variants(sides: Sequence[Side]) -> None:
    """Raise if no side has a variant that was asked for. That is a mistake in the command or the settings."""
    absent_from_all = set.intersection(*(side.absent for side in sides))
    if absent_from_all:
        word = min(absent_from_all)
        registered = [name for side in sides for name in side.workspace.variants]
        names_a_file = word in registered or "." in word
        cause = "Its file is missing, or ignored by git." if names_a_file else suggest(word, registered)
        raise HarnessError(f"Neither side has the variant '{word}'. {cause}")
    if not any(side.variants for side in sides):
        raise HarnessError("No variant is registered. Add one to harness.yaml, or pass --variant FILE.")


def _identify_both(workspace: Workspace, base: StrPath | None, new: StrPath | None) -> list[Given]:
    """Return what BASE and NEW are. BASE defaults to the merge-base, and NEW to the working tree."""
    given: list[Given] = []
    if base is None:
        given.append(Revision(revisions.merge_base(revisions.repository_of(workspace.root))))
    else:
        given.append(_identify(workspace, os.fspath(base)))
    if new is None:
        given.append(Revision(commit=None))
    else:
        given.append(_identify(workspace, os.fspath(new)))
    if base and new and all(isinstance(item, Run) for item in given):
        # A label may name several runs. Looking both sides up together chooses runs of the same mode.
        paths = find_runs([os.fspath(base), os.fspath(new)], workspace.results, workspace.chosen_problem)
        return [read_run(path) for path in paths]
    return given


def _identify(workspace: Workspace, word: str) -> Given:
    """Return what an argument names: a run's JSON file, else a revision, else a submission file, else a stored run."""
    path = Path(word).expanduser()
    is_file = len(word) < _MAX_PATH_ARGUMENT and path.is_file()
    is_latest = word.lower() == "latest"
    if path.suffix.lower() == ".json":
        return read_run(find_run(word, workspace.results))
    if not is_file and not is_latest:
        commit = git.resolve(word, workspace.root)
        if commit:
            return Revision(commit)
    if is_file or path.suffix.lower() == ".py":
        return path
    try:
        found = find_run(word, workspace.results, workspace.chosen_problem)
    except HarnessError as error:
        if isinstance(error, AmbiguousRun) or is_latest:
            raise
        advice = revisions.fetch_advice(workspace.root) or "`git log` and `harness list` show what there is."
        quoted = word[:_MAX_QUOTED_ARGUMENT]
        raise HarnessError(f"'{quoted}' is not a git revision, a file or a stored run. {advice}") from None
    return read_run(found)


def _gate(workspace: Workspace, given: Sequence[Given], options: GateOptions, folder: Path) -> GateResult:
    """Prepare, build, measure and judge BASE and NEW. The runs that are measured are stored in `folder`."""
    select_cases(workspace, "benchmark", options.shapes)  # this reports a mistyped shape before anything is built
    executor = choose_executor(workspace, options.executor or "local", options.device, options.verbose)
    with ExitStack() as stack:
        base, new = _prepare(workspace, given, options, stack)
        names = [*_variant_names(base), *_variant_names(new)]
        accepted = {known_name(word, names, "--accept"): reason for word, reason in options.accepted.items()}
        options = replace(options, accepted=accepted)
        if isinstance(base, Side) or isinstance(new, Side):
            check_destination(folder / "run")
        context = BuildContext(executor, _builds(given, [base, new]))
        if isinstance(base, Run) or isinstance(new, Run):
            return _gate_with_stored(workspace, [base, new], options, folder, context)
        two_revisions = all(isinstance(item, Revision) for item in given)
        measure = partial(measure_and_judge, workspace, base, new, options, folder, needs_subject=two_revisions)
        result = context.run(measure)
    result.judgement.notes += _settings_notes(
        used=base.workspace, unused=new.workspace, origin=f"BASE ({base.label})", names=names
    )
    if base.git and base.git.commit and base.git == new.git:
        result.judgement.notes.insert(0, "BASE and NEW are the same commit, so no change was judged")
    return result


def _builds(given: Sequence[Given], sides: Sequence[Side | Run]) -> list[Callable[[], None]]:
    """Return a function that builds each side that is a revision. Files and stored runs are not built."""
    builds: list[Callable[[], None]] = []
    for item, side, is_new in zip(given, sides, (False, True), strict=True):
        if isinstance(item, Revision) and isinstance(side, Side):
            builds.append(partial(build, side, is_new=is_new))
    return builds


def _prepare(
    workspace: Workspace, given: Sequence[Given], options: GateOptions, stack: ExitStack
) -> tuple[Side | Run, Side | Run]:
    """Return BASE and NEW, each as a side to measure or as a stored run. The checkouts last until `stack` closes."""
    base, new = given
    if isinstance(base, Path) and isinstance(new, Path):
        return _two_file_sides(workspace, base, new, options)

    # Revisions come first, because they decide which variants of a stored run count.
    checked_out = _check_out_revisions(workspace, given, options, stack)
    sides: dict[int, Side | Run] = dict(checked_out)
    chosen = _chosen_variants(given, list(checked_out.values()), options.variants)
    for index, item in enumerate(given):
        if isinstance(item, Run):
            sides[index] = narrowed(workspace, item, chosen, options.shapes)
    # A file comes last, because it takes the name of the other side's only variant.
    for index, item in enumerate(given):
        if isinstance(item, Path):
            other_names = _variant_names(sides[1 - index])
            if len(other_names) != 1:
                raise HarnessError(
                    f"It is not clear which variant to compare with {item}. Give a second file, or --variant."
                )
            sides[index] = file_side(workspace, item, other_names[0])
    return sides[0], sides[1]


def _two_file_sides(workspace: Workspace, base: Path, new: Path, options: GateOptions) -> tuple[Side, Side]:
    """Return the sides for two submission files. On both, the variant is named after NEW's file."""
    if options.variants:
        raise HarnessError("--variant chooses among the variants of revisions and runs. Leave it out for files.")
    base_side = file_side(workspace, base, new.stem, other=new.resolve(), is_base=True)
    new_side = file_side(workspace, new, new.stem, other=base.resolve())
    # Tuned parameters are kept by path, so only one of the two files would have them.
    return replace(base_side, tuned=False), replace(new_side, tuned=False)


def _check_out_revisions(
    workspace: Workspace, given: Sequence[Given], options: GateOptions, stack: ExitStack
) -> dict[int, Side]:
    """Check out each revision in `given`, and return their sides by their index in it."""
    if not any(isinstance(item, Revision) for item in given):
        return {}
    checkouts = stack.enter_context(open_checkouts(workspace))
    sides = {}
    for index, item in enumerate(given):
        if isinstance(item, Revision):
            slot = "base" if index == 0 else "new"
            sides[index] = checkouts.side(slot, item.commit, options.variants)
    check_variants(list(sides.values()))
    return sides


def _chosen_variants(given: Sequence[Given], checked_out: Sequence[Side], words: Sequence[str]) -> list[str]:
    """Return the names of the variants that `--variant` chose. An empty list stands for all variants."""
    if not words:
        return []
    if checked_out:
        return _variant_names(checked_out[0])
    runs = [item for item in given if isinstance(item, Run)]
    names = variant_names(*runs)
    return [known_name(word, names, "--variant") for word in words]


def _variant_names(side: Side | Run) -> list[str]:
    if isinstance(side, Run):
        return variant_names(side)
    return [variant.name for variant in side.variants]


def _gate_with_stored(
    workspace: Workspace, sides: Sequence[Side | Run], options: GateOptions, folder: Path, context: BuildContext
) -> GateResult:
    """Judge two sides of which at least one is a stored run.

    A stored run is judged as it is. A side that is not stored is measured under the stored run's protocol.
    """
    base, new = sides
    if isinstance(base, Run):
        base_workspace, origin = settings_at(workspace, base)
    else:
        base_workspace = base.workspace
        origin = base.label
    stored = next(side for side in sides if isinstance(side, Run))
    if stored.protocol.mode == "inspect" and any(isinstance(side, Side) for side in sides):
        raise NoVerdict(
            f"Run {stored.id} is from `harness inspect`, and checked no answer. "
            "Gate it against another such run, or give two revisions or two files."
        )

    runs = []
    labels = []
    paths = []
    for side in sides:
        if isinstance(side, Run):
            runs.append(side)
            labels.append(side.id)
        else:
            run = context.run(partial(_measure_like_stored, side, base_workspace, stored, options))
            runs.append(run)
            labels.append(side.label)
            paths.append(store_side(side, run, folder))

    base_run, new_run = runs
    noise = recent_noise(workspace, base_run, new_run)
    thresholds = options.thresholds(base_workspace)
    policy = options.policy(base_workspace.settings.gate)
    judgement = judge(base_run, new_run, thresholds, noise, policy, labels=(labels[0], labels[1]))
    # A stored NEW was measured under its own tolerance and protocol.
    sections = ("gate",) if isinstance(new, Run) else _SETTINGS_FROM_BASE
    judgement.notes += _settings_notes(
        used=base_workspace, unused=workspace, origin=origin, names=variant_names(*runs), sections=sections
    )
    if base_run.id == new_run.id:
        judgement.notes.insert(0, "BASE and NEW are the same run, so no change was judged")
    return GateResult(judgement=judgement, runs=runs, stored=paths)


def _measure_like_stored(
    side: Side, base_workspace: Workspace, stored: Run, options: GateOptions, runner: JobRunner
) -> Run:
    """Measure one side under the stored run's protocol, and return its run. Raise if the two cannot be compared."""
    flush = options.flush
    if not flush and stored.protocol.flush != "none":
        flush = stored.protocol.flush
    workspace = base_workspace.under(stored.protocol.rules).estimating(options.estimate)
    session = Session(config=workspace, runner=runner, flush=flush, timeout=options.timeout)
    side_runner = SideRunner(session.using(options.mode or stored.protocol.mode), [side], options.shapes)
    run = side_runner.runs[0]
    differences = obstacles(stored, run, ("the stored run", "a new one"))
    if differences:
        raise NoVerdict(f"Run {stored.id} cannot be compared here: {'; '.join(differences)}.")
    side_runner.check()
    if run.protocol.limits and (runner.on_gpu or options.cpu_times):
        side_runner.time_control()
        side_runner.take_rounds(_variant_names(side), until=_ROUNDS_AGAINST_STORED)
    side_runner.sample_the_rest()
    run.complete = True
    run.accepted = options.accepted
    return run


def _settings_notes(
    *,
    used: Workspace,
    unused: Workspace,
    origin: str,
    names: Sequence[str],
    sections: Sequence[str] = _SETTINGS_FROM_BASE,
) -> list[str]:
    """Return a note for each section whose changes were not used, and for each threshold of an unknown variant.

    `origin` says where the settings that were used come from. `names` are the variants of both sides.
    """
    notes = []
    for section in sections:
        if getattr(used.settings, section) != getattr(unused.settings, section):
            notes.append(f"the settings under `{section}` have changed, and the gate used those of {origin}")
    with_threshold = {rule.variant for rule in used.settings.gate.thresholds if rule.variant}
    for name in sorted(with_threshold - {*names, *used.variants}):
        notes.append(f"gate.thresholds names '{name}', but there is no such variant")
    return notes
