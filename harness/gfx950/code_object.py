"""Read a gfx950 code object: its memory image, its kernels and their descriptors. See LLVM's AMDGPU usage guide."""

import ctypes
import io
import mmap
import re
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
_MACHINE_MASK = 0xFF  # of the ELF header's flags
_EXECUTABLE = 1  # among a segment's flags
# The two types of relocation that a linked code object keeps.
_ABSOLUTE = 3
_RELATIVE = 13
_MOST_ARGUMENT_OR_SCRATCH_BYTES = 1 << 20
_DESCRIPTOR = struct.Struct("<III4xq20xIIIHH")  # the fields of `Descriptor`
_BUNDLE_COUNT = struct.Struct("<Q")
_BUNDLE_ENTRY = struct.Struct("<QQQ")  # a member's offset and size, and the length of its target's name, which follows
# A symbol by which a build says that each of the compiler's own `buffer_wbl2` has its wait.
WAITS_AFTER_WRITE_BACKS = "harness_waits_after_write_backs"


class DamagedCode(ValueError):
    """These bytes are no whole code object for gfx950."""


class Argument(msgspec.Struct, frozen=True, rename={"offset": ".offset", "size": ".size", "kind": ".value_kind"}):
    offset: int
    size: int
    kind: str

    @property
    def end(self) -> int:
        return self.offset + self.size


class Descriptor(NamedTuple):
    """A kernel descriptor. dispatch.py reads the bits of its last five fields."""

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
    """One kernel of a loaded code object."""

    code: "CodeObject"
    name: str
    entry: int  # in the image
    descriptor: Descriptor
    metadata: dict[str, Any]
    all_arguments: list[Argument]
    max_threads: int

    @property
    def arguments(self) -> list[Argument]:
        """The arguments that the caller gives. The launch fills the hidden ones."""
        return [argument for argument in self.all_arguments if not argument.kind.startswith("hidden_")]

    @property
    def lds(self) -> int:
        return self.descriptor.lds

    @property
    def scratch(self) -> int:
        return self.descriptor.scratch

    def pack(self, values: Sequence[bytes]) -> bytes:
        """Return the argument buffer, from the bytes of each argument. Each is cut or padded to its size."""
        buffer = bytearray(max((argument.end for argument in self.arguments), default=0))
        for argument, value in zip(self.arguments, values, strict=True):
            buffer[argument.offset : argument.end] = value[: argument.size].ljust(argument.size, b"\0")
        return bytes(buffer)

    @cached_property
    def instructions(self) -> list[tuple[int, Instruction]]:
        """The kernel's instructions with their addresses, without the functions that it calls."""
        return self.code.instructions_from(self.entry)

    @cached_property
    def communicates(self) -> bool:
        """Whether it has an atomic or an access past the caches, by which workgroups combine sums or pass flags."""
        return any(each.is_coherent for _, each in self.instructions)

    def mfma(self) -> dict[str, int]:
        """Return how often each matrix instruction stands in the code."""
        return dict(Counter(each.name for _, each in self.instructions if "mfma" in each.name))

    def disassemble(self) -> str:
        """Return the kernel's assembly, in LLVM's syntax."""
        body = "".join(f"\t{instruction}\n" for _, instruction in self.instructions)
        return f"{self.name}:\n{body}"


