"""Keep a variant and the files that it uses as they were for one run, so that this version can run again later."""

import dataclasses
import hashlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import cache_from_source
from pathlib import Path

from msgspec.structs import replace

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Git
from harness.model.variant import Tree, Variant
from harness.paths import cache_root
from harness.running.locks import locked
from harness.workflows.gate.sides import Side

# This matches the name of a kernel's source or binary between quotes.
_KERNEL_FILE = re.compile(rb"""["']([\w./-]{1,200}\.(?:hip|cu|cuh|c|cc|cpp|h|hpp|inc|s|S|ptx|co|hsaco))["']""")
CLOCK_TICK_NS = 10**7  # a file's times may lag the clock by this much
LAST_GOOD = "the last good version"  # the label of a side that runs from a snapshot


@dataclass
class Snapshot:
    """A variant, with the content that its files had when they were read."""

    variant: Variant
    files: dict[Path, bytes | None] = field(default_factory=dict)  # None for a file that was not there

    def add(self, paths: Iterable[Path]) -> list[Path]:
        """Read these files, and the kernel sources that they name in quotes. Return those that were not yet held."""
        added = []
        waiting = list(paths)
        while waiting:
            path = waiting.pop()
            if path in self.files:
                continue
            content = self.variant.source if path == Path(self.variant.path) else _read(path)
            self.files[path] = content
            added.append(path)
            if content:
                waiting += _kernel_files_named_in(content, path.parent)
        return added

    def is_unchanged(self, path: Path) -> bool:
        """Return whether the file still has the content that the snapshot holds."""
        return self.files.get(path) == _read(path)

    def keep_only(self, paths: Iterable[Path]) -> None:
        """Forget every file apart from these and the kernel sources that they name."""
        wanted = Snapshot(self.variant).add(paths)
        self.files = {path: content for path, content in self.files.items() if path in wanted}

    def write_side(self, workspace: Workspace, folder: Path, git: Git | None) -> Side:
        """Write the files under `folder`, each at its whole path, and return a side that runs those copies."""
        shutil.rmtree(folder, ignore_errors=True)
        present = {path: content for path, content in self.files.items() if content is not None}
        for path, content in present.items():
            copy = _copy_in(folder, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        self._link_neighbours(present.keys(), folder)

        variant = replace(self.variant, path=str(_copy_in(folder, Path(self.variant.path))))
        if len(present) > 1:
            origin = Path(os.path.commonpath(present))
            variant.tree = Tree(root=str(_copy_in(folder, origin)), origin=str(origin), sealed=False)
            variant.tree.import_paths = workspace.import_paths_for(Path(self.variant.path))
            if any(path.is_relative_to(Path.cwd()) for path in present):
                variant.tree.cwd = str(_copy_in(folder, Path.cwd()))
        copied_workspace = dataclasses.replace(workspace, root=_copy_in(folder, workspace.root))
        return Side(label=LAST_GOOD, workspace=copied_workspace, variants=[variant], git=git)

    def _link_neighbours(self, copied: Iterable[Path], folder: Path) -> None:
        """Link to what else lies beside the copied files, and in the folders between them and the current folder."""
        parents = set()
        for path in copied:
            parents.add(path.parent)
            parents.update(parent for parent in path.parents if parent.is_relative_to(Path.cwd()))
        for parent in parents:
            if not parent.is_dir():
                continue
            for neighbour in parent.iterdir():
                link = _copy_in(folder, neighbour)
                if neighbour not in self.files and neighbour.name != "__pycache__" and not link.exists():
                    link.symlink_to(neighbour)


def own_modules(imported: Iterable[Path], homes: Collection[Path], began_ns: int) -> set[Path]:
    """Return the imported files that the user may edit. For a link, both the link and its target are returned.

    The harness's own cache is left out, where each worker has a copy of aiter. So is a file that the run generated in
    a temporary folder or another cache. A file in one of `homes` stays, unless the harness's cache lies in between.
    """
    own_cache = cache_root().resolve()
    scratch_folders = (Path(tempfile.gettempdir()).resolve(), Path.home().resolve() / ".cache")

    def is_ours(path: Path) -> bool:
        in_cached_home = any(path.is_relative_to(home) and home.is_relative_to(own_cache) for home in homes)
        return path.is_relative_to(own_cache) and not in_cached_home

    def was_generated(path: Path) -> bool:
        in_scratch = any(path.is_relative_to(folder) for folder in scratch_folders)
        in_home = any(path.is_relative_to(folder) for folder in homes)
        return in_scratch and not in_home and path.stat().st_ctime_ns >= began_ns

    paths = set()
    for file in imported:
        paths.add(file.parent.resolve() / file.name)
        paths.add(file.resolve())
    return {path for path in paths if path.is_file() and not is_ours(path) and not was_generated(path)}


def forget_bytecode(paths: Iterable[Path]) -> None:
    """Delete the cached bytecode of these files.

    Python recognises a stale .pyc by its source's size and its time in whole seconds. A quick second save can leave
    both unchanged.
    """
    for path in paths:
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()


def ran_as_it_is(path: Path, began_ns: int) -> bool:
    """Return whether workers that started after `began_ns` surely got the file as it is now, and no older bytecode."""
    saved_before = began_ns - CLOCK_TICK_NS
    if path.suffix == ".py":
        with suppress(OSError):  # there may be no bytecode
            bytecode = Path(cache_from_source(str(path)))
            saved_before = min(saved_before, bytecode.stat().st_mtime_ns)
    try:
        return path.stat().st_ctime_ns < saved_before
    except OSError:
        return False


@contextmanager
def folder_for_copies(variant: Variant) -> Iterator[Path]:
    """Yield a folder that no other watch is using, and delete it afterwards.

    The folder keeps its name from watch to watch, so that the builds of the copies stay in the cache.
    """

    def do_not_wait() -> None:
        raise HarnessError("Another `harness watch` of this variant is running.")

    key = hashlib.sha256(os.fsencode(variant.path)).hexdigest()[:16]
    with ExitStack() as stack:
        for slot in itertools.count():
            folder = cache_root().resolve() / "watched" / f"{key}-{slot}"
            try:
                stack.enter_context(locked(f"copies {folder}", on_busy=do_not_wait))
            except HarnessError:  # another watch has this slot
                continue
            break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _copy_in(folder: Path, path: Path) -> Path:
    """Return where the copy of an absolute path lies under `folder`."""
    return folder / path.relative_to(path.anchor)


def _kernel_files_named_in(content: bytes, folder: Path) -> list[Path]:
    """Return the kernel files that a source in `folder` names in quotes, if they exist."""
    named = [folder / name.decode() for name in _KERNEL_FILE.findall(content)]
    return [Path(os.path.normpath(path)) for path in named if path.is_file()]


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
