"""The code that runs only on ROCm, through the real command on a pretended GPU. No time here is a measurement."""

import re
import shutil
from functools import partial

import msgspec
import pytest

from harness.model.records import Environment
from harness.model.targets import GPU_MODELS, gpu_model
from tests.cli import ROOT, SMALL, git, write_variant
from tests.portable.made_up_aiter import write
from tests.rocm.installs import develop_install, rocm_for_real_aiter
from tests.rocm.machine import DEVICE_NAME, HIP_VERSION, LAUNCH_MICROSECONDS, on_rocm

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc, with which Triton builds its driver")

SETTINGS = """
variants: {mine: mine.py}
cases: {test: [], benchmark: [{m: 4, n: 64, k: 128}]}
protocol: {rounds: 1, yardstick_samples: 0, leaderboard: {warm_up_samples: 0}}
gate: {samples: 2}
"""
VARIANT = """
import aiter, reference
{on_import}

def custom_kernel(data):
    return aiter.scale(reference.ref_kernel(data))
"""
WRITES_CONFIGS = """
import pathlib
pathlib.Path(aiter.gemm.AITER_TRITON_CONFIGS_PATH, "gemm/default.json").write_text("mine")
pathlib.Path(aiter.AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE).write_text("mine")
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home folder that is reached through a link, as on many clusters."""
    link = tmp_path_factory.mktemp("link") / "home"
    link.symlink_to(tmp_path_factory.mktemp("home"))
    return link


@pytest.fixture
def aiter(tmp_path):
    return develop_install(tmp_path / "installed")


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "project", {"harness.yaml": SETTINGS, "mine.py": VARIANT.format(on_import="")})
    return tmp_path / "project"


@pytest.fixture
def harness(project, home, aiter):
    return partial(on_rocm, cwd=project, home=home, installed=[aiter])


