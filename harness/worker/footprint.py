"""What variants have done to their process beyond their own module. Two may share a worker only where that is nothing
which the other could feel."""

import ast
import ctypes
import inspect
import itertools
import os
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType

import psutil
from elftools.elf.elffile import ELFFile

from harness.model.variant import Variant
from harness.paths import PACKAGE
from harness.worker.process.file_access import PythonReads, library_folders

BUILDS = "TORCH_EXTENSIONS_DIR"
_SET_FOR_EACH = (BUILDS, "PWD", "PYTHONPATH")  # the harness itself sets these for each variant
MAX_DEPTH, MAX_ITEMS = 4, 10_000
_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "AITER_JIT_DIR")
_SYSTEM = ("/lib", "/usr/lib", "/usr/local/lib", "/usr/local/cuda", "/usr/local/nvidia", "/opt/rocm")
# What these change is kept in C++ or in the driver, where it cannot be read back.
_SETTERS = re.compile(
    rb"\b(?:_?(?:set|use|enable|disable|preferred)_\w+"
    rb"|(?:cuda|hip|cu)(?:Device|Ctx)Set\w+|custom_op|triton_op|Library|TORCH_LIBRARY\w*)(?=\s*\()"
)
_WRITES = re.compile(rb"\.(?:write\w*|to_csv|to_json|dump)\(|\bshutil\b|\bfile=(?!sys\.)")
_LINKERS = {"_init", "_fini", "_end", "_edata", "__bss_start"}  # which some linkers export from everything
_UNIQUE = "STB_LOOS"  # STB_GNU_UNIQUE: the loader keeps one such symbol for the whole process


