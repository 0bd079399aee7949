"""Moves between lanes, and the ways of addressing memory."""

import numpy as np
import pytest

from tests.gfx950 import formats
from tests.gfx950.assembly import apply, kernels, on_registers, run

LANE = np.arange(64)
OLD = 1000  # what v11 holds before

# The lane whose v10 each lane's v11 gets.
MOVES = {
    "v_mov_b32_dpp v11, v10 quad_perm:[3,0,1,1]": LANE // 4 * 4 + np.tile([3, 0, 1, 1], 16),
    "v_mov_b32_dpp v11, v10 row_shl:3": np.where(LANE % 16 < 13, LANE + 3, OLD),
    "v_mov_b32_dpp v11, v10 row_shr:2 bound_ctrl:1": np.where(LANE % 16 >= 2, LANE - 2, 0),
    "v_mov_b32_dpp v11, v10 row_ror:4 bank_mask:0x5": np.where(LANE // 4 % 2, OLD, LANE // 16 * 16 + (LANE - 4) % 16),
    "v_mov_b32_dpp v11, v10 row_bcast:15 row_mask:0xa": np.where(LANE // 16 % 2, LANE // 16 * 16 - 1, OLD),
    "v_mov_b32_dpp v11, v10 row_bcast:31 row_mask:0xc": np.where(LANE >= 32, 31, OLD),
    "v_mov_b32_dpp v11, v10 row_half_mirror": LANE // 8 * 8 + 7 - LANE % 8,
    "v_mov_b32_dpp v11, v10 row_newbcast:5": LANE // 16 * 16 + 5,
    "v_mov_b32_dpp v11, v10 wave_shr:1": np.where(LANE, LANE - 1, OLD),
    "s_mov_b32 exec_lo, -2\n v_mov_b32_dpp v11, v10 wave_shr:1": np.where(LANE > 1, LANE - 1, OLD),
    "ds_swizzle_b32 v11, v10 offset:swizzle(SWAP,8)": LANE ^ 8,
    "ds_swizzle_b32 v11, v10 offset:swizzle(BROADCAST,8,3)": LANE // 8 * 8 + 3,
    "ds_swizzle_b32 v11, v10 offset:swizzle(QUAD_PERM,1,0,3,2)": LANE ^ 1,
    "v_mul_u32_u24 v3, 12, v10\n ds_bpermute_b32 v11, v3, v10 offset:4": (3 * LANE + 1) % 64,
    "v_lshlrev_b32 v3, 2, v10\n ds_permute_b32 v11, v3, v10 offset:8": (LANE - 2) % 64,
    "v_permlane16_swap_b32 v11, v10": np.where(LANE & 16, LANE - 16, OLD),
    "v_permlane32_swap_b32 v10, v11": np.where(LANE < 32, LANE + 32, OLD),
    "s_mov_b32 exec_lo, 32\n v_readfirstlane_b32 s20, v10\n s_mov_b32 exec_lo, -1\n s_nop 0\n v_mov_b32 v11, s20": (
        np.full(64, 5)
    ),
    "v_mbcnt_lo_u32_b32 v11, -1, 0\n v_mbcnt_hi_u32_b32 v11, -1, v11": LANE,
    "v_accvgpr_write_b32 a5, v10\n s_set_gpr_idx_on 3, gpr_idx(SRC0)\n"
    "v_accvgpr_read_b32 v11, a2\n s_set_gpr_idx_off": LANE,
    "scratch_store_dword off, v10, off offset:8\n v_mov_b32 v3, 4\n"
    "scratch_load_dword v11, v3, off offset:4\n s_waitcnt vmcnt(0)": LANE,
    "s_call_b64 s[20:21], 1f\n s_branch 2f\n 1: v_mov_b32 v11, v10\n s_setpc_b64 s[20:21]\n 2:": LANE,
    """s_mov_b64 s[20:21], src_shared_base
       v_lshlrev_b32 v4, 2, v10
       v_mov_b32 v5, s21
       flat_store_dword v[4:5], v10
       ds_read2_b32 v[6:7], v4 offset1:0
       s_waitcnt lgkmcnt(0)
       v_mov_b32 v11, v7""": LANE,
}


@pytest.fixture(scope="module")
def assembled():
    return dict(zip(MOVES, kernels([on_registers(text, 2) for text in MOVES]), strict=True))


@pytest.mark.parametrize("text", MOVES)
def test_a_move(assembled, text):
    assert apply(assembled[text], np.stack([LANE, np.full(64, OLD)]))[1].tolist() == MOVES[text].tolist()


@pytest.mark.parametrize(("bits", "size"), [(4, 64), (6, 96), (8, 64), (16, 64)])
def test_a_transposed_read_gives_each_lane_a_column(bits, size):
    count = size // bits
    registers = f"v[10:{9 + size // 32}]"
    matrices = np.random.default_rng(bits).integers(0, 1 << bits, (4, count, 16))
    text = f"v_lshlrev_b32 v3, 4, v0\n ds_write_b{size} v3, {registers}\n ds_read_b{size}_tr_b{bits} {registers}, v3"
    after = apply(on_registers(text, size // 32), formats.pack(matrices.reshape(64, count).T, bits))
    assert (after == formats.pack(matrices.swapaxes(0, 1).reshape(count, 64), bits)).all()


def descriptor(pointer, size):
    return f"s_mov_b64 s[20:21], {pointer}\n s_mov_b32 s22, {size}\n s_mov_b32 s23, 0x20000\n"


def test_a_buffers_range_masks_loads_and_stores_word_by_word():
    source = np.arange(1, 11, dtype=np.uint32)
    out = np.full(14, 99, np.uint32)
    load = "v_lshlrev_b32 v1, 4, v0\n buffer_load_dwordx4 v[4:7], v1, s[20:23], 0 offen\n s_waitcnt vmcnt(0)\n"
    store = "buffer_store_dwordx4 v[4:7], v1, s[20:23], 0 offen"
    assert run(descriptor("s[4:5]", 40) + load + descriptor("s[6:7]", 52) + store, source, out).findings == []
    assert out.tolist() == [*range(1, 11), 0, 0, 0, 99]


@pytest.mark.parametrize(
    ("load", "size", "scalar_offset", "expected"),
    [
        ("dwordx4 v[4:7]", 24, 8, [3, 4, 5, 6]),
        ("dwordx4 v[4:7]", 24, 16, [5, 6, 0, 0]),
        ("dwordx4 v[4:7]", 23, 16, [5, 0, 0, 0]),
        ("dwordx4 v[4:7]", 24, 24, [0, 0, 0, 0]),
        ("dwordx4 v[4:7]", 24, -4, [0, 0, 0, 0]),
        ("ushort v4", 18, 16, [5]),
        ("ushort v4", 17, 16, [0]),
    ],
)
def test_the_scalar_offset_counts_towards_a_buffers_range_and_a_word_must_fit(load, size, scalar_offset, expected):
    out = np.zeros(4, np.uint32)
    text = f"""{descriptor("s[4:5]", size)} s_mov_b32 s24, {scalar_offset}
        buffer_load_{load}, off, s[20:23], s24
        s_waitcnt vmcnt(0)
        global_store_dwordx4 v0, v[4:7], s[6:7]"""
    assert run(text, np.arange(1, 11, dtype=np.uint32), out, threads=1).findings == []
    assert out.tolist()[: len(expected)] == expected


@pytest.mark.parametrize(
    ("operation", "memory", "registers"),
    [
        ("s_store_dword s24, s[4:5], 4 glc", [5, 7, 0], [7, 5]),
        ("s_store_dwordx2 s[24:25], s[4:5], 4\n s_dcache_wb", [5, 7, 5], [7, 5]),
        ("s_buffer_store_dwordx2 s[24:25], s[20:23], 4 glc", [5, 7, 0], [7, 5]),
        ("s_atomic_dec s24, s[4:5], 0 glc", [4, 9, 0], [5, 5]),
        ("s_atomic_dec s24, s[4:5], 8", [5, 9, 7], [7, 5]),
        ("s_atomic_cmpswap s[24:25], s[4:5], 0 glc", [7, 9, 0], [5, 5]),
        ("s_atomic_add_x2 s[24:25], s[4:5], 0 glc", [12, 14, 0], [5, 9]),
        ("s_buffer_atomic_add s24, s[20:23], 8 glc", [5, 9, 0], [0, 5]),
    ],
)
def test_scalar_stores_and_atomics(operation, memory, registers):
    words = np.array([5, 9, 0], np.uint32)
    out = np.zeros(2, np.uint32)
    text = f"""{descriptor("s[4:5]", 8)} s_mov_b32 s24, 7
        s_mov_b32 s25, 5
        {operation}
        s_waitcnt lgkmcnt(0)
        v_mov_b64 v[4:5], s[24:25]
        global_store_dwordx2 v0, v[4:5], s[6:7]"""
    assert run(text, words, out, threads=1).findings == []
    assert (words.tolist(), out.tolist()) == (memory, registers)


def test_narrow_loads_extend_and_with_ecc_clear_the_other_half():
    source = np.array([0x80, 0xFF], np.uint8)
    out = np.zeros(4, np.uint32)
    loads = ("sbyte v4", "ushort v5", "sbyte_d16 v6", "ubyte_d16_hi v7")
    text = "".join(f"global_load_{load}, v0, s[4:5]\n" for load in loads)
    text += "s_waitcnt vmcnt(0)\n global_store_dwordx4 v0, v[4:7], s[6:7]"
    assert run(text, source, out, threads=1).findings == []
    assert out.tolist() == [0xFFFFFF80, 0xFF80, 0xFF80, 0x800000]


def test_float_atomics_add_in_the_same_order_on_any_number_of_cores():
    values = (np.random.default_rng(0).normal(size=3000) * 10.0 ** (np.arange(3000) % 7)).astype(np.float32)
    text = """s_lshl_b32 s3, s2, 2
        s_load_dword s3, s[4:5], s3
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v1, s3
        global_atomic_add_f32 v0, v1, s[6:7]"""
    for cores in (1, 2, 5):
        total = np.zeros(1, np.float32)
        assert run(text, values, total, workgroups=3000, threads=1, cores=cores).findings == []
        assert total[0] == np.cumsum(values)[-1]


GRID_BARRIER = """v_mov_b32 v1, 1
    global_atomic_add v0, v1, s[4:5]
    1: global_load_dword v2, v0, s[4:5] sc1
    s_waitcnt vmcnt(0)
    v_cmp_gt_u32 vcc, {}, v2
    s_cbranch_vccnz 1b
    global_atomic_add v0, v2, s[4:5] offset:4"""


@pytest.mark.parametrize("cores", [1, 3])
def test_workgroups_can_wait_for_later_ones(cores):
    counters = np.zeros(2, np.uint32)
    assert run(GRID_BARRIER.format(200), counters, workgroups=200, threads=1, cores=cores).findings == []
    assert counters.tolist() == [200, 200 * 200]


def test_waiting_for_a_workgroup_that_never_comes_is_a_deadlock():
    (finding,) = run(GRID_BARRIER.format(9), np.zeros(2, np.uint32), workgroups=8, threads=1).findings
    assert (finding.problem, finding.severity) == ("deadlock", "failure")
