"""A gate between revisions passes only if something that it ran could differ between them."""

import pytest

from tests.cli import ROOT
from tests.tracking.repository import Repository, kernel, outcomes, settings

CPU = ("--device", "cpu")
CASES = "cases: {test: [], benchmark: [{m: 4, n: 64, k: 256}]}\n"
BROKEN = kernel(0, answer="ref_kernel(data) * 0")
NOTHING_DIFFERS = "No change was judged"


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "outside.py").write_text(kernel(0))
    return Repository(tmp_path)


def test_settings_without_variants_give_no_verdict_and_nor_do_the_stored_runs(repository):
    repository.commit("Start", {"harness.yaml": CASES, "mine.py": kernel(0)})
    repository.write({"mine.py": BROKEN})
    done = repository.harness("gate", "HEAD", "--variant", "triton_fused", *CPU)
    assert (done.code, NOTHING_DIFFERS in done.said) == (3, True), done.said
    assert repository.harness("gate", *repository.root.glob("results/*.json")).code == 3


@pytest.mark.parametrize(
    "others",
    ["", "mine: {path: mine.py, target: sm_90}", "shared: build/shared.py"],
    ids=["alone", "beside a skipped variant", "beside a shared file"],
)
def test_a_variant_outside_the_repository_gives_no_verdict(repository, others):
    listed = f"variants: {{outside: ../outside.py, {others}}}\ngate: {{shared_paths: [build]}}\n"
    repository.commit("Start", {"harness.yaml": CASES + listed, "mine.py": kernel(0), "build/shared.py": kernel(0)})
    repository.write({"mine.py": BROKEN})
    done = repository.harness("gate", "HEAD", *CPU)
    assert (done.code, NOTHING_DIFFERS in done.said) == (3, True), done.said


def test_a_variant_outside_the_repository_is_judged_if_it_imports_from_there(repository, tmp_path):
    (tmp_path / "outside.py").write_text("from mine import custom_kernel")
    listed = "variants: {outside: ../outside.py}\ngate: {import_paths: [.]}\n"
    repository.commit("Start", {"harness.yaml": CASES + listed, "mine.py": kernel(0)})
    assert repository.harness("gate", "HEAD", *CPU).code == 0
    repository.write({"mine.py": BROKEN})
    assert repository.harness("gate", "HEAD", *CPU).code == 1


def test_settings_that_choose_another_file_outside_the_repository_are_judged(repository, tmp_path):
    (tmp_path / "newer.py").write_text(kernel(0, before="# newer"))
    repository.commit("Start", {"harness.yaml": CASES + "variants: {a: ../outside.py}"})
    repository.write({"harness.yaml": CASES + "variants: {a: ../newer.py}"})
    done = repository.harness("gate", "HEAD", *CPU, "--json")
    assert (done.code, outcomes(done)) == (0, {"a": "correct"}), done.said


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "code"), [("aiter_source: .", 0), ("", 3)])
def test_the_built_in_variants_gate_aiter_only_if_the_settings_name_it(repository, setting, code):
    repository.commit("Start", {"harness.yaml": CASES + setting, "aiter/ops/triton/__init__.py": ""})
    done = repository.harness("gate", "HEAD", "--variant", ROOT / "variants/triton_fused.py", *CPU)
    assert done.code == code, done.said


def test_a_variant_for_another_chip_is_called_skipped(repository):
    listed = settings("a").replace("a: a.py", "a: a.py, hopper: {path: a.py, target: sm_90}")
    repository.commit("Start", {"harness.yaml": listed, "a.py": kernel(0)})
    done = repository.harness("gate", "HEAD", *CPU)
    assert "Passed (correct: a; skipped: hopper)" in done.said
    assert "never passed" not in done.said
