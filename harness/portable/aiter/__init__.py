"""AMD's aiter without ROCm: a checkout's own Python over compiled operators of ours, or else a stand-in."""

import sys
from pathlib import Path

from harness.config.aiter import find_checkout
from harness.config.aiter_host_code import ASM_GEMM
from harness.portable import aiter_files
from harness.portable.aiter.importer import Importer
from harness.portable.aiter.state import host
from harness.portable.aiter_files import setup
from harness.portable.observe import Backend

_CK_GEMM = "csrc/ck_gemm_a4w4_blockscale"
# The C++ and its generators, behind the calls for which we have a stand-in or host code of our own.
_COMPILED_SOURCES = {
    "aiter.gemm_a4w4_asm": [ASM_GEMM, "hsa/codegen.py", "csrc/pybind/gemm_a4w4_asm_pybind.cu"],
    "aiter.gemm_a4w4_blockscale": [_CK_GEMM, "csrc/pybind/gemm_a4w4_blockscale_pybind.cu"],
    "aiter.gemm_a4w4_blockscale_tune": [_CK_GEMM, "csrc/pybind/gemm_a4w4_blockscale_tune_pybind.cu"],
    "aiter.dynamic_per_group_scaled_quant_fp4": ["csrc/kernels/quant_kernels.cu", "csrc/pybind/quant_pybind.cu"],
}


def install(backend: Backend, folder: Path, source: Path | None = None) -> None:
    """Answer `import aiter`, whatever else is installed under that name.

    `folder` is this worker's alone. `source` is a checkout that takes the place of the one that is set up.
    """
    host.backend = backend
    host.exported.clear()
    aiter_files.install(folder, find_checkout(source))
    for name in list(sys.modules):
        if name.partition(".")[0] == "aiter":
            del sys.modules[name]
    sys.meta_path.insert(0, Importer())


def replaced_files(calls: list[str]) -> list[str]:
    """Return the files and folders of the checkout in whose place our own code has run, relative to its root."""
    if not setup.checkout or not host.exported:
        return []
    replaced = ["aiter/jit"]
    for module in host.exported:
        path = module.replace(".", "/")
        replaced += [f"{path}.py", f"{path}/__init__.py"]
    for call in _COMPILED_SOURCES.keys() & set(calls):
        replaced += [*_COMPILED_SOURCES[call], "csrc/include"]
    return replaced
