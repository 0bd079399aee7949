"""The commands of docs/tutorial.md and docs/ci.md, as they are written there."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.cli import COMMAND, ROOT, SMALL, git, warm_environment, write_variant

IDENTITY = {"NAME": "Tester", "EMAIL": "tester@example.invalid"}
[WORKFLOW] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(encoding="utf-8"), re.DOTALL)


def steps():
    """Each command of the tutorial's sessions, with the lines of output under it."""
    sessions = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    for step in re.split(r"^\$ ", "".join(sessions), flags=re.MULTILINE)[1:]:
        first, *rest = step.splitlines()
        typed = [line.removeprefix("> ") for line in rest if line.startswith("> ")]
        yield "\n".join([first, *typed]), [line for line in rest if not line.startswith("> ")]


def shell(command, folder, env):
    git_settings = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in IDENTITY.items()}
    env = {
        **env,
        **git_settings,
        "GIT_CONFIG_GLOBAL": os.devnull,
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "",
    }
    return subprocess.run(["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True, check=False)


def follow_the_tutorial(folder, env):
    found = list(steps())
    assert len(found) > 15
    for command, shown in found:
        done = shell(command, folder, env)
        assert done.returncode == command.endswith("# exits 1"), (command, done.stdout, done.stderr)
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            assert re.search(pattern, " ".join(done.stdout.split())), (command, line, done.stdout)


@pytest.fixture(scope="module")
def on_path(tmp_path_factory):
    """An environment in which `harness` is this checkout's."""
    script = tmp_path_factory.mktemp("bin") / "harness"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    script.chmod(0o755)
    return warm_environment(PATH=f"{script.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path, on_path):
    follow_the_tutorial(tmp_path, on_path)


@pytest.mark.slow
def test_the_tutorial_runs_from_an_installed_wheel(tmp_path, installed):
    path = f"{installed / 'bin'}{os.pathsep}{os.environ['PATH']}"
    follow_the_tutorial(tmp_path, warm_environment(PATH=path, PYTHONPATH=installed))


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "code"), [("1 # tidied", 0), ("2", 1)])
def test_the_ci_recipe_gates_a_shallow_clone_without_a_gpu(tmp_path, on_path, factor, code):
    job = yaml.safe_load(WORKFLOW)["jobs"]["gate"]["steps"]
    [command] = [step["run"] for step in job if step.get("name") == "Gate"]
    (origin := tmp_path / "origin").mkdir()
    case = "{{m: {}, n: {}, k: {}}}".format(*SMALL.split("x"))
    (origin / "harness.yaml").write_text(f"variants: {{a: a.py}}\ncases: {{test: [{case}], benchmark: [{case}]}}")
    git(origin, "init")
    for each in ("1 # first", "1", factor):
        write_variant(
            origin, "a", f"import reference\ndef custom_kernel(data):\n    return reference.ref_kernel(data) * {each}"
        )
        git(origin, "add", ".")
        git(origin, "commit", "-m", each)
    git(tmp_path, "clone", f"--depth={job[0]['with']['fetch-depth']}", origin.as_uri(), "kernels")
    done = shell(command, tmp_path / "kernels", {**on_path, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")})
    assert done.returncode == code, done.stdout + done.stderr
    assert "No time was judged" in (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert (tmp_path / "kernels/reports/gate.xml").is_file()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_ci_recipe_passes_actionlint(tmp_path):
    (tmp_path / "gate.yml").write_text(WORKFLOW)
    done = subprocess.run(["actionlint", tmp_path / "gate.yml"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
