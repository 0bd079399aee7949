"""Which tensor a kernel's argument points into."""

import struct

import pytest
import torch

from harness.portable import emulation
from harness.portable.observe import KernelFault
from tests.gfx950.assembly import kernels


def store_before(pointer, number=0, **options):
    """Store 7 in the word before the pointer."""
    emulation.install("cpu")
    [kernel] = kernels(["v_mov_b32 v1, 0\n v_mov_b32 v2, 7\n global_store_dword v1, v2, s[4:5] offset:-4"])
    emulation.launch(kernel, (1, 1, 1), (1, 1, 1), struct.pack("<4Q", pointer, number, 0, 0), label="k", **options)


def test_a_pointer_to_the_end_of_a_tensor_is_that_tensors():
    tensor = torch.zeros(4, dtype=torch.int32)
    store_before(tensor.data_ptr() + 16)
    assert tensor.tolist() == [0, 0, 0, 7]


def test_it_is_another_tensors_if_that_begins_there_though_nobody_named_it():
    both = bytearray(32)
    first, second = (torch.frombuffer(both, dtype=torch.int32, count=4, offset=offset) for offset in (0, 16))
    with pytest.raises(KernelFault):
        store_before(second.data_ptr(), tensors=[first])
    assert not any(both)


def test_a_number_that_only_looks_like_a_pointer_starts_no_search(monkeypatch):
    monkeypatch.setattr(emulation.memory, "search", lambda: pytest.fail("searched"))
    tensor = torch.zeros(4, dtype=torch.int32)
    store_before(tensor.data_ptr() + 4, 2**40, tensors=[tensor])
    assert tensor.tolist() == [7, 0, 0, 0]
