"""What the emulator says about a kernel that misbehaves."""

import pytest
import torch

from harness.portable import emulation, observe
from harness.portable.observe import KernelFault
from tests.portable.hip_loading import BACKENDS, SOURCES, line_of, load


@pytest.fixture(params=BACKENDS)
def host(request):
    """Return the module of host.hip, and a function that makes a tensor of integers on its device."""
    module = load("host", request.param)
    observe.take()
    return module, lambda *values: torch.tensor(values, dtype=torch.int32, device=request.param)


def at(text):
    return line_of(SOURCES / "host.hip", text)


def warnings():
    return list(observe.take().warnings)


@pytest.mark.parametrize("index", [2, -1, 1 << 29])
def test_a_store_outside_a_tensor_fails_at_its_line_and_the_next_launch_works(host, index):
    module, ints = host
    source = ints(7, 8)
    target = ints(0, 0)
    message = f"{at('to[write_at]')}: HIP kernel copy_one stores outside argument 2 .byte {4 * index} of 8"
    with pytest.raises(KernelFault, match=message):
        module.copy_one(source, target, 0, index)
    module.copy_one(source, target, 1, 1)
    assert target.tolist() == [0, 8]


@pytest.mark.parametrize("index", [2, -(1 << 29)])
def test_a_load_outside_a_tensor_warns_and_reads_poison(host, index):
    module, ints = host
    target = ints(5)
    module.copy_one(ints(7, 8), target, index, 0)
    (warning,) = warnings()
    assert warning.startswith(f"{at('from[read_at]')}: HIP kernel copy_one loads outside argument 1")
    assert target.item() == -1


def test_null_pointers_memcpy_and_dynamic_lds_are_checked_too(host):
    module, ints = host
    with pytest.raises(KernelFault, match="copy_one uses address 0x8, which is in no tensor"):
        module.copy_to_null(ints(1))
    with pytest.raises(KernelFault, match=f"{at('void copy_many')}: HIP kernel copy_many stores outside argument 1"):
        module.copy_many(ints(1, 2, 3, 4), 5)
    with pytest.raises(KernelFault, match="fill_lds stores outside its LDS"):
        module.fill_lds(ints(0), 16, 4)


def test_lds_that_was_not_written_holds_no_earlier_value(host):
    module, ints = host
    first = ints(0)
    second = ints(0)
    module.fill_lds(first, 16, 0)
    module.fill_lds(second, 16, 1)
    assert (first.item(), second.item()) == (1, -1)


def test_a_missing_barrier_shows_even_when_the_first_wave_is_the_writer(host):
    module, ints = host
    with pytest.raises(KernelFault, match=f"{at('values[threadIdx.x % 64]')}: .* is a barrier missing"):
        module.no_barrier(ints(9, 9), 128)


def test_launches_that_gfx950_refuses_are_refused(host):
    module, ints = host
    with pytest.raises(emulation.Rejected, match="fill_lds: it needs 163844 bytes of LDS, and the limit is 163840"):
        module.fill_lds(ints(0), 160 * 1024 + 4, 0)
    for out, threads in [(ints(), 64), (ints(0), 1025)]:
        with pytest.raises(emulation.Rejected, match="refuses to launch a grid"):
            module.no_barrier(out, threads)


def test_launch_bounds_hold():
    with pytest.raises(emulation.Rejected, match="no_barrier with 192 threads, as its launch bounds allow 128"):
        load("host", "cpu").no_barrier(torch.zeros(1, dtype=torch.int32), 192)


def test_any_instruction_waiting_workgroups_and_addresses_in_memory_work(host):
    module, ints = host
    clock = ints(-1)
    module.read_clock(clock, True)
    assert clock.item() != -1
    target = ints(0x0305)
    module.absolute_differences(target)
    assert target.item() == 3 + 4 + 2
    flag = ints(0)
    module.wait_for_next_block(flag)
    module.follow(torch.tensor([target.data_ptr()], device=target.device))
    assert (flag.item(), target.item()) == (1, 1)
