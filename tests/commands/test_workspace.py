"""A new user's way: init, add a variant, bench, list, show, profile, doctor."""

import hashlib
import json
import re
import shutil
import statistics
import subprocess
import sys

import pytest

from tests.cli import ROOT, SMALL, by_variant, environment, git, harness

MINE = (
    "\ufeff# Saved on Windows.\r\nimport helper, task, utils\r\nfrom reference import ref_kernel\r\n\r\n"
    "def custom_kernel(data: task.input_t) -> task.output_t:\r\n    print(helper.GREETING)\r\n"
    "    return ref_kernel(data)\r\n"
)
CASES = "cases: {test: [{m: 3, n: 64, k: 64}], benchmark: [{m: 4, n: 64, k: 128}, {m: 5, n: 128, k: 64}]}\n"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a workspace")
    assert harness("init", cwd=folder).code == 0
    (folder / "variants/mine.py").write_text(MINE)
    (folder / "variants/helper.py").write_text("GREETING = 'hello \\x1b[2J[bold]'")
    (folder / "triton.py").write_text("raise SystemExit('the current folder must hide no library')")
    entries = "variants: {baseline: variants/baseline.py, '[red]mine': variants/mine.py}\n"
    (folder / "harness.yaml").write_text(entries + CASES)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Begin")
    (folder / ".git/info/exclude").write_text("__pycache__")
    done = harness("bench", "--device", "cpu", "--verbose", cwd=folder / "variants")
    (path,) = folder.glob("results/*.json")
    return folder, done, json.loads(path.read_text())


def test_the_run_holds_every_sample_and_where_it_came_from(workspace):
    folder, done, run = workspace
    assert done.code == 0
    assert (run["format"], run["problem"], run["origin"], run["complete"]) == (1, "amd-mxfp4-mm", "measured", True)
    assert (run["git"]["commit"], run["git"]["dirty"]) == (git(folder, "rev-parse", "HEAD"), False)
    test, timed, _ = by_variant(run)["[red]mine"]
    assert (test["set"], test["stats"], timed["set"], timed["fidelity"]) == ("test", None, "benchmark", "native")
    assert timed["source_sha256"] == hashlib.sha256(MINE.encode()).hexdigest()
    samples = timed["rounds"][0]["samples"]
    assert (timed["stats"]["runs"], timed["stats"]["mean"]) == (len(samples), pytest.approx(statistics.fmean(samples)))
    assert [(row["fidelity"], len(row["rounds"][0]["samples"])) for row in by_variant(run)["baseline"][1:]] == [
        ("emulated", 1)
    ] * 2


def test_piped_output_is_plain_and_leads_with_verdicts(workspace):
    _, done, _ = workspace
    assert "\x1b" not in done.out + done.err
    assert "[red]mine> hello [bold]" in done.err
    assert max(len(line) for line in done.out.splitlines() if not line.startswith("Stored")) <= 80
    assert done.said.index("[red]mine pass") < done.said.index("Mean ± standard error")


def test_every_way_of_naming_a_run(workspace):
    folder, done, run = workspace
    for reference in ("latest", run["id"], run["id"][:10], "HEAD", f"results/{run['id']}.json"):
        shown = harness("show", reference, cwd=folder)
        assert (shown.code, bool(shown.out)) == (0, True)
        assert shown.out in done.out
    assert harness("show", "--json", cwd=folder).json == run


def test_list_names_and_skips_what_is_no_run(workspace, tmp_path):
    folder, _, run = workspace
    shutil.copytree(folder / "results", tmp_path / "results")
    (tmp_path / "results/cut.json").write_text(json.dumps(run)[:200])
    (tmp_path / "results/future.json").write_text(json.dumps({**run, "format": 2}))
    (tmp_path / "results/more.json").write_text(json.dumps({**run, "id": "more", "new": 1}), encoding="utf-16")
    done = harness("list", cwd=tmp_path)
    assert done.code == 0
    assert all(word in done.out for word in (run["id"], "more", "triton_fused"))
    assert "cut.json: damaged" in done.err
    refused = harness("show", "results/future.json", cwd=tmp_path)
    assert (refused.code, "format 2" in refused.err) == (2, True)


def test_git_ignores_what_the_harness_writes_in_a_new_workspace(tmp_path):
    assert "wrote .gitignore" in harness("init", cwd=tmp_path).out
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Begin")
    (tmp_path / "mine.py").write_text("from reference import ref_kernel as custom_kernel")
    assert harness("bench", "mine.py", "--shape", "4x64x64", "--device", "cpu", "--report", cwd=tmp_path).code == 0
    assert list(tmp_path.glob("results/*.json"))
    assert (tmp_path / "reports/index.html").exists()
    assert git(tmp_path, "status", "--porcelain") == "?? mine.py"


def test_init_keeps_a_gitignore_and_says_what_to_add(tmp_path):
    (tmp_path / ".gitignore").write_text("*.o")
    said = harness("init", cwd=tmp_path).out
    assert "kept .gitignore" in said
    assert "list results/ and reports/" in said
    assert (tmp_path / ".gitignore").read_text() == "*.o"


