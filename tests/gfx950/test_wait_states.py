"""Each rule fires one wait state short and is quiet at its figure, on the paths that waves take."""

import random

import numpy as np
import pytest

from harness.gfx950.decoder import decode
from harness.gfx950.wait_states import WaitStates, nops
from harness.gfx950.wait_states.rules import RULES
from tests.gfx950.assembly import kernels, run

FP4 = "v_mfma_scale_f32_16x16x128_f8f6f4 v[20:23], v[40:43], v[50:53], v[20:23], v60, v61 cbsz:4 blgp:4"
FP8 = "v_mfma_scale_f32_16x16x128_f8f6f4 v[20:23], v[40:47], v[50:53], v[20:23], v60, v61 blgp:4"
LARGE = "v_mfma_scale_f32_32x32x64_f8f6f4 v[20:35], v[40:43], v[50:53], v[64:79], v60, v61 cbsz:4 blgp:4"
SMALL = "v_mfma_f32_4x4x4_16b_f16 v[20:23], v[40:41], v[50:51], v[20:23]"
FLOAT = "v_mfma_f32_16x16x4_f32 v[20:23], v40, v50, v[20:23]"
SMALL_FLOAT = "v_mfma_f32_4x4x1_16b_f32 v[20:23], v40, v50, v[20:23]"
DOUBLE = "v_mfma_f64_16x16x4_f64 v[20:27], v[40:41], v[50:51], v[20:27]"
SMALL_DOUBLE = "v_mfma_f64_4x4x4_4b_f64 v[20:21], v[40:41], v[50:51], v[20:21]"
READ = "v_mov_b32 v90, v21"
WRITE = "v_mov_b32 v21, 0"
DPP = "v_mov_b32_dpp v90, v21 row_shr:1"
DOT = "v_dot2c_f32_f16 v21, v1, v2"
READFIRSTLANE = "v_readfirstlane_b32 s20, v1"
CMPX = "v_cmpx_eq_u32 vcc, v1, v2"

