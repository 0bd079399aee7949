"""Turn a variant's C++ and HIP sources into units to compile, and map their lines to the lines of the user's files."""

import difflib
import hashlib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.portable import aiter_files, callers, toolchain

HERE = Path(__file__).resolve().parent
INCLUDE = HERE / "include"

_AMD_ONLY = re.compile(
    r"[<\"/]hip/|__builtin_amdgcn|\b__hip_|\bhip([A-Z]|_bf|rtc)|amdhip64"
    r"|ext_vector_type|offload-arch|amdgpu|\bs_waitcnt"
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_SYSTEM_FOLDER = re.compile(r"^/usr(/local)?/include|^/opt/rocm|/torch/include")
# include/ has what we offer of these. Any other header is looked for, and is unsupported if it is not found.
_STOOD_IN_FOR = (
    r'[<"](hip/(amd_detail/)?(amd_)?(hip_(b?f\w+|ext\w*|ocp\w+|math\w*)|hiprtc|(math|device)_functions)\.h(pp)?'
    r'|cuda(_runtime\w*|_b?fp?\d+)?\.h|device_launch_parameters\.h|(torch|ATen|c10|pybind11)/[\w/]+\.\w+)[>"]'
)
# Plain C++ is compiled as HIP's host half too, which saves reading the headers a third time.
_AS_PLAIN_CPP = """\
#undef __HIP__
#undef __HIPCC__
#undef __global__
#define __global__
#undef __device__
#define __device__
#undef __shared__
#define __shared__
#undef __constant__
#define __constant__
"""
_OWN_INTEGER_TYPE = re.compile(r"(?:typedef[\w ]+ |using +)(u?int(?:64|ptr)_t) *[;=]")
_STANDARD_FLAG = re.compile(r"--?std=\w+\+\+(17|2\w)")

_by_label: dict[str, "Unit"] = {}


@dataclass(frozen=True)
class Unit:
    """One source text with the flags to compile it with."""

    text: str
    has_kernels: bool  # hipcc would compile it, and not the host's compiler
    flags: tuple[str, ...]
    written_in: Path
    with_torch: bool = True
    own_compiler: toolchain.Compiler | None = None  # for a unit that the usual compiler gets wrong

    def __post_init__(self) -> None:
        _by_label[self.label] = self

    @property
    def compiler(self) -> toolchain.Compiler:
        """The clang that compiles this unit."""
        return self.own_compiler or toolchain.clang()

    @cached_property
    def label(self) -> str:
        """The file name under which the compiler and the line tables give this unit's lines."""
        digest = hashlib.sha256(repr((self.text, self.flags)).encode()).hexdigest()
        return f"source-{digest[:16]}"

    @cached_property
    def code(self) -> str:
        """The text that the compiler reads after our headers. Its lines keep their numbers.

        The macros of `-D` flags are defined in this text, because they must not reach our headers.
        """
        macros = ""
        for flag in self.flags:
            if flag.startswith("-D"):
                name, equals, value = flag.removeprefix("-D").partition("=")
                macros += f"#define {name} {value if equals else 1}\n"
        if not self.with_torch:
            # hiprtc has no <stdint.h>, so its sources name these types themselves, and not always as glibc does.
            for name in _OWN_INTEGER_TYPE.findall(self.text):
                macros += f"#define {name} own_{name}\n"
        if not self.has_kernels:
            macros += _AS_PLAIN_CPP
        text = _drop_includes(self.text)
        if self.with_torch:
            text = _hipify(text)
        return f'{macros}#line 1 "{self.label}"\n{text}\n'

    @property
    def standard(self) -> str:
        """The flag that chooses the C++ standard. The leaderboard's torch 2.10 asks for C++17 unless told otherwise."""
        chosen = [flag for flag in self.flags if _STANDARD_FLAG.fullmatch(flag)]
        return chosen[-1] if chosen else "-std=c++17"

    @cached_property
    def include_folders(self) -> list[Path]:
        """The folders with the user's own headers. ROCm's, torch's and the system's would clash with ours."""
        folders = []
        for flag in self.flags:
            if not flag.startswith("-I"):
                continue
            name = flag.removeprefix("-I")
            if name.startswith(aiter_files.LEADERBOARD_ROOT) and not aiter_files.setup.checkout:
                continue
            folder = aiter_files.local_path(name).resolve()
            if not _SYSTEM_FOLDER.search(folder.as_posix()):
                folders.append(folder)
        return folders

    def place(self, line: int) -> str:
        """Return a line of the unit as a line of the file that holds it, which for `load_inline` is a Python file."""
        if line in self._lines_in_file:
            return f"{self.written_in.name}:{self._lines_in_file[line]}"
        language = "HIP" if self.has_kernels else "C++"
        return f"{self.written_in.name}, line {line} of its {language} source"

    @cached_property
    def _lines_in_file(self) -> dict[int, int]:
        """For each line of the unit that can be found in its file, the line's number there.

        Sources are joined, formatted and substituted, so only the text can say where a line came from.
        """
        if not self.written_in.is_file():
            return {}
        unit_lines = _comparable_lines(self.text)
        file_lines = _comparable_lines(self.written_in.read_text(errors="replace"))
        numbers = {}
        matcher = difflib.SequenceMatcher(None, unit_lines, file_lines, autojunk=False)
        for _, unit_start, unit_end, file_start, file_end in matcher.get_opcodes():
            if _correspond(unit_lines[unit_start:unit_end], file_lines[file_start:file_end]):
                for offset in range(1, unit_end - unit_start + 1):
                    numbers[unit_start + offset] = file_start + offset
        # Pieces may be joined in another order than they are written. A line that stands only once is still found.
        for number, line in enumerate(unit_lines, 1):
            if line and file_lines.count(line) == 1:
                numbers[number] = file_lines.index(line) + 1
        return numbers


@dataclass(frozen=True)
class Extension:
    """What one call of `load_inline` or `load` asks to build."""

    name: str
    units: tuple[Unit, ...]  # the units with kernels come first
    functions: tuple[str, ...]
    caller: Path
    names_architecture: bool  # in `extra_cflags`

    @property
    def has_kernels(self) -> bool:
        return any(unit.has_kernels for unit in self.units)


def place(file: str, line: int) -> str | None:
    """Return a compiler's file and line as the user knows them, or None if they are not the user's."""
    if unit := _by_label.get(Path(file).name):
        return unit.place(line) if line else None
    if file.endswith(".py") and line and "site-packages" not in Path(file).parts:  # FlyDSL's debug information
        return f"{Path(file).name}:{line}"
    for unit in _by_label.values():
        if any(Path(file).is_relative_to(folder) for folder in unit.include_folders):
            return f"{Path(file).name}:{line}"
    return None


def written_for_amd(text: str, flags: Sequence[str] = ()) -> bool:
    """Return whether a source, outside its comments, or its flags name something that only ROCm has."""
    return bool(_AMD_ONLY.search(" ".join([*flags, _COMMENT.sub("", text)])))


def read(arguments: Mapping[str, Any]) -> Extension:
    """Return the extension that a call of `load_inline` or `load` describes, given its arguments by name."""
    caller = calling_file(_as_list(arguments.get("cuda_sources")))
    includes = [f"-I{folder}" for folder in arguments["extra_include_paths"] or []]
    host_flags = (f"-DTORCH_EXTENSION_NAME={arguments['name']}", *includes, *split_flags(arguments["extra_cflags"]))
    kernel_flags = (*host_flags, *split_flags(arguments["extra_cuda_cflags"]))
    host_is_hipcc = "hipcc" in os.environ.get("CXX", "") or "hip" in host_flags or "-xhip" in host_flags

    units = []
    for text, for_hipcc, file in _source_texts(arguments, caller):
        if not text.strip():
            continue
        flags = kernel_flags if for_hipcc else host_flags
        if file != caller:
            flags = (*flags, f"-I{file.parent}")
        has_kernels = for_hipcc or (host_is_hipcc and "__global__" in text)
        units.append(Unit(text, has_kernels, flags, file))
    units.sort(key=lambda unit: not unit.has_kernels)
    return Extension(
        name=arguments["name"],
        units=tuple(units),
        functions=tuple(_as_list(arguments.get("functions"))),
        caller=caller,
        names_architecture="offload-arch" in " ".join(host_flags),
    )


def calling_file(sources: list[str]) -> Path:
    """Return the user's file that is making the current call.

    A helper may make the call for the file that holds the sources, so the nearest calling file that has their longest
    line comes first.
    """
    files = []
    for frame in callers.frames():
        if callers.package_of(frame) not in (*callers.LIBRARIES, "subprocess"):
            files.append(Path(callers.file_of(frame)))
    longest = longest_line("\n".join(sources)).encode()
    for file in files:
        if file.is_file() and longest in file.read_bytes():
            return file
    return files[0]


def longest_line(text: str) -> str:
    """Return a text's longest line, by which a copy of the text can be recognised."""
    return max(text.split("\n"), key=len)


def split_flags(flags: Any) -> list[str]:
    """Return flags one by one, with `-D` and `-I` joined to their values.

    torch joins flags into a shell command, so one string may hold several.
    """
    command = " ".join(_as_list(flags))
    return shlex.split(re.sub(r"(?<!\S)-([DI])\s+", r"-\1", command))


def _source_texts(arguments: Mapping[str, Any], caller: Path) -> list[tuple[str, bool, Path]]:
    """Return each source of a loader's call: its text, whether torch gives it to hipcc, and the file that holds it."""
    if "sources" in arguments:
        files = [Path(name) for name in _as_list(arguments["sources"])]
        return [(file.read_text(), file.suffix in (".cu", ".hip"), file) for file in files]
    cpp_lines = _as_list(arguments["cpp_sources"])
    if functions := _as_list(arguments.get("functions")):
        cpp_lines.append("PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {")
        cpp_lines += [f'm.def("{function}", {function});' for function in functions]
        cpp_lines.append("}")
    kernel_lines = _as_list(arguments["cuda_sources"])
    return [("\n".join(kernel_lines), True, caller), ("\n".join(cpp_lines), False, caller)]


def _comparable_lines(text: str) -> list[str]:
    """Return a text's lines without the spaces, braces and backslashes that a Python string may change."""
    return [re.sub(r"[\s{}\\]", "", line) for line in text.split("\n")]


def _correspond(unit_lines: list[str], file_lines: list[str]) -> bool:
    """Return whether two runs of lines are equally long, and alike enough to be the same lines."""
    if len(unit_lines) != len(file_lines):
        return False
    if unit_lines == file_lines:
        return True
    return difflib.SequenceMatcher(None, "".join(unit_lines), "".join(file_lines)).quick_ratio() > 0.5


def _as_list(given: Any) -> list[str]:
    """Return a new list for an argument that may be None, one string or several."""
    if isinstance(given, str):
        return [given]
    return list(given or [])


def _drop_includes(text: str) -> str:
    """Return the text without its includes of the headers that ours stand in for."""
    text = re.sub(rf"^[ \t]*#[ \t]*include[ \t]*{_STOOD_IN_FOR}", "", text, flags=re.MULTILINE)
    return re.sub(rf"__has_include *\( *{_STOOD_IN_FOR} *\)", "1", text)


def _hipify(text: str) -> str:
    """Return the text with CUDA's types and functions renamed, by the tables of torch's hipify."""
    if not re.search(r"\bcuda[A-Z]|nv_bfloat16", text):
        return text
    from torch.utils.hipify.cuda_to_hip_mappings import CUDA_IDENTIFIER_MAP, CUDA_TYPE_NAME_MAP

    def rename(found: re.Match[str]) -> str:
        name = CUDA_IDENTIFIER_MAP.get(found[0]) or CUDA_TYPE_NAME_MAP.get(found[0], found[0])
        return name if isinstance(name, str) else name[0]  # older tables give the name with its category

    text = re.sub(r"\b(?:__)?nv_bfloat16", "__hip_bfloat16", text)
    return re.sub(r"\bcuda[A-Z]\w*", rename, text)
