"""hiprtc's functions, under their own names, and `torch.cuda._compile_kernel`, which uses it on ROCm."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from harness.gfx950 import CodeObject
from harness.portable import emulation
from harness.portable.hip import api, build, source
from harness.portable.hip.api import Word, find, store, text_at
from harness.portable.hip.kernels import Function, Triple
from harness.portable.observe import compiling

_ERRORS = {0: "HIPRTC_SUCCESS", 6: "HIPRTC_ERROR_COMPILATION", 10: "HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID"}


@dataclass
class RtcProgram:
    text: str
    names: dict[str, str] = field(default_factory=dict)  # each expression's symbol
    code: bytes = b""
    log: bytes = b""

    def compile(self, options: Sequence[str]) -> None:
        text, flags = build.with_names(self.text, list(self.names)), tuple(source.split_flags(options))
        unit = source.Unit(text, True, flags, source.author([self.text]), with_torch=False)
        with compiling("a hiprtc program for gfx950"):
            self.code = build.code_object(unit).read_bytes()
            if any(name.encode() + b".kd" not in self.code or not name.isidentifier() for name in self.names):
                self.names = dict(zip(self.names, build.symbols(unit), strict=True))


class TorchKernel:
    """What `torch.cuda._compile_kernel` returns."""

    def __init__(
        self,
        kernel_source: str,
        kernel_name: str,
        compute_capability: str | None = None,
        cuda_include_dirs: list[str] | None = None,
        nvcc_options: list[str] | None = None,
    ) -> None:
        program = RtcProgram(kernel_source, {kernel_name: kernel_name})
        program.compile([*(f"-I{folder}" for folder in cuda_include_dirs or []), *(nvcc_options or [])])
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
        values = [_as_torch_passes(value)[: one.size] for value, one in zip(args or [], wanted, strict=True)]
        work = self._function.prepare((grid[0], grid[1], grid[2]), (block[0], block[1], block[2]), shared_mem, values)
        api.submit(work, (stream or torch.cuda.current_stream()).cuda_stream)

    def set_shared_memory_config(self, shared_mem_bytes: int) -> None:
        self._allowed_lds = max(self._allowed_lds, shared_mem_bytes)


def _as_torch_passes(value: Any) -> bytes:
    """Numbers go as int and double, whatever the kernel takes. It reads on past an int, into what we fill with 0xFF."""
    if isinstance(value, torch.Tensor):
        return struct.pack("Q", value.data_ptr())
    if isinstance(value, int | float):
        return bytes(ctypes.c_int(value)) + b"\xff" * 4 if isinstance(value, int) else struct.pack("d", value)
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
        return 6
    return 0


def hiprtcGetLoweredName(program: Word, expression: Word, out: Word) -> int:
    if not (symbol := find(program).names.get(text_at(expression))):
        return 10
    store(out, "Q", api.constant(symbol))
    return 0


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
    return api.constant(_ERRORS.get(code, "HIPRTC_ERROR_INTERNAL_ERROR"))


def _texts(address: int, count: int) -> list[str]:
    return [text_at(one) for one in api.fetch(address, f"{count}Q")] if count else []
