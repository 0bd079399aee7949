"""What aiter's tuning tables decide: the kernel or the configuration with which one of its GEMMs runs a shape."""

from typing import NamedTuple

from msgspec import Struct

from harness.model.records import Case, Scalar

A4W4 = "gemm_a4w4"  # the operator that the tuned CSV steers, to an assembly kernel or to CK
TUNED_TABLE = "aiter/configs/a4w4_blockscale_tuned_gemm.csv"
TABLE_VARIABLE = "AITER_CONFIG_GEMM_A4W4"

# A row's `kernelName` and `splitK`, or one bucket of a Triton operator's JSON file.
Setting = dict[str, Scalar | None]


class TritonOperator(NamedTuple):
    """One of aiter's Triton GEMMs."""

    module: str  # under aiter.ops.triton.gemm.basic
    family: str  # in the names of its JSON files
    shuffled: bool  # whether it takes B shuffled


TRITON_OPERATORS = {
    "gemm_a16wfp4": TritonOperator("gemm_a16wfp4", "GEMM-A16WFP4", shuffled=False),
    "gemm_a16wfp4_preshuffle": TritonOperator("gemm_a16wfp4", "GEMM-A16WFP4_PRESHUFFLED", shuffled=True),
    "gemm_afp4wfp4": TritonOperator("gemm_afp4wfp4", "GEMM-AFP4WFP4", shuffled=False),
    "gemm_afp4wfp4_preshuffle": TritonOperator("gemm_afp4wfp4", "GEMM-AFP4WFP4_PRESHUFFLED", shuffled=True),
}
TRITON_PACKAGE = "aiter.ops.triton.gemm.basic"
CONFIG_LOADER = "_get_config"  # aiter's private name, in each of those modules, for the function that reads their files


class GemmShape(NamedTuple):
    m: int
    n: int
    k: int

    @classmethod
    def of(cls, case: Case) -> "GemmShape":
        return cls(*(int(str(case[name])) for name in cls._fields))

    @property
    def label(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Gemm(Struct, frozen=True):
    """One call of one of aiter's GEMMs."""

    operator: str
    shape: GemmShape
    setting: Setting


class ConfigFile(Struct, kw_only=True):
    """The JSON file of one Triton operator for one n and k, as a checkout's loader sees it."""

    operator: str
    n: int
    k: int
    path: str  # where the loader looks for it, relative to the checkout
    buckets: dict[str, Setting]  # that file's, or the default file's if there is no such file yet
    bounds: list[int]  # each x for which the loader knows M_LEQ_x, in rising order
    present: dict[int, Setting]  # for each bound, what the loader gives now for the lowest m of that bucket


def is_assembly(kernel_name: str) -> bool:
    """Return whether a row names an assembly kernel, which it does by a mangled name. Any other kernel is CK's."""
    return "_ZN" in kernel_name


def get_padded_m(M: int, N: int, K: int, gl: int) -> int:
    """Return the M to look up when M itself has no row: finely padded if `gl` is 0, and otherwise coarsely."""
    if gl == 0:
        for limit, step in ((256, 16), (1024, 32), (4096, 64)):
            if limit >= M:
                return M + -M % step
        return M + -M % 128
    if M > 8192 and N > 4096:
        return 8192
    return 1 << (M - 1).bit_length()  # the next power of two


def looked_up_m(m: int, n: int, k: int) -> tuple[int, int, int]:
    """Return the values of M under which gemm_a4w4 looks for a shape's row, in the order in which it tries them."""
    return m, get_padded_m(m, n, k, 0), get_padded_m(m, n, k, 1)
