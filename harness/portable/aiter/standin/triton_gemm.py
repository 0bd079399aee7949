"""Two of aiter's Triton GEMMs: packed A with plain B, and floating-point A with preshuffled B."""

import json

import torch
from torch import Tensor

from harness.gfx950 import WAVE
from harness.portable import emulation, triton_private
from harness.portable.aiter.standin import triton_configs
from harness.portable.aiter.standin.operands import Packed, by_strides, destination
from harness.portable.aiter.standin.product import Tile, multiply, sum_splits
from harness.portable.aiter.standin.triton_configs import Config
from harness.portable.aiter.state import note_call, note_operands, on_gpu
from harness.portable.aiter_files import needs_checkout
from harness.portable.cuda_on_cpu import refuse_host_pointers
from harness.portable.observe import warn

# Every config that aiter ships for a call has a step that divides k, provided that k is a multiple of this.
DEFAULT_STEPS = {"gemm_afp4wfp4": 256, "gemm_a16wfp4_preshuffle": 512}
# With these settings, the estimate of our a16wfp4 kernels is mostly within 10% of that of aiter's.
COMPARED_SETTINGS = {
    "BLOCK_SIZE_M": (4, 8, 16, 32),
    "BLOCK_SIZE_N": (32, 64, 128, 256),
    "BLOCK_SIZE_K": (256, 512),
    "GROUP_SIZE_M": (1,),
    "num_warps": (4, 8),
    "num_stages": (1, 2),
    "waves_per_eu": (1, 2),
    "matrix_instr_nonkdim": (16,),
}
_MIN_VALUES_PER_THREAD = 4  # of a tile of A. With fewer, our estimate has been 14% too low.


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
    note_call(f"ops.triton.{call}", gemm=True)
    _check_packed(call, x=x, w=w, x_scales=x_scales, w_scales=w_scales)
    b = _weights(w, w_scales, shuffled=False)
    a = by_strides("x", x, x_scales, len(x), b.k, shuffled=False, scales_shuffled=False)
    config = _settle_config(call, config, a.rows, b.k, skip_reduce)
    step = max(config["BLOCK_SIZE_K"], 128)
    config["BLOCK_SIZE_K"] = step
    with emulation.trial():
        out = _run(call, a.in_whole_steps("x", step), b.in_whole_steps("w", step), config, dtype, y, skip_reduce)
    note_operands([*a.tensors, *b.tensors], [out])
    return out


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
    """Quantise x, and return x·wᵀ for shuffled w.

    With `COMPARED_SETTINGS`, our kernels do nearly the work that aiter's do, so they are listed with their counts. Any
    other call is listed as a library's launch, which gets no estimate.
    """
    call = "gemm_a16wfp4_preshuffle"
    is_like_aiter = not on_gpu() and _has_been_compared(config)
    note_call(f"ops.triton.{call}", gemm=True, launches=not is_like_aiter)
    _check_packed(call, w=w, w_scales=w_scales)
    if not prequant:
        raise AssertionError(f"{call} has no form with prequant=False")
    b = _weights(w, w_scales, shuffled=True)
    config = _settle_config(call, config, len(x), b.k, skip_reduce)
    config["BLOCK_SIZE_N"] = max(config["BLOCK_SIZE_N"], 32)
    _check_preshuffled(call, config, b)
    a = _activations(call, x, b.k)
    if is_like_aiter:
        return _run(call, a, b, config, dtype, y, skip_reduce)
    with emulation.trial():
        out = _run(call, a, b, config, dtype, y, skip_reduce)
    note_operands([a, *b.tensors], [out])
    return out


def _has_been_compared(config: Config | None) -> bool:
    """Return whether a config is of the kind whose estimate has been found to be close to aiter's."""
    if config is None or any(config.get(key) not in values for key, values in COMPARED_SETTINGS.items()):
        return False
    values_per_thread = config["BLOCK_SIZE_M"] * config["BLOCK_SIZE_K"] // (config["num_warps"] * WAVE)
    return bool(values_per_thread >= _MIN_VALUES_PER_THREAD)


