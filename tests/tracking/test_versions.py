"""A competitor's week: logs with their sources, through import, versions, note, source, compare, gate and export."""

import csv
import io
import json
import shutil
import subprocess
from itertools import permutations

import numpy as np
import pytest

from harness.analysis.history.source_diff import changed_lines
from harness.analysis.history.versions import summarise_run, version_tables
from harness.analysis.stats.compare import compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.model.records import Note
from harness.report.terminal.version_table import print_versions
from harness.terminal import console
from tests import popcorn
from tests.cli import COMMAND, environment, git, harness
from tests.popcorn import PLAIN, RANKED, benchmark_log, chatter, checked_log, local_report, ranked_report
from tests.report.pages import WORKSPACE
from tests.runs import CASES, imported_run, make_run

TIMES = {
    "v8": PLAIN,
    "v9": [6.0, 20.0, 8.0, 6.67, 15.0, 12.6],
    "v10": [6.25, 14.0, 8.02, 6.6, 15.1, 12.6],
    "v11": [5.0, 5.0, 5.0, 5.0, 5.0, 5.0],  # it fails its test
}


def source(label):
    return f"BLOCK = '{label}'\r\n" + "SPLIT_K = 4\r\n" * (label == "v9") + "def custom_kernel(data): ...\r\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    logs = {f"{label}.log": benchmark_log(times, job) for job, (label, times) in enumerate(TIMES.items(), 100)}
    logs["v8.log"] += chatter() + ranked_report(job=101)
    logs |= {"v11.txt": checked_log(110, failing=1), "v12.log": checked_log(111, failing=0)}
    for name, text in logs.items():
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).with_suffix(".py").write_bytes(source(name.partition(".")[0]).encode())
    assert harness("import", *sorted(logs), "--variant", "mm", cwd=folder).code == 1
    assert harness("note", "v9", "[red]Split K four ways[/red]", cwd=folder).code == 0
    return folder


@pytest.fixture
def week(original, tmp_path):
    return shutil.copytree(original / "results", tmp_path / "results").parent


def rows(folder, *arguments):
    [table] = harness("versions", "--mode", "benchmark", "--json", *arguments, cwd=folder).json["tables"]
    return {row["name"]: row for row in table["rows"]}


def test_the_table_says_which_is_best_where_and_what_changed(original):
    found = rows(original)
    assert list(found) == ["v8", "v9", "v10", "v11", "v12"]
    assert {name: row["best"] for name, row in found.items() if row["best"]} == {
        "v8": ["32x4096x512", "64x7168x2048", "256x3072x1536"],
        "v9": ["4x2880x512", "32x4096x512", "64x7168x2048"],
        "v10": ["score", "16x2112x7168", "32x2880x512"],
    }
    assert [len(row["runs"]) for row in found.values()] == [2, 1, 1, 1, 0]
    assert (found["v10"]["previous"], found["v10"]["lines"]) == ("v9", [1, 2])
    done = harness("versions", cwd=original)
    assert "v9 10.3 6.00* 20.0 8.00* 6.67 15.0* 12.6 pass +2 −1 [red]Split K four ways[/red]" in done.said
    assert "v11 5.00 5.00 5.00 5.00 5.00 5.00 5.00 test fail" in done.said and "16x2112x7168 14.0 v10" in done.said
    assert "leaderboard mode" in done.said and "in order of workflow number" in done.said
    assert max(map(len, done.out.splitlines())) <= 80


def test_a_commit_and_a_clone_change_nothing(original, week):
    git(week, "init")
    git(week, "-c", "core.autocrlf=true", "add", "results")
    git(week, "commit", "-m", "Results")
    git(week, "clone", ".", "clone")
    assert harness("versions", cwd=week / "clone").out == harness("versions", cwd=original).out


def test_grep_searches_notes_and_sources(original):
    assert list(rows(original, "--grep", "FOUR WAYS")) == ["v9"]
    assert rows(original, "--grep", "split_k")["v9"]["matches"] == ["+2: SPLIT_K = 4"]
    assert harness("versions", "--grep", "tl.dot(", cwd=original).out == "No stored version matches.\n"


def test_a_label_stands_for_a_run_of_the_mode_that_both_have(original):
    done = harness("compare", "v8", "V9", "--json", cwd=original)
    assert done.code == 0
    assert done.json["variants"][0]["comparison"]["shapes"][1]["ratio"] == pytest.approx(20 / 16)
    assert harness("show", "v8", "--json", cwd=original).json["protocol"]["mode"] == "leaderboard"
    assert [harness("gate", "v8", new, cwd=original).code for new in ("v10", "v9")] == [0, 1]
    assert harness("gate", "v8", "v11", cwd=original).code in (1, 3)  # quick in benchmark mode, but wrong


