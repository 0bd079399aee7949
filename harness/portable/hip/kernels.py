"""Loaded kernels, and what HIP checks before it launches one."""

import ctypes
import math
import re
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import NoReturn

from harness.gfx950 import CodeObject, Kernel, Triple
from harness.model.diagnostics import signature
from harness.model.launches import Launch
from harness.portable import emulation
from harness.portable.hip import source
from harness.portable.observe import note

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_ELF_HEADER_SIZE = 64
_LONGEST_NAME = 200


@cache
def demangle(symbol: str) -> str:
    """Return the C++ name of a symbol, or the symbol itself if it is not mangled."""
    if not symbol.startswith("_Z"):
        return symbol
    cxa_demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    cxa_demangle.restype = ctypes.c_char_p
    # An older C++ library knows neither __bf16 nor _Float16, so it is shown `half` in their place.
    readable = symbol.replace("DF16b", "Dh").replace("DF16_", "Dh")
    name = cxa_demangle(readable.encode(), None, None, None)
    return name.decode() if name else symbol


def short_name(symbol: str) -> str:
    """Return a kernel's name without its result and parameters. Template arguments stay, unless they fill lines."""
    name = demangle(symbol).removeprefix("void ").replace("(anonymous namespace)::", "")
    for parenthesis in re.finditer(r"\(", name):
        before = name[: parenthesis.start()]
        if before.count("<") == before.count(">"):  # it is not inside the template arguments
            name = before
            break
    if len(name) <= _LONGEST_NAME:
        return name
    name = re.sub(r"^std::enable_if<.*?>::type ", "", name)  # the result type of CK's kernels
    return name.partition("<")[0] + "<...>"


def image_at(address: int) -> bytes:
    """Return the code object or bundle at an address. HIP is not told its size, which only its header gives."""
    header = ctypes.string_at(address, _ELF_HEADER_SIZE)
    if header.startswith(b"\x7fELF"):
        # The table of sections comes last in the file.
        table_offset, entry_size, entry_count = struct.unpack_from("<Q10xHH", header, 40)
        return ctypes.string_at(address, table_offset + entry_size * entry_count)
    if header.startswith(_BUNDLE):
        return ctypes.string_at(address, max(len(header), _bundle_size(address)))
    return header


def _bundle_size(address: int) -> int:
    """Return where the last of a bundle's files ends. Each entry of its index has an offset, a size and a name."""
    position = address + len(_BUNDLE)
    (entry_count,) = struct.unpack("<Q", ctypes.string_at(position, 8))
    position += 8
    end = 0
    for _ in range(entry_count):
        offset, size, name_length = struct.unpack("<3Q", ctypes.string_at(position, 24))
        end = max(end, offset + size)
        position += 24 + name_length
    return end


class Function:
    """A kernel of a loaded code object, which HIP calls a `hipFunction_t`."""

    def __init__(self, code: CodeObject, kernel: Kernel) -> None:
        self.code = code
        self.kernel = kernel
        self.name = short_name(kernel.name)

    def prepare(self, grid: Triple, block: Triple, dynamic_lds: int, values: list[bytes]) -> Callable[[], None]:
        """Check a launch, and return a function that runs it. Raise Rejected if HIP would refuse it."""
        threads = math.prod(block)
        if 0 in grid or not 0 < threads <= emulation.MAX_THREADS:
            limit = f"1 to {emulation.MAX_THREADS} threads are allowed"
            _refuse_launch(
                f"a grid of {grid} blocks with {block} threads each ({limit})",
                signature(self.name, "grid", *grid, *block),
            )
        if threads > self.kernel.max_threads:
            what = f"{self.name} with {threads} threads, as its launch bounds allow {self.kernel.max_threads}"
            _refuse_launch(what, signature(self.name, "threads", threads))
        lds = self.kernel.lds + dynamic_lds
        if lds > emulation.LDS_BYTES:
            what = f"{self.name}: it needs {lds} bytes of LDS, and the limit is {emulation.LDS_BYTES}"
            _refuse_launch(what, signature(self.name, "lds", lds))
        return partial(self._launch, grid, block, dynamic_lds, self.kernel.pack(values))

    def _launch(self, grid: Triple, block: Triple, dynamic_lds: int, arguments: bytes) -> None:
        label = f"HIP kernel {self.name}"
        note(label, "emulated")
        record = self._describe(grid, math.prod(block), dynamic_lds) if emulation.watching() else None
        emulation.launch(
            self.kernel, grid, block, arguments, label=label, record=record, dynamic_lds=dynamic_lds, place=source.place
        )

    def _describe(self, grid: Triple, threads: int, dynamic_lds: int) -> Launch:
        return Launch(
            kind="hip",
            name=self.name,
            grid=grid,
            threads=threads,
            compiler=self.code.compiler,
            resources=emulation.resources_of(self.kernel, threads=threads, dynamic_lds=dynamic_lds),
            isa=self.kernel.disassemble() if emulation.keeping_isa() else None,
        )


def _refuse_launch(what: str, its_signature: str) -> NoReturn:
    raise emulation.Rejected(f"{source.calling_file([]).name}: gfx950 refuses to launch {what}", its_signature)
