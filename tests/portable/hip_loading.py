"""Build the files in hip_sources/ as a variant would, without patching torch."""

from functools import cache
from pathlib import Path

import pytest
from torch.utils import cpp_extension

from harness.portable import emulation
from harness.portable.hip import extension

SOURCES = Path(__file__).parent / "hip_sources"
BACKENDS = ["cpu", pytest.param("cuda", id="gpu", marks=pytest.mark.gpu)]


def load(name, backend):
    emulation.install(backend)
    return _load(name, backend)


@cache
def _load(name, backend):
    return extension.replace(cpp_extension.load, backend)(name, [str(SOURCES / f"{name}.hip")])


def load_inline(*args, **keywords):
    emulation.install("cpu")
    return extension.replace(cpp_extension.load_inline, "cpu")(*args, **keywords)


def line_of(file, text):
    """Return the first line of a file that holds the text, as `name:12`."""
    lines = Path(file).read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if text in line)
    return f"{Path(file).name}:{number}"