class CodeObject:
    """A linked ELF file, or the gfx950 member of a clang offload bundle, loaded into this process's memory."""

    def __init__(self, data: bytes) -> None:
        try:
            self._elf: Any = ELFFile(io.BytesIO(_unbundle(data) if data.startswith(_BUNDLE) else data))
            self._check_target()
            self._load_segments()
            self._read_symbols()
            self._relocate()
            kernels = [self._kernel(metadata) for metadata in self._kernel_metadata()]
            self.kernels = {kernel.name: kernel for kernel in kernels}
        except DamagedCode:
            raise
        except Exception as error:  # The parsers trust what they read, and fail in any way at all.
            raise DamagedCode(f"the code object is damaged: {type(error).__name__}: {error}") from error

    def instructions_from(self, start: int) -> list[tuple[int, Instruction]]:
        """Return the instructions of the function that starts at this address, each with its own address."""
        end = next((span.stop for span in self._executable if start in span), start)
        if size := self._functions.get(start):
            end = min(end, start + size)
        else:  # Hand-written assembly gives no size, and then a function ends where the next one starts.
            later_starts = [address for address in self._functions if address > start]
            end = min([end, *later_starts])
        return list(decode(self.image[start:end], start))

    def callable_functions(self) -> list[int]:
        """Return the addresses of the functions that are not kernels."""
        return sorted(self._functions.keys() - {kernel.entry for kernel in self.kernels.values()})

    def has_symbol(self, name: str) -> bool:
        return name in self._symbols

    def places(self, address: int) -> list[tuple[str, int]]:
        """Return the source file and line of an instruction, and then of each call that was inlined around it."""
        return self._lines.places(address)

    @cached_property
    def compiler(self) -> str | None:
        """The clang that built this file, such as "clang 20.1.2", or None if the file does not say.

        The file also names the compilers of the libraries that were linked in. None of those can be newer.
        """
        comment = self._elf.get_section_by_name(".comment")
        found = re.findall(rb"clang version (\d+)\.(\d+)\.(\d+)", comment.data()) if comment else []
        versions = [tuple(int(number) for number in numbers) for numbers in found]
        if not versions:
            return None
        major, minor, patch = max(versions)
        return f"clang {major}.{minor}.{patch}"

    @cached_property
    def _lines(self) -> lines.Lines:
        return lines.Lines(self._elf)

    def _check_target(self) -> None:
        header = self._elf.header
        if header["e_machine"] != "EM_AMDGPU" or (header["e_flags"] & _MACHINE_MASK) not in _MACHINES:
            raise DamagedCode("the code object is not for gfx950")
        if header["e_type"] != "ET_DYN":
            raise DamagedCode("the code object is not linked")

    def _load_segments(self) -> None:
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
            if segment["p_flags"] & _EXECUTABLE:
                self._executable.append(span)

    def _read_symbols(self) -> None:
        self._symbols: dict[str, int] = {}  # addresses in the image, by name
        self._functions: dict[int, int] = {}  # sizes, by address in the image
        self.variables: dict[str, tuple[int, int]] = {}  # addresses in this process and sizes, by name
        tables = [*self._elf.iter_sections("SHT_DYNSYM"), *self._elf.iter_sections("SHT_SYMTAB")]
        for table in tables:
            for symbol in table.iter_symbols():
                if symbol["st_shndx"] == "SHN_UNDEF":
                    continue
                address = symbol["st_value"]
                size = symbol["st_size"]
                kind = symbol["st_info"]["type"]
                self._symbols[symbol.name] = address
                if kind == "STT_FUNC":
                    self._functions[address] = size
                elif kind == "STT_OBJECT" and address + size <= len(self.image):
                    self.variables[symbol.name] = (self.address + address, size)

    def _relocate(self) -> None:
        """Fill in the pointers in the image, now that its address is known."""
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

    def _kernel_metadata(self) -> list[dict[str, Any]]:
        """Return the metadata of each kernel."""
        notes = []
        for segment in self._elf.iter_segments("PT_NOTE"):
            for note in segment.iter_notes():
                if note["n_name"] == "AMDGPU" and note["n_type"] == _METADATA_NOTE:
                    notes.append(msgspec.msgpack.decode(note["n_descdata"]))
        if not notes:
            raise DamagedCode("the code object has no metadata, which lists its kernels")
        return [metadata for note in notes for metadata in note["amdhsa.kernels"]]

    def _kernel(self, metadata: dict[str, Any]) -> Kernel:
        name = metadata[".symbol"].removesuffix(".kd")
        descriptor_address = self._symbols[metadata[".symbol"]]
        descriptor = Descriptor(*_DESCRIPTOR.unpack_from(self.image, descriptor_address))
        arguments = msgspec.convert(metadata.get(".args", []), list[Argument])
        entry = descriptor_address + descriptor.entry_offset
        if not any(entry in span for span in self._executable):
            raise DamagedCode(f"the code object is damaged: {name} starts outside its code")
        largest = max(descriptor.argument_bytes, descriptor.scratch, *(argument.end for argument in arguments))
        has_negative = any(argument.offset < 0 or argument.size < 0 for argument in arguments)
        if largest > _MOST_ARGUMENT_OR_SCRATCH_BYTES or has_negative:
            raise DamagedCode(f"the code object is damaged: {name}'s arguments or scratch have an impossible size")
        return Kernel(self, name, entry, descriptor, metadata, arguments, int(metadata[".max_flat_workgroup_size"]))


def _unbundle(data: bytes) -> bytes:
    """Return the gfx950 member of a clang offload bundle."""
    (count,) = _BUNDLE_COUNT.unpack_from(data, len(_BUNDLE))
    at = len(_BUNDLE) + _BUNDLE_COUNT.size
    for _ in range(count):
        offset, size, target_length = _BUNDLE_ENTRY.unpack_from(data, at)
        at += _BUNDLE_ENTRY.size
        target = data[at : at + target_length]
        at += target_length
        if b"gfx950" in target:
            return data[offset : offset + size]
    raise DamagedCode("the bundle has no code for gfx950")
