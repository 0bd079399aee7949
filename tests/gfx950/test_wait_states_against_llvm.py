"""The table of wait states against LLVM's hazard recogniser, on every ordered pair of a sample of instructions."""

import itertools
import re
import shutil
import subprocess
from collections import Counter

import pytest

from harness.gfx950.decoder import opcodes
from harness.gfx950.wait_states import WaitStates
from harness.gfx950.wait_states.roles import Role, addend, registers
from tests.gfx950.assembly import kernels

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("llc-22") and shutil.which("llvm-mc-22")), reason="needs LLVM 22"),
]

FLOAT = "implicit $mode, implicit $exec"
INTEGER = "implicit $exec"
SCALAR = ""
# Each has its text, its name in LLVM's machine IR, how many of its operands are results, and its implicit operands.
SAMPLE = [
    ("v_mov_b32 v0, v0", "V_MOV_B32_e32", 1, INTEGER),
    ("v_mov_b32 v0, v90", "V_MOV_B32_e32", 1, INTEGER),
    ("v_mov_b32 v1, s0", "V_MOV_B32_e32", 1, INTEGER),
    ("v_mov_b32 v90, v0", "V_MOV_B32_e32", 1, INTEGER),
    ("v_mov_b32 v40, vcc_lo", "V_MOV_B32_e32", 1, INTEGER),
    ("v_mov_b32 v90, exec_lo", "V_MOV_B32_e32", 1, INTEGER),
    ("v_fmac_f32 v0, v90, v91", "V_FMAC_F32_e32", 1, FLOAT),
    ("v_fma_f64 v[90:91], v[92:93], v[92:93], v[92:93]", "V_FMA_F64_e64", 1, FLOAT),
    ("v_accvgpr_write_b32 a0, v0", "V_ACCVGPR_WRITE_B32_e64", 1, INTEGER),
    ("v_accvgpr_read_b32 v0, a0", "V_ACCVGPR_READ_B32_e64", 1, INTEGER),
    ("v_exp_f32 v0, v0", "V_EXP_F32_e32", 1, FLOAT),
    ("v_rcp_f64 v[0:1], v[0:1]", "V_RCP_F64_e32", 1, FLOAT),
    ("v_mov_b32_dpp v90, v0 row_shr:1", "V_MOV_B32_dpp", 1, INTEGER),
    ("v_mov_b32_dpp v0, v91 row_shr:4 bank_mask:0xa", "V_MOV_B32_dpp", 1, INTEGER),
    ("v_mov_b32_sdwa v0, v90 dst_sel:WORD_1 dst_unused:UNUSED_PAD", "V_MOV_B32_sdwa", 1, INTEGER),
    ("v_mov_b32_sdwa v0, v90 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_1", "V_MOV_B32_sdwa", 1, INTEGER),
    ("v_add_i16 v0, v90, v91 op_sel:[0,0,1]", "V_ADD_I16_e64", 1, INTEGER),
    ("v_add_i16 v0, v90, v91 op_sel:[1,1,0]", "V_ADD_I16_e64", 1, INTEGER),
    *(
        (f"{name} v0, {sources} op_sel:[0,0,{byte}]", f"{name.upper()}_e64", 1, FLOAT)
        for name, sources in (
            ("v_cvt_scalef32_pk_fp4_f32", "v90, v91, v92"),
            ("v_cvt_scalef32_pk_fp4_bf16", "v90, v91"),
            ("v_cvt_scalef32_pk_fp4_f16", "v90, v91"),
            ("v_cvt_scalef32_sr_pk_fp4_bf16", "v90, v91, v92"),
            ("v_cvt_scalef32_sr_fp8_f32", "v90, v91, v92"),
            ("v_cvt_sr_bf8_f32", "v90, v91"),
        )
        for byte in ("0,0", "1,0", "0,1")
    ),
    ("v_cvt_scalef32_pk_fp8_f32 v0, v90, v91, v92", "V_CVT_SCALEF32_PK_FP8_F32_e64", 1, FLOAT),
    ("v_cvt_scalef32_pk_fp8_f32 v0, v90, v91, v92 op_sel:[0,0,0,1]", "V_CVT_SCALEF32_PK_FP8_F32_e64", 1, FLOAT),
    ("v_cvt_scalef32_pk_fp8_bf16 v0, v90, v91 op_sel:[0,0,1]", "V_CVT_SCALEF32_PK_FP8_BF16_e64", 1, FLOAT),
    ("v_cvt_pk_fp8_f32 v0, v90, v91", "V_CVT_PK_FP8_F32_e64", 1, FLOAT),
    ("v_cvt_pk_fp8_f32 v0, v90, v91 op_sel:[0,0,1]", "V_CVT_PK_FP8_F32_e64", 1, FLOAT),
    ("v_cvt_scalef32_pk_bf16_fp4 v0, v90, v91 op_sel:[1,1,0]", "V_CVT_SCALEF32_PK_BF16_FP4_e64", 1, FLOAT),
    ("v_dot2c_f32_f16 v0, v90, v91", "V_DOT2C_F32_F16_e32", 1, FLOAT),
    ("v_dot2c_f32_f16 v90, v0, v91", "V_DOT2C_F32_F16_e32", 1, FLOAT),
    ("v_dot4c_i32_i8 v0, v90, v91", "V_DOT4C_I32_I8_e32", 1, INTEGER),
    ("v_permlane16_swap_b32 v0, v40", "V_PERMLANE16_SWAP_B32_e32", 2, INTEGER),
    ("v_permlane32_swap_b32 v90, v0", "V_PERMLANE32_SWAP_B32_e32", 2, INTEGER),
    ("v_readfirstlane_b32 s0, v0", "V_READFIRSTLANE_B32", 1, INTEGER),
    ("v_readlane_b32 s8, v0, s0", "V_READLANE_B32", 1, SCALAR),
    ("v_writelane_b32 v0, 1, s0", "V_WRITELANE_B32", 1, SCALAR),
    ("v_writelane_b32 v90, s0, 1", "V_WRITELANE_B32", 1, SCALAR),
    ("v_cmp_eq_u32 vcc, v0, v90", "V_CMP_EQ_U32_e32", 0, "implicit-def $vcc, implicit $exec"),
    ("v_cmp_eq_u32 s[0:1], v90, v91", "V_CMP_EQ_U32_e64", 1, INTEGER),
    ("v_cmpx_eq_u32 vcc, v90, v91", "V_CMPX_EQ_U32_e32", 0, "implicit-def $vcc, implicit-def $exec, implicit $exec"),
    ("v_cndmask_b32 v90, v91, v92, vcc", "V_CNDMASK_B32_e32", 1, "implicit $vcc, implicit $exec"),
    ("v_div_fmas_f32 v90, v91, v92, v93", "V_DIV_FMAS_F32_e64", 1, "implicit $mode, implicit $vcc, implicit $exec"),
    ("global_load_dword v0, v90, s[0:1]", "GLOBAL_LOAD_DWORD_SADDR", 1, INTEGER),
    ("global_store_dwordx2 v90, v[0:1], s[20:21]", "GLOBAL_STORE_DWORDX2_SADDR", 0, INTEGER),
    ("global_store_dwordx4 v90, v[0:3], s[20:21]", "GLOBAL_STORE_DWORDX4_SADDR", 0, INTEGER),
    ("buffer_store_dwordx3 v[0:2], v90, s[0:3], 0 offen", "BUFFER_STORE_DWORDX3_OFFEN", 0, INTEGER),
    ("buffer_store_dwordx4 v[0:3], v90, s[20:23], s0 offen", "BUFFER_STORE_DWORDX4_OFFEN", 0, INTEGER),
    ("buffer_load_dword v90, s[20:23], 0 offen lds", "BUFFER_LOAD_DWORD_LDS_OFFEN", 0, "implicit $exec, implicit $m0"),
    ("global_load_lds_dword v90, s[20:21]", "GLOBAL_LOAD_LDS_DWORD_SADDR", 0, "implicit $m0, implicit $exec"),
    ("ds_write_b128 v90, v[0:3]", "DS_WRITE_B128_gfx9", 0, INTEGER),
    ("ds_read_b32 v0, v90", "DS_READ_B32_gfx9", 1, INTEGER),
    ("ds_read_addtid_b32 v90", "DS_READ_ADDTID_B32", 1, "implicit $m0, implicit $exec"),
    ("s_mov_b32 m0, s0", "S_MOV_B32", 1, SCALAR),
    ("s_movrels_b32 s20, s21", "S_MOVRELS_B32", 1, "implicit $m0"),
    ("s_sendmsg 1", "S_SENDMSG", 0, "implicit $exec, implicit $m0"),
    ("s_setreg_b32 hwreg(1, 0, 4), s20", "S_SETREG_B32", 0, "implicit-def $mode, implicit $mode"),
    ("s_getreg_b32 s20, hwreg(1)", "S_GETREG_B32", 1, "implicit $mode"),
    ("s_getreg_b32 s20, hwreg(3)", "S_GETREG_B32", 1, "implicit $mode"),
]


