"""The replay gives the cycles that can be worked out by hand from the chip's constants."""

import dataclasses
import random

import numpy as np
import pytest

from harness.gfx950.interface import Cause
from harness.gfx950.timing import traces
from harness.gfx950.timing.chip import MI355X
from harness.gfx950.timing.replay import replay
from harness.portable.emulation.build import emulator
from harness.portable.emulation.timing import timing_of
from tests.gfx950.assembly import run

CHIP = dataclasses.replace(MI355X, code_fetch=0, clock_drop=0)
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)\n"
BY_LANE = "v_lshlrev_b32 v1, 2, v0\n"
MFMA = "v_mfma_f32_16x16x32_bf16 v[20:23], v[4:7], v[8:11], 0\n"
EXPONENTIAL = "v_exp_f32 v2, 1.0\n"


def traced(body, **launch):
    report = run(body, *np.zeros((2, 1 << 16), np.uint32), trace=True, **launch)
    assert [finding for finding in report.findings if finding.severity == "failure"] == []
    return report.traced(report.counts), report.counts.tallies


def replayed(body, chip=CHIP, **launch):
    return replay(emulator().native, traced(body, **launch)[0], chip)


def added(body, **launch):
    """The cycles that a second copy of the body adds to the first."""
    return replayed(2 * body, **launch).cycles - replayed(body, **launch).cycles


def load(line, register=2):
    return f"global_load_dword v{register}, v1, s[4:5] offset:{256 * line}\n"


def loop(body, times):
    return f"s_mov_b32 s12, {times}\n again: {body} s_sub_u32 s12, s12, 1\n s_cmp_lg_u32 s12, 0\n s_cbranch_scc1 again"


@pytest.mark.parametrize(
    ("instruction", "waves", "cycles"),
    [
        ("v_mov_b32 v2, 0\n", 1, 4),
        ("v_mov_b32 v2, 0\n", 8, 4),  # two waves on each SIMD take turns at double rate
        ("v_mov_b32 v2, s4\n", 8, 8),  # but not with a scalar operand
        (EXPONENTIAL, 1, 8),
        (EXPONENTIAL, 4, 8),  # Four waves have a SIMD each.
        (EXPONENTIAL, 12, 24),
        (MFMA, 8, 32),
        ("s_nop 3\n", 1, 16),
    ],
)
def test_waves_share_their_simd(instruction, waves, cycles):
    assert added(200 * instruction, threads=64 * waves) == pytest.approx(200 * cycles, rel=0.01)


def test_dependent_loads_pay_the_latency_each_and_independent_ones_once():
    start = replayed(BY_LANE).cycles
    in_turn = replayed(BY_LANE + "".join(load(line) + WAIT for line in range(8))).cycles - start
    together = replayed(BY_LANE + "".join(load(line, 2 + line) for line in range(8)) + WAIT).cycles - start
    assert in_turn == pytest.approx(8 * CHIP.from_memory, rel=0.03)
    assert together == pytest.approx(CHIP.from_memory, rel=0.1)


@pytest.mark.parametrize(("modifier", "latency"), [("", CHIP.l1_latency), ("sc1", CHIP.l2_latency)])
def test_a_line_that_is_loaded_again_comes_from_l1_unless_a_modifier_skips_it(modifier, latency):
    body = f"{BY_LANE} global_load_dword v2, v1, s[4:5] {modifier}\n {WAIT}"
    assert added(body) == pytest.approx(latency, abs=20)


def test_a_buffer_that_an_earlier_launch_used_comes_from_the_infinity_cache():
    cold, _ = traced(BY_LANE + load(0) + WAIT)
    warm = dataclasses.replace(cold, warm_buffers=frozenset(region.address for region in cold.regions) - {None})
    saved = replay(emulator().native, cold, CHIP).cycles - replay(emulator().native, warm, CHIP).cycles
    assert saved == pytest.approx(CHIP.from_memory - CHIP.from_cache)


def test_a_wide_spill_holds_the_address_unit_for_64_cycles():
    assert added(50 * "scratch_store_dwordx4 off, v[4:7], off\n") == pytest.approx(50 * 64, rel=0.02)


def test_atomics_cost_more_than_stores():
    def cycles(name):
        return replayed(BY_LANE + 30 * f"global_{name} v1, v0, s[6:7] sc1\n", workgroups=256)

    atomics = cycles("atomic_add")
    assert atomics.cycles > 2 * cycles("store_dword").cycles
    assert atomics.spent.sum(axis=0).argmax() == Cause.ATOMICS


def test_stores_are_written_back_at_the_end_unless_they_write_through():
    store = BY_LANE + "global_store_dword v1, v0, s[6:7] {}\n"
    assert replayed(store.format("")).write_back == pytest.approx(256 / CHIP.write_back_rate)
    assert replayed(store.format("sc0 sc1")).write_back == 0


def test_workgroups_take_no_longer_until_they_outnumber_the_compute_units():
    body = 500 * EXPONENTIAL
    one, as_many, twice, many = (replayed(body, workgroups=count, threads=256).cycles for count in (1, 256, 512, 5120))
    assert as_many == pytest.approx(one, rel=0.1)
    assert twice == pytest.approx(as_many + 500 * 8, rel=0.05)
    assert many == pytest.approx(20 * 500 * 8, rel=0.05)  # Only some of these are traced.


def test_a_trace_that_outgrows_its_room_is_scaled_to_the_whole(monkeypatch):
    body = loop(20 * EXPONENTIAL, times=2000)
    whole = replayed(body).cycles
    monkeypatch.setattr(traces, "_ROOM", 20_000)
    assert replayed(body).cycles == pytest.approx(whole, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_any_program_has_one_time_that_its_lines_add_up_to(seed):
    chosen = random.Random(seed)
    pieces = [EXPONENTIAL, MFMA, WAIT, "s_barrier\n", load(1) + WAIT, load(9, 3) + WAIT, "ds_write_b32 v1, v0\n"]
    body = BY_LANE + "".join(chosen.choices(pieces, k=60))
    launch = {"workgroups": chosen.randrange(1, 700), "threads": 64 * chosen.randrange(1, 9)}
    first, second = (
        timing_of(*traced(body, cores=cores, **launch), line_of=lambda address: f"k.s:{address % 12}")
        for cores in (1, 2)
    )
    assert first == second
    for cause in Cause:
        by_line = sum(causes.get(cause.name.lower(), 0) for causes in first.by_line.values())
        assert by_line == pytest.approx(first.by_cause.get(cause.name.lower(), 0), abs=0.5)
    assert all(0 < gain.ns < first.ns for gain in first.gains.values())
