"""List a checkout's configurations, choose among them, run them, and store the run."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from harness.config.aiter import Checkout, find_checkout, package_in
from harness.config.workspace import Workspace
from harness.errors import HarnessError, NoVerdict, UsageError, suggest
from harness.git import revisions
from harness.model.audit import FAMILIES, PROBLEM, Audit, AuditFinding, Configuration, Family
from harness.model.messages import Refused
from harness.model.probes import Entry, Listed, Probed
from harness.model.records import Protocol, Run
from harness.model.rules import SERVING
from harness.model.tasks import ListConfigurations
from harness.running.interrupts import Interrupted
from harness.running.provenance import new_run
from harness.running.recorder import Recorder, destination
from harness.running.runner import open_runner
from harness.store.privacy import scrub
from harness.workflows.audit import accepted as accepted_file
from harness.workflows.audit.changes import affected
from harness.workflows.audit.cutting import plan_probes
from harness.workflows.audit.host_code import changed_host_code
from harness.workflows.audit.probing import add_finding, add_outcomes, run_probes
from harness.workflows.keywords import CommonKeywords, StrPath, Words, as_path, as_words, opened
from harness.workflows.measurer import Measurer
from harness.workflows.recording import StoredRun, default_path

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_OUTDATED_NAMED = 5


def audit(
    aiter: StrPath | None = None,
    *,
    since: str | None = None,
    only: Words = (),
    skip: Words = (),
    full: bool = False,
    accepted: StrPath | None = None,
    write_accepted: StrPath | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    verbose: bool = False,
    out: StrPath | None = None,
    **common: Unpack[CommonKeywords],
) -> StoredRun:
    """Check the configurations that a checkout of aiter ships for its dense MXFP4 GEMMs, and store the run.

    The findings are in the run's `audit`, and the verdict is its `exit_code`.
    """
    with opened(common, jobs=jobs, timeout=timeout) as workspace:
        checkout = _checkout(workspace, as_path(aiter))
        commit = None if since is None else _commit(since, checkout.root)
        known = _known_findings(as_path(accepted), as_path(write_accepted))
        with open_runner("cpu", verbose, jobs) as runner:
            measurer = Measurer(workspace, runner, mode="test", flush=None, timeout=timeout)
            measurer = measurer.with_aiter(str(checkout.root)).tuned_by(None)
            protocol = Protocol(mode="test", rules=SERVING, flush="none")
            run = new_run(PROBLEM, protocol, measurer.environment, checkout.root)
            path = as_path(out) or default_path(workspace, run)
            with destination(path):
                listed = _list(measurer, checkout)
                entries = _chosen(listed, as_words(only), as_words(skip))
                host_code = changed_host_code(checkout, commit) if commit else {}
                if commit:
                    changed = {id(entry) for entry in affected(listed, checkout.root, commit)}
                    entries = [each for each in entries if id(each) in changed or host_code[each.configuration.family]]
                configurations = [entry.configuration for entry in entries]
                run.audit = Audit(shipped=len(listed.entries), full=full, since=commit, configurations=configurations)
                run.audit.left_out = _names_left_out(listed, entries)
                run.audit.only = as_words(only)
                run.audit.skip = as_words(skip)
                _set_commands(run, checkout)
                interrupted = _check(measurer, run, entries, full)
                if commit:
                    _add_host_code(configurations, host_code, commit)
                if write_accepted is not None and run.complete:
                    known = accepted_file.write_accepted(Path(write_accepted), configurations, known)
                _note_outdated(run, accepted_file.mark_accepted(configurations, known))
                Recorder(run, path).save()
        return StoredRun.of(run, path, stopped_by=interrupted).unless_cut_short()


def _checkout(workspace: Workspace, given: Path | None) -> Checkout:
    """Return the checkout that was named, or else the current folder, `aiter_source`, or the one that is set up."""
    if given is not None and not package_in(given.expanduser()):
        raise HarnessError(f"{given} holds no aiter/ops/triton. Name a checkout of github.com/ROCm/aiter.")
    if given is None and package_in(Path.cwd()):
        given = Path.cwd()
    checkout = find_checkout(given.expanduser() if given else workspace.settings.aiter_source)
    if checkout is None:
        raise UsageError("Name a checkout of github.com/ROCm/aiter, or run the audit inside one.")
    return checkout


def _commit(revision: str, root: Path) -> str:
    if not (root / ".git").exists():
        raise HarnessError(f"--since needs a git clone, and {root} is not one.")
    return revisions.commit_of(revision, root)


def _known_findings(accepted: Path | None, to_write: Path | None) -> list[accepted_file.Accepted]:
    """Return the rows of the file to read, and those that the file to write has already."""
    known = accepted_file.read_accepted(accepted) if accepted else []
    if to_write and to_write.exists():
        known += accepted_file.read_accepted(to_write)
    return list(dict.fromkeys(known))


def _list(measurer: Measurer, checkout: Checkout) -> Listed:
    """Have a worker ask the checkout's loaders, and give each configuration a name of its own."""
    listed = None
    for _, outcome in measurer.runner.run([measurer.job(ListConfigurations(), None, "test", [])]):
        if isinstance(outcome, Refused):
            raise NoVerdict(f"The configurations of {checkout.root} could not be listed: {outcome.message}")
        if isinstance(outcome, Listed):
            listed = outcome
    if listed is None or not listed.entries:
        raise NoVerdict(f"The audit found no configuration of a dense MXFP4 GEMM in {checkout.root}.")
    uses = Counter[str]()
    for entry in listed.entries:
        own = entry.configuration
        uses[own.name] += 1
        if uses[own.name] > 1:
            own.name += f"#{uses[own.name]}"
        for finding in own.findings:
            finding.cause = scrub(finding.cause)
            finding.signature = scrub(finding.signature)
    return listed


