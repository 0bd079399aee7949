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
from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.gate.judgement import Judgement, judge
from harness.analysis.stats.noise import noise_for
from harness.config.cases import select_cases
from harness.config.labels import checked_label, checked_notes
from harness.config.settings import FlushChoice, TimedMode
from harness.config.variants import read_source, select_variants
from harness.errors import Exit, HarnessError, UsageError
from harness.model.records import EstimatedChange, Note, Run, Verdicts
from harness.model.variant import Variant
from harness.running.recorder import Recorder, destination
from harness.running.runner import open_runner
from harness.store.files import check_destination
from harness.workflows import winners
from harness.workflows.gate.decision_loop import GateOptions, decide, store_side
from harness.workflows.gate.measuring import BASE, SideRunner
from harness.workflows.gate.sides import Side
from harness.workflows.keywords import (
    CommonKeywords,
    RulesOption,
    StrPath,
    Tokens,
    Words,
    as_fraction,
    as_mode,
    as_path,
    as_shapes,
    as_words,
    opened,
)
from harness.workflows.recording import Recording, StoredRun, default_path
from harness.workflows.session import Session
from harness.workflows.watch.saves import NewModules, Saves
from harness.workflows.watch.snapshot import (
    LAST_GOOD,
    Snapshot,
    folder_for_copies,
    forget_bytecode,
    own_modules,
    ran_as_it_is,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

LOOKS = [1, 2, 4, 8]  # the pairs of rounds after which a save may have its verdict
STANDBY_WORKERS = 5  # for the three checks of a save, and for its first two pairs of rounds
THIS_SAVE = "this save"  # the label of the new side
_NS_PER_SECOND = 1e9


@dataclass(frozen=True)
class WatchUpdate:
    """The run that one save caused, and its verdict."""

    run: StoredRun
    last_good: StoredRun | None  # the newest earlier run in which every case passed
    judgement: Judgement | None  # against that version
    saved: list[Path]  # the files that caused this run; none for the first
    watched: list[Path]  # The variant's own file comes first.
    seconds: float


@dataclass(frozen=True)
class WatchRequest:
    """The variant to watch, and the options that apply to each of its runs."""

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
    rules: RulesOption | None = None,
    shapes: Words = (),
    model: StrPath | None = None,
    tp: int | None = None,
    tokens: Tokens | None = None,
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
    **common: Unpack[CommonKeywords],
) -> Generator[WatchUpdate, None, None]:
    """Check and time a variant now, and after each save of a file that it uses, against its last good version.

    It yields for ever. Its processes end when it is closed, as by `contextlib.closing`.
    """
    mode = as_mode(mode, rules)
    with ExitStack() as stack:
        with opened(
            common,
            mode=mode,
            device=device,
            jobs=jobs,
            flush=flush,
            timeout=timeout,
            rounds=rounds,
            secret_seed=secret_seed,
        ) as workspace:
            chosen, *others = select_variants(workspace, as_words(variant))
            if others:
                raise UsageError(f"{variant} holds {len(others) + 1} variants. Watch one at a time.")
            options = GateOptions(
                shapes=as_shapes(workspace, shapes, model, tp, tokens),
                threshold=as_fraction(threshold),
                mode=mode,
                flush=flush,
                device=device,
                cpu_times=cpu_times,
                estimate=estimate,
            )
            request = WatchRequest(
                variant=chosen,
                options=options,
                rounds=rounds,
                secret_seed=secret_seed,
                out=as_path(out),
                label=checked_label(label),
                notes=checked_notes(as_words(notes)),
            )
            select_cases(workspace, "benchmark", options.shapes)  # this reports a mistyped shape before torch is loaded
            if request.out:
                stack.enter_context(destination(request.out))
            check_destination(workspace.results / "run")
            runner = stack.enter_context(open_runner(device, verbose, jobs, hold=False))
        session = Session(config=workspace.estimating(estimate), runner=runner, mode=mode, flush=flush, timeout=timeout)
        copies = stack.enter_context(folder_for_copies(chosen))
        yield from Watch(session, request, copies).updates()


class _Superseded(Exception):
    """A file was saved after the run began, so the run has to start again."""


@dataclass(frozen=True)
class _GoodVersion:
    """A version in which every case passed."""

    snapshot: Snapshot
    run: StoredRun


