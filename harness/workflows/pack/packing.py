"""`pack`: put the best choice for each shape into one submission, check it, and only then write it."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.estimate_table import estimated_score
from harness.analysis.stats.score import Standing, score_of, standings
from harness.config.server_rules import GPU, is_submission
from harness.config.tunable import read_tunable
from harness.config.variants import built_in_variant
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, NoVerdict, suggest
from harness.model.diagnostics import SEVERITIES
from harness.model.launches import Estimate
from harness.model.records import FAILURES, Case, Result, Run, shape_label, shape_of
from harness.model.rules import SERVING
from harness.model.targets import GFX950
from harness.model.variant import Tree, Variant
from harness.problem.mxfp4.packing import OTHER_CASES
from harness.problem.spec import BUILT_IN
from harness.report import wording
from harness.report.packed_source import packed_source
from harness.report.terminal.tuning import params_label
from harness.running.runner import JobRunner
from harness.store.files import write_whole
from harness.workflows.pack import choice
from harness.workflows.pack.checksum import MARK, check_replaceable, with_checksum
from harness.workflows.pack.choice import Pick
from harness.workflows.pack.eligible import EligibleVariant, eligible_variants
from harness.workflows.session import Session
from harness.workflows.verification import findings_if_submitted

LAST_RESORT = "triton_fused"  # it takes every shape, and needs nothing but Triton
MAX_FALLBACKS = 4  # how many of the runs' variants are tried on the shapes that have no pick
MAX_NOTES_IN_ERROR = 3


class NotPacked(HarnessError):
    """The packed file failed its check, and was not written."""

    exit_code = Exit.FAILED
    code = "not-packed"


@dataclass(frozen=True)
class Draft:
    """The plan for a packed file: all that can be chosen without a device."""

    runs: Sequence[Run]
    target: str
    picks: list[Pick]
    fallbacks: list[EligibleVariant]  # to try, in this order, on the shapes that have no pick
    out: Path
    notes: list[str]
    timeout: float | None = None

    @property
    def score(self) -> float:
        """The score of the picks, from their times or their estimates."""
        return score_of((pick.ns for pick in self.picks), self.runs[0].protocol.ranking_by)

    @property
    def estimate(self) -> Estimate | None:
        """The score with its range, if the picks were made by estimates."""
        estimates = [pick.estimate for pick in self.picks if pick.estimate]
        return estimated_score(estimates, self.runs[0].protocol.ranking_by) if estimates else None


@dataclass(frozen=True)
class PackResult:
    """A packed file that has passed its check and is written."""

    fallback: str  # the name of the variant that takes all other shapes
    checks: list[Result]
    notes: list[str] = field(default_factory=list)


def draft_pack(
    workspace: Workspace,
    runs: Sequence[Run],
    out: Path,
    *,
    sources: Mapping[str, Path],
    only: Sequence[str] = (),
    target: str | None = None,
    force: bool = False,
    timeout: float | None = None,
    by_estimate: bool = False,
) -> Draft:
    """Choose a variant for each shape by the runs' times, or else by their MI355X estimates, but never by a mix.

    `sources` holds the files that --source names, by variant or label.
    """
    _check_request(workspace, runs, out, names=[*only, *sources])
    found, notes = eligible_variants(workspace, runs, sources=sources, only=only, by_estimate=by_estimate)
    if not found:
        reason = "; ".join(notes[:MAX_NOTES_IN_ERROR]) or _why_no_figures(runs, by_estimate)
        raise NoVerdict(f"Nothing to pack from run {runs[0].id}: {reason}.")

    target = choice.choose_target(runs[0], found, asked=target, force=force or by_estimate)
    variants = [eligible for eligible in found if eligible.variant.target == target]
    others = sorted({eligible.variant.name for eligible in found if eligible.variant.target != target})
    if others:
        notes.append(
            f"left out, because they are not written for {target}: {', '.join(others)}. "
            "Use --target to pack for another chip"
        )

    best = choice.best_picks(variants, by_estimate)
    picks, notes_on_shapes = choice.in_benchmark_order(best, runs, by_estimate)
    return Draft(
        runs=runs,
        target=target,
        picks=picks,
        fallbacks=_choose_fallbacks(workspace, variants, picks, target),
        out=out,
        notes=notes + notes_on_shapes,
        timeout=timeout,
    )


def pack(workspace: Workspace, draft: Draft, runner: JobRunner) -> PackResult:
    """Build the packed file with each fallback in turn, and write the first one that passes its check.

    The whole file is checked: on the picks' shapes, on the test cases, and on shapes that nobody tunes for.
    """
    picked_shapes = {shape_of(pick.case) for pick in draft.picks}
    cases = _cases_to_check(workspace, draft)
    notes: list[str] = []
    for fallback in draft.fallbacks:
        unfit = _why_not_a_submission(workspace, draft, fallback)
        source = _build_source(workspace, draft, fallback, is_marked=not unfit)
        checks = _check(workspace, draft, runner, source, cases)
        failed = [result for result in checks if result.status != "pass"]
        if not failed:
            check_replaceable(draft.out)  # again, as it may have been edited during the check
            write_whole(draft.out, source)
            return PackResult(fallback.variant.name, checks, notes + unfit)

        unchecked = [result for result in failed if result.status not in FAILURES]
        if unchecked:
            raise NoVerdict(f"The packed file cannot be checked here, so it is not written: {unchecked[0].message}")
        failed_picks = [result for result in failed if shape_of(result.case) in picked_shapes]
        if failed_picks:
            failure = _describe_failure(failed_picks[0], whole_message=True)
            raise NotPacked(
                "The packed file is not written, because it fails a case. "
                f"Use --only to choose which variants go in.\n{failure}"
            )
        notes.append(f"{fallback.variant.name} cannot be the fallback for other shapes: {_describe_failure(failed[0])}")
    raise NotPacked("\n".join(["The packed file is not written: no variant is right on every other shape.", *notes]))


def _check_request(workspace: Workspace, runs: Sequence[Run], out: Path, names: list[str]) -> None:
    """Raise unless the runs fit together and fit the problem, hold all of `names`, and `out` may be written."""
    choice.require_comparable(runs)
    if runs[0].protocol.rules == SERVING:
        raise HarnessError(
            f"Run {runs[0].id} used the serving rules, where a variant may keep prepared weights between calls. A "
            "packed file follows the leaderboard's rules, where that can be slow or wrong. Pack a run of `harness "
            "bench --rules leaderboard`."
        )
    if runs[0].problem != workspace.spec.name:
        raise HarnessError(f"Run {runs[0].id} is of {runs[0].problem}, not {workspace.spec.name}. Pass --problem.")
    known = [standing.variant for run in runs for standing in standings(run)]
    known += [run.label for run in runs if run.label]
    for name in names:
        if name not in known:
            raise HarnessError(f"No variant '{name}' was run. {suggest(name, known)}")
    check_replaceable(out)


def _why_no_figures(runs: Sequence[Run], by_estimate: bool) -> str:
    if by_estimate:
        return "no variant has an estimate. `harness bench --estimate` makes them"
    reason = "no variant has a measured time that can be ranked, and emulated times never are"
    if any(result.estimate for run in runs for result in run.results):
        reason += ". `harness pack --estimate` picks by their MI355X estimates"
    return reason


def _choose_fallbacks(
    workspace: Workspace, variants: Sequence[EligibleVariant], picks: Sequence[Pick], target: str
) -> list[EligibleVariant]:
    """Return the variants to try on the shapes that have no pick. Another problem's file holds only one variant."""
    if workspace.spec.name != BUILT_IN.name:
        if len({pick.chosen.code for pick in picks}) > 1:
            raise HarnessError(
                f"A packed file can choose a variant by shape only for {BUILT_IN.name}. Choose one variant with --only."
            )
        return [picks[0].chosen]
    fallbacks = choice.fallbacks(variants, picks)[:MAX_FALLBACKS]
    if target == GFX950:
        fallbacks.append(_last_resort())
    return fallbacks


