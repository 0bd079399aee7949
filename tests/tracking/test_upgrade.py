"""What earlier releases stored opens whole. Those releases wrote the files under tests/data: never edit them."""

import json
import shutil

import msgspec
import pytest

from harness.model.records import Options
from harness.store.files import read_run, write_run
from harness.store.tuning import Study, read_kept
from tests.cli import ROOT, SMALL, harness

DATA = ROOT / "tests" / "data"
RELEASES = ["d468cff", "1edc6eb"]
RUNS = [DATA / f"stored-by-{release}" / name for release in RELEASES for name in ("bench.json", "test.json")]
RUNS.append(DATA / "format-1.json")


def holds(read, written):
    """Whether all that was written is there. A later release may add fields."""
    if isinstance(written, dict):
        return all(key in read and holds(read[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


def as_json(record):
    return json.loads(msgspec.json.encode(record))


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_opens_whole_and_only_an_unchecked_pass_changes(path):
    written = json.loads(path.read_text())
    for result in written["results"]:
        unchecked = [text for text in result["warnings"] if text.startswith(("FALLBACK", "gfx950 not checked"))]
        if result["status"] == "pass" and unchecked:
            result["status"] = "unverified"
            del result["message"]
            result.pop("code", None)
    assert holds(as_json(read_run(path)), written)


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_that_was_upgraded_and_stored_is_not_changed_again(path, tmp_path):
    upgraded = read_run(path)
    write_run(upgraded, tmp_path / "again.json")
    assert read_run(tmp_path / "again.json") == upgraded


@pytest.mark.parametrize("release", RELEASES)
def test_verdicts_get_todays_codes_in_every_command(release, tmp_path):
    (tmp_path / "results").mkdir()
    stored = shutil.copy(DATA / f"stored-by-{release}" / "bench.json", tmp_path / "results")
    verdicts = {
        row["variant"]: (row["status"], row["code"])
        for row in harness("show", stored, "--json", cwd=tmp_path).json["results"]
    }
    assert verdicts["right"] == ("pass", None)
    assert verdicts["broken"] == ("error", "import-failed")
    assert verdicts["falls_back"] == ("unverified", "fallback")
    assert "1/4" in harness("list", cwd=tmp_path).out
    assert harness("report", cwd=tmp_path).code == 0


def test_options_come_out_of_the_stored_command():
    bench = read_run(DATA / "stored-by-1edc6eb" / "bench.json")
    assert bench.options == Options(rounds=2)
    assert all(variant.by_path for variant in bench.plan.variants)
    assert read_run(DATA / "stored-by-1edc6eb" / "test.json").options == Options(seeds=1)
    assert not any(variant.by_path for variant in read_run(DATA / "format-1.json").plan.variants)


def test_every_option_of_an_old_command_is_found(tmp_path):
    written = json.loads((DATA / "stored-by-1edc6eb" / "test.json").read_text())
    written["command"] = ["test", "--problem", "my rows", "--executor", "slurm", "--edges", "--official"]
    (tmp_path / "run.json").write_text(json.dumps(written))
    expected = Options(problem="my rows", executor="slurm", edges=True, official=True)
    assert read_run(tmp_path / "run.json").options == expected


def test_an_old_import_error_is_found_in_its_message_and_a_new_one_is_recorded(tmp_path):
    written = json.loads((DATA / "stored-by-1edc6eb" / "bench.json").read_text())
    (broken,) = [result for result in written["results"] if result["variant"] == "broken"]
    assert not any(result.import_error for result in read_run(DATA / "stored-by-1edc6eb" / "bench.json").results)
    broken["message"] = "import failed: ModuleNotFoundError: No module named 'built'"
    (tmp_path / "old.json").write_text(json.dumps(written))
    assert [result.variant for result in read_run(tmp_path / "old.json").results if result.import_error] == ["broken"]

    (tmp_path / "early.py").write_text("import built")
    (tmp_path / "late.py").write_text("def custom_kernel(data): import built")
    (tmp_path / "kept.py").write_text("def custom_kernel(data): raise RuntimeError(repr(ImportError('built')))")
    (tmp_path / "crash.py").write_text("import os\nprint(repr(ImportError('built')))\nos._exit(3)")
    (tmp_path / "other.py").write_text("raise ValueError('no')")
    files = ["early.py", "late.py", "kept.py", "crash.py", "other.py"]
    harness("test", *files, "--shape", SMALL, "--out", "new.json", cwd=tmp_path)
    assert [result.import_error for result in read_run(tmp_path / "new.json").results] == [True] * 4 + [False]


def test_an_old_warning_about_the_server_is_kept_as_a_note(tmp_path):
    written = json.loads((DATA / "stored-by-1edc6eb" / "test.json").read_text())
    written["results"][0] |= {"warnings": ["it has the word stream"], "warning_codes": ["server-refuses"]}
    (tmp_path / "run.json").write_text(json.dumps(written))
    result = read_run(tmp_path / "run.json").results[0]
    assert (result.status, result.coded_warnings) == ("pass", {"it has the word stream": "server-rule"})


@pytest.mark.parametrize("release", RELEASES)
def test_a_study_opens_whole(release):
    path = DATA / f"stored-by-{release}" / "study.json"
    assert holds(as_json(read_kept(path, Study, "")), json.loads(path.read_text()))