class Watch:
    """Measures a variant after each save. The last good version runs from copies of its files, in `copies`."""

    def __init__(self, session: Session, request: WatchRequest, copies: Path) -> None:
        self._session = session
        self._request = request
        self._copies = copies
        self._workspace = session.workspace
        self._runner = session.runner
        self._takes_times = self._runner.on_gpu or request.options.cpu_times
        self._path = Path(request.variant.path)
        self._always_watched = [self._path, self._workspace.root / winners.FILE_NAME]
        self._watched = set(self._always_watched)
        self._saves = Saves(self._watched)
        self._snapshot = Snapshot(request.variant)  # the files of the run that is under way
        self._last_good: _GoodVersion | None = None
        self._runner.on_tick = self._raise_if_superseded

    def updates(self) -> Iterator[WatchUpdate]:
        """Yield an update for the files as they are now, and another after each save."""
        saved: list[Path] = []
        while True:
            progress = self._runner.progress
            self._saves = Saves(self._watched)
            new_modules = NewModules(self._path.parent)
            update = None
            try:
                self._take_snapshot()
            except HarnessError as error:
                progress.say(f"{error} Waiting for the next save.")
            else:
                try:
                    update = self._run(saved)
                except _Superseded:
                    saved = list(dict.fromkeys([*saved, *self._saves.settled()]))
                    progress.say("A file has changed, so the run starts again.")
                    continue
            with progress.paused():
                if update:
                    yield update
                # The file that would mend a failure may be a module that does not exist yet.
                failed = update is not None and update.run.exit_code != Exit.OK
                standby = self._runner.standby
                standby.begin(min(STANDBY_WORKERS, self._runner.together))
                saved = self._saves.wait(new_modules if failed else None, standby.tick)

    def _raise_if_superseded(self) -> None:
        """Raise _Superseded if the variant was saved, or another watched file has new content.

        A variant may write a file of its own at each import, so a save of the same content does not count.
        """
        for path in self._saves.saved():
            if path == self._path or not self._snapshot.is_unchanged(path):
                raise _Superseded
            self._saves.accept(path)
            if not self._snapshot.is_unchanged(path):  # it was saved again just now
                raise _Superseded

    def _take_snapshot(self) -> None:
        """Read the variant and the watched files for the next run. Raise if the variant or tuned.json is unreadable."""
        self._snapshot = Snapshot(replace(self._request.variant, source=read_source(self._path)))
        self._watch_too(self._snapshot.add(self._watched))
        winners.all_winners(self._workspace)  # a broken tuned.json raises here, where that does not end the watch
        forget_bytecode(self._watched)

    def _watch_too(self, files: list[Path]) -> None:
        self._watched.update(files)
        self._saves.add(files)

    def _run(self, saved: list[Path]) -> WatchUpdate:
        """Measure the current snapshot, judge it against the last good version, and store the run."""
        began_ns = time.time_ns()
        last_good = self._last_good
        sides = self._sides()
        with self._runner.holding():
            side_runner = self._measure(sides)
        run = side_runner.runs[-1]
        imported = self._watch_imported_files(side_runner.imported(len(sides) - 1), began_ns)
        self._raise_if_superseded()

        judgement = None
        if last_good:
            base_run: Run = last_good.run
            if self._takes_times:
                base_run = self._store_rerun(side_runner, sides[BASE], last_good.snapshot)
            judgement = self._judge(base_run, run)
            run.verdicts = _verdicts(last_good.run, judgement)
        stored = self._store(run)
        if stored.exit_code == Exit.OK:
            self._keep_as_last_good(stored, imported)
        present = [path for path, content in self._snapshot.files.items() if content is not None]
        return WatchUpdate(
            run=stored,
            last_good=last_good.run if last_good else None,
            judgement=judgement,
            saved=saved,
            watched=sorted(present, key=lambda path: (path != self._path, path)),
            seconds=(time.time_ns() - began_ns) / _NS_PER_SECOND,
        )

    def _sides(self) -> list[Side]:
        """Return the sides to measure: the last good version if it has to run again, and then this save."""
        workspace = self._workspace
        new = Side(
            label=THIS_SAVE, workspace=workspace, variants=[self._snapshot.variant], git=git.describe(workspace.root)
        )
        # Counts do not change from run to run. So if no times are taken, the last good version's stored run will do.
        if not self._last_good or not self._takes_times:
            return [new]
        base = self._last_good.snapshot.write_side(workspace, self._copies, self._last_good.run.git)
        return [base, new]

    def _measure(self, sides: list[Side]) -> SideRunner:
        """Check the sides, of which the last is this save, and take their rounds."""
        request = self._request
        name = request.variant.name
        paired = len(sides) > 1
        side_runner = SideRunner(self._session, sides, request.options.shapes, request.secret_seed, quick=True)
        looks = self._looks(paired)
        if paired:
            assert self._last_good
            side_runner.earlier_base = self._last_good.run
            side_runner.mark_as_pair(looks=len(looks))
        side_runner.check(pairs=looks[0])
        if self._takes_times and side_runner.timeable(name):
            if paired:
                thresholds = request.options.thresholds(self._workspace)
                decide(side_runner, {name}, thresholds, looks, budget=self._workspace.settings.gate.budget)
            else:
                side_runner.take_rounds([name], until=looks[0])
        side_runner.sample_the_rest()
        for run in side_runner.runs:
            run.complete = True
        return side_runner

    def _looks(self, paired: bool) -> list[int]:
        """Return the numbers of rounds after which the measuring may stop."""
        if self._request.rounds:
            return [self._request.rounds]
        if paired:
            return LOOKS
        return [self._session.protocol.rounds]

    def _watch_imported_files(self, files: set[Path], began_ns: int) -> set[Path]:
        """Add the user's files among `files` to the snapshot, watch them, and return them.

        Raise _Superseded if a file that is new to the snapshot may have changed since the workers read it.
        """
        imported = own_modules(files, homes=[self._workspace.root, self._path.parent], began_ns=began_ns)
        added = self._snapshot.add(imported)
        self._watch_too(added)
        if not all(ran_as_it_is(path, began_ns) for path in added):
            raise _Superseded
        return imported

    def _store_rerun(self, side_runner: SideRunner, side: Side, old: Snapshot) -> Run:
        """Store and return the new run of the last good version.

        It goes to `results/watch`, because it is not a new point in the variant's history. Its strays become the edited
        files that it reached past its copies. If there are any, there is no verdict.
        """
        run = side_runner.runs[BASE]
        edited = [path for path, content in old.files.items() if content != self._snapshot.files.get(path)]
        edited_names = {path.name for path in edited}
        imported_names = {path.name for path in side_runner.imported(BASE) if path in edited}
        for result in run.results:
            stray_names = {Path(stray).name for stray in result.strays}
            result.strays = sorted(imported_names | (stray_names & edited_names))
        store_side(side, run, self._workspace.results / "watch")
        return run

    def _judge(self, base_run: Run, run: Run) -> Judgement:
        """Judge this save's run against a run of the last good version."""
        thresholds = self._request.options.thresholds(self._workspace)
        policy = self._request.options.policy(self._workspace.settings.gate)
        judgement = judge(base_run, run, thresholds, noise_for(run), policy, labels=(LAST_GOOD, THIS_SAVE))
        strays = sorted({name for result in base_run.results for name in result.strays})
        if strays:
            judgement.obstacles = [
                f"the last good version also reads the edited {', '.join(strays)}. "
                "Build that path from `__file__`, so that each version reads its own copy"
            ]
        return judgement

    def _store(self, run: Run) -> StoredRun:
        """Give this save's run its command line, label and notes, and store it."""
        request = self._request
        options = request.options
        path = request.out or default_path(self._workspace, run)
        recording = Recording(run=run, variants=[self._snapshot.variant], cases={}, path=path, options=run.options)
        flags = {
            "mode": options.mode,
            "device": options.device,
            "flush": options.flush,
            "secret_seed": request.secret_seed,
        }
        recording.set_command("watch", self._workspace, options.shapes, flags)
        if options.cpu_times:
            run.command.append("--cpu-times")
        if options.estimate:
            run.command.append("--estimate")
        run.label = request.label
        run.notes = request.notes
        if request.out:  # `watch` holds that file for as long as it runs
            Recorder(run, path).save()
        else:
            with recording.claimed(self._workspace):
                Recorder(run, path).save()
        return StoredRun.of(run, path)

    def _keep_as_last_good(self, run: StoredRun, imported: set[Path]) -> None:
        """Make the current snapshot the last good version, and stop watching the files that it no longer uses."""
        self._snapshot.keep_only([*self._always_watched, *imported])
        self._last_good = _GoodVersion(self._snapshot, run)
        self._watched = set(self._snapshot.files)
        self._saves.keep_only(self._watched)


def _verdicts(last_good: Run, judgement: Judgement) -> Verdicts:
    """Return the summary of a judgement that is stored in the run."""
    if not judgement.variants:
        return Verdicts(base=last_good.id, outcome="incomparable", details=judgement.obstacles)
    [verdict] = judgement.variants
    changes = verdict.comparison.changes if verdict.comparison else []
    return Verdicts(
        base=last_good.id,
        outcome=verdict.outcome,
        shapes={change.label: change.verdict for change in changes},
        ratios={change.label: change.ratio for change in changes},
        details=[*verdict.details, *judgement.obstacles],
        estimated=verdict.estimated,
        estimates=_estimated_changes(verdict.estimates),
    )


def _estimated_changes(pairs: list[EstimatePair]) -> dict[str, EstimatedChange]:
    """Return the verdict of each shape that has one, and of the score, by label."""
    changes = {}
    for pair in pairs:
        if not pair.verdict:
            continue
        change = EstimatedChange(verdict=pair.verdict)
        if pair.difference:
            change = replace(change, ratio=pair.difference.ratio, low=pair.difference.low, high=pair.difference.high)
        changes[pair.label] = change
    return changes
