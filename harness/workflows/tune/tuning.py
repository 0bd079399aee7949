"""`tune`: open a variant's study, search or prune on a runner, and keep what comes of it."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from harness.analysis.comparable import conditions
from harness.analysis.tuning.finals import Final
from harness.config.cases import select_cases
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
    shape_of,
)
from harness.model.rules import DEFAULT_RULES
from harness.model.targets import GFX950, MI355X
from harness.model.variant import Variant
from harness.running.executors import choose_executor
from harness.running.locks import locked
from harness.running.runner import JobRunner
from harness.store.files import write_whole
from harness.store.privacy import portable_path
from harness.store.tuning import Params, Study, Winner, read_kept, write_kept
from harness.workflows.keywords import Common, StrPath, Words, as_words, opened
from harness.workflows.session import Session
from harness.workflows.tune.candidates import CandidateRunner
from harness.workflows.tune.prune import check_best, file_stem, prune, unbeaten, write_survivors
from harness.workflows.tune.search import Search
from harness.workflows.tune.winners import all_winners, keep_winners, winners_of
from harness.workflows.verification import objections

if TYPE_CHECKING:
    from typing_extensions import Unpack

SAVE_EVERY = 1.0
# Without --timeout, a candidate that hangs may take this share of the budget, but no less than these seconds.
HANG_SHARE, HANG_SECONDS = 0.1, 30.0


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

    def __post_init__(self) -> None:
        seen: dict[Key, Case] = {}
        for case in self.cases:
            if (other := seen.setdefault(self.tunable.key(case), case)) is not case:
                raise HarnessError(
                    f"{self.tunable.variant.path}: TUNE_BY does not tell {shape_label(other)} from "
                    f"{shape_label(case)}. Add an argument to it, or choose one of the two with --shape."
                )


@dataclass
class TuneResult:
    """Every trial, and each shape's final."""

    study: Study
    path: Path  # of the study
    cases: list[Case]
    size: int  # of the space, for each shape
    finals: list[Final] = field(default_factory=list)  # none where the space was only pruned
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    rejected: list[Result] = field(default_factory=list)  # of pruning's best survivors, which were checked in full

    @property
    def exit_code(self) -> Exit:
        """A shape on which nothing passed has failed, unless a candidate there could only not be checked."""
        without_result = [case for case in self.cases if "pass" not in self._statuses(case)]
        without_result += [final.case for final in self.finals if not final.winner]
        if any("unverified" not in self._statuses(case) for case in without_result):
            return Exit.FAILED
        if any(row.status in FAILURES for row in self.rejected):
            return Exit.FAILED
        return Exit.NO_VERDICT if without_result or self.rejected else Exit.OK

    def _statuses(self, case: Case) -> set[str]:
        return {trial.status for trial in self.study.on(case)}


class RefusedByServer(HarnessError):
    exit_code = Exit.FAILED
    code = "server-refuses"


def tune(
    variant: StrPath,
    *,
    budget: float = 300,
    mode: TimedMode | None = None,
    shapes: Words = (),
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
    out: StrPath | None = None,
    verbose: bool = False,
    **common: Unpack[Common],
) -> TuneResult:
    """Search a variant's parameters for each shape, and keep the winners for this device model in tuned.json.

    Without a GPU, the candidates that gfx950's compiler takes without spilling are written as submission files,
    the best estimates first.
    """
    with opened(
        common, budget=budget, mode=mode, device=device, executor=executor, flush=flush, timeout=timeout
    ) as workspace:
        if resume and fresh:
            raise UsageError("--resume goes on from earlier trials, and --fresh forgets them. Choose one.")
        chosen, *others = select_variants(workspace, as_words(variant))
        if others:
            raise HarnessError(f"{variant} holds {len(others) + 1} variants. Tune one at a time.")
        cases = [
            case for case in select_cases(workspace, "benchmark", as_words(shapes))["benchmark"] if REPEAT not in case
        ]
        mode, file = mode or workspace.settings.protocol.mode, Path(out).absolute() if out else None
        asked = TuneRequest(
            require_tunable(chosen), cases, budget, mode, flush, timeout, cpu_times, fresh, resume, force, file, seed
        )
        all_winners(workspace)  # a damaged file is told before the search, not after it
        return choose_executor(workspace, executor or "local", device, verbose).map(
            [partial(tune_on, workspace.estimating(estimate), asked)]
        )[0]


def tune_on(workspace: Workspace, asked: TuneRequest, runner: JobRunner) -> TuneResult:
    """A work for an executor. Started again, it goes on from the study on disk."""
    began, timing = time.monotonic(), runner.on_gpu or asked.cpu_times
    _check_place(asked, runner, timing)
    _check_server_rules(asked.tunable.variant, workspace)
    usual = workspace.settings.timeouts.benchmark
    timeout = asked.timeout or min(usual, max(HANG_SECONDS, HANG_SHARE * asked.budget))
    session = Session(config=workspace, runner=runner, flush=asked.flush, timeout=timeout)
    session = session.using(asked.mode if timing else "inspect")
    track = CandidateRunner(session, asked.tunable)
    with _open_study(workspace, asked, runner, session.protocol) as tuned:
        tuned.warnings, saved = list(session.warnings), began

        def save() -> None:
            nonlocal saved
            if time.monotonic() > saved + SAVE_EVERY:
                write_kept(tuned.path, tuned.study)
                saved = time.monotonic()

        if timing:
            incumbents = [(case, _incumbent(workspace, asked.tunable, runner, case)) for case in asked.cases]
            tuned.finals = Search(track, tuned.study, incumbents, save, asked.seed).run(began + asked.budget)
            if track.obstacle:
                tuned.warnings.append(
                    f"the finals were timed in separate processes, which is noisier: {track.obstacle}"
                )
            _keep(workspace, asked, tuned)
        else:
            prune(track, tuned.study, asked.cases, asked.mode, began + asked.budget, save, asked.seed)
            tuned.rejected = check_best(track, tuned.study, asked.cases, asked.mode)
            for row in tuned.rejected:
                tuned.warnings.append(f"the best survivor on {shape_label(row.case)}: {row.status}: {row.message}")
            tuned.warnings += unbeaten(track, tuned.study, asked.cases, asked.mode)
            folder = asked.out or workspace.candidates
            tuned.files = write_survivors(asked.tunable, tuned.study, asked.cases, folder)
    tuned.seconds = time.monotonic() - began
    return tuned


