"""Counts equal what can be worked out by hand. Each kernel also has a scalar load of 32 bytes, its wait, and an end."""

import numpy as np
import pytest

from harness.model.launches import Chain
from harness.portable.emulation.counts import launch_counts
from tests.gfx950.assembly import kernels, run

LOAD = "global_load_dword v2, v1, s[4:5]\n"
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)\n"


def times(stride):
    return f"v_mul_u32_u24 v1, {stride}, v0\n"


def count(body, workgroups=1, threads=64, cores=None):
    report = run(body, *np.zeros((2, 8192), np.uint32), workgroups=workgroups, threads=threads, cores=cores)
    assert report.findings == []
    return launch_counts(report.counts, workgroups, 0)


def test_instructions_count_by_class_once_for_each_wave():
    counts = count(
        f"""{times(4)} {LOAD} {WAIT} s_mov_b32 s12, 5
        again: v_mfma_f32_16x16x32_bf16 v[20:23], v[4:7], v[8:11], 0
        s_sub_u32 s12, s12, 1\n s_cmp_lg_u32 s12, 0\n s_cbranch_scc1 again
        ds_write_b32 v1, v2\n {WAIT} s_barrier""",
        workgroups=3,
        threads=128,
    )
    a_wave = {"scalar_memory": 1, "vector": 1, "memory": 1, "mfma": 5, "branch": 5, "lds": 1, "wait": 3, "barrier": 1}
    a_wave["scalar"] = 1 + 2 * 5 + 1  # the counter's start, its steps and tests, and the end
    assert counts.instructions == {name: 6 * each for name, each in a_wave.items()}
    assert counts.issue_cycles == {name: 6 * each * (16 if name == "mfma" else 4) for name, each in a_wave.items()}


@pytest.mark.parametrize(
    ("body", "asked", "lines", "loaded", "stored"),
    [
        (times(4) + LOAD, 256, 2, 256, 0),
        (times(4) + LOAD + LOAD.replace("v2", "v3"), 512, 4, 256, 0),
        (times(4) + "global_load_dword v2, v1, s[4:5] offset:4", 256, 3, 256, 0),
        (times(8) + LOAD, 256, 4, 256, 0),
        (times(128) + LOAD, 256, 64, 256, 0),
        (times(0) + LOAD, 256, 1, 4, 0),
        (times(16) + "global_load_dwordx4 v[4:7], v1, s[4:5]", 1024, 8, 1024, 0),
        (times(4) + "s_mov_b64 exec, 15\n" + LOAD, 16, 1, 16, 0),
        (times(2) + "global_store_short v1, v0, s[6:7]", 128, 1, 0, 128),
    ],
)
def test_bytes_and_cache_lines_show_coalescing(body, asked, lines, loaded, stored):
    counts = count(f"{body}\n{WAIT}")
    empty = count("")
    assert (counts.requested_bytes - empty.requested_bytes, counts.lines - empty.lines) == (asked, lines)
    assert (counts.loaded_bytes, counts.stored_bytes) == (loaded, stored)


def test_a_line_that_workgroups_load_in_parts_counts_whole():
    """Each workgroup loads one more of the 128 bytes, and the last ones load them again."""
    counts = count(
        f"v_mov_b32 v1, s2\n v_and_b32 v1, 127, v1\n global_load_ubyte v2, v1, s[4:5]\n{WAIT}", workgroups=140
    )
    assert counts.loaded_bytes == 128


def test_a_line_counts_once_for_each_workgroup_and_each_of_the_eight_chiplets():
    counts = count(times(4) + LOAD + WAIT, workgroups=20, threads=128)
    lines = 4 + 1  # 512 bytes, and the arguments
    assert (counts.workgroup_lines, counts.chiplet_lines, counts.loaded_bytes) == (20 * lines, 8 * lines, 512)


@pytest.mark.parametrize(
    ("access", "stride", "cycles", "conflicts"),
    [
        ("ds_write_b32 v1, v0", 4, 2, 0),  # each half of a wave has the 32 banks to itself
        ("ds_write_b32 v1, v0", 8, 4, 2),
        ("ds_write_b32 v1, v0", 12, 2, 0),
        ("ds_write_b32 v1, v0", 64, 32, 30),
        ("ds_read_b32 v2, v1", 0, 2, 0),  # one word is broadcast
        ("ds_add_u32 v1, v0", 0, 64, 62),  # and atomics take turns on it
        ("ds_read_b128 v[4:7], v1", 16, 4, 0),  # 16 lanes a cycle
        ("ds_read_b128 v[4:7], v1", 32, 8, 4),
    ],
)
def test_bank_conflicts(access, stride, cycles, conflicts):
    filled = (
        "" if "write" in access else f"{times(32)} ds_write_b128 v1, v[8:11]\n ds_write_b128 v1, v[8:11] offset:16\n"
    )
    counts = count(f"{filled} {WAIT} {times(stride)} {access}\n {WAIT}")
    before = count(filled + WAIT)
    assert (counts.lds_cycles - before.lds_cycles, counts.bank_conflicts - before.bank_conflicts) == (cycles, conflicts)


def far(index):
    return f"global_load_dword v{10 + index}, v1, s[4:5] offset:{1024 * index}\n"


@pytest.mark.parametrize(
    ("body", "trips"),
    [
        (far(0) + far(1) + far(2) + WAIT, (1, 0, 0)),
        (far(0) + WAIT + far(1) + WAIT + far(2) + WAIT, (3, 0, 0)),
        (far(0) + far(1) + "s_waitcnt vmcnt(1)\n" + far(2) + WAIT, (2, 0, 0)),
        (far(0) + WAIT + far(0) + WAIT, (1, 1, 0)),
        (f"ds_write_b32 v1, v0\n {WAIT} ds_read_b32 v2, v1\n {WAIT}", (0, 0, 2)),
    ],
)
def test_only_loads_that_wait_for_each_other_make_a_chain(body, trips):
    chain = count(times(4) + body).longest_chain
    start = count("").longest_chain
    assert start.cold_trips + start.warm_trips == 1  # the arguments
    assert (chain.cold_trips - start.cold_trips, chain.warm_trips - start.warm_trips, chain.lds_trips) == trips


def test_a_barrier_joins_the_chains_of_two_waves():
    def only(wave, work):
        return f"s_cmp_lg_u32 s12, {64 * wave}\n s_cbranch_scc1 past{wave}\n {work} {WAIT} past{wave}:\n"

    start = f"v_readfirstlane_b32 s12, v0\n {times(4)}"
    apart, joined = (
        count(start + only(0, far(0)) + between + only(1, far(1)), 5, 128) for between in ("", "s_barrier\n")
    )
    assert joined.longest_chain.cold_trips == apart.longest_chain.cold_trips + 1
    longest = joined.longest_chain
    assert joined.total_chain == Chain(
        issue=5 * longest.issue, cold_trips=5 * longest.cold_trips, warm_trips=5 * longest.warm_trips
    )


def test_counts_do_not_depend_on_the_cores_that_ran_them():
    (kernel,) = kernels([f"{times(8)} {LOAD} {WAIT} ds_write_b32 v1, v2\n {WAIT}"])
    assert count(kernel, workgroups=37, cores=1) == count(kernel, workgroups=37, cores=3)
