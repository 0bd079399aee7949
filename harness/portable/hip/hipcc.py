"""A variant's own call of hipcc, or of ROCm's clang and linker for a kernel written in assembly."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from harness.portable import emulation, toolchain
from harness.portable.hip import build, source
from harness.portable.observe import Unsupported, compiling

_PROGRAM = re.compile(r"(?:\S*/)?(?:hipcc|amdclang(?:\+\+)?)(?:\s|$)|/opt/rocm\S*/\S")
_SOURCES = (".hip", ".cu", ".cpp", ".cc")
_CODE_OBJECT = {"--genco", "--cuda-device-only", "--offload-device-only"}


def is_called_by(command: Any) -> bool:
    program = command[0] if isinstance(command, list | tuple) and command else command
    return bool(_PROGRAM.match(str(program).strip()))


def run(command: Any, folder: str | Path) -> list[str]:
    """Do the command's work. Returns a command that prints what it would have, and ends with the same status."""
    words = shlex.split(command) if isinstance(command, str) else list(map(os.fsdecode, command))
    try:
        return _finished(0, _build(Path(words[0]).name, words[1:], Path(folder)), "")
    except (emulation.Rejected, FileNotFoundError) as error:
        return _finished(1, "", f"error: {error}\n")
    except toolchain.Failed as failure:
        emulation.Rejected(f"{source.author([]).name}: gfx950 rejects the assembly: {str(failure).splitlines()[0]}")
        return _finished(1, "", f"{failure}\n")


def _build(program: str, words: list[str], folder: Path) -> str:
    if words == ["--version"] and "hipcc" in program:
        return f"HIP version: 7.1\n{toolchain.clang().run('--version')}"
    at = words.index("-o") if "-o" in words[:-1] else None
    if at is not None and not {"&&", "||", "|", ";", "-S", "-E"} & set(words):
        output, words = folder / words[at + 1], words[:at] + words[at + 2 :]
        files = [folder / word for word in words if not word.startswith("-") and Path(word).suffix]
        suffixes = {file.suffix for file in files}
        if files and suffixes <= {".s", ".S", ".o"} and (program == "ld.lld" or "amdgcn" in " ".join(words)):
            _assemble_and_link(files, output, link="-c" not in words)
            return ""
        if files and suffixes <= set(_SOURCES) and {"-shared", *_CODE_OBJECT} & set(words):
            flags = source.split_flags(shlex.join(words))
            units = [_unit(file, tuple(flag for flag in flags if folder / flag not in files)) for file in files]
            with compiling(f"{files[0].name} for gfx950"):
                built = build.code_object(units[0]) if _CODE_OBJECT & set(words) else build.library(output.name, units)
            output.unlink(missing_ok=True)
            shutil.copy(built, output)
            return ""
    raise Unsupported(f"running {program} other than to build a code object (--genco) or a library (-shared)")


def _unit(file: Path, flags: tuple[str, ...]) -> source.Unit:
    """A source that the variant has just written out is shown as lines of the variant."""
    text = file.read_text()
    author = source.author([text])
    beside = [f"-I{file.parent}"] if re.search(r'#\s*include\s*"', text) else []
    written_in = author if max(text.split("\n"), key=len) in author.read_text(errors="replace") else file
    return source.Unit(text, True, (*flags, *beside), written_in, with_torch=False)


def _assemble_and_link(files: list[Path], output: Path, *, link: bool) -> None:
    objects = []
    for file in files:
        objects.append(file if file.suffix == ".o" else output.with_name(f"{file.name}.o") if link else output)
        if file.suffix != ".o":
            toolchain.clang().run("--target=amdgcn-amd-amdhsa", "-mcpu=gfx950", "-c", file, "-o", objects[-1])
    if link:
        toolchain.clang().link(*objects, "-o", output)


def _finished(status: int, printed: str, errors: str) -> list[str]:
    return [
        "/bin/sh",
        "-c",
        'printf %s "$1"; printf %s "$2" >&2; exit $3',
        "hipcc",
        printed,
        errors[:9000],
        str(status),
    ]
