"""Twelve submissions in differing styles get the right verdict, and none is unsupported."""

from pathlib import Path

import pytest

from tests.cli import by_variant, harness

HERE = Path(__file__).parent
FILES = sorted([*HERE.glob("submissions/*.py"), *HERE.glob("hip_submissions/*.py")])
# It has a thread for each product, so it gets the test shapes with a narrow N. Whole, they take minutes to emulate.
SCALAR = HERE / "hip_submissions" / "scalar_atomics.py"
NARROW = [f"--shape={shape}" for shape in ("8x128x7168", "16x128x1536", "64x128x1536", "256x128x512")]
WRONG = {"hip_quantiser", "asm_split_k"}


def verdict_of(row):
    """Return "wrong" for a wrong answer or a fault, and otherwise the result's message or status."""
    if row["code"] in ("wrong-output", "kernel-fault"):
        return "wrong"
    return row["message"] or row["status"]


@pytest.mark.slow
@pytest.mark.triton
def test_each_gets_its_verdict(tmp_path, device):
    rows = {}
    for arguments in ([file for file in FILES if file != SCALAR], [SCALAR, *NARROW]):
        rows |= by_variant(harness("test", *arguments, "--device", device, "--json", cwd=tmp_path).json)
    verdicts = {name: {verdict_of(row) for row in results} for name, results in rows.items()}
    assert len(FILES) >= 12
    assert verdicts == {file.stem: {"wrong" if file.stem in WRONG else "pass"} for file in FILES}
