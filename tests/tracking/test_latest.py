"""What `latest` stands for, where runs of several kinds share a folder."""

from tests.cli import ROOT, harness
from tests.runs import make_run, store

BLEND = ROOT / "tests/problems/checkout/problems/drills/blend"


def test_latest_is_of_the_chosen_problem(tmp_path):
    ours, theirs = make_run({"a": 10.0}, number=1), make_run({"a": 10.0})
    theirs.problem = "drill-blend"
    store(tmp_path, ours)
    none = harness("show", "--problem", BLEND, cwd=tmp_path)
    assert (none.code, "no run of drill-blend" in none.err) == (2, True)
    store(tmp_path, theirs)
    assert harness("show", "--json", "--problem", BLEND, cwd=tmp_path).json["id"] == theirs.id
    assert harness("show", "--json", cwd=tmp_path).json["id"] == ours.id


def test_pack_starts_from_the_newest_run_with_times(tmp_path):
    timed, other = make_run({"a": 10.0}), make_run({"a": 10.0}, number=2)
    other.problem = "drill-blend"
    store(tmp_path, timed, make_run({"a": 10.0}, number=1, mode="test"), other, versions=())
    assert f"from run {timed.id}: a is left out: its source was not found" in harness("pack", cwd=tmp_path).said
