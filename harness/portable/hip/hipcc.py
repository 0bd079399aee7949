"""Serve a variant's own call of hipcc, or of ROCm's clang and linker for a kernel written in assembly."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from harness.model.targets import MI355X
from harness.portable import emulation, toolchain
from harness.portable.hip import build, source
from harness.portable.observe import Unsupported, asks_for_chip, compiling

_PROGRAM = re.compile(r"(?:\S*/)?(?:hipcc|amdclang(?:\+\+)?)(?:\s|$)|/opt/rocm\S*/\S")
_HIP_SUFFIXES = {".hip", ".cu", ".cpp", ".cc"}
_ASSEMBLY_SUFFIXES = {".s", ".S", ".o"}
_CODE_OBJECT_FLAGS = {"--genco", "--cuda-device-only", "--offload-device-only"}
_NOT_SERVED = {"&&", "||", "|", ";", "-S", "-E"}  # several commands in one, and output that is text
_LONGEST_ERROR = 9000  # characters, as the error travels in a command line


def is_called_by(command: Any) -> bool:
    """Return whether a command, as a string or a list of words, starts hipcc or another program of ROCm's."""
    program = command
    if isinstance(command, list | tuple) and command:
        program = command[0]
    return bool(_PROGRAM.match(str(program).strip()))


def run(command: Any, folder: str | Path) -> list[str]:
    """Do the command's work. Return a command that prints what it would have printed, and ends with the same status."""
    words = shlex.split(command) if isinstance(command, str) else [os.fsdecode(word) for word in command]
    try:
        printed = _serve(Path(words[0]).name, words[1:], Path(folder))
    except (emulation.Rejected, FileNotFoundError) as error:
        return _command_that_prints(errors=f"error: {error}\n", status=1)
    except toolchain.Failed as failure:
        reason = str(failure).splitlines()[0]
        emulation.report_rejection(f"{source.calling_file([]).name}: gfx950 rejects the assembly: {reason}")
        return _command_that_prints(errors=f"{failure}\n", status=1)
    return _command_that_prints(output=printed)


def _serve(program: str, words: list[str], folder: Path) -> str:
    """Do what the program would with these arguments, and return what it would print."""
    if words == ["--version"] and "hipcc" in program:
        return f"HIP version: 7.1\n{toolchain.clang().run('--version')}"
    if program == "amdgpu-arch" and not words:
        asks_for_chip()
        return f"{MI355X.arch}\n"
    unsupported = f"running {program} other than to build a code object (--genco) or a library (-shared)"
    if "-o" not in words[:-1] or _NOT_SERVED.intersection(words):
        raise Unsupported(unsupported)

    position = words.index("-o")
    output = folder / words[position + 1]
    words = words[:position] + words[position + 2 :]
    files = [folder / word for word in words if not word.startswith("-") and Path(word).suffix]
    if not files:
        raise Unsupported(unsupported)

    suffixes = {file.suffix for file in files}
    if suffixes <= _ASSEMBLY_SUFFIXES and (program == "ld.lld" or "amdgcn" in " ".join(words)):
        _assemble(files, output, link="-c" not in words)
    elif suffixes <= _HIP_SUFFIXES and ("-shared" in words or _CODE_OBJECT_FLAGS.intersection(words)):
        _compile(files, output, words, folder)
    else:
        raise Unsupported(unsupported)
    return ""


def _compile(files: list[Path], output: Path, words: list[str], folder: Path) -> None:
    """Compile HIP sources to a code object or a shared library, whichever the command's words ask for."""
    flags = tuple(flag for flag in source.split_flags(shlex.join(words)) if folder / flag not in files)
    units = [_read_unit(file, flags) for file in files]
    wants_code_object = bool(_CODE_OBJECT_FLAGS.intersection(words))
    with compiling(f"{files[0].name} for gfx950"):
        built = build.code_object(units[0]) if wants_code_object else build.library(output.name, units)
    output.unlink(missing_ok=True)
    shutil.copy(built, output)


def _read_unit(file: Path, flags: tuple[str, ...]) -> source.Unit:
    """Read a source file. If the variant has just written it out, its lines are shown as lines of the variant."""
    text = file.read_text()
    if re.search(r'#\s*include\s*"', text):
        flags = (*flags, f"-I{file.parent}")
    caller = source.calling_file([text])
    is_in_caller = source.longest_line(text) in caller.read_text(errors="replace")
    return source.Unit(
        text, has_kernels=True, flags=flags, written_in=caller if is_in_caller else file, with_torch=False
    )


def _assemble(files: list[Path], output: Path, *, link: bool) -> None:
    """Assemble the files that are not objects yet. With `link`, link all of them to a code object."""
    objects = []
    for file in files:
        if file.suffix == ".o":
            objects.append(file)
            continue
        assembled = output.with_name(f"{file.name}.o") if link else output
        toolchain.clang().run("--target=amdgcn-amd-amdhsa", "-mcpu=gfx950", "-c", file, "-o", assembled)
        objects.append(assembled)
    if link:
        toolchain.clang().link(*objects, "-o", output)


def _command_that_prints(*, output: str = "", errors: str = "", status: int = 0) -> list[str]:
    script = 'printf %s "$1"; printf %s "$2" >&2; exit $3'
    return ["/bin/sh", "-c", script, "hipcc", output, errors[:_LONGEST_ERROR], str(status)]
