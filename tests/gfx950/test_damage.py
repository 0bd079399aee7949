"""Seeded fuzzing: damaged files give one kind of error, and random instructions harm nothing."""

import random

import numpy as np
import pytest

from harness import gfx950
from harness.gfx950.decoder import decode
from tests.gfx950.assembly import assemble, kernels, on_registers, run


@pytest.fixture(scope="module")
def whole():
    return assemble([on_registers("v_add_f32 v10, v10, v11", 2)])


def test_a_damaged_code_object_is_refused_or_runs_within_its_buffers(whole):
    generator = random.Random(950)
    refused = 0
    for _ in range(600):
        data = bytearray(whole[: generator.randrange(len(whole))] if generator.random() < 0.1 else whole)
        changes = generator.choice([1, 2, 8])
        for _ in range(changes if data else 0):
            data[generator.randrange(len(data))] = generator.choice([0, 255, 128, generator.randrange(256)])
        try:
            code = gfx950.CodeObject(bytes(data))
        except gfx950.DamagedCode as error:
            refused += 1
            assert "code object" in str(error)
            continue
        for kernel in code.kernels.values():
            memory = np.zeros(4 * 128, np.uint32)
            code.places(kernel.entry)
            if not any("branch" in str(instruction) for _, instruction in kernel.instructions):  # which may never end
                run(kernel, memory[:128], memory[256:384])
            assert not memory[128:256].any() and not memory[384:].any()
    assert 100 < refused < 500


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:48] + b"\x4c" + data[49:], "not for gfx950"),
        (lambda data: data[:16] + b"\x01" + data[17:], "not linked"),
        (lambda data: b"__CLANG_OFFLOAD_BUNDLE__" + bytes(8), "no code for gfx950"),
    ],
)
def test_the_error_names_the_cause(whole, change, cause):
    with pytest.raises(gfx950.DamagedCode, match=cause):
        gfx950.CodeObject(change(whole))


def test_any_bytes_decode_into_instructions_that_cover_them_and_can_be_printed():
    data = random.Random(1).randbytes(200_000)
    decoded = list(decode(data))
    assert [address for address, _ in decoded[1:]] == [address + each.size for address, each in decoded[:-1]]
    assert decoded[-1][0] + decoded[-1][1].size == len(data)
    assert all(str(each).startswith(each.name) for _, each in decoded)


@pytest.mark.slow
def test_random_instructions_touch_nothing_but_their_buffers():
    data = random.Random(2).randbytes(400_000)
    words = [
        ".long " + ", ".join(map(str, np.frombuffer(data[address : address + each.size], np.uint32)))
        for address, each in decode(data)
        if each.name != ".long" and not any(part in each.name for part in ("branch", "pc_b64", "call"))
    ]
    pointers = "".join(
        f"v_mov_b64 v[{at}:{at + 1}], s[4:5]\n s_mov_b64 s[{at}:{at + 1}], s[4:5]\n" for at in range(0, 100, 2)
    )
    memory = np.zeros(3 * 1024, np.uint32)
    problems = set()
    for kernel in kernels([pointers + "\n s_waitcnt 0\n".join(words[at : at + 4]) for at in range(0, 1200, 4)]):
        problems |= {finding.problem for finding in run(kernel, memory[1024:2048], threads=100).findings}
    assert not memory[:1024].any() and not memory[2048:].any()
    assert {"unsupported", "wild_address"} <= problems
