"""The CSV file of known findings, which do not fail an audit."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from harness.config.delimited import decoded, find_table, whole_number
from harness.errors import HarnessError, suggest
from harness.model.audit import DOUBTS, KINDS, AuditFinding, Configuration
from harness.store.aiter_tables import as_csv
from harness.store.files import write_output

_NO_REASON = "known"
# Were one of these misspelt, its rows would accept more.
_REQUIRED = ("configuration", "kind", "k", "registers", "signature")
_COLUMNS = (*_REQUIRED, "reason")


@dataclass(frozen=True)
class Accepted:
    """A row of the file."""

    configuration: str  # a name, or a pattern with *
    kind: str
    k: int | None  # None for any
    registers: int | None  # the most that may be spilled; None for any number
    reason: str
    signature: str  # a finding's signature, or a pattern with *; empty for any
    other_cells: tuple[tuple[str, str], ...] = ()  # of the columns that the user has added, each with its name

    def covers(self, configuration: Configuration, finding: AuditFinding) -> bool:
        if finding.kind != self.kind or not fnmatchcase(configuration.name, self.configuration):
            return False
        if self.k is not None and self.k != finding.k:
            return False
        pattern = ".*".join(map(re.escape, self.signature.split("*")))
        if self.signature and not re.fullmatch(pattern, finding.signature):
            return False
        return self.registers is None or finding.registers <= self.registers


def read_accepted(path: Path) -> list[Accepted]:
    try:
        text = decoded(path.read_bytes())
    except OSError as error:
        raise HarnessError(f"{path}: cannot read the accepted findings: {error.strerror}.") from None
    if not text.strip():
        return []
    table = find_table(path, text, _REQUIRED)
    if not table:
        raise HarnessError(f"{path}:1: a file of accepted findings has the columns {','.join(_COLUMNS)}.")
    columns = [name.lower() if name.lower() in _COLUMNS else name for name in table.header]
    rows = []
    for number, cells in table.rows():
        try:
            if not cells[0].startswith("#"):
                rows.append(_parse(dict(zip(columns, cells, strict=True))))
        except ValueError as error:
            raise table.error(number, str(error).removesuffix(".")) from None
    return rows


def _parse(cells: dict[str, str]) -> Accepted:
    kind = cells["kind"].lower()
    if kind == "unchecked":
        raise ValueError("an `unchecked` finding cannot be accepted. Leave its configuration out with --skip")
    if kind not in KINDS:
        raise ValueError(f"'{kind}' is not a kind of finding. {suggest(kind, KINDS)}")
    signature = " ".join(cells["signature"].split())
    if kind == "host-code" and (not signature or "*" in signature):
        raise ValueError("a `host-code` row accepts one version of one file. Copy its whole signature from the audit")
    return Accepted(
        configuration=cells["configuration"],
        kind=kind,
        k=whole_number(cells["k"], "k") if cells["k"] else None,
        registers=whole_number(cells["registers"], "registers") if cells["registers"] else None,
        reason=cells.get("reason", ""),
        signature=signature,
        other_cells=tuple((name, cell) for name, cell in cells.items() if name and name not in _COLUMNS),
    )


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
                row = Accepted(configuration.name, finding.kind, finding.k, registers, _NO_REASON, finding.signature)
                rows.append(row)
    rows = list(dict.fromkeys(rows))
    other_columns = dict.fromkeys(name for row in rows for name, _ in row.other_cells)
    cells = [{name: getattr(row, name) for name in _COLUMNS} | dict(row.other_cells) for row in rows]
    write_output(path, as_csv([*_COLUMNS, *other_columns], cells))
    return rows
