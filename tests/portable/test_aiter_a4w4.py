"""The stand-ins for aiter's ASM and CK GEMMs, and the tuning table that chooses between them."""

import os
from pathlib import Path

import pytest
import torch

from harness.analysis.estimate import why_no_estimate
from harness.portable import emulation, observe
from harness.portable.aiter import tuning_table
from harness.portable.aiter.asm_kernels import choose, kernels, leaderboard_kernel
from harness.portable.aiter.state import on_gpu
from harness.problem.check import compare
from harness.problem.mxfp4.formats import dequantise
from tests.portable.aiter_worker import Problem, install, warned
from tests.portable.triton_worker import in_worker

SMALL = "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E"
SPLITTING = "_ZN5aiter42f4gemm_bf16_per1x32Fp4_BpreShuffle_256x256E"
UNSHUFFLED = "_ZN5aiter44f4gemm_bf16_per1x32Fp4_noBpreShuffle_256x256E"
HEADER = "cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"


@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
@pytest.mark.parametrize("shape", [(33, 192, 512), (5, 64, 256)], ids=str)
def test_asm_is_exact_and_stops_at_row_m(shape):
    aiter = install()
    problem = Problem(*shape)
    out = problem.output()
    assert aiter.gemm_a4w4_asm(*problem.a4w4, out, SMALL) is out
    assert problem.is_answer(out)
    assert (out[problem.m :] == 7).all()
    assert observe.current().stand_in_gemm
    assert observe.current().fidelity != "native"
    assert warned("`harness setup`") == (not on_gpu())


@in_worker("cpu", "gpu")
def test_the_stand_in_is_no_kinder_than_the_binaries():
    aiter = install()
    short = Problem(5, 64, 320)
    ragged = Problem(5, 320, 256)
    with pytest.raises(observe.KernelFault, match="writes into the next row"):
        aiter.gemm_a4w4_asm(*ragged.a4w4, ragged.output(), SPLITTING)
    with pytest.raises(observe.Unsupported, match="`harness setup`"):
        aiter.gemm_a4w4_asm(*short.a4w4, short.output(), SMALL)


@in_worker("cpu", "gpu")
def test_ck_needs_three_whole_steps_in_each_split():
    aiter = install()
    for k, log2_splits in [(512, 0), (832, 0), (1024, 1), (1792, 1)]:
        refused = Problem(5, 64, k)
        with pytest.raises(RuntimeError, match="This GEMM is not supported!"):
            aiter.gemm_a4w4_blockscale(*refused.a4w4, refused.output(), log2_splits)
    problem = Problem(5, 64, 1536)
    assert problem.is_answer(aiter.gemm_a4w4_blockscale(*problem.a4w4, problem.output()))
    with pytest.raises(observe.Unsupported, match="`harness setup`"):
        aiter.gemm_a4w4_blockscale(*problem.a4w4, problem.output(), splitK=1)


@pytest.mark.parametrize(("m", "n"), [(4, 2880), (16, 2112), (32, 4096), (32, 2880), (256, 2880)])
def test_the_tasks_untuned_shapes_get_the_tile_that_the_leaderboards_logs_name(m, n):
    assert choose(m, n, 0) == (leaderboard_kernel(192, 128), 0)


@in_worker("cpu")
def test_without_a_name_shuffled_weights_are_assumed_and_none_may_split():
    aiter = install()
    problem = Problem(32, 512, 4096)
    assert problem.is_answer(
        aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), "", bpreshuffle=False, log2_k_split=0)
    )
    assert warned("ignores bpreshuffle=False")
    assert not problem.is_answer(aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), ""))
    assert warned("partial sums")


@in_worker("gpu")
def test_every_kernel_name_and_id_runs():
    aiter = install()
    problem = Problem(130, 512, 768)
    for name in kernels().keys() - {UNSHUFFLED}:
        assert problem.is_answer(aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), name)), name
    for kernel_id in range(20):
        assert problem.is_answer(aiter.gemm_a4w4_blockscale_tune(*problem.a4w4, problem.output(), kernel_id))


