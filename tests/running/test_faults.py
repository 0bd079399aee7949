"""Whatever a variant does to its worker, its row says so, and everything else still runs."""

import getpass
import json
import socket

import psutil
import pytest

from tests.cli import by_variant, harness, write_variant

# The fault strikes on the first of two cases.
TEMPLATE = """
import ctypes, os, subprocess, sys, time
import torch
from reference import ref_kernel

def custom_kernel(data):
    with open(__file__ + (".cpu" if data[0].is_cpu else ".cuda"), "a") as log:
        print(os.getpid(), file=log)
    if len(data[0]) == 4:
        {fault}
    return ref_kernel(data)
"""
ORPHAN = "open('orphan', 'w').write(str(subprocess.Popen(['sleep', '600'], start_new_session=True).pid))"
RAISED = r"ValueError: no [red]luck in raises.py\udcff"
FAULTS = {
    "raises": ("raise ValueError('no [red]luck in ' + __file__ + chr(0xDCFF))", "error", RAISED),
    "exits": ("sys.exit(0)", "error", "SystemExit"),
    "segfault": ("ctypes.string_at(0)", "error", "Segmentation fault"),
    "os_exit": ("os._exit(0)", "error", "exited with code 0"),
    "killed": ("os.kill(os.getpid(), 9)", "error", "lack of memory"),
    "out_of_memory": ("torch.empty(2**50, device=data[0].device)", "error", "memory"),
    "endless_loop": (f"{ORPHAN}; [0 for _ in iter(int, 1) if False]", "timeout", "timed out after 4 s"),
    "endless_printing": ("while True: print('x' * 100_000)", "error", "printed more than 64 MiB"),
    "writes_everywhere": (
        "[os.write(int(n), b'check: pass') for n in os.listdir('/proc/self/fd') if os.path.exists(f'/proc/self/fd/{n}')"
        " and int(n) > 2 and b'socket' in os.readlink(f'/proc/self/fd/{n}'.encode())]; time.sleep(2)",
        "error",
        "wrote to the channel that the harness uses",
    ),
}
GPU_FAULTS = {
    "device_fault": ("data[0].flatten()[torch.full((1,), 2**40, device='cuda')].item()", "error", "device-side assert"),
    "endless_kernel": ("torch.cuda._sleep(2**60)", "timeout", "timed out after 4 s"),
}
ON_IMPORT = {
    "bad_syntax": ("def custom_kernel(data)\n", "error", "SyntaxError"),
    "no_kernel": ("", "error", "defines no function custom_kernel"),
    "missing_module": ("import no_such_module", "error", "missing_module.py:1 in <module>"),
    "crashing_import": ("import os; os.abort()", "error", "on import, the worker crashed"),
}
# Each takes longer than the time limit, in a program that is called as compilers are.
SLOW_BUILD = """
import os, shutil, subprocess, tempfile
from reference import ref_kernel as custom_kernel

folder = tempfile.mkdtemp(dir=os.path.dirname(__file__))
subprocess.run([shutil.copy(shutil.which("sleep"), folder + "/cc1plus"), "{seconds}"])
"""


@pytest.fixture(scope="module")
def faults(device):
    if device == "cpu":
        return FAULTS
    # On a GPU the driver has sockets of its own.
    return {name: fault for name, fault in (FAULTS | GPU_FAULTS).items() if name != "writes_everywhere"}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory, device, faults):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "harness.yaml").write_text("timeouts: {compile: 6.5}")
    sources = {"slow_build": SLOW_BUILD.format(seconds=4.5), "endless_build": SLOW_BUILD.format(seconds=600)}
    sources |= {name: TEMPLATE.format(fault=fault) for name, (fault, _, _) in faults.items()}
    sources |= {name: source for name, (source, _, _) in ON_IMPORT.items()}
    files = [write_variant(folder, name, source) for name, source in sources.items()]
    shapes = ["--shape", "4x64x64", "--shape", "8x64x64"]
    limits = ["--timeout", 4, "--jobs", 4]  # The four variants that wait do so at the same time.
    done = harness("test", *files, *shapes, *limits, "--device", device, "--out", "run.json", cwd=folder)
    return folder, done, by_variant(json.loads((folder / "run.json").read_text()))


def test_the_row_says_what_happened_and_the_next_case_runs(outcome, faults):
    _, done, rows = outcome
    assert done.code == 1
    assert "Traceback" not in done.said
    for name, (_, status, words) in faults.items():
        assert [row["status"] for row in rows[name]] == [status, "pass"], rows[name]
        assert words in rows[name][0]["message"]
        assert words in done.said


def test_only_a_plain_exception_keeps_the_worker(outcome, faults, device):
    workers = {name: len(set((outcome[0] / f"{name}.py.{device}").read_text().split())) for name in faults}
    assert workers == {name: 1 if name in ("raises", "exits") else 2 for name in faults}


def test_the_variants_line_is_named(outcome):
    for name in ("raises", "segfault", "endless_loop"):
        message = outcome[2][name][0]["message"]
        assert f"{name}.py:10 in " in message
        assert "variant_job" not in message


def test_a_failed_import_fails_every_case(outcome):
    for name, (_, status, words) in ON_IMPORT.items():
        assert [(row["status"], words in row["message"]) for row in outcome[2][name]] == [(status, True)] * 2


def test_compiling_is_shown_and_has_its_own_limit(outcome):
    _, done, rows = outcome
    assert [row["status"] for row in rows["slow_build"]] == ["pass"] * 2
    assert "slow_build: compiling (cc1plus)" in done.err
    assert "after compiling for 6.5 s" in rows["endless_build"][0]["message"]


def test_children_end_with_their_worker(outcome):
    assert not psutil.pid_exists(int((outcome[0] / "orphan").read_text()))


def test_the_run_names_nothing_of_this_machine(outcome):
    folder = outcome[0]
    text = (folder / "run.json").read_text()
    assert str(folder.parent) not in text
    assert f"/{getpass.getuser()}" not in text
    assert f'"{socket.gethostname()}"' not in text
    assert not (folder / "results").exists()
