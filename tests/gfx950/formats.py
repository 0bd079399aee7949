"""Small float formats by their tables of values, which shares no method with the emulator's bit tricks."""

import numpy as np

# exponent bits, mantissa bits, and the largest finite value
FORMATS = {"fp4": (2, 1, 6), "fp6": (2, 3, 7.5), "bf6": (3, 2, 28), "fp8": (4, 3, 448), "bf8": (5, 2, 57344)}


def table(name):
    """Return the value of each code."""
    exponent_bits, mantissa_bits, largest = FORMATS[name]
    exponents, mantissas = np.divmod(np.arange(1 << (exponent_bits + mantissa_bits)), 1 << mantissa_bits)
    bias = (1 << (exponent_bits - 1)) - 1
    sizes = (mantissas / (1 << mantissa_bits) + (exponents > 0)) * 2.0 ** (np.maximum(exponents, 1) - bias)
    sizes[sizes > largest] = np.nan
    if name == "bf8":
        sizes[0x7C] = np.inf
    return np.concatenate([sizes, -sizes])


def nearest(name, values):
    """Return the codes of finite values, saturating, with ties to the even code."""
    half = len(table(name)) // 2
    sizes = table(name)[:half][np.isfinite(table(name)[:half])]
    distances = np.abs(np.minimum(np.abs(values.astype(np.float64)), sizes[-1])[..., None] - sizes)
    closest = distances == distances.min(-1, keepdims=True)
    preference = 2 - np.arange(len(sizes)) % 2  # Even codes rank higher.
    return (closest * preference).argmax(-1) + np.where(np.signbit(values), half, 0)


def pack(codes, bits):
    """Pack [element, lane] codes into [register, lane] words, with the first element in the lowest bits."""
    single_bits = (codes.T[..., None].astype(np.uint64) >> np.arange(bits, dtype=np.uint64)) & 1
    by_lane = single_bits.reshape(codes.shape[1], -1).astype(np.uint8)
    return np.ascontiguousarray(np.packbits(by_lane, axis=1, bitorder="little")).view(np.uint32).T


def from_bf16(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


def to_bf16(values):
    below = values.view(np.uint32) >> 16
    rest = values.view(np.uint32) & 0xFFFF
    rounds_up = (rest > 0x8000) | ((rest == 0x8000) & (below % 2 == 1))
    return (below + rounds_up).astype(np.uint16)