# Two instructions, and the wait states that AMD's guides or LLVM ask for between them.
PAIRS = [
    (FP4, READ, 8),
    (FP4, WRITE, 8),
    (FP8, READ, 12),
    (LARGE, "ds_write_b32 v1, v35", 12),
    (SMALL, "global_store_dword v1, v21, s[4:5]", 5),
    (FP4.replace("v[20:23]", "a[20:23]"), "v_accvgpr_read_b32 v1, a21", 8),
    (FP4.replace("v[20:23]", "a[20:23]"), READ, 0),
    (FP4, FP4, 0),
    (FP4, FP8, 6),
    (SMALL, SMALL, 2),
    (FP4, FP4.replace("v[20:23]", "v[22:25]"), 6),
    (FP4, FP4.replace("v[20:23]", "v[80:83]").replace("v60", "v21"), 8),
    (FP4, FLOAT, 6),
    (LARGE, "v_mov_b32 v64, 0", 7),
    (LARGE, "v_mov_b32 v40, 0", 0),
    ("v_smfmac_f32_16x16x128_fp8_fp8 v[20:23], v[40:43], v[50:57], v60", READ, 8),
    (FLOAT, READ, 10),
    (FLOAT, FLOAT, 0),
    (FLOAT, SMALL_FLOAT, 8),
    (SMALL_FLOAT, SMALL_FLOAT, 2),
    (DOUBLE, READ, 19),
    (DOUBLE, WRITE, 11),
    (DOUBLE, "ds_write_b32 v1, v21", 18),
    (DOUBLE, SMALL_DOUBLE, 17),
    (SMALL_DOUBLE, SMALL_DOUBLE, 4),
    (DOUBLE, "v_fma_f64 v[2:3], v[4:5], v[4:5], v[4:5]", 2),
    (WRITE, FP4, 2),
    ("v_mov_b32 v61, 127", FP4, 2),
    (WRITE, DPP, 2),
    (WRITE, "v_add_f32_dpp v90, v1, v21 row_shr:1", 0),
    (WRITE, "v_mov_b32_dpp v21, v1 row_shr:4 bank_mask:0xa", 2),
    (WRITE, "v_permlane32_swap_b32 v21, v1", 2),
    ("v_permlane16_swap_b32 v1, v21", DPP, 2),
    (WRITE, "v_readlane_b32 s20, v21, 3", 1),
    (WRITE, READ, 0),
    ("v_rcp_f32 v21, v1", READ, 1),
    ("v_rcp_f32 v21, v1", "v_exp_f32 v2, v21", 0),
    ("v_cvt_scalef32_pk_fp4_f32 v21, v1, v2, v3", READ, 0),
    ("v_cvt_scalef32_pk_fp4_f32 v21, v1, v2, v3 op_sel:[0,0,1,0]", "v_cvt_scalef32_pk_fp4_bf16 v21, v1, v2", 1),
    ("v_cvt_scalef32_sr_pk_fp4_bf16 v21, v1, v2, v3", READ, 1),
    ("v_mov_b32_sdwa v21, v1 dst_sel:WORD_1", READ, 1),
    ("v_pk_add_f32 v[20:21], v[2:3], v[4:5]", READ, 0),
    (DOT, READ, 3),
    (DOT, DOT, 0),
    (DOT, "v_dot2c_f32_f16 v90, v21, v2", 3),
    (READFIRSTLANE, "v_mov_b32 v2, s20", 2),
    (READFIRSTLANE, "v_readlane_b32 s21, v2, s20", 4),
    (READFIRSTLANE, "buffer_load_dword v2, v3, s[20:23], 0 offen", 5),
    (READFIRSTLANE, "s_mov_b32 s21, s20", 0),
    ("v_readfirstlane_b32 m0, v1", "buffer_load_dword v3, s[20:23], 0 offen lds", 5),
    ("v_cmp_eq_u32 vcc, v1, v2", "v_div_fmas_f32 v3, v4, v5, v6", 4),
    ("v_cmp_eq_u32 vcc, v1, v2", "v_mov_b32 v3, src_vccz", 5),
    ("v_cmp_eq_u32 vcc, v1, v2", "v_cndmask_b32 v3, v4, v5, vcc", 0),
    ("v_add_co_u32 v1, vcc, v1, v2", "v_addc_co_u32 v3, vcc, v4, v5, vcc", 0),
    (CMPX, DPP, 5),
    (CMPX, FP4, 4),
    (CMPX, "v_permlane16_swap_b32 v3, v4", 4),
    ("global_store_dwordx4 v1, v[20:23], s[4:5]", WRITE, 2),
    ("global_store_dwordx2 v1, v[20:21], s[4:5]", WRITE, 0),
    ("buffer_store_dwordx4 v[20:23], v1, s[20:23], s24 offen", WRITE, 1),
    ("buffer_store_dwordx4 v[20:23], v1, s[20:23], s24 offen", "v_mov_b32 v20, 0", 0),
    ("s_mov_b32 m0, 0", "global_load_lds_dword v1, s[4:5]", 1),
    ("s_mov_b32 m0, 0", "buffer_load_dword v3, s[20:23], 0 offen lds", 0),
    ("s_setreg_b32 hwreg(1, 0, 4), s20", "s_getreg_b32 s21, hwreg(1)", 2),
    ("s_setreg_b32 hwreg(1, 0, 4), s20", "s_getreg_b32 s21, hwreg(3)", 0),
    ("s_setreg_b32 hwreg(3), s20", "s_rfe_b64 s[20:21]", 1),
    ("s_setvskip s20, 0", "s_getreg_b32 s21, hwreg(1)", 2),
    ("s_setreg_imm32_b32 hwreg(1, 28, 1), 0", READ, 2),
    ("s_setreg_imm32_b32 hwreg(1, 23, 1), 0", READ, 0),
]


def with_gap(first, second, wait_states):
    return "\n".join([first, *nops(wait_states), second])


@pytest.fixture(scope="module")
def assembled():
    gaps = [(first, second, gap) for first, second, needed in PAIRS for gap in (max(needed - 1, 0), needed)]
    return [WaitStates(kernel.instructions).hazards() for kernel in kernels([with_gap(*each) for each in gaps])]


@pytest.mark.parametrize("index", range(len(PAIRS)), ids=[f"{first}; {second}" for first, second, _ in PAIRS])
def test_a_pair_needs_exactly_its_wait_states(assembled, index):
    short, enough = assembled[2 * index : 2 * index + 2]
    needed = PAIRS[index][2]
    assert [(hazard.needed, hazard.missing) for hazard in short] == ([(needed, 1)] if needed else [])
    assert enough == []


