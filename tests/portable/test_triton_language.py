"""Kernels mean on a CPU what they mean on gfx950. With a GPU, the same tests run on it."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

from tests.portable.triton_worker import in_worker

pytestmark = pytest.mark.triton
everywhere = in_worker("cpu", "gpu")
has_block_pointers = pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="later versions drop them")


def same(got, expected):
    """Check that a tensor has exactly these values. NaN equals NaN."""
    expected = torch.as_tensor(expected).to(got.device, got.dtype)
    assert got.shape == expected.shape
    assert ((got == expected) | (got.isnan() & expected.isnan())).all(), (got, expected)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to("cuda", dtype)


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


@triton.jit
def rows(out, values):
    """Store each of a tuple's values as one row of 16."""
    for row in tl.static_range(len(values)):
        tl.store(out + row * 16 + tl.arange(0, 16), values[row])


@triton.jit
def integers(out, n):
    x = tl.arange(0, 16) - 8
    u = x.to(tl.uint32)
    logic = (not (x > 0)), (x > -3) and (x < 3), (x < -3) or (x > 3)
    arithmetic = x // n, x % n, x >> 1, u >> 28, u > 5, x.to(tl.uint8) * 40, tl.umulhi(u, u), tl.minimum(u, 9)
    rows(out, logic + arithmetic)


@everywhere
def test_logic_is_by_element_and_integers_are_as_in_c():
    out = zeros(11, 16, dtype=torch.int64)
    integers[(1,)](out, 3)
    x = torch.arange(16) - 8
    u = x & 0xFFFFFFFF
    high = torch.tensor([value * value >> 32 for value in u.tolist()])
    logic = [x <= 0, x.abs() < 3, x.abs() > 3]
    signed = [x.div(3, rounding_mode="trunc"), x.fmod(3), x >> 1]
    same(out, torch.stack([*logic, *signed, u >> 28, u > 5, x * 40 % 256, high, u.clamp(max=9)]))


@triton.jit
def halves(source, out, factor):
    x = tl.load(source + tl.arange(0, 16))
    b = x.to(tl.bfloat16)
    cut = x.to(tl.bfloat16, fp_downcast_rounding="rtz")
    constant = tl.full((16,), 0.1, tl.bfloat16)
    eighth = x.to(tl.float8e4nv).to(tl.float32)
    rows(out, (b, cut, b * b, b + constant, b < 0, b.to(tl.int16, bitcast=True), b.to(tl.float16), eighth, x * factor))


@everywhere
def test_narrow_floats_round_to_nearest_even():
    x = torch.cat([normal(14), torch.tensor([1 + 2**-8, 1 + 3 * 2**-8], device="cuda")])
    out = zeros(9, 16)
    halves[(1,)](x, out, 0.1)
    b = x.bfloat16()
    cut = (x.view(torch.int32) & -0x10000).view(torch.float32)
    tenth = torch.tensor(0.1, dtype=torch.bfloat16)
    expected = b, cut, b * b, b + tenth, b < 0, b.view(torch.int16), b.half(), x.to(torch.float8_e4m3fn), x * 0.1
    same(out, torch.stack([row.float() for row in expected]))


@triton.jit
def narrow(source, as_bytes, out):
    """The bytes are stored as bytes: where one is widened again, the compiler takes it to have been in range."""
    x = tl.load(source + tl.arange(0, 16))
    rows(as_bytes, (x.to(tl.uint8), x.to(tl.bfloat16).to(tl.uint8), x.to(tl.int8)))
    rows(out, (x.to(tl.uint16), x.to(tl.uint32)))


@everywhere
def test_a_negative_float_wraps_as_uint8_and_saturates_as_a_wider_unsigned_type():
    x = torch.arange(16, device="cuda") * 40.0 - 200
    as_bytes = zeros(3, 16, dtype=torch.uint8)
    out = zeros(2, 16, dtype=torch.int32)
    narrow[(1,)](x, as_bytes, out)
    same(as_bytes, torch.stack([x % 256] * 3))
    same(out, torch.stack([x.clamp(min=0)] * 2))


@triton.jit
def functions(source, out):
    x = tl.load(source + tl.arange(0, 16))
    power = tl.exp2((tl.arange(0, 16) * 16 - 120).to(tl.float32))
    largest = tl.maximum(x, float("nan")), tl.where(x > 0, x, float("-inf"))
    rounded = power, tl.log2(power).floor(), tl.clamp(x, -0.5, 0.5), libdevice.nearbyint(x * 4), tl.abs(x).ceil()
    rows(out, rounded + largest)


