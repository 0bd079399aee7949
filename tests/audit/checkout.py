"""A made-up checkout with working GEMMs: one in Triton with its config files, and one binary with its table."""

import json

from harness.config.aiter import BINARIES_IN_CHECKOUT
from harness.config.aiter_host_code import ASM_GEMM, CK_GEMM, PADDING
from harness.portable.hip import hipcc
from tests.portable.made_up_aiter import made_up_checkout, write

KERNEL = "aiter/ops/triton/gemm/basic/gemm_afp4wfp4.py"
SHUFFLE = "aiter/ops/shuffle.py"
CONFIGS = "aiter/ops/triton/configs/gfx950/triton/gemm/gemm_afp4wfp4"
TUNED = f"{CONFIGS}/GEMM-AFP4WFP4-N=40016-K=1024.json"
TABLE = "aiter/configs/a4w4_blockscale_tuned_gemm.csv"
HEADER = "gfx,cu_num,M,N,K,splitK,kernelName\n"
ACCEPTED = ".github/audit-accepted.csv"
# The checkout has no C++ host code, so ours follows another version of it.
ACCEPTED_HOST_CODE = "configuration,kind,k,registers,signature,reason\n" + "".join(
    f"*,host-code,,,{source} missing,it has none\n" for source in (ASM_GEMM, PADDING, CK_GEMM)
)


