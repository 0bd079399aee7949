"""Without a GPU: search by estimates, and drop the candidates that are wrong, do not compile for gfx950, or spill."""

import hashlib
import math
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.estimate import VERSION
from harness.analysis.estimate_pairs import EstimatePair, candidate_pair
from harness.analysis.tuning.proposals import CANDIDATES_PER_WORKER, propose
from harness.config.settings import TimedMode
from harness.config.tunable import Tunable
from harness.errors import NoVerdict
from harness.model.launches import Estimate
from harness.model.records import ANSWERED, Case, Result, shape_label
from harness.model.tasks import Count, Inspect, ReadParameters
from harness.report.wording import count
from harness.store.files import write_whole
from harness.store.tuning import Params, Study, Trial
from harness.workflows.tune.candidates import Candidate, CandidateRunner, Choice, best_of_each_first

FULL_CHECK_COST = 2  # The last check of every shape takes about this many times as long as an estimate of each.
FILE_DIGEST_LENGTH = 6
MAX_STEM_LENGTH = 80


def prune(
    candidate_runner: CandidateRunner,
    study: Study,
    incumbents: Sequence[Choice],
    *,
    mode: TimedMode,
    deadline: float,
    save: Callable[[], None],
    seed: int,
) -> list[Estimate | None]:
    """Try batches of candidates, and add a trial for each. Return each shape's estimate of the file as it is written.

    Each shape starts from its incumbent, or else from the file's own choice, and that candidate is always tried. The
    estimates so far pick each further batch, for as long as that leaves time for `check_best`.
    """
    _forget_other_models(candidate_runner, study)
    space = candidate_runner.tunable.space
    starts = _starts(candidate_runner, incumbents)
    began = time.monotonic()
    as_written = _estimates_as_written(candidate_runner, [case for case, _ in starts], mode)
    until = deadline - FULL_CHECK_COST * (time.monotonic() - began)

    batch = [(case, start) for case, start in starts if all(trial.params != start for trial in study.on(case))]
    _try(candidate_runner, study, batch, mode=mode, until=math.inf, save=save)
    per_shape = math.ceil(CANDIDATES_PER_WORKER * candidate_runner.parallel_workers / len(starts))
    while time.monotonic() < until:
        proposed = [(case, propose(space, study.on(case), per_shape, seed, start)) for case, start in starts]
        batch = best_of_each_first(proposed)
        if not batch:
            break
        _try(candidate_runner, study, batch, mode=mode, until=until, save=save)
    return as_written


def _estimates_as_written(
    candidate_runner: CandidateRunner, cases: Sequence[Case], mode: TimedMode
) -> list[Estimate | None]:
    if not _wants_estimates(candidate_runner):
        return [None] * len(cases)
    candidates = [Candidate.of(candidate_runner.tunable, case, {}) for case in cases]
    results = dict(candidate_runner.using(mode).side_by_side(Count(), candidates))
    return [results[index].estimate for index in range(len(cases))]


def _wants_estimates(candidate_runner: CandidateRunner) -> bool:
    return candidate_runner.session.workspace.settings.estimates != "on_request"


def _starts(candidate_runner: CandidateRunner, incumbents: Sequence[Choice]) -> list[Choice]:
    """Return the incumbents. Where that is the file as it is written, return the candidate that is nearest to it."""
    tunable = candidate_runner.tunable
    starts = list(incumbents)
    unknown = [index for index, (_, params) in enumerate(starts) if not params]
    candidates = [Candidate.of(tunable, *starts[index]) for index in unknown]
    for place, result in candidate_runner.side_by_side(ReadParameters(names=list(tunable.space)), candidates):
        starts[unknown[place]] = (candidates[place].case, tunable.nearest(result.params))
    return starts


