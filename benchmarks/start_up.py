"""How long `harness --help` and `import harness` take, beside a Python that does nothing. The target is 0.3 s.

.venv/bin/python -m benchmarks.start_up
"""

import resource
import statistics
import subprocess
import sys
import time

REPEATS = 9
PROGRAMS = {
    "python alone": ["-c", "pass"],
    "import harness": ["-c", "import harness"],
    "harness --help": ["-m", "harness", "--help"],
    "harness bench --help": ["-m", "harness", "bench", "--help"],
}


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    for name, arguments in PROGRAMS.items():
        wall_seconds = []
        cpu_seconds = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            cpu_before = cpu_seconds_of_children()
            subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
            wall_seconds.append(time.perf_counter() - began)
            cpu_seconds.append(cpu_seconds_of_children() - cpu_before)
        print(f"{name:22} {statistics.median(wall_seconds):.3f} s, {statistics.median(cpu_seconds):.3f} s of CPU time")


if __name__ == "__main__":
    main()