class Footprint:
    """Made before the first variant is imported."""

    def __init__(
        self, variant: Variant, builds: Path, reads: PythonReads | None, rivals: Collection[Variant] = ()
    ) -> None:
        self._reads, self._read_before = reads, reads.files() if reads else set()
        self._homes = [Path(variant.path).parent, Path.cwd(), *([Path(variant.tree.root)] if variant.tree else [])]
        self._checkout = variant.tree.root if variant.tree else None
        self._own, self._builds = {each.path for each in (variant, *rivals)}, builds
        self._began = time.time()
        self._modules, self._mapped = set(sys.modules), _mapped()

    def imported(self, tried: Collection[str] = ()) -> list[str]:
        """The user's own modules, with those among `tried`, and the files that the variant read beside them."""
        files = {vars(sys.modules[name]).get("__file__") for name in self._new_modules() - {"submission"}}
        files = files.union(tried, self._data_files()) - self._own
        libraries = (*self._library_folders(), f"{self._builds}/")
        return sorted({file for file in files if isinstance(file, str) and self._is_users(file, libraries)})

    def obstacle(self, names: set[str]) -> str | None:
        """Something that rules out sharing the process, whatever the other variants do."""
        if files := self.imported():
            return f"a side uses {Path(files[0]).name}, which both would share"
        if still_running():
            return "a side leaves a thread or a process running"
        for name, text in _environment().items():
            files = text.split(os.pathsep) if name in names else []
            if any(os.access(file, os.R_OK) and not os.access(file, os.X_OK) for file in files):
                return f"a side configures a library by the file in ${name}"
        for place, value in _reachable(names):
            if any(map(_is_variants, (value, *(value.values() if isinstance(value, dict) else ())))):
                return f"a side patches {place}"
        libraries = (*self._library_folders(), *_SYSTEM)
        loaded = [file for file in sorted(_mapped() - self._mapped) if self._is_users(file, libraries)]
        return next(filter(None, map(self._binds_the_process, loaded)), None)

    def state(self, names: set[str]) -> dict[str, str]:
        """The environment, and each attribute of a library that has one of these names, in words."""
        state = {f"${name}": value for name, value in _environment().items() if name not in _SET_FOR_EACH}
        state |= {place: _in_words(value) for place, value in _reachable(names)}
        return {place: words.replace(str(self._builds), "its own folder") for place, words in state.items()}

    def _data_files(self) -> set[str]:
        """Those under the variant's folder, the current one or a gate's checkout."""
        libraries = library_folders()
        found = set()
        for file in self._reads.inputs() - self._read_before if self._reads else ():
            path = Path(os.path.normpath(file))
            for home in filter(path.is_relative_to, self._homes):
                hidden = any(part.startswith((".", "__pycache__")) for part in path.relative_to(home).parent.parts)
                in_library = any(path.is_relative_to(folder) for folder in libraries if home in folder.parents)
                if not hidden and not in_library and path.is_file():
                    found.add(str(path))
        return found

    def _new_modules(self) -> set[str]:
        return {name for name in sys.modules.keys() - self._modules if issubclass(type(sys.modules[name]), ModuleType)}

    def _library_folders(self) -> list[str]:
        folders = [sysconfig.get_path("stdlib"), str(PACKAGE), str(Path.home() / ".aiter")]
        folders += filter(None, map(os.environ.get, _CACHES))
        # aiter is usually installed as a checkout. One that a gate copied for this side is the user's, though.
        folders += vars(sys.modules.get("aiter", sys)).get("__path__", [])
        return [f"{folder}/" for folder in folders if not f"{folder}/".startswith(f"{self._checkout}/")]

    @staticmethod
    def _is_users(file: str, libraries: tuple[str, ...]) -> bool:
        return file.startswith("/") and not file.startswith(libraries) and not re.search("/(site|dist)-packages/", file)

    def _binds_the_process(self, file: str) -> str | None:
        """The loader hands out a library that it has once more, by its path, its module's name or its symbols."""
        path, builds = Path(file), self._builds.parent.parent
        if not path.is_file() or (path.stat().st_mtime > self._began - 1 and not path.is_relative_to(builds)):
            return f"a side builds {path.name} in a place that both would use"
        with path.open("rb") as opened:
            symbols = [each for table in ELFFile(opened).iter_sections("SHT_DYNSYM") for each in table.iter_symbols()]  # type: ignore[attr-defined]
        own = {symbol.name: symbol["st_info"]["bind"] for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
        if any(name.startswith("PyInit_") for name in own):
            return f"a side loads the extension {path.name}, of which a process has one copy"
        everyones, exported = ctypes.CDLL(None), {name for name, bind in own.items() if bind == "STB_GLOBAL"}
        if _UNIQUE in own.values() or any(hasattr(everyones, name) for name in exported - _LINKERS):
            return f"{path.name} has symbols that hold for the whole process"
        return None


def still_running() -> bool:
    """Whether this worker has a further thread of Python's, or a living descendant. Orphans go to its reaper."""
    return threading.active_count() > 1 or len(psutil.Process(os.getppid()).children(recursive=True)) > 1


def written_obstacle(variants: Collection[Variant]) -> str | None:
    """What rules out sharing the process, and shows in the sources alone."""
    for variant in variants:
        own = re.findall(rb"\bdef (\w+)", variant.source)
        if setters := [name for name in _SETTERS.findall(variant.source) if name not in own]:
            return f"a side calls {setters[0].decode()}, which may act on the whole process"
        if b"aiter" in variant.source and _WRITES.search(variant.source):
            return "a side uses aiter and writes a file, which may be one of the configs that aiter reads once"
    return None


def _environment() -> dict[str, str]:
    """The C library's, which `os.putenv` and native code change behind `os.environ`."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    pairs = (os.fsdecode(entry).partition("=") for entry in itertools.takewhile(bool, iter(entries)))
    return {name: value for name, _, value in pairs}


def _mapped() -> set[str]:
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {line[line.index("/") :] for line in lines if "/" in line and "x" in line.split()[1] and ".so" in line}


def spelled(variants: Collection[Variant]) -> set[str]:
    """Every name in the sources, and every string that is one."""
    nodes: list[ast.AST] = []
    for source in {variant.source for variant in variants}:
        with suppress(SyntaxError, ValueError):  # its own worker reports that
            nodes += ast.walk(ast.parse(source))
    texts = {text for node in nodes for _, text in ast.iter_fields(node) if isinstance(text, str) and len(text) < 200}
    return {name for text in texts for name in text.split(".") if name.isidentifier()} | {"__wrapped__"}


def _reachable(names: set[str]) -> Iterator[tuple[str, object]]:
    """From the modules with these names, through the attributes with these names. Nothing is imported on the way."""
    modules = {name: sys.modules[name] for name in sorted(sys.modules) if names.issuperset(name.split("."))}
    waiting: list[tuple[str, object]] = [item for item in modules.items() if item[0] not in ("sys", "submission")]
    seen = set(map(id, modules.values()))
    for place, owner in waiting:
        yield place, owner
        members = dict(getattr(owner, "__dict__", None) or {})
        for name in names & vars(type(owner)).keys() if isinstance(owner, ModuleType) else ():
            if inspect.isdatadescriptor(vars(type(owner))[name]):  # as the flags of torch.backends
                with suppress(Exception):
                    members[name] = getattr(owner, name)
        for name in sorted(names & members.keys()):
            if id(value := members[name]) not in seen and hasattr(value, "__dict__"):
                seen.add(id(value))
                waiting.append((f"{place}.{name}", value))
            elif not isinstance(value, ModuleType):
                yield f"{place}.{name}", value


def _is_variants(value: object) -> bool:
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__") == "submission"
    return (value if isinstance(value, type) else type(value)).__module__ == "submission"


def _in_words(value: object, depth: int = MAX_DEPTH) -> str:
    """Plain data as it is written. Any other object ends in `@` and its id, which means nothing in another process."""
    if isinstance(value, ModuleType):
        return f"module {vars(value).get('__file__')}"
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return ascii(value)
    if depth and isinstance(value, dict | list | tuple | set | frozenset) and len(value) <= MAX_ITEMS:
        items = [_in_words(item, depth - 1) for item in (value.items() if isinstance(value, dict) else value)]
        return f"[{', '.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
    return f"{type(value).__name__}@{id(value)}"
