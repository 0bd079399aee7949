"""The section "gfx950 resources": what each kernel takes from a compute unit, as the compiler reports it."""

from dataclasses import dataclass, field
from math import prod

import msgspec

from harness.analysis.stats.score import Standing
from harness.model.launches import Launch
from harness.model.records import Result
from harness.report.charts.axis import Axis
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.view import View
from harness.report.wording import STAND_IN_LEGEND, listing, marked

# The limits of gfx950, at which the chart's axes end.
MAX_VGPRS = 512
MAX_LDS_KIB = 160
MAX_WAVES = 8


@dataclass
class CompiledKernel:
    """One kernel of one variant, over the cases for which it compiles to the same resources."""

    launch: Launch
    results: list[Result] = field(default_factory=list)
    workgroups: list[int] = field(default_factory=list)

    @property
    def spills(self) -> int:
        used = self.launch.resources
        return used.vgpr_spills + used.sgpr_spills if used else 0


@dataclass(frozen=True)
class ResourceUse:
    answer: str
    variants: dict[str, list[CompiledKernel]]
    stand_ins: list[str]  # the variants whose GEMM was our stand-in
    spilling: list[str]
    compilers: list[str]
    chart: Chart[Bars] | None


def resources(view: View) -> ResourceUse | None:
    variants = {}
    for standing in view.standings_by_name:
        if kernels := _kernels_of(standing):
            variants[standing.variant] = kernels
    if not variants:
        return None

    launches = [kernel.launch for kernels in variants.values() for kernel in kernels]
    spilling = [name for name, kernels in variants.items() if any(kernel.spills for kernel in kernels)]
    if spilling:
        answer = f"Registers spill in {listing(spilling)}."
    elif any(launch.resources for launch in launches):
        answer = "No compiled kernel spills registers."
    else:
        answer = "Every launch is a library call, whose resources are not known."
    compilers = sorted({launch.compiler for launch in launches if launch.compiler})
    stand_ins = [name for name, kernels in variants.items() if _has_stand_in(kernels)]
    return ResourceUse(answer, variants, stand_ins, spilling, compilers, _chart(view, variants, stand_ins))


def _has_stand_in(kernels: list[CompiledKernel]) -> bool:
    return any(result.stand_in for kernel in kernels for result in kernel.results)


def _kernels_of(standing: Standing) -> list[CompiledKernel]:
    """Group a variant's launches by the kernel's name, its threads and its resources."""
    kernels: dict[bytes, CompiledKernel] = {}
    for result in standing.results:
        for launch in result.launches:
            key = msgspec.json.encode([launch.name, launch.threads, launch.resources])
            kernel = kernels.setdefault(key, CompiledKernel(launch))
            if not kernel.results or kernel.results[-1] is not result:
                kernel.results.append(result)
            if launch.grid:
                kernel.workgroups.append(prod(launch.grid))
    return list(kernels.values())


def _chart(view: View, variants: dict[str, list[CompiledKernel]], stand_ins: list[str]) -> Chart[Bars] | None:
    vgprs: dict[str, float] = {}
    lds: dict[str, float] = {}
    occupancy: dict[str, float] = {}
    for name, kernels in variants.items():
        known = [kernel.launch.resources for kernel in kernels if kernel.launch.resources]
        if known:
            vgprs[name] = max(used.vgprs for used in known)
            lds[name] = max(used.lds for used in known) / 1024
            occupancy[name] = min(used.occupancy for used in known)
    if not vgprs:
        return None
    panels = [
        _panel(view, "VGPRs", "registers per lane", MAX_VGPRS, vgprs, stand_ins),
        _panel(view, "LDS", "KiB per workgroup", MAX_LDS_KIB, lds, stand_ins),
        _panel(view, "Occupancy", "waves per SIMD", MAX_WAVES, occupancy, stand_ins),
    ]
    caption = (
        "Compiled for gfx950, not run on it. Each figure is the worst among the variant's own kernels. "
        "The axes end at the chip's limits."
    )
    if vgprs.keys() & stand_ins:
        caption += f" {STAND_IN_LEGEND}"
    return Chart(view.file("resources"), "Resources by variant", caption, panels)


def _panel(view: View, title: str, unit: str, limit: int, values: dict[str, float], stand_ins: list[str]) -> Bars:
    bars = [
        Bar(marked(name, name in stand_ins), view.colours[name], value, f"{value:.3g}")
        for name, value in values.items()
    ]
    ticks = {float(tick): str(tick) for tick in range(0, limit + 1, limit // 4)}
    return Bars(title, Axis(unit, 0, limit, ticks), bars)
