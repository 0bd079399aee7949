"""What variants have done to their process, beyond their own module.

Two variants may share a worker only if neither has done anything that could affect the other.
"""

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
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType

import psutil
from elftools.elf.elffile import ELFFile

from harness.model.sharing import MODULE_MARK, USES_FILE, State
from harness.model.variant import Variant
from harness.paths import PACKAGE
from harness.worker.process.file_access import (
    PythonReads,
    is_in_tools_folder,
    library_folders,
    mapped_libraries,
    module_files,
)

BUILDS_VARIABLE = "TORCH_EXTENSIONS_DIR"
_SET_FOR_EACH_VARIANT = (BUILDS_VARIABLE, "PWD", "PYTHONPATH")  # by the harness itself
MAX_DEPTH = 4  # of the nested data that is compared
MAX_ITEMS = 10_000
MAX_NAME_LENGTH = 200
_SHARED_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "AITER_JIT_DIR")
_SYSTEM_LIBRARIES = ("/lib", "/usr/lib", "/usr/local/lib", "/usr/local/cuda", "/usr/local/nvidia", "/opt/rocm")
# What these change is kept in C++ or in the driver, where it cannot be read back.
_SETTERS = re.compile(
    rb"\b(?:_?(?:set|use|enable|disable|preferred)_\w+"
    rb"|(?:cuda|hip|cu)(?:Device|Ctx)Set\w+|custom_op|triton_op|Library|TORCH_LIBRARY\w*)(?=\s*\()"
)
_WRITES = re.compile(rb"\.(?:write\w*|to_csv|to_json|dump)\(|\bshutil\b|\bfile=(?!sys\.)")
_LINKER_SYMBOLS = {"_init", "_fini", "_end", "_edata", "__bss_start"}  # some linkers export these from everything
_UNIQUE = "STB_LOOS"  # STB_GNU_UNIQUE: the loader keeps one such symbol for the whole process


