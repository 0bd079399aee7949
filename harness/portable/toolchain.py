"""Find clang and its linker. $CXX is not read, as submissions set it for the leaderboard's machine."""

import importlib.util
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.portable.observe import Unsupported

OLDEST_FOR_GFX950 = 20


class Failed(Exception):
    """A compiler refused its input. The message is what it printed."""


@dataclass(frozen=True)
class Compiler:
    """A clang that knows gfx950, and the linker that goes with it."""

    command: tuple[str, ...]
    linker: tuple[str, ...]
    version: str  # such as "clang 20.1.2"

    def run(self, *arguments: str | Path, text: str = "") -> str:
        """Run the compiler with `text` as its standard input, and return its output."""
        return run([*self.command, *arguments], text)

    def link(self, *arguments: str | Path) -> None:
        """Link a shared library or a code object."""
        run([*self.linker, "-shared", *arguments])


def run(command: Sequence[str | Path], text: str = "", **variables: str) -> str:
    """Run a program and return its output. Messages get parsed, so they must be in English."""
    environment = {**os.environ, **variables, "LC_ALL": "C"}
    done = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", errors="replace", env=environment, check=False
    )
    if done.returncode:
        raise Failed(done.stderr.strip() or f"{Path(command[0]).name} ended with status {done.returncode}")
    return done.stdout


@cache
def clang() -> Compiler:
    """Return the compiler for HIP. $HARNESS_CLANG names the one to use, and "none" means the ziglang package's."""
    chosen = os.environ.get("HARNESS_CLANG", "")
    if chosen.lower() not in ("", "none"):
        if compiler := _probe((chosen,)):
            return compiler
        raise Unsupported(f"HIP with HARNESS_CLANG={chosen}, which is not clang {OLDEST_FOR_GFX950} or newer")
    for command in _candidates(only_packaged=bool(chosen)):
        if compiler := _probe(command):
            return compiler
    raise Unsupported(f"HIP without clang {OLDEST_FOR_GFX950} or newer; `pip install 'ziglang==0.15.*'` brings one")


def packaged() -> Path | None:
    """Return the program of the ziglang package, which holds clang and lld, or None if that is not installed."""
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).with_name("zig")


@cache
def in_zig(zig: Path) -> Compiler:
    """Return the clang in another copy of ziglang's program than the installed one."""
    compiler = _probe(_zig_command(zig))
    if compiler is None:
        raise Unsupported(f"HIP with {zig}, which does not run. If it is damaged, `harness setup` repairs it")
    return compiler


def _zig_command(zig: Path) -> tuple[str, ...]:
    return str(zig), "clang", f"--target={platform.machine()}-linux-gnu", f"-isystem{zig.parent}/lib/include"


def _probe(command: tuple[str, ...]) -> Compiler | None:
    """Return the compiler that a command runs, or None if it is not a clang that knows gfx950."""
    try:
        printed = run([*command, "--version"])
    except (OSError, Failed):
        return None
    found = re.search(r"clang version (?P<version>(?P<major>\d+)[\d.]*)", printed)
    if not found or int(found["major"]) < OLDEST_FOR_GFX950:
        return None
    return Compiler(command, _linker_for(command), f"clang {found['version']}")


def _linker_for(command: tuple[str, ...]) -> tuple[str, ...]:
    if zig := packaged():
        return str(zig), "ld.lld"
    return (run([*command, "-print-prog-name=ld.lld"]).removesuffix("\n"),)


def _candidates(*, only_packaged: bool) -> Iterator[tuple[str, ...]]:
    """Yield the commands to try: ROCm's clang, then ziglang's, whose version the project pins, then the system's."""
    if not only_packaged:
        if hipcc := shutil.which("hipcc"):  # a script around the clang beside it
            yield (str(Path(hipcc).resolve().parents[1] / "llvm/bin/clang"),)
        yield ("/opt/rocm/llvm/bin/clang",)
    if zig := packaged():
        yield _zig_command(zig)
    if not only_packaged:
        yield ("clang",)
        for major in range(OLDEST_FOR_GFX950, OLDEST_FOR_GFX950 + 10):
            yield (f"clang-{major}",)
