"""Measure and wrap a chart's text, in pixels.

Charts are laid out before they are drawn, because matplotlib's own layout draws each figure several times. Widths are
those of DejaVu Sans, the font of the PNG files. A browser's own font is seldom wider.
"""

import re
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

TEXT_SIZE = 12
SMALL_SIZE = 11
_MEASURING_SIZE = 100
_WORD = re.compile(r"[^ _,]*[_,]? ?")


def drawable(text: str) -> str:
    """Replace each character that the font would draw as an empty box with its code point."""
    known = _characters_in_font()
    return "".join(character if ord(character) in known else f"\\u{ord(character):04x}" for character in text)


@lru_cache(4096)
def width_of(text: str, size: float = TEXT_SIZE, bold: bool = False) -> float:
    return size * sum(_advance(character, bold) for character in drawable(text))


def wrapped(text: str, width: float, size: float = TEXT_SIZE, bold: bool = False) -> list[str]:
    """Split text into lines that fit. A line breaks after a space, an underscore or a comma, or inside a long word."""
    pieces: list[str] = []
    for word in _WORD.findall(" ".join(text.split())):
        if width_of(word, size, bold) > width:
            pieces.extend(list(word))
        elif word:
            pieces.append(word)

    lines: list[str] = []
    for piece in pieces:
        if lines and width_of((lines[-1] + piece).rstrip(), size, bold) <= width:
            lines[-1] += piece
        else:
            lines.append(piece)
    return lines


@cache
def _font(bold: bool) -> FT2Font:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", name)))
    font.set_size(_MEASURING_SIZE, 72)
    return font


@cache
def _characters_in_font() -> set[int]:
    return _font(bold=False).get_charmap().keys() & _font(bold=True).get_charmap().keys()


@cache
def _advance(character: str, bold: bool) -> float:
    """Return the width of a character at a font size of 1. FreeType gives it in units of 1/65536."""
    return _font(bold).load_char(ord(character)).linearHoriAdvance / 65536 / _MEASURING_SIZE
