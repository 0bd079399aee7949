"""Add the waits that LLVM leaves out: wait states where it miscounts across a branch, and those after `buffer_wbl2`.

A wave that skips a masked store just after an MFMA is the usual case. Only pairs of the compiler's own instructions
are padded: the wait states around inline assembly are its author's to give, and the emulator reports their absence.
"""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from harness.gfx950 import CodeObject
from harness.gfx950.code_object import WAITS_AFTER_WRITE_BACKS
from harness.gfx950.instruction import Instruction
from harness.gfx950.wait_states import WaitStates, nops

_MARK = "harness_line_"


def instructions(code_object: Path) -> list[tuple[int, Instruction]]:
    """Return the instructions of all kernels and functions in a code object, each with its address."""
    code = CodeObject(code_object.read_bytes())
    entries = [kernel.entry for kernel in code.kernels.values()]
    found: list[tuple[int, Instruction]] = []
    for start in sorted([*entries, *code.callable_functions()]):
        found += code.instructions_from(start)
    return found


def pad(assembly: str, assemble: Callable[[str], Path]) -> str | None:
    """Return the compiler's assembly with the missing s_nops added, or None if it lacks none.

    `assemble` turns assembly into a code object.
    """
    lines = assembly.splitlines()
    # A label before each of the compiler's instructions leads from its address back to its line.
    marked = lines.copy()
    for number in _compiled_lines(lines):
        marked[number] = f"{_MARK}{number}:\n{lines[number]}"
    code_object = assemble("\n".join([*marked, ""]))
    line_at = _marked_lines(code_object)

    missing: dict[int, int] = {}
    for hazard in WaitStates(instructions(code_object)).breaches():
        first = line_at.get(hazard.first_address)
        second = line_at.get(hazard.second_address)
        if first is not None and second is not None and _in_different_blocks(lines, first, second):
            missing[second] = max(missing.get(second, 0), hazard.missing)
    if not missing:
        return None
    for number, wait_states in missing.items():
        lines[number] = "\n".join([*nops(wait_states), lines[number]])
    return "\n".join([*lines, ""])


def wait_after_write_backs(assembly: str) -> str:
    """Return the assembly with a wait after each of the compiler's own `buffer_wbl2`.

    The emulator can then demand that wait after every `buffer_wbl2`, which checks those in inline assembly.
    """
    lines = assembly.splitlines()
    for number in _compiled_lines(lines):
        if lines[number].startswith("\tbuffer_wbl2"):
            lines[number] += "\n\ts_waitcnt vmcnt(0)"
    return "\n".join([*lines, ".text", f"{WAITS_AFTER_WRITE_BACKS}:", ""])


def _compiled_lines(lines: list[str]) -> Iterator[int]:
    """Yield the numbers of the lines that hold an instruction of the compiler's, and not of inline assembly."""
    is_compiled = False
    for number, line in enumerate(lines):
        if "; -- Begin function" in line or ";;#ASMEND" in line:
            is_compiled = True
        elif "; -- End function" in line or ";;#ASMSTART" in line:
            is_compiled = False
        elif is_compiled and re.match(r"\t[a-z]", line):
            yield number


def _marked_lines(code_object: Path) -> dict[int, int]:
    """Return the number of the line at each address that `pad` has labelled."""
    table: Any = ELFFile(io.BytesIO(code_object.read_bytes())).get_section_by_name(".symtab")
    line_at = {}
    for symbol in table.iter_symbols():
        if symbol.name.startswith(_MARK):
            line_at[symbol["st_value"]] = int(symbol.name.removeprefix(_MARK))
    return line_at


def _in_different_blocks(lines: list[str], first: int, second: int) -> bool:
    """Return whether a jump or a label lies between two lines.

    Within a block LLVM counts rightly. A wait that it omits there, ROCm's clang omits too, so that must be reported.
    """
    return second <= first or any(line.startswith(".LBB") for line in lines[first:second])
