"""Find the parts of AMD's aiter that this machine has without ROCm: a checkout, the ASM GEMM's binaries, and CK."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness import git
from harness.errors import HarnessError
from harness.model.records import Environment
from harness.paths import cache_root

LEADERBOARD_COMMIT = "f3be04a12a0cfd6b5e2c7a94edc774f1bc24460d"
BINARIES_IN_CHECKOUT = Path("hsa/gfx950/f4gemm")
CK_IN_CHECKOUT = Path("3rdparty/composable_kernel")
CK_GEMM_IN_CHECKOUT = Path("csrc/ck_gemm_a4w4_blockscale")
CK_CONFIG_IN_CHECKOUT = Path("3rdparty/ck_helper")
# CK's waits count on its loads being issued as written. This version holds clang 21, which keeps their order.
# clang 20 and clang 22 reorder them, and the emulator finds the races that follow.
CK_ZIGLANG_VERSION = "0.16.0"
RUN_SETUP = "run `harness setup`"
ASM_NOT_SET_UP = f"AMD's assembly GEMM is not set up, so a stand-in ran instead: {RUN_SETUP}"
CK_NOT_SET_UP = f"AMD's CK is not set up, so a stand-in ran instead: {RUN_SETUP}"
BORROWED_CK_LIBRARY = (
    f"the checkout's {CK_IN_CHECKOUT} is empty, so its CK GEMM is built with the CK library from `harness setup`. "
    "To use the checkout's own CK, run `git submodule update --init` there"
)
SETUP_RECORD = ".harness-setup.json"  # in each folder of `harness setup`, which writes it last
_SHORT_COMMIT_LENGTH = 10
_SHORT_DIGEST_LENGTH = 8
# Beside the package, these decide what runs on a gfx950.
_IDENTIFYING_SOURCES = ("csrc", "hsa/gfx950", CK_CONFIG_IN_CHECKOUT, CK_IN_CHECKOUT / "include")
_SOURCE_FOLDERS = ("aiter", "aiter_meta", "csrc", "hsa", "3rdparty")
_DATA_SUFFIXES = (".csv", ".json", ".xml", ".md", ".log", ".yaml", ".yml")


@dataclass(frozen=True)
class Checkout:
    """A copy of aiter's sources."""

    package: Path  # the folder `aiter`

    @property
    def root(self) -> Path:
        return self.package.parent

    @property
    def sources(self) -> Path:
        """The folder that has `csrc` and `hsa`. A wheel of aiter keeps them apart from the package."""
        in_wheel = self.root / "aiter_meta"
        return in_wheel if in_wheel.is_dir() else self.root

    @property
    def version(self) -> str:
        """Its commit, and a digest of its files unless they are known to be that commit's."""
        if self.root.parent == home():  # `harness setup` names each checkout's folder after its commit.
            return self.version_at(self.root.name, self._changed_since_setup())
        if not (self.root / ".git").exists():
            return self.version_at(None, modified=True)
        return self.version_at(git.resolve("HEAD", self.root), differs_from_commit(self.root))

    def version_at(self, commit: str | None, modified: bool) -> str:
        """Return its version, given the commit that it was taken from."""
        if commit is None:
            return f"files-{self._digest()}"
        short = commit[:_SHORT_COMMIT_LENGTH]
        return f"{short}+{self._digest()}" if modified else short

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for name, file in sorted(self._files().items()):
            digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(Path(file).read_bytes()).digest())
        return digest.hexdigest()[:_SHORT_DIGEST_LENGTH]

    def _changed_since_setup(self) -> bool:
        record = self.root / SETUP_RECORD
        if not record.is_file():
            return False
        written = record.stat().st_mtime_ns
        return any(file.stat().st_mtime_ns > written for file in self._files().values())

    def _files(self) -> dict[str, os.DirEntry[str]]:
        """Return the files that decide what runs, by their paths in aiter's repository."""
        files = dict(_walk(self.package, "aiter"))
        for name in _IDENTIFYING_SOURCES:
            if (self.sources / name).is_dir():
                files.update(_walk(self.sources / name, str(name)))
        return files


