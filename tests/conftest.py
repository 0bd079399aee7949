import gc
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from harness.running.fork_server import GPU_NODES
from tests.once import made_once

# Tests run side by side, and so do their workers. Threads of torch would only spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("HARNESS_KEEP_WARM", None)  # each test chooses
# An aiter that the developer has set up would change verdicts. The binaries from `make setup` are still found.
os.environ["HARNESS_AITER"] = str(Path(__file__).parent / "no-aiter-here")
os.environ["HARNESS_AITER_FROM"] = "none"  # no test contacts GitHub
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores the Ctrl-C that tests send

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@cache
def has_gpu():
    if not any(Path(node).exists() for node in GPU_NODES):
        return False
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from all that the tests import, torch above all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def warm_servers_end():
    """They end when their sockets are deleted. The path of a socket must be short."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.environ["XDG_RUNTIME_DIR"] = folder
        yield


def pytest_terminal_summary(terminalreporter):
    """Say how many tests were skipped for each reason."""
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.getreports("skipped"))
    if reasons:
        terminalreporter.section(f"{reasons.total()} tests were skipped")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:5}  {reason}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def aiter_checkout():
    """The leaderboard's commit of aiter, which the project does not ship."""
    if not (folder := os.environ.get("HARNESS_TEST_AITER")):
        pytest.skip("HARNESS_TEST_AITER is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder outside the checkout, into which the wheel is installed. Put it alone on PYTHONPATH."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, Path(__file__).parent.parent], check=True)
        subprocess.run([*pip, "install", "--no-deps", "--target", folder / "site", *folder.glob("*.whl")], check=True)

    return made_once(tmp_path_factory, "installed", install) / "site"


@pytest.fixture(scope="session")
def samples():
    """Other people's files, which the project does not ship: a folder with submissions/ and popcorn-logs/."""
    if not (folder := os.environ.get("HARNESS_TEST_SAMPLES")):
        pytest.skip("HARNESS_TEST_SAMPLES is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
