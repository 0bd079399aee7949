"""`harness export --format aiter`, with AMD's aiter where a test needs one."""

import csv
import json

import pytest

from tests.cli import harness, write_variant
from tests.runs import CPU, H100, MI355X, make_run, store
from tests.sweeps.test_answers import estimate_from_times

EXPORT = ("export", "--format", "aiter")
OUR_TABLE = "aiter-tables/aiter/configs/model_configs/harness_a4w4_blockscale_tuned_gemm.csv"

ASSEMBLY = """
import aiter, torch
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.utility.fp4_utils import e8m0_shuffle

TUNE = {"tile": ["32x128", "64x128"]}
TUNED = {}

def custom_kernel(data):
    a, _, _, b, b_scales = data
    tile = TUNED.get((len(a), len(b), a.shape[1]), {"tile": "32x128"})["tile"]
    packed, scales = dynamic_mxfp4_quant(a)
    out = torch.empty((64, len(b)), dtype=torch.bfloat16, device=a.device)
    name = f"f4gemm_bf16_per1x32Fp4_BpreShuffle_{tile}"
    scales = e8m0_shuffle(scales).view(b_scales.dtype)
    aiter.gemm_a4w4_asm(packed.view(b.dtype), b, scales, b_scales, out, f"_ZN5aiter{len(name)}{name}E", log2_k_split=0)
    return out[: len(a)]
"""
TRITON = """
import torch
from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import gemm_a16wfp4_preshuffle

def custom_kernel(data):
    a, _, _, b, scales = data
    config = dict(BLOCK_SIZE_M=16, BLOCK_SIZE_N=32, BLOCK_SIZE_K=256, GROUP_SIZE_M=1, NUM_KSPLIT=1, num_warps=2,
                  num_stages=1, waves_per_eu=2, matrix_instr_nonkdim=16, cache_modifier=None)
    b, scales = b.view(torch.uint8).view(len(b) // 16, -1), scales.view(torch.uint8).view(len(scales) // 32, -1)
    return gemm_a16wfp4_preshuffle(a, b, scales, config=config)
"""
PLAIN = "from reference import ref_kernel as custom_kernel"
PADS_K = ASSEMBLY.replace(
    "    packed, scales =",
    """\
    a = torch.nn.functional.pad(a, (0, 256))
    b = torch.zeros((len(b), a.shape[1] // 2), dtype=torch.uint8, device=a.device).view(b.dtype)
    packed, scales =""",
)


def measured(folder, shapes, sources, params=None):
    """Store a run in which these variants have times on an MI355X, each slower than the one before."""
    cases = [dict(zip("mnk", map(int, shape.split("x")), strict=True), seed=0) for shape in shapes]
    times = {name: [10 + place] * len(cases) for place, name in enumerate(sources)}
    run = make_run(times, environment=MI355X, cases=cases)
    for result in run.results:
        result.source_sha256 = None
        result.params = (params or {}).get(result.variant, {})
    for name, source in sources.items():
        write_variant(folder, name, source)
    return run


