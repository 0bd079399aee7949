"""Plain `harness setup`, and AMD's CK as it then runs. The slow tests download from the package index."""

import shutil
import socket

import pytest

from harness.config import aiter
from tests.cli import harness
from tests.once import made_once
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
    done = harness("setup", cwd=tmp_path, env=env)
    assert done.code == 2
    from_index, from_git = done.out.splitlines()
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
    assert "HARNESS_AITER_FROM is none" in declined.said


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
    assert "waits were widened" in str(result["warnings"])
    doctor = harness("doctor", "--device", "cpu", cwd=tmp_path, env={"HARNESS_AITER": tmp_path / "aiter"})
    assert "waits widened" in doctor.said
