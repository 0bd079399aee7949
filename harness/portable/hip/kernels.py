"""Loaded kernels, and what HIP checks before it launches one."""

import ctypes
import math
import re
import struct
from collections.abc import Callable
from functools import cache, partial

from harness.gfx950 import CodeObject, Kernel
from harness.model.launches import Launch
from harness.portable import emulation, machine, toolchain
from harness.portable.hip import source
from harness.portable.observe import note

Triple = tuple[int, int, int]

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"


@cache
def demangle(symbol: str) -> str:
    """The C++ name of a symbol. An older C++ library does not know __bf16, so it is shown a type that it knows."""
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    name = function(symbol.replace("DF16b", "Dh").replace("DF16_", "Dh").encode(), None, None, None)
    return name.decode() if name and symbol.startswith("_Z") else symbol


def short_name(symbol: str) -> str:
    """With template arguments, unless they fill lines as CK's do, and without result and parameters."""
    name = demangle(symbol).removeprefix("void ").replace("(anonymous namespace)::", "")
    openings = (found.start() for found in re.finditer(r"\(", name))
    name = next((name[:at] for at in openings if name.count("<", 0, at) == name.count(">", 0, at)), name)
    return name if len(name) <= 200 else re.sub(r"^std::enable_if<.*?>::type ", "", name).partition("<")[0] + "<...>"


def image_at(address: int) -> bytes:
    """The code object or bundle at this address. HIP is not told its size, which only its header gives."""
    header = ctypes.string_at(address, 64)
    if header.startswith(b"\x7fELF"):
        table, entry_size, entries = struct.unpack_from("<Q10xHH", header, 40)
        return ctypes.string_at(address, table + entry_size * entries)
    size, at = len(header), len(_BUNDLE) + 8
    for _ in range(struct.unpack_from("<Q", header, len(_BUNDLE))[0] if header.startswith(_BUNDLE) else 0):
        start, length, name_length = struct.unpack("<3Q", ctypes.string_at(address + at, 24))
        size, at = max(size, start + length), at + 24 + name_length
    return ctypes.string_at(address, size)


class Function:
    def __init__(self, code: CodeObject, kernel: Kernel) -> None:
        self.code, self.kernel, self.name = code, kernel, short_name(kernel.name)

    def prepare(self, grid: Triple, block: Triple, dynamic_lds: int, values: list[bytes]) -> Callable[[], None]:
        """Check a launch, and return what runs it."""
        threads, lds = math.prod(block), self.kernel.lds + dynamic_lds
        if 0 in grid or not 0 < threads <= emulation.MAX_THREADS:
            limit = f"1 to {emulation.MAX_THREADS} threads are allowed"
            raise self._refusal(f"a grid of {grid} blocks with {block} threads each ({limit})")
        if threads > self.kernel.max_threads:
            limit = f"its launch bounds allow {self.kernel.max_threads}"
            raise self._refusal(f"{self.name} with {threads} threads, as {limit}")
        if lds > emulation.LDS_BYTES:
            raise self._refusal(f"{self.name}: it needs {lds} bytes of LDS, and the limit is {emulation.LDS_BYTES}")
        return partial(self._launch, grid, block, dynamic_lds, self.kernel.pack(values))

    def _launch(self, grid: Triple, block: Triple, dynamic_lds: int, arguments: bytes) -> None:
        label, threads = f"HIP kernel {self.name}", math.prod(block)
        note(label, "emulated")
        record = None
        if emulation.watching():
            record = Launch(kind="hip", name=self.name, grid=grid, threads=threads, compiler=toolchain.clang().version)
            record.resources = emulation.resources_of(self.kernel, threads=threads, dynamic_lds=dynamic_lds)
            record.isa = self.kernel.disassemble() if emulation.keeping_isa() else None
        machine.launch(
            self.kernel, grid, block, arguments, label=label, record=record, dynamic_lds=dynamic_lds, place=source.place
        )

    def _refusal(self, what: str) -> emulation.Rejected:
        return emulation.Rejected(f"{source.author([]).name}: gfx950 refuses to launch {what}")
