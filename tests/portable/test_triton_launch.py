"""Launch options, autotuning, fidelity, and accesses outside a tensor."""

import contextlib
import io
import os
import re
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from harness.paths import cache_root
from harness.portable import emulation, observe
from harness.portable.observe import KernelFault
from tests.portable.test_triton_language import narrow, same, zeros
from tests.portable.test_triton_matrix import product
from tests.portable.triton_worker import in_worker, line_of

pytestmark = pytest.mark.triton


@triton.jit
def put(pointers, values):
    tl.store(pointers, values)


@triton.jit
def shift(source, out, read_at, write_at):
    lanes = tl.arange(0, 16)
    put(out + write_at + lanes, tl.load(source + read_at + lanes) + 1)


@in_worker("cpu")
def test_a_store_outside_a_tensor_fails_at_its_line_even_if_it_lands_in_another():
    out, source = sorted((zeros(16), zeros(16)), key=torch.Tensor.data_ptr)
    for write_at in (2, 1 << 20, (source.data_ptr() - out.data_ptr()) // 4 % (1 << 28)):
        with pytest.raises(KernelFault, match=f"{line_of(put, 'tl.store')}: Triton kernel shift stores outside out"):
            shift[(1,)](source, out, 0, write_at)
    same(source, [0] * 16)
    assert "stores outside out" in observe.take().warnings[0]


@in_worker("cpu")
def test_a_load_outside_a_tensor_warns_and_a_view_may_use_its_whole_allocation():
    source = zeros(16) + 5
    out = zeros(16)
    shift[(1,)](source[:4], out[:4], 0, 0)
    assert observe.take().warnings == []
    shift[(1,)](source, out, 12, 0)
    same(out, [6] * 4 + [torch.nan] * 12)
    (warning,) = observe.take().warnings
    assert warning.startswith(f"{line_of(shift, 'tl.load')}: Triton kernel shift loads outside source")


@triton.jit
def unwaited(source, out):
    at = tl.arange(0, 64)
    x = tl.inline_asm_elementwise("global_load_dword $0, $1, off", "=v,v", [source + at], tl.float32, False, 1)
    tl.store(out + at, x + 1)


@triton.jit
def overlapping(out):
    tl.store(out + tl.arange(0, 16), tl.program_id(0))


@in_worker("cpu")
def test_a_missing_wait_and_a_race_between_programs_fail_at_their_lines():
    with pytest.raises(KernelFault, match=f"{line_of(unwaited, 'tl.store')}: Triton kernel unwaited uses a register"):
        unwaited[(1,)](zeros(64), zeros(64))
    with pytest.raises(
        KernelFault, match=f"{line_of(overlapping, 'tl.store')}: .* race in out .* another workgroup's store"
    ):
        overlapping[(2,)](zeros(16))


@gluon.jit
def doubled(source, target):
    at = gl.arange(0, 256, layout=gl.BlockedLayout([1], [64], [4], [0]))
    gl.amd.cdna4.buffer_store(gl.amd.cdna4.buffer_load(source, at) * 2, target, at)


@in_worker("cpu")
def test_a_gluon_kernel_runs():
    source = torch.arange(256.0, device="cuda")
    target = zeros(256)
    doubled[(1,)](source, target)
    same(target, source * 2)


@triton.jit
def talkative(source):
    tl.device_print("seen", tl.load(source + tl.arange(0, 64)))


@in_worker("cpu")
def test_what_a_kernel_prints_is_shown():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        talkative[(1,)](torch.arange(64.0, device="cuda") / 4, num_warps=1)
    assert printed.getvalue().splitlines()[63] == "pid (0, 0, 0) idx (63) seen: 15.750000"


@triton.jit
def wait_for_all(arrived):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass


@in_worker("cpu")
def test_programs_can_wait_for_later_ones():
    arrived = zeros(1, dtype=torch.int32)
    wait_for_all[(40,)](arrived)
    same(arrived, [40])


@pytest.mark.slow
@in_worker("cpu")
def test_waiting_in_vain_is_no_hang():
    with pytest.raises(KernelFault, match="waits for ever"):
        wait_for_all[(2,)](zeros(1, dtype=torch.int32) - 1, num_warps=1)


@in_worker("cpu", "sm_90", "gpu")
def test_every_launch_notes_its_fidelity():
    x = zeros(16)
    expected = "ported" if triton.runtime.driver.active.get_current_target().backend == "cuda" else "emulated"
    for _ in range(2):
        observe.take()
        shift[(1,)](x, x, 0, 0)
        assert observe.take().fidelity == ("native" if vars(torch.version)["hip"] else expected)


def tuned(last=(), **how):
    """Return `accumulate` under an autotuner. `last` adds to its last configuration, and `how` holds its options."""
    amd = {"waves_per_eu": 2, "matrix_instr_nonkdim": 16, "kpack": 1}
    configs = [triton.Config({"block": block, **amd}) for block in (8, 16, 32)]
    configs[-1].kwargs.update(last)
    heuristics = triton.heuristics({"even": lambda args: args["n"] % args["block"] == 0})
    return triton.autotune(configs, key=["n"], **how)(heuristics(accumulate))


@triton.jit
def accumulate(out, n, block: tl.constexpr, even: tl.constexpr, waves_per_eu: tl.constexpr):
    tl.static_assert(block > 8)
    lanes = tl.program_id(0) * block + tl.arange(0, block)
    tl.atomic_add(out + lanes, waves_per_eu, mask=None if even else lanes < n)


@in_worker("cpu", "sm_90", "gpu")
def test_autotuning_skips_what_does_not_fit_and_takes_amd_options():
    emulation.watch()
    out = zeros(64, dtype=torch.int32)
    tuned(reset_to_zero=["out"])[lambda meta: (triton.cdiv(40, meta["block"]),)](out, 40)
    same(out, [2] * 40 + [0] * 24)
    found = emulation.take()
    assert found.errors == []
    assert [launch.name for launch in found.launches] in ([], ["accumulate"])  # recorded on a CPU, without the trials


@in_worker("cpu", "gpu")
def test_autotuning_spoils_an_accumulator_that_is_not_reset():
    out = zeros(32, dtype=torch.int32)
    tuned()[(1,)](out, 32)
    assert out[0] > 2


@in_worker("cpu")
def test_every_configuration_is_compiled():
    with pytest.raises(emulation.Rejected, match="waves_per_cu"):
        tuned(last={"waves_per_cu": 2})[(1,)](zeros(32, dtype=torch.int32), 32)


@in_worker("sm_90")
def test_nvidia_converts_through_32_bits_and_multiplies_float32_in_full():
    ptx = narrow[(1,)](zeros(16), zeros(3, 16, dtype=torch.uint8), zeros(2, 16, dtype=torch.int32)).asm["ptx"]
    assert set(re.findall(r"cvt\.rzi\.([su]\d+)", ptx)) == {"s32", "u32"}
    assert "tf32" not in product[(1,)](zeros(32, 64), zeros(32, 64), zeros(32, 32)).asm["ptx"]


@triton.jit
def with_ptx(out):
    tl.store(out, tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [tl.load(out)], tl.int32, is_pure=True, pack=1))


