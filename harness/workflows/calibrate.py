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
from harness.workflows.forecast import make_room
from harness.workflows.session import Session


@dataclass(frozen=True)
class Calibrated:
    """What a calibration found."""

    environment: Environment
    agreement: Agreement
    left_out: list[Result]  # the cases that failed, were emulated or synchronised, and so gave no pair of times


def calibrate(
    session: Session, variants: list[Variant], cases: list[Case], modes: Sequence[TimedMode], samples: int
) -> Calibrated:
    """Time the variants under both flushes in each mode, store the verdict in the user's cache, and return it.

    The session must have been opened with `flush="fast"`.
    """
    runner = session.runner
    if not runner.on_gpu:
        raise NoVerdict("Calibration compares two ways of flushing a GPU's caches, and this device is a CPU.")
    if session.protocol.flush != "fast":
        raise NoVerdict(f"The last-level cache of {runner.environment.model} is unknown, so it has no fast flush.")
    make_room(session.workspace, runner, cases)
    jobs = []
    for mode in modes:
        in_mode = session.using(mode).with_samples(samples)
        jobs += [in_mode.job(CompareFlushes(), variant, "benchmark", cases) for variant in variants]
    pairs = []
    left_out = []
    for index, result in session.results(jobs):
        if result.rounds:
            pairs.append(flush_pair(jobs[index].protocol.mode, result))
        else:
            left_out.append(result)
    if not pairs:
        raise NoVerdict(f"No variant gave a time that can be ranked. See `harness bench {variants[0].name}`.")
    found = agreement(pairs)
    _remember(runner.environment.model, found, comparisons=len(pairs))
    return Calibrated(environment=session.environment, agreement=found, left_out=left_out)


def _remember(model: str, found: Agreement, comparisons: int) -> None:
    calibration = calibrations.Calibration(
        holds=found.holds,
        created=date.today().isoformat(),
        comparisons=comparisons,
        worst_score=round(found.worst_score, 4),
        worst_shape=round(found.worst_shape, 4),
    )
    calibrations.remember(model, calibration)
