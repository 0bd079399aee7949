"""Make a workspace: the settings and the first variants, as files to edit."""

import json
import os
from pathlib import Path

from harness.config.problem_settings import TEMPLATE
from harness.config.workspace import FILE_NAME
from harness.errors import HarnessError
from harness.paths import builtin_root
from harness.problem.folder.spec import FolderSpec
from harness.store.files import write_whole

_SETTINGS = """\
# Settings of mxfp4-harness for {name}. A key that you leave out keeps its default.

# The problem's folder, relative to this file. Its task.yml sets the cases, the time limits and how the score is formed.
problem: {problem}

# A variant is a Python file that defines custom_kernel. To add one, write `name: path/to/file.py`.
# Speed-ups are relative to the variant named `baseline`.
variants:
  {template}: variants/{template}.py

# Formulas for the work in one case, such as `2 * m * n * k`. They are needed to show TFLOP/s and GB/s.
work:
  flops: null
  bytes: null

protocol:
  guards_off: [] # extra checks to skip: memory, ordering, subclass, inputs or tampering
"""
_WITHOUT_TEMPLATE = b'''"""The problem offers no template, so this starts from its reference."""

from reference import ref_kernel


def custom_kernel(data):
    return ref_kernel(data)
'''
GITIGNORE = Path(".gitignore")
_IGNORED = b"""\
# What mxfp4-harness writes. To keep your runs in git, delete the line for results.
/results/
/reports/
__pycache__/
"""


def init(folder: Path, problem: Path | None = None) -> tuple[list[Path], list[Path]]:
    """Make a workspace. Return the files that were written, and those that were there already and were left alone."""
    if (folder / FILE_NAME).exists():
        raise HarnessError(f"{folder / FILE_NAME} exists, so this is a workspace already. Nothing was changed.")
    written: list[Path] = []
    kept: list[Path] = []
    try:
        files = _files_for_problem(FolderSpec(problem), folder) if problem else _built_in_files()
        for name, content in ({GITIGNORE: _IGNORED} | files).items():
            path = folder / name
            if os.path.lexists(path):  # a link is the user's file too, even if it leads nowhere
                kept.append(path)
            else:
                write_whole(path, content)
                written.append(path)
    except OSError as error:
        raise HarnessError(f"{error.filename or folder}: cannot make the workspace: {error.strerror}.") from None
    return written, kept


def _built_in_files() -> dict[Path, bytes]:
    """Return the contents of the built-in variants and settings, by their paths in a workspace."""
    root = builtin_root()
    sources = [*sorted((root / "variants").glob("*.py")), root / FILE_NAME]
    return {source.relative_to(root): source.read_bytes() for source in sources}


def _files_for_problem(spec: FolderSpec, folder: Path) -> dict[Path, bytes]:
    """Return the contents of a first variant and of settings for a problem folder, by their paths in a workspace."""
    relative_path = os.path.relpath(spec.task.folder, folder.resolve())
    quoted_path = json.dumps(relative_path, ensure_ascii=False)  # a JSON string is a YAML string too
    name_on_one_line = " ".join(spec.name.split())
    settings = _SETTINGS.format(name=name_on_one_line, problem=quoted_path, template=TEMPLATE)
    source = spec.task.template.read_bytes() if spec.task.template else _WITHOUT_TEMPLATE
    return {Path("variants", f"{TEMPLATE}.py"): source, Path(FILE_NAME): settings.encode()}
