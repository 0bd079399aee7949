"""`tune`: open a variant's study, search or prune its parameters on a runner, and store the outcome."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from harness.analysis.comparable import conditions
from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.tuning.finals import Final
from harness.config.cases import select_cases, shape_arguments
from harness.config.settings import FlushChoice, TimedMode
from harness.config.tunable import Key, Tunable, require_tunable
from harness.config.variants import select_variants
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, NoVerdict, UsageError
from harness.model.diagnostics import SEVERITIES
from harness.model.records import (
    ANY_TARGET,
    FAILURES,
    REPEAT,
    Case,
    ExecutorName,
    Protocol,
    Result,
    shape_label,
)
from harness.model.rules import DEFAULT_RULES
from harness.model.targets import GFX950, MI355X
from harness.model.variant import Variant
from harness.report.wording import listing
from harness.running.executors import choose_executor
from harness.running.locks import locked
from harness.running.runner import JobRunner
from harness.store.files import write_whole
from harness.store.tuning import ESTIMATED, Study, Winner, read_kept, write_kept
from harness.workflows.forecast import make_room
from harness.workflows.keywords import (
    CommonKeywords,
    RulesOption,
    StrPath,
    Tokens,
    Words,
    as_mode,
    as_shapes,
    as_words,
    opened,
)
from harness.workflows.recording import problem_argument
from harness.workflows.session import Session
from harness.workflows.tune.candidates import CandidateRunner
from harness.workflows.tune.keeping import estimated_winners, incumbent, timed_winners
from harness.workflows.tune.prune import (
    check_best,
    estimated_gains,
    file_stem,
    no_gain_warnings,
    prune,
    write_survivors,
)
from harness.workflows.tune.search import Search
from harness.workflows.verification import objections
from harness.workflows.winners import all_winners, keep_winners, winners_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

SAVE_INTERVAL_SECONDS = 1.0
# Without --timeout, a candidate that hangs may take this share of the budget, but no less than these seconds.
TIMEOUT_SHARE = 0.1
MIN_TIMEOUT_SECONDS = 30.0
STUDY_DIGEST_LENGTH = 10


@dataclass(frozen=True)
class TuneRequest:
    """What the command line asks for."""

    tunable: Tunable
    cases: list[Case]
    budget: float
    mode: TimedMode = "leaderboard"
    flush: FlushChoice | None = None
    timeout: float | None = None
    cpu_times: bool = False
    fresh: bool = False
    resume: bool = False
    force: bool = False
    out: Path | None = None
    seed: int = 0
    best: int | None = None
    bench_options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        seen: dict[Key, Case] = {}
        for case in self.cases:
            other = seen.setdefault(self.tunable.key(case), case)
            if other is not case:
                raise HarnessError(
                    f"{self.tunable.variant.path}: TUNE_BY does not tell {shape_label(other)} from "
                    f"{shape_label(case)}. Add an argument to it, or choose one of the two with --shape."
                )


@dataclass
class TuneResult:
    """The outcome of tuning: every trial, and each shape's final."""

    study: Study
    path: Path  # of the study
    cases: list[Case]
    size: int  # of the space, for each shape
    finals: list[Final] = field(default_factory=list)  # none where the space was only pruned
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    rejected: list[Result] = field(default_factory=list)  # of pruning's best survivors, which were checked in full
    gains: list[EstimatePair] = field(default_factory=list)  # of those survivors, over the file as it is written
    kept: list[Winner] = field(default_factory=list)  # what this search put into tuned.json
    bench_options: tuple[str, ...] = ()  # with which `harness bench` runs the same shapes under the same rules

    @property
    def exit_code(self) -> Exit:
        """The command's exit code. A shape on which nothing passed has failed, unless a candidate was unverified."""
        without_result = [case for case in self.cases if "pass" not in self._statuses(case)]
        without_result += [final.case for final in self.finals if not final.winner]
        if any("unverified" not in self._statuses(case) for case in without_result):
            return Exit.FAILED
        if any(row.status in FAILURES for row in self.rejected):
            return Exit.FAILED
        if without_result or self.rejected:
            return Exit.NO_VERDICT
        return Exit.OK

    def _statuses(self, case: Case) -> set[str]:
        return {trial.status for trial in self.study.on(case)}


class RefusedByServer(HarnessError):
    """The leaderboard's server would refuse the variant's source, whatever its parameters."""

    exit_code = Exit.FAILED
    code = "server-refuses"