def entries(folder):
    record = json.loads((folder / "aiter-tables/harness-export.json").read_text())
    return {(entry["variant"], entry["shape"]): entry["checked_m"] for entry in record["entries"]}


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("environment", "options", "code", "said"),
    [
        (CPU, (), 2, "Pass --estimate"),
        (H100, (), 2, "not measured on an MI355X"),
        (MI355X, ("--estimate",), 3, "has no estimates"),
        (MI355X, (), 3, "checked through aiter itself"),
        (MI355X, ("--aiter", "."), 2, "holds no aiter/ops/triton"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_any_work(tmp_path, environment, options, code, said):
    run = make_run({"a": 10}, environment=environment)
    if environment is CPU:
        estimate_from_times(run.results)
    store(tmp_path, run)
    done = harness(*EXPORT, *options, cwd=tmp_path)
    assert (done.code, said in done.said) == (code, True), done.said
    assert not (tmp_path / "aiter-tables").exists()


@pytest.mark.slow
def test_users_variants_become_tables_that_aiter_follows(tmp_path, aiter_checkout):
    sources = {"ours": PLAIN, "pads": PADS_K, "stood_in": ASSEMBLY, "tall": ASSEMBLY, "tiled": TRITON}
    run = measured(tmp_path, ["16x128x512"], sources, params={"tall": {"tile": "64x128"}})
    run.results[2].stand_in = True
    store(tmp_path, run)
    done = harness(*EXPORT, "--aiter", aiter_checkout, cwd=tmp_path)
    assert done.code == 0, done.said
    assert f"cp -r aiter-tables/aiter/. {aiter_checkout}/aiter/" in done.said
    assert entries(tmp_path) == {("tall", "16x128x512"): [1, 16], ("tiled", "16x128x512"): [9, 16]}
    for reason in ("ours calls none of aiter's GEMMs", "pads pads or cuts", "stood_in ran our stand-in"):
        assert reason in done.said

    (row,) = rows_of(tmp_path / OUR_TABLE)
    assert (row["kernelName"][-7:], row["kernelId"], row["us"]) == ("64x128E", "29", "")
    (table,) = harness("import", OUR_TABLE, "--json", cwd=tmp_path).json["tables"]
    assert table["mi355x_times"] == 0

    (file,) = tmp_path.glob("aiter-tables/**/*-N=128-K=512.json")
    buckets = json.loads(file.read_text())
    assert list(buckets) == ["M_LEQ_8", "M_LEQ_16", "any"]
    assert buckets["M_LEQ_8"] == buckets["any"] != buckets["M_LEQ_16"]

    (tmp_path / "aiter-tables/notes.txt").write_text("mine")
    assert "an export did not write" in harness(*EXPORT, "--aiter", aiter_checkout, cwd=tmp_path).said


@pytest.mark.slow
def test_an_entry_that_fails_through_aiter_makes_way_for_the_next_best(tmp_path, aiter_checkout):
    """A tile of 256 columns writes into the next row at n = 128."""
    wide = ASSEMBLY.replace('{"tile": "32x128"}', '{"tile": "256x256"}')
    store(tmp_path, measured(tmp_path, ["16x128x512"], {"wide": wide, "narrow": ASSEMBLY}))
    (tmp_path / "harness.yaml").write_text(f"aiter_source: {aiter_checkout}")
    done = harness(*EXPORT, cwd=tmp_path)
    assert done.code == 1, done.said
    assert f"cp -r aiter-tables/aiter/. {aiter_checkout}/aiter/" in done.said
    assert "wide fails through aiter's gemm_a4w4" in done.said
    assert list(entries(tmp_path)) == [("narrow", "16x128x512")]


@pytest.mark.slow
def test_a_measured_row_gives_way_only_to_force_and_then_stands_in_one_file(tmp_path, aiter_checkout):
    run = measured(tmp_path, ["1x512x4096"], {"tall": ASSEMBLY}, params={"tall": {"tile": "64x128"}})
    estimate_from_times(run.results)
    store(tmp_path, run)
    export = (*EXPORT, "--estimate", "--aiter", aiter_checkout)
    done = harness(*export, cwd=tmp_path)
    assert done.code == 0 and "pass --force" in done.said, done.said
    assert not (tmp_path / "aiter-tables").exists()

    done = harness(*export, "--force", cwd=tmp_path)
    assert done.code == 0 and "chosen by estimates" in done.said, done.said
    main = "aiter/configs/a4w4_blockscale_tuned_gemm.csv"
    others = [row for row in rows_of(aiter_checkout / main) if (row["M"], row["N"], row["K"]) != ("1", "512", "4096")]
    assert rows_of(tmp_path / "aiter-tables" / main) == others


def test_a_run_from_before_the_tuning_is_not_exported_unasked(tmp_path):
    write_variant(tmp_path, "mine", f"{PLAIN}\nTUNE = {{'block': [None, 1]}}\nTUNED = {{}}")
    (tmp_path / "harness.yaml").write_text("protocol: {cpu_samples: 3}")
    run = harness("bench", "mine.py", "--shape", "4x64x128", "--json", cwd=tmp_path).json
    winner = {"problem": run["problem"], "path": "mine.py", "case": run["results"][0]["case"], "mean": None}
    winner |= {"model": "estimated MI355X", "timed_on": "estimated MI355X", "params": {"block": None}}
    winner["source_sha256"] = run["results"][0]["source_sha256"]
    (tmp_path / "tuned.json").write_text(json.dumps({"winners": [winner]}))
    done = harness(*EXPORT, "--estimate", cwd=tmp_path)
    assert done.code == 2 and "Run `harness bench mine.py --shape 4x64x128" in done.said, done.said