class Footprint:
    """Compares the process with what it was when this object was made, before the first variant was imported."""

    def __init__(
        self, variant: Variant, builds: Path, reads: PythonReads | None, rivals: Collection[Variant] = ()
    ) -> None:
        self._builds = builds
        self._reads = reads
        self._variant_files = {each.path for each in (variant, *rivals)}
        self._checkout = variant.tree.root if variant.tree else None
        self._homes = [Path(variant.path).parent, Path.cwd()]
        if self._checkout:
            self._homes.append(Path(self._checkout))
        self._began = time.time()
        self._files_before = reads.files() if reads else set()
        self._modules_before = set(sys.modules)
        self._libraries_before = mapped_libraries(executable_only=True)

    def imported(self, tried: Collection[str] = ()) -> list[str]:
        """Return the user's own modules, those among `tried` included, and the data files that the variant read."""
        files = self._new_module_files().union(tried, self._data_files()) - self._variant_files
        libraries = (*self._library_folders(), f"{self._builds}/")
        return sorted(file for file in files if _is_users(file, libraries))

    def obstacle(self, names: set[str]) -> str | None:
        """Return a reason not to share the process, whatever the other variants do. `names` are from the sources."""
        if files := self.imported():
            return USES_FILE.format(Path(files[0]).name)
        if still_running():
            return "one version leaves a thread or a process running, which could slow the other down"
        for name, text in _environment().items():
            if name in names and any(map(_is_data_file, text.split(os.pathsep))):
                return f"one version configures a library by the file in ${name}, which would configure the other too"
        for place, value in _reachable(names):
            items = value.values() if isinstance(value, dict) else ()
            if _is_defined_by_variant(value) or any(map(_is_defined_by_variant, items)):
                return f"one version patches {place}, and the other would get that patch too"
        libraries = (*self._library_folders(), *_SYSTEM_LIBRARIES)
        for file in sorted(mapped_libraries(executable_only=True) - self._libraries_before):
            if _is_users(file, libraries) and (reason := self._obstacle_in_library(Path(file))):
                return reason
        return None

    def state(self, names: set[str]) -> State:
        """Return the environment variables, and each attribute of a library that has one of these names, as text."""
        state = {f"${name}": value for name, value in _environment().items() if name not in _SET_FOR_EACH_VARIANT}
        for place, value in _reachable(names):
            state[place] = _as_text(value)
        return {place: text.replace(str(self._builds), "its own folder") for place, text in state.items()}

    def _data_files(self) -> set[str]:
        """Return the files that were read under the variant's folder, the current folder or a gate's checkout."""
        if not self._reads:
            return set()
        libraries = library_folders()
        found = set()
        for file in self._reads.inputs() - self._files_before:
            path = Path(os.path.normpath(file))
            for home in filter(path.is_relative_to, self._homes):
                relative = path.relative_to(home)
                is_generated = is_in_tools_folder(relative) or "__pycache__" in relative.parts
                in_library = any(path.is_relative_to(folder) for folder in libraries if home in folder.parents)
                if not is_generated and not in_library and path.is_file():
                    found.add(str(path))
        return found

    def _new_module_files(self) -> set[str]:
        return module_files(sys.modules.keys() - self._modules_before - {"submission"})

    def _library_folders(self) -> list[str]:
        """Return the folders whose modules are not the user's, each with a slash at its end."""
        folders = [sysconfig.get_path("stdlib"), str(PACKAGE), *_shared_caches(), *_rocm_folders()]
        # aiter is usually installed as a checkout. One that a gate copied for this side is the user's, though.
        if aiter := sys.modules.get("aiter"):
            for package in vars(aiter).get("__path__", []):
                folders += [package, str(Path(package).parent / "csrc")]  # aiter imports Python from there too
        # A module's file is known by the path that found it, and a mapped library by its real path.
        spellings = {spelling for folder in folders for spelling in (folder, os.path.realpath(folder))}
        return [f"{folder}/" for folder in spellings if not f"{folder}/".startswith(f"{self._checkout}/")]

    def _obstacle_in_library(self, path: Path) -> str | None:
        """Return a reason if the loader could give one variant's library to another: by path, name or symbols."""
        all_builds = self._builds.parent.parent
        if not path.is_file() or (path.stat().st_mtime > self._began - 1 and not path.is_relative_to(all_builds)):
            return f"one version builds {path.name} outside its own build folder, so the other could load that build"
        bindings = _defined_symbols(path)
        if any(name.startswith("PyInit_") for name in bindings):
            return f"one version loads the extension {path.name}, and a process cannot load a second copy for the other"
        exported = {name for name, binding in bindings.items() if binding == "STB_GLOBAL"} - _LINKER_SYMBOLS
        global_symbols = ctypes.CDLL(None)
        if _UNIQUE in bindings.values() or any(hasattr(global_symbols, name) for name in exported):
            return f"{path.name} defines process-wide symbols, so one version could run the other's native code"
        return None


def still_running() -> bool:
    """Whether this worker has a further Python thread, or a living descendant. Orphans go to the worker's reaper."""
    if threading.active_count() > 1:
        return True
    reaper = psutil.Process(os.getppid())
    return len(reaper.children(recursive=True)) > 1


def obstacle_in_sources(variants: Collection[Variant]) -> str | None:
    """Return a reason not to share the process that shows in the sources alone."""
    for variant in variants:
        own_functions = re.findall(rb"\bdef (\w+)", variant.source)
        for name in _SETTERS.findall(variant.source):
            if name not in own_functions:
                return f"one version calls {name.decode()}, which may change a setting for the other too"
        if b"aiter" in variant.source and _WRITES.search(variant.source):
            return "one version uses aiter and writes a file. If that is a config, aiter would use it for both versions"
    return None


def names_in_sources(variants: Collection[Variant]) -> set[str]:
    """Return every name in the sources, and every string that could be a name."""
    nodes: list[ast.AST] = []
    for source in {variant.source for variant in variants}:
        with suppress(SyntaxError, ValueError):  # the variant's own worker reports that
            nodes += ast.walk(ast.parse(source))
    names = {"__wrapped__"}
    for node in nodes:
        for _, value in ast.iter_fields(node):
            if isinstance(value, str) and len(value) < MAX_NAME_LENGTH:
                names.update(part for part in value.split(".") if part.isidentifier())
    return names


