"""Count what kernels with known MI355X times do, for estimate_fit.py. Needs `harness setup aiter`, and no GPU.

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

CPU = torch.device("cpu")
LONGEST_K = 4096  # a longer loop is counted at this length and at half of it, and extended


@functools.cache
def data_for(shape: str) -> inputs.Inputs:
    m, n, k = map(int, shape.split("x"))
    return inputs.generate(m, n, k, 0, CPU)


def counted(call: Callable[[], object]) -> list[Launch]:
    """The launches of a second call. The first only compiles and fills caches, so its kernels need not run."""
    emulation.watch(execute=False)
    call()
    emulation.watch()
    with emulation.counted(), TorchCalls():
        call()
    return emulation.take().launches


def count_submission(source: Path, group: str, times: dict[str, float]) -> list[Timed]:
    sys.modules.update({module.__name__: module for module in supplied.modules(CPU, 0.01, 0.01)})
    kernel = runpy.run_path(str(source), run_name="submission")["custom_kernel"]
    return [
        Timed(group, source.name, shape, 1000 * us, counted(functools.partial(kernel, data_for(shape))))
        for shape, us in times.items()
    ]


def count_aiters_table() -> list[Timed]:
    """Every workgroup of a launch does the same, so one is run, and the rest is arithmetic."""
    import aiter

    @functools.cache
    def one_workgroup(name: str, m: int, n: int, k: int) -> Any:
        a, b = (torch.zeros(rows, k // 2, dtype=torch.uint8, device="cuda").view(aiter.dtypes.fp4x2) for rows in (m, n))
        scales = [
            torch.full((-(-rows // 256) * 256, k // 32), 127, dtype=torch.uint8, device="cuda") for rows in (m, n)
        ]
        out = torch.empty(-(-m // 32) * 32, n, dtype=torch.bfloat16, device="cuda")
        (launch,) = counted(lambda: aiter.gemm_a4w4_asm(a, b, *scales, out, name, log2_k_split=0))
        return msgspec.to_builtins(launch.counts)

    checkout = find_checkout(None)
    assert checkout, "run `harness setup aiter`"
    with (checkout.package / "configs/a4w4_blockscale_tuned_gemm.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "_ZN" in row["kernelName"]]
    timed = []
    for row in rows:
        m, n, k, name = int(row["M"]), int(row["N"]), int(row["K"]), row["kernelName"]
        height, width = map(int, re.findall(r"\d+", name)[-2:])
        half, whole = (
            one_workgroup(name, min(m, height), width, min(k, LONGEST_K) // part // 256 * 256 or 256)
            for part in (1 + (k > LONGEST_K), 1)
        )
        one = extended(half, whole, max(0, 2 * k / LONGEST_K - 2))
        workgroups = math.ceil(m / height) * math.ceil(n / width)
        per_launch = {key: one[key] for key in ("code_bytes", "resident_workgroups", "longest_chain")}
        footprint = {"loaded_bytes": (m + n) * (k // 2 + k // 32), "stored_bytes": 2 * m * n}
        counts = {**extended({}, one, workgroups - 1), **per_launch, **footprint}
        launch = msgspec.convert({"kind": "asm", "name": name, "counts": counts}, Launch)
        timed.append(Timed(f"{height}x{width}", name, f"{m}x{n}x{k}", 1000 * float(row["us"]), [launch]))
    return timed


def extended(first: Any, second: Any, steps: float) -> Any:
    """Counts that go on from `first` through `second` for that many more such steps."""
    if isinstance(second, dict):
        return {key: extended((first or {}).get(key, 0), value, steps) for key, value in second.items()}
    return round(second + (second - first) * steps)


def keep(file: Path, count: Callable[[], list[Timed]]) -> None:
    """In a process of its own, as a variant has."""

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            install.install("cpu", Path(folder))
            file.write_bytes(msgspec.json.encode(count()))

    if not file.exists():
        process = multiprocessing.get_context("fork").Process(target=work)
        process.start()
        process.join()
        print(file.name, "failed" if process.exitcode else "counted", flush=True)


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
        keep(options.folder / "aiter.json", count_aiters_table)
    if options.submissions:
        table, sources = options.submissions
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        for number, row in reversed(list(enumerate(rows, 1))):
            if times := {key: float(us) for key, us in row.items() if re.fullmatch(r"\d+x\d+x\d+", key) and us}:
                for shape in times:
                    data_for(shape)
                source = sources / (row.get("file") or f"{row['repository']}/{row['commit']}/{row['path']}")
                keep(
                    options.folder / f"{number:03}.json",
                    functools.partial(count_submission, source, row["repository"], times),
                )


if __name__ == "__main__":
    main()
