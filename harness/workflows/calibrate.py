"""Take samples under both flushes in turn, and remember whether they agree on this device model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from harness.analysis.stats.calibration import Agreement, agreement, flush_pair
from harness.config.settings import TimedMode
from harness.errors import NoVerdict
from harness.model.records import Case, Environment, Result
from harness.model.tasks import CompareFlushes
from harness.model.variant import Variant
from harness.store import calibrations
from harness.workflows.session import Session


@dataclass(frozen=True)
class Calibrated:
    environment: Environment
    agreement: Agreement
    left_out: list[Result]  # failed, emulated or synchronising


def calibrate(
    session: Session, variants: list[Variant], cases: list[Case], modes: Sequence[TimedMode], samples: int
) -> Calibrated:
    """The session is one that was asked for the fast flush."""
    runner = session.runner
    if not runner.on_gpu:
        raise NoVerdict("Calibration compares two ways of flushing a GPU's caches, and this device is a CPU.")
    if session.protocol.flush != "fast":
        raise NoVerdict(f"The last-level cache of {runner.environment.model} is unknown, so it has no fast flush.")
    sessions = [session.using(mode).with_samples(samples) for mode in modes]
    jobs = [each.job(CompareFlushes(), variant, "benchmark", cases) for each in sessions for variant in variants]
    pairs, left_out = [], []
    for index, result in session.results(jobs):
        if result.rounds:
            pairs.append(flush_pair(jobs[index].protocol.mode, result))
        else:
            left_out.append(result)
    if not pairs:
        raise NoVerdict(f"No variant gave a time that can be ranked. See `harness bench {variants[0].name}`.")
    found = agreement(pairs)
    verdict = calibrations.Calibration(
        holds=found.holds,
        created=date.today().isoformat(),
        comparisons=len(pairs),
        worst_score=round(found.worst_score, 4),
        worst_shape=round(found.worst_shape, 4),
    )
    calibrations.remember(runner.environment.model, verdict)
    return Calibrated(runner.environment, found, left_out)
