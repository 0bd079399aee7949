"""Without a GPU: drop the candidates that gfx950's compiler refuses or spills, and order the rest by estimate."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.estimate import VERSION
from harness.analysis.estimate_pairs import EstimatePair, candidate_pair
from harness.analysis.tuning.proposals import propose
from harness.config.settings import TimedMode
from harness.config.tunable import Tunable
from harness.errors import NoVerdict
from harness.model.records import Case, Result, shape_label
from harness.model.tasks import Count, Inspect
from harness.store.files import write_whole
from harness.store.tuning import Params, Study, Trial
from harness.workflows.tune.candidates import Candidate, CandidateRunner, Choice

MAX_BATCH_PER_SHAPE = 64
FILE_DIGEST_LENGTH = 6
MAX_STEM_LENGTH = 80


def prune(
    candidate_runner: CandidateRunner,
    study: Study,
    cases: Sequence[Case],
    *,
    mode: TimedMode,
    deadline: float,
    save: Callable[[], None],
    seed: int,
) -> None:
    """Compile batches of candidates, and add a trial to the study for each.

    The first batch, with at least one candidate for each shape, is always compiled. Each later batch is up to twice
    as large as the one before, as far as the deadline allows.
    """
    _forget_other_models(candidate_runner, study)
    tunable = candidate_runner.tunable
    per_shape = max(1, candidate_runner.parallel_workers // len(cases))
    while True:
        batch: list[Choice] = []
        for case in cases:
            batch += [(case, params) for params in propose(tunable.space, study.on(case), per_shape, seed)]
        if not batch:
            return

        began = time.monotonic()
        candidate_runner.runner.progress.say(f"Compiling {len(batch)} candidates for gfx950, after {len(study.trials)}")
        candidates = [Candidate.of(tunable, case, params) for case, params in batch]
        for index, result in candidate_runner.side_by_side(Inspect(), candidates):
            case, params = batch[index]
            study.trials.append(_compiled_trial(case, params, result))
            save()
        if candidate_runner.session.workspace.settings.estimates != "on_request":
            passed = [trial for trial in study.trials[-len(batch) :] if trial.status == "pass"]
            _estimate(candidate_runner, passed, mode)

        now = time.monotonic()
        affordable = int(per_shape * (deadline - now) / (now - began))
        per_shape = max(0, min(2 * per_shape, MAX_BATCH_PER_SHAPE, affordable))


def check_best(candidate_runner: CandidateRunner, study: Study, cases: Sequence[Case], mode: TimedMode) -> list[Result]:
    """Check each shape's best survivor in full, and return the results that did not pass."""
    best = []
    for case in cases:
        if survivors := study.survivors(case):
            best.append(survivors[0])
    if not best:
        return []
    results = candidate_runner.using(mode).check_in_full(best)
    return [result for result in results if result.status != "pass"]


def estimated_gains(
    candidate_runner: CandidateRunner, study: Study, cases: Sequence[Case], mode: TimedMode
) -> list[EstimatePair]:
    """Return how each shape's best survivor compares with the file as it is written, if that survivor is estimated."""
    as_written = []
    best_estimates = []
    for case in cases:
        survivors = study.survivors(case)
        if survivors and survivors[0].estimate:
            as_written.append(Trial(case=case, params={}, status="pass"))
            best_estimates.append(survivors[0].estimate)
    _estimate(candidate_runner, as_written, mode)

    pairs = []
    for trial, best in zip(as_written, best_estimates, strict=True):
        if trial.estimate:
            pairs.append(candidate_pair(shape_label(trial.case), trial.estimate, best))
        else:
            pairs.append(EstimatePair(label=shape_label(trial.case), base=None, new=best))
    return pairs


def no_gain_warnings(gains: Sequence[EstimatePair]) -> list[str]:
    """Return a warning for each shape on which the file as it is written is estimated faster than any survivor."""
    return [
        f"on {pair.label} the file as it is written is estimated at {pair.base.ns / 1e3:.2f} µs, "
        f"and the best survivor at {pair.new.ns / 1e3:.2f}"
        for pair in gains
        if pair.base and pair.new and pair.verdict == "slower"
    ]


def _forget_other_models(candidate_runner: CandidateRunner, study: Study) -> None:
    """Drop the trials that another version of the model estimated, so that the search can try them again."""
    kept = [trial for trial in study.trials if not trial.estimate or trial.estimate.model == VERSION]
    if dropped := len(study.trials) - len(kept):
        candidate_runner.runner.progress.say(f"Dropping {dropped} trials that another version of the model estimated.")
        study.trials = kept


def _estimate(candidate_runner: CandidateRunner, trials: list[Trial], mode: TimedMode) -> None:
    """Emulate each trial's candidate, and store its estimate in the trial.

    A candidate that is wrong fails. A candidate that the emulator cannot finish survives without an estimate.
    """
    candidates = [Candidate.of(candidate_runner.tunable, trial.case, trial.params) for trial in trials]
    for index, result in candidate_runner.using(mode).side_by_side(Count(), candidates):
        trial = trials[index]
        trial.estimate = result.estimate
        trial.message = result.message
        trial.stand_in |= result.stand_in
        if result.status in ("fail", "error", "unverified"):
            trial.status = result.status


def _compiled_trial(case: Case, params: Params, result: Result) -> Trial:
    """Return the trial of a compiled candidate, which is pruned if a kernel spills.

    A kernel that needs too much LDS has failed already, because the compiler refuses it.
    """
    if unchecked := result.warnings_with("gfx950-not-checked"):
        raise NoVerdict(f"Nothing can be pruned here: {unchecked[0]}")
    trial = Trial.of(case, params, result)
    if result.status == "pass":
        for launch in result.launches:
            used = launch.resources
            if used and (used.spills or used.scratch):
                spills = f"{used.vgpr_spills} VGPRs, {used.sgpr_spills} SGPRs, {used.scratch} bytes of scratch"
                return replace(trial, status="pruned", message=f"{launch.name} spills: {spills}")
    return trial


def write_survivors(tunable: Tunable, study: Study, cases: Sequence[Case], folder: Path) -> list[Path]:
    """Write the survivors as submission files, and return their paths.

    The leaderboard times every shape of a submission, so file i holds each shape's i-th best survivor. A name ends in
    a digest of the content, because an imported report knows no more of its file than the name.
    """
    survivors_by_case = [(case, study.survivors(case)) for case in cases]
    file_count = max(len(survivors) for _, survivors in survivors_by_case)
    paths = []
    for index in range(file_count):
        choices = []
        for case, survivors in survivors_by_case:
            if survivors:
                choices.append((case, survivors[index % len(survivors)].params))
        source = tunable.source(choices)
        digest = hashlib.sha256(source).hexdigest()[:FILE_DIGEST_LENGTH]
        path = folder / f"{file_stem(tunable.variant.name)}_{index + 1:03}_{digest}.py"
        if not path.exists():
            write_whole(path, source)
        paths.append(path)
    return paths


def file_stem(name: str) -> str:
    """Return a variant's name in a form that is safe in a file name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:MAX_STEM_LENGTH]
