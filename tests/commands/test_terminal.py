"""The terminal answers first: what `bench` and `show` print by default, and what they leave to `--details`."""

import re

import pytest
from msgspec.structs import replace

from harness.cli import COMMANDS
from harness.model.launches import Counts, Estimate, Resources
from harness.model.records import KernelTime
from harness.store.files import read_run
from tests.cli import ROOT, harness
from tests.runs import counted_run, kernel_launch, make_run, store

H100_RUN = ROOT / "results/example-h100.json"
FILE_LINES = 3  # `make bench` ends with a blank line, and the places of the run and the report.
WIDENED = "CK's kernel ran with each of its waits widened to all loads, as our compiler reorders the loads"
OUTSIDE = (
    "amd_buffer_addressing_builtins.hpp:179: HIP kernel ck::kernel_gemm_xdl_cshuffle_v3_mx<...> loads outside "
    "argument 1. It reads poison (bytes of 0xFF) here, and anything or a fault on a GPU"
)
ASM_KERNEL = "f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128"


def estimated(scores):
    """Return a run in which each variant has its score, in µs, as its estimate on every shape, give or take 10%."""
    run = counted_run({name: [kernel_launch()] for name in scores})
    for result in run.results:
        ns = 1e3 * scores[result.variant]
        result.estimate = Estimate(ns=ns, low=0.9 * ns, high=1.1 * ns, model=1)
    return run


def results_of(run, variant):
    return [result for result in run.results if result.variant == variant]


def with_notes_of_ck(run):
    for number, result in enumerate(results_of(run, "ck")):
        result.warn(WIDENED, "stand-in")
        if number < 2:
            result.warn(OUTSIDE, "load-outside")
    return run


def built_in_run():
    """Return what `make bench` stores on a CPU without a checkout of aiter."""
    scores = {"baseline": 20, "asm": 12, "ck": 18, "a16wfp4": 9, "triton_fused": 7.5, "hip_mfma": 7, "hopper": 1}
    run = with_notes_of_ck(estimated(scores))
    for result in results_of(run, "a16wfp4"):
        result.stand_in = True
    for result in results_of(run, "hopper"):
        result.refuse("unsupported", "wrong-target", "it is written for sm_90, and this device is a CPU")
    return run


def show(folder, run, *flags, columns=100):
    (path,) = store(folder, run)
    done = harness("show", path, *flags, cwd=folder, env={"COLUMNS": columns})
    assert done.code == 0, done.said
    return done


def rows_of(done, variant):
    return [" ".join(line.split()) for line in done.out.splitlines() if line.startswith(f"{variant} ")]


@pytest.mark.parametrize("make", [built_in_run, lambda: with_notes_of_ck(read_run(H100_RUN))], ids=["cpu", "gpu"])
def test_the_built_in_variants_fit_on_one_screen(tmp_path, make):
    done = show(tmp_path, make())
    lines = done.out.splitlines()
    assert len(lines) + FILE_LINES <= 40, done.out
    assert sum(line.startswith("──") for line in lines) == 2
    for caveat in (WIDENED, "loads out of bounds", "not a measurement", "Our stand-in did the GEMM", "--details"):
        assert done.said.count(caveat) == 1, caveat


def test_the_tables_give_the_verdict_the_estimate_the_ratio_and_the_best(tmp_path):
    done = show(tmp_path, built_in_run())
    assert rows_of(done, "hip_mfma") == ["hip_mfma pass ≈7.00 6.30–7.70 ≈2.86× emulated", "hip_mfma" + " ≈7.00*" * 6]
    assert rows_of(done, "a16wfp4") == ["a16wfp4 † pass ≈9.00 8.10–9.90 ≈2.22× emulated", "a16wfp4 †" + " ≈9.00" * 6]
    assert "skipped hopper: it is written for sm_90" in done.said


def test_details_have_what_the_default_leaves_out(tmp_path):
    run = built_in_run()
    results_of(run, "asm")[0].params = {"tile": 32}
    default = show(tmp_path, run).said
    details = show(tmp_path, run, "--details").said
    for words in (OUTSIDE, "max error", "ties with", "for a breakdown", "tile=32", "on gfx950", "all 6 cases"):
        assert words in details
        assert words not in default
    assert "asm ran with tuned parameters" in default


@pytest.mark.parametrize("status", ["fail", "unverified"])
@pytest.mark.parametrize("make", [estimated, make_run])
def test_a_variant_without_a_pass_on_one_case_is_the_best_on_none(tmp_path, make, status):
    run = make({"quick": 5.0, "sound": 10.0})
    results_of(run, "quick")[0].refuse(status, "other", "planted")
    done = show(tmp_path, run)
    assert "*" not in "".join(rows_of(done, "quick"))
    assert rows_of(done, "sound")[1].count("*") == 6
    assert f"quick: {status} on 4x2880x512 planted" in done.said


def test_a_variant_that_the_official_evaluator_fails_is_the_best_on_no_shape(tmp_path):
    run = make_run({"quick": 5.0, "sound": 10.0})
    run.official = [replace(result, status="fail") for result in results_of(run, "quick")]
    assert rows_of(show(tmp_path, run), "sound")[1].count("*") == 6


