"""`harness import`, and the reading of popcorn's logs."""

import json
import textwrap
from datetime import datetime
from statistics import geometric_mean

import pytest
from hypothesis import given, strategies as st

from harness.analysis.stats.score import standings
from harness.config.workspace import Workspace, open_workspace
from harness.paths import builtin_root
from harness.popcorn.decoding import MAX_LINES, lines_of
from harness.popcorn.log import MAX_LOG_BYTES, read_log
from harness.popcorn.report import Refusal
from harness.workflows.imports.logs import Imported, import_logs
from harness.workflows.imports.runs import Leaderboard, runs_of
from tests import popcorn
from tests.cli import harness
from tests.popcorn import ALL_WELL, PLAIN, RANKED, chatter, json_report, ranked_report, section, text_report

BUILT_IN = open_workspace(builtin_root() / "harness.yaml")
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "colour": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "from a web page": lambda text: text.replace(": ", ":\u00a0").replace("(", "\uff08").encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "CI log": lambda text: textwrap.indent(text, "2026-03-01T10:00:00.1234567Z ").encode(),
}
CODE_PAGES = ["cp437", "cp850", "cp1252", "latin-1", "cp866", "koi8-r", "cp932", "gbk", "gb18030"]
GARBLED_BY = {
    "PowerShell": lambda text, page: text.encode().decode(page, errors="replace").encode("utf-16"),
    "saving": lambda text, page: text.encode(page, errors="replace"),
}
WITH_SYMBOLS = {
    "ranked": chatter() + ranked_report(),
    "secret failure": ranked_report(secret=[*ALL_WELL[:2], "❌ Leaderboard run failed"]),
    "failed test": popcorn.checked_log(job=1, failing=2),
    "time-out": text_report(["❌ Running tests failed (timeout)"], ""),
    "times alone": section("Ranked Benchmark", popcorn.timings(RANKED).replace(" ± 0.03", "")),
    "tests alone": section("✅ Passed 4/4 tests", popcorn.checks()),
    "cases before JSON": popcorn.timings(PLAIN) + json_report(modes=["benchmark"]),
    "local": popcorn.local_report(("Tests", popcorn.checks(failing=1))),
}


@pytest.fixture
def take(tmp_path):
    """Return a function that imports a log, and returns its runs by mode and its messages."""

    def run(content):
        log = tmp_path / "out.json"
        log.write_bytes(content.encode() if isinstance(content, str) else content)
        items = list(import_logs(Workspace(tmp_path, None, BUILT_IN.settings, {}), [log], None))
        runs = {item.run.protocol.mode: item.run for item in items if isinstance(item, Imported)}
        return runs, " ".join(item.message for item in items if not isinstance(item, Imported))

    return run


def means(run):
    return [result.stats.mean / 1e3 for result in run.results if result.stats]


def statuses(run, case_set="benchmark"):
    return [result.status for result in run.results if result.set == case_set]


def test_a_ranked_report_gives_two_runs_that_stay_apart(take):
    runs, said = take(chatter(file="C:\\work\\tiled.py") + ranked_report())
    assert not said
    assert (means(runs["benchmark"]), means(runs["leaderboard"])) == (PLAIN, RANKED)
    ranked = runs["leaderboard"]
    check, *_, last = ranked.results
    assert (check.set, check.max_error, check.variant, check.fidelity) == ("test", 0.25, "tiled", "native")
    assert list(last.case.items()) == [("m", 256), ("n", 3072), ("k", 1536), ("seed", 7856)]
    assert (last.stats.err, last.stats.best, last.stats.worst, last.stats.runs) == (30, 950, 1.5e6, None)
    assert standings(ranked)[0].score == pytest.approx(geometric_mean(RANKED) * 1e3)
    assert (ranked.origin, ranked.environment.model, ranked.environment.runtime) == ("imported", "gfx950/256", "7.1")
    assert "box-17" not in repr(ranked)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("log", [chatter() + ranked_report(), json_report()], ids=["text", "json"])
