"""The pictures of a wrong answer: a map of the whole output, and a close-up of its single elements."""

from dataclasses import dataclass
from itertools import groupby

from harness.model.findings import Diagnosis


@dataclass(frozen=True)
class Shade:
    digits: str  # the digits of a map that are drawn in this shade
    meaning: str
    opacity: float


@dataclass(frozen=True)
class Picture:
    title: str
    rows: int  # of cells
    columns: int
    paths: list[tuple[Shade, str]]  # each shade of the key, with its cells as an SVG path
    row_ticks: dict[int, float]  # for an element's index, its place along the axis in percent
    column_ticks: dict[int, float]


ELEMENT_SHADES = (Shade("0", "right", 0), Shade("9", "wrong", 1))
BLOCK_SHADES = (
    Shade("0", "all right", 0),
    Shade("12", "up to 25% wrong", 0.25),
    Shade("34", "up to 50%", 0.45),
    Shade("5678", "over 50%", 0.7),
    Shade("9", "all wrong", 1),
)


def wrong_pictures(diagnosis: Diagnosis | None) -> list[Picture]:
    """Return the map of a diagnosis, and its close-up if it has one."""
    if diagnosis is None or not diagnosis.map:
        return []
    rows = range(diagnosis.rows)
    columns = range(diagnosis.columns)
    title = f"The whole output: {diagnosis.wrong:,} of {diagnosis.rows:,} × {diagnosis.columns:,} elements are wrong"
    pictures = [_picture(title, diagnosis.map, rows, columns)]
    if close_up := diagnosis.close_up:
        rows = range(close_up.row, close_up.row + len(close_up.map))
        columns = range(close_up.column, close_up.column + len(close_up.map[0]))
        pictures.append(_picture("Close-up at the first wrong element", close_up.map, rows, columns))
    return pictures


def _picture(title: str, cells: list[str], rows: range, columns: range) -> Picture:
    """Return the picture of a grid of digits that covers these rows and columns of the output."""
    shows_elements = len(cells) == len(rows) and len(cells[0]) == len(columns)
    shades = ELEMENT_SHADES if shows_elements else BLOCK_SHADES
    paths = [(shade, _path(cells, shade) if shade.opacity else "") for shade in shades]
    return Picture(title, len(cells), len(cells[0]), paths, _ticks(rows, len(cells)), _ticks(columns, len(cells[0])))


def _path(cells: list[str], shade: Shade) -> str:
    """Return an SVG path with a rectangle for each stretch of a row that has this shade."""
    rectangles = []
    for y, row in enumerate(cells):
        x = 0
        for has_shade, stretch in groupby(row, key=lambda digit: digit in shade.digits):
            length = len(list(stretch))
            if has_shade:
                rectangles.append(f"M{x} {y}h{length}v1h-{length}z")
            x += length
    return "".join(rectangles)


def _ticks(indexes: range, cell_count: int) -> dict[int, float]:
    """Return ticks at the first and the last element, and at the middle one where the axis has room for it."""
    offsets = [0, len(indexes) - 1]
    if cell_count >= 8:
        offsets.insert(1, len(indexes) // 2)
    return {indexes[offset]: round(100 * (offset + 0.5) / len(indexes), 2) for offset in offsets}