@in_worker("sm_90")
def test_ptx_passes_through():
    assert "brev.b32" in with_ptx.warmup(zeros(1, dtype=torch.int32), grid=(1,)).asm["ptx"]


@in_worker("sm_90")
def test_adapted_binaries_stay_apart_from_ordinary_ones():
    from triton.backends.nvidia.compiler import CUDABackend

    from harness.portable.triton_adapt import cuda

    adapted = shift.warmup(zeros(16), zeros(16), 0, 0, grid=(1,))
    assert all(path.startswith(str(cache_root())) for path in adapted.metadata_group.values())
    CUDABackend.hash = cuda._stock_hash
    assert triton.jit(shift.fn).warmup(zeros(16), zeros(16), 0, 0, grid=(1,)).hash != adapted.hash


@triton.jit
def amd_only_format(out):
    tl.store(out, tl.load(out).to(tl.float8e4b8).to(tl.float32))


@in_worker("sm_90")
def test_what_only_nvidia_refuses_is_unsupported_and_what_gfx950_refuses_too_is_an_error():
    with pytest.raises(observe.Unsupported, match=f"amd_only_format on NVIDIA .{line_of(amd_only_format, 'tl.store')}"):
        amd_only_format[(1,)](zeros(1))
    with pytest.raises(emulation.Rejected):
        accumulate[(1,)](zeros(8, dtype=torch.int32), 8, 8, True, 1)


@triton.jit
def pipelined(a, b, out, steps):
    square = tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        total = tl.dot(tl.load(a + square + step * 8192), tl.load(b + square + step * 8192).T, total)
    tl.store(out, tl.sum(total))


@in_worker("sm_90")
def test_a_kernel_too_big_for_this_gpus_shared_memory_runs_with_one_stage():
    triton.runtime.driver.active.utils.get_device_properties = lambda device: {"max_shared_mem": 48 * 1024}
    ones = zeros(2, 8192, dtype=torch.bfloat16) + 1
    out = zeros(1)
    pipelined[(1,)](ones, ones, out, 2, num_stages=3)
    same(out, [64 * 64 * 256])
    assert "ran with num_stages=1" in observe.take().warnings[0]


@pytest.mark.slow
def test_preloading_comes_before_triton_and_starts_no_thread_or_device():
    script = """
import sys, threading
from harness.portable import emulation, triton_adapt
assert "triton" not in sys.modules
triton_adapt.preload("cuda")
import torch, triton
assert isinstance(triton.language.sum, triton.JITFunction)
assert threading.active_count() == 1 and not torch.cuda.is_initialized() and triton.runtime.driver._active is None
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "TRITON_INTERPRET": "1"}, check=True)
