"""Lists of sizes, as in `1,16,64x2112x7168`."""

import itertools
import math
import re

MAX_SHAPES = 10_000
TOO_MANY = f"a run may have at most {MAX_SHAPES:,} shapes"

_TIMES = re.compile("[xX×]")
_SIZES = re.compile(r"[0-9,\s]+")
_SIZE = re.compile("[1-9][0-9]{0,17}")  # 18 digits always fit in 64 bits.


def expand(text: str) -> list[str]:
    """Return each shape that the text stands for, with m changing fastest. Any other text is returned as it is."""
    sizes, colon, values = text.partition(":")
    dimensions = _TIMES.split(sizes)
    if "," not in sizes or len(dimensions) != 3 or not all(map(_SIZES.fullmatch, dimensions)):
        return [text]
    ms, ns, ks = map(parse_sizes, dimensions)
    if math.prod(map(len, (ms, ns, ks))) > MAX_SHAPES:
        raise ValueError(TOO_MANY)
    return [f"{m}x{n}x{k}{colon}{values}" for n, k, m in itertools.product(ns, ks, ms)]


def parse_sizes(text: str) -> list[int]:
    """Return the distinct numbers of a list such as `1,16,64`, or raise ValueError.

    A leading zero is refused, because `1,024` is more likely one number than two.
    """
    sizes = []
    for item in map(str.strip, text.split(",")):
        if not _SIZE.fullmatch(item):
            raise ValueError(
                f"{item[:20]!r} is not a size. Write positive whole numbers, separated by commas: 1,16,1024"
            )
        sizes.append(int(item))
    return list(dict.fromkeys(sizes))