def mfma_texts():
    """Yield every MFMA, adding to its own result, and then a few that read that result in each other way."""

    def span(first, count):
        return f"v[{first}:{first + count - 1}]" if count > 1 else f"v{first}"

    for name, fields in opcodes().values():
        if "mfma" in name and len(fields) == 4:
            counts = [count for _, _, count in fields]
            yield f"{name} {', '.join(map(span, (0, 40, 50, 60 if 'smfmac' in name else 0), counts))}"
    for shape, sums in (("16x16x128", "v[0:3]"), ("32x32x64", "v[0:15]")):
        yield f"v_mfma_scale_f32_{shape}_f8f6f4 {sums}, v[40:43], v[50:53], {sums}, v60, v61 cbsz:4 blgp:4"
        yield f"v_mfma_scale_f32_{shape}_f8f6f4 {sums}, v[40:43], v[50:57], {sums}, v60, v61 cbsz:4"
        yield f"v_mfma_f32_{shape}_f8f6f4 {sums}, v[40:45], v[50:53], {sums} cbsz:2 blgp:4"
    yield "v_mfma_scale_f32_16x16x128_f8f6f4 v[70:73], v[40:43], v[50:53], 0, v0, v61 cbsz:4 blgp:4"
    yield "v_mfma_f32_16x16x32_f16 v[70:73], v[0:3], v[50:53], 0"
    yield "v_mfma_f32_16x16x32_f16 v[70:73], v[40:43], v[50:53], v[0:3]"
    yield "v_mfma_f32_16x16x32_f16 v[70:73], v[40:43], v[50:53], v[2:5]"
    yield "v_mfma_f32_16x16x32_f16 a[0:3], v[40:43], v[50:53], a[0:3]"
    yield "v_mfma_f32_16x16x4_f32 v[70:73], v40, v50, v[2:5]"
    yield "v_smfmac_f32_16x16x32_f16 v[70:73], v[40:41], v[50:53], v0"


