"""Every MFMA against a product in NumPy, with operands laid out by the formulas of the CDNA4 ISA guide."""

import math
import re

import numpy as np
import pytest

from harness.gfx950.decoder import opcodes
from tests.gfx950 import formats
from tests.gfx950.assembly import apply, kernels, on_registers

A = 0
B = 8
C = 16
SCALES = 48
ROWS = 50
SMALL = ("fp8", "bf8", "fp6", "bf6", "fp4")
BITS = {"fp4": 4, "fp6": 6, "bf6": 6, "fp8": 8, "bf8": 8, "i8": 8, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}
PLAIN = {
    name: fields for name, fields in opcodes().values() if re.match(r"v_mfma_[fi]\d", name) and "f8f6f4" not in name
}
SPARSE = {name: fields for name, fields in opcodes().values() if name.startswith("v_smfmac")}
FINISH = "\n s_nop 15\n s_nop 3"  # the wait states that the slowest MFMA needs before its result is stored


def span(first, count):
    return f"v[{10 + first}:{9 + first + count}]" if count > 1 else f"v{10 + first}"


def draw(kind, shape, random):
    """Return random values and their codes. They are small enough for every sum to be exact."""
    if kind in SMALL:
        table = formats.table(kind)
        codes = random.choice(np.flatnonzero((np.abs(table) <= 8) & (table * 8 == np.round(table * 8))), shape)
        return table[codes], codes
    values = random.integers(-8, 8, shape)
    if kind == "bf16":
        return values, formats.to_bf16(values.astype(np.float32))
    return values, values.astype(f"{kind[0]}{BITS[kind] // 8}").view(f"u{BITS[kind] // 8}")


def in_lanes(codes, kind):
    """Return the registers that hold a factor, whose codes are [block, row, k]."""
    blocks, side, depth = codes.shape
    each = depth * side * blocks // 64
    if BITS[kind] == 8 and each == 32:
        codes = codes.reshape(blocks, side, 2, -1, 16).swapaxes(2, 3)
    return formats.pack(codes.reshape(blocks, side, -1, each).transpose(3, 2, 0, 1).reshape(each, 64), BITS[kind])


