"""`pack`: put the best choice for each shape into one submission, check it, and only then write it."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.estimate_table import estimated_score
from harness.analysis.stats.score import Standing, score_of, standings
from harness.config.server_rules import GPU
from harness.config.tunable import read_tunable
from harness.config.variants import built_in_variant
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, NoVerdict, suggest
from harness.model.launches import Estimate
from harness.model.records import FAILURES, Case, Result, Run, shape_label, shape_of
from harness.model.targets import GFX950
from harness.model.variant import Tree, Variant
from harness.problem.mxfp4.packing import OTHER_CASES
from harness.problem.spec import BUILT_IN
from harness.report import wording
from harness.report.packed_source import packed_source
from harness.report.terminal.tuning import params_label
from harness.running.runner import JobRunner
from harness.store.files import write_whole
from harness.workflows.pack import choice as pack_choice
from harness.workflows.pack.checksum import MARK, check_replaceable, with_checksum
from harness.workflows.pack.choice import Pick
from harness.workflows.pack.entrants import Entrant, entrants_of
from harness.workflows.session import Session

LAST_RESORT = "triton_fused"  # it takes every shape, and needs nothing but Triton
MAX_AUDITIONS = 4


class NotPacked(HarnessError):
    exit_code = Exit.FAILED
    code = "not-packed"


@dataclass(frozen=True)
class Draft:
    """What is chosen before any device is needed."""

    runs: Sequence[Run]
    target: str
    picks: list[Pick]
    all_rounders: list[Entrant]
    out: Path
    notes: list[str]
    timeout: float | None = None

    @property
    def score(self) -> float:
        return score_of((pick.ns for pick in self.picks), self.runs[0].protocol.ranking_by)

    @property
    def estimate(self) -> Estimate | None:
        """The score with its range, if the picks were made by estimates."""
        estimates = [pick.estimate for pick in self.picks if pick.estimate]
        return estimated_score(estimates, self.runs[0].protocol.ranking_by) if estimates else None


@dataclass(frozen=True)
class PackResult:
    all_rounder: str
    checks: list[Result]
    notes: list[str] = field(default_factory=list)


def draft_pack(
    workspace: Workspace,
    runs: Sequence[Run],
    out: Path,
    given: Mapping[str, Path],
    only: Sequence[str] = (),
    target: str | None = None,
    force: bool = False,
    timeout: float | None = None,
    estimate: bool = False,
) -> Draft:
    """By the runs' times, or with `estimate` by their MI355X estimates. The two are never ranked together."""
    _check_request(workspace, runs, out, [*only, *given])
    found, notes = entrants_of(workspace, runs, given, only, estimate)
    if not found:
        raise NoVerdict(f"Nothing to pack from run {runs[0].id}: {'; '.join(notes[:3]) or _lack(runs, estimate)}.")
    target = pack_choice.choose_target(runs[0], found, target, force or estimate)
    entrants = [entrant for entrant in found if entrant.variant.target == target]
    if others := sorted({entrant.variant.name for entrant in found if entrant.variant.target != target}):
        notes.append(f"left out, as they are not written for {target}: {', '.join(others)}. --target chooses")
    best = pack_choice.best_picks(entrants, estimate)
    picks, untimed = pack_choice.in_running_order(best, runs, "an estimate" if estimate else "a time")
    all_rounders = pack_choice.all_rounders(entrants, picks)[:MAX_AUDITIONS]
    if workspace.spec.name != BUILT_IN.name:
        if len({pick.entrant.code for pick in picks}) > 1:
            raise HarnessError(
                f"Only {BUILT_IN.name}'s shapes can be told from a call. Choose one variant with --only."
            )
        all_rounders = [picks[0].entrant]
    elif target == GFX950:
        all_rounders.append(_last_resort())
    return Draft(runs, target, picks, all_rounders, out, notes + untimed, timeout)


