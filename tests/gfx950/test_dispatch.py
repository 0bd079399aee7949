"""What a kernel's descriptor decides: the MODE register, and how many workgroups fit on the chip."""

import numpy as np
import pytest

from harness.gfx950.dispatch import resident_workgroups
from tests.gfx950.assembly import kernels, run

READ_MODE = "s_getreg_b32 s20, hwreg(HW_REG_MODE)\n v_mov_b32 v1, s20"
DOUBLE_A_DENORMAL = "v_mov_b32 v1, 0x400000\n v_mul_f32 v1, 2.0, v1"
HALVE_TO_A_DENORMAL = "v_mov_b32 v1, 0x800000\n v_mul_f32 v1, 0.5, v1"
OVERFLOW_FP8 = "v_mov_b32 v1, 0x49742400\n v_cvt_pk_fp8_f32 v1, v1, v1\n v_and_b32 v1, 0xff, v1"
CLAMP_NAN = "v_mov_b32 v1, 0x7fc00000\n v_add_f32 v1, v1, v1 clamp"
SKIP = (
    "v_mov_b32 v1, 1\n s_setvskip 4, {}\n s_mov_b32 s20, 8\n v_mov_b32 v1, 2\n s_setvskip 0, 0\n v_or_b32 v1, s20, v1"
)


@pytest.mark.parametrize(
    ("text", "descriptor", "expected"),
    [
        (READ_MODE, {}, 0x3F0),
        (READ_MODE, {"float_denorm_mode_32": 1, "ieee_mode": 0, "fp16_overflow": 1}, 0x8001D0),
        (DOUBLE_A_DENORMAL, {"float_denorm_mode_32": 1}, 0x800000),
        (DOUBLE_A_DENORMAL, {"float_denorm_mode_32": 2}, 0),
        (HALVE_TO_A_DENORMAL, {"float_denorm_mode_32": 1}, 0),
        (HALVE_TO_A_DENORMAL, {"float_denorm_mode_32": 2}, 0x400000),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0\n s_nop 1\n" + DOUBLE_A_DENORMAL, {}, 0),
        (OVERFLOW_FP8, {"fp16_overflow": 0}, 0x7F),
        (OVERFLOW_FP8, {"fp16_overflow": 1}, 0x7E),
        (CLAMP_NAN, {"dx10_clamp": 1}, 0),
        (CLAMP_NAN, {"dx10_clamp": 0}, 0x7FC00000),
        (SKIP.format(2), {}, 9),
        (SKIP.format(1), {}, 10),
    ],
)
def test_mode_starts_from_the_descriptor_and_takes_effect(text, descriptor, expected):
    (kernel,) = kernels([f"{text}\n global_store_dword v0, v1, s[4:5]"], **descriptor)
    out = np.zeros(1, np.uint32)
    assert run(kernel, out, threads=1).findings == []
    assert out[0] == expected


def test_a_descriptor_that_asks_for_other_rounding_is_unsupported():
    (finding,) = run(kernels([""], float_round_mode_32=3)[0]).findings
    assert (finding.problem, finding.severity) == ("rounding_mode", "unsupported")


@pytest.mark.parametrize(
    ("threads", "lds", "for_each_unit"),
    [(64, 96 << 10, 1), (128, 50 << 10, 3), (64, 0, 12), (256, 0, 3), (256, 80 << 10, 2), (512, 1024, 1)],
)
def test_lds_and_registers_each_limit_the_resident_workgroups(threads, lds, for_each_unit):
    """The kernel's 160 registers leave room for three waves on each of a compute unit's four SIMDs."""
    (kernel,) = kernels([""], group_segment_fixed_size=0)
    assert resident_workgroups(kernel, threads, lds) == 256 * for_each_unit
