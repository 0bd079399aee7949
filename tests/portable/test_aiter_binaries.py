"""AMD's own binaries behind gemm_a4w4_asm, and the stand-in beside them and beside aiter's own Python."""

import importlib
import json
import os
import sys

import pytest
import torch

from harness import Session
from harness.config.variants import select_variants
from harness.paths import builtin_root
from harness.portable import aiter_files, observe
from harness.portable.aiter.asm_kernels import kernels
from harness.portable.aiter.standin.triton_gemm import DEFAULT_STEPS
from harness.portable.aiter_files import setup
from harness.workflows.verification import verify
from tests import golden
from tests.cli import harness, keep_warm, write_variant
from tests.portable.aiter_worker import Problem, install, warned
from tests.portable.test_aiter_a4w4 import SMALL, SPLITTING
from tests.portable.test_aiter_setup import needs_binaries
from tests.portable.test_aiter_triton_gemm import CONFIG
from tests.portable.triton_worker import in_worker

WIDE_TILE = """
    import aiter, torch
    from aiter.ops.triton.quant import dynamic_mxfp4_quant

    def custom_kernel(data):
        codes, scales = dynamic_mxfp4_quant(data[0])
        scales = aiter.fp4_utils.e8m0_shuffle(scales)
        out = torch.empty((32, len(data[1])), dtype=torch.bfloat16, device="cuda")
        name = "_ZN5aiter42f4gemm_bf16_per1x32Fp4_BpreShuffle_224x256E"
        return aiter.gemm_a4w4_asm(codes.view(aiter.dtypes.fp4x2), data[3], scales, data[4], out, name)[: len(codes)]
"""


@pytest.fixture
def ck_set_up(aiter_checkout, tmp_path):
    assert harness("setup", "ck", cwd=tmp_path, env={"HARNESS_AITER": tmp_path}).code == 0
    return tmp_path


@needs_binaries
@in_worker("cpu")
def test_every_binary_is_exact_and_is_named_among_the_calls():
    aiter = install(binaries=True)
    problem = Problem(33, 512, 512)
    a, shuffled, *scales = problem.a4w4
    for name, kernel in kernels().items():
        out = torch.zeros((64 if kernel.shuffled else 256, 512), dtype=torch.bfloat16, device="cuda")
        b = shuffled if kernel.shuffled else problem.data[2]
        assert problem.is_answer(aiter.gemm_a4w4_asm(a, b, *scales, out, name)), name
        seen = observe.take()
        assert kernel.stem in seen.calls
        assert seen.fidelity == "emulated"
        assert not seen.stand_in_gemm


@needs_binaries
@in_worker("cpu")
def test_the_stand_in_splits_and_scales_as_the_binary_does():
    aiter = install(binaries=True)
    problem = Problem(33, 256, 1024)
    real = aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), SPLITTING, alpha=0.5, log2_k_split=1)
    setup.binaries = None
    assert torch.equal(real, aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), SPLITTING, alpha=0.5, log2_k_split=1))


@needs_binaries
@in_worker("cpu")
def test_a_partial_step_of_k_is_wrong_and_says_why():
    aiter = install(binaries=True)
    problem = Problem(5, 192, 320)
    assert not problem.is_answer(aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), SMALL))
    assert warned("Pad K with zeros")


@needs_binaries
@pytest.mark.slow
def test_a_wide_tile_fails_where_it_overruns_also_after_a_pass_on_the_stand_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = str(write_variant(tmp_path, "wide", WIDE_TILE))
    keep_warm(monkeypatch)
    with Session(device="cpu") as session:
        run = session.test(path, shapes=["16x320x256", "16x512x256"])
        ragged, whole = sorted(run.results, key=lambda result: result.case["n"])
        assert (ragged.status, whole.status, run.environment.aiter_binaries) == ("fail", "pass", "f3be04a12a")
        assert "n = 320 is not a multiple of 256" in ragged.message

        for result in run.results:  # as on NVIDIA
            result.status = "pass"
            result.official_status = "pass"
            result.stand_in = True
        session.runner.environment.backend = "cuda"
        verify(session, select_variants(session.workspace, [path]), run.results)
        assert (ragged.official_status, whole.official_status) == ("fail", "pass")
        assert ragged.message.startswith("on gfx950, emulated")