def test_the_pairs_reach_every_rule(assembled):
    found = [hazard for hazards in assembled for hazard in hazards]
    for rule in RULES:
        candidates = [hazard for hazard in found if hazard.cause is rule.first and hazard.use in rule.then]
        assert any(
            rule.applies(each.first, each.second) and rule.wait_states_after(each.first) == each.needed
            for each in candidates
        ), rule


SKIP = "s_cmp_eq_u32 s2, 1\n"  # true in workgroup 1 alone
LOOP = "s_mov_b32 s20, {turns}\n 1: {top}\n s_sub_u32 s20, s20, 1\n s_cmp_eq_u32 s20, 0\n {end}\n s_cbranch_scc0 1b"
ROTATED = FP4.replace("v[20:23]", "v[22:25]", 1)
# A kernel, its workgroups, and how many wait states it lacks.
PATHS = {
    "every instruction counts as one": (f"{FP4}\n v_mov_b32 v1, 0\n s_mov_b32 s20, 0\n s_waitcnt 0\n{READ}", 1, 5),
    "s_nop has four bits": (f"{FP4}\n s_nop 16\n{READ}", 1, 7),
    "around a loop": (LOOP.format(turns=2, top=DPP, end=WRITE), 1, 1),
    "a loop of one turn": (LOOP.format(turns=1, top=DPP, end=WRITE), 1, 0),
    "into a loop": (f"{FP4}\n" + LOOP.format(turns=2, top=READ, end=""), 1, 7),
    "through a jump": (f"{WRITE}\n s_branch 1f\n s_endpgm\n 1: {DPP}", 1, 1),
    "a branch skips the s_nop": (f"{SKIP}{FP4}\n s_cbranch_scc1 1f\n s_nop 7\n 1: {READ}", 2, 7),
    "no wave takes that branch": (f"{SKIP}{FP4}\n s_cbranch_scc1 1f\n s_nop 7\n 1: {READ}", 1, 0),
    "no wave runs the pair": (f"s_branch 1f\n{FP4}\n{READ}\n 1:", 1, 0),
    "LLVM pads only the other way": (f"{SKIP}{FP4}\n s_nop 2\n s_cbranch_scc1 1f\n s_nop 3\n 1: {READ}", 2, 0),
    "LLVM counts the s_branch": (f"{SKIP}{FP4}\n s_cbranch_scc1 1f\n s_branch 2f\n 1: s_nop 5\n{READ}\n 2:", 2, 0),
    "a branch that LLVM counts rightly": (f"{SKIP}{FP4}\n s_cbranch_scc1 1f\n s_endpgm\n 1: s_nop 5\n{READ}", 2, 1),
    "a scalar write intervenes": (f"{READFIRSTLANE}\n s_add_u32 s20, s20, 1\n v_mov_b32 v2, s20", 1, 0),
    "accumulators rotate": (f"{FP4}\n{ROTATED}\n{FP4.replace('v[20:23]', 'v[22:25]')}", 1, 0),
}


@pytest.fixture(scope="module")
def paths():
    return dict(zip(PATHS, kernels([text for text, _, _ in PATHS.values()]), strict=True))


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("name", PATHS)
def test_a_launch_fails_for_the_paths_that_its_waves_took(paths, name, cores):
    _, workgroups, missing = PATHS[name]
    findings = run(paths[name], workgroups=workgroups, cores=cores).findings
    expected = [("failure", str(missing))] if missing else []
    assert [(each.severity, each.text.split()[1]) for each in findings] == expected


def test_the_finding_gives_the_remedy_and_both_instructions():
    (kernel,) = kernels([f"{DOUBLE}\n{READ}\n{READ}"])
    (finding,) = run(kernel).findings
    assert finding.text == (
        f"lacks 19 wait states: put `s_nop 15` and `s_nop 2` before `v_mov_b32_e32 v90, v21`, which follows `{DOUBLE}`"
    )
    assert finding.detail == (
        "gfx950 needs 19 between a float64 MFMA's result and a VALU read of it, and the code has 0; "
        "1 more instruction comes too early"
    )
    assert finding.address == kernel.instructions[3][0]


def test_any_machine_code_can_be_searched():
    instructions = list(decode(random.Random(950).randbytes(80_000)))
    wait_states = WaitStates(instructions)
    executed = np.random.default_rng(950).integers(0, 3, len(instructions)).tolist()
    taken = wait_states.hazards(executed)
    possible = wait_states.breaches()
    assert 0 < len(taken) < len(possible)