def tune(
    variant: StrPath,
    *,
    budget: float = 300,
    mode: TimedMode | None = None,
    rules: RulesOption | None = None,
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
    device: str = "auto",
    executor: ExecutorName | None = None,
    flush: FlushChoice | None = None,
    timeout: float | None = None,
    cpu_times: bool = False,
    resume: bool = False,
    fresh: bool = False,
    seed: int = 0,
    force: bool = False,
    estimate: bool = False,
    best: int | None = None,
    out: StrPath | None = None,
    verbose: bool = False,
    **common: Unpack[CommonKeywords],
) -> TuneResult:
    """Search a variant's parameters for each shape, and keep the winners for this device model in tuned.json.

    Without a GPU, the search goes by MI355X estimates. Its candidates are also written as submission files, the best
    estimates first: all that survive, or as many as `best` says.
    """
    mode = as_mode(mode, rules)
    with opened(
        common, budget=budget, mode=mode, device=device, executor=executor, flush=flush, timeout=timeout, best=best
    ) as workspace:
        if resume and fresh:
            raise UsageError("--resume continues from earlier trials, and --fresh discards them. Choose one.")
        chosen, *others = select_variants(workspace, as_words(variant))
        if others:
            raise HarnessError(f"{variant} holds {len(others) + 1} variants. Tune one at a time.")
        asked = as_shapes(workspace, shapes, model, tp, tokens)
        selected = select_cases(workspace, "benchmark", asked)["benchmark"]
        request = TuneRequest(
            tunable=require_tunable(chosen),
            cases=[case for case in selected if REPEAT not in case],
            budget=budget,
            mode=mode or workspace.settings.protocol.mode,
            flush=flush,
            timeout=timeout,
            cpu_times=cpu_times,
            fresh=fresh,
            resume=resume,
            force=force,
            out=Path(out).absolute() if out else None,
            seed=seed,
            best=best,
            bench_options=(*_problem_options(workspace), *shape_arguments(asked), *_mode_options(mode)),
        )
        all_winners(workspace)  # raises on a damaged tuned.json now, and not after the search
        chosen_executor = choose_executor(workspace, executor or "local", device, verbose)
        (tuned,) = chosen_executor.map([partial(tune_on, workspace.estimating(estimate), request)])
        return tuned


def _problem_options(workspace: Workspace) -> list[str]:
    problem = problem_argument(workspace)
    return ["--problem", problem] if problem else []


def _mode_options(mode: TimedMode | None) -> list[str]:
    if mode is None:
        return []
    return ["--mode", mode] if mode == "benchmark" else ["--rules", mode]


def tune_on(workspace: Workspace, request: TuneRequest, runner: JobRunner) -> TuneResult:
    """Tune on this runner: search by times if it has times that count, and otherwise prune for gfx950.

    An executor calls this on the machine that has the device. If it is called again, it goes on from the study on disk.
    """
    began = time.monotonic()
    deadline = began + request.budget
    make_room(workspace, runner, request.cases)
    can_time = runner.on_gpu or request.cpu_times
    _check_target(request.tunable.variant, can_time)
    _check_out(request, runner, can_time)
    if can_time and request.best:
        raise UsageError(
            "--best applies only to a search by estimates, and this search would measure times. Leave it out."
        )
    _check_server_rules(request.tunable.variant, workspace)

    session = Session(config=workspace, runner=runner, flush=request.flush, timeout=_timeout(workspace, request))
    rules = session.using(request.mode).protocol.rules
    session = session.using(request.mode if can_time else "inspect")
    candidate_runner = CandidateRunner(session, request.tunable)
    # Estimates under other rules are other numbers, so they belong to another study.
    with _open_study(workspace, request, session, replace(session.protocol, rules=rules)) as tuned:
        tuned.warnings = list(session.warnings)
        tuned.bench_options = request.bench_options
        save = _periodic_saver(tuned, last_saved=began)
        if can_time:
            _search(workspace, request, candidate_runner, tuned, deadline=deadline, save=save)
        else:
            _prune(workspace, request, candidate_runner, tuned, deadline=deadline, save=save)
    tuned.seconds = time.monotonic() - began
    return tuned


