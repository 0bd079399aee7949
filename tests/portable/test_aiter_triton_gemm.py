"""The stand-ins for aiter's four Triton GEMMs, and their settings."""

import json
from pathlib import Path

import pytest
import torch
from hypothesis import given, strategies as st

from harness.portable import observe
from harness.portable.aiter.standin.triton_configs import get_splitk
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


def modules():
    """Install aiter, and return its modules of afp4 and of a16 GEMMs."""
    basic = install().ops.triton.gemm.basic
    return basic.gemm_afp4wfp4, basic.gemm_a16wfp4


@pytest.mark.slow
@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
def test_plain_forms_honour_strides_and_short_splits():
    (afp4, a16) = modules()
    problem = Problem(35, 80, 384)
    column_major = problem.a_scales.T.contiguous().T
    y = problem.output()[:35].T.contiguous().T
    config = CONFIG | {"BLOCK_SIZE_K": 128, "NUM_KSPLIT": 3, "GROUP_SIZE_M": 2}
    assert afp4.gemm_afp4wfp4(problem.a_codes, problem.b_codes, column_major, problem.b_scales, y=y, config=config) is y
    assert problem.is_answer(y)
    assert "SPLITK_BLOCK_SIZE" not in config
    assert problem.is_answer(a16.gemm_a16wfp4(problem.a, problem.b_codes, problem.b_scales, config=config))


@in_worker("cpu", "gpu")
def test_a_partial_step_reads_past_the_scales():
    (afp4, a16) = modules()
    problem = Problem(4, 64, 384)
    b = (problem.b_codes, problem.b_scales.clone())
    assert not a16.gemm_a16wfp4(problem.a, *b, config=CONFIG)[:, -1].isfinite().any()
    assert warned("does not divide")
    roomy = [torch.nn.functional.pad(scales, (0, 4))[:, :12] for scales in (problem.a_scales, problem.b_scales)]
    assert problem.is_answer(afp4.gemm_afp4wfp4(problem.a_codes, problem.b_codes, *roomy, config=CONFIG))


@in_worker("cpu", "gpu")
def test_the_switch_to_16_bit_partial_sums_and_a_replaced_config_are_honoured():
    (afp4, _) = modules()
    problem = Problem(32, 64, 1024)
    arguments = (problem.a_codes, problem.b_codes, problem.a_scales, problem.b_scales)
    afp4._get_config = lambda m, n, k: (CONFIG | {"NUM_KSPLIT": 4}, True)
    assert problem.is_answer(afp4.gemm_afp4wfp4(*arguments, y=problem.output()))
    afp4.set_use_gemm_splitk_bf16(True)
    assert not problem.is_answer(afp4.gemm_afp4wfp4(*arguments, y=problem.output()))


@in_worker("cpu")
def test_a_shipped_config_is_the_leaderboards_or_unsupported():
    afp4, _ = modules()
    assert [afp4._get_config(m, 2112, 3584)[0]["NUM_KSPLIT"] for m in (16, 64)] == [14, 1]
    with pytest.raises(observe.Unsupported, match="harness setup aiter"):
        afp4._get_config(16, 8192, 4096)


@pytest.mark.slow
@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
def test_preshuffled_a16_returns_partials_only_when_it_really_splits():
    (_, a16) = modules()
    problem = Problem(5, 96, 768)
    call = a16.gemm_a16wfp4_preshuffle
    partials = call(problem.a, *problem.preshuffled, config=CONFIG | {"NUM_KSPLIT": 4}, skip_reduce=True)
    assert (partials.shape, partials.dtype) == ((3, 5, 96), torch.float32)
    assert problem.is_answer(partials.sum(0).bfloat16())
    assert warned("reads past the end of w")
    config = a16.serialize_dict(CONFIG | {"NUM_KSPLIT": 2})
    assert problem.is_answer(
        a16.gemm_a16wfp4_preshuffle_(problem.a, *problem.preshuffled, config=config, skip_reduce=True)
    )


