"""Make one side of a gate take the user's files from its own checkout, and notice where it does not.

The current folder, an editable install and an absolute path all lead to the working tree. Left alone, both sides would
run the working tree's code, and no change in it could ever show.
"""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from harness.model.variant import Tree
from harness.worker.process.file_access import AnyReads, PythonReads, library_folders

# Git, environments, and what a compiler made of this side's own source.
_TOOLS_FOLDERS = {".git", ".venv", ".tox", ".conda", ".pyenv", ".local", ".cache", ".triton", ".aiter", ".nv", ".cupy"}
BY_NATIVE_CODE = "{} (by native code, or by another program on this machine while the gate ran)"


class Isolation:
    """A finder for `sys.meta_path`. It asks the others, and moves what they find in the working tree."""

    def __init__(self, tree: Tree, reads: PythonReads) -> None:
        self._tree = tree
        self._root, self._origin = Path(tree.root), Path(tree.origin)
        # With two submission files, either folder may lie inside the other. A file belongs to the inner one.
        folders = [self._root, *library_folders(), *(Path(path).resolve() for path in tree.shared_paths)]
        self._not_the_users = [folder for folder in folders if self._origin in folder.parents]
        self._asking: set[str] = set()
        self._strays: dict[tuple[str, bool], str | None] = {}
        self._python_reads = reads
        self._any_reads = AnyReads(tree.differing)

    def enter(self) -> None:
        sys.dont_write_bytecode = True  # not even into the working tree's __pycache__
        sys.path[:] = self._moved(sys.path)
        sys.meta_path.insert(0, self)
        if inherited := os.environ.get("PYTHONPATH"):  # for a Python that the variant starts
            os.environ["PYTHONPATH"] = os.pathsep.join(self._moved(inherited.split(os.pathsep)))
        if self._tree.cwd:
            os.chdir(self._tree.cwd)
            os.environ["PWD"] = self._tree.cwd

    def _moved(self, import_path: list[str]) -> list[str]:
        """The old entries stay, last. What only the working tree has is then reported, and not taken for a fault."""
        moved = {entry: self._counterpart(os.path.abspath(entry)) for entry in import_path}  # noqa: PTH100
        return [
            *self._tree.import_paths,
            *(str(own or entry) for entry, own in moved.items()),
            *(entry for entry, own in moved.items() if own),
        ]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._asking:  # another hook asks everybody too
            return None
        self._asking.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asking.discard(name)
        if spec and spec.has_location and spec.origin and (own := self._counterpart(spec.origin)) and own.is_file():
            return importlib.util.spec_from_file_location(name, own)
        if spec and spec.origin is None and spec.submodule_search_locations:  # a namespace package
            folders = list(spec.submodule_search_locations)
            if moved := [str(own) for own in map(self._counterpart, folders) if own]:
                spec.submodule_search_locations = [*moved, *folders]
        return spec

    def strays(self) -> list[str]:
        """The files that this process has loaded or read from where this side must not take any."""
        modules = [vars(module) for module in list(sys.modules.values()) if issubclass(type(module), ModuleType)]
        mapped = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        files = {line[line.index("/") :] for line in mapped if "/" in line and ".so" in line}
        files.update(file for module in modules if isinstance(file := module.get("__file__"), str))
        found = {self._stray(file, self._tree.sealed) for file in files}
        data_sealed = self._tree.sealed and not self._tree.shares_data
        found |= {self._stray(file, data_sealed) for file in self._python_reads.files()}
        # Editors read Python files all the time, and this worker's own reads of them are known.
        others = [
            file for file in self._any_reads.files() if self._python_reads.started_python or not file.endswith(".py")
        ]
        unexplained = {self._stray(file, data_sealed) for file in others} - found
        return [*sorted(filter(None, found)), *map(BY_NATIVE_CODE.format, sorted(filter(None, unexplained)))]

    def _stray(self, file: str, sealed: bool) -> str | None:
        if (file, sealed) not in self._strays:
            self._strays[file, sealed] = None if _is_generated(file) else self._name_if_stray(file, sealed)
        return self._strays[file, sealed]

    def _name_if_stray(self, file: str, sealed: bool) -> str | None:
        for copy in self._tree.installed_copies:
            if f"{file}/".startswith(f"{copy}/"):
                return f"{os.path.relpath(file, Path(copy).parent)} (as pip installed it)"
        own = self._counterpart(file)
        # The attempt counts too: a side that misses a file which NEW has deleted runs as NEW does.
        if own and (own.is_file() or (sealed and Path(file).is_file())):
            return own.relative_to(self._root).as_posix()
        return None

    def _counterpart(self, place: str) -> Path | None:
        """Where a file or folder of the working tree lies in this side's checkout."""
        if not place.startswith("/") or "/site-packages" in place or "/dist-packages" in place or "\0" in place:
            return None
        real = Path(os.path.realpath(place))
        if not real.is_relative_to(self._origin) or any(map(real.is_relative_to, self._not_the_users)):
            return None
        relative = real.relative_to(self._origin)
        if _TOOLS_FOLDERS.intersection(relative.parts[:-1]):
            return None
        return self._root / relative


def _is_generated(file: str) -> bool:
    """Bytecode stands for its source, which is reported. Libraries read every package's metadata."""
    return any(part in file for part in ("/__pycache__/", ".egg-info/", ".dist-info/"))