def answers(aiter):
    """Return the results of calls that both the stand-in and a checkout have."""
    x = golden.matrix(40, 512, 1).to("cuda")
    x[0, :32] = torch.arange(32, device="cuda") / 4 - 2
    quantisers = {
        "triton": aiter.ops.triton.quant.dynamic_mxfp4_quant,
        "hip": aiter.get_hip_quant(aiter.QuantType.per_1x32),
    }
    found = {}
    for name, quantiser in quantisers.items():
        codes, scales = quantiser(x)
        found[name] = codes.view(torch.uint8).tolist(), scales.view(torch.uint8).tolist(), scales.stride()
    problem = Problem(5, 64, 1536)
    multiply = aiter.ops.triton.gemm.basic.gemm_a16wfp4.gemm_a16wfp4_preshuffle
    for splits in (2, 4):
        config = CONFIG | {"BLOCK_SIZE_K": 512, "NUM_KSPLIT": splits}
        found[splits] = multiply(problem.a, *problem.preshuffled, config=config, skip_reduce=True).tolist()
    return found


@pytest.mark.slow
@in_worker("cpu")
def test_the_stand_in_answers_as_the_leaderboards_checkout_does(aiter_checkout):
    ours = answers(install())
    aiter_files.root.cache_clear()
    del sys.meta_path[0]
    aiter = install(aiter_checkout)
    for module in ("quant", "gemm.basic.gemm_a16wfp4"):
        importlib.import_module(f"aiter.ops.triton.{module}")
    assert ours == answers(aiter)


@pytest.mark.parametrize("call", DEFAULT_STEPS)
def test_no_shipped_config_has_a_partial_step_where_the_stand_in_uses_its_own(aiter_checkout, call):
    def steps(file):
        return {config["BLOCK_SIZE_K"] for config in json.loads(file.read_text()).values()}

    folder = aiter_checkout / "aiter/ops/triton/configs/gemm"
    stem = {"gemm_afp4wfp4": "gfx950-GEMM-AFP4WFP4", "gemm_a16wfp4_preshuffle": "gfx950-GEMM-A16WFP4_PRESHUFFLED"}[call]
    assert steps(folder / f"{stem}.json") == {DEFAULT_STEPS[call]}
    files = list(folder.glob(f"{stem}-N=*.json"))
    assert files
    for file in files:
        k = int(file.stem.partition("K=")[2])
        assert all(k % step == 0 for step in steps(file)), file.name


@pytest.mark.slow
def test_the_stand_ins_estimate_of_a16wfp4_is_within_a_tenth_of_aiters(aiter_checkout, tmp_path):
    def benchmarks(settings):
        (tmp_path / "harness.yaml").write_text(settings)
        done = harness("bench", builtin_root() / "variants/a16wfp4.py", "--device", "cpu", "--json", cwd=tmp_path)
        results = [result for result in done.json["results"] if result["set"] == "benchmark"]
        return sorted(results, key=lambda result: list(result["case"].values()))

    pairs = list(zip(benchmarks("{}"), benchmarks(f"aiter_source: {aiter_checkout}"), strict=True))
    assert len(pairs) == 6
    for ours, real in pairs:
        assert (ours["stand_in"], real["stand_in"]) == (True, False)
        assert ours["estimate"]["ns"] == pytest.approx(real["estimate"]["ns"], rel=0.1), ours["case"]


@pytest.mark.slow
@in_worker("cpu")
def test_aiters_own_ck_kernel_is_exact_and_refuses_what_the_stand_in_refuses(aiter_checkout, ck_set_up):
    os.environ["HARNESS_AITER"] = str(ck_set_up)
    multiply = install(aiter_checkout).gemm_a4w4_blockscale
    for shape in [(64, 128, 1024), (5, 192, 768)]:
        problem = Problem(*shape)
        assert problem.is_answer(multiply(*problem.a4w4, problem.output()))
    assert not observe.current().stand_in_gemm
    for k in (512, 832):
        problem = Problem(5, 64, k)
        with pytest.raises(RuntimeError, match="not supported"):
            multiply(*problem.a4w4, problem.output())