def test_sources_come_back_from_imported_versions(original):
    assert harness("source", "mm", "best", cwd=original).out == source("v10").replace("\r", "")
    diff = harness("source", "v8", "--diff", "v9", cwd=original).out
    assert diff.startswith("--- mm@v8\n+++ mm@v9\n") and "\n+SPLIT_K = 4\n" in diff


def test_export_takes_many_runs(original):
    done = harness("export", *sorted((original / "results").glob("*.json")), "--format", "csv", cwd=original)
    scores = [row for row in csv.DictReader(io.StringIO(done.out)) if row["set"] == "score"]
    assert [row["label"] for row in scores if row["mode"] == "benchmark"] == ["v8", "v8", "v9", "v10", "v11"]
    done = harness("export", "v9", "v10", "v12", "--format", "bencher", cwd=original)
    assert {name.split()[0] for name in done.json} == {"mm@v9", "mm@v10"} and "v12: mm has times left out" in done.err
    assert harness("export", "v9", "v10", "--format", "evaluator", cwd=original).code == 2


def test_importing_again_adds_what_was_lacking_and_replaces_nothing(tmp_path):
    (tmp_path / "out.txt").write_text(benchmark_log(1, 5), encoding="utf-8")
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text(f"# {name}\n")
    assert "no source" in harness("import", "out.txt", cwd=tmp_path).said
    assert "--source FILE" in harness("source", "out", cwd=tmp_path).said
    more = ["--source", "a.py", "--label", "tiled", "--note", "two stages", "--date", "2026-03-20"]
    [run] = harness("import", "out.txt", *more, "--json", cwd=tmp_path).json["runs"]
    assert (run["new"], run["added"]) == (False, ["source", "label", "note", "date"])
    again = harness("import", "out.txt", "--source", "b.py", "--label", "other", "--note", "two stages", cwd=tmp_path)
    assert "keeps its source and label" in again.err
    [row] = rows(tmp_path).values()
    assert (row["labels"], row["notes"], row["created"]) == (["tiled"], ["two stages"], "2026-03-20T00:00:00Z")
    assert harness("source", "tiled", cwd=tmp_path).out == "# a.py\n"


def test_a_reused_file_name_and_standard_input_give_versions_of_their_own(tmp_path):
    for job in (1, 2):
        (tmp_path / "out.txt").write_text(benchmark_log(job, job), encoding="utf-8")
        harness("import", "out.txt", cwd=tmp_path)
    piped = {"input": benchmark_log(3, 3).encode(), "cwd": tmp_path, "env": environment(), "capture_output": True}
    subprocess.run([*COMMAND, "import", "-", "--label", "piped"], check=True, **piped)
    assert list(rows(tmp_path)) == ["out", "out-2", "piped"]


@pytest.mark.parametrize(
    ("option", "told"),
    [
        ("--label=latest", "--label"),
        ("--note= ", "A note must have"),
        ("--date=20.3.", "not a date"),
        ("--source=no.py", "no.py"),
    ],
)
def test_a_bad_option_stores_nothing(tmp_path, option, told):
    (tmp_path / "a.log").write_text(benchmark_log(1, 1), encoding="utf-8")
    done = harness("import", "a.log", option, cwd=tmp_path)
    assert done.code == 2 and told in done.err and not (tmp_path / "results").exists()


def test_versions_under_a_name_each_are_one_table_and_compare(tmp_path):
    for job, name in enumerate(("first", "second"), 1):
        (tmp_path / f"{name}.log").write_text(benchmark_log(job, job).replace("submission.py", f"k{job}.py"), "utf-8")
        (tmp_path / f"{name}.py").write_text(f"A = {job}\n")
    harness("import", "first.log", "second.log", cwd=tmp_path)
    assert rows(tmp_path)["second"]["previous"] == "first"
    done = harness("compare", "first", "second", "--json", cwd=tmp_path)
    assert done.code == 0 and done.json["variants"][0]["comparison"]["score"]["ratio"] == pytest.approx(2)
    assert "+A = 2" in harness("source", "first", "--diff", "second", cwd=tmp_path).out