@in_worker("cpu", "gpu")
def test_preshuffled_afp4_takes_plain_scales_below_32_rows():
    call = modules()[0].gemm_afp4wfp4_preshuffle
    few = Problem(31, 64, 512)
    many = Problem(32, 64, 512)
    w, w_scales = few.preshuffled
    config = CONFIG | {"NUM_KSPLIT": 2}
    assert few.is_answer(call(few.a_codes, w, few.a_scales, w_scales, config=config))
    assert config["SPLITK_BLOCK_SIZE"] == 256
    assert warned("NUM_KSPLIT=2")
    assert many.is_answer(call(many.a_codes, w, many.a_scales_shuffled.view(8, -1), w_scales))
    with pytest.raises(AssertionError, match="BLOCK_SIZE_M"):
        call(many.a_codes, w, many.a_scales_shuffled.view(8, -1), w_scales, config=dict(CONFIG))


@in_worker("cpu", "gpu")
def test_atomic_add_keeps_what_y_holds():
    (_, a16) = modules()
    problem = Problem(32, 64, 512)
    arguments = (problem.a, problem.b_codes, problem.b_scales, True)
    assert problem.is_answer(a16.gemm_a16wfp4(*arguments, config=CONFIG | {"NUM_KSPLIT": 2}))
    assert warned("ignores NUM_KSPLIT")
    assert torch.equal(a16.gemm_a16wfp4(*arguments, y=problem.output(), config=CONFIG), problem.expected + 7)


@in_worker("gpu")
@pytest.mark.parametrize("tile", [(4, 32, 1024), (32, 128, 512), (64, 32, 256), (256, 256, 256)], ids=str)
def test_any_tile_fits_the_gpu(tile):
    (_, a16) = modules()
    problem = Problem(70, 320, 2048)
    config = CONFIG | dict(zip(("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"), tile, strict=True))
    assert problem.is_answer(a16.gemm_a16wfp4_preshuffle(problem.a, *problem.preshuffled, config=config))


@in_worker("cpu")
def test_config_files_are_read_by_shape_and_then_by_m():
    call = modules()[1].gemm_a16wfp4_preshuffle
    from aiter.ops.triton.utils._triton.arch_info import get_arch
    from aiter.ops.triton.utils.core import AITER_TRITON_CONFIGS_PATH

    by_m = {"M_LEQ_8": CONFIG | {"NUM_KSPLIT": 4}, "any": CONFIG | {"NUM_KSPLIT": 2}}
    name = f"gemm/{get_arch()}-GEMM-A16WFP4_PRESHUFFLED-N=64-K=1024.json"
    Path(AITER_TRITON_CONFIGS_PATH, name).write_text(json.dumps(by_m))
    for m, n, shape in [(5, 64, (4, 5, 64)), (9, 64, (2, 9, 64)), (5, 128, (5, 128))]:
        problem = Problem(m, n, 1024)
        assert call(problem.a, *problem.preshuffled, skip_reduce=True).shape == shape


@in_worker("cpu")
def test_refusals():
    call = modules()[1].gemm_a16wfp4_preshuffle
    problem = Problem(4, 64, 768)
    w, scales = problem.preshuffled
    for error, cause, config in [
        (KeyError, "lacks waves_per_eu", {key: CONFIG[key] for key in CONFIG.keys() - {"waves_per_eu"}}),
        (KeyError, "does not take: BLOCK_M", CONFIG | {"BLOCK_M": 16, "kpack": 1}),
        (ValueError, "no power of two", CONFIG | {"BLOCK_SIZE_N": 96}),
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
    assert get_splitk(k // 2, 512, asked) == (k // got, 512, got)


@given(st.integers(1, 200), st.sampled_from([64, 128, 256, 512]), st.integers(1, 32))
def test_splits_are_whole_steps_that_cover_k_exactly(k_in_64s, step, asked):
    k = 64 * k_in_64s
    chunk, _, count = get_splitk(k // 2, step, asked)
    assert chunk % step == 0
    assert 1 <= count <= asked
    assert chunk * count == k or (count == 1 and chunk >= k)
