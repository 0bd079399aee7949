"""The section "Environment": the machine, the protocol and the commit of a run."""

from harness.model.records import TIMED_MODES, Git, Protocol, Run
from harness.report import wording


def facts(run: Run) -> dict[str, str]:
    """Return each fact by its label. Facts that the run does not record are left out."""
    machine = run.environment
    protocol = run.protocol
    found = {
        "device": wording.device_label(machine),
        "memory": f"{machine.memory / 2**30:.0f} GiB" if machine.memory else None,
        "last-level cache": f"{machine.last_level_cache / 2**20:.0f} MiB" if machine.last_level_cache else None,
        "driver": machine.driver,
        machine.platform.runtime: machine.runtime,
        "Python": machine.python,
        "torch": machine.torch,
        "Triton": machine.triton,
        "aiter": machine.aiter,
        "protocol": wording.protocol_label(protocol),
        "stopping rule": _stopping_rule(protocol),
        "tolerance": None if protocol.rtol is None else f"rtol {protocol.rtol}, atol {protocol.atol}",
        "guards off": ", ".join(protocol.guards_off),
        "run": f"{run.id}, {run.origin}",
        "label": run.label,
        "notes": " ".join(note.text for note in run.notes),
        "created": run.created,
        "commit": _commit(run.git),
        "harness": run.harness,
    }
    return {label: value for label, value in found.items() if value}


def _stopping_rule(protocol: Protocol) -> str | None:
    limits = protocol.limits
    if not limits or protocol.mode not in TIMED_MODES:
        return None
    if limits.min_samples == limits.max_samples:
        return f"exactly {limits.max_samples} samples a round"
    samples = f"{limits.min_samples} to {limits.max_samples} samples"
    return f"{samples}, or a standard error under {100 * limits.relative_error:g}%"


def _commit(git: Git | None) -> str | None:
    if not git or not git.commit:
        return None
    text = f"{git.commit[:10]} {git.subject or ''}"
    if git.dirty:
        text += " (with uncommitted changes)"
    return text
