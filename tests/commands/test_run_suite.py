"""`harness run -m`: a test suite gets the emulator's verdicts, and `--profile` its counts."""

import re
from xml.etree import ElementTree

import pytest

from tests.cli import harness
from tests.portable.made_up_aiter import made_up_checkout, write

KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 64), 1.0)

def launch(room):
    out = torch.zeros(room, device="cuda")
    fill[(1,)](out)
    return out
"""
TESTS = """
import aiter, pytest, reference
from harness.portable.observe import warn
from utils import launch

@pytest.fixture(scope="module")
def lacking():
    aiter.layer_norm(None)

def test_right():
    assert launch(64).sum() == launch(64).sum() == 64
    assert aiter.ops.shuffle.shuffle_weight(None, new_option=7) == 7

def test_wrong():
    assert launch(64).sum() == 0

def test_fault():
    launch(32)

def test_caught_fault():
    with pytest.raises(BaseException):
        launch(32)

@pytest.mark.xfail
def test_expected_fault():
    launch(32)

def test_fallback():
    try:
        aiter.layer_norm(None)
    except Exception:
        pass

@pytest.mark.parametrize("turn", [1, 2])
def test_fixture(lacking, turn):
    pass

def test_hazard():
    warn("a wait is missing", "kernel-hazard")

def test_right_after_all_that():
    assert launch(64).sum() == 64
"""


@pytest.fixture
def clone(tmp_path):
    files = {"utils.py": KERNELS, "test_ops.py": TESTS, "test_import.py": "import amdsmi\ndef test_never(): pass"}
    files["aiter/test_inside.py"] = "def test_inside_the_package(): assert __name__ == 'aiter.test_inside'"
    return made_up_checkout(tmp_path, files)


def run_pytest(folder, *arguments, options=()):
    return harness("run", "--device", "cpu", *options, "-m", "pytest", "-p", "no:benchmark", *arguments, cwd=folder)


def test_each_test_gets_its_own_verdict_and_its_launches(clone):
    done = run_pytest(clone, "--junitxml=out.xml", options=["--profile"])
    verdicts = {}
    for case in ElementTree.parse(clone / "out.xml").iter("testcase"):
        verdicts[case.get("name")] = " ".join(f"{part.tag}: {part.text}" for part in case)
    fault = r"failure: utils.py:6: .*fill stores outside"
    lacking = r"skipped: .*unsupported: aiter's layer_norm, which needs ROCm"
    expected = {
        "test_right": "$",
        "test_wrong": "failure: .*assert",
        "test_fault": fault,
        "test_caught_fault": fault,
        "test_expected_fault": fault,
        "test_fallback": lacking,
        "test_fixture[1]": lacking,
        "test_fixture[2]": lacking,
        "test_hazard": "skipped: .*unverified: a wait is missing",
        "test_right_after_all_that": "$",
        "test_inside_the_package": "$",
        "test_import": "skipped: .*unsupported: importing amdsmi",
    }
    assert (done.code, verdicts.keys()) == (1, expected.keys()), done.out
    for name, pattern in expected.items():
        assert re.match(pattern, verdicts[name], re.DOTALL), name
    assert "harness: aiter is files-" in done.out
    assert re.search(r"::test_right kernel times .*? fill 2 1 \d+ 0 0 256 \d+ 0 \d+\.\d\d ", done.said), done.out


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "code"), [("right or fallback", 0), ("right or hazard", 3), ("fallback", 3)])
def test_a_suite_that_is_unverified_or_wholly_unsupported_gets_no_verdict(clone, chosen, code):
    done = run_pytest(clone, "-k", chosen)
    assert done.code == code, done.said


@pytest.mark.slow
def test_a_test_that_ends_the_session_hides_no_fault(clone):
    source = """
import pytest
from utils import launch

def test_leaves():
    with pytest.raises(BaseException):
        launch(32)
    pytest.exit("enough", returncode=0)
"""
    write(clone, {"test_leaves.py": source})
    done = run_pytest(clone, "test_leaves.py")
    assert (done.code, "fill stores outside" in done.err) == (1, True), done.said


@pytest.mark.slow
def test_a_fault_after_the_end_of_a_script_fails_it(clone):
    write(clone, {"late.py": "import atexit\nfrom utils import launch\natexit.register(launch, 32)"})
    done = harness("run", "--device", "cpu", "-m", "late", cwd=clone)
    assert (done.code, "error: utils.py:6" in done.err) == (1, True), done.said


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["pytest"], 2, "put -m before its name"),
        (["--profile", "--device", "0", "utils.py"], 2, "needs --device cpu"),
        (["--aiter", "csrc", "utils.py"], 2, "holds no aiter/ops/triton"),
        pytest.param(["--device", "cpu", "-m", "absent.module"], 2, "no module named absent", marks=pytest.mark.slow),
        pytest.param(["--device", "cpu", "-m", "pytest", "-n2"], 4, "leave out -n", marks=pytest.mark.slow),
    ],
)
def test_bad_input_is_refused(clone, arguments, code, cause):
    done = harness("run", *arguments, cwd=clone)
    assert (done.code, cause in done.said) == (code, True), done.said