def _timeout(workspace: Workspace, request: TuneRequest) -> float:
    """Return the time limit for one candidate."""
    if request.timeout:
        return request.timeout
    by_budget = max(MIN_TIMEOUT_SECONDS, TIMEOUT_SHARE * request.budget)
    return min(workspace.settings.timeouts.benchmark, by_budget)


def _periodic_saver(tuned: TuneResult, last_saved: float) -> Callable[[], None]:
    """Return a function that writes the study to disk, unless it did so a moment ago."""

    def save() -> None:
        nonlocal last_saved
        if time.monotonic() > last_saved + SAVE_INTERVAL_SECONDS:
            write_kept(tuned.path, tuned.study)
            last_saved = time.monotonic()

    return save


def _search(
    workspace: Workspace,
    request: TuneRequest,
    candidate_runner: CandidateRunner,
    tuned: TuneResult,
    *,
    deadline: float,
    save: Callable[[], None],
) -> None:
    """Search by times, put the finals into `tuned`, and store the winners."""
    model = candidate_runner.runner.environment.model
    incumbents = [(case, incumbent(workspace, request.tunable, model, case)) for case in request.cases]
    search = Search(candidate_runner, tuned.study, incumbents, save=save, seed=request.seed)
    tuned.finals = search.run(deadline)
    if obstacle := candidate_runner.sharing_obstacle:
        tuned.warnings.append(f"the finals were timed in separate processes, which is noisier: {obstacle}")
    _store_winners(workspace, request, tuned)


def _prune(
    workspace: Workspace,
    request: TuneRequest,
    candidate_runner: CandidateRunner,
    tuned: TuneResult,
    *,
    deadline: float,
    save: Callable[[], None],
) -> None:
    """Search by estimates, check the best survivors in full, keep those that win, and write the survivors as files."""
    study = tuned.study
    incumbents = [(case, incumbent(workspace, request.tunable, ESTIMATED, case)) for case in request.cases]
    as_written = prune(
        candidate_runner, study, incumbents, mode=request.mode, deadline=deadline, save=save, seed=request.seed
    )
    tuned.rejected = check_best(candidate_runner, study, request.cases, request.mode)
    for result in tuned.rejected:
        tuned.warnings.append(
            f"the best candidate on {shape_label(result.case)} was rejected by the full checks: {result.status}: "
            f"{result.message}"
        )
    tuned.gains = estimated_gains(study, request.cases, as_written)
    tuned.warnings += no_gain_warnings(tuned.gains)
    _mark_unsearched(request, tuned)
    _store_estimated_winners(workspace, request, tuned)
    folder = request.out or workspace.candidates
    tuned.files = write_survivors(request.tunable, study, request.cases, folder, most=request.best)


def _mark_unsearched(request: TuneRequest, tuned: TuneResult) -> None:
    """Warn of the shapes on which only the starting point was tried, and do not call those `same`."""
    unsearched = [shape_label(case) for case in request.cases if len(tuned.study.on(case)) < min(2, tuned.size)]
    if not unsearched:
        return
    tuned.warnings.append(
        f"nothing was searched on {listing(unsearched)}: the budget of {request.budget:g} s allowed no trial "
        "beyond the current parameters. Tune again with a larger --budget"
    )
    for pair in tuned.gains:
        if pair.label in unsearched and pair.verdict in ("same", "undecided"):
            pair.verdict = None
            pair.difference = None


def _check_target(variant: Variant, can_time: bool) -> None:
    """Raise if the variant can be neither timed nor pruned here."""
    if can_time or variant.target == GFX950:
        return
    remedy = "or pass --cpu-times" if variant.target == ANY_TARGET else f"one that is {variant.target}"
    raise NoVerdict(f"Only a gfx950 variant can be tuned without a GPU. Tune {variant.name} on a GPU, {remedy}.")


def _check_out(request: TuneRequest, runner: JobRunner, can_time: bool) -> None:
    """Raise if --out cannot be used. It names a new file after a search by times, and a folder after pruning."""
    out = request.out
    if not out:
        return
    if not can_time:
        if out.exists() and not out.is_dir():
            raise HarnessError(f"{out} exists, and is left alone. Give --out a folder.")
        return
    if _is_for_absent_mi355x(request, runner.environment.model) and not request.force:
        raise HarnessError(
            f"--out would write a file for an MI355X from times on {runner.environment.device}, which say little "
            "about an MI355X. Leave --out off to keep the winners for this device only, or pass --force."
        )
    if out.exists():
        raise HarnessError(f"{out} exists, and is left alone. Give --out a new file.")


