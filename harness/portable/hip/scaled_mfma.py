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
    """Return the code generator's flags that keep each scaled MFMA in the block where all its lanes are active."""
    return ("-mllvm", "-disable-machine-sink") if _INTRINSIC in llvm_ir else ()


def mend(llvm_ir: str, *, shift_bytes: bool, pin_variables: bool) -> str:
    """Return the IR with its constant scales in VGPRs, and with `pin_variables` all other scales too.

    With `shift_bytes`, each MFMA takes byte 0 of its scales, and the chosen byte is shifted there first.
    """
    if _INTRINSIC not in llvm_ir:
        return llvm_ir
    names = (f"%mfma.scale.{number}" for number in itertools.count())

    def mend_function(function: re.Match[str]) -> str:
        head, body = function.groups()
        return head + _mend_body(body, names, shift_bytes, pin_variables)

    return _FUNCTION.sub(mend_function, llvm_ir)


def has_scalar_scale(instructions: Iterable[tuple[int, Instruction]]) -> bool:
    """Return whether any scaled MFMA has a scale outside the VGPRs."""
    for _, instruction in instructions:
        if instruction.name.startswith("v_mfma_scale"):
            scales = instruction.operands[-2:]
            if any(scale.file != "v" for scale in scales):
                return True
    return False


def _mend_body(body: str, names: Iterator[str], shift_bytes: bool, pin_variables: bool) -> str:
    """Return a function's body with each scaled MFMA mended. `names` yields unused names for new values."""
    constants: dict[int, str] = {}  # Each gets one VGPR, at the start of the function.

    def mend_scale(byte: str, scale: str, setup: list[str]) -> str:
        """Return the two arguments for one operand's scale, and add the instructions that they need to `setup`."""
        if _CONSTANT.fullmatch(scale) and byte.isdigit():
            value = (int(scale) >> _shift_of(byte)) & 0xFF
            name = constants.setdefault(value, next(names))
            return f", i32 0, i32 {name}"
        if shift_bytes and byte.isdigit() and byte != "0":
            shifted = next(names)
            setup.append(f"  {shifted} = lshr i32 {scale}, {_shift_of(byte)}\n")
            byte = "0"
            scale = shifted
        if pin_variables:
            pinned = next(names)
            setup.append(_in_vgpr(pinned, scale))
            scale = pinned
        return f", i32 {byte}, i32 {scale}"

    def mend_call(call: re.Match[str]) -> str:
        start, a_byte, a_scale, b_byte, b_scale = call.groups()
        if a_scale == "0" and b_scale == "0":  # LLVM takes two zeros to mean an MFMA without scales.
            return call[0]
        setup: list[str] = []
        a_arguments = mend_scale(a_byte, a_scale, setup)
        b_arguments = mend_scale(b_byte, b_scale, setup)
        return f"{''.join(setup)}{start}{a_arguments}{b_arguments})"

    mended = _CALL.sub(mend_call, body)
    definitions = [_in_vgpr(name, str(value)) for value, name in constants.items()]
    return "".join(definitions) + mended


def _shift_of(byte: str) -> int:
    """Return the position of the lowest bit of the byte that an `op_sel` argument chooses."""
    return 8 * (int(byte) % 4)


def _in_vgpr(name: str, value: str) -> str:
    """Return a line of empty inline assembly, which hides from the compiler that a value is the same in all lanes."""
    return f'  {name} = call i32 asm "", "=v,0"(i32 {value})\n'
