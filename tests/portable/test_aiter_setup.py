"""`harness setup`, and what later commands make of it."""

import shutil
import zipfile

import pytest

from harness.config import aiter
from harness.errors import HarnessError
from harness.workflows.setup.wheels import aiter_wheel, set_up_binaries
from tests.cli import SMALL, git, harness, write_variant
from tests.portable.made_up_aiter import write

BINARIES = aiter.find_binaries(None)
needs_binaries = pytest.mark.skipif(not BINARIES, reason="run `harness setup`")

USES_CHECKOUT = """
    from pathlib import Path
    from aiter.ops.triton import marker
    from reference import ref_kernel

    SIGN = marker.sign()
    Path(marker.__file__).write_text("def sign(): return 0")
    Path(marker.__file__).with_name("left_behind.py").touch(exist_ok=False)

    def custom_kernel(data):
        return ref_kernel(data) * SIGN
"""


def repository(folder, sign=1):
    """Make a git repository that is laid out like aiter, and return its commit."""
    write(folder, {"aiter/__init__.py": "", "aiter/ops/triton/__init__.py": ""})
    write(folder, {"aiter/ops/triton/marker.py": f"def sign(): return {sign}"})
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "aiter")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def run(tmp_path):
    places = {"HARNESS_AITER": tmp_path / "set up", "HARNESS_CACHE": tmp_path / "cache"}
    return lambda *arguments, **env: harness(*arguments, cwd=tmp_path, env=places | env)


@pytest.mark.slow
def test_later_commands_use_the_checkout_afresh_and_record_it_and_the_setting_wins(run, tmp_path):
    def check():
        stored = run("test", variant, "--shape", SMALL, "--device", "cpu", "--json").json
        return stored["results"][0], stored["environment"]["aiter"]

    variant = write_variant(tmp_path, "mine", USES_CHECKOUT)
    commit = repository(tmp_path / "clone")
    result, version = check()
    assert (result["status"], version) == ("unsupported", None)
    assert "`harness setup`" in result["message"]

    done = run("setup", "aiter", "--from", (tmp_path / "clone").as_uri(), "--commit", commit.upper())
    assert done.code == 0
    assert "set aiter_source" in done.said
    (tmp_path / "set up" / commit).rename(tmp_path / "set up" / aiter.LEADERBOARD_COMMIT)
    assert "already" in run("setup", "aiter", "--from", "nowhere").said
    for _ in range(2):  # what the variant wrote into aiter is undone
        result, version = check()
        assert (result["status"], version) == ("pass", "f3be04a12a"), result["message"]

    other = repository(tmp_path / "other", sign=-1)
    (tmp_path / "harness.yaml").write_text("aiter_source: other")
    result, version = check()
    assert (result["status"], version) == ("fail", other[:10])


@pytest.mark.slow
def test_an_unsupported_call_names_the_variable_only_if_it_keeps_aiter_away(run, tmp_path):
    variant = write_variant(tmp_path, "mine", USES_CHECKOUT)
    for source, is_named in [("none", True), ("", False)]:
        done = run("test", variant, "--shape", SMALL, "--device", "cpu", HARNESS_AITER_FROM=source)
        assert done.code == 3, done.said
        assert "`harness setup`" in done.said
        assert ("HARNESS_AITER_FROM is none" in done.said) == is_named


def test_a_repair_of_the_checkout_keeps_what_the_user_changed_or_added(run, tmp_path):
    commit = repository(tmp_path / "clone")
    set_up = ("setup", "aiter", "--from", "clone", "--commit", commit)
    assert run(*set_up).code == 0
    checkout = tmp_path / "set up" / commit
    marker = "aiter/ops/triton/marker.py"
    write(checkout, {marker: "edited", "notes.txt": "added"})

    done = run(*set_up)
    assert done.code == 0, done.said
    (kept,) = (tmp_path / "set up").glob("*-changed-*")
    assert "repaired in" in done.said
    assert f"kept in {kept}" in done.said
    assert (kept / marker).read_text() == "edited"
    assert (checkout / "notes.txt").read_text() == "added"
    assert (checkout / marker).read_text() == (tmp_path / "clone" / marker).read_text()
    assert "already in" in run(*set_up).said


