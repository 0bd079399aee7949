"""Find the first commit that the gate would not let through, by gating commits against a good one."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from msgspec import Struct

from harness import git
from harness.analysis.gate.judgement import Judgement
from harness.analysis.gate.verdicts import VariantVerdict
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, NoVerdict
from harness.git import revisions
from harness.model.records import Git, Run
from harness.report import difference_text
from harness.report.gate.text import outcome_words
from harness.running.runner import JobRunner, open_runner
from harness.store.files import check_destination
from harness.workflows.gate.build import build
from harness.workflows.gate.decision_loop import GateOptions, GateResult, measure_and_judge
from harness.workflows.gate.gating import check_variants
from harness.workflows.gate.sides import SHORT_COMMIT, Checkouts, Side, open_checkouts

Mark = Literal["good", "bad", "skipped"]
Symptoms = dict[str, frozenset[str]]  # by variant, the ways in which it fails the gate at BAD


class BisectStep(Struct):
    """A commit that was tried, and how it was marked."""

    git: Git
    mark: Mark
    reason: str


class Bisection(Struct, kw_only=True):
    """What a bisection found."""

    exit_code: Exit
    first_bad: Git | None
    candidates: list[Git]  # more than one where skipped commits hide the first bad one
    steps: list[BisectStep]
    judgement: Judgement  # the earliest commit known to be bad, against GOOD


def bisect(workspace: Workspace, good: str, bad: str, options: GateOptions) -> Bisection:
    """Find the first commit after the revision `good` that fails the gate in the same way as the revision `bad`."""
    repository = revisions.repository_of(workspace.root)
    good_commit = revisions.commit_of(good, repository)
    bad_commit = revisions.commit_of(bad, repository)
    if good_commit == bad_commit or git.ask(repository, "merge-base", good_commit, bad_commit) != good_commit:
        advice = revisions.fetch_advice(repository) or "Give the older commit first."
        raise HarnessError(f"GOOD ({good}) must be an ancestor of BAD ({bad}). {advice}")
    check_destination(_runs_folder(workspace) / "run")

    with open_checkouts(workspace) as checkouts:
        good_side = checkouts.side("base", good_commit, options.variants)
        bad_side = checkouts.side("new", bad_commit, options.variants)
        _build_both_ends(good_side, bad_side)
        with open_runner(options.device, options.verbose) as runner:
            bisector = _Bisector(
                workspace, options, repository=repository, checkouts=checkouts, good_side=good_side, runner=runner
            )
            return bisector.search(good_commit, bad_commit, bad_side)


class _Bisector:
    """Gates one commit after another against GOOD, on an open device."""

    def __init__(
        self,
        workspace: Workspace,
        options: GateOptions,
        *,
        repository: Path,
        checkouts: Checkouts,
        good_side: Side,
        runner: JobRunner,
    ) -> None:
        self._workspace = workspace
        self._options = options
        self._repository = repository
        self._checkouts = checkouts
        self._good_side = good_side
        self._runner = runner
        self._steps: list[BisectStep] = []

    def search(self, good_commit: str, bad_commit: str, bad_side: Side) -> Bisection:
        """Find how BAD fails the gate, and then narrow down the commits that may have begun that."""
        earliest_bad = self._gate(bad_side, names=None)
        symptoms = _symptoms(earliest_bad)
        if not symptoms:
            return Bisection(
                exit_code=Exit.NO_VERDICT, first_bad=None, candidates=[], steps=[], judgement=earliest_bad.judgement
            )
        mark, reason = _mark(earliest_bad, symptoms)
        self._add_step(bad_commit, mark, reason)
        names = self._variants_to_gate(symptoms, bad_side)

        good_commits = [good_commit]
        tried = {bad_commit}
        while True:
            suspects = revisions.suspects(bad_commit, good_commits, self._repository)
            untried = [commit for commit in suspects if commit not in tried]
            if not untried:
                return self._conclude(suspects, earliest_bad.judgement)
            commit = untried[0]
            tried.add(commit)
            try:
                side = self._checkouts.side("new", commit, self._options.variants)
                build(side, is_new=True)
            except HarnessError as error:
                mark = "skipped"
                reason = str(error).splitlines()[0]
            else:
                gated = self._gate(side, names)
                mark, reason = _mark(gated, symptoms)
                if mark == "bad":
                    bad_commit = commit
                    earliest_bad = gated
                elif mark == "good":
                    good_commits.append(commit)
            self._add_step(commit, mark, reason)
            self._runner.progress.say(f"{commit[:SHORT_COMMIT]} is {mark}: {reason}")

    def _variants_to_gate(self, symptoms: Symptoms, bad_side: Side) -> set[str] | None:
        """Return the names of the variants that regressed, or None if every variant has to be gated."""
        in_good = {variant.name for variant in self._good_side.variants}
        in_bad = {variant.name for variant in bad_side.variants}
        if symptoms.keys() <= in_good & in_bad:
            return set(symptoms)
        # A variant that one side lacks needs the others beside it, or the two sides have nothing in common.
        return None

    def _gate(self, side: Side, names: set[str] | None) -> GateResult:
        """Gate a side against GOOD, on the variants with these names, or on all."""
        base = _with_only(self._good_side, names)
        new = _with_only(side, names)
        return measure_and_judge(self._workspace, base, new, self._options, _runs_folder(self._workspace), self._runner)

    def _add_step(self, commit: str, mark: Mark, reason: str) -> None:
        self._steps.append(BisectStep(revisions.describe_commit(commit, self._repository), mark, reason))

    def _conclude(self, suspects: list[str], judgement: Judgement) -> Bisection:
        """Return the result. There is a verdict only if exactly one suspect is left."""
        candidates = [revisions.describe_commit(commit, self._repository) for commit in suspects]
        candidates.sort(key=lambda commit: commit.committed or "")
        found = len(candidates) == 1
        return Bisection(
            exit_code=Exit.OK if found else Exit.NO_VERDICT,
            first_bad=candidates[0] if found else None,
            candidates=candidates,
            steps=self._steps,
            judgement=judgement,
        )


def _runs_folder(workspace: Workspace) -> Path:
    return workspace.results / "bisect"


def _build_both_ends(good_side: Side, bad_side: Side) -> None:
    check_variants([good_side, bad_side])
    build(good_side, is_new=False)
    try:
        build(bad_side, is_new=True)
    except HarnessError as error:
        raise NoVerdict(f"{error}\nGive a BAD that builds.") from None


def _with_only(side: Side, names: set[str] | None) -> Side:
    """Return the side with only the variants of these names. None keeps them all."""
    if names is None:
        return side
    return replace(side, variants=[variant for variant in side.variants if variant.name in names])


def _symptoms(gated: GateResult) -> Symptoms:
    """Return the symptom of each variant that failed the gate. A gate with no verdict gives none."""
    if gated.judgement.obstacles:
        return {}
    _, new_run = gated.runs
    failed = [verdict for verdict in gated.judgement.variants if verdict.exit_code == Exit.FAILED]
    return {verdict.variant: _symptom(verdict, new_run) for verdict in failed}


def _symptom(verdict: VariantVerdict, run: Run) -> frozenset[str]:
    """Return the variant's outcome, or for a failing variant the kinds of failure that its cases show.

    A wrong answer and a crash are different faults. A commit that has one is skipped while the other is looked for.
    """
    if verdict.outcome != "failing":
        return frozenset([verdict.outcome])
    kinds: set[str] = set()
    for result in run.results:
        if result.variant != verdict.variant or result.status == "pass":
            continue
        if result.code in ("import-failed", "gfx950-rejects"):
            kinds.add("import")
        else:
            kinds.add(result.status)
    return frozenset(kinds)


def _mark(gated: GateResult, symptoms: Symptoms) -> tuple[Mark, str]:
    """Return a commit's mark and the reason for it. The commit is bad if it shows one of BAD's symptoms."""
    judgement = gated.judgement
    if judgement.obstacles:
        return "skipped", judgement.obstacles[0]
    verdicts = [verdict for verdict in judgement.variants if verdict.variant in symptoms]
    if not verdicts:
        return "good", f"{', '.join(symptoms)} not there yet"
    reason = "; ".join(_describe(verdict) for verdict in verdicts)
    _, new_run = gated.runs
    if any(_symptom(verdict, new_run) & symptoms[verdict.variant] for verdict in verdicts):
        return "bad", reason
    if all(_is_clearly_good(verdict, symptoms[verdict.variant]) for verdict in verdicts):
        return "good", reason
    return "skipped", reason


def _is_clearly_good(verdict: VariantVerdict, symptom: frozenset[str]) -> bool:
    """Return whether the verdict rules out the symptom that is being looked for."""
    if verdict.outcome in ("failing", "missing"):
        return False
    if "heavier" in symptom and verdict.outcome == "slower":  # one cause can give either
        return False
    if "slower" not in symptom:  # the fault is not a slowdown, so a commit that runs is good however fast it is
        return True
    if verdict.estimated:
        return verdict.outcome in ("same", "faster")
    if not verdict.comparison or verdict.outcome in ("incomparable", "untimed"):
        return False
    return verdict.comparison.verdict in ("same", "faster")


def _describe(verdict: VariantVerdict) -> str:
    text = f"{verdict.variant} {outcome_words(verdict)}"
    if verdict.comparison:
        text += f" (score {verdict.comparison.score.ratio:.3f}×)"
    elif verdict.estimated and (change := verdict.estimates[-1].difference):
        text += f" ({verdict.estimates[-1].label} {difference_text.ratio_and_range(change)})"
    return text
