"""Where the built-in files and the user's cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def builtin_root() -> Path:
    """Return the folder with the default harness.yaml and variants/.

    In a wheel it is inside the package. In a checkout it is the repository's root.
    """
    packaged = PACKAGE / "builtin"
    return packaged if packaged.is_dir() else PACKAGE.parent


def short_path(path: Path) -> str:
    """Return the path relative to the current folder if it lies inside that folder, and absolute otherwise."""
    path = path.absolute()
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return str(path)


def cache_root() -> Path:
    """Return the folder for builds and calibrations. Everything in it can be made again."""
    chosen = os.environ.get("HARNESS_CACHE")
    if chosen:
        return Path(chosen).resolve()
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache) / "mxfp4-harness"