def differs_from_commit(root: Path) -> bool:
    """Return whether a clone of aiter has changes. An untracked data file outside its source folders is none.

    Any other untracked file counts, because aiter puts its root on the import path.
    """
    if git.ask(root, "status", "--porcelain", "--untracked-files=no", "--", *git.WITHOUT_OUTPUTS):
        return True
    untracked = git.ask(root, "ls-files", "-z", "--others", "--exclude-standard", "--", *git.WITHOUT_OUTPUTS) or ""
    files = [Path(name) for name in untracked.split("\0") if name]
    return any(file.parts[0] in _SOURCE_FOLDERS or file.suffix not in _DATA_SUFFIXES for file in files)


def _walk(folder: Path, name: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in source_entries(folder):
        if entry.is_file():
            yield f"{name}/{entry.name}", entry
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(folder / entry.name, f"{name}/{entry.name}")


def source_entries(folder: Path) -> list[os.DirEntry[str]]:
    """Return what a folder of a checkout holds, without what Python or a build of aiter has left there."""
    built = ("__pycache__", "build", "flydsl_cache") if folder.name == "jit" else ("__pycache__",)
    return [entry for entry in os.scandir(folder) if entry.name not in built and not entry.name.endswith(".so")]


@dataclass(frozen=True)
class CkSources:
    """What aiter's Composable Kernel GEMM is built from."""

    library: Path  # Composable Kernel itself
    aiter_root: Path  # a folder that has aiter's instances and its settings for CK, where a checkout has them
    is_from_wheel: bool  # whether the library is the version that `harness setup` installs


def home() -> Path:
    """Return the folder in which `harness setup` puts aiter's parts."""
    chosen = os.environ.get("HARNESS_AITER")
    return Path(chosen).resolve() if chosen else cache_root() / "aiter"


def is_checkout_declined() -> bool:
    """Return whether the user has told `harness setup` not to fetch aiter's sources."""
    return os.environ.get("HARNESS_AITER_FROM", "").strip().lower() == "none"


def how_to_get_checkout() -> str:
    """Return what the user must do to get aiter's sources."""
    if is_checkout_declined():
        return f"HARNESS_AITER_FROM is none: unset it or set it to a clone of aiter, and {RUN_SETUP}"
    return RUN_SETUP


def package_in(folder: Path) -> Path | None:
    """Return the `aiter` package, given the repository's root or the package itself, or None if it is neither."""
    for package in (folder / "aiter", folder):
        if (package / "ops/triton").is_dir():
            return package
    return None


def find_checkout(aiter_source: str | Path | None) -> Checkout | None:
    """Return the checkout that `aiter_source` names. Without that setting, return the leaderboard's if it is set up."""
    if aiter_source is None:
        package = package_in(home() / LEADERBOARD_COMMIT)
        return Checkout(package) if package else None
    package = package_in(Path(aiter_source).resolve())
    if not package:
        raise HarnessError(
            f"aiter_source: {aiter_source} holds no aiter/ops/triton. Name a checkout of github.com/ROCm/aiter."
        )
    return Checkout(package)


def checkout_for_rocm(aiter_source: str | Path) -> Checkout:
    """Return the checkout that `aiter_source` names. Raise HarnessError if it cannot replace the installed aiter."""
    checkout = find_checkout(aiter_source)
    assert checkout
    if checkout.package.name != "aiter" or not (checkout.package / "__init__.py").is_file():
        raise HarnessError(
            f"aiter_source: {checkout.root} has no aiter/__init__.py, so it cannot run on ROCm. "
            "Name a whole checkout, or remove the setting to use the installed aiter."
        )
    return checkout


def find_binaries(checkout: Checkout | None) -> Path | None:
    """Return the checkout's own folder of ASM binaries. Without a checkout, find the leaderboard's, undamaged."""
    if checkout:
        own = checkout.sources / BINARIES_IN_CHECKOUT
        return own if own.is_dir() else None
    from_make_setup = Path(sys.prefix) / "share" / "aiter"
    folders = (home() / "f4gemm", home() / LEADERBOARD_COMMIT / BINARIES_IN_CHECKOUT, from_make_setup / "f4gemm")
    return next((folder for folder in folders if holds_leaderboard_binaries(folder)), None)


def wheel_ck() -> CkSources:
    """Return where `harness setup` puts the parts of CK that it takes from aiter's wheel."""
    return CkSources(home() / "ck", home() / "ck" / "aiter", is_from_wheel=True)


def find_ck(checkout: Checkout | None) -> CkSources | None:
    """Return the sources of aiter's CK GEMM, or None if they are not here. A checkout's own parts come first."""
    wheel = wheel_ck()
    aiter_root = checkout.sources if checkout else wheel.aiter_root
    if not (aiter_root / CK_GEMM_IN_CHECKOUT).is_dir():
        return None
    for library in (aiter_root / CK_IN_CHECKOUT, wheel.library):
        if (library / "include/ck/ck.hpp").is_file():
            return CkSources(library, aiter_root, is_from_wheel=library == wheel.library)
    return None


def borrows_ck_library(checkout: Checkout | None, ck: CkSources) -> bool:
    """Return whether a checkout's CK GEMM is built on the library that goes with another commit, the leaderboard's."""
    return ck.is_from_wheel and checkout is not None and checkout.root != home() / LEADERBOARD_COMMIT


def ck_compiler_folder() -> Path:
    """Return where `harness setup` puts the compiler for CK. The folder's name changes with the version."""
    return home() / f"ziglang-{CK_ZIGLANG_VERSION}"


def find_ck_compiler() -> Path | None:
    """Return the program that holds the clang for CK, or None if it is not set up."""
    program = ck_compiler_folder() / "ziglang" / "zig"
    return program if program.is_file() else None


def holds_leaderboard_binaries(folder: Path) -> bool:
    """Return whether the folder has an undamaged copy of every ASM binary that the leaderboard has."""
    files = [folder / name for name in binary_hashes()]
    return all(file.is_file() and is_leaderboard_binary(file.name, file.read_bytes()) for file in files)


def is_leaderboard_binary(name: str, content: bytes) -> bool:
    """Return whether `content` is exactly the leaderboard's ASM binary of this name."""
    return hashlib.sha256(content).hexdigest() == binary_hashes()[name]


@cache
def binary_hashes() -> dict[str, str]:
    """Return the SHA-256 of each ASM binary at the leaderboard's commit, by file name."""
    listing = Path(__file__).with_name("aiter_binaries.sha256").read_text(encoding="utf-8")
    hashes = {}
    for line in listing.splitlines():
        digest, name = line.split()
        hashes[name] = digest
    return hashes


def record_versions(environment: Environment, aiter_source: str | None) -> None:
    """Record in the environment which aiter sources and binaries run there."""
    if environment.backend == "rocm":
        if aiter_source:  # Otherwise the installed aiter runs, whose version was recorded with the device.
            environment.aiter = checkout_for_rocm(aiter_source).version
        return
    checkout = find_checkout(aiter_source)
    binaries = find_binaries(checkout)
    environment.aiter = checkout.version if checkout else None
    if binaries is None:
        environment.aiter_binaries = None
    else:
        environment.aiter_binaries = environment.aiter or LEADERBOARD_COMMIT[:_SHORT_COMMIT_LENGTH]


def differences(first_source: str | None, second_source: str | None, names: Iterable[str]) -> list[str]:
    """Return the files and folders among `names` that differ between two checkouts. Names are relative to the root."""
    first = find_checkout(first_source)
    second = find_checkout(second_source)
    if not first or not second or first.root == second.root:
        return []
    return sorted(name for name in set(names) if _contents(first.root / name) != _contents(second.root / name))


def _contents(path: Path) -> dict[Path, bytes]:
    """Return the bytes of a file, or of every file in a folder, by relative path."""
    files = path.rglob("*") if path.is_dir() else [path]
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}
