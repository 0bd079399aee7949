"""Other tests fork the command with all its modules imported, which would hide a circular import."""

import subprocess

import pytest

from harness.cli import COMMANDS
from tests.cli import COMMAND, environment


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_imports_on_its_own(tmp_path, name):
    done = subprocess.run([*COMMAND, name, "--help"], cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr, f"Usage: harness {name}" in done.stdout) == (0, "", True)