def _check_server_rules(variant: Variant, workspace: Workspace) -> None:
    """What the server holds against a source would end every candidate, so it is told before the search."""
    found = objections(variant, workspace.spec)
    if refusals := [text for text, code in found.items() if SEVERITIES[code] == "failure"]:
        raise RefusedByServer(f"{variant.name} is not tuned: {refusals[0]}.")
    if doubts := [text for text, code in found.items() if SEVERITIES[code] == "unverified"]:
        raise NoVerdict(f"{variant.name} is unverified, and is not tuned: {doubts[0]}.")


def _check_place(asked: TuneRequest, runner: JobRunner, timing: bool) -> None:
    variant, out = asked.tunable.variant, asked.out
    if not timing and variant.target != GFX950:
        remedy = "or pass --cpu-times" if variant.target == ANY_TARGET else f"one that is {variant.target}"
        raise NoVerdict(f"Only a gfx950 variant can be pruned without a GPU. Tune {variant.name} on a GPU, {remedy}.")
    if out and timing and _borrowed(asked, runner.environment.model) and not asked.force:
        raise HarnessError(
            f"--out would write an MI355X submission from the times of {runner.environment.device}, which say little "
            "about an MI355X. Leave it out to keep the winners for this device only, or pass --force."
        )
    if out and out.exists() and (timing or not out.is_dir()):
        raise HarnessError(f"{out} exists, and is left alone. Give --out a {'new file' if timing else 'folder'}.")


def _borrowed(asked: TuneRequest, model: str) -> bool:
    return asked.tunable.variant.target == GFX950 and model != MI355X.model


@contextmanager
def _open_study(
    workspace: Workspace, asked: TuneRequest, runner: JobRunner, protocol: Protocol
) -> Iterator[TuneResult]:
    """Trials are taken over only where source, device model, libraries and protocol are the same."""
    variant, here = asked.tunable.variant, runner.environment
    new = Study(
        variant=variant.name,
        source_sha256=variant.sha256,
        problem=workspace.spec.name,
        environment=here,
        protocol=protocol,
    )
    problem, model, mode, _, flush, rules = conditions(new)  # shapes are tuned one by one, so no ranking matters
    judging = [protocol.rtol, protocol.atol, protocol.guards_off, protocol.problem_sha256]
    judging += [rules] * (rules != DEFAULT_RULES)  # earlier studies keep their names
    digest = hashlib.sha256(
        msgspec.json.encode([variant.sha256, problem, model, here.torch, here.triton, mode, flush, *judging])
    )
    path = workspace.results / "tuning" / f"{file_stem(variant.name)}-{digest.hexdigest()[:10]}.json"

    def refuse() -> None:
        raise HarnessError(f"Another harness is tuning {variant.name} into {path}. Wait for it.")

    with locked(f"study {path}", refuse):
        study = None if asked.fresh else read_kept(path, Study, "Pass --fresh to start again.")
        if study:
            runner.progress.say(f"Going on from {len(study.trials)} earlier trials. --fresh starts again.")
        elif asked.resume:
            raise HarnessError(f"Nothing to resume: {variant.name} as it is now was never tuned here this way.")
        study = study or new
        write_kept(path, study)
        try:
            yield TuneResult(study, path, asked.cases, asked.tunable.size)
        finally:
            write_kept(path, study)


def _incumbent(workspace: Workspace, tunable: Tunable, runner: JobRunner, case: Case) -> Params:
    """What `bench` would use."""
    kept = winners_of(workspace, tunable.variant, runner.environment.model, all_winners(workspace))
    own = [winner.params for winner in kept if shape_of(winner.case) == shape_of(case)]
    return next(filter(tunable.allows, own), {})


def _keep(workspace: Workspace, asked: TuneRequest, tuned: TuneResult) -> None:
    variant, model = asked.tunable.variant, tuned.study.environment.model
    winners = [
        Winner(
            problem=workspace.spec.name,
            path=portable_path(Path(variant.path), workspace.root),
            model=model,
            case=final.case,
            params=final.params,
            source_sha256=variant.sha256,
            timed_on=model,
            mean=round(final.winner.mean or 0, 1),
        )
        for final in tuned.finals
        if final.winner
    ]
    lent = [replace(winner, model=MI355X.model) for winner in winners if asked.force and _borrowed(asked, model)]
    keep_winners(workspace, winners + lent)
    if asked.out and len(winners) == len(asked.cases):
        kept = winners_of(workspace, variant, model, all_winners(workspace))
        chosen = [(winner.case, winner.params) for winner in kept if asked.tunable.allows(winner.params)]
        write_whole(asked.out, asked.tunable.source(chosen))
        tuned.files = [asked.out]
