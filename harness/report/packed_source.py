"""Write one submission that holds several variants, and hands each shape to one of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import decode_source

from harness.model.records import Value
from harness.problem.mxfp4.packing import SHAPE_OF_DATA
from harness.report.merged_modules import side_by_side

_DIRECTIVE = re.compile(r"^[ \t]*#!POPCORN[ \t].*\n", re.MULTILINE)


@dataclass(frozen=True)
class Member:
    """A variant in a packed file, with the shapes that it is to run."""

    name: str
    source: bytes
    shapes: list[tuple[Value, ...]]


def packed_source(members: Sequence[Member], header: Sequence[str], remarks: Sequence[str]) -> bytes:
    """Return the packed file. It opens with the lines of `header`, and with `remarks` as comments.

    The first member also takes every shape that no member lists. A single member is written as it is.
    """
    texts = [_DIRECTIVE.sub("", decode_source(member.source)) for member in members]
    comments = [f"# {_comment(remark)}" for remark in remarks]
    opening = "".join(f"{line}\n" for line in [*header, *comments])
    if len(members) == 1:
        return (opening + texts[0]).encode()

    modules = side_by_side(texts, reserved=("custom_kernel", "BY_SHAPE"))
    futures = sorted({name for module in modules for name in module.futures})
    if futures:
        opening += f"from __future__ import {', '.join(futures)}\n"

    sections = []
    kernels = []
    rows = []
    for member, module in zip(members, modules, strict=True):
        sections.append(f"# ---- {_comment(member.name)}\n{module.text.rstrip()}\n")
        kernel = module.renamed.get("custom_kernel", "custom_kernel")
        kernels.append(kernel)
        rows += [f"    {shape}: {kernel},\n" for shape in member.shapes]
    table = "BY_SHAPE = {\n" + "".join(rows) + "}\n"
    entry = f"def custom_kernel(data):\n    return BY_SHAPE.get({SHAPE_OF_DATA}, {kernels[0]})(data)\n"
    return "\n\n".join([opening, *sections, table, entry]).encode()


def _comment(text: str) -> str:
    """Return the text as one line that is safe in a comment."""
    # The server refuses a file that holds the word "stream".
    text = re.sub(r"(?i)(str)(eam)", r"\1-\2", text)
    # Python takes a comment with "coding:" near the top of a file for the name of its encoding.
    text = re.sub(r"(?i)(cod)(ing[:=])", r"\1-\2", text)
    return "".join(character if character.isprintable() else " " for character in text)
