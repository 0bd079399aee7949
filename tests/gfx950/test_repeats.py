"""A launch that gets an earlier launch's results must leave exactly what its own emulation would."""

import random
import struct

import pytest
import torch

from harness.gfx950 import Emulator, repeats
from harness.portable import emulation, observe
from harness.portable.cuda_on_cpu import streams
from harness.portable.cuda_on_cpu.streams.watching import watching
from harness.portable.observe import KernelFault
from tests.gfx950.assembly import kernels

WORDS = 64
START = "v_lshlrev_b32 v1, 2, v0\n"
LOAD = START + "global_load_dword v2, v1, s[4:5]\n s_waitcnt vmcnt(0)\n"
BODIES = {
    "copy": LOAD + "global_store_dword v1, v2, s[6:7]",
    "copy_halves": LOAD + "global_store_short v1, v2, s[6:7]",
    "increment": LOAD + "v_add_u32 v2, 1, v2\n global_store_dword v1, v2, s[4:5]",
    "accumulate": LOAD + "global_atomic_add v1, v2, s[6:7]",
    "accumulate_twice": LOAD + "global_atomic_add v1, v2, s[6:7]\n global_atomic_add v1, v2, s[6:7]",
    "swap": LOAD
    + "global_load_dword v3, v1, s[6:7]\n s_waitcnt vmcnt(0)\n"
    + "global_store_dword v1, v2, s[6:7]\n global_store_dword v1, v3, s[4:5]",
    "add_number": LOAD + "v_add_u32 v2, s8, v2\n global_store_dword v1, v2, s[6:7]",
    # All lanes load the last two bytes of the second tensor, and two beyond it. They then overwrite all but those.
    "overhang": START
    + f"v_mov_b32 v3, {4 * WORDS - 2}\n global_load_dword v2, v3, s[6:7]\n s_waitcnt vmcnt(0)\n"
    + "global_store_short v1, v2, s[6:7]",
    "store_pointer": "v_lshrrev_b32 v1, 1, v0\n v_lshlrev_b32 v1, 3, v1\n v_mov_b32 v2, s4\n v_mov_b32 v3, s5\n"
    + "global_store_dwordx2 v1, v[2:3], s[6:7]",
    "store_at_pointer": START
    + "s_load_dwordx2 s[12:13], s[4:5], 0\n s_waitcnt lgkmcnt(0)\n global_store_dword v1, v0, s[12:13]",
    # It keeps a tag of its first output's address in the first tensor, and writes only to that output.
    "knows_its_first_output": LOAD
    + "s_not_b32 s13, s7\n v_readfirstlane_b32 s12, v2\n s_cmp_eq_u32 s12, 0\n s_cbranch_scc0 1f\n"
    + "s_mov_b32 s12, s13\n v_mov_b32 v2, s13\n global_store_dword v1, v2, s[4:5]\n"
    + "1: s_cmp_eq_u32 s12, s13\n s_cbranch_scc0 2f\n global_store_dword v1, v0, s[6:7]\n 2:",
    "store_tag": START + "v_not_b32 v2, s5\n global_store_dword v1, v2, s[6:7]",
    "take_tickets": LOAD + "global_atomic_add v3, v1, v2, s[6:7] sc0\n s_waitcnt vmcnt(0)",
    "store_outside": START + "global_store_dword v1, v0, s[4:5] offset:4",
}


@pytest.fixture(scope="module")
def launch():
    emulation.install("cpu")
    by_name = dict(zip(BODIES, kernels(list(BODIES.values())), strict=True))

    def run(name, first, second, number=0):
        arguments = struct.pack("<4Q", first.data_ptr(), second.data_ptr(), number, 0)
        emulation.launch(by_name[name], (1, 1, 1), (WORDS, 1, 1), arguments, label=name, tensors=[first, second])

    yield run
    observe.take()


@pytest.fixture
def emulated(monkeypatch):
    """A list that gets an item for each launch that the emulator really runs."""
    launches = []
    real_launch = Emulator.launch

    def counting(*arguments, **options):
        launches.append(None)
        return real_launch(*arguments, **options)

    monkeypatch.setattr(Emulator, "launch", counting)
    return launches


@pytest.fixture(autouse=True)
def no_launch_is_small(monkeypatch):
    monkeypatch.setattr(repeats, "SMALL_LAUNCH_BYTES", 0)


def filled(value):
    return torch.full((WORDS,), value, dtype=torch.int32)


def test_a_repeat_on_other_tensors_with_the_same_input_is_not_emulated(launch, emulated):
    outputs = [filled(-1), filled(0x7B7B7B7B)]
    with emulation.repeats_remembered():
        for output in outputs:
            launch("copy_halves", filled(5), output)
    assert len(emulated) == 1
    assert outputs[1].tolist() == [0x7B7B0005] * WORDS


