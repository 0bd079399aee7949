"""Each check fires on its fault, and stays quiet on the same kernel without it."""

import numpy as np
import pytest

from tests.gfx950.assembly import kernels, run

OWN = "v_lshlrev_b32 v1, 2, v0\n v_xor_b32 v2, 256, v1\n"  # a thread's own word, and that of the other wave's thread
TWO_LOADS = "global_load_dword v3, v1, s[4:5]\n global_load_dword v4, v2, s[4:5]\n"

# The fault's name, the kernel with it, and the kernel without.
PAIRS = [
    (
        "missing_wait",
        TWO_LOADS + "s_waitcnt vmcnt(1)\n v_mov_b32 v5, v4",
        TWO_LOADS + "s_waitcnt vmcnt(1)\n v_mov_b32 v5, v3",
    ),
    ("missing_wait", TWO_LOADS + "v_mov_b32 v3, 0", TWO_LOADS + "global_load_dword v3, v1, s[4:5]"),
    (
        "missing_wait",
        TWO_LOADS + "s_waitcnt lgkmcnt(0)\n v_mov_b32 v5, v3",
        TWO_LOADS + "s_waitcnt vmcnt(0)\n v_mov_b32 v5, v3",
    ),
    (
        "missing_wait",
        "ds_read_b32 v3, v1\n v_mov_b32 v5, v3",
        "ds_read_b32 v3, v1\n ds_read_b32 v4, v1\n s_waitcnt lgkmcnt(1)\n v_mov_b32 v5, v3",
    ),
    (
        "missing_wait",
        *(
            f"s_load_dword s20, s[4:5], 0\n s_load_dword s21, s[4:5], 4\n s_waitcnt lgkmcnt({n})\n s_mov_b32 s22, s20"
            for n in (1, 0)
        ),
    ),
    (
        "missing_wait",
        *(
            f"s_mov_b64 exec, 1\n global_load_dword v3, v1, s[4:5]\n s_mov_b64 exec, {n}\n v_mov_b32 v3, 0"
            for n in (3, 2)
        ),
    ),
    ("lost_scalar_store", "s_store_dword s4, s[4:5], 0", "s_store_dword s4, s[4:5], 0\n s_dcache_wb"),
    ("store_outside", *(f"global_store_dword v1, v0, s[4:5] offset:{at}" for at in (513, 512))),
    ("store_outside", *(f"global_atomic_add v1, v0, s[4:5] offset:{at}" for at in (-4, 0))),
    ("load_outside", *(f"global_load_dword v3, v1, s[4:5] offset:{at}" for at in (516, 512))),
    ("lds_store_outside", *(f"ds_write_b32 v1, v0 offset:{at}" for at in (3588, 3584))),
    ("lds_load_outside", *(f"ds_read_b32 v3, v1 offset:{at}" for at in (3588, 3584))),
    ("scratch_store_outside", *(f"scratch_store_dword off, v0, off offset:{at}" for at in (32, 28))),
    ("wild_address", "global_load_dword v3, v1, s[8:9]", "s_mov_b64 exec, 0\n global_load_dword v3, v1, s[8:9]"),
    ("wild_jump", "s_setpc_b64 s[4:5]", "s_getpc_b64 s[20:21]\n s_add_u32 s20, s20, 8\n s_setpc_b64 s[20:21]"),
    ("trap", "s_trap 2", "s_nop 2"),
    ("unsupported", "v_cubeid_f32 v1, v1, v1, v1", "s_branch 1f\n v_cubeid_f32 v1, v1, v1, v1\n 1:"),
]


@pytest.fixture(scope="module")
def assembled():
    return kernels([OWN + text for _, *texts in PAIRS for text in texts])


@pytest.mark.parametrize("index", range(len(PAIRS)), ids=[problem for problem, *_ in PAIRS])
def test_a_fault_is_found_and_its_absence_is_quiet(assembled, index):
    def problems(kernel):
        report = run(kernel, np.arange(256, dtype=np.uint32), workgroups=2, threads=128, cores=1)
        return [finding.problem for finding in report.findings]

    assert problems(assembled[2 * index]) == [PAIRS[index][0]]
    assert problems(assembled[2 * index + 1]) == []


def test_a_store_outside_changes_no_byte_beyond_the_buffer_and_a_load_reads_poison():
    whole = np.arange(8, dtype=np.uint32)
    out = np.zeros(8, np.uint32)
    text = OWN + "global_load_dword v3, v1, s[4:5]\n s_waitcnt vmcnt(0)\n global_store_dword v1, v3, s[6:7]"
    loaded, stored = run(text, whole[:2], out[:4], threads=8).findings
    assert out.tolist() == [0, 1, 2**32 - 1, 2**32 - 1, 0, 0, 0, 0]
    assert loaded.text.startswith("loads outside argument 1.")
    assert stored.detail == "byte 16 of 16, thread 4 of workgroup (0, 0, 0), in `global_store_dword v1, v3, s[6:7]`"


def test_what_is_not_emulated_is_named():
    for text, name in (
        ("v_cubeid_f32 v1, v1, v1, v1", "`v_cubeid_f32 v1, v1, v1, v1`"),
        (".long 0xffffffff", "0xffffffff"),
    ):
        (finding,) = run(text).findings
        assert finding.severity == "unsupported" and name in finding.text
