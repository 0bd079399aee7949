"""List the rows of gemm_a4w4's tuning tables, with the M that lead to each, and the assembly binaries themselves."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.config.aiter_configs import BINARY_TABLE, tuning_tables
from harness.errors import suggest
from harness.model.aiter_tables import is_assembly
from harness.model.audit import AuditFinding, Configuration, Family, Kind, Size
from harness.model.probes import LARGEST_M, Entry, Trial
from harness.model.targets import MI355X
from harness.portable import aiter_files
from harness.portable.aiter import asm_kernels, ck_build
from harness.portable.aiter.tuning_table import is_asm
from harness.problem.mxfp4.formats import BLOCK
from harness.worker.audit.calls import CALLS, chosen_settings
from harness.worker.audit.outcomes import finding_of_error

Row = dict[str, str]

_PADDINGS = (16, 32, 64, 128)  # The lookup rounds M up to a multiple of one of these, or to a power of two.
_MOST_LOG2_SPLITS = 10
_BINARY_KS = (512, 2304)
_SPLIT_BINARY_K = 2048


def list_rows() -> list[Entry]:
    """Return an entry for each row of the tables."""
    root = aiter_files.root()
    rows = []
    for path in tuning_tables(root):
        rows += [(_entry_of(row, path.relative_to(root).as_posix(), line), row) for line, row in _read(path)]
    if not rows:
        return []
    refusal = load_table()
    _find_duplicates(rows, refusal)
    by_layer = defaultdict(list)
    for _, row in rows:
        by_layer[_layer(row)].append(row)
    for entry, row in rows:
        try:
            if not entry.configuration.findings:
                _find_shapes(entry, row, by_layer[_layer(row)])
        except Exception as error:
            entry.trials = []
            entry.timed = None
            entry.configuration.findings.append(finding_of_error(error))
    return [entry for entry, _ in rows]


def load_table() -> str:
    """Have the checkout merge its tables, and return its error if it refuses.

    aiter refuses a repeated shape once, and takes it out of this worker's copy. The other rows can then be audited.
    """
    try:
        chosen_settings(CALLS["asm"], Size(1, BLOCK, BLOCK))
    except Exception as error:
        return f"{type(error).__name__}: {str(error).partition('. ')[0]}"
    return ""


def _read(path: Path) -> Iterator[tuple[int, Row]]:
    """Yield each row with its line. Only the checkout's loader decides what a row means."""
    reader = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace")), restval="")
    for row in reader:
        if any(str(cell).strip() for cell in row.values()):
            yield reader.line_num, row


def _entry_of(row: Row, file: str, line: int) -> Entry:
    family: Family = "asm" if is_assembly(row.get("kernelName", "")) else "ck"
    shape = "x".join(row.get(column, "").strip() for column in "MNK")
    entry = Entry(configuration=Configuration(name=f"a4w4/{shape}", family=family, file=file, line=line))
    numbers = [_whole_number(row.get(column, "")) for column in ("M", "N", "K", "splitK")]
    if min(numbers[:3]) < 1 or numbers[2] % BLOCK:
        _add(entry, "bad-entry", "shape", f"M, N and K must be positive whole numbers, and K a multiple of {BLOCK}")
    elif not 0 <= numbers[3] <= _MOST_LOG2_SPLITS:
        cause = f"splitK, the log2 of the number of splits, must be a whole number from 0 to {_MOST_LOG2_SPLITS}"
        _add(entry, "bad-entry", "split_value", cause, f"it is '{row.get('splitK', '')}'")
    return entry


def _layer(row: Row) -> tuple[int, int]:
    return _whole_number(row.get("N", "")), _whole_number(row.get("K", ""))


def _whole_number(text: str) -> int:
    """Return the number in a cell, or -1 if it has no whole number."""
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    return -1


def _add(entry: Entry, kind: Kind, code: str, cause: str, detail: str = "") -> None:
    entry.configuration.findings.append(AuditFinding(kind=kind, signature=code, cause=cause, detail=detail))


def _find_duplicates(rows: list[tuple[Entry, Row]], refusal: str) -> None:
    by_key = defaultdict(list)
    for entry, row in rows:
        if not entry.configuration.findings:
            numbers = [_whole_number(row.get(column, "")) for column in ("cu_num", "M", "N", "K")]
            by_key[(row.get("gfx", MI355X.arch), *numbers)].append(entry)
    cause = "the tables have several rows for this shape, and only one can be chosen"
    if refusal:
        cause += f". aiter's loader raises {refusal}"
    for equals in by_key.values():
        for entry in equals:
            others = [other.configuration for other in equals if other is not entry]
            if others:
                _add(entry, "duplicate", "shape", cause, f"it is also at {Path(others[0].file).name}:{others[0].line}")


