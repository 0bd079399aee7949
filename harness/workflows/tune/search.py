"""Search a variant's space on a device: batches of candidates, successive halving, then finals."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from statistics import median

from harness.analysis.stats.score import ranked_time
from harness.analysis.tuning import finals
from harness.analysis.tuning.finals import Contender, Final
from harness.analysis.tuning.proposals import propose
from harness.errors import HarnessError, NoVerdict
from harness.model.records import Case, Result, shape_label
from harness.model.tasks import Check
from harness.store.tuning import Params, Study, Trial
from harness.workflows.tune.candidates import Candidate, CandidateRunner, Choice

FIRST_SAMPLES = 8
FINAL_SAMPLES = 20
LEAST_PER_SHAPE = 4
# Batches are small, since each learns from those before it. But with one candidate each, workers wait for the slowest.
PER_WORKER = 2


class Search:
    def __init__(
        self, track: CandidateRunner, study: Study, incumbents: Sequence[Choice], save: Callable[[], None], seed: int
    ) -> None:
        self._track, self._tunable = track, track.tunable
        self._study = study
        self._incumbents = incumbents
        self._cases = [case for case, _ in incumbents]
        self._save, self._seed = save, seed
        # Seconds, as last seen: for a candidate's check, for timing one apart from its samples, and for a sample.
        self._check_cost = self._entry_cost = self._sample_cost = 0.0
        self._start_cost = 0.0  # until the first result of the first workers

    def run(self, deadline: float) -> list[Final]:
        """The first batch and the first rounds of the finals are always made. The rest is fitted to the deadline."""
        written: list[Choice] = [(case, {}) for case, params in self._incumbents if params]
        starts = [choice for choice in (*self._incumbents, *written) if not self._trial(*choice)]
        each = max(LEAST_PER_SHAPE, PER_WORKER * self._track.width // len(self._cases))
        first = max(LEAST_PER_SHAPE - 1, each - 2)  # the incumbent and the probe take a place each
        self._check(starts + self._proposals(first, starts), math.inf, probing=self._cases)
        self._screen()
        while self._has_time(1, until := deadline - self._ending()) and (batch := self._proposals(each)):
            self._check(batch, until)
            self._screen()
        return self._decide(deadline)

    def _trial(self, case: Case, params: Params) -> Trial | None:
        return next((trial for trial in self._study.on(case) if trial.params == params), None)

    def _proposals(self, each: int, taken: Sequence[Choice] = ()) -> list[Choice]:
        """The best bet of every shape comes first, since a batch may be cut short."""
        space, study = self._tunable.space, self._study
        bets = [[(case, bet) for bet in propose(space, study.on(case), each, self._seed)] for case in self._cases]
        return [choice for row in itertools.zip_longest(*bets) for choice in row if choice and choice not in taken]

    def _timing(self, samples: int) -> float:
        return self._entry_cost + samples * self._sample_cost

    def _has_time(self, screened: int, until: float) -> bool:
        """For one more check, and then for the first samples of so many candidates."""
        return time.monotonic() + self._check_cost + screened * self._timing(FIRST_SAMPLES) < until

    def _ending(self) -> float:
        """The seconds that the halving and the first rounds of the finals need, with their new workers."""
        fields = [len(finals.promoted(self._study.on(case))) for case in self._cases]
        halving = sum(2 * field for field in fields if field > finals.FINALISTS) * self._timing(2 * FIRST_SAMPLES)
        entries = (2 + min(max(fields), finals.FINALISTS)) * len(fields)  # a round's first also runs alone
        starts = math.ceil(finals.LOOKS[0] / self._track.runner.together) * max(0, self._start_cost - self._check_cost)
        return halving + starts + finals.LOOKS[0] * entries * self._timing(FINAL_SAMPLES)

    def _check(self, batch: list[Choice], until: float, probing: Sequence[Case] = ()) -> None:
        """Compile and check side by side. A probe has nonsense for its parameters, so it must not pass."""
        tunable, began, started, costs = self._tunable, time.monotonic(), {}, []
        done = len([trial for case in self._cases for trial in self._study.on(case)])
        self._track.runner.progress.say(f"Trying {len(batch)} candidates, after {done}")

        def wanted(index: int) -> bool:
            started[index] = time.monotonic()
            return not index or self._has_time(index + 1, until)

        probes = [Candidate(case, tunable.with_table({tunable.key(case): ...})) for case in probing]
        candidates = [Candidate.of(tunable, *choice) for choice in batch]
        for index, result in self._track.side_by_side(Check(), candidates + probes, wanted):
            self._start_cost = self._start_cost or time.monotonic() - began
            if index >= len(batch) or batch[index] in self._incumbents:
                self._vet(result, probe=index >= len(batch))
            if index < len(batch):
                case, params = batch[index]
                costs.append(time.monotonic() - started[index])
                self._study.trials.append(Trial(case=case, params=params, status=result.status, message=result.message))
                self._save()
        self._check_cost = median(costs or [0])

    def _vet(self, result: Result, probe: bool) -> None:
        variant, shape = self._tunable.variant, shape_label(result.case)
        if probe and result.status == "pass":
            key = self._tunable.key(result.case)
            raise HarnessError(f"{variant.path} never reads TUNED[{key}] on {shape}, so its candidates are all alike.")
        if not probe and result.status in ("unsupported", "unverified"):
            raise NoVerdict(f"{variant.name} cannot be tuned here: {result.message}")
        if result.status == "pass" and result.fidelity == "emulated":
            raise NoVerdict(
                f"{variant.name} is emulated here, so its times say nothing. "
                "With --device cpu and no --cpu-times, its space is pruned for gfx950."
            )

    def _screen(self) -> None:
        trials = [trial for case in self._cases for trial in self._study.on(case)]
        self._sample([trial for trial in trials if trial.status == "pass" and not trial.samples], FIRST_SAMPLES)

    def _decide(self, deadline: float) -> list[Final]:
        """Leaders may fail only now, after shutting the others out. Where all have, the next best get their turn."""
        decided: dict[str, Final] = {}
        incumbents = self._incumbents
        while incumbents:
            held = self._finals(incumbents, self._halve(incumbents), deadline)
            decided |= {shape_label(final.case): final for final in held}
            vacant = [final for final in held if not any(each.mean for each in final.challengers)]
            again = [(final.case, final.incumbent.trial.params) for final in vacant if time.monotonic() < deadline]
            incumbents = [choice for choice in again if self._field(*choice)]
        return list(decided.values())

    def _field(self, case: Case, incumbent: Params) -> list[Trial]:
        return finals.promoted([trial for trial in self._study.on(case) if trial.params != incumbent])

    def _halve(self, incumbents: Sequence[Choice]) -> list[list[Trial]]:
        """Each shape's finalists. Every rung keeps a quarter, and doubles their samples."""
        fields = [self._field(*choice) for choice in incumbents]
        samples = FIRST_SAMPLES
        while too_many := [trial for field in fields if len(field) > finals.FINALISTS for trial in field]:
            self._sample(too_many, samples := 2 * samples)
            fields = [finals.promoted(field) for field in fields]
        return fields

    def _sample(self, trials: list[Trial], samples: int) -> None:
        candidates = [Candidate.of(self._tunable, trial.case, trial.params) for trial in trials]
        last, sampling, entries = time.monotonic(), [], []
        for index, result in self._track.time(candidates, samples):
            if mean := _mean(trial := trials[index], result):
                trial.mean = ((trial.mean or 0) * trial.samples + mean * samples) / (trial.samples + samples)
                trial.samples += samples
                sampling.append(result.rounds[0].seconds or 0)
                entries.append(time.monotonic() - last - sampling[-1])
            self._save()
            last = time.monotonic()
        if sampling:
            self._sample_cost, self._entry_cost = median(sampling) / samples, median(entries)

    def _check_in_full(self, all_finals: list[Final]) -> None:
        """Only one that passes all checks may win. Each worker checks one contender of every shape."""
        self._track.runner.progress.say("Checking the finalists in full")
        for contenders in itertools.zip_longest(*(final.contenders for final in all_finals)):
            self._track.check_in_full([contender.trial for contender in contenders if contender])
        self._save()

    def _finals(self, incumbents: Sequence[Choice], fields: list[list[Trial]], deadline: float) -> list[Final]:
        all_finals = [
            Final(case, Contender(incumbent), [Contender(trial) for trial in field])
            for (case, params), field in zip(incumbents, fields, strict=True)
            if (incumbent := self._trial(case, params))
        ]
        self._check_in_full(all_finals)
        undecided, rounds, round_cost = [final for final in all_finals if final.contenders], 0, 0.0
        for look in finals.LOOKS:
            if not undecided or (rounds and time.monotonic() + (look - rounds) * round_cost > deadline):
                break
            self._track.runner.progress.say(f"Finals against the incumbent: rounds {rounds + 1} to {look}")
            began, entered = time.monotonic(), [final.contenders for final in undecided]
            choices = [[(each.trial.case, each.trial.params) for each in field] for field in entered]
            timed = self._track.in_turn(choices, FINAL_SAMPLES, range(rounds, look))
            for contender, results in zip(itertools.chain(*entered), itertools.chain(*timed), strict=True):
                contender.rounds += filter(None, [_mean(contender.trial, result) for result in results])
            self._save()
            round_cost = (time.monotonic() - began) / (look - rounds)
            undecided, rounds = [final for final in undecided if not final.settled], look
        return all_finals


def _mean(trial: Trial, result: Result) -> float | None:
    """The result's time. A trial that has none now has failed for good."""
    if not (mean := ranked_time(result)):
        trial.status = "unsupported" if result.status == "pass" else result.status
        trial.message, trial.mean = result.message or "it is emulated here, so its time says nothing", None
    return mean
