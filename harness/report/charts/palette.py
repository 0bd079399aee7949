"""One colour for each variant. A name always stands beside a colour, so no chart depends on colour alone."""

import zlib
from collections import Counter
from collections.abc import Sequence

# Okabe and Ito's colours for colour-blind readers. Violet and sand take the places of their black and yellow, each of
# which is lost in one of the two themes. Grey is kept for what is not a variant.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b3ff2", "#ddcc77")
LIGHT_GREY = "#b4bcc8"
DARK_GREY = "#737d8c"
# The groups of causes in a breakdown, in their order. The timer's floor and the gaps are grey, as no kernel runs.
CAUSE_COLOURS = (LIGHT_GREY, DARK_GREY, "#4a3728", "#ddcc77", "#0072b2", "#e69f00", "#56b4e9", "#d55e00", "#7b3ff2")
INK = "#1b2330"  # for text, axes and whiskers. The page replaces it with the text colour of its theme.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "p")


def assign_colours(shown: Sequence[str], older: Sequence[str], registered: Sequence[str]) -> dict[str, str]:
    """Return the colour of each variant.

    `shown` are the variants of the page's runs, the fastest first. `older` variants appear only in its history.
    `registered` are the variants of harness.yaml.

    A variant prefers the colour of its place in harness.yaml, or else a colour that follows from its name, so it keeps
    its colour from one report to the next. No colour is used twice while another is free. With more variants than
    colours, the colours repeat in order of rank, which keeps the leaders apart.
    """
    shown = list(dict.fromkeys(shown))
    places = {name: place for place, name in enumerate(registered)}
    slots: dict[str, int] = {}
    if len(shown) > len(COLOURS):
        slots = {name: rank % len(COLOURS) for rank, name in enumerate(shown)}
    for names in (shown, older):
        waiting = set(names) - set(slots)
        for name in sorted(waiting, key=lambda name: (places.get(name, len(places)), name)):
            preferred = places.get(name, zlib.crc32(name.encode()))
            slots[name] = _least_used_slot(preferred, Counter(slots.values()))
    return {name: COLOURS[slot] for name, slot in slots.items()}


def _least_used_slot(preferred: int, uses: Counter[int]) -> int:
    """Return the index of the least used colour. Among equals, take the first from `preferred` onward."""
    candidates = [(preferred + step) % len(COLOURS) for step in range(len(COLOURS))]
    return min(candidates, key=lambda slot: uses[slot])
