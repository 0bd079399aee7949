"""Count what kernels with known MI355X times do, for estimate_fit.py. Needs `harness setup`, and no GPU.

    .venv/bin/python -m benchmarks.estimate_data FOLDER [--submissions TABLE.tsv SOURCES] [--aiter]

TABLE and SOURCES are as for real_verdicts.py, and a column named for a shape, such as 4x2880x512, holds its time in µs.
This runs other people's code. --aiter takes the times of aiter's tuner. A file that FOLDER has is not made again.
"""

import argparse
import csv
import functools
import math
import multiprocessing
import re
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import torch

from benchmarks.estimate_fit import Timed
from harness.config.aiter import find_checkout
from harness.model.launches import Launch
from harness.portable import emulation, install
from harness.portable.emulation.torch_calls import TorchCalls
from harness.problem.mxfp4 import inputs, supplied
from harness.problem.mxfp4.formats import BLOCK

CPU = torch.device("cpu")
TOLERANCE = 0.01  # relative and absolute, as on the leaderboard
LONGEST_K = 4096  # a longer loop is counted at this length and at half of it, and extrapolated
K_STEP = 256  # the part of K that aiter's assembly kernels take in one step
SCALE_OF_ONE = 127  # in E8M0
# aiter's assembly GEMM wants the rows of the scales and of the output padded to multiples of these.
SCALE_ROW_PADDING = 256
OUTPUT_ROW_PADDING = 32

Counts = dict[str, Any]  # a launch's counts as plain dicts and numbers


@functools.cache
def data_for(shape: str) -> inputs.Inputs:
    m, n, k = map(int, shape.split("x"))
    return inputs.generate(m, n, k, 0, CPU)


def count_launches(call: Callable[[], object]) -> list[Launch]:
    """Return the launches of a second call. The first only compiles and fills caches, so its kernels need not run."""
    emulation.watch(execute=False)
    call()
    emulation.watch()
    with emulation.counted(), TorchCalls():
        call()
    return emulation.take().launches


def count_submission(source: Path, repository: str, microseconds: dict[str, float]) -> list[Timed]:
    """Count a submission's launches on each shape for which it has a time."""
    for module in supplied.modules(CPU, TOLERANCE, TOLERANCE):
        sys.modules[module.__name__] = module
    kernel = runpy.run_path(str(source), run_name="submission")["custom_kernel"]
    timed = []
    for shape, us in microseconds.items():
        launches = count_launches(functools.partial(kernel, data_for(shape)))
        timed.append(Timed(group=repository, source=source.name, shape=shape, ns=1000 * us, launches=launches))
    return timed


def count_aiters_table() -> list[Timed]:
    """Count the launch of each assembly kernel in the table of aiter's tuner."""
    checkout = find_checkout(None)
    assert checkout, "run `harness setup`"
    with (checkout.package / "configs/a4w4_blockscale_tuned_gemm.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "_ZN" in row["kernelName"]]  # mangled names are assembly's
    return [count_aiters_row(row) for row in rows]


def count_aiters_row(row: dict[str, str]) -> Timed:
    """Count one launch. Every workgroup of a launch does the same, so one is run, and the rest is arithmetic."""
    m, n, k = (int(row[column]) for column in ("M", "N", "K"))
    name = row["kernelName"]
    tile_m, tile_n = map(int, re.findall(r"\d+", name)[-2:])
    one_workgroup = count_workgroup(name, min(m, tile_m), tile_n, k)
    workgroups = math.ceil(m / tile_m) * math.ceil(n / tile_n)

    counts = extrapolate({}, one_workgroup, steps=workgroups - 1)
    for key in ("code_bytes", "resident_workgroups", "longest_chain"):  # these do not grow with the workgroups
        counts[key] = one_workgroup[key]
    counts["loaded_bytes"] = (m + n) * (k // 2 + k // BLOCK)  # FP4 values and their scales
    counts["stored_bytes"] = 2 * m * n  # bfloat16
    launch = msgspec.convert({"kind": "asm", "name": name, "counts": counts}, Launch)
    ns = 1000 * float(row["us"])
    return Timed(group=f"{tile_m}x{tile_n}", source=name, shape=f"{m}x{n}x{k}", ns=ns, launches=[launch])


def count_workgroup(name: str, m: int, n: int, k: int) -> Counts:
    """Return the counts of an assembly kernel on a shape of one tile."""
    if k <= LONGEST_K:
        return emulate_asm_gemm(name, m, n, max(K_STEP, k // K_STEP * K_STEP))
    half_k = LONGEST_K // 2
    at_half = emulate_asm_gemm(name, m, n, half_k)
    at_longest = emulate_asm_gemm(name, m, n, LONGEST_K)
    return extrapolate(at_half, at_longest, steps=(k - LONGEST_K) / half_k)


@functools.cache
def emulate_asm_gemm(name: str, m: int, n: int, k: int) -> Counts:
    """Run one of aiter's assembly kernels on zeros, and return its counts."""
    import aiter

    def values(rows: int) -> torch.Tensor:
        return torch.zeros(rows, k // 2, dtype=torch.uint8, device="cuda").view(aiter.dtypes.fp4x2)

    def scales(rows: int) -> torch.Tensor:
        size = (round_up(rows, SCALE_ROW_PADDING), k // BLOCK)
        return torch.full(size, SCALE_OF_ONE, dtype=torch.uint8, device="cuda")

    operands = [values(m), values(n), scales(m), scales(n)]
    out = torch.empty(round_up(m, OUTPUT_ROW_PADDING), n, dtype=torch.bfloat16, device="cuda")
    (launch,) = count_launches(lambda: aiter.gemm_a4w4_asm(*operands, out, name, log2_k_split=0))
    return msgspec.to_builtins(launch.counts)


def round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def extrapolate(first: Any, second: Any, steps: float) -> Any:
    """Return the counts that follow `steps` more steps of the size from `first` to `second`. A missing count is 0."""
    if isinstance(second, dict):
        first = first or {}
        return {key: extrapolate(first.get(key, 0), value, steps) for key, value in second.items()}
    return round(second + (second - first) * steps)


def count_into(file: Path, count: Callable[[], list[Timed]]) -> None:
    """Write what `count` returns to a file, unless that exists. It runs in a process of its own, as a variant does."""
    if file.exists():
        return

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            install.install("cpu", Path(folder))
            file.write_bytes(msgspec.json.encode(count()))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    print(file.name, "failed" if process.exitcode else "counted", flush=True)


def count_submissions(table: Path, sources: Path, folder: Path) -> None:
    """Count each submission of the table that has times, from the last row to the first, into a file of its own."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(enumerate(csv.DictReader(file, delimiter="\t"), 1))
    for number, row in reversed(rows):
        times = {column: float(us) for column, us in row.items() if re.fullmatch(r"\d+x\d+x\d+", column) and us}
        if not times:
            continue
        for shape in times:
            data_for(shape)  # before the fork, so that all submissions share the inputs
        source = sources / (row.get("file") or f"{row['repository']}/{row['commit']}/{row['path']}")
        count_into(folder / f"{number:03}.json", functools.partial(count_submission, source, row["repository"], times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--submissions", nargs=2, type=Path, metavar=("TABLE", "SOURCES"))
    parser.add_argument("--aiter", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    install.preload("cpu")
    if options.aiter:
        count_into(options.folder / "aiter.json", count_aiters_table)
    if options.submissions:
        table, sources = options.submissions
        count_submissions(table, sources, options.folder)


if __name__ == "__main__":
    main()
