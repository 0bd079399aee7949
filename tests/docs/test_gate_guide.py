"""The commands, settings and workflows of docs/guides/gate.md, and the repository's own workflow."""

import re
import shutil
import subprocess

import pytest
import yaml

from harness.config.thresholds import Thresholds
from harness.config.workspace import open_workspace
from tests.cli import ROOT, SMALL, git, write_variant
from tests.docs.pages import blocks, follow, shell

PAGE = "docs/guides/gate.md"
YAML_BLOCKS = [block.text for block in blocks(PAGE) if block.language == "yaml"]
CPU_WORKFLOW, GPU_WORKFLOW = [text for text in YAML_BLOCKS if text.startswith("name:")]
LIMITS, THRESHOLDS, PATHS = [text for text in YAML_BLOCKS if text.startswith("gate:")]

# The first major version of each action that runs on Node 24. GitHub has retired Node 20.
ON_NODE_24 = {"checkout": 5, "setup-python": 6, "cache": 5, "upload-artifact": 6, "setup-micromamba": 3}


def workspace_with(settings, folder):
    (folder / "harness.yaml").write_text(settings)
    return open_workspace(folder / "harness.yaml")


@pytest.mark.slow
def test_the_guide_prints_what_it_shows(tmp_path):
    follow(PAGE, tmp_path)


def test_the_most_specific_threshold_wins(tmp_path):
    workspace = workspace_with(THRESHOLDS, tmp_path)
    thresholds = Thresholds.from_settings(workspace.settings.gate, workspace.spec)
    small = {"m": 4, "n": 2880, "k": 512}
    assert [thresholds.of(*key) for key in (("asm", small), ("asm", None), ("ck", small))] == [0.05, 0.03, 0.02]


def test_the_other_settings_load(tmp_path):
    gate = workspace_with(LIMITS, tmp_path).settings.gate
    assert (gate.resources.more_spills, gate.counts.waits) == (0, None)
    assert workspace_with(PATHS, tmp_path).settings.gate.import_paths == ["src"]


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "code"), [("1 # tidied", 0), ("2", 1)])
def test_the_workflow_gates_a_shallow_clone_without_a_gpu(tmp_path, factor, code):
    steps = yaml.safe_load(CPU_WORKFLOW)["jobs"]["gate"]["steps"]
    [command] = [step["run"] for step in steps if step.get("name") == "Gate"]
    origin = tmp_path / "origin"
    origin.mkdir()
    case = "{{m: {}, n: {}, k: {}}}".format(*SMALL.split("x"))
    (origin / "harness.yaml").write_text(f"variants: {{a: a.py}}\ncases: {{test: [{case}], benchmark: [{case}]}}")
    git(origin, "init")
    for each in ("1 # first", "1", factor):
        write_variant(
            origin, "a", f"import reference\ndef custom_kernel(data):\n    return reference.ref_kernel(data) * {each}"
        )
        git(origin, "add", ".")
        git(origin, "commit", "-m", each)
    git(tmp_path, "clone", f"--depth={steps[0]['with']['fetch-depth']}", origin.as_uri(), "kernels")

    done = shell(f"GITHUB_STEP_SUMMARY=../summary.md; {command}", tmp_path / "kernels")

    assert done.returncode == code, done.stdout
    assert "No time was judged" in (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert (tmp_path / "kernels/reports/gate.xml").is_file()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint(tmp_path):
    (tmp_path / "cpu.yml").write_text(CPU_WORKFLOW)
    (tmp_path / "gpu.yml").write_text(GPU_WORKFLOW)
    files = [ROOT / ".github/workflows/ci.yml", tmp_path / "cpu.yml", tmp_path / "gpu.yml"]
    done = subprocess.run(["actionlint", *files], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("file", [".github/workflows/ci.yml", PAGE])
def test_the_workflows_use_actions_for_node_24(file):
    used = re.findall(r"uses: [\w-]+/([\w-]+)@v(\d+)", (ROOT / file).read_text(encoding="utf-8"))
    assert used
    assert [name for name, version in used if int(version) < ON_NODE_24[name]] == []
