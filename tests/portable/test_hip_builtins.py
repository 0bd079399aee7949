"""Each family of gfx950's builtins in the emulator, against answers worked out apart from it."""

import pytest
import torch

from harness.problem.mxfp4 import formats
from tests.portable.hip_loading import BACKENDS, load

LANES = torch.arange(64)


@pytest.fixture(params=BACKENDS)
def run(request):
    """Call a function of builtins.hip with the tensors on the device, and bring back what it wrote."""
    module = load("builtins", request.param)
    device = request.param

    def call(name, *arguments):
        moved = [value.to(device) if torch.is_tensor(value) else value for value in arguments]
        getattr(module, name)(*moved)
        for value, result in zip(arguments, moved, strict=True):
            if torch.is_tensor(value):
                value.copy_(result)

    return call


def random_bytes(low, high, *shape):
    return torch.randint(
        low, high, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(sum(shape) + high)
    )


def by_lane(per_block):
    """Return a tensor [rows, blocks, ...] as 64 lanes, of which lane l has row l % rows and block l // rows."""
    return per_block.transpose(0, 1).flatten(0, 1).contiguous()


def result_places(side):
    """Return the row and the column of each element that each lane holds of an MFMA's square result."""
    element = torch.arange(side * side // 64)
    lane = LANES[:, None]
    return lane // side * 4 + element % 4 + element // 4 * 8, lane % side


@pytest.mark.parametrize(
    ("kernel", "side", "bytes_used"),
    [("32", 32, (0, 3)), ("16", 16, (2, 1)), ("assembly", 16, (1, 2)), ("unscaled", 16, None)],
)
def test_scaled_mfma_multiplies_fp4_with_the_chosen_scale_bytes(run, kernel, side, bytes_used):
    codes = random_bytes(0, 256, 2, side, 64 // side, 32)  # the upper 16 bytes must be ignored
    scales = random_bytes(125, 130, 2, side, 64 // side, 4)
    if bytes_used:
        used = [scales[operand, ..., byte] for operand, byte in enumerate(bytes_used)]
    else:
        used = torch.full_like(scales[..., 0], 127)
    a, b = (formats.dequantise(codes[i, ..., :16].flatten(1), used[i]) for i in (0, 1))
    sums = torch.ones(64, side * side // 64)
    run("mfma", kernel, *map(by_lane, [*codes, *scales]), sums)
    assert torch.equal(sums, (a @ b.T + 1).float()[result_places(side)])


def test_scaled_mfma_takes_fp8_in_two_runs_and_a_nan_scale_spoils_its_row(run):
    a = (random_bytes(0, 17, 16, 128).float() - 8).to(torch.float8_e4m3fn)
    a_lanes = by_lane(a.view(torch.uint8).view(16, 2, 4, 16).transpose(1, 2).flatten(2))
    b = random_bytes(0, 256, 16, 4, 32)
    scales = random_bytes(126, 129, 2, 16, 4, 4)
    scales[0, 5, 2, 0] = 255
    a_scales = torch.where(scales[0, ..., 0] == 255, torch.nan, 2.0 ** (scales[0, ..., 0].double() - 127))
    expected = (
        a.double() * a_scales.repeat_interleave(32, 1) @ formats.dequantise(b[..., :16].flatten(1), scales[1, ..., 0]).T
    )
    sums = torch.zeros(64, 4)
    run("mfma", "fp8", a_lanes, by_lane(b), *map(by_lane, scales), sums)
    torch.testing.assert_close(sums, expected.float()[result_places(16)], rtol=0, atol=0, equal_nan=True)


def test_scaled_mfma_takes_fp6_packed_without_gaps(run):
    codes = random_bytes(0, 64, 16, 4, 32).long()
    b = random_bytes(0, 256, 16, 4, 32)
    bits = codes[..., None] >> torch.arange(6) & 1
    a = (bits.view(16, 4, 24, 8) << torch.arange(8)).sum(3).to(torch.uint8)
    exponent = codes >> 3 & 3
    mantissa = (codes & 7) / 8
    values = torch.where(exponent > 0, (1 + mantissa) * 2.0 ** (exponent - 1), mantissa) * (1 - 2 * (codes >> 5))
    ones = torch.full((64, 4), 127, dtype=torch.uint8)
    sums = torch.zeros(64, 4)
    run("mfma", "fp6", by_lane(torch.nn.functional.pad(a, (0, 8))), by_lane(b), ones, ones, sums)
    expected = values.flatten(1) @ formats.dequantise(b[..., :16].flatten(1), ones[:16]).float().T
    assert torch.equal(sums, expected[result_places(16)])


@pytest.mark.parametrize(("dtype", "side", "per_lane"), [("half", 32, 4), ("float", 16, 1)])
def test_mfma_without_scales(run, dtype, side, per_lane):
    values = (random_bytes(0, 17, 2, side, 64 // side, 16) - 8.0).to(getattr(torch, dtype))
    registers = values.view(torch.uint8)[..., :32]
    a, b = values[..., :per_lane].flatten(2).float()
    sums = torch.zeros(64, side * side // 64)
    run("mfma", dtype, *map(by_lane, registers), torch.zeros(1), torch.zeros(1), sums)
    assert torch.equal(sums, (a @ b.T)[result_places(side)])


@pytest.mark.parametrize(("scale", "power"), [(1.0, 1.0), (0.25, 0.25), (7.9, 4.0)])
def test_fp4_conversions_round_every_bfloat16_to_nearest_even_by_the_scales_exponent(run, scale, power):
    values = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16).nan_to_num(0.0)
    even_first = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])  # argmin takes the first of equals
    grid = torch.tensor(formats.MAGNITUDES, dtype=torch.float64)
    magnitudes = (values.double().abs() / power).clamp(max=6)
    distances = (magnitudes[:, None] - grid[even_first]).abs()
    codes = even_first[distances.argmin(1)]
    pairs = (codes + 8 * values.signbit()).view(-1, 2) @ torch.tensor([1, 16])
    words = torch.zeros(1 << 15, dtype=torch.int32)
    back = torch.zeros(1 << 16)
    run("fp4", values, scale, words, back)
    assert torch.equal(words.view(torch.uint8).view(-1, 4).long(), pairs[:, None].expand(-1, 4))
    assert torch.equal(back, (grid[codes] * power).float().copysign(values.float()))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_types_round_as_torch_does(run, dtype):
    ties_and_neighbours = (torch.arange(1 << 20) << 12)[::7, None] + torch.tensor([-1, 0, 1])
    values = ties_and_neighbours.flatten()[: 6400 * 64].to(torch.int32).view(torch.float32)
    narrow = torch.zeros_like(values, dtype=dtype)
    back = torch.zeros_like(values)
    run("round_trip", values, narrow, back)
    for got in (narrow.float(), back):
        torch.testing.assert_close(got, values.to(dtype).float(), rtol=0, atol=0, equal_nan=True)


def test_values_move_between_the_64_lanes_of_each_wave(run):
    expected = {
        "shfl": lambda i: 100 + i // 16 * 16 + 3,
        "shfl_xor": lambda i: 100 + (i ^ 33),
        "shfl_down": lambda i: 105 + i if i % 32 < 27 else 100 + i,
        "shfl_up": lambda i: 98 + i if i % 8 >= 2 else 100 + i,
        "votes": lambda i: 22 + 100,
        "bpermute": lambda i: 163 - i,
        "permute": lambda i: 100 + (i - 1) % 64,
        "swizzle": lambda i: 100 + (i ^ 4),
        "quad_perm": lambda i: 100 + (i ^ 1),
        "row_shr": lambda i: 98 + i if i % 16 >= 2 else -1,
        "row_bcast15": lambda i: [-1, 115, -1, 147][i // 16],
        "permlane32_swap": lambda i: 100 + i if i < 32 else 200 + i - 32,
        "permlane16_swap": lambda i: 200 + i if i // 16 % 2 else 100 + i + 16,
        "diverged": lambda i: 280 if i >= 40 else 140,
        "syncthreads_count": lambda i: 64,
    }
    out = torch.zeros(len(expected), 128, dtype=torch.int32)
    run("across_lanes", out)
    wanted = {name: [answer(thread % 64) for thread in range(128)] for name, answer in expected.items()}
    assert dict(zip(expected, out.tolist(), strict=True)) == wanted


def test_one_wave_shares_lds_without_a_barrier(run):
    out = torch.zeros(64, dtype=torch.int32)
    run("in_step", out)
    assert out.tolist() == [sum(range(64)) - 7] * 64


def test_atomics_count_every_thread_and_bfloat16_ones_round_each_time(run):
    counts = torch.zeros(4, dtype=torch.int32)
    total = torch.zeros(1)
    rounded = torch.zeros(1, dtype=torch.bfloat16)
    run("contend", counts, total, rounded)
    assert (counts.tolist(), total.item(), rounded.item()) == ([130, 384 % 100, 5, -1], 192, 256)


def test_a_buffer_ends_word_by_word_and_loads_reach_lds_in_lane_order(run):
    words = torch.arange(64, dtype=torch.int32)
    out = torch.zeros(257, dtype=torch.int32)
    run("through_buffer", words, out)
    assert out[1:].tolist() == [*range(2, 40), *[0] * 218]  # the scalar offset counts towards the range
    assert words.tolist() == [*range(-63, -23), *range(40, 64)]


def test_loads_and_stores_in_inline_assembly(run):
    data = torch.arange(256, dtype=torch.int32).view(64, 4)
    run("reverse_in_assembly", data)
    assert torch.equal(data.flip(0).flatten(), torch.arange(256))
