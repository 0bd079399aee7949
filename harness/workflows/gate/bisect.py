"""Find the first commit that the gate would not let through, by holding commits against a good one."""

from dataclasses import replace
from typing import Literal

from msgspec import Struct

from harness import git
from harness.analysis.gate.judgement import Judgement
from harness.analysis.gate.verdicts import VariantVerdict
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, NoVerdict
from harness.git import revisions
from harness.model.records import Git, Run
from harness.running.runner import JobRunner, open_runner
from harness.store.files import check_destination
from harness.workflows.gate.build import build
from harness.workflows.gate.decision_loop import GateOptions, GateResult, measure_and_judge
from harness.workflows.gate.gating import check_variants
from harness.workflows.gate.sides import Side, open_checkouts

Mark = Literal["good", "bad", "skipped"]


class BisectStep(Struct):
    git: Git
    mark: Mark
    reason: str


class Bisection(Struct, kw_only=True):
    exit_code: Exit
    first_bad: Git | None
    candidates: list[Git]  # more than one where skipped commits hide the first bad one
    steps: list[BisectStep]
    judgement: Judgement  # the earliest commit known to be bad, against GOOD


def bisect(workspace: Workspace, good: str, bad: str, options: GateOptions) -> Bisection:
    repository = revisions.repository_of(workspace.root)
    first, last = revisions.commit_of(good, repository), revisions.commit_of(bad, repository)
    if first == last or git.ask(repository, "merge-base", first, last) != first:
        advice = revisions.fetch_advice(repository) or "Give the older commit first."
        raise HarnessError(f"GOOD ({good}) must be an ancestor of BAD ({bad}). {advice}")
    folder = workspace.results / "bisect"
    check_destination(folder / "run")

    with open_checkouts(workspace) as checkouts:
        base, end = checkouts.side("base", first, options.variants), checkouts.side("new", last, options.variants)
        check_variants([base, end])
        build(base, is_new=False)
        try:
            build(end, is_new=True)
        except HarnessError as error:
            raise NoVerdict(f"{error}\nGive a BAD that builds.") from None

        def hold(runner: JobRunner, side: Side, names: set[str] | None = None) -> GateResult:
            old, now = (_only(each, names) for each in (base, side))
            return measure_and_judge(workspace, old, now, options, folder, runner)

        with open_runner(options.device, options.verbose) as runner:
            worst = hold(runner, end)
            symptoms = {item.variant: _symptom(item, worst.runs[1]) for item in _regressed(worst.judgement)}
            if not symptoms:
                return Bisection(
                    exit_code=Exit.NO_VERDICT, first_bad=None, candidates=[], steps=[], judgement=worst.judgement
                )
            steps = [BisectStep(revisions.describe_commit(last, repository), *_mark(worst, symptoms))]
            # A variant that one side lacks needs the others beside it, or the two sides have nothing in common.
            on_both = {variant.name for variant in base.variants} & {variant.name for variant in end.variants}
            names = set(symptoms) if symptoms.keys() <= on_both else None
            goods, tried = [first], {last}
            while commit := next((c for c in revisions.suspects(last, goods, repository) if c not in tried), None):
                tried.add(commit)
                try:
                    side = checkouts.side("new", commit, options.variants)
                    build(side, is_new=True)
                except HarnessError as error:
                    mark: Mark = "skipped"
                    reason = str(error).splitlines()[0]
                else:
                    held = hold(runner, side, names)
                    mark, reason = _mark(held, symptoms)
                    if mark == "bad":
                        last, worst = commit, held
                if mark == "good":
                    goods.append(commit)
                steps.append(BisectStep(revisions.describe_commit(commit, repository), mark, reason))
                runner.progress.say(f"{commit[:10]} is {mark}: {reason}")

    left = [revisions.describe_commit(commit, repository) for commit in revisions.suspects(last, goods, repository)]
    return Bisection(
        exit_code=Exit.OK if len(left) == 1 else Exit.NO_VERDICT,
        first_bad=left[0] if len(left) == 1 else None,
        candidates=sorted(left, key=lambda facts: facts.committed or ""),
        steps=steps,
        judgement=worst.judgement,
    )


def _only(side: Side, names: set[str] | None) -> Side:
    return replace(side, variants=[variant for variant in side.variants if names is None or variant.name in names])


def _regressed(judgement: Judgement) -> list[VariantVerdict]:
    return [] if judgement.obstacles else [item for item in judgement.variants if item.exit_code == Exit.FAILED]


def _symptom(verdict: VariantVerdict, run: Run) -> frozenset[str]:
    """A wrong answer and a crash are different faults: the one is skipped while the other is looked for."""
    if verdict.outcome != "failing":
        return frozenset([verdict.outcome])
    failed = [row for row in run.results if row.variant == verdict.variant and row.status != "pass"]
    return frozenset("import" if row.code in ("import-failed", "gfx950-rejects") else row.status for row in failed)


def _mark(held: GateResult, symptoms: dict[str, frozenset[str]]) -> tuple[Mark, str]:
    judgement = held.judgement
    if judgement.obstacles:
        return "skipped", judgement.obstacles[0]
    verdicts = [verdict for verdict in judgement.variants if verdict.variant in symptoms]
    reason = "; ".join(map(_in_words, verdicts)) or f"{', '.join(symptoms)} not there yet"
    if any(_symptom(verdict, held.runs[1]) & symptoms[verdict.variant] for verdict in verdicts):
        return "bad", reason
    # Where the fault is not one of time, a commit that runs is good however fast it is.
    clear = all(
        verdict.comparison
        and verdict.outcome not in ("failing", "missing", "incomparable", "untimed")
        and verdict.comparison.verdict in ("same", "faster")
        if "slower" in symptoms[verdict.variant]
        else verdict.outcome not in ("failing", "missing")
        for verdict in verdicts
    )
    return "good" if clear else "skipped", reason


def _in_words(verdict: VariantVerdict) -> str:
    ratio = f" (score {verdict.comparison.score.ratio:.3f}×)" if verdict.comparison else ""
    return f"{verdict.variant} {verdict.outcome}{ratio}"
