"""Numbers and facts in words, the same in every kind of output."""

import math
from collections.abc import Sequence

from harness.analysis.labels import fidelity_words
from harness.analysis.stats.score import Standing
from harness.model.records import Environment, Git, Protocol, Ranking, Run, Stats
from harness.model.rules import DEFAULT_RULES

STAND_IN_NOTE = (
    "stand-in time: the GEMM is our stand-in for aiter's. It tells how the strategy's launches, tiles and splits fare "
    "on this GPU, not how fast AMD's kernel is."
)
EMULATED_NOTE = "Emulated times say nothing about a GPU, and are never ranked."


def numerical_error(value: float) -> str:
    """The largest error of an output. It is NaN where a wrong element is NaN or infinite."""
    return "not finite" if math.isnan(value) else f"{value:.3g}"


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def microseconds(nanoseconds: float) -> str:
    return figure(nanoseconds / 1e3)


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6)):
        if nanoseconds >= 0.9995 * size:
            return f"{figure(nanoseconds / size)} {unit}"
    return f"{microseconds(nanoseconds)} µs"


def span(low: float, high: float) -> str:
    """An interval in microseconds, rounded outwards."""
    decimals = 2 if high < 1e5 else 1 if high < 1e6 else 0
    unit = 1e3 / 10**decimals
    return "–".join(f"{end * unit / 1e3:.{decimals}f}" for end in (math.floor(low / unit), math.ceil(high / unit)))


def mean_and_error(stats: Stats) -> str:
    """In microseconds. The error is rounded up, so that it never reads as less than it is."""
    if stats.err is None:
        return microseconds(stats.mean)
    error = stats.err / 1e3
    decimals = 2 if error < 0.1 and stats.mean < 1e5 else 1 if error < 10 else 0
    return f"{microseconds(stats.mean)}±{math.ceil(round(error * 10**decimals, 6)) / 10**decimals:.{decimals}f}"


def fidelity_label(standing: Standing) -> str:
    return fidelity_words(standing.fidelity, standing.stand_in)


def device_label(environment: Environment) -> str:
    if not environment.platform.is_gpu or not environment.arch:
        return environment.device
    return f"{environment.device} ({environment.arch}, {environment.units} {environment.platform.units})"


def run_name(run: Run) -> str:
    return run.label or run.id


def commit_label(git: Git | None) -> str:
    """A plus marks uncommitted changes."""
    return git.commit[:7] + "+" * git.dirty if git and git.commit else ""


def score_name(ranking: Ranking, short: bool = False) -> str:
    """Reads well before `of 6 shapes`."""
    return {"geom": "geomean" if short else "geometric mean", "mean": "mean", "last": "last"}[ranking]


def protocol_label(protocol: Protocol) -> str:
    rules = "" if protocol.rules == DEFAULT_RULES else f", {protocol.rules} rules"
    return f"{protocol.mode} mode{rules}" + ("" if protocol.flush == "none" else f", {protocol.flush} flush")


def times(ratio: float) -> str:
    """The page's script writes ratios the same way."""
    return f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}×"


def percent(ratio: float) -> str:
    """A ratio of times as a signed change."""
    change = round(100 * (ratio - 1), 1)
    return f"{change:+.1f}%".replace("-", "−") if change else "0.0%"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