def _find_shapes(entry: Entry, row: Row, of_layer: list[Row]) -> None:
    """Give the entry its settings and trials, or the finding that keeps it from running."""
    call = CALLS[entry.configuration.family]
    m, n, k = (_whole_number(row[column]) for column in "MNK")
    chosen = chosen_settings(call, Size(m, n, k))
    is_for_mi355x = row.get("gfx", MI355X.arch) == MI355X.arch and _whole_number(row["cu_num"]) == MI355X.units
    if not is_for_mi355x or chosen is None or not _is_same(chosen, row):
        cause = "aiter never chooses this row on an MI355X. Check the row's gfx and cu_num, and the file's name"
        _add(entry, "never-chosen", "row", cause)
        return
    entry.settings = _settings_in(chosen)
    if not _find_kernel(entry, row["kernelName"], _whole_number(row["splitK"])):
        return

    def trial_at(other_m: int) -> Trial | None:
        """Return the trial of an M that gets this row, or something that the loader has made up and no row holds."""
        answer = chosen_settings(call, Size(other_m, n, k)) if other_m > 0 else None
        if answer is None or (answer != chosen and any(_is_same(answer, other) for other in of_layer)):
            return None
        return Trial(call.family, Size(other_m, n, k), _settings_in(answer))

    below = sorted({m // 2 + 1, *(m - padding + 1 for padding in _PADDINGS), m - 1})
    lowest = next(filter(None, map(trial_at, below)), None)
    highest = trial_at(LARGEST_M) if m < LARGEST_M else None
    entry.trials = [Trial(call.family, Size(m, n, k))]
    entry.trials += [trial for trial in (lowest, highest) if trial and trial.shape.m != m]
    entry.timed = entry.trials[0]


def _settings_in(answer: dict[str, Any]) -> dict[str, Any]:
    """Return the part of the loader's answer that decides what runs."""
    settings = {name: answer[name] for name in ("kernelName", "splitK")}
    return settings if is_asm(answer) else settings | {"kernelId": answer.get("kernelId")}


def _is_same(chosen: dict[str, Any], row: Row) -> bool:
    """Return whether the loader's answer is this row, and not another to which the shape has fallen back."""
    name = chosen["kernelName"] if isinstance(chosen["kernelName"], str) else ""  # pandas reads nothing as NaN
    with suppress(KeyError, ValueError):
        if abs(float(row["us"]) - float(chosen["us"])) > 1e-6:
            return False
    return name == row.get("kernelName") and chosen["splitK"] == _whole_number(row.get("splitK", ""))


def _find_kernel(entry: Entry, name: str, log2_splits: int) -> bool:
    """Give the entry the tile and the splits of the kernel that it names. Return whether there is such a kernel."""
    assert aiter_files.setup.checkout
    entry.splits = 1 << log2_splits
    if entry.configuration.family == "ck":
        instances = ck_build.instances(aiter_files.setup.checkout.sources).values()
        tiles = {instance.name: (instance.MPerBLOCK, instance.NPerBLOCK) for instance in instances}
    else:
        tiles = {kernel.name: (kernel.m, kernel.n) for kernel in asm_kernels.kernels().values()}
    if name not in tiles:
        _add(
            entry,
            "bad-entry",
            "unknown_kernel",
            "the row names a kernel that does not exist",
            f"'{name}'. {suggest(name, tiles)[:200]}",
        )
        return False
    entry.tile = tiles[name]
    if entry.configuration.family == "asm" and log2_splits and not asm_kernels.kernels()[name].can_split:
        _add(
            entry,
            "bad-entry",
            "split_ignored",
            "the row sets splitK, but its kernel ignores that",
            asm_kernels.kernels()[name].label,
        )
        entry.splits = 1
    return True


def list_binaries() -> list[Entry]:
    """Return an entry for each assembly binary. For a shape that has no row, aiter may choose any of them."""
    table = aiter_files.root() / BINARY_TABLE
    entries = []
    seen = set()
    for line, row in _read(table) if table.is_file() else ():
        name = row.get("knl_name", "")
        stem = Path(row.get("co_name", "")).stem.removeprefix(f"{table.stem}_")
        entry = Entry(configuration=Configuration(name=f"asm/{stem}", family="asm", file=BINARY_TABLE, line=line))
        entries.append(entry)
        if name in seen:
            _add(entry, "duplicate", "kernel", "an earlier row has the same kernel name, so this row is not used")
            continue
        seen.add(name)
        try:
            entries += _add_binary_trials(entry, asm_kernels.kernels()[name])
        except Exception as error:
            entry.configuration.findings.append(finding_of_error(error))
    return entries


def _add_binary_trials(entry: Entry, kernel: asm_kernels.AsmKernel) -> list[Entry]:
    """Give a binary's entry its trials, on whole tiles along N. Return a further entry if the binary can split K."""
    call = "asm" if kernel.shuffled else "asm_plain_b"
    n = 5 * kernel.n
    ms = (2 * kernel.m, 4 * kernel.m + 1) if kernel.shuffled else (2 * kernel.m,)  # The other stores whole tiles.
    entry.settings = {"kernelName": kernel.name, "splitK": 0}
    entry.tile = (kernel.m, kernel.n)
    entry.trials = [Trial(call, Size(m, n, k)) for k in _BINARY_KS for m in ms]
    entry.timed = Trial(call, Size(ms[0], n, _BINARY_KS[-1]))
    if not kernel.can_split:
        return []
    own = entry.configuration
    split = Entry(configuration=Configuration(name=f"{own.name}/split", family="asm", file=own.file, line=own.line))
    split.settings = {"kernelName": kernel.name, "splitK": 1}
    split.tile = entry.tile
    split.splits = 2
    split.trials = [Trial(call, Size(m, n, _SPLIT_BINARY_K)) for m in ms]
    return [split]