def machine_ir(sample):
    """Yield each instruction as a line of machine IR. LLVM's assembler lists its operands, and names an MFMA."""
    command = ["llvm-mc-22", "-triple=amdgcn", "-mcpu=gfx950", "-show-inst"]
    texts = "\n".join(text for text, *_ in sample)
    listing = subprocess.run(command, input=texts, capture_output=True, text=True, check=True).stdout
    for (_, name, results, implicit), entry in zip(sample, listing.split("<MCInst #")[1:], strict=True):
        if name is None:
            name = entry.split()[1].replace("_gfx940", "").replace("_vcd", "_vgprcd").replace("_acd", "") + "_e64"
        operands = [
            f"${value.lower().removesuffix('_gfxpre11')}" if kind == "Reg" else value
            for kind, value in re.findall(r"<MCOperand (Reg|Imm):([-\w]+)>", entry)
        ]
        assigned = f"{', '.join(operands[:results])} = " if results else ""
        yield f"{assigned}{name} {', '.join(filter(None, [*operands[results:], implicit]))}"


def wait_states_by_llvm(pairs):
    blocks = (
        f"  bb.{number}:\n    {first}\n    {second}\n    S_ENDPGM 0\n" for number, (first, second) in enumerate(pairs)
    )
    function = f"---\nname: pairs\nbody: |\n{''.join(blocks)}...\n"
    command = ["llc-22", "-mtriple=amdgcn", "-mcpu=gfx950", "-mattr=-xnack", "-run-pass=post-RA-hazard-rec", "-x=mir"]
    done = subprocess.run(command, input=function, capture_output=True, text=True, check=False)
    assert done.returncode == 0, set(re.findall(r"error: .*|Bad machine code.*|- instruction: .*", done.stderr))
    padded = re.split(r"\n  bb\.\d+:", done.stdout)[1:]
    return [sum(int(length) + 1 for length in re.findall(r"S_NOP (\d+)", block)) for block in padded]


