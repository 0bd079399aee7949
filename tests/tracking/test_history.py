import pytest

from harness.analysis.history.series import tracks
from harness.model.records import Pairing
from harness.report.terminal.history import sparkline
from harness.store.catalog import each_run
from harness.store.references import find_run
from tests.cli import harness
from tests.runs import CASES, CPU, MI355X, commit_of, imported_run, make_history, make_run, source_of, store


def test_the_command_names_the_commit_the_drift_and_the_files_it_skips(tmp_path):
    drifting = [12 + 0.03 * index for index in range(24)]
    runs = make_history({"[red]a": [10] * 12 + [11] * 12, "b": drifting, "c": [14] * 23 + ["fail"]}, run_noise=0.001)
    store(tmp_path, *runs)
    (tmp_path / "results" / "torn.json").write_text('{"format": 1, "id": "')
    (tmp_path / "results" / "package.json").write_text('{"name": "other"}')
    done = harness("history", cwd=tmp_path)
    assert done.code == 0 and "torn.json: damaged" in done.err and "package.json: not a run" in done.err
    assert f'(10.0 to 11.0 µs) in {commit_of(11)[:10]}..{commit_of(12)[:10]} (up to "Change 12")' in done.said
    assert "[red]a got" in done.said and "b drifted 5." in done.said and "▁▁▁▁▁▁▁▁████████" in done.out
    assert f"c failed in its newest run, {runs[-1].id}" in done.said
    assert max(map(len, done.out.splitlines())) <= 80


def test_the_command_marks_a_stand_in_with_the_dagger(tmp_path):
    run = make_run({"ours": 10, "amds": 11})
    for result in run.results:
        result.stand_in = result.variant == "ours"
    store(tmp_path, run)
    said = harness("history", cwd=tmp_path).said
    assert "ours †" in said
    assert "amds †" not in said
    assert "† stand-in time" in said


def test_only_times_that_compare_share_a_track():
    settings = [
        {},
        {"environment": MI355X},
        {"mode": "benchmark"},
        {"flush": "official"},
        {"fidelity": "ported"},
        {"cases": CASES[:2]},
        {"environment": CPU},
        {"environment": CPU, "fidelity": "emulated"},
        {"mode": "profile"},
        {"cases": CASES[::-1]},
    ]
    runs = [make_run({"a": 10}, number=number, **options) for number, options in enumerate(settings)]
    runs.append(make_run({"a": 10}, number=20))
    runs[-1].problem = "another"
    found = tracks([*runs, runs[1]])
    assert [len(track.series[0].points) for track in found] == [1, 1, 1, 1, 1, 1, 2, 1]
    assert "emulated" not in {track.fidelity for track in found}


def test_a_change_tells_the_shape_and_what_else_differs():
    times = [[10.0, 10.0 + 5 * (number > 3)] for number in range(8)]
    runs = [make_run({"a": row}, number=number, cases=CASES[:2], version=row[1]) for number, row in enumerate(times)]
    for run in runs[4:]:
        run.environment.torch = "2.12.0"
    [change] = tracks(runs)[0].series[0].changes
    assert change.most_moved == ("16x2112x7168", pytest.approx(1.5))
    assert change.differences == ["the source changed", "torch went from 2.11.0 to 2.12.0"]
    assert [len(tracks(runs, shape=case)[0].series[0].changes) for case in CASES[:2]] == [0, 1]


def test_commit_order_heeds_time_zones():
    runs = make_history({"a": [10, 11]})
    runs[0].git.committed, runs[1].git.committed = "2026-01-01T01:00:00-08:00", "2026-01-01T05:00:00+00:00"
    assert [point.run for point in tracks(runs, order="commit")[0].series[0].points] == [runs[1].id, runs[0].id]


def test_a_gates_base_stands_at_its_commit():
    runs = [make_run({"a": 10 + number % 2}, number=number) for number in range(6)]
    for number, run in enumerate(runs):
        run.git = runs[number % 2].git
        run.pairing = Pairing(side=("base", "new")[number % 2], partner=runs[number ^ 1].id, looks=1)
    [change] = tracks(runs)[0].series[0].changes
    assert (change.kind, change.commits) == ("step", f"{commit_of(0)[:10]}..{commit_of(1)[:10]}")


