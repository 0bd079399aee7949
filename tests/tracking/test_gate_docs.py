"""The examples of docs/gate.md, and the repository's own workflow."""

import re
import shutil
import subprocess

import pytest

from harness.config.thresholds import Thresholds
from harness.config.workspace import open_workspace
from tests.cli import ROOT

SETTINGS, WORKFLOW = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/gate.md").read_text(), re.DOTALL)


def test_the_documented_settings_load(tmp_path):
    (tmp_path / "harness.yaml").write_text(SETTINGS)
    thresholds = Thresholds.from_settings(
        (opened := open_workspace(tmp_path / "harness.yaml")).settings.gate, opened.spec
    )
    small = {"m": 4, "n": 2880, "k": 512}
    assert [thresholds.of(*key) for key in (("asm", small), ("asm", None), ("ck", small))] == [0.05, 0.03, 0.02]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_both_workflows_pass_actionlint(tmp_path):
    (tmp_path / "gate.yml").write_text(WORKFLOW)
    files = [ROOT / ".github/workflows/ci.yml", tmp_path / "gate.yml"]
    done = subprocess.run(["actionlint", *files], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


# The first major version of each action that runs on Node 24. GitHub has retired Node 20.
ON_NODE_24 = {"checkout": 5, "setup-python": 6, "cache": 5, "upload-artifact": 6, "setup-micromamba": 3}


@pytest.mark.parametrize("file", [".github/workflows/ci.yml", "docs/ci.md", "docs/gate.md"])
def test_the_workflows_use_actions_for_node_24(file):
    used = re.findall(r"uses: [\w-]+/([\w-]+)@v(\d+)", (ROOT / file).read_text())
    assert used
    assert [name for name, version in used if int(version) < ON_NODE_24[name]] == []