def _shared_caches() -> list[str]:
    """Return where Triton, torch and aiter keep their own builds. On ROCm, Triton's driver is one of them."""
    triton_home = Path(os.environ.get("TRITON_HOME") or Path.home())
    defaults = [str(triton_home / ".triton"), str(Path.home() / ".aiter")]
    return [*defaults, *filter(None, map(os.environ.get, _SHARED_CACHE_VARIABLES))]


def _rocm_folders() -> list[str]:
    """Return the folders of ROCm's libraries and of `amdsmi`. A cluster keeps ROCm in a place of its own."""
    root = os.environ.get("ROCM_PATH") or "/opt/rocm"
    return [f"{root}/lib", f"{root}/share/amd_smi"]


def _is_users(file: str, libraries: tuple[str, ...]) -> bool:
    return file.startswith("/") and not file.startswith(libraries) and not re.search("/(site|dist)-packages/", file)


def _is_data_file(path: str) -> bool:
    """Whether the path can be read, and is neither a folder nor a program."""
    return os.access(path, os.R_OK) and not os.access(path, os.X_OK)


def _defined_symbols(library: Path) -> dict[str, str]:
    """Return the binding of each dynamic symbol that the library defines."""
    bindings = {}
    with library.open("rb") as file:
        for table in ELFFile(file).iter_sections("SHT_DYNSYM"):
            for symbol in table.iter_symbols():  # type: ignore[attr-defined]
                if symbol["st_shndx"] != "SHN_UNDEF":
                    bindings[symbol.name] = symbol["st_info"]["bind"]
    return bindings


def _environment() -> dict[str, str]:
    """Return the C library's environment, which `os.putenv` and native code change behind `os.environ`."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    variables = {}
    for entry in itertools.takewhile(bool, iter(entries)):
        name, _, value = os.fsdecode(entry).partition("=")
        variables[name] = value
    return variables


def _reachable(names: set[str]) -> Iterator[tuple[str, object]]:
    """Yield each object that these names can reach from a loaded module, with its dotted path. Nothing is imported."""
    modules = {name: sys.modules[name] for name in sorted(sys.modules) if names.issuperset(name.split("."))}
    seen = set(map(id, modules.values()))
    waiting: deque[tuple[str, object]] = deque(
        (name, module) for name, module in modules.items() if name not in ("sys", "submission")
    )
    while waiting:
        place, owner = waiting.popleft()
        yield place, owner
        for name, value in sorted(_named_members(owner, names).items()):
            if id(value) not in seen and hasattr(value, "__dict__"):
                seen.add(id(value))
                waiting.append((f"{place}.{name}", value))
            elif not isinstance(value, ModuleType):
                yield f"{place}.{name}", value


def _named_members(owner: object, names: set[str]) -> dict[str, object]:
    """Return the owner's attributes that have one of these names."""
    stored = dict(getattr(owner, "__dict__", None) or {})
    members = {name: stored[name] for name in names & stored.keys()}
    if isinstance(owner, ModuleType):
        # A module may have properties too, such as the flags of torch.backends.
        of_class = vars(type(owner))
        for name in names & of_class.keys():
            if inspect.isdatadescriptor(of_class[name]):
                with suppress(Exception):
                    members[name] = getattr(owner, name)
    return members


def _is_defined_by_variant(value: object) -> bool:
    """Whether a value is a function or a class from a variant's source, or an instance of such a class."""
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__") == "submission"
    kind = value if isinstance(value, type) else type(value)
    return kind.__module__ == "submission"


def _as_text(value: object, depth: int = MAX_DEPTH) -> str:
    """Spell plain data out. Any other object ends in `@` and its id, which means nothing in another process."""
    if isinstance(value, ModuleType):
        return f"{MODULE_MARK}{vars(value).get('__file__')}"
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return ascii(value)
    if not depth or not isinstance(value, dict | list | tuple | set | frozenset) or len(value) > MAX_ITEMS:
        return f"{type(value).__name__}@{id(value)}"
    items = value.items() if isinstance(value, dict) else value
    texts = [_as_text(item, depth - 1) for item in items]
    if isinstance(value, set | frozenset):
        texts.sort()
    return f"[{', '.join(texts)}]"