def test_a_date_in_another_time_zone_keeps_its_place(tmp_path):
    runs = make_history({"a": [10, 11, 12]})
    first, _, last = store(tmp_path, *runs)
    first.write_text(first.read_text().replace(runs[0].created, "2026-01-01 05:30:00+05:30"))
    last.write_text(last.read_text().replace(runs[2].created, "yesterday"))
    skipped = []
    [track] = tracks(each_run(tmp_path / "results", skipped.append))
    assert [point.created for point in track.series[0].points] == [run.created for run in runs[:2]]
    assert find_run("latest", tmp_path / "results").stem == runs[1].id and "'yesterday' is not a date" in skipped[0]


def test_imported_runs_with_and_without_shapes_are_one_series():
    runs = [imported_run({"a": 9 + 3 * (number > 2)}, number=number, score_only=number % 2) for number in range(6)]
    [track] = tracks(runs)
    assert [(change.kind, change.after, change.commits) for change in track.series[0].changes] == [("step", 3, None)]


def test_filters_and_cpu_times(tmp_path):
    store(tmp_path, make_run({"a": 10, "b": 20}), make_run({"a": 900}, number=1, environment=CPU))
    said = harness("history", "A", "--device", "CPU", cwd=tmp_path).said
    assert "native CPU times" in said and "H100" not in said
    unknown = harness("history", "bb", cwd=tmp_path)
    assert unknown.code == 2 and "Did you mean 'b'?" in unknown.err


def test_noise_does_not_fill_a_sparkline():
    assert sparkline([100, 100.4, 100.2]) == "▁▁▁"
    assert sparkline([1] * 50 + [2] * 50, width=4) == "▁▁██"


def test_the_best_source_comes_back_and_diffs(tmp_path):
    runs = [make_run({"a": time}, number=number, version=number) for number, time in enumerate([12, 9, 11])]
    store(tmp_path, *runs, make_run({"a": 1}, number=3, version=3, cases=CASES[:1]), versions=(1, 2))
    (tmp_path / "harness.yaml").write_text("variants: {a: a.py}")
    (tmp_path / "a.py").write_bytes(source_of("a", 7).replace(b"\n", b"\r\n"))
    assert harness("source", "a", "best", "--out", "best.py", cwd=tmp_path).code == 0
    assert (tmp_path / "best.py").read_bytes() == source_of("a", 1)
    diff = harness("source", "a", runs[2].id, "--diff", "current", cwd=tmp_path).out
    assert [line for line in diff.splitlines()[2:] if line[0] in "+-"] == ["-VERSION = 2", "+VERSION = 7"]
    kept = harness("source", "a", "best", "--out", "a.py", cwd=tmp_path)
    assert kept.code == 2 and b"VERSION = 7" in (tmp_path / "a.py").read_bytes()
    lost = harness("source", "a", cwd=tmp_path)
    assert lost.code == 2 and "is not in" in lost.err
    (tmp_path / "a.py").write_bytes(source_of("a", 3))
    assert harness("source", "a", cwd=tmp_path).out == source_of("a", 3).decode()


def test_a_step_is_explained_by_the_runs_beside_it_and_a_lone_slow_run_is_told(tmp_path):
    calm = [6.2, 11.2, 6.3, 6.2, 13.3, 12.2]
    level, first, later = [[1] * 6] * 6, [1, 1.32, 1, 1, 1, 1], [1, 1, 1, 1, 1.3, 1]
    factors = [*level, first, later, later, *level, [1.34, 1, 1.35, 1.33, 1, 1], *level]
    times = [[time * factor for time, factor in zip(calm, row, strict=True)] for row in factors]
    runs = [make_run({"a": row}, number=number, version=number) for number, row in enumerate(times)]
    for number, run in enumerate(runs):
        run.label, run.git = f"v{number}", None
    store(tmp_path, *runs)
    said = harness("history", cwd=tmp_path).said
    assert "between v5 and v6; 16x2112x7168 moved most, by +32.0%" in said
    assert "was 15.8% slower (8.72 to 10.1 µs) than the runs around it in v15" in said
