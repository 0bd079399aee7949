"""Without a GPU: drop the candidates that gfx950's compiler refuses or spills, and order the rest by estimate."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.analysis.tuning.proposals import propose
from harness.config.settings import TimedMode
from harness.config.tunable import Tunable
from harness.errors import NoVerdict
from harness.model.records import Case, Result, shape_label
from harness.model.tasks import Count, Inspect
from harness.store.files import write_whole
from harness.store.tuning import Params, Study, Trial
from harness.workflows.tune.candidates import Candidate, CandidateRunner

MAX_BATCH = 64


def prune(
    track: CandidateRunner,
    study: Study,
    cases: Sequence[Case],
    mode: TimedMode,
    deadline: float,
    save: Callable[[], None],
    seed: int,
) -> None:
    """Batches grow while the deadline allows. The first, with a candidate or so of each shape, is always made."""
    tunable, each = track.tunable, max(1, track.width // len(cases))
    while batch := [(case, params) for case in cases for params in propose(tunable.space, study.on(case), each, seed)]:
        began = time.monotonic()
        track.runner.progress.say(f"Compiling {len(batch)} candidates for gfx950, after {len(study.trials)}")
        for index, result in track.side_by_side(Inspect(), [Candidate.of(tunable, *choice) for choice in batch]):
            study.trials.append(_judged(*batch[index], result))
            save()
        if track.session.workspace.settings.estimates != "on_request":
            _estimate(track, [trial for trial in study.trials[-len(batch) :] if trial.status == "pass"], mode)
        now = time.monotonic()
        each = max(0, min(2 * each, MAX_BATCH, int(each * (deadline - now) / (now - began))))


def check_best(track: CandidateRunner, study: Study, cases: Sequence[Case], mode: TimedMode) -> list[Result]:
    """Check each shape's best survivor in full, and give the results that did not pass."""
    best = [survivors[0] for case in cases if (survivors := study.survivors(case))]
    results = CandidateRunner(track.session.using(mode), track.tunable).check_in_full(best) if best else []
    return [result for result in results if result.status != "pass"]


def unbeaten(track: CandidateRunner, study: Study, cases: Sequence[Case], mode: TimedMode) -> list[str]:
    """A warning for each shape on which the file as it is written has a better estimate than any survivor."""
    best = [(case, found[0].estimate.ns) for case in cases if (found := study.survivors(case)) and found[0].estimate]
    written = [Trial(case=case, params={}, status="pass") for case, _ in best]
    _estimate(track, written, mode)
    return [
        f"on {shape_label(case)} the file as it is written is estimated at {own.estimate.ns / 1e3:.2f} µs, and the "
        f"best survivor at {found / 1e3:.2f}"
        for (case, found), own in zip(best, written, strict=True)
        if own.estimate and own.estimate.ns < found
    ]


def _estimate(track: CandidateRunner, trials: list[Trial], mode: TimedMode) -> None:
    """Emulate each. One that is wrong fails, and one that the emulator cannot finish survives without an estimate."""
    candidates = [Candidate.of(track.tunable, trial.case, trial.params) for trial in trials]
    for index, result in CandidateRunner(track.session.using(mode), track.tunable).side_by_side(Count(), candidates):
        trial = trials[index]
        trial.estimate, trial.message = result.estimate, result.message
        if result.status in ("fail", "error", "unverified"):
            trial.status = result.status


def _judged(case: Case, params: Params, result: Result) -> Trial:
    """Too much LDS is among the compiler's errors."""
    if unchecked := result.warnings_with("gfx950-not-checked"):
        raise NoVerdict(f"Nothing can be pruned here: {unchecked[0]}")
    for launch in result.launches if result.status == "pass" else []:
        if (used := launch.resources) and (used.spills or used.scratch):
            spills = f"{used.vgpr_spills} VGPRs, {used.sgpr_spills} SGPRs, {used.scratch} bytes of scratch"
            return Trial(case=case, params=params, status="pruned", message=f"{launch.name} spills: {spills}")
    return Trial(case=case, params=params, status=result.status, message=result.message)


def write_survivors(tunable: Tunable, study: Study, cases: Sequence[Case], folder: Path) -> list[Path]:
    """The leaderboard times every shape of a submission, so file i holds each shape's i-th best survivor.

    A name ends in a digest of the content: an imported report knows no more of its file than the name.
    """
    survivors = [(case, [trial.params for trial in study.survivors(case)]) for case in cases]
    paths = []
    for index in range(max(len(found) for _, found in survivors)):
        source = tunable.source((case, found[index % len(found)]) for case, found in survivors if found)
        digest = hashlib.sha256(source).hexdigest()[:6]
        paths.append(folder / f"{file_stem(tunable.variant.name)}_{index + 1:03}_{digest}.py")
        if not paths[-1].exists():
            write_whole(paths[-1], source)
    return paths


def file_stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:80]
