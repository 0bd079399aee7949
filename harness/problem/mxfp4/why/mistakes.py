"""The known mistakes of MXFP4 kernels, each with a function that predicts the output that it would give."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, permutations

import torch
from torch import Tensor

from harness.model.findings import Finding, cause
from harness.problem.mxfp4.formats import BLOCK, MAGNITUDES, NAN_SCALE
from harness.problem.mxfp4.layouts import shuffle_scales, shuffle_weights
from harness.problem.mxfp4.why.sample import UNIT_SCALE, Sample, decode, scale_values, scaled

Prediction = Callable[[Sample], Tensor]
Mistake = tuple[Finding, Prediction]
Transform = Callable[[Tensor], Tensor]

_FP4_VALUES = torch.tensor(MAGNITUDES)
_FP4_MIDPOINTS = (_FP4_VALUES[1:] + _FP4_VALUES[:-1]) / 2


def known_mistakes() -> Iterator[Mistake]:
    """Yield every known mistake. Of two that may give the same output, the simpler one comes first."""
    yield from _operand_mistakes()
    yield from _b_layout_mistakes()
    yield from _decoding_mistakes()
    yield from _b_scale_layout_mistakes()
    yield from _a_scale_layout_mistakes()
    yield from _scale_source_mistakes()
    yield from _quantiser_mistakes()


# Mistakes in reading the values of A and B


def _operand_mistakes() -> Iterator[Mistake]:
    def raw_b(sample: Sample) -> Tensor:
        return sample.operands.b[sample.columns].float()

    yield (
        cause(
            "nibbles-swapped",
            "the two nibbles of each byte are swapped, in A or in B: the even k belongs in the low nibble",
        ),
        lambda sample: sample.product(a=sample.a.unflatten(2, (-1, 2)).flip(3)),
    )
    yield (
        cause("a-not-quantised", "A is not quantised: it is multiplied as bfloat16"),
        lambda sample: sample.product(a=sample.raw_a),
    )
    yield (
        cause("b-not-quantised", "the bfloat16 B is used in place of B_q"),
        lambda sample: sample.product(b=raw_b(sample)),
    )
    yield (
        cause("a-not-quantised", "neither A nor B is quantised: this is the product of the bfloat16 matrices"),
        lambda sample: sample.product(sample.raw_a, raw_b(sample)),
    )


def _b_layout_mistakes() -> Iterator[Mistake]:
    def with_b_bytes(sample: Sample, packed: Tensor, scales: Tensor | None = None) -> Tensor:
        """Predict the output of a kernel that takes `packed` for B_q, and `scales` for the sample's scales of B."""
        if scales is None:
            scales = sample.b_scales
        return sample.product(b=scaled(decode(packed[sample.columns]), scales))

    def nothing_unshuffled(sample: Sample) -> Tensor:
        stored = sample.operands.b_scales_shuffled
        row, block = _rows_and_blocks(sample, sample.columns)
        return with_b_bytes(sample, sample.operands.b_shuffled, _read(stored, row * stored.shape[1] + block))

    def plain_b_unshuffled(sample: Sample) -> Tensor:
        n = sample.operands.n
        return with_b_bytes(sample, sample.operands.b_packed.view(n // 16, -1, 16, 16).transpose(1, 2).reshape(n, -1))

    yield (
        cause("b-layout", "B_shuffle is read as if it were the plain B_q"),
        lambda sample: with_b_bytes(sample, sample.operands.b_shuffled),
    )
    yield cause("b-layout", "B_shuffle and B_scale_sh are both read as if they were not shuffled"), nothing_unshuffled
    yield cause("b-layout", "the plain B_q is read as if it were B_shuffle"), plain_b_unshuffled
    yield (
        cause("b-layout", "B_shuffle is shuffled again, where it should be unshuffled"),
        lambda sample: with_b_bytes(sample, shuffle_weights(sample.operands.b_shuffled)),
    )
    yield (
        cause("b-layout", "B_q is read as [k/2, n]: its strides are exchanged"),
        lambda sample: with_b_bytes(sample, sample.operands.b_packed.view(-1, sample.operands.n).T),
    )


def _decoding_mistakes() -> Iterator[Mistake]:
    def without_subnormal(values: Tensor) -> Tensor:
        return values * (values.abs() != 0.5)

    def with_implicit_one(values: Tensor) -> Tensor:
        return torch.where(values.abs() < 1, (0.5 + values.abs() / 2).copysign(values), values)

    def as_whole_numbers(values: Tensor) -> Tensor:
        return torch.bucketize(values.abs(), _FP4_MIDPOINTS) * values.sign()

    def misdecode_a(decoding: Transform, sample: Sample) -> Tensor:
        return sample.product(a=scaled(decoding(sample.a_codes), sample.a_scales))

    def misdecode_b(decoding: Transform, sample: Sample) -> Tensor:
        return sample.product(b=scaled(decoding(sample.b_codes), sample.b_scales))

    decodings: dict[str, Transform] = {
        "the sign of {}'s FP4 values is lost": torch.abs,
        "{}'s FP4 value 0.5, the subnormal, is taken for 0": without_subnormal,
        "{}'s FP4 values 0 and 0.5 are decoded as normal numbers": with_implicit_one,
        "{}'s FP4 codes are taken for whole numbers": as_whole_numbers,
    }
    for text, decoding in decodings.items():
        yield cause("fp4-decoding", text.format("A")), partial(misdecode_a, decoding)
        yield cause("fp4-decoding", text.format("B")), partial(misdecode_b, decoding)


# Mistakes in the layout of the scales

# A tile of shuffled scales covers 32 rows by 8 blocks. An offset in it is the sum of these fields times their steps.
_TILE_FIELDS = ("block % 4", "row % 16", "block % 8 / 4", "row % 32 / 16")
_TILE_FIELD_SIZES = (4, 16, 2, 2)
_RIGHT_STEPS = (64, 4, 2, 1)
_TILE_OFFSET_BITS = 8

# Given rows, blocks and the length of a stored row, this returns the offsets from which a kernel reads their scales.
ScaleOffset = Callable[[Tensor, Tensor, int], Tensor]


def _rows_and_blocks(sample: Sample, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row and the block of every scale in these rows, each as [rows, blocks]."""
    row, block = torch.meshgrid(rows, torch.arange(sample.operands.blocks), indexing="ij")
    return row, block


def _read(stored: Tensor, offsets: Tensor, outside: int = NAN_SCALE) -> Tensor:
    """Return the bytes at these offsets, with the byte `outside` for an offset that is out of bounds."""
    flat = stored.flatten()
    in_bounds = (offsets >= 0) & (offsets < len(flat))
    return torch.where(in_bounds, flat[offsets.clamp(0, len(flat) - 1)], outside)


def _plain_offset(row: Tensor, block: Tensor, stride: int) -> Tensor:
    return row * stride + block


def _shuffled_offset(row: Tensor, block: Tensor, stride: int, steps: tuple[int, ...] = _RIGHT_STEPS) -> Tensor:
    fields = (block % 4, row % 16, block % 8 // 4, row % 32 // 16)
    tile_start = row // 32 * 32 * stride + block // 8 * 256
    return tile_start + sum(field * step for field, step in zip(fields, steps, strict=True))


def _offset_with_swapped_bits(low: int, high: int, row: Tensor, block: Tensor, stride: int) -> Tensor:
    offset = _shuffled_offset(row, block, stride)
    bits_differ = ((offset >> low) ^ (offset >> high)) & 1
    both_bits = (1 << low) | (1 << high)
    return offset ^ (bits_differ * both_bits)


def _steps_for(order: tuple[int, ...]) -> tuple[int, ...]:
    """Return the step of each of a tile's fields, if they are nested in this order from the outermost inwards."""
    steps = [0] * len(order)
    step = 1
    for field in reversed(order):
        steps[field] = step
        step *= _TILE_FIELD_SIZES[field]
    return tuple(steps)


def _offset_formula(steps: tuple[int, ...]) -> str:
    return " + ".join(f"{field} * {step}" for field, step in zip(_TILE_FIELDS, steps, strict=True))


def _b_scale_layout_mistakes() -> Iterator[Mistake]:
    def misread(text: str, offset: ScaleOffset, padded_stride: bool = True) -> Mistake:
        def predict(sample: Sample) -> Tensor:
            stored = sample.operands.b_scales_shuffled
            stride = stored.shape[1] if padded_stride else sample.operands.blocks
            row, block = _rows_and_blocks(sample, sample.columns)
            return sample.with_scales(b=_read(stored, offset(row, block, stride)))

        return cause("b-scale-layout", text), predict

    def shuffled_twice(sample: Sample) -> Tensor:
        scales = shuffle_scales(sample.operands.b_scales_shuffled, NAN_SCALE)
        return sample.with_scales(b=scales[sample.columns, : sample.operands.blocks])

    read_as_plain = "B_scale_sh is read as a plain [n, k/32] array, but it is shuffled"
    yield misread(read_as_plain, _plain_offset)
    yield misread(read_as_plain, _plain_offset, padded_stride=False)
    unpadded = "B_scale_sh is indexed with rows of k/32 scales, but they are padded to a multiple of 8"
    yield misread(unpadded, _shuffled_offset, padded_stride=False)
    yield cause("b-scale-layout", "B_scale_sh is shuffled again, where it should be unshuffled"), shuffled_twice

    right_formula = _offset_formula(_RIGHT_STEPS)
    for order in permutations(range(len(_TILE_FIELDS))):
        steps = _steps_for(order)
        if steps != _RIGHT_STEPS:
            text = f"a tile of B_scale_sh is indexed by {_offset_formula(steps)}, where it should be {right_formula}"
            yield misread(text, partial(_shuffled_offset, steps=steps))
    for low, high in combinations(range(_TILE_OFFSET_BITS), 2):
        text = f"bits {low} and {high} of the index into B_scale_sh are swapped"
        yield misread(text, partial(_offset_with_swapped_bits, low, high))


def _a_scale_layout_mistakes() -> Iterator[Mistake]:
    def read_as_plain(padding: int, sample: Sample) -> Tensor:
        scales = shuffle_scales(sample.operands.a_scales, padding)
        return sample.with_scales(a=scales[sample.rows, : sample.operands.blocks])

    def read_as_shuffled(padding: int, sample: Sample) -> Tensor:
        row, block = _rows_and_blocks(sample, sample.rows)
        offsets = _shuffled_offset(row, block, sample.operands.blocks)
        return sample.with_scales(a=_read(sample.operands.a_scales, offsets, padding))

    # The kernel makes A's scales itself, so their padding may hold any of the usual fill values.
    for padding in (NAN_SCALE, UNIT_SCALE, 0):
        yield (
            cause("a-scales", "A's scales are shuffled, but are read as a plain array"),
            partial(read_as_plain, padding),
        )
        yield (
            cause("a-scales", "A's scales are a plain array, but are read as shuffled"),
            partial(read_as_shuffled, padding),
        )


# Mistakes in which a block gets the scale of another block, or none

# Given rows, blocks, and the numbers of rows and of blocks, this returns offsets into the plain array of scales.
ScaleSource = Callable[[Tensor, Tensor, int, int], Tensor]


def _neighbour_sources(step: int, name: str) -> Iterator[tuple[str, ScaleSource]]:
    """Yield the ways to take a neighbour's scale. At an edge the index wraps around, is clamped or runs on."""
    along_k = f"the {name} block along K"
    yield along_k, lambda row, block, rows, blocks: row * blocks + (block + step) % blocks
    yield along_k, lambda row, block, rows, blocks: row * blocks + (block + step).clamp(0, blocks - 1)
    yield along_k, lambda row, block, rows, blocks: row * blocks + block + step
    yield f"the {name} row", lambda row, block, rows, blocks: (row + step) % rows * blocks + block
    yield f"the {name} row", lambda row, block, rows, blocks: (row + step).clamp(0, rows - 1) * blocks + block


def _wrong_block(change: Callable[[Tensor, int], Tensor], number: int) -> ScaleSource:
    """Return a source that reads the right row, at the block `change(block, number)`."""
    return lambda row, block, rows, blocks: row * blocks + change(block, number)


def _wrong_row(change: Callable[[Tensor, int], Tensor], number: int) -> ScaleSource:
    """Return a source that reads the right block, in the row `change(row, number)`."""
    return lambda row, block, rows, blocks: change(row, number) * blocks + block


def _round_down(index: Tensor, multiple: int) -> Tensor:
    return index // multiple * multiple


def _scale_sources() -> Iterator[tuple[str, ScaleSource]]:
    """Yield each wrong place that a scale may be taken from, in words and as a function."""
    yield from _neighbour_sources(1, "next")
    yield from _neighbour_sources(-1, "previous")
    yield "its row's first block", lambda row, block, rows, blocks: row * blocks
    for mask in (1, 2, 3, 4, 7):
        yield f"block j ^ {mask}, for block j along K", _wrong_block(torch.bitwise_xor, mask)
    for group in (2, 4, 8):
        yield f"the first of every {group} blocks along K", _wrong_block(_round_down, group)
    for step in (2, 4, 8, 16):
        yield f"block j % {step}, for block j: the index does not advance along K", _wrong_block(torch.remainder, step)
    yield "row 0", lambda row, block, rows, blocks: block
    for mask in (1, 16):
        yield f"row r ^ {mask}, for row r", _wrong_row(torch.bitwise_xor, mask)
    for tile in (16, 32, 64, 128):
        yield f"row r % {tile}, for row r: the tile's offset is missing", _wrong_row(torch.remainder, tile)
    yield "the transposed array: the strides are exchanged", lambda row, block, rows, blocks: block * rows + row


def _scale_source_mistakes() -> Iterator[Mistake]:
    def misread_a(source: ScaleSource, outside: int, sample: Sample) -> Tensor:
        scales = sample.operands.a_scales
        offsets = source(*_rows_and_blocks(sample, sample.rows), *scales.shape)
        return sample.with_scales(a=_read(scales, offsets, outside))

    def misread_b(source: ScaleSource, outside: int, sample: Sample) -> Tensor:
        scales = sample.operands.b_scales
        offsets = source(*_rows_and_blocks(sample, sample.columns), *scales.shape)
        return sample.with_scales(b=_read(scales, offsets, outside))

    yield cause("a-scales", "A's scales are not applied"), lambda sample: sample.product(a=sample.a_codes)
    yield cause("b-scales", "B's scales are not applied"), lambda sample: sample.product(b=sample.b_codes)
    yield (
        cause("scales", "neither A's scales nor B's are applied"),
        lambda sample: sample.product(sample.a_codes, sample.b_codes),
    )
    for text, source in _scale_sources():
        for outside in (NAN_SCALE, UNIT_SCALE):
            yield cause("a-scales", f"each of A's scales is taken from {text}"), partial(misread_a, source, outside)
            yield cause("b-scales", f"each of B's scales is taken from {text}"), partial(misread_b, source, outside)


# Mistakes in quantising A

RIGHT_RULE = "the reference rounds the largest magnitude's exponent up from a mantissa of 1.75, and subtracts 2"
_MIN_EXPONENT = -126  # that of the smallest normal float32


def _exponent(largest: Tensor, up_from: float = 1.75) -> Tensor:
    """Return the exponent of the scale, if a mantissa from `up_from` on counts as the next power of two."""
    half_mantissa, exponent = torch.frexp(largest)
    rounds_up = 2 * half_mantissa >= up_from
    # frexp's exponent is 1 more than the usual one, and the largest FP4 value has the exponent 2.
    return (exponent - 3 + rounds_up).float()


def _largest(a: Tensor, size: int = BLOCK) -> Tensor:
    """Return, for each value of A, the largest magnitude in its group of `size` values along K."""
    flat = a.flatten(1)
    k = flat.shape[1]
    groups = torch.nn.functional.pad(flat.abs(), (0, -k % size)).unflatten(1, (-1, size))
    largest = groups.amax(2, keepdim=True).expand_as(groups)
    return largest.flatten(1)[:, :k].reshape(a.shape)


def _round_to_nearest(values: Tensor, tie_goes_away: Callable[[Tensor, Tensor], Tensor | bool]) -> Tensor:
    """Round to FP4. A tie goes away from zero where `tie_goes_away(values, code nearer to zero)` is true."""
    lower_code = torch.bucketize(values.abs(), _FP4_MIDPOINTS, right=False)
    upper_code = torch.bucketize(values.abs(), _FP4_MIDPOINTS, right=True)
    code = torch.where(torch.as_tensor(tie_goes_away(values, lower_code)), upper_code, lower_code)
    return _FP4_VALUES[code].copysign(values)


def _round_towards_zero(values: Tensor) -> Tensor:
    code = torch.bucketize(values.abs(), _FP4_VALUES[1:], right=True)
    return _FP4_VALUES[code].copysign(values)


_RIGHT_ROUNDING = partial(_round_to_nearest, tie_goes_away=lambda values, code: code % 2 == 1)
_COMMON_ROUNDINGS: dict[str, Transform] = {
    "with ties away from zero": partial(_round_to_nearest, tie_goes_away=lambda values, code: True),
    "with ties towards zero": partial(_round_to_nearest, tie_goes_away=lambda values, code: False),
}
_RARE_ROUNDINGS: dict[str, Transform] = {
    "with ties upwards": partial(_round_to_nearest, tie_goes_away=lambda values, code: values > 0),
    "with ties downwards": partial(_round_to_nearest, tie_goes_away=lambda values, code: values < 0),
    "with ties to the odd code": partial(_round_to_nearest, tie_goes_away=lambda values, code: code % 2 == 0),
    "towards zero": _round_towards_zero,
}
# A scale rule takes A as [rows, blocks, 32], and returns the exponents of its scales.
_COMMON_SCALE_RULES: dict[str, Transform] = {
    "rounds the exponent down, as floor(log2(amax)) - 2": lambda a: _exponent(_largest(a), up_from=2),
    "rounds the exponent up, as ceil(log2(amax)) - 2": lambda a: _exponent(_largest(a), up_from=1.001),
    "rounds the exponent up from a mantissa of 1.5": lambda a: _exponent(_largest(a), up_from=1.5),
    "is round(log2(amax)) - 2": lambda a: _exponent(_largest(a), up_from=2**0.5),
    "is ceil(log2(amax / 6))": lambda a: _exponent(_largest(a), up_from=1.501),
    "is floor(log2(amax / 6))": lambda a: _exponent(_largest(a), up_from=1.5) - 1,
    "is round(log2(amax / 6))": lambda a: (_largest(a) / 6).log2().round(),
    "is amax / 6, and no power of two": lambda a: (_largest(a) / 6).log2(),
}
_RARE_SCALE_RULES: dict[str, Transform] = {
    "is too large by one power of two": lambda a: _exponent(_largest(a)) + 1,
    "is too small by one power of two": lambda a: _exponent(_largest(a)) - 1,
    "is too large by two powers of two": lambda a: _exponent(_largest(a)) + 2,
    "is too small by two powers of two": lambda a: _exponent(_largest(a)) - 2,
    "comes from the largest value, not the largest magnitude": lambda a: _exponent(_largest(a.clamp(min=0))),
    "comes from blocks of 16 values, not 32": lambda a: _exponent(_largest(a, 16)),
    "comes from blocks of 64 values, not 32": lambda a: _exponent(_largest(a, 64)),
    "comes from blocks of 128 values, not 32": lambda a: _exponent(_largest(a, 128)),
    "comes from the whole row, not from blocks of 32": lambda a: _exponent(_largest(a, a[0].numel())),
    "comes from the first half of each block": lambda a: _exponent(a[..., :16].abs().amax(2, keepdim=True)),
}


def _quantiser_mistakes() -> Iterator[Mistake]:
    """Yield each wrong rounding, each wrong scale rule, and each pair of a common rounding and a common rule."""

    def requantise(scale_rule: Transform | None, rounding: Transform, sample: Sample) -> Tensor:
        if scale_rule:
            scale = torch.exp2(scale_rule(sample.raw_a).clamp(min=_MIN_EXPONENT))
        else:
            scale = scale_values(sample.a_scales.clamp(min=1))[..., None]  # The byte 1 stands for _MIN_EXPONENT.
        return sample.product(a=rounding(sample.raw_a / scale) * scale)

    for how, rounding in (_COMMON_ROUNDINGS | _RARE_ROUNDINGS).items():
        text = f"A is rounded to FP4 {how}; the reference takes the nearest, ties to even"
        yield cause("a-rounding", text), partial(requantise, None, rounding)
    for what, rule in (_COMMON_SCALE_RULES | _RARE_SCALE_RULES).items():
        yield cause("a-scale-rule", f"A's scale {what}; {RIGHT_RULE}"), partial(requantise, rule, _RIGHT_ROUNDING)
    for what, rule in _COMMON_SCALE_RULES.items():
        for how, rounding in _COMMON_ROUNDINGS.items():
            text = f"A's scale {what}, and A is rounded {how}; {RIGHT_RULE}, and ties go to even"
            yield cause("a-scale-rule", text), partial(requantise, rule, rounding)
