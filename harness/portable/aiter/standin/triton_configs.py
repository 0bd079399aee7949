"""The settings of aiter's Triton GEMMs: where they come from, what is refused, and how K is split."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any

from harness.model.targets import MI355X
from harness.portable import aiter_files
from harness.portable.aiter.standin.layouts import ceil_div, pad
from harness.portable.aiter.standin.shipped import STEPS_AND_SPLITS, may_have_other_file
from harness.portable.aiter_files import needs_checkout

Config = dict[str, Any]

_POWERS_OF_TWO = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "num_warps")
_REQUIRED = (
    *_POWERS_OF_TWO, "GROUP_SIZE_M", "NUM_KSPLIT", "num_stages",
    "waves_per_eu", "matrix_instr_nonkdim", "cache_modifier",
)  # fmt: skip
_M_BOUNDS = (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
# Values for the settings that change only the speed, which `shipped` leaves out.
_SPEED_ONLY = {
    "BLOCK_SIZE_N": 64,
    "GROUP_SIZE_M": 1,
    "num_warps": 4,
    "num_stages": 2,
    "waves_per_eu": 2,
    "matrix_instr_nonkdim": 16,
    "cache_modifier": None,
}


def get_splitk(K: int, BLOCK_SIZE_K: int, NUM_KSPLIT: int) -> tuple[int, int, int]:
    """Return the length of each split, BLOCK_SIZE_K, and the number of splits.

    K counts bytes here. The number of splits is halved until their length divides K.
    """
    chunk = pad(2 * ceil_div(K, NUM_KSPLIT), BLOCK_SIZE_K)
    if NUM_KSPLIT > 1 and 2 * K % chunk:
        return get_splitk(K, BLOCK_SIZE_K, NUM_KSPLIT // 2)
    return chunk, BLOCK_SIZE_K, ceil_div(2 * K, chunk)


def fit_to_k(config: Config, k: int, split: bool = True) -> None:
    """Adjust the split and the step along K to this k, in place."""
    config["SPLITK_BLOCK_SIZE"] = k
    if not split:
        config["NUM_KSPLIT"] = 1
    if config["NUM_KSPLIT"] > 1:
        chunk, _, count = get_splitk(k // 2, config["BLOCK_SIZE_K"], config["NUM_KSPLIT"])
        config.update(SPLITK_BLOCK_SIZE=min(chunk, k), NUM_KSPLIT=count)
    if config["BLOCK_SIZE_K"] >= k:
        config.update(BLOCK_SIZE_K=1 << (k - 1).bit_length(), SPLITK_BLOCK_SIZE=k, NUM_KSPLIT=1)


def check(call: str, config: Config) -> None:
    """Refuse what would stop aiter's kernel from launching or compiling."""
    lacking = [key for key in _REQUIRED if key not in config]
    if lacking:
        raise KeyError(f"the config of {call} lacks {', '.join(lacking)}")
    unknown = set(config) - {*_REQUIRED, "SPLITK_BLOCK_SIZE"}
    if unknown:
        unknown -= _launch_options()
    if unknown:
        raise KeyError(f"the config of {call} has keys that its kernel does not take: {', '.join(sorted(unknown))}")
    for key in _POWERS_OF_TWO:
        if config[key] < 1 or config[key] & (config[key] - 1):
            raise ValueError(f"{call} does not compile with {key}={config[key]}, which is no power of two")
    for key in ("NUM_KSPLIT", "GROUP_SIZE_M"):
        if config[key] < 1:
            raise ValueError(f"{call} needs {key} to be at least 1, not {config[key]}")
    if config["cache_modifier"] not in (None, "", ".ca", ".cg", ".cv"):
        raise ValueError(f"{call} does not compile with cache_modifier={config['cache_modifier']!r}: use None or '.cg'")


def get_gemm_config(
    config_name: str,
    M: int,
    N: int | None = None,
    K: int | None = None,
    bounds: tuple[int, ...] | None = None,
    *,
    exact: bool = True,
) -> tuple[Config, bool]:
    """Return the settings for a shape, and whether they were tuned for its N and K.

    They come from the file for this N and K, or else from the general file. A file that the variant wrote comes before
    the shipped one. Without `exact`, any split of K will do.
    """
    for name in (f"{config_name}-N={N}-K={K}", config_name):
        is_for_shape = name != config_name
        entries = _read(name)
        if entries is not None:
            key = _key_for(name, entries, M, bounds or _M_BOUNDS)
            return dict(entries[key]), is_for_shape and key != "any"
        if name in STEPS_AND_SPLITS:
            largest_m = next(bound for bound in STEPS_AND_SPLITS[name] if bound == 0 or bound >= M)
            step, splits = STEPS_AND_SPLITS[name][largest_m]
            config = {**_SPEED_ONLY, "BLOCK_SIZE_M": 16 if M < 32 else 32, "BLOCK_SIZE_K": step, "NUM_KSPLIT": splits}
            return config, is_for_shape and largest_m != 0
        if exact and may_have_other_file(N or 0, K or 0):
            break
    raise needs_checkout(f"aiter's shipped config {config_name} for N={N}, K={K}")


def _key_for(name: str, entries: dict[str, Config], m: int, bounds: tuple[int, ...]) -> str:
    """Return the key of the entry that a config file has for this m."""
    upper_bounds = [f"M_LEQ_{bound}" for bound in bounds if bound >= m]
    lower_bounds = [f"M_GEQ_{bound}" for bound in reversed(bounds) if bound <= m]
    for key in (*upper_bounds, *lower_bounds, "any"):
        if key in entries:
            return key
    raise KeyError(f"the config file {name} has no entry for M={m}")


def afp4wfp4_config(M: int, N: int, K: int, shuffle: bool = False, *, exact: bool = True) -> tuple[Config, bool]:
    """Return what `get_gemm_config` does, for the GEMMs whose A is packed. K counts bytes here."""
    if shuffle:
        bounds = tuple(sorted((*_M_BOUNDS, 31)))
        return get_gemm_config("GEMM-AFP4WFP4_PRESHUFFLED", M, N, 2 * K, bounds, exact=exact)
    return get_gemm_config("GEMM-AFP4WFP4", M, N, 2 * K, exact=exact)


def a16wfp4_config(M: int, N: int, K: int, shuffle: bool = False, *, exact: bool = True) -> tuple[Config, bool]:
    """Return what `get_gemm_config` does, for the GEMMs whose A is floating point. K counts bytes here."""
    name = "GEMM-A16WFP4_PRESHUFFLED" if shuffle else "GEMM-A16WFP4"
    return get_gemm_config(name, M, N, 2 * K, exact=exact)


def make_kernel_repr(base_name: str, config_keys: list[str]) -> Callable[[object], str]:
    """Return a function for `triton.jit(repr=...)`. aiter's adds the settings, which only a profile shows."""
    return lambda _specialisation: base_name


@cache
def _read(name: str) -> dict[str, Config] | None:
    """Return the entries of a config file in this worker's aiter folder, or None if there is no such file."""
    path = aiter_files.root() / aiter_files.TRITON_CONFIGS / "gemm" / f"{MI355X.arch}-{name}.json"
    return json.loads(path.read_text()) if path.is_file() else None


def _launch_options() -> set[str]:
    """Return the options that Triton's AMD back end takes beside a kernel's own parameters."""
    from triton.backends.amd.compiler import HIPOptions

    return {option.name for option in fields(HIPOptions)}