@in_worker("cpu", "gpu")
def test_split_k_adds_bfloat16_halves_and_only_on_tiles_that_have_it():
    aiter = install()
    problem = Problem(32, 256, 512)
    assert problem.is_answer(aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), SMALL, log2_k_split=1))
    assert warned("ignores log2_k_split")

    a = dequantise(problem.a_codes, problem.a_scales)
    b = dequantise(problem.b_codes, problem.b_scales)
    halves = [(a[:, half] @ b[:, half].T).bfloat16() for half in (slice(256), slice(256, None))]
    for out in (
        aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), SPLITTING, log2_k_split=1),
        aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), "", log2_k_split=3),
    ):
        assert torch.equal(out, halves[0] + halves[1])
        assert not compare(out, problem.expected, 0.01, 0.01).ok
    assert warned("16-bit partial sums")


@in_worker("cpu", "gpu")
def test_alpha_and_bias_count_only_where_the_kernel_reads_them():
    aiter = install()
    problem = Problem(256, 256, 256)
    a, _, a_scales, b_scales = problem.a4w4
    bias = torch.ones((256, 256), device="cuda")
    assert problem.is_answer(aiter.gemm_a4w4_asm(*problem.a4w4, problem.output(), SMALL, bias, 2.0, 1.0))
    assert warned("ignores alpha")
    assert warned("ignores bias")
    out = aiter.gemm_a4w4_asm(a, problem.data[2], a_scales, b_scales, problem.output(), UNSHUFFLED, bias, 2.0, 64.0)
    exact = dequantise(problem.a_codes, problem.a_scales) @ dequantise(problem.b_codes, problem.b_scales).T
    assert torch.equal(out, (2 * exact + 64).bfloat16())


@in_worker("cpu", "gpu")
def test_wrong_layouts_give_wrong_answers_and_not_errors():
    aiter = install()
    problem = Problem(8, 192, 512)
    a, b, a_scales, b_scales = problem.a4w4
    assert not problem.is_answer(aiter.gemm_a4w4(a, problem.data[2], a_scales, b_scales))
    assert not problem.is_answer(aiter.gemm_a4w4(a, b, problem.a_scales.view(a_scales.dtype), b_scales))
    assert warned("past the end of the scales of A")


@in_worker("cpu")
def test_the_torch_operators_are_the_same_calls():
    install()
    problem = Problem(8, 64, 256)
    assert problem.is_answer(torch.ops.aiter.gemm_a4w4_asm.default(*problem.a4w4, problem.output(), SMALL))
    with pytest.raises(observe.Unsupported, match="gemm_a8w8"):
        torch.ops.aiter.gemm_a8w8()


@in_worker("cpu")
def test_a_stand_in_is_listed_by_its_bytes_and_gets_no_estimate():
    aiter = install()
    problem = Problem(32, 64, 768)
    for name, options in {"gemm_a4w4_asm": [SMALL], "gemm_a4w4_blockscale": []}.items():
        with emulation.counted():
            assert problem.is_answer(getattr(aiter, name)(*problem.a4w4, problem.output(), *options))
        (launch,) = emulation.take().launches
        assert (launch.kind, launch.counts.stored_bytes) == ("library", 32 * 64 * 2)
        assert f"stand-in for aiter.{name} " in why_no_estimate([launch])
        assert observe.take().stand_in_gemm


@in_worker("cpu")
def test_a_stand_in_that_a_graph_replays_is_still_known_as_one():
    aiter = install()
    problem = Problem(32, 64, 768)
    out = problem.output()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        aiter.gemm_a4w4_asm(*problem.a4w4, out, SMALL)
    observe.take()
    with emulation.counted():
        graph.replay()
    (launch,) = emulation.take().launches
    assert problem.is_answer(out)
    assert (launch.name, launch.counts.stored_bytes) == ("aiter.gemm_a4w4_asm", 32 * 64 * 2)
    assert observe.current().stand_in_gemm


