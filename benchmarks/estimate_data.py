"""Trace kernels with known MI355X times, for estimate_fit.py. Needs `harness setup`, and no GPU.

    .venv/bin/python -m benchmarks.estimate_data FOLDER [--submissions SOURCES TABLE.tsv ...] [--aiter] [--held-out CSV]

TABLE and SOURCES are as for real_verdicts.py, and a column named for a shape, such as 4x2880x512, holds its time in µs.
This runs other people's code. --aiter takes the times of aiter's tuner, and --held-out those of a further
table of aiter's, which no fit sees. A file that FOLDER has is not made again.
"""

import argparse
import csv
import dataclasses
import functools
import math
import multiprocessing
import pickle
import re
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import torch

from benchmarks.estimate_times import Timed
from harness.config.aiter import find_checkout
from harness.gfx950.timing.traces import TracedLaunch
from harness.model.launches import Launch
from harness.portable import emulation, install
from harness.portable.emulation import timing
from harness.portable.emulation.torch_calls import TorchCalls
from harness.problem.mxfp4 import inputs, supplied
from harness.problem.mxfp4.formats import BLOCK

CPU = torch.device("cpu")
TOLERANCE = 0.01  # relative and absolute, as on the leaderboard
K_STEP = 256  # the part of K that aiter's assembly kernels take in one step
SCALE_OF_ONE = 127  # in E8M0
# aiter's assembly GEMM wants the rows of the scales and of the output padded to multiples of these.
SCALE_ROW_PADDING = 256
OUTPUT_ROW_PADDING = 32


@functools.cache
def data_for(shape: str) -> inputs.Inputs:
    m, n, k = map(int, shape.split("x"))
    return inputs.generate(m, n, k, 0, CPU)


def trace(warm_up: Callable[[], object], call: Callable[[], object]) -> tuple[list[Launch], list[TracedLaunch]]:
    """Return a call's launches, and the traces of the emulated ones. The warm-up only compiles and fills caches."""
    emulation.watch(execute=False)
    warm_up()
    emulation.watch()
    with mock.patch.object(timing, "timing_of", wraps=timing.timing_of) as spy, emulation.counted(), TorchCalls():
        call()
    return emulation.take().launches, [each.args[0] for each in spy.call_args_list]


def trace_submission(source: Path, row: dict[str, str], microseconds: dict[str, float]) -> list[Timed]:
    """Trace a submission on each shape for which it has a time. In leaderboard mode the inputs are new tensors."""
    for module in supplied.modules(CPU, TOLERANCE, TOLERANCE):
        sys.modules[module.__name__] = module
    kernel = runpy.run_path(str(source), run_name="submission")["custom_kernel"]
    mode = row.get("mode", "benchmark")
    timed = []
    for shape, us in microseconds.items():
        data = data_for(shape)
        timed_data = tuple(tensor.clone() for tensor in data) if mode == "leaderboard" else data
        launches, traces = trace(functools.partial(kernel, data), functools.partial(kernel, timed_data))
        timed.append(Timed(row["repository"], str(source), shape, mode, 1000 * us, launches, traces))
    return timed


def trace_aiters_table(table: Path, is_held_out: bool = False) -> list[Timed]:
    """Trace the launch of each assembly kernel in a table of aiter's tuner."""
    with table.open() as file:
        rows = [row for row in csv.DictReader(file) if "_ZN" in row["kernelName"]]  # mangled names are assembly's
    return [trace_aiters_row(row)._replace(is_held_out=is_held_out) for row in rows]


def trace_aiters_row(row: dict[str, str]) -> Timed:
    """Every workgroup of a launch does the same, so one is run. estimate_times.py repeats it over the whole shape."""
    m, n, k = (int(row[column]) for column in ("M", "N", "K"))
    name = row["kernelName"]
    tile_m, tile_n = map(int, re.findall(r"\d+", name)[-2:])
    launches, traces = trace_asm_gemm(name, min(m, tile_m), tile_n, max(K_STEP, k // K_STEP * K_STEP))
    return Timed(f"{tile_m}x{tile_n}", name, f"{m}x{n}x{k}", "tuner", 1000 * float(row["us"]), launches, traces)


@functools.cache
def trace_asm_gemm(name: str, m: int, n: int, k: int) -> tuple[list[Launch], list[TracedLaunch]]:
    """Run one of aiter's assembly kernels on zeros."""
    import aiter

    def values(rows: int) -> torch.Tensor:
        return torch.zeros(rows, k // 2, dtype=torch.uint8, device="cuda").view(aiter.dtypes.fp4x2)

    def scales(rows: int) -> torch.Tensor:
        size = (round_up(rows, SCALE_ROW_PADDING), k // BLOCK)
        return torch.full(size, SCALE_OF_ONE, dtype=torch.uint8, device="cuda")

    operands = [values(m), values(n), scales(m), scales(n)]
    out = torch.empty(round_up(m, OUTPUT_ROW_PADDING), n, dtype=torch.bfloat16, device="cuda")
    call = functools.partial(aiter.gemm_a4w4_asm, *operands, out, name, log2_k_split=0)
    launches, (traced,) = trace(call, call)
    # The regions go by the operands' numbers, since their addresses mean nothing in another process.
    numbers = {operand.data_ptr(): number for number, operand in enumerate([*operands, out], 1)}
    regions = [region._replace(address=region.address and numbers.get(region.address, 0)) for region in traced.regions]
    return launches, [dataclasses.replace(traced, regions=regions)]


def round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def trace_into(file: Path, trace_all: Callable[[], list[Timed]]) -> None:
    """Write what `trace_all` returns to a file, unless that exists. It has a process of its own, as a variant does."""
    if file.exists():
        return

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            install.install("cpu", Path(folder))
            file.write_bytes(pickle.dumps(trace_all()))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    print(file.name, "failed" if process.exitcode else "traced", flush=True)


def trace_submissions(table: Path, sources: Path, folder: Path) -> None:
    """Trace each submission of the table that has times, into a file of its own."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for number, row in enumerate(rows, 1):
        times = {column: float(us) for column, us in row.items() if re.fullmatch(r"\d+x\d+x\d+", column) and us}
        if not times:
            continue
        for shape in times:
            data_for(shape)  # before the fork, so that all submissions share the inputs
        source = sources / (row.get("file") or f"{row['repository']}/{row['commit']}/{row['path']}")
        trace_into(folder / f"{table.stem}-{number:03}.pickle", functools.partial(trace_submission, source, row, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--submissions", nargs="+", type=Path, metavar=("SOURCES", "TABLE"))
    parser.add_argument("--aiter", action="store_true")
    parser.add_argument("--held-out", action="append", default=[], type=Path, metavar="CSV")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    install.preload("cpu")
    if options.submissions:
        sources, *tables = options.submissions
        for table in tables:
            trace_submissions(table, sources, options.folder)
    if options.aiter:
        checkout = find_checkout(None)
        assert checkout, "run `harness setup`"
        table = checkout.package / "configs/a4w4_blockscale_tuned_gemm.csv"
        trace_into(options.folder / "aiter.pickle", functools.partial(trace_aiters_table, table))
    for table in options.held_out:
        trace_held_out = functools.partial(trace_aiters_table, table, is_held_out=True)
        trace_into(options.folder / f"{table.stem}.pickle", trace_held_out)


if __name__ == "__main__":
    main()
