"""Compile the emulator. `make setup` does it ahead of time; otherwise the first launch does."""

import functools
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.gfx950 import Emulator, library
from harness.portable import build_cache, toolchain
from harness.portable.observe import compiling

_INSTALLED = Path(sys.prefix, "share", "mxfp4-harness")


@functools.cache
def emulator() -> Emulator:
    """Return the emulator, and compile it first if this version is neither installed nor in the cache."""
    installed = _INSTALLED / _library_entry().name
    if installed.exists():
        return Emulator(installed)
    return Emulator(_build())


def _sources(pattern: str) -> list[Path]:
    return sorted(library.SOURCES.glob(pattern))


def _entry(suffix: str, sources: list[Path]) -> Path:
    """Return the path in the cache for a product of these sources, all headers and the compiler's flags."""
    texts = [file.read_bytes() for file in (*_sources("*.h"), *sources)]
    return build_cache.entry("emulator", suffix, library.compiler_flags(), texts)


def _library_entry() -> Path:
    return _entry(".so", _sources("*.cpp"))


def _build() -> Path:
    def compile_one(source: Path) -> Path:
        flags = (*library.compiler_flags(), "-c", str(source))
        return build_cache.ensure(_entry(".o", [source]), lambda output: toolchain.clang().run(*flags, "-o", output))

    def compile_and_link(output: Path) -> None:
        with compiling("the gfx950 emulator"), ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_one, _sources("*.cpp")))
            toolchain.clang().link(*objects, "-o", output)

    return build_cache.ensure(_library_entry(), compile_and_link)


def build_ahead() -> None:
    """Install the emulator with this Python's packages, so that an empty cache does not cost a build."""
    if (_INSTALLED / _library_entry().name).exists():
        return
    print("Compiling the gfx950 emulator", file=sys.stderr, flush=True)
    built = _build()
    shutil.rmtree(_INSTALLED, ignore_errors=True)
    _INSTALLED.mkdir(parents=True)
    partial = _INSTALLED / "partial"
    shutil.copy(built, partial)
    partial.replace(_INSTALLED / built.name)
