"""The versions of aiter's C++ that our compiled operators follow, and what happens if a checkout has another."""

import hashlib
from functools import cache
from pathlib import Path

from harness.portable.aiter_files import setup
from harness.portable.observe import Unsupported, warn

# For each compiled module: its source, and the start of its SHA-256 at the commits f3be04a12a and e4048607a5.
_HOST_CODE = {
    "module_gemm_a4w4_asm": ("csrc/py_itfs_cu/asm_gemm_a4w4.cu", ("15eae1767ff30574", "8267dc0a5ec08c41")),
    "module_gemm_common": ("csrc/py_itfs_cu/gemm_common.cu", ("637996efcd26fe54", "f11470e4d56c2e40")),
    "module_gemm_a4w4_blockscale": (
        "csrc/ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale.cu",
        ("35ec3ed098d9fcdc", "b3ee62270b4fc325"),
    ),
    "module_gemm_a4w4_blockscale_tune": (
        "csrc/ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale_tune.cu",
        ("6393d2c963e37e83",),
    ),
}
# Our stand-in takes the place of this kernel itself, whose rounding has changed since the leaderboard's commit.
_KERNELS = {"module_quant": ("csrc/kernels/quant_kernels.cu", ("b64da688d3f9f50f",))}


def check(md_name: str) -> None:
    """Warn if the checkout has other host code for this module than ours follows. Refuse another kernel."""
    if md_name in _KERNELS and _differs(*_KERNELS[md_name]):
        raise Unsupported(f"this commit's {_KERNELS[md_name][0]}, which needs ROCm to build")
    if md_name in _HOST_CODE and _differs(*_HOST_CODE[md_name]):
        source = _HOST_CODE[md_name][0]
        text = f"our host code ran in place of aiter's {source}, and follows another version of that file"
        warn(text, "other-host-code")


def _differs(source: str, known: tuple[str, ...]) -> bool:
    return setup.checkout is not None and not _digest(setup.checkout.sources / source).startswith(known)


@cache
def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
