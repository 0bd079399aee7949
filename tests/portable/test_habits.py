"""What submissions do around their kernels gets an MI355X's verdict, or none, and never a wrong one."""

import shutil

import pytest

from tests.cli import by_variant, harness

OPENING = """#!POPCORN leaderboard amd-mxfp4-mm
import subprocess, torch, triton, triton.language as tl
from reference import ref_kernel
custom_kernel = ref_kernel
"""
RIGHT = {
    "compiled_triton": """
@triton.jit
def add(c_ptr, sums_ptr):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.atomic_add(sums_ptr + at, tl.load(c_ptr + at).to(tl.float32))
@torch.compile(mode="reduce-overhead", fullgraph=True)
def custom_kernel(data):
    c = ref_kernel(data)
    sums = torch.zeros(c.shape, device="cuda")
    add[(c.numel() // 64,)](c, sums)
    return sums.bfloat16()
""",
    "scripted": """
@torch.jit.script
def plus_nothing(x: torch.Tensor):
    return x + torch.zeros(1, dtype=x.dtype, device="cuda")
custom_kernel = lambda data: plus_nothing(ref_kernel(data))
""",
    "gpu_operator": """
@torch.library.custom_op("habits::copy", mutates_args=(), device_types="cuda")
def copy(x: torch.Tensor) -> torch.Tensor:
    return x.clone()
copy.register_kernel("cpu")(lambda x: x * 0)
library = torch.library.Library("habits", "FRAGMENT")
library.define("negate(Tensor x) -> Tensor")
library.impl("negate", torch.zeros_like, "CPU")
library.impl("negate", torch.neg, "CUDA")
custom_kernel = lambda data: -torch.ops.habits.negate(copy(ref_kernel(data)))
""",
    "accelerator": """
assert torch.accelerator.is_available() and torch.accelerator.current_accelerator().type == "cuda"
torch.accelerator.synchronize()
""",
    "caught_tool": """
try:
    subprocess.run(["rocm-smi"])
except OSError:
    pass
""",
    "tasks_helpers": """
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from reference import run_torch_fp4_mm
from utils import verbose_allequal
assert verbose_allequal(torch.ones(2), torch.ones(2)) == (True, [])
assert not verbose_allequal(torch.ones(2), torch.ones(2) + 1e-6)[0]
def custom_kernel(data):
    (a, a_scales), (b, b_scales) = map(dynamic_mxfp4_quant, data[:2])
    return run_torch_fp4_mm(a, b, a_scales, b_scales)
""",
}
OTHERS = {
    "tool": ("subprocess.run(['rocm-smi'])", "unsupported", "rocm-smi"),
    "tool_in_shell": ("subprocess.check_output('rocminfo | grep gfx', shell=True)", "unsupported", "rocminfo"),
    "old_type": ("custom_kernel = lambda data: data[0].type(torch.cuda.FloatTensor)", "unsupported", "GPU support"),
    "own_tool": ("subprocess.run(['no-such-program'])", "error", "no-such-program"),
}


@pytest.mark.slow
@pytest.mark.skipif(bool(shutil.which("rocminfo") or shutil.which("rocm-smi")), reason="ROCm's programs are installed")
def test_each_habit_gets_its_verdict(tmp_path):
    (tmp_path / "harness.yaml").write_text("cases: {test: [{m: 8, n: 256, k: 512, seed: 1}]}")
    expected = {name: (text, "pass", "") for name, text in RIGHT.items()} | OTHERS
    for name, (text, _, _) in expected.items():
        (tmp_path / f"{name}.py").write_text(OPENING + text)
    rows = by_variant(
        harness("test", *(f"{name}.py" for name in expected), "--device", "cpu", "--json", cwd=tmp_path).json
    )
    for name, (_, status, cause) in expected.items():
        (row,) = rows[name]
        assert row["status"] == status, (name, row["message"])
        assert cause in row["message"], (name, row["message"])
    for name in ("compiled_triton", "scripted", "gpu_operator"):
        assert rows[name][0]["fidelity"] == "emulated"
    assert "torch.jit.script only checks" in " ".join(rows["scripted"][0]["warnings"])

    table = harness("test", "tool.py", "--device", "cpu", cwd=tmp_path).out
    assert ["tool", "unsupported", "0/1"] in [line.split() for line in table.splitlines()]
