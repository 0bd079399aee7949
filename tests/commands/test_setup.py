"""Plain `harness setup`, and AMD's CK as it then runs. The slow tests download from the package index."""

import os
import shutil
import socket

import pytest

from harness.config import aiter
from harness.workflows.setup.folders import RECORD
from tests.cli import ROOT, harness
from tests.once import made_once
from tests.portable.test_aiter_imports import write
from tests.portable.test_aiter_setup import repository

SHAPE_FOR_CK = "16x256x1024"


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A folder that holds all that comes from the package index."""

    def set_up(folder):
        done = harness("setup", cwd=folder, env={"HARNESS_AITER": folder / "aiter", "HARNESS_AITER_FROM": "none"})
        assert done.code == 0, done.said
        assert "CK: now in" in done.said
        assert "CK's compiler: now in" in done.said

    return made_once(tmp_path_factory, "set-up", set_up) / "aiter"


def without_index(folder):
    return {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": folder}


def set_up_in(home, *arguments, **env):
    return harness("setup", *arguments, cwd=home.parent, env={"HARNESS_AITER": home, **env})


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != RECORD]
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def bench_ck(folder, home):
    done = harness(
        "bench", "ck", "--shape", SHAPE_FOR_CK, "--device", "cpu", "--json", cwd=folder, env={"HARNESS_AITER": home}
    )
    results = done.json["results"]
    assert {result["status"] for result in results} == {"pass"}, done.said
    assert not any(result["stand_in"] for result in results)
    return results[-1]


def test_each_source_that_cannot_be_reached_gets_one_line(tmp_path):
    env = {"HARNESS_AITER": tmp_path / "aiter", "HARNESS_AITER_FROM": "absent", **without_index(tmp_path)}
    done = harness("setup", "--quiet", cwd=tmp_path, env=env)
    assert done.code == 2
    from_index, from_git = done.err.splitlines()
    assert from_index.startswith("pip could not download amd-aiter")
    assert from_git.startswith("Cannot fetch aiter from absent")
    assert "HARNESS_AITER_FROM" in from_git


def test_the_variable_names_the_source_of_aiter(tmp_path):
    commit = repository(tmp_path / "clone")
    env = {"HARNESS_AITER": tmp_path / "aiter", "HARNESS_AITER_FROM": (tmp_path / "clone").as_uri()}
    assert harness("setup", "aiter", "--commit", commit, cwd=tmp_path, env=env).code == 0
    assert aiter.package_in(tmp_path / "aiter" / commit)

    declined = harness("setup", "aiter", cwd=tmp_path, env=env | {"HARNESS_AITER_FROM": "None"})
    assert declined.code == 2
    assert "HARNESS_AITER_FROM is set to none" in declined.said


@pytest.mark.parametrize(
    ("part", "name"),
    [("ck", "ck"), ("aiter", aiter.LEADERBOARD_COMMIT), ("binaries", "f4gemm")],
)
def test_a_folder_of_the_user_is_refused_before_anything_is_fetched(tmp_path, part, name):
    write(tmp_path / "aiter" / name, {"notes.txt": "mine"})
    done = set_up_in(tmp_path / "aiter", part, "--from", tmp_path / "aiter" / name / "notes.txt")
    assert done.code == 2, done.said
    assert f"{tmp_path / 'aiter' / name} is in the way" in done.said
    assert "HARNESS_AITER" in done.said
    assert contents(tmp_path / "aiter") == {f"{name}/notes.txt": b"mine"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["notes.txt", "include/ck/ck.hpp", "include/ck/mine.hpp"])
def test_the_users_own_ck_is_left_alone_and_the_other_parts_are_set_up(tmp_path, home, name):
    own = tmp_path / "aiter"
    write(own / "ck", {name: "mine"})
    (own / aiter.ck_compiler_folder().name).symlink_to(home / aiter.ck_compiler_folder().name)
    done = set_up_in(own)
    assert done.code == 2, done.said
    assert f"{own / 'ck'} is in the way" in done.said
    assert "CK's compiler: already in" in done.said
    assert contents(own / "ck") == {name: b"mine"}


@pytest.mark.slow
def test_folders_without_a_record_are_completed_or_taken_as_they_are(tmp_path, home):
    earlier = tmp_path / "aiter"
    for headers in ("ck/include", "ck/library"):
        shutil.copytree(home / headers, earlier / headers)
    write(earlier / aiter.LEADERBOARD_COMMIT, {"aiter/ops/triton/__init__.py": ""})
    done = set_up_in(earlier, "ck")
    assert done.code == 0, done.said
    assert contents(earlier / "ck") == contents(home / "ck")

    again = set_up_in(earlier, **without_index(tmp_path))
    assert again.code == 0, again.said
    assert again.out.count("already in") == 4


@pytest.mark.slow
def test_a_damaged_ck_and_a_truncated_compiler_are_repaired(tmp_path, home):
    damaged = shutil.copytree(home, tmp_path / "aiter")
    zig = damaged / aiter.ck_compiler_folder().name / "ziglang/zig"
    size = zig.stat().st_size
    os.truncate(zig, 1000)
    shutil.rmtree(damaged / "ck/include/ck/utility")
    os.truncate(damaged / "ck/include/ck/ck.hpp", 10)

    done = set_up_in(damaged, "--quiet")
    assert done.code == 0, done.said
    assert "CK: repaired in" in done.err
    assert "CK's compiler: repaired in" in done.err
    assert contents(damaged / "ck") == contents(home / "ck")
    assert zig.stat().st_size == size
    assert os.access(zig, os.X_OK)
    assert set_up_in(damaged, "--quiet", **without_index(tmp_path)).said == ""


@pytest.mark.skipif(not aiter.find_binaries(None), reason="run `harness setup`")
def test_a_home_that_cannot_be_written_is_named_for_each_part(tmp_path):
    (tmp_path / "file").touch()
    env = {"HARNESS_AITER": tmp_path / "file" / "aiter", "HARNESS_AITER_FROM": tmp_path, **without_index(tmp_path)}
    done = harness("setup", cwd=tmp_path, env=env)
    assert done.code == 2, done.said
    _, *failures = done.out.splitlines()
    for line, part in zip(failures, ["CK", "CK's compiler", "aiter"], strict=True):
        assert "Set HARNESS_AITER to a folder that you can write" in line
        assert line.endswith(f"Set-up went on without {part}.")


@pytest.mark.slow
def test_without_ck_bench_states_each_caveat_once(tmp_path):
    done = harness("bench", "ck", "--shape", SHAPE_FOR_CK, "--device", "cpu", cwd=tmp_path)
    assert done.code == 0, done.said
    assert "ck †" in done.out
    assert done.out.count("warning:") == 1
    assert "AMD's CK is not set up, so a stand-in ran instead: run `harness setup`. Until then, there" in done.said


def test_the_list_describes_ck_as_it_is(tmp_path):
    assert "ck One quantising launch, then aiter's Composable Kernel GEMM" in harness("list", cwd=tmp_path).said


@pytest.mark.slow
def test_a_second_set_up_needs_no_network_and_can_be_quiet(tmp_path, home):
    env = {"HARNESS_AITER": home, "HARNESS_AITER_FROM": "none", **without_index(tmp_path)}
    done = harness("setup", cwd=tmp_path, env=env)
    assert done.code == 0, done.said
    assert done.out.count("already in") == 3
    assert "aiter: not fetched" in done.out
    assert harness("setup", "--quiet", cwd=tmp_path, env=env).said == ""


@pytest.mark.slow
def test_set_up_succeeds_when_the_git_server_never_answers(tmp_path, home):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        url = f"git://127.0.0.1:{silent_server.getsockname()[1]}/aiter"
        done = harness("setup", "--quiet", cwd=tmp_path, env={"HARNESS_AITER": home, "HARNESS_AITER_FROM": url})
    assert done.code == 0
    (line,) = done.err.splitlines()
    assert "it gave no answer" in line
    assert "Our stand-in runs instead" in line


@pytest.mark.slow
def test_ck_runs_unchanged_with_its_own_compiler(tmp_path, home):
    result = bench_ck(tmp_path, home)
    (gemm,) = [launch for launch in result["launches"] if launch["kind"] == "hip"]
    assert gemm["compiler"].startswith("clang 21.")
    assert gemm["counts"]["instructions"]["mfma"] > 0
    assert result["warnings"] == []


@pytest.mark.slow
def test_without_its_compiler_ck_has_its_waits_widened_and_says_so(tmp_path, home):
    shutil.copytree(home / "ck", tmp_path / "aiter" / "ck")
    result = bench_ck(tmp_path, tmp_path / "aiter")
    assert "each of its waits is for all loads" in str(result["warnings"])
    doctor = harness("doctor", "--device", "cpu", cwd=tmp_path, env={"HARNESS_AITER": tmp_path / "aiter"})
    assert "with extra waits" in doctor.said


def test_a_torch_that_was_built_for_rocm_from_source_needs_nothing_set_up(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text("__version__ = '2.10.0+git8907517'\nhip = '7.2.0'")
    done = harness("setup", cwd=tmp_path, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert (done.code, "Nothing to set up" in done.out) == (0, True), done.said
