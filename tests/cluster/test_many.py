"""Folders of submissions, and tables of hundreds."""

import io
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from harness.config import submission_files
from harness.config.variants import _name_files, select_variants
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.report.terminal.results_table import print_run
from harness.terminal import console
from tests.cli import ROOT, SMALL, harness, write_variant
from tests.cluster.submissions import RIGHT, write_submissions
from tests.runs import make_run

WORKSPACE = open_workspace(ROOT / "harness.yaml")


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = "v10.py v2.py V3.PY task.py notes.md .old/v1.py env/pyvenv.cfg env/x.py a/new/s.py b/new/s.py c/s.py"
    for file in [*files.split(), "[x]/asm.py"]:
        (tmp_path / "subs" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "subs" / file).touch()
    return lambda *words: [variant.name for variant in select_variants(WORKSPACE, words)]


def test_a_folder_or_glob_gives_its_submissions_under_distinct_names(names):
    assert names("subs") == ["[x]/asm", "a/new/s", "b/new/s", "c/s", "v2", "V3", "v10"]
    assert names("subs/v*.py", "subs/v2.py", "ck") == ["v2", "v10", "ck"]
    assert names("subs/**/s.py") == names("subs/[abc]") == ["a/new/s", "b/new/s", "c/s"]
    assert names("subs/[x]") == names("subs/[x]/asm.py") == ["[x]/asm"]
    assert names("subs/task.py") == ["task"]
    assert sorted(names(str(ROOT / "variants"))) == sorted(WORKSPACE.variants)


def test_an_empty_or_huge_folder_is_refused(names, monkeypatch):
    for word in ("subs/*.hip", "subs/*.md"):
        with pytest.raises(HarnessError, match=r"no variant .* was found"):
            names(word)
    monkeypatch.setattr(submission_files, "MAX_FILES", 6)
    with pytest.raises(HarnessError, match="more than 6 variants"):
        names("subs")


@given(st.sets(st.lists(st.sampled_from(["a", "a-2", "asm"]), min_size=1, max_size=5).map(tuple), max_size=30))
def test_no_two_files_share_a_name(paths):
    names = _name_files([Path("/" + "/".join(parts) + ".py") for parts in paths], WORKSPACE)
    assert len(set(names.values()) - set(WORKSPACE.variants)) == len(paths)


def test_a_table_of_hundreds_shows_the_best_the_failures_and_a_count():
    run = make_run({"baseline": 900.0, **{f"v{n}": "fail" if n % 100 == 0 else 5 * 1.01**n for n in range(500)}})
    for result in run.results:
        result.warn("the same for all", "other")
    print_run(console(file=(file := io.StringIO())), run)
    lines = file.getvalue().splitlines()
    assert len(lines) < 60 and max(map(len, lines)) <= 80
    assert "501 variants: 496 pass, 5 fail." in lines and "  v0, v100, v200, v300, v400" in lines
    assert {line.split()[0] for line in lines if "×" in line} == {"baseline", *(f"v{n}" for n in range(1, 11))}
    assert sum("the same for all" in line for line in lines) == 1


@pytest.mark.slow
def test_a_folder_with_broken_submissions_gets_every_verdict(tmp_path):
    verdicts = write_submissions(tmp_path / "subs", 21)
    done = harness("test", "subs", "--shape", SMALL, "--device", "cpu", "--jobs", 2, cwd=tmp_path)
    assert (done.code, "21 variants: 16 pass, 4 error, 1 fail." in done.out, "v0/" in done.out) == (1, True, False)
    assert "ValueError: no such tile v7/submission" in done.said
    run = harness("show", "--json", cwd=tmp_path).json
    assert [(row["variant"], row["status"]) for row in run["results"]] == list(verdicts.items())
    assert "v0/submission" in harness("show", "--details", cwd=tmp_path).out


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_jobs_sets_how_many_workers_run_at_once(tmp_path, jobs):
    source = f"""
import glob, os, time
open(f"{{os.getpid()}}.pid", "w").close()
while len(glob.glob("*.pid")) < {jobs}:
    time.sleep(0.02)
time.sleep(0.2)
assert sum(os.path.exists("/proc/" + name[:-4]) for name in glob.glob("*.pid")) <= {jobs}
{RIGHT}"""
    files = [write_variant(tmp_path, name, source) for name in "abcd"]
    assert (
        harness("test", *files, "--shape", SMALL, "--device", "cpu", "-j", jobs, "--timeout", 30, cwd=tmp_path).code
        == 0
    )


@pytest.mark.slow
def test_bench_ends_with_its_report_and_keeps_its_exit_code(tmp_path):
    building = """
import time
from harness.portable import observe
with observe.compiling("a short build"):
    time.sleep(0.6)
"""
    files = [write_variant(tmp_path, "right", building + RIGHT), write_variant(tmp_path, "broken", "1 / 0")]
    done = harness("bench", *files, "--shape", SMALL, "--device", "cpu", "--report", cwd=tmp_path)
    assert (done.code, done.out.splitlines()[-1]) == (1, "Report in reports/index.html")
    assert next(tmp_path.glob("results/*.json")).stem in (tmp_path / "reports" / "index.html").read_text()
    assert "right: compiling (a short build)" in done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("test asm --detach", "Add --executor slurm"),
        ("test asm --jobs 0", "--jobs"),
        ("collect", "Nothing to collect"),
        ("test asm --executor slurm", "Slurm"),
    ],
)
def test_bad_usage_is_told_before_anything_runs(tmp_path, arguments, words):
    done = harness(*arguments.split(), cwd=tmp_path, env={"PATH": tmp_path})
    assert (done.code, words in done.err, "Traceback" in done.err) == (2, True, False)
    assert not list(tmp_path.glob("results/*.json"))
