"""Plain torch variants whose speed is a sleep, with differences that no busy machine hides."""

from tests.cli import NO_GPU, harness

A, B = "4x64x128", "8x64x64"

# Fast where `rows` is m. Each kind but "good" goes wrong in its own way, and would be the fastest if it counted.
SLEEPER = """
import os, time
from reference import ref_kernel

TUNE = {"rows": [4, 8], "kind": KINDS}
TUNED = {}

if any(params["kind"] == "no import" for params in TUNED.values() if isinstance(params, dict)):
    raise ImportError("this one does not build")
calls = 0

def custom_kernel(data):
    global calls
    calls += 1
    m, k = data[0].shape
    params = {"rows": 0, "kind": "good", **TUNED.get((m, len(data[1]), k), {})}
    if params["kind"] == "crash":
        os.abort()
    if params["kind"] == "hang":
        time.sleep(600)
    if params["kind"] == "good" and params["rows"] != m:
        time.sleep(0.012)
    out = ref_kernel(data)
    return out + 1 if params["kind"] == "wrong" or (params["kind"] == "late" and calls > 20) else out
"""


def sleeper(*kinds):
    return SLEEPER.replace("KINDS", repr(["good", *kinds]))


def run(folder, *arguments, shapes=()):
    """With one thread: on a busy machine, torch's threads wait for each other longer than any of the sleeps."""
    options = [word for shape in shapes for word in ("--shape", shape)]
    return harness(*arguments, *options, cwd=folder, env={"OMP_NUM_THREADS": 1, **NO_GPU})
