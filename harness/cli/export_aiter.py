"""`harness export --format aiter`: what it says of the files that it wrote."""

import shlex
from pathlib import PurePath

from rich.console import Console

from harness.analysis.winners import ranking_cost
from harness.cli import options
from harness.model.aiter_tables import TABLE_VARIABLE
from harness.model.records import shape_label
from harness.report import aiter_text, estimate_text, wording
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.terminal import plain
from harness.workflows.aiter_export.contenders import LeftOut
from harness.workflows.aiter_export.exporting import AiterExport
from harness.workflows.aiter_export.files import OUR_TABLE

MAX_REASON = 400  # characters


def print_export(out: Console, export: AiterExport) -> None:
    record = export.record
    basis = "estimates, and not by measurements" if record.estimated else "times measured on an MI355X"
    print_paragraph(out, f"Tables for aiter {record.aiter}, chosen by {basis}", style="bold")
    if record.entries:
        _print_entries(out, export)
    _print_left_out(out, "Failed, and not written:", export.selection.failed, style="red")
    _print_left_out(out, "Not written:", export.selection.left_out)
    out.print()
    if record.entries:
        _print_how_to_install(out, export)
    else:
        print_paragraph(out, "There is nothing to write.")


def _print_entries(out: Console, export: AiterExport) -> None:
    estimated = export.record.estimated
    rows: list[list[str]] = []
    headings = {}
    operator = None
    for entry in export.selection.entries:
        gemm = entry.contender.gemm
        result = entry.contender.result
        if gemm.operator != operator:
            operator = gemm.operator
            headings[len(rows) - 1] = [operator]
        time = wording.microseconds(ranking_cost(result, estimated) or 0)
        if estimated:
            time = f"{estimate_text.MARK}{time}"
        checked = ",".join(map(str, entry.checked_m))
        rows.append([f"  {gemm.shape.label}", time, checked, result.variant, aiter_text.setting_label(gemm.setting)])
    print_grid(out, ["shape", "µs", "checked\nat m", "variant", "entry"], rows, words=3, under=headings)
    legend = (
        "Each entry comes from the fastest variant that calls its operator, by the time of the whole call. With "
        "these files in place, aiter launched the entry's kernel in the emulator, and its output was right at each "
        "checked m."
    )
    print_paragraph(out, f"{legend} {estimate_text.LEGEND}" if estimated else legend, style="dim")


def _print_left_out(out: Console, title: str, left_out: list[LeftOut], style: str = "") -> None:
    shapes: dict[tuple[str, str], list[str]] = {}
    for each in left_out:
        shapes.setdefault((each.result.variant, each.reason), []).append(shape_label(each.result.case))
    if shapes:
        out.print()
        print_paragraph(out, title, style=f"bold {style}")
    for (variant, reason), labels in shapes.items():
        where = wording.listing(labels) if len(labels) <= 3 else wording.count(len(labels), "shape")
        print_paragraph(out, f"On {where}, {variant} {wording.truncated(reason, MAX_REASON)}.", indent=2, marker="- ")


def _print_how_to_install(out: Console, export: AiterExport) -> None:
    files = export.record.files
    folder = options.shown(export.folder)
    print_paragraph(out, f"Wrote {wording.count(len(files), 'file')} into {folder}. Copy them into aiter's package:")
    package = options.shown(export.package) if export.package else "/path/to/checkout/aiter"
    command = shlex.join(["cp", "-r", f"{folder}/aiter/.", f"{package}/"])
    out.print(plain(f"  {command}"), soft_wrap=True)
    if export.replaced:
        names = wording.listing([PurePath(name).name for name in export.replaced])
        print_paragraph(out, f"That replaces {names}. Every other row and bucket there stays as it is.")
    if OUR_TABLE in files:
        print_paragraph(out, f"If the server sets {TABLE_VARIABLE}, add {OUR_TABLE} to it.")
    if export.has_ck_rows:
        print_paragraph(
            out,
            "For the CK rows to take effect, delete aiter/jit/module_gemm_a4w4_blockscale.so. aiter then rebuilds it.",
        )
