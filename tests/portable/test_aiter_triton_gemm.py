"""The stand-ins for aiter's Triton GEMMs, and their settings."""

import pytest
import torch
from hypothesis import given, strategies as st

from harness.analysis.estimate import why_no_estimate
from harness.portable import emulation, observe
from harness.portable.aiter.standin.triton_configs import split_k
from tests.portable.aiter_worker import Problem, install, warned
from tests.portable.triton_worker import in_worker

CONFIG = {
    "BLOCK_SIZE_M": 16,
    "BLOCK_SIZE_N": 64,
    "BLOCK_SIZE_K": 256,
    "GROUP_SIZE_M": 1,
    "NUM_KSPLIT": 1,
    "num_warps": 4,
    "num_stages": 2,
    "waves_per_eu": 2,
    "matrix_instr_nonkdim": 16,
    "cache_modifier": None,
}


def gemms():
    """Install aiter, and return gemm_afp4wfp4 and gemm_a16wfp4_preshuffle."""
    basic = install().ops.triton.gemm.basic
    return basic.gemm_afp4wfp4.gemm_afp4wfp4, basic.gemm_a16wfp4.gemm_a16wfp4_preshuffle


@pytest.mark.slow
@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
def test_the_plain_form_honours_strides_and_short_splits():
    afp4, _ = gemms()
    problem = Problem(35, 80, 384)
    column_major = problem.a_scales.T.contiguous().T
    y = problem.output()[:35].T.contiguous().T
    config = CONFIG | {"BLOCK_SIZE_K": 128, "NUM_KSPLIT": 3, "GROUP_SIZE_M": 2}
    assert afp4(problem.a_codes, problem.b_codes, column_major, problem.b_scales, y=y, config=config) is y
    assert problem.is_answer(y)
    assert "SPLITK_BLOCK_SIZE" not in config


@in_worker("cpu", "gpu")
def test_a_partial_step_reads_past_the_scales():
    afp4, _ = gemms()
    problem = Problem(4, 64, 384)
    roomy = [torch.nn.functional.pad(scales, (0, 4))[:, :12] for scales in (problem.a_scales, problem.b_scales)]
    assert problem.is_answer(afp4(problem.a_codes, problem.b_codes, *roomy, config=CONFIG))
    out = afp4(problem.a_codes, problem.b_codes, roomy[0], problem.b_scales.clone(), config=CONFIG)
    assert not out[:, -1].isfinite().any()
    assert warned("does not divide")


@in_worker("cpu")
def test_a_call_without_a_config_is_unsupported_where_the_shipped_config_would_show():
    afp4, a16 = gemms()
    problem = Problem(4, 64, 768)
    assert problem.is_answer(afp4(problem.a_codes, problem.b_codes, problem.a_scales, problem.b_scales))
    ragged = Problem(4, 64, 384)
    for call in (
        lambda: afp4(problem.a_codes, problem.b_codes, problem.a_scales, problem.b_scales, skip_reduce=True),
        lambda: afp4(ragged.a_codes, ragged.b_codes, ragged.a_scales, ragged.b_scales),
        lambda: a16(problem.a, *problem.preshuffled),
    ):
        with pytest.raises(observe.Unsupported, match=r"shipped config .*harness setup"):
            call()


@pytest.mark.slow
@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
def test_preshuffled_a16_returns_partials_only_when_it_really_splits():
    _, a16 = gemms()
    problem = Problem(5, 96, 768)
    partials = a16(problem.a, *problem.preshuffled, config=CONFIG | {"NUM_KSPLIT": 4}, skip_reduce=True)
    assert (partials.shape, partials.dtype) == ((3, 5, 96), torch.float32)
    assert problem.is_answer(partials.sum(0).bfloat16())
    assert warned("reads past the end of w")
    assert problem.is_answer(a16(problem.a, *problem.preshuffled, config=CONFIG | {"NUM_KSPLIT": 2}, skip_reduce=True))