def known_difference(first, second, hazard):
    """Return the row of docs/internals/emulator.md that explains why the table and LLVM 22 differ on this pair."""
    if hazard is None:
        if "dpp" in second.name and first.name.startswith(("global_load", "ds_read")):
            return "a load and a DPP read"
        if "dpp" in second.name and registers(first.operands[0]) & registers(second.operands[0]):
            return "a DPP instruction's other operands"
        if "cndmask" in second.name:
            return "a carry or a lane mask"
        if "cmpx" in first.name and second.encoding in ("GLOBAL", "MUBUF"):
            return "EXEC and vector memory"
        if first.encoding == "SOP1" and second.encoding == "MUBUF":
            return "M0 and a buffer load"
    elif hazard.cause is Role.WIDE_STORE_DATA_WITH_SOFFSET:
        return "a wide buffer store at an SGPR's offset"
    elif hazard.cause is Role.DOT_RESULT and "mfma" in second.name:
        return "a dot product and an MFMA"
    elif hazard.cause is Role.SGEMM_RESULT and hazard.use is Role.XDL_ADDEND:
        return "different MFMAs on one accumulator"
    elif hazard.use in (Role.XDL_ADDEND, Role.GEMM_ADDEND) and first.operands[0][1:] == addend(second)[1:]:
        return "different MFMAs on one accumulator" if first != second else None
    return None


def test_the_table_differs_from_llvm_only_where_the_docs_say_so():
    sample = [*SAMPLE, *((text, None, 1, FLOAT) for text in mfma_texts())]
    (kernel,) = kernels(["\n".join(text for text, *_ in sample)])
    decoded = [instruction for _, instruction in kernel.instructions[2:-1]]
    theirs = wait_states_by_llvm(itertools.product(machine_ir(sample), repeat=2))
    differences = Counter()
    for (first, second), by_llvm in zip(itertools.product(decoded, repeat=2), theirs, strict=True):
        hazard = next(iter(WaitStates([(0, first), (first.size, second)]).hazards()), None)
        ours = hazard.needed if hazard else 0
        if ours != by_llvm:
            name = known_difference(first, second, hazard)
            assert name and (ours == 0 or ours > by_llvm), f"{first}; {second}: {ours}, and by LLVM {by_llvm}"
            differences[name] += 1
    print(f"{len(theirs)} pairs, of which LLVM pads {sum(map(bool, theirs))}. Differences: {dict(differences)}")
    assert len(differences) == 8
