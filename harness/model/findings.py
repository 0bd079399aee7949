"""What was found out about a wrong output. docs/reference/results.md says what each code means."""

from typing import Literal

from msgspec import Struct

CauseCode = Literal[
    "factor",
    "offset",
    "wrong-type",
    "transposed",
    "rows-misplaced",
    "columns-misplaced",
    "permuted",
    "never-written",
    "uninitialised",
    "nibbles-swapped",
    "k-order",
    "k-dropped",
    "k-repeated",
    "k-weighted",
    "k-part",
    "a-layout",
    "a-not-quantised",
    "a-rounding",
    "a-scale-rule",
    "a-scales",
    "a-quantiser",
    "b-not-quantised",
    "b-stale",
    "b-layout",
    "b-scale-layout",
    "b-scales",
    "scales",
    "scale-padding",
    "fp4-decoding",
    "narrow-sums",
]
PatternCode = Literal[
    "everywhere",
    "scattered",
    "rows",
    "columns",
    "tile-positions",
    "not-finite",
    "zeros",
    "slight",
    "unrelated",
    "unsteady",
]


class Finding(Struct, frozen=True):
    code: str
    text: str


class CloseUp(Struct, kw_only=True):
    """A window of the output, element by element. `row` and `column` are those of its first element."""

    row: int
    column: int
    map: list[str]  # a digit for each element: 0 if it is right, and 9 if it is wrong


class Diagnosis(Struct, kw_only=True):
    """Where an output is wrong, and why. It is seen as a matrix whose columns are its last dimension."""

    cause: Finding | None = None  # only one that explains the output
    patterns: list[Finding] = []  # where and how it is wrong, which holds whatever the cause
    ruled_out: list[str] = []  # without a cause: what was tried
    rows: int
    columns: int
    wrong: int
    map: list[str] = []  # a digit for each cell of a grid over the output: 0 has no wrong element, 9 only wrong ones
    close_up: CloseUp | None = None  # around the first wrong element, if a cell of the map is only partly wrong


def cause(code: CauseCode, text: str) -> Finding:
    return Finding(code, text)


def pattern(code: PatternCode, text: str) -> Finding:
    return Finding(code, text)
