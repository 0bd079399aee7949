"""gfx950's verdict and figures for Triton kernels, with no GPU."""

from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from hypothesis import given, strategies as st

from harness.gfx950 import dispatch
from harness.model.launches import Launch
from harness.portable import emulation, observe
from tests.portable.test_triton_language import same, zeros
from tests.portable.test_triton_launch import pipelined, shift
from tests.portable.test_triton_matrix import assemble, scaled_product
from tests.portable.triton_worker import in_worker, line_of

pytestmark = pytest.mark.triton

# The leaderboard's Triton takes neither on a load. Triton 3.9 takes ".cs".
MODIFIER = tl.constexpr(".cs" if triton.__version__.startswith("3.6") else ".wt")


def rejected(place, reason, launch):
    """Check that a launch is rejected at this place for this reason, which stays on record though it is caught."""
    emulation.watch()
    with pytest.raises(emulation.Rejected, match=f"^{place}: gfx950 rejects Triton kernel .*{reason}") as caught:
        launch()
    assert emulation.take().errors == observe.take().warnings == [str(caught.value)]


@in_worker("cpu")
def test_a_launch_is_recorded_beside_its_execution():
    data = zeros(32, 64, dtype=torch.uint8)
    scales = zeros(32, 4, dtype=torch.uint8)
    out = zeros(32, 32)
    emulation.watch()
    scaled_product[(3, 2)](data, scales, data, scales, out, "e2m1", "e2m1", num_warps=2, matrix_instr_nonkdim=16)
    same(out, torch.ones(32, 32))
    (launch,) = emulation.take().launches
    assert (launch.kind, launch.name, launch.grid, launch.threads) == ("triton", "scaled_product", (3, 2, 1), 128)
    assert (launch.compiler, launch.isa) == (f"Triton {triton.__version__}", None)
    assert list(launch.resources.mfma) == ["v_mfma_scale_f32_16x16x128_f8f6f4"]
    assert launch.resources.vgprs > 0
    assert (launch.resources.vgpr_spills, launch.resources.scratch) == (0, 0)
    assert emulation.take().launches == []


@in_worker("cpu")
def test_a_launch_is_recorded_instead_of_its_execution():
    x = zeros(16)
    shift[(1,)](x, x, 0, 0)
    assert emulation.take().launches == []
    emulation.watch(execute=False, isa=True)
    shift[(1,)](x, x, 0, 0)
    same(x, [1] * 16)
    assert "s_endpgm" in emulation.take().launches[0].isa


@in_worker("cpu")
def test_our_own_kernels_are_listed_without_figures():
    from harness.problem.mxfp4 import kernels

    emulation.watch(execute=False)
    kernels.launch_nothing()
    (launch,) = emulation.take().launches
    assert launch == Launch(kind="library", name=launch.name)


@in_worker("cpu")
def test_occupancy_counts_lds():
    emulation.watch(execute=False, isa=True)
    a = zeros(8192, dtype=torch.bfloat16)
    pipelined[(1,)](a, a, zeros(1), 16, num_stages=4, num_warps=8)
    (launch,) = emulation.take().launches
    assert launch.resources.lds > emulation.LDS_BYTES / 2
    assert launch.resources.occupancy == 2  # one workgroup of eight waves
    assert "; Occupancy: 2\n" not in launch.isa


@triton.jit
def too_many(x):
    lanes = tl.arange(0, 8192)
    values = tl.load(x + lanes)
    tl.store(x + lanes, values - tl.max(values))


@in_worker("cpu")
def test_spills_are_counted():
    emulation.watch(execute=False)
    for waves in (1, 8):
        too_many[(1,)](zeros(8192), num_warps=1, waves_per_eu=waves)
    roomy, tight = (launch.resources for launch in emulation.take().launches)
    assert roomy.vgpr_spills == roomy.scratch == 0
    assert tight.vgpr_spills > 0
    assert tight.scratch > 0
    assert tight.vgprs + tight.agprs <= 64


