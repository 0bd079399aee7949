"""Read a gfx950 code object: its memory image, its kernels and their descriptors. See LLVM's AMDGPU usage guide."""

import ctypes
import io
import mmap
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from elftools.elf.elffile import ELFFile

from harness.gfx950 import lines
from harness.gfx950.decoder import decode
from harness.gfx950.instruction import Instruction

MAX_BYTES = 1 << 30  # of the loaded image

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_MACHINES = (0x4F, 0x5F)  # gfx950, and the generic target that includes it
_METADATA_NOTE = 32
_ABSOLUTE, _RELATIVE = 3, 13  # the two relocations that a linked code object keeps
# A symbol by which a build says that each of the compiler's own `buffer_wbl2` has its wait.
WAITS_AFTER_WRITE_BACKS = "harness_waits_after_write_backs"


class DamagedCode(ValueError):
    """These bytes are no whole code object for gfx950."""


class Argument(msgspec.Struct, frozen=True, rename={"offset": ".offset", "size": ".size", "kind": ".value_kind"}):
    offset: int
    size: int
    kind: str


class Descriptor(NamedTuple):
    lds: int
    scratch: int
    argument_bytes: int
    entry_offset: int
    rsrc3: int
    rsrc1: int
    rsrc2: int
    properties: int
    preload: int


@dataclass(frozen=True, eq=False)
class Kernel:
    code: "CodeObject"
    name: str
    entry: int  # in the image
    descriptor: Descriptor
    metadata: dict[str, Any]
    all_arguments: list[Argument]
    max_threads: int

    @property
    def arguments(self) -> list[Argument]:
        """Those that the caller gives. The launch fills the hidden ones."""
        return [argument for argument in self.all_arguments if not argument.kind.startswith("hidden_")]

    @property
    def lds(self) -> int:
        return self.descriptor.lds

    @property
    def scratch(self) -> int:
        return self.descriptor.scratch

    def pack(self, values: Sequence[bytes]) -> bytes:
        """The argument buffer, from the bytes of each argument."""
        buffer = bytearray(max((argument.offset + argument.size for argument in self.arguments), default=0))
        for argument, value in zip(self.arguments, values, strict=True):
            buffer[argument.offset : argument.offset + argument.size] = value[: argument.size].ljust(
                argument.size, b"\0"
            )
        return bytes(buffer)

    @cached_property
    def instructions(self) -> list[tuple[int, Instruction]]:
        """Its own, without the functions that it calls."""
        return self.code.instructions_from(self.entry)

    @cached_property
    def communicates(self) -> bool:
        """Whether it has an atomic or an access past the caches, by which workgroups combine sums or pass flags."""
        return any(each.is_coherent for _, each in self.instructions)

    def mfma(self) -> dict[str, int]:
        """How often each matrix instruction stands in the code."""
        return dict(Counter(each.name for _, each in self.instructions if "mfma" in each.name))

    def disassemble(self) -> str:
        return "".join([f"{self.name}:\n", *(f"\t{instruction}\n" for _, instruction in self.instructions)])


