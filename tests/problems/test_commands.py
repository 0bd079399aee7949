"""The commands on problem folders."""

import json
from statistics import fmean

import pytest

from tests.cli import by_variant, write_variant
from tests.problems.folders import BLEND, FP4, QUICK, ROWS, copy_of, run, said
from tests.tracking.repository import Repository, outcomes

WRONG = {
    BLEND: ("def custom_kernel(data): return data[0] + data[1]", "the blend is off in "),
    ROWS: ("def custom_kernel(data): return [each + 100 for each in data[0]]", "group 0 is projected wrongly\n"),
}


@pytest.fixture(scope="module")
def benched(tmp_path_factory, device):
    """One workspace with a run of each problem."""
    folder, runs = tmp_path_factory.mktemp("both"), {}
    for problem, (source, _) in WRONG.items():
        variants = ["template", write_variant(folder, f"wrong_{problem.name}", source)]
        runs[problem] = run(folder, "bench", *variants, "--problem", problem, "--device", device, "--json")
    return folder, runs


@pytest.mark.parametrize("problem", WRONG, ids=lambda path: path.name)
def test_the_template_passes_and_a_wrong_answer_fails_in_the_problems_words(benched, problem):
    done = benched[1][problem]
    right, wrong = by_variant(done.json).values()
    assert [(row["status"], row["fidelity"]) for row in right] == [("pass", "native")] * 4, right
    assert {row["status"] for row in wrong} == {"fail"} and wrong[0]["message"].startswith(WRONG[problem][1])
    assert done.code == 1
    assert any("the harness's own method" in warning for warning in done.json["warnings"])


def test_the_score_follows_ranking_by_in_every_output(benched):
    folder, runs = benched
    tracks = run(folder, "history", "--json").json["tracks"]
    for problem, word, score in ((BLEND, "last", lambda times: times[-1]), (ROWS, "mean", fmean)):
        stored = runs[problem].json
        expected = score([row["stats"]["mean"] for row in by_variant(stored)["template"][2:]])
        [track] = [track for track in tracks if track["problem"] == stored["problem"]]
        assert [point["score"] for point in track["series"][0]["points"]] == [pytest.approx(expected)]
        compared = run(folder, "compare", *[f"{stored['id']}:template"] * 2, "--json").json
        assert compared["variants"][0]["comparison"]["score"]["new"] == pytest.approx(expected)
        shown = run(folder, "show", stored["id"]).said
        assert word in shown and "geomean" not in shown


def test_runs_of_different_problems_do_not_compare(benched):
    folder, runs = benched
    for command in ("compare", "gate"):
        done = run(folder, command, *(each.json["id"] for each in runs.values()))
        assert done.code == 3 and "problem differs" in done.said, done.said
    tracks = run(folder, "history", "--problem", BLEND, "--json").json["tracks"]
    assert [track["problem"] for track in tracks] == ["drill-blend"]
    assert all(each.json["problem"] in run(folder, "list").said for each in runs.values())


@pytest.mark.slow
def test_a_report_leaves_rates_out_where_the_settings_give_no_size(benched):
    folder, runs = benched
    for problem, word in ((BLEND, "last"), (ROWS, "mean")):
        done = run(folder, "report", "--problem", problem, "--out", problem.name)
        page = (folder / problem.name / "index.html").read_text()
        assert done.code == 0 and f"The score is the {word} of" in page and runs[problem].json["problem"] in page
        assert "TFLOP/s" not in page and "MI355X" not in page
        assert sum(each.json["problem"] in page for each in runs.values()) == 1


@pytest.mark.slow
def test_a_new_workspace_runs_the_template_and_resumes_only_its_own_runs(tmp_path):
    problem, home = copy_of(BLEND, tmp_path), tmp_path / "my work"
    assert run(tmp_path, "init", home, "--problem", problem.relative_to(tmp_path)).code == 0
    assert (home / "variants/template.py").read_bytes() == (BLEND / "template.py").read_bytes()
    settings = home / "harness.yaml"
    settings.write_text(settings.read_text().replace("flops: null", "flops: 3 * size"))
    done = run(home, "bench", "--mode", "benchmark", "--device", "cpu", "--details")
    assert done.code == 0 and "TFLOP/s" in done.said and "GB/s" not in done.said, done.said
    [path] = (home / "results").glob("*.json")
    stored = json.loads(path.read_text())
    assert str(tmp_path) not in path.read_text()
    path.write_text(json.dumps({**stored, "complete": False, "results": stored["results"][:1]}))
    assert "not of drills/rows" in run(home, "bench", "--resume", "--out", path, "--problem", ROWS).said
    resumed = run(home, "bench", "--resume", "--json")
    assert resumed.code == 0 and resumed.json["results"][0] == stored["results"][0]
    assert [row["case"]["size"] for row in resumed.json["results"]] == [4096, 65536]
    assert "size=65536" in run(home, "export", "latest", "--format", "csv").out


@pytest.mark.slow
@pytest.mark.parametrize("problem", WRONG, ids=lambda path: path.name)
def test_a_gate_passes_what_is_unchanged_and_fails_what_broke(tmp_path, problem, device):
    repository, template = Repository(tmp_path), (problem / "template.py").read_text()
    outside = f"../{copy_of(problem, tmp_path).relative_to(tmp_path)}"
    settings = (
        f"problem: {outside}\nvariants: {{kept: kept.py, edited: edited.py}}\ngate: {{threshold: 50%, samples: 5}}"
    )
    repository.commit("Begin", {"harness.yaml": settings + QUICK, "kept.py": template, "edited.py": template})
    repository.write({"edited.py": WRONG[problem][0]})
    done = repository.harness("gate", "HEAD", "--device", device, "--json")
    assert done.code == 1 and outcomes(done)["edited"] == "failing", done.said
    assert outcomes(done)["kept"] in ("correct", "same")


@pytest.mark.slow
def test_the_built_in_variants_run_on_a_folder_whose_reference_is_aiter(tmp_path, device):
    plain = "from harness.problem.mxfp4.reference import reference as custom_kernel"
    variants = ["asm", write_variant(tmp_path, "plain", plain)]
    done = run(tmp_path, "test", *variants, "--problem", FP4, "--device", device, "--json")
    asm, own = done.json["results"]
    assert done.code == 0 and done.json["problem"] == "amd-mxfp4-mm", done.said
    assert (own["fidelity"], own["calls"], own["max_error"] is None) == ("native", [], False)
    assert asm["fidelity"] != "native"
    on_amds_binary = device == "cpu" and done.json["environment"]["aiter_binaries"] is not None
    assert ("reference ran on our stand-in" in said(own)) != on_amds_binary


@pytest.mark.slow
def test_tune_finds_the_quicker_parameter(tmp_path):
    source = """
    import time
    import torch

    TUNE = {"pause": [0.02, 0.002]}
    TUNED = {}

    def custom_kernel(data):
        time.sleep(TUNED.get((data[2], len(data[0])), {}).get("pause", 0.02))
        return torch.lerp(*data[:3])
    """
    options = ["--problem", BLEND, "--shape", "size=4096", "--device", "cpu", "--cpu-times", "--out", "tuned.py"]
    done = run(tmp_path, "tune", write_variant(tmp_path, "pausing", source), *options)
    assert done.code == 0 and "(0.5, 4096): {'pause': 0.002}" in (tmp_path / "tuned.py").read_text(), done.said
