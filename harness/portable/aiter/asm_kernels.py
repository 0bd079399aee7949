"""The table of AMD's binaries for gemm_a4w4_asm, and how aiter chooses among them."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.config.aiter_configs import BINARY_TABLE
from harness.model.targets import MI355X
from harness.portable.aiter.hash_order import in_hash_order
from harness.portable.aiter.standin.layouts import ceil_div
from harness.portable.aiter_files import setup
from harness.portable.observe import Unsupported

TABLE = Path(BINARY_TABLE)


@dataclass(frozen=True)
class AsmKernel:
    """One of AMD's binaries."""

    m: int  # its output tile is m by n
    n: int
    shuffled: bool  # whether it takes B shuffled
    can_split: bool  # whether it can split K among several workgroups
    name: str  # its mangled symbol, by which variants and tuning tables name it
    file: str

    @property
    def stem(self) -> str:
        return Path(self.file).stem

    @property
    def label(self) -> str:
        """Its name in messages."""
        label = f"aiter's ASM kernel {self.m}x{self.n}"
        return label if self.shuffled else f"{label} for unshuffled B"

    def overruns(self, n: int) -> bool:
        """Return whether the leaderboard's binary writes past the end of each row of an output with n columns."""
        return (self.m, self.n) in ((192, 256), (224, 256), (256, 256), (128, 512)) and n % self.n != 0


def leaderboard_kernel(m: int, n: int, shuffled: bool = True) -> AsmKernel:
    """Return the kernel that the leaderboard's commit has for a tile."""
    layout = "BpreShuffle" if shuffled else "noBpreShuffle"
    stem = f"f4gemm_bf16_per1x32Fp4_{layout}_{m}x{n}"
    can_split = shuffled and (m, n) in ((256, 256), (128, 512))
    return AsmKernel(m, n, shuffled, can_split, name=f"_ZN5aiter{len(stem)}{stem}E", file=f"{stem}.co")


def _leaderboard_table() -> list[AsmKernel]:
    tiles = """
        256x256 128x512 192x256 224x256 128x128 128x256 128x384 160x128 160x256 160x384 192x128 224x128 256x128 32x1024
        32x128 32x256 32x384 32x512 32x640 32x768 32x896 64x1024 64x128 64x256 64x384 64x512 64x640 64x768 64x896
        96x128 96x256 96x384 96x512 96x640
    """
    table = [leaderboard_kernel(256, 256, shuffled=False)]
    for tile in tiles.split():
        m, n = tile.split("x")
        table.append(leaderboard_kernel(int(m), int(n)))
    return table


def kernels() -> dict[str, AsmKernel]:
    """Return the checkout's kernels by name, or the leaderboard's without one, in the order in which aiter has them."""
    return _kernels_in(_table_file())


def _table_file() -> Path | None:
    return setup.checkout.sources / TABLE if setup.checkout else None


@cache
def _kernels_in(file: Path | None) -> dict[str, AsmKernel]:
    table = _read_table(file) if file else _leaderboard_table()
    by_key = {MI355X.arch + kernel.name: kernel for kernel in reversed(table)}  # of two rows, the first is kept
    keys = in_hash_order([MI355X.arch + kernel.name for kernel in table])
    return {by_key[key].name: by_key[key] for key in keys}


def _read_table(file: Path) -> list[AsmKernel]:
    if not file.is_file():
        raise Unsupported(f"gemm_a4w4_asm of a checkout that has no {TABLE}")
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    try:
        return [_kernel_in(row) for row in rows]
    except KeyError as error:
        raise Unsupported(f"gemm_a4w4_asm of a checkout whose {TABLE} has no column {error}") from None
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"aiter's {TABLE} has a row that cannot be read: {error}") from None


def _kernel_in(row: dict[str, str]) -> AsmKernel:
    return AsmKernel(
        m=int(row["tile_M"]),
        n=int(row["tile_N"]),
        shuffled=int(row["bpreshuffle"]) == 1,
        can_split=int(row["splitK"]) == 1,
        name=row["knl_name"],
        file=row["co_name"],
    )


def choose(m: int, n: int, log2_k_split: int | None, shuffled: bool = True) -> tuple[AsmKernel, int]:
    """Return the kernel that aiter chooses for an output of m by n, and log2 of its number of splits.

    That is the one whose workgroups take the fewest rounds on the compute units. Among equals, a later one wins if it
    leaves fewer units idle or reuses its operands more. A `log2_k_split` of None, unlike 0, lets it choose to split.
    """
    return _choose_in(_table_file(), m, n, log2_k_split, shuffled)


@cache
def _choose_in(file: Path | None, m: int, n: int, log2_k_split: int | None, shuffled: bool) -> tuple[AsmKernel, int]:
    chosen = None
    best_rounds = 2**32
    best_idle = MI355X.units
    best_reuse = 1
    for kernel in _kernels_in(file).values():
        if kernel.shuffled != shuffled or (log2_k_split and not kernel.can_split):
            continue
        if (kernel.m, kernel.n) == (128, 512) and n % 512:
            continue
        tiles = ceil_div(m, kernel.m) * ceil_div(n, kernel.n)
        reuse = kernel.m * kernel.n // (kernel.m + kernel.n)
        for log2_splits in _splits_to_try(kernel, log2_k_split):
            workgroups = tiles << max(log2_splits, 0)
            rounds = ceil_div(workgroups, MI355X.units)
            idle = rounds * MI355X.units - workgroups
            if rounds < best_rounds or (rounds == best_rounds and (idle < best_idle or reuse > best_reuse)):
                chosen = (kernel, log2_splits)
                best_rounds = rounds
                best_idle = idle
                best_reuse = reuse
    if chosen is None:
        raise RuntimeError("gemm_a4w4_asm has no kernel for this layout of B and this split of K")
    return chosen


def _splits_to_try(kernel: AsmKernel, log2_k_split: int | None) -> tuple[int, ...]:
    if not kernel.can_split:
        return (0,)
    if log2_k_split is None:
        return (1, 2, 3, 4)
    return (log2_k_split,)
