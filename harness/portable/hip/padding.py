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
    """Those of all kernels and functions, with their addresses."""
    code = CodeObject(code_object.read_bytes())
    starts = sorted([*(kernel.entry for kernel in code.kernels.values()), *code.callable_functions()])
    return [each for start in starts for each in code.instructions_from(start)]


def pad(assembly: str, assemble: Callable[[str], Path]) -> str | None:
    """The compiler's assembly with the missing s_nops, or None if it lacks none. `assemble` gives a code object."""
    lines = assembly.splitlines()
    marked = lines.copy()
    for number in _compiled_lines(lines):
        marked[number] = f"{_MARK}{number}:\n{lines[number]}"
    code_object = assemble("\n".join([*marked, ""]))
    line_at = _marks(code_object)

    missing: dict[int, int] = {}
    for hazard in WaitStates(instructions(code_object)).breaches():
        first, second = line_at.get(hazard.first_address), line_at.get(hazard.second_address)
        if first is not None and second is not None and _in_different_blocks(lines, first, second):
            missing[second] = max(missing.get(second, 0), hazard.missing)
    for number, wait_states in missing.items():
        lines[number] = "\n".join([*nops(wait_states), lines[number]])
    return "\n".join([*lines, ""]) if missing else None


def wait_after_write_backs(assembly: str) -> str:
    """Give the compiler's own `buffer_wbl2` their waits, so that the emulator can ask one of inline assembly too."""
    lines = assembly.splitlines()
    for number in _compiled_lines(lines):
        if lines[number].startswith("\tbuffer_wbl2"):
            lines[number] += "\n\ts_waitcnt vmcnt(0)"
    return "\n".join([*lines, ".text", f"{WAITS_AFTER_WRITE_BACKS}:", ""])


def _compiled_lines(lines: list[str]) -> Iterator[int]:
    """The numbers of the lines that hold an instruction of the compiler's choosing."""
    is_compiled = False
    for number, line in enumerate(lines):
        if "; -- Begin function" in line or ";;#ASMEND" in line:
            is_compiled = True
        elif "; -- End function" in line or ";;#ASMSTART" in line:
            is_compiled = False
        elif is_compiled and re.match(r"\t[a-z]", line):
            yield number


def _marks(code_object: Path) -> dict[int, int]:
    """The line of each marked address."""
    table: Any = ELFFile(io.BytesIO(code_object.read_bytes())).get_section_by_name(".symtab")
    symbols = table.iter_symbols()
    return {each["st_value"]: int(each.name.removeprefix(_MARK)) for each in symbols if each.name.startswith(_MARK)}


def _in_different_blocks(lines: list[str], first: int, second: int) -> bool:
    """Within a block LLVM counts rightly. What it omits there, ROCm's clang omits too, so that must be reported."""
    return second <= first or any(line.startswith(".LBB") for line in lines[first:second])
