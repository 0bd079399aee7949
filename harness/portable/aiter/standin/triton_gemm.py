"""aiter's four Triton GEMMs: A packed (afp4) or floating point (a16), and B plain or preshuffled."""

import importlib
import json
from typing import Any

import torch
from torch import Tensor

from harness.portable import triton_private
from harness.portable.aiter.standin import triton_configs
from harness.portable.aiter.standin.operands import Packed, by_strides, destination
from harness.portable.aiter.standin.product import Tile, multiply, sum_splits
from harness.portable.aiter.standin.triton_configs import Config, a16wfp4_config, afp4wfp4_config
from harness.portable.aiter.state import note_call, replaceable
from harness.portable.cuda_on_cpu import refuse_host_pointers
from harness.portable.observe import warn

# aiter's two modules of Triton GEMMs.
_AFP4 = "gemm_afp4wfp4"
_A16 = "gemm_a16wfp4"
_USE_GEMM_SPLITK_BF16 = False


def set_use_gemm_splitk_bf16(value: bool) -> None:
    """Choose whether the afp4 GEMMs keep their partial sums in the output's dtype, and not in float32."""
    module = importlib.import_module(f"aiter.ops.triton.gemm.basic.{_AFP4}")
    vars(module)["_USE_GEMM_SPLITK_BF16"] = value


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
    """Return x·wᵀ for packed x and w with plain scales."""
    call = "gemm_afp4wfp4"
    _begin(call, x=x, w=w, x_scales=x_scales, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=False)
    a = by_strides("x", x, x_scales, len(x), b.k, shuffled=False, scales_shuffled=False)
    config = _copy(config) or _default_config(_AFP4, a.rows, b, skip_reduce)
    step = _prepare_plain(call, config, b.k, min_step=128)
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
    """Return x·wᵀ for packed x and shuffled w. The scales of x are shuffled too if it has at least 32 rows."""
    call = "gemm_afp4wfp4_preshuffle"
    _begin(call, x=x, w=w, x_scales=x_scales, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=True)
    a = by_strides("x", x, x_scales, len(x), b.k, shuffled=False, scales_shuffled=len(x) >= 32)
    if config is None:  # the only one of the four that adjusts the caller's own dict
        config = _default_config(_AFP4, a.rows, b, skip_reduce)
    _prepare_preshuffled(call, config, b)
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
    """Quantise x, and return x·wᵀ for packed w. With `atomic_add`, the product is added to `y`."""
    call = "gemm_a16wfp4"
    _begin(call, w=w, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=False)
    config = _copy(config) or _default_config(_A16, len(x), b, skip_reduce=False)
    if atomic_add and config.get("NUM_KSPLIT", 1) > 1:
        warn(f"{call} ignores NUM_KSPLIT with atomic_add=True: its first split does all of K", "portability")
    step = _prepare_plain(call, config, b.k, min_step=64, split=not atomic_add)
    if atomic_add and y is None:
        y = torch.zeros((len(x), b.rows), dtype=dtype, device=x.device)
    x = _activations(call, x, b.k)
    if b.k % step:
        x = torch.nn.functional.pad(x, (0, -b.k % step))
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
    """Quantise x, and return x·wᵀ for shuffled w."""
    call = "gemm_a16wfp4_preshuffle"
    _begin(call, w=w, w_scales=w_scales)
    if not prequant:
        raise AssertionError(f"{call} has no form with prequant=False")
    b = _weights(w, w_scales, shuffled=True)
    config = _copy(config) or _default_config(_A16, len(x), b, skip_reduce)
    _prepare_preshuffled(call, config, b)
    return _run(call, _activations(call, x, b.k), b, config, dtype, y, skip_reduce)


def _begin(call: str, **packed: Tensor) -> None:
    """Record a call, and raise what Triton would for its packed tensors and scales."""
    note_call(f"ops.triton.{call}", gemm=True)
    refuse_host_pointers(packed.values())
    for name, tensor in packed.items():
        # Triton knows neither fp4x2 nor E8M0, unless the submission has added them to its table.
        is_known = triton_private.accepts_dtype(str(tensor.dtype).removeprefix("torch."))
        if not is_known or tensor.element_size() != 1:
            raise KeyError(f"{call} cannot take {name} as {tensor.dtype}: use {name}.view(torch.uint8)")


