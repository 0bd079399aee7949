import json
import subprocess
import sys

import pytest

from tests.cli import ROOT, SMALL, Done, environment, harness, warm_environment, write_variant

SUITE = ["-p", "harness.pytest_plugin", "--pyargs", "harness.pytest_plugin.suite"]
OPTIONS = [f"--harness-shape={SMALL}", "--harness-device=cpu"]
SLEEPER = """
    import time
    from reference import ref_kernel

    def custom_kernel(data):
        time.sleep({seconds})
        return ref_kernel(data) + {error}
"""


def run_pytest(folder, *arguments, **extra):
    # Other plugins only cost time here.
    command = [sys.executable, "-m", "pytest", "-ra", "-p", "no:hypothesispytest", "-p", "no:xdist", *arguments]
    env = warm_environment(PYTEST_ADDOPTS="", PYTEST_XDIST_WORKER="", **extra)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    return Done(done.returncode, done.stdout, done.stderr)


@pytest.mark.slow
def test_the_statistics_are_the_harnesss_samples(tmp_path):
    write_variant(tmp_path, "good", SLEEPER.format(seconds=0.01, error=0))
    write_variant(tmp_path, "wrong", SLEEPER.format(seconds=0, error=9))
    variants = f"{{good: good.py, wrong: wrong.py, emulated: '{ROOT}/variants/baseline.py'}}"
    (tmp_path / "harness.yaml").write_text(f"variants: {variants}\nprotocol: {{cpu_samples: 7, relative_error: 0}}")
    done = run_pytest(tmp_path, *SUITE, *OPTIONS, "--benchmark-json=out.json")
    assert "1 failed, 1 passed, 1 skipped" in done.said and "an emulated time is never recorded" in done.said
    [saved] = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert (saved["fullname"], saved["extra_info"]["fidelity"]) == (f"harness::good[{SMALL}]", "native")
    assert saved["stats"]["rounds"] == len(saved["stats"]["data"]) == 7 and saved["stats"]["min"] >= 0.01


def test_loaded_by_its_entry_point_it_leaves_other_suites_alone(tmp_path):
    """The entry point is the one in pyproject.toml, in the metadata that an installed wheel has."""
    declared = (ROOT / "pyproject.toml").read_text().split("[project.entry-points.pytest11]")[1].split("\n\n")[0]
    installed = tmp_path / "site" / "mxfp4_harness-0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: mxfp4-harness\nVersion: 0\n")
    (installed / "entry_points.txt").write_text("[pytest11]" + declared.replace('"', ""))
    (tmp_path / "harness.yaml").write_text("not: [read")
    other = """
        import sys

        def test_other(benchmark):
            assert benchmark.pedantic(int, rounds=3) == 0 and benchmark.stats.stats.rounds == 3
            ours = {name for name in sys.modules if name.split(".")[0] in ("harness", "torch", "msgspec")}
            assert ours == {"harness", "harness.pytest_plugin"}
    """
    write_variant(tmp_path, "test_other", other)
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    for arguments in ([], SUITE[:2]):
        command = [sys.executable, "-m", "pytest", *arguments]
        env = {**environment(PYTEST_XDIST_WORKER=""), "PYTHONPATH": f"{installed.parent}:{ROOT}"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr


def test_bad_input_is_told_without_a_traceback(tmp_path):
    done = run_pytest(tmp_path, *SUITE, "--harness-variant=asn")
    assert done.code == 2 and "Did you mean 'asm'?" in done.said and "select_variants" not in done.said


@pytest.mark.slow
def test_saving_and_comparing_work_unchanged(tmp_path):
    (tmp_path / "harness.yaml").write_text("variants: {v: v.py}\nprotocol: {cpu_samples: 5}")
    write_variant(tmp_path, "v", SLEEPER.format(seconds=0.005, error=0))
    assert run_pytest(tmp_path, *SUITE, *OPTIONS, "--benchmark-autosave").code == 0
    write_variant(tmp_path, "v", SLEEPER.format(seconds=0.1, error=0))
    compare = [*SUITE, *OPTIONS, "--benchmark-compare-fail=min:100%"]
    slower = run_pytest(tmp_path, *compare, "--benchmark-compare")
    assert slower.code != 0 and "Performance has regressed" in slower.said
    other = run_pytest(tmp_path, *compare, "--benchmark-compare", "--harness-mode=benchmark")
    assert other.code == 1 and "not comparable: the protocol was leaderboard mode" in other.said

    assert harness("bench", "--shape", SMALL, "--device", "cpu", cwd=tmp_path).code == 0
    assert harness("export", "--format", "pytest-benchmark", "--out", "base.json", cwd=tmp_path).code == 0
    same = run_pytest(tmp_path, *compare, "--benchmark-compare=base.json")
    assert same.code == 0 and "v [native] (NOW)" in same.said