def places_of_sums(blocks, side, double):
    """Return the item and the lane that hold each element of C or D, as two arrays of [block, row, column]."""
    block, row, column = np.indices((blocks, side, side))
    if double and blocks > 1:
        return np.zeros_like(row), 16 * row + 4 * block + column
    height = 1 if double else 4
    blocks_across = math.ceil(64 / (side * side / height))
    rows_across = 64 // blocks_across // side
    groups = side // (height * rows_across)
    item = row % height + height * (row // (height * rows_across) + groups * (block // blocks_across))
    return item, column + side * (row // height % rows_across + rows_across * (block % blocks_across))


def factor_kinds(suffix):
    """Return the formats of A and B, from the end of a name such as `fp8_bf8` or `f16`."""
    kinds = suffix.split("_")
    return kinds[0], kinds[-1]


def check(kernel, kinds, side, depth, blocks, sums, product=lambda a, b: a @ b.swapaxes(1, 2), scales=0):
    """Run one MFMA on random operands, and compare its result with `product` of A and B, plus C."""
    random = np.random.default_rng([side, depth, blocks])
    (a, a_codes), (b, b_codes) = (draw(kind, (blocks, side, depth), random) for kind in kinds)
    c = random.integers(-99, 99, (blocks, side, side))
    places = places_of_sums(blocks, side, sums == np.float64)
    items = np.zeros((side * side * blocks // 64, 64), sums)
    items[places] = c
    registers = np.zeros((ROWS, 64), np.uint32)
    registers[SCALES:] = scales
    packed = formats.pack(items.view(f"u{items.itemsize}"), 8 * items.itemsize)
    for first, rows in ((A, in_lanes(a_codes, kinds[0])), (B, in_lanes(b_codes, kinds[1])), (C, packed)):
        registers[first : first + len(rows)] = rows
    after = np.ascontiguousarray(apply(kernel, registers)[C : C + len(packed)].T).view(sums).T
    np.testing.assert_array_equal(after[places], (product(a, b) + c).astype(sums))


def plain(name, modifiers=""):
    counts = [count for _, _, count in PLAIN[name]]
    return on_registers(f"{name} {', '.join(map(span, (C, A, B, C), counts))} {modifiers}{FINISH}", ROWS)


@pytest.fixture(scope="module")
def assembled():
    return dict(zip(PLAIN, kernels([plain(name) for name in PLAIN]), strict=True))


@pytest.mark.parametrize("name", PLAIN)
def test_plain(assembled, name):
    sums, side, depth, blocks, kinds = re.fullmatch(r"v_mfma_(\w+?)_(\d+)x\d+x(\d+)_(?:(\d+)b_)?(\w+)", name).groups()
    dtype = {"f32": np.float32, "f64": np.float64, "i32": np.int32}[sums]
    check(assembled[name], factor_kinds(kinds), int(side), int(depth), int(blocks or 1), dtype)


def test_blocks_can_share_a_and_rotate_b():
    kernel = plain("v_mfma_f32_16x16x4_4b_f16", "cbsz:1 abid:1 blgp:3")
    check(kernel, ("f16", "f16"), 16, 4, 4, np.float32, lambda a, b: a[[1, 1, 3, 3]] @ b[[1, 2, 3, 0]].swapaxes(1, 2))


@pytest.mark.parametrize(("side", "depth"), [(16, 128), (32, 64)])
@pytest.mark.parametrize("kinds", [("fp4", "fp4"), ("fp8", "fp4"), ("fp6", "bf8"), ("bf6", "fp6")], ids="-".join)
def test_scaled(side, depth, kinds):
    check_scaled(side, depth, kinds, np.random.default_rng(1).integers(125, 130, (2, 64, 4), np.uint8))


@pytest.mark.parametrize(("side", "depth"), [(16, 128), (32, 64)])
@pytest.mark.parametrize(
    ("middles", "steps"), [((127, 127), 2), ((127, 127), 7), ((175, 175), 2), ((79, 79), 2), ((254, 0), 0)]
)
def test_an_fp4_product_is_rounded_once_whatever_its_scales(side, depth, middles, steps):
    """Close and moderate scales are added up in float32, and others in float64."""
    distances = np.random.default_rng(2).integers(-steps, steps + 1, (2, 64, 4))
    distances[:, 0] = 0
    check_scaled(side, depth, ("fp4", "fp4"), (np.reshape(middles, (2, 1, 1)) + distances).astype(np.uint8))


def check_scaled(side, depth, kinds, scales):
    powers = [2.0 ** (scales[which, :, byte].astype(int) - 127) for which, byte in ((0, 1), (1, 2))]
    of_a, of_b = (power.reshape(-1, side).T.repeat(32, 1) for power in powers)
    operands = [span(C, side * side // 64), *map(span, (A, B), (BITS[kind] for kind in kinds))]
    operands += [operands[0], span(SCALES, 1), span(SCALES + 1, 1)]
    text = f"v_mfma_scale_f32_{side}x{side}x{depth}_f8f6f4 {', '.join(operands)}"
    text += f" op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:{SMALL.index(kinds[0])} blgp:{SMALL.index(kinds[1])}"

    def product(a, b):
        return (a * of_a) @ (b * of_b).swapaxes(1, 2)

    check(on_registers(text + FINISH, ROWS), kinds, side, depth, 1, np.float32, product, scales.view(np.uint32)[..., 0])


@pytest.mark.parametrize(
    ("scale", "byte"),
    [("s20", 129), ("s21", 0), ("0.5", 126), ("-4.0", 129), ("64", 0), ("v58", 127)],
)
def test_a_scale_outside_a_vgpr_is_its_exponent_field(scale, byte):
    """The low bytes of s20 and s21 are 127, and op_sel does not reach them."""
    text = f"s_mov_b32 s20, {129 << 23 | 0x7F7F}\n s_mov_b32 s21, 0x7F7F\n v_mov_b32 v58, 0x7F00\n"
    text += f"v_mov_b32 v59, {254 - byte}\n s_nop 1\n"
    text += f"v_mfma_scale_f32_16x16x128_f8f6f4 {span(C, 4)}, {span(A, 4)}, {span(B, 4)}, {span(C, 4)}, {scale}, v59"
    text += " op_sel:[1,0,0] op_sel_hi:[0,0,0] cbsz:4 blgp:4"
    check(on_registers(text + FINISH, ROWS), ("fp4", "fp4"), 16, 128, 1, np.float32)  # B's scale is the inverse


def sparse(name, modifiers=""):
    counts = [count for _, _, count in SPARSE[name]]
    return on_registers(f"{name} {', '.join(map(span, (C, A, B, SCALES), counts))} {modifiers}{FINISH}", ROWS)


def check_sparse(kernel, name, index_set=0):
    sums, side, depth, kinds = re.fullmatch(r"v_smfmac_(\w+?)_(\d+)x\d+x(\d+)_(\w+)", name).groups()
    side = int(side)
    depth = int(depth)
    a_kind, b_kind = factor_kinds(kinds)
    sums = {"f32": np.float32, "i32": np.int32}[sums]
    random = np.random.default_rng([side, depth])
    kept, kept_codes = draw(a_kind, (1, side, depth // 2), random)
    b, b_codes = draw(b_kind, (1, side, depth), random)
    places = np.sort(random.random((1, side, depth // 4, 4)).argsort()[..., :2])
    a = np.zeros((1, side, depth // 4, 4))
    np.put_along_axis(a, places, kept.reshape(places.shape), axis=3)

    bits = depth * side // 64
    if bits * BITS[b_kind] == 256:  # B's first four registers hold the first half of K
        b_rows = np.concatenate([in_lanes(half, b_kind) for half in np.split(b_codes, 2, axis=2)])
    else:
        b_rows = in_lanes(b_codes, b_kind)
    by_lane = places.reshape(side, -1, bits // 2).swapaxes(0, 1).reshape(64, -1)
    registers = np.zeros((ROWS, 64), np.uint32)
    registers[SCALES] = (by_lane << 2 * np.arange(bits // 2)).sum(axis=1) << bits * index_set
    a_rows = in_lanes(kept_codes, a_kind)
    registers[A : A + len(a_rows)] = a_rows
    registers[B : B + len(b_rows)] = b_rows
    registers[C:SCALES] = sums(3).view(np.uint32)
    after = apply(kernel, registers)[C:SCALES].view(sums)
    expected = a.reshape(1, side, depth) @ b.swapaxes(1, 2) + 3
    np.testing.assert_array_equal(after[places_of_sums(1, side, double=False)], expected.astype(sums))


def test_sparse():
    assert len(SPARSE) == 28
    for name, kernel in zip(SPARSE, kernels([sparse(name) for name in SPARSE]), strict=True):
        check_sparse(kernel, name)


@pytest.mark.parametrize(
    ("name", "modifiers", "index_set"),
    [
        ("v_smfmac_f32_16x16x32_f16", "abid:3", 3),
        ("v_smfmac_f32_16x16x32_f16", "cbsz:1 abid:3", 0),
        ("v_smfmac_f32_32x32x32_bf16", "abid:1", 1),
        ("v_smfmac_f32_16x16x128_fp8_fp8", "abid:1", 0),
    ],
)
def test_abid_chooses_a_set_of_sparse_indices(name, modifiers, index_set):
    check_sparse(sparse(name, modifiers), name, index_set)