def settings(**changed):
    return {"BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 256, "num_warps": 4, "num_stages": 1} | changed


def buckets(**by_name):
    return json.dumps(by_name, indent=1)


FILES = {
    KERNEL: """\
import torch
import triton
import triton.language as tl

from aiter.ops.triton.loader import _get_config


@triton.jit(do_not_specialize=["M"])
def _kernel(a, b, a_scales, b_scales, out, M, N, K,
            BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_N: tl.constexpr, BLOCK_SIZE_K: tl.constexpr):
    across = tl.cdiv(N, BLOCK_SIZE_N)
    rows = tl.program_id(0) // across * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)[:, None]
    columns = tl.program_id(0) % across * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)
    b_rows = columns % N
    total = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), tl.float32)
    for k in range(0, K, BLOCK_SIZE_K):
        pairs = k // 2 + tl.arange(0, BLOCK_SIZE_K // 2)
        blocks = k // 32 + tl.arange(0, BLOCK_SIZE_K // 32)[None, :]
        x = tl.load(a + rows % M * (K // 2) + pairs[None, :])
        w = tl.load(b + b_rows[None, :] * (K // 2) + pairs[:, None])
        x_scales = tl.load(a_scales + rows % M * (K // 32) + blocks)
        w_scales = tl.load(b_scales + b_rows[:, None] * (K // 32) + blocks)
        total = tl.dot_scaled(x, x_scales, "e2m1", w, w_scales, "e2m1", total)
    inside = (rows < M) & (columns[None, :] < N)
    tl.store(out + (rows.to(tl.int64) * N + columns[None, :]), total.to(tl.bfloat16), mask=inside)


def gemm_afp4wfp4(a, b, a_scales, b_scales):
    m, n, k = len(a), len(b), 2 * a.shape[1]
    config, _ = _get_config(m, n, k)
    out = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    grid = (triton.cdiv(m, config["BLOCK_SIZE_M"]) * triton.cdiv(n, config["BLOCK_SIZE_N"]),)
    _kernel[grid](a, b, a_scales, b_scales, out, m, n, k, **config)
    return out
""",
    "aiter/ops/triton/loader.py": """\
import json
from pathlib import Path

FOLDER = Path(__file__).parent / "configs/gfx950/triton/gemm/gemm_afp4wfp4"


def _get_config(m, n, k):
    own = FOLDER / f"GEMM-AFP4WFP4-N={n}-K={k}.json"
    buckets = json.loads((own if own.exists() else FOLDER / "DEFAULT.json").read_text())
    names = [f"M_LEQ_{bound}" for bound in (16, 64, 4096) if m <= bound]
    return dict(buckets[next((name for name in names if name in buckets), "any")]), True
""",
    "aiter/ops/triton/unrelated.py": "",
    TUNED: buckets(M_LEQ_16=settings(), M_LEQ_64=settings(), any=settings()),
    # This checkout's shuffles change nothing, and its binary reads the plain layouts.
    SHUFFLE: "def shuffle_weight(x, layout):\n    return x\n",
    "aiter/utility/fp4_utils.py": "def e8m0_shuffle(scales):\n    return scales\n",
    "aiter/ops/gemm_op_a4w4.py": """\
import csv
from functools import cache

import torch

from ..jit.core import AITER_CONFIGS, compile_ops


@compile_ops("module_gemm_a4w4_asm", fc_name="gemm_a4w4_asm", ffi_type="ctypes")
def _assembly(A, B, A_scale, B_scale, out, kernelName, bias=None, alpha=1, beta=0, bpreshuffle=1, log2_k_split=0): ...


@compile_ops("module_gemm_a4w4_blockscale")
def gemm_a4w4_blockscale(XQ, WQ, x_scale, w_scale, Out, splitK=0, kernelName=""): ...


@cache
def _table():
    with open(AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE) as file:
        rows = [row | {"splitK": int(row["splitK"])} for row in csv.DictReader(file) if row["cu_num"] == "256"]
    return {(int(row["M"]), int(row["N"]), int(row["K"])): row for row in rows}


def get_GEMM_config(m, n, k):
    return _table().get((m, n, k)) or _table().get((-(-m // 16) * 16, n, k))


def gemm_a4w4(a, b, a_scales, b_scales):
    out = torch.empty((len(a), len(b)), dtype=torch.bfloat16, device=a.device)
    row = get_GEMM_config(len(a), len(b), 2 * a.shape[1])
    if "_ZN" not in row["kernelName"]:
        return gemm_a4w4_blockscale(a, b, a_scales, b_scales, out, row["splitK"], row["kernelName"])
    _assembly(a, b, a_scales, b_scales, out, row["kernelName"], log2_k_split=row["splitK"])
    return out
""",
    TABLE: f"{HEADER}gfx950,256,16,64,256,0,_ZN_gemm\ngfx950,256,4096,4096,1024,0,_ZN_gemm\n",
    "aiter/configs/model_configs/model.csv": HEADER,
    "hsa/gfx950/f4gemm/f4gemm_bf16_per1x32Fp4.csv": """\
tile_M,tile_N,splitK,bpreshuffle,knl_name,co_name
8,32,0,1,_ZN_gemm,gemm.co
""",
    # It takes the arguments of aiter's binaries, and does not check its column.
    "gemm.hip": """\
#include <hip/hip_runtime.h>
template <typename T> struct alignas(16) Slot { T value; };
struct Arguments {
  Slot<__bf16*> out;
  Slot<const unsigned char*> bias, a, b;
  Slot<unsigned> unused[10], m, n, k;
  Slot<const unsigned char*> a_scales, b_scales;
};
__device__ float value(const unsigned char* codes, const unsigned char* scales, unsigned long index) {
  unsigned code = codes[index / 2] >> index % 2 * 4 & 15;
  float magnitude = (0xC8643210u >> code % 8 * 4 & 15) * __builtin_bit_cast(float, (scales[index / 32] - 1) << 23);
  return code & 8 ? -magnitude : magnitude;
}
extern "C" __global__ void _ZN_gemm(Arguments x) {
  unsigned long row = blockIdx.y * 8 + threadIdx.x / 32, column = blockIdx.x * 32 + threadIdx.x % 32, k = x.k.value;
  if (row >= x.m.value) return;
  float total = 0;
  for (unsigned i = 0; i < k; ++i) {
    total += value(x.a.value, x.a_scales.value, row * k + i) *
             value(x.b.value, x.b_scales.value, column % x.n.value * k + i);
  }
  x.out.value[row * x.n.value + column] = total;
}
""",
}


def auditable_checkout(folder):
    made_up_checkout(folder, FILES)
    hipcc.run(["hipcc", "--genco", "gemm.hip", "-o", BINARIES_IN_CHECKOUT / "gemm.co"], folder)
    write(folder, {".gitignore": "results/\nreports/\n", ACCEPTED: ACCEPTED_HOST_CODE})
    return folder


def replace(folder, name, old, new):
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))