def _check_packed(call: str, **packed: Tensor) -> None:
    """Raise what Triton would for a call's packed tensors and scales."""
    refuse_host_pointers(packed.values())
    for name, tensor in packed.items():
        # Triton knows neither fp4x2 nor E8M0, unless the submission has added them to its table.
        is_known = triton_private.accepts_dtype(str(tensor.dtype).removeprefix("torch."))
        if not is_known or tensor.element_size() != 1:
            raise KeyError(f"{call} cannot take {name} as {tensor.dtype}: use {name}.view(torch.uint8)")


def _settle_config(call: str, config: Config | None, m: int, k: int, skip_reduce: bool) -> Config:
    """Return the caller's config fitted to k. Without one, return ours if aiter's own would give the same answer."""
    if config is not None:
        # aiter passes the config on as JSON, and raises what that raises.
        return triton_configs.fitted(call, json.loads(json.dumps(config)), k)
    step = DEFAULT_STEPS[call]
    divides_k = k % step == 0 or k == step // 2  # aiter cuts the step down to a short k
    if skip_reduce or not divides_k:
        raise needs_checkout(
            f"aiter's shipped config for {call}, with skip_reduce or with a k that is not a multiple of {step}"
        )
    ours = {
        "BLOCK_SIZE_M": 16 if m < 32 else 32,
        "BLOCK_SIZE_N": 64,
        "BLOCK_SIZE_K": step,
        "GROUP_SIZE_M": 1,
        "NUM_KSPLIT": 8 if m <= 32 and k >= 4096 else 1,
        "num_warps": 4,
        "num_stages": 1,
        "waves_per_eu": 2,
        "matrix_instr_nonkdim": 16,
        "cache_modifier": None,
    }
    return triton_configs.fitted(call, ours, k)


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


def _check_preshuffled(call: str, config: Config, b: Packed) -> None:
    """Refuse a step with which aiter's GEMM on shuffled weights does not compile, and warn of a read past them."""
    step = config["BLOCK_SIZE_K"]
    if step < 256 or b.k % step:
        raise ValueError(f"{call} does not compile with BLOCK_SIZE_K={step}: it must be at least 256 and divide {b.k}")
    if b.rows % config["BLOCK_SIZE_N"]:
        warn(
            f"where BLOCK_SIZE_N does not divide n, {call} reads past the end of w, and discards those columns",
            "portability",
        )


def _run(
    call: str, a: Packed | Tensor, b: Packed, config: Config, dtype: torch.dtype, y: Tensor | None, skip_reduce: bool
) -> Tensor:
    """Multiply as the config says, and return the output. With `skip_reduce`, a split GEMM returns its partial sums."""
    m = a.rows if isinstance(a, Packed) else len(a)
    shape = (m, b.rows)
    device = b.codes.tensor.device
    options = {} if on_gpu() else triton_configs.launch_options(config) | {"B_CACHE": config["cache_modifier"]}
    tile = Tile(config["BLOCK_SIZE_M"], config["BLOCK_SIZE_N"], config["BLOCK_SIZE_K"], config["GROUP_SIZE_M"], options)
    refuse_host_pointers([a, y])
    partials = None
    if config["NUM_KSPLIT"] > 1:
        partials = torch.empty((config["NUM_KSPLIT"], *shape), dtype=torch.float32, device=device)
        multiply(a, b, partials, tile, config["SPLITK_BLOCK_SIZE"])
        if skip_reduce:
            return partials
    if y is None:
        y = torch.empty(shape, dtype=dtype, device=device)
    written = destination(call, y, shape, y.stride())
    if partials is None:
        multiply(a, b, written, tile, b.k)
    else:
        sum_splits(partials, written)
    return y