def test_a_repeat_gives_the_same_warnings(launch, emulated):
    first, second = filled(0), filled(0)
    with emulation.repeats_remembered():
        for _ in range(2):
            observe.take()
            launch("overhang", first, second.fill_(7))
            [warning] = observe.take().warnings
            assert "loads outside" in warning
    assert len(emulated) == 1


def test_bytes_that_a_launch_writes_twice_are_compared_with_their_first_values(launch):
    with emulation.repeats_remembered():
        for start in (0, 1):
            total = filled(start)
            launch("accumulate_twice", filled(1), total)
            assert total.tolist() == [start + 2] * WORDS


def test_a_launch_whose_check_took_several_runs_is_emulated_each_time(launch, emulated):
    source, tickets = filled(1), filled(0)
    with emulation.repeats_remembered():
        for _ in range(2):
            launch("take_tickets", source, tickets.zero_())
    assert len(emulated) == 2


def test_a_repeat_on_another_stream_still_races(launch):
    source, target = filled(1), filled(0)
    with emulation.repeats_remembered(), watching():
        launch("copy", source, target)
        with streams.device.on(streams.Queue("another stream")), pytest.raises(KernelFault, match="race"):
            launch("copy", source, target)


def test_a_repeat_of_a_fault_fails_again(launch):
    with emulation.repeats_remembered():
        for _ in range(2):
            with pytest.raises(KernelFault):
                launch("store_outside", filled(0), filled(0))


@pytest.mark.parametrize("seed", range(4))
def test_random_launches_leave_what_they_would_without_remembering(launch, emulated, seed):
    names = ["copy", "copy_halves", "increment", "accumulate", "swap", "add_number", "overhang"]

    def states():
        draws = random.Random(seed)
        tensors = [filled(0) for _ in range(3)]
        for _ in range(150):
            for tensor in draws.sample(tensors, 2):
                tensor.fill_(draws.choice([0, 0, 0, 0x10001]))
            launch(draws.choice(names), draws.choice(tensors), draws.choice(tensors), draws.choice([0, 0, 1]))
            yield [tensor.tolist() for tensor in tensors]

    expected = list(states())
    emulated.clear()
    with emulation.repeats_remembered():
        assert list(states()) == expected
    assert len(emulated) < len(expected)


def test_a_pointer_that_a_kernel_stores_is_that_of_its_own_launch(launch):
    targets = [filled(0), filled(0)]
    table = filled(0)
    with emulation.repeats_remembered():
        for target in targets:
            launch("store_pointer", target, table)
        launch("store_at_pointer", table, filled(0))
    assert targets[0].tolist() == [0] * WORDS
    assert targets[1].tolist() == list(range(WORDS))


@pytest.mark.parametrize("written_by", ["a kernel", "the host"])
def test_a_stale_pointer_still_leads_to_the_old_tensor(launch, written_by):
    old, new, table = filled(0), filled(0), filled(0)
    with emulation.repeats_remembered():
        if written_by == "a kernel":
            launch("store_pointer", old, table)
        else:
            table.view(torch.int64).fill_(old.data_ptr())
        launch("store_at_pointer", table, old)
        old.zero_()
        launch("store_at_pointer", table, new)
    assert old.tolist() == list(range(WORDS))
    assert new.tolist() == [0] * WORDS


def test_a_kernel_that_keeps_state_can_tell_one_address_from_another(launch):
    state, first, other = filled(0), filled(0), filled(0)
    with emulation.repeats_remembered():
        for output in (first, first, other):
            launch("knows_its_first_output", state, output)
    assert first.tolist() == list(range(WORDS))
    assert other.tolist() == [0] * WORDS


def test_a_small_launch_can_note_an_address_in_any_form(launch, monkeypatch):
    monkeypatch.undo()
    tensors, tags = [filled(0), filled(0)], [filled(0), filled(0)]
    with emulation.repeats_remembered():
        for tensor, tag in zip(tensors, tags, strict=True):
            launch("store_tag", tensor, tag)
    assert tags[0].tolist() != tags[1].tolist()


def test_two_storages_on_the_same_memory_are_emulated_each_time(launch):
    memory = bytearray(8 * WORDS)
    target = torch.frombuffer(memory, dtype=torch.int32, count=WORDS)
    source = torch.frombuffer(memory, dtype=torch.int32, count=WORDS, offset=2 * WORDS)
    with emulation.repeats_remembered():
        for _ in range(2):
            launch("add_number", source, target, 1)
    assert target[0] == 2
