"""Inside a worker: ask a checkout of aiter how it finds its tables, and call its GEMMs so that the tables decide."""

import importlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.model.aiter_tables import (
    A4W4,
    CONFIG_LOADER,
    TABLE_VARIABLE,
    TRITON_OPERATORS,
    TRITON_PACKAGE,
    ConfigFile,
    Setting,
)
from harness.model.messages import Surveyed
from harness.model.targets import GFX950
from harness.model.tasks import SurveyAiter
from harness.portable import aiter_files
from harness.problem.interface import Kernel
from harness.problem.mxfp4.layouts import unshuffle_scales

_TRITON_CONFIGS = Path("aiter/ops/triton/configs")
_LARGEST_BOUND = 2**16  # that is looked for
_NO_REAL_SIZE = (1, 2)  # the n and k of the file with which the loader is questioned
_SHUFFLED_SCALES_FROM_M = 32  # gemm_afp4wfp4_preshuffle takes A's scales plain for a smaller m.


def install(folder: Path) -> None:
    """Copy exported files into this worker's aiter, as a user would into theirs."""
    os.environ.pop(TABLE_VARIABLE, None)
    shutil.copytree(folder, aiter_files.root(), dirs_exist_ok=True)


def survey(task: SurveyAiter) -> Surveyed:
    """Return what an export has to know of the checkout."""
    bounds = {operator: _bounds(operator) for operator in {operator for operator, _, _ in task.files}}
    files = [_config_file(operator, n, k, bounds[operator]) for operator, n, k in task.files]
    return Surveyed(files, _kernel_ids() if task.kernels else {})


def _kernel_ids() -> dict[str, int]:
    """Return the number that aiter's tuner gives each kernel of gemm_a4w4: first CK's, then the assembly by tile."""
    from harness.portable.aiter import asm_kernels, ck_build  # Other workers are spared these imports.

    assert aiter_files.setup.checkout
    instances = ck_build.instances(aiter_files.setup.checkout.sources)
    ids = {instance.name: number for number, instance in reversed(instances.items())}
    shuffled = sorted((kernel.m, kernel.n, kernel.name) for kernel in asm_kernels.kernels().values() if kernel.shuffled)
    return ids | {name: number for number, (_, _, name) in enumerate(shuffled, start=len(instances) + 1)}


def _paths(operator: str, n: int, k: int) -> tuple[Path, Path]:
    """Return the operator's default file, and its file for this n and k. Newer commits give each operator a folder."""
    family = TRITON_OPERATORS[operator].family
    folder = _TRITON_CONFIGS / GFX950 / "triton/gemm" / family.lower().replace("-", "_")
    if (aiter_files.root() / folder).is_dir():
        return folder / "DEFAULT.json", folder / f"{family}-N={n}-K={k}.json"
    folder = _TRITON_CONFIGS / "gemm"
    return folder / f"{GFX950}-{family}.json", folder / f"{GFX950}-{family}-N={n}-K={k}.json"


def _load(operator: str, m: int, n: int, k: int) -> Setting:
    """Return the configuration that the checkout's own loader gives."""
    known = TRITON_OPERATORS[operator]
    module = importlib.import_module(f"{TRITON_PACKAGE}.{known.module}")
    config, _ = vars(module)[CONFIG_LOADER](m, n, k // 2, known.shuffled)
    return dict(config)


def _bounds(operator: str) -> list[int]:
    """Return each x for which the loader knows M_LEQ_x. It is given a file that has them all, and shows its choices."""
    _, path = _paths(operator, *_NO_REAL_SIZE)
    buckets = {f"M_LEQ_{bound}": {"bound": bound} for bound in range(1, _LARGEST_BOUND + 1)}
    (aiter_files.root() / path).write_text(json.dumps(buckets | {"any": {}}), encoding="utf-8")
    bounds = [0]
    while isinstance(bound := _load(operator, bounds[-1] + 1, *_NO_REAL_SIZE).get("bound"), int):
        bounds.append(bound)
    if len(bounds) == 1:
        raise LookupError(f"its {operator} does not read {path.parent}, so it has a layout that we do not know")
    return bounds[1:]


def _config_file(operator: str, n: int, k: int, bounds: list[int]) -> ConfigFile:
    default, path = _paths(operator, n, k)
    in_use = path if (aiter_files.root() / path).is_file() else default
    buckets = json.loads((aiter_files.root() / in_use).read_bytes())
    present = {}
    for previous, bound in zip([0, *bounds], bounds, strict=False):
        with suppress(KeyError):  # aiter has no configuration for this m
            present[bound] = _load(operator, previous + 1, n, k)
    return ConfigFile(operator=operator, n=n, k=k, path=str(path), buckets=buckets, bounds=bounds, present=present)


def through_aiter(operator: str) -> Kernel:
    """Return a `custom_kernel` that calls one of aiter's GEMMs as a server does: with no kernel or configuration."""
    if operator == A4W4:
        return _call_a4w4
    module = importlib.import_module(f"{TRITON_PACKAGE}.{TRITON_OPERATORS[operator].module}")
    return partial(_call_triton, getattr(module, operator), operator)


def _call_a4w4(data: Any) -> Tensor:
    a, _, _, b_shuffled, b_scales = data
    packed, scales = _quantised(a, shuffle_scales=True)
    gemm = importlib.import_module("aiter").gemm_a4w4
    output: Tensor = gemm(packed.view(b_shuffled.dtype), b_shuffled, scales.view(b_scales.dtype), b_scales)
    return output


def _call_triton(gemm: Callable[..., Tensor], operator: str, data: Any) -> Tensor:
    a, b, b_packed, b_shuffled, b_scales = data
    n, k = b.shape
    known = TRITON_OPERATORS[operator]
    if known.shuffled:
        weights = b_shuffled.view(torch.uint8).view(n // 16, -1)
        weight_scales = b_scales.view(torch.uint8).view(len(b_scales) // 32, -1)
    else:
        weights = b_packed.view(torch.uint8)
        weight_scales = unshuffle_scales(b_scales.view(torch.uint8), n, k // 32).contiguous()
    if known.module == "gemm_a16wfp4":
        return gemm(a, weights, weight_scales)
    shuffle_scales = known.shuffled and len(a) >= _SHUFFLED_SCALES_FROM_M
    packed, scales = _quantised(a, shuffle_scales)
    if shuffle_scales:
        scales = scales.view(len(scales) // 32, -1)
    return gemm(packed, weights, scales, weight_scales)


def _quantised(a: Tensor, shuffle_scales: bool) -> tuple[Tensor, Tensor]:
    packed, scales = importlib.import_module("aiter.ops.triton.quant").dynamic_mxfp4_quant(a)
    if shuffle_scales:
        scales = importlib.import_module("aiter.utility.fp4_utils").e8m0_shuffle(scales)
    return packed, scales