def _last_resort() -> EligibleVariant:
    variant = built_in_variant(LAST_RESORT)
    standing = Standing(variant=LAST_RESORT, results=[], status="pass", fidelity="native", stand_in=False, score=None)
    return EligibleVariant(variant, read_tunable(variant), standing, run_id="")


def _cases_to_check(workspace: Workspace, draft: Draft) -> list[Case]:
    """Return one case for each shape that the packed file is checked on."""
    cases = [pick.case for pick in draft.picks]
    if workspace.spec.name == BUILT_IN.name:
        cases += OTHER_CASES
    cases += workspace.settings.cases.test
    return list({shape_of(case): case for case in cases}.values())


def _why_not_a_submission(workspace: Workspace, draft: Draft, fallback: EligibleVariant) -> list[str]:
    """Return a note for each variant in the file that is not marked for the leaderboard, and breaks its rules."""
    notes = []
    for eligible in (fallback, *(pick.chosen for pick in draft.picks)):
        variant = eligible.variant
        findings = {} if is_submission(variant.source) else findings_if_submitted(variant, workspace.spec)
        broken = [text for text, code in findings.items() if SEVERITIES[code] != "note"]
        if broken:
            notes.append(
                f"the packed file is not marked for the leaderboard, because of {variant.name}: {broken[0]}. "
                "To pack a submission, leave that variant out with --only."
            )
    return list(dict.fromkeys(notes))


