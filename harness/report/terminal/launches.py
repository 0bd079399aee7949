"""What each variant launches on gfx950, in the terminal."""

from math import prod

from rich.console import Console
from rich.text import Text

from harness.analysis.stats.score import Standing
from harness.model.launches import Launch, Resources
from harness.model.records import Result, case_label
from harness.model.targets import COMPUTE_UNITS
from harness.report import wording
from harness.report.terminal.grid import Cell, print_grid, print_paragraph

HEADERS = [
    "work-\ngroups",
    "per\nCU",
    "threads",
    "VGPRs\n+AGPRs",
    "SGPRs",
    "LDS\nKiB",
    "spills",
    "waves\n/SIMD",
    "MFMA",
]
LEGEND = (
    f"per CU: workgroups for each of the MI355X's {COMPUTE_UNITS} compute units; under 1, some stay idle. waves/SIMD: "
    "the occupancy that the registers and LDS allow. MFMA: matrix instructions in the code. Library calls have no "
    "figures, because the harness does not compile them."
)


def launch_label(launch: Launch) -> str:
    return f"{launch.name} (library)" if launch.kind == "library" else launch.name


def print_launches(console: Console, ranked: list[Standing]) -> None:
    shown = [standing for standing in ranked if any(result.launches for result in standing.results)]
    if not shown:
        return
    for standing in shown:
        console.print()
        stand_in = any(result.stand_in for result in standing.results)
        print_paragraph(console, f"{wording.marked(standing.variant, stand_in)} on gfx950", style="bold")
        _print_sequences(console, standing.results)
        _print_resources(console, standing.results)
    console.print()
    print_paragraph(console, LEGEND, style="dim")


def _print_sequences(console: Console, results: list[Result]) -> None:
    """Print each distinct sequence of launches, with the shapes that have it."""
    sequences: dict[tuple[str, ...], list[str]] = {}
    for result in results:
        names = tuple(launch_label(launch) for launch in result.launches)
        sequences.setdefault(names, []).append(case_label(result.case))
    for names, shapes in sequences.items():
        where = "every shape" if len(sequences) == 1 and len(shapes) > 1 else ", ".join(shapes)
        count = "1 launch" if len(names) == 1 else f"{len(names)} launches"
        line = f"{where}: {count}"
        if names:
            line += f": {', '.join(names)}"
        print_paragraph(console, line, indent=2)


def _print_resources(console: Console, results: list[Result]) -> None:
    """Print a table for each compiled kernel, with a row for each of its launches."""
    kernels: dict[str, list[tuple[Result, Launch, Resources]]] = {}
    for result in results:
        for launch in result.launches:
            if launch.resources:
                kernels.setdefault(launch.name, []).append((result, launch, launch.resources))
    for name, uses in kernels.items():
        print_grid(console, [name, *HEADERS], [_row(result, launch, used) for result, launch, used in uses])
        instructions = sorted({instruction for _, _, used in uses for instruction in used.mfma})
        compilers = sorted({launch.compiler for _, launch, _ in uses if launch.compiler})
        print_paragraph(console, ", ".join([*compilers, *instructions]), style="dim")


def _row(result: Result, launch: Launch, used: Resources) -> list[Cell]:
    workgroups = prod(launch.grid) if launch.grid else 0
    return [
        case_label(result.case),
        f"{workgroups:,}",
        f"{workgroups / COMPUTE_UNITS:.2f}",
        str(launch.threads),
        f"{used.vgprs}+{used.agprs}" if used.agprs else str(used.vgprs),
        str(used.sgprs),
        wording.figure(used.lds / 1024),
        Text(str(used.spills), "bold red" if used.spills else ""),
        str(used.occupancy),
        f"{sum(used.mfma.values()):,}",
    ]