class CodeObject:
    """A linked ELF file, or the gfx950 member of a clang offload bundle, loaded into this process's memory."""

    def __init__(self, data: bytes) -> None:
        try:
            self._elf: Any = ELFFile(io.BytesIO(_unbundle(data) if data.startswith(_BUNDLE) else data))
            self._check_target()
            self._load()
            self.kernels = {kernel.name: kernel for kernel in map(self._kernel, self._metadata()["amdhsa.kernels"])}
        except DamagedCode:
            raise
        except Exception as error:  # the parsers trust what they read, and fail in any way at all
            raise DamagedCode(f"the code object is damaged: {type(error).__name__}: {error}") from error

    def instructions_from(self, start: int) -> list[tuple[int, Instruction]]:
        """Up to the function's end. Hand-written assembly gives no size, and then ends where the next one starts."""
        end = next((span.stop for span in self._executable if start in span), start)
        later = (address for address in self._functions if address > start)
        size = self._functions.get(start)
        return list(decode(self.image[start : min(end, start + size if size else min(later, default=end))], start))

    def callable_functions(self) -> list[int]:
        return sorted(self._functions.keys() - {kernel.entry for kernel in self.kernels.values()})

    def has_symbol(self, name: str) -> bool:
        return name in self._symbols

    def places(self, address: int) -> list[tuple[str, int]]:
        """The source file and line of an instruction, and then of each call that was inlined around it."""
        return self._lines.places(address)

    @cached_property
    def _lines(self) -> lines.Lines:
        return lines.Lines(self._elf)

    def _check_target(self) -> None:
        header = self._elf.header
        if header["e_machine"] != "EM_AMDGPU" or header["e_flags"] & 0xFF not in _MACHINES:
            raise DamagedCode("the code object is not for gfx950")
        if header["e_type"] != "ET_DYN":
            raise DamagedCode("the code object is not linked")

    def _load(self) -> None:
        segments = list(self._elf.iter_segments("PT_LOAD"))
        size = max(segment["p_vaddr"] + segment["p_memsz"] for segment in segments)
        if size > MAX_BYTES:
            raise DamagedCode(f"the code object takes {size} bytes of memory, and the limit is {MAX_BYTES}")
        self.image = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.image))
        self._executable = []
        for segment in segments:
            span = range(segment["p_vaddr"], segment["p_vaddr"] + segment["p_filesz"])
            self.image[span.start : span.stop] = segment.data()
            if segment["p_flags"] & 1:
                self._executable.append(span)
        tables = (table for kind in ("SHT_DYNSYM", "SHT_SYMTAB") for table in self._elf.iter_sections(kind))
        symbols = [symbol for table in tables for symbol in table.iter_symbols() if symbol["st_shndx"] != "SHN_UNDEF"]
        self._symbols = {symbol.name: symbol["st_value"] for symbol in symbols}
        self._functions = {s["st_value"]: s["st_size"] for s in symbols if s["st_info"]["type"] == "STT_FUNC"}
        self.variables = {
            symbol.name: (self.address + symbol["st_value"], symbol["st_size"])
            for symbol in symbols
            if symbol["st_info"]["type"] == "STT_OBJECT" and symbol["st_value"] + symbol["st_size"] <= size
        }
        self._relocate()

    def _relocate(self) -> None:
        for section in self._elf.iter_sections("SHT_RELA"):
            for relocation in section.iter_relocations():
                value = self.address + relocation["r_addend"]
                if relocation["r_info_type"] == _ABSOLUTE:
                    name = self._elf.get_section(section["sh_link"]).get_symbol(relocation["r_info_sym"]).name
                    if name not in self._symbols:
                        raise DamagedCode(f"the code object uses {name}, and does not define it")
                    value += self._symbols[name]
                elif relocation["r_info_type"] != _RELATIVE:
                    raise DamagedCode(f"the code object has a relocation of type {relocation['r_info_type']}")
                struct.pack_into("<Q", self.image, relocation["r_offset"], value)

    def _metadata(self) -> dict[str, Any]:
        notes = (note for segment in self._elf.iter_segments("PT_NOTE") for note in segment.iter_notes())
        found = [
            note["n_descdata"] for note in notes if note["n_name"] == "AMDGPU" and note["n_type"] == _METADATA_NOTE
        ]
        if not found:
            raise DamagedCode("the code object has no metadata, which lists its kernels")
        return {"amdhsa.kernels": [each for note in found for each in msgspec.msgpack.decode(note)["amdhsa.kernels"]]}

    def _kernel(self, metadata: dict[str, Any]) -> Kernel:
        name, at = metadata[".symbol"].removesuffix(".kd"), self._symbols[metadata[".symbol"]]
        descriptor = Descriptor(*struct.unpack_from("<III4xq20xIIIHH", self.image, at))
        arguments = msgspec.convert(metadata.get(".args", []), list[Argument])
        entry = at + descriptor.entry_offset
        if not any(entry in span for span in self._executable):
            raise DamagedCode(f"the code object is damaged: {name} starts outside its code")
        ends = [descriptor.argument_bytes, descriptor.scratch, *(each.offset + each.size for each in arguments)]
        if max(ends) > 1 << 20 or any(min(each.offset, each.size) < 0 for each in arguments):
            raise DamagedCode(f"the code object is damaged: {name}'s arguments or scratch have an impossible size")
        return Kernel(self, name, entry, descriptor, metadata, arguments, int(metadata[".max_flat_workgroup_size"]))


def _unbundle(data: bytes) -> bytes:
    (count,), at = struct.unpack_from("<Q", data, len(_BUNDLE)), len(_BUNDLE) + 8
    for _ in range(count):
        offset, size, length = struct.unpack_from("<QQQ", data, at)
        at += 24 + length
        if b"gfx950" in data[at - length : at]:
            return data[offset : offset + size]
    raise DamagedCode("the bundle has no code for gfx950")
