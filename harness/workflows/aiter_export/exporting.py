"""Export the winners of runs: settle what they are ranked by and which aiter they are for, then choose and write."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.comparable import obstacles
from harness.config.aiter import Checkout, find_checkout, how_to_get_checkout, package_in
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, NoVerdict, UsageError
from harness.model.aiter_tables import A4W4, is_assembly
from harness.model.records import TIMED_MODES, Run, Shape, shape_of
from harness.model.rules import SERVING
from harness.model.targets import MI355X, gpu_model
from harness.problem.spec import BUILT_IN
from harness.report.wording import count
from harness.store.tuning import Winner
from harness.workflows.aiter_export.checking import survey
from harness.workflows.aiter_export.contenders import find_contenders
from harness.workflows.aiter_export.files import Target, read_tables
from harness.workflows.aiter_export.folder import Record, RecordedEntry, earlier_files, write_folder
from harness.workflows.aiter_export.selection import ALREADY_THERE, MEASURED_ROW_STAYS, Selection, select
from harness.workflows.keywords import opened
from harness.workflows.session import Session
from harness.workflows.winners import FILE_NAME, all_winners, models_for


@dataclass(frozen=True)
class AiterExport:
    """What an export wrote, and what it left out."""

    record: Record
    selection: Selection
    folder: Path
    replaced: list[str]  # those of the files that the checkout has too
    warnings: list[str]
    package: Path | None = None  # the folder `aiter` of the checkout, if the user named one

    @property
    def has_ck_rows(self) -> bool:
        rows = [entry for entry in self.record.entries if entry.operator == A4W4]
        return any(not is_assembly(str(row.setting["kernelName"])) for row in rows)

    @property
    def exit_code(self) -> Exit:
        if self.selection.failed:
            return Exit.FAILED
        aiter_has_rows = any(each.reason in (ALREADY_THERE, MEASURED_ROW_STAYS) for each in self.selection.left_out)
        return Exit.OK if self.record.entries or aiter_has_rows else Exit.NO_VERDICT


def export_for_aiter(
    workspace: Workspace,
    runs: Sequence[Run],
    folder: Path,
    *,
    by_estimate: bool = False,
    aiter: Path | None = None,
    force: bool = False,
    timeout: float | None = None,
) -> AiterExport:
    """Write the tables with which aiter runs the best of its own kernels in these runs, and check them on the CPU.

    `aiter` is the checkout that they are for, if that is not the one of the settings.
    """
    _check_runs(runs, by_estimate)
    checkout = _checkout(workspace, aiter)
    earlier_files(folder)  # raises now, and not after the checks
    with (
        opened({"config": workspace, "progress": True}),
        Session(config=workspace, device="cpu", timeout=timeout) as cpu,
    ):
        checker = cpu.tuned_by(None).using("test").with_aiter(str(checkout.root))
        # A variant is called again with the aiter that it was written for.
        replayer = cpu.tuned_by(None) if cpu.environment.aiter else checker
        cpu.runner.progress.say("Calling the variants again, to record which of aiter's kernels they use")
        rankings, left_out = find_contenders(replayer.using("inspect"), runs, by_estimate)
        selection = Selection()
        if rankings:
            surveyed = survey(checker, [ranking[0].gemm for ranking in rankings])
            config_files = {(file.operator, file.n, file.k): file for file in surveyed.config_files}
            target = Target(read_tables(checkout), surveyed.kernel_ids, config_files)
            selection = select(checker, target, rankings, keep_measured=by_estimate and not force)
    selection.left_out = [*left_out, *selection.left_out]
    record = _record(runs, selection, checker.environment.aiter, by_estimate)
    if selection.files or earlier_files(folder):
        write_folder(folder, record, selection.files)
    replaced = [name for name in record.files if (checkout.root / name).exists()]
    package = checkout.package if aiter or workspace.settings.aiter_source else None
    return AiterExport(record, selection, folder, replaced, _warnings(runs, record), package)


def check_tuning_is_in(workspace: Workspace, run: Run) -> list[str]:
    """Raise if the run has been tuned since. Return a warning if it lacks variants or shapes that were tuned."""
    paths = {planned.name: planned.path for planned in run.plan.variants} if run.plan else {}
    results = {(paths.get(each.variant), shape_of(each.case)): each for each in run.results if each.set == "benchmark"}
    winners: dict[tuple[str, Shape], Winner] = {}
    for model in models_for(run.environment):
        of_model = [each for each in all_winners(workspace) if (each.problem, each.model) == (run.problem, model)]
        winners |= {(winner.path, shape_of(winner.case)): winner for winner in of_model}
    for place, winner in winners.items():
        if place in results and results[place].params != winner.params:
            raise HarnessError(
                f"{FILE_NAME} has parameters for {results[place].variant} that the latest run did not use. Run "
                f"`{shlex.join(['harness', *run.command])}` again, or name {run.id} to export it as it is."
            )
    if absent := len(winners.keys() - results.keys()):
        return [f"{FILE_NAME} has {count(absent, 'winner')} for variants or shapes that this run lacks"]
    return []


def _check_runs(runs: Sequence[Run], by_estimate: bool) -> None:
    """Raise unless the runs can be ranked together, by MI355X times or by estimates as asked."""
    for run in runs:
        if run.problem != BUILT_IN.name or run.protocol.problem_sha256:
            raise HarnessError(
                f"Run {run.id} is of a problem folder. aiter's tables can be written only for the built-in problem."
            )
        if run.protocol.mode not in TIMED_MODES:
            raise HarnessError(
                f"Run {run.id} is in {run.protocol.mode} mode, which ranks nothing. Use `harness bench`."
            )
        if found := obstacles(runs[0], run, names=(runs[0].id, run.id)):
            raise NoVerdict(f"These runs cannot be ranked together: {found[0]}.")
        has_estimates = any(result.estimate for result in run.results)
        if by_estimate and not has_estimates:
            raise NoVerdict(f"Run {run.id} has no estimates. Leave out --estimate, or give it to `harness bench` too.")
        if not by_estimate and gpu_model(run.environment.device) is not MI355X:
            remedy = "Pass --estimate" if has_estimates else "Give --estimate to `harness bench` and to this command"
            raise UsageError(
                f"Run {run.id} was not measured on an MI355X. {remedy} to let estimates choose the winners."
            )


def _checkout(workspace: Workspace, aiter: Path | None) -> Checkout:
    if aiter and not package_in(aiter):
        raise HarnessError(f"--aiter: {aiter} holds no aiter/ops/triton. Name a checkout of github.com/ROCm/aiter.")
    checkout = find_checkout(aiter or workspace.settings.aiter_source)
    if not checkout:
        raise NoVerdict(
            f"The tables are checked through aiter itself. Give --aiter a checkout, or {how_to_get_checkout()}."
        )
    return checkout


def _record(runs: Sequence[Run], selection: Selection, aiter: str | None, by_estimate: bool) -> Record:
    entries = [
        RecordedEntry(
            operator=entry.contender.gemm.operator,
            shape=entry.contender.gemm.shape.label,
            setting=entry.contender.gemm.setting,
            variant=entry.contender.result.variant,
            checked_m=entry.checked_m,
        )
        for entry in selection.entries
    ]
    return Record(
        aiter=aiter,
        runs=[run.id for run in runs],
        rules=runs[0].protocol.rules,
        estimated=by_estimate,
        files=sorted(selection.files),
        entries=entries,
    )


def _warnings(runs: Sequence[Run], record: Record) -> list[str]:
    warnings = [f"run {run.id} is incomplete" for run in runs if not run.complete]
    if record.rules != SERVING:
        warnings.append(
            "the winners were chosen for single calls with cold caches, and may differ in a server: use --rules serving"
        )
    for version in dict.fromkeys(run.environment.aiter for run in runs):
        if version and version != record.aiter:
            warnings.append(f"the winners were ranked with aiter {version}, and the files are for {record.aiter}")
    return warnings
