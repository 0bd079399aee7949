"""`watch`: measure a variant now and after each save, and store every run."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness import git
from harness.analysis.gate.judgement import Judgement, judge
from harness.analysis.stats.noise import noise_for
from harness.config.cases import select_cases
from harness.config.labels import checked_label, checked_notes
from harness.config.settings import FlushChoice, TimedMode
from harness.config.variants import read_source, select_variants
from harness.errors import Exit, HarnessError, UsageError
from harness.model.records import Note, Pairing, Run, Verdicts
from harness.model.variant import Variant
from harness.running.recorder import Recorder, destination
from harness.running.runner import open_runner
from harness.store.files import check_destination
from harness.workflows.gate.decision_loop import GateOptions, decide, keep
from harness.workflows.gate.measuring import SideRunner
from harness.workflows.gate.sides import Side
from harness.workflows.keywords import Common, StrPath, Words, as_path, as_share, as_words, opened
from harness.workflows.recording import Recording, StoredRun
from harness.workflows.session import Session
from harness.workflows.tune import winners
from harness.workflows.watch.saves import Saves, new_modules
from harness.workflows.watch.snapshot import Snapshot, folder_for_copies, forget_bytecode, own_modules, ran_as_it_is

if TYPE_CHECKING:
    from typing_extensions import Unpack

LIVE = "the last good version reaches the edited {} too. Give its path from `__file__`, so that it finds its own copy"
LOOKS = [1, 2, 4, 8]  # the pairs of rounds after which a save may have its verdict


@dataclass(frozen=True)
class WatchUpdate:
    """What one save gave."""

    run: StoredRun
    last_good: StoredRun | None  # the newest earlier run in which every case passed
    judgement: Judgement | None  # against that version
    saved: list[Path]  # the files that caused this run; none for the first
    watched: list[Path]
    seconds: float


@dataclass(frozen=True)
class WatchRequest:
    """What the command line asks for."""

    variant: Variant
    options: GateOptions
    rounds: int | None
    secret_seed: int | None
    out: Path | None
    label: str | None
    notes: list[Note]


def watch(
    variant: StrPath,
    *,
    mode: TimedMode | None = None,
    shapes: Words = (),
    device: str = "auto",
    jobs: int | None = None,
    flush: FlushChoice | None = None,
    timeout: float | None = None,
    rounds: int | None = None,
    secret_seed: int | None = None,
    out: StrPath | None = None,
    label: str | None = None,
    notes: Words = (),
    threshold: float | str | None = None,
    cpu_times: bool = False,
    estimate: bool = False,
    verbose: bool = False,
    **common: Unpack[Common],
) -> Generator[WatchUpdate, None, None]:
    """Check and time a variant now, and after each save of a file that it uses, against its last good version.

    It yields for ever. Its processes end when it is closed, as by `contextlib.closing`.
    """
    checked = {"mode": mode, "device": device, "jobs": jobs, "flush": flush, "timeout": timeout}
    with ExitStack() as stack:
        with opened(common, **checked, rounds=rounds, secret_seed=secret_seed) as workspace:
            chosen, *others = select_variants(workspace, as_words(variant))
            if others:
                raise UsageError(f"{variant} holds {len(others) + 1} variants. Watch one at a time.")
            options = GateOptions(
                (), as_words(shapes), as_share(threshold), mode, flush, device, cpu_times=cpu_times, estimate=estimate
            )
            names = checked_label(label), checked_notes(as_words(notes))
            asked = WatchRequest(chosen, options, rounds, secret_seed, as_path(out), *names)
            select_cases(workspace, "benchmark", options.shapes)  # a mistyped shape is told before torch is loaded
            if asked.out:
                stack.enter_context(destination(asked.out))
            check_destination(workspace.results / "run")
            runner = stack.enter_context(open_runner(device, verbose, jobs, hold=False))
        session = Session(config=workspace.estimating(estimate), runner=runner, mode=mode, flush=flush, timeout=timeout)
        yield from Watch(session, asked, stack.enter_context(folder_for_copies(chosen))).updates()


class _Replaced(Exception):
    """A file was saved after the run began."""


class Watch:
    def __init__(self, session: Session, asked: WatchRequest, copies: Path) -> None:
        self._session, self._asked, self._copies = session, asked, copies
        self._workspace, self._runner = session.workspace, session.runner
        self._timing = self._runner.on_gpu or asked.options.cpu_times
        self._path = Path(asked.variant.path)
        self._own = [self._path, self._workspace.root / winners.FILE_NAME]
        self._watched = set(self._own)
        self._saves = Saves(self._watched)
        self._snapshot = Snapshot(asked.variant)  # of the run under way
        self._good: tuple[Snapshot, StoredRun] | None = None
        self._runner.on_tick = self._give_way

    def updates(self) -> Iterator[WatchUpdate]:
        saved: list[Path] = []
        while True:
            self._saves, update, progress = Saves(self._watched), None, self._runner.progress
            appeared = new_modules(self._path.parent)
            try:
                snapshot = self._read()
            except HarnessError as error:
                progress.say(f"{error} Waiting for the next save.")
            else:
                try:
                    update = self._run(snapshot, saved)
                except _Replaced:
                    saved = list(dict.fromkeys([*saved, *self._saves.settled()]))
                    progress.say("A file has changed, so the run starts anew.")
                    continue
            with progress.paused():
                if update:
                    yield update
                # The file that would mend a failure may be a module that does not exist yet.
                saved = self._saves.wait(appeared if update and update.run.exit_code else set)

    def _give_way(self) -> None:
        """A variant may write a file of its own at each import, so only new content replaces its run."""
        for path in self._saves.saved():
            if path == self._path or not self._snapshot.holds(path):
                raise _Replaced
            self._saves.accept(path)
            if not self._snapshot.holds(path):  # saved just now
                raise _Replaced

    def _read(self) -> Snapshot:
        snapshot = self._snapshot = Snapshot(replace(self._asked.variant, source=read_source(self._path)))
        self._follow(snapshot.take(self._watched))
        winners.all_winners(self._workspace)
        forget_bytecode(self._watched)
        return snapshot

    def _follow(self, files: list[Path]) -> None:
        self._watched.update(files)
        self._saves.add(files)

    def _run(self, snapshot: Snapshot, saved: list[Path]) -> WatchUpdate:
        began, workspace, asked = time.time_ns(), self._workspace, self._asked
        sides = [Side("this save", workspace, [snapshot.variant], git.describe(workspace.root))]
        if self._good and self._timing:  # counts do not change from run to run, so without times its run will do
            sides.insert(0, self._good[0].side(workspace, self._copies, self._good[1].git))
        with self._runner.holding():
            measured = self._measure(sides)
        run = measured.runs[-1]
        imported = own_modules(measured.imported(len(sides) - 1), [workspace.root, self._path.parent], began)
        self._follow(found := snapshot.take(imported))
        if not all(ran_as_it_is(path, began) for path in found):
            raise _Replaced
        self._give_way()

        last_good, judgement = self._good and self._good[1], None
        if self._good:
            before = self._rerun(measured, sides[0], self._good[0], snapshot) if self._timing else self._good[1]
            thresholds, policy = asked.options.thresholds(workspace), asked.options.policy(workspace.settings.gate)
            judgement = judge(before, run, thresholds, noise_for(run), policy, ("the last good version", "this save"))
            if live := sorted({name for row in before.results for name in row.strays}):
                judgement.obstacles = [LIVE.format(", ".join(live))]
            run.verdicts = _verdicts(self._good[1], judgement)
        stored = self._store(run, snapshot.variant)
        if stored.exit_code == Exit.OK:
            snapshot.keep_only([*self._own, *imported])
            self._good, self._watched = (snapshot, stored), set(snapshot.files)
            self._saves.keep_only(self._watched)
        watched = sorted(path for path, content in snapshot.files.items() if content is not None)
        return WatchUpdate(stored, last_good, judgement, saved, watched, (time.time_ns() - began) / 1e9)

    def _measure(self, sides: list[Side]) -> SideRunner:
        """Check the sides, of which the last is the new one, and take their rounds."""
        asked = self._asked
        measured = SideRunner(self._session, sides, asked.options.shapes, asked.secret_seed, quick=True)
        name, alone = asked.variant.name, len(sides) == 1
        looks = [asked.rounds or self._session.protocol.rounds] if asked.rounds or alone else LOOKS
        if not alone:
            measured.earlier = self._good and self._good[1]
            before, after = measured.runs
            before.pairing = Pairing(side="base", partner=after.id, looks=len(looks))
            after.pairing = Pairing(side="new", partner=before.id, looks=len(looks))
        measured.check(pairs=looks[0])
        if self._timing and measured.timeable(name) and alone:
            measured.take_rounds([name], looks[0])
        elif self._timing and measured.timeable(name):
            decide(
                measured, {name}, asked.options.thresholds(self._workspace), looks, self._workspace.settings.gate.budget
            )
        measured.sample_the_rest()
        for run in measured.runs:
            run.complete = True
        return measured

    def _rerun(self, measured: SideRunner, side: Side, old: Snapshot, new: Snapshot) -> Run:
        """The last good version's side, which is stored apart: it is no new point of the variant's history."""
        before = measured.runs[0]
        edited = [path for path in old.files if old.files[path] != new.files.get(path)]
        edited_names = {path.name for path in edited}
        reached = {path.name for path in measured.imported(0) if path in edited}
        for result in before.results:  # it got past its copies to a file that has changed, so there is no verdict
            strays = {Path(name).name for name in result.strays}
            result.strays = sorted(reached | (strays & edited_names))
        keep(side, before, self._workspace.results / "watch")
        return before

    def _store(self, run: Run, variant: Variant) -> StoredRun:
        asked, options = self._asked, self._asked.options
        recording = Recording(run, [variant], {}, asked.out or self._workspace.results / f"{run.id}.json", run.options)
        flags = {"mode": options.mode, "device": options.device, "flush": options.flush}
        recording.note_command("watch", self._workspace, options.shapes, **flags, secret_seed=asked.secret_seed)
        run.command += ["--cpu-times"] * options.cpu_times + ["--estimate"] * options.estimate
        run.label, run.notes = asked.label, asked.notes
        with ExitStack() if asked.out else recording.claimed(self._workspace):
            Recorder(run, recording.path).save()
        return StoredRun.of(run, recording.path)


def _verdicts(last_good: Run, judgement: Judgement) -> Verdicts:
    if not judgement.variants:
        return Verdicts(base=last_good.id, outcome="incomparable", details=judgement.obstacles)
    (verdict,) = judgement.variants
    changes = verdict.comparison.changes if verdict.comparison else []
    return Verdicts(
        base=last_good.id,
        outcome=verdict.outcome,
        shapes={change.label: change.verdict for change in changes},
        ratios={change.label: change.ratio for change in changes},
        details=[*verdict.details, *judgement.obstacles],
    )
