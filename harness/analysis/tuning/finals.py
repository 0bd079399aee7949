"""Narrow the candidates down by successive halving, and hold finals between the best of them and the incumbent.

The incumbent is the choice of parameters that is in use, and the challengers are the candidates that may replace it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

from harness.analysis.stats.estimates import centre
from harness.model.records import Case
from harness.store.tuning import Params, Trial

FINALISTS = 3
KEEP_ONE_IN = 4
MAX_RATIO_TO_LEADER = 1.1  # Noise does not explain a time that is further behind the fastest one than this.
LOOKS = (3, 5, 8)  # the numbers of rounds after which the finals may end
RISK = 0.05  # the chance that a candidate no faster than the incumbent wins, over all finalists and looks
MIN_GAIN = 0.01  # A challenger must be faster by this share to win.


def promoted(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that go on to the next stage, the fastest first.

    They are the fastest quarter, or enough for the finals if that is more, without any that is far behind the leader.
    """
    timed = [(trial.mean, trial) for trial in trials if trial.status == "pass" and trial.mean]
    if not timed:
        return []
    timed.sort(key=lambda pair: pair[0])
    best_time, _ = timed[0]
    count = max(FINALISTS, len(timed) // KEEP_ONE_IN)
    return [trial for time, trial in timed[:count] if time <= MAX_RATIO_TO_LEADER * best_time]


@dataclass
class Contender:
    """A finalist, with the mean of each round."""

    trial: Trial
    rounds: list[float] = field(default_factory=list)

    @property
    def mean(self) -> float | None:
        """The geometric mean of the rounds. It is None if there are none, or if the contender has failed."""
        return geometric_mean(self.rounds) if self.rounds and self.trial.status == "pass" else None


@dataclass
class Final:
    """The finals of one case. Each round times all contenders in one new process, so rounds are compared in pairs."""

    case: Case
    incumbent: Contender
    challengers: list[Contender]

    @property
    def contenders(self) -> list[Contender]:
        """The incumbent and the challengers, without those that have failed."""
        return [contender for contender in (self.incumbent, *self.challengers) if contender.trial.status == "pass"]

    @property
    def winner(self) -> Contender | None:
        """The fastest challenger that surely beats the incumbent, or else the incumbent. None if all have failed."""
        eligible = [challenger for challenger in self.challengers if challenger.mean]
        if self.incumbent.mean:
            eligible = [challenger for challenger in eligible if self._beats_incumbent(challenger)]
            if not eligible:
                return self.incumbent
        return min(eligible, key=lambda challenger: challenger.mean or 0, default=None)

    @property
    def params(self) -> Params:
        """The winner's parameters, which are empty if there is no winner."""
        return self.winner.trial.params if self.winner else {}

    @property
    def settled(self) -> bool:
        """Whether no challenger is left that looks faster than the winner but has yet to prove it."""
        winner = self.winner
        if winner is None or not winner.mean:
            return True
        time_to_beat = winner.mean * (1 - MIN_GAIN)
        return not any(challenger.mean and challenger.mean < time_to_beat for challenger in self.challengers)

    def _beats_incumbent(self, challenger: Contender) -> bool:
        pairs = zip(challenger.rounds, self.incumbent.rounds, strict=True)
        log_ratio = centre([math.log(own_time / incumbent_time) for own_time, incumbent_time in pairs])
        _, high = log_ratio.bounds(RISK / len(self.challengers) / len(LOOKS))
        return high < 1 and math.exp(log_ratio.value) < 1 - MIN_GAIN