def test_an_estimate_never_competes_with_a_measured_time(tmp_path):
    run = make_run({"baseline": 20.0, "timed": 10.0})
    run.results += estimated({"counted": 1.0}).results
    done = show(tmp_path, run)
    assert rows_of(done, "counted") == ["counted pass - ≈1.00 0.900–1.10 emulated", "counted" + " ≈1.00" * 6]
    assert rows_of(done, "timed")[1].count("*") == 6


def test_a_pass_without_an_estimate_says_so_and_comes_last(tmp_path):
    run = estimated({"unknown": 1.0, "baseline": 10.0})
    for result in results_of(run, "unknown"):
        result.estimate = None
    done = show(tmp_path, run)
    assert rows_of(done, "unknown") == ["unknown pass no estimate emulated"]
    assert done.out.index("\nbaseline") < done.out.index("\nunknown")
    run.results = results_of(run, "unknown")
    assert "none is ranked" in show(tmp_path, run).said


def test_a_summary_of_forty_names_every_variant_that_loads_out_of_bounds(tmp_path):
    run = estimated({f"v{number}": 50.0 - number for number in range(40)})
    for number in range(20):
        for result in results_of(run, f"v{number}") + results_of(run, f"v{number + 20}"):
            result.warn(f"note {number}", "other")
    for number in range(8):
        results_of(run, f"v{number}")[0].warn(f"line {number} loads outside argument 1", "load-outside")
    done = show(tmp_path, run)
    assert "v0, v1, v2, v3, v4, v5, v6 and v7: a kernel loads out of bounds" in done.said
    assert "10 more, which `harness show --details` lists" in done.said
    assert [bool(rows_of(done, name)) for name in ("v39", "v30", "v29")] == [True, True, False]


@pytest.mark.parametrize(("columns", "widest"), [(60, 60), (160, 160), ("", 80), (0, 80), ("wide", 80), (1, 20)])
def test_piped_output_is_as_wide_as_columns_says(tmp_path, columns, widest):
    run = built_in_run()
    run.warn("a " * 200, "other")
    lines = show(tmp_path, run, "--details", columns=columns).out.splitlines()
    assert widest - 2 <= max(map(len, lines)) <= widest


@pytest.mark.parametrize("columns", [40, 41, 42, 43, 44, 68, 69, 70, 100])
def test_a_kernels_name_is_never_cut_in_its_number(tmp_path, columns):
    launch = kernel_launch(ASM_KERNEL)
    launch.resources = Resources(
        vgprs=64, agprs=0, sgprs=32, lds=0, vgpr_spills=0, sgpr_spills=0, scratch=0, occupancy=8
    )
    launch.by_line = {"gemm.s:1": Counts(lines=1)}
    run = counted_run({"asm": [launch]})
    run.protocol.mode = "profile"
    run.results[0].kernels = [KernelTime(name=ASM_KERNEL, time=1000, gap=0)]
    out = show(tmp_path, run, "--details", columns=columns).out
    assert set(re.findall(r"(?<![\dx])32x1?2?8?(?![\dx])", out)) == {"32x128"}
    assert out.count("f4gemm") - out.count("32x128") == out.count("…")


def test_an_emulated_stand_in_is_marked_in_the_exports_and_the_gate(tmp_path):
    (path,) = store(tmp_path, built_in_run())
    for form in ("csv", "evaluator"):
        assert "emulated, stand-in" in harness("export", path, "--variant=a16wfp4", "--format", form, cwd=tmp_path).out
        assert "stand-in" not in harness("export", path, "--variant=asm", "--format", form, cwd=tmp_path).out
    outputs = ("--markdown", "out.md", "--junit", "out.xml")
    done = harness("compare", f"{path}:asm", f"{path}:a16wfp4", *outputs, cwd=tmp_path)
    for text in (done.said, (tmp_path / "out.md").read_text(), (tmp_path / "out.xml").read_text()):
        assert "emulated, stand-in against emulated" in text
        assert "≈9.00" in text


def test_compare_shows_the_estimates_of_two_variants(tmp_path):
    run = built_in_run()
    results_of(run, "ck")[0].refuse("fail", "wrong-output", "planted")
    store(tmp_path, run)

    def compare(base, new, *flags):
        return harness("compare", f"latest:{base}", f"latest:{new}", *flags, cwd=tmp_path)

    done = compare("asm", "hip_mfma")
    assert done.code == 0
    assert re.search(r"score ≈12.0 ≈7.00 ≈0.583 0.\d+–0.\d+ faster", done.said)
    assert "not a measurement" in done.said
    assert "Undecided by estimate" in compare("hip_mfma", "triton_fused").said
    assert rows_of(compare("baseline", "ck"), "16x2112x7168") == ["16x2112x7168 ≈20.0 none"]
    (verdict,) = compare("asm", "hip_mfma", "--json").json["variants"]
    assert verdict["comparison"] is None
    assert verdict["estimates"][0]["new"]["ns"] == 7000


def test_help_lists_every_command_once_under_its_task(tmp_path):
    out = harness("--help", cwd=tmp_path).out
    assert re.findall(r"^  ([a-z]+)  ", out, re.MULTILINE) == list(COMMANDS)
    assert "\nCatch regressions:\n  compare " in out
