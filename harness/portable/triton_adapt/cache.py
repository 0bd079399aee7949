"""Triton's cache of compiled kernels, in which a damaged file counts as absent and is built again."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import FileCacheManager

from harness.portable.cache_fault import writing_cache


def key_by_file_times() -> None:
    """Tell one Triton from another by its files' sizes and times. Triton hashes them, 400 MB, in every process."""
    triton.runtime.cache.triton_key = _installed_key
    triton.runtime.autotuner.triton_key = _installed_key


@functools.cache
def _installed_key() -> str:
    return f"{triton.__version__}-{stamp(Path(triton.__file__).parent)}"


def stamp(folder: Path) -> str:
    """Return a hash that changes when any file of code in the folder does."""
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".py", ".so"))
    stamps = []
    for file in files:
        status = file.stat()
        stamps.append((str(file), status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


class CheckedCache(FileCacheManager):
    """A cache that keeps a receipt beside each file: an empty file that is named by the digest of the content.

    The receipt is made first and never removed, so workers that build one kernel at once do not disturb each other.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        with writing_cache():
            super().__init__(*args, **options)

    def has_file(self, filename: str) -> bool:
        if self.lock_path is None:  # the user's own files, under TRITON_KERNEL_OVERRIDE
            return super().has_file(filename)
        try:
            return self._receipt(filename, Path(self.cache_dir, filename).read_bytes()).exists()
        except OSError:
            return False

    def get_group(self, filename: str) -> dict[str, str] | None:
        """Return the paths of a kernel's files, or None if any is missing. Triton itself would pass over that one."""
        index = self.get_file(f"__grp__{filename}")
        if not index:
            return None
        names = json.loads(Path(index).read_bytes())["child_paths"]
        if not all(self.has_file(name) for name in names):
            return None
        return {name: str(Path(self.cache_dir, name)) for name in names}

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        content = data if isinstance(data, bytes) else str(data).encode()
        with writing_cache():
            self._receipt(filename, content).touch()
            return super().put(content, filename)

    def _receipt(self, filename: str, content: bytes) -> Path:
        digest = hashlib.sha256(filename.encode() + content).hexdigest()
        return Path(self.cache_dir, f".{digest}")