@in_worker("cpu")
def test_refusals():
    aiter = install()
    problem = Problem(8, 64, 256)
    (a, b, a_scales, b_scales) = problem.a4w4
    out = problem.output()
    asm = aiter.gemm_a4w4_asm
    ck = aiter.gemm_a4w4_blockscale
    for cause, call in {
        "A as fp4x2": lambda: asm(problem.a_codes, b, a_scales, b_scales, out, SMALL),
        "writes bfloat16": lambda: asm(*problem.a4w4, out.float(), SMALL),
        f"Did you mean '{SMALL}'": lambda: asm(*problem.a4w4, out, SMALL.replace("r41", "r42")),
        "into 512 splits": lambda: asm(*problem.a4w4, out, SPLITTING, log2_k_split=9),
        "a str for kernelName": lambda: asm(*problem.a4w4, out, None),
        "outside its output": lambda: asm(*problem.a4w4, out[:4].clone(), SMALL),
        "operands in one dtype": lambda: ck(problem.a_codes, b, a_scales, b_scales, out),
        "scales in one dtype": lambda: ck(a, b, problem.a_scales_shuffled, b_scales, out),
        "bfloat16 or float16": lambda: ck(*problem.a4w4, out.float()),
        "no 20": lambda: aiter.gemm_a4w4_blockscale_tune(*problem.a4w4, out, 20),
    }.items():
        with pytest.raises(RuntimeError, match=cause):
            call()


@in_worker("cpu")
def test_the_csv_steers_gemm_a4w4(tmp_path):
    rows = ["256,16,256,1024,14,0,1.0,a4w4_blockscale_256x32x128,0,0,0", f"256,64,256,1024,0,1,1.0,{SPLITTING},0,0,0"]
    (tmp_path / "tuned.csv").write_text("\r\n".join([HEADER, "", *rows]), encoding="utf-8-sig")
    aiter = install()
    os.environ["AITER_CONFIG_GEMM_A4W4"] = f"{tmp_path / 'tuned.csv'}:{tmp_path / 'absent.csv'}"
    emulation.watch()
    for m, route, exact in [(5, "blockscale", True), (20, "asm", True), (33, "asm", False)]:
        problem = Problem(m, 256, 1024)
        out = aiter.gemm_a4w4(*problem.a4w4)
        assert out.shape == (m, 256)
        assert problem.is_answer(out) == exact
        assert [launch.name for launch in emulation.take().launches] == [f"aiter.gemm_a4w4_{route}"]


@in_worker("cpu")
def test_rows_may_be_added_to_the_shipped_file_or_to_the_loaded_table():
    aiter = install()
    with Path(aiter.jit.core.AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE).open("a") as file:
        file.write(f"256,4,64,512,0,1,1.0,{SPLITTING},0,0,0\n")
    look_up = aiter.get_GEMM_config
    assert [look_up(*shape)["kernelName"] for shape in [(3, 64, 512), (60, 7168, 2048)]] == [SPLITTING, SMALL]
    look_up.gemm_dict[256, 32, 256, 512] = {"kernelName": SPLITTING, "splitK": 1}
    problem = Problem(32, 256, 512)
    assert not problem.is_answer(aiter.gemm_a4w4(*problem.a4w4))
    assert warned("16-bit partial sums")


def test_merging_csv_files(tmp_path):
    def csv(name, *rows, header=HEADER):
        (tmp_path / name).write_text("\n".join([header, *(f"256,4,64,512,0,0,{row},0,0,0" for row in rows)]))
        return tmp_path / name

    slow = csv("slow", "9.5,slow")
    fast = csv("fast", "2,fast")
    for order in ([slow, fast], [fast, slow]):
        assert tuning_table.merge(order)[256, 4, 64, 512]["kernelName"] == "fast"
    assert "repeats a shape" in observe.take().warnings[-1]
    with pytest.raises(FileNotFoundError):
        tuning_table.merge([tmp_path / "absent", fast])
    with pytest.raises(AssertionError, match="columns"):
        tuning_table.merge([fast, csv("swapped", header=HEADER.replace("M,N", "N,M"))])
    with pytest.raises(KeyError, match="splitK"):
        tuning_table.merge([csv("short", header="cu_num,M,N,K")])
