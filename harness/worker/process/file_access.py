"""Which files this worker reads: by Python, by the programs that it starts, and by native code."""

import ctypes
import os
import re
import struct
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.paths import PACKAGE, cache_root

_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "AITER_JIT_DIR")
_SYSTEM = ("/dev", "/etc", "/lib", "/opt", "/proc", "/sys", "/usr")
_TOOLS_FOLDERS = {".git", ".venv", ".tox", ".conda", ".pyenv", ".local", ".cache", ".triton", ".aiter", ".nv", ".cupy"}
_IN_CLOSE_NOWRITE = 0x10
_EVENT = struct.Struct("iIII")  # an inotify event of a file: the watch, the mask, a cookie and a length of 0
_PYTHON_COMMAND = re.compile(r"(\bpython[\d.]*|\.py)(\s|$)")
_PATH_IN_COMMAND = re.compile(r"""(?<![\w.~}/])(?:-[IL])?((?:/|\.\./)[^\s'",;:|<>()]+)""")


def mapped_libraries(executable_only: bool = False) -> set[str]:
    """Return the paths of the shared libraries that this process has mapped."""
    found = set()
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        if "/" not in line or ".so" not in line:
            continue
        permissions = line.split()[1]
        if "x" in permissions or not executable_only:
            found.add(line[line.index("/") :])
    return found


def module_files(names: Iterable[str]) -> set[str]:
    """Return the files of the loaded modules with these names."""
    files = set()
    for name in names:
        module = sys.modules.get(name)
        # Neither isinstance nor getattr is used, since they would make a lazy module load itself.
        if issubclass(type(module), ModuleType):
            files.add(vars(module).get("__file__"))
    return {file for file in files if isinstance(file, str)}


def is_in_tools_folder(relative: Path) -> bool:
    """Whether a file of a user's tree belongs to git, an environment or a compiler's cache."""
    return not _TOOLS_FOLDERS.isdisjoint(relative.parts[:-1])


def library_folders() -> list[Path]:
    """Return the folders that are never the user's: the system, Python, the harness, caches and temporary files."""
    variables = filter(None, map(os.environ.get, _CACHE_VARIABLES))
    folders: list[str | Path] = [
        sys.prefix,
        sys.base_prefix,
        PACKAGE,
        cache_root(),
        tempfile.gettempdir(),
        *variables,
        *_SYSTEM,
    ]
    return [Path(folder).resolve() for folder in folders]


class PythonReads:
    """Records what Python opens for reading, and the paths in the commands that it starts. It cannot be removed."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()  # made or emptied by this worker
        self._changed: set[str] = set()  # opened for writing in any other way
        self.started_python = False  # whose reads this does not see
        sys.addaudithook(self._audit)

    def files(self) -> set[str]:
        """Return absolute paths, which need not exist. A file that the worker wrote before reading it is left out."""
        return set(self._read)

    def inputs(self) -> set[str]:
        """Return the files that the worker has only read. A log or a cache is written too, and is no input."""
        return self._read - self._written - self._changed

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if not isinstance(path, int):
                self._opened(os.fsdecode(path), flags)
        elif event == "os.rename":
            self._written.add(_absolute(os.fsdecode(arguments[1])))
        elif event == "subprocess.Popen":
            self._started(arguments[1], arguments[2])
        elif event in ("os.exec", "os.posix_spawn"):
            self._started(arguments[1], None)
        elif event == "os.system":
            self._started([arguments[0]], None)

    def _opened(self, path: str, flags: int) -> None:
        path = _absolute(path)
        access = flags & os.O_ACCMODE
        if access != os.O_RDONLY:
            self._changed.add(path)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._written.add(path)
        elif access != os.O_WRONLY and path not in self._written:
            self._read.add(path)

    def _started(self, words: Sequence[Any], folder: Any) -> None:
        """Count the files in a command as read. A word may be a path, or a shell's command line with paths in it."""
        for word in map(os.fsdecode, words):
            self.started_python |= bool(_PYTHON_COMMAND.search(word))
            for path in (word, *_PATH_IN_COMMAND.findall(word)):
                full = _absolute(os.path.join(os.fsdecode(folder or ""), path))  # noqa: PTH118 (any text is a word)
                if os.path.isfile(full) and full not in self._written:  # noqa: PTH113
                    self._read.add(full)


class AnyReads:
    """Notices when any process reads one of some files. The kernel does not say which process that was."""

    def __init__(self, files: Sequence[str]) -> None:
        self._files: dict[int, str] = {}
        self._read: set[str] = set()
        if not files:
            return
        libc = ctypes.CDLL(None, use_errno=True)
        self._events = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), files[0])
        for file in files:
            with suppress(FileNotFoundError):
                watch = _checked(libc.inotify_add_watch(self._events, os.fsencode(file), _IN_CLOSE_NOWRITE), file)
                self._files[watch] = file

    def files(self) -> set[str]:
        """Return the files that have been read so far."""
        with suppress(BlockingIOError):  # no further event waits
            while self._files:
                for watch, mask, _, _ in _EVENT.iter_unpack(os.read(self._events, 4096 * _EVENT.size)):
                    if mask & _IN_CLOSE_NOWRITE:
                        self._read.add(self._files[watch])
        return set(self._read)


def _checked(result: int, file: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"inotify cannot watch who reads this file ({os.strerror(number)})", file)
    return result


def _absolute(path: str) -> str:
    """Make a path absolute. Links and `..` are left as they are, since only the file system can resolve them."""
    return path if path.startswith("/") else f"{os.getcwd()}/{path}"  # noqa: PTH109 (this runs for every open)
