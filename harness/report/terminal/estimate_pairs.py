"""Pairs of estimates in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from harness.analysis.estimate_pairs import EstimatePair
from harness.report import difference_text, wording
from harness.report.terminal.grid import Cell, print_grid
from harness.report.terminal.styles import VERDICT_STYLES


def print_estimates(
    console: Console, pairs: Sequence[EstimatePair], sides: tuple[str, str], marks: bool = False
) -> None:
    """Print the estimates of both sides, with their ratio and the verdict. `sides` names the two.

    With `marks`, a row in which our stand-in did a GEMM has the mark for that, which the caller must explain.
    """
    rows: list[list[Cell]] = []
    for pair in pairs:
        *figures, verdict = difference_text.cells(pair)
        stand_in = marks and any(side.stand_in for side in (pair.base, pair.new) if side)
        rows.append([wording.marked(pair.title, stand_in), *figures, Text(verdict, VERDICT_STYLES.get(verdict, ""))])
    print_grid(console, ["shape", *difference_text.columns(*sides)], rows, words=1)
