"""aiter's four Triton GEMMs: A packed (afp4) or floating point (a16), and B plain or preshuffled."""

import importlib
import json
from typing import Any

import torch
from torch import Tensor
from triton._utils import type_canonicalisation_dict

from harness.portable.aiter.standin import triton_configs
from harness.portable.aiter.standin.operands import Packed, by_strides, destination
from harness.portable.aiter.standin.product import Tile, multiply, sum_splits
from harness.portable.aiter.standin.triton_configs import Config, a16wfp4_config, afp4wfp4_config
from harness.portable.aiter.state import note, replaceable
from harness.portable.cuda_on_cpu import refuse_host_pointers
from harness.portable.observe import warn

_AFP4, _A16 = "gemm_afp4wfp4", "gemm_a16wfp4"
_USE_GEMM_SPLITK_BF16 = False


def set_use_gemm_splitk_bf16(value: bool) -> None:
    vars(importlib.import_module(f"aiter.ops.triton.gemm.basic.{_AFP4}"))["_USE_GEMM_SPLITK_BF16"] = value


def gemm_afp4wfp4(
    x: Tensor,
    w: Tensor,
    x_scales: Tensor,
    w_scales: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | None = None,
    skip_reduce: bool = False,
) -> Tensor:
    call = _enter("gemm_afp4wfp4", x=x, w=w, x_scales=x_scales, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=False)
    a = by_strides("x", x, x_scales, len(x), b.k, shuffled=False, scales_shuffled=False)
    config = _copy(config) or _default(_AFP4, a.rows, b, skip_reduce)
    step = _settle_plain(call, config, b.k, min_step=128)
    return _run(call, a.in_whole_steps("x", step), b.in_whole_steps("w", step), config, dtype, y, skip_reduce)


def gemm_afp4wfp4_preshuffle(
    x: Tensor,
    w: Tensor,
    x_scales: Tensor,
    w_scales: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | None = None,
    use_aot: bool = True,
    skip_reduce: bool = False,
) -> Tensor:
    call = _enter("gemm_afp4wfp4_preshuffle", x=x, w=w, x_scales=x_scales, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=True)
    a = by_strides("x", x, x_scales, len(x), b.k, shuffled=False, scales_shuffled=len(x) >= 32)
    if config is None:  # the only one of the four that adjusts the caller's own dict
        config = _default(_AFP4, a.rows, b, skip_reduce)
    _settle_preshuffled(call, config, b)
    if (a.rows < 32) != (config["BLOCK_SIZE_M"] <= 16):
        raise AssertionError(f"{call} needs BLOCK_SIZE_M of at most 16 for M < 32, and of at least 32 otherwise")
    if config["NUM_KSPLIT"] == 2:
        warn(f"the verdict depends on the aiter build: in newer ones {call} is wrong with NUM_KSPLIT=2", "portability")
    return _run(call, a, b, config, dtype, y, skip_reduce)


def gemm_a16wfp4(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    atomic_add: bool = False,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | None = None,
) -> Tensor:
    call = _enter("gemm_a16wfp4", w=w, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=False)
    config = _copy(config) or _default(_A16, len(x), b, skip_reduce=False)
    if atomic_add and config.get("NUM_KSPLIT", 1) > 1:
        warn(f"{call} ignores NUM_KSPLIT with atomic_add=True: its first split does all of K", "portability")
    step = _settle_plain(call, config, b.k, min_step=64, split=not atomic_add)
    if atomic_add and y is None:
        y = torch.zeros((len(x), b.rows), dtype=dtype, device=x.device)
    x = _activations(call, x, b.k)
    x = torch.nn.functional.pad(x, (0, -b.k % step)) if b.k % step else x
    return _run(call, x, b.in_whole_steps("w", step), config, dtype, y, skip_reduce=False, add=atomic_add)


def gemm_a16wfp4_preshuffle(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    prequant: bool = True,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: Config | None = None,
    skip_reduce: bool = False,
) -> Tensor:
    call = _enter("gemm_a16wfp4_preshuffle", w=w, w_scales=w_scales)
    if not prequant:
        raise AssertionError(f"{call} has no form with prequant=False")
    b = _weights(w, w_scales, shuffled=True)
    config = _copy(config) or _default(_A16, len(x), b, skip_reduce)
    _settle_preshuffled(call, config, b)
    return _run(call, _activations(call, x, b.k), b, config, dtype, y, skip_reduce)


