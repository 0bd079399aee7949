"""The interval of a score, on a real H100 run with three rounds and an emulated variant that has one."""

import re

from harness.store.files import read_run
from tests.cli import ROOT, harness
from tests.report.pages import page_of, words_of

EXAMPLE = ROOT / "results" / "example-h100.json"


def test_only_ranked_variants_decide_where_the_interval_is_said_to_come_from(tmp_path):
    run = read_run(EXAMPLE)
    assert {len(row.rounds) for row in run.results if row.stats and row.variant == "hip_mfma"} == {1}
    assert "one process to the next, as measured between the rounds." in words_of(page_of(tmp_path / "three", run))

    for row in run.results:
        if row.variant == "asm":
            del row.rounds[1:]
    assert "one process to the next: the default of" in words_of(page_of(tmp_path / "one", run))


def test_page_and_terminal_give_the_same_intervals(tmp_path):
    table = harness("show", EXAMPLE, cwd=tmp_path).out.split("\n\n")[1]
    intervals = re.findall(r"[\d.]+–[\d.]+", table)
    page = words_of(page_of(tmp_path, read_run(EXAMPLE)))
    assert len(intervals) == 7  # six measured scores, and the range of hip_mfma's estimate
    assert [interval for interval in intervals if interval not in page] == []