def test_a_source_without_the_commit_is_refused_and_leaves_nothing(run, tmp_path):
    repository(tmp_path / "clone")
    git(tmp_path / "clone", "rm", "-r", "aiter/ops")
    git(tmp_path / "clone", "commit", "-m", "not aiter")
    for arguments, cause in [
        (["--from", "clone"], "Cannot fetch aiter"),
        (["--from", "absent"], "Cannot fetch aiter from absent"),
        (["--from", "clone", "--commit", "main"], "40 digits"),
        (["--from", "clone", "--commit", git(tmp_path / "clone", "rev-parse", "HEAD")], "it is not aiter"),
    ]:
        done = run("setup", "aiter", *arguments)
        assert done.code == 2, done.said
        assert cause in done.said, done.said
    assert list((tmp_path / "set up").iterdir()) == []


@needs_binaries
def test_binaries_are_held_to_their_hashes(run, tmp_path):
    folder = shutil.copytree(BINARIES, tmp_path / "aiter_meta" / aiter.BINARIES_IN_CHECKOUT)
    with zipfile.ZipFile(tmp_path / "aiter.whl", "w") as wheel:
        for file in folder.iterdir():
            wheel.write(file, file.relative_to(tmp_path))
    assert run("setup", "binaries", "--from", "aiter.whl").code == 0

    damaged = folder / max(aiter.binary_hashes())
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"!")
    for source, cause in [("aiter_meta", "SHA-256 differs"), (damaged, "not a wheel"), (".", "has no f4gemm_")]:
        done = run("setup", "binaries", "--from", source)
        assert done.code == 2, done.said
        assert cause in done.said, done.said
    assert "SHA-256 differs" in run("setup", "ck", "--from", "aiter.whl").said
    assert aiter.holds_leaderboard_binaries(tmp_path / "set up" / "f4gemm")
    assert not aiter.holds_leaderboard_binaries(folder)


def test_without_the_index_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    for name, value in {"HARNESS_AITER": tmp_path, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(HarnessError, match="pass the wheel with --from"), aiter_wheel() as get_wheel:
        set_up_binaries(get_wheel)


LACKING = {
    "plain": "import amdsmi",
    "guarded": "try:\n    from iris.experimental import gluon\nexcept Exception:\n    pass",
    "probed": "import importlib.util\nimportlib.util.find_spec('amdsmi')",
    "library": "import ctypes\ntry:\n    ctypes.CDLL('/absent/libhipblaslt.so')\nexcept Exception:\n    pass",
}
TIES = """
    import aiter

    def custom_kernel(data):
        codes, scales = aiter.get_triton_quant(aiter.QuantType.per_1x32)(data[0], shuffle=True)
        return aiter.gemm_a4w4(codes, data[3], scales, data[4])
"""


@pytest.mark.slow
def test_what_only_the_leaderboard_has_is_unsupported(run, tmp_path):
    right = "\nfrom reference import ref_kernel as custom_kernel"
    sources = {name: text + right for name, text in LACKING.items()}
    sources["misspelt"] = "import amdsim" + right
    sources["ties"] = TIES
    paths = [write_variant(tmp_path, f"v_{name}", text) for name, text in sources.items()]
    stored = run("test", *paths, "--shape", "16x64x512", "--device", "cpu", "--json").json
    results = {result["variant"][2:]: result for result in stored["results"]}
    expected = dict.fromkeys(LACKING, "unsupported") | {"misspelt": "error", "ties": "unsupported"}
    assert {name: result["status"] for name, result in results.items()} == expected
    assert "`harness setup`" in results["ties"]["message"]


@pytest.mark.slow
def test_the_quantiser_that_rounds_ties_wrongly_fails_and_is_named(run, tmp_path, aiter_checkout):
    (tmp_path / "harness.yaml").write_text(f"aiter_source: {aiter_checkout}")
    variant = write_variant(tmp_path, "ties", TIES)
    (result,) = run("test", variant, "--shape", "16x64x512", "--device", "cpu", "--json").json["results"]
    assert result["status"] == "fail"
    assert "ties away from zero" in result["message"]
    assert "aiter_source" in result["message"]
