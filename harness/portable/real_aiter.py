"""On ROCm, keep workers that use the real aiter from disturbing each other.

Each worker gets its own copy of aiter's config folders, so that variants cannot tune each other. aiter has no setting
for these folders. A few of its modules hold their paths, and are redirected as they are imported. If a build of
aiter keeps the paths elsewhere, each result says so.

aiter also guards a build with a lock file, which a killed process leaves behind and the next one waits on for ever.
A worker signs each such file that it makes, and holds an `flock` on it, which ends with the process. So a signed file
that nobody holds is known to be left over. A file of any other process is waited for, as aiter would. Newer builds of
aiter write their process id and host into the file, and break a lock without them, so the signature comes after those.
"""

import fcntl
import functools
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import HarnessError
from harness.paths import cache_root
from harness.portable.observe import warn

_SIGNATURE = b"held by a worker of mxfp4-harness\n"
_TRITON_CONFIG_MODULES = ("core", "config_utils")  # the older name, and the newer
_TRITON_CONFIGS_PATH = re.compile(r"^AITER_TRITON_CONFIGS_PATH\b[^=\n]*=", re.MULTILINE)


def isolate(config_folder: Path) -> None:
    """Arrange for aiter to use copies of its configs in this folder. Nothing is copied until aiter is imported."""
    copy_triton_configs = functools.partial(_copy_triton_configs, config_folder / "triton")
    redirections: dict[str, Callable[[ModuleType], None]] = {
        **{f"aiter.ops.triton.utils.{name}": copy_triton_configs for name in _TRITON_CONFIG_MODULES},
        "aiter.jit.core": functools.partial(_copy_tuning_tables, config_folder),
    }
    # aiter imports this one file under both names.
    locks = {"file_baton": _adapt_build_lock, "aiter.jit.utils.file_baton": _adapt_build_lock}
    sys.meta_path.insert(0, _AfterImport({**redirections, **locks}))
    already_imported = sorted(redirections.keys() & sys.modules.keys())
    if already_imported:
        warn(
            f"{already_imported[0]} was imported before the worker started, so aiter's configs are shared between "
            "variants",
            "portability",
        )


def use_checkout(package: Path) -> None:
    """Make `import aiter` find this folder, whichever aiter is installed."""
    installed = importlib.util.find_spec("aiter")
    sys.meta_path.insert(0, _FromCheckout(package))
    if installed and installed.origin and Path(installed.origin).parent.resolve() == package.resolve():
        return
    if "aiter" in sys.modules:
        raise HarnessError(f"{package} cannot be used, because another aiter was imported when Python started.")
    if not os.access(package / "jit", os.W_OK):  # aiter would then share ~/.aiter with the installed one
        raise HarnessError(f"{package} cannot be used, because aiter builds in its folder jit, which is not writable.")
    sys.path.insert(0, str(package.parent))
    for name in ("AITER_JIT_DIR", "AITER_META_DIR"):  # these lead to the installed aiter's builds and C++
        os.environ.pop(name, None)


class _FromCheckout(MetaPathFinder):
    """Finds the package `aiter` in one folder, even if another is later put first on the import path."""

    def __init__(self, package: Path) -> None:
        self._root = str(package.parent)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._root]) if name == "aiter" else None


class _AfterImport(MetaPathFinder):
    """Calls a function on a module after its body has run, and before its importer sees it.

    A post-import hook of wrapt runs only once, so a variant that reloads the module would get the shared folders back.
    """

    def __init__(self, actions: dict[str, Callable[[ModuleType], None]]) -> None:
        self._actions = actions

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in ("aiter.jit", "aiter.ops.triton") and path:
            _warn_of_unknown_layout(name, Path(next(iter(path))))
        if name not in self._actions:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        action = self._actions[name]

        class Loader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                action(module)

        spec.loader = Loader(name, str(spec.origin))
        return spec


# Config folders


def _warn_of_unknown_layout(package: str, parent: Path) -> None:
    """Warn if a package that is being imported lacks the module in which we redirect its configs."""
    if package == "aiter.jit":
        configs = "tuning tables"
        is_known = (parent / "jit/core.py").is_file()
    else:
        configs = "Triton configs"
        files = [parent / f"triton/utils/{name}.py" for name in _TRITON_CONFIG_MODULES]
        is_known = any(_TRITON_CONFIGS_PATH.search(file.read_text("utf-8")) for file in files if file.is_file())
    if not is_known:
        warn(
            f"this build of aiter finds its {configs} in an unknown way, so they are shared between variants, "
            "and what a variant writes there stays in the installed aiter",
            "portability",
        )


