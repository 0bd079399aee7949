"""The examples of the guides to tuning, models, versions, clusters and problems."""

import re
import shutil

import pytest

from tests.cli import ROOT, harness
from tests.docs.pages import blocks, follow, shell
from tests.popcorn import PLAIN, benchmark_log

EXAMPLE_PROBLEM = ROOT / "examples" / "problem"
# The versions guide shows these made-up times for the second shape, in microseconds, by the version's number.
TIMES_BY_VERSION = {3: 16.0, 4: 16.1, 5: 15.9, 6: 11.0, 7: 11.1, 8: 11.2, 9: 11.0, 10: 10.0}


@pytest.fixture
def workspace(tmp_path):
    assert harness("init", cwd=tmp_path).code == 0
    return tmp_path


def first_command(page, start):
    """Return the first command on the page that starts with this text."""
    return re.search(rf"^\$ ({re.escape(start)}.*)$", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)[1]


@pytest.mark.slow
def test_the_tuning_guide(workspace):
    page = "docs/guides/tune.md"
    follow(page, workspace)

    # The page's search takes as long as its budget, so this one gets a shorter budget.
    tuned = shell(f"{first_command(page, 'harness tune')} --budget 1", workspace)
    assert tuned.returncode == 0, tuned.stdout
    assert "960 candidates per shape" in tuned.stdout
    [candidate, *_] = re.findall(r"results/candidates/\S+\.py", tuned.stdout)
    assert (workspace / candidate).is_file()


@pytest.mark.slow
def test_the_models_guide(workspace):
    page = "docs/guides/models.md"
    follow(page, workspace)

    # Most of the variants in the page's sweep need aiter itself, so this sweep has one that does not.
    swept = shell(f"{first_command(page, 'harness bench --model')} hip_mfma", workspace)
    assert swept.returncode == 0, swept.stdout
    assert "qkv_proj 640x2880, 24 in a pass" in swept.stdout
    assert (workspace / "reports" / "index.html").is_file()


@pytest.mark.slow
def test_the_versions_guide(workspace):
    for number, time in TIMES_BY_VERSION.items():
        log = benchmark_log([PLAIN[0], time, *PLAIN[2:]], job=number)
        (workspace / f"v{number}.log").write_text(log, encoding="utf-8")
        (workspace / f"v{number}.py").write_text(f"# version {number}\n")
    earlier_logs = [f"v{number}.log" for number in range(3, 9)]  # The page imports the others.
    assert harness("import", *earlier_logs, "--variant", "fused", cwd=workspace).code == 0

    follow("docs/guides/versions.md", workspace)

    assert (workspace / "first.py").read_text() == (workspace / "variants" / "triton_fused.py").read_text()
    assert "the built-in tiles" in (workspace / "versions.csv").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_clusters_guide(workspace):
    right = (workspace / "variants" / "triton_fused.py").read_text()
    sources = {"v1": right, "v2": f"{right}# an edit\n", "v10": right.replace("even, odd =", "odd, even =")}
    (workspace / "submissions").mkdir()
    for name, source in sources.items():
        (workspace / "submissions" / f"{name}.py").write_text(source)

    follow("docs/guides/clusters.md", workspace)


@pytest.mark.slow
def test_the_problems_guide(tmp_path):
    # The page starts in the repository's root, whose settings are for the built-in problem.
    shutil.copytree(EXAMPLE_PROBLEM, tmp_path / "examples" / "problem")
    shutil.copytree(ROOT / "variants", tmp_path / "variants")
    shutil.copy(ROOT / "harness.yaml", tmp_path)

    follow("docs/guides/problems.md", tmp_path)

    assert harness("test", "--shape", "rows=16", cwd=tmp_path / "work").code == 0


def test_the_problems_guide_shows_the_examples_own_task_file():
    shown = next(block.text for block in blocks("docs/guides/problems.md") if block.language == "yaml")
    assert shown in (EXAMPLE_PROBLEM / "task.yml").read_text()
