"""What every form says of an audit, or of the judgement of two."""

import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from harness.analysis import audit as analysis
from harness.analysis.audit import AuditJudgement, Group, Slowdown
from harness.analysis.gate.judgement import SideSummary
from harness.errors import Exit
from harness.model.audit import DOUBTS, FAMILIES, AuditFinding, Configuration, ConfigurationStatus, Kind
from harness.model.records import Run
from harness.report import difference_text

EMULATED = "The kernels ran in an emulator of gfx950, and not on a chip."
_MOST_NAMES = 8
_VERDICTS = {Exit.OK: "Passed", Exit.FAILED: "Failed", Exit.NO_VERDICT: "No verdict"}
_STATUSES: dict[ConfigurationStatus, str] = {
    "fail": "with findings",
    "unchecked": "not checked",
    "accepted": "accepted",
    "pass": "clean",
}


@dataclass(frozen=True)
class Section:
    """The findings that have one cause."""

    kind: Kind
    title: str
    causes: list[str]
    example: str  # the first finding's shape and detail
    places: dict[str, list[str]]  # for each file, the lines and buckets
    command: str  # that reproduces the first finding

    @property
    def is_doubt(self) -> bool:
        return self.kind in DOUBTS


@dataclass(frozen=True)
class Table:
    columns: list[str]  # The first names the rows.
    rows: list[list[str]]
    words: int = 0  # how many of the last columns hold words and not figures


@dataclass(frozen=True)
class Summary:
    title: str
    facts: list[str]
    headline: str
    exit_code: Exit
    sections: list[Section]
    table: Table | None
    notes: list[str]
    accepted: list[Section] = field(default_factory=list)
    configurations: list[Configuration] = field(default_factory=list)  # Each is a test in JUnit.
    slowdowns: list[Slowdown] = field(default_factory=list)


def of_audit(run: Run) -> Summary:
    audit = run.audit
    assert audit
    configurations = audit.configurations
    scope = f"{len(configurations):,} of {audit.shipped:,} configurations"
    if audit.since:
        scope += f" (those that the changes since {audit.since[:10]} can affect)"
    scope += ", at their real sizes" if audit.full else ", cut down to a few tiles"
    statuses = Counter(configuration.status for configuration in configurations)
    counts = [f"{statuses[status]:,} {words}" for status, words in _STATUSES.items() if statuses[status]]
    code = analysis.exit_code(audit)
    return Summary(
        title=f"Audit of aiter {run.environment.aiter}",
        facts=[f"{scope}. Triton {run.environment.triton}."],
        headline=f"{_VERDICTS[code]}: {', '.join(counts) or 'the changes affect no configuration'}.",
        exit_code=code,
        sections=[_section(group) for group in analysis.groups(configurations, accepted=False)],
        accepted=[_section(group) for group in analysis.groups(configurations, accepted=True)],
        table=_statuses_by_family(configurations),
        notes=[*(f"Note: {warning}." for warning in run.warnings), EMULATED],
        configurations=configurations,
    )