def _names_left_out(listed: Listed, entries: list[Entry]) -> list[str]:
    audited = {entry.configuration.name for entry in entries}
    return [entry.configuration.name for entry in listed.entries if entry.configuration.name not in audited]


def _chosen(listed: Listed, only: list[str], skip: list[str]) -> list[Entry]:
    for pattern in [*only, *skip]:
        if pattern not in FAMILIES and not any(entry.configuration.fits(pattern) for entry in listed.entries):
            names = [entry.configuration.name for entry in listed.entries] if "/" in pattern else []
            advice = suggest(pattern, [*FAMILIES, *names])
            advice = advice if len(advice) < 200 else f"A name looks like {listed.entries[0].configuration.name}."
            raise UsageError(f"'{pattern}' matches no family, configuration or file of this checkout. {advice}")
    entries = [entry for entry in listed.entries if entry.configuration.is_chosen(only, skip)]
    if not entries:
        raise UsageError("--only and --skip leave no configuration to audit.")
    return entries


def _set_commands(run: Run, checkout: Checkout) -> None:
    """Store the commands that repeat the run and each configuration. They name the checkout from the current folder."""
    assert run.audit
    folder = os.path.relpath(checkout.root)
    if scrub(folder) != folder:  # It names the user, so the commands are for the checkout's own folder.
        folder = "."
    start = ["audit", folder, *(["--full"] if run.audit.full else [])]
    run.command = [*start, *(["--since", run.audit.since] if run.audit.since else [])]
    for option, patterns in (("--only", run.audit.only), ("--skip", run.audit.skip)):
        for pattern in patterns:
            run.command += [option, pattern]
    for configuration in run.audit.configurations:
        configuration.command = [*start, "--only", configuration.name]


def _check(measurer: Measurer, run: Run, entries: list[Entry], full: bool) -> Interrupted | None:
    """Run the entries, and return the signal if one stops that. What has not run by then is unchecked."""
    plan = plan_probes(entries, full)
    measurer.runner.progress.say(f"Configurations to audit: {len(entries):,}. Calls to emulate: {len(plan.probes):,}.")
    outcomes: dict[int, Probed] = {}
    interrupted = None
    try:
        run_probes(measurer, plan, outcomes)
        run.complete = True
    except Interrupted as signal:
        interrupted = signal
        measurer.runner.stop()
    add_outcomes(plan, outcomes)
    for outcome in outcomes.values():
        run.add_warnings({scrub(note): "stand-in" for note in outcome.notes})
    return interrupted


def _add_host_code(
    configurations: list[Configuration], host_code: dict[Family, list[AuditFinding]], commit: str
) -> None:
    """Give each configuration its family's findings of changed host code. Only `--since` repeats those."""
    for configuration in configurations:
        findings = host_code[configuration.family]
        for finding in findings:
            add_finding(configuration, finding)
        if findings:
            configuration.command += ["--since", commit]


def _note_outdated(run: Run, rows: list[accepted_file.Accepted]) -> None:
    if rows:
        named = ", ".join(f"{row.configuration} {row.kind}" for row in rows[:_MOST_OUTDATED_NAMED])
        more = f" and {len(rows) - _MOST_OUTDATED_NAMED} more" if len(rows) > _MOST_OUTDATED_NAMED else ""
        run.warn(f"these accepted rows match no finding, and --write-accepted removes them: {named}{more}", "other")