def test_the_way_of_saving_changes_nothing(take, form, log):
    saved, said = take(SAVED_AS[form](log))
    assert not said
    score = 9.1 if "Geomean" in log else geometric_mean(RANKED)
    assert standings(saved["leaderboard"])[0].score == pytest.approx(score * 1e3)
    assert take(log)[0] == saved


@pytest.mark.parametrize("cause", GARBLED_BY)
@pytest.mark.parametrize("log", WITH_SYMBOLS)
def test_a_log_garbled_by_a_code_page_is_refused_with_the_remedy(take, log, cause):
    for page in CODE_PAGES:
        runs, said = take(GARBLED_BY[cause](WITH_SYMBOLS[log], page))
        assert not runs, page
        assert "garbled by a code page" in said, page
        assert "Save the log as UTF-8" in said


@pytest.mark.parametrize("cause", GARBLED_BY)
def test_a_json_report_has_no_symbols_to_garble(take, cause):
    runs, _ = take(GARBLED_BY[cause](json_report(), "cp437"))
    assert standings(runs["leaderboard"])[0].score == 9100


def test_a_garbled_secret_part_is_not_overlooked(take):
    garbled_failure = "❌ Leaderboard run failed".encode().decode("cp437")
    runs, said = take(ranked_report(secret=[*ALL_WELL[:2], garbled_failure]))
    assert not runs
    assert "garbled by a code page" in said


def test_a_program_may_print_any_bytes(take):
    printed = section("Program stdout", "输入 m: 4; n: 8\n> ? Testing failed\nBYTES\n")
    log = text_report(ALL_WELL[1:2], section("Benchmarks", popcorn.timings(PLAIN)) + printed)
    runs, said = take(log.encode().replace(b"BYTES", b"\xff \xb1 \xb5s"))
    assert not said
    assert means(runs["benchmark"]) == PLAIN


def test_a_report_that_is_still_a_json_string(take):
    parts = ranked_report().strip().strip('"').split('","')
    assert means(take(json.dumps(parts, separators=(",", ":")))[0]["leaderboard"]) == RANKED


def test_a_section_pasted_alone(take):
    runs, _ = take(section("Ranked Benchmark", popcorn.timings(RANKED)))
    assert list(runs) == ["leaderboard"]
    assert means(runs["leaderboard"]) == RANKED


def test_a_mismatch_under_a_success_header(take):
    times = [*RANKED[:3], "Number of mismatched elements: 9\\\nERROR at (0, 1): 2.0 3.0", None, None]
    runs, _ = take(ranked_report(times, [*ALL_WELL[:2], "❌ Leaderboard run failed"]))
    assert statuses(runs["benchmark"]) == ["pass"] * 6
    assert statuses(runs["leaderboard"]) == ["pass"] * 3 + ["fail"] * 3
    assert runs["leaderboard"].results[7].message == "Number of mismatched elements: 9\nERROR at (0, 1): 2.0 3.0"
    assert standings(runs["leaderboard"])[0].score is None


@pytest.mark.parametrize(
    ("cause", "ending", "status", "told"),
    [
        ("internal error 1", "exited with error code **1** after 3.10 seconds.", "error", "error code 1"),
        ("timeout", "**timed out** after 540.00 seconds.", "timeout", "timed out after 540.00 seconds"),
    ],
)
def test_a_crash_under_a_success_header(take, cause, ending, status, told):
    printed = 'File "/home/ann/submission.py", line 3\n> ✅ Benchmarking successful\nNameError: tl'
    runs, _ = take(text_report([f"❌ Running tests failed ({cause})"], popcorn.crash(ending, printed)))
    assert list(runs) == ["test"]
    assert statuses(runs["test"], "test") == [status] * 4
    message = runs["test"].results[0].message
    assert told in message
    assert "NameError: tl" in message
    assert "/home" not in message
    assert "names no leaderboard" in runs["test"].warnings[0]


def test_a_failed_test_ends_a_ranked_submission(take):
    runs, _ = take(text_report(["❌ Testing failed"], section("Test log", popcorn.checks(1)), ALL_WELL))
    assert list(runs) == ["leaderboard"]
    assert statuses(runs["leaderboard"], "test") == ["pass", "fail", "pass", "pass"]
    assert statuses(runs["leaderboard"]) == ["fail"] * 6