def of_judgement(judgement: AuditJudgement) -> Summary:
    statuses = Counter(configuration.status for configuration in judgement.worse)
    verdicts = Counter(slowdown.estimates.verdict for slowdown in judgement.slowdowns)
    counted = {
        "with new findings": statuses["fail"],
        "estimated slower": verdicts["slower"],
        "perhaps slower": verdicts["undecided"],
        "not checked": statuses["unchecked"],
    }
    outcome = ", ".join(f"{count:,} {words}" for words, count in counted.items() if count)
    outcome = "; ".join(filter(None, [outcome, *judgement.obstacles])) or "no configuration is worse"
    named = {
        "Fixed": judgement.fixed,
        "Estimated faster": judgement.faster,
        "Only in NEW": judgement.added,
        "Removed in NEW": judgement.removed,
        "Not audited in NEW": judgement.not_audited,
        "Speed not compared": judgement.speed_unknown,
    }
    notes = [f"{title}: {_some(names)}." for title, names in named.items() if names]
    rows = [
        [slowdown.configuration.name, *difference_text.cells(slowdown.estimates)] for slowdown in judgement.slowdowns
    ]
    columns = ["configuration", *difference_text.columns("BASE", "NEW")]
    reasons = dict.fromkeys(slowdown.accepted for slowdown in judgement.slowdowns if slowdown.accepted)
    for reason in reasons:
        names = [slowdown.configuration.name for slowdown in judgement.slowdowns if slowdown.accepted == reason]
        notes.append(f"Accepted as slower ({reason}): {_some(names)}.")
    verdict = _VERDICTS[judgement.exit_code] if judgement.gating or judgement.obstacles else "Compared"
    return Summary(
        title="Changes between two audits",
        facts=[
            _side("BASE", judgement.base),
            _side("NEW", judgement.new),
            f"Configurations in both: {judgement.compared:,}.",
        ],
        headline=f"{verdict}: {outcome}.",
        exit_code=judgement.exit_code,
        sections=[_section(group) for group in analysis.groups(judgement.worse, accepted=False)],
        table=Table(columns, rows, words=1) if rows else None,
        notes=[*notes, *([difference_text.LEGEND] if rows else []), EMULATED],
        configurations=judgement.worse if judgement.gating else [],
        slowdowns=judgement.slowdowns,
    )


def command_of(configuration: Configuration) -> str:
    return shlex.join(["harness", *configuration.command])


def example_of(finding: AuditFinding) -> str:
    """Return the shape at which a finding shows, and its detail."""
    where = f"at {finding.shape}" if finding.shape else ""
    if finding.ran_as:
        where += f", run as {finding.ran_as}"
    return ": ".join(filter(None, [where, finding.detail]))


def _section(group: Group) -> Section:
    findings = defaultdict(list)
    for configuration, finding in group.members:
        findings[configuration.name].append(finding)
    places = defaultdict(list)
    for configuration in {each.name: each for each, _ in group.members}.values():
        places[configuration.file].append(_place(configuration, findings[configuration.name]))
    first, finding = group.members[0]
    kinds = f"{group.kind} and load-outside" if group.loads_outside else group.kind
    title = f"{kinds}: {len(findings):,} configuration{'s' if len(findings) > 1 else ''}"
    example = f"{first.name} {example_of(finding)}" if finding.shape or finding.detail else ""
    if finding.kind == "host-code":  # Its row in the file of accepted findings has to be written by hand.
        example = f"To accept this version of the file, give a `host-code` row the signature `{finding.signature}`."
    return Section(group.kind, title, [group.cause, *group.loads_outside], example, dict(places), command_of(first))


def _place(configuration: Configuration, findings: list[AuditFinding]) -> str:
    """Return a text such as `line 14 M_LEQ_16 (K=768, K=2304)`."""
    extras = []
    if len({shape.k for shape in configuration.shapes}) > 1 and findings[0].kind not in DOUBTS:
        extras = [f"K={finding.k}" for finding in findings if finding.k]
    if registers := max(finding.registers for finding in findings):
        extras.append(f"spills {registers}")
    label = configuration.bucket or configuration.name.partition("/")[2]
    return f"line {configuration.line} {label}" + (f" ({', '.join(extras)})" if extras else "")


def _statuses_by_family(configurations: list[Configuration]) -> Table | None:
    counts = Counter((configuration.family, configuration.status) for configuration in configurations)
    rows = []
    for family in FAMILIES:
        own = [counts[family, status] for status in _STATUSES]
        if any(own):
            rows.append([family, *(f"{count:,}" for count in own)])
    return Table(["family", *_STATUSES.values()], rows) if rows else None


def _side(role: str, side: SideSummary) -> str:
    return f"{role}: aiter {side.environment.aiter}, Triton {side.environment.triton}, run {side.run}."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
