"""The first suggestion for a kernel with a known flaw names it, and mending it gains much of what was promised."""

from pathlib import Path

import msgspec
import pytest

from harness.analysis.suggestions import suggestions
from harness.model.records import Run
from harness.report.breakdown_text import advice
from tests.cli import harness, write_variant
from tests.estimates.flawed import FLAWED

PROBLEM = Path(__file__).parent / "product"
SETTINGS = f"""
problem: {PROBLEM}
variants:
  flawed: {{path: flawed.py, target: gfx950}}
  mended: {{path: mended.py, target: gfx950}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("flaw", FLAWED)
def test_the_first_suggestion_names_the_flaw_and_keeps_half_its_promise(flaw, tmp_path):
    case = FLAWED[flaw]
    write_variant(tmp_path, "flawed", case.flawed)
    write_variant(tmp_path, "mended", case.mended)
    (tmp_path / "harness.yaml").write_text(SETTINGS)
    shape = "m={},n={},k={}".format(*case.shape.split("x"))
    done = harness("bench", "--shape", shape, "--device", "cpu", "--json", cwd=tmp_path)
    assert done.code == 0, done.said
    results = {result.variant: result for result in msgspec.json.decode(done.out, type=Run).results}

    first = suggestions(results["flawed"])[0]
    gain = results["flawed"].estimate.ns - results["mended"].estimate.ns
    print(f"{advice(first)} Mending it saves {gain / 1e3:.2f} µs of {results['flawed'].estimate.ns / 1e3:.2f}.")
    assert first.flaw == flaw
    assert gain >= first.gain_ns / 2
