"""Run the real command on a machine that pretends to have ROCm. pretence.py is the worker's side of it."""

import os
from pathlib import Path

from tests.cli import environment, harness

DEVICE_NAME = "pretended GPU (a test, which measures nothing)"
HIP_VERSION = "7.1.0-pretended"
LAUNCH_MICROSECONDS = 1000
TROUBLE_VARIABLE = "PRETENDED_TROUBLE"


def on_rocm(*arguments, cwd, home, installed, trouble="", **variables):
    command, *rest = arguments
    return harness(
        command, "--device", "cuda", *rest, cwd=cwd, env=variables | rocm_variables(home, installed, trouble)
    )


def rocm_variables(home, installed, trouble=""):
    """`home` gets the caches of Triton and aiter, and `installed` are further folders of packages."""
    import_path = [Path(__file__).parent / "site", *installed, environment()["PYTHONPATH"]]
    return {
        "PYTHONPATH": os.pathsep.join(map(str, import_path)),
        "TRITON_HOME": home,
        "TRITON_LIBHIP_PATH": home / "libamdhip64.so",
        TROUBLE_VARIABLE: trouble,
    }