def _build_source(workspace: Workspace, draft: Draft, fallback: EligibleVariant, is_marked: bool) -> bytes:
    members = choice.members_of(draft.picks, fallback)
    header = _popcorn_header(workspace, draft) if is_marked else []
    return with_checksum(packed_source(members, header, _remarks(draft, fallback)))


def _popcorn_header(workspace: Workspace, draft: Draft) -> list[str]:
    """Return the lines that tell popcorn the leaderboard and the GPU."""
    header = []
    if workspace.spec.board:
        header.append(f"#!POPCORN leaderboard {workspace.spec.board}")
    if draft.target == GFX950:
        gpu = workspace.spec.gpus[0] if workspace.spec.gpus else GPU
        header.append(f"#!POPCORN gpu {gpu}")
    return header


def _remarks(draft: Draft, fallback: EligibleVariant) -> list[str]:
    """Return the comments at the top of the packed file, which say what was picked and why."""
    basis = "estimates, not measurements" if draft.estimate else f"times on {draft.runs[0].environment.device}"
    remarks = [f"{MARK} for {draft.target}, from {basis}."]
    for pick in draft.picks:
        chosen = f"{pick.chosen.variant.name} {params_label(pick.params)}"
        figure = f"{wording.microseconds(pick.ns)} us"
        if pick.estimate:
            figure = f"estimated {figure}"
        remarks.append(f"{shape_label(pick.case)}: {chosen}, {figure} in {pick.chosen.run_id}")
    remarks.append(f"any other shape: {fallback.variant.name}")
    return remarks


def _check(workspace: Workspace, draft: Draft, runner: JobRunner, source: bytes, cases: list[Case]) -> list[Result]:
    """Check the packed source in one worker, as the server does, and return the results.

    It runs from an empty folder, so that a variant which needs a file beside it fails.
    """
    session = Session(config=workspace, runner=runner, timeout=draft.timeout).using("test").tuned_by(None)
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder).resolve()
        home = workspace.root.resolve()
        tree = Tree(
            root=str(empty),
            origin=str(home),
            sealed=home != empty.parent,  # compilers keep their own files in the temporary folder
            cwd=str(empty),
            import_paths=[],
            shared_paths=workspace.library_paths,
        )
        variant = Variant(name="packed", path=str(empty / "packed.py"), source=source, target=draft.target, tree=tree)
        checks = session.check(variant, "test", cases)
    for result in checks:
        if result.strays:
            result.refuse(
                "fail", "guard", f"it needs {', '.join(result.strays)}, which the packed file does not include"
            )
    return checks


def _describe_failure(result: Result, whole_message: bool = False) -> str:
    message = result.message if whole_message else result.message.partition("\n")[0]
    return f"{result.status} on {shape_label(result.case)}: {message}"