@pytest.mark.triton
@in_worker("cpu")
def test_only_a_config_that_was_compared_with_aiter_is_counted_and_estimated():
    afp4, a16 = gemms()
    problem = Problem(5, 128, 1024)

    def launches(gemm, *operands, config):
        with emulation.counted():
            assert problem.is_answer(gemm(*operands, config=config))
        assert observe.take().stand_in_gemm
        return emulation.take().launches

    product, total = launches(a16, problem.a, *problem.preshuffled, config=CONFIG | {"NUM_KSPLIT": 2, "num_warps": 8})
    assert (product.name, product.grid, product.threads) == ("stand_in_gemm", (2, 2, 1), 512)
    assert all("mfma_scale" in instruction for instruction in product.resources.mfma)
    assert product.counts.instructions["mfma"]
    assert why_no_estimate([product, total]) is None
    for uncompared in (
        launches(a16, problem.a, *problem.preshuffled, config=None),
        launches(a16, problem.a, *problem.preshuffled, config=CONFIG | {"GROUP_SIZE_M": 2}),
        launches(a16, problem.a, *problem.preshuffled, config=CONFIG | {"BLOCK_SIZE_M": 4, "num_warps": 8}),
        launches(afp4, problem.a_codes, problem.b_codes, problem.a_scales, problem.b_scales, config=CONFIG),
    ):
        assert "our stand-in for aiter.ops.triton.gemm_a" in why_no_estimate(uncompared)


@pytest.mark.slow
@in_worker("cpu")
def test_a_config_that_does_not_fit_our_kernel_is_unsupported_and_no_failure():
    _, a16 = gemms()
    problem = Problem(4, 64, 256)
    with pytest.raises(observe.Unsupported, match=r"does not compile .*harness setup"):
        a16(problem.a, *problem.preshuffled, config=CONFIG | {"num_warps": 32})


@in_worker("gpu")
@pytest.mark.parametrize("tile", [(4, 32, 1024), (32, 128, 512), (64, 32, 256), (256, 256, 256)], ids=str)
def test_any_tile_fits_the_gpu(tile):
    _, a16 = gemms()
    problem = Problem(70, 320, 2048)
    config = CONFIG | dict(zip(("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"), tile, strict=True))
    assert problem.is_answer(a16(problem.a, *problem.preshuffled, config=config))


@in_worker("cpu")
def test_refusals():
    _, call = gemms()
    problem = Problem(4, 64, 768)
    w, scales = problem.preshuffled
    for error, cause, config in [
        (KeyError, "lacks waves_per_eu", {key: CONFIG[key] for key in CONFIG.keys() - {"waves_per_eu"}}),
        (KeyError, "does not take: BLOCK_M", CONFIG | {"BLOCK_M": 16, "kpack": 1}),
        (ValueError, "not a power of two", CONFIG | {"BLOCK_SIZE_N": 96}),
        (ValueError, "at least 256", CONFIG | {"BLOCK_SIZE_K": 128}),
        (ValueError, "divide 768", CONFIG | {"BLOCK_SIZE_K": 512}),
        (ValueError, "cache_modifier", CONFIG | {"cache_modifier": ".cs"}),
    ]:
        with pytest.raises(error, match=cause):
            call(problem.a, w, scales, config=config)
    with pytest.raises(AssertionError, match="prequant"):
        call(problem.a, w, scales, prequant=False)
    with pytest.raises(KeyError, match=r"w\.view\(torch.uint8\)"):
        call(problem.a, w.view(torch.float4_e2m1fn_x2), scales)


@pytest.mark.parametrize(
    ("k", "asked", "got"), [(7168, 14, 14), (7168, 8, 7), (7168, 4, 2), (1536, 4, 3), (1536, 2, 1)]
)
def test_aiters_own_splits(k, asked, got):
    assert split_k(k, 512, asked) == (k // got, got)


@given(st.integers(1, 200), st.sampled_from([64, 128, 256, 512]), st.integers(1, 32))
def test_splits_are_whole_steps_that_cover_k_exactly(k_in_64s, step, asked):
    k = 64 * k_in_64s
    chunk, count = split_k(k, step, asked)
    assert chunk % step == 0 or count == 1
    assert 1 <= count <= asked
    assert chunk * count == k
