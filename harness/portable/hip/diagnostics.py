"""Decide whose fault a compile error is. Some headers are stand-ins, so in doubt it is ours: Unsupported."""

import ctypes
import re
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.portable import emulation
from harness.portable.aiter.state import needs_checkout
from harness.portable.hip import source
from harness.portable.hip.source import INCLUDE, Extension, Unit
from harness.portable.observe import Unsupported

_DIAGNOSTIC = re.compile(
    r"^(?:(?P<file>[^\s:][^:\n]*):(?P<line>\d+):(?:\d+:)? +|[\w+.-]+: )?"
    r"(?P<kind>(?:fatal )?error: |note: )(?P<text>.*)$",
    re.MULTILINE,
)
_UNKNOWN_NAME = re.compile(r"(?:undeclared identifier|unknown type name|no (?:template|member|type) named) '(\w+)'")
_PLATFORM_NAME = re.compile(
    r"__|_?(hip|HIP|cuda|CUDA|cu[A-Z]|CU|nv|roc|amd|AMD|TORCH|AT_|ATEN|C10|ROCM|Py|PY|make_)"
    r"|(ck|ck_tile|caffe2|cooperative_groups|thrust|cub|\w+pif?|r?norm\w*|(u|ll|ull)(min|max))$"
)
# Families of which our headers have only a part, so that the compiler may offer a neighbour for a name that exists.
_PARTLY_COVERED = re.compile(
    r"__(hip|amd|ockl|ocml)_|__h[a-z]+2?(_\w+)?$|h2?(exp|log|sqrt|rcp|sin|cos)|hiprtc|HIPRT|\w+_r[zdu]$|__d[a-z]+_rn$"
    r"|__\w*(int|short|ll|high|low)s?2\w|__\w+2u?(int|short|ll)"
)
_NEWER_BUILTIN = re.compile("load_to_lds|buffer_load_lds|inverse_ballot|cvt_off_f32|ptr_buffer_atomic")  # than clang 20
_PLATFORM_TYPE = re.compile(
    r"\b(?:at|c10|torch|harness|opus|pybind11)::"
    r"|namespace '(?:at|c10|torch|opus|std|py|pybind11)\b"
    r"|\b(?:__hip_\w+|hip_bfloat16|__half\w*)'"
)
_PLATFORM_MACRO = re.compile(r"\b(AT|C10|TORCH|PYBIND11)_[A-Z0-9_]+\b|\bROCM_VERSION\w*")
# With a first parameter of an unknown type, a function reads as a variable. The next error names the type.
_TAKEN_FOR_A_VARIABLE = re.compile(r"variable has incomplete type 'void'")


@dataclass
class _Error:
    text: str
    place: str
    involves_headers: bool  # it arose in, or compares with a declaration in, a header that stands in for another
    involves_torch: bool = False

    @property
    def unknown_name(self) -> str | None:
        found = _UNKNOWN_NAME.search(self.text)
        return found and found[1]


def concerns_flags(printed: str) -> bool:
    return bool(re.search("[Uu]nknown (command line )?argument|unsupported (option|argument)|for the --", printed))


def from_compiler(unit: Unit, printed: str) -> Exception:
    error = _first_error(unit, printed)
    if not _is_misspelt(error):
        error = _unknown_macro(unit) or error
        if _may_be_ours(unit, error):
            name = error.unknown_name or "this code"
            lacking = needs_checkout if any("aiter" in flag for flag in unit.flags) else Unsupported
            return lacking(f"{name} with our HIP and torch headers, at {error.place}: {error.text}")
    verdict = "gfx950 rejects the HIP source" if unit.has_kernels else "the C++ source does not compile"
    return emulation.Rejected(f"{error.place}: {verdict}: {error.text}")


def from_linker(where: str, printed: str) -> Exception:
    if twice := re.search(r"duplicate symbol: (\S+)", printed):
        name = twice[1].removesuffix("_of_the_extension")
        return emulation.Rejected(f"{where}: the sources do not link: two of them define {name}")
    return Unsupported(f"linking the HIP sources of {where}: {printed}")


