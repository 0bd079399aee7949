"""The corners of the check of races. test_race_oracle.py has its rules, and test_race_idioms.py compiled kernels."""

import dataclasses
import threading
import time

import numpy as np
import pytest

from harness.gfx950 import Buffer
from harness.gfx950.execution import Limits
from harness.portable.emulation.build import emulator
from tests.gfx950.assembly import kernels, run

# v1 is a thread's own word, v2 that of the other wave's thread, v9 zero, and s12 the wave's first thread.
START = "v_lshlrev_b32 v1, 2, v0\n v_xor_b32 v2, 256, v1\n v_mov_b32 v9, 0\n v_readfirstlane_b32 s12, v0\n"
SYNC = "s_waitcnt lgkmcnt(0)\n s_barrier\n"
# Stores v3 in the workgroup's part of the second argument.
KEEP = "s_waitcnt 0\n v_lshl_add_u32 v8, s2, 9, v1\n global_store_dword v8, v3, s[6:7]\n"
FILL = "s_lshl_b32 m0, s12, 2\n s_nop 0\n global_load_lds_dword v1, s[4:5]\n"


def in_wave(wave, text):
    return f"s_cmp_lg_u32 s12, {64 * wave}\n s_cbranch_scc1 8f\n {text}\n 8:\n"


def in_workgroup(workgroup, text):
    return f"s_cmp_lg_u32 s2, {workgroup}\n s_cbranch_scc1 7f\n {text}\n 7:\n"


def repeated(times, text):
    return f"s_mov_b32 s13, {times}\n 6: {text}\n s_sub_u32 s13, s13, 1\n s_cmp_lg_u32 s13, 0\n s_cbranch_scc1 6b\n"


def launch(text, workgroups=1, threads=128, **options):
    """Return the findings, and the two arguments afterwards."""
    kernel = kernels([START + text])[0] if isinstance(text, str) else text
    data = np.arange(1, 257, dtype=np.uint32)
    out = np.zeros(128 * workgroups, np.uint32)
    return run(kernel, data, out, workgroups=workgroups, threads=threads, **options).findings, data, out


def problems(text, **options):
    return [finding.problem for finding in launch(text, **options)[0]]


SCALAR_FLAG = in_workgroup(
    0, "global_store_dword v1, v0, s[4:5] offset:4 sc1\n s_waitcnt 0\n s_store_dword s2, s[4:5], 0 {}\n s_dcache_wb"
) + in_workgroup(
    1,
    "1: s_load_dword s20, s[4:5], 0 glc\n s_waitcnt 0\n s_cmp_lg_u32 s20, 0\n s_cbranch_scc1 1b\n"
    f"global_load_dword v3, v1, s[4:5] offset:4 sc1\n{KEEP}",
)
# The waves pass words to each other, with every wait and barrier that this needs.
EXCHANGES = repeated(4, f"ds_write_b32 v1, v0\n{SYNC} ds_read_b32 v3, v2\n{SYNC}")
READ_MANY_TIMES = repeated(33_000, "ds_read_b32 v3, v2\n s_waitcnt lgkmcnt(0)")