def test_the_newer_forms_of_popcorn(tmp_path):
    sections = [("Tests", popcorn.checks()), ("Benchmarks", popcorn.timings(PLAIN))]
    logs = {
        "secret": chatter() + "Application error: Submission 41 failed secret validation on MI355X; it will not appear",
        "unscored": "Submission 42 completed without a leaderboard score on MI355X; it will not appear",
        "local": local_report(*sections, ("Ranked benchmarks", popcorn.timings(RANKED))),
        "wrong": local_report(("Tests", popcorn.checks(2))),
        "crash": local_report(sections[0], ("Benchmarks", "Execution failed:\nNameError: tl")),
    }
    for name, text in logs.items():
        (tmp_path / f"{name}.log").write_text(text, encoding="utf-8")
    done = harness("import", *(f"{name}.log" for name in logs), "--json", cwd=tmp_path)
    assert (done.code, done.json["skipped"]) == (1, [])
    assert [(run["label"], run["mode"], run["status"]) for run in done.json["runs"]] == [
        *[(name, "leaderboard", "fail") for name in ("secret", "unscored")],
        *[("local", mode, "pass") for mode in ("benchmark", "leaderboard")],
        ("wrong", "test", "fail"),
        ("crash", "benchmark", "error"),
    ]
    local = json.loads((tmp_path / done.json["runs"][3]["path"]).read_text())
    assert local["environment"]["device"] == "B200 on Modal"
    assert [row["stats"]["mean"] / 1e3 for row in local["results"] if row["stats"]] == RANKED


def test_parameters_make_a_version_and_a_label_goes_to_the_code_that_changed():
    runs = [make_run({"mine": 10 + number, "baseline": 20}, number=number) for number in range(4)]
    for run in runs[1:]:
        run.results[0].params = {"block": 64}
    runs[1].label, runs[1].notes = "wide", [Note(text="blocks of 64")]
    runs[3].results = runs[3].results[1:2]  # of a shape that was never tuned
    [table] = version_tables(map(summarise_run, runs))
    mine = [row for row in table.rows if row.version.variant == "mine"]
    assert [(len(row.runs), row.version.labels, row.version.notes) for row in mine] == [
        (1, [], []),
        (3, ["wide"], ["blocks of 64"]),
    ]
    assert mine[1].score == pytest.approx(11_500)
    assert [(len(row.runs), row.version.labels) for row in table.rows if row not in mine] == [(3, [])]


def test_a_time_out_is_settled_by_a_later_pass_and_a_wrong_answer_is_not():
    runs = [make_run({"a": "timeout", "b": "fail", "c": "error"}), make_run({"a": 10, "b": 5}, number=1)]
    runs.append(make_run({"c": 1}, number=2, cases=CASES[:1]))  # it says nothing of the other shapes
    [table] = version_tables(map(summarise_run, runs))
    assert [(row.verdict, len(row.best)) for row in table.rows] == [("pass", 7), ("fail", 0), ("error", 0)]


def test_a_thousand_versions_are_each_one_line():
    runs = (make_run({"a": 10 + number / 100}, number=number, version=number, samples=2) for number in range(1000))
    [table], out = version_tables(map(summarise_run, runs)), io.StringIO()
    print_versions(console(file=out), table, {})
    assert out.getvalue().count(" pass\n") == 1000


def test_changed_lines_are_counted():
    assert changed_lines(b"a\nb\nb\nc\n", b"a\r\nb\r\nd\r\ne\r\nc\r\nc\r\n") == (3, 1)


def test_with_the_leaderboards_noise_a_repeat_passes_and_a_slowdown_fails():
    """Each shape varies by 1.1% on its own, and is printed to three digits."""
    random, thresholds = np.random.default_rng(0), Thresholds.from_settings(WORKSPACE.settings.gate, WORKSPACE.spec)

    def run(factor):
        times = factor * np.array(PLAIN) * np.exp(random.normal(0, 0.011, len(CASES)))
        return imported_run({"a": [float(f"{time:.3g}") for time in times]})

    def verdict(base, new):
        return compare_runs(base, new, thresholds, noise_for(new))[0].verdict

    repeats = [run(1) for _ in range(20)]
    assert np.mean([verdict(*pair) == "same" for pair in permutations(repeats, 2)]) >= 0.8
    assert {verdict(base, run(1.05)) for base in repeats} == {"slower"}
    assert {verdict(base, run(np.array([1, 1.15, 1, 1, 1, 1]))) for base in repeats} == {"slower"}
