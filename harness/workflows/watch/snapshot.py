"""A variant with the files that it uses, as they were for one run, and the copy from which they run again later."""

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

_KERNEL_FILE = re.compile(rb"""["']([\w./-]{1,200}\.(?:hip|cu|cuh|c|cc|cpp|h|hpp|inc|s|S|ptx|co|hsaco))["']""")
CLOCK_TICK_NS = 10**7  # a file's times may lag the clock by this much


@dataclass
class Snapshot:
    variant: Variant
    files: dict[Path, bytes | None] = field(default_factory=dict)  # None for one that is not there

    def take(self, paths: Iterable[Path]) -> list[Path]:
        """Read those that it lacks, and the kernel sources that they name in quotes. Returns all that are new."""
        new, waiting = [], list(paths)
        while waiting:
            if (path := waiting.pop()) not in self.files:
                new.append(path)
                own = path == Path(self.variant.path)
                self.files[path] = content = self.variant.source if own else _read(path)
                named = (path.parent / name.decode() for name in _KERNEL_FILE.findall(content or b""))
                waiting += [Path(os.path.normpath(file)) for file in named if file.is_file()]
        return new

    def holds(self, path: Path) -> bool:
        """Whether the file has the content that was taken."""
        return self.files.get(path) == _read(path)

    def keep_only(self, paths: Iterable[Path]) -> None:
        wanted = Snapshot(self.variant).take(paths)
        self.files = {path: content for path, content in self.files.items() if path in wanted}

    def side(self, workspace: Workspace, folder: Path, git: Git | None) -> Side:
        """Write the files under `folder`, each at its whole path. What else lies beside them is linked to."""

        def copy_of(path: Path) -> Path:
            return folder / path.relative_to(path.anchor)

        shutil.rmtree(folder, ignore_errors=True)
        present = {path: content for path, content in self.files.items() if content is not None}
        for path, content in present.items():
            copy_of(path).parent.mkdir(parents=True, exist_ok=True)
            copy_of(path).write_bytes(content)
        folders = {path.parent for path in present}
        folders.update(parent for path in present for parent in path.parents if parent.is_relative_to(Path.cwd()))
        for parent in filter(Path.is_dir, folders):
            for other in parent.iterdir():
                if other not in self.files and other.name != "__pycache__" and not copy_of(other).exists():
                    copy_of(other).symlink_to(other)
        variant = replace(self.variant, path=str(copy_of(Path(self.variant.path))))
        if len(present) > 1:
            origin = Path(os.path.commonpath(present))
            variant.tree = Tree(root=str(copy_of(origin)), origin=str(origin), sealed=False)
            if any(path.is_relative_to(Path.cwd()) for path in present):
                variant.tree.cwd = str(copy_of(Path.cwd()))
        return Side(
            "the last good version", dataclasses.replace(workspace, root=copy_of(workspace.root)), [variant], git
        )


def own_modules(imported: Iterable[Path], homes: Collection[Path], began_ns: int) -> set[Path]:
    """Each by its link and its target, without those that the run generated in a temporary folder or a cache."""
    scratch = (Path(tempfile.gettempdir()).resolve(), Path.home().resolve() / ".cache", cache_root().resolve())

    def generated(path: Path) -> bool:
        away = any(map(path.is_relative_to, scratch)) and not any(map(path.is_relative_to, homes))
        return away and path.stat().st_ctime_ns >= began_ns

    paths = {path for file in imported for path in (file.parent.resolve() / file.name, file.resolve())}
    return {path for path in paths if path.is_file() and not generated(path)}


def forget_bytecode(paths: Iterable[Path]) -> None:
    """Python tells a stale .pyc by its source's size and whole seconds, which a quick second save can leave alike."""
    for path in paths:
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()


def ran_as_it_is(path: Path, began_ns: int) -> bool:
    """Whether workers that started after `began_ns` surely got the file as it is now, and no older bytecode."""
    moments = [began_ns - CLOCK_TICK_NS]
    with suppress(OSError):
        moments += [Path(cache_from_source(str(path))).stat().st_mtime_ns] * (path.suffix == ".py")
    try:
        return path.stat().st_ctime_ns < min(moments)
    except OSError:
        return False


@contextmanager
def folder_for_copies(variant: Variant) -> Iterator[Path]:
    """It keeps its name from watch to watch, so that the builds of the copies stay in the cache."""

    def refuse() -> None:
        raise HarnessError("Another watch of this variant has it.")

    key = hashlib.sha256(os.fsencode(variant.path)).hexdigest()[:16]
    with ExitStack() as stack:
        for slot in itertools.count():
            folder = cache_root().resolve() / "watched" / f"{key}-{slot}"
            with suppress(HarnessError):
                stack.enter_context(locked(f"copies {folder}", refuse))
                break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
