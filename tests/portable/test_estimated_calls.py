"""Which calls get an estimate, and how a stand-in shows in it."""

import pytest

from harness.analysis.estimate import estimate, why_no_estimate
from harness.model.launches import Counts, Launch
from tests.answers import ANSWER, SHAPE
from tests.cli import by_variant, harness, write_variant
from tests.runs import kernel_launch

SHIPPED_CONFIG = ANSWER.replace(", config=CONFIG", "")


def library(name):
    return Launch(kind="library", name=name, counts=Counts(loaded_bytes=1000))


@pytest.mark.parametrize(
    "name",
    [
        "aiter.gemm_a4w4_blockscale_tune",
        "torch.mm",
        "torch.addmm_",
        "torch.matmul",
        "torch.conv1d",
        "torch.convolution",
        "torch._cdist_forward",
        "torch._grouped_mm",
        "torch.scaled_dot_product_attention",
    ],
)
def test_a_product_that_is_known_by_its_bytes_takes_the_estimate_away(name):
    assert name in why_no_estimate([kernel_launch("mine"), library(name)])


def test_copies_count_beside_a_kernel_and_not_alone():
    copies = [library("torch.copy_"), library("torch.sum"), library("aiter.ops.triton.quant.dynamic_mxfp4_quant")]
    assert why_no_estimate([*copies, kernel_launch("mine")]) is None
    assert "only how many bytes" in why_no_estimate(copies)


def test_a_stand_in_widens_the_range():
    launches = [kernel_launch("mine")]
    real = estimate(launches)
    ours = estimate(launches, stand_in=True)
    assert ours.ns == real.ns
    assert ours.high == pytest.approx(1.1 * real.high)


def test_bench_marks_a_stand_in_and_says_why_it_has_no_estimate(tmp_path):
    files = [
        write_variant(tmp_path, name, source + "custom_kernel = answer\n")
        for name, source in {"configured": ANSWER, "shipped": SHIPPED_CONFIG}.items()
    ]
    rows = by_variant(harness("bench", *files, "--shape", SHAPE, "--device", "cpu", "--json", cwd=tmp_path).json)
    (configured,) = rows["configured"]
    (shipped,) = rows["shipped"]
    assert [(row["status"], row["stand_in"]) for row in (configured, shipped)] == [("pass", True)] * 2
    assert configured["estimate"]["ns"] > 0
    assert shipped["estimate"] is None
    assert "no estimate, as our stand-in for aiter.ops.triton.gemm_a16wfp4_preshuffle" in " ".join(shipped["warnings"])
