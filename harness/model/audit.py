"""An audit of the configurations that a checkout of aiter ships, as a run stores it. See docs/guides/aiter.md."""

from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from harness.model.launches import Estimate

PROBLEM = "aiter-audit"  # what a run that holds an audit has as its problem

Family = Literal["asm", "ck", "afp4wfp4", "afp4wfp4_preshuffle", "a16wfp4", "a16wfp4_preshuffle"]
FAMILIES: tuple[Family, ...] = get_args(Family)

# Worst first. A kind is added at will, and never renamed, since files of accepted findings name it.
Kind = Literal[
    "wrong-answer",
    "overflow",
    "race",
    "kernel-fault",
    "compile-error",
    "error",
    "load-outside",
    "hazard",
    "duplicate",
    "bad-entry",
    "never-chosen",
    "spill",
    "host-code",
    "unchecked",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
DOUBTS: tuple[Kind, ...] = ("host-code", "unchecked")  # These say what was not checked, and not what is wrong.

ConfigurationStatus = Literal["pass", "accepted", "fail", "unchecked"]


class Size(NamedTuple):
    """The shape of a GEMM. k counts elements."""

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class AuditFinding(Struct, kw_only=True, omit_defaults=True):
    """One thing that is wrong with a configuration, or that could not be checked."""

    kind: Kind
    cause: str  # equal for the findings that belong together
    # What identifies it among those of its kind, however the cause is worded. A spill has its registers instead.
    signature: str = ""
    detail: str = ""
    shape: Size | None = None  # the real shape at which it shows; None for a finding in the file itself
    ran_as: Size | None = None  # the shape that was run in its place, if it was cut down
    registers: int = 0  # that are spilled
    accepted: str | None = None  # the reason, if the file of accepted findings has it

    @property
    def k(self) -> int | None:
        """A default is tried at several K, and may have a finding at each."""
        return self.shape.k if self.shape else None


class Configuration(Struct, kw_only=True):
    """A row of a tuning table, a bucket of a Triton config file, or an assembly binary."""

    name: str
    family: Family
    file: str  # relative to the checkout
    line: int
    bucket: str | None = None
    command: list[str] = []  # the arguments of `harness` that audit it alone
    shapes: list[Size] = []  # the real shapes that were tried
    findings: list[AuditFinding] = []
    estimate: Estimate | None = None  # under the serving rules
    estimated_shape: Size | None = None

    @property
    def status(self) -> ConfigurationStatus:
        open_kinds = {finding.kind for finding in self.findings if finding.accepted is None}
        if open_kinds - set(DOUBTS):
            return "fail"
        if open_kinds:
            return "unchecked"
        return "accepted" if self.findings else "pass"

    def fits(self, pattern: str) -> bool:
        """Return whether a value of --only or --skip names it."""
        if pattern in FAMILIES:
            return self.family == pattern
        names = (self.name, self.file, PurePosixPath(self.file).name)
        return any(fnmatchcase(name, pattern) or name.startswith(f"{pattern}/") for name in names)

    def is_chosen(self, only: list[str], skip: list[str]) -> bool:
        return (not only or any(map(self.fits, only))) and not any(map(self.fits, skip))


class Audit(Struct, kw_only=True):
    """The configurations that were audited, and how they were chosen."""

    shipped: int  # how many configurations the checkout has
    full: bool = False  # whether the real sizes ran
    since: str | None = None  # the commit, if only what changed since then was audited
    only: list[str] = []
    skip: list[str] = []
    configurations: list[Configuration] = []
    left_out: list[str] | None = None  # the names of the checkout's other configurations, if they were recorded

    def lacks(self, name: str) -> bool:
        """Return whether the checkout is known not to have a configuration that was not audited."""
        if self.left_out is None:
            return self.shipped == len(self.configurations)
        return name not in self.left_out
