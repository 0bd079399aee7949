"""`harness gate`: find out what BASE and NEW are, measure those that are not stored yet, and judge."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import git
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
from harness.workflows.gate.build import BuildContext, build
from harness.workflows.gate.decision_loop import GateOptions, GateResult, keep, measure_and_judge
from harness.workflows.gate.measuring import SideRunner
from harness.workflows.gate.sides import Side, file_side, open_checkouts
from harness.workflows.history.stored import known_name, narrowed, recent_noise, settings_at, variant_names
from harness.workflows.keywords import Common, StrPath, Words, as_share, as_words, opened
from harness.workflows.session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Revision:
    commit: str | None  # None for the working tree


Given = Revision | Path | Run
_FROM_BASE = ("gate", "tolerance", "protocol")


def gate(
    base: StrPath | None = None,
    new: StrPath | None = None,
    *,
    variants: Words = (),
    shapes: Words = (),
    threshold: float | str | None = None,
    mode: TimedMode | None = None,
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
    **common: Unpack[Common],
) -> Judgement:
    """Judge whether NEW is slower than BASE, or newly fails. The verdict is the judgement's `exit_code`.

    Each is a git revision or a submission file, which is measured now, or a stored run. BASE defaults to the merge-base
    with the main branch, and NEW to the working tree. `accept` maps variants to the reason for letting them through.
    """
    checked: dict[str, Any] = {"mode": mode, "flush": flush, "device": device, "timeout": timeout, "budget": budget}
    with opened(common, **checked, executor=executor) as workspace:
        if not all(reason.strip() for reason in (accept or {}).values()):
            raise UsageError("Each variant that is accepted needs a reason.")
        checked |= {"cpu_times": cpu_times, "require_timing": require_timing, "verbose": verbose, "executor": executor}
        checked["estimate"] = estimate
        options = GateOptions(
            as_words(variants), as_words(shapes), as_share(threshold), accepted=dict(accept or {}), **checked
        )
        first, second = (None if side is None else os.fspath(side) for side in (base, new))
        done = _gate(workspace, first, second, options, Path(out or workspace.results))
        if done.stored:
            tell(f"Stored in {' and '.join(map(short_path, done.stored))}")
        return done.judgement


def _gate(workspace: Workspace, base: str | None, new: str | None, options: GateOptions, folder: Path) -> GateResult:
    """The runs that are measured go to `folder`."""
    if base is None:
        first: Given = Revision(revisions.merge_base(revisions.repository_of(workspace.root)))
    else:
        first = _identify(workspace, base)
    given: tuple[Given, ...] = (first, Revision(None) if new is None else _identify(workspace, new))
    if base and new and all(isinstance(side, Run) for side in given):  # of a label's runs, those of one mode
        given = tuple(map(read_run, find_runs([base, new], workspace.results, workspace.chosen_problem)))
    select_cases(workspace, "benchmark", options.shapes)  # a mistyped shape is told before anything is built
    executor = choose_executor(workspace, options.executor or "local", options.device, options.verbose)
    with ExitStack() as stack:
        sides = _prepare(workspace, given, options, stack)
        names = [name for side in sides for name in _names(side)]
        accepted = {known_name(word, names, "--accept"): reason for word, reason in options.accepted.items()}
        options = replace(options, accepted=accepted)
        builds = []
        for index, side in enumerate(sides):
            if isinstance(side, Side):
                check_destination(folder / "run")
                if isinstance(given[index], Revision):
                    builds.append(partial(build, side, is_new=index == 1))
        context = BuildContext(executor, builds)
        before, after = sides
        if not (isinstance(before, Side) and isinstance(after, Side)):
            return _with_stored(workspace, sides, options, folder, context)
        done = context.run(partial(measure_and_judge, workspace, before, after, options, folder))
    done.judgement.notes += _settings_notes(before.workspace, after.workspace, f"BASE ({before.label})", names)
    if before.git and before.git.commit and before.git == after.git:
        done.judgement.notes.insert(0, "BASE and NEW are the same commit, so no change was judged")
    return done


def check_variants(sides: Sequence[Side]) -> None:
    """A variant that no side has is a mistake in the command or the settings, not a finding."""
    known = [name for side in sides for name in side.workspace.variants]
    for word in sorted(set.intersection(*(side.absent for side in sides))):
        cause = "Its file is missing, or ignored by git." if word in known or "." in word else suggest(word, known)
        raise HarnessError(f"Neither side has the variant '{word}'. {cause}")
    if not any(side.variants for side in sides):
        raise HarnessError("No variant is registered. Add one to harness.yaml, or pass --variant FILE.")


def _identify(workspace: Workspace, word: str) -> Given:
    path = Path(word).expanduser()
    is_file = len(word) < 240 and path.is_file()
    if path.suffix.lower() == ".json":
        return read_run(find_run(word, workspace.results))
    if not is_file and word.lower() != "latest" and (commit := git.resolve(word, workspace.root)):
        return Revision(commit)
    if is_file or path.suffix.lower() == ".py":
        return path
    try:
        found = find_run(word, workspace.results, workspace.chosen_problem)
    except HarnessError as error:
        if isinstance(error, AmbiguousRun) or word.lower() == "latest":
            raise
        advice = revisions.fetch_advice(workspace.root) or "`git log` and `harness list` show what there is."
        raise HarnessError(f"'{word[:80]}' is no git revision, submission file or stored run. {advice}") from None
    return read_run(found)


def _prepare(workspace: Workspace, given: Sequence[Given], options: GateOptions, stack: ExitStack) -> list[Side | Run]:
    files = [item for item in given if isinstance(item, Path)]
    if len(files) == 2:
        if options.variants:
            raise HarnessError("--variant chooses among the variants of revisions and runs. Leave it out for files.")
        old, now = files
        # Winners are kept by path, so only one of two files would have them.
        base = file_side(workspace, old, now.stem, now.resolve(), is_base=True)
        new = file_side(workspace, now, now.stem, old.resolve())
        return [replace(base, tuned=False), replace(new, tuned=False)]
    sides: dict[int, Side | Run] = {}
    measured = []
    if any(isinstance(item, Revision) for item in given):
        checkouts = stack.enter_context(open_checkouts(workspace))
        for index, item in enumerate(given):
            if isinstance(item, Revision):
                measured.append(checkouts.side(("base", "new")[index], item.commit, options.variants))
                sides[index] = measured[-1]
        check_variants(measured)
    runs = [item for item in given if isinstance(item, Run)]
    names = [*variant_names(*runs), *(variant.name for side in measured for variant in side.variants)]
    if measured:
        chosen = [variant.name for variant in measured[0].variants] if options.variants else []
    else:
        chosen = [known_name(word, names, "--variant") for word in options.variants]
    for index, item in enumerate(given):
        if isinstance(item, Run):
            sides[index] = narrowed(workspace, item, chosen, options.shapes)
    for index, item in enumerate(given):
        if isinstance(item, Path):
            if len(others := _names(sides[1 - index])) != 1:
                raise HarnessError(f"Which variant is {item} to be held against? Give a second file, or --variant.")
            sides[index] = file_side(workspace, item, others[0])
    return [sides[0], sides[1]]


def _names(side: Side | Run) -> list[str]:
    return variant_names(side) if isinstance(side, Run) else [variant.name for variant in side.variants]


def _with_stored(
    workspace: Workspace, sides: list[Side | Run], options: GateOptions, folder: Path, context: BuildContext
) -> GateResult:
    """Stored runs are judged as they are. A side that is not stored is measured under the other's protocol."""
    first = sides[0]
    verdict, source = settings_at(workspace, first) if isinstance(first, Run) else (first.workspace, first.label)
    stored = next(side for side in sides if isinstance(side, Run))
    if stored.protocol.mode == "inspect" and any(isinstance(side, Side) for side in sides):
        raise NoVerdict(
            f"Run {stored.id} is from `harness inspect`, and checked no answer. "
            "Gate it against another such run, or give two revisions or two files."
        )
    base, new = (
        side if isinstance(side, Run) else context.run(partial(_measure, side, verdict, stored, options))
        for side in sides
    )
    paths = [keep(side, run, folder) for side, run in zip(sides, (base, new), strict=True) if isinstance(side, Side)]
    old, now = (side.label if isinstance(side, Side) else side.id for side in sides)
    settings, noise = verdict.settings.gate, recent_noise(workspace, base, new)
    judgement = judge(base, new, options.thresholds(verdict), noise, options.policy(settings), (old, now))
    used = _FROM_BASE if isinstance(sides[1], Side) else ("gate",)  # a stored NEW kept its own
    judgement.notes += _settings_notes(verdict, workspace, source, variant_names(base, new), used)
    if base.id == new.id:
        judgement.notes.insert(0, "BASE and NEW are the same run, so no change was judged")
    return GateResult(judgement, [base, new], paths)


