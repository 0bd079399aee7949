"""The settings of aiter's Triton GEMMs: what is refused, and how K is split."""

from dataclasses import fields
from typing import Any

from harness.portable.aiter.standin.layouts import ceil_div, pad

Config = dict[str, Any]

_POWERS_OF_TWO = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "num_warps")
_REQUIRED = (
    *_POWERS_OF_TWO, "GROUP_SIZE_M", "NUM_KSPLIT", "num_stages",
    "waves_per_eu", "matrix_instr_nonkdim", "cache_modifier",
)  # fmt: skip


def split_k(k: int, step: int, splits: int) -> tuple[int, int]:
    """Return the length of each split, and their number. That number is halved until their length divides k."""
    chunk = pad(ceil_div(k, splits), step)
    if splits > 1 and k % chunk:
        return split_k(k, step, splits // 2)
    return min(chunk, k), ceil_div(k, chunk)


def fitted(call: str, config: Config, k: int) -> Config:
    """Check a config, and return a copy whose split and step along K are adjusted to this k."""
    _check(call, config)
    if config["BLOCK_SIZE_K"] >= k:
        return config | {"BLOCK_SIZE_K": 1 << (k - 1).bit_length(), "SPLITK_BLOCK_SIZE": k, "NUM_KSPLIT": 1}
    chunk, splits = split_k(k, config["BLOCK_SIZE_K"], config["NUM_KSPLIT"])
    return config | {"SPLITK_BLOCK_SIZE": chunk, "NUM_KSPLIT": splits}


def launch_options(config: Config) -> Config:
    """Return the part of a config that goes to Triton's AMD back end, and not to the kernel."""
    from triton.backends.amd.compiler import HIPOptions

    return {option.name: config[option.name] for option in fields(HIPOptions) if option.name in config}


def _check(call: str, config: Config) -> None:
    """Refuse what would stop aiter's kernel from launching or compiling."""
    lacking = [key for key in _REQUIRED if key not in config]
    if lacking:
        raise KeyError(f"the config of {call} lacks {', '.join(lacking)}")
    unknown = set(config) - {*_REQUIRED, "SPLITK_BLOCK_SIZE"}
    if unknown:
        unknown -= set(launch_options(config))
    if unknown:
        raise KeyError(f"the config of {call} has keys that its kernel does not take: {', '.join(sorted(unknown))}")
    for key in _POWERS_OF_TWO:
        if config[key] < 1 or config[key] & (config[key] - 1):
            raise ValueError(f"{call} does not compile with {key}={config[key]}, which is not a power of two")
    for key in ("NUM_KSPLIT", "GROUP_SIZE_M"):
        if config[key] < 1:
            raise ValueError(f"{call} needs {key} to be at least 1, not {config[key]}")
    if config["cache_modifier"] not in (None, "", ".ca", ".cg", ".cv"):
        raise ValueError(f"{call} does not compile with cache_modifier={config['cache_modifier']!r}: use None or '.cg'")
