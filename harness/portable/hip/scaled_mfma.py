"""Work around three faults that LLVM has in generating code for the scaled MFMA.

- LLVM 20 drops `op_sel`, and always takes byte 0 of a scale.
- LLVM 20 and 21 leave a scale that is the same in all lanes in an SGPR or a constant. There the chip takes bits 30:23.
- LLVM 20 to 22 may sink the MFMA into a branch that only some lanes take.

The remedies change optimised LLVM IR, so they hold whether the source calls the builtin or declares the intrinsic.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from harness.gfx950.instruction import Instruction

_INTRINSIC = "@llvm.amdgcn.mfma.scale."
# A function's first line with the label that may follow it, and its body.
_FUNCTION = re.compile(r"^(define .*\n(?:[\w.]+:.*\n)?)((?s:.*?))(?=^}$)", re.MULTILINE)
# The last four arguments are A's byte and scale, and B's. Attributes may stand between a type and its value.
_ARGUMENT = r", i32 (?:[a-z]+(?:\([^)]*\))? )*([^,() ]+)"
_CALL = re.compile(rf"^(.*\bcall .*{re.escape(_INTRINSIC)}.*?){_ARGUMENT * 4}\)", re.MULTILINE)
_CONSTANT = re.compile(r"-?\d+")


def flags(llvm_ir: str) -> tuple[str, ...]:
    """For the code generator, to keep each scaled MFMA in the block where all its lanes are active."""
    return ("-mllvm", "-disable-machine-sink") if _INTRINSIC in llvm_ir else ()


def mend(llvm_ir: str, *, shift_bytes: bool, pin_variables: bool) -> str:
    """Put constant scales in VGPRs, and with `pin_variables` all others too.

    With `shift_bytes`, each MFMA takes byte 0 of its scales, and the chosen byte is shifted there first.
    """
    if _INTRINSIC not in llvm_ir:
        return llvm_ir
    names = (f"%mfma.scale.{number}" for number in itertools.count())
    return _FUNCTION.sub(lambda found: _mend_function(found[1], found[2], names, shift_bytes, pin_variables), llvm_ir)


def has_scalar_scale(instructions: Iterable[tuple[int, Instruction]]) -> bool:
    """Whether any scaled MFMA has a scale outside the VGPRs."""
    mfmas = (instruction for _, instruction in instructions if instruction.name.startswith("v_mfma_scale"))
    return any(scale.file != "v" for mfma in mfmas for scale in mfma.operands[-2:])


def _mend_function(head: str, body: str, names: Iterator[str], shift_bytes: bool, pin_variables: bool) -> str:
    constants: dict[int, str] = {}  # Each gets one VGPR, at the start of the function.

    def mend_call(call: re.Match[str]) -> str:
        if call[3] == call[5] == "0":  # LLVM takes two zeros to mean an MFMA without scales.
            return call[0]
        before, arguments = "", ""
        for byte, scale in (call.group(2, 3), call.group(4, 5)):
            if _CONSTANT.fullmatch(scale) and byte.isdigit():
                value = int(scale) >> 8 * (int(byte) % 4) & 0xFF
                byte, scale = "0", constants.setdefault(value, next(names))
            else:
                if shift_bytes and byte.isdigit() and byte != "0":
                    shifted = next(names)
                    before += f"  {shifted} = lshr i32 {scale}, {8 * (int(byte) % 4)}\n"
                    byte, scale = "0", shifted
                if pin_variables:
                    pinned = next(names)
                    before += _in_vgpr(pinned, scale)
                    scale = pinned
            arguments += f", i32 {byte}, i32 {scale}"
        return f"{before}{call[1]}{arguments})"

    body = _CALL.sub(mend_call, body)
    return head + "".join(_in_vgpr(name, str(value)) for value, name in constants.items()) + body


def _in_vgpr(name: str, value: str) -> str:
    """Empty inline assembly, which hides from the compiler that the value is the same in all lanes."""
    return f'  {name} = call i32 asm "", "=v,0"(i32 {value})\n'
