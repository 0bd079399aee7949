"""On ROCm, give a worker its own copy of the real aiter's config folders, so that variants cannot tune each other.

aiter has no setting for these folders. Two of its modules hold their paths, and are redirected as they are imported.
"""

import fcntl
import functools
import importlib.abc
import importlib.machinery
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.paths import cache_root
from harness.portable.aiter_locks import outlive_killed_workers
from harness.portable.observe import warn


def isolate(config_folder: Path) -> None:
    """Call before aiter is imported. Nothing is copied until it is."""
    redirections = {
        "aiter.ops.triton.utils.core": functools.partial(_own_triton_configs, config_folder / "triton"),
        "aiter.jit.core": functools.partial(_own_tuning_tables, config_folder),
    }
    # aiter imports this one file under both names.
    locks = dict.fromkeys(("file_baton", "aiter.jit.utils.file_baton"), outlive_killed_workers)
    sys.meta_path.insert(0, _AfterImport({**redirections, **locks}))
    if imported := sorted(redirections.keys() & sys.modules.keys()):
        warn(
            f"{imported[0]} was imported before the worker started, so aiter's configs are shared between variants",
            "portability",
        )


def _own_triton_configs(copy: Path, module: Any) -> None:
    """Submissions write JSON files here. Every other module of aiter takes the path from this one."""
    shutil.copytree(module.AITER_TRITON_CONFIGS_PATH, copy, dirs_exist_ok=True)
    module.AITER_TRITON_CONFIGS_PATH = str(copy)


def _own_tuning_tables(folder: Path, module: Any) -> None:
    """Submissions append to the tuned CSVs, and newer builds of aiter rewrite them when a shape stands twice."""
    shipped, copy = Path(module.__file__).resolve().parents[1] / "configs", folder / "tuned"
    shutil.copytree(shipped, copy, dirs_exist_ok=True)

    def redirect(paths: str) -> str:
        return os.pathsep.join(
            str(copy / real.relative_to(shipped)) if (real := Path(path).resolve()).is_relative_to(shipped) else path
            for path in paths.split(os.pathsep)
        )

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
        """aiter merges into one fixed folder under /tmp, and reads the file later. Take it before another worker's."""
        paths = redirect(paths)
        cache_root().mkdir(parents=True, exist_ok=True)
        with (cache_root() / "aiter-merge.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            merged = stock_merge(config, paths, *args, **kwargs)
            if merged == paths:
                return merged
            (folder / "merged").mkdir(exist_ok=True)
            return str(shutil.copy(merged, folder / "merged"))

    module.AITER_CONFIG.update_config_files = merge


class _AfterImport(importlib.abc.MetaPathFinder):
    """Calls a function on a module after its body has run, and before its importer sees it."""

    def __init__(self, actions: dict[str, Callable[[ModuleType], None]]) -> None:
        self._actions = actions

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self._actions or not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return None
        action = self._actions[name]

        class Loader(importlib.machinery.SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                action(module)

        spec.loader = Loader(name, str(spec.origin))
        return spec
