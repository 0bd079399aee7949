"""Format numbers and facts, so that they read the same in every kind of output."""

import math
import re
from collections.abc import Sequence

from harness.analysis.labels import fidelity_words
from harness.analysis.stats.score import Standing
from harness.model.records import Environment, Git, Protocol, Ranking, Run, Stats
from harness.model.rules import DEFAULT_RULES, SERVING

STAND_IN_NOTE = (
    "stand-in time: the harness's own GEMM ran in place of aiter's. "
    "The time shows what the variant's launches, tiles and splits cost on this GPU, not how fast AMD's kernel is."
)
STAND_IN_MARK = "†"
STAND_IN_LEGEND = f"{STAND_IN_MARK} Our stand-in did the GEMM, so these results are not those of AMD's kernel."
EMULATED_NOTE = "Emulated times say nothing about a GPU, and are never ranked."
NUMBER = re.compile(r"\d+(?:[x.]\d+)*")  # such as 128, 32x128 or 1.5


def numerical_error(value: float) -> str:
    """Format the largest error of an output. The value is NaN if a wrong element is NaN or infinite."""
    if math.isnan(value):
        return "not finite"
    if 100 <= value < 1e9:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def figure(value: float) -> str:
    """Format a number with at least three significant digits and no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    magnitude = math.floor(math.log10(abs(rounded)))
    decimals = max(0, 2 - magnitude)
    return f"{value:.{decimals}f}"


def microseconds(nanoseconds: float) -> str:
    """Format a time as a number of microseconds, without the unit."""
    return figure(nanoseconds / 1e3)


def duration(nanoseconds: float) -> str:
    """Format a time with the unit that suits it."""
    for unit, size in (("s", 1e9), ("ms", 1e6)):
        if nanoseconds >= 0.9995 * size:  # From here on, it rounds to 1.00 of this unit.
            return f"{figure(nanoseconds / size)} {unit}"
    return f"{microseconds(nanoseconds)} µs"


def span(low: float, high: float) -> str:
    """Format an interval of nanoseconds in microseconds, rounded outwards."""
    if high < 1e5:
        decimals = 2
    elif high < 1e6:
        decimals = 1
    else:
        decimals = 0
    step = 1e3 / 10**decimals
    start = math.floor(low / step) * step / 1e3
    end = math.ceil(high / step) * step / 1e3
    return f"{start:.{decimals}f}–{end:.{decimals}f}"


def mean_and_error(stats: Stats) -> str:
    """Format a mean and its standard error in microseconds. The error is rounded up, so it is never understated."""
    if stats.err is None:
        return microseconds(stats.mean)
    error = stats.err / 1e3
    if error < 0.1 and stats.mean < 1e5:
        decimals = 2
    elif error < 10:
        decimals = 1
    else:
        decimals = 0
    # The inner rounding keeps floating-point noise from raising the last digit.
    rounded_up = math.ceil(round(error * 10**decimals, 6)) / 10**decimals
    return f"{microseconds(stats.mean)}±{rounded_up:.{decimals}f}"


def fidelity_label(standing: Standing) -> str:
    return fidelity_words(standing.fidelity, standing.stand_in)


def marked(name: str, stand_in: bool) -> str:
    """Return a name with the mark that STAND_IN_LEGEND explains, if our stand-in did the GEMM."""
    return f"{name} {STAND_IN_MARK}" if stand_in else name


def device_label(environment: Environment) -> str:
    """Return the device's name. A GPU's has its architecture and its number of compute units too."""
    if not environment.platform.is_gpu or not environment.arch:
        return environment.device
    return f"{environment.device} ({environment.arch}, {environment.units} {environment.platform.units})"


def run_name(run: Run) -> str:
    return run.label or run.id


def commit_label(git: Git | None) -> str:
    """Return the short name of a commit, with a plus for uncommitted changes, or "" if there is no commit."""
    if not git or not git.commit:
        return ""
    return f"{git.commit[:7]}+" if git.dirty else git.commit[:7]


def score_name(ranking: Ranking, short: bool = False) -> str:
    """Return the name of the score's average, in a form that reads well before "of 6 shapes"."""
    if ranking == "geom":
        return "geomean" if short else "geometric mean"
    return ranking


def protocol_label(protocol: Protocol) -> str:
    """Name the mode, the rules unless they are the default, and the flush if there is one."""
    if protocol.rules == SERVING:  # They have one timed mode, and no flush.
        return "serving rules" if protocol.mode == SERVING else f"{protocol.mode} mode, serving rules"
    parts = [f"{protocol.mode} mode"]
    if protocol.rules != DEFAULT_RULES:
        parts.append(f"{protocol.rules} rules")
    if protocol.flush != "none":
        parts.append(f"{protocol.flush} flush")
    return ", ".join(parts)


def times(ratio: float) -> str:
    """Format a ratio with a multiplication sign. `formatRatio` in page.js has to do the same."""
    if ratio < 10:
        return f"{ratio:.2f}×"
    if ratio < 100:
        return f"{ratio:.1f}×"
    return f"{ratio:.0f}×"


def percent(ratio: float) -> str:
    """Format a ratio of times as a signed change, such as +2.5%."""
    change = round(100 * (ratio - 1), 1)
    if change == 0:
        return "0.0%"
    return f"{change:+.1f}%".replace("-", "−")


def capitalised(text: str) -> str:
    """Make the first letter a capital, and leave the others as they are."""
    return text[:1].upper() + text[1:]


def truncated(text: str, length: int) -> str:
    """Cut text to at most `length` characters, the last of which is then an ellipsis.

    A number is kept whole or left out, because `32x12…` would name another tile than `32x128`.
    """
    if len(text) <= length:
        return text
    end = length - 1
    for number in NUMBER.finditer(text):
        if 0 < number.start() < end < number.end():
            end = number.start()
    return f"{text[:end]}…"


def kernel_name(name: str, length: int) -> str:
    """Shorten a kernel's name. The name of a C++ template can run to thousands of characters."""
    return truncated(name.removeprefix("void "), length)


def count(number: int, noun: str) -> str:
    """Return the number with its noun, such as "1 shape" or "6 shapes"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listing(names: Sequence[str], most: int = 3) -> str:
    """Join names as in "a, b and c". If at least two follow the first `most`, they are counted instead of named."""
    shown = list(names)
    if len(names) > most + 1:
        shown = [*names[:most], f"{len(names) - most} more"]
    if len(shown) <= 1:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"
