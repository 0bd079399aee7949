"""What a side's own copy of the repository holds."""

from pathlib import Path

import pytest

from harness.config.workspace import open_workspace
from harness.git.revisions import merge_base
from harness.workflows.gate.sides import open_checkouts
from tests.tracking.repository import Repository


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    return Repository(tmp_path)


def test_each_side_has_its_own_file_however_the_settings_reach_it(repository, tmp_path):
    (tmp_path / "inner").mkdir()
    inner = Repository(tmp_path / "inner")
    inner.commit("Start", {"d.py": "old"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", inner.root, "module")
    (repository.root / "link.py").symlink_to(repository.root / "c.py")
    (tmp_path / "e.py").write_text("outside")
    paths = ["../a.py", repository.root / "b.py", "../link.py", "../module/d.py", "../../e.py"]
    listed = "".join(f"  {name}: {path}\n" for name, path in zip("abcde", paths, strict=True))
    files = {"bench/harness.yaml": f"variants:\n{listed}", ".gitattributes": "a.py export-ignore"}
    commit = repository.commit("Start", files | dict.fromkeys(["a.py", "b.py", "c.py"], "old"))
    repository.write(dict.fromkeys(["a.py", "b.py", "c.py", "module/d.py", "untracked", "build/ignored"], "new"))
    untouched = repository.snapshot()

    with open_checkouts(open_workspace(repository.root / "bench/harness.yaml")) as checkouts:
        base, new = checkouts.side("base", commit, []), checkouts.side("new", None, [])
        assert [variant.source for variant in base.variants] == [b"old"] * 4 + [b"outside"]
        assert [variant.source for variant in new.variants] == [b"new"] * 4 + [b"outside"]
        assert base.notes == ["e is outside the repository, so its file is the same in every revision"]
        copy = Path(new.variants[0].tree.root)
        assert ((copy / "untracked").exists(), (copy / "build").exists()) == (True, False)
    assert repository.snapshot() == untouched


def test_a_file_can_be_gated_in_a_repository_without_settings(repository, monkeypatch):
    commit = repository.commit("Start", {"submission.py": "old"})
    repository.write({"submission.py": "new"})
    monkeypatch.chdir(repository.root)
    with open_checkouts(open_workspace()) as checkouts:
        sides = [checkouts.side(slot, at, ["submission.py"]) for slot, at in (("base", commit), ("new", None))]
    assert [(v.name, v.source) for side in sides for v in side.variants] == [
        ("submission", b"old"),
        ("submission", b"new"),
    ]


def test_base_is_where_the_branch_left_main(repository):
    pushed = repository.commit("Pushed")
    fork = repository.commit("Not pushed")
    repository.git("update-ref", "refs/remotes/origin/main", pushed)
    assert merge_base(repository.root) == pushed
    repository.commit("Meanwhile")
    repository.git("switch", "--quiet", "--create", "topic", fork)
    repository.commit("Work")
    assert merge_base(repository.root) == fork
