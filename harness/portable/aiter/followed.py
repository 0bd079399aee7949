"""The versions of aiter's C++ that our compiled operators follow, and what happens if a checkout has another."""

from functools import cache
from pathlib import Path

from harness.config.aiter_host_code import ASM_GEMM, CK_GEMM, CK_GEMM_BY_ID, MISSING, PADDING, fingerprint, read_code
from harness.model.diagnostics import signature
from harness.portable.aiter_files import setup
from harness.portable.observe import Unsupported, warn

_QUANTISER = "csrc/kernels/quant_kernels.cu"

# The `fingerprint` of each version that we follow, beside a commit that has it. For the host code, these are all
# versions from f3be04a12a to e4048607a5.
FOLLOWED = {
    ASM_GEMM: {
        "5f750fc02fc45065",  # f3be04a12a
        "58914da86f5e3be5",  # 37a5c432e7
        "2c2e1fe3e5e76271",  # 91ce190527
        "93b6790561b75dd7",  # 06de6e9aee
        "a3673d16bbb782dc",  # d635dbf640
        "b891883cc18ab01c",  # 016ead3728
    },
    PADDING: {
        "fdae925b32d19382",  # f3be04a12a
        "06f109e452fb2b1d",  # acb21e5345
    },
    CK_GEMM: {
        "1b8620bf103ac21e",  # f3be04a12a
        "28ab72da5bc61456",  # 727253aef3
        "02756e854c51527e",  # 67029537cc
        "bf103bca0232ed2a",  # 7136b240e1
    },
    CK_GEMM_BY_ID: {
        "b514780d198be32d",  # f3be04a12a
    },
    # Our stand-in takes the place of this kernel itself, whose rounding has changed since the leaderboard's commit.
    _QUANTISER: {
        "7479597ee2a99575",  # f3be04a12a
    },
}


def check_host_code(*sources: str) -> None:
    """Take the case's pass away if the checkout has another version of one of these files than we follow.

    A GEMM names `PADDING` too. aiter caches the row that it found for a shape, so a later call pads nothing.
    """
    for source in filter(_differs, sources):
        assert setup.checkout
        warn(
            f"aiter's {source} did not run, and the harness's replacement was written for other versions of that "
            "file. Check this checkout on ROCm",
            "other-host-code",
            signature(source, _fingerprint_of(setup.checkout.sources / source)),
        )


def check_kernel(md_name: str) -> None:
    """Refuse a compiled module if our stand-in takes the place of its kernel, and the checkout has another kernel."""
    if md_name == "module_quant" and _differs(_QUANTISER):
        raise Unsupported(f"this commit's {_QUANTISER}, which needs ROCm to build")


def _differs(source: str) -> bool:
    return setup.checkout is not None and _fingerprint_of(setup.checkout.sources / source) not in FOLLOWED[source]


@cache
def _fingerprint_of(file: Path) -> str:
    code = read_code(file)
    return MISSING if code is None else fingerprint(code)
