"""Notice that files were saved."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import watchfiles

# An editor may save in several steps: truncate and write, or rename the old file away and write a new one.
QUIET_SECONDS = 0.03
ABSENT_SECONDS = 0.3
# A network file system sends no events, and neither does a folder that was made anew.
LOOK_SECONDS = 0.25

Stamp = tuple[int, int, int] | None  # None for a file that is not there


def stamp(path: Path) -> Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns


class Saves:
    """Some files as they are now. Events only wake it up: what counts as a save is a new stamp."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {path: stamp(path) for path in files}

    def add(self, files: Iterable[Path]) -> None:
        self._stamps = {path: stamp(path) for path in files} | self._stamps

    def accept(self, path: Path) -> None:
        self._stamps[path] = stamp(path)

    def keep_only(self, files: Collection[Path]) -> None:
        self._stamps = {path: known for path, known in self._stamps.items() if path in files}

    def saved(self) -> list[Path]:
        return [path for path, known in self._stamps.items() if stamp(path) != known]

    def wait(self, also: Callable[[], Iterable[Path]]) -> list[Path]:
        """The files that were saved, once the editor is done. Those that `also` finds count too."""
        stirred, stop = threading.Event(), threading.Event()
        folders = {path.parent for path in self._stamps}
        # In a thread, since on the main one watchfiles turns every signal into Ctrl-C.
        listener = threading.Thread(target=_listen, args=(folders, stirred, stop))
        try:
            listener.start()
            while not (saved := [*self.saved(), *also()]):
                stirred.wait(LOOK_SECONDS)
                stirred.clear()
            stop.set()
            return list(dict.fromkeys([*self.settled(), *saved]))
        finally:
            stop.set()
            if listener.is_alive():
                listener.join()

    def settled(self) -> list[Path]:
        """The files that were saved, once none is being written any more."""
        while True:
            now = Saves(self._stamps)
            absent = any(not now._stamps[path] for path in self.saved())
            time.sleep(ABSENT_SECONDS if absent else QUIET_SECONDS)
            if not now.saved():
                return self.saved()


def new_modules(folder: Path) -> Callable[[], set[Path]]:
    """A function that finds the modules that have appeared in the folder, or one level down, since this call."""
    known = _modules(folder)
    return lambda: _modules(folder) - known


def _modules(folder: Path) -> set[Path]:
    found = {path for pattern in ("*.py", "*.so", "*/*.py") for path in folder.glob(pattern)}
    return {path for path in found if path.name.partition(".")[0].isidentifier()}  # no editor's drafts


def _listen(folders: Iterable[Path], stirred: threading.Event, stop: threading.Event) -> None:
    if present := [folder for folder in folders if os.path.isdir(folder)]:  # noqa: PTH112 (it never raises)
        for _ in watchfiles.watch(*present, watch_filter=None, recursive=False, step=10, debounce=50, stop_event=stop):
            stirred.set()
