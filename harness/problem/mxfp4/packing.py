"""What a packed submission has to know of this problem."""

from harness.model.records import Case

# This Python expression gives a call's (m, n, k) from `data`.
SHAPE_OF_DATA = "(data[0].shape[0], data[1].shape[0], data[0].shape[1])"

# A packed file is also checked on shapes that nobody tunes for: the smallest one, one with ragged tiles and padded
# scales, and one with a long K and a short last step.
OTHER_CASES: list[Case] = [
    {"m": 1, "n": 64, "k": 64, "seed": 1},
    {"m": 65, "n": 192, "k": 320, "seed": 2},
    {"m": 3, "n": 64, "k": 2368, "seed": 3},
]
