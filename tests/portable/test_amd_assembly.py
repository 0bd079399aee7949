"""On NVIDIA, a Triton kernel with AMD's inline assembly runs in the emulator, with all of the emulator's checks."""

from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler import ASTSource

from harness.portable import emulation, observe
from harness.portable.observe import KernelFault
from harness.portable.triton_adapt import autotuning
from tests.cli import by_variant, harness, write_variant
from tests.portable.test_triton_language import same, zeros
from tests.portable.triton_worker import in_worker, line_of

pytestmark = [
    pytest.mark.triton,
    pytest.mark.skipif(bool(vars(torch.version)["hip"]), reason="ROCm runs AMD's assembly itself"),
]

REVERSE_BITS = "v_bfrev_b32 $0, $1"
REVERSED = [0, -(2**31), 2**30]  # 0, 1 and 2 with their bits reversed


@triton.jit
def fill(out, text: tl.constexpr, block: tl.constexpr = 64):
    """Store what the instruction makes of each index, or without an instruction the index itself."""
    values = tl.arange(0, block)
    if text != "":
        values = tl.inline_asm_elementwise(text, "=v,v", [values], tl.int32, is_pure=True, pack=1)
    tl.store(out + tl.arange(0, block), values)


@in_worker("sm_90", "gpu")
def test_only_the_launches_with_assembly_are_emulated():
    out = zeros(64, dtype=torch.int32)
    fill[(1,)](out, REVERSE_BITS, waves_per_eu=2)
    same(out[:3], REVERSED)
    assert observe.take().fidelity == "emulated"

    fill[(1,)](out, "")
    assert observe.take().fidelity == "ported"
    same(out[:3], [0, 1, 2])


@in_worker("sm_90", "gpu")
def test_a_store_out_of_bounds_is_a_fault():
    with pytest.raises(KernelFault, match=line_of(fill, "tl.store")):
        fill[(1,)](zeros(32, dtype=torch.int32), REVERSE_BITS)


@in_worker("sm_90", "gpu")
def test_a_compiled_kernel_that_is_launched_directly_is_emulated_too():
    out = zeros(64, dtype=torch.int32)
    compiled = fill.warmup(out, REVERSE_BITS, grid=(1,))
    assert not out.any()
    observe.take()
    compiled[(1, 1, 1)](out, REVERSE_BITS, 64)
    same(out[:3], REVERSED)
    assert observe.take().fidelity == "emulated"


@in_worker("sm_90", "gpu")
def test_every_autotune_configuration_is_recorded_and_only_the_first_runs():
    configurations = [triton.Config({"block": 64}), triton.Config({"block": 128})]
    tuned = triton.autotune(configurations, key=[])(fill)
    gpu_timer = tuned.do_bench
    out = zeros(128, dtype=torch.int32)
    tuned[(1,)](out, REVERSE_BITS)
    same(out[:3], REVERSED)
    assert not out[64:].any()
    assert len(autotuning.fitting["fill"]) == 2
    assert tuned.do_bench is gpu_timer


@in_worker("sm_90")
def test_gfx950s_refusal_is_recorded():
    with pytest.raises(emulation.Rejected, match="gfx950 rejects Triton kernel fill"):
        fill[(1,)](zeros(64, dtype=torch.int32), REVERSE_BITS, num_warps=32)
    assert emulation.take().errors


@in_worker("sm_90")
def test_a_kernel_that_is_compiled_by_hand_is_unsupported():
    signature = {"out": "*i32", "text": "constexpr", "block": "constexpr"}
    with pytest.raises(observe.Unsupported, match="compiled by hand"):
        triton.compile(ASTSource(fill, signature, {"text": REVERSE_BITS, "block": 64}))


@in_worker("sm_90", "gpu")
def test_a_host_tensor_is_refused():
    emulation.install("cuda")
    with pytest.raises(ValueError, match="cannot be accessed from Triton"):
        fill[(1,)](torch.zeros(64, dtype=torch.int32), REVERSE_BITS)


@in_worker("gpu")
def test_capturing_it_in_a_graph_is_unsupported():
    out = zeros(64, dtype=torch.int32)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(observe.Unsupported, match="emulated Triton kernel"):
        fill[(1,)](out, REVERSE_BITS)


def test_a_submission_gets_its_verdict_from_the_emulator(tmp_path, device):
    right = Path(__file__).parent / "submissions" / "inline_assembly.py"
    wrong = write_variant(tmp_path, "wrong", right.read_text().replace("packed & 0xFF", "packed & 0x7F"))
    done = harness("test", right, wrong, "--shape", "16x64x1024", "--device", device, "--json", cwd=tmp_path)
    verdicts = {name: (row["status"], row["fidelity"]) for name, (row,) in by_variant(done.json).items()}
    assert verdicts == {"inline_assembly": ("pass", "emulated"), "wrong": ("fail", "emulated")}