def test_a_failed_secret_run_fails_the_ranked_run_alone(take):
    runs, _ = take(ranked_report(secret=[*ALL_WELL[:2], "❌ Running leaderboard failed (timeout)"]))
    assert [standings(runs[mode])[0].status for mode in ("benchmark", "leaderboard")] == ["pass", "timeout"]
    assert "secret" in runs["leaderboard"].results[-1].message


@pytest.mark.parametrize("header", ["**Mi355X On Git Hub (Secret) ✅ Success**", "MI355X on GitHub (secret) success"])
def test_a_secret_failure_counts_however_its_header_was_copied(take, header):
    log = ranked_report(secret=[*ALL_WELL[:2], "❌ Leaderboard run failed"])
    runs, said = take(log.replace("**MI355X on GitHub (secret) ✅ success**", header))
    assert not said
    assert standings(runs["leaderboard"])[0].status == "fail"


@pytest.mark.parametrize("failing", [None, ("leaderboard", False), ("test", True)])
def test_a_json_report_gives_the_public_score(take, failing):
    [run] = take(json_report(failing=failing))[0].values()
    [standing] = standings(run)
    assert (standing.variant, run.created, run.results) == ("fused", "2026-06-01T08:05:00Z", [])
    assert (standing.status, standing.score) == (("fail", None) if failing else ("pass", 9100))


def test_cases_before_a_json_report(take):
    runs, _ = take(popcorn.timings(PLAIN) + "\n" + json_report(modes=["benchmark"]))
    assert means(runs["benchmark"]) == PLAIN


@pytest.mark.parametrize(
    ("log", "told"),
    [
        (chatter("amd-moe") + ranked_report(), "from the leaderboard amd-moe, not amd-mxfp4-mm"),
        (json_report(leaderboard="amd-moe"), "from the leaderboard amd-moe"),
        (ranked_report().replace("k: ", "heads: "), "another problem's report"),
        (ranked_report().replace("n: 2880", "n: 1024"), "has no case 256x1024x512"),
        (ranked_report().replace("Instinct MI355X", "Instinct MI300X"), "from the GPU AMD Instinct MI300X"),
        (
            chatter() + "Application error: Rate limit exceeded",
            "out.json:8: no result for amd-mxfp4-mm: popcorn failed",
        ),
        (chatter(), "the log ends before the report"),
        (json_report(done=False), "had not finished"),
        (json_report(score=-1.0), "not a possible score"),
        (json_report(runs=[{"mode": "test"}]), "missing required field `passed`"),
        (json_report(modes=["test", "audit", "leaderboard"]), "unknown mode 'audit'"),
        (json_report()[:-4], "damaged or cut off"),
        (ranked_report(RANKED[:4]), "has 4 of 6 cases"),
        (ranked_report().replace("17.0", "17,0"), "cannot read '⏱ 17,0 ± 0.03"),
        (ranked_report().replace("17.0", "0.0"), "not a possible time"),
        ("", "no complete report"),
    ],
    ids=lambda value: value[:30] if len(value) < 80 else "",
)
def test_refusals_name_the_cause_and_store_nothing(take, tmp_path, log, told):
    runs, said = take(log)
    assert not runs
    assert told in said
    assert not (tmp_path / "results").exists()


@given(st.data())
def test_a_report_with_a_piece_missing_never_gives_another_score(data):
    lines = (chatter() + ranked_report()).splitlines()
    start = data.draw(st.integers(0, len(lines) - 1))
    del lines[start : start + data.draw(st.sampled_from([1, 2, 3, 200]))]
    cases = BUILT_IN.settings.cases
    board = Leaderboard(BUILT_IN.spec, {"test": cases.test, "benchmark": cases.benchmark})
    for report in read_log("\n".join(lines).encode()):
        if isinstance(report, Refusal):
            continue
        try:
            runs = runs_of(report, board, "a", datetime(2026, 1, 1))
        except Refusal:
            continue
        for run in runs:
            assert means(run) == {"benchmark": PLAIN, "leaderboard": RANKED, "test": []}[run.protocol.mode]