def _enter(call: str, **packed: Tensor) -> str:
    """Triton knows neither fp4x2 nor E8M0, unless the submission has added them to its table."""
    note(f"ops.triton.{call}", gemm=True)
    refuse_host_pointers(packed.values())
    for name, tensor in packed.items():
        if str(tensor.dtype).removeprefix("torch.") not in type_canonicalisation_dict or tensor.element_size() != 1:
            raise KeyError(f"{call} cannot take {name} as {tensor.dtype}: use {name}.view(torch.uint8)")
    return call


def _copy(config: Config | str | None) -> Config | None:
    """aiter passes the dict on as JSON, to a function of the same name with a trailing underscore."""
    return json.loads(config if isinstance(config, str) else json.dumps(config))


def _global(module: str, name: str, ours: object) -> Any:
    """Each module has two paths."""
    under_old_path = replaceable(f"aiter.ops.triton.{module}", name, ours)
    found = replaceable(f"aiter.ops.triton.gemm.basic.{module}", name, ours)
    return under_old_path if found is ours else found


def _default(module: str, m: int, b: Packed, skip_reduce: bool) -> Config:
    ours, shape = afp4wfp4_config if module == _AFP4 else a16wfp4_config, (m, b.rows, b.k // 2)
    if (patched := _global(module, "_get_config", ours)) is not ours:
        return dict(patched(*shape, *[True] * b.codes.shuffled)[0])
    return ours(*shape, b.codes.shuffled, exact=skip_reduce or _rounds_splits(module))[0]


def _rounds_splits(call: str) -> bool:
    return call.startswith(_AFP4) and bool(_global(_AFP4, "_USE_GEMM_SPLITK_BF16", False))


def _weights(w: Tensor, scales: Tensor, shuffled: bool) -> Packed:
    rows, width = w.shape
    n, k = (16 * rows, width // 8) if shuffled else (rows, 2 * width)
    return by_strides("w", w, scales, n, k, shuffled=shuffled, scales_shuffled=shuffled)


def _activations(call: str, x: Tensor, k: int) -> Tensor:
    _, columns = x.shape
    if columns < k:
        raise RuntimeError(f"{call} would read past the rows of x: they hold {columns} values, and w's shape says {k}")
    return x[:, :k]


def _settle_plain(call: str, config: Config, k: int, min_step: int, split: bool = True) -> int:
    """Returns the step along K."""
    triton_configs.check(call, config)
    triton_configs.settle(config, k, split)
    config["BLOCK_SIZE_K"] = max(config["BLOCK_SIZE_K"], min_step)
    return int(config["BLOCK_SIZE_K"])


def _settle_preshuffled(call: str, config: Config, b: Packed) -> None:
    triton_configs.check(call, config)
    triton_configs.settle(config, b.k)
    config["BLOCK_SIZE_N"] = max(config["BLOCK_SIZE_N"], 32)
    if (step := config["BLOCK_SIZE_K"]) < 256 or b.k % step:
        raise ValueError(f"{call} does not compile with BLOCK_SIZE_K={step}: it must be at least 256 and divide {b.k}")
    if b.rows % config["BLOCK_SIZE_N"]:
        warn(
            f"where BLOCK_SIZE_N does not divide n, {call} reads past the end of w, and discards those columns",
            "portability",
        )


def _run(
    call: str,
    a: Packed | Tensor,
    b: Packed,
    config: Config,
    dtype: torch.dtype,
    y: Tensor | None,
    skip_reduce: bool,
    add: bool = False,
) -> Tensor:
    shape, device = (a.rows if isinstance(a, Packed) else len(a), b.rows), b.codes.tensor.device
    tile = Tile(config["BLOCK_SIZE_M"], config["BLOCK_SIZE_N"], config["BLOCK_SIZE_K"], config["GROUP_SIZE_M"])
    refuse_host_pointers([a, y])
    partials = None
    if config["NUM_KSPLIT"] > 1:
        if _rounds_splits(call) and y is None:
            raise AttributeError(f"with _USE_GEMM_SPLITK_BF16, {call} takes the partial sums' dtype from y: pass it")
        precision = y.dtype if y is not None and _rounds_splits(call) else torch.float32
        partials = torch.empty((config["NUM_KSPLIT"], *shape), dtype=precision, device=device)
        multiply(a, b, partials, tile, config["SPLITK_BLOCK_SIZE"])
        if skip_reduce:
            return partials
    if y is None:
        y = torch.empty(shape, dtype=dtype, device=device)
    written = destination(call, y, shape, y.stride())
    if partials is None:
        multiply(a, b, written, tile, b.k, add=add)
    else:
        sum_splits(partials, written)
    return y
