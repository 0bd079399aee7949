"""Describe which elements of an output are wrong, in words and as a map."""

import torch
from torch import Tensor

from harness.diagnosis.mismatch import indices
from harness.model.findings import CloseUp, Finding, pattern

MAP_ROWS = 16
MAP_COLUMNS = 64
CLOSE_UP_ROWS = 32
CLOSE_UP_COLUMNS = 64
PERIODS = (2, 4, 8, 16, 32, 64, 128, 256, 512)  # after which a pattern of rows or columns may repeat
EDGE_TILES = (16, 32, 64, 128, 256, 512)  # lengths of tiles, of which the last may be partial
TILE_SIDES = (4, 8, 16, 32, 64)  # of square tiles that may all be wrong in the same places
MIN_TILES = 4  # Fewer tiles do not show that a pattern repeats.
MAX_RANGES = 4  # in one description
DENSE = 0.9  # A pattern fits if at least this share of the places that it names is wrong.
EVERYWHERE = 0.75  # From this share of wrong elements on, an output without a pattern is wrong all over.
# A pattern says nothing if it names nearly all places of its period, or of its tile.
MAX_SHARE_OF_PERIOD = 15 / 16
MAX_SHARE_OF_TILE = 0.98

_Range = tuple[int, int]  # the first position, and the one after the last


def locate(wrong: Tensor) -> list[Finding]:
    """Return at least one pattern that says where the wrong elements are, given a mask of them."""
    found = []
    if rows := describe(wrong.any(1), "row"):
        found.append(pattern("rows", f"only {rows}"))
    if columns := describe(wrong.any(0), "column"):
        found.append(pattern("columns", f"only {columns}"))
    if found:
        return found
    if in_tiles := _find_tile_positions(wrong):
        return [in_tiles]
    if float(wrong.float().mean()) >= EVERYWHERE:
        return [pattern("everywhere", "all over the output")]
    return [pattern("scattered", "scattered, in no pattern of rows or columns")]


def describe(marked: Tensor, noun: str) -> str | None:
    """Return `describe_positions` with a noun in front, such as `rows 16-31 of every 32`."""
    positions = describe_positions(marked)
    if positions is None:
        return None
    if int(marked.sum()) == 1:
        return f"{noun} {positions}"
    return f"{noun}s {positions}"


def describe_positions(marked: Tensor, unit: int = 1, tile_noun: str = "tile") -> str | None:
    """Return the marked positions of a vector in words, such as `16-31 of every 32`.

    Return None if all or none are marked, or if there is no short description. Each position stands for `unit` of the
    things that are counted. `tile_noun` is what the text calls a tile.
    """
    size = len(marked)
    ranges = _ranges(marked)
    if marked.all() or not ranges:
        return None
    if len(ranges) > 1:
        if periodic := _describe_period(marked, unit):
            return periodic
        if len(ranges) > MAX_RANGES or marked.float().mean() > DENSE:
            return None
    text = f"{_format_ranges(ranges, unit)} of {size * unit}"
    first, end = ranges[0]
    if end < size:
        return text
    tiles = [tile for tile in EDGE_TILES if first * unit % tile == 0 and (size - first) * unit < tile]
    if tiles:
        return f"{text} (the last, partial {tile_noun} of {tiles[-1]})"
    return f"{text} (the end)"


def draw(wrong: Tensor) -> list[str]:
    """Return the `map` of a diagnosis: a digit for each cell of a grid over the output.

    A cell's digit is its share of wrong elements in eighths, rounded up, or 9 if all its elements are wrong.
    """
    cells = (min(len(wrong), MAP_ROWS), min(wrong.shape[1], MAP_COLUMNS))
    shares = torch.nn.functional.adaptive_avg_pool2d(wrong.float()[None], cells)[0]
    digits = torch.where(shares < 1, (shares * 8).ceil(), 9).int()
    return ["".join(map(str, row)) for row in digits.tolist()]


def draw_close_up(wrong: Tensor, whole_map: list[str]) -> CloseUp | None:
    """Return the window that holds the first wrong element, or None if the map already tells of every element.

    In a map, a pattern that is finer than the cells looks like an even shade.
    """
    if set("".join(whole_map)) <= {"0", "9"}:
        return None
    first_row = int(indices(wrong.any(1))[0])
    first_column = int(indices(wrong[first_row])[0])
    row = first_row - first_row % CLOSE_UP_ROWS
    column = first_column - first_column % CLOSE_UP_COLUMNS
    window = wrong[row : row + CLOSE_UP_ROWS, column : column + CLOSE_UP_COLUMNS]
    digits = ["".join("9" if is_wrong else "0" for is_wrong in line) for line in window.tolist()]
    return CloseUp(row=row, column=column, map=digits)


def _describe_period(marked: Tensor, unit: int) -> str | None:
    """Describe the marked positions by the shortest period with which they repeat, or return None."""
    for period in PERIODS:
        if period >= len(marked):
            break
        offsets = torch.arange(len(marked)) % period
        marked_offsets = torch.zeros(period, dtype=torch.bool).index_fill(0, offsets[marked], True)
        ranges = _ranges(marked_offsets)
        if len(ranges) > MAX_RANGES or marked_offsets.float().mean() > MAX_SHARE_OF_PERIOD:
            continue
        if marked[marked_offsets[offsets]].float().mean() >= DENSE:
            return f"{_format_ranges(ranges, unit)} of every {period * unit}"
    return None


def _find_tile_positions(wrong: Tensor) -> Finding | None:
    """Return a pattern if the same places are wrong in every tile, although no whole row or column is right."""
    rows, columns = wrong.shape
    for width in TILE_SIDES:
        height = min(width, rows)
        if (rows // height) * (columns // width) < MIN_TILES:
            continue
        tiles = wrong.unfold(0, height, height).unfold(1, width, width)
        share_wrong = tiles.float().mean((0, 1))
        places = share_wrong > 0
        if places.any() and not places.all() and share_wrong[places].mean() >= DENSE:
            if places.float().mean() >= MAX_SHARE_OF_TILE:
                return None
            text = f"the same {int(places.sum())} of the {places.numel()} places in every {height}x{width} tile"
            return pattern("tile-positions", text)
    return None


def _ranges(marked: Tensor) -> list[_Range]:
    """Return each stretch of marked positions."""
    padded = torch.nn.functional.pad(marked.int(), (1, 1))
    edges = indices(padded.diff() != 0).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _format_ranges(ranges: list[_Range], unit: int) -> str:
    texts = []
    for start, end in ranges:
        first = start * unit
        last = end * unit - 1
        texts.append(str(first) if first == last else f"{first}-{last}")
    return ", ".join(texts)