def pack(workspace: Workspace, draft: Draft, runner: JobRunner) -> PackResult:
    """The whole file is checked: on its own shapes, on the test cases, and on shapes that nobody tunes for."""
    own = {shape_of(pick.case): pick.case for pick in draft.picks}
    others = [*(OTHER_CASES if workspace.spec.name == BUILT_IN.name else []), *workspace.settings.cases.test]
    cases = list((own | {shape_of(case): case for case in others}).values())
    notes: list[str] = []
    for all_rounder in draft.all_rounders:
        source = _source(workspace, draft, all_rounder)
        checks = _check(workspace, draft, runner, source, cases)
        failed = [result for result in checks if result.status != "pass"]
        if not failed:
            check_replaceable(draft.out)  # again, as it may have been edited during the check
            write_whole(draft.out, source)
            return PackResult(all_rounder.variant.name, checks, notes)
        if unchecked := [result for result in failed if result.status not in FAILURES]:
            raise NoVerdict(f"The packed file cannot be checked here, so it is not written: {unchecked[0].message}")
        if fatal := [result for result in failed if shape_of(result.case) in own]:
            raise NotPacked(
                f"The packed file is not written. --only leaves variants out.\n{_failure(fatal[0], whole=True)}"
            )
        notes.append(f"{all_rounder.variant.name} cannot take the other shapes: {_failure(failed[0])}")
    raise NotPacked("\n".join(["The packed file is not written: no variant is right on every other shape.", *notes]))


def _check_request(workspace: Workspace, runs: Sequence[Run], out: Path, named: list[str]) -> None:
    pack_choice.require_comparable(runs)
    if runs[0].problem != workspace.spec.name:
        raise HarnessError(f"Run {runs[0].id} is of {runs[0].problem}, not {workspace.spec.name}. Pass --problem.")
    known = [standing.variant for run in runs for standing in standings(run)]
    known += [run.label for run in runs if run.label]
    for name in (name for name in named if name not in known):
        raise HarnessError(f"No variant '{name}' was run. {suggest(name, known)}")
    check_replaceable(out)


def _lack(runs: Sequence[Run], estimate: bool) -> str:
    if estimate:
        return "no variant has an estimate. `harness bench --estimate` makes them"
    estimated = any(result.estimate for run in runs for result in run.results)
    hint = ". `harness pack --estimate` picks by their MI355X estimates" if estimated else ""
    return f"no variant has a time that counts, and emulated ones never do{hint}"


def _last_resort() -> Entrant:
    variant = built_in_variant(LAST_RESORT)
    return Entrant(variant, read_tunable(variant), Standing(LAST_RESORT, [], "pass", "native", False, None), run="")


def _source(workspace: Workspace, draft: Draft, all_rounder: Entrant) -> bytes:
    first = draft.runs[0]
    header = [f"#!POPCORN leaderboard {workspace.spec.board}"] if workspace.spec.board else []
    if draft.target == GFX950:
        gpu = workspace.spec.gpus[0] if workspace.spec.gpus else GPU
        header.append(f"#!POPCORN gpu {gpu}")
    basis = "estimates, not measurements" if draft.estimate else f"times on {first.environment.device}"
    remarks = [f"{MARK} for {draft.target}, from {basis}."]
    for pick in draft.picks:
        chosen = f"{pick.entrant.variant.name} {params_label(pick.params)}"
        figure = f"{'estimated ' if pick.estimate else ''}{wording.microseconds(pick.ns)} us"
        remarks.append(f"{shape_label(pick.case)}: {chosen}, {figure} in {pick.entrant.run}")
    remarks.append(f"any other shape: {all_rounder.variant.name}")
    return with_checksum(packed_source(pack_choice.members_of(draft.picks, all_rounder), header, remarks))


def _check(workspace: Workspace, draft: Draft, runner: JobRunner, source: bytes, cases: list[Case]) -> list[Result]:
    """From an empty folder, so that a variant which needs a file beside it fails. One worker, as on the server."""
    session = Session(config=workspace, runner=runner, timeout=draft.timeout).using("test").tuned_by(None)
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder).resolve()
        home = workspace.root.resolve()
        tree = Tree(
            root=str(empty),
            origin=str(home),
            sealed=home != empty.parent,  # compilers keep their own files in the temporary folder
            cwd=str(empty),
            shared_paths=workspace.library_paths,
        )
        variant = Variant(name="packed", path=str(empty / "packed.py"), source=source, target=draft.target, tree=tree)
        checks = session.check(variant, "test", cases)
    for result in checks:
        if result.strays:
            result.refuse("fail", "guard", f"it needs {', '.join(result.strays)}, which would not be submitted with it")
    return checks


def _failure(result: Result, whole: bool = False) -> str:
    message = result.message if whole else result.message.partition("\n")[0]
    return f"{result.status} on {shape_label(result.case)}: {message}"