def test_init_keeps_a_link_that_leads_nowhere(tmp_path):
    (tmp_path / ".gitignore").symlink_to("absent")
    assert "kept .gitignore" in harness("init", cwd=tmp_path).out
    assert (tmp_path / ".gitignore").is_symlink()
    assert not (tmp_path / "absent").exists()


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "variants").mkdir()
    (tmp_path / "variants/asm.py").write_text("mine")
    assert "kept variants/asm.py" in harness("init", cwd=tmp_path).out
    assert (tmp_path / "variants/asm.py").read_text() == "mine"
    assert harness("init", cwd=tmp_path).code == 2


@pytest.mark.slow
def test_an_unsupported_variant_leaves_no_verdict_unless_it_is_for_another_chip(tmp_path):
    (tmp_path / "mine.py").write_text("from reference import ref_kernel as custom_kernel")
    (tmp_path / "flying.py").write_text(
        "from reference import ref_kernel as custom_kernel\ntry:\n    import amdsmi\nexcept Exception:\n    pass\n"
    )
    (tmp_path / "harness.yaml").write_text("variants: {mine: mine.py, flying: flying.py}\n" + CASES)
    done = harness("test", "--device", "cpu", cwd=tmp_path)
    assert (done.code, "flying unsupported" in done.said) == (3, True)
    (tmp_path / "harness.yaml").write_text(
        "variants: {mine: mine.py, flying: {path: flying.py, target: sm_90}}\n" + CASES
    )
    assert harness("test", "--device", "cpu", cwd=tmp_path).code == 0
    assert harness("test", "mine", "flying", "--device", "cpu", cwd=tmp_path).code == 3


@pytest.mark.slow
def test_profile(tmp_path, device):
    done = harness(
        "profile", "asm", "--shape", "4x64x256", "--device", device, "--flush", "fast", "--json", cwd=tmp_path
    )
    (result,) = done.json["results"]
    trace = json.loads((tmp_path / "reports/traces/asm/4x64x256.json").read_text())
    shown = harness("show", cwd=tmp_path).said
    if device == "cpu":
        by_line = result["launches"][0]["by_line"]
        loading = [line for line, counts in by_line.items() if counts.get("requested_bytes")]
        source = (ROOT / "variants/asm.py").read_text().splitlines()
        assert loading and all(re.search(r"tl\.(load|store)", source[int(line[7:]) - 1]) for line in loading)
        for figure in ("requested_bytes", "lines"):
            assert sum(each.get(figure, 0) for each in by_line.values()) == result["launches"][0]["counts"][figure]
        assert all(words in shown for words in ("cache lines touched", *loading)) and "gap µs" not in shown
        assert trace["traceEvents"] and "no-kernels" not in result["warning_codes"]
        return
    assert {kernel["name"] for kernel in result["kernels"][:200]} <= {event["name"] for event in trace["traceEvents"]}
    assert [kernel["time"] > 0 for kernel in result["kernels"]] == [True, True]
    assert "gap µs time µs" in shown


@pytest.mark.slow
def test_doctor_and_its_self_test(tmp_path, device):
    findings = harness("doctor", "--device", device, "--json", cwd=tmp_path)
    assert findings.code == 0
    assert {"device", "torch", "Triton", "aiter", "compiler"} <= {finding["topic"] for finding in findings.json}
    done = harness("doctor", "--selftest", "--device", device, cwd=tmp_path)
    assert done.out.count(": agrees") >= 9, done.out
    assert (done.code, "not compared" in done.out) in ((3, True), (0, False))


def test_calibrate_needs_a_gpu(tmp_path):
    done = harness("calibrate", "--device", "cpu", cwd=tmp_path)
    assert (done.code, "this device is a CPU" in done.err) == (3, True)


def test_reading_runs_imports_no_heavy_library(workspace):
    command = [sys.executable, "-X", "importtime", "-m", "harness", "show"]
    done = subprocess.run(command, cwd=workspace[0] / "results", env=environment(), capture_output=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "rich" in imported
    assert not imported & {"torch", "triton", "matplotlib", "scipy"}


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_harness_runs_in_an_empty_folder(tmp_path, request, route):
    site = request.getfixturevalue("installed") if route == "wheel" else tmp_path / "site"
    if route == "git":
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "install", "--no-deps", "--target", site, f"git+file://{ROOT}"], check=True)
    (tmp_path / "empty").mkdir()

    def installed(*arguments):
        command = [site / "bin/harness", *arguments, "--json"]
        env = {**environment(), "PYTHONPATH": str(site)}
        return json.loads(
            subprocess.run(command, cwd=tmp_path / "empty", env=env, capture_output=True, check=True).stdout
        )

    assert all(entry["path"].startswith(str(site)) for entry in installed("list")["variants"])
    rows = by_variant(installed("bench", "--shape", "4x256x512", "--device", "cpu"))
    assert {"baseline", "asm", "ck", "triton_fused", "hip_mfma", "a16wfp4"} <= set(rows)
    assert rows.pop("hopper")[0]["status"] == "unsupported"
    assert {row["status"] for (row,) in rows.values()} == {"pass"}