@pytest.mark.slow
def test_a_long_log_through_the_commands(tmp_path):
    slower = [time * 1.25 for time in RANKED]
    log = [chatter(), ranked_report(), chatter("amd-moe"), ranked_report(job=8), "$ ls\n", ranked_report(slower, job=9)]
    (tmp_path / "all.log").write_text("".join(log))
    first = harness("import", "all.log", "--variant", "[red]v1", "--json", cwd=tmp_path)
    assert first.code == 0
    assert "skipped all.log" in first.err
    assert "amd-moe" in first.err
    ids = [run["id"] for run in first.json["runs"] if run["mode"] == "leaderboard"]
    again = harness("import", "all.log", "nowhere.log", cwd=tmp_path)
    assert again.code == 2
    assert "Added 0 run(s)" in again.out
    assert "nowhere.log: cannot read" in again.err
    assert len(list((tmp_path / "results").iterdir())) == 4
    shown = harness("show", cwd=tmp_path).said
    assert ids[1] in shown
    assert "[red]v1 pass 13.8 native" in shown
    assert "MI355X" in shown
    assert harness("gate", *ids, cwd=tmp_path).code == 1


@pytest.mark.slow
def test_runs_with_only_a_score_through_the_commands(tmp_path):
    (tmp_path / "a.txt").write_text(json_report(9.1e-6) + json_report(9.09e-6, 2) + json_report(12e-6, 3))
    (tmp_path / "b.txt").write_text(json_report(number=4, failing=("leaderboard", True)))
    done = harness("import", "a.txt", "b.txt", "--json", cwd=tmp_path)
    assert done.code == 1
    base, same, slow, failed = (run["id"] for run in done.json["runs"])
    assert "fused pass 9.10 native" in harness("show", base, cwd=tmp_path).said
    assert "not the secret one" in harness("show", cwd=tmp_path).said
    assert [run["pass"] for run in harness("list", "--json", cwd=tmp_path).json["runs"]] == ["1/1"] * 3 + ["0/1"]
    [series] = harness("history", "--json", cwd=tmp_path).json["tracks"][0]["series"]
    assert ([point["score"] for point in series["points"]], series["failing"]) == ([9100, 9090, 12000], True)
    assert [harness("gate", base, new, cwd=tmp_path).code for new in (same, slow, failed)] == [0, 1, 1]


def test_a_log_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.log").open("wb") as file:
        file.truncate(MAX_LOG_BYTES + 1)
    done = harness("import", "big.log", cwd=tmp_path)
    assert done.code == 2
    assert "at most 32 MiB" in done.err


@pytest.mark.parametrize("form", [None, *SAVED_AS])
def test_the_real_logs(take, samples, form):
    def real(name):
        text = (samples / "popcorn-logs" / name).read_text(encoding="utf-8")
        return take(SAVED_AS[form](text) if form else text)

    runs, _ = real("ranked-pass.txt")
    assert means(runs["benchmark"]) == [11.6, 24.4, 11.8, 11.8, 13.8, 12.5]
    assert means(runs["leaderboard"]) == [12.6, 26.5, 13.4, 13.7, 14.4, 13.0]
    assert statuses(runs["leaderboard"], "test") == ["pass"] * 4
    for name, told in (
        ("client-timeout.log", "operation timed out"),
        ("connection-lost.log", "ended unexpectedly"),
        ("ranked-mismatch-other-board.log", "from the leaderboard amd-mixed-mla"),
    ):
        runs, said = real(name)
        assert not runs
        assert told in said


@pytest.mark.parametrize("blank", [b"\n", b"\r", b" \r\n"])
def test_blank_lines_take_no_memory_and_keep_the_numbers(blank):
    count = 30_000_000 // len(blank)
    assert lines_of(b"first" + blank * count + b"  last") == [(1, "first"), (count + 1, "  last")]


def test_a_log_of_too_many_lines_is_refused(tmp_path):
    (tmp_path / "long.log").write_bytes(b"x\n" * (MAX_LINES + 1))
    done = harness("import", "long.log", cwd=tmp_path)
    assert (done.code, "at most 1,000,000 lines" in done.said) == (2, True)
