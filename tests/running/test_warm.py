"""HARNESS_KEEP_WARM: commands share one import of torch, and nothing else."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.cli import SMALL, harness, write_variant
from tests.rocm.installs import develop_install
from tests.rocm.machine import rocm_variables

# A process that forks from another hashes strings as that one does.
TELLING = """
import json, os, psutil, sys
from reference import ref_kernel as custom_kernel

server = psutil.Process().parent().parent()
names = ("HARNESS_LOCKS", "TRITON_CACHE_DIR", "COLOUR", "HIP_VISIBLE_DEVICES", "THP_MEM_ALLOC_ENABLE")
seen = {name: os.environ.get(name) for name in names}
seen["adapted"] = "harness.portable.triton_adapt.cpu" in sys.modules
# On NVIDIA a second worker, whose server was started for the CPU, checks the variant for gfx950.
with open("seen-on-cpu.json" if "cpu" in sys.orig_argv else "seen-on-gpu.json", "w") as file:
    json.dump({**seen, "server": server.pid, "warm": server.ppid(), "hash": hash("text")}, file)
"""


@pytest.fixture
def sockets():
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def look(folder, sockets, device="cpu", **variables):
    folder.mkdir()
    write_variant(folder, "telling", TELLING)
    variables = {"XDG_RUNTIME_DIR": sockets, "PYTHONHASHSEED": "random", **variables}
    done = harness("test", "telling.py", "--shape", SMALL, "--device", device, cwd=folder, env=variables)
    assert done.code == 0, done.said
    return json.loads((folder / ("seen-on-cpu.json" if device == "cpu" else "seen-on-gpu.json")).read_text())


def ends(pid):
    deadline = time.monotonic() + 30
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        return True
    return time.monotonic() < deadline


def test_each_command_has_its_own_folder_settings_and_fork_server(tmp_path, sockets):
    first = look(tmp_path / "a", sockets, HARNESS_LOCKS=tmp_path)
    second = look(tmp_path / "b", sockets, HARNESS_CACHE=tmp_path / "cache")
    assert (second["warm"], second["hash"]) == (first["warm"], first["hash"])
    assert (first["HARNESS_LOCKS"], second["HARNESS_LOCKS"]) == (str(tmp_path), os.environ.get("HARNESS_LOCKS"))
    assert second["TRITON_CACHE_DIR"] == str(tmp_path / "cache/triton")
    assert ends(first["server"]) and ends(second["server"])
    shutil.rmtree(sockets)
    assert ends(first["warm"])


@pytest.mark.slow
def test_other_variables_new_code_and_a_killed_server_each_start_afresh(tmp_path, sockets):
    (library := tmp_path / "library").mkdir()
    seen = [look(tmp_path / "a", sockets, PYTHONPATH=library)]
    seen.append(look(tmp_path / "b", sockets, PYTHONPATH=library, COLOUR="red"))
    (library / "installed.py").touch()
    seen.append(look(tmp_path / "c", sockets, PYTHONPATH=library))
    psutil.Process(seen[-1]["warm"]).kill()
    assert ends(seen[-1]["warm"])
    seen.append(look(tmp_path / "d", sockets, PYTHONPATH=library))
    assert [each["COLOUR"] for each in seen] == [None, "red", None, None]
    assert len({each["hash"] for each in seen}) == 4


@pytest.mark.slow
def test_on_rocm_it_is_prepared_for_that_gpu_and_serves_only_commands_that_see_the_same_gpus(tmp_path, sockets):
    rocm = rocm_variables(tmp_path, [develop_install(tmp_path / "installed")])
    first = look(tmp_path / "a", sockets, "cuda", **rocm)
    second = look(tmp_path / "b", sockets, "cuda", **rocm)
    other = look(tmp_path / "c", sockets, "cuda", HIP_VISIBLE_DEVICES="3,4", **rocm)
    assert first["hash"] == second["hash"] != other["hash"]
    assert [each["HIP_VISIBLE_DEVICES"] for each in (first, second, other)] == ["0", "0", "3"]
    assert (second["adapted"], second["TRITON_CACHE_DIR"], second["THP_MEM_ALLOC_ENABLE"]) == (False, None, None)


@pytest.mark.gpu
def test_on_a_gpu_it_keeps_nothing_of_the_gpu_and_hides_what_a_command_hides(tmp_path, sockets):
    first = look(tmp_path / "a", sockets, "auto")
    second = look(tmp_path / "b", sockets, "auto")
    assert (second["warm"], second["hash"], second["THP_MEM_ALLOC_ENABLE"]) == (first["warm"], first["hash"], None)
    assert ends(first["server"]) and ends(second["server"])
    warm = Path("/proc", str(first["warm"]))
    held = [str(link.readlink()) for link in (warm / "fd").iterdir()] + (warm / "maps").read_text().split()
    assert [name for name in held if name.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dri"))] == []
    assert [name for name in held if name.endswith(".lock")] == []

    hidden = {"XDG_RUNTIME_DIR": sockets, "CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    done = harness("test", "telling.py", "--shape", SMALL, "--device", "cuda", cwd=tmp_path / "a", env=hidden)
    assert (done.code, "GPU" in done.err) == (2, True), done.said


def test_a_device_that_cannot_be_used_is_reported_to_each_command(tmp_path, sockets):
    hidden = {"XDG_RUNTIME_DIR": sockets, "CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    for _ in range(2):
        done = harness("test", "--device", "cuda", cwd=tmp_path, env=hidden)
        assert (done.code, "--device cpu to emulate" in done.said) == (2, True), done.said


@pytest.mark.slow
def test_it_ends_when_nobody_comes(tmp_path, sockets):
    assert ends(look(tmp_path / "a", sockets, HARNESS_KEEP_WARM=1)["warm"])
    assert [path for path in sockets.rglob("*") if path.is_socket()] == []


def test_a_torch_that_does_not_import_is_reported(tmp_path, sockets):
    (tmp_path / "torch.py").write_text("raise ImportError('half installed')")
    done = harness("test", "--device", "cpu", cwd=sockets, env={"XDG_RUNTIME_DIR": sockets, "PYTHONPATH": tmp_path})
    assert (done.code, "half installed" in done.err) == (2, True)


@pytest.mark.parametrize("seconds", ["yes", "-1", "1.5", "9" * 30])
def test_only_whole_seconds_are_taken(tmp_path, seconds):
    done = harness("test", "--device", "cpu", cwd=tmp_path, env={"HARNESS_KEEP_WARM": seconds})
    assert (done.code, "give whole seconds" in done.err) == (2, True)


def test_a_folder_that_others_may_enter_is_refused(tmp_path, sockets):
    (folder := sockets / f"mxfp4-harness-{os.getuid()}").mkdir()
    folder.chmod(0o755)
    done = harness("test", "--device", "cpu", cwd=tmp_path, env={"XDG_RUNTIME_DIR": sockets})
    assert (done.code, "open to other users" in done.err) == (2, True)
