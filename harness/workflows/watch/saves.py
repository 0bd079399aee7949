"""Notice that files were saved."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import watchfiles

# An editor may save in several steps: truncate and write, or rename the old file away and write a new one.
# So a save is over once nothing has changed for a moment, or for longer while the file is missing.
QUIET_SECONDS = 0.03
ABSENT_SECONDS = 0.3
# The files are also polled. A network file system sends no events, and neither does a folder that was made anew.
POLL_SECONDS = 0.25
# watchfiles collects events into bursts.
_EVENT_PAUSE_MS = 10  # a pause of this length ends a burst
_EVENT_BURST_MS = 50  # the longest that a burst may last

Stamp = tuple[int, int, int] | None  # a file's inode, size and change time, or None if the file is not there


def stamp(path: Path) -> Stamp:
    """Return a value that changes whenever the file is saved."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class NewModules:
    """Finds the modules that appear in a folder, or one level down, after this object is made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known = self._modules()

    def find(self) -> set[Path]:
        return self._modules() - self._known

    def _modules(self) -> set[Path]:
        modules = set()
        for pattern in ("*.py", "*.so", "*/*.py"):
            for path in self._folder.glob(pattern):
                module_name = path.name.partition(".")[0]
                if module_name.isidentifier():  # this leaves out an editor's drafts
                    modules.add(path)
        return modules


class Saves:
    """Remembers the stamps of some files, and tells which of them have been saved since.

    Only a new stamp counts as a save. The file system's events merely end the wait for the next look.
    """

    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {path: stamp(path) for path in files}

    def add(self, files: Iterable[Path]) -> None:
        """Watch these files too. A file that is already watched keeps its old stamp."""
        self._stamps = {path: stamp(path) for path in files} | self._stamps

    def accept(self, path: Path) -> None:
        """Forget that this file was saved."""
        self._stamps[path] = stamp(path)

    def keep_only(self, files: Collection[Path]) -> None:
        """Stop watching all other files."""
        self._stamps = {path: known for path, known in self._stamps.items() if path in files}

    def saved(self) -> list[Path]:
        """Return the files that have been saved. An editor may still be writing them."""
        return [path for path, known in self._stamps.items() if stamp(path) != known]

    def wait(self, new_modules: NewModules | None, on_tick: Callable[[], None]) -> list[Path]:
        """Wait for a save, or for one of the `new_modules` to appear. Return those files once the editor is done.

        `on_tick` is called several times a second meanwhile.
        """
        woken = threading.Event()
        stop = threading.Event()
        folders = {path.parent for path in self._stamps}
        # watchfiles runs in a thread, because on the main thread it turns every signal into Ctrl-C.
        listener = threading.Thread(target=_listen, args=(folders, woken, stop))
        try:
            listener.start()
            while True:
                changed = self.saved()
                if new_modules:
                    changed += new_modules.find()
                if changed:
                    break
                on_tick()
                woken.wait(POLL_SECONDS)
                woken.clear()
            stop.set()
            return list(dict.fromkeys([*self.settled(), *changed]))
        finally:
            stop.set()
            if listener.is_alive():
                listener.join()

    def settled(self) -> list[Path]:
        """Wait until no file is being written any more, and return the files that have been saved."""
        while True:
            since_now = Saves(self._stamps.keys())
            one_is_missing = any(since_now._stamps[path] is None for path in self.saved())
            time.sleep(ABSENT_SECONDS if one_is_missing else QUIET_SECONDS)
            if not since_now.saved():
                return self.saved()


def _listen(folders: Iterable[Path], woken: threading.Event, stop: threading.Event) -> None:
    """Set `woken` at each event in these folders, until `stop` is set."""
    present = [folder for folder in folders if os.path.isdir(folder)]  # noqa: PTH112 (Path.is_dir may raise)
    if not present:
        return
    events = watchfiles.watch(
        *present, watch_filter=None, recursive=False, step=_EVENT_PAUSE_MS, debounce=_EVENT_BURST_MS, stop_event=stop
    )
    for _ in events:
        woken.set()
