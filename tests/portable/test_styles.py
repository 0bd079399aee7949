"""Twelve submissions in differing styles get the right verdict. Those that need a checkout of aiter say so."""

from pathlib import Path

import pytest

from harness.config.aiter import GET_CHECKOUT
from tests.cli import by_variant, harness

HERE = Path(__file__).parent
FILES = sorted([*HERE.glob("submissions/*.py"), *HERE.glob("hip_submissions/*.py")])
# It has a thread for each product, so it gets the test shapes with a narrow N. Whole, they take minutes to emulate.
SCALAR = HERE / "hip_submissions" / "scalar_atomics.py"
NARROW = [f"--shape={shape}" for shape in ("8x128x7168", "16x128x1536", "64x128x1536", "256x128x512")]
WRONG = {"hip_quantiser", "asm_split_k"}
NEED_CHECKOUT = {"config_file", "plain_torch", "requantised_b"}


def verdict_of(row):
    """Return the kind of a wrong or an unsupported result, and otherwise the result's message or status."""
    if row["code"] in ("wrong-output", "kernel-fault"):
        return "wrong"
    if row["status"] == "unsupported" and GET_CHECKOUT in row["message"]:
        return "needs a checkout"
    return row["message"] or row["status"]


@pytest.mark.slow
@pytest.mark.triton
def test_each_gets_its_verdict(tmp_path, device):
    rows = {}
    for arguments in ([file for file in FILES if file != SCALAR], [SCALAR, *NARROW]):
        rows |= by_variant(harness("test", *arguments, "--device", device, "--json", cwd=tmp_path).json)
    verdicts = {name: {verdict_of(row) for row in results} for name, results in rows.items()}
    assert len(FILES) >= 12
    expected = {file.stem: {"wrong" if file.stem in WRONG else "pass"} for file in FILES}
    assert verdicts == expected | {name: {"needs a checkout"} for name in NEED_CHECKOUT}


@pytest.mark.slow
def test_a_checkout_runs_those_that_need_it(tmp_path, aiter_checkout):
    (tmp_path / "harness.yaml").write_text(f"aiter_source: {aiter_checkout}")
    files = [file for file in FILES if file.stem in NEED_CHECKOUT]
    rows = by_variant(harness("test", *files, "--shape=16x3072x1536", "--device", "cpu", "--json", cwd=tmp_path).json)
    assert {name: verdict_of(row) for name, (row,) in rows.items()} == dict.fromkeys(NEED_CHECKOUT, "pass")
