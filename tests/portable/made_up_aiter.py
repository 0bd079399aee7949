"""A small checkout that is laid out like a recent aiter. None of it is AMD's code."""

FILES = {
    "aiter/__init__.py": """\
raise RuntimeError("this file would import every operator, so it must be read and not run")

from .jit import core as core
from .ops.enum import *
from .ops.gemm_op_a4w4 import *
from .ops.quant import *
""",
    "aiter/jit/__init__.py": "",
    "aiter/jit/utils/chip_info.py": """\
from cpp_extension import executable_path


def _detect_native():
    return [executable_path("rocminfo")]


def get_gfx_runtime():
    return _detect_native()[0]
""",
    "aiter/jit/core.py": """\
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "utils"))

from chip_info import get_gfx_runtime
from torch_guard import torch_compile_guard

ROOT = Path(__file__).parents[2]
ARCH = get_gfx_runtime()


class AITER_CONFIG:
    @property
    def AITER_CONFIG_GEMM_A4W4_FILE(self):
        shipped = ":".join(map(str, sorted(ROOT.glob("aiter/configs/**/*.csv"))))
        return self.update_config_files(os.getenv("AITER_CONFIG_GEMM_A4W4", shipped), "a4w4")

    def update_config_files(self, paths, name):
        tables = [Path(path).read_text().splitlines() for path in paths.split(":")]
        rows = [row for table in tables for row in table[1:]]
        merged = Path("/tmp/aiter_configs/", f"{name}.csv")
        merged.parent.mkdir(exist_ok=True)
        merged.write_text("\\n".join([tables[0][0], *rows]))
        return str(merged)


AITER_CONFIGS = AITER_CONFIG()


def get_asm_dir():
    return f"{ROOT}/hsa/{ARCH}"
""",
    "aiter/configs/a4w4_blockscale_tuned_gemm.csv": """\
gfx,cu_num,M,N,K,splitK,kernelName
gfx950,256,16,64,256,0,first
gfx950,256,16,64,768,0,ck_small
""",
    "aiter/configs/model_configs/model.csv": """\
gfx,cu_num,M,N,K,splitK,kernelName
gfx950,256,16,128,256,0,second
""",
    "aiter/test_common.py": "def get_trace_perf(profile, calls): return profile.device_time / calls",
    "aiter/ops/enum.py": """\
from ..jit.core import compile_ops


@compile_ops("module_aiter_core", "QuantType")
def _member(number): ...


QuantType = type(_member(0))
""",
    "aiter/ops/quant.py": """\
from ..jit.core import compile_ops


@compile_ops("module_quant")
def dynamic_per_group_scaled_quant_fp4(out, input, scales): ...


@compile_ops("module_norm")
def layer_norm(x): ...


@compile_ops("module_gemm_common", fc_name="getPaddedM", ffi_type="ctypes")
def padded_in_a_new_way(M, N, K, gl, step): ...
""",
    "aiter/ops/shuffle.py": """\
def shuffle_weight(x, new_option=None):
    return new_option
""",
    "aiter/ops/gemm_op_a4w4.py": """\
import pandas as pd
import torch

from ..jit.core import AITER_CONFIGS, compile_ops


@compile_ops("module_gemm_common", fc_name="getPaddedM", ffi_type="ctypes")
def get_padded_m(M, N, K, gl): ...


@compile_ops("module_gemm_a4w4_asm", fc_name="gemm_a4w4_asm", ffi_type="ctypes")
def _assembly(A, B, A_scale, B_scale, out, kernelName, bias=None, alpha=1, beta=0, bpreshuffle=1, log2_k_split=0): ...


@compile_ops("module_gemm_a4w4_blockscale")
def gemm_a4w4_blockscale(XQ, WQ, x_scale, w_scale, Out, splitK=0, kernelName=""): ...


def gemm_a4w4(a, b, a_scales, b_scales):
    m, n, k = len(a), len(b), 2 * a.shape[1]
    table = pd.read_csv(AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE, index_col=["M", "N", "K"])["kernelName"]
    out = torch.zeros((32, n), dtype=torch.bfloat16, device=a.device)
    _assembly(a, b, a_scales, b_scales, out, table.to_dict().get((get_padded_m(m, n, k, 0), n, k)))
    return out[:m]
""",
    "aiter/ops/triton/__init__.py": "",
    "csrc/include/aiter_enum.h": """\
enum class QuantType : int {
    No,  // a comment, with a comma and a }
    per_1x32 = 3,
    made_up,
};
""",
    "csrc/ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale_common.py": """\
from types import SimpleNamespace

kernels_list = {
    0: SimpleNamespace(name="ck_in_no_row", MPerBLOCK=64, NPerBLOCK=128),
    1: SimpleNamespace(name="ck_small", MPerBLOCK=32, NPerBLOCK=128),
}
""",
    "hsa/gfx950/f4gemm/f4gemm_bf16_per1x32Fp4.csv": """\
tile_M,tile_N,splitK,bpreshuffle,knl_name,co_name
32,64,0,1,first,both.co
32,128,0,1,second,both.co
32,256,0,0,absent,absent.co
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def made_up_checkout(folder, changed=None):
    """Write the checkout, with some files changed or added, and return its folder."""
    write(folder, FILES | (changed or {}))
    return folder
