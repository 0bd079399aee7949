"""Decide whose fault a compile error is. Some headers are stand-ins, so in doubt it is ours: Unsupported."""

import ctypes
import re
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.portable import aiter_files, emulation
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
_MISSING_FEATURE = re.compile("file not found|no libcall|Cannot select|undefined template")
_REFUSED_FLAG = re.compile("[Uu]nknown (command line )?argument|unsupported (option|argument)|for the --")
# The real headers of torch that declare what ours stand in for.
_TORCH_HEADERS = (
    "ATen/core/Tensor*.h",
    "c10/*/*.h",
    "pybind11/*.h",
    "ATen/cuda/*.h",
    "torch/csrc/api/include/torch/*.h",
)


@dataclass
class _Error:
    text: str
    place: str
    involves_headers: bool  # it arose in, or compares with a declaration in, a header that stands in for another
    involves_torch: bool = False

    @property
    def unknown_name(self) -> str | None:
        """The name that the compiler does not know, if that is the error."""
        found = _UNKNOWN_NAME.search(self.text)
        return found[1] if found else None


def concerns_flags(printed: str) -> bool:
    """Return whether the compiler has refused one of its flags."""
    return bool(_REFUSED_FLAG.search(printed))


def from_compiler(unit: Unit, printed: str) -> Exception:
    """Return the exception to raise for a compile error: Rejected, or Unsupported if it may be our fault."""
    error = _first_error(unit, printed)
    if not _is_misspelt(error):
        error = _unknown_macro(unit) or error
        if _may_be_ours(unit, error):
            name = error.unknown_name or "this code"
            feature = f"{name} with our HIP and torch headers, at {error.place}: {error.text}"
            if any("aiter" in flag for flag in unit.flags):
                return aiter_files.needs_checkout(feature)
            return Unsupported(feature)
    verdict = "gfx950 rejects the HIP source" if unit.has_kernels else "the C++ source does not compile"
    return emulation.Rejected(f"{error.place}: {verdict}: {error.text}")


def from_linker(where: str, printed: str) -> Exception:
    """Return the exception to raise for sources that do not link. Only a symbol defined twice is their own mistake."""
    if duplicate := re.search(r"duplicate symbol: (\S+)", printed):
        name = duplicate[1].removesuffix("_of_the_extension")
        return emulation.Rejected(f"{where}: the sources do not link: two of them define {name}")
    return Unsupported(f"linking the HIP sources of {where}: {printed}")


def from_loader(extension: Extension, symbol: str) -> Exception:
    """Return the exception to raise for an undefined symbol. It is the source's mistake if the source binds it."""
    if symbol.partition("(")[0] in extension.functions:
        return emulation.Rejected(f"{extension.caller.name}: {symbol} is declared, but no source defines it that way")
    return Unsupported(f"{symbol}, which our HIP runtime does not define")


def _is_misspelt(error: _Error) -> bool:
    """Return whether the compiler offers another name, and the name as written is not known to exist either."""
    name = error.unknown_name
    if not name or "did you mean" not in error.text:
        return False
    if _PARTLY_COVERED.match(name) or _in_c_library(name) or _NEWER_BUILTIN.search(name):
        return False
    if error.involves_torch or _PLATFORM_TYPE.search(error.text):
        return not _in_real_torch(name)
    return True


def _may_be_ours(unit: Unit, error: _Error) -> bool:
    """Return whether an error may come from something that ROCm's headers and compiler have, and ours lack."""
    if _PLATFORM_TYPE.search(error.text):
        return True
    name = error.unknown_name
    if not name:
        return error.involves_headers or bool(_MISSING_FEATURE.search(error.text))
    if name.startswith("__builtin_"):  # the compiler knows its builtins, whatever the headers
        return bool(_NEWER_BUILTIN.search(name))
    opens_namespace = re.search(r"using\s+namespace\s+(at|c10|torch|opus)", unit.text)
    return bool(_PLATFORM_NAME.match(name) or _PARTLY_COVERED.match(name) or opens_namespace or _in_c_library(name))


def _in_c_library(name: str) -> bool:
    return hasattr(ctypes.CDLL("libm.so.6"), name)


def _in_real_torch(name: str) -> bool:
    """Return whether torch has this name in Python or in its own headers, which say CUDA where ROCm's say HIP."""
    if hasattr(torch, name) or "Masquerading" in name:
        return True
    stem = name.removeprefix("k").replace("HIP", "CUDA")  # constants such as kFloat are generated from their stems
    word = re.compile(rf"\bk?{stem}\b".encode())
    include = Path(torch.__file__).parent / "include"
    headers: list[Path] = []
    for pattern in _TORCH_HEADERS:
        headers += include.glob(pattern)
    return any(word.search(header.read_bytes()) for header in headers)


def _unknown_macro(unit: Unit) -> _Error | None:
    """Return an error for the first macro of torch or ROCm that the unit uses and we lack, or None.

    Such a macro can cause any error at all, and need not be named in it.
    """
    our_headers = "".join(header.read_text() for header in INCLUDE.rglob("*.h"))
    defined = set(re.findall(r"# *define +(\w+)", our_headers + unit.code))
    for number, line in enumerate(unit.text.split("\n"), 1):
        for found in _PLATFORM_MACRO.finditer(line.partition("//")[0]):
            if found[0] not in defined:
                return _Error(f"use of undeclared identifier '{found[0]}'", unit.place(number), involves_headers=True)
    return None


def _first_error(unit: Unit, printed: str) -> _Error:
    """Return the first error that the compiler printed, as later ones often follow from it."""
    messages = _first_error_and_notes(printed)
    if not messages:  # the compiler crashed or was killed
        return _Error(printed.splitlines()[0], unit.written_in.name, involves_headers=True)
    users_places = []
    involves_headers = False
    involves_torch = False
    for message in messages:
        file = message["file"]
        if not file:
            continue
        if place := source.place(file, int(message["line"])):
            users_places.append(place)
        elif not file.startswith("<") and "/amd/include/hip/" not in file:
            # HIP's own headers are the real ones. We lack some of the C and C++ libraries' overloads for kernels.
            involves_headers = True
        if Path(file).is_relative_to(INCLUDE / "torch"):
            involves_torch = True
    first_place = users_places[0] if users_places else unit.written_in.name
    return _Error(messages[0]["text"], first_place, involves_headers, involves_torch)


def _first_error_and_notes(printed: str) -> list[re.Match[str]]:
    """Return the first error, followed by the notes that come before the next one. Notes on macros are left out."""
    messages = list(_DIAGNOSTIC.finditer(printed))
    errors = [message for message in messages if "error" in message["kind"]]
    if not errors:
        return []
    if len(errors) > 1 and _TAKEN_FOR_A_VARIABLE.search(errors[0]["text"]):
        errors = errors[1:]
        messages = messages[messages.index(errors[0]) :]
    if len(errors) > 1:
        messages = messages[: messages.index(errors[1])]
    notes = [message for message in messages if message is not errors[0] and "macro" not in message["text"]]
    return [errors[0], *notes]