@triton.heuristics({})
@triton.jit
def decorated(x):
    tl.store(x, fetch(x))


@triton.jit(
    noinline=False,
)
def fetch(x):
    x += 0
    return tl.load(x, cache_modifier=MODIFIER)


@in_worker("cpu")
def test_an_fp4_tensor_is_rejected_with_the_remedy():
    packed = zeros(16, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    rejected(r"test_gfx950.py:\d+", r"pass it as \.view\(torch.uint8\)", lambda: shift[(1,)](packed, packed, 0, 0))


@in_worker("cpu", "sm_90")
def test_a_load_modifier_is_rejected_at_its_line():
    rejected(line_of(fetch, "tl.load"), MODIFIER.value, lambda: decorated[(1,)](zeros(1)))


@in_worker("cpu")
def test_an_option_that_only_nvidia_knows_is_rejected_at_the_launch():
    def launch():
        shift[(1,)](zeros(16), zeros(16), 0, 0, maxnreg=64)

    rejected(line_of(launch, "maxnreg"), "maxnreg", launch)


@triton.jit
def shuffle(x):
    lanes = tl.arange(0, 32768)
    tl.store(x + lanes, tl.gather(tl.load(x + lanes), lanes ^ 0x7000, 0))


@in_worker("cpu")
def test_too_much_lds_and_too_many_threads_are_rejected():
    x = zeros(32768, dtype=torch.int64)

    def deep():
        shuffle[(1,)](x, num_warps=16)

    def wide():
        shift[(1,)](x, x, 0, 0, num_warps=32)

    rejected(line_of(deep, "shuffle"), "LDS .* limit is 163840", deep)
    rejected(line_of(wide, "shift"), "2048 threads", wide)
    with pytest.raises(triton.OutOfResources) as caught:
        wide()
    assert caught.value.limit == 1024


@in_worker("cpu")
def test_assembly_that_does_not_assemble_is_rejected():
    def launch():
        assemble[(1,)](zeros(64, dtype=torch.int32), "v_cvt_scalef32_pk_fp4_bf16 $0, $1")

    rejected(line_of(launch, "assemble["), "too few operands", launch)


@triton.jit
def tiny_product(x):
    codes = tl.load(x + tl.arange(0, 2048))
    scales = tl.load(x + tl.arange(0, 128)).reshape(32, 4)
    sums = tl.dot_scaled(
        codes.reshape(32, 64), scales, "e2m1", codes.reshape(128, 16), scales, "e2m1", rhs_k_pack=False
    )
    tl.store(x, tl.sum(sums))


@pytest.mark.slow
@in_worker("cpu")
def test_a_failure_deep_in_the_compiler_gives_a_line_and_a_reason():
    with pytest.raises(emulation.Rejected, match=r"^test_gfx950.py:\d+: ") as caught:
        tiny_product[(1,)](zeros(2048, dtype=torch.uint8), num_warps=1)
    assert "PassManager" not in str(caught.value)
    assert "Failures have been detected" not in str(caught.value)


def occupancy(by_registers, lds, threads):
    descriptor = SimpleNamespace(rsrc1=64 // by_registers - 1)
    return dispatch.occupancy(SimpleNamespace(descriptor=descriptor, metadata={}, lds=0), threads, lds)


def test_occupancy_of_known_cases():
    assert occupancy(8, 0, 256) == 8
    assert occupancy(8, 40 * 1024, 256) == 4
    assert occupancy(8, 40 * 1024 + 1, 256) == 3
    assert occupancy(8, 160 * 1024, 1024) == 4
    assert occupancy(2, 1024, 256) == 2


@given(
    st.integers(1, 8), st.integers(0, emulation.LDS_BYTES), st.integers(0, emulation.LDS_BYTES), st.integers(1, 1024)
)
def test_more_lds_never_raises_occupancy(by_registers, one, other, threads):
    less, more = (occupancy(by_registers, lds, threads) for lds in sorted((one, other)))
    assert 1 <= more <= less <= by_registers