def _measure(side: Side, verdict: Workspace, stored: Run, options: GateOptions, runner: JobRunner) -> Run:
    flush = options.flush or (None if stored.protocol.flush == "none" else stored.protocol.flush)
    workspace = verdict.under(stored.protocol.rules).estimating(options.estimate)
    session = Session(config=workspace, runner=runner, flush=flush, timeout=options.timeout)
    side_runner = SideRunner(session.using(options.mode or stored.protocol.mode), [side], options.shapes)
    run = side_runner.runs[0]
    if found := obstacles(stored, run, ("the stored run", "a new one")):
        raise NoVerdict(f"Run {stored.id} cannot be compared here: {'; '.join(found)}.")
    side_runner.check()
    if run.protocol.limits and (runner.on_gpu or options.cpu_times):
        side_runner.time_control()
        side_runner.take_rounds(_names(side), 2 * sequence.STEP)
    side_runner.sample_the_rest()
    run.complete, run.accepted = True, options.accepted
    return run


def _settings_notes(
    verdict: Workspace, other: Workspace, source: str, names: Sequence[str], keys: Sequence[str] = _FROM_BASE
) -> list[str]:
    used, unused = verdict.settings, other.settings
    notes = [
        f"the settings under `{key}` have changed; those of {source} were used"
        for key in keys
        if getattr(used, key) != getattr(unused, key)
    ]
    unknown = {rule.variant for rule in used.gate.thresholds if rule.variant} - {*names, *verdict.variants}
    return notes + [f"gate.thresholds names '{name}', which is no variant" for name in sorted(unknown)]