def _try(
    candidate_runner: CandidateRunner,
    study: Study,
    batch: list[Choice],
    *,
    mode: TimedMode,
    until: float,
    save: Callable[[], None],
) -> None:
    """Add a trial for each candidate whose turn comes in time. It is emulated, unless the settings want no estimates.

    A candidate that the emulator cannot finish survives without an estimate, if it compiles.
    """
    if not batch:
        return
    how_many = count(len(batch), "candidate")
    candidate_runner.runner.progress.say(f"Trying {how_many} for gfx950 ({len(study.trials)} tried so far)")
    candidates = [Candidate.of(candidate_runner.tunable, case, params) for case, params in batch]
    if _wants_estimates(candidate_runner):
        results = candidate_runner.using(mode).side_by_side(Count(), candidates, lambda _: time.monotonic() < until)
    else:
        results = candidate_runner.side_by_side(Inspect(), candidates, lambda _: time.monotonic() < until)

    unfinished = []
    for index, result in results:
        if result.status in ("timeout", "unsupported"):
            unfinished.append((index, result.message))
        else:
            study.trials.append(_trial(*batch[index], result))
            save()
    for place, result in candidate_runner.side_by_side(Inspect(), [candidates[index] for index, _ in unfinished]):
        index, message = unfinished[place]
        trial = _trial(*batch[index], result)
        trial.message = trial.message or message
        study.trials.append(trial)
        save()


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


def estimated_gains(study: Study, cases: Sequence[Case], as_written: Sequence[Estimate | None]) -> list[EstimatePair]:
    """Return how each shape's best survivor compares with the file as it is written, if that survivor is estimated."""
    pairs = []
    for case, own in zip(cases, as_written, strict=True):
        survivors = study.survivors(case)
        best = survivors[0].estimate if survivors else None
        if best and own:
            pairs.append(candidate_pair(shape_label(case), own, best))
        elif best:
            pairs.append(EstimatePair(label=shape_label(case), base=None, new=best))
    return pairs


def no_gain_warnings(gains: Sequence[EstimatePair]) -> list[str]:
    """Return a warning for each shape on which the file as it is written is estimated faster than any survivor."""
    return [
        f"on {pair.label}, your file is estimated at {pair.base.ns / 1e3:.2f} µs, "
        f"which beats the best candidate at {pair.new.ns / 1e3:.2f} µs"
        for pair in gains
        if pair.base and pair.new and pair.verdict == "slower"
    ]


def _forget_other_models(candidate_runner: CandidateRunner, study: Study) -> None:
    """Drop the trials that another version of the model estimated, so that the search can try them again."""
    kept = [trial for trial in study.trials if not trial.estimate or trial.estimate.model == VERSION]
    if dropped := len(study.trials) - len(kept):
        candidate_runner.runner.progress.say(f"Dropping {dropped} trials that another version of the model estimated.")
        study.trials = kept


def _trial(case: Case, params: Params, result: Result) -> Trial:
    """Return the trial of a candidate that was compiled or emulated. It is pruned if a kernel spills.

    A kernel that needs too much LDS has failed already, because the compiler refuses it.
    """
    if unchecked := result.warnings_with("gfx950-not-checked"):
        raise NoVerdict(f"The candidates cannot be compiled for gfx950 here: {unchecked[0]}")
    trial = Trial.of(case, params, result)
    if result.status in ANSWERED:
        for launch in result.launches:
            used = launch.resources
            if used and (used.spills or used.scratch):
                spills = f"{used.vgpr_spills} VGPRs, {used.sgpr_spills} SGPRs, {used.scratch} bytes of scratch"
                return replace(trial, status="pruned", message=f"{launch.name} spills: {spills}")
    return replace(trial, estimate=result.estimate)


def write_survivors(
    tunable: Tunable, study: Study, cases: Sequence[Case], folder: Path, most: int | None
) -> list[Path]:
    """Write the survivors as submission files, or only the first `most` of those files. Return their paths.

    One run times every shape of a file, so file i holds each shape's i-th best survivor. A name ends in a digest of
    the content, because an imported report knows no more of its file than the name.
    """
    survivors_by_case = [(case, study.survivors(case)) for case in cases]
    file_count = max(len(survivors) for _, survivors in survivors_by_case)
    paths = []
    for index in range(min(file_count, most or file_count)):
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