def commit_all(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    return git(folder, "rev-parse", "HEAD")[:10]


def test_doctor_knows_amds_triton_and_the_commit_of_a_develop_install(harness, project, aiter):
    write(aiter, {"amd_triton-3.7.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: amd-triton\nVersion: 3.7.0+amd"})
    commit = commit_all(aiter)
    checks = {(check["topic"], check["state"]): check["text"] for check in harness("doctor", "--json").json}
    assert (checks["Triton", "ok"], checks["aiter", "ok"]) == ("3.7.0+amd", commit)


@pytest.fixture
def checkout(project, tmp_path):
    """A checkout that the settings name. Its kernel doubles the answer, unlike that of the installed aiter."""
    folder = develop_install(tmp_path / "checkout")
    kernel = folder / "aiter/ops/triton/scale.py"
    kernel.write_text(kernel.read_text().replace("* 1", "* 2"))
    write(project, {"harness.yaml": f"{SETTINGS}aiter_source: {folder}"})
    return folder


@pytest.mark.triton
def test_variants_run_the_checkout_that_the_settings_name_and_the_run_records_it(harness, checkout):
    commit = commit_all(checkout)
    done = harness("bench", "--json")
    assert (done.code, done.json["results"][0]["code"]) == (1, "wrong-output"), done.said
    assert done.json["environment"]["aiter"] == commit


@pytest.mark.slow
def test_doctor_and_its_self_test_take_the_checkout_that_the_settings_name(harness, checkout):
    write(checkout, {"aiter/ops/triton/quant.py": "raise SystemExit('from the checkout')"})
    commit = commit_all(checkout)
    assert [check["text"] for check in harness("doctor", "--json").json if check["topic"] == "aiter"] == [commit]
    assert "from the checkout" in harness("doctor", "--selftest").out


@pytest.mark.slow
def test_each_side_of_a_gate_runs_and_records_the_aiter_that_its_settings_name(harness, project, aiter, checkout):
    versions = [commit_all(checkout), commit_all(aiter)]
    commit_all(project)
    write(project, {"harness.yaml": SETTINGS})
    done = harness("gate", "HEAD", "--json")
    assert [done.json[side]["environment"]["aiter"] for side in ("base", "new")] == versions
    assert done.json["variants"][0]["outcome"] == "fixed", done.said


@pytest.mark.slow
@pytest.mark.parametrize("command", [["bench"], ["doctor"], ["run", "mine.py"]])
def test_a_checkout_that_python_cannot_import_is_refused(harness, checkout, command):
    (checkout / "aiter/__init__.py").unlink()
    done = harness(*command)
    assert (done.code, "has no aiter/__init__.py" in done.said) == (2, True), done.said


@pytest.mark.triton
def test_a_bench_is_watched_and_leaves_aiter_as_it_was_and_is_no_gpus_measurement(harness, project, aiter):
    write_variant(project, "mine", VARIANT.format(on_import=WRITES_CONFIGS))
    done = harness("bench", "--json", trouble="hot and shared")
    [result] = done.json["results"]
    assert (result["status"], result["fidelity"]) == ("pass", "native"), done.said
    assert {"throttled", "shared-gpu"} <= set(result["warning_codes"])
    assert not [file for file in aiter.rglob("*.*") if file.is_file() and file.read_bytes() == b"mine"]

    environment = msgspec.convert(done.json["environment"], Environment)
    assert (environment.backend, environment.arch, environment.runtime) == ("rocm", "gfx950", HIP_VERSION)
    assert (environment.device, environment.driver) == (DEVICE_NAME, "pretended")
    assert re.fullmatch("files-[0-9a-f]{8}", environment.aiter)
    assert gpu_model(environment.device) is None
    assert environment.model not in [gpu.model for gpu in GPU_MODELS]


@pytest.mark.slow
def test_the_pretended_gpu_stores_no_run_outside_the_temporary_folder(harness, project, home):
    done = harness("bench", TMPDIR=home)
    assert (done.code, "runs only in a temporary folder" in done.said) == (2, True), done.said
    assert not list(project.glob("results/*.json"))


@pytest.mark.slow
@pytest.mark.parametrize("has_helper", [False, True])
def test_two_sides_share_a_worker_unless_they_import_a_module_of_the_users(harness, project, aiter, has_helper):
    write(aiter, {"helper.py": ""})  # beside csrc, and not aiter's
    write_variant(project, "mine", VARIANT.format(on_import="import helper" if has_helper else ""))
    done = harness("gate", "mine.py", "mine.py")
    assert (done.code, "same: mine" in done.said) == (0, True), done.said
    reasons = re.findall(r"timed in separate processes.*?: (.*?),", done.said)
    assert reasons == (["one version uses helper.py"] if has_helper else [])


@pytest.mark.slow
def test_a_gate_in_aiters_repository_does_not_run_the_aiter_that_is_installed(harness, project):
    write(develop_install(project), {"harness.yaml": f"{SETTINGS}aiter_source: ."})
    commit_all(project)
    kernel = project / "aiter/ops/triton/scale.py"
    kernel.write_text(kernel.read_text().replace("* 1", "* 2"))
    done = harness("gate", "HEAD")
    assert (done.code, "2 times the right ones" in done.said) == (1, True), done.said


@pytest.mark.slow
def test_run_takes_the_checkout_that_it_is_given_and_not_the_builds_of_another(harness, project, tmp_path):
    other = develop_install(tmp_path / "other")
    script = "import aiter, os\nprint(aiter.__file__, os.getenv('AITER_JIT_DIR'), os.getenv('AITER_META_DIR'))"
    write(develop_install(project), {"where.py": script})  # `-m` puts this third aiter first on the import path
    done = harness("run", "--aiter", other, "-m", "where", AITER_JIT_DIR=tmp_path / "built", AITER_META_DIR=tmp_path)
    assert done.out.split() == [f"{other}/aiter/__init__.py", "None", "None"], done.said


@pytest.mark.slow
def test_the_serving_rules_read_the_profiler_without_hanging(harness):
    done = harness("bench", "--mode", "serving", "--json", trouble="profiler hangs")
    [result] = done.json["results"]
    assert (result["status"], result["stats"]["mean"]) == ("pass", LAUNCH_MICROSECONDS * 1e3), done.said


@pytest.mark.slow
def test_a_profiler_that_sees_no_kernel_gives_no_time(harness):
    done = harness("bench", "--mode", "serving", "--json", trouble="empty traces")
    [result] = done.json["results"]
    assert (result["status"], result["stats"]) == ("error", None), done.said
    assert "the timer read zero" in result["message"]


@pytest.mark.slow
def test_profile_lists_the_kernels_without_hanging(harness):
    done = harness("profile", "mine", "--shape", SMALL, trouble="profiler hangs")
    assert (done.code, "scale_kernel" in done.out) == (0, True), done.said


@pytest.mark.slow
def test_the_self_test_fails_if_aiter_ends_the_process_as_if_all_were_well(harness, aiter):
    """aiter raises SystemExit when a build fails, and its C++ calls exit(0) after an error of HIP."""
    endings = {
        "aiter/ops/triton/quant.py": "raise SystemExit('build failed')",
        "aiter/utility.py": "import os; os._exit(0)",
    }
    write(aiter, endings)
    done = harness("doctor", "--selftest")
    assert done.code == 1
    assert "dynamic_mxfp4_quant scales: DIFFERS: SystemExit: build failed" in done.out
    assert "the remaining calls: DIFFERS: the worker exited with code 0" in done.out


@pytest.mark.slow
def test_the_leaderboards_own_aiter_imports_whole_and_runs_a_built_in_variant(harness, aiter_checkout, tmp_path):
    rocm = rocm_for_real_aiter(tmp_path / "rocm")
    arguments = ["test", ROOT / "variants/a16wfp4.py", "--shape", "4x64x512", "--json"]
    done = harness(*arguments, installed=[aiter_checkout], **rocm)
    [result] = done.json["results"]
    assert (result["status"], result["warnings"]) == ("pass", []), done.said
