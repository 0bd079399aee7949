"""Choose an entry for each operator and shape: the best contender that aiter runs right wherever it would use it."""

from dataclasses import dataclass, field

import msgspec

from harness.model.aiter_tables import A4W4, Gemm
from harness.workflows.aiter_export.checking import check
from harness.workflows.aiter_export.contenders import Contender, LeftOut
from harness.workflows.aiter_export.files import Layout, Target, lay_out
from harness.workflows.measurer import Measurer

ALREADY_THERE = "chose the kernel that aiter's table has already"
MEASURED_ROW_STAYS = "differs from a row that aiter measured; pass --force to let an estimate replace that row"


@dataclass(frozen=True)
class Entry:
    """A row or a bucket that is written."""

    contender: Contender
    checked_m: list[int]


@dataclass
class Selection:
    entries: list[Entry] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by their paths in the checkout
    left_out: list[LeftOut] = field(default_factory=list)
    failed: list[LeftOut] = field(default_factory=list)  # in the check through aiter


def select(measurer: Measurer, target: Target, rankings: list[list[Contender]], keep_measured: bool) -> Selection:
    """Check the leader of each ranking, and let the next contender take the place of one that fails.

    Without one row, another may serve more values of m. So the files are laid out again until nothing fails.
    """
    selection = Selection()
    faults: dict[bytes, str | None] = {}  # of each GEMM that has been checked
    while True:
        leaders, selection.left_out = _leaders(target, rankings, keep_measured)
        layout = lay_out(target, [leader.gemm for leader in leaders])
        needed = {leader: _to_check(leader.gemm, layout) for leader in leaders}
        unchecked = {_key(gemm): gemm for gemms in needed.values() for gemm in gemms if _key(gemm) not in faults}
        if unchecked:
            measurer.runner.progress.say(f"Checking {len(unchecked)} shapes through aiter {measurer.environment.aiter}")
            faults.update(zip(unchecked, check(measurer, layout.files, list(unchecked.values())), strict=True))

        failed = set()
        for leader, gemms in needed.items():
            if wrong := next((gemm for gemm in gemms if faults[_key(gemm)]), None):
                reason = f"fails through aiter's {wrong.operator} at m = {wrong.shape.m}: {faults[_key(wrong)]}"
                selection.failed.append(LeftOut(leader.result, reason))
                failed.add(leader)
        if not failed:
            selection.entries = [Entry(leader, [gemm.shape.m for gemm in gemms]) for leader, gemms in needed.items()]
            selection.files = layout.files
            return selection
        rankings = [[contender for contender in ranking if contender not in failed] for ranking in rankings]


def _leaders(
    target: Target, rankings: list[list[Contender]], keep_measured: bool
) -> tuple[list[Contender], list[LeftOut]]:
    """Return the best contenders that are to be written, by operator, n, k and m, and those that are not."""
    leaders: list[Contender] = []
    left_out = []
    by_bucket: dict[object, Gemm] = {}
    # The largest m goes first, and so gets a bucket that several shapes share.
    for leader in sorted((ranking[0] for ranking in rankings if ranking), key=_place, reverse=True):
        gemm = leader.gemm
        if gemm.operator == A4W4:
            reason = _why_no_row(target, gemm, keep_measured)
        else:
            reason = _why_no_bucket(target, gemm, by_bucket)
        if reason:
            left_out.append(LeftOut(leader.result, reason))
        else:
            leaders.append(leader)
    return leaders[::-1], left_out[::-1]


def _place(contender: Contender) -> tuple[str, int, int, int]:
    m, n, k = contender.gemm.shape
    return contender.gemm.operator, n, k, m


def _why_no_row(target: Target, gemm: Gemm, keep_measured: bool) -> str | None:
    if gemm.setting["kernelName"] not in target.kernel_ids:
        return "ran a kernel that this aiter's gemm_a4w4 cannot use"
    row = target.row_for(gemm.shape)
    if row and all(row.cells.get(column) == str(value) for column, value in gemm.setting.items()):
        return ALREADY_THERE
    if row and row.ns and keep_measured:
        return MEASURED_ROW_STAYS
    return None


def _why_no_bucket(target: Target, gemm: Gemm, by_bucket: dict[object, Gemm]) -> str | None:
    """Return why the GEMM cannot have its bucket. If it can, enter it in `by_bucket`."""
    file = target.config_file(gemm)
    bucket = target.bucket(gemm)
    if not bucket:
        return f"has an m above {file.bounds[-1]}, and the bucket for such an m has no upper end at which to check it"
    owner = by_bucket.setdefault((file.path, bucket), gemm)
    if owner.setting != gemm.setting:
        return f"shares the bucket M_LEQ_{bucket[-1]} with a larger m, and gets the configuration of that m"
    return None


def _to_check(gemm: Gemm, layout: Layout) -> list[Gemm]:
    """Return the GEMM at its own m, and at the lowest and the highest m that its entry serves."""
    sizes = sorted({gemm.shape.m, *layout.ends[gemm.operator, gemm.shape]})
    return [Gemm(gemm.operator, gemm.shape._replace(m=m), gemm.setting) for m in sizes]


def _key(gemm: Gemm) -> bytes:
    return msgspec.json.encode(gemm, order="sorted")