def _copy(config: Config | str | None) -> Config | None:
    """Return a copy of a config, made through JSON.

    aiter passes the dict on in that form, to a function of the same name with a trailing underscore.
    """
    text = config if isinstance(config, str) else json.dumps(config)
    return json.loads(text)


def _module_global(module: str, name: str, ours: object) -> Any:
    """Return what the variant has put under a name in a module of GEMMs, by either of its two paths, or else `ours`."""
    found = replaceable(f"aiter.ops.triton.gemm.basic.{module}", name, ours)
    if found is not ours:
        return found
    return replaceable(f"aiter.ops.triton.{module}", name, ours)


def _default_config(module: str, m: int, b: Packed, skip_reduce: bool) -> Config:
    """Return the config for a call that brings none, from the variant's `_get_config` if it has replaced that."""
    ours = afp4wfp4_config if module == _AFP4 else a16wfp4_config
    get_config = _module_global(module, "_get_config", ours)
    shape = (m, b.rows, b.k // 2)
    if get_config is ours:
        # The exact split matters only where the caller sees the partial sums, or where they are rounded.
        config, _ = ours(*shape, b.codes.shuffled, exact=skip_reduce or _rounds_partial_sums(module))
        return config
    if b.codes.shuffled:
        return dict(get_config(*shape, True)[0])
    return dict(get_config(*shape)[0])


def _rounds_partial_sums(call: str) -> bool:
    return call.startswith(_AFP4) and bool(_module_global(_AFP4, "_USE_GEMM_SPLITK_BF16", False))


def _weights(w: Tensor, scales: Tensor, shuffled: bool) -> Packed:
    """Return B as the kernel reads it. A row of shuffled weights holds 16 rows of B."""
    rows, width = w.shape
    n = 16 * rows if shuffled else rows
    k = width // 8 if shuffled else 2 * width
    return by_strides("w", w, scales, n, k, shuffled=shuffled, scales_shuffled=shuffled)


def _activations(call: str, x: Tensor, k: int) -> Tensor:
    """Return the k columns of x that the kernel reads."""
    _, columns = x.shape
    if columns < k:
        raise RuntimeError(f"{call} would read past the rows of x: they hold {columns} values, and w's shape says {k}")
    return x[:, :k]


def _prepare_plain(call: str, config: Config, k: int, min_step: int, split: bool = True) -> int:
    """Check and adjust the config of a GEMM on plain weights, in place. Return its step along K."""
    triton_configs.check(call, config)
    triton_configs.fit_to_k(config, k, split)
    config["BLOCK_SIZE_K"] = max(config["BLOCK_SIZE_K"], min_step)
    return int(config["BLOCK_SIZE_K"])


def _prepare_preshuffled(call: str, config: Config, b: Packed) -> None:
    """Check and adjust the config of a GEMM on shuffled weights, in place."""
    triton_configs.check(call, config)
    triton_configs.fit_to_k(config, b.k)
    config["BLOCK_SIZE_N"] = max(config["BLOCK_SIZE_N"], 32)
    step = config["BLOCK_SIZE_K"]
    if step < 256 or b.k % step:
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
    """Multiply as the config says, and return the output. With `skip_reduce`, a split GEMM returns its partial sums."""
    m = a.rows if isinstance(a, Packed) else len(a)
    shape = (m, b.rows)
    device = b.codes.tensor.device
    tile = Tile(config["BLOCK_SIZE_M"], config["BLOCK_SIZE_N"], config["BLOCK_SIZE_K"], config["GROUP_SIZE_M"])
    refuse_host_pointers([a, y])
    partials = None
    if config["NUM_KSPLIT"] > 1:
        precision = torch.float32
        if _rounds_partial_sums(call):
            if y is None:
                raise AttributeError(
                    f"with _USE_GEMM_SPLITK_BF16, {call} takes the partial sums' dtype from y: pass it"
                )
            precision = y.dtype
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
