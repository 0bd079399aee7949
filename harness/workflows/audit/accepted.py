"""The CSV file of known findings, which do not fail an audit."""

import csv
import io
from dataclasses import astuple, dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path

from harness.errors import HarnessError, suggest
from harness.model.audit import DOUBTS, KINDS, AuditFinding, Configuration
from harness.store.files import write_output

_NO_REASON = "known"


@dataclass(frozen=True)
class Accepted:
    """A row of the file."""

    configuration: str  # a name, or a pattern with *
    kind: str
    k: int | None  # None for any
    registers: int | None  # the most that may be spilled; None for any number
    reason: str

    def covers(self, configuration: Configuration, finding: AuditFinding) -> bool:
        if finding.kind != self.kind or not fnmatchcase(configuration.name, self.configuration):
            return False
        if self.k is not None and self.k != finding.k:
            return False
        return self.registers is None or finding.registers <= self.registers


_COLUMNS = [field.name for field in fields(Accepted)]


def read_accepted(path: Path) -> list[Accepted]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HarnessError(f"{path}: cannot read the accepted findings: {error.strerror}.") from None
    except UnicodeError:
        raise HarnessError(f"{path}: the accepted findings must be saved as UTF-8.") from None
    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise HarnessError(f"{path}:{reader.line_num}: {error}.") from None
    lines = [(number, cells) for number, cells in lines if any(cells) and not cells[0].startswith("#")]
    if lines and [cell.lower() for cell in lines[0][1]] != _COLUMNS:
        raise HarnessError(f"{path}:{lines[0][0]}: a file of accepted findings starts with {','.join(_COLUMNS)}.")
    return [_parse(cells, f"{path}:{number}") for number, cells in lines[1:]]


def _parse(cells: list[str], place: str) -> Accepted:
    if len(cells) > len(_COLUMNS):
        raise HarnessError(f"{place}: the row has more than {len(_COLUMNS)} cells. Quote a reason that has a comma.")
    configuration, kind, k, registers, reason = cells + [""] * (len(_COLUMNS) - len(cells))
    if kind == "unchecked":
        raise HarnessError(f"{place}: what was not checked cannot be accepted. Leave it out with --skip.")
    if kind not in KINDS:
        raise HarnessError(f"{place}: '{kind}' is no kind of finding. {suggest(kind, KINDS)}")
    if not all(cell.isdecimal() and len(cell) < 20 for cell in (k, registers) if cell):
        raise HarnessError(f"{place}: k and registers are whole numbers, or empty for any.")
    return Accepted(configuration, kind, int(k) if k else None, int(registers) if registers else None, reason)


def mark_accepted(configurations: list[Configuration], accepted: list[Accepted]) -> list[Accepted]:
    """Give each accepted finding its reason. Return the rows that are out of date, as their finding is gone."""
    used = set()
    for configuration in configurations:
        for finding in configuration.findings:
            for row in accepted:
                if row.covers(configuration, finding):
                    finding.accepted = row.reason or _NO_REASON
                    used.add(row)
    checked = {each.name for each in configurations if all(finding.kind not in DOUBTS for finding in each.findings)}
    return [row for row in accepted if row not in used and row.configuration in checked]


def write_accepted(path: Path, configurations: list[Configuration], earlier: list[Accepted]) -> list[Accepted]:
    """Write a file that accepts every fault that was found, and return its rows. Earlier rows stay unless outdated."""
    outdated = mark_accepted(configurations, earlier)
    rows = [row for row in earlier if row not in outdated]
    for configuration in configurations:
        for finding in configuration.findings:
            if finding.accepted is None and finding.kind not in DOUBTS:
                registers = finding.registers or None
                rows.append(Accepted(configuration.name, finding.kind, finding.k, registers, _NO_REASON))
    rows = list(dict.fromkeys(rows))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_COLUMNS, *map(astuple, rows)])
    write_output(path, text.getvalue().encode())
    return rows
