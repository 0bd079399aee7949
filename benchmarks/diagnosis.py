"""What a diagnosis costs, before any further call: `python -m benchmarks.diagnosis`. Exits 1 above 5 s.

Noise is the worst case: every cause is tried. The baseline is the check itself. Times are CPU seconds, on one core.
"""

import sys
import time

import torch

from harness.diagnosis.diagnose import diagnose
from harness.problem.mxfp4.problem import Mxfp4Problem

SHAPES = ((4, 2880, 512), (16, 2112, 7168), (64, 7168, 2048), (256, 3072, 1536))
TARGET_SECONDS = 5.0
TOLERANCE = 0.01  # relative and absolute, as on the leaderboard


def main() -> int:
    torch.set_num_threads(1)
    problem = Mxfp4Problem(torch.device("cpu"), TOLERANCE, TOLERANCE)
    slowest = 0.0
    print(f"{'shape':16}{'check':>8}{'diagnosis':>11}")
    for m, n, k in SHAPES:
        data = problem.generate({"m": m, "n": n, "k": k, "seed": 0})
        noise = torch.randn(m, n) * k**0.5 / 4  # about a quarter of an output element's size
        output = problem.expected(data) + noise
        began = time.process_time()
        problem.checker(data)(output)
        checked = time.process_time()
        mismatch = problem.mismatch(data, output)
        assert mismatch
        assert diagnose(data, mismatch, problem.explainer()).cause is None
        seconds = time.process_time() - checked
        shape = f"{m}x{n}x{k}"
        print(f"{shape:16}{checked - began:8.2f}{seconds:11.2f}")
        slowest = max(slowest, seconds)
    return 1 if slowest > TARGET_SECONDS else 0


if __name__ == "__main__":
    sys.exit(main())
