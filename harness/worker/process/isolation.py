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
from harness.worker.process.file_access import (
    AnyReads,
    PythonReads,
    is_in_tools_folder,
    library_folders,
    mapped_libraries,
    module_files,
)

BY_NATIVE_CODE = "{} (by native code, or by another program on this machine while the gate ran)"


class Isolation:
    """A finder for `sys.meta_path`. It asks the others, and moves what they find in the working tree."""

    def __init__(self, tree: Tree, reads: PythonReads) -> None:
        self._tree = tree
        self._root = Path(tree.root)
        self._origin = Path(tree.origin)
        # With two submission files, either folder may lie inside the other. A file belongs to the inner one.
        folders = [self._root, *library_folders(), *(Path(path).resolve() for path in tree.shared_paths)]
        self._not_the_users = [folder for folder in folders if self._origin in folder.parents]
        self._asking: set[str] = set()
        self._strays: dict[tuple[str, bool], str | None] = {}
        self._python_reads = reads
        self._any_reads = AnyReads(tree.differing)

    def enter(self) -> None:
        """Point this process's imports and its current folder at the side's checkout."""
        sys.dont_write_bytecode = True  # not even into the working tree's __pycache__
        sys.path[:] = self._moved(sys.path)
        sys.meta_path.insert(0, self)
        if inherited := os.environ.get("PYTHONPATH"):  # for a Python that the variant starts
            os.environ["PYTHONPATH"] = os.pathsep.join(self._moved(inherited.split(os.pathsep)))
        if self._tree.cwd:
            os.chdir(self._tree.cwd)
            os.environ["PWD"] = self._tree.cwd

    def _moved(self, import_path: list[str]) -> list[str]:
        """Return the import path with the checkout's folders in place of the working tree's.

        The old entries stay, at the end. A module that only the working tree has is then reported as a stray, and does
        not fail as a missing import.
        """
        entries = []
        replaced = []
        for entry in dict.fromkeys(import_path):
            own = self._counterpart(os.path.abspath(entry))  # noqa: PTH100 (it also removes `..`)
            entries.append(str(own or entry))
            if own:
                replaced.append(entry)
        return [*entries, *replaced]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = self._ask_other_finders(name, path, target)
        if spec is None:
            return None
        if spec.has_location and spec.origin:
            own = self._counterpart(spec.origin)
            if own and own.is_file():
                return importlib.util.spec_from_file_location(name, own)
        if spec.origin is None and spec.submodule_search_locations:  # a namespace package
            folders = list(spec.submodule_search_locations)
            if moved := [str(own) for own in map(self._counterpart, folders) if own]:
                spec.submodule_search_locations = [*moved, *folders]
        return spec

    def _ask_other_finders(self, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
        if name in self._asking:  # the question has come back to us, directly or through another finder
            return None
        self._asking.add(name)
        try:
            for finder in list(sys.meta_path):
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    return spec
            return None
        finally:
            self._asking.discard(name)

    def strays(self) -> list[str]:
        """Return the files that this process has loaded or read from where this side must not take any."""
        data_sealed = self._tree.sealed and not self._tree.shares_data
        found = self._strays_among(mapped_libraries() | module_files(list(sys.modules)), self._tree.sealed)
        found |= self._strays_among(self._python_reads.files(), data_sealed)
        others = self._any_reads.files()
        if not self._python_reads.started_python:
            # Editors read Python files all the time, and this worker's own reads of them are known.
            others = {file for file in others if not file.endswith(".py")}
        unexplained = self._strays_among(others, data_sealed) - found
        return sorted(found) + [BY_NATIVE_CODE.format(name) for name in sorted(unexplained)]

    def _strays_among(self, files: set[str], sealed: bool) -> set[str]:
        names = set()
        for file in files:
            if (file, sealed) not in self._strays:
                self._strays[file, sealed] = None if _is_generated(file) else self._name_if_stray(file, sealed)
            if name := self._strays[file, sealed]:
                names.add(name)
        return names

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
        """Return where a file or folder of the working tree lies in this side's checkout. Other paths give None."""
        if not place.startswith("/") or "/site-packages" in place or "/dist-packages" in place or "\0" in place:
            return None
        real = Path(os.path.realpath(place))
        if not real.is_relative_to(self._origin) or any(map(real.is_relative_to, self._not_the_users)):
            return None
        relative = real.relative_to(self._origin)
        if is_in_tools_folder(relative):
            return None
        return self._root / relative


def _is_generated(file: str) -> bool:
    """Whether a file is bytecode, whose source is reported instead, or a package's metadata, which libraries read."""
    return any(part in file for part in ("/__pycache__/", ".egg-info/", ".dist-info/"))