def _copy_triton_configs(copy: Path, module: Any) -> None:
    """Copy the folder in which submissions write JSON files, and move each of this module's paths into the copy."""
    path = getattr(module, "AITER_TRITON_CONFIGS_PATH", None)
    if path is None or Path(path) == copy:  # another module holds it
        return
    shipped = Path(path).resolve()
    shutil.copytree(shipped, copy, dirs_exist_ok=True)
    for name, value in list(vars(module).items()):
        if isinstance(value, str | Path) and str(value).startswith(str(path)):
            setattr(module, name, type(value)(_redirect(str(value), shipped, copy)))


def _copy_tuning_tables(folder: Path, module: Any) -> None:
    """Copy the tuned CSV files. Submissions append to them, and newer builds of aiter rewrite a repeated shape."""
    shipped = Path(module.__file__).resolve().parents[1] / "configs"
    copy = folder / "tuned"
    shutil.copytree(shipped, copy, dirs_exist_ok=True)
    redirect = functools.partial(_redirect, shipped=shipped, copy=copy)

    for name, value in list(vars(module).items()):
        if name.startswith("AITER_CONFIG_") and isinstance(value, str):
            setattr(module, name, redirect(value))
    if not hasattr(getattr(module, "AITER_CONFIG", None), "update_config_files"):
        warn(
            "this build of aiter merges its tuning tables in an unknown way, so variants may share the merged table",
            "portability",
        )
        return
    stock_merge = module.AITER_CONFIG.update_config_files

    def merge(config: Any, paths: str, *args: Any, **kwargs: Any) -> str:
        """aiter merges into one fixed file under /tmp. Copy that file before another worker's merge replaces it."""
        paths = redirect(paths)
        cache_root().mkdir(parents=True, exist_ok=True)
        # From Python 3.12 on, filelock would leave an audit hook in this worker, which goes on to time calls.
        with (cache_root() / "aiter-merge.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            merged = stock_merge(config, paths, *args, **kwargs)
            if merged == paths:
                return merged
            (folder / "merged").mkdir(exist_ok=True)
            return str(shutil.copy(merged, folder / "merged"))

    module.AITER_CONFIG.update_config_files = merge


def _redirect(paths: str, shipped: Path, copy: Path) -> str:
    """Return a colon-separated list of paths, with each path under `shipped` moved to `copy`."""
    redirected = []
    for path in paths.split(os.pathsep):
        real = Path(path).resolve()
        if real.is_relative_to(shipped):
            redirected.append(str(copy / real.relative_to(shipped)))
        else:
            redirected.append(path)
    return os.pathsep.join(redirected)


# Build locks


def _adapt_build_lock(module: Any) -> None:
    """Make the `FileBaton` of this module of aiter's take over the lock file of a killed worker."""
    stock_acquire = module.FileBaton.try_acquire
    stock_release = module.FileBaton.release

    def try_acquire(baton: Any) -> bool:
        path = Path(baton.lock_file_path)
        while not stock_acquire(baton):
            if not _remove_if_left_over(path):
                return False
        baton.held = path.open("ab", buffering=0)
        fcntl.flock(baton.held, fcntl.LOCK_EX)
        baton.held.write(_SIGNATURE)
        return True

    def release(baton: Any) -> None:
        with baton.held:
            baton.held.truncate(0)  # tells waiting workers that the build has finished
            stock_release(baton)

    module.FileBaton.try_acquire = try_acquire
    module.FileBaton.release = release


def _remove_if_left_over(path: Path) -> bool:
    """Wait for the worker that holds a lock file. If that worker was killed, remove the file and return True."""
    try:
        with path.open("r+b") as file:  # NFS gives an exclusive lock only on a file that is open for writing
            if not file.read().endswith(_SIGNATURE):
                return False
            fcntl.flock(file, fcntl.LOCK_EX)
            status = os.fstat(file.fileno())
            if status.st_size == 0:
                return False
            if status.st_nlink > 0:  # otherwise another waiting worker has removed it
                path.unlink()
            return True
    except (FileNotFoundError, PermissionError):
        return False
