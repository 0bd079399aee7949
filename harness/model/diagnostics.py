"""Stable codes for why a case did not pass, and for warnings. docs/reference/results.md says what each means.

Behaviour follows the code, never the text beside it. A code is added at will, and never renamed or given a new meaning.
"""

from typing import Literal

FailureCode = Literal[
    "wrong-output",
    "guard",
    "kernel-fault",
    "gfx950-rejects",
    "server-refuses",
    "import-failed",
    "exception",
    "crash",
    "timeout",
    "compile-timeout",
    "harness-fault",
    "wrong-target",
    "unsupported-feature",
    "shape-refused",
    "shape-unsupported",
    "problem-fault",
    "not-run",
]
WarningCode = Literal[
    "fallback",
    "gfx950-not-checked",
    "portability",
    "server-rule",
    "guard-off",
    "guard-relaxed",
    "other-seeds",
    "host-time-unknown",
    "weak-check",
    "load-outside",
    "kernel-hazard",
    "kernel-output",
    "few-samples",
    "bad-readings",
    "synchronises",
    "under-floor",
    "no-floors",
    "no-kernels",
    "flush-changed",
    "other-protocol",
    "throttled",
    "clock-changed",
    "shared-gpu",
    "not-monitored",
    "other-device",
    "odd-device",
    "other-versions",
    "stale-tuning",
    "timed-apart",
    "interrupted",
    "stand-in",
    "kernel-not-set-up",
    "stand-in-unestimated",
    "other-host-code",
    "chip-dependent",
    "partly-traced",
    "autotune-unchecked",
    "server-may-refuse",
    "check-too-weak",
    "change-not-run",
    "import-unchecked",
    "wrong-architecture",
]
Code = FailureCode | WarningCode | Literal["other"]
Warnings = dict[str, Code]  # each text with its code, in order
DETAILS = ("guard-relaxed", "chip-dependent")  # stored as warnings, and shown only on request

Severity = Literal["note", "unverified", "failure"]

# What a warning does to a case whose answer was right. A note changes nothing. The others take its pass away.
SEVERITIES: dict[str, Severity] = {
    "kernel-fault": "failure",  # the variant caught the fault, or native code launched the kernel
    "server-refuses": "failure",
    "wrong-architecture": "failure",
    "fallback": "unverified",
    "gfx950-rejects": "unverified",  # the variant caught the error, so another kernel gave the answer
    "gfx950-not-checked": "unverified",
    "kernel-hazard": "unverified",
    "partly-traced": "unverified",
    "autotune-unchecked": "unverified",
    "server-may-refuse": "unverified",
    "check-too-weak": "unverified",
    "change-not-run": "unverified",
    "other-host-code": "unverified",
    "import-unchecked": "unverified",
    "other-seeds": "unverified",
    "stand-in": "note",
    "kernel-not-set-up": "note",
    "stand-in-unestimated": "note",
    "portability": "note",
    "chip-dependent": "note",
    "server-rule": "note",
    "guard-off": "note",
    "guard-relaxed": "note",
    "host-time-unknown": "note",
    "weak-check": "note",
    "load-outside": "note",
    "kernel-output": "note",
    "few-samples": "note",
    "bad-readings": "note",
    "synchronises": "note",
    "under-floor": "note",
    "no-floors": "note",
    "no-kernels": "note",
    "flush-changed": "note",
    "other-protocol": "note",
    "throttled": "note",
    "clock-changed": "note",
    "shared-gpu": "note",
    "not-monitored": "note",
    "other-device": "note",
    "odd-device": "note",
    "other-versions": "note",
    "stale-tuning": "note",
    "timed-apart": "note",
    "interrupted": "note",
    "other": "note",
}


class Coded(BaseException):
    """An exception that ends a case. Its code is the class's, unless it is given one."""

    code: Code = "exception"

    def __init__(self, message: str, code: Code | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


def code_of(error: BaseException, default: Code) -> Code:
    """Return the code of the error, or of an error that led to it: a variant may catch ours and raise its own."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        if isinstance(link, Coded):
            return link.code
        seen.append(link)
        link = link.__cause__ or link.__context__
    return default


def signature(*parts: object) -> str:
    """Return what identifies a finding, however its message is worded. The parts are codes, names and numbers.

    Users keep signatures in their files of accepted findings, where `*` is a wildcard. So do not change the parts.
    """
    return " ".join(" ".join(map(str, parts)).replace("*", "x").split())


def names_import_error(text: str) -> bool:
    """Return whether a variant's exception or output tells of a failed import, also one that the variant caught."""
    return "ImportError" in text or "ModuleNotFoundError" in text
