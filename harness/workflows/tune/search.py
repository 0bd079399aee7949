"""Search a variant's space on a device: batches of candidates, successive halving, then finals."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from statistics import median

from harness.analysis.stats.score import ranked_time
from harness.analysis.tuning import finals
from harness.analysis.tuning.finals import Contender, Final
from harness.analysis.tuning.proposals import CANDIDATES_PER_WORKER, propose
from harness.errors import HarnessError, NoVerdict
from harness.model.records import Case, Result, shape_label
from harness.model.tasks import Check
from harness.report.wording import count
from harness.store.tuning import Study, Trial
from harness.workflows.tune.candidates import Candidate, CandidateRunner, Choice, best_of_each_first

SCREENING_SAMPLES = 8  # the first samples of every candidate that passes its check
FINAL_SAMPLES = 20  # of a contender, in each round of the finals
MIN_BATCH_PER_SHAPE = 4


class Search:
    """One search over the shapes of a variant, which adds its trials to a study.

    A shape's incumbent is the parameters that `bench` would use now. `save` is called whenever the study has changed.
    """

    def __init__(
        self,
        candidate_runner: CandidateRunner,
        study: Study,
        incumbents: Sequence[Choice],
        *,
        save: Callable[[], None],
        seed: int,
    ) -> None:
        self._candidate_runner = candidate_runner
        self._tunable = candidate_runner.tunable
        self._progress = candidate_runner.runner.progress
        self._study = study
        self._incumbents = incumbents
        self._cases = [case for case, _ in incumbents]
        self._save = save
        self._seed = seed
        # What each step took when it was last seen. The search is fitted to its deadline by these.
        self._check_seconds = 0.0  # to check a candidate
        self._overhead_seconds = 0.0  # to time a candidate, apart from its samples
        self._sample_seconds = 0.0  # to take one sample
        self._start_up_seconds = 0.0  # until the first result of the first workers

    def run(self, deadline: float) -> list[Final]:
        """Search, and return each shape's final.

        The first batch and the first rounds of the finals always run. The rest is fitted to the deadline.
        """
        fills_workers = CANDIDATES_PER_WORKER * self._candidate_runner.parallel_workers // len(self._cases)
        per_shape = max(MIN_BATCH_PER_SHAPE, fills_workers)
        self._check(self._first_batch(per_shape), until=math.inf, probed_cases=self._cases)
        self._screen()
        while True:
            until = deadline - self._seconds_to_decide()
            if not self._has_time_for_check(to_screen=1, until=until):
                break
            batch = self._proposals(per_shape)
            if not batch:
                break
            self._check(batch, until)
            self._screen()
        return self._decide(deadline)

    def _first_batch(self, per_shape: int) -> list[Choice]:
        """Return the incumbents and the file as it is written, unless they have been tried, and the first proposals."""
        as_written: list[Choice] = [(case, {}) for case, params in self._incumbents if params]
        untried = [choice for choice in (*self._incumbents, *as_written) if not self._find_trial(choice)]
        proposed = max(MIN_BATCH_PER_SHAPE - 1, per_shape - 2)  # the incumbent and the probe take a place each
        return untried + self._proposals(proposed, exclude=untried)

    def _proposals(self, per_shape: int, exclude: Sequence[Choice] = ()) -> list[Choice]:
        """Return new choices to try."""
        space = self._tunable.space
        proposed = [(case, propose(space, self._study.on(case), per_shape, self._seed)) for case in self._cases]
        return [choice for choice in best_of_each_first(proposed) if choice not in exclude]

    def _trials(self) -> list[Trial]:
        """Return the study's trials on the shapes that are being tuned."""
        return [trial for case in self._cases for trial in self._study.on(case)]

    def _find_trial(self, choice: Choice) -> Trial | None:
        case, params = choice
        for trial in self._study.on(case):
            if trial.params == params:
                return trial
        return None

    def _seconds_to_time(self, samples: int) -> float:
        """Return how long it should take to time one candidate with this many samples."""
        return self._overhead_seconds + samples * self._sample_seconds

    def _has_time_for_check(self, to_screen: int, until: float) -> bool:
        """Return whether one more check, and then the screening of `to_screen` candidates, would end in time."""
        screening = to_screen * self._seconds_to_time(SCREENING_SAMPLES)
        return time.monotonic() + self._check_seconds + screening < until

    def _seconds_to_decide(self) -> float:
        """Return how long the halving and the first rounds of the finals should take, with their new workers."""
        leader_counts = [len(finals.promoted(self._study.on(case))) for case in self._cases]
        to_halve = sum(count for count in leader_counts if count > finals.FINALISTS)
        # Each step costs about half as much as the one before, so all steps cost about twice the first.
        halving = 2 * to_halve * self._seconds_to_time(2 * SCREENING_SAMPLES)

        rounds = finals.LOOKS[0]
        worker_batches = math.ceil(rounds / self._candidate_runner.runner.together)
        start_up = worker_batches * max(0, self._start_up_seconds - self._check_seconds)

        # A round times the finalists and the incumbent, and its first contender also runs alone.
        timings_per_shape = min(max(leader_counts), finals.FINALISTS) + 2
        timings = rounds * timings_per_shape * len(self._cases)
        return halving + start_up + timings * self._seconds_to_time(FINAL_SAMPLES)

    def _check(self, batch: list[Choice], until: float, probed_cases: Sequence[Case] = ()) -> None:
        """Compile and check a batch side by side, and add its trials. Candidates that come too late are skipped.

        Each of `probed_cases` also gets a probe: a candidate with nonsense for its parameters, which must not pass.
        """
        began = time.monotonic()
        self._progress.say(f"Trying {count(len(batch), 'candidate')}, after {len(self._trials())}")
        started_at: dict[int, float] = {}

        def wanted(index: int) -> bool:
            started_at[index] = time.monotonic()
            return index == 0 or self._has_time_for_check(to_screen=index + 1, until=until)

        probes = [self._probe(case) for case in probed_cases]
        candidates = [Candidate.of(self._tunable, case, params) for case, params in batch]
        durations = []
        for index, result in self._candidate_runner.side_by_side(Check(), candidates + probes, wanted):
            if not self._start_up_seconds:
                self._start_up_seconds = time.monotonic() - began
            if index >= len(batch):
                self._require_probe_failed(result)
                continue
            if batch[index] in self._incumbents:
                self._require_timeable(result)
            case, params = batch[index]
            durations.append(time.monotonic() - started_at[index])
            self._study.trials.append(Trial.of(case, params, result))
            self._save()
        self._check_seconds = median(durations) if durations else 0.0

    def _probe(self, case: Case) -> Candidate:
        """Return a candidate whose entry in TUNED is `...`, on which any variant that reads the entry fails."""
        return Candidate(case, self._tunable.with_table({self._tunable.key(case): ...}))

    def _require_probe_failed(self, result: Result) -> None:
        if result.status == "pass":
            path = self._tunable.variant.path
            key = self._tunable.key(result.case)
            shape = shape_label(result.case)
            raise HarnessError(f"{path} never reads TUNED[{key}] on {shape}, so its candidates are all alike.")

    def _require_timeable(self, incumbent_result: Result) -> None:
        """Raise if an incumbent's check shows that the variant has no times that count on this device."""
        name = self._tunable.variant.name
        if incumbent_result.status in ("unsupported", "unverified"):
            raise NoVerdict(f"{name} cannot be tuned here: {incumbent_result.message}")
        if incumbent_result.status == "pass" and incumbent_result.fidelity == "emulated":
            raise NoVerdict(
                f"{name} is emulated here, so its times say nothing about a GPU. "
                "To tune it for gfx950 without timing it, pass --device cpu and leave out --cpu-times."
            )

    def _screen(self) -> None:
        """Take the first samples of each trial that has passed its check and has none yet."""
        untimed = [trial for trial in self._trials() if trial.status == "pass" and not trial.samples]
        self._add_samples(untimed, SCREENING_SAMPLES)

    def _add_samples(self, trials: list[Trial], samples: int) -> None:
        """Time each trial with this many more samples, and update its mean and the expected cost of timing."""
        candidates = [Candidate.of(self._tunable, trial.case, trial.params) for trial in trials]
        sampling_seconds = []
        overhead_seconds = []
        previous_ended = time.monotonic()
        for index, result in self._candidate_runner.time(candidates, samples):
            trial = trials[index]
            mean = ranked_time(result)
            if mean:
                total = (trial.mean or 0) * trial.samples + mean * samples
                trial.samples += samples
                trial.mean = total / trial.samples
                sampling = result.rounds[0].seconds or 0
                sampling_seconds.append(sampling)
                overhead_seconds.append(time.monotonic() - previous_ended - sampling)
            else:
                _disqualify(trial, result)
            self._save()
            previous_ended = time.monotonic()
        if sampling_seconds:
            self._sample_seconds = median(sampling_seconds) / samples
            self._overhead_seconds = median(overhead_seconds)

    def _decide(self, deadline: float) -> list[Final]:
        """Narrow each shape's leaders down, hold the finals, and return them.

        A leader may fail only now, after it has shut other trials out. If all the challengers of a shape have failed
        and time is left, the next best get a final of their own.
        """
        final_by_shape: dict[str, Final] = {}
        incumbents = self._incumbents
        while incumbents:
            finalists = self._halve(incumbents)
            to_repeat: list[Choice] = []
            for final in self._hold_finals(incumbents, finalists, deadline):
                final_by_shape[shape_label(final.case)] = final
                has_challenger = any(challenger.mean for challenger in final.challengers)
                if not has_challenger and time.monotonic() < deadline:
                    to_repeat.append((final.case, final.incumbent.trial.params))
            incumbents = [incumbent for incumbent in to_repeat if self._leaders(incumbent)]
        return list(final_by_shape.values())

    def _leaders(self, incumbent: Choice) -> list[Trial]:
        """Return the fastest trials on the incumbent's shape, without the incumbent."""
        case, params = incumbent
        return finals.promoted([trial for trial in self._study.on(case) if trial.params != params])

    def _halve(self, incumbents: Sequence[Choice]) -> list[list[Trial]]:
        """Return each shape's finalists. Every step doubles the samples of the leaders, and keeps a quarter of them."""
        leaders_by_shape = [self._leaders(incumbent) for incumbent in incumbents]
        samples = SCREENING_SAMPLES
        while True:
            to_sample = []
            for leaders in leaders_by_shape:
                if len(leaders) > finals.FINALISTS:
                    to_sample += leaders
            if not to_sample:
                return leaders_by_shape
            samples *= 2
            self._add_samples(to_sample, samples)
            leaders_by_shape = [finals.promoted(leaders) for leaders in leaders_by_shape]

    def _hold_finals(self, incumbents: Sequence[Choice], finalists: list[list[Trial]], deadline: float) -> list[Final]:
        """Check each shape's finalists and incumbent in full, time them against each other, and return the finals."""
        all_finals = []
        for incumbent, trials in zip(incumbents, finalists, strict=True):
            if own_trial := self._find_trial(incumbent):
                case, _ = incumbent
                all_finals.append(Final(case, Contender(own_trial), [Contender(trial) for trial in trials]))
        self._check_in_full(all_finals)
        self._time_until_settled(all_finals, deadline)
        return all_finals

    def _check_in_full(self, all_finals: list[Final]) -> None:
        """Put every contender through all the checks that a winner must pass. A worker checks one of every shape."""
        self._progress.say("Checking the finalists in full")
        for contenders in itertools.zip_longest(*(final.contenders for final in all_finals)):
            self._candidate_runner.check_in_full([contender.trial for contender in contenders if contender])
        self._save()

    def _time_until_settled(self, all_finals: list[Final], deadline: float) -> None:
        """Add rounds until every final is settled, or the next rounds would end after the deadline."""
        undecided = [final for final in all_finals if final.contenders]
        rounds_done = 0
        seconds_per_round = 0.0
        for rounds_wanted in finals.LOOKS:
            if not undecided:
                return
            rounds = range(rounds_done, rounds_wanted)
            if rounds_done and time.monotonic() + len(rounds) * seconds_per_round > deadline:
                return
            self._progress.say(
                f"Timing the finalists against the current parameters: rounds {rounds_done + 1} to {rounds_wanted}"
            )
            began = time.monotonic()
            self._time_rounds(undecided, rounds)
            seconds_per_round = (time.monotonic() - began) / len(rounds)
            undecided = [final for final in undecided if not final.settled]
            rounds_done = rounds_wanted

    def _time_rounds(self, undecided: list[Final], rounds: range) -> None:
        """Time these rounds of the finals, and add each round's mean to its contender."""
        contenders = []
        groups = []
        for final in undecided:
            contenders += final.contenders
            groups.append([(contender.trial.case, contender.trial.params) for contender in final.contenders])
        results_by_group = self._candidate_runner.time_in_turn(groups, FINAL_SAMPLES, rounds)
        for contender, results in zip(contenders, itertools.chain(*results_by_group), strict=True):
            for result in results:
                if mean := ranked_time(result):
                    contender.rounds.append(mean)
                else:
                    _disqualify(contender.trial, result)
        self._save()


def _disqualify(trial: Trial, result: Result) -> None:
    """Fail a trial for good, because this result of it has no time that counts."""
    trial.status = "unsupported" if result.status == "pass" else result.status
    trial.message = result.message or "it is emulated here, so its time says nothing about a GPU"
    trial.mean = None
