"""Turn what the emulator observed, and what a wrapper raised, into the findings of an audit."""

import traceback
from collections.abc import Iterator
from pathlib import Path

from harness.model.audit import AuditFinding, Kind
from harness.model.diagnostics import signature
from harness.model.launches import Launch
from harness.portable import aiter_files, observe
from harness.portable.observe import Observed, Unsupported

_MOST_CHARACTERS = 400
_KINDS: dict[str, Kind] = {
    "kernel-fault": "kernel-fault",
    "gfx950-rejects": "compile-error",
    "load-outside": "load-outside",
    "kernel-hazard": "hazard",
    "other-host-code": "host-code",
}


def observed_findings(seen: Observed, fault: observe.KernelFault | None) -> Iterator[AuditFinding]:
    """Yield the findings among the warnings of one call, and all that makes the call no check of aiter's own code."""
    for text, code in seen.coded_warnings.items():
        its_signature = seen.signatures.get(text) or signature(text)
        if code == "kernel-fault":
            detail = str(fault).removeprefix(text).strip() if fault else ""
            kind: Kind = "race" if text in seen.races else "kernel-fault"
            detail = ". ".join(filter(None, [*seen.suspects, detail[1:-1]]))
            yield AuditFinding(kind=kind, cause=text, signature=its_signature, detail=detail)
        elif code in _KINDS:
            yield AuditFinding(kind=_KINDS[code], cause=text, signature=its_signature)
    for feature in seen.unsupported:
        yield AuditFinding(kind="unchecked", cause=f"this cannot run here: {feature}")
    if seen.stand_in_gemm:
        cause = "aiter's kernel is not set up, so it did not run. Run `harness setup`"
        yield AuditFinding(kind="unchecked", cause=cause)


def spill_findings(launches: list[Launch]) -> Iterator[AuditFinding]:
    """Yield a finding for each kernel that spills to memory. A spill from one kind of register to another is none."""
    for launch in launches:
        if launch.resources and launch.resources.vgpr_spills and launch.resources.scratch:
            registers = launch.resources.vgpr_spills
            detail = f"{registers} of its VGPRs, into {launch.resources.scratch} bytes of scratch for each lane"
            cause = f"{launch.name} spills registers"
            yield AuditFinding(kind="spill", cause=cause, detail=detail, registers=registers)


def finding_of_error(error: Exception) -> AuditFinding:
    """Return the finding for an exception, with the checkout's innermost line."""
    if isinstance(error, Unsupported):
        return AuditFinding(kind="unchecked", cause=f"this cannot run here: {error}")
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return AuditFinding(kind="unchecked", cause="this machine has too little memory for the shape")
    root = aiter_files.root()
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(root)]
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}: " if frames else ""
    text = " ".join(str(error).split())[:_MOST_CHARACTERS]
    name = type(error).__name__
    cause = f"{place}{name}: {text}".removesuffix(": ")
    return AuditFinding(kind="error", cause=cause, signature=signature(name, text.partition(". ")[0]))
