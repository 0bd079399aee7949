"""Each live worker has its own copy of aiter's checkout."""

import subprocess
import sys

from harness.portable import aiter_files
from tests.cli import environment

HOLDER = """
import sys
from pathlib import Path
from harness.portable import aiter_files
print(aiter_files._claim_folder(Path(sys.argv[1])).name, flush=True)
input()
"""


def test_a_folder_is_held_until_its_worker_ends(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment()
    ) as other:
        assert other.stdout.readline() == "0\n"
        assert aiter_files._claim_folder(tmp_path).name == "1"
        other.kill()
    assert aiter_files._claim_folder(tmp_path).name == "0"
    assert aiter_files._claim_folder(tmp_path).name == "2"
