"""Find right values that are stored in the wrong places."""

import torch
from torch import Tensor

from harness.diagnosis.mismatch import MIN_EVIDENCE, Mismatch, indices, subsample
from harness.model.findings import CauseCode, Finding, cause

TILE_SHAPES = ((4, 4), (8, 8), (16, 16), (16, 32), (32, 16), (32, 32), (16, 64), (32, 64), (64, 64))
MIN_ROW_LENGTH = 3  # This many values have to agree before one row is taken for a copy of another.
MAX_SAMPLED = 256  # wrong rows or tiles that are looked at
MAX_COMPARED_COLUMNS = 32  # in the search for the right row that is nearest to a wrong one
MAX_EXAMPLES = 4
# A value from another place is out by about a typical element, and not by less than this share of one.
MIN_RELATIVE_ERROR = 0.2


def find_misplacement(mismatch: Mismatch) -> Finding | None:
    """Return a cause if the output holds right values, but transposed or moved between rows, columns or places."""
    if mismatch.count < MIN_EVIDENCE or mismatch.relative_error < MIN_RELATIVE_ERROR:
        return None
    rows, columns = mismatch.got.shape
    if mismatch.close(mismatch.got, mismatch.expected.T.reshape(rows, columns)).all():
        return cause("transposed", "the output is transposed: it was stored column by column")
    if found := _find_moved_rows(mismatch, "rows-misplaced", "row"):
        return found
    if found := _find_moved_rows(mismatch.transposed(), "columns-misplaced", "column"):
        return found
    tile_shapes = [(min(height, rows), width) for height, width in TILE_SHAPES if width <= columns]
    for height, width in dict.fromkeys(tile_shapes):
        if found := _find_moves_within_tiles(mismatch, height, width):
            return found
    if _same_values(mismatch.got.flatten(), mismatch.expected.flatten()):
        return cause("permuted", "the output has the right values, in another order")
    return None


def _find_moved_rows(mismatch: Mismatch, code: CauseCode, noun: str) -> Finding | None:
    """Return a cause if the wrong rows are copies of other right rows. `noun` is what the message calls a row."""
    moves = _row_sources(mismatch)
    if not moves:
        return None
    examples = [f"{noun} {place} holds {noun} {source}" for place, source in moves[:MAX_EXAMPLES]]
    if len(moves) > MAX_EXAMPLES:
        examples.append("...")
    return cause(code, f"right values in the wrong {noun}s: {', '.join(examples)}")


def _row_sources(mismatch: Mismatch) -> list[tuple[int, int]]:
    """Return pairs of a wrong row and the right row whose values it holds.

    The list is empty unless every sampled wrong row is such a copy. Rows that are all zero or not finite are passed
    over, because they are what a kernel gets from beyond a ragged edge.
    """
    blank = ((mismatch.got == 0) | ~mismatch.got.isfinite()).all(1)
    wrong_rows = indices(mismatch.wrong.any(1) & ~blank)
    rows = torch.cat([wrong_rows[:MAX_EXAMPLES], subsample(wrong_rows[MAX_EXAMPLES:], MAX_SAMPLED)])
    length = mismatch.got.shape[1]
    if length < MIN_ROW_LENGTH or len(rows) * length < MIN_EVIDENCE:
        return []
    columns = subsample(torch.arange(length), MAX_COMPARED_COLUMNS)
    got = mismatch.got[rows]
    distances = torch.cdist(got[:, columns].double(), mismatch.expected[:, columns].double())
    sources = distances.argmin(1)
    if not mismatch.close(got, mismatch.expected[sources]).all():
        return []
    return list(zip(rows.tolist(), sources.tolist(), strict=True))


def _find_moves_within_tiles(mismatch: Mismatch, height: int, width: int) -> Finding | None:
    """Return a cause if each tile of this shape holds its right values in other places."""

    def as_tiles(matrix: Tensor) -> Tensor:
        """Return one row for each whole tile."""
        return matrix.unfold(0, height, height).unfold(1, width, width).reshape(-1, height * width)

    wrong_tiles = subsample(indices(as_tiles(mismatch.wrong).any(1)), MAX_SAMPLED)
    got = as_tiles(mismatch.got)[wrong_tiles]
    expected = as_tiles(mismatch.expected)[wrong_tiles]
    within = f"within each {height}x{width} tile"
    # After transposing, each place in a tile is a row with one value from every tile.
    moves = _row_sources(Mismatch(got.T, expected.T, mismatch.rtol, mismatch.atol))
    if moves:
        coordinates = [(divmod(place, width), divmod(source, width)) for place, source in moves]
        if all(place == source[::-1] for place, source in coordinates):
            return cause("transposed", f"rows and columns are exchanged within each {width}x{width} tile")
        examples = ", ".join(f"{list(place)} holds {list(source)}" for place, source in coordinates[:MAX_EXAMPLES])
        return cause("permuted", f"right values in the wrong places {within}: {examples}, ...")
    if len(wrong_tiles) > 0 and _same_values(got, expected):
        return cause("permuted", f"right values in the wrong places {within}")
    return None


def _same_values(got: Tensor, expected: Tensor) -> bool:
    """Return whether the two hold the same values along their last dimension, in any order.

    The comparison is exact, because any two large samples of one distribution are close once they are sorted.
    """
    if not torch.equal(got.amax(-1), expected.amax(-1)):  # This spares most outputs the sorting.
        return False
    return torch.equal(got.sort().values, expected.sort().values)