@pytest.mark.parametrize("command", ["test", "bench", pytest.param("run", marks=pytest.mark.slow)])
def test_every_command_imports_from_the_gates_import_paths(tmp_path, command):
    (tmp_path / "src/kernels").mkdir(parents=True)
    (tmp_path / "src/kernels/__init__.py").write_text("from reference import ref_kernel")
    (tmp_path / "harness.yaml").write_text(CASES + "gate: {import_paths: [src]}")
    (below := tmp_path / "below").mkdir()
    (below / "mine.py").write_text("from kernels import ref_kernel as custom_kernel")
    done = harness(command, "--device", "cpu", "mine.py", cwd=below)
    assert done.code == 0, done.said


ADDS_AN_ERROR = """
from reference import ref_kernel
from {module} import ERROR

def custom_kernel(data):
    return ref_kernel(data) + ERROR
"""


@pytest.mark.parametrize(
    "module, files",
    [
        ("helper", ["helper.py"]),
        ("package.helper", ["package/helper.py", "package/__init__.py"]),
        pytest.param("namespace.helper", ["namespace/helper.py"], marks=pytest.mark.slow),
    ],
)
def test_the_import_paths_hide_no_module_beside_a_variant(tmp_path, module, files):
    (tmp_path / "harness.yaml").write_text("cases: {test: []}\ngate: {import_paths: [.]}")
    for folder, error in {".": 0, "old": 0, "new": 100}.items():
        for name in files:
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_text(f"ERROR = {error}")
        (tmp_path / folder / "mine.py").write_text(ADDS_AN_ERROR.format(module=module))
    options = ["--shape", SMALL, "--device", "cpu", "--json"]
    tested = harness("test", "new/mine.py", *options, cwd=tmp_path)
    assert [row["status"] for row in tested.json["results"]] == ["fail"]
    gated = harness("gate", "old/mine.py", "new/mine.py", *options, cwd=tmp_path)
    assert [verdict["outcome"] for verdict in gated.json["variants"]] == ["failing"]


@pytest.mark.parametrize("namesake", ["variant", "folder of data"])
def test_a_package_on_the_import_paths_may_have_a_namesake_beside_the_variant(tmp_path, namesake):
    (tmp_path / "harness.yaml").write_text("gate: {import_paths: [src]}")
    (tmp_path / "src/kernels").mkdir(parents=True)
    (tmp_path / "src/kernels/__init__.py").write_text("ERROR = 0")
    (tmp_path / "mine.py").write_text(ADDS_AN_ERROR.format(module="kernels"))
    if namesake == "variant":
        variant = (tmp_path / "mine.py").rename(tmp_path / "kernels.py")
    else:
        variant = tmp_path / "mine.py"
        (tmp_path / "kernels").mkdir()
    done = harness("test", variant, "--shape", SMALL, "--device", "cpu", cwd=tmp_path)
    assert done.code == 0, done.said


def test_a_variant_of_another_workspace_gets_the_import_paths_of_that_one(tmp_path):
    for checkout, error in {"old": 0, "new": 100}.items():
        for folder in ("src", "kernels"):
            (tmp_path / checkout / folder).mkdir(parents=True)
        (tmp_path / checkout / "harness.yaml").write_text("cases: {test: []}\ngate: {import_paths: [src]}")
        (tmp_path / checkout / "src/helper.py").write_text(f"ERROR = {error}")
        (tmp_path / checkout / "kernels/mine.py").write_text(ADDS_AN_ERROR.format(module="helper"))
    options = ["--shape", SMALL, "--device", "cpu", "--json"]
    tested = harness("test", "../new/kernels/mine.py", *options, cwd=tmp_path / "old")
    assert [row["status"] for row in tested.json["results"]] == ["fail"]
    gated = harness("gate", "kernels/mine.py", "../new/kernels/mine.py", *options, cwd=tmp_path / "old")
    assert [verdict["outcome"] for verdict in gated.json["variants"]] == ["failing"]
    from_outside = harness("test", "old/kernels/mine.py", *options, cwd=tmp_path)
    assert from_outside.code == 0, from_outside.said


@pytest.mark.parametrize("other", ["../other", "nested"])
def test_a_checkout_without_settings_does_not_pass_with_our_package(tmp_path, other):
    ours = tmp_path / "ours"
    for checkout, error in {ours: 0, ours / other: 100}.items():
        for folder in ("src", "kernels", ".git"):
            (checkout / folder).mkdir(parents=True)
        (checkout / "src/helper.py").write_text(f"ERROR = {error}")
        (checkout / "kernels/mine.py").write_text(ADDS_AN_ERROR.format(module="helper"))
    (ours / "harness.yaml").write_text("cases: {test: []}\ngate: {import_paths: [src]}")
    done = harness("test", f"{other}/kernels/mine.py", "--shape", SMALL, "--device", "cpu", cwd=ours)
    assert done.code != 0
    assert "helper" in done.said
