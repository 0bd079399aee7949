import shutil

import pytest

from tests.audit.checkout import ACCEPTED, auditable_checkout
from tests.cli import git, harness
from tests.once import made_once


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """A folder with a sound checkout in `aiter`, and its audit in base.json."""

    def make(folder):
        checkout = auditable_checkout(folder / "aiter")
        git(checkout, "init", "-q")
        git(checkout, "add", "-A")
        git(checkout, "commit", "-q", "-m", "Start")
        done = harness("audit", "--accepted", ACCEPTED, "--out", folder / "base.json", cwd=checkout)
        assert done.code == 0, done.said

    return made_once(tmp_path_factory, "audited", make)


@pytest.fixture
def checkout(audited, tmp_path):
    return shutil.copytree(audited / "aiter", tmp_path / "aiter")
