"""A GEMM in plain torch, into which each kind of mistake can be put.

It shares no code with the diagnosis except the formats.
"""

import torch

from harness.problem.mxfp4.formats import dequantise, quantise
from harness.problem.mxfp4.layouts import unshuffle_scales

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
# A magnitude above one of these rounds to the next FP4 value. They send a tie to the even code.
TIES_TO_EVEN = (0.25, 0.7499, 1.25, 1.7499, 2.5, 3.4999, 5)
ALL = slice(None)


def same(x):
    return x


def gemm(
    a_bytes=same,
    a_scales=same,
    b_bytes=same,
    b_scales=same,
    a=same,
    b=same,
    c=same,
    own_a=None,
    scale_offset=None,
    multiply=None,
):
    """Return a kernel that is right, except for the changes that the arguments make.

    `a_bytes`, `a_scales`, `b_bytes` and `b_scales` change the quantised operands, `a` and `b` their values, and `c` the
    output. `own_a` replaces the quantising of A, `scale_offset` the index into B_scale_sh, and `multiply` the product.
    """

    def kernel(data):
        n, k = data[1].shape
        if own_a:
            a_values = own_a(data[0].float())
        else:
            packed, scales = quantise(data[0])
            a_values = dequantise(a_bytes(packed), a_scales(scales)).float()

        stored_scales = data[4].view(torch.uint8)
        if scale_offset:
            offsets = scale_offset(torch.arange(n)[:, None], torch.arange(k // 32), stored_scales.shape[1])
            scales = stored_scales.flatten()[offsets]
        else:
            scales = unshuffle_scales(stored_scales, n, k // 32)
        packed = b_bytes(data[2].view(torch.uint8))
        b_values = dequantise(packed.contiguous(), b_scales(scales).contiguous()).float()

        product = multiply(a_values, b_values) if multiply else a(a_values) @ b(b_values).T
        return c(product).bfloat16()

    return kernel


def put(where, value):
    """Return a change that sets a part of a tensor to `value`, or to `value(part)` if that is a function."""

    def change(x):
        x = x.clone()
        x[where] = value(x[where]) if callable(value) else value
        return x

    return change


def quantiser(exponent, thresholds=TIES_TO_EVEN):
    """Return a function that rounds A to MXFP4. `exponent` gives a block's scale from its largest magnitude."""

    def quantise_a(a):
        blocks = a.unflatten(1, (-1, 32))
        largest = blocks.abs().amax(2, keepdim=True).clamp(min=1e-30)
        scale = 2.0 ** exponent(largest)
        codes = torch.bucketize(blocks.abs() / scale, torch.tensor(thresholds))
        return (FP4_VALUES[codes] * blocks.sign() * scale).flatten(1)

    return quantise_a


def right_exponent(largest):
    return (largest / 1.75).log2().floor() - 1


def swap_nibbles(x):
    return x >> 4 | x << 4


def in_tiles(change):
    """Return a change of the output that applies `change` to it as [tile rows, tile columns, 16, 16]."""

    def apply(c):
        tiles = c.unflatten(1, (-1, 16)).unflatten(0, (-1, 16)).transpose(1, 2)
        return change(tiles).transpose(1, 2).reshape(c.shape)

    return apply


def split_k_in_bfloat16(splits):
    """Return a product that rounds the partial sum of each part of K to bfloat16."""

    def multiply(a, b):
        parts = zip(a.chunk(splits, 1), b.chunk(splits, 1), strict=True)
        return sum((a_part @ b_part.T).bfloat16().float() for a_part, b_part in parts)

    return multiply


def shuffled(x):
    return x[:, torch.randperm(x.shape[1], generator=torch.Generator().manual_seed(1))]


def noise(x):
    return torch.randn(x.shape, generator=torch.Generator().manual_seed(2))


def offset_with_swapped_halves(row, block, stride):
    """Index B_scale_sh with the steps of the two half-tile fields exchanged."""
    tile_start = row // 32 * 32 * stride + block // 8 * 256
    return tile_start + block % 4 * 64 + row % 16 * 4 + block % 8 // 4 + row % 32 // 16 * 2


# Each mistake has a kernel that makes it, the code of its cause, and some words that the cause must contain.
MISTAKES = {
    "twice": (gemm(c=lambda c: 2 * c), "factor", "2 times"),
    "negated": (gemm(c=torch.neg), "factor", "sign"),
    "scale off by one": (gemm(b_scales=lambda s: s - 1), "factor", "off by one"),
    "bias twice": (gemm(c=lambda c: c * 2.0**-40), "factor", "2^-40"),
    "three percent": (gemm(c=lambda c: c * 1.03), "factor", "1.03"),
    "float16 bits": (gemm(c=lambda c: c.half().view(torch.bfloat16)), "wrong-type", "float16"),
    "integers": (gemm(c=torch.trunc), "wrong-type", "whole numbers"),
    "plus three": (gemm(c=lambda c: c + 3), "offset", "plus 3"),
    "transposed": (gemm(c=lambda c: c.T.reshape(c.shape)), "transposed", "column by column"),
    "tile transposed": (gemm(c=in_tiles(lambda t: t.transpose(2, 3))), "transposed", "16x16"),
    "tile permuted": (gemm(c=in_tiles(lambda t: t.flatten(2).roll(5, 2).view(t.shape))), "permuted", "16x16"),
    "row map": (
        gemm(c=lambda c: c.unflatten(0, (-1, 4, 4)).transpose(1, 2).flatten(0, 2)),
        "rows-misplaced",
        "row 1 holds row 4",
    ),
    "first columns again": (
        gemm(c=lambda c: c[:, torch.arange(c.shape[1]) % 64]),
        "columns-misplaced",
        "64 holds column 0",
    ),
    "nibbles of A": (gemm(a_bytes=swap_nibbles), "nibbles-swapped", ""),
    "nibbles of B": (gemm(b_bytes=swap_nibbles), "nibbles-swapped", ""),
    "bytes reversed": (gemm(b_bytes=lambda b: b.unflatten(1, (-1, 4)).flip(2).flatten(1)), "k-order", "0 of A meets 6"),
    "B does not advance": (gemm(b=lambda b: b[:, torch.arange(b.shape[1]) % 128]), "k-order", "block 4 of A meets 0"),
    "plain scales": (gemm(scale_offset=lambda row, block, stride: row * stride + block), "b-scale-layout", "plain"),
    "scale bits": (gemm(scale_offset=offset_with_swapped_halves), "b-scale-layout", "tile"),
    "next scale of B": (gemm(b_scales=lambda s: s.roll(-1, 1)), "b-scales", "next block"),
    "scale of A's row above": (gemm(a_scales=lambda s: s.roll(1, 0)), "a-scales", "previous row"),
    "any scale of A": (gemm(a_scales=shuffled), "a-scales", ""),
    "any scale of B": (gemm(b_scales=shuffled), "b-scales", "all made equal"),
    "any scales": (gemm(a_scales=shuffled, b_scales=lambda s: s.flip(0)), "scales", "all made equal"),
    "no scales of B": (gemm(b_scales=lambda s: torch.full_like(s, 127)), "b-scales", "not applied"),
    "B shuffled": (
        gemm(b_bytes=lambda b: b.view(len(b) // 16, 16, -1, 16).transpose(1, 2).reshape(b.shape)),
        "b-layout",
        "B_shuffle is read",
    ),
    "A in bfloat16": (gemm(own_a=same), "a-not-quantised", "bfloat16"),
    "A in FP8": (gemm(own_a=lambda a: a.to(torch.float8_e4m3fn).float()), "a-not-quantised", "FP8"),
    "ties away": (
        gemm(own_a=quantiser(right_exponent, (0.2499, 0.7499, 1.2499, 1.7499, 2.4999, 3.4999, 4.999))),
        "a-rounding",
        "away",
    ),
    "floor scale": (gemm(own_a=quantiser(lambda x: x.log2().floor() - 2)), "a-scale-rule", "floor"),
    "ceil scale": (gemm(own_a=quantiser(lambda x: (x / 6).log2().ceil())), "a-scale-rule", "ceil(log2(amax / 6))"),
    "odd threshold": (
        gemm(own_a=quantiser(right_exponent, (0.25, 0.7499, 1.25, 1.7499, 2.5, 3.4999, 4.5))),
        "a-quantiser",
        "",
    ),
    "tail dropped": (gemm(a=put((ALL, slice(-64, None)), 0)), "k-dropped", "(the "),
    "last k dropped": (gemm(a=put((ALL, -1), 0)), "k-dropped", ""),
    "half blocks dropped": (
        gemm(a=lambda a: a * (torch.arange(a.shape[1]) % 32 < 16)),
        "k-dropped",
        "16-31 of every 32",
    ),
    "step twice": (gemm(a=put((ALL, slice(128, 256)), lambda x: 2 * x)), "k-repeated", "128-255"),
    "nibbles and scales": (gemm(b_bytes=swap_nibbles, b_scales=shuffled), "nibbles-swapped", "scales equal"),
    "any order of K": (gemm(a_bytes=shuffled), "k-order", "constant"),
    "any layout of B": (
        gemm(b_bytes=lambda b: shuffled(b.view(-1, b.shape[1] * 8)).view(b.shape)),
        "b-layout",
        "constant",
    ),
    "stride of A": (gemm(own_a=lambda a: quantiser(right_exponent)(a.T.reshape(a.shape))), "a-layout", "constant"),
    "step of rubbish": (gemm(b=put((ALL, slice(128, 256)), lambda x: x.flip(0))), "k-part", "128-255"),
    "bfloat16 partial sums": (gemm(multiply=split_k_in_bfloat16(2)), "narrow-sums", "2 parts"),
}
# These kernels are wrong in ways that no cause explains.
NOISE = {
    "only noise": gemm(c=lambda c: noise(c) * c.std()),
    "tiny noise alone": gemm(c=lambda c: noise(c) * 1e-6),
    "much noise": gemm(c=lambda c: c + noise(c) * 5),
    "some noise": gemm(c=lambda c: c + noise(c) * 0.5),
    "little noise": gemm(c=lambda c: c + noise(c) * 0.05),
    "noisy factor": gemm(c=lambda c: c * (1 + noise(c) * 0.05)),
    "spikes": gemm(c=lambda c: c + 9 * (noise(c) > 2) * noise(c.T).T),
    "one element": gemm(c=put((3, 5), 1000)),
    "one row": gemm(c=put(2, noise)),
    "all NaN": gemm(c=lambda c: c * torch.nan),
    "all zero": gemm(c=torch.zeros_like),
}
