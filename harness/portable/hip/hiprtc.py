"""hiprtc's functions, under their own names, and `torch.cuda._compile_kernel`, which uses it on ROCm."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from harness.gfx950 import CodeObject, Triple
from harness.portable import emulation
from harness.portable.hip import api, build, source
from harness.portable.hip.api import Word, find, store, text_at
from harness.portable.hip.kernels import Function
from harness.portable.observe import compiling

_SUCCESS = 0
_COMPILATION_ERROR = 6
_INVALID_NAME = 10
_STATUS_NAMES = {
    _SUCCESS: "HIPRTC_SUCCESS",
    _COMPILATION_ERROR: "HIPRTC_ERROR_COMPILATION",
    _INVALID_NAME: "HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID",
}


@dataclass
class RtcProgram:
    """A source that is compiled at run time."""

    text: str
    names: dict[str, str] = field(default_factory=dict)  # the symbol of each C++ expression that was asked for
    code: bytes = b""
    log: bytes = b""

    def compile(self, options: Sequence[str]) -> None:
        """Fill in `code`, and the symbols in `names`. Raise Rejected or Unsupported."""
        unit = source.Unit(
            build.with_names(self.text, list(self.names)),
            has_kernels=True,
            flags=tuple(source.split_flags(options)),
            written_in=source.calling_file([self.text]),
            with_torch=False,
        )
        with compiling("a hiprtc program for gfx950"):
            self.code = build.code_object(unit).read_bytes()
            if not all(self._is_unmangled_kernel(name) for name in self.names):
                self.names = dict(zip(self.names, build.symbols(unit), strict=True))

    def _is_unmangled_kernel(self, name: str) -> bool:
        return name.isidentifier() and f"{name}.kd".encode() in self.code


class TorchKernel:
    """A kernel that is compiled and launched in the way of `torch.cuda._compile_kernel`."""

    def __init__(
        self,
        kernel_source: str,
        kernel_name: str,
        compute_capability: str | None = None,
        cuda_include_dirs: list[str] | None = None,
        nvcc_options: list[str] | None = None,
    ) -> None:
        program = RtcProgram(kernel_source, {kernel_name: kernel_name})
        includes = [f"-I{folder}" for folder in cuda_include_dirs or []]
        program.compile([*includes, *(nvcc_options or [])])
        code = CodeObject(program.code)
        self._function = Function(code, code.kernels[program.names[kernel_name]])
        self._allowed_lds = 48 * 1024 - 1

    def __call__(
        self,
        grid: Triple = (1, 1, 1),
        block: Triple = (1, 1, 1),
        args: Any = None,
        shared_mem: int = 0,
        stream: Any = None,
    ) -> None:
        if shared_mem > self._allowed_lds:
            raise RuntimeError(f"Kernel requires {shared_mem} bytes of shared memory: call set_shared_memory_config()")
        wanted = self._function.kernel.arguments
        values = []
        for value, argument in zip(args or [], wanted, strict=True):
            values.append(_as_torch_passes(value)[: argument.size])
        work = self._function.prepare((grid[0], grid[1], grid[2]), (block[0], block[1], block[2]), shared_mem, values)
        api.submit(work, (stream or torch.cuda.current_stream()).cuda_stream)

    def set_shared_memory_config(self, shared_mem_bytes: int) -> None:
        self._allowed_lds = max(self._allowed_lds, shared_mem_bytes)


def _as_torch_passes(value: Any) -> bytes:
    """Return the eight bytes that a kernel finds for an argument.

    torch passes numbers as int and double, whatever the kernel takes. A kernel that reads on past an int finds 0xFF.
    """
    if isinstance(value, torch.Tensor):
        return struct.pack("Q", value.data_ptr())
    if isinstance(value, int):
        return bytes(ctypes.c_int(value)).ljust(8, b"\xff")
    if isinstance(value, float):
        return struct.pack("d", value)
    raise TypeError(f"Unsupported argument type: {type(value)}")


def hiprtcCreateProgram(out: Word, text: Word, name: Word, count: int, headers: Word, names: Word) -> None:
    whole = text_at(text)
    for header, header_name in zip(_texts(headers, count), _texts(names, count), strict=True):
        for line in (f'#include "{header_name}"', f"#include <{header_name}>"):
            whole = whole.replace(line, header)
    api.create(out, RtcProgram(whole))


def hiprtcAddNameExpression(program: Word, expression: Word) -> None:
    find(program).names[text_at(expression)] = text_at(expression)


def hiprtcCompileProgram(program: Word, count: int, options: Word) -> int:
    try:
        find(program).compile(_texts(options, count))
    except emulation.Rejected as error:
        find(program).log = str(error).encode() + b"\0"
        return _COMPILATION_ERROR
    return _SUCCESS


def hiprtcGetLoweredName(program: Word, expression: Word, out: Word) -> int:
    symbol = find(program).names.get(text_at(expression))
    if not symbol:
        return _INVALID_NAME
    store(out, "Q", api.constant(symbol))
    return _SUCCESS


def hiprtcGetCodeSize(program: Word, out: Word) -> None:
    store(out, "Q", len(find(program).code))


def hiprtcGetCode(program: Word, out: Word) -> None:
    ctypes.memmove(out, find(program).code, len(find(program).code))


def hiprtcGetProgramLogSize(program: Word, out: Word) -> None:
    store(out, "Q", len(find(program).log))


def hiprtcGetProgramLog(program: Word, out: Word) -> None:
    ctypes.memmove(out, find(program).log, len(find(program).log))


def hiprtcDestroyProgram(program: Word) -> None:
    store(program, "Q", 0)


def hiprtcVersion(major: Word, minor: Word) -> None:
    store(major, "i", 9)
    store(minor, "i", 0)


def hiprtcGetErrorString(code: int) -> int:
    return api.constant(_STATUS_NAMES.get(code, "HIPRTC_ERROR_INTERNAL_ERROR"))


def _texts(address: int, count: int) -> list[str]:
    """Return the strings of a C array of `count` pointers."""
    if count == 0:
        return []
    return [text_at(pointer) for pointer in api.fetch(address, f"{count}Q")]
