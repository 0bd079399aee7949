"""Run the examples on a page of the manual, and check that they print what the page shows.

In a `console` block, `$ ` starts a command and `> ` continues it. The other lines must appear in the command's output,
in that order. Spacing does not matter, and `…` stands for any text. A command must exit 0, unless it ends in a comment
such as `# exits 1`. Each command has a shell of its own, so `cd` and `export` do not last.

A comment on the line above a block changes how the block is treated:

    <!-- not run: REASON -->    The block is skipped, for example because it needs a GPU.
    <!-- figures vary -->       Any number matches any other, for figures that depend on the compiler or the machine.
    <!-- file: NAME -->         The block, in any language, is saved as that file.
"""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.cli import COMMAND, ROOT, warm_environment

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
RULES_AND_BARS = re.compile("[─█▉▊▋▌▍▎▏]")
SHELL_SETTINGS = {
    "GIT_AUTHOR_NAME": "Tester",
    "GIT_AUTHOR_EMAIL": "tester@example.invalid",
    "GIT_COMMITTER_NAME": "Tester",
    "GIT_COMMITTER_EMAIL": "tester@example.invalid",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "CUDA_VISIBLE_DEVICES": "",
    "HIP_VISIBLE_DEVICES": "",
}


@dataclass
class Block:
    comment: str
    language: str
    text: str


def blocks(page):
    """Return the fenced blocks of a page, which is given by its path from the repository's root."""
    return [Block(*found) for found in BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))]


def shell(command, folder, env=None):
    """Run a command line with no GPU. `harness` is this checkout's, unless `env` gives another environment."""
    if env is None:
        env = warm_environment(PATH=f"{_programs().name}{os.pathsep}{os.environ['PATH']}")
    return subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env={**env, **SHELL_SETTINGS},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


@cache
def _programs():
    """Return a folder with this checkout's `harness`. There is only one, since each new PATH imports torch again."""
    folder = tempfile.TemporaryDirectory()
    script = Path(folder.name) / "harness"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    script.chmod(0o755)
    return folder


def follow(page, folder, env=None):
    """Run a page's commands in order in the folder, and check each one's exit code and output."""
    commands_run = 0
    for block in blocks(page):
        if block.comment.startswith("file: "):
            file = folder / block.comment.removeprefix("file: ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block.text, encoding="utf-8")
        elif block.language == "console" and not block.comment.startswith("not run: "):
            for command, shown in _commands(block.text):
                _check(command, shown, shell(command, folder, env), figures_vary=block.comment == "figures vary")
                commands_run += 1
    assert commands_run, f"{page} has no command to run"


def _commands(session):
    """Yield each command of a console block, with the lines of output under it."""
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *rest = step.splitlines()
        while rest and rest[0].startswith(">"):
            command += "\n" + rest.pop(0)[2:]
        yield command, rest


def _check(command, shown, done, figures_vary):
    stated = re.search(r"# exits (\d+)$", command)
    expected_code = int(stated[1]) if stated else 0
    assert done.returncode == expected_code, f"`{command}` exited {done.returncode}:\n{done.stdout}"

    remaining = _simplified(done.stdout, figures_vary)
    for line in shown:
        for part in line.split("…"):
            expected = _simplified(part, figures_vary)
            assert expected in remaining, f"`{command}` did not print `{line}`:\n{done.stdout}"
            remaining = remaining[remaining.index(expected) + len(expected) :]


def _simplified(text, figures_vary):
    """Remove from the text what depends on the terminal's width, and the figures if they vary."""
    text = RULES_AND_BARS.sub("", text)
    if figures_vary:
        text = NUMBER.sub("0", text)
    return " ".join(text.split())