@everywhere
def test_functions():
    x = normal(16)
    out = zeros(7, 16)
    functions[(1,)](x, out)
    exponents = torch.arange(16, device="cuda") * 16.0 - 120
    powers = torch.tensor([2.0**exponent for exponent in exponents.tolist()], device="cuda")
    rounded = [x.clamp(-0.5, 0.5), (x * 4).round(), x.abs().ceil()]
    same(out, torch.stack([powers, exponents, *rounded, x, x.where(x > 0, -torch.inf)]))


@triton.jit
def halved_if_even(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@triton.jit(noinline=True)
def collatz(n):
    steps = 0
    while n > 1:
        n = halved_if_even(n) if n % 2 else n // 2
        steps += 1
    return steps


@triton.jit
def diverge(out, count):
    n = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    if n >= count:
        return
    total = tl.zeros((2,), tl.int32)
    for i in range(n, 0, -3):
        if i % 2 == 0:
            total += i * tl.arange(1, 3)
    tl.store(out + n * 4 + tl.arange(0, 2), total)
    tl.store(out + n * 4 + 2, collatz(n))
    tl.store(out + n * 4 + 3, halved_if_even(n))


@everywhere
def test_each_program_takes_its_own_path():
    def expected(n):
        total = sum(i for i in range(n, 0, -3) if i % 2 == 0)
        steps = 0
        at = n
        while at > 1:
            at = 3 * at + 1 if at % 2 else at // 2
            steps += 1
        return [total, 2 * total, steps, 3 * n + 1 if n % 2 else n // 2]

    out = zeros(150, 4, dtype=torch.int32)
    diverge[(50, 3)](out, 140)
    same(out, [expected(n) for n in range(140)] + [[0] * 4] * 10)


@triton.jit
def affine(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def rearrange(source, out):
    out += tl.program_id(0) * 160
    tile = tl.load(source + tl.program_id(0) * 64 + tl.arange(0, 64)).reshape(4, 16)
    x = tl.sum(tile, 0)
    even, odd = tl.split(x.reshape(8, 2))
    _, folded = tl.associative_scan((tl.full((16,), 2, tl.int32), x), 0, affine)
    reduced = tl.max(tile.T, 1), tl.argmin(tile, 0), tl.cumsum(x, 0, reverse=True), folded, tl.sort(x)
    moved = tl.interleave(odd, even), tl.flip(x, 0), tl.gather(x, tl.arange(0, 16) // 2, 0)
    rows(out, reduced + moved + (tl.histogram(tile.reshape(64) + 8, 16), tl.sum(tile)))


@everywhere
def test_reductions_scans_and_rearrangements():
    tiles = (normal(3, 4, 16) * 3).clamp(-8, 7).int()
    out = zeros(3, 10, 16, dtype=torch.int32)
    rearrange[(3,)](tiles, out)
    for tile, got in zip(tiles.cpu(), out, strict=True):
        x = tile.sum(0)
        folded = torch.tensor([sum(int(x[j]) << (i - j) for j in range(i + 1)) for i in range(16)])
        reduced = tile.amax(0), tile.argmin(0), x.flip(0).cumsum(0).flip(0), folded, x.sort().values
        moved = x.view(8, 2).flip(1).flatten(), x.flip(0), x[torch.arange(16) // 2]
        same(got, torch.stack([*reduced, *moved, (tile.flatten() + 8).bincount(minlength=16), x.sum().expand(16)]))


@triton.jit
def sign(x):
    if x < 0:
        return -1
    return 1


@triton.jit
def assorted(first, flags, out, negate):
    lanes = tl.arange(0, 16)
    x = tl.load(first + tl.where(lanes % 2 == 0, lanes, lanes + 16))
    cube = x.reshape(1, 4, 4) + tl.zeros((2, 1, 1), tl.float32)
    tl.store(flags + lanes, (x > 0) ^ negate)
    total = tl.zeros((16,), tl.float32)
    for step in tl.range(0, 5, loop_unroll_factor=2, num_stages=2):
        total = tl.fma(x, step.to(tl.float32), total)
    tl.device_print("seen", lanes)
    mixed = tl.map_elementwise(sign, x), tl.xor_sum(lanes + 1), tl.sum(x.to(tl.bfloat16)), tl.load(first)
    more = total, tl.sum(tl.dot(cube, cube), 0).reshape(16), tl.randint(7, lanes) & 0xFF
    rows(out, mixed + more)


@in_worker("cpu")
def test_assorted_operations():
    first, second = (normal(2, 16) * 3).round()
    flags = zeros(16, dtype=torch.bool)
    out = zeros(7, 16)
    assorted[(1,)](first, flags, out, True)
    x = first.where(torch.arange(16, device="cuda") % 2 == 0, second)
    same(flags, x <= 0)
    scalars = [torch.as_tensor(value, device="cuda").expand(16) for value in (16, x.sum(), first[0])]
    same(out[:6], torch.stack([1 - 2 * (x < 0), *scalars, 10 * x, 2 * (x.view(4, 4) @ x.view(4, 4)).flatten()]))
    assert len(out[6].unique()) > 12


@triton.jit
def copy_tiles(source, strided, unused=None):
    out, stride = strided
    at = tl.program_id(0) * 16
    if isinstance(source, tl.tensor):
        block = tl.make_block_ptr(source, (20, 16), (16, 1), (0, 0), (16, 16), (1, 0))
        tile = tl.load(tl.advance(block, (at, 0)), boundary_check=(0,), padding_option="zero")
    else:
        tile = source.load([at, 0])
    tl.store(out + (at + tl.arange(0, 16))[:, None] * stride + tl.arange(0, 16)[None, :], tile, cache_modifier=".wt")


@everywhere
@pytest.mark.parametrize("described", [True, pytest.param(False, marks=has_block_pointers)])
def test_descriptors_block_pointers_and_tuples(described):
    x = normal(20, 16)
    out = zeros(32, 16) + 1
    copy_tiles[(2,)](TensorDescriptor.from_tensor(x, [16, 16]) if described else x, (out, 16))
    same(out, torch.cat([x, zeros(12, 16)]))


@triton.jit
def edges(out, exponent, count):
    tl.store(out, tl.exp2(exponent).to(tl.int32, bitcast=True))
    tl.store(out + 1, 3 << count)


@in_worker("cpu")
def test_exp2_flushes_a_subnormal_and_a_shift_count_wraps_as_on_gfx950():
    out = zeros(2, dtype=torch.int32)
    isa = edges[(1,)](out, -127.0, 33).asm["amdgcn"]
    assert "v_exp_f32" in isa
    assert "v_ldexp" not in isa
    same(out, [0, 6])


@triton.jit
def through_addresses(table, out):
    words = tl.load(table).to(tl.pointer_type(tl.uint8)) + 4
    rows(out, (tl.load(words.to(tl.pointer_type(tl.float32)) + tl.arange(0, 16), cache_modifier=".cg"),))


@everywhere
def test_tensors_given_by_address():
    x = normal(17)
    out = zeros(16)
    table = torch.tensor([x.data_ptr()], device="cuda")
    through_addresses.warmup(table, out, grid=(1,))[(1, 1, 1)](table.data_ptr(), out)
    same(out, x[1:])


@triton.jit
def count(total, tickets, peak, rounded, lock, guarded):
    program = tl.program_id(0)
    tl.store(tickets + tl.atomic_add(total, 1), 1)
    tl.atomic_max(peak + tl.arange(0, 4) % 2, (program - tl.arange(0, 4)).to(tl.float32), mask=program < 9)
    tl.atomic_add(rounded + tl.arange(0, 2), tl.full((2,), 1.0, tl.bfloat16), sem="relaxed")
    if lock is not None:
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(guarded, tl.load(guarded, volatile=True) + program)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)


@everywhere
@pytest.mark.parametrize("locked", [False, True])
def test_atomics_take_turns_and_round_each_time(locked):
    total, lock, guarded = (zeros(1, dtype=torch.int32) for _ in range(3))
    tickets = zeros(300, dtype=torch.int32)
    peak = zeros(2)
    rounded = zeros(2, dtype=torch.bfloat16)
    count[(300,)](total, tickets, peak, rounded, lock if locked else None, guarded)
    same(tickets, [1] * 300)
    same(peak, [8, 7])
    same(rounded, [256, 256])  # 257 is not a bfloat16
    same(guarded, [sum(range(300)) if locked else 0])
