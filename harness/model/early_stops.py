"""Find the rounds that ended after only a few samples, and say why. Everything follows from the stored samples."""

import math
from dataclasses import dataclass

from harness.model.records import Limits, Protocol, Result, Round
from harness.model.rules import RULES, Rules
from harness.model.statistics import summarise

FEW_SAMPLES = 10
_BY_THE_RULES = "because the timing error was small enough"
# A timer counts in ticks, so an error can lie exactly on its limit. The sampler's rounding then decides.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class EarlyStop:
    """The rounds of one result that stopped after the same number of samples, for the same reason."""

    rounds: list[int]  # counted from 1
    samples: int
    reason: str

    @property
    def allowed(self) -> bool:
        """Whether the samples were steady enough for the leaderboard to stop there too."""
        return self.reason == _BY_THE_RULES

    @property
    def text(self) -> str:
        *others, last = self.rounds
        which = f"rounds {', '.join(map(str, others))} and {last}" if others else f"round {last}"
        noun = "sample" if self.samples == 1 else "samples"
        return f"{which} stopped after {self.samples} {noun}, {self.reason}"


def early_stops(result: Result, protocol: Protocol) -> list[EarlyStop]:
    """Return the result's rounds that have fewer than FEW_SAMPLES samples.

    An emulated kernel is called once on purpose, and a gate sets the length of a shared round, so neither counts.
    """
    if result.fidelity == "emulated" or protocol.limits is None:
        return []
    groups: dict[tuple[int, str], list[int]] = {}
    for number, taken in enumerate(result.rounds, 1):
        if 0 < len(taken.samples) < FEW_SAMPLES and not taken.shared:
            reason = _reason(taken, protocol.limits, RULES[protocol.rules])
            groups.setdefault((len(taken.samples), reason), []).append(number)
    return [EarlyStop(rounds, samples, reason) for (samples, reason), rounds in groups.items()]


def warn_of_early_stops(result: Result, protocol: Protocol) -> None:
    """Replace the result's warnings of too few samples with those that hold for all of its rounds."""
    result.set_warnings({text: code for text, code in result.coded_warnings.items() if code != "few-samples"})
    for stop in early_stops(result, protocol):
        if not stop.allowed:
            result.warn(f"{stop.text}, so the timing error is only a rough figure", "few-samples")


def _reason(taken: Round, limits: Limits, rules: Rules) -> str:
    """Name the limit that ended a round."""
    stats = summarise(taken.samples)
    count = len(taken.samples)
    error = math.inf if stats.err is None else stats.err * (1 - _ROUNDING)
    if count >= rules.min_samples and error < rules.relative_error * stats.mean:
        return _BY_THE_RULES
    if count >= limits.max_samples:
        return "at the limit on the number of samples"
    if error < limits.relative_error * stats.mean:
        return "because the settings stop sampling earlier than the default"
    if sum(taken.samples) > limits.time_cap * 1e9:
        return f"at the cap of {limits.time_cap:g} s of measured time"
    if taken.seconds is not None and taken.seconds >= limits.wall_cap:
        return f"at the cap of {limits.wall_cap:g} s of wall-clock time"
    return "for a reason that the run does not record"