def from_loader(extension: Extension, symbol: str) -> Exception:
    """The source's own mistake if the missing symbol is a function that it binds."""
    if symbol.partition("(")[0] in extension.functions:
        return emulation.Rejected(f"{extension.caller.name}: {symbol} is declared, but no source defines it that way")
    return Unsupported(f"{symbol}, which our HIP runtime does not define")


def _is_misspelt(error: _Error) -> bool:
    """Whether the compiler offers another name, and the one written is not known to exist either."""
    name = error.unknown_name
    if not name or "did you mean" not in error.text or _PARTLY_COVERED.match(name) or _in_c_library(name):
        return False
    if _NEWER_BUILTIN.search(name):
        return False
    if not (error.involves_torch or _PLATFORM_TYPE.search(error.text)):
        return True
    real = Path(torch.__file__).parent / "include"
    headers = [*real.glob("ATen/core/Tensor*.h"), *real.glob("c10/*/*.h"), *real.glob("pybind11/*.h")]
    headers += [*real.glob("ATen/cuda/*.h"), *real.glob("torch/csrc/api/include/torch/*.h")]
    word = re.compile(rf"\b(?:k|){name.removeprefix('k').replace('HIP', 'CUDA')}\b".encode())
    return not (hasattr(torch, name) or "Masquerading" in name or any(word.search(h.read_bytes()) for h in headers))


def _may_be_ours(unit: Unit, error: _Error) -> bool:
    if (name := error.unknown_name) and not _PLATFORM_TYPE.search(error.text):
        if name.startswith("__builtin_"):  # the compiler knows its builtins, whatever the headers
            return bool(_NEWER_BUILTIN.search(name))
        opens_torch = re.search(r"using\s+namespace\s+(at|c10|torch|opus)", unit.text)
        return bool(_PLATFORM_NAME.match(name) or _PARTLY_COVERED.match(name) or opens_torch or _in_c_library(name))
    missing = re.search("file not found|no libcall|Cannot select|undefined template", error.text)
    return bool(error.involves_headers or missing or _PLATFORM_TYPE.search(error.text))


def _in_c_library(name: str) -> bool:
    return hasattr(ctypes.CDLL("libm.so.6"), name)


def _unknown_macro(unit: Unit) -> _Error | None:
    """A macro of torch or ROCm that we lack can cause any error at all, and need not be named in it."""
    ours = "".join(header.read_text() for header in INCLUDE.rglob("*.h"))
    defined = set(re.findall(r"# *define +(\w+)", ours + unit.code))
    for number, line in enumerate(unit.text.split("\n"), 1):
        for found in _PLATFORM_MACRO.finditer(line.partition("//")[0]):
            if found[0] not in defined:
                return _Error(f"use of undeclared identifier '{found[0]}'", unit.place(number), involves_headers=True)
    return None


def _first_error(unit: Unit, printed: str) -> _Error:
    """Later errors often follow from the first."""
    messages = list(_DIAGNOSTIC.finditer(printed))
    errors = [index for index, message in enumerate(messages) if "error" in message["kind"]]
    if len(errors) > 1 and _TAKEN_FOR_A_VARIABLE.search(messages[errors[0]]["text"]):
        messages, errors = messages[errors[1] :], [index - errors[1] for index in errors[1:]]
    if not errors:  # the compiler crashed or was killed
        return _Error(printed.splitlines()[0], unit.written_in.name, involves_headers=True)
    error = messages[errors[0]]
    related = [error, *messages[: errors[1] if len(errors) > 1 else None]]
    related = [message for message in related if "macro" not in message["text"] or message is error]
    located = [(message["file"], int(message["line"])) for message in related if message["file"]]
    places = [place for file, line in located if (place := source.place(file, line))]
    # HIP's own headers are the real ones. We lack some of the C and C++ libraries' overloads for kernels.
    foreign = any(not (source.place(file, line) or re.search("^<|/amd/include/hip/", file)) for file, line in located)
    in_torch = any(Path(file).is_relative_to(INCLUDE / "torch") for file, _ in located)
    return _Error(error["text"], places[0] if places else unit.written_in.name, foreign, in_torch)