def _check_server_rules(variant: Variant, workspace: Workspace) -> None:
    """Raise if the leaderboard's server objects to the source, because that would end every candidate."""
    found = objections(variant, workspace.spec)
    refusals = [text for text, code in found.items() if SEVERITIES[code] == "failure"]
    if refusals:
        raise RefusedByServer(f"{variant.name} is not tuned: {refusals[0]}.")
    doubts = [text for text, code in found.items() if SEVERITIES[code] == "unverified"]
    if doubts:
        raise NoVerdict(f"{variant.name} is unverified, and is not tuned: {doubts[0]}.")


def _is_for_absent_mi355x(request: TuneRequest, model: str) -> bool:
    """Return whether the variant is written for an MI355X, and `model` is another device."""
    return request.tunable.variant.target == GFX950 and model != MI355X.model


@contextmanager
def _open_study(
    workspace: Workspace, request: TuneRequest, session: Session, protocol: Protocol
) -> Iterator[TuneResult]:
    """Lock the variant's study, yield a result that holds it, and write the study to disk at the end."""
    variant = request.tunable.variant
    empty_study = Study(
        variant=variant.name,
        source_sha256=variant.sha256,
        problem=workspace.spec.name,
        environment=session.environment,
        protocol=protocol,
    )
    path = workspace.results / "tuning" / f"{file_stem(variant.name)}-{_study_digest(empty_study)}.json"

    def refuse() -> None:
        raise HarnessError(f"Another harness is tuning {variant.name} into {path}. Wait for it.")

    with locked(f"study {path}", refuse):
        study = None if request.fresh else read_kept(path, Study, "Pass --fresh to start again.")
        if study:
            session.runner.progress.say(f"Continuing from {len(study.trials)} earlier trials. --fresh starts again.")
        elif request.resume:
            raise HarnessError(
                "Nothing to resume: "
                f"there is no earlier search of {variant.name} with this source, device and settings."
            )
        else:
            study = empty_study
        write_kept(path, study)
        try:
            yield TuneResult(study=study, path=path, cases=request.cases, size=request.tunable.size)
        finally:
            write_kept(path, study)


def _study_digest(study: Study) -> str:
    """Return the digest in a study's file name. Changing what goes into it would orphan every stored study.

    By it, trials are taken over only where the source, device model, libraries and protocol are the same.
    """
    problem, model, mode, _ranking, flush, rules = conditions(study)  # shapes are tuned one by one, and not ranked
    identity = [
        study.source_sha256,
        problem,
        model,
        study.environment.torch,
        study.environment.triton,
        mode,
        flush,
        study.protocol.rtol,
        study.protocol.atol,
        study.protocol.guards_off,
        study.protocol.problem_sha256,
    ]
    if rules != DEFAULT_RULES:  # stored studies under the default rules have names without them
        identity.append(rules)
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:STUDY_DIGEST_LENGTH]


def _store_winners(workspace: Workspace, request: TuneRequest, tuned: TuneResult) -> None:
    """Keep the winners in tuned.json. If every shape has one, also write the variant with them to --out."""
    tunable = request.tunable
    variant = tunable.variant
    model = tuned.study.environment.model
    winners = timed_winners(workspace, variant, tuned.study, tuned.finals)
    tuned.kept = [winner for winner in winners if winner.params]
    for_mi355x = []
    if request.force and _is_for_absent_mi355x(request, model):
        for_mi355x = [replace(winner, model=MI355X.model) for winner in winners]
    keep_winners(workspace, winners + for_mi355x)

    if request.out and len(winners) == len(request.cases):
        kept = winners_of(workspace, variant, model, all_winners(workspace))
        choices = [(winner.case, winner.params) for winner in kept if tunable.allows(winner.params)]
        write_whole(request.out, tunable.source(choices))
        tuned.files = [request.out]


def _store_estimated_winners(workspace: Workspace, request: TuneRequest, tuned: TuneResult) -> None:
    """Keep each shape's best survivor in tuned.json, if it passed in full and beats the file as it is written."""
    rejected = [result.case for result in tuned.rejected]
    cases = [case for case in request.cases if case not in rejected]
    winners = estimated_winners(workspace, request.tunable.variant, tuned.study, cases, tuned.gains)
    keep_winners(workspace, winners)
    tuned.kept = [winner for winner in winners if winner.params]
