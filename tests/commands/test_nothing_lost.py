"""Commands that run at once, and a disk that is full."""

import json
import resource
import subprocess

import pytest

from harness.running.recorder import changing
from harness.store.files import write_run
from tests import popcorn
from tests.cli import COMMAND, environment, harness
from tests.runs import make_run


def start(folder, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([*COMMAND, *arguments], cwd=folder, env=environment(), text=True, **options)


def notes(folder):
    runs = [json.loads(path.read_text()) for path in folder.glob("results/*.json")]
    return [sorted(note["text"] for note in run["notes"]) for run in runs]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "v7.log").write_text(popcorn.benchmark_log(popcorn.PLAIN, 1))
    (tmp_path / "v7.py").write_text("# a kernel\n" * 50)
    return tmp_path


def test_imports_and_notes_at_once_keep_every_note(folder):
    for commands in (
        [["import", "v7.log", "--note", f"first {index}"] for index in range(4)],
        [["import", "v7.log", "--note", "second 0"], ["note", "v7", "second 1"], ["note", "v7", "second 2"]],
    ):
        processes = [start(folder, *command) for command in commands]
        assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * len(commands)
    assert notes(folder) == [[*(f"first {index}" for index in range(4)), *(f"second {index}" for index in range(3))]]


@pytest.mark.parametrize("command", [["import", "v7.log", "--note", "late"], ["note", "v7", "late"]])
def test_a_command_waits_for_a_run_that_is_being_changed(folder, command):
    harness("import", "v7.log", cwd=folder)
    (path,) = folder.glob("results/*.json")
    with changing(path):
        process = start(folder, *command)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)
        assert notes(folder) == [[]]
    process.communicate()
    assert (process.returncode, notes(folder)) == (0, [["late"]])


@pytest.mark.parametrize(
    "command",
    [
        ["export", "v7", "--format", "csv", "--out"],
        ["source", "v7", "--out"],
        ["compare", "v7", "v7", "--markdown"],
        ["compare", "v7", "v7", "--junit"],
    ],
    ids=" ".join,
)
def test_a_file_that_does_not_fit_is_named_and_not_left_behind(folder, command):
    harness("import", "v7.log", cwd=folder)
    harness("list", cwd=folder)
    before = set(folder.iterdir())
    process = start(folder, *command, "out.txt", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)))
    _, error = process.communicate()
    assert (process.returncode, set(folder.iterdir())) == (2, before)
    assert "out.txt: cannot write this file" in error


def test_a_full_disk_keeps_the_earlier_file_and_is_told_of_standard_output_too(folder):
    write_run(make_run({"a": 10.0}), folder / "results" / "run.json")
    (folder / "out.csv").write_text("earlier")
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))}
    start(folder, "export", "--format=csv", "--out=out.csv", **limited).communicate()
    assert (folder / "out.csv").read_text() == "earlier"
    with open("/dev/full", "w") as full:  # noqa: PTH123
        process = start(folder, "export", "--format=csv", stdout=full)
        _, error = process.communicate()
    assert (process.returncode, error) == (2, "error: standard output: No space left on device.\n")


def test_an_output_keeps_its_permissions_and_a_redirected_standard_output_its_text(folder):
    write_run(make_run({"a": 10.0}), folder / "results" / "run.json")
    (folder / "out.csv").touch(mode=0o600)
    assert harness("export", "--format=csv", "--out=out.csv", cwd=folder).code == 0
    assert (folder / "out.csv").stat().st_mode & 0o777 == 0o600
    with (folder / "log").open("a") as log:
        print("before", file=log, flush=True)
        start(folder, "export", "--format=csv", "--out=/dev/stdout", stdout=log).communicate()
        print("after", file=log)
    assert (folder / "log").read_text() == f"before\n{(folder / 'out.csv').read_text()}after\n"
