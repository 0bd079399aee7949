"""AMD's aiter without ROCm: its own Python and binaries where this machine has them, and a stand-in for the rest."""

import sys
from pathlib import Path

from harness.config.aiter import BINARIES_IN_CHECKOUT, find_checkout
from harness.portable.aiter import files
from harness.portable.aiter.files import local_path
from harness.portable.aiter.importer import Importer
from harness.portable.aiter.state import host
from harness.portable.observe import Backend

__all__ = ["install", "local_path", "replaced_files"]

# The C++ behind the calls for which we have a stand-in, or host code of our own.
_COMPILED_SOURCES = {
    "aiter.gemm_a4w4_asm": "csrc/py_itfs_cu/asm_gemm_a4w4.cu",
    "aiter.gemm_a4w4_blockscale": "csrc/ck_gemm_a4w4_blockscale",
    "aiter.gemm_a4w4_blockscale_tune": "csrc/ck_gemm_a4w4_blockscale",
    "aiter.dynamic_per_group_scaled_quant_fp4": "csrc/kernels/quant_kernels.cu",
}


def install(backend: Backend, folder: Path, source: Path | None = None) -> None:
    """Answer `import aiter`, whatever else is installed under that name.

    `folder` is this worker's alone. `source` is a checkout that takes the place of the one that is set up.
    """
    host.backend, host.folder, host.checkout = backend, folder.resolve(), find_checkout(source)
    host.exported.clear()
    files.install()
    for name in [name for name in sys.modules if name.partition(".")[0] == "aiter"]:
        del sys.modules[name]
    sys.meta_path.insert(0, Importer())


def replaced_files(calls: list[str]) -> list[str]:
    """The files and folders of the checkout in whose place our own code has run, from the checkout's root."""
    if not host.checkout or not host.exported:
        return []
    replaced = ["aiter/jit"]
    for module in host.exported:
        replaced += [f"{module.replace('.', '/')}{ending}" for ending in (".py", "/__init__.py")]
    for call in _COMPILED_SOURCES.keys() & set(calls):
        replaced += [_COMPILED_SOURCES[call], "csrc/include"]
    if "aiter.gemm_a4w4_asm" in calls:
        folder = host.checkout.root / BINARIES_IN_CHECKOUT
        # The table of kernels is compiled into aiter. The binaries are those that are set up if the checkout lacks one.
        unused = folder.glob("*.csv") if host.binaries == folder else [folder]
        replaced += [str(path.relative_to(host.checkout.root)) for path in unused]
    return replaced
