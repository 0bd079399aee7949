"""The variants of trials.py: a real one, and the same with more device work on every shape.

A further launch costs more than 4% of these kernels. So the slowed `hopper` spins inside its own kernel, and is held
against the file as it is. Any other slowed variant ends in a kernel that spins, and is held against a shorter spin.
"""

import json
import statistics
import sys
from pathlib import Path

from benchmarks.gate.data import Design, Sizing
from harness import Session
from harness.analysis.stats.compare import Comparison, compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds, parse_threshold
from harness.config.workspace import open_workspace
from harness.model.records import Pairing
from harness.model.variant import Variant
from harness.running.runner import JobRunner
from harness.workflows.gate.measuring import SideRunner
from harness.workflows.gate.sides import file_side

# A spin is given in clock cycles on a GPU, and in nanoseconds on a CPU.
LEAST_SPIN = 1000
GPU_PROBE_SPIN = 20_000
CPU_PROBE_SPIN = 5_000_000
PROBE_PAIRS = 1  # pairs of rounds, to learn what a unit of spinning costs
PROOF_PAIRS = 4  # pairs of rounds, to measure the slowdown
ATTEMPTS = 4
LEEWAY = 0.15  # 1% may come out as 0.85 to 1.15% of the score
# For each kind of trial, the names of the files that are BASE and NEW.
SIDES = {"identical": ("base", "identical"), "slowed": ("unslowed", "slowed")}

GPU_SPIN = "from torch.cuda import _sleep as _spin"
CPU_SPIN = """from time import perf_counter_ns as _now


def _spin(nanoseconds):
    end = _now() + nanoseconds
    while _now() < end:
        pass
"""
SPIN_AFTER = """

{spin}

_EXTRA = {extra!r}
_without_spin = custom_kernel


def custom_kernel(data):
    answer = _without_spin(data)
    _spin({least} + _EXTRA.get((data[0].shape[0], *data[1].shape), 0))
    return answer
"""

# The cycles are an argument of the kernel, so that sizing them takes no new build.
# The edits reach the kernels that take one launch, which serve all of the task's shapes.
HOPPER_EDITS = {
    'LAUNCH_ONCE = r"""\n': 'LAUNCH_ONCE = r"""\nextern "C" { u32 spin; }\n',
    "mxfp4_gemm(const Problem p) {": "mxfp4_gemm(const Problem p, const u32 spin) {",
    "(memory));\n}\n\n// Direct": "(memory));\n  spend(spin);\n}\n\n// Direct",
    "mxfp4_gemm<Tiling>, p);": "mxfp4_gemm<Tiling>, p, spin);",
}
SPIN_INSIDE = """

_EXTRA = {extra!r}
_without_spin = custom_kernel


def custom_kernel(data):
    shape = (data[0].shape[0], *data[1].shape)
    ctypes.c_uint32.in_dll(library(choose_tiling(*shape)), "spin").value = _EXTRA.get(shape, 0)
    return _without_spin(data)
"""


def _edit_hopper(source: bytes) -> bytes:
    """Return hopper's source with a spin at the end of its kernel."""
    for old, new in HOPPER_EDITS.items():
        count = source.count(old.encode())
        if count != 1:
            sys.exit(f"error: the spin goes in at {old!r}, which hopper now has {count} times.")
        source = source.replace(old.encode(), new.encode())
    return source


class Subjects:
    """A workspace in `folder` with the files of SIDES. The slowed one is written once its spins are known."""

    def __init__(self, folder: Path, variant: Variant, design: Design, on_gpu: bool) -> None:
        self._folder = folder
        self._source = variant.source
        self._design = design
        self._on_gpu = on_gpu
        self._spins_inside = design.variant == "hopper"
        folder.mkdir(parents=True, exist_ok=True)
        names = [*SIDES["identical"], *SIDES["slowed"]]
        entries = {name: {"path": f"{name}.py", "target": variant.target} for name in names}
        (folder / "harness.yaml").write_text(json.dumps({"variants": entries}))
        for name in SIDES["identical"]:
            (folder / f"{name}.py").write_bytes(self._source)
        (folder / "unslowed.py").write_bytes(self._source if self._spins_inside else self._with_spin({}))

    def write_slowed(self, extra: list[int]) -> None:
        """Write the slowed variant, with this extra spin on each shape."""
        shapes = [tuple(map(int, label.split("x"))) for label in self._design.shapes]
        spin_by_shape = dict(zip(shapes, extra, strict=True))
        (self._folder / "slowed.py").write_bytes(self._with_spin(spin_by_shape))

    def size_slowdown(self, runner: JobRunner) -> Sizing:
        """Return the spins that give the design's slowdown.

        A long spin shows what a unit of spinning costs. The spins that follow from that are measured, and corrected
        until a new measurement agrees.
        """
        wanted = parse_threshold(self._design.slowdown)
        probe_spin = GPU_PROBE_SPIN if self._on_gpu else CPU_PROBE_SPIN
        probed = self._measure(runner, [probe_spin] * len(self._design.shapes), PROBE_PAIRS).shapes
        ns_per_spin = statistics.median(change.new - change.base for change in probed) / probe_spin
        extra = [round(wanted * change.base / ns_per_spin) for change in probed]
        for _ in range(ATTEMPTS):
            ratios = [round(change.ratio, 4) for change in self._measure(runner, extra, PROOF_PAIRS).changes]
            print(f"Extra spins {extra} give ratios {ratios}, the score's last.", flush=True)
            excess = ratios[-1] - 1 - wanted
            if abs(excess) <= LEEWAY * wanted:
                return Sizing(extra, ratios, PROOF_PAIRS)
            for index, change in enumerate(probed):
                extra[index] = max(0, round(extra[index] - excess * change.base / ns_per_spin))
        sys.exit(f"error: no slowdown near {self._design.slowdown} in {ATTEMPTS} attempts. Is the device busy?")

    def _with_spin(self, extra: dict[tuple[int, ...], int]) -> bytes:
        if self._spins_inside:
            return _edit_hopper(self._source) + SPIN_INSIDE.format(extra=extra).encode()
        spin = GPU_SPIN if self._on_gpu else CPU_SPIN
        return self._source + SPIN_AFTER.format(spin=spin, extra=extra, least=LEAST_SPIN).encode()

    def _measure(self, runner: JobRunner, extra: list[int], pairs: int) -> Comparison:
        """Time the variant with these spins against the unslowed one, for a fixed number of pairs."""
        self.write_slowed(extra)
        workspace = open_workspace(self._folder / "harness.yaml")
        sides = [file_side(workspace, self._folder / f"{name}.py", "slowed") for name in SIDES["slowed"]]
        session = Session(config=workspace, runner=runner, mode="leaderboard", flush=self._design.flush)
        side_runner = SideRunner(session, sides, self._design.shapes)
        side_runner.check(pairs)
        side_runner.take_rounds(["slowed"], pairs)
        base, new = side_runner.runs
        for result in (*base.results, *new.results):
            if result.status != "pass" or result.fidelity == "emulated":
                sys.exit(f"error: the variant cannot be timed: {result.status}, {result.fidelity}. {result.message}")
        base.pairing = Pairing(side="base", partner=new.id, looks=1)
        return compare_runs(base, new, Thresholds.everywhere(0), noise_for(new))[0]