# What the faulty kernel lacks, a template, its filling with the fault and without, and the launch's shape.
PAIRS = {
    "a store overtakes another wave's outstanding read": (
        "wait",
        f"ds_write_b32 v1, v0\n{SYNC} ds_read_b32 v3, v2\n {{}} s_barrier\n ds_write_b32 v1, v1\n{KEEP}",
        ("", "s_waitcnt lgkmcnt(0)\n"),
        {},
    ),
    "a load into LDS overtakes its own wave's read": (
        "wait",
        f"ds_write_b32 v1, v0\n ds_read_b32 v3, v1\n {{}} {FILL} {KEEP}",
        ("", "s_waitcnt lgkmcnt(0)\n"),
        {},
    ),
    "a scalar load overtakes a vector store": (
        "wait",
        f"global_store_dword v1, v0, s[4:5]\n {{}} s_load_dword s20, s[4:5], 8\n"
        f"s_waitcnt 0\n v_mov_b32 v3, s20\n{KEEP}",
        ("", "s_waitcnt vmcnt(0)\n"),
        {"threads": 64},
    ),
    "a scalar store is a flag only past its cache": (
        "flag",
        SCALAR_FLAG,
        ("", "glc"),
        {"workgroups": 2, "threads": 64},
    ),
    "stores overlap in part, with equal bytes or not": (
        "flag",
        "v_mov_b32 v4, s2\n v_add_u32 v5, {}, v4\n v_lshlrev_b32 v6, 2, v4\n global_store_dwordx2 v6, v[4:5], s[4:5]",
        (2, 1),
        {"workgroups": 2},
    ),
    "a store repeats a value but may come before a load of the old one": (
        "barrier",
        in_wave(0, f"global_load_dword v3, v1, s[4:5]\n{KEEP}")
        + "{} v_and_b32 v4, 255, v1\n global_store_dword v4, v9, s[4:5]",
        ("", "s_barrier\n"),
        {},
    ),
    "a racy value is a count of turns": (
        "barrier",
        in_wave(0, "v_mov_b32 v3, 3\n ds_write_b32 v9, v3")
        + "{} ds_read_b32 v3, v9\n s_waitcnt 0\n v_readfirstlane_b32 s14, v3\n"
        + repeated("s14", ""),
        ("", SYNC),
        {},
    ),
    "a racy value matters only if it is the new one": (
        "barrier",
        in_wave(0, "ds_write_b32 v1, v9")
        + SYNC
        + in_wave(1, "v_mov_b32 v3, 5\n ds_write_b32 v2, v3")
        + "{}"
        + in_wave(
            0, f"ds_read_b32 v3, v1\n s_waitcnt 0\n v_cmp_eq_u32 vcc, 5, v3\n v_cndmask_b32 v3, 0, v1, vcc\n{KEEP}"
        ),
        ("", SYNC),
        {},
    ),
    "an exchange takes a sum that another wave adds to": (
        "barrier",
        in_wave(0, "global_atomic_add v2, v0, s[4:5]")
        + "{}"
        + in_wave(1, f"global_atomic_swap v3, v1, v9, s[4:5] sc0\n{KEEP}"),
        ("", "s_barrier\n"),
        {},
    ),
    "an exchange gives a sum its first value": (
        "barrier",
        in_wave(0, "ds_wrxchg_rtn_b32 v3, v2, v9") + "{}" + in_wave(1, "ds_add_u32 v1, v0"),
        ("", SYNC),
        {},
    ),
    "a read is outstanding over a barrier, after many that were not": (
        "wait",
        f"{EXCHANGES} ds_read_b32 v3, v2\n {{}} s_barrier\n s_barrier\n ds_write_b32 v1, v1\n{KEEP}",
        ("", "s_waitcnt lgkmcnt(0)\n"),
        {},
    ),
    "two stores clash some barriers before their load": (
        "barrier",
        in_wave(0, "ds_write_b32 v9, v9 offset:1024")
        + "{}"
        + in_wave(1, "ds_write_b32 v9, v1 offset:1024")
        + f"{EXCHANGES} ds_read_b32 v3, v9 offset:1024\n{KEEP}",
        ("", SYNC),
        {},
    ),
    "a word is read while one of its bytes is stored": (
        "barrier",
        EXCHANGES + in_wave(0, "ds_write_b8 v2, v2 offset:3") + "{}" + in_wave(1, f"ds_read_b32 v3, v1\n{KEEP}"),
        ("", SYNC),
        {},
    ),
    "a load that is not aligned reaches one byte into a store": (
        "barrier",
        EXCHANGES
        + in_wave(0, "v_mov_b32 v4, 99\n ds_write_b32 v9, v4 offset:8")
        + "{}"
        + in_wave(1, f"ds_read_b32 v3, v9 offset:5\n{KEEP}"),
        ("", SYNC),
        {},
    ),
    "the race is with the first of very many loads": (
        "barrier",
        f"ds_write_b32 v1, v0\n{SYNC}"
        + in_wave(0, f"ds_read_b32 v3, v2 offset:4\n{KEEP}" + READ_MANY_TIMES)
        + "{}"
        + in_wave(1, "ds_write_b32 v1, v1"),
        ("", SYNC),
        {},
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_race_is_found_and_its_absence_is_quiet(name):
    lacks, template, fillings, shape = PAIRS[name]
    faulty, right = kernels([START + template.format(filling) for filling in fillings])
    assert problems(faulty, **shape) == [f"race_without_{lacks}"]
    assert problems(right, **shape) == []


RACY_READ = "ds_write_b32 v1, v0\n ds_read_b32 v3, v2\n"


def test_of_several_racy_loads_the_one_whose_value_is_used_is_named():
    reads = "ds_write_b32 v1, v0\n" + "".join(f"ds_read_b32 v{register}, v2\n" for register in (5, 6, 3, 7))
    (finding,), _, _ = launch(reads + KEEP, line_of=lambda address: f"mine.py:{address % 256}")
    assert "`ds_read_b32 v3, v2` in wave 0 of workgroup (0, 0, 0)" in finding.detail
    assert finding.text.startswith("has a race in LDS between this store and another wave's load at mine.py:5")


def test_further_runs_leave_what_the_first_gave():
    """The loads of LDS race and are not used. The kernel works in place, so a run that was not undone would show."""
    add_one = (
        "global_load_dword v4, v1, s[4:5]\n s_waitcnt 0\n v_add_u32 v4, 1, v4\n global_store_dword v1, v4, s[4:5]\n"
    )
    ticket = "v_mov_b32 v5, 1\n global_atomic_add v3, v9, v5, s[4:5] offset:1020 sc0\n"
    findings, data, out = launch(RACY_READ + add_one + ticket + KEEP)
    assert findings == []
    assert data.tolist() == [*range(2, 130), *range(129, 256), 256 + 128]
    assert out.tolist() == [*range(256, 256 + 128)]


def test_a_run_is_undone_to_the_values_from_before_its_first_write():
    take_a_ticket = "v_mov_b32 v5, 1\n global_atomic_add v3, v9, v5, s[4:5] sc0\n s_waitcnt 0\n"
    # The counter starts at 1. If a later run found it higher, some thread would store outside the second argument.
    use_it = "v_lshlrev_b32 v3, 2, v3\n global_store_dword v3, v5, s[6:7] offset:-4"
    findings, _, out = launch(take_a_ticket + use_it)
    assert findings == []
    assert out.all()


@pytest.mark.parametrize("overwriter", [0, 37, 199])
def test_a_race_between_workgroups_gets_one_message_on_any_number_of_cores(overwriter):
    read = f"global_load_dword v3, v1, s[4:5]\n{KEEP}"
    (kernel,) = kernels([START + read + in_workgroup(overwriter, "global_store_dword v1, v9, s[4:5]")])
    first, *others = (launch(kernel, workgroups=200, cores=cores)[0] for cores in (1, 2, 2, 3, 8))
    assert [finding.problem for finding in first] == ["race_without_flag"]
    assert all(other == first for other in others)


def test_workgroups_that_wait_take_their_tickets_in_one_order_on_any_number_of_cores():
    text = f"""s_mov_b64 exec, 1
        v_mov_b32 v5, 1
        global_atomic_add v9, v5, s[4:5]
        1: global_load_dword v3, v9, s[4:5] sc1
        s_waitcnt 0
        v_cmp_gt_u32 vcc, 301, v3
        s_cbranch_vccnz 1b
        global_atomic_add v3, v9, v5, s[4:5] offset:4 sc0
        {KEEP}"""
    (kernel,) = kernels([START + text])
    outcomes = [launch(kernel, workgroups=300, threads=64, cores=cores) for cores in (1, 2, 5)]
    for findings, _, out in outcomes:
        assert findings == []
        assert sorted(out[::128]) == [*range(2, 302)]
        assert (out == outcomes[0][2]).all()


def test_a_long_loop_over_lds_needs_no_more_memory_than_a_short_one():
    text = f"ds_write_b32 v1, v0\n{SYNC}" + repeated(200_000, "ds_read_b32 v3, v2")
    assert problems(text, limits=Limits(record_bytes=8 << 20)) == []


@pytest.mark.parametrize(
    ("limits", "reason"),
    [(Limits(record_bytes=100), "outgrew their memory"), (Limits(racy_spans=2), "than can be listed")],
)
def test_a_check_that_reaches_a_limit_says_so(limits, reason):
    assert problems(RACY_READ) == []
    (finding,), _, _ = launch(RACY_READ, limits=limits)
    assert (finding.problem, finding.severity) == ("unchecked", "warning")
    assert reason in finding.text


def test_an_accepted_kernel_is_spared_only_its_early_refill():
    def as_aiters(text):
        (kernel,) = kernels([START + text])
        return dataclasses.replace(kernel, name="_ZN5aiter42f4gemm_bf16_per1x32Fp4_BpreShuffle_192x256E")

    refill = f"ds_write_b32 v1, v0\n{SYNC} ds_read_b32 v3, v2\n {{}} {FILL} {KEEP}"
    assert problems(refill.format("s_barrier\n")) == ["race_without_wait"]
    assert problems(as_aiters(refill.format("s_barrier\n"))) == []
    assert problems(as_aiters(refill.format(""))) == ["race_without_barrier"]


def test_host_threads_take_turns_to_add_the_tensors_that_a_kernel_finds_in_memory():
    tensors = [np.zeros(64, np.uint32) for _ in range(4)]
    table = np.array([tensor.ctypes.data for tensor in tensors], np.uint64)
    buffers = [Buffer(array.ctypes.data, array.nbytes, array.ctypes.data) for array in (table, *tensors)]
    searching = set()
    overlaps = []

    def find(address):
        searching.add(threading.get_ident())
        time.sleep(0.02)
        overlaps.append(len(searching))
        searching.remove(threading.get_ident())
        return next((buffer for buffer in buffers if 0 <= address - buffer.address < buffer.size), None)

    fill = "s_lshl_b32 s3, s2, 3\n s_load_dwordx2 s[6:7], s[4:5], s3\n s_waitcnt 0\n global_store_dword v1, v0, s[6:7]"
    arguments = table.ctypes.data.to_bytes(32, "little")
    report = emulator().launch(kernels([START + fill])[0], (4, 1, 1), (64, 1, 1), arguments, find=find, cores=4)
    assert report.findings == []
    assert max(overlaps) == 1
    assert all(tensor.tolist() == [*range(64)] for tensor in tensors)


GARBAGE = {
    "reads LDS that nothing has stored to": "ds_read_b32 v4, v1",
    "loads outside argument 1": "global_load_dword v4, v1, s[4:5] offset:1024",
}


@pytest.mark.parametrize("cause", GARBAGE)
def test_garbage_fails_only_if_a_maximum_hides_it(cause):
    def failures(use):
        findings, _, out = launch(f"{GARBAGE[cause]}\n s_waitcnt 0\n v_max_f32 v5, 1.0, v4\n {use}\n {KEEP}")
        return [finding.text for finding in findings if finding.severity == "failure"], out[0]

    (text,), _ = failures("v_mov_b32 v3, v5")
    assert text.startswith(f"{cause}, and takes that into a maximum")
    assert failures("v_mov_b32 v3, 7") == ([], 7)
    assert failures("v_mov_b32 v3, v4") == ([], 0xFFFFFFFF)


@pytest.mark.parametrize(("store", "expected"), [("b16", ["dropped_poison"]), ("b32", [])])
def test_bytes_that_nothing_has_stored_are_known_after_many_barriers(store, expected):
    fill = f"v_mov_b32 v4, 0\n ds_write_{store} v1, v4 offset:1024\n"
    use = f"ds_read_b32 v4, v1 offset:1024\n s_waitcnt 0\n v_max_f32 v3, 1.0, v4\n {KEEP}"
    assert problems(fill + EXCHANGES + use) == expected


def test_an_atomic_maximum_in_lds_needs_a_first_value():
    maximum = f"{SYNC} ds_max_i32 v9, v0\n {SYNC} ds_read_b32 v3, v9\n {KEEP}"
    assert problems(maximum) == ["dropped_poison"]
    assert problems(f"ds_write_b32 v9, v9\n {maximum}") == []
